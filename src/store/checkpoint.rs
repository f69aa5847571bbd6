//! What a checkpoint holds.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::residue::Residue;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Checkpoint {
    pub(crate) state: State,
    /// It has passed every check of its test. An LL state is saved ahead of its slow Jacobi check,
    /// and nothing is assumed of another program's file.
    pub(crate) confirmed: bool,
    /// The time that it took to compute the state from iteration 0.
    pub(crate) elapsed: Duration,
    pub(crate) errors: ErrorCounts,
    /// The longest transform that kept failing on this test.
    pub(crate) outgrown_length: Option<u32>,
}

/// All that any engine needs to go on from an iteration.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct State {
    pub(crate) iteration: u32,
    pub(crate) residue: Arc<Residue>,
    pub(crate) form: Form,
}

/// What the residue of a state at iteration k means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// The Gerbicz product x(0) x(block) ... x(k - block). `res64` is that of x(k).
    /// `start` is `None` for PRP, and for CERT a digest of x(0).
    Gerbicz { block: u32, res64: u64, start: Option<u64> },
    /// S(k), unshifted. The engine holds S(k) * 2^shift.
    Ll { shift: u32 },
    /// 3 to the power of the first k bits of P-1's exponent. The bits left are whole blocks.
    Stage1 { b1: u32, block: u32 },
    /// A product that covers k of the primes between the bounds. Bit i of `pending`, counted from
    /// the lowest of its first byte, is set if 2i + 1 is one of the others.
    Stage2 { b1: u32, b2: u32, pending: Arc<[u8]> },
}

impl State {
    /// The low bits of the test's own residue at this iteration.
    pub(crate) fn res64(&self) -> u64 {
        match self.form {
            Form::Gerbicz { res64, .. } => res64,
            _ => self.residue.res64(),
        }
    }
}

/// Errors that were caught and undone, over the whole test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ErrorCounts {
    pub(crate) gerbicz: u32,
    pub(crate) jacobi: u32,
    /// Round-off above 0.4.
    pub(crate) roundoff: u32,
    /// Data that was zero, or stuck at a fixed point.
    pub(crate) zeroed: u32,
    /// Faults that the engine reported, and values that changed on their way in or out of it.
    pub(crate) device: u32,
    /// How many of the round-off errors came again identically, and so were not the device's fault.
    pub(crate) repeated: u32,
}

impl ErrorCounts {
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            gerbicz: self.gerbicz.saturating_add(other.gerbicz),
            jacobi: self.jacobi.saturating_add(other.jacobi),
            roundoff: self.roundoff.saturating_add(other.roundoff),
            zeroed: self.zeroed.saturating_add(other.zeroed),
            device: self.device.saturating_add(other.device),
            repeated: self.repeated.saturating_add(other.repeated),
        }
    }

    pub(crate) fn total(&self) -> u32 {
        [self.gerbicz, self.jacobi, self.roundoff, self.zeroed, self.device]
            .into_iter()
            .fold(0, u32::saturating_add)
    }
}
