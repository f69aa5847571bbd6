//! The cost model: estimates the time of a squaring, so as to rank plans before any is built.
//!
//! The figures are fitted to `bench` on an H200, at the largest exponent of each length from 1M to
//! 28M words. `tests.rs` lists some of the measured times.

use super::lengths::odd_factor;
use super::{Doubles, Limits, Plan};

/// The fixed cost of a squaring's two launches: much of the device idles as each starts and ends.
const FIXED_MICROS: f64 = 10.0;
/// How many times longer a squaring takes where FP64 is slow. On an H200, whose FP64 has half of
/// FP32's speed, arithmetic takes 6 of the 13 µs for each million words. On consumer cards FP64 has
/// a 32nd of FP32's speed or less, so arithmetic takes 96 µs, which hides the rest.
const SLOW_FP64_FACTOR: f64 = 96.0 / 13.0;

/// The estimated µs of a squaring on an H200. FP64 plans are penalised unless this device's FP64 is
/// known to be fast.
pub(super) fn guessed_time(plan: &Plan, limits: &Limits) -> f64 {
    let per_million: f64 = plan.field.components.iter().map(|component| component.micros).sum();
    let factor = match (plan.field.needs_fp64(), limits.doubles) {
        (true, Doubles::Fast) => 1.0,
        (true, _) => SLOW_FP64_FACTOR,
        (false, _) => column_factor(plan),
    };
    FIXED_MICROS + f64::from(plan.length()) / f64::from(1 << 20) * per_million * factor
}

/// How much the columns' length slows a plan with primes. Odd radices take more multiplications,
/// and long columns need a fourth stage or a middle pass.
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
