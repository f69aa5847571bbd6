//! The transform lengths, and the exponents that each can take.

use std::ops::RangeInclusive;

use super::field::Field;

const SHORTEST: u32 = 512;
const LONGEST: u32 = 256 << 20;
/// Rows of 1024 points, a middle pass of 16 and columns of 4096.
const LONGEST_WITH_PRIMES: u32 = 128 << 20;
/// From here on every step has a length. Shorter tests take minutes at most.
const CLOSE_STEPS_FROM: u32 = 1 << 20;
/// With primes, the odd factors 11, 13, 15 and 33 take longer than the next longer length.
const PRIME_STEPS: [u32; 5] = [32, 36, 40, 48, 56];
/// Beyond this, any length that has primes is needed.
const PRIMES_ARE_RARE_FROM: u32 = 32 << 20;
/// With fewer bits a word, a carry would not die away within a run of four words.
const FEWEST_BITS: u32 = 5;

/// Every length in words that the field has, shortest first.
pub(crate) fn all(field: Field) -> impl Iterator<Item = u32> {
    // In 32nds of the octave's start. The 33 splits the widest step.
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

/// Empty if the field has no such length.
pub(crate) fn exponents(field: Field, length: u32) -> RangeInclusive<u32> {
    FEWEST_BITS * length..=(field.most_bits(length).unwrap_or(0.0) * f64::from(length)) as u32
}

/// The lengths that can take `exponent`, shortest first.
pub(crate) fn for_exponent(field: Field, exponent: u32) -> impl Iterator<Item = u32> {
    all(field).filter(move |&length| exponents(field, length).contains(&exponent))
}

/// As GIMPS writes it: `7.5M`, `640K`.
pub(crate) fn name(length: u32) -> String {
    match length {
        ..1024 => length.to_string(),
        1024..0x10_0000 => format!("{}K", f64::from(length) / 1024.0),
        _ => format!("{}M", f64::from(length) / 1_048_576.0),
    }
}
