//! Finds a card whose errors rise or whose speed falls, by comparing its recent and earlier work.

use serde::Serialize;

use super::entry::Entry;
use super::usage::CardUsage;

/// A card's recent work is its last quarter of results, and at least this many.
const RECENT: usize = 3;
/// One error is no trend: even a sound card without ECC memory has one now and then.
const FEWEST_ERRORS: u64 = 2;
/// Errors rise if they come at more than this many times the earlier rate.
const ERROR_RATE_FACTOR: f64 = 2.0;
/// Transform lengths come in steps, so the time at a length's lowest exponent lies about a tenth
/// above what p log p predicts from its highest. A smaller slowdown than this may be only that.
const LEAST_SLOWDOWN: f64 = 0.15;
/// p log p predicts the time only while the exponents differ by less than this factor. Beyond it,
/// caches and the cost of launches decide.
const SIZE_FACTOR: f64 = 1.5;
/// A shorter run mostly measures its own start.
const LEAST_TIMED_SECONDS: f64 = 60.0;
/// A card that idled for more than this share of the time counts as throttled.
const THROTTLED_SHARE: f64 = 0.02;

/// One card's part in a finished task.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    pub(super) entry: &'a Entry,
    pub(super) used: &'a CardUsage,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct RisingErrors {
    pub(crate) recent_errors: u64,
    pub(crate) recent_seconds: f64,
    pub(crate) earlier_errors: u64,
    pub(crate) earlier_seconds: f64,
}

/// `parts` is one card's work, oldest first.
pub(super) fn rising_errors(parts: &[Part]) -> Option<RisingErrors> {
    let sums = |parts: &[Part]| {
        parts.iter().fold((0, 0.0), |(errors, seconds), Part { used, .. }| {
            (errors + u64::from(used.errors), seconds + used.seconds)
        })
    };
    let (earlier, recent) = split_recent(parts);
    let ((earlier_errors, earlier_seconds), (recent_errors, recent_seconds)) =
        (sums(earlier), sums(recent));
    let expected = earlier_errors as f64 * recent_seconds / earlier_seconds.max(1.0);
    (recent_errors >= FEWEST_ERRORS && recent_errors as f64 > ERROR_RATE_FACTOR * expected)
        .then_some(RisingErrors { recent_errors, recent_seconds, earlier_errors, earlier_seconds })
}

/// The largest slowdown in any kind of work that the card has done recently, if it is at least
/// [`LEAST_SLOWDOWN`]. The last few runs of that kind are compared with the earlier ones by their
/// medians, so that one run beside a game is no trend.
pub(super) fn slowdown(parts: &[Part]) -> Option<f64> {
    let mut kinds: Vec<&Part> = Vec::new();
    for part in split_recent(parts).1.iter().rev().filter(|part| part.scaled_time().is_some()) {
        if !kinds.iter().any(|kind| kind.is_like(part)) {
            kinds.push(part);
        }
    }
    let in_kind = |kind: &Part| {
        let alike = parts.iter().filter(|part| part.is_like(kind));
        let mut times = Vec::from_iter(alike.filter_map(Part::scaled_time));
        let count = times.len();
        let (earlier, recent) = times.split_at_mut(count - RECENT.min(count / 2));
        Some(median(recent)? / median(earlier)? - 1.0)
    };
    kinds.into_iter().filter_map(in_kind).filter(|&by| by >= LEAST_SLOWDOWN).reduce(f64::max)
}

impl Part<'_> {
    /// The time for which an iteration kept the card busy, divided by p log p.
    fn scaled_time(&self) -> Option<f64> {
        let CardUsage { iterations, iteration_seconds, idle_seconds, .. } = *self.used;
        let (busy, exponent) = (iteration_seconds - idle_seconds, f64::from(self.entry.exponent));
        let scaled = busy / iterations as f64 / (exponent * exponent.ln());
        (busy >= LEAST_TIMED_SECONDS && scaled.is_normal()).then_some(scaled)
    }

    /// Whether a sound card would have the same [`Self::scaled_time`] in both. A throttled card
    /// runs at other clocks even while it is busy, so it is compared only with its throttled self.
    fn is_like(&self, other: &Self) -> bool {
        let is_throttled =
            |used: &CardUsage| used.idle_seconds > THROTTLED_SHARE * used.iteration_seconds;
        let ratio = f64::from(self.entry.exponent) / f64::from(other.entry.exponent);
        (&self.entry.work, self.used.setup) == (&other.entry.work, other.used.setup)
            && is_throttled(self.used) == is_throttled(other.used)
            && ratio.max(ratio.recip()) < SIZE_FACTOR
    }
}

