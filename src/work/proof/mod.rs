//! Pietrzak proofs, which let anyone check a PRP test in a small fraction of the test's time.
//!
//! A proof of *power* n holds the test's final residue (its *end*) and n *middles*: midpoint
//! residues, each of which halves the squarings left to verify. The middles are built from 2^n - 1
//! residues that the test saves on disk as it runs.

mod build;
mod challenge;
mod check;
mod power;
mod publish;
mod residue_writer;
mod write_queue;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::ErrorKind::PermissionDenied;

use self::power::{Choice, Limit, PowerChooser};
use self::publish::ProofPublisher;
pub(super) use self::residue_writer::ResidueWriter;
use super::runner::{CheckedEngine, Interrupt, Result};
use super::{Error, Progress, ProofOptions, Stage, incident};
use crate::engine::Needs;
use crate::gimps::proof::{HASH_BITS, MAX_PROOF_POWER, Part, Proof, points, span};
use crate::gimps::{ErrorCounts, PublishedProof, TaskId};
use crate::residue::Residue;
use crate::store::residue_dir::{self, Unmounted};
use crate::store::{
    Budget, FileError, LEAST_POWER, Reservation, Residues, Shortage, TaskLock, disk_retry,
};

/// The registers and multiplicands needed to build or verify a proof.
pub(super) const NEEDS: Needs = Needs { registers: 4, multiplicands: 2 };

/// Chooses the power of one test's proof, and builds and publishes it.
pub(super) struct Prover<'a> {
    task_id: TaskId,
    known_factors: &'a [String],
    options: &'a ProofOptions,
    residues: Residues,
    /// The iterations whose residues were on disk when the run began.
    present: BTreeSet<u32>,
    budget: Budget,
    publisher: ProofPublisher,
}

impl<'a> Prover<'a> {
    pub(super) fn new(
        task_lock: &TaskLock,
        known_factors: &'a [String],
        options: &'a ProofOptions,
    ) -> Result<Self, Error> {
        let task_id = task_lock.task_id();
        let (residues, present) = find_residues(task_lock, options).map_err(|error| {
            match Unmounted::in_error(&error.cause) {
                Some(disk) => Error::NoRoom(Shortage::Unmounted(task_id, disk.clone())),
                None => error.into(),
            }
        })?;
        let budget = match options.power {
            Some(0) => Budget::of(task_lock),
            _ => Budget::of(task_lock).with_residues(&residues),
        };
        let publisher = ProofPublisher::new(task_lock, options.pool.as_deref());
        Ok(Self { task_id, known_factors, options, residues, present, budget, publisher })
    }

    /// Reserves disk space for a run from `iteration` to `goal`.
    pub(super) fn reserve(&self, iteration: u32, goal: u32) -> Result<Reservation, Error> {
        self.budget.reserve(self.least_power(iteration, goal)?)?.map_err(Error::NoRoom)
    }

    /// The proof power for which a run from `iteration` to `goal` must reserve disk space: at most
    /// [`LEAST_POWER`], and 0 for no space. Fails if the proof's folders are not writable.
    fn least_power(&self, iteration: u32, goal: u32) -> Result<u32, Error> {
        let power = self.chooser(iteration).choose(self.options, None).power.min(LEAST_POWER);
        if power == 0 || goal < span(self.task_id.exponent, power) {
            return Ok(0);
        }
        self.residues.check_folder().map_err(FileError::at(self.residues.folder()))?;
        for folder in [self.residues.folder()].into_iter().chain(self.publisher.folders()) {
            // Fail now if the folder is not writable, or the worker would be stuck on it mid-test.
            if let Err(cause) = tempfile::tempfile_in(folder)
                && cause.kind() == PermissionDenied
            {
                return Err(FileError { path: folder.into(), cause }.into());
            }
        }
        Ok(power)
    }

    fn chooser(&self, iteration: u32) -> PowerChooser {
        let (present, file_size) = (self.present.clone(), self.residues.file_size());
        PowerChooser { exponent: self.task_id.exponent, iteration, present, file_size }
    }

    /// Chooses the proof power for a test that stands at `iteration`, and starts the thread that
    /// writes its residues. `None` if there will be no proof.
    pub(super) fn residue_writer(&self, iteration: u32) -> Option<ResidueWriter> {
        let Self { task_id, residues, budget, .. } = self;
        residues.discard_staged();
        let chooser = self.chooser(iteration);
        let Choice { wanted, power, limit } = budget.choose_power(|files| {
            // A resumed test with residues on disk keeps its power however little space is free:
            // `write_queue.rs` lowers the power if the disk fills.
            let files = files.filter(|_| iteration == 0 || chooser.present.is_empty());
            let room =
                files.map(|files| (files + chooser.present.len() as u64) * chooser.file_size);
            let choice = chooser.choose(self.options, room);
            (choice.power, choice)
        });
        if let Some(limit) = limit {
            let (above, none) = (power + 1, if power == 0 { " (no proof)" } else { "" });
            log::warn!(
                "{task_id}: the proof power drops from {wanted} to {power}{none}. \
                 Power {above} is out of reach: {limit}"
            );
            if limit != Limit::Exponent {
                let cause = format_args!("power {above} is out of reach: {limit}");
                incident::proof_lowered(*task_id, power, cause);
            }
        }
        if power > 0 && matches!(limit, Some(Limit::Disk { .. })) {
            residues.retain(&points(task_id.exponent, power));
        }
        (power > 0).then(|| {
            let disk = chooser.disk_need(power).div_ceil(1 << 20);
            log::info!("{task_id}: proof power {power}, which needs {disk} MiB of disk");
            ResidueWriter::start(*task_id, residues.clone(), budget.clone(), power)
        })
    }

