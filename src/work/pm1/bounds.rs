//! Chooses the bounds B1 and B2 of P-1 that save the most time.

use super::chance::chance;
use super::layout::Layout;
use super::{B1_RANGE, MAX_B2};
use crate::gimps::{Hundredths, Pm1Params};
use crate::store::Extension;

/// The average number of primality tests that finding a factor makes needless, if M is untested.
/// The figure is Prime95's.
const DEFAULT_TESTS_SAVED: f64 = 1.3;
/// The candidate bounds are these numbers times 10, 100, 1000 and so on.
const ROUND_NUMBERS: [u64; 18] =
    [10, 11, 12, 14, 16, 18, 20, 23, 26, 30, 35, 40, 45, 50, 60, 70, 80, 90];
/// When B2 is chosen automatically, it is at most this many times B1.
const WIDEST_RATIO: u32 = 200;
const USUAL_RATIO: u32 = 10;
const USUAL_TABLE: usize = 260;

/// B1 and B2, both inclusive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    pub(crate) b1: u32,
    /// Above B1, or `None` for stage 1 alone.
    pub(crate) b2: Option<u32>,
}

impl Bounds {
    fn new(b1: u32, b2: u32) -> Self {
        Self { b1, b2: Some(b2).filter(|&b2| b2 > b1) }
    }
}

/// The expected cost and gain of P-1 on one exponent. The unit of time is one squaring.
pub(super) struct CostModel {
    exponent: u32,
    b1: Option<u32>,
    b2: Option<u32>,
    depth: f64,
    tests_saved: f64,
    table_room: usize,
}

impl CostModel {
    pub(super) fn new(exponent: u32, params: Pm1Params, table_room: usize) -> Self {
        let narrow = |bound: u64| u32::try_from(bound).expect("a test's bounds have been checked");
        // M has been trial-factored up to 2^depth. That costs 2^depth / p, and a primality test
        // costs p^2, so the usual 2^depth grows as p^3. The depth is 77 at p = 100,000,000.
        let usual_depth = (3.0 * f64::from(exponent).log2() - 3.0).round();
        Self {
            exponent,
            b1: params.b1.map(narrow),
            b2: params.b2.map(narrow),
            depth: params.depth.map_or(usual_depth, f64::from),
            tests_saved: params.tests_saved.map_or(DEFAULT_TESTS_SAVED, f64::from),
            table_room,
        }
    }

    /// Keeps any bound that was given, and chooses the rest. `begun` lists the stages that have
    /// checkpoints. The ideal bounds vary with free memory, so to avoid losing that work, a
    /// checkpoint's B1 is kept if it is within a factor of 3 of the ideal.
    pub(super) fn best(&self, begun: &[Extension]) -> Bounds {
        let ideal = self.best_with(self.b1, self.b2);
        let is_near = |b1: &u32| (ideal.b1 / 3..=ideal.b1 * 3).contains(b1);
        let begun_b1 = begun.iter().filter_map(|extension| match *extension {
            Extension::Stage1 { b1 } => Some(b1).filter(is_near),
            _ => None,
        });
        let b1 = self.b1.or(begun_b1.max()).unwrap_or(ideal.b1);
        let begun_b2 = begun.iter().filter_map(|extension| match *extension {
            Extension::Stage2 { b1: its_b1, b2 } if its_b1 == b1 => Some(b2),
            _ => None,
        });
        self.best_with(Some(b1), self.b2.or(begun_b2.max()))
    }

    fn best_with(&self, b1: Option<u32>, b2: Option<u32>) -> Bounds {
        let most_b1 = b2.filter(|&b2| b2 > 1).map_or(u64::MAX, u64::from).min(*B1_RANGE.end());
        let any_b1 = || round_numbers(most_b1).chain([most_b1 as u32]).collect();
        let any_b2 = |b1: u32| {
            let above = round_numbers(MAX_B2).filter(|&b2| b2 > b1 && b2 / WIDEST_RATIO <= b1);
            above.chain([0]).collect::<Vec<_>>()
        };
        let candidates = b1.map_or_else(any_b1, |b1| vec![b1]).into_iter().flat_map(|b1| {
            let b2s = b2.map_or_else(|| any_b2(b1), |b2| vec![b2]);
            b2s.into_iter().map(move |b2| Bounds::new(b1, b2))
        });
        self.best_of(candidates)
    }

