//! A worker: one test after another. It shares only files with other workers.

mod file_poller;
pub(crate) mod pm1_overlap;
pub(crate) mod settings;

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use self::file_poller::{FilePoller, Signals};
use self::pm1_overlap::{Attempt, Closed};
use crate::engine;
use crate::gimps::{Finding, Identity, ProofFile, Work};
use crate::store::disk_retry::{self, DiskRetry, MaybeTransient};
use crate::store::task_dir::TaskLock;
use crate::work::{self, Interim, Outcome, Progress, Test, Verdict};
use crate::worktodo::line_reader::{QueuedTask, Watch};
use crate::worktodo::pending_result::{Origin, PendingResult};
use crate::worktodo::queue::{Next, Sources, TaskQueue};
use crate::worktodo::recovery::Recovery;
use crate::worktodo::results::ResultQueue;
use crate::worktodo::{Error, Order, Result};

/// How often a worker looks at the work files and the locks.
pub(crate) const POLL_EVERY: Duration = Duration::from_millis(500);
/// How long a finished result waits for work files that cannot be read, to learn its id.
const WAIT_FOR_ID: Duration = Duration::from_secs(10);
/// A GCD that is over by then does not overlap the next test.
const BRIEF_GCD: Duration = Duration::from_millis(300);

/// Why a worker is not computing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Pause {
    /// There is no line for it.
    Idle,
    /// It waits for a lock or the disk.
    Blocked,
}

/// Shows the user what the worker does.
pub(crate) trait Observer {
    /// The test keeps its checkpoints in `folder`.
    fn began(&mut self, _test: Test, _folder: &Path) {}

    /// Repeated for as long as the worker keeps looking.
    fn paused(&mut self, _why: Pause) {}

    /// In place of `paused`, while all that is under way is the last GCD of a P-1 attempt.
    fn pending_gcd(&mut self, _test: Test) {}

    fn progress(&mut self, test: Test, progress: &Progress);

    /// The run that reported progress is over, for whatever reason.
    fn run_ended(&mut self);

    fn interim(&mut self, test: Test, interim: Interim);

    /// Comes before the result of a P-1 attempt that found any.
    fn factors(&mut self, test: Test, factors: &[String], line: &str);

    /// `line` is the text that goes into the results file.
    fn result(&mut self, test: Test, work: &Work, line: &str, is_prime: bool);
}

pub(crate) struct Worker<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) options: work::Options,
    /// Stop so many iterations past the checkpoint that a test resumes from.
    pub(crate) more_iterations: Option<u32>,
    /// Even those of a composite.
    pub(crate) keep_checkpoints: bool,
    pub(crate) identity: Identity,
    pub(crate) engines: &'a dyn engine::EngineFactory,
    pub(crate) stop: &'a AtomicBool,
    pub(crate) observer: &'a mut dyn Observer,
}

