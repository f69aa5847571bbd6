//! A chain of plain squarings under the Gerbicz check, for PRP and CERT.
//!
//! x(k) = a^(2^k). At each multiple k of the block length L, C(k) = x(0) x(L) ... x(k - L), and
//! a C(k)^(2^L) = C(k) x(k). An error anywhere before k breaks that equation.

use std::iter;
use std::ops::RangeInclusive;

use super::halt::{Fault, Halt};
use super::job::{Audit, Capture, Conclusion, Job, block_length};
use super::machine::{FACTOR, Machine, Reading, SCRATCH};
use super::proof::Trail;
use crate::bignum::Modular;
use crate::engine::{Multiplicand, Needs, Register, Step};
use crate::residue::Residue;
use crate::store::checkpoint::{Checkpoint, Form, State};
use crate::store::shelf::Extension;
use crate::store::unchecked::{UncheckedForm, UncheckedState};

const X: Register = Register(1);
const C: Register = Register(2);
const NEXT_C: Register = Register(3);

/// What a chain starts from, and what its end means.
pub(super) trait Purpose {
    const NEEDS: Needs;
    const EXTENSION: Extension;
    /// Holds the start value a.
    const START: Multiplicand;

    /// Sets `target`, and [`Self::START`] if need be, to the start value.
    fn load_start(&self, machine: &mut Machine, target: Register) -> Result<(), Halt>;

    /// Ties checkpoints to a start value other than 3.
    fn start_digest(&self) -> Option<u64> {
        None
    }

    /// Begins keeping residues for a proof, with the chain at `iteration`.
    fn trail(&self, _iteration: u32) -> Option<Trail> {
        None
    }

    fn conclude(&mut self, machine: &mut Machine, end: Modular) -> Result<Conclusion, Halt>;
}

pub(super) struct Chain<P> {
    pub(super) purpose: P,
    pub(super) trail: Option<Trail>,
    exponent: u32,
    goal: u32,
    block: u32,
    iteration: u32,
    /// x and C where the last block begins, once the chain has gone on from there.
    last_block: Option<[Reading; 2]>,
}

impl<P: Purpose> Chain<P> {
    pub(super) fn new(purpose: P, exponent: u32, goal: u32) -> Self {
        Self { purpose, trail: None, exponent, goal, block: 1, iteration: 0, last_block: None }
    }

    /// A goal inside the first block gets a block of its own size: checking it costs less, and
    /// leaves a checkpoint.
    fn first_block(&self) -> u32 {
        block_length(self.exponent).min(self.goal)
    }

    fn last_block_start(&self) -> u32 {
        self.goal - self.goal % self.block
    }

    fn start_trail(&mut self) {
        if self.trail.is_none() {
            self.trail = self.purpose.trail(self.iteration);
        }
    }

    fn begin(&mut self, machine: &mut Machine) -> Result<(), Halt> {
        (self.iteration, self.block) = (0, self.first_block());
        self.purpose.load_start(machine, X)?;
        Ok(machine.engine.load(C, &Residue::from_u64(self.exponent, 1))?)
    }

    fn resume(&mut self, machine: &mut Machine, from: &Checkpoint) -> Result<(), Halt> {
        let Checkpoint { state, confirmed, .. } = from;
        let Form::Gerbicz { block, res64, start } = state.form else {
            unreachable!("the shelf sorts forms")
        };
        if start != self.purpose.start_digest() {
            return Err(Halt::BadCheckpoint("it comes from another start value"));
        }
        (self.iteration, self.block) = (state.iteration, block);
        let rebuilt = self.rebuild(machine, &state.residue)?;
        if rebuilt == res64 {
            Ok(())
        } else if !confirmed && self.rebuild(machine, &state.residue)? == rebuilt {
            Err(Halt::BadCheckpoint("its residue does not lead to the res64 in its header"))
        } else {
            Err(Fault::Gerbicz.into())
        }
    }

    /// x = a C^(2^L - 1), by doubling and incrementing n in C^(2^n - 1). Gives the res64 of x.
    fn rebuild(&self, machine: &mut Machine, product: &Residue) -> Result<u64, Halt> {
        self.purpose.load_start(machine, X)?;
        machine.engine.load(C, product)?;
        machine.engine.copy(X, C)?;
        for bit in (0..self.block.ilog2()).rev() {
            machine.engine.prepare(FACTOR, X)?;
            machine.square(X, self.block >> (bit + 1), |_| Step::Plain)?;
            machine.engine.multiply(X, FACTOR)?;
            if self.block >> bit & 1 == 1 {
                machine.square(X, 1, |_| Step::Plain)?;
                machine.multiply(X, C)?;
            }
        }
        machine.engine.multiply(X, P::START)?;
        let x = machine.read(X)?;
        machine.settle()?;
        Ok(x.nonzero()?.to_residue().res64())
    }

    /// A stop cuts this short unless there is time for the check that follows too.
    fn advance_to(&mut self, machine: &mut Machine, iteration: u32) -> Result<(), Halt> {
        while self.iteration < iteration {
            let left = iteration - self.iteration;
            machine.require_time_for(left + self.block)?;
            self.advance(machine, left.min(machine.stride()))?;
        }
        machine.require_time_for(self.block)
    }

    /// The checkpoint of x and C as they were read at `iteration`.
    fn capture(&self, iteration: u32, [x, product]: [Reading; 2]) -> Capture {
        let (block, start) = (self.block, self.purpose.start_digest());
        self.after_residues(Box::new(move || {
            let form = Form::Gerbicz { block, res64: x.nonzero()?.to_residue().res64(), start };
            Ok(State { iteration, residue: product.nonzero()?.to_residue().into(), form })
        }))
    }

