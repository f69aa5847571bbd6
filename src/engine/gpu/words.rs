//! Converts between a residue and the balanced (signed) words of a transform. `cl/carry_words.cl`
//! has the same layout.

use bytemuck::Pod;

use crate::residue::Residue;

/// `i32` or `i64`.
pub(super) trait Word: Pod + Into<i64> {
    fn truncating(value: i64) -> Self;
}

impl Word for i32 {
    fn truncating(value: i64) -> Self {
        value as Self
    }
}

impl Word for i64 {
    fn truncating(value: i64) -> Self {
        value
    }
}

/// The number of bits in each word.
fn widths(exponent: u32, length: u32) -> impl Iterator<Item = u32> {
    let (narrow, excess) = (exponent / length, exponent % length);
    (0..length).scan(0, move |phase: &mut u32, _| {
        let wide = u32::from(*phase < excess);
        *phase = *phase + wide * length - excess;
        Some(narrow + wide)
    })
}

/// The word that holds bit `n`, and that bit's place in it.
pub(super) fn locate_bit(exponent: u32, length: u32, n: u32) -> (u32, u32) {
    let (exponent, length) = (u64::from(exponent), u64::from(length));
    let word = u64::from(n) * length / exponent;
    (word as u32, (u64::from(n) - (word * exponent).div_ceil(length)) as u32)
}

pub(super) fn split<W: Word>(value: &Residue, words: &mut [W]) {
    let mut limbs = value.limbs().iter();
    let (mut pending, mut pending_bits, mut carry) = (0u128, 0, 0);
    let widths = widths(value.exponent(), words.len() as u32);
    for (word, bits) in words.iter_mut().zip(widths) {
        if pending_bits < bits {
            pending |= u128::from(limbs.next().copied().unwrap_or(0)) << pending_bits;
            pending_bits += 64;
        }
        let digit = (pending as i64 & ((1 << bits) - 1)) + carry;
        (pending, pending_bits) = (pending >> bits, pending_bits - bits);
        carry = (digit + (1 << (bits - 1))) >> bits;
        *word = W::truncating(digit - (carry << bits));
    }
    // The last carry wraps round to word 0, since 2^p = 1.
    words[0] = W::truncating(words[0].into() + carry);
}

/// The residue that the words add up to. Words of any size are accepted, since a failing device may
/// return anything.
pub(super) fn join<W: Word>(exponent: u32, words: &[W]) -> Residue {
    let mut limbs = Vec::with_capacity(exponent.div_ceil(64) as usize);
    let (mut pending, mut pending_bits, mut carry) = (0u128, 0, 0);
    for (&word, bits) in words.iter().zip(widths(exponent, words.len() as u32)) {
        let digit = i128::from(word.into()) + i128::from(carry);
        carry = (digit >> bits) as i64;
        pending |= u128::from(digit as u64 & ((1 << bits) - 1)) << pending_bits;
        pending_bits += bits;
        if pending_bits >= 64 {
            limbs.push(pending as u64);
            (pending, pending_bits) = (pending >> 64, pending_bits - 64);
        }
    }
    // The top limb has the p mod 64 bits that are left. A carry out of the top limb wraps round to
    // the lowest limb, since 2^p = 1.
    let mut top = pending as u64;
    while carry != 0 {
        for limb in &mut limbs {
            let overflowed;
            (*limb, overflowed) = limb.overflowing_add_signed(carry);
            carry = if overflowed { carry.signum() } else { 0 };
            if carry == 0 {
                break;
            }
        }
        let sum = i128::from(top) + i128::from(carry);
        (top, carry) = (sum as u64 & ((1 << pending_bits) - 1), (sum >> pending_bits) as i64);
    }
    limbs.push(top);
    Residue::from_limbs(exponent, limbs).expect("the words of an odd exponent hold p bits")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bignum::Modular;

    const SIZES: [(u32, u32); 4] = [(5003, 512), (10_007, 512), (77_003, 3840), (21_701, 512)];

    #[test]
    fn splitting_balances_the_words_and_joining_undoes_it() {
        for (exponent, length) in SIZES {
            let minus = |x| Modular::from_u64(exponent, x).negated().to_residue();
            let edges = [Residue::from_u64(exponent, 0), minus(1), minus(1 << 40)];
            for value in (0..20).map(|seed| Residue::random(exponent, seed)).chain(edges) {
                let mut words = vec![0i64; length as usize];
                split(&value, &mut words);
                let mut sized = words.iter().zip(widths(exponent, length));
                assert!(sized.all(|(word, bits)| word.abs() <= 1 << (bits - 1)));
                assert_eq!(join(exponent, &words), value);
            }
        }
    }

    #[test]
    fn any_bit_is_found_and_oversized_words_keep_their_value() {
        for (exponent, length) in SIZES {
            for n in (0..exponent).step_by(97).chain([exponent - 1]) {
                let (word, bit) = locate_bit(exponent, length, n);
                let power = Modular::from_u64(exponent, 1).times_power_of_two(n);
                let mut words = vec![0i64; length as usize];
                words[word as usize] = 1 << bit;
                assert_eq!(join(exponent, &words), power.to_residue());
                words[word as usize] = i64::MIN;
                let oversized = power.times_power_of_two(63 - bit).negated();
                assert_eq!(join(exponent, &words), oversized.to_residue());
            }
        }
    }
}
