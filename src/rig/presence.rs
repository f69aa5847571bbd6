//! A lock that all workers share, by which a new daemon knows that a killed one's have ended.
//!
//! Until then they keep their claims and their device's memory, and a new worker would pass over a
//! test that is under way. No result depends on this lock, so a disk that refuses it is no error.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use crate::store::access;

const FILE_NAME: &str = ".mersennary.workers";
/// One that is stuck in its driver never ends, and must not hold up the other cards.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(crate) struct Presence {
    _lock: Option<File>,
}

impl Presence {
    /// Call this before opening other files: Linux releases those of a dying process last first.
    pub(crate) fn of_worker(folder: &Path) -> Self {
        let file = File::open(folder.join(FILE_NAME)).ok();
        Self { _lock: file.filter(|file| file.try_lock_shared().is_ok()) }
    }

    /// For a daemon that has the folder's tenure, and no worker yet.
    pub(super) fn await_none(folder: &Path, give_up: impl Fn() -> bool) {
        let opened = access::open(&folder.join(FILE_NAME), File::options().append(true));
        let Ok(file) = opened else { return };
        let is_held = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        if is_held() {
            log::info!("waiting for the last daemon's workers to end");
        }
        let start = Instant::now();
        while is_held() && !give_up() {
            if start.elapsed() > LONGEST_WAIT {
                return log::warn!("a worker of the last daemon has not ended; going on beside it");
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}
