//! Lets the device start its next task while the host computes the last GCD of P-1.

use std::time::Duration;

use super::Worker;
use crate::gimps::{Identity, Task, TaskId};
use crate::store::task_dir::TaskLock;
use crate::work::PendingGcd;
use crate::worktodo::line_reader::QueuedTask;
use crate::worktodo::pending_result::{Origin, PendingResult};
use crate::worktodo::queue::TaskQueue;

/// The next task waits this long for the GCD, which at a small exponent spares the overlap.
pub(super) const BRIEF_GCD: Duration = Duration::from_millis(300);

/// Holds at most one P-1 whose GCD is under way.
#[derive(Default)]
pub(super) struct Pm1Overlap(Option<UnfinishedPm1>);

struct UnfinishedPm1 {
    task: Task,
    task_lock: TaskLock,
    origin: Origin,
    gcd: PendingGcd,
    owed_by: Option<TaskId>,
}

impl Pm1Overlap {
    /// `owed_by` is the test that a factor would cancel.
    pub(super) fn begin(
        &mut self,
        task: &Task,
        task_lock: TaskLock,
        origin: Origin,
        gcd: PendingGcd,
        owed_by: Option<TaskId>,
    ) {
        self.0 = Some(UnfinishedPm1 { task: task.clone(), task_lock, origin, gcd, owed_by });
    }

    pub(super) fn task_id(&self) -> Option<TaskId> {
        self.0.as_ref().map(|pm1| pm1.task.id())
    }

    /// P-1's result and any test that it cancels, if the GCD ends before `give_up` says so.
    pub(super) fn finish(
        &mut self,
        identity: &Identity,
        give_up: impl Fn() -> bool,
    ) -> Option<(PendingResult, Option<TaskId>)> {
        let result = self.0.as_ref()?.gcd.wait(give_up)?;
        let UnfinishedPm1 { task, task_lock, origin, owed_by, .. } = self.0.take()?;
        let cancelled = owed_by.filter(|_| !result.new_factors().is_empty());
        Some((PendingResult::new(&task, task_lock, origin, &result, identity), cancelled))
    }
}

impl Worker<'_> {
    /// Locks the test that owed the P-1 in `queued`, if it may start before the GCD ends. A test
    /// that has begun must wait: it could finish, and leave a proof, before a factor cancels it.
    pub(super) fn test_during_gcd(
        &mut self,
        mut queued: QueuedTask,
        queue: &TaskQueue,
    ) -> Option<(QueuedTask, TaskLock)> {
        let is_due = self.overlap.task_id().is_some()
            && !self.is_stopping()
            && queue.reader.has_line(&queued);
        let test = queued.then.take().filter(|_| is_due)?;
        // An error is ignored here, since the queue meets it again when the line has its turn.
        match TaskLock::take(self.folder, test.id()) {
            Ok(Some(task_lock))
                if matches!(task_lock.iteration_after_import(&test.work), Ok(0)) =>
            {
                (queued.task, queued.assignment.owed) = (test, None);
                Some((queued, task_lock))
            }
            _ => {
                self.await_gcd(Duration::MAX);
                None
            }
        }
    }
}
