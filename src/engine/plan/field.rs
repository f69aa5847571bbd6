//! The kinds of number that a transform can work on.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    /// Complex doubles.
    Fp64,
    /// x + iy mod 2^61 - 1
    M61,
    /// x + iy mod 2^31 - 1, which serves only as a part of the next.
    M31,
    /// Both, joined by the Chinese remainder theorem.
    M61M31,
}

impl Field {
    /// Those that a plan can have.
    pub(crate) const ALL: [Self; 3] = [Self::Fp64, Self::M61, Self::M61M31];

    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|field| field.to_string().eq_ignore_ascii_case(text.trim()))
    }

    pub(crate) fn is_finite(self) -> bool {
        self != Self::Fp64
    }

    pub(crate) fn is_joined(self) -> bool {
        self == Self::M61M31
    }

    pub(crate) fn parts(self) -> Vec<Self> {
        if self.is_joined() { vec![Self::M61, Self::M31] } else { vec![self] }
    }

    pub(crate) fn element_bytes(self) -> u32 {
        match self {
            Self::M31 => 8,
            Self::Fp64 | Self::M61 => 16,
            Self::M61M31 => 24,
        }
    }

    /// Of an element in the form that is the cheapest to multiply by.
    pub(crate) fn twiddle_bytes(self) -> u32 {
        match self {
            Self::M31 => 8,
            Self::Fp64 => 16,
            Self::M61 => 32,
            Self::M61M31 => 40,
        }
    }

    pub(crate) fn word_bytes(self) -> u32 {
        if self.is_joined() { 8 } else { 4 }
    }

    /// See "Exponent limits" in docs/engine.md.
    pub(crate) fn most_bits(self, length: u32) -> f64 {
        let log_length = f64::from(length).log2();
        if !self.is_finite() {
            return 24.47 - 0.277 * log_length;
        }
        // A sum has a deviation of up to 0.18 * 4^bits * sqrt(2 N), here 5% of the modulus.
        let modulus_bits = if self.is_joined() { 92.0 } else { 61.0 };
        (modulus_bits + (0.05f64 / 0.18).log2() - (1.0 + log_length) / 2.0) / 2.0
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Fp64 => "FP64",
            Self::M31 => "M31",
            Self::M61 => "M61",
            Self::M61M31 => "M61+M31",
        })
    }
}
