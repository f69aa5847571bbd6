//! The Lucas-Lehmer test: S(0) = 4, S(k + 1) = S(k)^2 - 2, and M is prime if S(p - 2) = 0.
//!
//! The engine holds S(k) * 2^s, so that tests with different shifts s square different numbers.
//! Each step doubles s mod p, squares, and subtracts 2^(s + 1).

use std::ops::RangeInclusive;

use super::halt::{Fault, Halt};
use super::job::{Audit, Capture, Conclusion, Job, doubled};
use super::machine::Machine;
use crate::bignum::Modular;
use crate::engine::{Comparison, Needs, Register, Step};
use crate::store::checkpoint::{Checkpoint, Form, State};
use crate::store::shelf::Extension;

const S: Register = Register(1);
const TWIN: Register = Register(2);

pub(super) const START: u64 = 4;

pub(super) struct Ll {
    exponent: u32,
    goal: u32,
    first_shift: u32,
    /// The shift that was asked for at the last iteration, until a checkpoint overrules it.
    wanted_shift: Option<u32>,
    iteration: u32,
    shift: u32,
    /// The state restored, if it is already at the goal.
    finished: Option<State>,
}

impl Ll {
    pub(super) fn new(exponent: u32, goal: u32, wanted_shift: Option<u32>, _once: bool) -> Self {
        // The p - 2 doublings of a whole test halve the shift, since 2^(p - 1) = 1 mod p.
        let last_shift = wanted_shift.unwrap_or_else(|| fastrand::u32(1..exponent));
        let first_shift = doubled(last_shift, exponent);
        Self { exponent, goal, first_shift, wanted_shift, iteration: 0, shift: 0, finished: None }
    }

    fn next_step(&mut self) -> Step {
        self.iteration += 1;
        self.shift = doubled(self.shift, self.exponent);
        Step::MinusPowerOfTwo((self.shift + 1) % self.exponent)
    }
}

impl Job for Ll {
    const AUDIT: Option<Audit> = Some(passes_jacobi);

    fn needs(&self) -> Needs {
        Needs { registers: 3, multiplicands: 1 }
    }

    fn extension(&self) -> Extension {
        Extension::Ll
    }

    fn resumable(&self) -> RangeInclusive<u32> {
        1..=self.goal
    }

    fn restore(&mut self, machine: &mut Machine, from: Option<&Checkpoint>) -> Result<(), Halt> {
        self.finished = from.map(|from| from.state.clone()).filter(|at| at.iteration == self.goal);
        let mut value = Modular::from_u64(self.exponent, START);
        (self.iteration, self.shift) = (0, self.first_shift);
        if let Some(Checkpoint { state, .. }) = from {
            let Form::Ll { shift } = state.form else { unreachable!("the shelf sorts forms") };
            (value, self.iteration, self.shift) =
                ((&*state.residue).into(), state.iteration, shift);
            if is_stuck(&value, self.iteration) {
                return Err(Halt::BadCheckpoint("its residue comes from zeroed data"));
            }
        }
        // Reporting another shift would pass off the work so far as something that it was not.
        if self.wanted_shift.take().is_some() && from.is_some() {
            log::info!("M{} LL: a test that resumes keeps the shift it began with", self.exponent);
        }
        machine.load(S, &value.times_power_of_two(self.shift))
    }

    fn iteration(&self) -> u32 {
        self.iteration
    }

    fn is_near_goal(&self) -> bool {
        self.iteration + 1 >= self.goal
    }

    fn advance(&mut self, machine: &mut Machine, limit: u32) -> Result<(), Halt> {
        machine.square(S, limit.min(self.goal - 1 - self.iteration), |_| self.next_step())
    }

    /// Does one step twice. An error in that very step could pass this state's Jacobi check and
    /// fail every later one, which would leave nothing good to go back to.
    fn check(&mut self, machine: &mut Machine) -> Result<Capture, Halt> {
        let step = self.next_step();
        machine.engine.copy(TWIN, S)?;
        machine.square(S, 1, |_| step)?;
        machine.square(TWIN, 1, |_| step)?;
        let reading = machine.read(S)?;
        let comparison = machine.engine.compare(S, TWIN)?;
        machine.settle()?;
        if comparison == Comparison::Different {
            return Err(Fault::Inconsistent.into());
        }
        let (exponent, iteration, shift) = (self.exponent, self.iteration, self.shift);
        Ok(Box::new(move || {
            let value = reading.resolve()?.times_power_of_two(exponent - shift);
            if is_stuck(&value, iteration) {
                return Err(Fault::Zeroed);
            }
            Ok(State { iteration, residue: value.to_residue().into(), form: Form::Ll { shift } })
        }))
    }

    fn finish(&mut self, machine: &mut Machine) -> Result<(State, Modular), Halt> {
        let state = if let Some(state) = self.finished.take() {
            state
        } else {
            let (before, shift) = (machine.read(S)?, self.shift);
            let state = self.check(machine)?()?;
            if state.residue.is_zero() {
                // Only the square roots of 2 lead to zero, and zeroed data is neither of them.
                let before = before.resolve()?.times_power_of_two(self.exponent - shift);
                let root = Modular::from_u64(self.exponent, 1)
                    .times_power_of_two(self.exponent.div_ceil(2));
                if before != root && before != root.negated() {
                    return Err(Fault::Zeroed.into());
                }
            }
            state
        };
        let residue = Modular::from(&*state.residue);
        Ok((state, residue))
    }

    fn conclude(&mut self, _: &mut Machine, end: Modular) -> Result<Conclusion, Halt> {
        Ok(Conclusion { is_prime: end.is_zero(), residue: end, shift: self.shift, cert_hash: None })
    }
}

/// Whether S(iteration) is caught in 0 -> -2 -> 2 -> 2 or in 1 -> -1 -> -1, other than as the
/// last residue of a prime.
fn is_stuck(value: &Modular, iteration: u32) -> bool {
    let exponent = value.exponent();
    let small = [1, 2].map(|n| Modular::from_u64(exponent, n));
    value.is_zero() && iteration != exponent - 2
        || small.contains(value)
        || small.contains(&value.negated())
}

/// For k >= 1, S(k) - 2 is 12 times a square, and (12 | M) = -1. The symbol can also be 0, if a
/// factor of M divides that square. An error makes it +1 half of the time, and for good.
pub(super) fn passes_jacobi(state: &State) -> bool {
    Modular::from(&*state.residue).minus_power_of_two(1).jacobi() != 1
}
