//! Stage 2 of P-1 multiplies together *terms* x^((kD)^2) - x^(j^2), where x is the result of stage
//! 1 and D is a fixed *stride*. A factor of M divides a term if the order of x modulo that factor
//! divides kD - j or kD + j. The term *covers* the primes that divide those two numbers.
//!
//! The powers x^(j^2), one for each *offset* j, are kept in a table. A *giant step* moves
//! x^((kD)^2) from k to k + 1 in two multiplications, since squares have a constant second
//! difference.
//!
//! An error in the product would lose every factor in it so far, and leaves no trace that a cheap
//! test could find. So each term also goes into a second product, which starts as 3 times the first
//! and must stay so. Both products share the table and the giant step's power, so those are checked
//! against powers recomputed from x.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::{thread, vec};

use crossbeam_channel::{Receiver, bounded};

use super::divisors::LARGEST_TO_SPLIT;
use super::layout::{Layout, gcd};
use super::pairing::{Pairing, Term};
use super::prime_set::PrimeSet;
use crate::bignum::Modular;
use crate::engine::{Multiplicand, Needs, Register};
use crate::gimps::TaskId;
use crate::residue::Residue;
use crate::store::{Checkpoint, Extension, Form, State, Unchecked, UncheckedForm};
use crate::work::Stage;
use crate::work::runner::{
    Algorithm, Capture, CheckedEngine, FACTOR, Fault, Reading, Result, SCRATCH, wait,
};

const X: Register = Register(1);
const PRODUCT: Register = Register(2);
/// x^((kD)^2)
const GIANT: Register = Register(3);
/// x^((2k + 1) D^2), which takes [`GIANT`] from k to k + 1.
const DIFFERENCE: Register = Register(4);
const SPARE: Register = Register(5);
const TRIPLED_PRODUCT: Register = Register(6);
/// Holds x^(2 D^2), which takes [`DIFFERENCE`] from k to k + 1. The table's entries are the
/// multiplicands numbered after this one.
const SECOND_DIFFERENCE: Multiplicand = Multiplicand(2);

/// To advance k by more than this, computing x^((kD)^2) from x is quicker than taking giant steps.
const LONGEST_WALK: u32 = 80;

pub(super) fn needs(entries: usize) -> Needs {
    Needs { registers: 7, multiplicands: table_entry(entries).0 }
}

fn table_entry(index: usize) -> Multiplicand {
    Multiplicand(SECOND_DIFFERENCE.0 + 1 + index)
}

pub(super) struct Stage2 {
    x: Residue,
    layout: Layout,
    offsets: Vec<u32>,
    all: PrimeSet,
    prime_count: u32,
    /// The primes not yet covered. A prime is removed only once its term is in the product, so a
    /// resumed run skips none, even if it pairs the remaining primes differently.
    pending: PrimeSet,
    covered: u32,
    /// Batches of terms, from a thread that runs [`Pairing`] one batch ahead of the engine.
    windows: Receiver<Vec<Term>>,
    terms: Peekable<vec::IntoIter<Term>>,
    /// The k of the giant step in [`GIANT`], once that register is set.
    giant: Option<u32>,
    /// How many primes this run covered and how many multiplications it did, for the log. Both
    /// include rolled-back work.
    primes_done: u64,
    multiplications: u64,
}

impl Stage2 {
    /// `room` is the most entries that the table may have, and must be at least 1.
    pub(super) fn new(x: &Residue, (b1, b2): (u32, u32), primes: PrimeSet, room: usize) -> Self {
        let layout = Layout::best(b1, b2, room);
        Self {
            x: x.clone(),
            layout,
            offsets: layout.offsets(),
            prime_count: primes.len(),
            pending: primes.clone(),
            all: primes,
            covered: 0,
            windows: crossbeam_channel::never(),
            terms: Vec::new().into_iter().peekable(),
            giant: None,
            primes_done: 0,
            multiplications: 0,
        }
    }

    pub(super) fn entries(&self) -> usize {
        self.layout.entries
    }

    pub(super) fn log_tally(&self, task_id: TaskId) {
        let Self { primes_done: primes, multiplications, .. } = *self;
        if primes > 0 {
            let each = multiplications as f64 / primes as f64;
            log::info!(
                "{task_id}: {multiplications} multiplications for {primes} primes, {each:.4} each"
            );
        }
    }

