//! What the daemon and its child processes tell each other: JSON lines over a socket, which is the
//! child's standard input. Both ends are the same build, so none of this is a lasting format.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Mutex, OnceLock, PoisonError};

use rustix::process::{self, Signal};
use serde::{Deserialize, Serialize};

use crate::opencl::{Card, Survey};
use crate::status::snapshot::{Gauges, Running};
use crate::worker::Pause;

/// The first argument of a child process.
pub(crate) const CHILD_WORD: &str = "run-child";

static TO_DAEMON: OnceLock<Mutex<UnixStream>> = OnceLock::new();

/// The one message to a child.
#[derive(Serialize, Deserialize)]
pub(crate) struct ChildConfig {
    pub(crate) daemon: u32,
    /// The daemon's command line with its configuration files worked in, since they may change.
    pub(crate) arguments: Vec<OsString>,
    pub(crate) role: Role,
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
    /// The level is numbered as in the `log` crate.
    Log(usize, String),
    /// A line for standard output.
    Output(String),
    /// The worker is not stuck in its driver.
    Beat,
    /// Whether it is opening an engine, which takes far longer than any other call.
    Opening(bool),
    Running(Running),
    /// The test has got past a check with no error since it was resumed.
    Advanced,
    RunEnded,
    Paused(Pause),
    /// Why the task in hand waits for the disk, or `None` when it goes on.
    Waiting(Option<String>),
    Gauges(Gauges),
    /// The gauge of that name, when it changes between readings.
    Checkpointed(Option<u64>),
    /// It exits because its work is over.
    Done,
    Failed(Failure),
}

/// Why a child ended, or the daemon does.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Failure {
    pub(crate) cause: String,
    /// The exit status that it calls for. `None` for a crash or a hang.
    pub(crate) status: Option<u8>,
    /// Trying again soon cannot help.
    pub(crate) is_lasting: bool,
}

impl Failure {
    pub(super) fn of_device(cause: String) -> Self {
        Self { cause, status: None, is_lasting: false }
    }
}

/// Makes this process the daemon's child, which the kernel kills when the daemon ends.
pub(crate) fn attach() -> io::Result<ChildConfig> {
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    // It would otherwise be listed as "exe".
    rustix::thread::set_name(c"mersennary")?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.peer_addr()?;
    let mut line = String::new();
    BufReader::new(&socket).read_line(&mut line)?;
    let config: ChildConfig = serde_json::from_str(&line)?;
    if std::os::unix::process::parent_id() != config.daemon {
        return Err(io::Error::other("the daemon has ended"));
    }
    TO_DAEMON.get_or_init(|| Mutex::new(socket));
    Ok(config)
}

pub(crate) fn is_attached() -> bool {
    TO_DAEMON.get().is_some()
}

/// If this fails, the daemon has ended, and so this process is about to.
pub(crate) fn send(report: &ChildMessage) {
    if let Some(socket) = TO_DAEMON.get() {
        let _ = write_line(&socket.lock().unwrap_or_else(PoisonError::into_inner), report);
    }
}

pub(super) fn write_line(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}
