//! Keeps track of what the disk refuses or leaves unanswered, on any thread, for `status` to show.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use crate::os::AwakeInstant;

/// A file operation that has lasted this long counts as trouble, as on a network share that hangs.
const SLOW_AFTER: Duration = Duration::from_secs(10);

static TROUBLES: Mutex<Vec<Weak<Entry>>> = Mutex::new(Vec::new());

/// A guard that lists a trouble with the disk until it is dropped.
pub(crate) struct DiskTrouble(Arc<Entry>);

struct Entry {
    reason: String,
    since: AwakeInstant,
    counts_after: Duration,
}

impl DiskTrouble {
    pub(crate) fn new(reason: String) -> Self {
        Self::counting_after(Duration::ZERO, reason)
    }

    /// Runs a file `operation`, and lists it as a trouble if it takes too long.
    pub(crate) fn if_slow<T>(operation: impl FnOnce() -> T) -> T {
        let reason = format!("the disk has not answered for over {SLOW_AFTER:?}");
        let _trouble = Self::counting_after(SLOW_AFTER, reason);
        operation()
    }

    pub(crate) fn reason(&self) -> &str {
        &self.0.reason
    }

    /// The reason of the oldest trouble that this process has now.
    pub(crate) fn oldest() -> Option<String> {
        let counts = |entry: &Arc<Entry>| entry.since.elapsed() >= entry.counts_after;
        troubles().iter().filter_map(Weak::upgrade).find(counts).map(|entry| entry.reason.clone())
    }

    fn counting_after(counts_after: Duration, reason: String) -> Self {
        let entry = Arc::new(Entry { reason, since: AwakeInstant::now(), counts_after });
        let mut troubles = troubles();
        troubles.retain(|entry| entry.strong_count() > 0);
        troubles.push(Arc::downgrade(&entry));
        Self(entry)
    }
}

fn troubles() -> MutexGuard<'static, Vec<Weak<Entry>>> {
    TROUBLES.lock().unwrap_or_else(PoisonError::into_inner)
}
