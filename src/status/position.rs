//! How far a task has come: its stage and iteration, from a worker's report or from a checkpoint.

use std::f64::consts::LN_2;

use serde::Serialize;

use super::snapshot::Running;
use crate::gimps::{TaskId, WorkType};
use crate::store::{Extension, Saved};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Position {
    /// As in [`Running::stage`].
    pub(crate) stage: String,
    pub(crate) iteration: u32,
    /// 0 if the stage's length is not known.
    pub(crate) total: u32,
}

impl Position {
    pub(crate) fn of_running(task: &Running) -> Self {
        Self { stage: task.stage.clone(), iteration: task.iteration, total: task.total }
    }

    /// `cert_squarings` is a certification's length, which only its work line gives.
    pub(crate) fn of_saved(task_id: TaskId, saved: &Saved, cert_squarings: u32) -> Self {
        let (exponent, iteration) = (task_id.exponent, saved.header.iteration);
        // Counting P-1's iterations exactly takes a sieve up to the bound, which is too slow here.
        let estimate = |total: f64| (total as u32).max(iteration.saturating_add(1));
        let (stage, total) = match saved.extension {
            Extension::Of(WorkType::Ll) => ("testing", exponent.saturating_sub(2)),
            Extension::Of(WorkType::Cert) => ("testing", cert_squarings),
            Extension::Of(_) => ("testing", exponent),
            Extension::Stage1 { b1 } => ("stage1", estimate(stage1_bits(exponent, b1))),
            Extension::Stage2 { b1, b2 } => ("stage2", estimate(primes_to(b2) - primes_to(b1))),
        };
        Self { stage: stage.into(), iteration, total }
    }

    /// The share of the stage that is done, from 0 to 1.
    pub(super) fn share(&self) -> f64 {
        (f64::from(self.iteration) / f64::from(self.total.max(1))).min(1.0)
    }
}

/// The length of stage 1's exponent, 2p lcm(1, ..., B1), in bits: ln lcm(1, ..., n) is close to n.
fn stage1_bits(exponent: u32, b1: u32) -> f64 {
    f64::from(b1) / LN_2 + (2.0 * f64::from(exponent)).log2()
}

/// The number of primes up to n is close to n / (ln n - 1 - 1 / ln n).
fn primes_to(n: u32) -> f64 {
    let log = f64::from(n.max(16)).ln();
    f64::from(n) / (log - 1.0 - 1.0 / log)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// There are 78,498 primes below 10^6 and 5,761,455 below 10^8, and ln lcm(1, ..., 10^6) is
    /// 999,586.6.
    #[test]
    fn the_lengths_of_both_stages_are_right_to_a_thousandth() {
        let is_close = |estimate: f64, exact: f64| (estimate / exact - 1.0).abs() < 1e-3;
        assert!(is_close(stage1_bits(136_279_841, 1_000_000), 999_586.6 / LN_2 + 28.0));
        assert!(is_close(primes_to(100_000_000) - primes_to(1_000_000), 5_682_957.0));
    }
}
