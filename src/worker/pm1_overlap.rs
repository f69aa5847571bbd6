//! Lets the device start its next task while the host computes the last GCD of P-1.

use std::time::Duration;

use super::Worker;
use crate::gimps::{Identity, Task, TaskId};
use crate::store::TaskLock;
use crate::work::PendingGcd;
use crate::worktodo::{Origin, PendingResult, QueuedTask, TaskQueue};

/// The next task waits up to this long for the GCD. A small exponent's GCD ends within that time,
/// so its result is sent before the next task starts.
const BRIEF_GCD: Duration = Duration::from_millis(300);

/// A P-1 task that is done with the device, and whose last GCD is still running on the host.
pub(super) struct Pm1Overlap {
    pub(super) task: Task,
    pub(super) task_lock: TaskLock,
    pub(super) origin: Origin,
    pub(super) gcd: PendingGcd,
    /// The primality test that follows this P-1 on the same work line. A factor cancels that test.
    pub(super) owed_by: Option<TaskId>,
}

/// Waits for the GCD, and returns the P-1 result and the test that a new factor cancels, if any.
/// Returns `None` if no GCD is running, or if `give_up` returns true first.
pub(super) fn finish(
    overlap: &mut Option<Pm1Overlap>,
    identity: &Identity,
    give_up: impl Fn() -> bool,
) -> Option<(PendingResult, Option<TaskId>)> {
    let result = overlap.as_ref()?.gcd.wait(give_up)?;
    let Pm1Overlap { task, task_lock, origin, owed_by, .. } = overlap.take()?;
    let cancelled = owed_by.filter(|_| !result.new_factors().is_empty());
    Some((PendingResult::new(&task, task_lock, origin, &result, identity), cancelled))
}

impl Worker<'_> {
    /// Leaves the GCD running in the background. If the same line has a primality test that may
    /// start meanwhile, locks that test and returns it. A partly done test must wait for the GCD,
    /// since it could finish, and leave a proof, before a factor cancels it.
    pub(super) fn overlap_gcd(
        &mut self,
        gcd: PendingGcd,
        mut queued: QueuedTask,
        task_lock: TaskLock,
        queue: &TaskQueue,
    ) -> Option<(QueuedTask, TaskLock)> {
        self.await_gcd(Duration::MAX);
        let (task, origin) = ((*queued.task).clone(), self.origin_of(&queued, queue));
        let owed_by = queued.then.as_ref().map(|test| test.id());
        self.overlap = Some(Pm1Overlap { task, task_lock, origin, gcd, owed_by });
        self.await_gcd(BRIEF_GCD);
        let is_due =
            self.overlap.is_some() && !self.is_stopping() && queue.reader.has_line(&queued);
        let test = queued.then.take().filter(|_| is_due)?;
        // An error is ignored here: the queue gets the same error when it next tries this line.
        let is_fresh = |lock: &TaskLock| matches!(lock.iteration_after_import(&test.work), Ok(0));
        let Some(task_lock) =
            TaskLock::take(self.folder, test.id()).ok().flatten().filter(is_fresh)
        else {
            self.await_gcd(Duration::MAX);
            return None;
        };
        (queued.task, queued.assignment.owed) = (test, None);
        Some((queued, task_lock))
    }
}
