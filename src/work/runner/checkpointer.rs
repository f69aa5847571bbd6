//! Takes states from the engine's thread through packing, saving and auditing, and knows which one
//! to go back to.

use std::ops::RangeInclusive;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

use super::algorithm::{Capture, JacobiCheck};
use super::fault::{Fault, Interrupt};
use super::stop::Stop;
use crate::gimps::{ErrorCounts, TaskId};
use crate::store::checkpoint::{Checkpoint, State};
use crate::store::checkpoint_dir::CheckpointDir;
use crate::store::unchecked::{self, Unchecked, UncheckedState};
use crate::store::writer::Writer;
use crate::work::Error;

/// After an Jacobi check, the next waits this many times as long, so they take a tenth of a core.
const JACOBI_REST: u32 = 9;

pub(crate) struct Checkpointer<'a> {
    pub(crate) errors: ErrorCounts,
    pub(super) outgrown_length: Option<u32>,
    task_id: TaskId,
    stop: &'a Stop<'a>,
    checkpoint_dir: CheckpointDir,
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
    jacobi_check: Option<JacobiCheck>,
    running_jacobi: Option<RunningJacobiCheck>,
    next_jacobi: Instant,
    /// The newest state that passed its Jacobi check.
    confirmed: Option<Checkpoint>,
}

struct RunningJacobiCheck {
    checkpoint: Checkpoint,
    start: Instant,
    passed: Receiver<bool>,
}

impl<'a> Checkpointer<'a> {
    pub(crate) fn open(
        task_id: TaskId,
        checkpoint_dir: CheckpointDir,
        resumable: RangeInclusive<u32>,
        jacobi_check: Option<JacobiCheck>,
        stop: &'a Stop<'a>,
    ) -> Result<Self, Error> {
        let unchecked = unchecked::read(&checkpoint_dir)?;
        let unchecked_at = unchecked.as_ref().map(|unchecked| unchecked.state.iteration);
        let mut checkpointer = Self {
            errors: ErrorCounts::default(),
            outgrown_length: None,
            task_id,
            stop,
            writer: Writer::start(checkpoint_dir.clone(), unchecked_at),
            checkpoint_dir,
            resumable,
            resumed_at: 0,
            latest: None,
            unchecked: None,
            clock: (Duration::ZERO, Instant::now()),
            packing: None,
            jacobi_check,
            running_jacobi: None,
            next_jacobi: Instant::now(),
            confirmed: None,
        };
        checkpointer.resume()?;
        if let Some(resumed) = &checkpointer.latest {
            (checkpointer.errors, checkpointer.outgrown_length) =
                (resumed.errors, resumed.outgrown_length);
        }
        checkpointer.unchecked =
            unchecked.filter(|_| unchecked_at > Some(checkpointer.latest_iteration()));
        if let Some(resumed) = &checkpointer.unchecked {
            (checkpointer.errors, checkpointer.outgrown_length) =
                (resumed.errors, resumed.outgrown_length);
        }
        Ok(checkpointer)
    }

    pub(super) fn take_unchecked(&mut self) -> Option<Unchecked> {
        self.unchecked.take()
    }

    /// Saves a state for the next run to check, unless a checked one is as new.
    pub(super) fn save_unchecked(
        &mut self,
        capture: Capture<UncheckedState>,
    ) -> Result<(), Interrupt> {
        let state = spawn(capture);
        self.await_packing()?;
        let state = wait(&state, || self.stop.is_overdue()).ok_or(Interrupt::Stopped)??;
        if state.iteration > self.latest_iteration() {
            let (task_id, iteration) = (self.task_id, state.iteration);
            log::info!(
                "{task_id}: saving iteration {iteration}, to be checked when the test resumes"
            );
            let (elapsed, errors, outgrown_length) =
                (self.elapsed(), self.errors, self.outgrown_length);
            self.writer.save_unchecked(Unchecked { state, elapsed, errors, outgrown_length });
        }
        Ok(())
    }

