//! A request to end a run, and the shutdown timeout: the time left to check, save and exit.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// The flags by which other threads ask a run to stop. An `urgent` flag also starts the timeouts
/// for checking and saving, which end within [`Stop::LIMIT`].
pub(crate) struct Stop<'a> {
    urgent: Vec<&'a AtomicBool>,
    without_deadline: Option<&'a AtomicBool>,
    noticed: OnceCell<Instant>,
    for_checking: Duration,
}

impl<'a> Stop<'a> {
    /// The process must be gone this long after a signal. Each timeout below is a fraction of this.
    const LIMIT: Duration = Duration::from_secs(5);
    /// The timeouts for the last error check and for saving. Both count from when the run first
    /// notices a flag in `urgent`.
    const FOR_CHECKING: Duration = Self::percent_of_limit(50);
    const FOR_SAVING: Duration = Self::percent_of_limit(80);
    /// The daemon kills any worker that is still running this long after being told to stop.
    pub(crate) const FOR_WORKERS: Duration = Self::percent_of_limit(84);
    /// The process exits after this long, whatever its threads are doing.
    pub(crate) const FOR_PROCESS: Duration = Self::percent_of_limit(90);

    const fn percent_of_limit(percent: u64) -> Duration {
        Duration::from_millis(Self::LIMIT.as_millis() as u64 * percent / 100)
    }

    pub(crate) fn new(flag: &'a AtomicBool) -> Self {
        Self {
            urgent: vec![flag],
            without_deadline: None,
            noticed: OnceCell::new(),
            for_checking: Self::FOR_CHECKING,
        }
    }

    /// Adds a flag that also stops the run, but with no timeout, so the last error check finishes.
    pub(crate) fn or_without_deadline(self, flag: &'a AtomicBool) -> Self {
        Self { without_deadline: Some(flag), ..self }
    }

    /// Imitates a device that is too slow to finish an error check within the timeout.
    #[cfg(test)]
    pub(crate) fn with_no_time_to_check(self) -> Self {
        Self { for_checking: Duration::ZERO, ..self }
    }

    /// Adds another flag that stops the run within [`Self::LIMIT`].
    pub(crate) fn or(&self, flag: &'a AtomicBool) -> Self {
        let urgent = [&self.urgent[..], &[flag]].concat();
        Self { urgent, noticed: self.noticed.clone(), ..*self }
    }

    pub(crate) fn is_requested(&self) -> bool {
        self.age().is_some() || self.without_deadline.is_some_and(is_raised)
    }

    /// Whether `work` would end before the timeout for checking. True if no timeout has started.
    pub(super) fn allows(&self, work: Duration) -> bool {
        self.age().is_none_or(|age| age + work < self.for_checking)
    }

    /// Whether the timeout for saving has passed, so that the run may not wait even for the disk.
    pub(super) fn is_overdue(&self) -> bool {
        self.age().is_some_and(|age| age > Self::FOR_SAVING)
    }

    fn age(&self) -> Option<Duration> {
        let is_urgent = self.urgent.iter().copied().any(is_raised);
        is_urgent.then(|| self.noticed.get_or_init(Instant::now).elapsed())
    }
}

fn is_raised(flag: &AtomicBool) -> bool {
    flag.load(Ordering::Relaxed)
}
