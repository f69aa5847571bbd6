//! An engine as the algorithms use it: paced by the clock, watched for faults, and distrusted.

use std::time::{Duration, Instant};

use super::halt::{Fault, Halt, Stop};
use super::{Error, Test};
use crate::bignum::Modular;
use crate::engine::builtin::Builtin;
use crate::engine::{
    Comparison, Engine, MAX_ROUNDOFF, Multiplicand, Needs, Register, Snapshot, Source, Step,
};
use crate::residue::Residue;

/// Overwritten by [`Machine::reset`], [`Machine::load`] and [`Machine::read`], and otherwise free.
pub(super) const SCRATCH: Register = Register(0);
/// Holds 3.
pub(super) const THREE: Multiplicand = Multiplicand(0);
/// Overwritten by [`Machine::multiply`] and [`Machine::raise`], and otherwise free.
pub(super) const FACTOR: Multiplicand = Multiplicand(1);

/// Errors in a row at one place. Every second one brings a longer transform, so two are tried.
const MAX_STREAK: u32 = 6;

pub(super) struct Machine<'a> {
    /// For the operations that need no pacing or checking.
    pub(super) engine: Box<dyn Engine>,
    test: Test,
    needs: Needs,
    source: &'a dyn Source,
    stop: &'a Stop<'a>,
    pace: Pace,
    roundoff: f32,
}

impl<'a> Machine<'a> {
    pub(super) fn open(
        test: Test,
        needs: Needs,
        squarings: u32,
        source: &'a dyn Source,
        stop: &'a Stop<'a>,
    ) -> Result<Self, Error> {
        let engine = source.open(test.exponent(), needs, squarings)?;
        log::info!("{test}: {}", engine.describe());
        Ok(Self { engine, test, needs, source, stop, pace: Pace::new(), roundoff: 0.0 })
    }

    pub(super) fn test(&self) -> Test {
        self.test
    }

    pub(super) fn exponent(&self) -> u32 {
        self.test.exponent()
    }

    /// Moves to a transform longer than `length`, and tells whether one could be had. A job that
    /// fills the device gives `fewer` needs, and its engine then goes before the next one comes.
    pub(super) fn outgrow(&mut self, length: u32, fewer: Option<Needs>) -> Result<bool, Error> {
        let (test, exponent) = (self.test, self.exponent());
        if let Some(needs) = fewer {
            let empty = Builtin::new(exponent, Needs { registers: 0, multiplicands: 0 });
            (self.engine, self.needs) = (Box::new(empty), needs);
        }
        match self.source.open_longer(exponent, self.needs, length) {
            Ok(Some(engine)) => {
                let longer = engine.describe();
                log::warn!("{test}: errors repeated at {length} words; moving to {longer}");
                self.engine = engine;
                return Ok(true);
            }
            Ok(None) => log::warn!("{test}: no transform longer than {length} words can be used"),
            Err(error) => log::warn!("{test}: cannot move to a longer transform: {error}"),
        }
        if fewer.is_some() {
            self.engine = self.source.open(exponent, self.needs, 0)?;
        }
        Ok(false)
    }

    /// Answers so many errors in a row: with fresh tables, and every second time with a longer
    /// transform. Gives the transform length that it left behind, if any.
    pub(super) fn escalate(
        &mut self,
        fault: Fault,
        failures: u32,
        shrink: impl FnOnce() -> Option<Needs>,
    ) -> Result<Option<u32>, Error> {
        if failures == MAX_STREAK {
            return Err(Error::KeepsFailing { failures, last: fault.to_string() });
        }
        if self.stop.is_requested() {
            return Ok(None);
        }
        if let Some(length) = self.engine.length().filter(|_| failures.is_multiple_of(2))
            && self.outgrow(length, shrink())?
        {
            return Ok(Some(length));
        }
        self.engine.settle()?;
        self.engine.reload_tables()?;
        Ok(None)
    }

    /// Does a task that has no checkpoints, from its start again after each fault.
    pub(super) fn insist<T>(
        &mut self,
        mut task: impl FnMut(&mut Self) -> Result<T, Halt>,
    ) -> Result<T, Halt> {
        let mut failures = 0;
        loop {
            self.heed_stop()?;
            self.reset()?;
            let fault = match task(self) {
                Err(Halt::Fault(fault)) => fault,
                outcome => return outcome,
            };
            log::warn!("{}: {fault}; starting this stage again", self.test);
            failures += 1;
            self.escalate(fault, failures, || None).map_err(Halt::Failed)?;
        }
    }