    fn start_pairing(&mut self) {
        let (layout, offsets, pending) = (self.layout, self.offsets.clone(), self.pending.clone());
        let (sender, windows) = bounded(0);
        thread::spawn(move || {
            Pairing::new(layout, offsets, pending).try_for_each(|terms| sender.send(terms))
        });
        (self.windows, self.terms) = (windows, Vec::new().into_iter().peekable());
    }

    /// target <- base^n
    fn power(
        &mut self,
        engine: &mut CheckedEngine,
        target: Register,
        base: Register,
        n: u64,
    ) -> Result<()> {
        self.multiplications +=
            n.checked_ilog2().map_or(0, |top| u64::from(top + n.count_ones() - 1));
        engine.raw.copy(target, base)?;
        engine.raise(target, n)
    }

    /// Fills the table with x^(j^2). Each entry is the one before times a power of y = x^unit,
    /// where `unit` is the GCD of the gaps between the j^2. The last slots of a large table hold
    /// y, y^2, y^4, ... until they are filled themselves, so the earlier entries need no squarings.
    fn fill_table(&mut self, engine: &mut CheckedEngine) -> Result<()> {
        let squares: Vec<u64> = self.offsets.iter().map(|&j| u64::from(j).pow(2)).collect();
        let gaps = squares.windows(2).map(|pair| pair[1] - pair[0]);
        let unit = gaps.clone().fold(0, gcd);
        let gaps = gaps.map(|gap| gap / unit);
        let bits = gaps.clone().max().map_or(0, |widest| widest.ilog2() as usize + 1);
        let first_lent = squares.len().checked_sub(bits).filter(|&first| first > 2);

        self.power(engine, DIFFERENCE, X, unit)?;
        engine.raw.copy(SPARE, DIFFERENCE)?;
        for index in first_lent.map_or(0..0, |first| first..squares.len()) {
            engine.raw.prepare(table_entry(index), SPARE)?;
            self.power(engine, SPARE, SPARE, 2)?;
        }
        self.power(engine, GIANT, X, squares[0])?;
        engine.raw.prepare(table_entry(0), GIANT)?;
        for (index, gap) in (1..).zip(gaps) {
            engine.check_stop()?;
            if let Some(first) = first_lent.filter(|&first| index <= first) {
                for bit in (0..bits).filter(|bit| gap >> bit & 1 == 1) {
                    engine.raw.multiply(GIANT, table_entry(first + bit))?;
                }
                self.multiplications += u64::from(gap.count_ones());
            } else {
                self.power(engine, SPARE, DIFFERENCE, gap)?;
                engine.multiply(GIANT, SPARE)?;
                self.multiplications += 1;
            }
            engine.raw.prepare(table_entry(index), GIANT)?;
        }
        self.power(engine, SPARE, X, 2 * u64::from(self.layout.stride).pow(2))?;
        Ok(engine.raw.prepare(SECOND_DIFFERENCE, SPARE)?)
    }

    /// Loads a product that has passed its check, and fills the table. `pending` is the primes that
    /// the product does not cover yet.
    fn start_from(
        &mut self,
        engine: &mut CheckedEngine,
        product: &Modular,
        pending: PrimeSet,
    ) -> Result<()> {
        (self.covered, self.giant) = (self.prime_count - pending.len(), None);
        self.pending = pending;
        self.start_pairing();
        engine.load(X, &(&self.x).into())?;
        engine.load(PRODUCT, product)?;
        let three = Modular::from_u64(engine.exponent(), 3);
        engine.raw.load(TRIPLED_PRODUCT, &product.times(&three).to_residue())?;
        let before = self.multiplications;
        self.fill_table(engine)?;
        let (Layout { stride, entries, .. }, count) = (self.layout, self.multiplications - before);
        log::info!(
            "{}: giant steps of {stride}, and a table of {entries}, which took {count} multiplications",
            engine.task_id()
        );
        // The table is checked at once, since `suspend` assumes that it has passed a check.
        self.verify_table(engine)
    }

