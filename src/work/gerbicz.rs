//! Repeated squaring with the Gerbicz error check, for PRP tests and certifications (CERT).
//!
//! From a start value x(0), iteration k holds x(k) = x(0)^(2^k). The iterations form blocks of
//! length L. At each multiple k of L, the product C(k) = x(0) x(L) ... x(k - L) satisfies
//! x(0) C(k)^(2^L) = C(k) x(k). An error anywhere before k breaks that equation.

use std::iter;
use std::ops::RangeInclusive;

use super::proof::{self, Prover, ResidueWriter};
use super::runner::{
    Algorithm, Capture, CheckedEngine, FACTOR, Fault, Interrupt, Reading, Result, SCRATCH, THREE,
    block_length,
};
use crate::bignum::Modular;
use crate::engine::{Multiplicand, Needs, Register, Step};
use crate::gimps::proof::BASE;
use crate::gimps::{Finding, WorkType};
use crate::residue::Residue;
use crate::store::{Checkpoint, Extension, Form, State, Unchecked, UncheckedForm};

pub(super) const X: Register = Register(1);
pub(super) const C: Register = Register(2);
const NEXT_C: Register = Register(3);

/// Holds the start value x(0). A PRP test, which starts from 3, uses [`THREE`] instead.
pub(super) const START: Multiplicand = Multiplicand(2);

/// Completes a Gerbicz check, once [`SCRATCH`] holds the power of C: fails unless `start` times
/// [`SCRATCH`] equals [`C`] times [`X`].
pub(super) fn end_check(engine: &mut CheckedEngine, start: Multiplicand) -> Result<()> {
    engine.raw.multiply(SCRATCH, start)?;
    engine.raw.copy(NEXT_C, X)?;
    engine.multiply(NEXT_C, C)?;
    engine.require_equal(SCRATCH, NEXT_C, Fault::Gerbicz)
}

/// The start value x(0).
pub(super) enum Start<'a> {
    /// A PRP test starts from 3. The [`Prover`] receives the residues that the test's proof needs.
    Three(&'a Prover<'a>),
    /// A certification's start value and its hash. Checkpoints record the hash, so that none is
    /// resumed with another start value.
    Given(Residue, u64),
}

/// Turns the residue after the last squaring into the task's finding, such as "prime".
type Conclude<'a> = &'a mut dyn FnMut(&mut CheckedEngine, Modular) -> Result<Finding>;

pub(super) struct Chain<'a> {
    start: Start<'a>,
    conclude: Conclude<'a>,
    pub(super) residue_writer: Option<ResidueWriter>,
    exponent: u32,
    goal: u32,
    block: u32,
    iteration: u32,
    /// x and C as read at the start of the last block. They are held while `finish` squares on, and
    /// then saved: as the last checkpoint, or unchecked if a stop request interrupts `finish`.
    last_block: Option<[Reading; 2]>,
}

impl Start<'_> {
    /// Loads the start value into the register `target`, and makes [`Self::multiplicand`] hold it.
    fn load(&self, engine: &mut CheckedEngine, target: Register) -> Result<()> {
        let Self::Given(value, _) = self else {
            return Ok(engine.raw.load(target, &Residue::from_u64(engine.exponent(), BASE))?);
        };
        // `engine.load` reads the value back, since the Gerbicz check cannot detect a wrong start.
        engine.load(target, &value.into())?;
        Ok(engine.raw.prepare(START, target)?)
    }

    fn multiplicand(&self) -> Multiplicand {
        if self.digest().is_some() { START } else { THREE }
    }

    fn digest(&self) -> Option<u64> {
        if let Self::Given(_, digest) = *self { Some(digest) } else { None }
    }
}

impl<'a> Chain<'a> {
    pub(super) fn new(start: Start<'a>, exponent: u32, goal: u32, conclude: Conclude<'a>) -> Self {
        let (residue_writer, iteration, last_block) = Default::default();
        Self { start, conclude, residue_writer, exponent, goal, block: 1, iteration, last_block }
    }

    /// The block length for a run from iteration 0. A run shorter than the usual block is one block
    /// of its own length, which is cheaper to check and leaves a checkpoint at the goal.
    fn first_block(&self) -> u32 {
        block_length(self.exponent).min(self.goal)
    }

    fn last_block_start(&self) -> u32 {
        self.goal - self.goal % self.block
    }

    fn start_residue_writer(&mut self) {
        if let (None, Start::Three(prover)) = (&self.residue_writer, &self.start) {
            self.residue_writer = prover.residue_writer(self.iteration);
        }
    }

