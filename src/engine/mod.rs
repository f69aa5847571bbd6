//! Arithmetic mod M = 2^p - 1 as a small register machine, so that every algorithm runs on every
//! engine.

pub(crate) mod builtin;
pub(crate) mod check;
mod gpu;
pub(crate) mod plan;
pub(crate) mod select;
pub(crate) mod timing;

use std::time::Duration;

use crate::device::{Card, KernelTime};
use crate::opencl;
use crate::residue::Residue;

/// The largest round-off that is trusted. A value that lies further than this from its nearest
/// integer may really be off by more than 0.5, and so round to the wrong one.
pub(crate) const MAX_ROUNDOFF: f32 = 0.4;

/// Holds one residue. Its number is below [`Needs::registers`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Register(pub(crate) usize);

/// Holds a residue prepared for multiplication. Its number is below [`Needs::multiplicands`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Multiplicand(pub(crate) usize);

/// The first multiplicand minus the second.
pub(crate) type Difference = (Multiplicand, Multiplicand);

/// The storage that an algorithm asks of its engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Needs {
    pub(crate) registers: usize,
    pub(crate) multiplicands: usize,
}

impl Needs {
    fn at_least(self, least: Self) -> Self {
        Self {
            registers: self.registers.max(least.registers),
            multiplicands: self.multiplicands.max(least.multiplicands),
        }
    }
}

/// One squaring, and any small operation that the engine does with it at no extra cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// x <- x^2
    Plain,
    /// x <- 3 x^2
    Tripled,
    /// x <- x^2 - 2^n, for n < p
    MinusPowerOfTwo(u32),
}

/// The outcome of comparing two registers. Two zeros are reported apart from other equal values,
/// because a dead device returns zeros, which would pass most checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equal,
    BothZero,
    Different,
}

impl Comparison {
    fn of(equal: bool, zero: bool) -> Self {
        match (equal, zero) {
            (false, _) => Self::Different,
            (true, false) => Self::Equal,
            (true, true) => Self::BothZero,
        }
    }
}

/// How the arithmetic went since the previous [`Engine::settle`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Health {
    /// The largest distance of any rounded value from an integer, 0 to 0.5.
    pub(crate) roundoff: f32,
    /// The engine detected a fault, such as a timeout between work-groups, so any register may be
    /// corrupt. The engine can be used again once the registers are reloaded.
    pub(crate) faulted: bool,
}

/// A register's raw contents, as read from the engine. Converting them to a [`Residue`] takes CPU
/// time, so the conversion is deferred and can run on another thread.
pub(crate) struct Readback(Box<dyn FnOnce() -> Residue + Send>);

impl Readback {
    pub(crate) fn new(finish: impl FnOnce() -> Residue + Send + 'static) -> Self {
        Self(Box::new(finish))
    }

    pub(crate) fn into_residue(self) -> Residue {
        (self.0)()
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The request cannot be met on any device: an exponent out of range, or an unknown length.
    #[error("{0}")]
    Unsupported(String),
    /// There is no device that can do the work.
    #[error("{0}")]
    Unusable(String),
    #[error("wrong answer to a known problem from {0}. The device or its driver is at fault")]
    WrongAnswer(String),
    #[error(transparent)]
    OpenCl(#[from] opencl::Error),
}

impl Error {
    /// Whether only this task is the problem: a restart would not help it, but the device can still
    /// run other tasks.
    pub(crate) fn is_task_error(&self) -> bool {
        matches!(self, Self::Unsupported(_)) || self.impossible_need().is_some()
    }

    /// Whether the cause may be a lack of memory, so that asking for less might succeed.
    pub(crate) fn may_be_for_memory(&self) -> bool {
        matches!(self, Self::OpenCl(cause) if cause.may_be_for_memory())
    }

    /// The bytes of memory that were asked for, if that is more than the device can ever give.
    fn impossible_need(&self) -> Option<u64> {
        match self {
            Self::OpenCl(opencl::Error::TooLarge { needed, .. }) => Some(*needed),
            _ => None,
        }
    }

    /// Whether the user's settings are at fault, so that another plan would fail in the same way.
    fn is_user_error(&self) -> bool {
        matches!(self, Self::Unsupported(_) | Self::OpenCl(opencl::Error::Setting(_)))
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A register machine mod 2^p - 1. Operations take effect in order, but a call may return up to a
/// fraction of a second before the device has done its work. `read`, `compare` and `settle` wait
/// for the device.
pub(crate) trait Engine {
    /// The engine and its plan, for logs.
    fn describe(&self) -> String;

    /// The transform length in words, if there is a transform.
    fn length(&self) -> Option<u32>;

    /// target <- value
    fn load(&mut self, target: Register, value: &Residue) -> Result<()>;

    fn read(&mut self, source: Register) -> Result<Readback>;

    /// target <- source
    fn copy(&mut self, target: Register, source: Register) -> Result<()>;

    /// Applies each step to `target` in turn. A call of n steps costs about n + 1 squarings.
    fn square(&mut self, target: Register, steps: &[Step]) -> Result<()>;

    /// target <- source, prepared for multiplication. `source` is unchanged.
    fn prepare(&mut self, target: Multiplicand, source: Register) -> Result<()>;

    /// target <- target * factor
    fn multiply(&mut self, target: Register, factor: Multiplicand) -> Result<()>;

    /// Multiplies `target` by each difference in turn. Each costs little more than a squaring.
    fn multiply_by_differences(&mut self, target: Register, pairs: &[Difference]) -> Result<()>;

    fn compare(&mut self, left: Register, right: Register) -> Result<Comparison>;

    /// Waits for all queued work, and returns the round-off and faults since the last call.
    fn settle(&mut self) -> Result<Health>;

    /// Uploads the engine's constant tables again, since a flipped bit in a table would corrupt
    /// every operation. Call this after `settle`, and then reload the registers.
    fn reload_tables(&mut self) -> Result<()> {
        Ok(())
    }

    /// The time of each kernel since the last call, if the engine was opened to measure that.
    fn take_profile(&mut self) -> Result<Vec<KernelTime>> {
        Ok(Vec::new())
    }
}

/// Which of the engines for an exponent to open.
#[derive(Clone, Copy)]
pub(crate) enum Want {
    /// The fastest engine for a job of this many squarings. A long job may first time some plans.
    BestFor(u32),
    /// An engine whose transform has more words than this. [`Error::Unsupported`] if there is none.
    LongerThan(u32),
}

/// Makes engines. Tests inject faults by wrapping one.
pub(crate) trait EngineFactory {
    fn open(&self, exponent: u32, needs: Needs, want: Want) -> Result<Box<dyn Engine>>;

    /// How many multiplicands would fit besides `needs`, if the whole engine may take `bytes`.
    fn spare_multiplicands(
        &self,
        exponent: u32,
        needs: Needs,
        bytes: Option<u64>,
    ) -> Result<usize> {
        Ok(builtin::spare_multiplicands(exponent, needs, bytes))
    }

    /// The card of the engine that was opened last. `None` for the built-in engine.
    fn last_card(&self) -> Option<Card> {
        None
    }

    /// The total time for which a limit on load or temperature has kept the engines idle.
    fn idle_time(&self) -> Duration {
        Duration::ZERO
    }
}