    /// Builds, verifies and publishes a proof of the highest power, up to `power`, that the saved
    /// residues allow. If a stop request or an error interrupts this, the residues stay on disk.
    pub(super) fn publish(
        &self,
        engine: &mut CheckedEngine,
        end: Residue,
        mut power: u32,
        errors: ErrorCounts,
        observer: &dyn Fn(&Progress),
    ) -> Result<Option<PublishedProof>> {
        let (task_id, factors) = (self.task_id, self.known_factors.to_vec());
        self.publisher.clear_staging();
        let what = format_args!("{task_id}: the proof");
        if let Some((receipt, is_out)) = retry(engine, what, || self.publisher.receipt(&factors))? {
            if is_out {
                return Ok(Some(receipt.proof));
            }
            power = receipt.proof.power.min(MAX_PROOF_POWER);
        }
        if power == 0 {
            return Ok(None);
        }
        let parts = vec![Part { end, middles: Vec::new() }];
        let mut proof = Proof { exponent: task_id.exponent, factors, hash_bits: HASH_BITS, parts };
        let progress = ProofProgress { observer, errors };
        engine.retry(|engine| self.fill(engine, &mut proof, power, &progress))?;
        if proof.power() == 0 {
            log::warn!("{task_id}: the result goes out without a proof");
            return Ok(None);
        }
        let (published, path) = retry(engine, what, || self.publisher.publish(&proof))?;
        log::info!("{task_id}: the proof is verified, and stands in {}", path.display());
        Ok(Some(published))
    }

    /// Fills `proof` with as many middles (midpoint residues) as pass verification, perhaps none.
    fn fill(
        &self,
        engine: &mut CheckedEngine,
        proof: &mut Proof,
        power: u32,
        progress: &ProofProgress,
    ) -> Result<()> {
        let mut holds = check::holds(engine, |engine| {
            let Part { end, middles } = &mut proof.parts[0];
            middles.clear();
            *middles = build::middles(engine, &self.residues, end, power, progress)?;
            if middles.is_empty() { Ok(None) } else { check::mismatch(engine, proof, progress) }
        })?;
        // A failure means that a saved residue is wrong despite its CRC. That spoils the middle
        // built from it and the later ones, so drop middles from the end until the proof verifies.
        while !holds {
            proof.parts[0].middles.pop();
            let (task_id, lower) = (self.task_id, proof.power());
            log::warn!("{task_id}: a residue is wrong, so the proof power drops to {lower}");
            incident::proof_lowered(task_id, lower, "a residue is wrong");
            holds = proof.power() == 0 || check::mismatch(engine, proof, progress)?.is_none();
        }
        Ok(())
    }
}

/// Selects the folder for the test's new residues. Returns its residues, and the iterations of those
/// on disk. A test that is to have no proof needs none of their disks.
fn find_residues(
    task_lock: &TaskLock,
    options: &ProofOptions,
) -> Result<(Residues, BTreeSet<u32>), FileError> {
    let (folder, exponent) = (task_lock.folder(), task_lock.task_id().exponent);
    let open = || Residues::open(folder, exponent).map_err(FileError::at(folder));
    if options.power == Some(0) {
        return Ok((open()?, BTreeSet::new()));
    }
    residue_dir::select(task_lock, options.residue_dir.as_deref())?;
    let residues = open()?;
    let present = residues.present().map_err(FileError::at(residues.folder()))?;
    Ok((residues, present))
}

/// Retries `attempt` after transient disk errors, until a stop request. Other errors end the run.
fn retry<T>(
    engine: &CheckedEngine,
    what: impl Display,
    attempt: impl FnMut() -> Result<T, FileError>,
) -> Result<T> {
    let outcome = disk_retry::retry(what, || engine.check_stop().is_err(), attempt);
    outcome.map_err(|error| Interrupt::Failed(error.into()))?.ok_or(Interrupt::Stopped)
}

/// Whether the proof shows that repeated squaring takes the base 3 to the final residue it claims.
pub(super) fn is_valid(
    engine: &mut CheckedEngine,
    proof: &Proof,
    observer: &dyn Fn(&Progress),
) -> Result<bool> {
    let progress = ProofProgress { observer, errors: ErrorCounts::default() };
    check::holds(engine, |engine| check::mismatch(engine, proof, &progress))
}

struct ProofProgress<'a> {
    observer: &'a dyn Fn(&Progress),
    errors: ErrorCounts,
}

impl ProofProgress<'_> {
    /// Reports progress. Fails at once on a stop request: an unfinished proof is not worth saving.
    fn report(
        &self,
        engine: &CheckedEngine,
        stage: Stage,
        power: u32,
        iteration: u32,
        total: u32,
        us_per_iteration: Option<f64>,
    ) -> Result<()> {
        (self.observer)(&Progress {
            stage,
            iteration,
            total,
            full_total: total,
            us_per_iteration,
            checked: None,
            roundoff: engine.roundoff(),
            errors: self.errors,
            proof_power: Some(power),
        });
        engine.check_stop()
    }
}