    fn begin(&mut self, engine: &mut CheckedEngine) -> Result<()> {
        (self.iteration, self.block) = (0, self.first_block());
        self.start.load(engine, X)?;
        Ok(engine.raw.load(C, &Residue::from_u64(self.exponent, 1))?)
    }

    fn resume(&mut self, engine: &mut CheckedEngine, from: &Checkpoint) -> Result<()> {
        let Checkpoint { state, confirmed, .. } = from;
        let Form::Gerbicz { block, res64, start } = state.form else {
            unreachable!("the extension fixes the form")
        };
        if start != self.start.digest() {
            return Err(Interrupt::BadCheckpoint("it comes from another start value"));
        }
        (self.iteration, self.block) = (state.iteration, block);
        let rebuilt = self.rebuild(engine, &state.residue)?;
        if rebuilt == res64 {
            Ok(())
        } else if !confirmed && self.rebuild(engine, &state.residue)? == rebuilt {
            Err(Interrupt::BadCheckpoint("its residue does not lead to the res64 in its header"))
        } else {
            Err(Fault::Gerbicz.into())
        }
    }

    /// Recomputes x from a checkpoint's `product` C, as x = x(0) C^(2^L - 1), and returns the low
    /// 64 bits of x. It builds C^(2^n - 1) from n = 1 up to n = L, following the bits of L.
    fn rebuild(&self, engine: &mut CheckedEngine, product: &Residue) -> Result<u64> {
        self.start.load(engine, X)?;
        engine.raw.load(C, product)?;
        engine.raw.copy(X, C)?;
        for bit in (0..self.block.ilog2()).rev() {
            engine.raw.prepare(FACTOR, X)?;
            engine.square(X, self.block >> (bit + 1), |_| Step::Plain)?;
            engine.raw.multiply(X, FACTOR)?;
            if self.block >> bit & 1 == 1 {
                engine.square(X, 1, |_| Step::Plain)?;
                engine.multiply(X, C)?;
            }
        }
        engine.raw.multiply(X, self.start.multiplicand())?;
        let x = engine.read(X)?;
        engine.settle()?;
        Ok(x.nonzero()?.to_residue().res64())
    }

    /// Squares up to `iteration`. Fails as soon as a stop request leaves too little time for the
    /// remaining squarings and the Gerbicz check after them.
    fn advance_to(&mut self, engine: &mut CheckedEngine, iteration: u32) -> Result<()> {
        while self.iteration < iteration {
            let left = iteration - self.iteration;
            engine.require_time_for(left + self.block)?;
            self.advance(engine, left.min(engine.stride()))?;
        }
        engine.require_time_for(self.block)
    }

    /// Returns a closure that builds the checkpoint from x and C as they were read at `iteration`.
    fn capture(
        &self,
        engine: &CheckedEngine,
        iteration: u32,
        [x, product]: [Reading; 2],
    ) -> Result<Capture> {
        if let Some(writer) = &self.residue_writer {
            writer.commit_if_apart(|| engine.check_stop().is_err())?;
        }
        let (block, start) = (self.block, self.start.digest());
        Ok(self.after_residues(Box::new(move || {
            let form = Form::Gerbicz { block, res64: x.nonzero()?.to_residue().res64(), start };
            Ok(State { iteration, residue: product.nonzero()?.to_residue().into(), form })
        })))
    }

    /// The Gerbicz check, x(0) C^(2^L) = C x. The caller must read x and C from the engine first,
    /// so that the check covers what was read.
    fn verify(&self, engine: &mut CheckedEngine) -> Result<()> {
        engine.raw.copy(SCRATCH, C)?;
        engine.square(SCRATCH, self.block, |_| Step::Plain)?;
        end_check(engine, self.start.multiplicand())
    }

    /// Marks the proof residues so far as checked, and makes `capture` wait for their write, so
    /// that no saved state reaches the disk before the residues of earlier iterations.
    fn after_residues<S: 'static>(&self, capture: Capture<S>) -> Capture<S> {
        let committed = self.residue_writer.as_ref().map(ResidueWriter::commit);
        Box::new(move || {
            let state = capture()?;
            committed.map_or(Ok(()), |wait| wait()).map(|()| state)
        })
    }
}

