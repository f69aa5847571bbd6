//! Wraps an engine: batches its work so that a stop request is seen in time, checks its round-off
//! and the values read from it, and after a fault chooses a retry, a longer transform or giving up.

use super::pace::Pace;
use super::{Fault, Interrupt, Result, Stop};
use crate::bignum::Modular;
use crate::engine::builtin::Builtin;
use crate::engine::{
    Comparison, Engine, EngineFactory, MAX_ROUNDOFF, Multiplicand, Needs, Readback, Register, Step,
    Want,
};
use crate::gimps::TaskId;
use crate::residue::Residue;
use crate::work::{Error, incident};

/// `reset`, `load` and `read` overwrite this register. An algorithm may use it between those calls.
pub(crate) const SCRATCH: Register = Register(0);
/// Holds the number 3, which `CheckedEngine::read` multiplies by to verify what it reads.
pub(crate) const THREE: Multiplicand = Multiplicand(0);
/// `multiply` and `raise` overwrite this multiplicand. An algorithm may use it between those calls.
pub(crate) const FACTOR: Multiplicand = Multiplicand(1);

/// The run fails after this many consecutive faults in the same range of iterations. The second and
/// the fourth each move it to a longer transform (FFT).
const MAX_STREAK: u32 = 6;

pub(crate) struct CheckedEngine<'a> {
    /// The wrapped engine, for operations that need no batching or checking.
    pub(crate) raw: Box<dyn Engine>,
    task_id: TaskId,
    needs: Needs,
    engines: &'a dyn EngineFactory,
    stop: &'a Stop<'a>,
    pace: Pace,
    roundoff: f32,
}

impl<'a> CheckedEngine<'a> {
    pub(crate) fn open(
        task_id: TaskId,
        needs: Needs,
        squarings: u32,
        engines: &'a dyn EngineFactory,
        stop: &'a Stop<'a>,
    ) -> Result<Self, Error> {
        let engine = engines.open(task_id.exponent, needs, Want::BestFor(squarings))?;
        log::info!("{task_id}: {}", engine.describe());
        Ok(Self { raw: engine, task_id, needs, engines, stop, pace: Pace::new(), roundoff: 0.0 })
    }

    pub(crate) fn task_id(&self) -> TaskId {
        self.task_id
    }

    pub(crate) fn exponent(&self) -> u32 {
        self.task_id.exponent
    }

    /// Moves to a transform longer than `length`, and returns whether that succeeded. `fewer` is
    /// the reduced needs of an algorithm that was filling the device's memory. If it is given, the
    /// old engine is dropped before the new one opens.
    pub(super) fn outgrow(&mut self, length: u32, fewer: Option<Needs>) -> Result<bool, Error> {
        let (task_id, exponent) = (self.task_id, self.exponent());
        if let Some(needs) = fewer {
            let empty = Builtin::new(exponent, Needs { registers: 0, multiplicands: 0 });
            (self.raw, self.needs) = (Box::new(empty), needs);
        }
        match self.engines.open(exponent, self.needs, Want::LongerThan(length)) {
            Ok(engine) => {
                let longer = engine.describe();
                log::warn!("{task_id}: errors repeated at {length} words; moving to {longer}");
                self.raw = engine;
                return Ok(true);
            }
            Err(crate::engine::Error::Unsupported(_)) => {
                log::warn!("{task_id}: no transform longer than {length} words can be used")
            }
            Err(error) => log::warn!("{task_id}: cannot move to a longer transform: {error}"),
        }
        if fewer.is_some() {
            self.raw = self.engines.open(exponent, self.needs, Want::BestFor(0))?;
        }
        Ok(false)
    }

