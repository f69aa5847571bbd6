//! Writes a test's proof residues to disk, and holds them in memory while the disk is full or
//! failing. Each is first *staged* under a temporary name, and *committed* (renamed to its final
//! name) once an error check has covered its iteration.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::gimps::TaskId;
use crate::gimps::proof::points;
use crate::residue::Residue;
use crate::store::disk_retry::{self, DiskRetry, MaybeTransient};
use crate::store::{Budget, FileError, LEAST_POWER, Residues};
use crate::work::incident;
use crate::work::runner::{Fault, Reading};

/// How long the disk may stay full before the proof power drops. The residues themselves may be
/// what fills the disk, and then only a lower power frees space.
const FULL_DISK_WAIT: Duration = Duration::from_secs(600);

pub(super) struct WriteQueue {
    task_id: TaskId,
    residues: Residues,
    budget: Budget,
    power: u32,
    /// A copy of `power` that the test's thread can read without waiting for the disk.
    pub(super) shared_power: Arc<AtomicU32>,
    /// The residues that do not have their final name yet, oldest first.
    pending: Vec<PendingResidue>,
    /// Set when a residue was corrupted on its way from the engine. `commit` returns this fault
    /// until the test has rolled back to its last checked state.
    fault: Option<Fault>,
    disk_retry: DiskRetry,
    /// The time at which to lower the proof power, if the disk is still full then.
    drops_power_at: Option<Instant>,
}

struct PendingResidue {
    iteration: u32,
    /// The residue, kept in memory until it has been written under its temporary name.
    held: Option<Residue>,
    is_checked: bool,
}

impl WriteQueue {
    pub(super) fn new(task_id: TaskId, residues: Residues, budget: Budget, power: u32) -> Self {
        let (pending, fault, disk_retry, drops_power_at) = Default::default();
        let shared_power = Arc::new(power.into());
        Self {
            task_id,
            residues,
            budget,
            power,
            shared_power,
            pending,
            fault,
            disk_retry,
            drops_power_at,
        }
    }

    pub(super) fn convert_and_keep(&mut self, iteration: u32, reading: Reading) {
        match reading.nonzero() {
            Ok(value) => self.keep(iteration, value.to_residue()),
            Err(fault) => self.fault = Some(fault),
        }
    }

    pub(super) fn commit(&mut self) -> Result<(), Fault> {
        self.pending.iter_mut().for_each(|residue| residue.is_checked = true);
        self.write();
        self.fault.map_or(Ok(()), Err)
    }

    pub(super) fn discard_unchecked(&mut self) {
        // Leftover temporary files are harmless: each is rewritten before it gets its final name.
        self.pending.retain(|residue| residue.is_checked);
        self.fault = None;
        if self.pending.is_empty() {
            self.residues.discard_staged();
        }
    }

    /// Writes the queued residues. Returns the proof power, or the disk error that keeps a residue
    /// waiting. `is_last` says that no retry will follow, so whatever is not written now is lost.
    pub(super) fn flush(&mut self, is_last: bool) -> Result<u32, String> {
        if is_last {
            self.write_for_the_last_time()
        } else {
            self.write()
        }
        self.disk_retry.reason().map_or(Ok(self.power), |why| Err(why.into()))
    }

    pub(super) fn close(&mut self) {
        self.pending.retain(|residue| residue.is_checked);
        self.write_for_the_last_time();
        self.pending.clear();
        self.residues.discard_staged();
    }

    fn keep(&mut self, iteration: u32, residue: Residue) {
        while self.budget.must_make_room(self.power) {
            self.lower_power("other tests need the room");
        }
        if points(self.task_id.exponent, self.power).contains(&iteration) {
            self.pending.push(PendingResidue { iteration, held: Some(residue), is_checked: false });
        }
        self.write();
    }

    pub(super) fn write(&mut self) {
        if !self.try_write(true) {
            self.drops_power_at = None;
        } else if self.power > LEAST_POWER
            && *self.drops_power_at.get_or_insert(Instant::now() + FULL_DISK_WAIT) < Instant::now()
        {
            self.lower_power("the disk stays full");
        }
    }

