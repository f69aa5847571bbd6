//! The messages between the daemon and a child process, sent as JSON lines over the child's
//! standard input and output. Both processes are the same build, so the format may change freely.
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
use crate::work::Incident;
use crate::worker::events::Inactivity;
use crate::worker::settings::WorkerSettings;
use crate::worktodo::Refusal;

/// The command-line argument that makes this binary run as the daemon's child.
pub(crate) const CHILD_COMMAND: &str = "run-child";
/// The message that asks a worker to save a checkpoint and exit.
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
    /// The child only lists the cards, so that no driver ever runs in the daemon.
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
    /// A line for the daemon to print on its standard output.
    Output(String),
    /// The worker is not stuck in its driver.
    Heartbeat,
    /// Whether the worker is opening an engine, for which the watchdog allows more time.
    Opening(bool),
    Running(TaskId, Running),
    /// A task has finished with a result. For a prime or a factor, the message also carries the
    /// event for `--on-event`.
    Result(TaskId, Option<HookEvent>),
    /// The test has passed another check, with no error since it was resumed. The daemon then
    /// resets the worker's count of consecutive failures.
    Advanced,
    Incident(Incident),
    RunEnded,
    Inactive(Inactivity),
    /// The reason why the worker is waiting for the disk or a file, or `None` when the wait is
    /// over.
    Waiting(Option<String>),
    /// All the valid lines that the worker skips.
    Skipped(Vec<Refusal>),
    Gauges(Gauges),
    /// Updates [`Gauges::checkpointed`] at once, without waiting for the next `Gauges` message.
    Checkpointed(Option<u64>),
    /// The worker is about to exit because its work is done.
    Done,
    Failed(Failure),
    /// The child's process has ended. The daemon itself writes this into the child's pipe, so that
    /// it arrives after the child's last message.
    Exited,
}

/// Why a child process failed, which may in turn end the daemon.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Failure {
    pub(crate) cause: String,
    /// The status that the daemon exits with, if this failure makes it exit. `None` for a crash or
    /// a hang.
    pub(crate) status: Option<u8>,
    /// True if a quick retry cannot help, so the worker gets the long restart pause at once.
    pub(crate) is_lasting: bool,
}

impl Failure {
    pub(super) fn of_device(cause: String) -> Self {
        Self { cause, status: None, is_lasting: false }
    }
}

/// Connects this child process to the daemon, and reads the settings and role that the daemon
/// sends. From then on, the child exits when the daemon does.
pub(crate) fn attach() -> io::Result<(ChildConfig, Role, FromDaemon)> {
    os::become_child()?;
    // Redirects standard output, so that nothing a driver prints is read as a message.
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
    /// Starts a thread that calls `stop` when the daemon sends [`STOP`].
    pub(crate) fn on_stop(self, stop: impl Fn() + Send + 'static) {
        thread::spawn(move || {
            let lines = self.0.lines().map_while(Result::ok);
            lines.filter(|line| line.trim_matches('"') == STOP).for_each(|_| stop());
            // The pipe has closed, so the daemon has exited. The system does not always kill its
            // children: the daemon may have died before `os::become_child` asked for that.
            os::exit_now(0)
        });
    }
}

pub(crate) fn is_attached() -> bool {
    TO_DAEMON.get().is_some()
}

/// Sends `message` to the daemon. Does nothing unless this process is the daemon's child.
pub(crate) fn send(message: &ChildMessage) {
    if let Some(pipe) = TO_DAEMON.get() {
        report(&*pipe.lock().unwrap_or_else(PoisonError::into_inner), message);
    }
}

/// Writes `message` with a newline before it, since the pipe may hold an unfinished line: a kill
/// may have cut a message short, and on Windows a driver's C runtime may have printed there.
pub(crate) fn report(mut pipe: impl Write, message: &impl Serialize) {
    let mut lines = vec![b'\n'];
    write_line(&mut lines, message);
    let _ = pipe.write_all(&lines);
}

/// Writes `message` as one line of JSON. Errors are ignored: a write fails only if the other
/// process has exited, which both the daemon and the child detect by other means.
pub(super) fn write_line(mut pipe: impl Write, message: &impl Serialize) {
    let line = serde_json::to_string(message).expect("a message has only text keys") + "\n";
    let _ = pipe.write_all(line.as_bytes());
}
