//! Tests of plans, which need no device. `tests/kernels/` runs the kernels.

use super::cost::guessed_time;
use super::l2_hints::L2Hints;
use super::shape::Shape;
use super::{Doubles, Field, Limits, Plan, candidates, chips, lengths};
use crate::device::{DeviceInfo, Vendor};
use crate::residue::MAX_EXPONENT;

pub(in crate::engine) fn limits_of(chip: &str) -> Limits {
    Limits::of(&chips::typical_card(chip).unwrap())
}

/// An unknown GPU with the least local memory that OpenCL allows, and groups of 256 threads.
fn small() -> Limits {
    let card = chips::typical_card("gfx").unwrap();
    Limits::of(&DeviceInfo {
        vendor: Vendor::Other,
        local_memory: None,
        max_group_size: None,
        ..card
    })
}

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

/// The plans were timed by `bench --candidates` on an H200.
#[test]
fn without_fp64_the_first_guess_is_a_plan_that_came_within_5_percent_of_the_best() {
    for (exponent, plan) in [
        (77_936_863, "FP32+3P28, 1.75M"),
        (85_000_007, "FP32+3P28, 2M"),
        (99_000_007, "FP32+3P29, 2M"),
        (130_000_001, "FP32+2P28, 4M"),
        (148_800_013, "FP32+2P28, 4.5M"),
        (197_000_003, "FP32+3P29, 4M"),
        (332_192_831, "FP32+3P29, 7M"),
    ] {
        let guess = first_guess(exponent, &with_primes(), &limits_of("sm_90")).to_string();
        assert!(guess.starts_with(plan), "M{exponent}: {guess}");
        assert_eq!(first_guess(exponent, &Field::ALL, &limits_of("sm_90")).field, Field::FP64);
    }
}

#[test]
fn plans_with_primes_take_nothing_that_only_hopper_has() {
    for exponent in (25..32).flat_map(|power| [4, 5, 6, 7].map(|step| step << (power - 2))) {
        let plan = first_guess(exponent, &with_primes(), &limits_of("sm_90"));
        assert!(plan.rows.local_bytes().max(plan.columns.local_bytes()) <= 48 << 10, "{plan:#}");
        assert_eq!(plan.hints, L2Hints::NONE);
    }
}

#[test]
fn a_compute_unit_holds_the_groups_that_its_registers_and_its_local_memory_admit() {
    for (chip, shape, groups) in [
        ("sm_90", "16x16x8/s8/r80", 3),
        ("sm_89", "16x16x8/s8/r80", 2),
        ("sm_75", "16x16x8/s8/r80", 1),
        ("sm_75", "16x16x8/s4/r80", 3),
        // A group has nine waves: one group puts three on the busiest SIMD, and two put five.
        ("sm_89", "9x4x8x8/t288/s4/r96", 2),
        ("sm_89", "9x4x8x8/t288/s4/r104", 1),
        ("gfx906", "16x16x8/s4/r128", 2),
        ("gfx906", "16x16x8/s4/r168", 1),
        ("gfx942:sramecc+", "16x16x8/s4/r168", 3),
        ("gfx1030", "16x16x8/s4/r200", 2),
        ("gfx1100", "16x16x8/s4/r200", 3),
    ] {
        let limits = limits_of(chip);
        let shape = Shape::parse(shape, 8, &limits).unwrap();
        assert_eq!(shape.resident_groups(&limits), groups, "{shape:#} on {chip}");
    }
}

#[test]
fn a_generous_register_limit_does_not_lower_the_most_groups_that_may_run_at_once() {
    let limits = limits_of("sm_90");
    let groups =
        ["16x16x8/t256/s16/r128", "16x16x8/t256/s16/r255", "12x8x8/t128/s16/r168"].map(|text| {
            let shape = Shape::parse(text, 16, &limits).unwrap();
            (shape.resident_groups(&limits), shape.most_resident_groups(&limits))
        });
    assert_eq!(groups, [(2, 2), (1, 2), (3, 5)]);
}

