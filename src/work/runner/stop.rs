//! A request to end a run, and the shutdown timeout: the time left to check, save and exit.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// The flags that end a run. The `urgent` ones start the deadlines within [`Stop::LIMIT`].
pub(crate) struct Stop<'a> {
    urgent: Vec<&'a AtomicBool>,
    without_deadline: Option<&'a AtomicBool>,
    noticed: OnceCell<Instant>,
    for_checking: Duration,
}

impl<'a> Stop<'a> {
    /// The process is gone this long after a signal. Every deadline of a stop is a share of this.
    const LIMIT: Duration = Duration::from_secs(5);
    /// The deadlines for checking and saving count from when the run notices a flag in `urgent`.
    const FOR_CHECKING: Duration = Self::percent_of_limit(50);
    const FOR_SAVING: Duration = Self::percent_of_limit(80);
    /// The daemon kills the workers that are left after this long.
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

    /// Adds a flag that stops the run too, but leaves all the time that a last check needs.
    pub(crate) fn or_without_deadline(self, flag: &'a AtomicBool) -> Self {
        Self { without_deadline: Some(flag), ..self }
    }

    /// Imitates a device that is too slow for a last check.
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

    /// Whether the engine may take on work of this duration.
    pub(super) fn allows(&self, work: Duration) -> bool {
        self.age().is_none_or(|age| age + work < self.for_checking)
    }

    /// Whether it is too late to wait even for the disk.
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
