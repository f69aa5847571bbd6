//! The loop behind every work type: advance, check, save, report, stop, roll back.

use std::time::{Duration, Instant};

use super::halt::{Fault, Halt, Stop};
use super::job::{Conclusion, Job, block_length};
use super::ledger::Ledger;
use super::machine::Machine;
use super::schedule::{Schedule, Streak};
use super::stopwatch::Stopwatch;
use super::{Claim, Error, Interim, Outcome, Progress, Test, Verdict};
use crate::engine::Source;
use crate::store::shelf::Shelf;

/// An interim residue is no result, so it is not worth idling through a long audit for it.
const INTERIM_AUDIT_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub(super) struct Setting<'a> {
    pub(super) claim: &'a Claim,
    /// The iteration at which the run ends.
    pub(super) goal: u32,
    pub(super) checkpoint_every: Duration,
    pub(super) source: &'a dyn Source,
    pub(super) stop: &'a Stop<'a>,
}

/// Also gives the machine, for any work that follows the chain.
pub(super) fn run<'a, J: Job>(
    job: &mut J,
    setting: Setting<'a>,
    observer: &mut dyn FnMut(&Progress),
) -> Result<(Outcome, Machine<'a>), Error> {
    let Setting { claim, source, stop, .. } = setting;
    let (test, opened_at) = (claim.test(), Instant::now());
    let shelf = Shelf::open(claim.folder(), test.exponent(), job.extension())?;
    let ledger = Ledger::open(test, shelf, job.resumable(), J::AUDIT, stop)?;
    let steps_left = setting.goal - ledger.latest_iteration();
    let machine = Machine::open(test, job.needs(), steps_left, source, stop)?;
    let schedule =
        Schedule::new(setting.checkpoint_every, block_length(test.exponent()), setting.goal);
    let mut run = LongRun {
        job,
        test,
        setting,
        machine,
        ledger,
        schedule,
        streak: Streak::default(),
        unchecked_at: None,
        opened_at,
        stopwatch: None,
        observer,
    };

    if let (Some(length), Some(outgrown)) =
        (run.machine.engine.length(), run.ledger.outgrown_length)
        && length <= outgrown
    {
        run.machine.outgrow(outgrown, run.job.shrink())?;
    }
    let outcome = run.persevere();
    // Before the engine is dropped: releasing a device that has failed can hang.
    run.ledger.close();
    if let Some(stopwatch) = &run.stopwatch {
        log::info!("{test}: {stopwatch}");
    }
    Ok((outcome?, run.machine))
}

struct LongRun<'a, 'r, J> {
    job: &'r mut J,
    test: Test,
    setting: Setting<'a>,
    machine: Machine<'a>,
    ledger: Ledger<'a>,
    schedule: Schedule,
    streak: Streak,
    /// The iteration of the unchecked state that the engine set out from, if it did.
    unchecked_at: Option<u32>,
    opened_at: Instant,
    /// `None` until there is a state to set out from.
    stopwatch: Option<Stopwatch>,
    observer: &'r mut dyn FnMut(&Progress),
}

impl<J: Job> LongRun<'_, '_, J> {
    fn persevere(&mut self) -> Result<Outcome, Error> {
        while !self.setting.stop.is_requested() {
            match self.attempt() {
                Ok(outcome) => return Ok(outcome),
                Err(Halt::Fault(fault)) => self.recover(fault)?,
                Err(Halt::BadCheckpoint(why)) => {
                    self.stopwatch = None;
                    self.ledger.disown(why)?;
                }
                Err(Halt::Stopped) => break,
                Err(Halt::Failed(error)) => return Err(error),
            }
        }
        Ok(Outcome::Stopped)
    }

    /// Runs from the latest saved state to the goal, or to the first thing in the way.
    fn attempt(&mut self) -> Result<Outcome, Halt> {
        self.restore()?;
        let outcome = self.advance_to_goal();
        if matches!(outcome, Err(Halt::Stopped))
            && self.schedule.has_unchecked_work(self.job.iteration())
            && let Some(capture) = self.job.suspend(&mut self.machine)?
        {
            self.ledger.save_unchecked(capture)?;
        }
        outcome
    }

