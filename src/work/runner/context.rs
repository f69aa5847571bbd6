//! What a run is given, and the disk space that it reserves before it starts.

use std::io::ErrorKind::PermissionDenied;

use super::Stop;
use crate::engine::{EngineFactory, Needs};
use crate::store::{Budget, Reservation, TaskLock, disk_retry};
use crate::work::{Error, Options, Outcome, Progress, ValidTask};

/// A device that cannot hold this much, a PRP test's storage, is too small for the exponent.
const LEAST_NEEDS: Needs = Needs { registers: 4, multiplicands: 2 };

#[derive(Clone, Copy)]
pub(crate) struct RunContext<'a> {
    pub(crate) task: &'a ValidTask,
    pub(crate) task_lock: &'a TaskLock,
    /// The iteration at which the run ends.
    pub(crate) goal: u32,
    pub(crate) options: &'a Options,
    pub(crate) engines: &'a dyn EngineFactory,
    pub(crate) stop: &'a Stop<'a>,
    pub(crate) observer: &'a dyn Fn(&Progress),
}

impl RunContext<'_> {
    /// Holds room for checkpoints during `run`.
    pub(crate) fn with_disk_room(
        self,
        run: impl FnOnce() -> Result<Outcome, Error>,
    ) -> Result<Outcome, Error> {
        let Some(_reservation) = self.reserve(|| Ok((0, ())))? else { return Ok(Outcome::Stopped) };
        run()
    }

    /// Reserves room for checkpoints and for the proof power that `prepare` gives. `None` if a stop
    /// comes while the disk refuses.
    pub(crate) fn reserve<T>(
        self,
        prepare: impl Fn() -> Result<(u32, T), Error>,
    ) -> Result<Option<(Reservation, T)>, Error> {
        let attempt = || match prepare().and_then(|(power, prepared)| {
            let reservation = Budget::of(self.task_lock).reserve(power)?.map_err(Error::NoRoom)?;
            Ok((reservation, prepared))
        }) {
            // A lack of room or of permission is not retried: the caller may have other work.
            Err(error @ Error::NoRoom(_)) => Ok(Err(error)),
            Err(Error::File(error)) if error.cause.kind() == PermissionDenied => {
                Ok(Err(error.into()))
            }
            outcome => outcome.map(Ok),
        };
        let outcome = disk_retry::retry(self.task.id(), || self.stop.is_requested(), attempt)?;
        // A task that the device cannot run is refused without waiting for room.
        outcome.transpose().map_err(|error| {
            match self.engines.spare_multiplicands(self.task.exponent, LEAST_NEEDS, None) {
                Err(refusal) if refusal.is_task_error() => refusal.into(),
                _ => error,
            }
        })
    }
}
