//! A worker: one test after another. It shares only files with other workers.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::clerk::{Clerk, Signals};
use super::delivery::{Delivery, Origin};
use super::desk::{Inbox, Next, Outbox};
use super::factoring::{self, Attempt, Closed};
use super::leftovers::Leftovers;
use super::queue::{Job, Watch};
use super::{Error, Order, Result, Sources};
use crate::engine;
use crate::gimps::{Finding, Identity, ProofFile, Work};
use crate::store::outage::{self, Outage, Trouble};
use crate::work::{self, Claim, Interim, Outcome, Progress, Test, Verdict};

/// How often a worker looks at the work files and the locks.
pub(super) const POLL_EVERY: Duration = Duration::from_millis(500);
/// How long a finished result waits for work files that cannot be read, to learn its id.
const WAIT_FOR_ID: Duration = Duration::from_secs(10);
/// A GCD that is over by then does not overlap the next test.
const BRIEF_GCD: Duration = Duration::from_millis(300);

/// Why a worker is not computing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Pause {
    /// There is no line for it.
    Idle,
    /// It waits for a lock or the disk.
    Blocked,
}

/// Shows the user what the worker does.
pub(crate) trait Observer {
    /// The test keeps its checkpoints in `folder`.
    fn began(&mut self, _test: Test, _folder: &Path) {}

    /// Repeated for as long as the worker keeps looking.
    fn paused(&mut self, _why: Pause) {}

    /// In place of `paused`, while all that is under way is the last GCD of a P-1 attempt.
    fn closing(&mut self, _test: Test) {}

    fn progress(&mut self, test: Test, progress: &Progress);

    /// The run that reported progress is over, for whatever reason.
    fn run_ended(&mut self);

    fn interim(&mut self, test: Test, interim: Interim);

    /// Comes before the result of a P-1 attempt that found any.
    fn factors(&mut self, test: Test, factors: &[String], line: &str);

    /// `line` is the text that goes into the results file.
    fn result(&mut self, test: Test, work: &Work, line: &str, is_prime: bool);
}

pub(crate) struct Worker<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) options: work::Options,
    /// Stop so many iterations past the checkpoint that a test resumes from.
    pub(crate) more_iterations: Option<u32>,
    /// Even those of a composite.
    pub(crate) keep_checkpoints: bool,
    pub(crate) identity: Identity,
    pub(crate) engines: &'a dyn engine::Source,
    pub(crate) stop: &'a AtomicBool,
    pub(crate) observer: &'a mut dyn Observer,
}

