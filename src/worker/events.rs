//! The events that a worker reports to the console and the daemon: progress, results and waits.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::gimps::TaskId;
use crate::work::{Interim, Progress};
use crate::worktodo::{PendingResult, Refusal};

#[derive(Clone, Copy)]
pub(crate) enum WorkerEvent<'a> {
    /// A task starts or resumes, and keeps its checkpoints in this folder.
    RunBegan(TaskId, &'a Path),
    Progress(TaskId, &'a Progress),
    /// The task has stopped running, whether it finished, failed or was interrupted.
    RunEnded,
    /// The task reached the iteration at which `--iters` or `--more-iters` stops it.
    Interim(TaskId, Interim),
    /// A task has finished with this result. A P-1 result may arrive while the next task is
    /// running.
    Result(&'a PendingResult),
    /// The worker is not computing. It sends this again each time it looks for work and finds none.
    Inactive(Inactivity),
    /// Sent instead of `Inactive` while the host is still computing the last GCD of this P-1 task.
    AwaitingGcd(TaskId),
    /// The valid lines that the worker skips have changed, and are now these.
    Skipped(&'a [Refusal]),
}

/// Why a worker is not computing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Inactivity {
    /// The work files hold no line that this worker can run.
    Idle,
    /// The worker waits for a lock or the disk.
    Blocked,
}
