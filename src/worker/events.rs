//! What a worker tells the console and the daemon.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::gimps::TaskId;
use crate::work::{Interim, Progress};
use crate::worktodo::PendingResult;

#[derive(Clone, Copy)]
pub(crate) enum WorkerEvent<'a> {
    /// A run begins, with its checkpoints in this folder.
    RunBegan(TaskId, &'a Path),
    Progress(TaskId, &'a Progress),
    /// The run is over, for whatever reason.
    RunEnded,
    /// The run came to the iteration at which it was to stop.
    Interim(TaskId, Interim),
    /// A task has its result. That of P-1 may come during the next task's run.
    Result(&'a PendingResult),
    /// The worker is not computing. Repeated for as long as it keeps looking for work.
    Paused(Pause),
    /// Takes the place of `Paused` while the last GCD of P-1 is under way.
    AwaitingGcd(TaskId),
}

/// Why a worker is not computing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Pause {
    /// No line is left for the worker.
    Idle,
    /// The worker waits for a lock or the disk.
    Blocked,
}
