//! Prime pairing: chooses the terms of stage 2 (see `stage2.rs`), so that as many as possible cover
//! two primes each.
//!
//! The term for giant step k and offset j covers a prime q if kD - j or kD + j is a multiple of q.
//! The *positions* of q are q and a few chosen multiples of q. Two primes are *partners* if one
//! term covers both. A prime with no partner gets a term to itself, its *home*, at its largest
//! position up to B2. So even small primes are covered near B2, and the giant steps can skip the
//! low end of the range B1 to B2.

use std::iter;
use std::ops::Range;

use super::layout::Layout;
use super::prime_set::PrimeSet;

/// Pairing takes the range up to B2 in windows of this width. Each needs 200 MB and a few seconds.
const WINDOW: u32 = 1 << 25;
/// `Pairing::multipliers` starts with this many of the smallest numbers coprime to the stride D.
/// Each later multiplier is about 1.5 times the one before.
const DENSE_MULTIPLIERS: usize = 9;
const NOBODY: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term {
    pub(super) giant: u32,
    /// The index of the term's offset in the table.
    pub(super) entry: u32,
    /// The primes that the term covers: the same prime twice, if it has no partner.
    pub(super) primes: [u32; 2],
}

/// Yields stage 2's terms in order of k, as one list for each window of giant steps.
pub(super) struct Pairing {
    stride: u32,
    b2: u32,
    offsets: Vec<u32>,
    /// The numbers m, rising from 1, for which a prime q may be covered through its multiple m q.
    multipliers: Vec<u32>,
    /// For each remainder r mod D, the table index of the least offset j with j = ±r mod D.
    home_entries: Vec<u32>,
    pending: PrimeSet,
    /// The giant steps k (see `stage2.rs`) whose terms are yet to be chosen.
    giants: Range<u32>,
    window: u32,
}

impl Pairing {
    pub(super) fn new(layout: Layout, offsets: Vec<u32>, pending: PrimeSet) -> Self {
        let Layout { b1, b2, stride, .. } = layout;
        let mut multipliers: Vec<u32> = layout.coprimes(1).take(DENSE_MULTIPLIERS).collect();
        while let Some(&last) = multipliers.last().filter(|&&last| last <= b2 / b1 / 2) {
            multipliers.extend(layout.coprimes(last / 2 * 3).next());
        }
        let mut home_entries = vec![NOBODY; stride as usize];
        for (entry, j) in offsets.iter().enumerate().rev() {
            home_entries[(j % stride) as usize] = entry as u32;
            home_entries[(stride - j % stride) as usize] = entry as u32;
        }
        let (giants, window) = (0..0, WINDOW / stride);
        let mut pairing =
            Self { stride, b2, offsets, multipliers, home_entries, pending, giants, window };
        let homes = pairing.pending.within(0..=b2.into()).map(|prime| pairing.home(prime).giant);
        let (first, end) =
            homes.fold((u32::MAX, 0), |(first, end), k| (k.min(first), end.max(k + 1)));
        pairing.giants = first..end;
        pairing
    }

    fn home(&self, prime: u32) -> Term {
        let fitting = self.multipliers.partition_point(|&multiplier| multiplier <= self.b2 / prime);
        let position = prime * self.multipliers[fitting - 1];
        let entry = self.home_entries[(position % self.stride) as usize];
        let j = self.offsets[entry as usize];
        // `centre` is kD: position + j or position - j, whichever D divides. A negative kD can be
        // negated, since the term uses only (kD)^2.
        let centre = if (position + j).is_multiple_of(self.stride) {
            position + j
        } else {
            position.abs_diff(j)
        };
        Term { giant: centre / self.stride, entry, primes: [prime; 2] }
    }

    /// Returns two lists: the pending primes that a term with k in `giants` might cover, and every
    /// such term that covers two of them. Here `Term::primes` holds indexes into the first list.
    fn candidates(&self, giants: Range<u32>) -> (Vec<u32>, Vec<Term>) {
        let stride = u64::from(self.stride);
        // `rows` maps each position n to its prime's index, at row n % D and column n / D. For a
        // fixed offset j and rising k, kD - j then runs along one row, and so does kD + j.
        let margin = self.offsets.last().expect("there is an entry") / self.stride + 1;
        let columns = giants.start.saturating_sub(margin)..giants.end + margin;
        let (low, high) = (u64::from(columns.start) * stride, u64::from(columns.end) * stride - 1);
        let placed_by =
            |multiplier: u32| low.div_ceil(multiplier.into())..=high / u64::from(multiplier);

        let placed = self.multipliers.iter().flat_map(|&m| self.pending.within(placed_by(m)));
        let mut primes: Vec<u32> = placed.collect();
        primes.sort();
        primes.dedup();

        let row = |&entry: &u32| vec![NOBODY; if entry == NOBODY { 0 } else { columns.len() }];
        let mut rows: Vec<Vec<u32>> = self.home_entries.iter().map(row).collect();
        for &multiplier in &self.multipliers {
            let first = primes.partition_point(|&q| u64::from(q) < *placed_by(multiplier).start());
            let positions = primes[first..].iter().map(|&q| u64::from(q) * u64::from(multiplier));
            for (index, position) in (first as u32..).zip(positions.take_while(|&n| n <= high)) {
                rows[(position % stride) as usize][((position - low) / stride) as usize] = index;
            }
        }

        let mut terms = Vec::new();
        for (entry, &j) in (0..).zip(&self.offsets) {
            let (whole, rest) = (j / self.stride, j % self.stride);
            let (below, above) = (&rows[(self.stride - rest) as usize], &rows[rest as usize]);
            for giant in giants.start.max(whole + 1)..giants.end {
                let low = below[(giant - whole - 1 - columns.start) as usize];
                let high = above[(giant + whole - columns.start) as usize];
                if low.max(high) != NOBODY && low != high {
                    terms.push(Term { giant, entry, primes: [low, high] });
                }
            }
        }
        (primes, terms)
    }
}

