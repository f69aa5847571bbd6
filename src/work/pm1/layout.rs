//! Chooses the stride D and the offsets j for stage 2 of P-1, and estimates the stage's cost.
//!
//! Stage 2 (see `stage2.rs`) keeps a *table* with an *entry* x^(j^2) for each offset j. For rising
//! k (the *giant steps*), it multiplies together *terms* x^((kD)^2) - x^(j^2). One term tries, or
//! *covers*, the primes that divide kD - j or kD + j. Offsets j and j' are in the same *class* if
//! j = ±j' mod D.

/// The cost of a term in squarings: it is multiplied into two products, at 1.4 squarings each.
const TERM_COST: f64 = 2.8;
/// The cost of a giant step in squarings: two multiplications, preparing three multiplicands, and
/// starting a batch of terms for each of the two products.
const GIANT_STEP_COST: f64 = 9.0;
const ENTRY_COST: f64 = 40.0;
/// The approximate number of multiplications to compute one entry of stage 2's table.
const ENTRY_MULTIPLICATIONS: f64 = 20.0;

/// Each possible stride D, its largest prime factor, and its number of classes ±j mod D with j
/// coprime to D, which is half of Euler's totient.
const STRIDES: [(u32, u32, usize); 15] = [
    (2, 2, 1),
    (6, 3, 1),
    (12, 3, 2),
    (30, 5, 4),
    (60, 5, 8),
    (90, 5, 12),
    (150, 5, 20),
    (210, 7, 24),
    (330, 11, 40),
    (420, 7, 48),
    (630, 7, 72),
    (840, 7, 96),
    (1050, 7, 120),
    (2310, 11, 240),
    (4620, 11, 480),
];
/// More table entries than this for each class ±j mod D gain little: nearly every prime already
/// shares its term with another.
const MOST_ENTRIES_PER_CLASS: usize = 16;
/// Offsets that are multiples of these primes are preferred. See [`Layout::merit`].
const SMALL_PRIMES: [u32; 16] = [3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53, 59];
/// The factor by which the preference for [`SMALL_PRIMES`] raises the chance that two primes share
/// a term (see `stage2.rs`).
const PREFERENCE_GAIN: f64 = 1.3;
const LARGEST_REACH: u32 = 500_000;

#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    pub(super) b1: u32,
    pub(super) b2: u32,
    /// The stride D of the giant steps. None of its prime factors is above B1.
    pub(super) stride: u32,
    pub(super) entries: usize,
    classes: usize,
}

impl Layout {
    /// The layout with the fewest multiplications and at most `room` table entries (`room` >= 1).
    pub(super) fn best(b1: u32, b2: u32, room: usize) -> Self {
        let fitting = STRIDES.iter().filter(|&&(_, prime, classes)| prime <= b1 && classes <= room);
        let layouts = fitting.flat_map(|&(stride, _, classes)| {
            let sizes = (1..=MOST_ENTRIES_PER_CLASS.min(room.div_ceil(classes)))
                .map(move |per_class| room.min(per_class * classes));
            sizes.map(move |entries| Self { b1, b2, stride, entries, classes })
        });
        let rated =
            layouts.map(|layout| (layout.estimate(2.0, 2.0, ENTRY_MULTIPLICATIONS), layout));
        rated.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a stride of 2 always fits").1
    }

    /// The approximate time of the stage, in squarings.
    pub(super) fn squarings(&self) -> f64 {
        self.estimate(TERM_COST, GIANT_STEP_COST, ENTRY_COST)
    }

    /// The stage's cost, given the costs of a term, a giant step and a table entry. Two primes can
    /// share a term: for a prime q = kD ± j, each offset j in q's class gives one candidate, on the
    /// other side of kD. If no candidate is prime, q needs a term of its own.
    fn estimate(&self, term: f64, giant_step: f64, entry: f64) -> f64 {
        let (b1, b2, stride) = (f64::from(self.b1), f64::from(self.b2), f64::from(self.stride));
        let (entries, classes) = (self.entries as f64, self.classes as f64);
        let density = 1.0 / ((b1 + b2) / 2.0).ln();
        let candidate_density = PREFERENCE_GAIN * density * stride / (2.0 * classes);
        let single_share = (-candidate_density * entries / classes).exp();
        let terms = (b2 - b1) * density * (1.0 + single_share) / 2.0;
        terms * term + f64::from(self.span()) / stride * giant_step + entries * entry
    }

    /// The width of the range, ending at B2, that kD must cross. A prime below that range is
    /// covered through one of its multiples within the range.
    fn span(&self) -> u32 {
        let least_multiplier = self.coprimes(2).next().expect("there is no end to them");
        self.b2 - self.b1.max(self.b2 / least_multiplier)
    }

    /// The numbers that have no factor in common with D, from `least` up.
    pub(super) fn coprimes(&self, least: u32) -> impl Iterator<Item = u32> {
        (least..).filter(|&n| gcd(n.into(), self.stride.into()) == 1)
    }

    /// The table's offsets j, in rising order. The classes ±j mod D get equal numbers of them, and
    /// each class gets at least one small offset.
    pub(super) fn offsets(&self) -> Vec<u32> {
        let (stride, per_class) = (self.stride, self.entries.div_ceil(self.classes));
        let reach = LARGEST_REACH.min(self.span() / 50);
        let mut classes = vec![Vec::new(); stride as usize / 2 + 1];
        let all = self.coprimes(1).enumerate();
        for (_, j) in all.take_while(|&(i, j)| j <= reach || i < per_class * self.classes) {
            classes[(j % stride).min(stride - j % stride) as usize].push(j);
        }
        classes.retain(|class| !class.is_empty());
        let mut taken = vec![Vec::new(); self.classes];
        for turn in (0..self.classes).cycle().take(self.entries) {
            let (free, taken) = (&mut classes[turn], &mut taken[turn]);
            let choices = if taken.is_empty() { free.len().div_ceil(4) } else { free.len() };
            let merits = free[..choices].iter().map(|&j| self.merit(j, taken, per_class));
            let best = merits.enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
            taken.push(free.remove(best.expect("each class has enough").0));
        }
        let mut offsets = taken.concat();
        offsets.sort_unstable();
        offsets
    }

    /// Scores offset j: higher means more paired primes. If a prime l divides j, then l divides
    /// both of kD ± j or neither, which makes them l/(l - 1) times as likely to be prime together.
    /// But with such a j, a small prime q that is covered through l q can pair only with another
    /// multiple of l, so the bonus for l falls with each offset in `taken` that l divides. A large
    /// j scores less: near the ends of [`Self::span`], one of kD ± j falls outside it.
    fn merit(&self, j: u32, taken: &[u32], per_class: usize) -> f64 {
        let gain = |&prime: &u32| {
            let uses = taken.iter().filter(|other| other.is_multiple_of(prime)).count();
            let weight = 1.0 - 2.0 * (uses as f64 / per_class as f64).powi(2);
            1.0 + weight / f64::from(prime - 1)
        };
        let gains = SMALL_PRIMES.iter().filter(|&&prime| j.is_multiple_of(prime)).map(gain);
        gains.product::<f64>() / (1.0 + 2.0 * f64::from(j) / f64::from(self.span()))
    }
}

pub(super) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