    fn restore(&mut self) -> Result<(), Halt> {
        self.machine.reset()?;
        let mut unchecked = self.ledger.take_unchecked();
        self.unchecked_at = unchecked.as_ref().map(|from| from.state.iteration);
        if let Some(from) = &unchecked
            && !self.job.restore_unchecked(&mut self.machine, &from.state)?
        {
            (unchecked, self.unchecked_at) = (None, None);
        }
        if unchecked.is_none() {
            self.job.restore(&mut self.machine, self.ledger.latest())?;
        }
        self.ledger.restart_clock(unchecked.as_ref());
        self.schedule.start_at(self.ledger.latest_iteration());
        let first = self.job.iteration();
        self.stopwatch.get_or_insert_with(|| {
            let seconds = self.opened_at.elapsed().as_secs_f64();
            log::info!("{}: starting at iteration {first}, after {seconds:.2} s", self.test);
            Stopwatch::start(first)
        });
        Ok(())
    }

    fn advance_to_goal(&mut self) -> Result<Outcome, Halt> {
        loop {
            self.ledger.poll()?;
            self.report();
            if self.job.is_near_goal() {
                return self.finish();
            }
            let is_stopping = self.setting.stop.is_requested();
            let iteration = self.job.iteration();
            let is_due = self.unchecked_at.is_some()
                || self.schedule.is_due(iteration, self.ledger.is_behind());
            if (is_due || is_stopping) && self.schedule.has_unchecked_work(iteration) {
                let capture = self.job.check(&mut self.machine)?;
                self.ledger.submit(capture)?;
                self.unchecked_at = None;
                self.schedule.passed(self.job.iteration());
                self.mark(self.job.iteration());
            } else if is_stopping {
                return Err(Halt::Stopped);
            } else {
                let limit = self.schedule.iterations_left(iteration).min(self.machine.stride());
                self.job.advance(&mut self.machine, limit)?;
            }
        }
    }

    fn finish(&mut self) -> Result<Outcome, Halt> {
        let Setting { goal, stop, .. } = self.setting;
        let (state, residue) = self.job.finish(&mut self.machine)?;
        self.mark(goal);
        let (is_interim, start) = (goal < self.test.iterations(), Instant::now());
        let give_up = || stop.is_requested() || is_interim && start.elapsed() > INTERIM_AUDIT_WAIT;
        let is_confirmed = self.ledger.conclude(state, give_up)?;
        if is_confirmed {
            self.mark(goal);
        }
        self.report();
        if is_interim {
            if !is_confirmed {
                log::info!("{}: the Jacobi check is left until the test resumes", self.test);
            }
            let res64 = residue.to_residue().res64();
            return Ok(Outcome::Reached(Interim { iteration: goal, res64 }));
        }
        if !is_confirmed {
            return Err(Halt::Stopped);
        }
        let Conclusion { is_prime, residue, shift, cert_hash } =
            self.job.conclude(&mut self.machine, residue)?;
        let (errors, length) = (self.ledger.errors, self.machine.engine.length());
        let residue = residue.to_residue();
        Ok(Outcome::Finished(Verdict {
            is_prime,
            residue,
            shift,
            errors,
            length,
            proof: None,
            cert_hash,
        }))
    }

    fn recover(&mut self, fault: Fault) -> Result<(), Error> {
        self.ledger.roll_back(fault);
        let good = self.ledger.latest_iteration();
        let reached = self.job.iteration().max(self.unchecked_at.unwrap_or(0));
        log::warn!("{}: {fault} by iteration {reached}; going back to {good}", self.test);
        self.schedule.failed();
        self.mark(good);
        if self.unchecked_at.take().is_some() {
            self.ledger.discard_unchecked();
        }
        let failures = self.streak.extend(good..reached, fault);
        self.streak.count(&mut self.ledger.errors);
        if let Some(outgrown) = self.machine.escalate(fault, failures, || self.job.shrink())? {
            self.ledger.outgrown_length = Some(outgrown);
        }
        Ok(())
    }

    fn mark(&mut self, checked: u32) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.mark(checked);
        }
    }

    fn report(&mut self) {
        let state = self.ledger.latest().map(|latest| &latest.state);
        let steps = f64::from(self.job.steps_per_iteration());
        (self.observer)(&Progress {
            stage: J::STAGE,
            iteration: self.job.iteration().min(self.setting.goal),
            total: self.setting.goal,
            us_per_iteration: self.machine.us_per_step().map(|us| us * steps),
            checked: state.map(|at| Interim { iteration: at.iteration, res64: at.res64() }),
            roundoff: self.machine.roundoff(),
            errors: self.ledger.errors,
        });
    }
}
