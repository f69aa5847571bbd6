//! Verifies a proof.
//!
//! A proof claims that s squarings take A to B. Take its next *middle* (midpoint residue) m, and
//! the *challenge* h, a number hashed from m. They replace the claim with one half as long: that
//! ceil(s/2) squarings take A^h m to m^h B. An odd s is first made even by squaring B. After the
//! last middle, the remaining claim is checked by doing its squarings.

use super::ProofProgress;
use super::challenge::Challenges;
use crate::bignum::Modular;
use crate::engine::{Register, Step};
use crate::gimps::proof::{BASE, Proof, span};
use crate::work::runner::{CheckedEngine, Fault, Result};
use crate::work::{Stage, incident};

const A: Register = Register(1);
const B: Register = Register(2);
const MIDDLE: Register = Register(3);

/// The low 64 bits of the two values that a verification compares at its end, when it fails.
#[derive(PartialEq, Eq)]
pub(super) struct Mismatch([u64; 2]);

/// True if `attempt`, which verifies a proof, passes within two tries. False only if both give the
/// same mismatch and the engine then passes a test of its arithmetic; otherwise it is a fault.
pub(super) fn holds(
    engine: &mut CheckedEngine,
    mut attempt: impl FnMut(&mut CheckedEngine) -> Result<Option<Mismatch>>,
) -> Result<bool> {
    let Some(first) = attempt(engine)? else { return Ok(true) };
    log::warn!("{}: the proof failed; trying again, in case the device erred", engine.task_id());
    match attempt(engine)? {
        None => {
            incident::error_caught(engine.task_id(), "the proof failed only on its first try");
            Ok(true)
        }
        Some(second) if second == first => engine.check_arithmetic(A).map(|()| false),
        Some(_) => Err(Fault::Inconsistent.into()),
    }
}

pub(super) fn mismatch(
    engine: &mut CheckedEngine,
    proof: &Proof,
    progress: &ProofProgress,
) -> Result<Option<Mismatch>> {
    let (exponent, power, parts) = (proof.exponent, proof.power(), proof.parts.len() as u32);
    let (squarings, lead) = (exponent / parts, exponent % parts);
    let each = span(squarings, power);
    log::info!("{}: verifying a proof of power {power}", engine.task_id());
    let report = |engine: &CheckedEngine, done| {
        progress.report(
            engine,
            Stage::VerifyingProof,
            power,
            done,
            parts * each,
            engine.us_per_step(),
        )
    };

    let first = Modular::from_u64(exponent, BASE.pow(1 << lead)).to_residue();
    let mut start = &first;
    for (index, part) in (0..).zip(&proof.parts) {
        engine.raw.load(A, start)?;
        engine.raw.load(B, &part.end)?;
        let mut challenges = Challenges::new(&part.end, proof.hash_bits);
        for (level, middle) in (0..).zip(&part.middles) {
            report(engine, index * each)?;
            let challenge = challenges.after(middle);
            engine.raw.load(MIDDLE, middle)?;
            engine.raise(A, challenge)?;
            engine.multiply(A, MIDDLE)?;
            engine.square(B, span(squarings, level) % 2, |_| Step::Plain)?;
            engine.raise(MIDDLE, challenge)?;
            engine.multiply(B, MIDDLE)?;
        }
        let mut done = 0;
        while done < each {
            let count = engine.stride().min(each - done);
            engine.square(A, count, |_| Step::Plain)?;
            done += count;
            report(engine, index * each + done)?;
        }
        // A and B are compared on the host, since a device that has failed could report them equal.
        let (a, b) = (engine.read(A)?, engine.read(B)?);
        engine.settle()?;
        let (a, b) = (a.resolve()?, b.resolve()?);
        if a != b || a.is_zero() {
            return Ok(Some(Mismatch([a, b].map(|value| value.to_residue().res64()))));
        }
        start = &part.end;
    }
    Ok(None)
}
