//! A child process, and the threads that pass on what it says and how it ends.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::thread;

use crossbeam_channel::Sender;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::ipc::{self, CHILD_WORD, ChildConfig, ChildMessage, Role};

/// What systemd tells the daemon alone.
pub(super) const SERVICE_VARIABLES: [&str; 3] = ["NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"];

pub(super) enum ChildEvent {
    ChildMessage(ChildMessage),
    /// Comes after all its reports.
    Exited,
}

/// Starts children, whose news all goes to one channel, each under its own tag.
pub(super) struct Launcher {
    pub(super) arguments: Vec<OsString>,
    pub(super) events: Sender<(usize, ChildEvent)>,
}

pub(super) struct Process(Child);

impl Launcher {
    /// Call this on the main thread: the child is killed when the thread that started it ends.
    pub(super) fn launch(&self, tag: usize, role: Role) -> io::Result<Process> {
        let (ours, theirs) = UnixStream::pair()?;
        let reader = BufReader::new(ours.try_clone()?);
        // This name still leads to the daemon's own build after an upgrade has replaced the file.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("mersennary").arg(CHILD_WORD);
        if let Role::Worker { number, .. } = &role {
            // For the list of processes.
            command.arg(number.to_string());
        }
        for variable in SERVICE_VARIABLES {
            command.env_remove(variable);
        }
        // What a driver prints must not pass for a result.
        let child = command.stdin(OwnedFd::from(theirs)).stdout(io::stderr()).spawn()?;
        drop(command);

        let config =
            ChildConfig { daemon: std::process::id(), arguments: self.arguments.clone(), role };
        let (events, pid) = (self.events.clone(), Pid::from_child(&child));
        thread::spawn(move || {
            thread::scope(|scope| {
                scope.spawn(|| relay(reader, tag, &events));
                let _ = ipc::write_line(&ours, &config);
                // Unreaped, the child keeps its id, which is therefore safe to signal.
                let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
                let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), options));
                // A compiler that the driver started may still hold the other end.
                let _ = ours.shutdown(Shutdown::Read);
            });
            let _ = events.send((tag, ChildEvent::Exited));
        });
        Ok(Process(child))
    }
}

fn relay(reader: impl BufRead, tag: usize, events: &Sender<(usize, ChildEvent)>) {
    // A kill may cut the last line short.
    let lines = reader.lines().map_while(Result::ok);
    for report in lines.filter_map(|line| serde_json::from_str(&line).ok()) {
        let _ = events.send((tag, ChildEvent::ChildMessage(report)));
    }
}

impl Process {
    pub(super) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(super) fn signal(&self, signal: Signal) {
        let _ = kill_process(Pid::from_child(&self.0), signal);
    }

    /// Call this after [`ChildEvent::Exited`]. Says how it ended.
    pub(super) fn reap(mut self) -> String {
        match self.0.wait() {
            Ok(status) if status.signal().is_some() => format!("its process died of {status}"),
            Ok(status) => format!("its process ended with {status}"),
            Err(error) => format!("its process is lost: {error}"),
        }
    }
}
