//! Generates a proof: combines the residues that a test saved into the *middles*, the midpoint
//! residues that the proof file holds.
//!
//! Middle i is the root of a binary tree whose leaves are 2^i saved residues. A node at depth j is
//! its left child raised to challenge j (see `challenge.rs`), times its right child.

use std::thread;

use crossbeam_channel::{Receiver, bounded};

use super::challenge::Challenges;
use super::{NEEDS, ProofProgress, retry};
use crate::engine::Register;
use crate::gimps::proof::{HASH_BITS, leaves};
use crate::os::AwakeInstant;
use crate::residue::Residue;
use crate::store::{Damage, DiskTrouble, FileError, Residues};
use crate::work::runner::{CheckedEngine, Interrupt, Result};
use crate::work::{Stage, incident};

enum BuildError {
    Interrupt(Interrupt),
    Damaged(u32, Damage),
}

impl<T: Into<Interrupt>> From<T> for BuildError {
    fn from(interrupt: T) -> Self {
        Self::Interrupt(interrupt.into())
    }
}

/// Computes the proof's `power` middles (midpoint residues). A damaged residue file ends the list
/// early, and the middles so far then make a proof of a lower power.
pub(super) fn middles(
    engine: &mut CheckedEngine,
    residues: &Residues,
    end: &Residue,
    power: u32,
    progress: &ProofProgress,
) -> Result<Vec<Residue>> {
    let (task_id, mut middles) = (engine.task_id(), Vec::new());
    log::info!("{task_id}: building a proof of power {power}");
    let outcome = thread::scope(|scope| {
        let (sender, read_ahead) = bounded(2);
        scope.spawn(move || {
            let mut iterations = (0..power).flat_map(|level| leaves(task_id.exponent, level));
            let read = |k| DiskTrouble::if_slow(|| residues.read(k).ok());
            iterations.try_for_each(|k| sender.send((k, read(k))).ok())
        });
        let start = AwakeInstant::now();
        let mut builder = Builder { engine, residues, read_ahead, progress, power, done: 0, start };
        let (mut challenges, mut earlier) = (Challenges::new(end, HASH_BITS), Vec::new());
        (0..power).try_for_each(|_| {
            let middle = builder.middle(&earlier)?;
            earlier.push(challenges.after(&middle));
            middles.push(middle);
            Ok(())
        })
    });
    match outcome {
        Ok(()) => {}
        Err(BuildError::Interrupt(interrupt)) => return Err(interrupt),
        Err(BuildError::Damaged(iteration, cause)) => {
            let (lower, path) = (middles.len() as u32, residues.path(iteration));
            let cause = format!("{} cannot be used: {cause}", path.display());
            log::warn!("{task_id}: the proof power drops to {lower}, because {cause}");
            incident::proof_lowered(task_id, lower, cause);
        }
    }
    Ok(middles)
}

struct Builder<'a, 'm> {
    engine: &'a mut CheckedEngine<'m>,
    residues: &'a Residues,
    /// The saved residues, read by another thread in the order of use, each with its iteration.
    /// `None` where the read failed and must be retried.
    read_ahead: Receiver<(u32, Option<Result<Residue, Damage>>)>,
    progress: &'a ProofProgress<'a>,
    power: u32,
    done: u32,
    start: AwakeInstant,
}

impl Builder<'_, '_> {
    fn middle(&mut self, challenges: &[u64]) -> Result<Residue, BuildError> {
        self.fold(challenges, Register(0))?;
        let middle = self.engine.read(Register(0))?;
        self.engine.settle()?;
        Ok(middle.nonzero()?.to_residue())
    }

    /// Sets `target` to the root of the tree over the next 2^n saved residues, for n `challenges`.
    /// Overwrites the registers numbered above `target`.
    fn fold(&mut self, challenges: &[u64], target: Register) -> Result<(), BuildError> {
        let Some((&challenge, deeper)) = challenges.split_first() else {
            return self.load_leaf(target);
        };
        let other = Register(target.0 + 1);
        self.fold(deeper, target)?;
        self.engine.raise(target, challenge)?;
        if other.0 + deeper.len() < NEEDS.registers {
            self.fold(deeper, other)?;
        } else {
            // Out of registers, so the left child is parked in host memory. This affects one node
            // in eight, and lets a proof fit in the device memory that its test had.
            let left = self.engine.raw.read(target)?;
            let left = thread::spawn(|| left.into_residue());
            self.fold(deeper, target)?;
            self.engine.raw.load(other, &left.join().expect("any readback is a residue"))?;
        }
        Ok(self.engine.multiply(target, other)?)
    }

    fn load_leaf(&mut self, target: Register) -> Result<(), BuildError> {
        let micros = self.start.elapsed().as_secs_f64() * 1e6;
        let each = (self.done > 0).then(|| micros / f64::from(self.done));
        let (stage, total) = (Stage::BuildingProof, (1 << self.power) - 1);
        self.progress.report(self.engine, stage, self.power, self.done, total, each)?;
        self.done += 1;
        let (iteration, residue) = self.read_ahead.recv().expect("every leaf is read");
        let (task_id, path) = (self.engine.task_id(), self.residues.path(iteration));
        let read = || self.residues.read(iteration).map_err(FileError::at(&path));
        let read_again = || retry(self.engine, format_args!("{task_id}: the proof"), read);
        let residue = residue.map_or_else(read_again, Ok)?;
        let residue = residue.map_err(|cause| BuildError::Damaged(iteration, cause))?;
        Ok(self.engine.raw.load(target, &residue)?)
    }
}
