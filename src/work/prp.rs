//! The probable-prime (PRP) test: Fermat's test to base 3, of M or of its cofactor (M divided by
//! its known factors). Iteration k holds x(k) = 3^(2^k) mod M.

use std::cell::RefCell;
use std::sync::atomic::AtomicBool;

use super::gerbicz::{Chain, Start};
use super::proof::{self, Prover};
use super::runner::{self, CheckedEngine, Fault, Interrupt, Result, RunContext, Stop, doubled};
use super::{Error, Interim, Outcome, Progress, ValidTask};
use crate::bignum::{Integer, Modular};
use crate::engine::{EngineFactory, Register, Step};
use crate::gimps::proof::{BASE, Proof};
use crate::gimps::{Finding, TaskResult};
use crate::residue::Residue;

/// What a valid proof shows.
#[derive(Debug, PartialEq)]
pub(crate) struct Proven {
    /// Whether M, or its cofactor, is a probable prime.
    pub(crate) is_prime: bool,
    /// The low 64 bits of 3^(M - 1), which a result of residue type 1 or 5 reports.
    pub(crate) res64: u64,
}

/// Runs the PRP test, and then builds and publishes its proof.
pub(super) fn run(context: RunContext, residue_type: u32) -> Result<Outcome, Error> {
    let RunContext { task, task_lock, goal, options, stop, observer, .. } = context;
    let reserved = context.reserve(|| {
        let prover = Prover::new(task_lock, task.known_factors(), &options.proof)?;
        Ok((prover.reserve(task_lock.iteration_after_import(&task.work)?, goal)?, prover))
    })?;
    let Some((_reservation, prover)) = &reserved else { return Ok(Outcome::Stopped) };
    if goal == 0 {
        return Ok(Outcome::Reached(Interim { iteration: 0, res64: BASE }));
    }

    let ends_early = goal == task.exponent && reports_square_root(residue_type);
    let mut end = None;
    let conclude = &mut |engine: &mut CheckedEngine, last: Modular| {
        end = Some(if ends_early { last.squared() } else { last.clone() }.to_residue());
        finding(engine, task, residue_type, last)
    };
    let mut chain =
        Chain::new(Start::Three(prover), task.exponent, goal - u32::from(ends_early), conclude);
    let (mut outcome, mut engine) = runner::run(&mut chain, context)?;
    if let Outcome::Finished(TaskResult { finding: Finding::Prp { proof, .. }, errors, .. }) =
        &mut outcome
    {
        let Some(power) =
            chain.residue_writer.map_or(Some(0), |writer| writer.flush(|| stop.is_requested()))
        else {
            return Ok(Outcome::Stopped);
        };
        let end = end.expect("the test has concluded");
        *proof = match prover.publish(&mut engine, end, power, *errors, observer) {
            Ok(published) => published,
            Err(Interrupt::Failed(error)) => return Err(error),
            Err(_) => return Ok(Outcome::Stopped),
        };
    }
    Ok(outcome)
}

/// Checks a proof of `task`. `None` if the proof is not valid.
pub(crate) fn verify(
    proof: &Proof,
    task: &ValidTask,
    engines: &dyn EngineFactory,
    observer: &mut dyn FnMut(&Progress),
) -> Result<Option<Proven>, Error> {
    let observer = RefCell::new(observer);
    let never = AtomicBool::new(false);
    let stop = Stop::new(&never);
    // Asking for 0 squarings skips autotuning, which a verification is too short to repay.
    let mut engine = CheckedEngine::open(task.id(), proof::NEEDS, 0, engines, &stop)?;
    let outcome = engine.retry(|engine| {
        if !proof::is_valid(engine, proof, &|progress| observer.borrow_mut()(progress))? {
            return Ok(None);
        }
        let end = Modular::from(proof.end());
        let is_prime = is_probable_prime(engine, task, &end)?;
        Ok(Some(Proven { is_prime, res64: end.third().third().to_residue().res64() }))
    });
    outcome.map_err(|interrupt| match interrupt {
        Interrupt::Failed(error) => error,
        _ => unreachable!("nothing raises the stop flag"),
    })
}

/// Results of residue types 2 and 4 are computed from x(p - 1), the square root of x(p).
fn reports_square_root(residue_type: u32) -> bool {
    matches!(residue_type, 2 | 4)
}

/// Decides primality, and derives the residue that `residue_type` reports. `last` is
/// x(p) = 3^(M + 1), or for types 2 and 4, x(p - 1) = 3^((M + 1)/2).
fn finding(
    engine: &mut CheckedEngine,
    task: &ValidTask,
    residue_type: u32,
    last: Modular,
) -> Result<Finding> {
    let three = Modular::from_u64(task.exponent, BASE);
    let is_prime = match reports_square_root(residue_type) {
        true => last == three || last == three.negated(),
        false => is_probable_prime(engine, task, &last)?,
    };
    let residue = match residue_type {
        2 => last.third(),
        3 | 4 => last,
        _ => last.third().third(),
    };
    Ok(Finding::Prp { is_prime, residue: residue.to_residue(), residue_type, proof: None })
}

/// Tests the cofactor N = M/F, where F is the product of the known factors and `end` is x(p). If N
/// is prime, x(p) = 3^(N F + 1) = 3^(F + 1) mod N. Multiplying by F makes that an equation mod M.
fn is_probable_prime(engine: &mut CheckedEngine, task: &ValidTask, end: &Modular) -> Result<bool> {
    let three = Modular::from_u64(end.exponent(), BASE);
    let Some(known) = task.known_part() else { return Ok(*end == three.squared()) };
    // No Gerbicz check covers 3^F, so it is computed twice, under different shifts.
    let power = power_of_three(engine, &known, 0)?;
    if power != power_of_three(engine, &known, 1)? {
        return Err(Fault::Inconsistent.into());
    }
    Ok(end.times_integer(&known) == power.times(&three).times_integer(&known))
}

/// Returns 3^n. The engine starts from 2^shift instead of 1, and the resulting power of 2 is
/// divided out at the end. So each shift squares different numbers for the same answer.
fn power_of_three(engine: &mut CheckedEngine, n: &Integer, shift: u32) -> Result<Modular> {
    const POWER: Register = Register(1);
    let (exponent, bits) = (engine.exponent(), n.bit_length() as u32);
    engine.raw.load(POWER, &Residue::from_u64(exponent, 1 << shift))?;
    let step = |index| if n.bit(bits - 1 - index) { Step::Tripled } else { Step::Plain };
    engine.square(POWER, bits, step)?;
    let power = engine.read(POWER)?;
    engine.settle()?;
    let shift = (0..bits).fold(shift, |shift, _| doubled(shift, exponent));
    Ok(power.nonzero()?.times_power_of_two(exponent - shift))
}