fn split_recent<'p, 'a>(parts: &'p [Part<'a>]) -> (&'p [Part<'a>], &'p [Part<'a>]) {
    parts.split_at(parts.len().saturating_sub(RECENT.max(parts.len() / 4)))
}

/// The middle value, or the lower of the two middle ones.
fn median(values: &mut [f64]) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len().checked_sub(1)? / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::CardTotals;

    /// A test whose iterations take `factor` times as long as p log p predicts.
    fn test(exponent: u32, factor: f64, change: impl FnOnce(&mut Entry)) -> Entry {
        let p = f64::from(exponent);
        let seconds = factor * p * p * p.ln() * 1e-13;
        let iterations = exponent.into();
        let mut entry = Entry { exponent, work: "PRP".into(), ..Entry::default() };
        let used =
            CardUsage { seconds, iterations, iteration_seconds: seconds, ..Default::default() };
        entry.usage.cards.push(used);
        change(&mut entry);
        entry
    }

    /// The totals after five sound tests and then `later`.
    fn totals(later: &[Entry]) -> CardTotals {
        let earlier = vec![test(100_000_007, 1.0, |_| {}); 5];
        CardTotals::of_each(&[&earlier, later].concat()).remove(0)
    }

    #[test]
    fn a_lasting_slowdown_stands_out_even_behind_other_work() {
        let (slow, cert) = (test(120_000_007, 1.3, |_| {}), |e: &mut Entry| e.work = "CERT".into());
        let found = totals(&[slow.clone(), slow.clone(), test(120_000_007, 1.0, cert)]).slowdown;
        assert!((found.unwrap() - 0.3).abs() < 1e-9, "{found:?}");
        assert_eq!(totals(&[slow]).slowdown, None);
    }

    #[test]
    fn other_sizes_kinds_and_options_are_no_slowdown() {
        let unlike = [
            test(140_000_011, 1.0, |_| {}),
            test(10_000_019, 3.0, |_| {}),
            test(100_000_007, 2.0, |entry| entry.work = "LL".into()),
            test(100_000_007, 2.0, |entry| entry.usage.cards[0].setup.workers = 2),
            test(100_000_007, 3.0, |entry| {
                entry.usage.cards[0].idle_seconds = entry.usage.cards[0].seconds / 2.0;
            }),
        ];
        for entry in unlike {
            assert_eq!(totals(&vec![entry.clone(); 3]).slowdown, None, "{entry:?}");
        }
    }

    #[test]
    fn a_lower_load_is_no_slowdown_but_a_slower_card_under_a_throttle_is() {
        let throttled = |busy: f64, load: f64| {
            test(100_000_007, busy / load, |entry| {
                let used = &mut entry.usage.cards[0];
                used.idle_seconds = used.seconds * (1.0 - load);
            })
        };
        let after = |later| totals(&[vec![throttled(1.0, 0.8); 3], vec![later; 3]].concat());
        assert_eq!(after(throttled(1.0, 0.3)).slowdown, None);
        assert!(after(throttled(1.4, 0.8)).slowdown.is_some());
    }

    #[test]
    fn errors_stand_out_if_they_come_faster_than_before() {
        let rises = |counts: &[u32]| {
            let with = |&n| test(100_000_007, 1.0, |entry| entry.usage.cards[0].errors = n);
            let entries = Vec::from_iter(counts.iter().map(with));
            CardTotals::of_each(&entries)[0].rising_errors.is_some()
        };
        assert!(rises(&[0, 0, 0, 0, 1, 1]) && rises(&[1, 0, 0, 2, 0, 3]) && rises(&[2]));
        assert!(!rises(&[0, 0, 0, 0, 0, 1]) && !rises(&[1; 8]) && !rises(&[5, 4, 0, 0, 0]));
    }
}