    /// kD, whose square is the exponent in [`GIANT`]. `None` until that register is set.
    fn root(&self) -> Option<u64> {
        self.giant.map(|giant| u64::from(giant) * u64::from(self.layout.stride))
    }

    fn move_to(&mut self, engine: &mut CheckedEngine, giant: u32) -> Result<()> {
        if let Some(from) = self.giant.filter(|from| giant - from <= LONGEST_WALK) {
            return (from..giant).try_for_each(|step| {
                engine.require_time_for(2)?;
                (self.giant, self.multiplications) = (Some(step + 1), self.multiplications + 2);
                engine.multiply(GIANT, DIFFERENCE)?;
                Ok(engine.raw.multiply(DIFFERENCE, SECOND_DIFFERENCE)?)
            });
        }
        // Check GIANT before overwriting it, or an error in the giant steps so far would be missed.
        self.verify_giant(engine, self.root())?;
        self.giant = None;
        let (k, stride) = (u64::from(giant), u64::from(self.layout.stride));
        self.power(engine, GIANT, X, (k * stride).pow(2))?;
        self.power(engine, DIFFERENCE, X, (2 * k + 1) * stride.pow(2))?;
        self.giant = Some(giant);
        Ok(())
    }

    /// Multiplies both products by the next terms whose k is `giant`, until those terms run out or
    /// have covered `limit` primes.
    fn take_terms(&mut self, engine: &mut CheckedEngine, giant: u32, limit: u32) -> Result<()> {
        self.move_to(engine, giant)?;
        let (mut differences, mut primes) = (Vec::new(), 0);
        while let Some(term) = self.terms.next_if(|term| term.giant == giant && primes < limit) {
            differences.push((FACTOR, table_entry(term.entry as usize)));
            primes += term.primes.into_iter().filter(|&q| self.pending.remove(q)).count() as u32;
        }
        for product in [PRODUCT, TRIPLED_PRODUCT] {
            // GIANT is prepared again for each product, so that one error cannot affect both alike.
            engine.raw.prepare(FACTOR, GIANT)?;
            engine.raw.multiply_by_differences(product, &differences)?;
        }
        self.covered += primes;
        self.primes_done += u64::from(primes);
        self.multiplications += 2 * differences.len() as u64;
        engine.count(primes)
    }

    /// Reads both products; the returned closure fails unless the second is 3 times the first. A
    /// product is truly zero only if all factors of M are found at once, which needs a tiny M. So
    /// zero counts as a fault if M has more than [`LARGEST_TO_SPLIT`] bits.
    fn read_product(&self, engine: &mut CheckedEngine) -> Result<Capture<Arc<Residue>>> {
        let product = Reading {
            plain: engine.raw.read(PRODUCT)?,
            tripled: engine.raw.read(TRIPLED_PRODUCT)?,
        };
        let may_be_zero = u64::from(engine.exponent()) <= LARGEST_TO_SPLIT;
        Ok(Box::new(move || {
            let product = if may_be_zero { product.resolve()? } else { product.nonzero()? };
            Ok(product.to_residue().into())
        }))
    }

    fn verify_giant(&mut self, engine: &mut CheckedEngine, root: Option<u64>) -> Result<()> {
        root.map_or(Ok(()), |root| self.verify_power(engine, GIANT, root.pow(2)))
    }

    /// Checks that the product of the table's entries is x raised to the sum of all j^2.
    fn verify_table(&mut self, engine: &mut CheckedEngine) -> Result<()> {
        engine.raw.load(SCRATCH, &Residue::from_u64(engine.exponent(), 1))?;
        for index in 0..self.offsets.len() {
            engine.require_time_for((self.offsets.len() - index) as u32)?;
            engine.raw.multiply(SCRATCH, table_entry(index))?;
        }
        self.multiplications += self.offsets.len() as u64;
        self.verify_power(engine, SCRATCH, self.offsets.iter().map(|&j| u64::from(j).pow(2)).sum())
    }

    /// Fails unless `register` holds x^n. x is loaded anew, as the device's copy may be corrupt.
    fn verify_power(
        &mut self,
        engine: &mut CheckedEngine,
        register: Register,
        n: u64,
    ) -> Result<()> {
        engine.raw.load(SPARE, &self.x)?;
        self.power(engine, SPARE, SPARE, n)?;
        engine.require_equal(register, SPARE, Fault::Inconsistent)
    }
}

