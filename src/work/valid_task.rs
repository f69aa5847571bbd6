//! Validation: refuses a task whose exponent, bounds, factors or residue type cannot be used.

use std::ops::Deref;

use super::pm1::{B1_RANGE, MAX_B2, usual_cost};
use crate::bignum::Integer;
use crate::gimps::{Factors, Task, Work};
use crate::residue::MAX_EXPONENT;

const MAX_FACTORS: usize = 100;
/// The limit on the digits of all known factors together.
const MAX_DIGITS: usize = 10_000;

/// A task that has passed every check, with its known factors in plain decimal.
#[derive(Clone, Debug)]
pub(crate) struct ValidTask(Task);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidTask {
    #[error("the exponent {0} is not prime: the smallest that can be tested is 2")]
    TooSmall(u32),
    #[error("the exponent {0} is above the limit of {MAX_EXPONENT}")]
    TooLarge(u32),
    #[error(
        "the exponent {exponent} is not prime: it is a multiple of {factor}, \
         so 2^{factor} - 1 divides M{exponent}"
    )]
    Composite { exponent: u32, factor: u32 },
    #[error("the shift {shift} is not below the exponent {exponent}")]
    Shift { exponent: u32, shift: u32 },
    #[error("a certification takes 1 to {MAX_EXPONENT} squarings, not {0}")]
    Squarings(u32),
    #[error("M2 has no proof to certify")]
    NothingToCertify,
    #[error("B1 is {0}, and must be from {least} to {most}", least = B1_RANGE.start(), most = B1_RANGE.end())]
    B1(u64),
    #[error("B2 is {0}, which is above the limit of {MAX_B2}")]
    B2(u64),
    #[error("M2 is 3, which has no factor to find")]
    NothingToFactor,
    #[error("there is no residue type {0}: the types are 1 to 5")]
    ResidueType(u32),
    #[error("residue type {0} cannot be error-checked with known factors: only type 5 can")]
    TypeWithFactors(u32),
    #[error("the known factors are past the limit of {MAX_FACTORS}, or {MAX_DIGITS} digits in all")]
    TooManyFactors,
    #[error("{factor:?} is not a factor of M{exponent}")]
    NotAFactor { exponent: u32, factor: String },
    #[error("the product of the known factors is not a factor: one repeats or contains another")]
    RepeatedFactor,
    #[error("the known factors multiply to the whole number, which leaves nothing to test")]
    NoCofactor,
}

impl ValidTask {
    pub(crate) fn new(Task { exponent, work }: Task) -> Result<Self, InvalidTask> {
        check_exponent(exponent)?;
        let work = match work {
            Work::Prp { factors, residue_type } => match residue_type {
                6.. => return Err(InvalidTask::ResidueType(residue_type)),
                1..=4 if !factors.0.is_empty() => {
                    return Err(InvalidTask::TypeWithFactors(residue_type));
                }
                _ => Work::prp(checked_factors(exponent, &factors.0)?, residue_type),
            },
            Work::Ll => work,
            Work::Cert { squarings: 1..=MAX_EXPONENT } if exponent == 2 => {
                return Err(InvalidTask::NothingToCertify);
            }
            Work::Cert { squarings: 1..=MAX_EXPONENT } => work,
            Work::Cert { squarings } => return Err(InvalidTask::Squarings(squarings)),
            Work::Pm1 { params, factors } => match (params.b1, params.b2) {
                (Some(b1), _) if !B1_RANGE.contains(&b1) => return Err(InvalidTask::B1(b1)),
                (_, Some(b2)) if b2 > MAX_B2 => return Err(InvalidTask::B2(b2)),
                _ if exponent == 2 => return Err(InvalidTask::NothingToFactor),
                _ => Work::Pm1 { params, factors: Factors(checked_factors(exponent, &factors.0)?) },
            },
        };
        Ok(Self(Task { exponent, work }))
    }

    /// Checks that a value for [`super::Options::ll_shift`] is below the exponent.
    pub(crate) fn check_shift(&self, shift: u32) -> Result<(), InvalidTask> {
        let exponent = self.exponent;
        if shift < exponent { Ok(()) } else { Err(InvalidTask::Shift { exponent, shift }) }
    }

    /// The squarings in the whole task. 0 for P-1, to which `stop_at_iteration` does not apply.
    pub(crate) fn iterations(&self) -> u32 {
        match self.work {
            Work::Prp { .. } => self.exponent,
            Work::Ll => self.exponent - 2,
            Work::Cert { squarings } => squarings,
            Work::Pm1 { .. } => 0,
        }
    }

    /// The approximate duration of the task, in units of one squaring's time.
    pub(crate) fn expected_squarings(&self) -> u32 {
        match self.work {
            Work::Pm1 { params, .. } => usual_cost(self.exponent, params),
            _ => self.iterations(),
        }
    }

    /// The product of the known factors, if there are any.
    pub(super) fn known_part(&self) -> Option<Integer> {
        let parse = |text: &String| Integer::from_decimal(text).expect("the factors were checked");
        product(self.known_factors().iter().map(parse))
    }
}

impl Deref for ValidTask {
    type Target = Task;

    fn deref(&self) -> &Task {
        &self.0
    }
}

pub(crate) fn check_exponent(exponent: u32) -> Result<(), InvalidTask> {
    match exponent {
        0 | 1 => Err(InvalidTask::TooSmall(exponent)),
        2..=MAX_EXPONENT => match (2..=exponent.isqrt()).find(|&n| exponent.is_multiple_of(n)) {
            Some(factor) => Err(InvalidTask::Composite { exponent, factor }),
            None => Ok(()),
        },
        _ => Err(InvalidTask::TooLarge(exponent)),
    }
}

/// Returns the factors in plain decimal. Fails unless their product divides M and is less than M.
fn checked_factors(exponent: u32, texts: &[String]) -> Result<Vec<String>, InvalidTask> {
    if texts.len() > MAX_FACTORS || texts.iter().map(String::len).sum::<usize>() > MAX_DIGITS {
        return Err(InvalidTask::TooManyFactors);
    }
    let checked = |text: &String| match Integer::from_decimal(text.trim()) {
        Some(factor) if factor.divides_mersenne(exponent) => Ok(factor),
        _ => Err(InvalidTask::NotAFactor { exponent, factor: text.clone() }),
    };
    let factors: Vec<_> = texts.iter().map(checked).collect::<Result<_, _>>()?;
    match product(factors.iter().cloned()) {
        Some(part) if !part.divides_mersenne(exponent) => Err(InvalidTask::RepeatedFactor),
        Some(part) if part.bit_length() == u64::from(exponent) => Err(InvalidTask::NoCofactor),
        _ => Ok(factors.iter().map(Integer::to_string).collect()),
    }
}

fn product(factors: impl Iterator<Item = Integer>) -> Option<Integer> {
    factors.reduce(|product, factor| product.times(&factor))
}
