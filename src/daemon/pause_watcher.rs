//! Rereads the user's pauses on a thread, so that a slow disk cannot block the daemon's loop.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime};

use crate::status::pauses::Pauses;
use crate::status::snapshot::unix_time;

/// Short, since it comes out of the 5 s within which a pause must free the card.
const READ_EVERY: Duration = Duration::from_millis(100);

pub(super) struct PauseWatcher(Arc<Mutex<Pauses>>);

impl PauseWatcher {
    /// Reads the pauses once before it returns, so that a paused worker never starts. While the
    /// file cannot be read, the pauses that were last read stay in force.
    pub(super) fn start(folder: &Path) -> Self {
        let (folder, mut is_failing) = (folder.to_owned(), false);
        let mut read = move || {
            let loaded = Pauses::load(&folder);
            if let (false, Err(error)) = (is_failing, &loaded) {
                log::warn!("no pause or resume is noticed for now: {error}");
            }
            is_failing = loaded.is_err();
            loaded.ok()
        };
        let latest = Arc::new(Mutex::new(read().unwrap_or_default()));
        let shared = Arc::downgrade(&latest);
        thread::spawn(move || {
            while let Some(latest) = shared.upgrade() {
                thread::sleep(READ_EVERY);
                if let Some(pauses) = read() {
                    *latest.lock().unwrap_or_else(PoisonError::into_inner) = pauses;
                }
            }
        });
        Self(latest)
    }

    pub(super) fn in_force(&self) -> Pauses {
        let latest = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        latest.at(unix_time(SystemTime::now()))
    }
}
