//! The results that a worker has yet to deliver, in order.

use crossbeam_channel::{Receiver, Sender};

use super::Result;
use super::pending_result::PendingResult;

/// The results whose delivery waits for a file lock or for the disk, oldest first.
pub(crate) struct ResultQueue {
    sender: Sender<PendingResult>,
    incoming: Receiver<PendingResult>,
    waiting: Vec<PendingResult>,
    keep_checkpoints: bool,
}

impl ResultQueue {
    pub(crate) fn new(keep_checkpoints: bool) -> Self {
        let (sender, incoming) = crossbeam_channel::unbounded();
        Self { sender, incoming, waiting: Vec::new(), keep_checkpoints }
    }

    /// A way to add results while another thread has borrowed the queue.
    pub(crate) fn sender(&self) -> Sender<PendingResult> {
        self.sender.clone()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.incoming.is_empty() && self.waiting.is_empty()
    }

    pub(crate) fn holds_unsaved(&self) -> bool {
        self.waiting.iter().any(PendingResult::is_only_in_memory)
    }

    pub(crate) fn send(&mut self, result: PendingResult) {
        self.waiting.extend(self.incoming.try_iter().chain([result]));
        self.advance();
    }

    /// Starts delivering a result that a dead process left. Then calls `announce`, unless the
    /// delivery failed with an error that is not transient.
    pub(crate) fn adopt(
        &mut self,
        mut result: PendingResult,
        announce: impl FnOnce(&PendingResult),
    ) {
        let is_done = result.advance(&self.waiting, self.keep_checkpoints);
        if result.fault.is_none() {
            announce(&result);
        }
        self.waiting.extend((!is_done).then_some(result));
    }

    pub(crate) fn advance(&mut self) {
        self.waiting.extend(self.incoming.try_iter());
        for mut result in std::mem::take(&mut self.waiting) {
            if !result.advance(&self.waiting, self.keep_checkpoints) {
                self.waiting.push(result);
            }
        }
    }

    /// Fails if an error that is not transient holds up a result. This is for a process that must
    /// exit instead of waiting for the user to fix the cause.
    pub(crate) fn fail_on_fault(&mut self) -> Result<()> {
        self.waiting.iter_mut().find_map(|result| result.fault.take()).map_or(Ok(()), Err)
    }
}
