//! Primality tests, proofs, certifications and factoring, written against the engine trait alone.
//!
//! A caller takes a [`TaskLock`], calls [`run`], makes the result durable, and then calls
//! [`TaskLock::clean_up`]. Until then, running the task again gives the same result at once.

mod cert;
mod gerbicz;
mod incident;
mod ll;
mod pm1;
mod progress;
mod proof;
mod prp;
mod runner;
#[cfg(test)]
mod tests;
mod valid_task;

use std::cell::RefCell;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

pub(crate) use self::incident::{Incident, ON_INCIDENT};
pub(crate) use self::pm1::{PendingGcd, is_worth_factoring, with_share_done};
pub(crate) use self::progress::{Interim, Progress, Stage};
pub(crate) use self::prp::{Proven, verify};
use self::runner::RunContext;
pub(crate) use self::runner::Stop;
pub(crate) use self::valid_task::{InvalidTask, ValidTask, check_exponent};
use crate::engine::{self, EngineFactory};
use crate::gimps::{ErrorCounts, Finding, TaskId, TaskResult, Work};
use crate::residue::Residue;
use crate::store::disk_retry::MaybeTransient;
use crate::store::{FileError, Shortage, TaskLock};

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Options {
    /// The longest time between checkpoints. They come sooner early in a run and after errors.
    pub(crate) checkpoint_every: Duration,
    /// Ends the run at this iteration, counted from the start of the test. With a value at or past
    /// the last iteration, the test finishes normally.
    pub(crate) stop_at_iteration: Option<u32>,
    pub(crate) proof: ProofOptions,
    /// The most bytes of device memory that stage 2 of P-1 may use.
    pub(crate) memory: Option<u64>,
    /// `b1` and `b2` are the bounds for a P-1 task that gives neither bound itself.
    pub(crate) b1: Option<u64>,
    pub(crate) b2: Option<u64>,
    /// Computes each Lucas-Lehmer step once. By default it is computed twice, to catch errors.
    pub(crate) ll_once: bool,
    /// The final shift s, which a Lucas-Lehmer result reports: the engine holds the residue times
    /// 2^s. Must be below the exponent; random by default. A resumed test ignores this.
    pub(crate) ll_shift: Option<u32>,
    /// When P-1 runs as the first part of a primality test's line: the fraction of that test
    /// already done, from 0 to 1.
    pub(crate) share_done: f64,
}

#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct ProofOptions {
    /// The proof power, from 0 (no proof) to `MAX_PROOF_POWER`. The exponent sets the default.
    pub(crate) power: Option<u32>,
    /// The most bytes of disk for a test's proof and its residues. Free space limits them too.
    pub(crate) disk: Option<u64>,
    /// The folder in which to put `proof/` and `proof-tmp/`, instead of the work folder.
    #[serde(with = "crate::os::any_path")]
    pub(crate) pool: Option<PathBuf>,
    /// The folder below which to put new residues, instead of the test's own.
    #[serde(with = "crate::os::any_path")]
    pub(crate) residue_dir: Option<PathBuf>,
}

#[derive(Debug)]
pub(crate) enum Outcome<F = Finding> {
    Finished(TaskResult<F>),
    /// P-1 has finished with the engine. Its result comes when another thread ends the last GCD.
    PendingGcd(PendingGcd),
    /// The run reached [`Options::stop_at_iteration`] before the end of the test.
    Reached(Interim),
    /// The run ended early because its [`Stop`] was requested, as on Ctrl-C.
    Stopped,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Engine(#[from] engine::Error),
    #[error("the device keeps failing: {failures} errors in a row, the last being that {last}")]
    KeepsFailing { failures: u32, last: String },
    /// The task's folder cannot be used, or holds a checkpoint that can be neither resumed nor
    /// safely skipped, such as one from a newer version.
    #[error(transparent)]
    File(#[from] FileError),
    /// A certification's start value is missing or damaged. Other work can go on.
    #[error("cannot use the start value {}: {cause}", path.display())]
    StartValue { path: PathBuf, cause: io::Error },
    /// The disk has too little space for the task. No engine was opened, and other work can go on.
    #[error(transparent)]
    NoRoom(Shortage),
    #[error("{0} is being run in this work folder by another process")]
    Locked(TaskId),
}

impl MaybeTransient for Error {
    fn is_transient(&self) -> bool {
        matches!(self, Self::NoRoom(_)) || matches!(self, Self::File(error) if error.is_transient())
    }
}

/// Runs the task from its newest checkpoint. Once `stop` is requested, the run saves its state and
/// returns within the timeout of `stop`, unless `engines` is busy opening an engine.
pub(crate) fn run(
    task: &ValidTask,
    task_lock: &TaskLock,
    options: &Options,
    engines: &dyn EngineFactory,
    stop: &Stop,
    observer: &mut dyn FnMut(&Progress),
) -> Result<Outcome, Error> {
    assert_eq!(task.id(), task_lock.task_id());
    if task.exponent == 2 {
        return Ok(Outcome::Finished(result_for_m2(&task.work, options)));
    }
    task_lock.prepare(&task.work)?;
    let goal = options.stop_at_iteration.unwrap_or(u32::MAX).min(task.iterations());
    let observer = RefCell::new(observer);
    let observer = &|progress: &Progress| observer.borrow_mut()(progress);
    let context = RunContext { task, task_lock, goal, options, engines, stop, observer };
    match task.work {
        Work::Prp { residue_type, .. } => prp::run(context, residue_type),
        Work::Ll => context.with_disk_room(|| ll::run(context)),
        Work::Cert { squarings } => context.with_disk_room(|| cert::run(context, squarings)),
        Work::Pm1 { params, .. } => context.with_disk_room(|| pm1::run(context, params)),
    }
}

/// Neither test applies to M2 = 3: Lucas-Lehmer needs an odd exponent, and Fermat's test a base
/// that M does not divide. So M2 is reported as prime, with residue 0 for LL and 1 for PRP.
fn result_for_m2(work: &Work, options: &Options) -> TaskResult {
    let residue = |value| Residue::from_u64(2, value);
    let finding = match *work {
        Work::Prp { residue_type, .. } => {
            Finding::Prp { is_prime: true, residue: residue(1), residue_type, proof: None }
        }
        Work::Ll => Finding::Ll { residue: residue(0), shift: options.ll_shift.unwrap_or(0) },
        _ => unreachable!("no other task on M2 is valid"),
    };
    TaskResult { finding, errors: ErrorCounts::default(), length: None }
}
