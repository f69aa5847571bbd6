//! The loop behind every work type: advance, check, save, report, stop, roll back.

mod algorithm;
mod background;
mod checked_engine;
pub(super) mod checkpointer;
mod context;
mod fault;
mod pace;
mod schedule;
mod stop;
mod stopwatch;

use std::time::{Duration, Instant};

pub(super) use self::algorithm::{Algorithm, Capture, JacobiCheck, block_length, doubled};
pub(super) use self::background::{spawn, wait};
pub(super) use self::checked_engine::{CheckedEngine, FACTOR, Reading, SCRATCH, THREE};
use self::checkpointer::Checkpointer;
pub(super) use self::context::RunContext;
pub(super) use self::fault::{Fault, Interrupt, Result};
use self::schedule::{Schedule, Streak};
pub(crate) use self::stop::Stop;
use self::stopwatch::Stopwatch;
use super::{Error, Interim, Outcome, Progress, incident};
use crate::gimps::{TaskId, TaskResult};
use crate::store::CheckpointDir;

/// A run that ends at `Options::stop_at_iteration` reports no result, so it waits only this long
/// for its last Jacobi check.
const INTERIM_JACOBI_WAIT: Duration = Duration::from_secs(3);

/// Runs the algorithm to `context.goal`. Also returns the engine, for later work such as a proof.
pub(super) fn run<'a, A: Algorithm>(
    algorithm: &mut A,
    context: RunContext<'a>,
) -> Result<(Outcome<A::Output>, CheckedEngine<'a>), Error> {
    let RunContext { task_lock, goal, options, engines, stop, .. } = context;
    let (task_id, opened_at) = (task_lock.task_id(), Instant::now());
    let (extension, resumable) = algorithm.resumes_from();
    let checkpoints = CheckpointDir::open(task_lock.folder(), task_id.exponent, extension)?;
    let checkpointer = Checkpointer::open(task_id, checkpoints, resumable, A::JACOBI_CHECK, stop)?;
    let steps_left = goal - checkpointer.latest_iteration();
    let engine = CheckedEngine::open(task_id, algorithm.needs(), steps_left, engines, stop)?;
    let schedule = Schedule::new(options.checkpoint_every, block_length(task_id.exponent), goal);
    let mut run = Runner {
        algorithm,
        task_id,
        context,
        engine,
        checkpointer,
        schedule,
        streak: Streak::default(),
        unchecked_at: None,
        opened_at,
        stopwatch: None,
    };

    if let Some(outgrown) = run.checkpointer.history.outgrown_length
        && run.engine.raw.length().is_some_and(|length| length <= outgrown)
    {
        run.engine.outgrow(outgrown, run.algorithm.shrink())?;
    }
    let outcome = run.run_with_recovery();
    // Save before the engine is dropped: releasing a device that has failed can hang.
    run.checkpointer.close();
    if let Some(stopwatch) = &run.stopwatch {
        log::info!("{task_id}: {stopwatch}");
    }
    Ok((outcome?, run.engine))
}

struct Runner<'a, 'r, A> {
    algorithm: &'r mut A,
    task_id: TaskId,
    context: RunContext<'a>,
    engine: CheckedEngine<'a>,
    checkpointer: Checkpointer<'a>,
    schedule: Schedule,
    streak: Streak,
    /// Set when the run resumed from a state saved without an error check: that state's iteration.
    /// Cleared once a check passes or the run rolls back.
    unchecked_at: Option<u32>,
    opened_at: Instant,
    /// `None` until the run's starting state has been loaded into the engine.
    stopwatch: Option<Stopwatch>,
}

impl<A: Algorithm> Runner<'_, '_, A> {
    fn run_with_recovery(&mut self) -> Result<Outcome<A::Output>, Error> {
        while !self.context.stop.is_requested() {
            match self.attempt() {
                Ok(outcome) => return Ok(outcome),
                Err(Interrupt::Fault(fault)) => self.recover(fault)?,
                Err(Interrupt::BadCheckpoint(why)) => {
                    self.stopwatch = None;
                    self.checkpointer.reject_resumed(why)?;
                }
                Err(Interrupt::Stopped) => break,
                Err(Interrupt::Failed(error)) => return Err(error),
            }
        }
        Ok(Outcome::Stopped)
    }

    /// Runs from the latest saved state to the goal, or to the first [`Interrupt`].
    fn attempt(&mut self) -> Result<Outcome<A::Output>> {
        self.restore()?;
        let outcome = self.advance_to_goal();
        if matches!(outcome, Err(Interrupt::Stopped))
            && self.schedule.has_unchecked_work(self.algorithm.iteration())
            && let Some(capture) = self.algorithm.suspend(&mut self.engine)?
        {
            self.checkpointer.save_unchecked(capture)?;
        }
        outcome
    }

