//! Primality tests, proofs, certifications and factoring, written against the engine trait alone.
//!
//! A caller takes a [`TaskLock`], calls [`run`], makes the result durable, and then calls
//! [`TaskLock::clean_up`]. Until then, running the test again gives the same verdict at once.

mod cert;
mod gerbicz;
mod ll;
mod pm1;
pub(crate) mod proof;
mod prp;
mod runner;
mod test;
#[cfg(test)]
mod tests;
mod variant;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use self::cert::Cert;
use self::gerbicz::Chain;
use self::ll::Ll;
pub(crate) use self::pm1::{Factoring, PendingGcd, for_share_left, is_worth_factoring};
use self::proof::Prover;
pub(crate) use self::proof::{Proven, verify};
use self::runner::RunContext;
pub(crate) use self::runner::fault::Stop;
pub(crate) use self::test::{InvalidTask, Kind, Test};
pub(crate) use self::variant::Variant;
use crate::engine;
use crate::residue::Residue;
pub(crate) use crate::store::checkpoint::ErrorCounts;
use crate::store::checkpoint_dir;
use crate::store::disk_budget::Shortage;
use crate::store::disk_budget::{Budget, Reservation};
use crate::store::disk_retry::{self, MaybeTransient};
use crate::store::task_dir::TaskLock;

/// The highest proof power that can be asked for.
pub(crate) const MAX_PROOF_POWER: u32 = 12;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Options {
    /// The longest time between checkpoints. They come sooner at the start and after errors.
    pub(crate) checkpoint_every: Duration,
    /// Counted from the start of the test. At or past its last iteration, the test just finishes.
    pub(crate) stop_at_iteration: Option<u32>,
    pub(crate) proof: ProofOptions,
    /// The most bytes of the device's memory for stage 2 of P-1.
    pub(crate) memory: Option<u64>,
    /// The bounds for P-1 that gives none of its own.
    pub(crate) b1: Option<u64>,
    pub(crate) b2: Option<u64>,
    /// Compute a Lucas-Lehmer test once, and not twice under different shifts.
    pub(crate) ll_once: bool,
    /// For P-1 that a test owes: the share of that test which is still to do, from 0 to 1.
    pub(crate) share_left: f64,
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct ProofOptions {
    /// 0 for no proof, up to [`MAX_PROOF_POWER`]. By default it follows from the exponent.
    pub(crate) power: Option<u32>,
    /// The most bytes that a test's residues and proof may take. Free space limits them too.
    pub(crate) disk: Option<u64>,
    /// Holds `proof/` and `proof-tmp/` in place of the work folder.
    #[serde(with = "crate::os::any_path")]
    pub(crate) pool: Option<PathBuf>,
}

/// `status` shows these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Stage {
    Testing,
    /// Progress counts residues.
    BuildingProof,
    /// Progress counts squarings.
    VerifyingProof,
    /// Of P-1. Progress counts squarings.
    Stage1,
    /// Of P-1. Progress counts primes.
    Stage2,
}

impl Stage {
    pub(crate) fn has_checkpoints(self) -> bool {
        !matches!(self, Self::BuildingProof | Self::VerifyingProof)
    }
}

/// Sent when the work starts or goes back, and then many times a second if the engine is fast.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress {
    /// `iteration` starts from 0 in each stage of a proof or of P-1.
    pub(crate) stage: Stage,
    pub(crate) iteration: u32,
    /// The iteration at which this run, or this stage of its proof, ends.
    pub(crate) total: u32,
    /// Over the last second or so. `None` until it has been measured.
    pub(crate) us_per_iteration: Option<f64>,
    /// The newest state that passed its check.
    pub(crate) checked: Option<Interim>,
    /// The largest round-off since the work started or last went back.
    pub(crate) roundoff: f32,
    pub(crate) errors: ErrorCounts,
}

