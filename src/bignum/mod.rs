//! Big-integer arithmetic. No other module names malachite, the library that does the work.

mod integer;
mod modular;

use malachite_base::num::factorization::traits::Primes;

pub(crate) use self::integer::Integer;
pub(crate) use self::modular::Modular;

/// The primes up to and including `limit`, in rising order. Their sieve takes `limit` / 24 bytes.
pub(crate) fn primes_up_to(limit: u32) -> impl Iterator<Item = u32> {
    u32::primes_less_than_or_equal_to(&limit)
}