    /// For work that a stop may cut off at once.
    pub(super) fn heed_stop(&self) -> Result<(), Halt> {
        if self.stop.is_requested() { Err(Halt::Stopped) } else { Ok(()) }
    }

    /// Fails if a stop leaves no time for so many steps.
    pub(super) fn require_time_for(&self, steps: u32) -> Result<(), Halt> {
        if self.stop.allows(self.pace.estimate(steps)) { Ok(()) } else { Err(Halt::Stopped) }
    }

    /// Forgets all work so far, with its faults.
    pub(super) fn reset(&mut self) -> Result<(), Halt> {
        self.engine.settle()?;
        (self.pace, self.roundoff) = (Pace::new(), 0.0);
        self.engine.load(SCRATCH, &Residue::from_u64(self.exponent(), 3))?;
        Ok(self.engine.prepare(THREE, SCRATCH)?)
    }

    /// As many steps as can run between two looks at the stop flag.
    pub(super) fn stride(&self) -> u32 {
        if self.pace.warm_up > 0 { 1 } else { self.pace.lap_steps.div_ceil(4) }
    }

    pub(super) fn us_per_step(&self) -> Option<f64> {
        self.pace.seconds_per_step.map(|seconds| seconds * 1e6)
    }

    pub(super) fn roundoff(&self) -> f32 {
        self.roundoff
    }

    /// Applies `count` steps, asking `step` for each by its index. Gives up as soon as it is clear
    /// that a stop leaves no time for them all.
    pub(super) fn square(
        &mut self,
        target: Register,
        count: u32,
        mut step: impl FnMut(u32) -> Step,
    ) -> Result<(), Halt> {
        let mut done = 0;
        while done < count {
            self.require_time_for(count - done)?;
            let batch = self.stride().min(count - done);
            self.square_batch(target, (done..done + batch).map(&mut step))?;
            done += batch;
        }
        Ok(())
    }

    /// Applies from one step to a stride of them. No stop cuts in, so the caller's count stays true.
    pub(super) fn square_batch(
        &mut self,
        target: Register,
        steps: impl IntoIterator<Item = Step>,
    ) -> Result<(), Halt> {
        let steps = Vec::from_iter(steps);
        self.engine.square(target, &steps)?;
        self.count(steps.len() as u32)
    }

    /// Notes that the engine was given so many steps, at least one, and settles after each lap.
    pub(super) fn count(&mut self, steps: u32) -> Result<(), Halt> {
        self.pace.steps += steps;
        self.pace.warm_up = self.pace.warm_up.saturating_sub(steps);
        if self.pace.is_lap_over() {
            self.settle()?;
            self.pace.next_lap();
        }
        Ok(())
    }

    /// target <- target * factor
    pub(super) fn multiply(&mut self, target: Register, factor: Register) -> Result<(), Halt> {
        self.engine.prepare(FACTOR, factor)?;
        Ok(self.engine.multiply(target, FACTOR)?)
    }

    /// target <- target^n
    pub(super) fn raise(&mut self, target: Register, n: u64) -> Result<(), Halt> {
        let Some(mut done) = n.checked_ilog2() else {
            return Ok(self.engine.load(target, &Residue::from_u64(self.exponent(), 1))?);
        };
        self.engine.prepare(FACTOR, target)?;
        for bit in (0..done).rev().filter(|bit| n >> bit & 1 == 1) {
            self.square(target, done - bit, |_| Step::Plain)?;
            self.engine.multiply(target, FACTOR)?;
            done = bit;
        }
        self.square(target, done, |_| Step::Plain)
    }

    /// Fails unless the engine cubes a random number as the host does.
    pub(super) fn check_arithmetic(&mut self, spare: Register) -> Result<(), Halt> {
        let x = Modular::from(&Residue::random(self.exponent(), 1));
        self.load(spare, &x)?;
        self.raise(spare, 3)?;
        let cube = self.read(spare)?;
        self.settle()?;
        if cube.resolve()? == x.squared().times(&x) { Ok(()) } else { Err(Fault::Wrong.into()) }
    }

