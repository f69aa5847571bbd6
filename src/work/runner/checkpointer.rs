//! Builds, saves and Jacobi-checks checkpoints on other threads, and tracks the state to roll back
//! to after a fault.

use std::ops::RangeInclusive;

use std::time::Instant;

use crossbeam_channel::Receiver;

use super::{Capture, Fault, Interrupt, JacobiCheck, Result, Stop, spawn, wait};
use crate::gimps::TaskId;
use crate::os::AwakeInstant;
use crate::store::{
    Checkpoint, CheckpointDir, CheckpointWriter, DiskThread, History, State, Unchecked, unchecked,
};
use crate::work::{Error, incident};

/// The pause after a Jacobi check is this many times the check's duration, so that the checks use a
/// tenth of one CPU core.
const JACOBI_REST: u32 = 9;

pub(crate) struct Checkpointer<'a> {
    /// The test's error counts and running time. `history.elapsed` counts only up to `clock`.
    pub(super) history: History,
    task_id: TaskId,
    stop: &'a Stop<'a>,
    checkpoints: CheckpointDir,
    resumable: RangeInclusive<u32>,
    /// The iteration of the checkpoint that the run resumed from, or 0 if there was none.
    resumed_at: u32,
    writer: DiskThread<CheckpointWriter>,
    /// The newest state that passed `Algorithm::check`, though perhaps not yet its Jacobi check.
    /// `None` stands for iteration 0.
    latest: Option<Checkpoint>,
    /// A state newer than `latest`, which an earlier run saved with no time to check it. Held until
    /// the engine loads it.
    pub(super) unchecked: Option<(Unchecked, History)>,
    /// When the engine last loaded a saved state. Time for which the process is suspended is not
    /// the test's, and would lower the speed that AutoPrimeNet reports.
    clock: AwakeInstant,
    converting: Option<Receiver<Result<State, Fault>>>,
    jacobi_check: Option<JacobiCheck>,
    jacobi: Option<JacobiRun>,
    next_jacobi: Instant,
    /// The newest state that passed its Jacobi check.
    confirmed: Option<Checkpoint>,
}

struct JacobiRun {
    checkpoint: Checkpoint,
    start: Instant,
    passed: Receiver<bool>,
}

impl<'a> Checkpointer<'a> {
    pub(crate) fn open(
        task_id: TaskId,
        checkpoints: CheckpointDir,
        resumable: RangeInclusive<u32>,
        jacobi_check: Option<JacobiCheck>,
        stop: &'a Stop<'a>,
    ) -> Result<Self, Error> {
        let unchecked = unchecked::read(&checkpoints)?;
        let unchecked_at = unchecked.as_ref().map(|(state, _)| state.iteration);
        let mut this = Self {
            history: History::default(),
            task_id,
            stop,
            writer: CheckpointWriter::new(checkpoints.clone(), unchecked_at).on_own_thread(),
            checkpoints,
            resumable,
            resumed_at: 0,
            latest: None,
            unchecked: None,
            clock: AwakeInstant::now(),
            converting: None,
            jacobi_check,
            jacobi: None,
            next_jacobi: Instant::now(),
            confirmed: None,
        };
        this.resume()?;
        this.unchecked = unchecked.filter(|_| unchecked_at > Some(this.latest_iteration()));
        this.history = this.history_at(this.unchecked.as_ref().map(|at| at.1));
        Ok(this)
    }

    /// Saves an unchecked state for the next run to check, if it is newer than the checked one.
    pub(super) fn save_unchecked(&mut self, capture: Capture<Unchecked>) -> Result<()> {
        let state = spawn(capture);
        self.await_conversion()?;
        let state = wait(&state, || self.stop.is_overdue()).ok_or(Interrupt::Stopped)??;
        if state.iteration > self.latest_iteration() {
            let (task_id, at) = (self.task_id, state.iteration);
            log::info!("{task_id}: saving iteration {at}, to be checked when the test resumes");
            let history = self.history_now();
            self.writer.send(move |writer| writer.save_unchecked(&state, history));
        }
        Ok(())
    }

