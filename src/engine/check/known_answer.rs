//! The known-answer test: checks an engine at full size, in host time that is only linear in p.
//!
//! Take random y and z of p / 37 bits. A polynomial in them of degree 36 stays below 2^p, so its
//! value can be checked modulo a 64-bit prime. The inputs are first multiplied by a power of two,
//! which mod 2^p - 1 only rotates their bits. That makes the numbers wrap around from the last word
//! to the first, and the result is rotated back before the check.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::bignum::Modular;
use crate::engine::{
    Comparison, Engine, MAX_ROUNDOFF, Multiplicand, Needs, Register, Result, Step,
};
use crate::residue::Residue;

pub(crate) const NEEDS: Needs = Needs { registers: 2, multiplicands: 2 };
const DEGREE: u32 = 36;
/// 2^64 - 59
const PRIME: u128 = 0xffff_ffff_ffff_ffc5;

static FAILURES: AtomicU32 = AtomicU32::new(0);

/// How often this test has failed in this process. Opening an engine passes over a plan that fails
/// it, so a command that judges the device cannot rely on getting an error.
pub(crate) fn failures() -> u32 {
    FAILURES.load(Relaxed)
}

/// Whether the engine gets 27 ((y^4 - 1)^2 - 1)^4 y (y - z)^3 right, using every operation. The
/// last step of a `square` call uses other kernels than the earlier steps, so tripling and
/// subtracting are each tried both as a last step and as an earlier one. The exponent must be 2,000
/// or more.
pub(crate) fn holds(engine: &mut dyn Engine, exponent: u32) -> Result<bool> {
    let bits = exponent / (DEGREE + 1);
    let random = Residue::random(bits, exponent.into());
    let padded = |limb: fn(u64) -> u64| {
        let mut limbs = Vec::from_iter(random.limbs().iter().copied().map(limb));
        limbs.resize(exponent.div_ceil(64) as usize, 0);
        Residue::from_limbs(exponent, limbs).expect("it is far below 2^p")
    };
    let (y, z) = (padded(|limb| limb), padded(|limb| limb / 3));
    let shift = |degree: u32| {
        (u64::from(degree) * u64::from(exponent - exponent / 41) % u64::from(exponent)) as u32
    };
    let rotated =
        |value: &Residue, bits| Modular::from(value).times_power_of_two(bits).to_residue();

    let ([x, other], [by_y, by_z]) = ([0, 1].map(Register), [0, 1].map(Multiplicand));
    engine.load(other, &rotated(&z, shift(1)))?;
    engine.prepare(by_z, other)?;
    engine.load(other, &rotated(&y, shift(1)))?;
    engine.prepare(by_y, other)?;
    engine.copy(x, other)?;
    let minus_one = |degree| Step::MinusPowerOfTwo(shift(degree));
    engine.square(x, &[Step::Plain, minus_one(4), minus_one(8)])?;
    engine.square(x, &[Step::Tripled, Step::Tripled])?;
    engine.multiply(x, by_y)?;
    engine.multiply_by_differences(x, &[(by_y, by_z); 3])?;
    let outcome = rotated(&engine.read(x)?.into_residue(), exponent - shift(DEGREE));
    let differs = engine.compare(x, other)? == Comparison::Different;
    let health = engine.settle()?;

    let times = |a: u128, b: u128| a * b % PRIME;
    let power = |base, n| (0..n).fold(1, |product, _| times(product, base));
    let minus = |a: u128, b: u128| (a + PRIME - b) % PRIME;
    let (y, z) = (remainder(&y), remainder(&z));
    let chain = times(27, power(minus(power(minus(power(y, 4), 1), 2), 1), 4));
    let is_right = remainder(&outcome) == times(times(chain, y), power(minus(y, z), 3));
    let holds = is_right && differs && !health.faulted && health.roundoff <= MAX_ROUNDOFF;
    // A wait that ran out shows that the plan does not suit the driver, not that the card is faulty.
    FAILURES.fetch_add((!holds && !health.faulted).into(), Relaxed);
    Ok(holds)
}

fn remainder(value: &Residue) -> u128 {
    value.limbs().iter().rfold(0, |high, &limb| (high << 64 | u128::from(limb)) % PRIME)
}
