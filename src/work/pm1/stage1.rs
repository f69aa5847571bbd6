//! Stage 1 of P-1: x = 3^E, at one squaring for each bit of E, with the Gerbicz-Li error check.
//!
//! E is cut into blocks e(i) of L bits, so that x(i + 1) = x(i)^(2^L) 3^e(i). From a trusted x(0),
//! let C = x(0) ... x(n - 1) and S = e(0) + ... + e(n - 1). The check is C x(n) = x(0) C^(2^L) 3^S.
//! Blocks are aligned to the low end of E, so the highest block, which runs first, may be short.
//! That is harmless, since leading zero bits would leave x(0) = 1 unchanged.

use std::iter;
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::bignum::{Integer, Modular, primes_up_to};
use crate::engine::{Needs, Step};
use crate::residue::Residue;
use crate::store::{Checkpoint, Extension, Form, State, Unchecked, UncheckedForm};
use crate::work::Stage;
use crate::work::gerbicz::{C, START, X, end_check};
use crate::work::runner::{Algorithm, Capture, CheckedEngine, Result, SCRATCH, block_length};

/// The prime factors of E, with repeats: p, 2, and the largest power up to B1 of each prime.
pub(super) fn exponent_primes(exponent: u32, b1: u32) -> impl Iterator<Item = u32> {
    let powers = primes_up_to(b1).flat_map(move |q| iter::repeat_n(q, b1.ilog(q) as usize));
    [exponent, 2].into_iter().chain(powers)
}

pub(super) struct Stage1 {
    b1: u32,
    e: Integer,
    bits_left: u32,
    /// The sum S of E's blocks so far, without carries: entry i counts the blocks with bit i set.
    sum: Vec<u32>,
    /// x(0): the checked x that the run started from or rolled back to. C and S count from there.
    start: Arc<Residue>,
}

impl Stage1 {
    /// Computes the exponent E, which is slow work for the CPU.
    pub(super) fn new(exponent: u32, b1: u32) -> Self {
        let e = Integer::product(&exponent_primes(exponent, b1).collect::<Vec<_>>());
        let start = Residue::from_u64(exponent, 1).into();
        Self { b1, bits_left: e.bit_length() as u32, e, sum: Vec::new(), start }
    }

    pub(super) fn bit_count(&self) -> u32 {
        self.e.bit_length() as u32
    }

    fn block(&self) -> u32 {
        self.sum.len() as u32
    }

    fn next_step(&mut self) -> Step {
        self.bits_left -= 1;
        let (bit, column) = (self.e.bit(self.bits_left), self.bits_left % self.block());
        self.sum[column as usize] += u32::from(bit);
        step(bit)
    }

    /// The error check's sum S of the exponent's L-bit blocks so far, with its carries propagated.
    /// Returns the L low bits of S, lowest first, and the rest, S / 2^L.
    fn carried_sum(&self) -> (Vec<bool>, u32) {
        let mut carry = 0;
        let bits = self.sum.iter().map(|count| {
            let column = carry + count;
            carry = column / 2;
            column % 2 == 1
        });
        (bits.collect(), carry)
    }

    /// The Gerbicz-Li check. With S = high 2^L + low, it computes C^(2^L) 3^S as (C 3^high)^(2^L)
    /// 3^low, which takes hardly more than L squarings.
    fn verify(&self, engine: &mut CheckedEngine) -> Result<()> {
        let (low, high) = self.carried_sum();
        let high_bits = u32::BITS - high.leading_zeros();
        engine.raw.load(SCRATCH, &Residue::from_u64(engine.exponent(), 1))?;
        engine.square(SCRATCH, high_bits, |done| step(high >> (high_bits - 1 - done) & 1 == 1))?;
        engine.multiply(SCRATCH, C)?;
        engine.square(SCRATCH, self.block(), |done| step(low[low.len() - 1 - done as usize]))?;
        end_check(engine, START)
    }

