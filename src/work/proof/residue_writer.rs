//! Saves the residues that a proof needs while the test runs, through a background writer thread.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::write_queue::WriteQueue;
use crate::engine::Register;
use crate::gimps::TaskId;
use crate::gimps::proof::points;
use crate::store::disk_retry::{RETRY_EVERY, Wait};
use crate::store::{Budget, DiskThread, LEAST_POWER, Residues};
use crate::work::runner::{CheckedEngine, Fault, Interrupt, Result};

/// The most bytes of residues that may queue in memory before the test waits for the disk.
const MOST_BYTES_HELD: u64 = 1 << 30;

/// The test's handle on the [`WriteQueue`], which serves requests in order on another thread.
pub(in crate::work) struct ResidueWriter {
    task_id: TaskId,
    points: BTreeSet<u32>,
    /// The iterations whose residues a proof of [`LEAST_POWER`] needs.
    required: BTreeSet<u32>,
    file_size: u64,
    /// Whether the residues go to `--residue-dir`.
    is_apart: bool,
    /// The bytes of residues queued since the last flush.
    bytes_sent: Cell<u64>,
    /// Follows the queue's proof power.
    power: Arc<AtomicU32>,
    queue: DiskThread<WriteQueue>,
}

impl ResidueWriter {
    pub(super) fn start(task_id: TaskId, residues: Residues, budget: Budget, power: u32) -> Self {
        let (file_size, is_apart) = (residues.file_size(), residues.is_apart());
        let queue = WriteQueue::new(task_id, residues, budget, power);
        let shared_power = queue.shared_power.clone();
        let queue = DiskThread::start(queue, 2, RETRY_EVERY, WriteQueue::write);
        let [points, required] = [power, LEAST_POWER].map(|power| points(task_id.exponent, power));
        Self {
            task_id,
            points,
            required,
            file_size,
            is_apart,
            bytes_sent: Cell::new(0),
            power: shared_power,
            queue,
        }
    }

    /// The proof power as it is now, which a full disk may have lowered.
    pub(in crate::work) fn power(&self) -> u32 {
        self.power.load(Relaxed)
    }

    pub(in crate::work) fn point_after(&self, iteration: u32) -> Option<u32> {
        self.points.range(iteration + 1..).next().copied()
    }

    /// Reads the residue of `iteration` from `source`, and queues it for the disk. Waits for the
    /// write if too many bytes are queued, or if the iteration is in `required`, since a shutdown
    /// must not lose those residues.
    pub(in crate::work) fn keep(
        &self,
        iteration: u32,
        engine: &mut CheckedEngine,
        source: Register,
    ) -> Result<()> {
        engine.settle()?;
        let start = Instant::now();
        let reading = engine.read(source)?;
        self.queue.send(move |queue| queue.convert_and_keep(iteration, reading));
        self.bytes_sent.update(|bytes| bytes + self.file_size);
        if self.required.contains(&iteration) || self.bytes_sent.get() > MOST_BYTES_HELD {
            self.flush(|| engine.check_stop().is_err()).ok_or(Interrupt::Stopped)?;
        }
        let pause = start.elapsed().as_secs_f64() * 1e3;
        log::debug!("{}: paused for {pause:.1} ms to keep residue {iteration}", self.task_id);
        Ok(())
    }

    /// Marks all residues so far as checked, so that their files get their final names. The
    /// returned closure waits for one attempt to write and rename them. It fails if a residue was
    /// corrupted on its way from the engine, but not on a disk error.
    pub(in crate::work) fn commit(&self) -> impl FnOnce() -> Result<(), Fault> + Send + use<> {
        let answer = self.queue.send(WriteQueue::commit);
        move || answer.recv().expect("the write queue answers every request")
    }

    /// If the residues go to `--residue-dir`, commits them and waits until they are on disk. That
    /// disk may be gone while checkpoints can still be saved, and a test that resumed past a lost
    /// residue would lose its proof. Fails if `is_stopping` ends the wait.
    pub(in crate::work) fn commit_if_apart(&self, is_stopping: impl Fn() -> bool) -> Result<()> {
        if self.is_apart {
            self.queue.send(WriteQueue::commit);
            self.flush(is_stopping).ok_or(Interrupt::Stopped)?;
        }
        Ok(())
    }

    pub(in crate::work) fn discard_unchecked(&self) {
        self.queue.send(WriteQueue::discard_unchecked);
    }

    /// Waits until all residues are on disk, and returns the proof power, which a full disk may
    /// have lowered. `None` if `is_stopping` ends the wait with a residue still unwritten.
    pub(in crate::work) fn flush(&self, is_stopping: impl Fn() -> bool) -> Option<u32> {
        self.bytes_sent.set(0);
        let mut wait = Wait::default();
        loop {
            let is_last = is_stopping();
            let answer = self.queue.send(move |queue| queue.flush(is_last));
            match answer.recv().expect("the write queue answers every request") {
                Err(reason) if !is_last => wait.sleep(&reason),
                power => return power.ok(),
            }
        }
    }
}

impl Drop for ResidueWriter {
    /// Waits for the queue to close: nothing may write to the task's folder once that is unlocked.
    fn drop(&mut self) {
        let _ = self.queue.send(WriteQueue::close).recv();
    }
}
