//! Pietrzak proofs, which let anyone check a PRP test in a small share of its time.

mod build;
mod challenge;
mod check;
mod keeper;
mod layout;
mod outlet;
mod trail;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;

pub(super) use self::layout::points;
use self::layout::{Choice, Limit, Stock};
use self::outlet::Outlet;
pub(super) use self::trail::Trail;
use super::budget::{Budget, LEAST_POWER};
use super::halt::{Halt, Stop};
use super::machine::Machine;
use super::{
    Claim, Error, ErrorCounts, MAX_PROOF_POWER, Progress, ProofOptions, Published, Stage, Test,
    Variant, prp,
};
use crate::bignum::Modular;
use crate::engine::Source;
use crate::gimps::proof::{Part, Proof};
use crate::residue::Residue;
use crate::store::outage;
use crate::store::residues::Residues;

const HASH_BITS: u32 = 64;

/// Sees to the proof of one test.
pub(super) struct Prover<'a> {
    test: Test,
    variant: &'a Variant,
    options: &'a ProofOptions,
    residues: Residues,
    /// The residues that were there when the run began.
    present: BTreeSet<u32>,
    budget: Budget,
    outlet: Outlet,
}

impl<'a> Prover<'a> {
    pub(super) fn new(
        claim: &Claim,
        variant: &'a Variant,
        options: &'a ProofOptions,
    ) -> Result<Self, Error> {
        let test = claim.test();
        let residues = Residues::new(claim.folder(), test.exponent());
        let present = residues.present().map_err(at(residues.folder()))?;
        let (budget, outlet) = (Budget::of(claim), Outlet::new(claim, options.pool.as_deref()));
        Ok(Self { test, variant, options, residues, present, budget, outlet })
    }

    /// The power that a run from `iteration` to `goal` must have room for.
    pub(super) fn least_power(&self, iteration: u32, goal: u32) -> Result<u32, Error> {
        let power = self.stock(iteration).choose(self.options, None).power.min(LEAST_POWER);
        if power == 0 || goal < layout::span(self.test.exponent(), power) {
            return Ok(0);
        }
        self.residues.check_folder().map_err(at(self.residues.folder()))?;
        Ok(power)
    }

    fn stock(&self, iteration: u32) -> Stock {
        let (present, file_size) = (self.present.clone(), self.residues.file_size());
        Stock { exponent: self.test.exponent(), iteration, present, file_size }
    }

    /// Chooses the power for a test that stands at `iteration`. `None` if there will be no proof.
    pub(super) fn trail(&self, iteration: u32) -> Option<Trail> {
        let Self { test, residues, budget, .. } = self;
        residues.discard_staged();
        let stock = self.stock(iteration);
        let Choice { wanted, power, limit } = budget.choose_power(|files| {
            // For a test under way, the keeper gives a full disk time before any residue goes.
            let files = files.filter(|_| iteration == 0 || stock.present.is_empty());
            let room = files.map(|files| (files + stock.present.len() as u64) * stock.file_size);
            let choice = stock.choose(self.options, room);
            (choice.power, choice)
        });
        if let Some(limit) = limit {
            let (above, none) = (power + 1, if power == 0 { " (no proof)" } else { "" });
            log::warn!(
                "{test}: the proof power drops from {wanted} to {power}{none}. \
                 Power {above} is out of reach: {limit}"
            );
        }
        if power > 0 && matches!(limit, Some(Limit::Disk { .. })) {
            residues.retain(&layout::points(test.exponent(), power));
        }
        (power > 0).then(|| {
            let disk = stock.disk_need(power).div_ceil(1 << 20);
            log::info!("{test}: proof power {power}, which needs {disk} MiB of disk");
            Trail::start(*test, residues.clone(), budget.clone(), power)
        })
    }