#[test]
fn each_card_starts_with_two_groups_on_a_unit_and_soon_tries_two_crossings() {
    for chip in ["gfx906", "gfx942", "gfx1030", "gfx1100", "sm_75", "sm_86", "sm_89", "sm_120"] {
        let limits = limits_of(chip);
        for exponent in (80..=340).step_by(10).map(|millions| millions * 1_000_000) {
            let plan = first_guess(exponent, &Field::ALL, &limits);
            assert_eq!(plan.field.needs_fp64(), chip.starts_with("gfx9"));
            for shape in [&plan.rows, &plan.columns] {
                assert!(shape.resident_groups(&limits) >= 2, "{plan:#} on {chip}");
            }
            let next = &candidates::neighbours(&plan, &limits, false)[0];
            let needs_middle = !plan.field.needs_fp64() && plan.length() > 8 << 20;
            assert!(needs_middle || plan.middle.min(next.middle) == 1, "{plan:#} on {chip}");
        }
    }
}

#[test]
fn a_short_search_times_fp64_only_where_it_may_be_fast() {
    for (chip, is_fp64_timed) in [("sm_89", false), ("gfx1100", false), ("sm_103", true)] {
        let limits = limits_of(chip);
        assert_eq!(limits.doubles == Doubles::Unknown, is_fp64_timed);
        let starts = candidates::starts(148_800_013, &Field::ALL, 0..=u32::MAX, &limits).unwrap();
        let plans = candidates::plausible(&starts, &limits);
        assert_eq!(
            plans.iter().position(|plan| plan.field.needs_fp64()),
            is_fp64_timed.then_some(1)
        );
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
        let plan = candidates::likeliest(
            0,
            Field::parse(field).unwrap(),
            kilowords << 10,
            &limits_of("sm_90"),
        );
        let ratio = guessed_time(&plan.unwrap(), &limits_of("sm_90")) / micros;
        assert!((0.93..1.07).contains(&ratio), "{field}, {kilowords}K: {ratio}");
    }
}

