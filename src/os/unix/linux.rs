//! Linux's own calls: RAM figures, killing a child when its parent dies, and file leases, which
//! show whether a file is open for writing.

#[path = "cgroup.rs"]
mod cgroup;

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::statfs::{Statfs, fstatfs};

use crate::os::Writers;

pub(crate) const OPENCL_LOADER: &str = "libOpenCL.so.1";

/// The `statfs` types of NFS, CIFS and SMB2. These refuse a file lease (`F_SETLEASE`) even when the
/// file has no writer, so a refusal there proves nothing.
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
/// The libc crate lacks this command of Linux's `fcntl`.
const F_SETSIG: i32 = 10;

/// A path to the running executable, valid even after an upgrade has replaced its file.
pub(super) fn own_path() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// A child started by [`super::own_program`] calls this first, so that Linux kills the child when
/// its parent ends.
pub(crate) fn become_child() -> io::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // The process would otherwise be listed as "exe".
    Ok(prctl::set_name(c"mersennary")?)
}

/// The memory that this process holds in RAM.
pub(crate) fn resident_bytes() -> Option<u64> {
    bytes_in("/proc/self/status".as_ref(), "VmRSS:")
}

/// The RAM that this process can take without swapping, and within the limits of its container or
/// service. The environment variables `PROCFS_PATH` and `SYSFS_PATH` override `/proc` and `/sys`.
pub(crate) fn available_bytes() -> Option<u64> {
    let root = |name, usual: &str| PathBuf::from(std::env::var_os(name).unwrap_or(usual.into()));
    let (procfs, sysfs) = (root("PROCFS_PATH", "/proc"), root("SYSFS_PATH", "/sys"));
    let on_host = bytes_in(&procfs.join("meminfo"), "MemAvailable:");
    on_host.into_iter().chain(cgroup::available_bytes(&procfs, &sysfs)).min()
}

fn bytes_in(file: &Path, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(kibibytes.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

impl Writers {
    /// Tries a read lease, which Linux grants only if nobody has the file open for writing.
    pub(crate) fn of(file: &File) -> Self {
        let is_local =
            |disk: Statfs| !NETWORK_FILE_SYSTEMS.contains(&(disk.filesystem_type().0 as u32));
        if !fstatfs(file).is_ok_and(is_local) {
            return Self::Unknown;
        }
        // SAFETY: these commands take an integer, and the descriptor is open.
        let fcntl = |command, value: i32| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
        // If a writer opens the file during the lease, Linux signals this process. The default
        // signal, SIGIO, would kill it, so ask for SIGURG, which is ignored.
        if fcntl(F_SETSIG, libc::SIGURG) == 0 && fcntl(libc::F_SETLEASE, libc::F_RDLCK) == 0 {
            fcntl(libc::F_SETLEASE, libc::F_UNLCK);
            return Self::Absent;
        }
        match io::Error::last_os_error().kind() {
            ErrorKind::WouldBlock => Self::Present,
            _ => Self::Unknown,
        }
    }
}
