//! Lets the device start its next task while the host computes the last GCD of P-1.

use std::time::Duration;

use super::Worker;
use crate::gimps::{Identity, Task, TaskId};
use crate::store::TaskLock;
use crate::work::PendingGcd;
use crate::worktodo::{Origin, PendingResult, QueuedTask, TaskQueue};

/// The next task waits this long for the GCD, so that small exponents need no overlap.
const BRIEF_GCD: Duration = Duration::from_millis(300);

/// A P-1 whose last GCD is under way.
pub(super) struct Pm1Overlap {
    pub(super) task: Task,
    pub(super) task_lock: TaskLock,
    pub(super) origin: Origin,
    pub(super) gcd: PendingGcd,
    /// The test that a factor would cancel.
    pub(super) owed_by: Option<TaskId>,
}

/// P-1's result and any test that it cancels, if the GCD ends before `give_up` says so.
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
    /// Leaves the GCD running, and locks the test that owed the P-1 if it may start meanwhile. A test
    /// that has begun must wait: it could finish, and leave a proof, before a factor cancels it.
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
        // An error is ignored here, since the queue meets it again when the line has its turn.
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
