//! Takes states from the engine's thread through packing, saving and auditing, and knows which one
//! to go back to.

use std::ops::RangeInclusive;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::halt::{Fault, Halt, Stop};
use super::job::{Audit, Capture};
use super::{Error, ErrorCounts, Test};
use crate::store::checkpoint::{Checkpoint, State};
use crate::store::shelf::Shelf;
use crate::store::unchecked::{self, Unchecked, UncheckedState};
use crate::store::writer::Writer;

/// After an audit, the next waits this many times as long, so they take a tenth of a core.
const AUDIT_REST: u32 = 9;

pub(super) struct Ledger<'a> {
    pub(super) errors: ErrorCounts,
    pub(super) outgrown_length: Option<u32>,
    test: Test,
    stop: &'a Stop<'a>,
    shelf: Shelf,
    resumable: RangeInclusive<u32>,
    /// The iteration of the file that the run resumed from, or 0.
    resumed_at: u32,
    writer: Writer,
    /// The newest state that passed its check in the engine. `None` is iteration 0.
    latest: Option<Checkpoint>,
    /// What the last stop saved beyond `latest`, until the engine has been given it.
    unchecked: Option<Unchecked>,
    /// The elapsed time of `latest`, and when the engine set out from it.
    clock: (Duration, Instant),
    packing: Option<Receiver<Result<State, Fault>>>,
    audit: Option<Audit>,
    auditing: Option<Auditing>,
    next_audit: Instant,
    /// The newest state that passed its audit.
    confirmed: Option<Checkpoint>,
}

struct Auditing {
    checkpoint: Checkpoint,
    start: Instant,
    passed: Receiver<bool>,
}

impl<'a> Ledger<'a> {
    pub(super) fn open(
        test: Test,
        shelf: Shelf,
        resumable: RangeInclusive<u32>,
        audit: Option<Audit>,
        stop: &'a Stop<'a>,
    ) -> Result<Self, Error> {
        let unchecked = unchecked::read(&shelf)?;
        let unchecked_at = unchecked.as_ref().map(|unchecked| unchecked.state.iteration);
        let mut ledger = Self {
            errors: ErrorCounts::default(),
            outgrown_length: None,
            test,
            stop,
            writer: Writer::start(shelf.clone(), unchecked_at),
            shelf,
            resumable,
            resumed_at: 0,
            latest: None,
            unchecked: None,
            clock: (Duration::ZERO, Instant::now()),
            packing: None,
            audit,
            auditing: None,
            next_audit: Instant::now(),
            confirmed: None,
        };
        ledger.resume()?;
        if let Some(resumed) = &ledger.latest {
            (ledger.errors, ledger.outgrown_length) = (resumed.errors, resumed.outgrown_length);
        }
        ledger.unchecked = unchecked.filter(|_| unchecked_at > Some(ledger.latest_iteration()));
        if let Some(resumed) = &ledger.unchecked {
            (ledger.errors, ledger.outgrown_length) = (resumed.errors, resumed.outgrown_length);
        }
        Ok(ledger)
    }

    pub(super) fn take_unchecked(&mut self) -> Option<Unchecked> {
        self.unchecked.take()
    }

    /// Saves a state for the next run to check, unless a checked one is as new.
    pub(super) fn save_unchecked(&mut self, capture: Capture<UncheckedState>) -> Result<(), Halt> {
        let state = spawn(capture);
        self.await_packing()?;
        let state = wait(&state, || self.stop.is_overdue()).ok_or(Halt::Stopped)??;
        if state.iteration > self.latest_iteration() {
            let (test, iteration) = (self.test, state.iteration);
            log::info!("{test}: saving iteration {iteration}, to be checked when the test resumes");
            let (elapsed, errors, outgrown_length) =
                (self.elapsed(), self.errors, self.outgrown_length);
            self.writer.save_unchecked(Unchecked { state, elapsed, errors, outgrown_length });
        }
        Ok(())
    }

    pub(super) fn discard_unchecked(&self) {
        self.writer.discard_unchecked();
    }

    pub(super) fn latest(&self) -> Option<&Checkpoint> {
        self.latest.as_ref()
    }

    pub(super) fn latest_iteration(&self) -> u32 {
        self.latest().map_or(0, |latest| latest.state.iteration)
    }

    /// Called when the engine holds a saved state again. Time that was undone does not count,
    /// since AutoPrimeNet takes elapsed time over iterations for the speed.
    pub(super) fn restart_clock(&mut self, unchecked: Option<&Unchecked>) {
        let elapsed = unchecked.map(|at| at.elapsed).or(self.latest().map(|at| at.elapsed));
        self.clock = (elapsed.unwrap_or_default(), Instant::now());
    }

    fn elapsed(&self) -> Duration {
        self.clock.0.saturating_add(self.clock.1.elapsed())
    }

    pub(super) fn is_behind(&self) -> bool {
        self.packing.is_some() || self.writer.is_behind()
    }

    pub(super) fn submit(&mut self, capture: Capture) -> Result<(), Halt> {
        self.await_packing()?;
        self.packing = Some(spawn(capture));
        Ok(())
    }

    /// Takes in what the other threads have finished, without waiting.
    pub(super) fn poll(&mut self) -> Result<(), Halt> {
        if self.packing.as_ref().is_some_and(|state| !state.is_empty()) {
            self.await_packing()?;
        }
        if self.auditing.as_ref().is_some_and(|auditing| !auditing.passed.is_empty()) {
            self.await_audit(|| false)?;
        }
        if Instant::now() >= self.next_audit {
            self.start_audit();
        }
        Ok(())
    }

