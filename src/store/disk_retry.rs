//! The retry loop for a disk that is full, read-only or out of reach (NFS, SMB) for a while.

use std::fmt::Display;
use std::io;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use super::DiskTrouble;
use super::residue_dir::Unmounted;

pub(crate) const RETRY_EVERY: Duration = Duration::from_millis(500);

/// A callback that is given the reason when the process waits for the disk, and `None` when the
/// wait is over.
pub(crate) static ON_WAIT: OnceLock<fn(Option<&str>)> = OnceLock::new();

/// An error that may be *transient*, so that a retry can succeed: the disk is full or unavailable
/// for now, and no particular file is at fault.
pub(crate) trait MaybeTransient: Display {
    fn is_transient(&self) -> bool;
}

impl MaybeTransient for io::Error {
    fn is_transient(&self) -> bool {
        is_full(self) || crate::os::is_disk_unavailable(self) || Unmounted::in_error(self).is_some()
    }
}

pub(crate) fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Tracks the retries of one disk operation, and logs only the first failure and the recovery.
#[derive(Default)]
pub(crate) struct DiskRetry {
    /// When the failures began, and the latest reason.
    current: Option<(Instant, DiskTrouble)>,
}

impl DiskRetry {
    /// Records an attempt's outcome. Returns `None` after a transient error, and the caller should
    /// then retry. `what` names the operation in the log.
    pub(crate) fn record<T, E: MaybeTransient>(
        &mut self,
        what: impl Display,
        attempt: Result<T, E>,
    ) -> Result<Option<T>, E> {
        match attempt {
            Ok(value) => {
                if let Some((since, _)) = self.current.take() {
                    let seconds = since.elapsed().as_secs();
                    log::info!("{what} goes ahead: the disk is back after {seconds} s");
                }
                Ok(Some(value))
            }
            Err(error) if error.is_transient() => {
                let reason = format!("{what} waits for the disk: {error}");
                if !self.is_waiting() {
                    log::warn!("{reason}");
                }
                let since = self.current.as_ref().map_or_else(Instant::now, |(since, _)| *since);
                self.current = Some((since, DiskTrouble::new(reason)));
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        self.current.is_some()
    }

    pub(crate) fn reason(&self) -> Option<&str> {
        self.current.as_ref().map(|(_, trouble)| trouble.reason())
    }
}

/// Reports why the worker is waiting for the disk, through [`ON_WAIT`].
pub(crate) fn report_wait(reason: &str) {
    ON_WAIT.get().inspect(|report| report(Some(reason)));
}

/// A guard that reports the worker as waiting for the disk, from the first [`Self::sleep`] until
/// the guard is dropped.
#[derive(Default)]
pub(crate) struct Wait {
    has_slept: bool,
}

impl Wait {
    pub(crate) fn sleep(&mut self, reason: &str) {
        self.has_slept = true;
        report_wait(reason);
        std::thread::sleep(RETRY_EVERY);
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        ON_WAIT.get().filter(|_| self.has_slept).inspect(|report| report(None));
    }
}

/// Retries `attempt` for as long as it fails with a transient error. Returns `None` if `give_up`
/// returns true first.
pub(crate) fn retry<T, E: MaybeTransient>(
    what: impl Display,
    give_up: impl Fn() -> bool,
    mut attempt: impl FnMut() -> Result<T, E>,
) -> Result<Option<T>, E> {
    let (mut disk_retry, mut wait) = (DiskRetry::default(), Wait::default());
    loop {
        match disk_retry.record(&what, DiskTrouble::if_slow(&mut attempt))? {
            None if !give_up() => wait.sleep(disk_retry.reason().unwrap_or_default()),
            outcome => return Ok(outcome),
        }
    }
}
