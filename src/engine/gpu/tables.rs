//! The constants of a transform (twiddles, weights), as the bits that the kernels read. See "In
//! memory" in `cl/field_joined.cl` for their order.

use bytemuck::cast;
use twofloat::TwoFloat;

use super::double_double::{root_of_two, root_of_unity};
use super::prime_roots::{Gaussian, PrimeRoots};
use crate::engine::plan::field::Arithmetic;
use crate::engine::plan::shape::Shape;
use crate::engine::plan::{Plan, RUN};

/// An entry of a table, before it is rounded or reduced for any component.
struct Entry {
    complex: [TwoFloat; 2],
    /// The entry's value mod each of the field's primes.
    residues: Vec<Gaussian>,
}

pub(super) struct Tables<'a> {
    plan: &'a Plan,
    primes: Vec<PrimeRoots>,
}

impl<'a> Tables<'a> {
    pub(super) fn new(plan: &'a Plan) -> Self {
        Self { plan, primes: plan.primes().into_iter().map(PrimeRoots::new).collect() }
    }

    fn entry(&self, complex: [TwoFloat; 2], residue: impl Fn(&PrimeRoots) -> Gaussian) -> Entry {
        Entry { complex, residues: self.primes.iter().map(residue).collect() }
    }

    fn bits(&self, entry: &Entry, component: usize) -> Vec<u64> {
        match self.plan.field.components[component].arithmetic {
            Arithmetic::Fp64 => entry.complex.map(|part| part.hi().to_bits()).to_vec(),
            Arithmetic::Fp32 => vec![cast(entry.complex.map(|part| part.hi() as f32))],
            Arithmetic::Prime { .. } => {
                let (prime, residue) = (&self.primes[component - 1], entry.residues[component - 1]);
                vec![cast(residue.map(|part| prime.montgomery(part)))]
            }
        }
    }

    /// The entries' bits for a buffer on the device, ordered by component and then by entry.
    fn buffer(&self, entries: impl Iterator<Item = Entry>) -> Vec<u64> {
        let entries = Vec::from_iter(entries);
        let components = 0..self.plan.field.components.len();
        components.flat_map(|c| entries.iter().flat_map(move |entry| self.bits(entry, c))).collect()
    }

    /// The entries' bits for a `#define`, ordered by entry and then by component.
    fn constants(&self, entries: impl Iterator<Item = Entry>) -> Vec<u64> {
        entries.flat_map(|entry| self.buffer([entry].into_iter())).collect()
    }

    fn root(&self, power: u64, order: u32) -> Entry {
        self.entry(root_of_unity(power, order), |prime| prime.root_of_unity(power, order))
    }

    /// Every power of the root of unity of order `radix`, for use within a butterfly.
    pub(super) fn radix_roots(&self, radix: u32) -> Vec<u64> {
        self.constants((0..radix.into()).map(|power| self.root(power, radix)))
    }

    /// The twiddles of a line, ordered by stage, then by butterfly input, then by block.
    pub(super) fn roots(&self, shape: &Shape) -> Vec<u64> {
        let inputs = stage_inputs(shape).filter(|&(stage, j)| j < shape.radices[stage]);
        self.buffer(inputs.flat_map(|(stage, j)| {
            (0..shape.blocks(stage)).map(move |block| {
                let power = shape.frequency(stage, block) * j * shape.stride(stage);
                self.root(power.into(), shape.line())
            })
        }))
    }

    /// The twists: extra factors by which each group of the column pass multiplies the twiddles of
    /// [`Self::roots`], so that no twiddles are needed between the passes. After the first stage a
    /// floating-point twist is near 1, so the table holds twist - 1, which is more accurate.
    pub(super) fn twists(&self) -> Vec<u64> {
        let plan = self.plan;
        self.buffer((0..plan.column_groups()).flat_map(|group| {
            let frequency = group % plan.tiles() + group / plan.tiles() * plan.width();
            stage_inputs(&plan.columns).map(move |(stage, j)| {
                let power = u64::from(frequency) * u64::from(j * plan.columns.stride(stage));
                let mut twist = self.root(power, plan.length() / 2);
                twist.complex[0] -= f64::from(stage > 0);
                twist
            })
        }))
    }

    /// The twiddles of the middle pass, ordered by butterfly input and then by tile (see
    /// `cl/matrix_layout.cl`).
    pub(super) fn middle_twists(&self) -> Vec<u64> {
        let plan = self.plan;
        let powers = (0..plan.middle).flat_map(|j| (0..plan.tiles()).map(move |tile| tile * j));
        self.buffer(powers.map(|power| self.root(power.into(), plan.width() * plan.middle)))
    }

