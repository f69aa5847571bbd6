//! The empty files in a task's folder that say who runs the task, and that ask a worker to stop it.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::task_dir::TaskLock;
use super::{access, durable};

/// Asks the worker that holds the folder to save its test, and to choose a line anew.
pub(super) const STOP_NAME: &str = ".mersennary.stop";

/// What last ran a task. Only a folder that a work line used is known to be unwanted once no line
/// names it. A folder of PRPLL, or of mersennary 0.1.0, has no mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RunBy {
    Line,
    /// `prp`, `ll` or `pm1`.
    Command,
}

impl RunBy {
    /// If a failed delete has left both marks, the safer one counts.
    pub(super) const ALL: [Self; 2] = [Self::Command, Self::Line];

    pub(super) fn file_name(self) -> &'static str {
        match self {
            Self::Line => ".mersennary.queued",
            Self::Command => ".mersennary.one-off",
        }
    }
}

impl TaskLock {
    /// Records what runs the task, or for `None` that it has ended. A mark that cannot be written
    /// is left out, which only makes `clean` more careful.
    pub(crate) fn mark(&self, run_by: Option<RunBy>) {
        for mark in RunBy::ALL {
            match Some(mark) == run_by {
                true => drop(create(self.folder(), mark.file_name())),
                false => durable::discard(&self.folder().join(mark.file_name())),
            }
        }
    }

    /// Whether a stop was asked for since the last call.
    pub(crate) fn take_stop_request(&self) -> bool {
        fs::remove_file(self.folder().join(STOP_NAME)).is_ok()
    }
}

pub(super) fn create(folder: &Path, name: &str) -> io::Result<()> {
    access::open(&folder.join(name), File::options().write(true)).map(drop)
}

/// Deletes the marks that mean nothing once the task's lock is released: a stop request, and a
/// [`RunBy`] that has only the lock's own file, `lock_name`, beside it.
pub(super) fn release(folder: &Path, lock_name: &str) {
    let _ = fs::remove_file(folder.join(STOP_NAME));
    let marks = RunBy::ALL.map(RunBy::file_name);
    let is_bare = |name: &String| name == lock_name || marks.contains(&name.as_str());
    if durable::names_in(folder).is_ok_and(|names| names.iter().all(is_bare)) {
        marks.iter().for_each(|name| drop(fs::remove_file(folder.join(name))));
    }
}
