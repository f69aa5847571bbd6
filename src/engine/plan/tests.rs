//! What needs no device. `tests/kernels/` runs the kernels.

use super::shape::Shape;
use super::{Doubles, Field, Limits, candidates, lengths};
use crate::residue::MAX_EXPONENT;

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