    pub(crate) fn discard_unchecked(&self) {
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

    pub(super) fn submit(&mut self, capture: Capture) -> Result<(), Interrupt> {
        self.await_packing()?;
        self.packing = Some(spawn(capture));
        Ok(())
    }

    /// Takes in what the other threads have finished, without waiting.
    pub(super) fn poll(&mut self) -> Result<(), Interrupt> {
        if self.packing.as_ref().is_some_and(|state| !state.is_empty()) {
            self.await_packing()?;
        }
        if self
            .running_jacobi
            .as_ref()
            .is_some_and(|running_jacobi| !running_jacobi.passed.is_empty())
        {
            self.await_jacobi(|| false)?;
        }
        if Instant::now() >= self.next_jacobi {
            self.start_jacobi();
        }
        Ok(())
    }

    /// Saves the last state, and waits for its Jacobi check unless `give_up` says otherwise. Tells whether
    /// the Jacobi check is done.
    pub(crate) fn conclude(
        &mut self,
        state: State,
        give_up: impl Fn() -> bool,
    ) -> Result<bool, Interrupt> {
        self.await_packing()?;
        if state.iteration > self.latest_iteration() {
            self.record(state);
        }
        loop {
            self.start_jacobi();
            if self.running_jacobi.is_none() {
                return Ok(true);
            }
            if !self.await_jacobi(&give_up)? {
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
    pub(super) fn reject_resumed(&mut self, why: &str) -> Result<(), Error> {
        self.discard_unconfirmed();
        self.checkpoint_dir.set_aside(self.resumed_at, why)?;
        self.resume()
    }

    /// Waits until all that passed its check is on disk, as far as a stop allows.
    pub(crate) fn close(&mut self) {
        self.keep_packed();
        if !self.flush() {
            log::warn!("{}: stopping without the last checkpoint: the disk is slow", self.task_id);
        }
    }

    fn resume(&mut self) -> Result<(), Error> {
        self.latest = self.checkpoint_dir.newest(&self.resumable)?;
        self.confirmed = self.latest.clone().filter(|resumed| resumed.confirmed);
        self.resumed_at = self.latest_iteration();
        if self.latest.is_some() {
            let path = self.checkpoint_dir.path(self.resumed_at);
            log::info!("{}: resuming from {}", self.task_id, path.display());
        }
        self.start_jacobi();
        Ok(())
    }

    /// A state that was checked before the trouble began is good, unless it fails to pack.
    fn keep_packed(&mut self) {
        if let Err(Interrupt::Fault(fault)) = self.await_packing() {
            log::warn!("{}: a checkpoint was dropped because {fault}", self.task_id);
        }
    }

    fn await_packing(&mut self) -> Result<(), Interrupt> {
        if let Some(packing) = self.packing.take() {
            let state = wait(&packing, || self.stop.is_overdue()).ok_or(Interrupt::Stopped)??;
            self.record(state);
        }
        Ok(())
    }

    fn record(&mut self, state: State) {
        let (iteration, res64) = (state.iteration, state.res64());
        log::debug!("{}: saving iteration {iteration}, res64 {res64:016x}", self.task_id);
        let checkpoint = Checkpoint {
            state,
            confirmed: self.jacobi_check.is_none(),
            elapsed: self.elapsed(),
            errors: self.errors,
            outgrown_length: self.outgrown_length,
        };
        self.writer.save(checkpoint.clone());
        self.latest = Some(checkpoint);
    }

    fn start_jacobi(&mut self) {
        if let (Some(jacobi_check), None, Some(latest)) =
            (self.jacobi_check, &self.running_jacobi, &self.latest)
            && !latest.confirmed
        {
            let state = latest.state.clone();
            let passed = spawn(move || jacobi_check(&state));
            self.running_jacobi = Some(RunningJacobiCheck {
                checkpoint: latest.clone(),
                start: Instant::now(),
                passed,
            });
        }
    }

    /// False if it gave up waiting, which abandons the Jacobi check.
    fn await_jacobi(&mut self, give_up: impl Fn() -> bool) -> Result<bool, Interrupt> {
        let Some(RunningJacobiCheck { mut checkpoint, start, passed }) = self.running_jacobi.take()
        else {
            return Ok(true);
        };
        let iteration = checkpoint.state.iteration;
        match wait(&passed, give_up) {
            None => return Ok(false),
            Some(false) if iteration == self.resumed_at => {
                Fault::Jacobi.count(&mut self.errors);
                return Err(Interrupt::BadCheckpoint("it fails the Jacobi check"));
            }
            Some(false) => return Err(Fault::Jacobi.into()),
            Some(true) => {
                log::info!("{}: iteration {iteration} passed the Jacobi check", self.task_id)
            }
        }
        self.next_jacobi = Instant::now() + JACOBI_REST * start.elapsed();
        (checkpoint.confirmed, checkpoint.errors) = (true, self.errors);
        if iteration == self.latest_iteration() {
            self.latest = Some(checkpoint.clone());
        }
        self.writer.save(checkpoint.clone());
        self.confirmed = Some(checkpoint);
        Ok(true)
    }

    fn discard_unconfirmed(&mut self) {
        (self.packing, self.running_jacobi) = (None, None);
        self.writer.discard_unconfirmed();
        self.flush();
    }

    fn flush(&self) -> bool {
        wait(&self.writer.flush(), || self.stop.is_overdue()).is_some()
    }
}

/// Nothing joins the thread: a Jacobi symbol cannot be interrupted, and a stop cannot wait for it.
pub(crate) fn spawn<T: Send + 'static>(task: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let (sender, answer) = bounded(1);
    thread::spawn(move || drop(sender.send(task())));
    answer
}

pub(crate) fn wait<T>(answer: &Receiver<T>, give_up: impl Fn() -> bool) -> Option<T> {
    loop {
        match answer.recv_timeout(Duration::from_millis(50)) {
            Ok(answer) => return Some(answer),
            Err(RecvTimeoutError::Timeout) if give_up() => return None,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => panic!("a background thread panicked"),
        }
    }
}