    /// Comes after the reading of a state, so that the check covers what was read.
    fn verify(&self, machine: &mut Machine) -> Result<(), Halt> {
        machine.engine.copy(SCRATCH, C)?;
        machine.square(SCRATCH, self.block, |_| Step::Plain)?;
        machine.engine.multiply(SCRATCH, P::START)?;
        machine.engine.copy(NEXT_C, X)?;
        machine.multiply(NEXT_C, C)?;
        machine.require_equal(SCRATCH, NEXT_C, Fault::Gerbicz)
    }

    /// Makes the capture wait for the proof residues so far, so that no saved state reaches the
    /// disk ahead of them.
    fn after_residues<S: 'static>(&self, capture: Capture<S>) -> Capture<S> {
        let committed = self.trail.as_ref().map(Trail::commit);
        Box::new(move || {
            let state = capture()?;
            committed.map_or(Ok(()), |wait| wait()).map(|()| state)
        })
    }
}

impl<P: Purpose> Job for Chain<P> {
    const AUDIT: Option<Audit> = None;

    fn needs(&self) -> Needs {
        P::NEEDS
    }

    fn extension(&self) -> Extension {
        P::EXTENSION
    }

    /// Starting afresh costs less than a block, and spares a long test a short block length.
    fn resumable(&self) -> RangeInclusive<u32> {
        self.first_block()..=self.goal
    }

    fn restore(&mut self, machine: &mut Machine, from: Option<&Checkpoint>) -> Result<(), Halt> {
        self.trail.iter().for_each(Trail::discard_unchecked);
        self.last_block = None;
        match from {
            Some(checkpoint) => self.resume(machine, checkpoint)?,
            None => self.begin(machine)?,
        }
        self.start_trail();
        Ok(())
    }

    /// The proof residues get their names now. If the check fails, they are all computed again.
    fn suspend(&mut self, machine: &mut Machine) -> Result<Option<Capture<UncheckedState>>, Halt> {
        // A state past a residue that the disk has refused would cost the proof.
        if self.trail.as_ref().is_some_and(|trail| trail.flush(|| true).is_none()) {
            return Ok(None);
        }
        let (iteration, [x, product]) = match self.last_block.take() {
            Some(readings) => (self.last_block_start(), readings),
            None => (self.iteration, [machine.read(X)?, machine.read(C)?]),
        };
        machine.settle()?;
        let form = UncheckedForm::Gerbicz { block: self.block, start: self.purpose.start_digest() };
        Ok(Some(self.after_residues(Box::new(move || {
            let residues =
                [x.nonzero()?, product.nonzero()?].map(|value| value.to_residue().into()).into();
            Ok(UncheckedState { iteration, residues, form })
        }))))
    }

    fn restore_unchecked(
        &mut self,
        machine: &mut Machine,
        from: &UncheckedState,
    ) -> Result<bool, Halt> {
        let (&UncheckedForm::Gerbicz { block, start }, [x, product]) =
            (&from.form, &from.residues[..])
        else {
            return Ok(false);
        };
        if start != self.purpose.start_digest()
            || block.max(from.iteration) < self.first_block()
            || from.iteration > self.goal - self.goal % block
        {
            return Ok(false);
        }
        (self.iteration, self.block) = (from.iteration, block);
        self.purpose.load_start(machine, X)?;
        machine.engine.load(X, x)?;
        machine.engine.load(C, product)?;
        self.start_trail();
        Ok(true)
    }

    fn iteration(&self) -> u32 {
        self.iteration
    }

    fn is_near_goal(&self) -> bool {
        self.iteration >= self.last_block_start()
    }

    fn advance(&mut self, machine: &mut Machine, limit: u32) -> Result<(), Halt> {
        let into_block = self.iteration % self.block;
        if into_block == 0 {
            machine.multiply(C, X)?;
        }
        let point = self.trail.as_ref().and_then(|trail| trail.point_after(self.iteration));
        let to_point = point.map_or(u32::MAX, |point| point - self.iteration);
        let count = limit.min(self.block - into_block).min(to_point);
        self.iteration += count;
        machine.square_batch(X, iter::repeat_n(Step::Plain, count as usize))?;
        match &self.trail {
            Some(trail) if count == to_point => trail.keep(self.iteration, machine, X),
            _ => Ok(()),
        }
    }

    fn check(&mut self, machine: &mut Machine) -> Result<Capture, Halt> {
        self.advance_to(machine, self.iteration.next_multiple_of(self.block))?;
        let readings = [machine.read(X)?, machine.read(C)?];
        self.verify(machine)?;
        Ok(self.capture(self.iteration, readings))
    }

    /// The goal is read in passing, and one check at the end of its block covers everything.
    fn finish(&mut self, machine: &mut Machine) -> Result<(State, Modular), Halt> {
        self.last_block = Some([machine.read(X)?, machine.read(C)?]);
        self.advance_to(machine, self.goal)?;
        let x = machine.read(X)?;
        // These are not counted, since the block may end past 2^32.
        machine.square(X, (self.block - self.goal % self.block) % self.block, |_| Step::Plain)?;
        self.verify(machine)?;
        let readings = self.last_block.take().expect("they were read above");
        Ok((self.capture(self.last_block_start(), readings)()?, x.nonzero()?))
    }

    fn conclude(&mut self, machine: &mut Machine, end: Modular) -> Result<Conclusion, Halt> {
        self.purpose.conclude(machine, end)
    }
}
