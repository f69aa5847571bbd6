//! A bit set of the primes that stage 2 of P-1 has yet to cover.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::bignum::primes_up_to;

/// A set of odd primes, with a bit for each odd number.
#[derive(Clone)]
pub(super) struct PrimeSet(Vec<u8>);

impl PrimeSet {
    /// The primes q with `b1` < q <= `b2`, where `b1` is at least 2.
    pub(super) fn between(b1: u32, b2: u32) -> Self {
        Self::of(primes_up_to(b2).filter(|&prime| prime > b1), b2)
    }

    pub(super) fn of(primes: impl IntoIterator<Item = u32>, b2: u32) -> Self {
        let mut bytes = vec![0; b2 as usize / 16 + 1];
        for prime in primes {
            bytes[prime as usize / 16] |= mask(prime);
        }
        Self(bytes)
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }

    pub(super) fn to_bytes(&self) -> Arc<[u8]> {
        self.0[..].into()
    }

    pub(super) fn len(&self) -> u32 {
        self.0.iter().map(|byte| byte.count_ones()).sum()
    }

    /// True if the prime was in the set.
    pub(super) fn remove(&mut self, prime: u32) -> bool {
        let byte = &mut self.0[prime as usize / 16];
        std::mem::replace(byte, *byte & !mask(prime)) & mask(prime) != 0
    }

    /// The primes in the range, in rising order.
    pub(super) fn within(&self, range: RangeInclusive<u64>) -> impl Iterator<Item = u32> {
        let indexes = range.start() / 16..=(range.end() / 16).min(self.0.len() as u64 - 1);
        let numbers = indexes.flat_map(|index| {
            let mut byte = self.0[index as usize];
            std::iter::from_fn(move || {
                let bit = (byte != 0).then(|| byte.trailing_zeros())?;
                byte &= byte - 1;
                Some(16 * index as u32 + 2 * bit + 1)
            })
        });
        numbers.filter(move |&prime| range.contains(&u64::from(prime)))
    }
}

fn mask(odd: u32) -> u8 {
    1 << (odd / 2 % 8)
}
