//! The OpenCL engine: an irrational-base weighted transform (IBDWT, by FFT or NTT) in two passes
//! over memory, or in four if it is very long.
//!
//! A register holds a residue as balanced (signed) words. An operation transforms a register into
//! the matrix, alternates column and row passes there, and converts the result back to words.

pub(crate) mod autotune;
mod column_pass;
mod double_double;
#[cfg(test)]
mod field_tests;
mod handover;
mod passes;
mod plan_cache;
mod prime_roots;
mod programs;
mod staging;
mod step;
mod tables;
mod words;

use self::column_pass::Columns;
use self::passes::{Elements, Passes, Words};
use self::staging::Staging;
use self::step::MOST_STEPS;
use super::check::known_answer;
use super::plan::Plan;
use super::{
    Comparison, Difference, Engine, Error, Health, Multiplicand, Needs, Readback, Register, Result,
    Step,
};
use crate::device::KernelTime;
use crate::opencl::{BuildSettings, Context, Device};
use crate::residue::Residue;

pub(crate) struct Gpu {
    passes: Passes,
    registers: Vec<Words>,
    multiplicands: Vec<Elements>,
    staging: Staging,
    device_bytes: u64,
    context: Context,
}

impl Gpu {
    /// The device memory that an engine with this plan and these needs takes.
    pub(crate) fn bytes(plan: &Plan, needs: Needs) -> u64 {
        let Needs { registers, multiplicands } = needs.at_least(known_answer::NEEDS);
        Passes::bytes(plan)
            + registers as u64 * plan.register_bytes()
            + multiplicands as u64 * plan.matrix_bytes()
    }

    /// Builds the plan's kernels, and checks the new engine against a known answer.
    pub(crate) fn new(
        device: &Device,
        plan: Plan,
        needs: Needs,
        build: &BuildSettings,
        profile: bool,
    ) -> Result<Self> {
        let Needs { registers, multiplicands } = needs.at_least(known_answer::NEEDS);
        let device_bytes = Self::bytes(&plan, needs);
        let context = Context::new(device)?;
        context.check_memory(device_bytes, plan.matrix_bytes())?;

        let [register_len, matrix_len] = [plan.register_bytes(), plan.matrix_bytes()]
            .map(|bytes| bytes as usize / size_of::<u64>());
        let exponent = plan.exponent;
        let mut gpu = Self {
            registers: (0..registers)
                .map(|_| Ok(context.buffer(register_len)?))
                .collect::<Result<_>>()?,
            multiplicands: (0..multiplicands)
                .map(|_| Ok(context.buffer(matrix_len)?))
                .collect::<Result<_>>()?,
            staging: Staging::new(&context, &plan)?,
            passes: Passes::new(&context, plan, build, profile)?,
            device_bytes,
            context,
        };
        // Describe the plan now, so that an error names it as it was built: a timeout during the
        // check changes the plan.
        let description = gpu.describe();
        if !known_answer::holds(&mut gpu, exponent)? {
            gpu.passes.forget_programs();
            return Err(Error::WrongAnswer(description));
        }
        Ok(gpu)
    }
}

impl Engine for Gpu {
    fn describe(&self) -> String {
        let memory = self.device_bytes.div_ceil(1 << 20);
        format!("{} in {memory} MiB on {}", self.passes.plan, self.context.device())
    }

    fn length(&self) -> Option<u32> {
        Some(self.passes.plan.length())
    }

    fn load(&mut self, target: Register, value: &Residue) -> Result<()> {
        Ok(self.staging.load(&mut self.passes.queue, &self.registers[target.0], value)?)
    }

    fn read(&mut self, source: Register) -> Result<Readback> {
        Ok(self.staging.read(&mut self.passes.queue, &self.registers[source.0])?)
    }

    fn copy(&mut self, target: Register, source: Register) -> Result<()> {
        if target != source {
            self.passes.queue.copy(&self.registers[target.0], &self.registers[source.0])?;
        }
        Ok(())
    }

    fn square(&mut self, target: Register, steps: &[Step]) -> Result<()> {
        let Some((&last, earlier)) = steps.split_last() else { return Ok(()) };
        let register = &self.registers[target.0];
        self.passes.enter(register)?;
        for steps in earlier.chunks(MOST_STEPS) {
            self.passes.square_and_carry(register, steps)?;
        }
        self.passes.columns(Columns::Square)?;
        Ok(self.passes.leave(register, last)?)
    }

    fn prepare(&mut self, target: Multiplicand, source: Register) -> Result<()> {
        self.passes.enter(&self.registers[source.0])?;
        Ok(self.passes.columns(Columns::Prepare(&self.multiplicands[target.0]))?)
    }

    fn multiply(&mut self, target: Register, factor: Multiplicand) -> Result<()> {
        self.passes.enter(&self.registers[target.0])?;
        self.passes.columns(Columns::Multiply(&self.multiplicands[factor.0], None))?;
        Ok(self.passes.leave(&self.registers[target.0], Step::Plain)?)
    }

    fn multiply_by_differences(&mut self, target: Register, pairs: &[Difference]) -> Result<()> {
        let register = &self.registers[target.0];
        for (count, (minuend, subtrahend)) in pairs.iter().enumerate() {
            match count {
                0 => self.passes.enter(register)?,
                _ => self.passes.carry(register, Step::Plain, true)?,
            }
            let [minuend, subtrahend] = [minuend, subtrahend].map(|m| &self.multiplicands[m.0]);
            self.passes.columns(Columns::Multiply(minuend, Some(subtrahend)))?;
        }
        if !pairs.is_empty() {
            self.passes.leave(register, Step::Plain)?;
        }
        Ok(())
    }

    /// Compares on the host, since the device is what a comparison is meant to check.
    fn compare(&mut self, left: Register, right: Register) -> Result<Comparison> {
        let (left, right) = (self.read(left)?, self.read(right)?);
        let (left, right) = std::thread::scope(|scope| {
            let left = scope.spawn(|| left.into_residue());
            let right = right.into_residue();
            (left.join().expect("any words can be joined"), right)
        });
        Ok(Comparison::of(left == right, left.is_zero()))
    }

    fn settle(&mut self) -> Result<Health> {
        Ok(self.passes.take_health()?)
    }

    fn reload_tables(&mut self) -> Result<()> {
        Ok(self.passes.reload_tables(&self.context)?)
    }

    fn take_profile(&mut self) -> Result<Vec<KernelTime>> {
        Ok(self.passes.queue.take_profile()?)
    }
}
