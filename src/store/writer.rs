//! Writes and prunes checkpoints on a thread of its own, so that no disk holds up the engine.

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::checkpoint::{Checkpoint, KEPT};
use super::checkpoint_dir::CheckpointDir;
use super::durable;
use super::unchecked::{self, Unchecked};

const RETRY_PAUSE: Duration = Duration::from_secs(30);

enum CheckpointRequest {
    Save(Checkpoint),
    DiscardUnconfirmed,
    SaveUnchecked(Unchecked),
    DiscardUnchecked,
    Flush(Sender<()>),
}

/// The handle on the thread that writes checkpoints. Requests take effect in order.
pub(crate) struct Writer(Sender<CheckpointRequest>);

impl Writer {
    /// `unchecked_at` is the iteration of any unchecked state, which goes once a checkpoint reaches it.
    pub(crate) fn start(checkpoints: CheckpointDir, unchecked_at: Option<u32>) -> Self {
        let (sender, requests) = bounded(4);
        let files =
            WriterThread { checkpoints, unconfirmed: Vec::new(), unwritten: None, unchecked_at };
        thread::spawn(move || files.serve(&requests));
        Self(sender)
    }

    /// A failed write is logged, and tried again until it or a newer one succeeds.
    pub(crate) fn save(&self, checkpoint: Checkpoint) {
        self.send(CheckpointRequest::Save(checkpoint));
    }

    /// Removes what this writer saved after its newest confirmed checkpoint.
    pub(crate) fn discard_unconfirmed(&self) {
        self.send(CheckpointRequest::DiscardUnconfirmed);
    }

    pub(crate) fn save_unchecked(&self, unchecked: Unchecked) {
        self.send(CheckpointRequest::SaveUnchecked(unchecked));
    }

    pub(crate) fn discard_unchecked(&self) {
        self.send(CheckpointRequest::DiscardUnchecked);
    }

    /// Answers once all earlier requests are done, and a failed write has had another try.
    pub(crate) fn flush(&self) -> Receiver<()> {
        let (done, answer) = bounded(1);
        self.send(CheckpointRequest::Flush(done));
        answer
    }

    pub(crate) fn is_behind(&self) -> bool {
        !self.0.is_empty()
    }

    fn send(&self, request: CheckpointRequest) {
        self.0.send(request).expect("the writer's thread outlives its handle");
    }
}

struct WriterThread {
    checkpoints: CheckpointDir,
    /// The iterations written since the newest confirmed one, oldest first.
    unconfirmed: Vec<u32>,
    unwritten: Option<Checkpoint>,
    unchecked_at: Option<u32>,
}

impl WriterThread {
    fn serve(mut self, requests: &Receiver<CheckpointRequest>) {
        loop {
            match requests.recv_timeout(RETRY_PAUSE) {
                Ok(CheckpointRequest::Save(checkpoint)) => self.save(checkpoint),
                Ok(CheckpointRequest::DiscardUnconfirmed) => {
                    self.unwritten.take_if(|unwritten| !unwritten.confirmed);
                    self.unconfirmed
                        .drain(..)
                        .for_each(|iteration| self.checkpoints.remove(iteration));
                }
                Ok(CheckpointRequest::SaveUnchecked(state)) => {
                    match unchecked::write(&self.checkpoints, &state) {
                        Ok(()) => self.unchecked_at = Some(state.state.iteration),
                        Err(error) => {
                            log::warn!("the work since the last checkpoint is lost: {error}")
                        }
                    }
                }
                Ok(CheckpointRequest::DiscardUnchecked) => self.discard_unchecked_up_to(u32::MAX),
                Ok(CheckpointRequest::Flush(done)) => {
                    self.retry();
                    let _ = done.send(());
                }
                Err(RecvTimeoutError::Timeout) => self.retry(),
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn discard_unchecked_up_to(&mut self, iteration: u32) {
        if self.unchecked_at.take_if(|unchecked| *unchecked <= iteration).is_some() {
            durable::discard(&self.checkpoints.unchecked_path());
        }
    }

    fn retry(&mut self) {
        if let Some(checkpoint) = self.unwritten.take() {
            self.save(checkpoint);
        }
    }

    fn save(&mut self, checkpoint: Checkpoint) {
        let iteration = checkpoint.state.iteration;
        self.unwritten.take_if(|unwritten| unwritten.state.iteration <= iteration);
        if let Err(error) = self.checkpoints.write(&checkpoint) {
            log::warn!("a checkpoint was not saved, and will be tried again: {error}");
            self.unwritten.get_or_insert(checkpoint);
        } else if checkpoint.confirmed {
            self.discard_unchecked_up_to(iteration);
            self.unconfirmed.retain(|&later| later > iteration);
            // Later files are either unconfirmed, or from a run that went further than this one.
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

    #[test]
    fn unconfirmed_checkpoints_never_push_out_confirmed_ones() {
        let folder = tempfile::tempdir().unwrap();
        let checkpoints =
            CheckpointDir::open(folder.path(), 127, Extension::Of(WorkType::Ll)).unwrap();
        let writer = Writer::start(checkpoints.clone(), None);
        let files = || writer.flush().recv().map(|()| checkpoints.iterations().unwrap()).unwrap();

        (1..=10).for_each(|iteration| writer.save(checkpoint(iteration, iteration <= 5)));
        assert_eq!(files(), [10, 9, 8, 5, 4, 3]);
        writer.save(checkpoint(8, true));
        assert_eq!(files(), [10, 9, 8, 5, 4]);
        writer.discard_unconfirmed();
        assert_eq!(files(), [8, 5, 4]);
    }

    #[test]
    fn a_failed_write_is_tried_again() {
        let folder = tempfile::tempdir().unwrap();
        let checkpoints =
            CheckpointDir::open(folder.path(), 127, Extension::Of(WorkType::Ll)).unwrap();
        let writer = Writer::start(checkpoints.clone(), None);
        // A folder in the file's place stops even root.
        fs::create_dir(checkpoints.path(7)).unwrap();
        writer.save(checkpoint(7, true));
        writer.flush().recv().unwrap();
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

        fs::remove_dir(checkpoints.path(7)).unwrap();
        writer.flush().recv().unwrap();
        assert_eq!(checkpoints.newest(&(1..=127)).unwrap(), Some(checkpoint(7, true)));
    }
}
