//! Fermat's test to base 3, of M or of a cofactor, from the chain x(k) = 3^(2^k) mod M.

use super::gerbicz::{Chain, Purpose};
use super::proof::{Prover, ResidueWriter};
use super::runner::algorithm::{Conclusion, doubled};
use super::runner::checked_engine::{CheckedEngine, THREE};
use super::runner::fault::{Fault, Interrupt};
use super::runner::{self, RunContext};
use super::{Error, Outcome, Progress, Variant};
use crate::bignum::{Integer, Modular};
use crate::engine::{Multiplicand, Needs, Register, Step};
use crate::residue::Residue;
use crate::store::checkpoint_dir::Extension;

pub(super) const START: u64 = 3;
/// Enough for a proof too.
pub(super) const NEEDS: Needs = Needs { registers: 4, multiplicands: 2 };

struct Prp<'a> {
    exponent: u32,
    variant: &'a Variant,
    prover: &'a Prover<'a>,
    /// x(p), once the test has concluded.
    end: Option<Residue>,
}

/// The test, and then its proof.
pub(super) fn run(
    context: RunContext,
    variant: &Variant,
    prover: &Prover,
    observer: &mut dyn FnMut(&Progress),
) -> Result<Outcome, Error> {
    let exponent = context.task_lock.test().exponent();
    let ends_early = context.goal == exponent && variant.reports_square_root();
    let prp = Prp { exponent, variant, prover, end: None };
    let mut chain = Chain::new(prp, exponent, context.goal - u32::from(ends_early));
    let (outcome, mut engine) = runner::run(&mut chain, context, observer)?;
    let Outcome::Finished(mut verdict) = outcome else { return Ok(outcome) };

    let Some(power) =
        chain.residue_writer.map_or(Some(0), |residue_writer| residue_writer.close(context.stop))
    else {
        return Ok(Outcome::Stopped);
    };
    let end = chain.purpose.end.expect("the test has concluded");
    match prover.publish(&mut engine, end, power, verdict.errors, observer) {
        Ok(published) => verdict.proof = published,
        Err(Interrupt::Failed(error)) => return Err(error),
        Err(_) => return Ok(Outcome::Stopped),
    }
    Ok(Outcome::Finished(verdict))
}

impl Purpose for Prp<'_> {
    const NEEDS: Needs = NEEDS;
    const EXTENSION: Extension = Extension::Prp;
    const START: Multiplicand = THREE;

    fn load_start(&self, engine: &mut CheckedEngine, target: Register) -> Result<(), Interrupt> {
        Ok(engine.raw.load(target, &Residue::from_u64(self.exponent, START))?)
    }

    fn residue_writer(&self, iteration: u32) -> Option<ResidueWriter> {
        self.prover.residue_writer(iteration)
    }

    /// x(p) = 3^(M + 1), and x(p - 1) = 3^((M + 1)/2).
    fn conclude(
        &mut self,
        engine: &mut CheckedEngine,
        last: Modular,
    ) -> Result<Conclusion, Interrupt> {
        let (end, is_prime) = if self.variant.reports_square_root() {
            let three = Modular::from_u64(self.exponent, START);
            (last.squared(), last == three || last == three.negated())
        } else {
            (last.clone(), is_probable_prime(engine, self.variant, &last)?)
        };
        self.end = Some(end.to_residue());
        let residue = match self.variant.residue_type() {
            2 => last.third(),
            3 | 4 => last,
            _ => last.third().third(),
        };
        Ok(Conclusion { is_prime, residue, shift: 0, cert_hash: None })
    }
}

/// From x(p). If N = M/F is prime, then x(p) = 3^(N F + 1) = 3^(F + 1) mod N, and multiplying by F
/// turns that into an equation mod M.
pub(super) fn is_probable_prime(
    engine: &mut CheckedEngine,
    variant: &Variant,
    end: &Modular,
) -> Result<bool, Interrupt> {
    let three = Modular::from_u64(end.exponent(), START);
    let Some(known) = variant.known_part() else { return Ok(*end == three.squared()) };
    // No Gerbicz check covers this, so it is done twice, on different numbers.
    let power = power_of_three(engine, &known, 0)?;
    if power != power_of_three(engine, &known, 1)? {
        return Err(Fault::Inconsistent.into());
    }
    Ok(end.times_integer(&known) == power.times(&three).times_integer(&known))
}

/// 3^n, which the engine holds times a power of two that begins as 2^shift.
fn power_of_three(
    engine: &mut CheckedEngine,
    n: &Integer,
    shift: u32,
) -> Result<Modular, Interrupt> {
    const POWER: Register = Register(1);
    let (exponent, bits) = (engine.exponent(), n.bits());
    engine.raw.load(POWER, &Residue::from_u64(exponent, 1 << shift))?;
    let step = |index| if bits[index as usize] { Step::Tripled } else { Step::Plain };
    engine.square(POWER, bits.len() as u32, step)?;
    let power = engine.read(POWER)?;
    engine.settle()?;
    let shift = bits.iter().fold(shift, |shift, _| doubled(shift, exponent));
    Ok(power.nonzero()?.times_power_of_two(exponent - shift))
}