    /// Builds, verifies and publishes the best proof up to `power` that the residues allow. It
    /// halts only for a stop or an error, either of which leaves all as it was.
    pub(super) fn publish(
        &self,
        machine: &mut Machine,
        end: Residue,
        mut power: u32,
        errors: ErrorCounts,
        observer: &mut dyn FnMut(&Progress),
    ) -> Result<Option<Published>, Halt> {
        let (test, factors) = (self.test, self.variant.factors());
        self.outlet.clear_staging();
        let what = format_args!("{test}: the proof");
        if let Some((receipt, is_out)) = retry(machine, what, || self.outlet.receipt(&factors))? {
            if is_out {
                return Ok(Some(receipt.proof));
            }
            power = receipt.proof.power.min(MAX_PROOF_POWER);
        }
        if power == 0 {
            return Ok(None);
        }
        let parts = vec![Part { end, middles: Vec::new() }];
        let mut proof = Proof { exponent: test.exponent(), factors, hash_bits: HASH_BITS, parts };
        let mut reporter = Reporter { observer, errors };
        machine.insist(|machine| self.fill(machine, &mut proof, power, &mut reporter))?;
        if proof.power() == 0 {
            log::warn!("{test}: the result goes out without a proof");
            return Ok(None);
        }
        let (published, path) = retry(machine, what, || self.outlet.publish(&proof))?;
        log::info!("{test}: the proof is verified, and stands in {}", path.display());
        Ok(Some(published))
    }

    /// Gives `proof` as many middles as will verify, perhaps none.
    fn fill(
        &self,
        machine: &mut Machine,
        proof: &mut Proof,
        power: u32,
        reporter: &mut Reporter,
    ) -> Result<(), Halt> {
        let mismatch = |machine: &mut Machine, proof: &Proof, reporter: &mut Reporter| {
            if proof.power() == 0 { Ok(None) } else { check::mismatch(machine, proof, reporter) }
        };
        let mut holds = check::holds(machine, |machine| {
            let Part { end, middles } = &mut proof.parts[0];
            middles.clear();
            *middles = build::middles(machine, &self.residues, end, power, reporter)?;
            mismatch(machine, proof, reporter)
        })?;
        // A residue is wrong in spite of its CRC. The middles before its own are still right.
        while !holds {
            proof.parts[0].middles.pop();
            let (test, lower) = (self.test, proof.power());
            log::warn!("{test}: a residue is wrong, so the proof power drops to {lower}");
            holds = mismatch(machine, proof, reporter)?.is_none();
        }
        Ok(())
    }
}

/// Waits for a disk that refuses. Any other failure ends the run.
fn retry<T>(
    machine: &Machine,
    what: impl Display,
    attempt: impl FnMut() -> Result<T, Error>,
) -> Result<T, Halt> {
    let outcome = outage::outlast(what, || machine.heed_stop().is_err(), attempt);
    outcome.map_err(Halt::Failed)?.ok_or(Halt::Stopped)
}

fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::Folder { path: path.to_owned(), cause }
}

/// What a valid proof shows.
#[derive(Debug, PartialEq)]
pub(crate) struct Proven {
    /// That M, or its cofactor, is a probable prime.
    pub(crate) is_prime: bool,
    /// Of residue type 1 or 5.
    pub(crate) res64: u64,
}

/// Checks a proof of `test` and `variant`. `None` if it is not valid.
pub(crate) fn verify(
    proof: &Proof,
    test: Test,
    variant: &Variant,
    source: &dyn Source,
    observer: &mut dyn FnMut(&Progress),
) -> Result<Option<Proven>, Error> {
    let never = AtomicBool::new(false);
    let stop = Stop::new(&never);
    // Too short a job to search for a plan.
    let mut machine = Machine::open(test, prp::NEEDS, 0, source, &stop)?;
    let mut reporter = Reporter { observer, errors: ErrorCounts::default() };
    let outcome = machine.insist(|machine| {
        if !check::holds(machine, |machine| check::mismatch(machine, proof, &mut reporter))? {
            return Ok(None);
        }
        let end = Modular::from(proof.end());
        let is_prime = prp::is_probable_prime(machine, variant, &end)?;
        Ok(Some(Proven { is_prime, res64: end.third().third().to_residue().res64() }))
    });
    outcome.map_err(|halt| match halt {
        Halt::Failed(error) => error,
        _ => unreachable!("nothing raises the stop flag"),
    })
}

struct Reporter<'a> {
    observer: &'a mut dyn FnMut(&Progress),
    errors: ErrorCounts,
}

impl Reporter<'_> {
    /// Also the place to stop, since nothing of an unfinished proof is worth saving.
    fn report(
        &mut self,
        machine: &Machine,
        stage: Stage,
        iteration: u32,
        total: u32,
        us_per_iteration: Option<f64>,
    ) -> Result<(), Halt> {
        (self.observer)(&Progress {
            stage,
            iteration,
            total,
            us_per_iteration,
            checked: None,
            roundoff: machine.roundoff(),
            errors: self.errors,
        });
        machine.heed_stop()
    }
}
