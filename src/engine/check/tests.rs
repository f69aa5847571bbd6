//! Tests the known-answer test and the cross-check on engines that have one flaw each.

use super::{cross_check, known_answer};
use crate::engine::builtin::Builtin;
use crate::engine::{
    Comparison, Difference, Engine, Health, Multiplicand, Readback, Register, Result, Step,
};
use crate::residue::Residue;

use Flaw::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Flaw {
    Nothing,
    FlipsBit(u32),
    SkipsTripling,
    SkipsSubtracting,
    SkipsMultiplying,
    SkipsDifferences,
    SkipsCopying,
    FindsAllEqual,
    ReadsZeros,
    Reports(Health),
}

const EXPONENT: u32 = 9941;

/// The built-in engine, with at most one flaw.
struct Flawed(Builtin, Flaw);

fn flawed(flaw: Flaw) -> Flawed {
    Flawed(Builtin::new(EXPONENT, cross_check::NEEDS), flaw)
}

impl Engine for Flawed {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn length(&self) -> Option<u32> {
        None
    }

    fn load(&mut self, target: Register, value: &Residue) -> Result<()> {
        self.0.load(target, value)
    }

    fn read(&mut self, source: Register) -> Result<Readback> {
        match self.1 {
            ReadsZeros => Ok(Readback::new(|| Residue::from_u64(EXPONENT, 0))),
            FlipsBit(bit) => {
                let mut limbs = self.0.read(source)?.into_residue().limbs().to_vec();
                limbs[bit as usize / 64] ^= 1 << (bit % 64);
                Ok(Readback::new(|| Residue::from_limbs(EXPONENT, limbs).unwrap()))
            }
            _ => self.0.read(source),
        }
    }

    fn copy(&mut self, target: Register, source: Register) -> Result<()> {
        if self.1 == SkipsCopying { Ok(()) } else { self.0.copy(target, source) }
    }

    fn square(&mut self, target: Register, steps: &[Step]) -> Result<()> {
        let taken = |&step: &Step| match (self.1, step) {
            (SkipsTripling, Step::Tripled) | (SkipsSubtracting, Step::MinusPowerOfTwo(_)) => {
                Step::Plain
            }
            _ => step,
        };
        let steps: Vec<Step> = steps.iter().map(taken).collect();
        self.0.square(target, &steps)
    }

    fn prepare(&mut self, target: Multiplicand, source: Register) -> Result<()> {
        self.0.prepare(target, source)
    }

    fn multiply(&mut self, target: Register, factor: Multiplicand) -> Result<()> {
        if self.1 == SkipsMultiplying { Ok(()) } else { self.0.multiply(target, factor) }
    }

    fn multiply_by_differences(&mut self, target: Register, pairs: &[Difference]) -> Result<()> {
        match self.1 {
            SkipsDifferences => {
                pairs.iter().try_for_each(|&(minuend, _)| self.0.multiply(target, minuend))
            }
            _ => self.0.multiply_by_differences(target, pairs),
        }
    }

    fn compare(&mut self, left: Register, right: Register) -> Result<Comparison> {
        if self.1 == FindsAllEqual { Ok(Comparison::Equal) } else { self.0.compare(left, right) }
    }

    fn settle(&mut self) -> Result<Health> {
        if let Reports(health) = self.1 { Ok(health) } else { self.0.settle() }
    }
}

#[test]
fn both_checks_pass_a_right_engine_and_reject_wrong_ones() {
    let verdicts = |flaw| {
        let agrees = cross_check::agrees(&mut flawed(flaw), EXPONENT).unwrap().is_some();
        (known_answer::holds(&mut flawed(flaw), EXPONENT).unwrap(), agrees)
    };
    assert_eq!(verdicts(Nothing), (true, true));
    let flips = (0..EXPONENT).step_by(497).map(FlipsBit);
    let others = [
        SkipsTripling,
        SkipsSubtracting,
        SkipsMultiplying,
        SkipsDifferences,
        SkipsCopying,
        FindsAllEqual,
        ReadsZeros,
    ];
    for flaw in flips.chain(others) {
        assert_eq!(verdicts(flaw), (false, false), "{flaw:?}");
    }
}

#[test]
fn a_right_answer_from_an_unhealthy_engine_is_rejected() {
    for (roundoff, faulted) in [(0.45, false), (f32::NAN, false), (0.0, true)] {
        let flaw = Reports(Health { roundoff, faulted });
        assert!(!known_answer::holds(&mut flawed(flaw), EXPONENT).unwrap(), "{flaw:?}");
    }
}