    /// A few widely spaced bounds, in rising order, for estimates that many work lines need.
    fn rough_candidates(&self) -> impl Iterator<Item = Bounds> {
        let any_b1 = || round_numbers(*B1_RANGE.end()).step_by(4).collect();
        let b1s = self.b1.map_or_else(any_b1, |b1| vec![b1]).into_iter();
        let usual_b2 = |b1: u32| b1.saturating_mul(USUAL_RATIO).min(MAX_B2 as u32);
        b1s.map(move |b1| Bounds::new(b1, self.b2.unwrap_or_else(|| usual_b2(b1))))
    }

    fn best_of(&self, candidates: impl Iterator<Item = Bounds>) -> Bounds {
        let rated = candidates.map(|bounds| (self.saving(bounds), bounds));
        rated.max_by(|a, b| a.0.total_cmp(&b.0)).expect("there is always a candidate").1
    }

    /// The squarings that finding a factor is expected to save, minus those that P-1 costs. A
    /// factor found in stage 1 also saves the cost of stage 2.
    fn saving(&self, bounds: Bounds) -> f64 {
        let first = Bounds { b2: None, ..bounds };
        let spared = self.chance(first) * (self.cost(bounds) - self.cost(first));
        self.chance(bounds) * self.tests_saved * f64::from(self.exponent) + spared
            - self.cost(bounds)
    }

    /// The cost of both stages, in squarings. Stage 1 takes one for each bit of its exponent E, and
    /// E is about 2p exp(B1).
    pub(super) fn cost(&self, Bounds { b1, b2 }: Bounds) -> f64 {
        let stage2 = b2.map_or(0.0, |b2| Layout::best(b1, b2, self.table_room).squarings());
        f64::from(b1) * std::f64::consts::LOG2_E + (2.0 * f64::from(self.exponent)).log2() + stage2
    }

    fn chance(&self, Bounds { b1, b2 }: Bounds) -> f64 {
        chance(self.exponent, self.depth, b1.into(), b2.unwrap_or(b1).into())
    }

    pub(super) fn describe(&self, bounds: Bounds) -> String {
        let second = bounds.b2.map_or("no stage 2".into(), |b2| format!("B2={b2}"));
        format!(
            "B1={}, {second}; a {:.2}% chance of a factor above {} bits, for {:.2}% of a test's time",
            bounds.b1,
            100.0 * self.chance(bounds),
            self.depth,
            100.0 * self.cost(bounds) / f64::from(self.exponent),
        )
    }
}

/// Scales `tests_saved` down for a test that is partly done: a factor saves only the part left.
pub(crate) fn with_share_done(params: Pm1Params, share_done: f64) -> Pm1Params {
    let saved = params.tests_saved.map_or(DEFAULT_TESTS_SAVED, f64::from) * (1.0 - share_done);
    Pm1Params { tests_saved: Hundredths::positive(saved.max(0.01)), ..params }
}

/// Whether P-1 would save more than it costs, on a device with memory to spare. Always true if
/// `params` sets B1 or B2.
pub(crate) fn is_worth_factoring(exponent: u32, params: Pm1Params) -> bool {
    let cost_model = CostModel::new(exponent, params, USUAL_TABLE);
    params.b1.is_some()
        || params.b2.is_some()
        || cost_model.rough_candidates().any(|bounds| cost_model.saving(bounds) > 0.0)
}

/// The approximate cost of both stages, in squarings, on a device with memory to spare.
pub(crate) fn usual_cost(exponent: u32, params: Pm1Params) -> u32 {
    let cost_model = CostModel::new(exponent, params, USUAL_TABLE);
    cost_model.cost(cost_model.best_of(cost_model.rough_candidates())) as u32
}

