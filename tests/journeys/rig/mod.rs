//! `run` as the one service of an unattended rig.

mod cards;
mod disks;
mod drivers;
mod leftovers;
mod lifetime;
mod soak;
mod watching;

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::common::{Finished, Running, Scratch};
use crate::stand_in;

/// Outlasts any test here on the built-in engine.
const LONG_LINE: &str = "PRP=859433\n";
const TWO_CARDS: &str = "nvidia bus=1, nvidia bus=2";

/// A work folder, and the machine around it.
struct Rig {
    scratch: Scratch,
    environment: Vec<(&'static str, OsString)>,
}

impl Rig {
    fn new() -> Self {
        Self { scratch: Scratch::new(), environment: Vec::new() }
    }

    /// With the devices of `stand_in/library.rs`, and the PoCL cache of the kernel tests.
    fn posing(platforms: &str) -> Self {
        let mut rig = Self::new();
        rig.set("POCL_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("pocl"));
        rig.set("POCL_WORK_GROUP_SPECIALIZATION", "0");
        rig.environment.extend(stand_in::environment(platforms));
        rig
    }

    fn set(&mut self, variable: &'static str, value: impl Into<OsString>) {
        self.environment.push((variable, value.into()));
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.scratch.command(arguments);
        command.envs(self.environment.iter().cloned());
        command
    }

    fn start(&self, arguments: &str) -> Running {
        Running::start(self.command(arguments), |_| {})
    }

    fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }

    fn status(&self) -> Value {
        self.scratch.run("status --json").json()
    }

    /// The first status that meets the condition.
    #[track_caller]
    fn await_status(&self, daemon: &mut Running, condition: impl Fn(&Value) -> bool) -> Value {
        let mut watcher = self.scratch.start("status --json --watch");
        let mut found = None;
        daemon.wait_until(|_| {
            let text = watcher.stdout();
            let mut statuses = text.lines().filter_map(|line| serde_json::from_str(line).ok());
            found = statuses.find(&condition);
            found.is_some() || watcher.has_ended()
        });
        found.expect("`status --watch` keeps going")
    }

    /// Has events appended to a file, for [`Self::events`].
    fn record_events(&self) {
        self.scratch.write("mersennary.toml", "on-event = 'cat >> ../events'");
    }

    fn events(&self, name: &str) -> Vec<Value> {
        self.scratch.results("../events").into_iter().filter(|e| e["event"] == name).collect()
    }
}

/// The processes that `parent` has started, and that have not ended.
pub(super) fn children(parent: u32) -> Vec<u32> {
    let ids = fs::read_dir("/proc").unwrap().flatten();
    let ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|&id| process_fact(id, "PPid") == Some(parent.into()) && is_alive(id)).collect()
}

/// One that is not yet reaped has no memory.
fn is_alive(process: u32) -> bool {
    process_fact(process, "VmRSS").is_some()
}

pub(super) fn process_fact(process: u32, name: &str) -> Option<u64> {
    let facts = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let fact = facts.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    fact.split_whitespace().next()?.parse().ok()
}

/// For a worker of a daemon that the test has started.
fn signal(worker: u32, signal: rustix::process::Signal) -> bool {
    let worker = rustix::process::Pid::from_raw(worker as i32).unwrap();
    rustix::process::kill_process(worker, signal).is_ok()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