    /// Responds to `fault`, the last of `failures` consecutive faults. If `failures` is even, it
    /// moves to a longer transform and returns the old length. If it is odd or that move fails, it
    /// reloads the engine's tables. Gives up at [`MAX_STREAK`].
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
        if let Some(length) = self.raw.length().filter(|_| failures.is_multiple_of(2))
            && self.outgrow(length, shrink())?
        {
            return Ok(Some(length));
        }
        self.raw.settle()?;
        self.raw.reload_tables()?;
        Ok(None)
    }

    /// Runs `work`, which has no checkpoints, and restarts it from the beginning after each fault.
    pub(crate) fn retry<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let mut failures = 0;
        loop {
            self.check_stop()?;
            self.reset()?;
            let fault = match work(self) {
                Err(Interrupt::Fault(fault)) => fault,
                outcome => return outcome,
            };
            log::warn!("{}: {fault}; starting this stage again", self.task_id);
            incident::error_caught(self.task_id, fault);
            failures += 1;
            self.escalate(fault, failures, || None).map_err(Interrupt::Failed)?;
        }
    }

    /// Fails at once if a stop is requested. For work that has nothing to save before stopping.
    pub(crate) fn check_stop(&self) -> Result<()> {
        if self.stop.is_requested() { Err(Interrupt::Stopped) } else { Ok(()) }
    }

    /// Fails if a stop is requested and `steps` more squarings would overrun its timeout.
    pub(crate) fn require_time_for(&self, steps: u32) -> Result<()> {
        if self.stop.allows(self.pace.estimate(steps)) { Ok(()) } else { Err(Interrupt::Stopped) }
    }

    /// Clears pending faults and the measured speed and round-off, and loads [`THREE`].
    pub(super) fn reset(&mut self) -> Result<()> {
        self.raw.settle()?;
        (self.pace, self.roundoff) = (Pace::new(), 0.0);
        self.raw.load(SCRATCH, &Residue::from_u64(self.exponent(), 3))?;
        Ok(self.raw.prepare(THREE, SCRATCH)?)
    }

    /// The most squarings to run before looking for a stop request again.
    pub(crate) fn stride(&self) -> u32 {
        self.pace.stride()
    }

    pub(crate) fn us_per_step(&self) -> Option<f64> {
        self.pace.seconds_per_step.map(|seconds| seconds * 1e6)
    }

    pub(crate) fn roundoff(&self) -> f32 {
        self.roundoff
    }

    /// Squares `target` `count` times, with `step(i)` as the kind of the i-th squaring. Fails as
    /// soon as it is clear that a stop request leaves no time for them all.
    pub(crate) fn square(
        &mut self,
        target: Register,
        count: u32,
        mut step: impl FnMut(u32) -> Step,
    ) -> Result<()> {
        let mut done = 0;
        while done < count {
            self.require_time_for(count - done)?;
            let batch = self.stride().min(count - done);
            self.square_batch(target, (done..done + batch).map(&mut step))?;
            done += batch;
        }
        Ok(())
    }

    /// Applies from 1 to [`Self::stride`] steps. A stop request never interrupts the batch, so the
    /// caller's iteration count stays exact.
    pub(crate) fn square_batch(
        &mut self,
        target: Register,
        steps: impl IntoIterator<Item = Step>,
    ) -> Result<()> {
        let steps = Vec::from_iter(steps);
        self.raw.square(target, &steps)?;
        self.count(steps.len() as u32)
    }

    /// Records that `steps` steps (at least one) were queued on `raw`. About once a second, it lets
    /// the engine finish its queue, and then checks for faults and measures the speed.
    pub(crate) fn count(&mut self, steps: u32) -> Result<()> {
        if self.pace.count(steps) {
            self.settle()?;
            self.pace.next_lap();
        }
        Ok(())
    }

    /// target <- target * factor
    pub(crate) fn multiply(&mut self, target: Register, factor: Register) -> Result<()> {
        self.raw.prepare(FACTOR, factor)?;
        Ok(self.raw.multiply(target, FACTOR)?)
    }

    /// target <- target^n
    pub(crate) fn raise(&mut self, target: Register, n: u64) -> Result<()> {
        let Some(mut done) = n.checked_ilog2() else {
            return Ok(self.raw.load(target, &Residue::from_u64(self.exponent(), 1))?);
        };
        self.raw.prepare(FACTOR, target)?;
        for bit in (0..done).rev().filter(|bit| n >> bit & 1 == 1) {
            self.square(target, done - bit, |_| Step::Plain)?;
            self.raw.multiply(target, FACTOR)?;
            done = bit;
        }
        self.square(target, done, |_| Step::Plain)
    }

    /// Fails unless the engine cubes a random number as the host does.
    pub(crate) fn check_arithmetic(&mut self, spare: Register) -> Result<()> {
        let x = Modular::from(&Residue::random(self.exponent(), 1));
        self.load(spare, &x)?;
        self.raise(spare, 3)?;
        let cube = self.read(spare)?;
        self.settle()?;
        if cube.resolve()? == x.squared().times(&x) { Ok(()) } else { Err(Fault::Wrong.into()) }
    }

    /// Waits for the queued work, and fails if the engine reports a fault or too much round-off.
    pub(crate) fn settle(&mut self) -> Result<()> {
        let health = self.raw.settle()?;
        if health.faulted {
            return Err(Fault::Reported.into());
        }
        if health.roundoff > MAX_ROUNDOFF || health.roundoff.is_nan() {
            return Err(Fault::Roundoff(health.roundoff).into());
        }
        self.roundoff = self.roundoff.max(health.roundoff);
        Ok(())
    }

    /// Waits for the engine, and fails with `fault` unless the registers are equal. Two zeros fail
    /// too, since zeroed memory would otherwise pass any check.
    pub(crate) fn require_equal(
        &mut self,
        left: Register,
        right: Register,
        fault: Fault,
    ) -> Result<()> {
        let comparison = self.raw.compare(left, right)?;
        self.settle()?;
        match comparison {
            Comparison::Equal => Ok(()),
            Comparison::BothZero => Err(Fault::Zeroed.into()),
            Comparison::Different => Err(fault.into()),
        }
    }

    /// Loads `value` into `target`, and fails unless it reads back unchanged.
    pub(crate) fn load(&mut self, target: Register, value: &Modular) -> Result<()> {
        self.raw.load(target, &value.to_residue())?;
        let reading = self.read(target)?;
        self.settle()?;
        if reading.resolve()? == *value { Ok(()) } else { Err(Fault::Inconsistent.into()) }
    }

    pub(crate) fn read(&mut self, source: Register) -> Result<Reading> {
        let plain = self.raw.read(source)?;
        self.raw.copy(SCRATCH, source)?;
        self.raw.multiply(SCRATCH, THREE)?;
        Ok(Reading { plain, tripled: self.raw.read(SCRATCH)? })
    }
}

/// A register's value x, read together with 3x as the engine computes it. Unlike reading x twice,
/// this exposes a stuck bit in the transfer to the host, and an engine that has stopped computing.
pub(crate) struct Reading {
    pub(crate) plain: Readback,
    pub(crate) tripled: Readback,
}

impl Reading {
    /// Returns x, or fails if `tripled` is not 3x. The conversion is slow work for the CPU.
    pub(crate) fn resolve(self) -> Result<Modular, Fault> {
        let plain = self.plain.into_residue();
        let three = Modular::from_u64(plain.exponent(), 3);
        let value = Modular::from(&plain);
        let is_consistent = value.times(&three).to_residue() == self.tripled.into_residue();
        if is_consistent { Ok(value) } else { Err(Fault::Inconsistent) }
    }

    /// Like `resolve`, but also fails on zero. For values that are never zero, such as powers of 3.
    pub(crate) fn nonzero(self) -> Result<Modular, Fault> {
        Some(self.resolve()?).filter(|value| !value.is_zero()).ok_or(Fault::Zeroed)
    }
}
