//! Two empty files in a task's folder: one says that a work line began the task, and the other asks
//! the worker to stop it.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::task_dir::TaskLock;
use super::{access, durable};

/// Says that the checkpoints beside it were last used for a work line. A folder without it may hold
/// a test that was started from the command line, which no work file mentions.
pub(super) const QUEUED_NAME: &str = ".mersennary.queued";
/// Asks the worker that holds the folder to save its test, and to choose a line anew.
pub(super) const STOP_NAME: &str = ".mersennary.stop";

impl TaskLock {
    /// Records whether the task runs for a work line. A mark that cannot be written is left out,
    /// which only makes `clean` more careful.
    pub(crate) fn mark_queued(&self, is_queued: bool) {
        match is_queued {
            true => drop(create(self.folder(), QUEUED_NAME)),
            false => durable::discard(&self.folder().join(QUEUED_NAME)),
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

/// Deletes the marks that mean nothing once the task's lock is released. `lock_name` is the lock's
/// own file.
pub(super) fn release(folder: &Path, lock_name: &str) {
    let _ = fs::remove_file(folder.join(STOP_NAME));
    let is_bare = |name: &String| name == QUEUED_NAME || name == lock_name;
    if durable::names_in(folder).is_ok_and(|names| names.iter().all(is_bare)) {
        let _ = fs::remove_file(folder.join(QUEUED_NAME));
    }
}
