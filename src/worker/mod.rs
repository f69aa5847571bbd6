//! A worker runs one task after another. It shares only files with other workers.

pub(crate) mod events;
mod file_poller;
mod pm1_overlap;
pub(crate) mod progress_feed;
mod queue_loop;
pub(crate) mod settings;
pub(crate) mod throttle;

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use self::events::WorkerEvent;
use self::file_poller::Signals;
use self::pm1_overlap::{Pm1Overlap, finish};
use self::settings::WorkerSettings;
use crate::engine::EngineFactory;
use crate::gimps::{Task, TaskId, TaskResult};
use crate::history::{Meter, Setup};
use crate::store::{RunBy, TaskLock, disk_retry};
use crate::work::{self, Outcome, Progress, ValidTask};
use crate::worktodo::{Error, Origin, PendingResult, Result, ResultQueue, TaskQueue};

/// How often a worker looks at the work files and the locks.
const POLL_EVERY: Duration = Duration::from_millis(500);
/// How long to retry unreadable work files when looking up the assignment id (AID) for a result.
const WAIT_FOR_AID: Duration = Duration::from_secs(10);

pub(crate) struct Worker<'a> {
    folder: &'a Path,
    settings: &'a WorkerSettings,
    engines: &'a dyn EngineFactory,
    stop: &'a AtomicBool,
    on_event: &'a mut dyn FnMut(WorkerEvent),
    overlap: Option<Pm1Overlap>,
    results: ResultQueue,
}

impl<'a> Worker<'a> {
    pub(crate) fn new(
        folder: &'a Path,
        settings: &'a WorkerSettings,
        engines: &'a dyn EngineFactory,
        stop: &'a AtomicBool,
        on_event: &'a mut dyn FnMut(WorkerEvent),
    ) -> Self {
        let results = ResultQueue::new(settings.keep_checkpoints);
        Self { folder, settings, engines, stop, on_event, overlap: None, results }
    }

    /// Runs a task from the command line, and waits until its result is delivered.
    pub(crate) fn run_one(mut self, task: &ValidTask) -> Result<()> {
        let (task_id, is_stopping) = (task.id(), || self.stop.load(Relaxed));
        let lock_and_look = || {
            let task_lock = TaskLock::take(self.folder, task_id)?.ok_or(Error::Locked(task_id))?;
            PendingResult::exists(&task_lock).map(|is_pending| (task_lock, is_pending))
        };
        let found = disk_retry::retry(task_id, is_stopping, lock_and_look)?;
        let Some((task_lock, is_pending)) = found else { return Ok(()) };
        if is_pending
            && self.settings.options.stop_at_iteration.is_none_or(|n| n >= task.iterations())
        {
            let pending = PendingResult::resume(task_lock)?;
            // The result that an earlier process left undelivered may be for another cofactor,
            // residue type or bounds. If so, the requested task still has to run.
            let is_answer = pending.task() == **task;
            self.send(pending);
            self.drain()?;
            return if is_answer || self.is_stopping() { Ok(()) } else { self.run_one(task) };
        }

        let outcome = loop {
            match self.compute(task, 0.0, &task_lock, None) {
                Err(Error::NoRoom(_)) if self.is_stopping() => return Ok(()),
                Err(Error::NoRoom(lack)) => lack.wait(|| self.is_stopping()),
                outcome => break outcome?,
            }
        };
        let origin = || {
            let found = self.read_origin(task_id, || Origin::of_command(self.folder, task));
            found.unwrap_or(Origin::CommandLine)
        };
        match outcome {
            Outcome::Finished(result) => self.deliver(task, task_lock, origin(), &result),
            Outcome::PendingGcd(gcd) => {
                let (task, origin) = ((**task).clone(), origin());
                self.overlap = Some(Pm1Overlap { task, task_lock, origin, gcd, owed_by: None });
            }
            Outcome::Reached(_) | Outcome::Stopped => {}
        }
        self.drain()
    }

