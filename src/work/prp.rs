//! Fermat's test to base 3, of M or of a cofactor, from the chain x(k) = 3^(2^k) mod M.

use super::gerbicz::{Chain, Purpose};
use super::halt::{Fault, Halt};
use super::job::{Conclusion, doubled};
use super::long_run::{self, Setting};
use super::machine::{Machine, THREE};
use super::proof::{Prover, Trail};
use super::{Error, Outcome, Progress, Variant};
use crate::bignum::{Integer, Modular};
use crate::engine::{Multiplicand, Needs, Register, Step};
use crate::residue::Residue;
use crate::store::shelf::Extension;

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
    setting: Setting,
    variant: &Variant,
    prover: &Prover,
    observer: &mut dyn FnMut(&Progress),
) -> Result<Outcome, Error> {
    let exponent = setting.claim.test().exponent();
    let ends_early = setting.goal == exponent && variant.reports_square_root();
    let prp = Prp { exponent, variant, prover, end: None };
    let mut chain = Chain::new(prp, exponent, setting.goal - u32::from(ends_early));
    let (outcome, mut machine) = long_run::run(&mut chain, setting, observer)?;
    let Outcome::Finished(mut verdict) = outcome else { return Ok(outcome) };

    let Some(power) = chain.trail.map_or(Some(0), |trail| trail.close(setting.stop)) else {
        return Ok(Outcome::Stopped);
    };
    let end = chain.purpose.end.expect("the test has concluded");
    match prover.publish(&mut machine, end, power, verdict.errors, observer) {
        Ok(published) => verdict.proof = published,
        Err(Halt::Failed(error)) => return Err(error),
        Err(_) => return Ok(Outcome::Stopped),
    }
    Ok(Outcome::Finished(verdict))
}

impl Purpose for Prp<'_> {
    const NEEDS: Needs = NEEDS;
    const EXTENSION: Extension = Extension::Prp;
    const START: Multiplicand = THREE;

    fn load_start(&self, machine: &mut Machine, target: Register) -> Result<(), Halt> {
        Ok(machine.engine.load(target, &Residue::from_u64(self.exponent, START))?)
    }

    fn trail(&self, iteration: u32) -> Option<Trail> {
        self.prover.trail(iteration)
    }

    /// x(p) = 3^(M + 1), and x(p - 1) = 3^((M + 1)/2).
    fn conclude(&mut self, machine: &mut Machine, last: Modular) -> Result<Conclusion, Halt> {
        let (end, is_prime) = if self.variant.reports_square_root() {
            let three = Modular::from_u64(self.exponent, START);
            (last.squared(), last == three || last == three.negated())
        } else {
            (last.clone(), is_probable_prime(machine, self.variant, &last)?)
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
    machine: &mut Machine,
    variant: &Variant,
    end: &Modular,
) -> Result<bool, Halt> {
    let three = Modular::from_u64(end.exponent(), START);
    let Some(known) = variant.known_part() else { return Ok(*end == three.squared()) };
    // No Gerbicz check covers this, so it is done twice, on different numbers.
    let power = power_of_three(machine, &known, 0)?;
    if power != power_of_three(machine, &known, 1)? {
        return Err(Fault::Inconsistent.into());
    }
    Ok(end.times_integer(&known) == power.times(&three).times_integer(&known))
}

/// 3^n, which the engine holds times a power of two that begins as 2^shift.
fn power_of_three(machine: &mut Machine, n: &Integer, shift: u32) -> Result<Modular, Halt> {
    const POWER: Register = Register(1);
    let (exponent, bits) = (machine.exponent(), n.bits());
    machine.engine.load(POWER, &Residue::from_u64(exponent, 1 << shift))?;
    let step = |index| if bits[index as usize] { Step::Tripled } else { Step::Plain };
    machine.square(POWER, bits.len() as u32, step)?;
    let power = machine.read(POWER)?;
    machine.settle()?;
    let shift = bits.iter().fold(shift, |shift, _| doubled(shift, exponent));
    Ok(power.nonzero()?.times_power_of_two(exponent - shift))
}
