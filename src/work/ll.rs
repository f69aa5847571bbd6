//! The Lucas-Lehmer (LL) test: S(0) = 4, S(k + 1) = S(k)^2 - 2, and M is prime if S(p - 2) = 0.
//!
//! The engine holds S(k) * 2^s, so that tests with different shifts s square different numbers.
//! Each step doubles s mod p, squares, and subtracts 2^(s + 1).
//!
//! No cheap check catches every error in this sequence, so a *twin* copy is computed beside it with
//! another shift, and a state is saved only if the two copies agree.

use std::ops::RangeInclusive;

use super::runner::{
    self, Algorithm, Capture, CheckedEngine, Fault, Interrupt, JacobiCheck, Result, RunContext,
    doubled,
};
use super::{Error, Interim, Outcome};
use crate::bignum::Modular;
use crate::engine::{Needs, Register, Step};
use crate::gimps::{Finding, WorkType};
use crate::store::{Checkpoint, Extension, Form, State};

const S: Register = Register(1);
const TWIN: Register = Register(2);

const START: u64 = 4;

pub(super) fn run(context: RunContext) -> Result<Outcome, Error> {
    let RunContext { task, goal, options, .. } = context;
    if goal == 0 {
        return Ok(Outcome::Reached(Interim { iteration: 0, res64: START }));
    }
    let mut ll = Ll::new(task.exponent, goal, options.ll_shift, options.ll_once);
    Ok(runner::run(&mut ll, context)?.0)
}

#[derive(Default)]
struct Ll {
    exponent: u32,
    goal: u32,
    first_shift: u32,
    /// The shift that the user asked the result to report. Ignored when resuming from a checkpoint.
    wanted_shift: Option<u32>,
    iteration: u32,
    shift: u32,
    /// The shift of the twin copy. With `once` (`--ll-once`), the twin repeats only the last step
    /// before each checkpoint.
    twin_shift: u32,
    once: bool,
    /// The checkpoint's state, if the run resumed from one that is already at the goal.
    finished: Option<State>,
}

impl Ll {
    fn new(exponent: u32, goal: u32, wanted_shift: Option<u32>, once: bool) -> Self {
        if !once {
            log::info!(
                "M{exponent} LL: from here on every step is computed twice, which doubles the time; \
                 a PRP test with a proof is the faster double check, and --ll-once gives up this \
                 protection"
            );
        }
        // The result reports the last shift. The test's p - 2 doublings halve a shift mod p, as
        // 2^(p - 1) = 1 mod p, so the test starts with twice the last shift.
        let last_shift = wanted_shift.unwrap_or_else(|| fastrand::u32(1..exponent));
        let first_shift = doubled(last_shift, exponent);
        Self { exponent, goal, first_shift, wanted_shift, once, ..Self::default() }
    }

    /// Advances the main copy of the sequence by `count` steps, and its twin too if `both`.
    fn step(&mut self, engine: &mut CheckedEngine, count: u32, both: bool) -> Result<()> {
        let exponent = self.exponent;
        self.iteration += count;
        let chains = [(S, &mut self.shift), (TWIN, &mut self.twin_shift)];
        chains.into_iter().take(1 + usize::from(both)).try_for_each(|(register, shift)| {
            let steps = (0..count).map(|_| {
                *shift = doubled(*shift, exponent);
                Step::MinusPowerOfTwo((*shift + 1) % exponent)
            });
            engine.square_batch(register, steps)
        })
    }
}

impl Algorithm for Ll {
    type Output = Finding;
    const JACOBI_CHECK: Option<JacobiCheck> = Some(passes_jacobi);

    fn needs(&self) -> Needs {
        Needs { registers: 3, multiplicands: 1 }
    }

    fn steps_per_iteration(&self) -> u32 {
        if self.once { 1 } else { 2 }
    }

    fn resumes_from(&self) -> (Extension, RangeInclusive<u32>) {
        (Extension::Of(WorkType::Ll), 1..=self.goal)
    }

