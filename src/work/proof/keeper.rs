//! Writes a test's proof residues, and holds them in memory while the disk refuses.

use std::io;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::layout::points;
use crate::residue::Residue;
use crate::store::outage::{self, Outage, RETRY_EVERY, Trouble};
use crate::store::residues::Residues;
use crate::work::Test;
use crate::work::budget::{Budget, LEAST_POWER};
use crate::work::halt::Fault;
use crate::work::machine::Reading;

/// A disk that stays full may be full of residues, and then only a lower power makes room.
const FULL_DISK_PATIENCE: Duration = Duration::from_secs(600);

pub(super) enum Request {
    Keep(u32, Reading),
    Commit(Sender<Result<(), Fault>>),
    DiscardUnchecked,
    /// Answered with the power, or with why residues wait for the disk.
    Flush {
        /// The run is stopping, so what is not written now is lost.
        is_last: bool,
        done: Sender<Result<u32, String>>,
    },
    Close,
}

pub(super) struct Keeper {
    test: Test,
    residues: Residues,
    budget: Budget,
    power: u32,
    /// Those that do not have their final name yet, oldest first.
    underway: Vec<Underway>,
    /// Stands until the test has gone back.
    fault: Option<Fault>,
    outage: Outage,
    /// When the power drops, unless the full disk has room by then.
    patience_ends: Option<Instant>,
}

struct Underway {
    iteration: u32,
    /// `None` once it is staged.
    held: Option<Residue>,
    is_checked: bool,
}

impl Keeper {
    pub(super) fn new(test: Test, residues: Residues, budget: Budget, power: u32) -> Self {
        let (underway, fault, outage, patience_ends) = Default::default();
        Self { test, residues, budget, power, underway, fault, outage, patience_ends }
    }

    pub(super) fn serve(mut self, requests: &Receiver<Request>) {
        loop {
            match requests.recv_timeout(RETRY_EVERY) {
                Ok(Request::Keep(iteration, reading)) => match reading.nonzero() {
                    Ok(value) => self.keep(iteration, value.to_residue()),
                    Err(fault) => self.fault = Some(fault),
                },
                Ok(Request::Commit(done)) => {
                    self.underway.iter_mut().for_each(|residue| residue.is_checked = true);
                    self.write();
                    let _ = done.send(self.fault.map_or(Ok(()), Err));
                }
                Ok(Request::DiscardUnchecked) => {
                    // A staged file that is left behind is written again before it is used.
                    self.underway.retain(|residue| residue.is_checked);
                    self.fault = None;
                    if self.underway.is_empty() {
                        self.residues.discard_staged();
                    }
                }
                Ok(Request::Flush { is_last, done }) => {
                    if is_last {
                        self.write_for_the_last_time()
                    } else {
                        self.write()
                    }
                    let _ = done
                        .send(self.outage.reason().map_or(Ok(self.power), |why| Err(why.into())));
                }
                Err(RecvTimeoutError::Timeout) => self.write(),
                Ok(Request::Close) | Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.underway.retain(|residue| residue.is_checked);
        self.write_for_the_last_time();
        self.residues.discard_staged();
    }

    fn keep(&mut self, iteration: u32, residue: Residue) {
        while self.budget.must_make_room(self.power) {
            self.lower_power("other tests need the room");
        }
        if points(self.test.exponent(), self.power).contains(&iteration) {
            self.underway.push(Underway { iteration, held: Some(residue), is_checked: false });
        }
        self.write();
    }

    fn write(&mut self) {
        if !self.try_write(true) {
            self.patience_ends = None;
        } else if self.power > LEAST_POWER
            && *self.patience_ends.get_or_insert(Instant::now() + FULL_DISK_PATIENCE)
                < Instant::now()
        {
            self.lower_power("the disk stays full");
        }
    }

    /// Giving up the highest levels costs less than losing the residues that are held, which are of
    /// all levels. At the least power only one is held, and it may take room that is reserved.
    fn write_for_the_last_time(&mut self) {
        while self.try_write(self.power > LEAST_POWER) && self.power > LEAST_POWER {
            self.lower_power("the disk is full");
        }
    }

    /// Goes as far as the disk allows. True if it lacks room.
    fn try_write(&mut self, heed_budget: bool) -> bool {
        let (test, residues, power) = (self.test, &self.residues, self.power);
        let check_room = |residue: &Underway| {
            if !heed_budget || residue.held.is_none() {
                return Ok(());
            }
            let is_optional = !points(test.exponent(), LEAST_POWER).contains(&residue.iteration);
            self.budget.check_residue(power, is_optional)
        };
        let mut attempt = Ok(());
        self.underway.retain_mut(|residue| {
            if attempt.is_err() {
                return true;
            }
            match check_room(residue).and_then(|()| residue.advance(residues)) {
                Ok(()) => !residue.is_checked,
                Err(error) if error.may_pass() => {
                    attempt = Err(error);
                    true
                }
                Err(error) => {
                    let path = residues.path(residue.iteration);
                    let path = path.display();
                    log::warn!(
                        "{test}: cannot write {path}, so the proof power will drop: {error}"
                    );
                    false
                }
            }
        });
        let is_full = attempt.as_ref().is_err_and(outage::is_full);
        let _ = self.outage.ride(format_args!("{test}: a proof residue"), attempt);
        is_full
    }

    /// The highest level of the proof makes way, which frees half of the residues.
    fn lower_power(&mut self, why: &str) {
        (self.power, self.patience_ends) = (self.power - 1, None);
        log::warn!("{}: {why}; the proof power drops to {}", self.test, self.power);
        let kept = points(self.test.exponent(), self.power);
        self.underway.retain(|residue| kept.contains(&residue.iteration));
        self.residues.retain(&kept);
        self.budget.set_power(self.power);
    }
}

impl Underway {
    fn advance(&mut self, residues: &Residues) -> io::Result<()> {
        if let Some(residue) = &self.held {
            residues.stage(self.iteration, residue)?;
            self.held = None;
        }
        if self.is_checked { residues.commit(self.iteration) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::work::{Claim, Kind};

    #[test]
    fn a_disk_that_stays_full_costs_one_level_at_a_time_down_to_power_5() {
        let (folder, test) = (tempfile::tempdir().unwrap(), Test::new(1277, Kind::Prp).unwrap());
        let claim = Claim::take(folder.path(), test).unwrap().unwrap();
        let residues = Residues::new(claim.folder(), 1277);
        let mut keeper = Keeper::new(test, residues.clone(), Budget::of(&claim), 6);
        let residue = Residue::random(1277, 1);
        keeper.keep(20, residue.clone());
        // A failed write removes the link.
        let fill_disk =
            || symlink("/dev/full", residues.path(40).with_extension("mersennary.new")).unwrap();
        fill_disk();
        keeper.keep(40, residue.clone());
        assert_eq!((keeper.power, keeper.outage.is_on()), (6, true));

        for _ in 0..2 {
            fill_disk();
            keeper.patience_ends = Some(Instant::now() - RETRY_EVERY);
            keeper.write();
        }
        keeper.underway.iter_mut().for_each(|residue| residue.is_checked = true);
        keeper.write();
        assert_eq!((keeper.power, residues.listed().unwrap()), (5, [40].into()));
        assert_eq!(residues.read(40).unwrap(), Ok(residue));
    }
}
