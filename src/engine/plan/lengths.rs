//! The transform lengths, and the exponents that each can take.

use std::ops::RangeInclusive;

use super::field::Field;

/// The finite fields have roots of this odd order.
pub(crate) const ODD_ORDER: u64 = 9;
const SHORTEST: u32 = 512;
/// From here on every step has a length. Shorter tests take minutes at most.
const CLOSE_STEPS_FROM: u32 = 1 << 20;
/// With fewer, a carry would not die away within a run of four words.
const FEWEST_BITS: u32 = 5;

/// Every length in words, shortest first.
pub(crate) fn all(field: Field) -> impl Iterator<Item = u32> {
    let longest: u32 = if field.is_finite() { 128 << 20 } else { 256 << 20 };
    // In 32nds of the octave's start. The 33 splits the widest step.
    let steps = [32, 33, 36, 40, 44, 48, 52, 56, 60];
    (SHORTEST.ilog2()..=longest.ilog2())
        .flat_map(move |octave| steps.map(|step| (step, (1u32 << octave) / 32 * step)))
        .filter(|&(step, length)| match step {
            32 => true,
            40 | 48 | 60 => length >= 8 * SHORTEST,
            _ => length >= CLOSE_STEPS_FROM,
        })
        .map(|(_, length)| length)
        .take_while(move |&length| length <= longest)
        .filter(move |&length| {
            !field.is_finite() || ODD_ORDER.is_multiple_of(odd_factor(length).into())
        })
}

pub(crate) fn odd_factor(number: u32) -> u32 {
    number >> number.trailing_zeros()
}

pub(crate) fn exponents(field: Field, length: u32) -> RangeInclusive<u32> {
    FEWEST_BITS * length..=(field.most_bits(length) * f64::from(length)) as u32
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