    /// Saves the last state, and waits for its audit unless `give_up` says otherwise. Tells whether
    /// the audit is done.
    pub(super) fn conclude(
        &mut self,
        state: State,
        give_up: impl Fn() -> bool,
    ) -> Result<bool, Halt> {
        self.await_packing()?;
        if state.iteration > self.latest_iteration() {
            self.record(state);
        }
        loop {
            self.start_audit();
            if self.auditing.is_none() {
                return Ok(true);
            }
            if !self.await_audit(&give_up)? {
                return Ok(false);
            }
        }
    }

    /// Makes `latest` the state to go back to after the fault.
    pub(super) fn roll_back(&mut self, fault: Fault) {
        if fault == Fault::Jacobi {
            self.discard_unconfirmed();
            self.latest = self.confirmed.clone();
        } else {
            self.keep_packed();
        }
    }

    /// Gives up the file that the run resumed from, and all that came of it, for the one before.
    pub(super) fn disown(&mut self, why: &str) -> Result<(), Error> {
        self.discard_unconfirmed();
        self.shelf.set_aside(self.resumed_at, why)?;
        self.resume()
    }

    /// Waits until all that passed its check is on disk, as far as a stop allows.
    pub(super) fn close(&mut self) {
        self.keep_packed();
        if !self.flush() {
            log::warn!("{}: stopping without the last checkpoint: the disk is slow", self.test);
        }
    }

    fn resume(&mut self) -> Result<(), Error> {
        self.latest = self.shelf.newest(&self.resumable)?;
        self.confirmed = self.latest.clone().filter(|resumed| resumed.confirmed);
        self.resumed_at = self.latest_iteration();
        if self.latest.is_some() {
            let path = self.shelf.path(self.resumed_at);
            log::info!("{}: resuming from {}", self.test, path.display());
        }
        self.start_audit();
        Ok(())
    }

    /// A state that was checked before the trouble began is good, unless it fails to pack.
    fn keep_packed(&mut self) {
        if let Err(Halt::Fault(fault)) = self.await_packing() {
            log::warn!("{}: a checkpoint was dropped because {fault}", self.test);
        }
    }

    fn await_packing(&mut self) -> Result<(), Halt> {
        if let Some(packing) = self.packing.take() {
            let state = wait(&packing, || self.stop.is_overdue()).ok_or(Halt::Stopped)??;
            self.record(state);
        }
        Ok(())
    }

    fn record(&mut self, state: State) {
        let (iteration, res64) = (state.iteration, state.res64());
        log::debug!("{}: saving iteration {iteration}, res64 {res64:016x}", self.test);
        let checkpoint = Checkpoint {
            state,
            confirmed: self.audit.is_none(),
            elapsed: self.elapsed(),
            errors: self.errors,
            outgrown_length: self.outgrown_length,
        };
        self.writer.save(checkpoint.clone());
        self.latest = Some(checkpoint);
    }

    fn start_audit(&mut self) {
        if let (Some(audit), None, Some(latest)) = (self.audit, &self.auditing, &self.latest)
            && !latest.confirmed
        {
            let state = latest.state.clone();
            let passed = spawn(move || audit(&state));
            self.auditing =
                Some(Auditing { checkpoint: latest.clone(), start: Instant::now(), passed });
        }
    }

    /// False if it gave up waiting, which abandons the audit.
    fn await_audit(&mut self, give_up: impl Fn() -> bool) -> Result<bool, Halt> {
        let Some(Auditing { mut checkpoint, start, passed }) = self.auditing.take() else {
            return Ok(true);
        };
        let iteration = checkpoint.state.iteration;
        match wait(&passed, give_up) {
            None => return Ok(false),
            Some(false) if iteration == self.resumed_at => {
                Fault::Jacobi.count(&mut self.errors);
                return Err(Halt::BadCheckpoint("it fails the Jacobi check"));
            }
            Some(false) => return Err(Fault::Jacobi.into()),
            Some(true) => {
                log::info!("{}: iteration {iteration} passed the Jacobi check", self.test)
            }
        }
        self.next_audit = Instant::now() + AUDIT_REST * start.elapsed();
        (checkpoint.confirmed, checkpoint.errors) = (true, self.errors);
        if iteration == self.latest_iteration() {
            self.latest = Some(checkpoint.clone());
        }
        self.writer.save(checkpoint.clone());
        self.confirmed = Some(checkpoint);
        Ok(true)
    }

    fn discard_unconfirmed(&mut self) {
        (self.packing, self.auditing) = (None, None);
        self.writer.discard_unconfirmed();
        self.flush();
    }

    fn flush(&self) -> bool {
        wait(&self.writer.flush(), || self.stop.is_overdue()).is_some()
    }
}

/// Nothing joins the thread: a Jacobi symbol cannot be interrupted, and a stop cannot wait for it.
pub(super) fn spawn<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let (sender, answer) = bounded(1);
    thread::spawn(move || drop(sender.send(task())));
    answer
}

pub(super) fn wait<T>(answer: &Receiver<T>, give_up: impl Fn() -> bool) -> Option<T> {
    loop {
        match answer.recv_timeout(Duration::from_millis(50)) {
            Ok(answer) => return Some(answer),
            Err(RecvTimeoutError::Timeout) if give_up() => return None,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => panic!("a background thread panicked"),
        }
    }
}