    /// Waits for the engine, and fails if its work so far is suspect.
    pub(super) fn settle(&mut self) -> Result<(), Halt> {
        let health = self.engine.settle()?;
        if health.faulted {
            return Err(Fault::Reported.into());
        }
        if health.roundoff > MAX_ROUNDOFF || health.roundoff.is_nan() {
            return Err(Fault::Roundoff(health.roundoff).into());
        }
        self.roundoff = self.roundoff.max(health.roundoff);
        Ok(())
    }

    /// Settles, and fails with `fault` unless the registers are equal. They must not be zero.
    pub(super) fn require_equal(
        &mut self,
        left: Register,
        right: Register,
        fault: Fault,
    ) -> Result<(), Halt> {
        let comparison = self.engine.compare(left, right)?;
        self.settle()?;
        match comparison {
            Comparison::Equal => Ok(()),
            Comparison::BothZero => Err(Fault::Zeroed.into()),
            Comparison::Different => Err(fault.into()),
        }
    }

    /// Loads the value and reads it back.
    pub(super) fn load(&mut self, target: Register, value: &Modular) -> Result<(), Halt> {
        self.engine.load(target, &value.to_residue())?;
        let reading = self.read(target)?;
        self.settle()?;
        if reading.resolve()? == *value { Ok(()) } else { Err(Fault::Inconsistent.into()) }
    }

    pub(super) fn read(&mut self, source: Register) -> Result<Reading, Halt> {
        let plain = self.engine.read(source)?;
        self.engine.copy(SCRATCH, source)?;
        self.engine.multiply(SCRATCH, THREE)?;
        Ok(Reading { plain, tripled: self.engine.read(SCRATCH)? })
    }

    /// For a value whose triple has been computed apart from it.
    pub(super) fn read_with_triple(
        &mut self,
        source: Register,
        triple: Register,
    ) -> Result<Reading, Halt> {
        Ok(Reading { plain: self.engine.read(source)?, tripled: self.engine.read(triple)? })
    }
}

/// A register read as both x and 3x. Unlike reading x twice, this exposes a stuck bit on the way
/// out, and an engine that has stopped computing.
pub(super) struct Reading {
    plain: Snapshot,
    tripled: Snapshot,
}

impl Reading {
    /// Takes host time.
    pub(super) fn resolve(self) -> Result<Modular, Fault> {
        let plain = self.plain.into_residue();
        let three = Modular::from_u64(plain.exponent(), 3);
        let value = Modular::from(&plain);
        let is_consistent = value.times(&three).to_residue() == self.tripled.into_residue();
        if is_consistent { Ok(value) } else { Err(Fault::Inconsistent) }
    }

    /// For a value that cannot be zero mod M, such as any power of 3.
    pub(super) fn nonzero(self) -> Result<Modular, Fault> {
        Some(self.resolve()?).filter(|value| !value.is_zero()).ok_or(Fault::Zeroed)
    }
}

/// Measures speed in laps of about a second. Each ends by waiting for the engine, which idles it
/// for a moment, so laps are not made shorter.
struct Pace {
    lap_start: Instant,
    steps: u32,
    lap_steps: u32,
    seconds_per_step: Option<f64>,
    /// Steps still to be taken one at a time. A test's value needs up to 32 squarings to reach its
    /// full size, and until then the built-in engine is far quicker than it will be.
    warm_up: u32,
}

impl Pace {
    const LAP: Duration = Duration::from_secs(1);
    /// Bounds the list of steps in a call.
    const MAX_LAP_STEPS: u32 = 1 << 18;

    fn new() -> Self {
        Self {
            lap_start: Instant::now(),
            steps: 0,
            lap_steps: 1,
            seconds_per_step: None,
            warm_up: 32,
        }
    }

    fn is_lap_over(&self) -> bool {
        self.steps >= self.lap_steps || self.lap_start.elapsed() >= Self::LAP
    }

    /// Laps grow at most fourfold, since a short one is a poor measurement.
    fn next_lap(&mut self) {
        let seconds_per_step = self.lap_start.elapsed().as_secs_f64() / f64::from(self.steps);
        let fitting = (Self::LAP.as_secs_f64() / seconds_per_step) as u32;
        *self = Self {
            lap_steps: fitting.clamp(1, Self::MAX_LAP_STEPS.min(4 * self.lap_steps)),
            seconds_per_step: Some(seconds_per_step),
            warm_up: self.warm_up,
            ..Self::new()
        };
    }

    fn estimate(&self, steps: u32) -> Duration {
        Duration::from_secs_f64(self.seconds_per_step.unwrap_or(0.0) * f64::from(steps))
    }
}
