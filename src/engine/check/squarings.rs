//! Squarings for a burn-in, in rounds that each end with a Gerbicz check.
//!
//! A round squares x(0) through n blocks of length L, and keeps C = x(0) x(L) ... x((n - 1) L).
//! Then x(0) C^(2^L) = C x(n L), unless there was an error in the round or in the check itself.

use std::time::Duration;

use crate::engine::{Comparison, Engine, Multiplicand, Needs, Register, Result, Step, timing};
use crate::residue::Residue;

/// As much as a PRP test takes.
pub(crate) const NEEDS: Needs = Needs { registers: 4, multiplicands: 2 };
const X: Register = Register(0);
const C: Register = Register(1);
const POWER: Register = Register(2);
const START: Multiplicand = Multiplicand(0);
const FACTOR: Multiplicand = Multiplicand(1);
/// A round can end only after a block, and its check takes one more.
const BLOCK_TIME: Duration = Duration::from_millis(100);
const LONGEST_BLOCK: u32 = 1000;

pub(crate) struct Squarings {
    engine: Box<dyn Engine>,
    exponent: u32,
    block: Vec<Step>,
}

pub(crate) struct Round {
    pub(crate) squarings: u64,
    pub(crate) is_right: bool,
    pub(crate) roundoff: f32,
}

impl Squarings {
    /// `engine` must have been opened with [`NEEDS`].
    pub(crate) fn new(mut engine: Box<dyn Engine>, exponent: u32) -> Result<Self> {
        let lap = timing::warm_up(engine.as_mut(), exponent, BLOCK_TIME / 4)?;
        let block = vec![Step::Plain; lap.steps_in(BLOCK_TIME).clamp(1, LONGEST_BLOCK) as usize];
        let mut squarings = Self { engine, exponent, block };
        squarings.start_anew().map(|()| squarings)
    }

    /// Squares one block, and then more until `is_over` says to check them.
    pub(crate) fn round(&mut self, is_over: impl Fn() -> bool) -> Result<Round> {
        let Self { engine, block, .. } = self;
        engine.prepare(START, X)?;
        engine.copy(C, X)?;
        let mut blocks = 1;
        loop {
            engine.square(X, block)?;
            engine.prepare(FACTOR, X)?;
            if is_over() {
                break;
            }
            engine.multiply(C, FACTOR)?;
            blocks += 1;
        }
        engine.copy(POWER, C)?;
        engine.square(POWER, block)?;
        engine.multiply(POWER, START)?;
        engine.multiply(C, FACTOR)?;
        let is_equal = engine.compare(POWER, C)? == Comparison::Equal;
        let health = engine.settle()?;
        let (squarings, is_right) =
            ((blocks + 1) * block.len() as u64, is_equal && !health.faulted);
        if !is_right {
            // One flipped bit in a table would otherwise fail every later round too.
            engine.reload_tables()?;
            self.start_anew()?;
        }
        Ok(Round { squarings, is_right, roundoff: health.roundoff })
    }

    fn start_anew(&mut self) -> Result<()> {
        self.engine.load(X, &Residue::random(self.exponent, fastrand::u64(..)))
    }
}