impl Worker<'_> {
    /// Runs one test that no work file asks for.
    pub(crate) fn run_one(&mut self, order: &Order) -> Result<()> {
        let test = order.test;
        let task_lock =
            disk_retry::retry(test, || self.is_stopping(), || TaskLock::take(self.folder, test));
        let Some(task_lock) = task_lock? else { return Ok(()) };
        let task_lock = task_lock.ok_or(Error::Locked(test))?;
        let to_the_end = self.options.stop_at_iteration.is_none_or(|n| n >= test.iterations());
        let mut results = ResultQueue::new(self.keep_checkpoints);
        let mut is_still_to_run = false;
        let is_pending = || PendingResult::is_pending(self.folder, test);
        let Some(is_pending) = disk_retry::retry(test, || self.is_stopping(), is_pending)? else {
            return Ok(());
        };
        if to_the_end && is_pending {
            let pending_result = PendingResult::resume(self.folder, task_lock)?;
            is_still_to_run = pending_result.work() != order.work();
            self.send(pending_result, &mut results);
        } else {
            let outcome = loop {
                match self.compute(order, 1.0, &task_lock, &mut results, None) {
                    Err(Error::Work(work::Error::NoRoom(_))) if self.is_stopping() => return Ok(()),
                    Err(Error::Work(work::Error::NoRoom(lack))) => lack.wait(|| self.is_stopping()),
                    outcome => break outcome?,
                }
            };
            let origin = || {
                let found =
                    self.read_origin(test, || Origin::of_command(self.folder, &order.task()));
                found.unwrap_or(Origin::CommandLine)
            };
            match outcome {
                Outcome::Finished(verdict) => {
                    self.deliver(order, task_lock, &verdict, origin(), &mut results)
                }
                Outcome::PendingGcd(pending_gcd) => {
                    let (order, origin) = (order.clone(), origin());
                    results.attempt =
                        Some(Attempt { order, task_lock, origin, pending_gcd, owed_by: None });
                }
                Outcome::Reached(_) | Outcome::Stopped => {}
            }
        }
        self.drain(&mut results)?;
        if is_still_to_run && !self.is_stopping() { self.run_one(order) } else { Ok(()) }
    }

    /// Works through the work files until stopped.
    pub(crate) fn run_queue(&mut self, sources: Sources, exit_when_idle: bool) -> Result<()> {
        let mut queue = TaskQueue::new(self.folder, sources);
        let mut results = ResultQueue::new(self.keep_checkpoints);
        let mut recovery = Recovery::new(self.folder);
        let (mut disk_retry, mut disk_error, mut was_idle) = (DiskRetry::default(), None, false);
        while !self.is_stopping() {
            self.close_attempt(&mut results, Duration::ZERO);
            results.advance();
            let recovered = recovery.recover(&mut results, |found| announce(self.observer, found));
            // On a disk that refuses a result, a new test would have no checkpoints and no proof.
            let attempt = recovered.and_then(|()| {
                if results.holds_unsaved() { Ok(Next::Nothing) } else { queue.lock_next() }
            });
            let next = disk_retry.record("the queue", attempt)?;
            let is_locked = matches!(next, Some(Next::Locked));
            let last_disk_error = disk_error.take();
            if let Some(Next::Run(queued, task_lock)) = next {
                was_idle = false;
                let test = queued.order.test;
                match self.run_queued(*queued, task_lock, &mut queue, &mut results) {
                    Ok(Break(())) => return self.drain(&mut results),
                    Ok(Continue(())) => continue,
                    // The line keeps its turn: the next one could take days.
                    Err(error) if error.is_transient() => {
                        let reason =
                            disk_error.insert(format!("{test} waits for the disk: {error}"));
                        if last_disk_error.as_ref() != Some(reason) {
                            log::warn!("{reason}");
                        }
                    }
                    Err(error) => return Err(error),
                }
            }
            if exit_when_idle && results.attempt.is_none() {
                results.fail_on_fault()?;
            }
            let awaits_writer = exit_when_idle && queue.expects_lines();
            let obstacle = (disk_retry.reason().map(String::from).or_else(|| disk_error.clone()))
                .or_else(|| queue.reader.skipped.shortage())
                .or_else(|| awaits_writer.then(|| "a program is still writing lines".into()));
            let is_blocked =
                obstacle.is_some() || !results.is_empty() || queue.importer.is_blocked();
            match &results.attempt {
                Some(attempt) => self.observer.pending_gcd(attempt.order.test),
                None if is_blocked => {
                    self.observer.paused(Pause::Blocked);
                    disk_retry::report_wait(
                        obstacle.as_deref().unwrap_or("a file is locked or in use"),
                    );
                }
                None => self.observer.paused(Pause::Idle),
            }
            if awaits_writer && !std::mem::replace(&mut was_idle, true) {
                log::info!("waiting for the program that is writing lines to close its file");
            }
            // A locked line comes free if the card that has it fails.
            let only_files_matter = !is_blocked && !is_locked && !recovery.may_exist();
            // A writer may have added its last line and closed its file since the queue was read.
            if exit_when_idle && only_files_matter && !queue.has_changed() {
                log::info!("no more work in {}", self.folder.display());
                break;
            }
            if !exit_when_idle && obstacle.is_none() && !std::mem::replace(&mut was_idle, true) {
                log::info!("waiting for work in {}", self.folder.display());
            }
            // A signal unparks the thread.
            thread::park_timeout(POLL_EVERY);
            let has_news = || queue.has_changed() || recovery.may_exist();
            while only_files_matter && !has_news() && !self.is_stopping() {
                thread::park_timeout(POLL_EVERY);
            }
        }
        Ok(())
    }

    /// Breaks if the test came to the iteration at which it was to stop.
    fn run_queued(
        &mut self,
        queued: QueuedTask,
        task_lock: TaskLock,
        queue: &mut TaskQueue,
        results: &mut ResultQueue,
    ) -> Result<ControlFlow<()>> {
        let test = queued.order.test;
        match PendingResult::is_pending(self.folder, test) {
            Ok(false) => {}
            pending => {
                match pending.and_then(|_| PendingResult::resume(self.folder, task_lock)) {
                    Ok(pending_result) => {
                        results.adopt(pending_result, |found| announce(self.observer, found))
                    }
                    Err(error) => queue.skip(queued.place, error)?,
                }
                return Ok(Continue(()));
            }
        }
        log::info!("{test}: taken from {}", queued.place.file_id.work());
        if queued.assignment.owed.is_some() && queued.then.is_none() {
            log::info!("{test}: the P-1 that the line owes is left out: it would not pay");
        }
        let start_value = Watch::new(queued.order.start_value(self.folder));
        let outcome =
            self.compute(&queued.order, queued.share_left, &task_lock, results, Some(queue));
        let origin = |worker: &Self| {
            let at_start = (queued.place.file_id, queued.assignment.aid.clone());
            let current = worker.read_origin(test, || queue.reader.current_assignment(&queued));
            let (file_id, aid) = current.unwrap_or(at_start);
            Origin::Line(file_id, aid)
        };
        match outcome {
            Ok(Outcome::Finished(verdict)) => {
                self.deliver(&queued.order, task_lock, &verdict, origin(self), results)
            }
            Ok(Outcome::PendingGcd(pending_gcd)) => {
                self.close_attempt(results, Duration::MAX);
                let (order, owed_by) =
                    (queued.order.clone(), queued.then.as_ref().map(|then| then.test));
                results.attempt =
                    Some(Attempt { order, task_lock, origin: origin(self), pending_gcd, owed_by });
                self.close_attempt(results, BRIEF_GCD);
                return self.begin_owing_test(queued, queue, results);
            }
            Ok(Outcome::Reached(_)) => return Ok(Break(())),
            Ok(Outcome::Stopped) => {}
            Err(Error::Work(work::Error::Engine(cause))) if cause.is_task_error() => {
                queue.importer.refused(&queued);
                queue.reader.skipped.until_restart(queued.place, cause);
            }
            Err(Error::Work(work::Error::NoRoom(shortage))) => {
                queue.reader.skipped.until_room(queued.place, shortage);
            }
            // Watched from before it was read, since it may have been arriving just then.
            Err(Error::Work(cause @ work::Error::StartValue { .. })) if !cause.is_transient() => {
                queue.reader.skipped.until_mended(start_value, queued.place, cause);
            }
            Err(error) => {
                // Letting go changes the folder, which must not count as a repair.
                drop(task_lock);
                queue.skip(queued.place, error)?;
            }
        }
        Ok(Continue(()))
    }

    /// `None` if the work files stay unreadable, which must not cost the result.
    fn read_origin<T>(&self, test: Test, read: impl FnMut() -> Result<T>) -> Option<T> {
        let start = Instant::now();
        let give_up = || self.is_stopping() || start.elapsed() > WAIT_FOR_ID;
        disk_retry::retry(test, give_up, read).ok().flatten()
    }

    /// The test that owed P-1 need not wait for the last GCD, unless it is under way: it could then
    /// come to its end, and leave a proof, before a factor cancels it.
    fn begin_owing_test(
        &mut self,
        mut queued: QueuedTask,
        queue: &mut TaskQueue,
        results: &mut ResultQueue,
    ) -> Result<ControlFlow<()>> {
        let is_due =
            results.attempt.is_some() && !self.is_stopping() && queue.reader.has_line(&queued);
        let Some(order) = queued.then.take().filter(|_| is_due) else { return Ok(Continue(())) };
        // The queue meets any fault in the folder itself.
        match TaskLock::take(self.folder, order.test) {
            Ok(Some(task_lock)) if matches!(task_lock.saved_iteration(), Ok(0)) => {
                (queued.order, queued.assignment.owed) = (order, None);
                self.run_queued(queued, task_lock, queue, results)
            }
            _ => {
                self.close_attempt(results, Duration::MAX);
                Ok(Continue(()))
            }
        }
    }

    /// Sends the result of the last P-1 attempt, if its GCD is over within `limit`.
    fn close_attempt(&mut self, results: &mut ResultQueue, limit: Duration) {
        let start = Instant::now();
        let give_up = || self.is_stopping() || start.elapsed() >= limit;
        let closed = pm1_overlap::close(&mut results.attempt, self.folder, &self.identity, give_up);
        if let Some(closed) = closed {
            self.send(closed.pending_result, results);
        }
    }

    /// Earlier results go out meanwhile. An urgent line that comes in stops the test, and so does a
    /// factor from the P-1 that it owed.
    fn compute(
        &mut self,
        order: &Order,
        share_left: f64,
        task_lock: &TaskLock,
        results: &mut ResultQueue,
        queue: Option<&mut TaskQueue>,
    ) -> Result<Outcome> {
        let mut options = work::Options { share_left, ..self.options.clone() };
        if let Some(more) = self.more_iterations.filter(|_| options.stop_at_iteration.is_none()) {
            options.stop_at_iteration = Some(task_lock.saved_iteration()?.saturating_add(more));
        }
        self.observer.began(order.test, task_lock.folder());
        let signals = Signals::new(self.stop);
        let (mut attempt, slot, mut is_cancelled) =
            (results.attempt.take(), results.slot.clone(), false);
        let outcome = FilePoller { results, queue, signals: &signals }.poll_during(|| {
            let observer = &mut |progress: &Progress| {
                // A proof that is half built would have to begin again.
                signals.progressed(!order.is_urgent() && progress.stage.has_checkpoints());
                self.observer.progress(order.test, progress);
                let closed = pm1_overlap::close(&mut attempt, self.folder, &self.identity, || true);
                if let Some(Closed { pending_result, cancelled }) = closed {
                    is_cancelled = cancelled == Some(order.test);
                    signals.abort().fetch_or(is_cancelled, Relaxed);
                    announce(self.observer, &pending_result);
                    slot.send(pending_result).expect("the result queue holds the other end");
                }
            };
            work::run(
                task_lock,
                &order.variant,
                &options,
                self.engines,
                &signals.test_stop(),
                observer,
            )
        });
        self.observer.run_ended();
        results.attempt = attempt;
        let outcome = outcome?;
        if is_cancelled && outcome == Outcome::Stopped {
            log::info!("{}: cancelled, since there is a factor", order.test);
            task_lock
                .clean_up(false, &[])
                .unwrap_or_else(|error| log::warn!("not tidied: {error}"));
        }
        if let Outcome::Reached(interim) = outcome {
            self.observer.interim(order.test, interim);
        }
        Ok(outcome)
    }

    fn deliver(
        &mut self,
        order: &Order,
        task_lock: TaskLock,
        verdict: &Verdict,
        origin: Origin,
        results: &mut ResultQueue,
    ) {
        // Results go out in order.
        self.close_attempt(results, Duration::MAX);
        let work = order.work();
        let finding = Finding {
            work: &work,
            is_prime: verdict.is_prime,
            residue: &verdict.residue,
            shift: verdict.shift,
            errors: verdict.errors,
            length: verdict.length,
            proof: verdict.proof.as_ref().map(|proof| ProofFile::new(proof.power, &proof.md5)),
            cert_hash: verdict.cert_hash.as_deref(),
        };
        let line = finding.line(&self.identity, origin.aid(), SystemTime::now());
        let pending_result =
            PendingResult::begin(self.folder, task_lock, work, line, verdict.is_prime, origin);
        self.send(pending_result, results);
    }

    fn send(&mut self, pending_result: PendingResult, results: &mut ResultQueue) {
        announce(self.observer, &pending_result);
        results.send(pending_result);
    }

    fn drain(&mut self, results: &mut ResultQueue) -> Result<()> {
        self.close_attempt(results, Duration::MAX);
        while !results.is_empty() && !self.is_stopping() {
            results.fail_on_fault()?;
            thread::sleep(POLL_EVERY);
            results.advance();
        }
        Ok(())
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }
}

fn announce(observer: &mut dyn Observer, pending_result: &PendingResult) {
    let (test, line) = (pending_result.test(), pending_result.result());
    if !pending_result.factors().is_empty() {
        observer.factors(test, pending_result.factors(), line);
    }
    observer.result(test, &pending_result.work(), line, pending_result.is_prime());
}
