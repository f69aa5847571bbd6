//! A library for `LD_PRELOAD` that makes a disk fail, or kills the daemon, at a chosen file operation.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `DISK` | The disk is all below this folder, and every relative path. |
//! | `DISK_FAULT` | `full`, `read-only`, or `kill` for SIGKILL to the worker and its daemon |
//! | `DISK_FLAG` | The fault lasts while this file exists. Each refusal to a worker adds a byte. |
//! | `DISK_AFTER` | A worker creates that file after so many operations that change the disk. |
//!
//! With `DISK_FAULT=kill-command`, the process that was started counts the operations, and is killed.
//!
//! A write that meets the start of the fault is torn in half.
//!
//! | `DISK_FAULT` for reads | Meaning |
//! |---|---|
//! | `read-once` | The worker's read number `DISK_AFTER` fails with EIO, and is described in the flag. |
//! | `read-once-in-daemon` | The same, for the process that was started |
//! | `stale END` | While the flag exists, reading a file whose path ends in `END` fails with ESTALE. |
//!
//! Opening for reading, listing a folder and asking for a file's metadata count as reads.

// All of this is a C interface, and trusts its caller as the C library does.
#![allow(unsafe_op_in_unsafe_fn)]

use std::ffi::{CStr, c_char, c_void};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{env, fs, ptr};

const EIO: i32 = 5;
const ENOSPC: i32 = 28;
const EROFS: i32 = 30;
const ESTALE: i32 = 116;
const SIGKILL: i32 = 9;
const WRITE_ACCESS: i32 = 0o3;
const CREATE: i32 = 0o100;
const EXCLUSIVE: i32 = 0o200;
const RTLD_NEXT: isize = -1;

unsafe extern "C" {
    fn dlsym(library: isize, name: *const c_char) -> *mut c_void;
    fn __errno_location() -> *mut i32;
    fn dirfd(folder: *mut c_void) -> i32;
    fn kill(process: u32, signal: i32) -> i32;
}

/// Calls the C library's function, whose signature is taken from the arguments.
macro_rules! real {
    ($name:ident($($argument:expr),*)) => {{
        let symbol = dlsym(RTLD_NEXT, concat!(stringify!($name), "\0").as_ptr().cast());
        let function: unsafe extern "C" fn($(real!(@infer $argument)),*) -> _ =
            *ptr::from_ref(&symbol).cast();
        function($($argument),*)
    }};
    (@infer $argument:expr) => { _ };
}

static IS_WORKER: LazyLock<bool> =
    LazyLock::new(|| fs::read_to_string("/proc/self/cmdline").unwrap().contains("run-child"));
static FAULT: LazyLock<String> = LazyLock::new(|| setting("DISK_FAULT"));
static OPERATIONS: AtomicU64 = AtomicU64::new(0);

fn setting(name: &str) -> String {
    env::var(name).unwrap_or_default()
}

unsafe fn path<'a>(name: *const c_char) -> &'a Path {
    Path::new(CStr::from_ptr(name).to_str().unwrap())
}

fn is_on_disk(path: &Path) -> bool {
    path.is_relative() || path.starts_with(setting("DISK"))
}

fn path_of_open(file: i32) -> PathBuf {
    let path = fs::read_link(format!("/proc/self/fd/{file}")).unwrap_or_default();
    // A pipe or a socket has a description in place of a path.
    Path::new("/").join(path)
}

fn is_open_on_disk(file: i32) -> bool {
    is_on_disk(&path_of_open(file))
}

fn fails_reads() -> bool {
    FAULT.starts_with("read-once") || FAULT.starts_with("stale ")
}

/// Linux reports this ahead of a full or read-only disk.
unsafe fn is_taken(name: *const c_char, flags: i32) -> bool {
    flags & EXCLUSIVE != 0 && path(name).exists()
}

/// Counts an operation. If the fault begins with it, `tear` does a part of it first.
unsafe fn is_refused(needs_room: bool, tear: impl FnOnce()) -> bool {
    let (flag, fault) = (setting("DISK_FLAG"), FAULT.as_str());
    let is_counting = *IS_WORKER != (fault == "kill-command");
    if is_counting && setting("DISK_AFTER").parse() == Ok(OPERATIONS.fetch_add(1, Ordering::SeqCst))
    {
        tear();
        fs::write(&flag, "").unwrap();
        if fault == "kill" {
            kill(std::os::unix::process::parent_id(), SIGKILL);
        }
        if fault.starts_with("kill") {
            kill(std::process::id(), SIGKILL);
        }
    }
    let error = match fault {
        "full" if needs_room => ENOSPC,
        "read-only" => EROFS,
        _ => return false,
    };
    let Ok(mut flag) = fs::File::options().append(true).open(flag) else { return false };
    if *IS_WORKER {
        flag.write_all(b".").unwrap();
    }
    drop(flag);
    *__errno_location() = error;
    true
}

