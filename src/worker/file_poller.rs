//! Polls the work files while a task runs, to deliver earlier results and import new lines. The
//! poller has its own thread, so that neither a file lock nor a slow disk holds up the device.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::POLL_EVERY;
use crate::store::TaskLock;
use crate::work::Stop;
use crate::worktodo::{Next, ResultQueue, TaskQueue};

/// How often the poller checks for a shutdown request, which it passes on to the running task.
const TICK: Duration = Duration::from_millis(50);

/// The flags that the task's thread and the poller's thread share.
pub(super) struct Signals<'a> {
    stop: &'a AtomicBool,
    /// Set when the worker is shutting down, or when a factor from P-1 has cancelled the task.
    abort: AtomicBool,
    /// Set when the running task should stop so that another line can run.
    gives_way: AtomicBool,
    may_give_way: AtomicBool,
}

impl<'a> Signals<'a> {
    pub(super) fn new(stop: &'a AtomicBool) -> Self {
        let (gives_way, may_give_way) = Default::default();
        Self { stop, abort: stop.load(Relaxed).into(), gives_way, may_give_way }
    }

    /// The [`Stop`] that tells the running task when to end. A task that gives way to
    /// another line has no deadline, so it can finish checking its latest iterations.
    pub(super) fn run_stop(&self) -> Stop<'_> {
        Stop::new(&self.abort).or_without_deadline(&self.gives_way)
    }

    pub(super) fn abort_if(&self, is_wanted: bool) {
        self.abort.fetch_or(is_wanted, Relaxed);
    }

    pub(super) fn progressed(&self, may_give_way: bool) {
        self.may_give_way.store(may_give_way, Relaxed);
        // A shutdown request is passed on here too, since the poller may be blocked on a disk.
        self.pass_on_stop();
    }

    fn pass_on_stop(&self) {
        self.abort_if(self.stop.load(Relaxed));
    }
}

/// Delivers results and looks for lines that go ahead of the `running` task, until the sender of
/// `ended` is dropped.
pub(super) fn poll_until(
    ended: Receiver<()>,
    results: &mut ResultQueue,
    mut queue: Option<&mut TaskQueue>,
    running: &TaskLock,
    signals: &Signals,
) {
    let mut last_round = Instant::now();
    // Keeps the lock of such a line once one is found, so that other workers do not also
    // interrupt their tasks to run it.
    let mut urgent = Next::Nothing;
    while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        signals.pass_on_stop();
        let is_ending = signals.abort.load(Relaxed) || signals.gives_way.load(Relaxed);
        if last_round.elapsed() < POLL_EVERY || is_ending {
            continue;
        }
        results.advance();
        if let Some(queue) = &mut queue
            && signals.may_give_way.load(Relaxed)
        {
            // An error is ignored here: the worker's loop gets the same error after the task.
            urgent = queue.lock_ahead_of(running.task_id()).unwrap_or(Next::Nothing);
            if running.take_stop_request() {
                log::info!("{}: stopping, since its line was removed", running.task_id());
                signals.gives_way.store(true, Relaxed);
            }
        }
        if let Next::Run(queued, _) = &urgent {
            log::info!("{}: goes ahead of the running test", queued.task.id());
            signals.gives_way.store(true, Relaxed);
        }
        last_round = Instant::now();
    }
}
