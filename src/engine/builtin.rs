//! The built-in engine, which uses big integers on the CPU. It is exact and slow, and needs no
//! OpenCL device.

use super::{
    Comparison, Difference, Engine, Health, Multiplicand, Needs, Readback, Register, Result, Step,
};
use crate::bignum::Modular;
use crate::residue::Residue;

pub(crate) struct Builtin {
    three: Modular,
    registers: Vec<Modular>,
    multiplicands: Vec<Modular>,
}

impl Builtin {
    /// Works for every exponent from 2 up.
    pub(crate) fn new(exponent: u32, needs: Needs) -> Self {
        let zero = Modular::from_u64(exponent, 0);
        Self {
            three: Modular::from_u64(exponent, 3),
            registers: vec![zero.clone(); needs.registers],
            multiplicands: vec![zero; needs.multiplicands],
        }
    }
}

/// How many multiplicands fit besides `needs` in `most_bytes` of host memory, by default 1 GiB.
pub(super) fn spare_multiplicands(exponent: u32, needs: Needs, most_bytes: Option<u64>) -> usize {
    let residues = most_bytes.unwrap_or(1 << 30) / u64::from(exponent.div_ceil(8));
    (residues as usize).saturating_sub(needs.registers + needs.multiplicands)
}

impl Engine for Builtin {
    fn describe(&self) -> String {
        "built-in big-integer engine".into()
    }

    fn length(&self) -> Option<u32> {
        None
    }

    fn load(&mut self, target: Register, value: &Residue) -> Result<()> {
        self.registers[target.0] = value.into();
        Ok(())
    }

    fn read(&mut self, source: Register) -> Result<Readback> {
        let value = self.registers[source.0].clone();
        Ok(Readback::new(move || value.to_residue()))
    }

    fn copy(&mut self, target: Register, source: Register) -> Result<()> {
        self.registers[target.0] = self.registers[source.0].clone();
        Ok(())
    }

    fn square(&mut self, target: Register, steps: &[Step]) -> Result<()> {
        let x = &mut self.registers[target.0];
        for step in steps {
            *x = match *step {
                Step::Plain => x.squared(),
                Step::Tripled => x.squared().times(&self.three),
                Step::MinusPowerOfTwo(n) => x.squared().minus_power_of_two(n),
            };
        }
        Ok(())
    }

    fn prepare(&mut self, target: Multiplicand, source: Register) -> Result<()> {
        self.multiplicands[target.0] = self.registers[source.0].clone();
        Ok(())
    }

    fn multiply(&mut self, target: Register, factor: Multiplicand) -> Result<()> {
        self.registers[target.0] = self.registers[target.0].times(&self.multiplicands[factor.0]);
        Ok(())
    }

    fn multiply_by_differences(&mut self, target: Register, pairs: &[Difference]) -> Result<()> {
        for (minuend, subtrahend) in pairs {
            let difference = self.multiplicands[minuend.0].minus(&self.multiplicands[subtrahend.0]);
            self.registers[target.0] = self.registers[target.0].times(&difference);
        }
        Ok(())
    }

    fn compare(&mut self, left: Register, right: Register) -> Result<Comparison> {
        let (left, right) = (&self.registers[left.0], &self.registers[right.0]);
        Ok(Comparison::of(left == right, left.is_zero()))
    }

    fn settle(&mut self) -> Result<Health> {
        Ok(Health::default())
    }
}
