//! What needs no device. `tests/kernels/` runs the kernels.

use super::shape::Shape;
use super::{Doubles, Field, Limits, candidates, lengths};
use crate::engine::builtin::Builtin;
use crate::engine::{
    Comparison, Difference, Engine, Health, MAX_EXPONENT, Multiplicand, Register, Result, Snapshot,
    Step, cross_check, known_answer,
};
use crate::residue::Residue;

const SMALL: Limits = Limits {
    local_bytes: 32 << 10,
    unreported_local_bytes: None,
    steerable_cache_bytes: None,
    group_size: 256,
    groups_may_wait: true,
    limits_registers: false,
    doubles: Doubles::Slow,
};
const AMD: Limits = Limits { local_bytes: 64 << 10, ..SMALL };
pub(in crate::engine) const NVIDIA: Limits = Limits {
    local_bytes: 48 << 10,
    unreported_local_bytes: Some(227 << 10),
    steerable_cache_bytes: Some(19 << 20),
    group_size: 1024,
    groups_may_wait: true,
    limits_registers: true,
    doubles: Doubles::Fast,
};

#[test]
fn every_exponent_has_a_length_in_each_engine() {
    for field in [Field::Fp64, Field::M61M31] {
        let mut covered = 4999;
        for range in lengths::all(field).map(|length| lengths::exponents(field, length)) {
            if *range.start() - 1 <= covered {
                covered = *range.end();
            }
        }
        assert!(covered >= MAX_EXPONENT, "no length of {field} takes more than {covered}");
    }
}

#[test]
fn the_largest_known_prime_gets_these_lengths() {
    let shortest = |field| lengths::name(lengths::for_exponent(field, 136_279_841).next().unwrap());
    assert_eq!(Field::ALL.map(shortest), ["7.5M", "6M", "4M"]);
}

#[test]
fn slow_doubles_put_an_integer_transform_first() {
    let first = |limits| {
        candidates::starts(136_279_841, &Field::ALL, 0..=u32::MAX, limits).unwrap()[0].field
    };
    assert_eq!(first(&NVIDIA), Field::Fp64);
    assert_eq!(first(&AMD), Field::M61M31);
}

