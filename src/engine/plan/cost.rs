//! A guess at the time of a squaring, which puts plans in order before any is built.
//!
//! The figures are fitted to `bench` on an H200, at the top exponent of each length from 1M to 28M
//! words. The tests hold some of those times.

use super::lengths::odd_factor;
use super::{Doubles, Limits, Plan};

/// The cost of two launches, since much of the device idles as each starts and ends.
const FIXED_MICROS: f64 = 10.0;
/// How much longer a squaring takes with slow FP64. At half of FP32's speed, arithmetic is 6 µs of
/// the 13 for each million words. Consumer cards have a 32nd or less, which makes that 96 µs.
const SLOW_FP64_FACTOR: f64 = 96.0 / 13.0;

/// The µs of a squaring on an H200, with its FP64 slowed down if the device's is slow.
pub(super) fn guessed_time(plan: &Plan, limits: &Limits) -> f64 {
    let per_million: f64 = plan.field.components.iter().map(|component| component.micros).sum();
    let factor = match (plan.field.needs_fp64(), limits.doubles) {
        (true, Doubles::Fast) => 1.0,
        (true, _) => SLOW_FP64_FACTOR,
        (false, _) => column_factor(plan),
    };
    FIXED_MICROS + f64::from(plan.length()) / f64::from(1 << 20) * per_million * factor
}

/// With primes, odd radices take more products, and long columns a fourth stage or a middle pass.
fn column_factor(plan: &Plan) -> f64 {
    match (plan.columns.line(), odd_factor(plan.columns.line())) {
        _ if plan.middle > 1 => 1.34,
        (..=2048, 1) => 1.0,
        (..=2048, 9) => 1.21,
        (..=2048, _) => 1.09,
        (..=3072, _) => 1.13,
        _ => 1.21,
    }
}