    /// Runs the task, while another thread delivers earlier results. The task stops early if a
    /// line in `queue` goes ahead of it, if `queue remove` takes its line, or if the P-1 that ran
    /// before it finds a factor of its number.
    fn compute(
        &mut self,
        task: &ValidTask,
        share_done: f64,
        task_lock: &TaskLock,
        queue: Option<&mut TaskQueue>,
    ) -> Result<Outcome> {
        let Self { settings, engines, stop, on_event, overlap, results, .. } = self;
        let mut options = work::Options { share_done, ..settings.options.clone() };
        if let Some(more) = settings.more_iterations.filter(|_| options.stop_at_iteration.is_none())
        {
            options.stop_at_iteration =
                Some(task_lock.iteration_after_import(&task.work)?.saturating_add(more));
        }
        let (task_id, signals, sender) = (task.id(), Signals::new(stop), results.sender());
        let mut is_cancelled = false;
        task_lock.mark(Some(if queue.is_some() { RunBy::Line } else { RunBy::Command }));
        on_event(WorkerEvent::RunBegan(task_id, task_lock.folder()));
        let setup = Setup { workers: settings.engine.workers, ll_once: options.ll_once };
        let mut meter = Meter::new(task_lock, *engines, setup);
        let mut on_progress = |progress: &Progress| {
            meter.observe(progress);
            // Work on a proof is not interrupted for another line: it has no checkpoints, so it
            // would have to start over.
            signals.progressed(progress.stage.has_checkpoints());
            on_event(WorkerEvent::Progress(task_id, progress));
            if let Some((result, cancelled)) = finish(overlap, &settings.identity, || true) {
                is_cancelled = cancelled == Some(task_id);
                signals.abort_if(is_cancelled);
                on_event(WorkerEvent::Result(&result));
                sender.send(result).expect("the result queue holds the other end");
            }
        };
        let outcome = thread::scope(|scope| {
            let (_running, ended) = crossbeam_channel::bounded(0);
            scope.spawn(|| file_poller::poll_until(ended, results, queue, task_lock, &signals));
            work::run(task, task_lock, &options, *engines, &signals.run_stop(), &mut on_progress)
        });
        drop(meter);
        on_event(WorkerEvent::RunEnded);
        match outcome {
            Ok(Outcome::Stopped) if is_cancelled => {
                log::info!("{task_id}: cancelled, since there is a factor");
                task_lock.cancel().unwrap_or_else(|error| log::warn!("not tidied: {error}"));
            }
            Ok(Outcome::Reached(interim)) => on_event(WorkerEvent::Interim(task_id, interim)),
            _ => {}
        }
        outcome
    }

    /// Calls `read`, which looks up the task's line in the work files, and retries it for up to
    /// [`WAIT_FOR_AID`]. Returns `None` if the files stay unreadable.
    fn read_origin<T>(&self, task_id: TaskId, read: impl FnMut() -> Result<T>) -> Option<T> {
        let start = Instant::now();
        let give_up = || self.is_stopping() || start.elapsed() > WAIT_FOR_AID;
        disk_retry::retry(task_id, give_up, read).ok().flatten()
    }

    fn deliver(&mut self, task: &Task, task_lock: TaskLock, origin: Origin, result: &TaskResult) {
        // An earlier P-1 must send its result first, so that results keep the order of their tasks.
        self.await_gcd(Duration::MAX);
        self.send(PendingResult::new(task, task_lock, origin, result, &self.settings.identity));
    }

    /// If a P-1 is still computing its last GCD, waits up to `limit` for it and sends the result.
    fn await_gcd(&mut self, limit: Duration) {
        let start = Instant::now();
        let give_up = || self.stop.load(Relaxed) || start.elapsed() >= limit;
        if let Some((result, _)) = finish(&mut self.overlap, &self.settings.identity, give_up) {
            self.send(result);
        }
    }

    fn send(&mut self, result: PendingResult) {
        (self.on_event)(WorkerEvent::Result(&result));
        self.results.send(result);
    }

    /// Waits until every result is delivered, or until the worker is asked to shut down.
    fn drain(&mut self) -> Result<()> {
        self.await_gcd(Duration::MAX);
        while !self.results.is_empty() && !self.is_stopping() {
            self.results.fail_on_fault()?;
            thread::sleep(POLL_EVERY);
            self.results.advance();
        }
        Ok(())
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }
}
