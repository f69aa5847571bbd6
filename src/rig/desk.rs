//! A worker's dealings with the files it shares: lines coming in, and results going out.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crossbeam_channel::{Receiver, Sender};

use super::delivery::Delivery;
use super::factoring::Attempt;
use super::intake::Intake;
use super::lane::Lane;
use super::queue::{Job, Place, Queue, Watch};
use super::{Error, Result};
use crate::work::{Claim, Kind, for_share_left, is_worth_factoring};

/// Where a worker finds its lines.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    /// Counted from 0, as in `worktodo-0.txt`.
    pub(crate) worker: u32,
    pub(crate) pool: Option<&'a Path>,
    pub(crate) smallest_first: bool,
}

/// Results that wait for a GCD, a lock or the disk.
pub(super) struct Outbox {
    pub(super) attempt: Option<Attempt>,
    /// Takes deliveries while another thread has the outbox.
    pub(super) slot: Sender<Delivery>,
    posted: Receiver<Delivery>,
    waiting: Vec<Delivery>,
    keep_checkpoints: bool,
}

impl Outbox {
    pub(super) fn new(keep_checkpoints: bool) -> Self {
        let (slot, posted) = crossbeam_channel::unbounded();
        Self { attempt: None, slot, posted, waiting: Vec::new(), keep_checkpoints }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.attempt.is_none() && self.posted.is_empty() && self.waiting.is_empty()
    }

    pub(super) fn holds_unsaved(&self) -> bool {
        self.waiting.iter().any(Delivery::is_only_in_memory)
    }

    pub(super) fn send(&mut self, delivery: Delivery) {
        self.waiting.extend(self.posted.try_iter().chain([delivery]));
        self.advance();
    }

    /// Takes on a delivery that another process began and announced. One that still meets a fault is
    /// not announced again.
    pub(super) fn adopt(&mut self, mut delivery: Delivery, announce: impl FnOnce(&Delivery)) {
        let is_done = delivery.advance(&self.waiting, self.keep_checkpoints);
        if delivery.fault.is_none() {
            announce(&delivery);
        }
        self.waiting.extend((!is_done).then_some(delivery));
    }

    pub(super) fn advance(&mut self) {
        self.waiting.extend(self.posted.try_iter());
        for mut delivery in std::mem::take(&mut self.waiting) {
            if !delivery.advance(&self.waiting, self.keep_checkpoints) {
                self.waiting.push(delivery);
            }
        }
    }

    /// For a process that has nothing else to do, and is not meant to wait for a repair.
    pub(super) fn fail_on_fault(&mut self) -> Result<()> {
        self.waiting.iter_mut().find_map(|delivery| delivery.fault.take()).map_or(Ok(()), Err)
    }
}

/// The lines that a worker may run.
pub(super) struct Inbox {
    folder: PathBuf,
    own: Lane,
    pub(super) queue: Queue,
    pub(super) intake: Intake,
}

/// What a pass over the queue came to.
pub(super) enum Next {
    Run(Box<Job>, Claim),
    /// The only lines left are claimed, and may come free.
    Claimed,
    Nothing,
}

impl Inbox {
    pub(super) fn new(folder: &Path, sources: Sources) -> Self {
        let own = Lane::Worker(sources.worker);
        let queue = Queue::new(folder, &[own, Lane::Shared], sources.smallest_first);
        Self { folder: folder.to_owned(), own, queue, intake: Intake::new(folder, sources) }
    }

    pub(super) fn has_changed(&self) -> bool {
        self.queue.has_changed() || self.intake.has_changed()
    }

    /// Whether a program that has written lines, or part of one, still has its file open.
    pub(super) fn expects_lines(&self) -> bool {
        self.queue.has_unended_line() || self.intake.expects_lines()
    }

    /// The first line that is free, in the work files or else in the pool.
    pub(super) fn claim_next(&mut self) -> Result<Next> {
        loop {
            self.intake.collect()?;
            let next = self.claim_first(|_| true)?;
            // A worker with no room would draw every line of the pool that does not fit.
            let is_short = self.queue.skipped.shortage().is_some();
            if matches!(next, Next::Run(..)) || is_short || !self.intake.draw_from_pool()? {
                return Ok(next);
            }
        }
    }

    /// A line that has come in since the last look, and should not wait for a test to end.
    pub(super) fn claim_urgent(&mut self) -> Result<Next> {
        self.intake.collect()?;
        match self.queue.has_changed() {
            true => self.claim_first(|job| job.order.is_urgent()),
            false => Ok(Next::Nothing),
        }
    }

    /// AutoPrimeNet reports a stall if PRPLL's log exists and stops changing.
    pub(super) fn show_progress(&self) {
        let log = File::options().append(true).open(self.folder.join(self.own.log()));
        let _ = log.and_then(|log| log.set_modified(SystemTime::now()));
    }

    /// Skips the line if the error is about its own files. Gives any other error back.
    pub(super) fn skip(&mut self, place: Place, error: Error) -> Result<()> {
        let Some(path) = error.unusable_path(&self.folder) else { return Err(error) };
        self.queue.skipped.until_mended(Watch::new(path.to_owned()), place, &error);
        Ok(())
    }

    fn claim_first(&mut self, is_wanted: impl Fn(&Job) -> bool) -> Result<Next> {
        'read: loop {
            let mut next = Next::Nothing;
            for mut job in self.queue.read()?.into_iter().filter(&is_wanted) {
                match self.claim(&mut job) {
                    // Another worker may have finished this line since it was read.
                    Ok(Some(_)) if self.queue.files_have_changed() => continue 'read,
                    Ok(Some(claim)) => return Ok(Next::Run(job.into(), claim)),
                    Ok(None) => next = Next::Claimed,
                    Err(error) => self.skip(job.place, error)?,
                }
            }
            return Ok(next);
        }
    }

    /// Prices any P-1 that the line owes for the share of its test that is left, and goes straight
    /// to that test if P-1 would not pay.
    fn claim(&self, job: &mut Job) -> Result<Option<Claim>> {
        let Some(first) = Claim::take(&self.folder, job.order.test)? else { return Ok(None) };
        let (Some(then), Kind::Pm1(effort)) = (&job.then, job.order.test.kind()) else {
            return Ok(Some(first));
        };
        let Some(claim) = Claim::take(&self.folder, then.test)? else { return Ok(None) };
        let done = f64::from(claim.saved_iteration()?) / f64::from(then.test.iterations());
        job.share_left = (1.0 - done).max(0.0);
        if is_worth_factoring(then.test.exponent(), for_share_left(effort, job.share_left)) {
            return Ok(Some(first));
        }
        (job.order, job.then) = (then.clone(), None);
        Ok(Some(claim))
    }
}
