//! The totals of each card over the whole history: tests a week, errors and energy.

use super::entry::Entry;
use super::trend::{self, Part, RisingErrors};
use super::usage::known_sum;
use crate::device::Card;

const SECONDS_A_WEEK: f64 = 7.0 * 24.0 * 3600.0;

pub(crate) struct CardTotals {
    /// `None` for the built-in engine.
    pub(crate) card: Option<Card>,
    /// The results of any kind that the card has worked on.
    pub(crate) results: usize,
    /// PRP and LL tests. A test that cards shared counts for each by its share of the iterations.
    pub(crate) tests: f64,
    /// Over the calendar time from the card's first start to its last result, idle days included.
    pub(crate) tests_per_week: Option<f64>,
    pub(crate) seconds: f64,
    pub(crate) errors: u64,
    pub(crate) joules: Option<f64>,
    pub(crate) rising_errors: Option<RisingErrors>,
    /// By what fraction an iteration has come to take longer, if that is enough to matter.
    pub(crate) slowdown: Option<f64>,
}

impl CardTotals {
    /// The totals of each card in `entries`, which must be sorted with the oldest first.
    pub(crate) fn of_each(entries: &[Entry]) -> Vec<Self> {
        let mut cards: Vec<Vec<Part>> = Vec::new();
        for entry in entries {
            for used in &entry.usage.cards {
                let part = Part { entry, used };
                match cards.iter_mut().find(|parts| parts[0].used.is_on(used.card.as_ref())) {
                    Some(parts) => parts.push(part),
                    None => cards.push(vec![part]),
                }
            }
        }
        cards.iter().map(|parts| Self::of(parts)).collect()
    }

    fn of(parts: &[Part]) -> Self {
        let usages = || parts.iter().map(|part| part.used);
        let tests = parts.iter().filter(|part| part.entry.is_primality_test());
        let tests = tests.fold(0.0, |sum, part| sum + part.entry.usage.share_of(part.used));
        let began = usages().map(|used| used.began).min();
        let finished = parts.iter().filter_map(|part| part.entry.finished).max();
        let span = finished.zip(began).map(|(end, start)| end.saturating_sub(start));
        Self {
            // The newest description is taken, since the card may have moved to another slot.
            card: usages().next_back().and_then(|used| used.card.clone()),
            results: parts.chunk_by(|a, b| std::ptr::eq(a.entry, b.entry)).count(),
            tests,
            tests_per_week: span.filter(|&s| s > 0).map(|s| tests * SECONDS_A_WEEK / s as f64),
            seconds: usages().map(|used| used.seconds).sum(),
            errors: usages().map(|used| u64::from(used.errors)).sum(),
            joules: known_sum(usages().map(|used| used.joules)),
            rising_errors: trend::rising_errors(parts),
            slowdown: trend::slowdown(parts),
        }
    }
}
