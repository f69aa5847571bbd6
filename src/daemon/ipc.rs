//! What the daemon and a child process tell each other, as JSON lines over the child's standard
//! input and output. Both are the same build, so none of this is a lasting format.
//!
//! The daemon sends a [`ChildConfig`] with a [`Role`], and perhaps later [`STOP`].

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::thread;

use serde::{Deserialize, Serialize};

use super::hook::HookEvent;
use crate::device::{Card, Survey};
use crate::gimps::TaskId;
use crate::os;
use crate::status::snapshot::{Gauges, Running};
use crate::worker::events::Pause;
use crate::worker::settings::WorkerSettings;

/// The first argument of a child process.
pub(crate) const CHILD_COMMAND: &str = "run-child";
/// Asks a worker to save its test and exit.
pub(super) const STOP: &str = "stop";

static TO_DAEMON: OnceLock<Mutex<File>> = OnceLock::new();

/// The settings that the daemon resolved at its start. A child reads no configuration file.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChildConfig {
    /// Not a `PathBuf`, since serde refuses one that is not Unicode.
    pub(crate) folder: OsString,
    pub(crate) log_level: log::LevelFilter,
    pub(crate) smallest_first: bool,
    pub(crate) exit_when_idle: bool,
    pub(crate) settings: WorkerSettings,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Role {
    /// Lists the cards, so that no driver ever runs in the daemon.
    Survey,
    Worker {
        number: u32,
        card: Option<Card>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ChildMessage {
    Surveyed(Survey),
    Log(log::Level, String),
    /// A line for standard output.
    Output(String),
    /// The worker is not stuck in its driver.
    Heartbeat,
    /// Whether the worker is opening an engine, for which the watchdog allows more time.
    Opening(bool),
    Running(TaskId, Running),
    /// A task has its result. A prime or a factor comes with an event for `--on-event`.
    Result(TaskId, Option<HookEvent>),
    /// The test has got past a check with no error since it was resumed.
    Advanced,
    RunEnded,
    Paused(Pause),
    /// Why the task in hand waits for the disk, or `None` when it goes on.
    Waiting(Option<String>),
    Gauges(Gauges),
    /// Updates [`Gauges::checkpointed`] between readings.
    Checkpointed(Option<u64>),
    /// The worker is about to exit because its work is done.
    Done,
    Failed(Failure),
    /// The daemon adds this after a child's last message, once the process has ended.
    Exited,
}

/// Why a child process failed, which may in turn end the daemon.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Failure {
    pub(crate) cause: String,
    /// The exit status for the daemon, if this ends it. `None` for a crash or a hang.
    pub(crate) status: Option<u8>,
    /// Trying again soon cannot help.
    pub(crate) is_lasting: bool,
}

impl Failure {
    pub(super) fn of_device(cause: String) -> Self {
        Self { cause, status: None, is_lasting: false }
    }
}

/// Makes this process the daemon's child, which ends when the daemon does.
pub(crate) fn attach() -> io::Result<(ChildConfig, Role, FromDaemon)> {
    os::become_child()?;
    // What a driver prints must not pass for a message.
    let (input, to_daemon) = os::take_streams()?;
    let (mut input, mut line) = (BufReader::new(input), String::new());
    if !input.get_ref().is_terminal() {
        input.read_line(&mut line)?;
    }
    let (config, role) = serde_json::from_str(&line)?;
    TO_DAEMON.get_or_init(|| Mutex::new(to_daemon));
    Ok((config, role, FromDaemon(input)))
}

pub(crate) struct FromDaemon(BufReader<File>);

impl FromDaemon {
    /// Calls `stop` on another thread when the daemon asks for that.
    pub(crate) fn on_stop(self, stop: impl Fn() + Send + 'static) {
        thread::spawn(move || {
            let lines = self.0.lines().map_while(Result::ok);
            lines.filter(|line| line.trim_matches('"') == STOP).for_each(|_| stop());
            // The daemon has ended, perhaps before the system knew to end this process with it.
            os::exit_now(0)
        });
    }
}

pub(crate) fn is_attached() -> bool {
    TO_DAEMON.get().is_some()
}

/// Does nothing unless this process is the daemon's child.
pub(crate) fn send(message: &ChildMessage) {
    if let Some(pipe) = TO_DAEMON.get() {
        report(&*pipe.lock().unwrap_or_else(PoisonError::into_inner), message);
    }
}

/// Starts a new line first: a kill may have cut the last one short, and on Windows a driver's C
/// runtime may have printed a part of one.
pub(super) fn report(mut pipe: impl Write, message: &ChildMessage) {
    let mut lines = vec![b'\n'];
    write_line(&mut lines, message);
    let _ = pipe.write_all(&lines);
}

/// A write fails only if the reader has ended, which each side learns by other means.
pub(super) fn write_line(mut pipe: impl Write, message: &impl Serialize) {
    let line = serde_json::to_string(message).expect("a message has only text keys") + "\n";
    let _ = pipe.write_all(line.as_bytes());
}