impl Iterator for Pairing {
    type Item = Vec<Term>;

    fn next(&mut self) -> Option<Vec<Term>> {
        let start = self.giants.clone().next()?;
        let end = self.giants.end.min(start + self.window);
        self.giants.start = end;
        let (primes, candidates) = self.candidates(start..end);
        let mut terms = matching(primes.len(), &candidates);
        for prime in terms.iter_mut().flat_map(|term| &mut term.primes) {
            *prime = primes[*prime as usize];
            self.pending.remove(*prime);
        }
        for prime in primes {
            let home = self.home(prime);
            if home.giant < end && self.pending.remove(prime) {
                terms.push(home);
            }
        }
        terms.sort_unstable();
        Some(terms)
    }
}

/// Chooses terms so that no prime is in two, and nearly as many as possible. This is Karp and
/// Sipser's greedy matching: take the prime with the fewest possible partners left, and pair it
/// with whichever of those partners has the fewest itself.
fn matching(prime_count: usize, terms: &[Term]) -> Vec<Term> {
    let ends = |index: usize| terms[index].primes.map(|prime| prime as usize);
    let mut degrees = vec![0u32; prime_count];
    (0..terms.len()).flat_map(ends).for_each(|prime| degrees[prime] += 1);
    // links[starts[i]..starts[i + 1]] lists a (partner, index in `terms`) for each term of prime i.
    let sums = degrees.iter().chain([&0]).scan(0, |sum, degree| {
        *sum += degree;
        Some(*sum)
    });
    let (mut starts, mut links) = (sums.collect::<Vec<_>>(), vec![(0, 0); 2 * terms.len()]);
    for (index, &Term { primes: [a, b], .. }) in (0u32..).zip(terms) {
        for (prime, partner) in [(a, b), (b, a)] {
            starts[prime as usize] -= 1;
            links[starts[prime as usize] as usize] = (partner, index);
        }
    }
    let links_of =
        |prime: u32| &links[starts[prime as usize] as usize..starts[prime as usize + 1] as usize];

    // A prime's degree is its number of possible partners left, or 0 once it is paired. A prime is
    // queued again whenever its degree drops.
    let mut by_degree = vec![Vec::new(); degrees.iter().max().map_or(1, |&most| most as usize + 1)];
    iter::zip(0u32.., &degrees).for_each(|(prime, &degree)| by_degree[degree as usize].push(prime));
    let mut chosen = Vec::new();
    while let Some((degree, prime)) =
        (1..).zip(&mut by_degree[1..]).find_map(|(degree, queue)| Some((degree, queue.pop()?)))
    {
        if degrees[prime as usize] != degree {
            continue;
        }
        let free = links_of(prime).iter().filter(|link| degrees[link.0 as usize] > 0);
        let &(partner, index) =
            free.min_by_key(|link| degrees[link.0 as usize]).expect("it has one");
        chosen.push(terms[index as usize]);
        (degrees[prime as usize], degrees[partner as usize]) = (0, 0);
        for &(other, _) in links_of(prime).iter().chain(links_of(partner)) {
            if let Some(degree) = degrees[other as usize].checked_sub(1) {
                degrees[other as usize] = degree;
                by_degree[degree as usize].push(other);
            }
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::work::pm1::MAX_B2;

    fn assert_covers_once(layout: Layout, pending: PrimeSet, window: u32) {
        let (offsets, mut left) = (layout.offsets(), pending.clone());
        let pairing = Pairing { window, ..Pairing::new(layout, offsets.clone(), pending) };
        let terms: Vec<Term> = pairing.flatten().collect();
        assert!(terms.is_sorted());
        for Term { giant, entry, primes: [a, b] } in terms {
            let [centre, j] = [giant * layout.stride, offsets[entry as usize]].map(u64::from);
            let exponent = centre.pow(2).abs_diff(j.pow(2));
            assert!(exponent > 0 && [a, b].iter().all(|&q| exponent.is_multiple_of(q.into())));
            assert!(left.remove(a) && (a == b || left.remove(b)));
        }
        assert_eq!(left.len(), 0);
    }

    proptest! {
        #![proptest_config(crate::seeded(7))]

        #[test]
        fn every_pending_prime_divides_the_exponent_of_one_term(
            b1 in prop_oneof![2..14u32, 2..5000u32],
            span in prop_oneof![1..60u32, 1..100_000u32],
            room in prop_oneof![1..6usize, 1..600usize],
            window in prop_oneof![20..100u32, Just(1 << 20)],
            done_one_in in 1..20u32,
        ) {
            let (all, mut random) = (PrimeSet::between(b1, b1 + span), fastrand::Rng::with_seed(1));
            let mut pending = all.clone();
            for prime in all.within(0..=u64::MAX).filter(|_| random.u32(..=done_one_in) == 1) {
                pending.remove(prime);
            }
            assert_covers_once(Layout::best(b1, b1 + span, room), pending, window);
        }
    }

    #[test]
    fn nothing_overflows_at_the_largest_bound() {
        let pending = PrimeSet::of([3_999_999_937, 3_999_999_979], MAX_B2 as u32);
        assert_covers_once(Layout::best(11, MAX_B2 as u32, 300), pending, 1000);
    }
}
