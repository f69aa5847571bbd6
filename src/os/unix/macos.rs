//! What macOS has in place of `linux.rs`: RAM figures, and little else.

use std::ffi::CStr;
use std::fs::File;
use std::path::PathBuf;
use std::{env, io, mem, process, ptr};

use nix::libc;

use crate::os::Writers;

pub(crate) const OPENCL_LOADER: &str = "/System/Library/Frameworks/OpenCL.framework/OpenCL";

pub(super) fn own_path() -> io::Result<PathBuf> {
    env::current_exe()
}

/// Does nothing: macOS cannot kill a child when its parent dies. The child instead exits when its
/// standard input closes.
pub(crate) fn become_child() -> io::Result<()> {
    Ok(())
}

pub(crate) fn resident_bytes() -> Option<u64> {
    let size = size_of::<libc::proc_taskinfo>() as i32;
    // SAFETY: the structure has only integers, and is the one that `PROC_PIDTASKINFO` fills.
    unsafe {
        let mut task: libc::proc_taskinfo = mem::zeroed();
        let (id, out) = (process::id() as i32, (&raw mut task).cast());
        let written = libc::proc_pidinfo(id, libc::PROC_PIDTASKINFO, 0, out, size);
        (written == size).then_some(task.pti_resident_size)
    }
}

pub(crate) fn available_bytes() -> Option<u64> {
    let percent = system_number(c"kern.memorystatus_level")?;
    Some(system_number(c"hw.memsize")? / 100 * percent)
}

/// Reads a `sysctl` number. Every Mac is little-endian, so a 32-bit value can be read into a `u64`.
fn system_number(name: &CStr) -> Option<u64> {
    let (mut value, mut size) = (0u64, size_of::<u64>());
    let out = (&raw mut value).cast();
    // SAFETY: the name is a C string, and `out` is valid for that size.
    let status = unsafe { libc::sysctlbyname(name.as_ptr(), out, &mut size, ptr::null_mut(), 0) };
    (status == 0).then_some(value)
}

impl Writers {
    /// macOS cannot tell whether a file has a writer: it lacks Linux's file leases.
    pub(crate) fn of(_: &File) -> Self {
        Self::Unknown
    }
}
