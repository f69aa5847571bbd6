//! Fault injection: a built-in engine that lets a test tamper with the result of every operation.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::bignum::Modular;
use crate::engine::builtin::Builtin;
use crate::engine::{
    Comparison, Difference, Engine, EngineFactory, Health, Multiplicand, Needs, Readback, Register,
    Result, Step, Want,
};
use crate::residue::Residue;

/// The transform lengths that the faulty engines pretend to have.
pub(super) const LENGTHS: [u32; 3] = [256, 384, 512];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum EngineCall {
    Load,
    Read,
    Copy,
    Square,
    Prepare,
    Multiply,
}

pub(super) struct Site<'a> {
    pub(super) operation: EngineCall,
    pub(super) length: u32,
    pub(super) table_loads: u32,
    pub(super) value: &'a mut Modular,
    pub(super) health: &'a mut Health,
}

impl Site<'_> {
    pub(super) fn zero(&mut self) {
        *self.value = Modular::from_u64(self.value.exponent(), 0);
    }

    /// Changes the value in a high bit, which nearly always leaves res64 as it is.
    pub(super) fn corrupt(&mut self) {
        *self.value = self.value.clone().minus_power_of_two(self.value.exponent() - 9);
    }
}

pub(super) const ZERO: fn(Site) = |mut site| site.zero();
pub(super) const CORRUPT: fn(Site) = |mut site| site.corrupt();

type Tamper = dyn FnMut(Site);

#[derive(Clone)]
pub(super) struct FaultInjector(Rc<RefCell<Tamper>>);

impl FaultInjector {
    pub(super) fn always(tamper: impl FnMut(Site) + 'static) -> Self {
        Self(Rc::new(RefCell::new(tamper)))
    }

    /// How many engines from this injector are open.
    pub(super) fn open_count(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }

    /// Tampers with the n-th call of `operation`, counted from 1, whenever `is_chosen(n)` is true.
    pub(super) fn at(
        operation: EngineCall,
        is_chosen: impl Fn(u32) -> bool + 'static,
        tamper: fn(Site),
    ) -> Self {
        let mut count = 0;
        Self::always(move |site| {
            count += u32::from(site.operation == operation);
            if site.operation == operation && is_chosen(count) {
                tamper(site);
            }
        })
    }

    pub(super) fn once(operation: EngineCall, nth: u32, tamper: fn(Site)) -> Self {
        Self::at(operation, move |count| count == nth, tamper)
    }

    /// Counts how many of these operations `run` performs on engines that inject no faults.
    pub(super) fn count<T>(operations: &[EngineCall], run: impl FnOnce(&Self) -> T) -> u32 {
        let total = Rc::new(Cell::new(0));
        let (counter, operations) = (total.clone(), operations.to_vec());
        run(&Self::always(move |site| {
            counter.update(|n| n + u32::from(operations.contains(&site.operation)))
        }));
        total.get()
    }
}

impl EngineFactory for FaultInjector {
    fn open(&self, exponent: u32, needs: Needs, want: Want) -> Result<Box<dyn Engine>> {
        let least = if let Want::LongerThan(length) = want { length + 1 } else { 0 };
        let length = LENGTHS.into_iter().find(|&length| length >= least);
        let length = length.ok_or(crate::engine::Error::Unsupported("none is longer".into()))?;
        let inner = Builtin::new(exponent, Needs { registers: needs.registers + 1, ..needs });
        let (spare, injector, health) =
            (Register(needs.registers), self.clone(), Health::default());
        Ok(Box::new(FaultyEngine { inner, spare, injector, length, table_loads: 1, health }))
    }
}

struct FaultyEngine {
    inner: Builtin,
    /// An extra register, so that `read` and `prepare` can go wrong while their source stays right.
    spare: Register,
    injector: FaultInjector,
    length: u32,
    table_loads: u32,
    health: Health,
}

impl FaultyEngine {
    fn pass(&mut self, operation: EngineCall, target: Register, source: Register) -> Result<()> {
        let mut value = Modular::from(&self.inner.read(source)?.into_residue());
        let (length, table_loads, health) = (self.length, self.table_loads, &mut self.health);
        let site = Site { operation, length, table_loads, value: &mut value, health };
        self.injector.0.borrow_mut()(site);
        self.inner.load(target, &value.to_residue())
    }
}

impl Engine for FaultyEngine {
    fn describe(&self) -> String {
        format!("faulty engine of {} words", self.length)
    }

    fn length(&self) -> Option<u32> {
        Some(self.length)
    }

    fn load(&mut self, target: Register, value: &Residue) -> Result<()> {
        self.inner.load(target, value)?;
        self.pass(EngineCall::Load, target, target)
    }

    fn read(&mut self, source: Register) -> Result<Readback> {
        self.pass(EngineCall::Read, self.spare, source)?;
        self.inner.read(self.spare)
    }

    fn copy(&mut self, target: Register, source: Register) -> Result<()> {
        self.pass(EngineCall::Copy, target, source)
    }

    fn square(&mut self, target: Register, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|&step| {
            self.inner.square(target, &[step])?;
            self.pass(EngineCall::Square, target, target)
        })
    }

    fn prepare(&mut self, target: Multiplicand, source: Register) -> Result<()> {
        self.pass(EngineCall::Prepare, self.spare, source)?;
        self.inner.prepare(target, self.spare)
    }

    fn multiply(&mut self, target: Register, factor: Multiplicand) -> Result<()> {
        self.inner.multiply(target, factor)?;
        self.pass(EngineCall::Multiply, target, target)
    }

    fn multiply_by_differences(&mut self, target: Register, pairs: &[Difference]) -> Result<()> {
        pairs.iter().try_for_each(|&pair| {
            self.inner.multiply_by_differences(target, &[pair])?;
            self.pass(EngineCall::Multiply, target, target)
        })
    }

    fn compare(&mut self, left: Register, right: Register) -> Result<Comparison> {
        self.inner.compare(left, right)
    }

    fn settle(&mut self) -> Result<Health> {
        Ok(std::mem::take(&mut self.health))
    }

    fn reload_tables(&mut self) -> Result<()> {
        self.table_loads += 1;
        Ok(())
    }
}