impl Algorithm for Chain<'_> {
    type Output = Finding;

    /// A PRP test asks for the device memory that its proof needs, which also suffices for the
    /// test. A certification (a start value with a digest) needs one more multiplicand: [`START`].
    fn needs(&self) -> Needs {
        self.start.digest().map_or(proof::NEEDS, |_| Needs { registers: 4, multiplicands: 3 })
    }

    /// A checkpoint from before the end of this run's first block is ignored. It comes from a run
    /// with a shorter block, which would slow this one, and its work is cheap to redo.
    fn resumes_from(&self) -> (Extension, RangeInclusive<u32>) {
        let work_type = self.start.digest().map_or(WorkType::Prp, |_| WorkType::Cert);
        (Extension::Of(work_type), self.first_block()..=self.goal)
    }

    fn restore(&mut self, engine: &mut CheckedEngine, from: Option<&Checkpoint>) -> Result<()> {
        self.residue_writer.iter().for_each(ResidueWriter::discard_unchecked);
        self.last_block = None;
        match from {
            Some(checkpoint) => self.resume(engine, checkpoint)?,
            None => self.begin(engine)?,
        }
        self.start_residue_writer();
        Ok(())
    }

    /// Also gives the files of the proof residues so far their final names, though no check has
    /// covered them. If the next run's first check fails, they are computed and written again.
    fn suspend(&mut self, engine: &mut CheckedEngine) -> Result<Option<Capture<Unchecked>>> {
        // Save nothing if a proof residue could not be written: resuming past it loses the proof.
        if let Some(writer) = &self.residue_writer
            && (writer.flush(|| true).is_none() || writer.commit_if_apart(|| true).is_err())
        {
            return Ok(None);
        }
        let (iteration, [x, product]) = match self.last_block.take() {
            Some(readings) => (self.last_block_start(), readings),
            None => (self.iteration, [engine.read(X)?, engine.read(C)?]),
        };
        engine.settle()?;
        let form = UncheckedForm::Gerbicz { block: self.block, start: self.start.digest() };
        Ok(Some(self.after_residues(Box::new(move || {
            let residues =
                [x.nonzero()?, product.nonzero()?].map(|value| value.to_residue().into()).into();
            Ok(Unchecked { iteration, residues, form })
        }))))
    }

    fn restore_unchecked(&mut self, engine: &mut CheckedEngine, from: &Unchecked) -> Result<bool> {
        let (&UncheckedForm::Gerbicz { block, start }, [x, product]) =
            (&from.form, &from.residues[..])
        else {
            return Ok(false);
        };
        if start != self.start.digest()
            || block.max(from.iteration) < self.first_block()
            || from.iteration > self.goal - self.goal % block
        {
            return Ok(false);
        }
        (self.iteration, self.block) = (from.iteration, block);
        self.start.load(engine, X)?;
        engine.raw.load(X, x)?;
        engine.raw.load(C, product)?;
        self.start_residue_writer();
        Ok(true)
    }

    fn iteration(&self) -> u32 {
        self.iteration
    }

    fn proof_power(&self) -> Option<u32> {
        let power = self.residue_writer.as_ref().map_or(0, ResidueWriter::power);
        matches!(self.start, Start::Three(_)).then_some(power)
    }

    fn is_near_goal(&self) -> bool {
        self.iteration >= self.last_block_start()
    }

    fn advance(&mut self, engine: &mut CheckedEngine, limit: u32) -> Result<()> {
        let into_block = self.iteration % self.block;
        if into_block == 0 {
            engine.multiply(C, X)?;
        }
        let point =
            self.residue_writer.as_ref().and_then(|writer| writer.point_after(self.iteration));
        let to_point = point.map_or(u32::MAX, |point| point - self.iteration);
        let count = limit.min(self.block - into_block).min(to_point);
        self.iteration += count;
        engine.square_batch(X, iter::repeat_n(Step::Plain, count as usize))?;
        match &self.residue_writer {
            Some(writer) if count == to_point => writer.keep(self.iteration, engine, X),
            _ => Ok(()),
        }
    }

    fn check(&mut self, engine: &mut CheckedEngine) -> Result<Capture> {
        self.advance_to(engine, self.iteration.next_multiple_of(self.block))?;
        let readings = [engine.read(X)?, engine.read(C)?];
        self.verify(engine)?;
        self.capture(engine, self.iteration, readings)
    }

    /// Reads x at the goal and squares on to the end of the block, so that one Gerbicz check covers
    /// both that reading and the last checkpoint.
    fn finish(&mut self, engine: &mut CheckedEngine) -> Result<(State, Modular)> {
        self.last_block = Some([engine.read(X)?, engine.read(C)?]);
        self.advance_to(engine, self.goal)?;
        let x = engine.read(X)?;
        // `iteration` does not count these squarings, since the block may end past 2^32.
        engine.square(X, (self.block - self.goal % self.block) % self.block, |_| Step::Plain)?;
        self.verify(engine)?;
        let readings = self.last_block.take().expect("they were read above");
        Ok((self.capture(engine, self.last_block_start(), readings)?()?, x.nonzero()?))
    }

    fn conclude(&mut self, engine: &mut CheckedEngine, end: Modular) -> Result<Finding> {
        (self.conclude)(engine, end)
    }
}
