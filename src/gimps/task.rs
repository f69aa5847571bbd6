//! A task, and every name that its work type (PRP, LL, CERT, P-1) goes by outside the program.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) struct Names {
    /// The work type's name in the log and the status file, as in `M1277 P-1`.
    pub(crate) display: &'static str,
    /// The work type's part of folder and file names: `pm1-1277/`, `pending-pm1-1277.json`.
    pub(crate) file: &'static str,
    /// The value of `worktype` in a JSON result for PrimeNet.
    pub(crate) primenet: &'static str,
}

/// Generates `WorkType`, `WorkType::ALL` and `names` from one table, so that the three agree.
macro_rules! work_types {
    ($($variant:ident: $display:literal, $file:literal, $primenet:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub(crate) enum WorkType { $($variant),* }

        impl WorkType {
            const ALL: &[Self] = &[$(Self::$variant),*];

            pub(crate) fn names(self) -> Names {
                match self {
                    $(Self::$variant => Names { display: $display, file: $file, primenet: $primenet }),*
                }
            }
        }
    };
}

work_types! {
    //    display  file    primenet
    Prp:  "PRP",   "prp",  "PRP-3";
    Ll:   "LL",    "ll",   "LL";
    Cert: "CERT",  "cert", "Cert";
    Pm1:  "P-1",   "pm1",  "P-1";
}

impl WorkType {
    pub(crate) fn from_primenet(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|work_type| work_type.names().primenet == name)
    }

    pub(crate) fn from_file_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|work_type| work_type.names().file == name)
    }
}

/// Work on M = 2^exponent - 1. Work lines that differ only in spelling give equal tasks.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Task {
    pub(crate) exponent: u32,
    pub(crate) work: Work,
}

/// A work type with its parameters. Its serialised form is stored in `pending-*.json` files.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    /// Fermat's probable-prime test to base 3, of M divided by any known `factors`.
    Prp { factors: Factors, residue_type: u32 },
    #[serde(rename = "lucas_lehmer")]
    Ll,
    /// A certification of someone's proof: squares a start value from PrimeNet `squarings` times.
    Cert { squarings: u32 },
    /// A search for a factor by Pollard's P-1 method.
    Pm1 {
        #[serde(rename = "effort")]
        params: Pm1Params,
        factors: Factors,
    },
}

/// Names a task in the log and on disk. Tasks with the same id share a folder, a lock and
/// checkpoints. Residue type and known factors are left out, since they do not change a PRP test's
/// squarings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TaskId {
    pub(crate) exponent: u32,
    pub(crate) work_type: WorkType,
}

impl Task {
    pub(crate) fn id(&self) -> TaskId {
        let work_type = match self.work {
            Work::Prp { .. } => WorkType::Prp,
            Work::Ll => WorkType::Ll,
            Work::Cert { .. } => WorkType::Cert,
            Work::Pm1 { .. } => WorkType::Pm1,
        };
        TaskId { exponent: self.exponent, work_type }
    }

    pub(crate) fn known_factors(&self) -> &[String] {
        match &self.work {
            Work::Prp { factors, .. } | Work::Pm1 { factors, .. } => &factors.0,
            Work::Ll | Work::Cert { .. } => &[],
        }
    }

    /// Only a certification goes ahead of other work: PrimeNet is waiting for it, and it is short.
    pub(crate) fn is_urgent(&self) -> bool {
        matches!(self.work, Work::Cert { .. })
    }
}

impl Work {
    /// A PRP test. PrimeNet's residue type says which final value is reported. 0 means the default:
    /// type 5 with known factors, else type 1. With no factor to divide out, type 5 equals type 1.
    pub(crate) fn prp(factors: Vec<String>, residue_type: u32) -> Self {
        let default = if factors.is_empty() { 1 } else { 5 };
        let residue_type = if matches!(residue_type, 0 | 5) { default } else { residue_type };
        Self::Prp { factors: Factors(factors), residue_type }
    }
}

impl TaskId {
    /// The id as it appears in file names, such as `ll-1277`.
    pub(crate) fn file_name(self) -> String {
        format!("{}-{}", self.work_type.names().file, self.exponent)
    }

    pub(crate) fn from_file_name(name: &str) -> Option<Self> {
        let (work_type, exponent) = name.split_once('-')?;
        let work_type = WorkType::from_file_name(work_type)?;
        let id = Self { exponent: exponent.parse().ok()?, work_type };
        (id.file_name() == name).then_some(id)
    }

    /// Where AutoPrimeNet puts the start value of this exponent's certification.
    pub(crate) fn start_value(self, work_folder: &Path) -> PathBuf {
        work_folder.join(format!("M{}.cert", self.exponent))
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "M{} {}", self.exponent, self.work_type.names().display)
    }
}

/// P-1's bounds B1 and B2, or the figures from which missing bounds are chosen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Pm1Params {
    pub(crate) b1: Option<u64>,
    /// A B2 at or below B1 asks for stage 1 alone.
    pub(crate) b2: Option<u64>,
    /// The trial-factoring depth in bits: trial division has found no factor below 2^depth.
    pub(crate) depth: Option<Hundredths>,
    /// How many primality tests would be saved if P-1 found a factor.
    pub(crate) tests_saved: Option<Hundredths>,
}

/// A decimal number stored as a count of hundredths, so that it can be compared exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Hundredths(u16);

impl Hundredths {
    /// Rounds `number` to hundredths. Zero gives `None`: in a work line, 0 asks for the default.
    pub(crate) fn positive(number: f64) -> Option<Self> {
        (number > 0.0).then(|| Self((100.0 * number).round().max(1.0) as u16))
    }
}

impl From<Hundredths> for f64 {
    fn from(number: Hundredths) -> Self {
        f64::from(number.0) / 100.0
    }
}

/// Known factors in decimal, in the order given. Comparisons ignore order and leading zeros.
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
pub(crate) struct Factors(pub(crate) Vec<String>);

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
