//! One finished task, as a line of `history.jsonl` stores it or as a result's line tells of it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::usage::Usage;
use crate::gimps::{ErrorCounts, WorkType};

/// The format of a line of `history.jsonl`, so fields may only be added. It holds no assignment id
/// and no user name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// The result's timestamp in seconds since 1970, if it has one.
    pub(crate) finished: Option<u64>,
    pub(crate) exponent: u32,
    /// The work type as the log names it, such as "PRP" or "P-1".
    pub(crate) work: String,
    #[serde(default)]
    pub(crate) is_cofactor: bool,
    /// PrimeNet's code for the outcome: "P", "C", "F" or "NF". A certification has none.
    pub(crate) status: Option<String>,
    pub(crate) res64: Option<String>,
    /// The errors that the result reports.
    pub(crate) errors: Option<u32>,
    pub(crate) proof_power: Option<u32>,
    /// The transform length in words.
    pub(crate) length: Option<u32>,
    #[serde(flatten)]
    pub(crate) usage: Usage,
}

impl Entry {
    /// What a line of a results file tells. `None` if the line is not a result in JSON.
    pub(super) fn of_result(line: &str) -> Option<Self> {
        let result: Value = serde_json::from_str(line).ok()?;
        let text = |key: &str| result[key].as_str();
        // GpuOwl writes numbers in quotes, and " UTC" after the time.
        let number = |value: &Value| value.to_string().trim_matches('"').parse::<u32>().ok();
        let finished = text("timestamp").and_then(|time| {
            let time = humantime::parse_rfc3339_weak(time.trim_end_matches(" UTC")).ok()?;
            Some(time.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs())
        });
        let work = text("worktype")?;
        let work = WorkType::from_primenet(work).map_or(work, |known| known.names().display);
        let in_code = || Some(ErrorCounts::from_error_code(text("error-code")?)?.total());
        Some(Self {
            finished,
            exponent: number(&result["exponent"])?,
            work: work.into(),
            is_cofactor: result.get("known-factors").is_some(),
            status: text("status").map(String::from),
            res64: text("res64").map(String::from),
            errors: number(&result["errors"]["gerbicz"]).or_else(in_code),
            proof_power: number(&result["proof"]["power"]),
            length: number(&result["fft-length"]),
            usage: Usage::default(),
        })
    }

    /// Equal for entries that tell of the same result.
    pub(super) fn key(&self) -> impl std::hash::Hash + Eq + use<> {
        let Self { finished, exponent, work, is_cofactor, status, res64, .. } = self.clone();
        (finished, exponent, work, is_cofactor, status, res64)
    }

    pub(super) fn is_primality_test(&self) -> bool {
        [WorkType::Prp, WorkType::Ll].iter().any(|test| test.names().display == self.work)
    }

    /// The errors of the whole task. The cards may have had more than the result reports, since a
    /// kill loses those that no checkpoint has counted yet.
    pub(crate) fn all_errors(&self) -> Option<u32> {
        self.errors.max(self.usage.cards.iter().map(|used| used.errors).reduce(u32::saturating_add))
    }
}
