//! What a work line asks for. Lines that differ only in spelling give equal tasks.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Task {
    pub(crate) exponent: u32,
    pub(crate) work: Work,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Prp {
        factors: Factors,
        residue_type: u32,
    },
    LucasLehmer,
    Cert {
        squarings: u32,
    },
    Pm1 {
        #[serde(rename = "effort")]
        params: Pm1Params,
        factors: Factors,
    },
}

/// How hard P-1 is to try: its bounds, or what to choose them from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Pm1Params {
    pub(crate) b1: Option<u64>,
    /// At or below B1 for stage 1 alone.
    pub(crate) b2: Option<u64>,
    /// The bits up to which trial division has found nothing.
    pub(crate) depth: Option<Hundredths>,
    /// What a factor is worth.
    pub(crate) tests_saved: Option<Hundredths>,
}

/// A decimal that can be compared exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Hundredths(u16);

impl Hundredths {
    /// `None` for zero, which stands for the default wherever a line has one of these.
    pub(crate) fn positive(number: f64) -> Option<Self> {
        (number > 0.0).then(|| Self((100.0 * number).round().max(1.0) as u16))
    }
}

impl From<Hundredths> for f64 {
    fn from(number: Hundredths) -> Self {
        f64::from(number.0) / 100.0
    }
}

/// Known factors in decimal. They keep their order, which does not count in comparisons.
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
pub(crate) struct Factors(pub(crate) Vec<String>);

impl Work {
    /// A residue type of 0 is the default. With no factor to divide out, type 5 is type 1.
    pub(crate) fn prp(factors: Vec<String>, residue_type: u32) -> Self {
        let default = if factors.is_empty() { 1 } else { 5 };
        let residue_type = if matches!(residue_type, 0 | 5) { default } else { residue_type };
        Self::Prp { factors: Factors(factors), residue_type }
    }
}

impl Factors {
    fn sorted(&self) -> Vec<&str> {
        let mut digits: Vec<_> = self.0.iter().map(|text| text.trim_start_matches('0')).collect();
        digits.sort_unstable();
        digits
    }
}

impl PartialEq for Factors {
    fn eq(&self, other: &Self) -> bool {
        self.sorted() == other.sorted()
    }
}

impl Hash for Factors {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.sorted().hash(state);
    }
}
