//! Notifications: runs the `--on-event` command for each event, one at a time, with a timeout.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender, bounded};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::lock::host_name;
use crate::os;
use crate::status::snapshot::Row;
use crate::work::Incident;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const POLL_EVERY: Duration = Duration::from_millis(20);
const MOST_WAITING: usize = 1000;

#[derive(Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum HookEvent {
    Prime {
        result: Value,
    },
    Factor {
        result: Value,
    },
    CardFailed {
        cause: String,
    },
    QueueEmpty,
    DiskRefused {
        cause: String,
    },
    #[serde(untagged)]
    Incident(Incident),
}

pub(super) struct Hook {
    folder: PathBuf,
    notices: Sender<String>,
    waiting: Receiver<String>,
    runner: JoinHandle<()>,
}

impl Hook {
    pub(super) fn start(command: String, folder: &Path) -> Self {
        let (notices, queue) = bounded::<String>(MOST_WAITING);
        let waiting = queue.clone();
        let runner = thread::spawn(move || {
            for notice in queue {
                if let Err(error) = run(&command, &notice) {
                    log::warn!("the --on-event command failed ({error}) on {notice}");
                }
            }
        });
        let folder = dunce::canonicalize(folder).unwrap_or(folder.to_owned());
        Self { folder, notices, waiting, runner }
    }

    /// Queues a run of the command, which gets the event and the worker's identity as JSON on its
    /// standard input. `count` is how many events this one stands for, if they are counted.
    pub(super) fn fire(&self, event: HookEvent, count: Option<u32>, row: &Row) {
        let mut notice = json!(event);
        if let Some(count) = count {
            notice["count"] = json!(count);
        }
        notice["time"] = json!(humantime::format_rfc3339_seconds(SystemTime::now()).to_string());
        notice["host"] = json!(host_name());
        notice["folder"] = json!(self.folder.to_string_lossy());
        let row = json!(row);
        for key in ["worker", "device", "uuid", "pci"] {
            notice[key] = row[key].clone();
        }
        if let Err(unsent) = self.notices.try_send(notice.to_string()) {
            log::warn!("the --on-event command is too far behind for {}", unsent.into_inner());
        }
    }

    /// Waits until the command has run for every event. If `stop` is set, this first logs the
    /// events that are still queued, since the process may exit before their turn.
    pub(super) fn finish(self, stop: &AtomicBool) {
        while !self.waiting.is_empty() && !stop.load(Relaxed) {
            thread::sleep(POLL_EVERY);
        }
        for notice in Vec::from_iter(self.waiting.try_iter()) {
            log::warn!("the stop may keep this from the --on-event command: {notice}");
            self.notices.send(notice).expect("it was just taken out");
        }
        drop(self.notices);
        let _ = self.runner.join();
    }
}

fn run(text: &str, notice: &str) -> io::Result<()> {
    let mut child = os::user_command(text).stdin(Stdio::piped()).stdout(io::stderr()).spawn()?;
    let kill_tree = os::tree_killer(&child);
    // Another thread writes the input, since the write may block if the command does not read it.
    let (mut input, line) = (child.stdin.take().expect("it is piped"), format!("{notice}\n"));
    thread::spawn(move || input.write_all(line.as_bytes()));
    let start = Instant::now();
    while child.try_wait()?.is_none() {
        if start.elapsed() > TIME_LIMIT {
            kill_tree();
            child.kill()?;
            child.wait()?;
            return Err(io::Error::other(format!("it ran for {} s", TIME_LIMIT.as_secs())));
        }
        thread::sleep(POLL_EVERY);
    }
    let status = child.wait()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}