    pub(super) fn latest(&self) -> Option<&Checkpoint> {
        self.latest.as_ref()
    }

    pub(super) fn latest_iteration(&self) -> u32 {
        self.latest().map_or(0, |latest| latest.state.iteration)
    }

    /// Resets the elapsed time to that of the saved state that the engine has just loaded. Work
    /// that was rolled back must not count, since AutoPrimeNet divides the time by the iterations
    /// to get the speed.
    pub(super) fn restart_clock(&mut self, unchecked: Option<History>) {
        (self.history.elapsed, self.clock) =
            (self.history_at(unchecked).elapsed, AwakeInstant::now());
    }

    /// Returns `unchecked` if it is given, or else the history saved with `self.latest`.
    fn history_at(&self, unchecked: Option<History>) -> History {
        unchecked.or(self.latest().map(|at| at.history)).unwrap_or_default()
    }

    fn history_now(&self) -> History {
        let elapsed = self.history.elapsed.saturating_add(self.clock.elapsed());
        History { elapsed, ..self.history }
    }

    pub(super) fn is_behind(&self) -> bool {
        self.converting.is_some() || self.writer.is_behind()
    }

    pub(super) fn submit(&mut self, capture: Capture) -> Result<()> {
        self.await_conversion()?;
        self.converting = Some(spawn(capture));
        Ok(())
    }

    /// Takes the result of a [`Capture`] or Jacobi check that has finished, without waiting, and
    /// starts a Jacobi check if one is due.
    pub(super) fn poll(&mut self) -> Result<()> {
        if self.converting.as_ref().is_some_and(|state| !state.is_empty()) {
            self.await_conversion()?;
        }
        if self.jacobi.as_ref().is_some_and(|run| !run.passed.is_empty()) {
            self.await_jacobi(|| false)?;
        }
        if Instant::now() >= self.next_jacobi {
            self.start_jacobi();
        }
        Ok(())
    }

    /// Saves the run's last state and waits for its Jacobi check. False if `give_up` ends the wait.
    pub(crate) fn conclude(&mut self, state: State, give_up: impl Fn() -> bool) -> Result<bool> {
        self.await_conversion()?;
        if state.iteration > self.latest_iteration() {
            self.record(state);
        }
        loop {
            self.start_jacobi();
            if self.jacobi.is_none() {
                return Ok(true);
            }
            if !self.await_jacobi(&give_up)? {
                return Ok(false);
            }
        }
    }

    /// Sets `latest` to the state to roll back to. After a failed Jacobi check, that is the newest
    /// state that passed one. `from_unchecked` means that the run resumed from an unchecked state,
    /// which is now suspect and is discarded from disk.
    pub(super) fn roll_back(&mut self, fault: Fault, from_unchecked: bool) {
        if from_unchecked {
            self.writer.send(|writer| writer.discard_unchecked_up_to(u32::MAX));
        }
        if fault == Fault::Jacobi {
            self.discard_unconfirmed();
            self.latest = self.confirmed.clone();
        } else {
            self.keep_converted();
        }
    }

    /// Renames the checkpoint that the run resumed from to `.bad`, and resumes from the one before.
    pub(super) fn reject_resumed(&mut self, why: &str) -> Result<(), Error> {
        self.discard_unconfirmed();
        self.checkpoints.set_aside(self.resumed_at, why)?;
        self.resume()
    }

    /// Waits until every checked state is on disk, or a stop request's timeout for saving ends.
    pub(crate) fn close(&mut self) {
        self.keep_converted();
        if !self.flush() {
            log::warn!("{}: stopping without the last checkpoint: the disk is slow", self.task_id);
        }
    }