impl Algorithm for Stage2 {
    type Output = Arc<Residue>;
    const STAGE: Stage = Stage::Stage2;

    fn needs(&self) -> Needs {
        needs(self.layout.entries)
    }

    /// Shrinks the table until the stage needs two thirds as many residues on the device, since the
    /// next longer transform is at most 1.5 times as large.
    fn shrink(&mut self) -> Option<Needs> {
        let Layout { b1, b2, entries, .. } = self.layout;
        let others = needs(0).registers + needs(0).multiplicands;
        self.layout = Layout::best(b1, b2, (2 * entries).saturating_sub(others).div_ceil(3).max(1));
        self.offsets = self.layout.offsets();
        Some(self.needs())
    }

    fn resumes_from(&self) -> (Extension, RangeInclusive<u32>) {
        (Extension::Stage2 { b1: self.layout.b1, b2: self.layout.b2 }, 1..=self.prime_count)
    }

    fn restore(&mut self, engine: &mut CheckedEngine, from: Option<&Checkpoint>) -> Result<()> {
        let (product, pending) = match from.map(|from| &from.state) {
            None => (Modular::from_u64(engine.exponent(), 1), self.all.clone()),
            Some(State { residue, form: Form::Stage2 { pending, .. }, .. }) => {
                (Modular::from(&**residue), PrimeSet::from_bytes(pending))
            }
            Some(_) => unreachable!("the extension fixes the form"),
        };
        self.start_from(engine, &product, pending)
    }

    /// The table is neither saved nor checked here: it passed a check when it was filled. Entries
    /// are stored after the forward transform, so a later bit flip turns one into noise that makes
    /// the two products disagree.
    fn suspend(&mut self, engine: &mut CheckedEngine) -> Result<Option<Capture<Unchecked>>> {
        let (product, giant) = (self.read_product(engine)?, engine.raw.read(GIANT)?);
        engine.settle()?;
        let (iteration, pending) = (self.covered, self.pending.to_bytes().to_vec());
        let form = UncheckedForm::Stage2 { root: self.root(), pending };
        Ok(Some(Box::new(move || {
            let residues = vec![product()?, giant.into_residue().into()];
            Ok(Unchecked { iteration, residues, form })
        })))
    }

    fn restore_unchecked(&mut self, engine: &mut CheckedEngine, from: &Unchecked) -> Result<bool> {
        let (UncheckedForm::Stage2 { root, pending }, [product, giant]) =
            (&from.form, &from.residues[..])
        else {
            return Ok(false);
        };
        engine.raw.load(GIANT, giant)?;
        self.verify_giant(engine, *root)?;
        self.start_from(engine, &(&**product).into(), PrimeSet::from_bytes(pending))?;
        Ok(true)
    }

    fn iteration(&self) -> u32 {
        self.covered
    }

    fn is_near_goal(&self) -> bool {
        self.covered == self.prime_count
    }

    fn advance(&mut self, engine: &mut CheckedEngine, limit: u32) -> Result<()> {
        let end = self.covered.saturating_add(limit).min(self.prime_count);
        while self.covered < end && engine.check_stop().is_ok() {
            if let Some(&Term { giant, .. }) = self.terms.peek() {
                self.take_terms(engine, giant, end - self.covered)?;
            } else if let Some(terms) = wait(&self.windows, || engine.check_stop().is_err()) {
                self.terms = terms.into_iter().peekable();
            }
        }
        Ok(())
    }

    fn check(&mut self, engine: &mut CheckedEngine) -> Result<Capture> {
        self.verify_table(engine)?;
        self.verify_giant(engine, self.root())?;
        let product = self.read_product(engine)?;
        let (Layout { b1, b2, .. }, iteration) = (self.layout, self.covered);
        let form = Form::Stage2 { b1, b2, pending: self.pending.to_bytes() };
        Ok(Box::new(move || Ok(State { iteration, residue: product()?, form })))
    }

    fn conclude(&mut self, _: &mut CheckedEngine, end: Modular) -> Result<Self::Output> {
        Ok(end.to_residue().into())
    }
}
