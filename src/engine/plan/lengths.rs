//! The transform lengths (FFT sizes), and the exponents that each can take.

use std::ops::RangeInclusive;

use super::field::Field;

const SHORTEST: u32 = 512;
const LONGEST: u32 = 256 << 20;
/// The limit for fields with primes: rows of 1024 points, a middle pass of radix 16 and columns of
/// 4096 points.
const LONGEST_WITH_PRIMES: u32 = 128 << 20;
/// Lengths from here on are closely spaced. Tests at shorter lengths take minutes at most, so a few
/// widely spaced lengths are enough.
const CLOSE_STEPS_FROM: u32 = 1 << 20;
/// Fields with primes use only the lengths 2^k * step / 32 with one of these steps. With any other
/// step, a length runs slower than the next longer one.
const PRIME_STEPS: [u32; 5] = [32, 36, 40, 48, 56];
/// Few lengths beyond this one have suitable primes, so there every step is allowed, not only the
/// [`PRIME_STEPS`].
const PRIMES_ARE_RARE_FROM: u32 = 32 << 20;
/// With fewer bits a word, a carry would not die away within the four words that absorb it.
const FEWEST_BITS: u32 = 5;

/// Every length in words that the field has, shortest first.
pub(crate) fn all(field: Field) -> impl Iterator<Item = u32> {
    // A length is 2^k * step / 32. The steps go up by 4, and 33 is added because 32 to 36 is the
    // largest jump in percent.
    let steps = [32, 33, 36, 40, 44, 48, 52, 56, 60];
    let longest = if field.needs_fp64() { LONGEST } else { LONGEST_WITH_PRIMES };
    (SHORTEST.ilog2()..=longest.ilog2())
        .flat_map(move |octave| steps.map(|step| (step, (1u32 << octave) / 32 * step)))
        .filter(|&(step, length)| match step {
            32 => true,
            40 | 48 | 60 => length >= 8 * SHORTEST,
            _ => length >= CLOSE_STEPS_FROM,
        })
        .filter(move |&(step, length)| {
            field.needs_fp64() || PRIME_STEPS.contains(&step) || length > PRIMES_ARE_RARE_FROM
        })
        .map(|(_, length)| length)
        .filter(move |&length| length <= longest && field.primes(length).is_some())
}

pub(crate) fn odd_factor(number: u32) -> u32 {
    number >> number.trailing_zeros()
}

/// The exponents that can be tested at this length. Empty if the field lacks primes for it.
pub(crate) fn exponents(field: Field, length: u32) -> RangeInclusive<u32> {
    FEWEST_BITS * length..=(field.most_bits(length).unwrap_or(0.0) * f64::from(length)) as u32
}

/// The lengths that can take `exponent`, shortest first.
pub(crate) fn for_exponent(field: Field, exponent: u32) -> impl Iterator<Item = u32> {
    all(field).filter(move |&length| exponents(field, length).contains(&exponent))
}

/// A length as GIMPS writes it: `7.5M`, `640K`.
pub(crate) fn name(length: u32) -> String {
    match length {
        ..1024 => length.to_string(),
        1024..0x10_0000 => format!("{}K", f64::from(length) / 1024.0),
        _ => format!("{}M", f64::from(length) / 1_048_576.0),
    }
}
