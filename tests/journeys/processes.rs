//! The workers of a daemon that a test has started, as `/proc` shows them.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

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

pub fn signal(worker: u32, signal: Signal) -> bool {
    kill_process(Pid::from_raw(worker as i32).unwrap(), signal).is_ok()
}
