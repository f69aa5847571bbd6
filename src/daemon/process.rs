//! Spawns and kills the daemon's child processes, and relays their messages and their exits.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Stdio};
use std::thread;

use crossbeam_channel::{Receiver, Sender};

use super::ipc::{self, CHILD_COMMAND, ChildConfig, ChildMessage, Role};
use crate::os;

/// Starts child processes, and gathers all their messages in one channel. Each message comes with
/// the `tag` that its sender was launched with, which for a worker is its index in the daemon's
/// list.
pub(super) struct Launcher<'a> {
    config: &'a ChildConfig,
    sender: Sender<(usize, ChildMessage)>,
    pub(super) messages: Receiver<(usize, ChildMessage)>,
}

pub(super) struct Process(Child);

impl<'a> Launcher<'a> {
    pub(super) fn new(config: &'a ChildConfig) -> Self {
        let (sender, messages) = crossbeam_channel::bounded(256);
        Self { config, sender, messages }
    }

    /// Starts a child process. Call this on the main thread: the system kills the child when the
    /// thread that started it ends.
    pub(super) fn launch(&self, tag: usize, role: Role) -> io::Result<Process> {
        let (reader, writer) = io::pipe()?;
        let mut command = os::own_program()?;
        command.arg(CHILD_COMMAND).stdin(Stdio::piped()).stdout(writer.try_clone()?);
        if let Role::Worker { number, .. } = &role {
            // The number is only there for `ps` to show.
            command.arg(number.to_string());
        }
        let mut process = Process(command.spawn()?);
        os::bind_to_self(&process.0)?;
        let wait_for_exit = os::exit_waiter(&process.0)?;

        let sender = self.sender.clone();
        thread::spawn(move || {
            let lines = BufReader::new(reader).split(b'\n').map_while(Result::ok);
            for message in lines.filter_map(|line| serde_json::from_slice(&line).ok()) {
                let is_last = matches!(message, ChildMessage::Exited);
                if sender.send((tag, message)).is_err() || is_last {
                    break;
                }
            }
        });
        // End-of-file on the pipe does not show that the child has exited: a process that the
        // driver forked may hold the pipe open, and a child stuck in its driver may have closed the
        // pipe.
        thread::spawn(move || {
            wait_for_exit();
            ipc::report(&writer, &ChildMessage::Exited);
        });
        process.send(&(self.config, role));
        Ok(process)
    }
}

impl Process {
    pub(super) fn id(&self) -> u32 {
        self.0.id()
    }

    pub(super) fn ask_to_stop(&mut self) {
        self.send(&ipc::STOP);
    }

    pub(super) fn kill(&mut self) {
        let _ = self.0.kill();
    }

    /// Describes how the process ended, for the log. Call this after [`ChildMessage::Exited`].
    pub(super) fn reap(mut self) -> String {
        match self.0.wait() {
            Ok(status) if status.code().is_none() => format!("its process died of {status}"),
            Ok(status) => format!("its process ended with {status}"),
            Err(error) => format!("its process is lost: {error}"),
        }
    }

    fn send(&mut self, message: &impl serde::Serialize) {
        ipc::write_line(self.0.stdin.as_mut().expect("the input is piped"), message);
    }
}