fn round_numbers(most: u64) -> impl Iterator<Item = u32> {
    let all = (1..).flat_map(|power| ROUND_NUMBERS.map(|digits| digits * 10u64.pow(power)));
    all.take_while(move |&number| number <= most).map(|number| number as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cost_model(exponent: u32, depth: f64, tests_saved: f64, table_room: usize) -> CostModel {
        let (depth, tests_saved) = (Hundredths::positive(depth), Hundredths::positive(tests_saved));
        let params = Pm1Params { depth, tests_saved, b1: None, b2: None };
        CostModel::new(exponent, params, table_room)
    }

    #[test]
    fn no_nearby_bounds_save_more() {
        let cost_model = cost_model(136_279_841, 78.0, 1.3, 260);
        let best = cost_model.best(&[]);
        let (b1, b2) = (best.b1, best.b2.unwrap());
        assert!((400_000..1_500_000).contains(&b1) && (5..20).contains(&(b2 / b1)), "{best:?}");
        for (b1, b2) in [(b1 * 2, b2), (b1 / 2, b2), (b1, b2 * 2), (b1, b2 / 2), (b1, 0)] {
            assert!(cost_model.saving(Bounds::new(b1, b2)) < cost_model.saving(best));
        }
    }

    #[test]
    fn bounds_follow_what_is_at_stake_and_the_memory() {
        let best =
            |exponent, depth, saved, room| cost_model(exponent, depth, saved, room).best(&[]);
        let usual = best(136_279_841, 78.0, 1.0, 260);
        assert!(best(136_279_841, 78.0, 2.0, 260).b1 > usual.b1);
        assert!(best(136_279_841, 84.0, 1.0, 260).b1 < usual.b1);
        assert!(best(136_279_841, 78.0, 1.0, 1).b2 < usual.b2);
        assert!(best(4_294_967_291, 92.0, 100.0, 4).b1 > 10_000_000);
    }

    #[test]
    fn the_rough_cost_is_near_that_of_the_best_bounds() {
        for params in [
            Pm1Params::default(),
            Pm1Params { b1: Some(50_000), b2: Some(0), ..Pm1Params::default() },
        ] {
            let cost_model = CostModel::new(136_279_841, params, USUAL_TABLE);
            let ratio =
                f64::from(usual_cost(136_279_841, params)) / cost_model.cost(cost_model.best(&[]));
            assert!((0.7..1.4).contains(&ratio), "{ratio}");
        }
    }

    #[test]
    fn factoring_is_not_worth_it_after_deep_trial_division() {
        let params =
            |depth: f64| Pm1Params { depth: Hundredths::positive(depth), ..Pm1Params::default() };
        assert!(is_worth_factoring(1_000_003, params(55.0)));
        assert!(!is_worth_factoring(1_000_003, params(99.0)));
        assert!(is_worth_factoring(1_000_003, Pm1Params { b1: Some(9), ..params(99.0) }));
    }

    #[test]
    fn bounds_that_were_given_or_begun_are_kept() {
        let best = |b1, b2, begun: &[Extension]| {
            CostModel::new(136_279_841, Pm1Params { b1, b2, ..Pm1Params::default() }, 260)
                .best(begun)
        };
        let begun = [
            Extension::Stage1 { b1: 765_432 },
            Extension::Stage2 { b1: 765_432, b2: 9_876_543 },
            Extension::Stage1 { b1: 100_000_000 },
        ];
        assert_eq!(best(None, None, &begun), Bounds::new(765_432, 9_876_543));
        assert_eq!(best(None, None, &begun[2..]), best(None, None, &[]));
        assert_eq!(best(Some(77), Some(99), &begun), Bounds { b1: 77, b2: Some(99) });
        assert_eq!(best(Some(77), Some(77), &begun), Bounds { b1: 77, b2: None });
        assert_eq!(best(None, Some(0), &[]).b2, None);
        assert_eq!(best(None, Some(50), &[]), Bounds { b1: 50, b2: None });
        assert!(best(Some(50_000), None, &begun).b2 > Some(500_000));
    }
}
