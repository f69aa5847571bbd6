//! What the run loop asks of a work type.

use std::ops::RangeInclusive;

use super::{CheckedEngine, Fault, Result};
use crate::bignum::Modular;
use crate::engine::Needs;
use crate::store::{Checkpoint, Extension, State, Unchecked};
use crate::work::Stage;

/// Converts what was read from the engine into a state. This is slow, so another thread calls it.
pub(crate) type Capture<S = State> = Box<dyn FnOnce() -> Result<S, Fault> + Send>;

/// LL's check on the host, which is too slow for the engine to wait for. True if the state passes.
pub(crate) type JacobiCheck = fn(&State) -> bool;

/// A chain of steps from iteration 0 to a goal. After an interrupt, only `restore` may follow,
/// or `suspend` if the interrupt was a stop.
pub(crate) trait Algorithm {
    type Output;
    const STAGE: Stage = Stage::Testing;
    /// With a Jacobi check, a checkpoint is confirmed only once it has passed that too.
    const JACOBI_CHECK: Option<JacobiCheck> = None;

    /// The storage for the engine, including `SCRATCH` and `THREE` of `checked_engine.rs`.
    fn needs(&self) -> Needs;

    /// Gives up storage to make room for a longer transform, and gives the new needs.
    fn shrink(&mut self) -> Option<Needs> {
        None
    }

    /// The engine's squarings for one iteration.
    fn steps_per_iteration(&self) -> u32 {
        1
    }

    /// The extension of its checkpoints, and the iterations whose checkpoints lead to the goal.
    fn resumes_from(&self) -> (Extension, RangeInclusive<u32>);

    /// Sets the registers from a checkpoint, or for iteration 0.
    fn restore(&mut self, engine: &mut CheckedEngine, from: Option<&Checkpoint>) -> Result<()>;

    /// Reads the state without any squaring, for a stop that leaves no time to check it.
    fn suspend(&mut self, _: &mut CheckedEngine) -> Result<Option<Capture<Unchecked>>> {
        Ok(None)
    }

    /// Sets the registers so that the next `check` covers a suspended state. False if that state
    /// does not lead to the goal.
    fn restore_unchecked(&mut self, _: &mut CheckedEngine, _: &Unchecked) -> Result<bool> {
        Ok(false)
    }

    fn iteration(&self) -> u32;

    /// Whether only `finish` is left.
    fn is_near_goal(&self) -> bool;

    /// Does up to `limit` iterations, or barely more. `limit` is at most [`CheckedEngine::stride`].
    fn advance(&mut self, engine: &mut CheckedEngine, limit: u32) -> Result<()>;

    /// Goes on to the next iteration that can be checked, and checks it.
    fn check(&mut self, engine: &mut CheckedEngine) -> Result<Capture>;

    /// Gives the last state at or before the goal, and the residue at the goal, both checked.
    fn finish(&mut self, engine: &mut CheckedEngine) -> Result<(State, Modular)> {
        let state = self.check(engine)?()?;
        let residue = Modular::from(&*state.residue);
        Ok((state, residue))
    }

    /// Interprets `end`, the residue at the last iteration of the whole task.
    fn conclude(&mut self, engine: &mut CheckedEngine, end: Modular) -> Result<Self::Output>;
}

/// The Gerbicz block length L (see `gerbicz.rs`), and the unit in which checks are scheduled. A
/// check costs L squarings, and each block about 3 extra. PRPLL offers 200 and 1000 too.
pub(crate) fn block_length(exponent: u32) -> u32 {
    match exponent {
        ..20_000 => 20,
        20_000..500_000 => 200,
        _ => 1000,
    }
}

/// The shift of x^2, if x is held times 2^shift.
pub(crate) fn doubled(shift: u32, exponent: u32) -> u32 {
    (2 * u64::from(shift) % u64::from(exponent)) as u32
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_shift_doubles_past_32_bits() {
        assert_eq!(super::doubled(1 << 31, crate::residue::MAX_EXPONENT), 5);
    }
}
