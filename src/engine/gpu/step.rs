//! A [`Step`] in the form that the kernels take.

use bytemuck::{Pod, Zeroable};

use super::words;
use crate::engine::Step;
use crate::engine::plan::Plan;

/// The most steps in one fused launch, which then lasts under a tenth of a second: far less than a
/// display's watchdog allows. It is also how often a plain step's round-off is measured, because measuring
/// costs a few percent. The Gerbicz check catches errors in the unmeasured steps.
pub(super) const MOST_STEPS: usize = 32;

/// What the row pass does to a product. The layout must match `Step` in `cl/carry_runs.cl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct KernelStep {
    pub(super) tripled: u32,
    pub(super) measured: u32,
    /// The plan's length if nothing is subtracted.
    pub(super) subtracted_word: u32,
    pub(super) subtracted_bit: u32,
}

impl KernelStep {
    /// A plain step has its round-off measured if `measure` is set, a subtraction always, and a
    /// tripled step only by a kernel that measures every step.
    pub(super) fn new(plan: &Plan, step: Step, measure: bool) -> Self {
        let nowhere = (plan.length(), 0);
        let (measured, (subtracted_word, subtracted_bit)) = match step {
            Step::Plain => (measure, nowhere),
            Step::Tripled => (false, nowhere),
            Step::MinusPowerOfTwo(n) => (true, words::locate_bit(plan.exponent, plan.length(), n)),
        };
        let tripled = u32::from(step == Step::Tripled);
        Self { tripled, measured: measured.into(), subtracted_word, subtracted_bit }
    }
}