    fn restore(&mut self) -> Result<()> {
        self.engine.reset()?;
        let mut unchecked = self.checkpointer.unchecked.take();
        self.unchecked_at = unchecked.as_ref().map(|(from, _)| from.iteration);
        if let Some((from, _)) = &unchecked
            && !self.algorithm.restore_unchecked(&mut self.engine, from)?
        {
            (unchecked, self.unchecked_at) = (None, None);
        }
        if unchecked.is_none() {
            self.algorithm.restore(&mut self.engine, self.checkpointer.latest())?;
        }
        self.checkpointer.restart_clock(unchecked.map(|(_, history)| history));
        self.schedule.start_at(self.checkpointer.latest_iteration());
        let first = self.algorithm.iteration();
        self.stopwatch.get_or_insert_with(|| {
            let seconds = self.opened_at.elapsed().as_secs_f64();
            log::info!("{}: starting at iteration {first}, after {seconds:.2} s", self.task_id);
            Stopwatch::start(first)
        });
        Ok(())
    }

    fn advance_to_goal(&mut self) -> Result<Outcome<A::Output>> {
        loop {
            self.checkpointer.poll()?;
            self.report();
            if self.algorithm.is_near_goal() {
                return self.finish();
            }
            let is_stopping = self.context.stop.is_requested();
            let iteration = self.algorithm.iteration();
            let is_due = self.unchecked_at.is_some()
                || self.schedule.is_due(iteration, self.checkpointer.is_behind());
            if (is_due || is_stopping) && self.schedule.has_unchecked_work(iteration) {
                let capture = self.algorithm.check(&mut self.engine)?;
                self.checkpointer.submit(capture)?;
                self.unchecked_at = None;
                self.schedule.passed(self.algorithm.iteration());
                self.mark(self.algorithm.iteration());
            } else if is_stopping {
                return Err(Interrupt::Stopped);
            } else {
                let limit = self.schedule.iterations_left(iteration).min(self.engine.stride());
                self.algorithm.advance(&mut self.engine, limit)?;
            }
        }
    }

    fn finish(&mut self) -> Result<Outcome<A::Output>> {
        let RunContext { goal, stop, .. } = self.context;
        let (state, residue) = self.algorithm.finish(&mut self.engine)?;
        self.mark(goal);
        let (is_interim, start) = (goal < self.context.task.iterations(), Instant::now());
        let give_up = || stop.is_requested() || is_interim && start.elapsed() > INTERIM_JACOBI_WAIT;
        let is_confirmed = self.checkpointer.conclude(state, give_up)?;
        if is_confirmed {
            self.mark(goal);
        }
        self.report();
        if is_interim {
            if !is_confirmed {
                log::info!("{}: the Jacobi check is left until the test resumes", self.task_id);
            }
            let res64 = residue.to_residue().res64();
            return Ok(Outcome::Reached(Interim { iteration: goal, res64 }));
        }
        if !is_confirmed {
            return Err(Interrupt::Stopped);
        }
        let finding = self.algorithm.conclude(&mut self.engine, residue)?;
        let (errors, length) = (self.checkpointer.history.errors, self.engine.raw.length());
        Ok(Outcome::Finished(TaskResult { finding, errors, length }))
    }

    fn recover(&mut self, fault: Fault) -> Result<(), Error> {
        self.checkpointer.roll_back(fault, self.unchecked_at.is_some());
        let good = self.checkpointer.latest_iteration();
        let reached = self.algorithm.iteration().max(self.unchecked_at.take().unwrap_or(0));
        log::warn!("{}: {fault} by iteration {reached}; going back to {good}", self.task_id);
        incident::error_caught(self.task_id, format_args!("{fault} by iteration {reached}"));
        self.schedule.failed();
        self.mark(good);
        let failures = self.streak.extend(good..reached, fault);
        self.streak.count(&mut self.checkpointer.history.errors);
        if let Some(outgrown) = self.engine.escalate(fault, failures, || self.algorithm.shrink())? {
            self.checkpointer.history.outgrown_length = Some(outgrown);
        }
        Ok(())
    }

    fn mark(&mut self, checked: u32) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.mark(checked);
        }
    }

    fn report(&mut self) {
        let state = self.checkpointer.latest().map(|latest| &latest.state);
        let steps = f64::from(self.algorithm.steps_per_iteration());
        (self.context.observer)(&Progress {
            stage: A::STAGE,
            iteration: self.algorithm.iteration().min(self.context.goal),
            total: self.context.goal,
            full_total: self.context.goal.max(self.context.task.iterations()),
            us_per_iteration: self.engine.us_per_step().map(|us| us * steps),
            checked: state.map(|at| Interim { iteration: at.iteration, res64: at.res64() }),
            roundoff: self.engine.roundoff(),
            errors: self.checkpointer.history.errors,
            proof_power: self.algorithm.proof_power(),
        });
    }
}
