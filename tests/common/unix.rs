//! What differs on Windows: names, messages, signals and other processes.

use std::{fs, io};

#[allow(unused_imports)]
pub use libc::{SIGCONT, SIGINT, SIGKILL, SIGSTOP, SIGTERM};

pub const HOME: &str = "HOME";
pub const CONFIG_HOME: &str = "XDG_CONFIG_HOME";
pub const CACHE_HOME: &str = "XDG_CACHE_HOME";
pub const NVML: &str = "libnvidia-ml.so.1";
/// How many times as long as on Linux a small task takes, most of it in files.
pub const SLOWNESS: u64 = 1;

/// An event command that appends its input to `../events`.
pub const RECORD_EVENT: &str = "cat >> ../events";
/// How the log tells of a worker that a bad address has ended.
pub const CRASH: &str = "its process died of signal: 11 (SIGSEGV)";
pub const NO_SUCH_FILE: &str = "No such file";
pub const NOT_A_FOLDER: &str = "Not a directory";

/// Changes a file that the binary may have open for a moment.
pub fn patiently<T>(mut change: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    change()
}

/// False if there is no such process.
#[allow(unsafe_code)]
pub fn signal(process: u32, signal: i32) -> bool {
    // SAFETY: no memory is involved.
    unsafe { libc::kill(process as i32, signal) == 0 }
}

pub fn was_killed(status: std::process::ExitStatus) -> bool {
    status.code().is_none()
}

/// The processes that `parent` has started, and that have not ended.
pub fn children(parent: u32) -> Vec<u32> {
    let ids = fs::read_dir("/proc").unwrap().flatten();
    let ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|&id| status_field(id, "PPid") == Some(parent.into()) && is_alive(id)).collect()
}

/// A process that has ended but is not yet reaped has no memory.
pub fn is_alive(process: u32) -> bool {
    status_field(process, "VmRSS").is_some()
}

pub fn status_field(process: u32, name: &str) -> Option<u64> {
    let fields = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let field = fields.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    field.split_whitespace().next()?.parse().ok()
}
