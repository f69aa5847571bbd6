//! What a PRP test is to say: of which number, and with which residue.

use super::{InvalidTask, Test};
use crate::bignum::Integer;

pub(super) const MAX_FACTORS: usize = 100;
/// Over all the factors together.
pub(super) const MAX_DIGITS: usize = 10_000;

/// All variants of an exponent share one chain of squarings, and so one [`Test`] and its
/// checkpoints. The default is type 1 for the whole of M, which is also what LL and CERT take.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Variant {
    factors: Vec<Integer>,
    residue_type: u8,
}

impl Default for Variant {
    fn default() -> Self {
        Self { factors: Vec::new(), residue_type: 1 }
    }
}

impl Variant {
    /// Checks that the factors, in decimal, divide M and leave a cofactor. A residue type of `None`
    /// or 0 is the default: 5 with factors, and otherwise 1.
    pub(crate) fn new(
        test: Test,
        factors: &[impl AsRef<str>],
        residue_type: Option<u32>,
    ) -> Result<Self, InvalidTask> {
        let residue_type = match (residue_type.unwrap_or(0), factors.is_empty()) {
            (0 | 5, false) => 5,
            // With no factor to divide out, type 5 is type 1.
            (0 | 5, true) => 1,
            (other @ 1..=4, true) => other as u8,
            (other @ 1..=4, false) => return Err(InvalidTask::TypeWithFactors(other)),
            (other, _) => return Err(InvalidTask::ResidueType(other)),
        };
        let digits: usize = factors.iter().map(|factor| factor.as_ref().len()).sum();
        if factors.len() > MAX_FACTORS || digits > MAX_DIGITS {
            return Err(InvalidTask::TooManyFactors);
        }
        let exponent = test.exponent();
        let checked = |text: &str| match Integer::from_decimal(text.trim()) {
            Some(factor) if factor.divides_mersenne(exponent) => Ok(factor),
            _ => Err(InvalidTask::NotAFactor { exponent, factor: text.into() }),
        };
        let factors = factors.iter().map(|text| checked(text.as_ref()));
        let variant = Self { factors: factors.collect::<Result<_, _>>()?, residue_type };
        match variant.known_part() {
            Some(part) if !part.divides_mersenne(exponent) => Err(InvalidTask::RepeatedFactor),
            Some(part) if part.bits().len() == exponent as usize => Err(InvalidTask::NoCofactor),
            _ => Ok(variant),
        }
    }

    /// In decimal, in the order given.
    pub(crate) fn factors(&self) -> Vec<String> {
        self.factors.iter().map(Integer::to_string).collect()
    }

    /// 1 to 5, for the result.
    pub(crate) fn residue_type(&self) -> u8 {
        self.residue_type
    }

    /// Types 2 and 4 come from x(p - 1), the square root of the last residue.
    pub(super) fn reports_square_root(&self) -> bool {
        matches!(self.residue_type, 2 | 4)
    }

    /// The product of the factors, if there are any.
    pub(super) fn known_part(&self) -> Option<Integer> {
        self.factors.iter().cloned().reduce(|product, factor| product.times(&factor))
    }
}
