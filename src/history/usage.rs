//! What a task has used of each card: time, iterations, errors and energy. These types are the
//! format of a task's `.mersennary.usage` and part of that of `history.jsonl`, so fields may only be added.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::device::Card;
use crate::store::durable::{self, if_there};

/// A task's use of the cards, over all its runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Usage {
    /// The iterations that were done before the first measured run, as by another program.
    pub(crate) iterations_before: u64,
    pub(crate) cards: Vec<CardUsage>,
}

/// The sum of a task's runs on one card with one [`Setup`]. Work that was lost to an error or a
/// kill counts too, since the card spent time and energy on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CardUsage {
    /// `None` for the built-in engine.
    pub(crate) card: Option<Card>,
    #[serde(flatten)]
    pub(crate) setup: Setup,
    /// When the first run began, in seconds since 1970.
    pub(crate) began: u64,
    /// The time of the runs, with any proof and any stage 2.
    pub(crate) seconds: f64,
    /// The iterations of the test itself, or of stage 1 of P-1.
    pub(crate) iterations: u64,
    /// The part of `seconds` that went into `iterations`.
    pub(crate) iteration_seconds: f64,
    /// The part of `iteration_seconds` for which a limit on load or temperature idled the card.
    pub(crate) idle_seconds: f64,
    /// The errors that were caught, less round-off errors that recurred, which are no fault of the card.
    pub(crate) errors: u32,
    /// `None` if the card has no power sensor.
    pub(crate) joules: Option<f64>,
}

/// The options that change the speed of a healthy card.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Setup {
    /// How many workers share the card.
    pub(crate) workers: u32,
    pub(crate) ll_once: bool,
}

impl Usage {
    /// `None` if the file is missing or damaged.
    pub(super) fn load(path: &Path) -> io::Result<Option<Self>> {
        Ok(if_there(fs::read(path))?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    pub(super) fn save(&self, path: &Path) -> io::Result<()> {
        durable::replace(path, (serde_json::to_string(self)? + "\n").as_bytes())
    }

    pub(super) fn add(&mut self, run: CardUsage) {
        let is_alike =
            |sum: &&mut CardUsage| sum.is_on(run.card.as_ref()) && sum.setup == run.setup;
        let Some(sum) = self.cards.iter_mut().find(is_alike) else { return self.cards.push(run) };
        sum.seconds += run.seconds;
        sum.iterations = sum.iterations.saturating_add(run.iterations);
        sum.iteration_seconds += run.iteration_seconds;
        sum.idle_seconds += run.idle_seconds;
        sum.errors = sum.errors.saturating_add(run.errors);
        sum.joules = known_sum([sum.joules, run.joules]);
    }

    /// `None` if no run was measured.
    pub(crate) fn seconds(&self) -> Option<f64> {
        known_sum(self.cards.iter().map(|used| Some(used.seconds)))
    }

    pub(crate) fn joules(&self) -> Option<f64> {
        known_sum(self.cards.iter().map(|used| used.joules))
    }

    pub(crate) fn us_per_iteration(&self) -> Option<f64> {
        let seconds: f64 = self.cards.iter().map(|used| used.iteration_seconds).sum();
        Some(1e6 * seconds / self.iterations()).filter(|time| time.is_finite())
    }

    /// The fraction of the task's iterations that `used`, one of `self.cards`, has done.
    pub(super) fn share_of(&self, used: &CardUsage) -> f64 {
        used.iterations as f64 / (self.iterations_before as f64 + self.iterations()).max(1.0)
    }

    fn iterations(&self) -> f64 {
        self.cards.iter().map(|used| used.iterations as f64).sum()
    }
}

impl CardUsage {
    /// Whether the runs were on `card`, where `None` is the built-in engine.
    pub(crate) fn is_on(&self, card: Option<&Card>) -> bool {
        match (&self.card, card) {
            (Some(own), Some(other)) => own.is(other),
            (own, other) => own.is_none() && other.is_none(),
        }
    }
}

/// The sum of the values that are known, or `None` if none is.
pub(super) fn known_sum(values: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    values.into_iter().flatten().reduce(|sum, value| sum + value)
}
