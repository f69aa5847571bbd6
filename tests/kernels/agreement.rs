//! The kernels against the built-in engine, on random residues of full size, by way of `selftest`.
//!
//! Between them the cases have every radix, every last radix, slice size and number of stages,
//! every field, idle threads, rounds, fused passes, and every way to carry. A length has one odd
//! factor, so radices 7, 9, 11, 13, 14, 18 and 22 each need a long transform of their own.
//!
//! A slow case has `#[ignore = "..."]` ahead of it, and a name that starts with `slow_`.

use crate::assert_logged;
use crate::common::Scratch;

#[derive(Clone, Copy)]
enum End {
    Bottom,
    Top,
}

struct Case {
    length: &'static str,
    end: End,
    /// For `--define`.
    defines: &'static str,
    /// How many words absorb a carry. It follows from the length and the end.
    carry_reach: u32,
}

macro_rules! cases {
    ($engine:ident: $($(#[$slow:meta])? $name:ident: $length:literal, $end:ident, $reach:literal, $defines:literal;)*) => {
        mod $engine {
            use super::*;
            $(#[test]
            $(#[$slow])?
            fn $name() {
                let (length, end, defines) = ($length, End::$end, $defines);
                agrees(stringify!($engine), &Case { length, end, defines, carry_reach: $reach });
            })*
        }
    };
}

// Slices, stages, handover and a large last radix each multiply PoCL's time, so they are spread out.
cases! { fp64:
    #[ignore = "takes long to build"]
    slow_radix_12_at_the_bottom: "6K", Bottom, 2, "HANDOVER=1 ROWS=12x4 COLUMNS=16x4/s2";
    radix_12_at_the_top_with_few_inboxes: "6K", Top, 1, "HANDOVER=1 GROUPS_AT_ONCE=4 ROWS=12x4 COLUMNS=16x4/s2";
    radices_3_and_5_with_wide_carries: "15K", Top, 1,
        "HANDOVER=1 NARROW_CARRY=0 GROUPS_AT_ONCE=1 ROWS=5x4/t12 COLUMNS=3x2x16x4/t100";
    fused_passes_with_early_and_late_groups: "6K", Top, 1,
        "HANDOVER=1 FUSED=1 GROUPS_AT_ONCE=4 ROWS=12x4/t16/r64 COLUMNS=4x4x4/t16/s8/r64";
    #[ignore = "takes long to build"]
    slow_fused_passes_with_odd_rows_rounds_and_wide_carries: "15K", Bottom, 2,
        "HANDOVER=1 FUSED=1 NARROW_CARRY=0 GROUPS_AT_ONCE=3 ROWS=5x2x4/t32/r64 COLUMNS=12x4x4/t32/s16/r64";
    radices_6_and_10: "15K", Bottom, 2, "HANDOVER=0 ROWS=6x16 COLUMNS=10x8/s8";
    #[ignore = "takes long to build"]
    slow_radix_15: "120K", Bottom, 3, "HANDOVER=1 ROWS=16x4 COLUMNS=15x16x4/s4";
    #[ignore = "a long transform"]
    slow_radix_7: "1.75M", Top, 1, "HANDOVER=0 ROWS=7x16x8 COLUMNS=16x16x4";
    #[ignore = "a long transform"]
    slow_radix_9: "1.125M", Top, 1, "HANDOVER=0 ROWS=16x16x4 COLUMNS=9x16x4";
    #[ignore = "a long transform"]
    slow_radix_11: "1.03125M", Bottom, 3, "HANDOVER=0 ROWS=16x16x4 COLUMNS=11x12x4";
    #[ignore = "a long transform"]
    slow_radix_13: "1.625M", Bottom, 3, "HANDOVER=0 ROWS=16x16x4 COLUMNS=13x16x4";
    #[ignore = "a long transform"]
    slow_radix_14: "1.75M", Bottom, 3, "HANDOVER=0 ROWS=16x16x4 COLUMNS=14x16x4";
    radix_24_with_a_partial_second_round: "12K", Top, 1, "HANDOVER=0 ROWS=4x4 COLUMNS=24x4x4/t64/s16";
    #[ignore = "takes long to build"]
    slow_radix_20_in_three_rounds: "10K", Top, 1, "HANDOVER=0 ROWS=4x4 COLUMNS=20x4x4/t32/s16";
    #[ignore = "a long transform"]
    slow_radix_22_and_a_last_radix_of_12: "1.03125M", Top, 1, "HANDOVER=0 ROWS=16x4x4 COLUMNS=22x8x12/t192";
    a_middle_pass: "6K", Top, 1, "HANDOVER=0 ROWS=8x4 MIDDLE=3 COLUMNS=8x4";
}

cases! { ntt:
    two_small_primes_at_the_top: "6K", Top, 1, "FIELD=FP32+2P28 HANDOVER=1 ROWS=8x4 COLUMNS=6x4x4";
    #[ignore = "takes long to build"]
    slow_two_large_primes_with_odd_rows_at_the_top: "5K", Top, 1,
        "FIELD=FP32+2P29 HANDOVER=0 ROWS=5x8 COLUMNS=8x8";
    three_large_primes_at_the_top: "8K", Top, 1, "FIELD=FP32+3P29 HANDOVER=1 ROWS=4x4 COLUMNS=8x8x4/s4";
    three_small_primes_with_a_middle_pass_at_the_bottom: "6K", Bottom, 2,
        "FIELD=FP32+3P28 HANDOVER=0 ROWS=4x4/s8 MIDDLE=8 COLUMNS=3x2x4";
    #[ignore = "a long transform"]
    slow_radix_7_at_the_top: "1.75M", Top, 1, "FIELD=FP32+3P28 HANDOVER=0 ROWS=8x4x4x4 COLUMNS=14x16x8";
    #[ignore = "a long transform"]
    slow_radix_9_at_the_bottom: "1.125M", Bottom, 3, "FIELD=FP32+2P28 HANDOVER=0 ROWS=8x4x4x4 COLUMNS=9x16x8";
    #[ignore = "a long transform"]
    slow_radix_18_in_rounds_at_the_top: "1.125M", Top, 1, "FIELD=FP32+2P29 HANDOVER=0 ROWS=8x8x4 COLUMNS=18x16x8/t256";
}

fn agrees(engine: &str, case: &Case) {
    let scratch = Scratch::new();
    let choice = format!("--engine {engine} --define {}", case.defines.replace(' ', " --define "));
    let exponent = exponent_at(&scratch, &choice, case.length, case.end);
    let options = format!("{exponent} {choice} --length {}", case.length);

    // Only a handover between groups can depend on their timing, which takes a long run to show.
    let has_handover = case.defines.contains("HANDOVER=1");
    let load_time = if has_handover { "2s" } else { "100ms" };
    let run = scratch.run(&format!("selftest {options} --load-time {load_time}")).succeeded();
    assert_logged(&run, &format!("M{exponent} passed"));
    assert_eq!(run.stderr.contains("no waits"), !has_handover, "{}", run.stderr);
    assert_eq!(run.stderr.contains(", fused)"), case.defines.contains("FUSED=1"), "{}", run.stderr);
    assert!(!run.stderr.contains("trying again"), "{}", run.stderr);

    scratch.run(&format!("compile {options} --dump . --source-only")).succeeded();
    let source = scratch.read(&format!("rows-M{exponent}.cl"));
    assert!(source.contains(&format!("#define CARRY_REACH {}\n", case.carry_reach)));
    let mut words = source.split(|c: char| !c.is_alphabetic());
    assert_eq!(words.any(|word| word == "double"), engine == "fp64");
}

/// The first or last prime that `length` takes, found by bisection. The refusal of a length that
/// does not exist lists those that would do, and opens no device.
fn exponent_at(scratch: &Scratch, choice: &str, length: &str, end: End) -> u32 {
    let takes = |exponent: u32| {
        let run = scratch.run(&format!("compile {exponent} {choice} --length 1"));
        let listed = run.stderr.split_once("it can at ").map_or("", |(_, listed)| listed);
        listed.split(',').any(|name| name.trim() == length)
    };
    let mut doublings = (13..29).map(|power| prime_inwards(1 << power, end));
    let mut inside = doublings.find(|&p| takes(p)).expect("the length exists");
    let mut outside = match end {
        End::Bottom => 0,
        End::Top => 1 << 30,
    };
    while inside.abs_diff(outside) > 1 {
        let middle = inside.midpoint(outside);
        if takes(prime_inwards(middle, end)) {
            inside = middle;
        } else {
            outside = middle;
        }
    }
    prime_inwards(inside, end)
}

/// The nearest prime from `number` on, going away from that end of a range.
fn prime_inwards(number: u32, end: End) -> u32 {
    let is_prime = |&n: &u32| n > 1 && (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
    match end {
        End::Bottom => (number..).find(is_prime),
        End::Top => (0..=number).rfind(is_prime),
    }
    .unwrap()
}
