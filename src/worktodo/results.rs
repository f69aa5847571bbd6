//! The results that a worker has yet to deliver, in order.

use crossbeam_channel::{Receiver, Sender};

use super::Result;
use super::pending_result::PendingResult;
use crate::worker::pm1_overlap::Attempt;

/// Results that wait for a GCD, a lock or the disk.
pub(crate) struct ResultQueue {
    pub(crate) attempt: Option<Attempt>,
    /// Takes results while another thread has the result queue.
    pub(crate) slot: Sender<PendingResult>,
    posted: Receiver<PendingResult>,
    waiting: Vec<PendingResult>,
    keep_checkpoints: bool,
}

impl ResultQueue {
    pub(crate) fn new(keep_checkpoints: bool) -> Self {
        let (slot, posted) = crossbeam_channel::unbounded();
        Self { attempt: None, slot, posted, waiting: Vec::new(), keep_checkpoints }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.attempt.is_none() && self.posted.is_empty() && self.waiting.is_empty()
    }

    pub(crate) fn holds_unsaved(&self) -> bool {
        self.waiting.iter().any(PendingResult::is_only_in_memory)
    }

    pub(crate) fn send(&mut self, pending_result: PendingResult) {
        self.waiting.extend(self.posted.try_iter().chain([pending_result]));
        self.advance();
    }

    /// Takes on a result that another process began and announced. One that still meets a fault is
    /// not announced again.
    pub(crate) fn adopt(
        &mut self,
        mut pending_result: PendingResult,
        announce: impl FnOnce(&PendingResult),
    ) {
        let is_done = pending_result.advance(&self.waiting, self.keep_checkpoints);
        if pending_result.fault.is_none() {
            announce(&pending_result);
        }
        self.waiting.extend((!is_done).then_some(pending_result));
    }

    pub(crate) fn advance(&mut self) {
        self.waiting.extend(self.posted.try_iter());
        for mut pending_result in std::mem::take(&mut self.waiting) {
            if !pending_result.advance(&self.waiting, self.keep_checkpoints) {
                self.waiting.push(pending_result);
            }
        }
    }

    /// For a process that has nothing else to do, and is not meant to wait for a repair.
    pub(crate) fn fail_on_fault(&mut self) -> Result<()> {
        self.waiting
            .iter_mut()
            .find_map(|pending_result| pending_result.fault.take())
            .map_or(Ok(()), Err)
    }
}
