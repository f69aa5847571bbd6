//! A task's error counts, as stored in checkpoints and reported in a result's `error-code`.

use serde::{Deserialize, Serialize};

/// Computation errors that were caught and rolled back, counted over the whole test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ErrorCounts {
    pub(crate) gerbicz: u32,
    pub(crate) jacobi: u32,
    /// Times that the transform's round-off error exceeded 0.4.
    pub(crate) roundoff: u32,
    /// Times that the residue was wrongly zero, or stuck at a value that iterations do not change.
    pub(crate) zeroed: u32,
    /// Faults that the engine reported, and values corrupted on their way into or out of it.
    pub(crate) device: u32,
    /// Round-off errors that recurred identically on a retry, and so were not the device's fault.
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

    /// Prime95's `error-code`: saturating counts, packed into 32 bits. Repeated errors are a subset
    /// of round-off errors, so `repeated` is capped at `roundoff`, in case a checkpoint gave more.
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

    /// The inverse of [`Self::error_code`], for counts that did not saturate there.
    pub(crate) fn from_error_code(code: &str) -> Option<Self> {
        let word = u32::from_str_radix(code, 16).ok()?;
        let field = |first_bit: u32, bits: u32| word >> first_bit & ((1 << bits) - 1);
        Some(Self {
            jacobi: field(4, 4),
            roundoff: field(8, 6),
            zeroed: field(14, 1),
            device: field(16, 4),
            gerbicz: field(20, 4),
            repeated: field(24, 6),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_code_reads_back() {
        let counts = ErrorCounts {
            gerbicz: 15,
            jacobi: 9,
            roundoff: 63,
            zeroed: 1,
            device: 8,
            repeated: 33,
        };
        assert_eq!(ErrorCounts::from_error_code(&counts.error_code()), Some(counts));
    }
}