    /// Loads x(0), `product` (C) and `x`. Even when x equals x(0), each is sent to the engine
    /// separately, so that the check notices if either transfer is corrupted.
    fn load(&self, engine: &mut CheckedEngine, x: &Residue, product: &Residue) -> Result<()> {
        engine.raw.load(C, &self.start)?;
        engine.raw.prepare(START, C)?;
        engine.raw.load(C, product)?;
        engine.load(X, &x.into())
    }
}

fn step(bit: bool) -> Step {
    if bit { Step::Tripled } else { Step::Plain }
}

impl Algorithm for Stage1 {
    type Output = Arc<Residue>;
    const STAGE: Stage = Stage::Stage1;

    fn needs(&self) -> Needs {
        Needs { registers: 4, multiplicands: 3 }
    }

    fn resumes_from(&self) -> (Extension, RangeInclusive<u32>) {
        (Extension::Stage1 { b1: self.b1 }, 1..=self.bit_count())
    }

    fn restore(&mut self, engine: &mut CheckedEngine, from: Option<&Checkpoint>) -> Result<()> {
        let one = Arc::new(Residue::from_u64(engine.exponent(), 1));
        // A check costs L squarings, and each block adds the time of about 4 more. Their total is
        // least at L = 2 sqrt(bits of E).
        let best_block = block_length(engine.exponent()).min(2 * self.bit_count().isqrt());
        let (x, done, block) = match from.map(|from| &from.state) {
            None => (&one, 0, best_block),
            Some(State { iteration, residue, form: Form::Stage1 { block, .. } }) => {
                (residue, *iteration, *block)
            }
            Some(_) => unreachable!("the extension fixes the form"),
        };
        (self.bits_left, self.sum) = (self.bit_count() - done, vec![0; block as usize]);
        self.start = x.clone();
        self.load(engine, x, &one)
    }

    fn suspend(&mut self, engine: &mut CheckedEngine) -> Result<Option<Capture<Unchecked>>> {
        let (x, product) = (engine.raw.read(X)?, engine.raw.read(C)?);
        engine.settle()?;
        let (iteration, start) = (self.iteration(), self.start.clone());
        let form = UncheckedForm::Stage1 { sum: self.sum.clone() };
        Ok(Some(Box::new(move || {
            let residues = vec![x.into_residue().into(), product.into_residue().into(), start];
            Ok(Unchecked { iteration, residues, form })
        })))
    }

    fn restore_unchecked(&mut self, engine: &mut CheckedEngine, from: &Unchecked) -> Result<bool> {
        let (UncheckedForm::Stage1 { sum }, [x, product, start]) = (&from.form, &from.residues[..])
        else {
            return Ok(false);
        };
        (self.bits_left, self.sum) = (self.bit_count() - from.iteration, sum.clone());
        self.start = start.clone();
        self.load(engine, x, product).map(|()| true)
    }

    fn iteration(&self) -> u32 {
        self.bit_count() - self.bits_left
    }

    fn is_near_goal(&self) -> bool {
        self.bits_left == 0
    }

    fn advance(&mut self, engine: &mut CheckedEngine, limit: u32) -> Result<()> {
        let left_in_block = (self.bits_left - 1) % self.block() + 1;
        if left_in_block == self.block() {
            engine.multiply(C, X)?;
        }
        engine.square_batch(X, (0..limit.min(left_in_block)).map(|_| self.next_step()))
    }

    /// Reads x before verifying it, so that the check covers the value that is saved.
    fn check(&mut self, engine: &mut CheckedEngine) -> Result<Capture> {
        while let left @ 1.. = self.bits_left % self.block() {
            engine.require_time_for(left + self.block())?;
            self.advance(engine, engine.stride())?;
        }
        let x = engine.read(X)?;
        self.verify(engine)?;
        let (iteration, form) =
            (self.iteration(), Form::Stage1 { b1: self.b1, block: self.block() });
        Ok(Box::new(move || {
            Ok(State { iteration, residue: x.nonzero()?.to_residue().into(), form })
        }))
    }

    fn conclude(&mut self, _: &mut CheckedEngine, end: Modular) -> Result<Self::Output> {
        Ok(end.to_residue().into())
    }
}
