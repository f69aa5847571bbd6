//! The inputs of a run, and the reservation of disk space before the run starts.

use std::io::ErrorKind::PermissionDenied;

use super::Stop;
use crate::engine::{EngineFactory, Needs};
use crate::store::{Budget, TaskLock, disk_retry};
use crate::work::{Error, Options, Outcome, Progress, ValidTask};

/// The device memory of a PRP test. A device that cannot hold this is too small for the exponent.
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
    /// Calls `run` while disk space for the task's checkpoints is reserved.
    pub(crate) fn with_disk_room(
        self,
        run: impl FnOnce() -> Result<Outcome, Error>,
    ) -> Result<Outcome, Error> {
        let reserve = || Budget::of(self.task_lock).reserve(0)?.map_err(Error::NoRoom);
        let Some(_reservation) = self.reserve(reserve)? else { return Ok(Outcome::Stopped) };
        run()
    }

    /// Calls `reserve`, which reserves the task's disk space. Transient disk errors are retried;
    /// `None` if a stop is requested meanwhile.
    pub(crate) fn reserve<T>(
        self,
        reserve: impl Fn() -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let attempt = || match reserve() {
            // A lack of space or of permission is not retried here: the caller may have other work.
            Err(error @ Error::NoRoom(_)) => Ok(Err(error)),
            Err(Error::File(error)) if error.cause.kind() == PermissionDenied => {
                Ok(Err(error.into()))
            }
            outcome => outcome.map(Ok),
        };
        let outcome = disk_retry::retry(self.task.id(), || self.stop.is_requested(), attempt)?;
        // If the device cannot run the task anyway, report that instead of waiting for disk space.
        outcome.transpose().map_err(|error| {
            match self.engines.spare_multiplicands(self.task.exponent, LEAST_NEEDS, None) {
                Err(refusal) if refusal.is_task_error() => refusal.into(),
                _ => error,
            }
        })
    }
}
