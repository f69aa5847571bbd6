//! The errors of a task, as checkpoints and results count them.

use serde::{Deserialize, Serialize};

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

    /// Prime95's `error-code`: saturating counts, packed into 32 bits. Only round-off errors count
    /// as repeated there, though a checkpoint may count other repeats too.
    pub(super) fn error_code(self) -> String {
        let field = |count: u32, first_bit: u32, bits: u32| count.min((1 << bits) - 1) << first_bit;
        let word = field(self.jacobi, 4, 4)
            | field(self.roundoff, 8, 6)
            | field(self.zeroed, 14, 1)
            | field(self.device, 16, 4)
            | field(self.gerbicz, 20, 4)
            | field(self.repeated.min(self.roundoff), 24, 6);
        format!("{word:08x}")
    }
}
