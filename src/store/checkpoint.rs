//! What a checkpoint holds, and the extension of its file.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::gimps::{ErrorCounts, WorkType};
use crate::residue::Residue;

/// How many checkpoints are kept, counting back from the newest [`Checkpoint::confirmed`] one. The
/// same number of newer, unconfirmed ones may be kept too.
pub(super) const KEPT: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Checkpoint {
    pub(crate) state: State,
    /// Whether the state has passed every error check of its test. False for an LL state that is
    /// saved before its slow Jacobi check has finished, and for another program's savefile.
    pub(crate) confirmed: bool,
    pub(crate) history: History,
}

/// A test's running time and errors up to some state, accumulated over all its runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct History {
    /// The time that it took to compute the state from iteration 0.
    pub(crate) elapsed: Duration,
    pub(crate) errors: ErrorCounts,
    /// The longest transform length that was given up on this test because it kept failing. A
    /// resumed run uses a longer one.
    pub(crate) outgrown_length: Option<u32>,
}

/// Everything that any engine needs to resume a test from an iteration.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct State {
    pub(crate) iteration: u32,
    pub(crate) residue: Arc<Residue>,
    pub(crate) form: Form,
}

/// What the residue of a state at iteration k means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// The residue is the Gerbicz product x(0) x(block) ... x(k - block), where x(i) is the test's
    /// value after i squarings (`work/gerbicz.rs`). `res64` is the low 64 bits of x(k). `start` is
    /// `None` for PRP, and for CERT a digest of the start value x(0).
    Gerbicz { block: u32, res64: u64, start: Option<u64> },
    /// The Lucas-Lehmer value S(k), unshifted. The engine holds S(k) * 2^shift.
    Ll { shift: u32 },
    /// P-1's stage 1, which computes 3^E (`work/pm1/stage1.rs`). The residue is 3 to the power of
    /// the top k bits of E. The number of E's remaining bits is a multiple of `block`.
    Stage1 { b1: u32, block: u32 },
    /// P-1's stage 2 (`work/pm1/stage2.rs`). The residue is the product so far, which accounts for
    /// k of the primes between `b1` and `b2`. Bit i of `pending`, counted from the lowest bit of
    /// the first byte, is set if 2i + 1 is a prime that is still to do.
    Stage2 { b1: u32, b2: u32, pending: Arc<[u8]> },
}

impl State {
    /// The low 64 bits of the test's value at this iteration. For PRP and CERT that value is not
    /// `residue`, which holds the Gerbicz product.
    pub(crate) fn res64(&self) -> u64 {
        match self.form {
            Form::Gerbicz { res64, .. } => res64,
            _ => self.residue.res64(),
        }
    }
}

impl Form {
    pub(super) fn extension(&self) -> Extension {
        match *self {
            Self::Gerbicz { start: None, .. } => Extension::Of(WorkType::Prp),
            Self::Gerbicz { start: Some(_), .. } => Extension::Of(WorkType::Cert),
            Self::Ll { .. } => Extension::Of(WorkType::Ll),
            Self::Stage1 { b1, .. } => Extension::Stage1 { b1 },
            Self::Stage2 { b1, b2, .. } => Extension::Stage2 { b1, b2 },
        }
    }
}

/// A checkpoint's file extension. For P-1 it includes the bounds, since a run with other bounds
/// cannot resume from the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Extension {
    Of(WorkType),
    Stage1 { b1: u32 },
    Stage2 { b1: u32, b2: u32 },
}

impl Extension {
    pub(super) fn is_stage(self) -> bool {
        matches!(self, Self::Stage1 { .. } | Self::Stage2 { .. })
    }

    /// Whether a task of this type writes such checkpoints.
    pub(super) fn is_for(self, work_type: WorkType) -> bool {
        if work_type == WorkType::Pm1 { self.is_stage() } else { self == Self::Of(work_type) }
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        Some(match text.split(['-', '.']).collect::<Vec<_>>()[..] {
            [name] => Self::Of(WorkType::from_file_name(name)?),
            [b1, "stage1"] => Self::Stage1 { b1: b1.parse().ok()? },
            [b1, b2, "stage2"] => Self::Stage2 { b1: b1.parse().ok()?, b2: b2.parse().ok()? },
            _ => return None,
        })
    }
}

impl fmt::Display for Extension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Of(work_type) => f.write_str(work_type.names().file),
            Self::Stage1 { b1 } => write!(f, "{b1}.stage1"),
            Self::Stage2 { b1, b2 } => write!(f, "{b1}-{b2}.stage2"),
        }
    }
}

/// The most checkpoints that a task's folder holds. LL also keeps those that await their Jacobi
/// check, and P-1 keeps a set for each of its two stages.
pub(super) fn most_kept(work_type: WorkType) -> usize {
    match work_type {
        WorkType::Prp | WorkType::Cert => KEPT,
        WorkType::Ll | WorkType::Pm1 => 2 * KEPT,
    }
}
