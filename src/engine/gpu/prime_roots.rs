//! Roots of unity and of two among the numbers x + iy mod a prime q = 7 mod 8.
//!
//! The numbers of norm 1 form a cyclic group of order q + 1. Conjugation inverts them, as it does
//! the complex roots of unity, so the same transform works on them. The number 2 is a square mod q,
//! so its order divides (q - 1) / 2, which is coprime to q + 1. Hence 2 has an n-th root for every
//! n that divides a power of q + 1.

use malachite_base::num::arithmetic::traits::{ModInverse, ModPow};

/// x + iy, with x and y below q.
pub(super) type Gaussian = [u64; 2];
const ONE: Gaussian = [1, 0];

pub(super) struct PrimeRoots {
    pub(super) q: u64,
    /// A generator of the group of numbers of norm 1, chosen so that generator^((q + 1) / 4) is i
    /// and not -i.
    generator: Gaussian,
}

impl PrimeRoots {
    pub(super) fn new(q: u32) -> Self {
        let q = u64::from(q);
        let field = Self { q, generator: ONE };
        let odd_part = (q + 1) >> (q + 1).trailing_zeros();
        let generates = |&root: &Gaussian| {
            let mut divisors = (3..=odd_part).filter(|&n| odd_part.is_multiple_of(n));
            field.power(root, (q + 1) / 4) == [0, 1]
                && divisors.all(|n| field.power(root, (q + 1) / n) != ONE)
        };
        let generator = (2..).map(|x| field.power([x, 1], q - 1)).find(generates);
        Self { generator: generator.expect("the group is cyclic"), ..field }
    }

    fn times(&self, [ax, ay]: Gaussian, [bx, by]: Gaussian) -> Gaussian {
        [ax * bx + (self.q - ay) * by, ax * by + ay * bx].map(|sum| sum % self.q)
    }

    fn power(&self, base: Gaussian, exponent: u64) -> Gaussian {
        (0..u64::BITS - exponent.leading_zeros()).rfold(ONE, |power, bit| {
            let square = self.times(power, power);
            if exponent >> bit & 1 == 1 { self.times(square, base) } else { square }
        })
    }

    /// The counterpart mod q of exp(2 pi i power / order), for an order that divides q + 1.
    pub(super) fn root_of_unity(&self, power: u64, order: u32) -> Gaussian {
        self.power(self.generator, power % u64::from(order) * ((self.q + 1) / u64::from(order)))
    }

    /// The counterpart mod q of 2^(power / degree).
    pub(super) fn root_of_two(&self, power: i64, degree: u32) -> u64 {
        let order = (self.q - 1) / 2;
        let step = (u64::from(degree) % order).mod_inverse(order).expect("they are coprime");
        2u64.mod_pow(step * power.rem_euclid(order as i64) as u64 % order, self.q)
    }

    pub(super) fn quotient(&self, dividend: u64, divisor: u64) -> u64 {
        dividend % self.q * (divisor % self.q).mod_pow(self.q - 2, self.q) % self.q
    }

    /// The Montgomery form of a scalar: times 2^32, and within q / 2 of zero.
    pub(super) fn montgomery(&self, scalar: u64) -> i32 {
        let form = (scalar % self.q) * (1 << 32) % self.q;
        form as i32 - if form > self.q / 2 { self.q as i32 } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::Field;

    #[test]
    fn roots_have_their_order_and_conjugation_inverts_them() {
        let field = Field::parse("FP32+3P29").unwrap();
        for (length, factors) in [(512, [2, 2]), (15 << 18, [3, 5]), (13 << 23, [2, 13])] {
            for roots in field.primes(length).unwrap().into_iter().map(PrimeRoots::new) {
                let order = length / 2;
                let root @ [x, y] = roots.root_of_unity(1, order);
                assert_eq!(roots.root_of_unity(1, 4), [0, 1]);
                assert_eq!(roots.power(root, 12_345), roots.root_of_unity(12_345, order));
                assert_eq!(roots.power(root, order.into()), ONE);
                assert!(factors.iter().all(|n| roots.power(root, u64::from(order) / n) != ONE));
                assert_eq!(roots.times(root, [x, roots.q - y]), ONE);

                let weight = [roots.root_of_two(3, length), 0];
                assert_eq!(roots.power(weight, length.into()), [8, 0]);
                assert_eq!(roots.times(weight, [roots.root_of_two(-3, length), 0]), ONE);
            }
        }
    }
}
