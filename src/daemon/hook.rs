//! Runs the user's command for each event, one at a time, on a thread of its own.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender, bounded};
use serde::Serialize;
use serde_json::Value;

use super::lock::host_name;
use crate::os;
use crate::status::snapshot::Row;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const POLL_EVERY: Duration = Duration::from_millis(20);
const MOST_WAITING: usize = 1000;

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(super) enum HookEvent {
    Prime { result: Value },
    Factor { result: Value },
    CardFailed { cause: String },
    QueueEmpty,
}

/// The JSON on the command's standard input.
#[derive(Serialize)]
struct Notice<'a> {
    #[serde(flatten)]
    event: HookEvent,
    time: String,
    host: String,
    folder: &'a str,
    worker: u32,
    device: &'a Option<String>,
    uuid: &'a Option<String>,
    pci: &'a Option<String>,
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
        Self {
            folder: folder.canonicalize().unwrap_or(folder.to_owned()),
            notices,
            waiting,
            runner,
        }
    }

    pub(super) fn fire(&self, event: HookEvent, row: &Row) {
        let notice = Notice {
            event,
            time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            host: host_name(),
            folder: &self.folder.to_string_lossy(),
            worker: row.worker,
            device: &row.device,
            uuid: &row.uuid,
            pci: &row.pci,
        };
        let notice = serde_json::to_string(&notice).expect("a notice has only text keys");
        if let Err(unsent) = self.notices.try_send(notice) {
            log::warn!("the --on-event command is too far behind for {}", unsent.into_inner());
        }
    }

    /// Waits for the events so far to be handled. A stop may not leave the time for that.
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
    // Unlike a pipe, a file cannot block on a command that does not read it.
    let input = os::memory_file(format!("{notice}\n").as_bytes())?;
    let mut child = os::user_command(text).stdin(input).stdout(io::stderr()).spawn()?;
    let start = Instant::now();
    while child.try_wait()?.is_none() {
        if start.elapsed() > TIME_LIMIT {
            os::kill_tree(&child);
            child.wait()?;
            return Err(io::Error::other(format!("it ran for {} s", TIME_LIMIT.as_secs())));
        }
        thread::sleep(POLL_EVERY);
    }
    let status = child.wait()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}
