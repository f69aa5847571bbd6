//! Progress reports from a running task to its caller: stage, iteration, speed and errors.

use crate::gimps::ErrorCounts;

/// The part of a task that is running. `status` shows these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Testing,
    /// [`Progress::iteration`] counts the saved residues that have been read.
    BuildingProof,
    /// [`Progress::iteration`] counts squarings.
    VerifyingProof,
    /// P-1's first stage. [`Progress::iteration`] counts squarings.
    Stage1,
    /// P-1's second stage. [`Progress::iteration`] counts primes.
    Stage2,
}

impl Stage {
    pub(crate) fn has_checkpoints(self) -> bool {
        !matches!(self, Self::BuildingProof | Self::VerifyingProof)
    }
}

/// A report sent when the work starts or rolls back, and then many times a second on a fast engine.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress {
    /// Each stage of a proof or of P-1 counts `iteration` from 0 again.
    pub(crate) stage: Stage,
    pub(crate) iteration: u32,
    /// The iteration at which this run, or this stage of its proof, ends.
    pub(crate) total: u32,
    /// Like `total`, but the end of the test even if `--iters` stops this run earlier.
    pub(crate) full_total: u32,
    /// Microseconds per iteration, averaged over the last second or so. `None` until measured.
    pub(crate) us_per_iteration: Option<f64>,
    /// The iteration and res64 of the newest state that passed its error check.
    pub(crate) checked: Option<Interim>,
    /// The largest round-off error since the work started or last rolled back.
    pub(crate) roundoff: f32,
    pub(crate) errors: ErrorCounts,
    /// The power that the proof has now: 0 for no proof. `None` unless the task is a PRP test.
    pub(crate) proof_power: Option<u32>,
}

impl Progress {
    pub(crate) fn seconds_left(&self) -> Option<u64> {
        let left = f64::from(self.total.saturating_sub(self.iteration));
        Some((left * self.us_per_iteration? / 1e6).ceil() as u64)
    }
}

/// The low 64 bits (res64) of the residue at an iteration, with any Lucas-Lehmer shift removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interim {
    pub(crate) iteration: u32,
    pub(crate) res64: u64,
}