impl Worker<'_> {
    /// Runs one test that no work file asks for.
    pub(crate) fn run_one(&mut self, order: &Order) -> Result<()> {
        let test = order.test;
        let claim = outage::outlast(test, || self.is_stopping(), || Claim::take(self.folder, test));
        let Some(claim) = claim? else { return Ok(()) };
        let claim = claim.ok_or(Error::Claimed(test))?;
        let to_the_end = self.options.stop_at_iteration.is_none_or(|n| n >= test.iterations());
        let mut outbox = Outbox::new(self.keep_checkpoints);
        let mut is_still_to_run = false;
        let is_pending = || Delivery::is_pending(self.folder, test);
        let Some(is_pending) = outage::outlast(test, || self.is_stopping(), is_pending)? else {
            return Ok(());
        };
        if to_the_end && is_pending {
            let delivery = Delivery::resume(self.folder, claim)?;
            is_still_to_run = delivery.work() != order.work();
            self.send(delivery, &mut outbox);
        } else {
            let outcome = loop {
                match self.compute(order, 1.0, &claim, &mut outbox, None) {
                    Err(Error::Work(work::Error::NoRoom(_))) if self.is_stopping() => return Ok(()),
                    Err(Error::Work(work::Error::NoRoom(lack))) => lack.wait(|| self.is_stopping()),
                    outcome => break outcome?,
                }
            };
            let origin = || {
                let found =
                    self.read_origin(test, || Origin::of_command(self.folder, &order.task()));
                found.unwrap_or(Origin::CommandLine)
            };
            match outcome {
                Outcome::Finished(verdict) => {
                    self.deliver(order, claim, &verdict, origin(), &mut outbox)
                }
                Outcome::Closing(closing) => {
                    let (order, origin) = (order.clone(), origin());
                    outbox.attempt = Some(Attempt { order, claim, origin, closing, owed_by: None });
                }
                Outcome::Reached(_) | Outcome::Stopped => {}
            }
        }
        self.drain(&mut outbox)?;
        if is_still_to_run && !self.is_stopping() { self.run_one(order) } else { Ok(()) }
    }

    /// Works through the work files until stopped.
    pub(crate) fn run_queue(&mut self, sources: Sources, exit_when_idle: bool) -> Result<()> {
        let mut inbox = Inbox::new(self.folder, sources);
        let mut outbox = Outbox::new(self.keep_checkpoints);
        let mut leftovers = Leftovers::new(self.folder);
        let (mut outage, mut trouble, mut was_idle) = (Outage::default(), None, false);
        while !self.is_stopping() {
            self.close_attempt(&mut outbox, Duration::ZERO);
            outbox.advance();
            let taken_up = leftovers.take_up(&mut outbox, |found| announce(self.observer, found));
            // On a disk that refuses a result, a new test would have no checkpoints and no proof.
            let attempt = taken_up.and_then(|()| {
                if outbox.holds_unsaved() { Ok(Next::Nothing) } else { inbox.claim_next() }
            });
            let next = outage.ride("the queue", attempt)?;
            let is_claimed = matches!(next, Some(Next::Claimed));
            let last_trouble = trouble.take();
            if let Some(Next::Run(job, claim)) = next {
                was_idle = false;
                let test = job.order.test;
                match self.run_job(*job, claim, &mut inbox, &mut outbox) {
                    Ok(Break(())) => return self.drain(&mut outbox),
                    Ok(Continue(())) => continue,
                    // The line keeps its turn: the next one could take days.
                    Err(error) if error.may_pass() => {
                        let reason = trouble.insert(format!("{test} waits for the disk: {error}"));
                        if last_trouble.as_ref() != Some(reason) {
                            log::warn!("{reason}");
                        }
                    }
                    Err(error) => return Err(error),
                }
            }
            if exit_when_idle && outbox.attempt.is_none() {
                outbox.fail_on_fault()?;
            }
            let awaits_writer = exit_when_idle && inbox.expects_lines();
            let obstacle = (outage.reason().map(String::from).or_else(|| trouble.clone()))
                .or_else(|| inbox.queue.skipped.shortage())
                .or_else(|| awaits_writer.then(|| "a program is still writing lines".into()));
            let is_blocked = obstacle.is_some() || !outbox.is_empty() || inbox.intake.is_blocked();
            match &outbox.attempt {
                Some(attempt) => self.observer.closing(attempt.order.test),
                None if is_blocked => {
                    self.observer.paused(Pause::Blocked);
                    outage::report_wait(
                        obstacle.as_deref().unwrap_or("a file is locked or in use"),
                    );
                }
                None => self.observer.paused(Pause::Idle),
            }
            if awaits_writer && !std::mem::replace(&mut was_idle, true) {
                log::info!("waiting for the program that is writing lines to close its file");
            }
            // A claimed line comes free if the card that has it fails.
            let only_files_matter = !is_blocked && !is_claimed && !leftovers.may_exist();
            // A writer may have added its last line and closed its file since the queue was read.
            if exit_when_idle && only_files_matter && !inbox.has_changed() {
                log::info!("no more work in {}", self.folder.display());
                break;
            }
            if !exit_when_idle && obstacle.is_none() && !std::mem::replace(&mut was_idle, true) {
                log::info!("waiting for work in {}", self.folder.display());
            }
            // A signal unparks the thread.
            thread::park_timeout(POLL_EVERY);
            let has_news = || inbox.has_changed() || leftovers.may_exist();
            while only_files_matter && !has_news() && !self.is_stopping() {
                thread::park_timeout(POLL_EVERY);
            }
        }
        Ok(())
    }

    /// Breaks if the test came to the iteration at which it was to stop.
    fn run_job(
        &mut self,
        job: Job,
        claim: Claim,
        inbox: &mut Inbox,
        outbox: &mut Outbox,
    ) -> Result<ControlFlow<()>> {
        let test = job.order.test;
        match Delivery::is_pending(self.folder, test) {
            Ok(false) => {}
            pending => {
                match pending.and_then(|_| Delivery::resume(self.folder, claim)) {
                    Ok(delivery) => outbox.adopt(delivery, |found| announce(self.observer, found)),
                    Err(error) => inbox.skip(job.place, error)?,
                }
                return Ok(Continue(()));
            }
        }
        log::info!("{test}: taken from {}", job.place.lane.work());
        if job.assignment.owed.is_some() && job.then.is_none() {
            log::info!("{test}: the P-1 that the line owes is left out: it would not pay");
        }
        let start_value = Watch::new(job.order.start_value(self.folder));
        let outcome = self.compute(&job.order, job.share_left, &claim, outbox, Some(inbox));
        let origin = |worker: &Self| {
            let at_start = (job.place.lane, job.assignment.aid.clone());
            let current = worker.read_origin(test, || inbox.queue.current_assignment(&job));
            let (lane, aid) = current.unwrap_or(at_start);
            Origin::Line(lane, aid)
        };
        match outcome {
            Ok(Outcome::Finished(verdict)) => {
                self.deliver(&job.order, claim, &verdict, origin(self), outbox)
            }
            Ok(Outcome::Closing(closing)) => {
                self.close_attempt(outbox, Duration::MAX);
                let (order, owed_by) = (job.order.clone(), job.then.as_ref().map(|then| then.test));
                outbox.attempt =
                    Some(Attempt { order, claim, origin: origin(self), closing, owed_by });
                self.close_attempt(outbox, BRIEF_GCD);
                return self.begin_owing_test(job, inbox, outbox);
            }
            Ok(Outcome::Reached(_)) => return Ok(Break(())),
            Ok(Outcome::Stopped) => {}
            Err(Error::Work(work::Error::Engine(cause))) if cause.is_the_tasks() => {
                inbox.intake.refused(&job);
                inbox.queue.skipped.until_restart(job.place, cause);
            }
            Err(Error::Work(work::Error::NoRoom(shortage))) => {
                inbox.queue.skipped.until_room(job.place, shortage);
            }
            // Watched from before it was read, since it may have been arriving just then.
            Err(Error::Work(cause @ work::Error::StartValue { .. })) if !cause.may_pass() => {
                inbox.queue.skipped.until_mended(start_value, job.place, cause);
            }
            Err(error) => {
                // Letting go changes the folder, which must not count as a repair.
                drop(claim);
                inbox.skip(job.place, error)?;
            }
        }
        Ok(Continue(()))
    }

    /// `None` if the work files stay unreadable, which must not cost the result.
    fn read_origin<T>(&self, test: Test, read: impl FnMut() -> Result<T>) -> Option<T> {
        let start = Instant::now();
        let give_up = || self.is_stopping() || start.elapsed() > WAIT_FOR_ID;
        outage::outlast(test, give_up, read).ok().flatten()
    }

    /// The test that owed P-1 need not wait for the last GCD, unless it is under way: it could then
    /// come to its end, and leave a proof, before a factor cancels it.
    fn begin_owing_test(
        &mut self,
        mut job: Job,
        inbox: &mut Inbox,
        outbox: &mut Outbox,
    ) -> Result<ControlFlow<()>> {
        let is_due = outbox.attempt.is_some() && !self.is_stopping() && inbox.queue.has_line(&job);
        let Some(order) = job.then.take().filter(|_| is_due) else { return Ok(Continue(())) };
        // The queue meets any fault in the folder itself.
        match Claim::take(self.folder, order.test) {
            Ok(Some(claim)) if matches!(claim.saved_iteration(), Ok(0)) => {
                (job.order, job.assignment.owed) = (order, None);
                self.run_job(job, claim, inbox, outbox)
            }
            _ => {
                self.close_attempt(outbox, Duration::MAX);
                Ok(Continue(()))
            }
        }
    }

    /// Sends the result of the last P-1 attempt, if its GCD is over within `patience`.
    fn close_attempt(&mut self, outbox: &mut Outbox, patience: Duration) {
        let start = Instant::now();
        let give_up = || self.is_stopping() || start.elapsed() >= patience;
        let closed = factoring::close(&mut outbox.attempt, self.folder, &self.identity, give_up);
        if let Some(closed) = closed {
            self.send(closed.delivery, outbox);
        }
    }

    /// Earlier results go out meanwhile. An urgent line that comes in stops the test, and so does a
    /// factor from the P-1 that it owed.
    fn compute(
        &mut self,
        order: &Order,
        share_left: f64,
        claim: &Claim,
        outbox: &mut Outbox,
        inbox: Option<&mut Inbox>,
    ) -> Result<Outcome> {
        let mut options = work::Options { share_left, ..self.options.clone() };
        if let Some(more) = self.more_iterations.filter(|_| options.stop_at_iteration.is_none()) {
            options.stop_at_iteration = Some(claim.saved_iteration()?.saturating_add(more));
        }
        self.observer.began(order.test, claim.folder());
        let signals = Signals::new(self.stop);
        let (mut attempt, slot, mut is_cancelled) =
            (outbox.attempt.take(), outbox.slot.clone(), false);
        let outcome = Clerk { outbox, inbox, signals: &signals }.attend(|| {
            let observer = &mut |progress: &Progress| {
                // A proof that is half built would have to begin again.
                signals.progressed(!order.is_urgent() && progress.stage.has_checkpoints());
                self.observer.progress(order.test, progress);
                let closed = factoring::close(&mut attempt, self.folder, &self.identity, || true);
                if let Some(Closed { delivery, cancelled }) = closed {
                    is_cancelled = cancelled == Some(order.test);
                    signals.halt().fetch_or(is_cancelled, Relaxed);
                    announce(self.observer, &delivery);
                    slot.send(delivery).expect("the outbox holds the other end");
                }
            };
            work::run(claim, &order.variant, &options, self.engines, &signals.test_stop(), observer)
        });
        self.observer.run_ended();
        outbox.attempt = attempt;
        let outcome = outcome?;
        if is_cancelled && outcome == Outcome::Stopped {
            log::info!("{}: cancelled, since there is a factor", order.test);
            claim.clean_up(false, &[]).unwrap_or_else(|error| log::warn!("not tidied: {error}"));
        }
        if let Outcome::Reached(interim) = outcome {
            self.observer.interim(order.test, interim);
        }
        Ok(outcome)
    }

    fn deliver(
        &mut self,
        order: &Order,
        claim: Claim,
        verdict: &Verdict,
        origin: Origin,
        outbox: &mut Outbox,
    ) {
        // Results go out in order.
        self.close_attempt(outbox, Duration::MAX);
        let work = order.work();
        let finding = Finding {
            work: &work,
            is_prime: verdict.is_prime,
            residue: &verdict.residue,
            shift: verdict.shift,
            errors: verdict.errors,
            length: verdict.length,
            proof: verdict.proof.as_ref().map(|proof| ProofFile::new(proof.power, &proof.md5)),
            cert_hash: verdict.cert_hash.as_deref(),
        };
        let line = finding.line(&self.identity, origin.aid(), SystemTime::now());
        let delivery = Delivery::begin(self.folder, claim, work, line, verdict.is_prime, origin);
        self.send(delivery, outbox);
    }

    fn send(&mut self, delivery: Delivery, outbox: &mut Outbox) {
        announce(self.observer, &delivery);
        outbox.send(delivery);
    }

    fn drain(&mut self, outbox: &mut Outbox) -> Result<()> {
        self.close_attempt(outbox, Duration::MAX);
        while !outbox.is_empty() && !self.is_stopping() {
            outbox.fail_on_fault()?;
            thread::sleep(POLL_EVERY);
            outbox.advance();
        }
        Ok(())
    }

    fn is_stopping(&self) -> bool {
        self.stop.load(Relaxed)
    }
}

fn announce(observer: &mut dyn Observer, delivery: &Delivery) {
    let (test, line) = (delivery.test(), delivery.result());
    if !delivery.factors().is_empty() {
        observer.factors(test, delivery.factors(), line);
    }
    observer.result(test, &delivery.work(), line, delivery.is_prime());
}
