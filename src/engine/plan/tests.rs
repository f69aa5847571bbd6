//! What needs no device. `tests/kernels/` runs the kernels.

use super::cost::guessed_time;
use super::shape::Shape;
use super::{Doubles, Field, Limits, Plan, candidates, lengths};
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
const GEFORCE: Limits = Limits {
    unreported_local_bytes: None,
    steerable_cache_bytes: None,
    doubles: Doubles::Slow,
    ..NVIDIA
};

fn with_primes() -> Vec<Field> {
    Field::ALL.into_iter().filter(|field| !field.needs_fp64()).collect()
}

fn first_guess(exponent: u32, fields: &[Field], limits: &Limits) -> Plan {
    candidates::starts(exponent, fields, 0..=u32::MAX, limits).unwrap().remove(0)
}

#[test]
fn every_exponent_has_a_length_in_each_engine() {
    for fields in [vec![Field::FP64], with_primes()] {
        let of_field =
            |&field: &Field| lengths::all(field).map(move |n| lengths::exponents(field, n));
        let mut ranges = Vec::from_iter(fields.iter().flat_map(of_field));
        ranges.sort_by_key(|range| *range.start());
        let mut covered = 4999;
        for range in ranges {
            if *range.start() - 1 <= covered {
                covered = covered.max(*range.end());
            }
        }
        assert!(covered >= MAX_EXPONENT, "no length of {} takes more than {covered}", fields[0]);
    }
}

#[test]
fn primes_have_the_roots_of_their_length_and_keep_their_limit() {
    let field = Field::parse("FP32+3P29").unwrap();
    assert_eq!(field.primes(4 << 20).unwrap(), [490_733_567, 484_442_111, 465_567_743]);
    assert_eq!(field.primes(32 << 20), None);
    for field in with_primes() {
        for length in lengths::all(field) {
            for q in field.primes(length).unwrap() {
                assert_eq!([(q + 1) % (length / 2), (q + 1) % (1 << 16)], [0, 0]);
                let (q, unit) = (f64::from(q), 2f64.powi(31) / f64::from(field.headroom()));
                assert!(q + q * q / 2f64.powi(33) < unit && q > 1.01 * 2f64.powi(24));
            }
        }
    }
}

/// By `bench --candidates` on an H200.
#[test]
fn without_fast_doubles_the_first_guess_is_a_plan_that_came_within_5_percent_of_the_best() {
    for (exponent, plan) in [
        (77_936_863, "FP32+3P28, 1.75M"),
        (85_000_007, "FP32+3P28, 2M"),
        (99_000_007, "FP32+3P29, 2M"),
        (130_000_001, "FP32+2P28, 4M"),
        (148_800_013, "FP32+2P28, 4.5M"),
        (197_000_003, "FP32+3P29, 4M"),
        (332_192_831, "FP32+3P29, 7M"),
    ] {
        let guess = first_guess(exponent, &Field::ALL, &GEFORCE).to_string();
        assert!(guess.starts_with(plan), "M{exponent}: {guess}");
        assert_eq!(first_guess(exponent, &Field::ALL, &NVIDIA).field, Field::FP64);
    }
}

#[test]
fn plans_with_primes_take_nothing_that_only_hopper_has() {
    for exponent in (25..32).flat_map(|power| [4, 5, 6, 7].map(|step| step << (power - 2))) {
        let [plain, hopper] =
            [GEFORCE, NVIDIA].map(|card| first_guess(exponent, &with_primes(), &card));
        assert_eq!(plain, hopper);
    }
}

#[test]
fn the_guesses_are_within_7_percent_of_the_times_on_an_h200() {
    for (field, kilowords, micros) in [
        ("FP32+3P29", 1024, 54.3),
        ("FP32+3P28", 1792, 92.4),
        ("FP32+2P29", 2304, 103.1),
        ("FP32+2P29", 2560, 105.0),
        ("FP32+3P29", 3072, 169.0),
        ("FP32+2P28", 4096, 140.0),
        ("FP32+3P29", 4096, 200.7),
        ("FP32+3P28", 5120, 264.9),
        ("FP32+3P29", 7168, 429.4),
        ("FP32+2P28", 8192, 324.1),
        ("FP32+3P29", 12_288, 761.2),
        ("FP32+2P29", 28_672, 1300.4),
        ("FP64", 7680, 105.8),
    ] {
        let plan = candidates::likeliest(0, Field::parse(field).unwrap(), kilowords << 10, &NVIDIA);
        let ratio = guessed_time(&plan.unwrap(), &NVIDIA) / micros;
        assert!((0.93..1.07).contains(&ratio), "{field}, {kilowords}K: {ratio}");
    }
}

#[test]
fn an_h100_starts_from_a_tuned_plan_and_can_fall_back_on_a_plain_one() {
    let starts = |exponent, limits| {
        let plans = candidates::starts(exponent, &[Field::FP64], 0..=u32::MAX, limits).unwrap();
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
            for shape in [&likeliest.rows, &likeliest.columns] {
                let local_bytes = 2 * shape.line() * shape.slice_bytes
                    + shape.shared_twiddles() * shape.element_bytes;
                assert!(
                    u64::from(local_bytes) <= limits.most_local_bytes(),
                    "{likeliest} on {limits:?}"
                );
                assert!(shape.threads <= limits.group_size, "{likeliest} on {limits:?}");
                assert!(
                    Shape::parse(&format!("{shape:#}"), shape.element_bytes, &limits).is_some(),
                    "{likeliest}"
                );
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
        ("ROWS=8x4 COLUMNS=16x6", "radices after the first must make a multiple of 4"),
        ("MIDDLE=17", "give 1 to 16"),
        ("HANDOVER=yes", "give 0 or 1"),
        ("NARROW_CARRY=2", "give 0 or 1"),
        ("KEPT=17", "give 0 to 16"),
        ("LOOK_AHEAD=-1", "give 0 to 4096"),
        ("KEPT=4", "cache hints need an H100"),
    ] {
        let pairs = defines.split(' ').filter_map(|pair| pair.split_once('='));
        let defines: Vec<_> = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        let plan = candidates::likeliest(86_243, with_primes()[0], 6144, &SMALL).unwrap();
        let refusal = plan.adjusted(&defines, &SMALL).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}