/// The unshifted residue after so many iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interim {
    pub(crate) iteration: u32,
    pub(crate) res64: u64,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Outcome {
    Finished(Verdict),
    /// P-1 has no more need of the engine.
    PendingGcd(PendingGcd),
    /// The run came to [`Options::stop_at_iteration`].
    Reached(Interim),
    /// The stop flag was raised.
    Stopped,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Verdict {
    /// For PRP, that M or its cofactor is a probable prime. False for CERT.
    pub(crate) is_prime: bool,
    /// The value behind res64 and res2048: that of the residue type for PRP, S(p - 2) for LL.
    pub(crate) residue: Residue,
    /// The shift at the last iteration; 0 for PRP.
    pub(crate) shift: u32,
    pub(crate) errors: ErrorCounts,
    /// The transform length in words at the end, if there was a transform.
    pub(crate) length: Option<u32>,
    /// The proof that was renamed into `proof/`, with version 2 and hash size 64.
    pub(crate) proof: Option<Published>,
    /// For CERT, the result's `sha3-hash`.
    pub(crate) cert_hash: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Published {
    pub(crate) power: u32,
    /// Of the whole file, in lower-case hex.
    pub(crate) md5: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Engine(#[from] engine::Error),
    #[error("the device keeps failing: {failures} errors in a row, the last being that {last}")]
    KeepsFailing { failures: u32, last: String },
    /// The test's folder cannot be used, or holds a checkpoint that must not be passed over.
    #[error("cannot use {}: {cause}", path.display())]
    Folder { path: PathBuf, cause: io::Error },
    /// A certification's start value is missing or damaged. Other work can go on.
    #[error("cannot use the start value {}: {cause}", path.display())]
    StartValue { path: PathBuf, cause: io::Error },
    /// Raised before any engine is opened. Other work can go on.
    #[error(transparent)]
    NoRoom(Shortage),
}

impl Error {
    fn affects_only_this_test(&self) -> bool {
        match self {
            Self::Folder { cause, .. } => cause.kind() == io::ErrorKind::PermissionDenied,
            other => matches!(other, Self::NoRoom(_)),
        }
    }
}

impl MaybeTransient for Error {
    fn is_transient(&self) -> bool {
        match self {
            Self::Folder { cause, .. } | Self::StartValue { cause, .. } => cause.is_transient(),
            Self::NoRoom(_) => true,
            _ => false,
        }
    }
}

impl From<checkpoint_dir::Error> for Error {
    fn from(checkpoint_dir::Error { path, cause }: checkpoint_dir::Error) -> Self {
        Self::Folder { path, cause }
    }
}

/// Runs the locked test from its newest checkpoint. Once `stop` is requested, it saves and returns
/// within the time that `stop` allows, unless `engines` is busy opening an engine.
pub(crate) fn run(
    task_lock: &TaskLock,
    variant: &Variant,
    options: &Options,
    engines: &dyn engine::EngineFactory,
    stop: &Stop,
    observer: &mut dyn FnMut(&Progress),
) -> Result<Outcome, Error> {
    let test = task_lock.test();
    let exponent = test.exponent();
    let goal = options.stop_at_iteration.unwrap_or(u32::MAX).min(test.iterations());
    if exponent == 2 {
        return Ok(Outcome::Finished(verdict_on_three(test.kind())));
    }
    task_lock.prepare()?;
    let checkpoint_every = options.checkpoint_every;
    let context = RunContext { task_lock, goal, checkpoint_every, engines, stop };
    let prepare = || match prepare(context, variant, &options.proof) {
        // The caller may have other work that can run.
        Err(error) if error.affects_only_this_test() => Ok(Err(error)),
        prepared => prepared.map(Ok),
    };
    let (prover, _reservation) = match disk_retry::retry(test, || stop.is_requested(), prepare)? {
        None => return Ok(Outcome::Stopped),
        Some(Ok(prepared)) => prepared,
        // A test that the device cannot run is refused without waiting for room.
        Some(Err(error)) => match engines.spare_multiplicands(exponent, prp::NEEDS, None) {
            Err(refusal) if refusal.is_task_error() => return Err(refusal.into()),
            _ => return Err(error),
        },
    };
    let at_start = |res64| Outcome::Reached(Interim { iteration: 0, res64 });
    Ok(match test.kind() {
        Kind::Prp if goal == 0 => at_start(prp::START),
        Kind::Prp => prp::run(context, variant, &prover, observer)?,
        Kind::Ll { .. } if goal == 0 => at_start(ll::START),
        Kind::Ll { shift } => {
            let mut ll = Ll::new(exponent, goal, shift, options.ll_once);
            runner::run(&mut ll, context, observer)?.0
        }
        Kind::Cert { .. } => match Cert::open(&task_lock.start_value(), exponent)? {
            cert if goal == 0 => at_start(cert.start_res64()),
            cert => runner::run(&mut Chain::new(cert, exponent, goal), context, observer)?.0,
        },
        Kind::Pm1(params) => pm1::run(context, params, variant, options, observer)?,
    })
}

/// Reserves the least room that the test can run in.
fn prepare<'a>(
    RunContext { task_lock, goal, .. }: RunContext,
    variant: &'a Variant,
    options: &'a ProofOptions,
) -> Result<(Prover<'a>, Reservation), Error> {
    let prover = Prover::new(task_lock, variant, options)?;
    let power = match task_lock.test().kind() {
        Kind::Prp => prover.least_power(task_lock.saved_iteration()?, goal)?,
        _ => 0,
    };
    Ok((prover, Budget::of(task_lock).reserve(power)?))
}

/// Neither test applies to M2 = 3: Lucas-Lehmer needs an odd exponent, and Fermat's test a base
/// that M does not divide. It is reported with the residue that every other prime has.
fn verdict_on_three(kind: Kind) -> Verdict {
    let (residue, shift) = match kind {
        Kind::Ll { shift } => (0, shift.unwrap_or(0)),
        _ => (1, 0),
    };
    let residue = Residue::from_u64(2, residue);
    Verdict {
        is_prime: true,
        residue,
        shift,
        errors: ErrorCounts::default(),
        length: None,
        proof: None,
        cert_hash: None,
    }
}
