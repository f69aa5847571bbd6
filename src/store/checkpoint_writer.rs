//! Writes checkpoints, with a retry after a failure, and deletes (prunes) old ones.

use std::time::Duration;

use super::checkpoint::{Checkpoint, History, KEPT};
use super::checkpoint_dir::CheckpointDir;
use super::disk_thread::DiskThread;
use super::disk_trouble::DiskTrouble;
use super::durable;
use super::unchecked::{self, Unchecked};

const RETRY_PAUSE: Duration = Duration::from_secs(30);

pub(crate) struct CheckpointWriter {
    checkpoints: CheckpointDir,
    /// The iterations of the checkpoints written since the newest [`Checkpoint::confirmed`] one,
    /// oldest first.
    unconfirmed: Vec<u32>,
    /// A checkpoint whose write failed, and why.
    unwritten: Option<(Checkpoint, DiskTrouble)>,
    /// The iteration of the [`Unchecked`] state on disk, if any. Its file is deleted once a
    /// confirmed checkpoint reaches that iteration.
    unchecked_at: Option<u32>,
}

impl CheckpointWriter {
    pub(crate) fn new(checkpoints: CheckpointDir, unchecked_at: Option<u32>) -> Self {
        Self { checkpoints, unconfirmed: Vec::new(), unwritten: None, unchecked_at }
    }

    pub(crate) fn on_own_thread(self) -> DiskThread<Self> {
        DiskThread::start(self, 4, RETRY_PAUSE, Self::retry)
    }

    /// Deletes the checkpoints that this writer saved after its newest [`Checkpoint::confirmed`]
    /// one.
    pub(crate) fn discard_unconfirmed(&mut self) {
        self.unwritten.take_if(|(unwritten, _)| !unwritten.confirmed);
        self.unconfirmed.drain(..).for_each(|iteration| self.checkpoints.remove(iteration));
    }

    pub(crate) fn save_unchecked(&mut self, state: &Unchecked, history: History) {
        match unchecked::write(&self.checkpoints, state, history) {
            Ok(()) => self.unchecked_at = Some(state.iteration),
            Err(error) => log::warn!("the work since the last checkpoint is lost: {error}"),
        }
    }

    pub(crate) fn discard_unchecked_up_to(&mut self, iteration: u32) {
        if self.unchecked_at.take_if(|unchecked| *unchecked <= iteration).is_some() {
            durable::discard(&self.checkpoints.unchecked_path());
        }
    }

    pub(crate) fn retry(&mut self) {
        if let Some((checkpoint, _trouble)) = self.unwritten.take() {
            self.save(checkpoint);
        }
    }

    /// Writes the checkpoint and prunes old ones. A failed write is logged, and is retried until it
    /// succeeds or a newer checkpoint is written.
    pub(crate) fn save(&mut self, checkpoint: Checkpoint) {
        let iteration = checkpoint.state.iteration;
        self.unwritten.take_if(|(unwritten, _)| unwritten.state.iteration <= iteration);
        if let Err(error) = self.checkpoints.write(&checkpoint) {
            log::warn!("a checkpoint was not saved, and will be tried again: {error}");
            let trouble = DiskTrouble::new(format!("a checkpoint was not saved: {error}"));
            self.unwritten.get_or_insert((checkpoint, trouble));
        } else if checkpoint.confirmed {
            self.discard_unchecked_up_to(iteration);
            self.unconfirmed.retain(|&later| later > iteration);
            // Keeps the newest `KEPT` checkpoints up to this iteration. Files of later iterations
            // are left alone: they still await their check, or are another run's.
            let all = self.checkpoints.iterations().unwrap_or_default();
            for old in all.into_iter().filter(|&other| other <= iteration).skip(KEPT) {
                self.checkpoints.remove(old);
            }
        } else {
            self.unconfirmed.push(iteration);
            if self.unconfirmed.len() > KEPT {
                self.checkpoints.remove(self.unconfirmed.remove(0));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::gimps::WorkType;
    use crate::residue::Residue;
    use crate::store::checkpoint::{Extension, Form, State};

    fn checkpoint(iteration: u32, confirmed: bool) -> Checkpoint {
        let residue = Residue::random(127, iteration.into()).into();
        let state = State { iteration, residue, form: Form::Ll { shift: 1 } };
        Checkpoint { state, confirmed, history: Default::default() }
    }

    fn writer(folder: &tempfile::TempDir) -> CheckpointWriter {
        CheckpointWriter::new(
            CheckpointDir::open(folder.path(), 127, Extension::Of(WorkType::Ll)).unwrap(),
            None,
        )
    }

    #[test]
    fn unconfirmed_checkpoints_never_push_out_confirmed_ones() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = writer(&folder);

        (1..=10).for_each(|iteration| writer.save(checkpoint(iteration, iteration <= 5)));
        assert_eq!(writer.checkpoints.iterations().unwrap(), [10, 9, 8, 5, 4, 3]);
        writer.save(checkpoint(8, true));
        assert_eq!(writer.checkpoints.iterations().unwrap(), [10, 9, 8, 5, 4]);
        writer.discard_unconfirmed();
        assert_eq!(writer.checkpoints.iterations().unwrap(), [8, 5, 4]);
    }

    #[test]
    fn a_failed_write_is_tried_again() {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = writer(&folder);
        // A folder at the checkpoint's path makes the write fail, even for root.
        fs::create_dir(writer.checkpoints.path(7)).unwrap();
        writer.save(checkpoint(7, true));
        writer.retry();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

        fs::remove_dir(writer.checkpoints.path(7)).unwrap();
        writer.retry();
        assert_eq!(writer.checkpoints.newest(&(1..=127)).unwrap(), Some(checkpoint(7, true)));
    }
}
