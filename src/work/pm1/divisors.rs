//! Finds the factors in a P-1 stage's last residue by a GCD on the host, and verifies them.
//!
//! A GCD may be the product of several factors. To split it, both stages are repeated modulo the
//! GCD, which is cheap, and stopped at the first prime that reveals one of the factors.

use std::collections::HashMap;

use super::Bounds;
use super::stage1::exponent_primes;
use crate::bignum::{Integer, primes_up_to};
use crate::gimps::TaskId;
use crate::residue::Residue;

/// A GCD of more bits than this is not split. It would take dozens of factors to reach that size.
pub(super) const LARGEST_TO_SPLIT: u64 = 4096;
/// The bases tried in turn to split a GCD; one fails if it has the same order modulo two factors.
/// None divides a composite M. Base 2 would always fail: its order is p modulo every factor.
const BASES: [u32; 7] = [3, 5, 7, 11, 13, 17, 19];
/// `first_common` multiplies this many values x - 1 together, and takes one GCD for them all.
const BATCH: usize = 256;

#[derive(Clone)]
pub(super) struct FactorSearch {
    pub(super) task_id: TaskId,
    /// The product of the known factors.
    pub(super) known: Option<Integer>,
    /// The bounds B1 and B2 that the stages have covered. B2 is `None` after stage 1 alone.
    pub(super) bounds: Bounds,
}

impl FactorSearch {
    /// The new proper factors that a stage's last residue reveals, smallest first. The GCD is slow.
    pub(super) fn factors(&self, residue: &Residue) -> Vec<Integer> {
        let (task_id, exponent) = (self.task_id, self.task_id.exponent);
        let stage = if self.bounds.b2.is_some() { 2 } else { 1 };
        log::info!("{task_id}: starting the GCD of stage {stage}");
        let (mersenne, residue) = (Integer::mersenne(exponent), Integer::from(residue));
        let multiple = if stage == 1 { residue.minus_one_mod(&mersenne) } else { residue };
        let cofactor = self.known.iter().fold(mersenne, |whole, known| whole.over(known));

        let mut factors = self.split(multiple.gcd(&cofactor));
        factors.retain(|factor| *factor != cofactor && factor.divides_mersenne(exponent));
        factors.sort();
        factors
            .iter()
            .for_each(|factor| log::info!("{task_id}: stage {stage} found the factor {factor}"));
        if factors.is_empty() {
            log::info!("{task_id}: stage {stage} found no factor");
        }
        factors
    }

    fn split(&self, n: Integer) -> Vec<Integer> {
        let passes_fermat = |&base: &u32| {
            Integer::from(base).power_mod(&n, &n) == Integer::from(base).power_mod(&1.into(), &n)
        };
        if n.bit_length() > LARGEST_TO_SPLIT || BASES.iter().all(passes_fermat) {
            return vec![n];
        }
        match BASES.iter().find_map(|&base| self.separate(&n, base.into())) {
            Some(part) => [self.split(n.over(&part)), self.split(part)].concat(),
            None => vec![n],
        }
    }

    /// Looks for a proper factor of n. If the GCD jumps from 1 to n at a single prime q, the search
    /// is repeated from `start`^q, until a GCD is less than n or `start` becomes 1.
    fn separate(&self, n: &Integer, mut start: Integer) -> Option<Integer> {
        loop {
            let (prime, common) = self.first_catch(n, &start)?;
            if common != *n {
                return Some(common);
            }
            start = Some(start.power_mod(&prime.into(), n)).filter(|start| !start.is_one())?;
        }
    }

    /// Repeats both stages mod n from the base `start`. Returns the first prime at which the
    /// running power x has gcd(x - 1, n) > 1, and that GCD.
    fn first_catch(&self, n: &Integer, start: &Integer) -> Option<(u32, Integer)> {
        let Bounds { b1, b2 } = self.bounds;
        let mut x = start.clone();
        let stage1 =
            [1].into_iter().chain(exponent_primes(self.task_id.exponent, b1)).map(|prime| {
                x = x.power_mod(&prime.into(), n);
                (prime, x.clone())
            });
        first_common(n, stage1).or_else(|| {
            let (mut power, mut last, mut by_gap) = (Integer::from(1), 0, HashMap::new());
            let stage2 = primes_up_to(b2?).filter(|&prime| prime > b1).map(|prime| {
                let gap = prime - std::mem::replace(&mut last, prime);
                let step = by_gap.entry(gap).or_insert_with(|| x.power_mod(&gap.into(), n));
                power = power.times_mod(step, n);
                (prime, power.clone())
            });
            first_common(n, stage2)
        })
    }
}

/// Among the pairs (prime, x) in `powers`, finds the first with gcd(x - 1, n) > 1. Returns its
/// prime and that GCD.
fn first_common(
    n: &Integer,
    powers: impl Iterator<Item = (u32, Integer)>,
) -> Option<(u32, Integer)> {
    let mut multiples = powers.map(|(prime, power)| (prime, power.minus_one_mod(n))).peekable();
    while multiples.peek().is_some() {
        let batch: Vec<_> = multiples.by_ref().take(BATCH).collect();
        let product = batch.iter().fold(Integer::from(1), |all, (_, each)| all.times_mod(each, n));
        if !product.gcd(n).is_one() {
            let mut commons = batch.into_iter().map(|(prime, multiple)| (prime, multiple.gcd(n)));
            return commons.find(|(_, common)| !common.is_one());
        }
    }
    None
}
