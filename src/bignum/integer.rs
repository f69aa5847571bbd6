//! Whole numbers of any size, with their products and GCD.

use std::fmt;

use malachite_base::num::arithmetic::traits::{Gcd, ModPow};
use malachite_base::num::logic::traits::{BitAccess, LowMask, SignificantBits};
use malachite_nz::natural::Natural;

use crate::residue::Residue;

/// A whole number of any size, such as a factor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Integer(pub(super) Natural);

impl Integer {
    pub(crate) fn from_decimal(text: &str) -> Option<Self> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_digit());
        text.parse().ok().filter(|_| is_plain).map(Self)
    }

    pub(crate) fn mersenne(exponent: u32) -> Self {
        Self(Natural::low_mask(exponent.into()))
    }

    /// The product of `factors`. It is computed by halves, recursively, so that it costs little
    /// more than its last, largest multiplication.
    pub(crate) fn product(factors: &[u32]) -> Self {
        match factors {
            [] => 1.into(),
            &[factor] => factor.into(),
            _ => {
                let (left, right) = factors.split_at(factors.len() / 2);
                Self::product(left).times(&Self::product(right))
            }
        }
    }

    pub(crate) fn is_one(&self) -> bool {
        self.0 == 1u32
    }

    pub(crate) fn times(&self, factor: &Self) -> Self {
        Self(&self.0 * &factor.0)
    }

    /// The quotient, rounded down.
    pub(crate) fn over(&self, divisor: &Self) -> Self {
        Self(&self.0 / &divisor.0)
    }

    /// Takes about half a minute for numbers of 136,000,000 bits.
    pub(crate) fn gcd(&self, other: &Self) -> Self {
        Self((&self.0).gcd(&other.0))
    }

    pub(crate) fn times_mod(&self, factor: &Self, modulus: &Self) -> Self {
        Self(&self.0 * &factor.0 % &modulus.0)
    }

    pub(crate) fn power_mod(&self, n: &Self, modulus: &Self) -> Self {
        Self((&self.0 % &modulus.0).mod_pow(&n.0, &modulus.0))
    }

    pub(crate) fn minus_one_mod(&self, modulus: &Self) -> Self {
        Self((&self.0 + &modulus.0 - Natural::from(1u32)) % &modulus.0)
    }

    /// Whether this is a divisor of 2^exponent - 1 other than 1.
    pub(crate) fn divides_mersenne(&self, exponent: u32) -> bool {
        self.0 > 2u32 && Self::from(2).power_mod(&exponent.into(), self).is_one()
    }

    /// The bit worth 2^index.
    pub(crate) fn bit(&self, index: u32) -> bool {
        self.0.get_bit(index.into())
    }

    pub(crate) fn bit_length(&self) -> u64 {
        self.0.significant_bits()
    }
}

impl From<u32> for Integer {
    fn from(value: u32) -> Self {
        Self(value.into())
    }
}

impl From<&Residue> for Integer {
    fn from(residue: &Residue) -> Self {
        Self(Natural::from_limbs_asc(residue.limbs()))
    }
}

impl fmt::Display for Integer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
