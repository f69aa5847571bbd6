//! A built-in engine that lets a test tamper with the result of every operation.

use std::cell::RefCell;
use std::rc::Rc;

use crate::bignum::Modular;
use crate::engine::builtin::Builtin;
use crate::engine::{
    Comparison, Difference, Engine, EngineFactory, Health, Multiplicand, Needs, Readback, Register,
    Result, Step,
};
use crate::residue::Residue;

/// The transform lengths that it pretends to have.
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

    /// Leaves res64 as it is, nearly always.
    pub(super) fn corrupt(&mut self) {
        *self.value = self.value.clone().minus_power_of_two(self.value.exponent() - 9);
    }
}

type Tamper = dyn FnMut(Site);

#[derive(Clone)]
pub(super) struct FaultInjector(Rc<RefCell<Tamper>>);

impl FaultInjector {
    pub(super) fn always(tamper: impl FnMut(Site) + 'static) -> Self {
        Self(Rc::new(RefCell::new(tamper)))
    }

    /// How many of its engines exist.
    pub(super) fn open_count(&self) -> usize {
        Rc::strong_count(&self.0) - 1
    }

    /// Tampers with the `nth` such operation, counted from 1.
    pub(super) fn once(operation: EngineCall, nth: u32, tamper: fn(Site)) -> Self {
        let mut count = 0;
        Self::always(move |site| {
            count += u32::from(site.operation == operation);
            if site.operation == operation && count == nth {
                tamper(site);
            }
        })
    }
}

impl EngineFactory for FaultInjector {
    fn open(&self, exponent: u32, needs: Needs, _: u32) -> Result<Box<dyn Engine>> {
        Ok(self.open_longer(exponent, needs, 0)?.unwrap())
    }

    fn open_longer(&self, p: u32, needs: Needs, length: u32) -> Result<Option<Box<dyn Engine>>> {
        Ok(LENGTHS.into_iter().find(|&longer| longer > length).map(|length| {
            let inner = Builtin::new(p, Needs { registers: needs.registers + 1, ..needs });
            let (spare, injector) = (Register(needs.registers), self.clone());
            let health = Health::default();
            Box::new(FaultyEngine { inner, spare, injector, length, table_loads: 1, health }) as _
        }))
    }
}

struct FaultyEngine {
    inner: Builtin,
    /// Lets `read` and `prepare` go wrong while their source stays right.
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
        self.injector.0.borrow_mut()(Site {
            operation,
            length,
            table_loads,
            value: &mut value,
            health,
        });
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
