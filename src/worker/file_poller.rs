//! Sees to the shared files while a test runs, on a thread of its own, so that neither a lock nor
//! a slow disk holds up the device.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::POLL_EVERY;
use crate::work::Stop;
use crate::worktodo::queue::{Next, TaskQueue};
use crate::worktodo::results::ResultQueue;

/// The longest delay in passing on a request to stop.
const TICK: Duration = Duration::from_millis(50);

/// What the test's thread and the poller tell each other.
pub(super) struct Signals<'a> {
    stop: &'a AtomicBool,
    abort: AtomicBool,
    gives_way: AtomicBool,
    has_progressed: AtomicBool,
    may_give_way: AtomicBool,
}

impl<'a> Signals<'a> {
    pub(super) fn new(stop: &'a AtomicBool) -> Self {
        let (gives_way, has_progressed, may_give_way) = Default::default();
        Self { stop, abort: stop.load(Relaxed).into(), gives_way, has_progressed, may_give_way }
    }

    /// A test that gives way to an urgent line has time for its last check.
    pub(super) fn test_stop(&self) -> Stop<'_> {
        Stop::new(&self.abort).or_without_deadline(&self.gives_way)
    }

    /// Raised when the worker is to stop, or the test is cancelled.
    pub(super) fn abort(&self) -> &AtomicBool {
        &self.abort
    }

    pub(super) fn progressed(&self, may_give_way: bool) {
        self.has_progressed.store(true, Relaxed);
        self.may_give_way.store(may_give_way, Relaxed);
        // The poller may be waiting for a disk.
        self.pass_on_stop();
    }

    fn pass_on_stop(&self) {
        self.abort.fetch_or(self.stop.load(Relaxed), Relaxed);
    }
}

pub(super) struct FilePoller<'a> {
    pub(super) results: &'a mut ResultQueue,
    pub(super) queue: Option<&'a mut TaskQueue>,
    pub(super) signals: &'a Signals<'a>,
}

impl FilePoller<'_> {
    pub(super) fn poll_during<T>(self, test: impl FnOnce() -> T) -> T {
        thread::scope(|scope| {
            let (running, ended) = crossbeam_channel::bounded(0);
            scope.spawn(move || self.work_until(&ended));
            let outcome = test();
            drop(running);
            outcome
        })
    }

    fn work_until(mut self, ended: &Receiver<()>) {
        let mut last_round = Instant::now();
        // The lock keeps other workers from stopping their tests for the same line.
        let mut urgent = Next::Nothing;
        while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
            self.signals.pass_on_stop();
            let is_ending =
                self.signals.abort.load(Relaxed) || self.signals.gives_way.load(Relaxed);
            if last_round.elapsed() < POLL_EVERY || is_ending {
                continue;
            }
            self.results.advance();
            if let Some(queue) = &mut self.queue {
                if self.signals.has_progressed.swap(false, Relaxed) {
                    queue.show_progress();
                }
                if self.signals.may_give_way.load(Relaxed) {
                    // The worker meets any fault in the files itself, once the test is over.
                    urgent = queue.lock_urgent().unwrap_or(Next::Nothing);
                }
            }
            if let Next::Run(queued, _) = &urgent {
                log::info!("{}: goes ahead of the running test", queued.order.test);
                self.signals.gives_way.store(true, Relaxed);
            }
            last_round = Instant::now();
        }
    }
}
