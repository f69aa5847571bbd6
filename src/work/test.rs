//! Which test to run.

use std::fmt;

use super::pm1::{B1_RANGE, MAX_B2, usual_cost};
use super::variant::{MAX_DIGITS, MAX_FACTORS};
use crate::gimps::Pm1Params;
use crate::residue::MAX_EXPONENT;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Fermat's test to base 3.
    Prp,
    /// Lucas-Lehmer. `shift` is the shift count that the result will report, random by default.
    /// A test that resumes keeps the one it began with.
    Ll { shift: Option<u32> },
    /// A certification: squares the value in the work folder's `M<p>.cert` so many times.
    Cert { squarings: u32 },
    /// A search for a factor by Pollard's P-1 method.
    Pm1(Pm1Params),
}

/// A test of M = 2^exponent - 1 that can be run as it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Test {
    exponent: u32,
    kind: Kind,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidTask {
    #[error("the exponent {0} is not prime: the smallest that can be tested is 2")]
    TooSmall(u64),
    #[error("the exponent {0} is above the limit of {MAX_EXPONENT}")]
    TooLarge(u64),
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

impl Test {
    pub(crate) fn new(exponent: u64, kind: Kind) -> Result<Self, InvalidTask> {
        let exponent = match u32::try_from(exponent) {
            Ok(0 | 1) => return Err(InvalidTask::TooSmall(exponent)),
            Ok(exponent @ 2..=MAX_EXPONENT) => exponent,
            _ => return Err(InvalidTask::TooLarge(exponent)),
        };
        if let Some(factor) = (2..=exponent.isqrt()).find(|&n| exponent.is_multiple_of(n)) {
            return Err(InvalidTask::Composite { exponent, factor });
        }
        match kind {
            Kind::Ll { shift: Some(shift) } if shift >= exponent => {
                Err(InvalidTask::Shift { exponent, shift })
            }
            Kind::Cert { squarings } if !(1..=MAX_EXPONENT).contains(&squarings) => {
                Err(InvalidTask::Squarings(squarings))
            }
            Kind::Cert { .. } if exponent == 2 => Err(InvalidTask::NothingToCertify),
            Kind::Pm1(Pm1Params { b1: Some(b1), .. }) if !B1_RANGE.contains(&b1) => {
                Err(InvalidTask::B1(b1))
            }
            Kind::Pm1(Pm1Params { b2: Some(b2), .. }) if b2 > MAX_B2 => Err(InvalidTask::B2(b2)),
            Kind::Pm1(_) if exponent == 2 => Err(InvalidTask::NothingToFactor),
            _ => Ok(Self { exponent, kind }),
        }
    }

    pub(crate) fn exponent(&self) -> u32 {
        self.exponent
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// The number of squarings in the whole test. P-1 has no iteration at which it could be told to
    /// stop, so it counts none.
    pub(crate) fn iterations(&self) -> u32 {
        match self.kind {
            Kind::Prp => self.exponent,
            Kind::Ll { .. } => self.exponent - 2,
            Kind::Cert { squarings } => squarings,
            Kind::Pm1(_) => 0,
        }
    }

    /// About how long it takes.
    pub(crate) fn expected_squarings(&self) -> u32 {
        match self.kind {
            Kind::Pm1(params) => usual_cost(self.exponent, params),
            _ => self.iterations(),
        }
    }
}

impl fmt::Display for Test {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.kind {
            Kind::Prp => "PRP",
            Kind::Ll { .. } => "LL",
            Kind::Cert { .. } => "CERT",
            Kind::Pm1(_) => "P-1",
        };
        write!(f, "M{} {name}", self.exponent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_what_cannot_be_run_as_asked() {
        let refusal = |exponent| Test::new(exponent, Kind::Prp).err();
        assert_eq!(refusal(1), Some(InvalidTask::TooSmall(1)));
        assert_eq!(refusal(2), None);
        assert_eq!(refusal(4), Some(InvalidTask::Composite { exponent: 4, factor: 2 }));
        let square = InvalidTask::Composite { exponent: 19997 * 19997, factor: 19997 };
        assert_eq!(refusal(19997 * 19997), Some(square));
        assert_eq!(refusal(4_294_967_291), None);
        assert_eq!(refusal((1 << 32) + 7), Some(InvalidTask::TooLarge((1 << 32) + 7)));
        let shifted = Test::new(7, Kind::Ll { shift: Some(7) });
        assert_eq!(shifted, Err(InvalidTask::Shift { exponent: 7, shift: 7 }));
    }
}
