//! The loop of a worker that takes its tasks from the work files, and polls them when idle.

use std::mem;
use std::ops::ControlFlow::{self, Break, Continue};
use std::thread;
use std::time::Duration;

use super::events::{Inactivity, WorkerEvent};
use super::{POLL_EVERY, Worker};
use crate::store::disk_retry::{self, DiskRetry, MaybeTransient};
use crate::store::{DiskTrouble, TaskLock};
use crate::work::Outcome;
use crate::worktodo::{
    Error, Next, Origin, PendingResult, QueuedTask, Recovery, Refusal, Result, Sources, TaskQueue,
    Watch,
};

impl Worker<'_> {
    /// Works through the work files until stopped.
    pub(crate) fn run_queue(mut self, sources: Sources, exit_when_idle: bool) -> Result<()> {
        let (mut queue, mut recovery) =
            (TaskQueue::new(self.folder, sources), Recovery::new(self.folder));
        let (mut queue_retry, mut task_error, mut has_logged_wait) =
            (DiskRetry::default(), None, false);
        let mut refusals = None;
        while !self.is_stopping() {
            let next =
                queue_retry.record("the queue", self.next_task(&mut queue, &mut recovery))?;
            self.report_refusals(&queue, &mut refusals);
            let has_locked_lines = matches!(next, Some(Next::Locked));
            let last_task_error = task_error.take();
            if let Some(Next::Run(queued, task_lock)) = next {
                has_logged_wait = false;
                let task_id = queued.task.id();
                match self.run_line(*queued, task_lock, &mut queue) {
                    Ok(Break(())) => return self.drain(),
                    Ok(Continue(())) => continue,
                    // Retries this line. If skipped, it could wait days for the next line to end.
                    Err(error) if error.is_transient() => {
                        let reason =
                            task_error.insert(format!("{task_id} waits for the disk: {error}"));
                        if last_task_error.as_ref() != Some(reason) {
                            log::warn!("{reason}");
                        }
                    }
                    Err(error) => return Err(error),
                }
            }

            if exit_when_idle && self.overlap.is_none() {
                self.results.fail_on_fault()?;
            }
            let awaits_writer = exit_when_idle && queue.expects_lines();
            let trouble = task_error.clone().or_else(|| queue.reader.skipped.shortage());
            let trouble = trouble.map(DiskTrouble::new);
            let obstacle = (queue_retry.reason().or(trouble.as_ref().map(DiskTrouble::reason)))
                .or(awaits_writer.then_some("a program is still writing lines"));
            let is_idle = self.report_inactivity(obstacle, &queue);
            if awaits_writer && !mem::replace(&mut has_logged_wait, true) {
                log::info!("waiting for the program that is writing lines to close its file");
            }
            // If another worker fails, the line that it had locked becomes free without any change
            // to a work file. So watching the files is enough only when no line is locked.
            let only_files_matter = is_idle && !has_locked_lines && !recovery.may_exist();
            // `has_changed` catches a line that another program added after the queue was read.
            if exit_when_idle && only_files_matter && !queue.has_changed() {
                log::info!("no more work in {}", self.folder.display());
                break;
            }
            if !exit_when_idle && obstacle.is_none() && !mem::replace(&mut has_logged_wait, true) {
                log::info!("waiting for work in {}", self.folder.display());
            }
            // A shutdown request unparks the thread, and so ends this wait early.
            thread::park_timeout(POLL_EVERY);
            let has_changed = || queue.has_changed() || recovery.may_exist();
            while only_files_matter && !has_changed() && !self.is_stopping() {
                thread::park_timeout(POLL_EVERY);
            }
        }
        Ok(())
    }

    /// Tries to deliver all pending results, including those that dead processes left, and then
    /// locks the next line to run.
    fn next_task(&mut self, queue: &mut TaskQueue, recovery: &mut Recovery) -> Result<Next> {
        self.await_gcd(Duration::ZERO);
        self.results.advance();
        recovery.recover(&mut self.results, |found| (self.on_event)(WorkerEvent::Result(found)))?;
        // No task starts while a result cannot be saved: the same disk would also fail to store the
        // task's checkpoints and proof.
        if self.results.holds_unsaved() { Ok(Next::Nothing) } else { queue.lock_next() }
    }

    /// Reports the lines that this worker skips, unless they are the ones last `reported`.
    fn report_refusals(&mut self, queue: &TaskQueue, reported: &mut Option<Vec<Refusal>>) {
        let refusals = queue.reader.skipped.refusals();
        if reported.as_ref() != Some(&refusals) {
            (self.on_event)(WorkerEvent::Skipped(reported.insert(refusals)));
        }
    }

    /// Reports why the worker is not computing. Returns true if the only reason is a lack of work.
    fn report_inactivity(&mut self, obstacle: Option<&str>, queue: &TaskQueue) -> bool {
        if let Some(pm1) = &self.overlap {
            (self.on_event)(WorkerEvent::AwaitingGcd(pm1.task.id()));
        } else if obstacle.is_some() || !self.results.is_empty() || queue.importer.is_blocked() {
            // The reason goes first, so that `status` never shows the state without it.
            disk_retry::report_wait(obstacle.unwrap_or("a file is locked or in use"));
            (self.on_event)(WorkerEvent::Inactive(Inactivity::Blocked));
        } else {
            (self.on_event)(WorkerEvent::Inactive(Inactivity::Idle));
            return true;
        }
        false
    }

    /// Runs one line's task. Returns `Break`, which ends the worker, if the task reached the
    /// iteration at which `--more-iters` stops it.
    fn run_line(
        &mut self,
        queued: QueuedTask,
        task_lock: TaskLock,
        queue: &mut TaskQueue,
    ) -> Result<ControlFlow<()>> {
        let task_id = queued.task.id();
        match PendingResult::exists(&task_lock) {
            Ok(false) => {}
            exists => {
                let announce = |found: &PendingResult| (self.on_event)(WorkerEvent::Result(found));
                match exists.and_then(|_| PendingResult::resume(task_lock)) {
                    Ok(pending) => self.results.adopt(pending, announce),
                    Err(error) => queue.skip(queued.place, error)?,
                }
                return Ok(Continue(()));
            }
        }
        log::info!("{task_id}: taken from {}", queued.place.file_id.work());
        if queued.assignment.owed.is_some() && queued.then.is_none() {
            log::info!("{task_id}: the P-1 that the line owes is left out: it would not pay");
        }
        // A certification's start value is a file that may still be downloading. The watch on that
        // file starts before the task reads it, so that no change is missed.
        let start_value = Watch::new(task_id.start_value(self.folder));
        match self.compute(&queued.task, queued.share_done, &task_lock, Some(queue)) {
            Ok(Outcome::Finished(result)) => {
                self.deliver(&queued.task, task_lock, self.origin_of(&queued, queue), &result)
            }
            Ok(Outcome::PendingGcd(gcd)) => {
                if let Some((test, task_lock)) = self.overlap_gcd(gcd, queued, task_lock, queue) {
                    return self.run_line(test, task_lock, queue);
                }
            }
            Ok(Outcome::Reached(_)) => return Ok(Break(())),
            Ok(Outcome::Stopped) => {}
            Err(Error::Engine(cause)) if cause.is_task_error() => queue.refuse(queued, cause),
            Err(Error::NoRoom(shortage)) => {
                queue.reader.skipped.until_room(queued.place, shortage);
            }
            Err(cause @ Error::StartValue { .. }) => {
                queue.reader.skipped.until_mended(start_value, queued.place, cause);
            }
            Err(error) => {
                // Unlocks before `skip` starts to watch the task's folder. Any change there counts
                // as a repair and retries the line, and unlocking is such a change.
                drop(task_lock);
                queue.skip(queued.place, error)?;
            }
        }
        Ok(Continue(()))
    }

    /// The work file and assignment id that the task's line has now. AutoPrimeNet may have moved
    /// the line, or given it an id, while the task ran.
    pub(super) fn origin_of(&self, queued: &QueuedTask, queue: &TaskQueue) -> Origin {
        let current =
            self.read_origin(queued.task.id(), || queue.reader.current_assignment(queued));
        let (file_id, aid) =
            current.unwrap_or((queued.place.file_id, queued.assignment.aid.clone()));
        Origin::Line(file_id, aid)
    }
}
