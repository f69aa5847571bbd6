//! Chooses the proof power: the default for an exponent, lowered to fit the disk space.

use std::collections::BTreeSet;

use crate::gimps::proof::{MAX_PROOF_POWER, points, span};
use crate::store::LEAST_POWER;
use crate::work::ProofOptions;

/// The exponents at which Prime95's default proof power rises: from no proof to 5 at the first, and
/// then by one at each, up to 10.
const DEFAULT_POWER_STEPS: [u32; 6] =
    [105_000, 420_000, 1_700_000, 6_700_000, 26_600_000, 106_500_000];

/// Chooses a proof power from a test's iteration and the residues that the test has on disk.
pub(super) struct PowerChooser {
    pub(super) exponent: u32,
    pub(super) iteration: u32,
    pub(super) present: BTreeSet<u32>,
    pub(super) file_size: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Choice {
    pub(super) wanted: u32,
    pub(super) power: u32,
    /// The reason why `power` + 1 is out of reach, if `power` is below `wanted`.
    pub(super) limit: Option<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Limit {
    #[error("the exponent is too small for it")]
    Exponent,
    #[error("some of its residues up to this iteration are missing")]
    Missing,
    #[error("it needs {needed} bytes of disk, and there is room for {room}")]
    Disk { needed: u64, room: u64 },
}

impl PowerChooser {
    /// Picks the highest feasible power up to the wanted one. `room` is the bytes of disk available
    /// for the residues and the proof, or `None` to ignore free space.
    pub(super) fn choose(&self, options: &ProofOptions, room: Option<u64>) -> Choice {
        let wanted = options.power.unwrap_or_else(|| self.default_power().max(self.begun_power()));
        let mut choice = Choice { wanted, power: wanted.min(MAX_PROOF_POWER), limit: None };
        while choice.power > 0
            && let Some(limit) = self.limit(choice.power, options.disk, room)
        {
            (choice.power, choice.limit) = (choice.power - 1, Some(limit));
        }
        choice
    }

    /// The bytes of 2^power - 1 residue files, and of a proof, which holds power + 1 residues.
    pub(super) fn disk_need(&self, power: u32) -> u64 {
        ((1 << power) + u64::from(power)) * self.file_size
    }

    fn default_power(&self) -> u32 {
        match DEFAULT_POWER_STEPS.iter().filter(|&&step| self.exponent >= step).count() {
            0 => 0,
            steps => 4 + steps as u32,
        }
    }

    /// The proof power that an earlier run was saving residues for, or 0. It is the highest power
    /// whose first residue is on disk, since no lower power saves so early a residue.
    fn begun_power(&self) -> u32 {
        let was_begun = |&power: &u32| self.present.contains(&span(self.exponent, power));
        (1..=MAX_PROOF_POWER).rev().find(was_begun).unwrap_or(0)
    }

    fn limit(&self, power: u32, allowance: Option<u64>, free: Option<u64>) -> Option<Limit> {
        let points = points(self.exponent, power);
        if points.last().is_some_and(|&last| last >= self.exponent) {
            return Some(Limit::Exponent);
        }
        if !points.range(..=self.iteration).all(|point| self.present.contains(point)) {
            return Some(Limit::Missing);
        }
        let free = free.filter(|_| power > LEAST_POWER);
        let (needed, room) = (self.disk_need(power), free.into_iter().chain(allowance).min()?);
        (needed > room).then_some(Limit::Disk { needed, room })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fresh(exponent: u32) -> PowerChooser {
        PowerChooser { exponent, iteration: 0, present: BTreeSet::new(), file_size: 10 }
    }

    #[test]
    fn the_default_power_follows_the_exponent() {
        let exponents = [104_999, 105_019, 800_011, 82_589_933, 136_279_841, 399_999_959];
        let powers = exponents.map(|p| fresh(p).choose(&ProofOptions::default(), None).power);
        assert_eq!(powers, [0, 5, 6, 9, 10, 10]);
    }

    #[test]
    fn a_test_under_way_keeps_the_power_that_its_residues_have() {
        let chosen = |begun, power| {
            let present = points(800_011, begun).range(..=420_000).copied().collect();
            let chooser = PowerChooser { iteration: 420_000, present, ..fresh(800_011) };
            chooser.choose(&ProofOptions { power, ..ProofOptions::default() }, None)
        };
        assert_eq!(chosen(4, None), Choice { wanted: 6, power: 4, limit: Some(Limit::Missing) });
        assert_eq!(chosen(8, None), Choice { wanted: 8, power: 8, limit: None });
        assert_eq!([chosen(8, Some(3)).power, chosen(0, Some(3)).power], [3, 0]);
    }

    #[test]
    fn room_and_a_tiny_exponent_lower_the_power() {
        let power = |exponent, disk, room| {
            let options = ProofOptions { power: Some(10), disk, ..ProofOptions::default() };
            fresh(exponent).choose(&options, room).power
        };
        let p = 136_279_841;
        assert_eq!([10_340, 10_339, 0].map(|room| power(p, None, Some(room))), [10, 9, 5]);
        assert_eq!([10_340, 10_339, 200].map(|disk| power(p, Some(disk), None)), [10, 9, 4]);
        assert_eq!([3, 127].map(|p| power(p, None, None)), [1, 6]);
    }
}
