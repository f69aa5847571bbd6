//! The fields, or kinds of number, that a transform can work on: FP64 (FFT), or FP32 with primes
//! (NTT). A field is a list of components, which are transformed separately and combined only for
//! carrying.

use std::fmt;

use malachite_base::num::factorization::traits::IsPrime;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Arithmetic {
    Fp64,
    Fp32,
    /// x + iy mod a prime below `limit`, where `headroom` products can be added without overflow.
    /// See `cl/field_prime.cl`.
    Prime {
        limit: u32,
        headroom: u32,
    },
}

#[derive(Debug, PartialEq)]
pub(crate) struct Component {
    pub(crate) arithmetic: Arithmetic,
    /// The size of one complex number.
    pub(crate) bytes: u32,
    /// The µs that the component adds to a squaring, for each 2^20 words. See `cost.rs`.
    pub(crate) micros: f64,
}

const FP64: Component = Component { arithmetic: Arithmetic::Fp64, bytes: 16, micros: 13.0 };
const FP32: Component = Component { arithmetic: Arithmetic::Fp32, bytes: 8, micros: 7.7 };
const P28: Component = Component {
    arithmetic: Arithmetic::Prime { limit: (1 << 28) / 100 * 97, headroom: 8 },
    bytes: 8,
    micros: 12.4,
};
const P29: Component = Component {
    arithmetic: Arithmetic::Prime { limit: (1 << 29) / 100 * 94, headroom: 4 },
    bytes: 8,
    micros: 13.3,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Field {
    name: &'static str,
    /// A floating-point component, and then any primes, which all have the same `limit`. All
    /// components of a field have the same size in bytes.
    pub(crate) components: &'static [Component],
}

impl Field {
    pub(crate) const FP64: Self = Self { name: "FP64", components: &[FP64] };
    pub(crate) const ALL: [Self; 5] = [
        Self::FP64,
        Self { name: "FP32+2P28", components: &[FP32, P28, P28] },
        Self { name: "FP32+2P29", components: &[FP32, P29, P29] },
        Self { name: "FP32+3P28", components: &[FP32, P28, P28, P28] },
        Self { name: "FP32+3P29", components: &[FP32, P29, P29, P29] },
    ];

    pub(crate) fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|field| field.name.eq_ignore_ascii_case(text.trim()))
    }

    pub(crate) fn needs_fp64(self) -> bool {
        self.components.contains(&FP64)
    }

    pub(crate) fn element_bytes(self) -> u32 {
        self.components.iter().map(|component| component.bytes).sum()
    }

    /// The size of one component of an element.
    pub(crate) fn part_bytes(self) -> u32 {
        self.components[0].bytes
    }

    pub(crate) fn word_bytes(self) -> u32 {
        if self.prime_count() > 0 { 8 } else { 4 }
    }

    pub(crate) fn prime_count(self) -> usize {
        self.components.len() - 1
    }

    /// How many products can be added without overflow. For FP64 it is 16, the most that any
    /// butterfly adds.
    pub(crate) fn headroom(self) -> u32 {
        self.prime_kind().map_or(16, |(_, headroom)| headroom)
    }

    fn prime_kind(self) -> Option<(u32, u32)> {
        self.components.iter().find_map(|component| match component.arithmetic {
            Arithmetic::Prime { limit, headroom } => Some((limit, headroom)),
            Arithmetic::Fp64 | Arithmetic::Fp32 => None,
        })
    }

    /// The field's primes for a transform of `length` words, or `None` if too few exist. They are
    /// the largest primes q with q + 1 a multiple of length / 2, so that the numbers x + iy of norm
    /// 1 mod q include the roots of unity of order length / 2.
    pub(crate) fn primes(self, length: u32) -> Option<Vec<u32>> {
        let Some((limit, _)) = self.prime_kind() else { return Some(Vec::new()) };
        // The kernels' reductions need q = -1 mod 2^16, and q above 2^24.
        let step = (length / 2) << 16u32.saturating_sub((length / 2).trailing_zeros());
        let candidates = (1..=limit / step).rev().map(|k| k * step - 1).filter(|&q| q > 17 << 20);
        let primes = Vec::from_iter(candidates.filter(IsPrime::is_prime).take(self.prime_count()));
        (primes.len() == self.prime_count()).then_some(primes)
    }

    /// The most bits per word that keep round-off safe, which sets a length's largest exponent. See
    /// "Exponent limits" in docs/engine.md.
    pub(crate) fn most_bits(self, length: u32) -> Option<f64> {
        let modulus_bits: f64 = self.primes(length)?.iter().map(|&q| f64::from(q).log2()).sum();
        let float_bits = if self.needs_fp64() { 24.45 } else { 9.95 };
        Some(float_bits + modulus_bits / 2.0 - 0.277 * f64::from(length).log2())
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)
    }
}