/// Counts a read, and tells whether it fails.
unsafe fn is_read_refused(call: &str, path: impl FnOnce() -> PathBuf) -> bool {
    let Some(path) = fails_reads().then(path).filter(|path| is_on_disk(path)) else { return false };
    let mut flag = fs::File::options();
    let (error, note) = if let Some(end) = FAULT.strip_prefix("stale ") {
        if call != "read" || !path.to_string_lossy().ends_with(end) {
            return false;
        }
        flag.append(true);
        (ESTALE, ".".into())
    } else {
        if *IS_WORKER != (*FAULT == "read-once")
            || setting("DISK_AFTER").parse() != Ok(OPERATIONS.fetch_add(1, Ordering::SeqCst))
        {
            return false;
        }
        flag.write(true).create_new(true);
        (EIO, format!("{call} {}", path.display()))
    };
    let written = flag.open(setting("DISK_FLAG")).and_then(|mut f| f.write_all(note.as_bytes()));
    *__errno_location() = error;
    written.is_ok()
}

/// Exports functions that read from a path, and that give this value when they fail.
macro_rules! reads {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty, from $path:expr, else $failed:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            let errno = *__errno_location();
            if is_read_refused(stringify!($name), || $path.into()) {
                return $failed;
            }
            // Only errno tells the end of a listing from a failure.
            *__errno_location() = errno;
            real!($name($($argument),*))
        }
    )*};
}

reads! {
    fn read(file: i32, bytes: *mut u8, size: usize) -> isize, from path_of_open(file), else -1;
    fn pread64(file: i32, bytes: *mut u8, size: usize, at: i64) -> isize,
        from path_of_open(file), else -1;
    fn opendir(name: *const c_char) -> *mut c_void, from path(name), else ptr::null_mut();
    fn readdir64(folder: *mut c_void) -> *mut c_void,
        from path_of_open(dirfd(folder)), else ptr::null_mut();
    fn realpath(name: *const c_char, resolved: *mut c_char) -> *mut c_char,
        from path(name), else ptr::null_mut();
    fn statx(at: i32, name: *const c_char, flags: i32, mask: u32, facts: *mut c_void) -> i32,
        from path_at(at, name), else -1;
}

/// After a failure, Rust's library calls `statx` with no name to see whether the call exists.
unsafe fn path_at(folder: i32, name: *const c_char) -> PathBuf {
    match folder {
        _ if name.is_null() => "/".into(),
        ..0 => path(name).into(),
        _ => path_of_open(folder).join(path(name)),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn open64(name: *const c_char, flags: i32, mode: u32) -> i32 {
    let fails = if flags & WRITE_ACCESS == 0 {
        is_read_refused("open", || path(name).into())
    } else {
        !fails_reads()
            && is_on_disk(path(name))
            && !is_taken(name, flags)
            && is_refused(flags & CREATE != 0 && !path(name).exists(), || {})
    };
    if fails { -1 } else { real!(open64(name, flags, mode)) }
}

/// Exports each function under its own name. It fails if it is on the disk and is refused.
macro_rules! exports {
    ($(fn $name:ident($($argument:ident: $type:ty),*) if $is_on_disk:expr, $needs_room:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> i32 {
            let fails = !fails_reads() && $is_on_disk && is_refused($needs_room, || {});
            if fails { -1 } else { real!($name($($argument),*)) }
        }
    )*};
}

exports! {
    fn mkdir(name: *const c_char, mode: u32) if is_on_disk(path(name)) && !path(name).exists(), true;
    fn linkat(at: i32, from: *const c_char, to_at: i32, to: *const c_char, flags: i32)
        if is_on_disk(path(to)) && !path(to).exists(), true;
    fn rename(from: *const c_char, to: *const c_char) if is_on_disk(path(to)), false;
    fn unlink(name: *const c_char) if is_on_disk(path(name)) && path(name).exists(), false;
    fn unlinkat(at: i32, name: *const c_char, flags: i32) if is_on_disk(path(name)), false;
    fn rmdir(name: *const c_char) if is_on_disk(path(name)), false;
    fn fsync(file: i32) if is_open_on_disk(file), true;
    fn ftruncate64(file: i32, size: i64) if is_open_on_disk(file), false;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn write(file: i32, bytes: *const u8, size: usize) -> isize {
    let put = |size: usize| -> isize { real!(write(file, bytes, size)) };
    let fails = !fails_reads() && is_open_on_disk(file) && is_refused(true, || _ = put(size / 2));
    if fails { -1 } else { put(size) }
}
