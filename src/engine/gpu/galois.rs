//! Roots of unity among the numbers x + iy mod a Mersenne prime q.
//!
//! Those of norm 1 form a group of order q + 1, a power of two, in which conjugation inverts. Roots
//! of odd order are scalars.

use std::sync::LazyLock;

use crate::engine::plan::lengths::ODD_ORDER;

pub(super) static M31: LazyLock<Galois> = LazyLock::new(|| Galois::new(31));
pub(super) static M61: LazyLock<Galois> = LazyLock::new(|| Galois::new(61));

/// Every order divides the product of these, in both fields. They have roots of order 7 too, but
/// that radix costs more than its shorter lengths save.
const EVEN_ORDER: u64 = 1 << 31;

/// x and y, below q.
pub(super) type Gaussian = [u64; 2];
const ONE: Gaussian = [1, 0];

pub(super) struct Galois {
    pub(super) q: u64,
    bits: u32,
    even_generator: Gaussian,
    odd_generator: Gaussian,
}

impl Galois {
    fn new(bits: u32) -> Self {
        let q = (1 << bits) - 1;
        let field = Self { q, bits, even_generator: ONE, odd_generator: ONE };
        // The kernels take (1 + i) / sqrt(2) for the eighth root.
        let eighth_root = [1 << (bits / 2); 2];
        let even_generator = (2..)
            .map(|x| field.power(field.power([x, 1], q - 1), (q + 1) / EVEN_ORDER))
            .find(|&root| field.power(root, EVEN_ORDER / 8 * ODD_ORDER) == eighth_root);
        let odd_generator = (2..)
            .map(|x| field.power([x, 0], (q - 1) / ODD_ORDER))
            .find(|&root| field.power(root, ODD_ORDER / 3) != ONE);
        let (even_generator, odd_generator) =
            even_generator.zip(odd_generator).expect("the groups are cyclic");
        Self { even_generator, odd_generator, ..field }
    }

    fn reduce(&self, value: u128) -> u64 {
        let folded = (value & u128::from(self.q)) + (value >> self.bits);
        folded as u64 % self.q
    }

    pub(super) fn times(&self, a: Gaussian, b: Gaussian) -> Gaussian {
        let ([ax, ay], [bx, by]) = (a.map(u128::from), b.map(u128::from));
        [ax * bx + (u128::from(self.q) - ay) * by, ax * by + ay * bx].map(|sum| self.reduce(sum))
    }

    fn power(&self, base: Gaussian, exponent: u64) -> Gaussian {
        (0..u64::BITS - exponent.leading_zeros()).rfold(ONE, |power, bit| {
            let square = self.times(power, power);
            if exponent >> bit & 1 == 1 { self.times(square, base) } else { square }
        })
    }

    pub(super) fn inverse(&self, scalar: u64) -> u64 {
        self.power([scalar, 0], self.q - 2)[0]
    }

    /// The factors of w^power, for w of the given order: of even order, and of odd.
    fn factors(&self, power: u64, order: u32) -> [Gaussian; 2] {
        let order = u64::from(order);
        let steps = power % order * (EVEN_ORDER * ODD_ORDER / order);
        [
            self.power(self.even_generator, steps % EVEN_ORDER),
            self.power(self.odd_generator, steps % ODD_ORDER),
        ]
    }

    pub(super) fn root(&self, power: u64, order: u32) -> Gaussian {
        let [even, odd] = self.factors(power, order);
        self.times(even, odd)
    }

    /// The root less its factor of odd order, so that conjugation inverts it. That factor is 1 until
    /// the stage of odd radix, whose outputs it would only permute.
    pub(super) fn twiddle(&self, power: u64, order: u32) -> Gaussian {
        self.factors(power, order)[0]
    }

    /// (w + 1 / w) / 2 and (w - 1 / w) / 2, for the root's factor w of odd order.
    pub(super) fn odd_root_parts(&self, power: u64, order: u32) -> Gaussian {
        let root = self.factors(power, order)[1][0];
        let (inverse, half) = (self.inverse(root), self.q / 2 + 1);
        self.times([(root + inverse) % self.q, (root + self.q - inverse) % self.q], [half, 0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roots_have_their_order_and_conjugation_inverts_twiddles() {
        for field in [&M31, &M61] {
            assert_eq!(field.root(1, 4), [0, 1]);
            for (order, primes) in [(1 << 27, [2, 2]), (9 << 20, [2, 3]), (3 << 9, [2, 3])] {
                let root = field.root(1, order);
                assert_eq!(field.power(root, 12_345), field.root(12_345, order));
                assert_eq!(field.power(root, order.into()), ONE);
                for prime in primes {
                    assert_ne!(field.power(root, u64::from(order) / prime), ONE);
                }
                let [x, y] = field.twiddle(5, order);
                assert_eq!(field.times([x, y], [x, field.q - y]), ONE);
            }
        }
    }
}
