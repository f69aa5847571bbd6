//! The `Algorithm` trait: what the run loop needs from each work type.

use std::ops::RangeInclusive;

use super::{CheckedEngine, Fault, Result};
use crate::bignum::Modular;
use crate::engine::Needs;
use crate::store::{Checkpoint, Extension, State, Unchecked};
use crate::work::Stage;

/// A closure that converts values read from the engine into a state to save. The conversion is
/// slow, so another thread calls the closure.
pub(crate) type Capture<S = State> = Box<dyn FnOnce() -> Result<S, Fault> + Send>;

/// The Lucas-Lehmer test's error check by a Jacobi symbol: true if the state passes. It runs on
/// another thread, being too slow for the engine to wait for.
pub(crate) type JacobiCheck = fn(&State) -> bool;

/// A computation that steps from iteration 0 to a goal iteration. After a method fails with an
/// `Interrupt`, only `restore` may be called, or `suspend` if the cause was a stop request.
pub(crate) trait Algorithm {
    type Output;
    const STAGE: Stage = Stage::Testing;
    /// If set, a checkpoint must pass this as well as `check` to be [`Checkpoint::confirmed`].
    const JACOBI_CHECK: Option<JacobiCheck> = None;

    /// The registers and multiplicands needed, including `SCRATCH` and `THREE`.
    fn needs(&self) -> Needs;

    /// Switches to fewer multiplicands, to make room on the device for a longer transform, and
    /// returns the new needs. `None` if the algorithm cannot shrink.
    fn shrink(&mut self) -> Option<Needs> {
        None
    }

    /// How many squarings the engine does for each iteration.
    fn steps_per_iteration(&self) -> u32 {
        1
    }

    /// The extension of the algorithm's checkpoint files, and the iterations it can resume from.
    fn resumes_from(&self) -> (Extension, RangeInclusive<u32>);

    /// Loads the registers from a checkpoint, or for iteration 0 if `from` is `None`.
    fn restore(&mut self, engine: &mut CheckedEngine, from: Option<&Checkpoint>) -> Result<()>;

    /// Reads the state as it stands, when a stop request leaves no time for an error check. `None`
    /// if there is no such state to save.
    fn suspend(&mut self, _: &mut CheckedEngine) -> Result<Option<Capture<Unchecked>>> {
        Ok(None)
    }

    /// Loads a state that `suspend` saved, so that the next `check` verifies it. False if this run
    /// cannot use that state, as when it lies beyond the goal.
    fn restore_unchecked(&mut self, _: &mut CheckedEngine, _: &Unchecked) -> Result<bool> {
        Ok(false)
    }

    fn iteration(&self) -> u32;

    /// See [`crate::work::Progress::proof_power`].
    fn proof_power(&self) -> Option<u32> {
        None
    }

    /// Whether the goal is so near that the run loop must call `finish` instead of `advance`.
    fn is_near_goal(&self) -> bool;

    /// Does up to `limit` iterations; P-1's stage 2 may do one more, since it takes primes in
    /// pairs. `limit` is at most [`CheckedEngine::stride`].
    fn advance(&mut self, engine: &mut CheckedEngine, limit: u32) -> Result<()>;

    /// Advances to the next iteration that allows an error check, runs the check, and returns the
    /// state to save.
    fn check(&mut self, engine: &mut CheckedEngine) -> Result<Capture>;

    /// Runs the last steps. Returns the last state that can be saved, at or before the goal, and
    /// the residue at the goal. Both have passed the error check.
    fn finish(&mut self, engine: &mut CheckedEngine) -> Result<(State, Modular)> {
        let state = self.check(engine)?()?;
        let residue = Modular::from(&*state.residue);
        Ok((state, residue))
    }

    /// Computes the output from `end`, the residue at the last iteration of the whole task.
    fn conclude(&mut self, engine: &mut CheckedEngine, end: Modular) -> Result<Self::Output>;
}

/// The Gerbicz block length L (see `gerbicz.rs`), and the unit in which checks are scheduled. A
/// check costs L squarings, and updating the product C costs about 3 for each block. 200 and 1000
/// are block lengths that PRPLL also uses.
pub(crate) fn block_length(exponent: u32) -> u32 {
    match exponent {
        ..20_000 => 20,
        20_000..500_000 => 200,
        _ => 1000,
    }
}

/// The shift after a squaring: (x 2^shift)^2 = x^2 2^(2 shift), and 2^p = 1 mod M.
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
