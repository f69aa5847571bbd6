//! Delivers results and takes in lines while a task runs, on a thread of its own, so that neither a
//! lock nor a slow disk holds up the device.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::POLL_EVERY;
use crate::work::Stop;
use crate::worktodo::{Next, ResultQueue, TaskQueue};

/// The longest delay in passing on a request to stop.
const TICK: Duration = Duration::from_millis(50);

/// What the task's thread and the poller tell each other.
pub(super) struct Signals<'a> {
    stop: &'a AtomicBool,
    /// Raised when the worker is to stop, or the task is cancelled.
    abort: AtomicBool,
    /// Raised when a certification's line is to go first.
    gives_way: AtomicBool,
    has_progressed: AtomicBool,
    may_give_way: AtomicBool,
}

impl<'a> Signals<'a> {
    pub(super) fn new(stop: &'a AtomicBool) -> Self {
        let (gives_way, has_progressed, may_give_way) = Default::default();
        Self { stop, abort: stop.load(Relaxed).into(), gives_way, has_progressed, may_give_way }
    }

    /// The run's stop. Giving way to a certification has no deadline, so the last check can finish.
    pub(super) fn run_stop(&self) -> Stop<'_> {
        Stop::new(&self.abort).or_without_deadline(&self.gives_way)
    }

    pub(super) fn abort_if(&self, is_wanted: bool) {
        self.abort.fetch_or(is_wanted, Relaxed);
    }

    pub(super) fn progressed(&self, may_give_way: bool) {
        self.has_progressed.store(true, Relaxed);
        self.may_give_way.store(may_give_way, Relaxed);
        // The stop is passed on here too, since the poller may be waiting for a disk.
        self.pass_on_stop();
    }

    fn pass_on_stop(&self) {
        self.abort_if(self.stop.load(Relaxed));
    }
}

/// Delivers results and looks for certifications, until the sender of `ended` is dropped.
pub(super) fn poll_until(
    ended: Receiver<()>,
    results: &mut ResultQueue,
    mut queue: Option<&mut TaskQueue>,
    signals: &Signals,
) {
    let mut last_round = Instant::now();
    // Holding a certification's lock keeps other workers from stopping their tasks for it.
    let mut urgent = Next::Nothing;
    while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
        signals.pass_on_stop();
        let is_ending = signals.abort.load(Relaxed) || signals.gives_way.load(Relaxed);
        if last_round.elapsed() < POLL_EVERY || is_ending {
            continue;
        }
        results.advance();
        if let Some(queue) = &mut queue {
            if signals.has_progressed.swap(false, Relaxed) {
                queue.show_progress();
            }
            if signals.may_give_way.load(Relaxed) {
                // An error is ignored here, since the worker meets it again after the run.
                urgent = queue.lock_urgent().unwrap_or(Next::Nothing);
            }
        }
        if let Next::Run(queued, _) = &urgent {
            log::info!("{}: goes ahead of the running test", queued.task.id());
            signals.gives_way.store(true, Relaxed);
        }
        last_round = Instant::now();
    }
}