    /// An entry that holds two real numbers: the word's weight / 2^halvings as its real part, and
    /// the inverse of that as its imaginary part.
    fn weight(&self, word: u32, halvings: i64) -> Entry {
        let length = self.plan.length();
        let power = i64::from(self.plan.phase(word)) - halvings * i64::from(length);
        let complex = [power, -power].map(|power| root_of_two(power, length));
        self.entry(complex, |prime| [power, -power].map(|power| prime.root_of_two(power, length)))
    }

    /// Three lists, end to end: the weight of the first word of each block in the rows' last stage,
    /// the weight of the first word of each pair of rows, and half of each weight in that second
    /// list.
    pub(super) fn weights(&self) -> Vec<u64> {
        let Plan { rows, .. } = self.plan;
        let column = |block| rows.frequency(rows.radices.len() - 1, block);
        let columns = (0..rows.last_blocks()).map(|b| (2 * self.plan.height() * column(b), 0));
        let pairs = |halvings| (0..self.plan.row_pairs()).map(move |pair| (RUN * pair, halvings));
        self.buffer(columns.chain(pairs(0)).chain(pairs(1)).map(|(word, n)| self.weight(word, n)))
    }

    /// The weights of a thread's words, relative to the weight of the thread's first word.
    fn offsets(&self) -> impl Iterator<Item = Entry> {
        let runs = self.plan.rows.last_radix();
        let starts = (0..runs).map(move |run| run * (self.plan.length() / runs));
        starts.flat_map(|start| start..start + RUN).map(|word| self.weight(word, 0))
    }

    /// The weights of a thread's words relative to its first word, for `word_weight` in
    /// `cl/carry_sums_fp64.cl`. Each inverse weight also divides by the number of points.
    pub(super) fn fp64_offset_weights(&self) -> Vec<u64> {
        self.constants(self.offsets().map(|mut offset| {
            offset.complex[1] /= f64::from(self.plan.length() / 2);
            offset
        }))
    }

    /// 2^floor(p / length), the range of the smaller words. FP32 holds words divided by this, so
    /// that no sum overflows.
    fn word_range(&self) -> f64 {
        f64::from(self.plan.exponent / self.plan.length()).exp2()
    }

    /// The weights of [`Self::offsets`], each divided by 2, in the form that `weigh` in
    /// `cl/carry_sums_primes.cl` needs.
    pub(super) fn offset_weights(&self) -> Vec<u64> {
        self.constants(self.offsets().map(|mut offset| {
            offset.complex[0] /= 2.0 * self.word_range();
            for ([x, y], prime) in offset.residues.iter_mut().zip(&self.primes) {
                *x = prime.quotient(*x, 2);
                *y = *x << 32;
            }
            offset
        }))
    }

    /// The inverse weights of [`Self::offsets`], scaled as `unweigh` in `cl/carry_sums_primes.cl`
    /// needs. Mod a prime, they also cancel the factor 2^-32 that the column pass's Montgomery
    /// multiplication leaves in a product.
    pub(super) fn offset_inverses(&self) -> Vec<u64> {
        let points = self.plan.length() / 2;
        self.constants(self.offsets().map(|mut offset| {
            let mut inverse = offset.complex[1] * self.word_range().powi(2) / f64::from(points);
            for ([x, y], prime) in offset.residues.iter_mut().zip(&self.primes) {
                *x = prime.quotient(prime.quotient(*y << 32, points.into()), self.cofactor(prime));
                inverse /= prime.q as f64;
            }
            Entry { complex: [inverse; 2], ..offset }
        }))
    }

    /// The product of the other primes.
    fn cofactor(&self, prime: &PrimeRoots) -> u64 {
        self.primes.iter().map(|other| other.q).filter(|&q| q != prime.q).product()
    }

    /// For each prime, the product of the other primes in signed 32-bit digits, for `split_sum` in
    /// `cl/carry_sums_primes.cl`.
    pub(super) fn cofactor_digits(&self) -> Vec<[i32; 2]> {
        self.primes.iter().map(|prime| signed_digits(self.cofactor(prime).into())).collect()
    }

    pub(super) fn modulus_digits(&self) -> [i32; 3] {
        signed_digits(self.primes.iter().map(|prime| i128::from(prime.q)).product())
    }
}

/// Every (stage, j), where j numbers a butterfly's inputs. In every stage, j counts as far as the
/// shape's largest radix needs.
fn stage_inputs(shape: &Shape) -> impl Iterator<Item = (usize, u32)> {
    (0..shape.radices.len()).flat_map(|stage| (0..shape.max_radix()).map(move |j| (stage, j)))
}

/// The signed digits of `number` in base 2^32, lowest first.
fn signed_digits<const N: usize>(mut number: i128) -> [i32; N] {
    [0; N].map(|_| {
        let digit = number as i32;
        number = (number - i128::from(digit)) >> 32;
        digit
    })
}