    /// Writes the residues held in memory, and lowers the proof power until they fit on disk, which
    /// costs less than losing them. At [`LEAST_POWER`] at most one is held, and it may use even the
    /// space reserved for checkpoints.
    fn write_for_the_last_time(&mut self) {
        while self.try_write(self.power > LEAST_POWER) && self.power > LEAST_POWER {
            self.lower_power("the disk is full");
        }
    }

    /// Writes as many queued residues as the disk accepts. True if the disk ran out of space.
    fn try_write(&mut self, keeps_to_budget: bool) -> bool {
        if self.pending.is_empty() {
            // Nothing is left to retry. Forget any disk error, but log no recovery: it may persist.
            self.disk_retry = DiskRetry::default();
        }
        let (task_id, residues, power) = (self.task_id, &self.residues, self.power);
        let check_room = |residue: &PendingResidue| {
            if !keeps_to_budget || residue.held.is_none() {
                return Ok(());
            }
            let is_optional = !points(task_id.exponent, LEAST_POWER).contains(&residue.iteration);
            self.budget.check_residue(power, is_optional)
        };
        let mut attempt = Ok(());
        self.pending.retain_mut(|residue| {
            if attempt.is_err() {
                return true;
            }
            let path = residues.path(residue.iteration);
            match check_room(residue).and_then(|()| residue.advance(residues)) {
                Ok(()) => return !residue.is_checked,
                Err(cause) if cause.is_transient() => attempt = Err(FileError { path, cause }),
                Err(error) => {
                    let path = path.display();
                    log::warn!(
                        "{task_id}: cannot write {path}, so the proof power will drop: {error}"
                    );
                }
            }
            attempt.is_err()
        });
        let is_full = attempt.as_ref().is_err_and(|error| disk_retry::is_full(&error.cause));
        let _ = self.disk_retry.record(format_args!("{task_id}: a proof residue"), attempt);
        is_full
    }

    /// Lowers the proof power by one, and deletes the half of the residues that it no longer needs.
    fn lower_power(&mut self, why: &str) {
        (self.power, self.drops_power_at) = (self.power - 1, None);
        log::warn!("{}: {why}; the proof power drops to {}", self.task_id, self.power);
        incident::proof_lowered(self.task_id, self.power, why);
        self.shared_power.store(self.power, Relaxed);
        let kept = points(self.task_id.exponent, self.power);
        self.pending.retain(|residue| kept.contains(&residue.iteration));
        self.residues.retain(&kept);
        self.budget.set_power(self.power);
    }
}

impl PendingResidue {
    fn advance(&mut self, residues: &Residues) -> io::Result<()> {
        if let Some(residue) = &self.held {
            residues.stage(self.iteration, residue)?;
            self.held = None;
        }
        if self.is_checked { residues.commit(self.iteration) } else { Ok(()) }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::gimps::WorkType;
    use crate::store::TaskLock;

    #[test]
    fn a_disk_that_stays_full_costs_one_level_at_a_time_down_to_power_5() {
        let (folder, task_id) =
            (tempfile::tempdir().unwrap(), TaskId { exponent: 1277, work_type: WorkType::Prp });
        let task_lock = TaskLock::take(folder.path(), task_id).unwrap().unwrap();
        let residues = Residues::new(task_lock.folder(), 1277);
        let mut write_queue = WriteQueue::new(task_id, residues.clone(), Budget::of(&task_lock), 6);
        let residue = Residue::random(1277, 1);
        write_queue.keep(20, residue.clone());
        // A failed write removes the symlink to /dev/full, so each failure needs a new one.
        let fill_disk =
            || symlink("/dev/full", residues.path(40).with_extension("mersennary.new")).unwrap();
        fill_disk();
        write_queue.keep(40, residue.clone());
        assert_eq!((write_queue.power, write_queue.disk_retry.is_waiting()), (6, true));

        for _ in 0..2 {
            fill_disk();
            write_queue.drops_power_at = Some(Instant::now() - disk_retry::RETRY_EVERY);
            write_queue.write();
        }
        write_queue.commit().unwrap();
        assert_eq!((write_queue.power, residues.listed().unwrap()), (5, [40].into()));
        assert_eq!(residues.read(40).unwrap(), Ok(residue));
    }
}