#[test]
fn an_h100_starts_from_a_tuned_plan_and_can_fall_back_on_a_plain_one() {
    let starts = |exponent| {
        let plans = candidates::starts(exponent, &[Field::FP64], 0..=u32::MAX, &limits_of("sm_90"))
            .unwrap();
        let in_full = plans.iter().map(|plan| format!("{plan:#}"));
        in_full.map(|plan| plan.split_once("columns ").unwrap().1.to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(
        starts(136_279_841)[..2],
        ["15x16x8/t256/s16/r128, 4/16 kept, 64 ahead, fused)", "15x16x8/t256/s8/r128)"]
    );
    assert_eq!(starts(77_936_863)[0], "11x16x8/t192/s16/r168, 8/16 kept, fused)");
    assert_eq!(
        starts(332_192_831)[..2],
        ["24x16x8/t256/s16/r128, 64 ahead)", "12x16x16/t256/s4/r255)"]
    );
}

#[test]
fn an_h100_holds_two_groups_of_each_pass_up_to_12m_words() {
    let limits = limits_of("sm_90");
    for length in lengths::all(Field::FP64).filter(|length| (4 << 20..=12 << 20).contains(length)) {
        let plan = candidates::likeliest(0, Field::FP64, length, &limits).unwrap();
        let groups = [&plan.rows, &plan.columns].map(|shape| shape.resident_groups(&limits));
        assert!(plan.middle == 1 && groups.iter().all(|&groups| groups >= 2), "{plan:#}");
    }
}

#[test]
fn every_length_has_plans_within_the_limits_of_each_kind_of_device() {
    let cases =
        Field::ALL.into_iter().flat_map(|field| lengths::all(field).map(move |n| (field, n)));
    for (field, length) in cases {
        for limits in [small(), limits_of("sm_90"), limits_of("sm_75"), limits_of("gfx906")] {
            let exponent = *lengths::exponents(field, length).end();
            let likeliest = candidates::likeliest(exponent, field, length, &limits).unwrap();
            for plan in candidates::neighbours(&likeliest, &limits, true) {
                assert_eq!((plan.length(), plan.flaw()), (length, None));
                for Shape { threads, registers, .. } in [&plan.rows, &plan.columns] {
                    assert!(*registers <= limits.unit.register_share(1, *threads), "{plan:#}");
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
        // Rounds need whole elements in local memory, and warps that keep their points.
        ("COLUMNS=12x4x4/t32/s4", "COLUMNS=12x4x4/t32/s4: give a shape"),
        ("COLUMNS=4x16x4/t32", "COLUMNS=4x16x4/t32: give a shape"),
        ("ROWS=8x4 COLUMNS=24x4", "radices above 18 are for FP64"),
        ("COLUMNS=3x8", "do not make the length"),
        ("ROWS=16x2 COLUMNS=16x6", "the rows must end in 4, 8 or 16"),
        ("ROWS=8x4 COLUMNS=16x6", "radices after the first must make a multiple of 4"),
        ("MIDDLE=17", "give 1 to 16"),
        ("HANDOVER=yes", "give 0 or 1"),
        ("NARROW_CARRY=2", "give 0 or 1"),
        ("KEPT=17", "give 0 to 16"),
        ("LOOK_AHEAD=-1", "give 0 to 4096"),
        ("KEPT=4", "cache hints need an H100"),
        ("FUSED=1", "fused passes need an NVIDIA GPU with fast FP64"),
    ] {
        let pairs = defines.split(' ').filter_map(|pair| pair.split_once('='));
        let defines: Vec<_> = pairs.map(|(name, value)| (name.into(), value.into())).collect();
        let plan = candidates::likeliest(86_243, with_primes()[0], 6144, &small()).unwrap();
        let refusal = plan.adjusted(&defines, &small()).unwrap_err();
        assert!(refusal.to_string().contains(cause), "{refusal}");
    }
}

#[test]
fn rows_cannot_run_in_rounds() {
    let plan = candidates::likeliest(86_243, Field::FP64, 6144, &small()).unwrap();
    let defines = [("ROWS", "12x4x4/t32"), ("COLUMNS", "4x4")];
    let refusal = plan.adjusted(&defines.map(|(k, v)| (k.into(), v.into())), &small()).unwrap_err();
    assert!(refusal.to_string().contains("the rows need a thread for each block"), "{refusal}");
}

#[test]
fn passes_are_fused_at_once_on_an_h100_and_tried_on_other_nvidia_chips_with_fast_fp64() {
    for (chip, at_once, tried) in [
        ("sm_90", true, true),
        ("sm_70", false, true),
        ("sm_80", false, true),
        ("sm_60", false, false),
        ("sm_89", false, false),
        ("sm_103", false, false),
        ("gfx942", false, false),
    ] {
        let limits = limits_of(chip);
        let guess = first_guess(148_800_013, &[Field::FP64], &limits);
        let others = candidates::neighbours(&guess, &limits, true);
        assert_eq!((guess.fused, others.iter().any(|plan| plan.fused)), (at_once, tried), "{chip}");
        assert_eq!(others[0].fused, tried && !at_once, "{chip}");
    }
}

#[test]
fn a_define_that_rules_out_fusing_turns_it_off_unless_it_was_asked_for() {
    let limits = limits_of("sm_90");
    let guess = first_guess(148_800_013, &[Field::FP64], &limits);
    for (name, value, need) in [
        ("HANDOVER", "0", "FP64, HANDOVER=1 and no middle pass"),
        ("COLUMNS", "16x16x8/r168", "the same threads and registers"),
    ] {
        let defines = [(name, value), ("FUSED", "1")].map(|(k, v)| (k.into(), v.into()));
        assert!(!guess.clone().adjusted(&defines[..1], &limits).unwrap().fused);
        let refusal = guess.clone().adjusted(&defines, &limits).unwrap_err();
        assert!(refusal.to_string().contains(need), "{refusal}");
    }
}
