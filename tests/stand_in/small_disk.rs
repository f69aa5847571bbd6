//! A library for `LD_PRELOAD` that makes a folder a disk of its own, with blocks of 4 KiB.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `DISK` | The disk is all below this folder. |
//! | `DISK_BLOCKS` | A file whose length is the size of the disk in blocks |
//! | `DISK_REFUSED` | A file that gets the path of each write that did not fit |

// All of this is a C interface, and trusts its caller as the C library does.
#![allow(unsafe_op_in_unsafe_fn)]

use std::ffi::{CStr, c_char, c_ulong, c_void};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, mem};

const BLOCK: u64 = 4096;
const ENOSPC: i32 = 28;
const RTLD_NEXT: isize = -1;

unsafe extern "C" {
    fn dlsym(library: isize, name: *const c_char) -> *mut c_void;
    fn __errno_location() -> *mut i32;
}

/// The leading fields of `struct statvfs`.
#[repr(C)]
struct Space {
    block_size: c_ulong,
    fragment_size: c_ulong,
    blocks: c_ulong,
    blocks_free: c_ulong,
    blocks_available: c_ulong,
}

fn setting(name: &str) -> PathBuf {
    env::var_os(name).unwrap().into()
}

fn blocks_used(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let blocks = entries.map(|entry| match entry.metadata() {
        Ok(found) if found.is_dir() => blocks_used(&entry.path()),
        found => found.map_or(0, |file| file.len().div_ceil(BLOCK)),
    });
    blocks.sum()
}

fn blocks_free() -> u64 {
    let size = setting("DISK_BLOCKS").metadata().unwrap().len();
    size.saturating_sub(blocks_used(&setting("DISK")))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn statvfs(path: *const c_char, space: *mut Space) -> i32 {
    let real: unsafe extern "C" fn(*const c_char, *mut Space) -> i32 =
        mem::transmute(dlsym(RTLD_NEXT, c"statvfs".as_ptr()));
    let outcome = real(path, space);
    let path = Path::new(CStr::from_ptr(path).to_str().unwrap()).canonicalize();
    if outcome == 0 && path.is_ok_and(|path| path.starts_with(setting("DISK"))) {
        ((*space).fragment_size, (*space).blocks_available) = (BLOCK, blocks_free());
    }
    outcome
}

/// Takes every write for one to the end of its file.
#[unsafe(no_mangle)]
unsafe extern "C" fn write(file: i32, bytes: *const u8, size: usize) -> isize {
    let link = PathBuf::from(format!("/proc/self/fd/{file}"));
    if let Some(path) = link.read_link().ok().filter(|path| path.starts_with(setting("DISK"))) {
        let length = link.metadata().unwrap().len();
        if (length + size as u64).div_ceil(BLOCK) - length.div_ceil(BLOCK) > blocks_free() {
            let refused =
                fs::File::options().append(true).create(true).open(setting("DISK_REFUSED"));
            writeln!(refused.unwrap(), "{}", path.display()).unwrap();
            *__errno_location() = ENOSPC;
            return -1;
        }
    }
    let real: unsafe extern "C" fn(i32, *const u8, usize) -> isize =
        mem::transmute(dlsym(RTLD_NEXT, c"write".as_ptr()));
    real(file, bytes, size)
}