    fn restore(&mut self, engine: &mut CheckedEngine, from: Option<&Checkpoint>) -> Result<()> {
        self.finished = from.map(|from| from.state.clone()).filter(|at| at.iteration == self.goal);
        let mut value = Modular::from_u64(self.exponent, START);
        (self.iteration, self.shift) = (0, self.first_shift);
        if let Some(Checkpoint { state, .. }) = from {
            let Form::Ll { shift } = state.form else {
                unreachable!("the extension fixes the form")
            };
            (value, self.iteration, self.shift) =
                ((&*state.residue).into(), state.iteration, shift);
            if is_stuck(&value, self.iteration) {
                return Err(Interrupt::BadCheckpoint("its residue comes from zeroed data"));
            }
        }
        // On resuming, the user's shift is ignored: the result must report the shift really used.
        if self.wanted_shift.take().is_some() && from.is_some() {
            log::info!("M{} LL: a test that resumes keeps the shift it began with", self.exponent);
        }
        if !self.once {
            // Give the twin another shift. As p is odd, doubling mod p keeps the two apart.
            let sum = u64::from(self.shift) + u64::from(self.exponent / 2);
            self.twin_shift = (sum % u64::from(self.exponent)) as u32;
            engine.raw.load(TWIN, &value.times_power_of_two(self.twin_shift).to_residue())?;
        }
        engine.load(S, &value.times_power_of_two(self.shift))
    }

    fn iteration(&self) -> u32 {
        self.iteration
    }

    fn is_near_goal(&self) -> bool {
        self.iteration + 1 >= self.goal
    }

    fn advance(&mut self, engine: &mut CheckedEngine, limit: u32) -> Result<()> {
        let count = limit.div_ceil(self.steps_per_iteration()).min(self.goal - 1 - self.iteration);
        self.step(engine, count, !self.once)
    }

    /// Computes one step twice, even with `--ll-once`. An error in the step just before a
    /// checkpoint could leave a state that passes its Jacobi check while every later state fails.
    /// Rolling back to that state would never help.
    fn check(&mut self, engine: &mut CheckedEngine) -> Result<Capture> {
        if self.once {
            engine.raw.copy(TWIN, S)?;
            self.twin_shift = self.shift;
        }
        self.step(engine, 1, true)?;
        let (reading, twin) = (engine.read(S)?, engine.raw.read(TWIN)?);
        engine.settle()?;
        let Self { exponent, iteration, shift, twin_shift, .. } = *self;
        Ok(Box::new(move || {
            let value = reading.resolve()?.times_power_of_two(exponent - shift);
            if value.times_power_of_two(twin_shift).to_residue() != twin.into_residue() {
                return Err(Fault::Inconsistent);
            }
            if is_stuck(&value, iteration) {
                return Err(Fault::Zeroed);
            }
            Ok(State { iteration, residue: value.to_residue().into(), form: Form::Ll { shift } })
        }))
    }

    fn finish(&mut self, engine: &mut CheckedEngine) -> Result<(State, Modular)> {
        let state = if let Some(state) = self.finished.take() {
            state
        } else {
            let (before, shift) = (engine.read(S)?, self.shift);
            let state = self.check(engine)?()?;
            if state.residue.is_zero() {
                // Zero means "prime", so rule out zeroed memory: before a true zero, S(k)^2 = 2, so
                // S(k) must be ±2^((p + 1)/2).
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

    fn conclude(&mut self, _: &mut CheckedEngine, end: Modular) -> Result<Finding> {
        Ok(Finding::Ll { residue: end.to_residue(), shift: self.shift })
    }
}

/// Whether `value` is 0, ±1 or ±2. From those, as after memory is zeroed, the sequence soon stays
/// at 2 or -1 for ever. A zero at the last iteration is not stuck: it means that M is prime.
fn is_stuck(value: &Modular, iteration: u32) -> bool {
    let exponent = value.exponent();
    let small = [1, 2].map(|n| Modular::from_u64(exponent, n));
    value.is_zero() && iteration != exponent - 2
        || small.contains(value)
        || small.contains(&value.negated())
}

/// The Jacobi check: the symbol (S(k) - 2 | M) must not be +1. For k >= 1, S(k) - 2 is 12 times a
/// square and (12 | M) = -1, so the symbol is -1, or 0 if a factor of M divides that square. Half
/// of all errors make it +1 at every later iteration.
pub(super) fn passes_jacobi(state: &State) -> bool {
    Modular::from(&*state.residue).minus_power_of_two(1).jacobi() != 1
}
