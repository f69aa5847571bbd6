//! Arithmetic mod M = 2^p - 1 on the host, with the Jacobi symbol.

use malachite_base::num::arithmetic::traits::{JacobiSymbol, ModPowerOf2, PowerOf2, Square};
use malachite_base::num::logic::traits::{LowMask, SignificantBits};
use malachite_nz::natural::Natural;

use super::Integer;
use crate::residue::Residue;

/// A [`Residue`] converted to a big integer, so that the host can do arithmetic on it.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Modular {
    exponent: u32,
    /// Always below M.
    value: Natural,
}

impl Modular {
    pub(crate) fn from_u64(exponent: u32, value: u64) -> Self {
        Self::reduce(exponent, Natural::from(value))
    }

    /// Reduces `value` mod M. Since 2^p = 1 mod M, the bits from p up are added to those below.
    fn reduce(exponent: u32, mut value: Natural) -> Self {
        let p = u64::from(exponent);
        while value.significant_bits() > p {
            let high = &value >> p;
            value = value.mod_power_of_2(p) + high;
        }
        if value == Natural::low_mask(p) {
            value = Natural::default();
        }
        Self { exponent, value }
    }

    fn modulus(&self) -> Natural {
        Natural::low_mask(self.exponent.into())
    }

    pub(crate) fn exponent(&self) -> u32 {
        self.exponent
    }

    pub(crate) fn is_zero(&self) -> bool {
        self.value == 0u32
    }

    pub(crate) fn squared(&self) -> Self {
        Self::reduce(self.exponent, (&self.value).square())
    }

    pub(crate) fn times(&self, factor: &Self) -> Self {
        Self::reduce(self.exponent, &self.value * &factor.value)
    }

    pub(crate) fn times_integer(&self, factor: &Integer) -> Self {
        Self::reduce(self.exponent, &self.value * &factor.0)
    }

    /// x * 2^n, which rotates the p bits left by n.
    pub(crate) fn times_power_of_two(&self, n: u32) -> Self {
        Self::reduce(self.exponent, &self.value << n)
    }

    /// x - 2^n, for n < p.
    pub(crate) fn minus_power_of_two(mut self, n: u32) -> Self {
        let power = Natural::power_of_2(n.into());
        if self.value < power {
            self.value += self.modulus();
        }
        self.value -= power;
        self
    }

    pub(crate) fn minus(&self, subtrahend: &Self) -> Self {
        Self::reduce(self.exponent, &self.value + subtrahend.negated().value)
    }

    pub(crate) fn negated(&self) -> Self {
        Self::reduce(self.exponent, self.modulus() - &self.value)
    }

    /// x / 3 mod M, for odd p. Then M = 1 mod 3, so one of x, x + M and x + 2M is a multiple of 3.
    pub(crate) fn third(&self) -> Self {
        let three = Natural::from(3u32);
        let shortfall = (&three - &self.value % &three) % &three;
        Self::reduce(self.exponent, (self.modulus() * shortfall + &self.value) / three)
    }

    /// The Jacobi symbol (x | M), which takes about half a minute at p = 136,000,000.
    pub(crate) fn jacobi(self) -> i8 {
        let modulus = self.modulus();
        self.value.jacobi_symbol(modulus)
    }

    pub(crate) fn to_residue(&self) -> Residue {
        let mut limbs = self.value.to_limbs_asc();
        limbs.resize(self.exponent.div_ceil(64) as usize, 0);
        Residue::from_limbs(self.exponent, limbs).expect("the value is below M")
    }
}

impl From<&Residue> for Modular {
    fn from(residue: &Residue) -> Self {
        Self { exponent: residue.exponent(), value: Natural::from_limbs_asc(residue.limbs()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_machine_integers() {
        for p in [3, 5, 7, 31, 61] {
            let m = (1u128 << p) - 1;
            let mut random = fastrand::Rng::with_seed(p.into());
            let values: Vec<u128> = [0, 1, 2, m - 2, m - 1]
                .into_iter()
                .chain([(); 20].map(|_| random.u128(..m)))
                .collect();
            let modular = |x: u128| Modular::from_u64(p, x as u64);
            let plain = |x: Modular| u128::from(x.to_residue().res64());
            for &x in &values {
                assert_eq!(plain(modular(x).squared()), x * x % m);
                assert_eq!(plain(modular(x).negated()), (m - x) % m);
                assert_eq!(plain(modular(x).third()) * 3 % m, x);
                for &y in &values {
                    assert_eq!(plain(modular(x).times(&modular(y))), x * y % m);
                }
                for n in 0..p {
                    assert_eq!(plain(modular(x).times_power_of_two(n)), (x << n) % m);
                    assert_eq!(plain(modular(x).minus_power_of_two(n)), (x + m - (1 << n)) % m);
                }
            }
        }
    }

    #[test]
    fn the_jacobi_symbol_marks_the_squares_mod_a_prime() {
        for x in 1..31 {
            let is_square = (1..31).any(|root| root * root % 31 == x);
            assert_eq!(Modular::from_u64(5, x).jacobi(), if is_square { 1 } else { -1 });
        }
        assert_eq!(Modular::from_u64(11, 23).jacobi(), 0);
    }
}