    fn resume(&mut self) -> Result<(), Error> {
        self.latest = self.checkpoints.newest(&self.resumable)?;
        self.confirmed = self.latest.clone().filter(|resumed| resumed.confirmed);
        self.resumed_at = self.latest_iteration();
        if self.latest.is_some() {
            let path = self.checkpoints.path(self.resumed_at);
            log::info!("{}: resuming from {}", self.task_id, path.display());
        }
        self.start_jacobi();
        Ok(())
    }

    /// Waits for the [`Capture`] that another thread is running, if any, and saves its state. That
    /// state was read before the fault or the stop request, so it is still good.
    fn keep_converted(&mut self) {
        if let Err(Interrupt::Fault(fault)) = self.await_conversion() {
            log::warn!("{}: a checkpoint was dropped because {fault}", self.task_id);
            incident::error_caught(self.task_id, fault);
        }
    }

    fn await_conversion(&mut self) -> Result<()> {
        if let Some(converting) = self.converting.take() {
            let state =
                wait(&converting, || self.stop.is_overdue()).ok_or(Interrupt::Stopped)??;
            self.record(state);
        }
        Ok(())
    }

    fn record(&mut self, state: State) {
        let (iteration, res64) = (state.iteration, state.res64());
        log::debug!("{}: saving iteration {iteration}, res64 {res64:016x}", self.task_id);
        let confirmed = self.jacobi_check.is_none();
        let checkpoint = Checkpoint { state, confirmed, history: self.history_now() };
        self.save(checkpoint.clone());
        self.latest = Some(checkpoint);
    }

    fn save(&self, checkpoint: Checkpoint) {
        self.writer.send(|writer| writer.save(checkpoint));
    }

    fn start_jacobi(&mut self) {
        if let (Some(check), None, Some(latest)) = (self.jacobi_check, &self.jacobi, &self.latest)
            && !latest.confirmed
        {
            let (checkpoint, state) = (latest.clone(), latest.state.clone());
            let passed = spawn(move || check(&state));
            self.jacobi = Some(JacobiRun { checkpoint, start: Instant::now(), passed });
        }
    }

    /// Waits for the running Jacobi check, if any, and saves a state that passes as confirmed.
    /// False if `give_up` ends the wait, which abandons the check.
    fn await_jacobi(&mut self, give_up: impl Fn() -> bool) -> Result<bool> {
        let Some(JacobiRun { mut checkpoint, start, passed }) = self.jacobi.take() else {
            return Ok(true);
        };
        let iteration = checkpoint.state.iteration;
        match wait(&passed, give_up) {
            None => return Ok(false),
            Some(false) if iteration == self.resumed_at => {
                Fault::Jacobi.count(&mut self.history.errors);
                incident::error_caught(self.task_id, Fault::Jacobi);
                return Err(Interrupt::BadCheckpoint("it fails the Jacobi check"));
            }
            Some(false) => return Err(Fault::Jacobi.into()),
            Some(true) => {
                log::info!("{}: iteration {iteration} passed the Jacobi check", self.task_id)
            }
        }
        self.next_jacobi = Instant::now() + JACOBI_REST * start.elapsed();
        (checkpoint.confirmed, checkpoint.history.errors) = (true, self.history.errors);
        if iteration == self.latest_iteration() {
            self.latest = Some(checkpoint.clone());
        }
        self.save(checkpoint.clone());
        self.confirmed = Some(checkpoint);
        Ok(true)
    }

    fn discard_unconfirmed(&mut self) {
        (self.converting, self.jacobi) = (None, None);
        self.writer.send(CheckpointWriter::discard_unconfirmed);
        self.flush();
    }

    /// Waits until the writer thread has emptied its queue and retried any failed write. False if a
    /// stop request's timeout ends the wait.
    fn flush(&self) -> bool {
        wait(&self.writer.send(CheckpointWriter::retry), || self.stop.is_overdue()).is_some()
    }
}