#[test]
fn an_h100_starts_from_a_tuned_plan_and_can_fall_back_on_a_plain_one() {
    let starts = |exponent, limits| {
        let plans = candidates::starts(exponent, &[Field::Fp64], 0..=u32::MAX, limits).unwrap();
        let in_full = plans.iter().map(|plan| format!("{plan:#}"));
        in_full.map(|plan| plan.split_once("columns ").unwrap().1.to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(
        starts(136_279_841, &NVIDIA)[..2],
        ["15x16x8/t256/s16/r128, 4/16 kept, 64 ahead)", "15x16x8/t256/s8/r128)"]
    );
    assert_eq!(starts(77_936_863, &NVIDIA)[0], "11x12x8/t192/s16/r128, 8/16 kept)");
    assert_eq!(starts(332_192_831, &NVIDIA)[0], "12x16x16/t256/s16/r255, 64 ahead)");
    assert_eq!(starts(136_279_841, &AMD), ["15x16x8/t256/s8/r128)", "16x16x8/t256/s8/r128)"]);
}

#[test]
fn every_length_has_plans_within_the_limits_of_each_kind_of_device() {
    let cases =
        Field::ALL.into_iter().flat_map(|field| lengths::all(field).map(move |n| (field, n)));
    for (field, length) in cases {
        for limits in [SMALL, NVIDIA, AMD] {
            let exponent = *lengths::exponents(field, length).end();
            let likeliest = candidates::likeliest(exponent, field, length, &limits).unwrap();
            for plan in candidates::neighbours(&likeliest, &limits, true) {
                assert_eq!((plan.length(), plan.flaw()), (length, None));
                for Shape { threads, registers, .. } in [&plan.rows, &plan.columns] {
                    assert!(threads.div_ceil(128) * 32 * registers <= 1 << 14, "{plan:#}");
                }
                assert_eq!(likeliest.clone().adjusted(&plan.defines(), &limits).unwrap(), plan);
            }
            for (shape, field) in [(&likeliest.rows, field), (&likeliest.columns, field.parts()[0])]
            {
                let local_bytes = 2 * shape.line() * shape.slice_bytes
                    + shape.shared_twiddles() * field.twiddle_bytes();
                assert!(
                    u64::from(local_bytes) <= limits.most_local_bytes(),
                    "{likeliest} on {limits:?}"
                );
                assert!(shape.threads <= limits.group_size, "{likeliest} on {limits:?}");
                assert!(Shape::parse(&shape.to_string(), field, &limits).is_some(), "{likeliest}");
            }
        }
    }
}

#[test]
fn a_define_that_the_plan_cannot_follow_is_refused() {
    for (defines, cause) in [
        ("ROWS=17x8", "ROWS=17x8: give a shape"),
        ("ROWS=0x8", "ROWS=0x8: give a shape"),
        ("ROWS=8x8/t0", "give a shape"),
        ("COLUMNS=2x8/t512", "COLUMNS=2x8/t512: give a shape"),
        ("COLUMNS=16x16x16/s16", "COLUMNS=16x16x16/s16: give a shape"),
        ("COLUMNS=3x8", "do not make the length"),
        ("ROWS=16x2 COLUMNS=16x6", "the rows must end in 4, 8 or 16"),
        ("ROWS=8x4 COLUMNS=12x8", "the odd factor must be in the last radix"),
        ("MIDDLE=17", "give 1 to 16"),
        ("HANDOVER=yes", "give 0 or 1"),
        ("NARROW_CARRY=2", "give 0 or 1"),
        ("KEPT=17", "give 0 to 16"),
        ("LOOK_AHEAD=-1", "give 0 to 4096"),
        ("KEPT=4", "cache hints need an H100"),
    ] {
        let pairs = defines.split(' ').filter_map(|pair| pair.split_once('='));
        let defines: Vec<_> = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        let plan = candidates::likeliest(86_243, Field::M61, 6144, &SMALL).unwrap();
        let refusal = plan.adjusted(&defines, &SMALL).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

#[derive(Clone, Copy, Debug)]
enum Flaw {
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
struct Flawed(Builtin, Option<Flaw>);

impl Flawed {
    fn new(flaw: Option<Flaw>) -> Self {
        Self(Builtin::new(EXPONENT, cross_check::NEEDS), flaw)
    }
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

    fn read(&mut self, source: Register) -> Result<Snapshot> {
        match self.1 {
            Some(Flaw::ReadsZeros) => Ok(Snapshot::new(|| Residue::from_u64(EXPONENT, 0))),
            Some(Flaw::FlipsBit(bit)) => {
                let mut limbs = self.0.read(source)?.into_residue().limbs().to_vec();
                limbs[bit as usize / 64] ^= 1 << (bit % 64);
                Ok(Snapshot::new(|| Residue::from_limbs(EXPONENT, limbs).unwrap()))
            }
            _ => self.0.read(source),
        }
    }

    fn copy(&mut self, target: Register, source: Register) -> Result<()> {
        match self.1 {
            Some(Flaw::SkipsCopying) => Ok(()),
            _ => self.0.copy(target, source),
        }
    }

    fn square(&mut self, target: Register, steps: &[Step]) -> Result<()> {
        let taken = |&step: &Step| match (self.1, step) {
            (Some(Flaw::SkipsTripling), Step::Tripled)
            | (Some(Flaw::SkipsSubtracting), Step::MinusPowerOfTwo(_)) => Step::Plain,
            _ => step,
        };
        let steps: Vec<Step> = steps.iter().map(taken).collect();
        self.0.square(target, &steps)
    }

    fn prepare(&mut self, target: Multiplicand, source: Register) -> Result<()> {
        self.0.prepare(target, source)
    }

    fn multiply(&mut self, target: Register, factor: Multiplicand) -> Result<()> {
        match self.1 {
            Some(Flaw::SkipsMultiplying) => Ok(()),
            _ => self.0.multiply(target, factor),
        }
    }

    fn multiply_by_differences(&mut self, target: Register, pairs: &[Difference]) -> Result<()> {
        match self.1 {
            Some(Flaw::SkipsDifferences) => {
                pairs.iter().try_for_each(|&(minuend, _)| self.0.multiply(target, minuend))
            }
            _ => self.0.multiply_by_differences(target, pairs),
        }
    }

    fn compare(&mut self, left: Register, right: Register) -> Result<Comparison> {
        match self.1 {
            Some(Flaw::FindsAllEqual) => Ok(Comparison::Equal),
            _ => self.0.compare(left, right),
        }
    }

    fn settle(&mut self) -> Result<Health> {
        match self.1 {
            Some(Flaw::Reports(health)) => Ok(health),
            _ => self.0.settle(),
        }
    }
}

#[test]
fn both_checks_pass_a_right_engine_and_reject_wrong_ones() {
    let verdicts = |flaw| {
        let agrees = cross_check::agrees(&mut Flawed::new(flaw), EXPONENT).unwrap().is_some();
        (known_answer::holds(&mut Flawed::new(flaw), EXPONENT).unwrap(), agrees)
    };
    assert_eq!(verdicts(None), (true, true));
    let flips = (0..EXPONENT).step_by(497).map(Flaw::FlipsBit);
    let others = [
        Flaw::SkipsTripling,
        Flaw::SkipsSubtracting,
        Flaw::SkipsMultiplying,
        Flaw::SkipsDifferences,
        Flaw::SkipsCopying,
        Flaw::FindsAllEqual,
        Flaw::ReadsZeros,
    ];
    for flaw in flips.chain(others) {
        assert_eq!(verdicts(Some(flaw)), (false, false), "{flaw:?}");
    }
}

#[test]
fn a_right_answer_from_an_unhealthy_engine_is_rejected() {
    for (roundoff, faulted) in [(0.45, false), (f32::NAN, false), (0.0, true)] {
        let flaw = Flaw::Reports(Health { roundoff, faulted });
        assert!(!known_answer::holds(&mut Flawed::new(Some(flaw)), EXPONENT).unwrap(), "{flaw:?}");
    }
}
