//! The kernels in which work-groups wait for each other, with the buffers through which they do: the
//! row pass in one launch (`cl/carry_handover.cl`), and fused squarings (`cl/kernel_fused.cl`).

use bytemuck::Zeroable;

use super::passes::{Elements, launch};
use super::step::{KernelStep, MOST_STEPS};
use crate::engine::plan::{Plan, RUN};
use crate::opencl::{Arg, Buffer, Context, Kernel, Program, Queue, Result};

/// The buffers that every kernel of the row pass takes.
pub(super) struct RowBuffers {
    pub(super) matrix: Elements,
    pub(super) roots: Elements,
    pub(super) weights: Elements,
    pub(super) status: Buffer<u32>,
}

pub(super) struct Handover {
    measured: Kernel,
    plain: Option<Kernel>,
    tripled: Option<Kernel>,
    wide_inboxes: Buffer<i64>,
    narrow_inboxes: Option<Buffer<i32>>,
    flags: Buffer<u32>,
}

impl Handover {
    pub(super) fn new(
        context: &Context,
        queue: &mut Queue,
        rows: &Program,
        plan: &Plan,
    ) -> Result<Self> {
        let slots = (plan.length() / RUN) as usize;
        let special = |name| plan.has_specialised_carries().then(|| rows.kernel(name)).transpose();
        let handover = Self {
            measured: rows.kernel("carry_rows_measured")?,
            plain: special("carry_rows")?,
            tripled: special("carry_rows_tripled")?,
            wide_inboxes: context.buffer(slots)?,
            narrow_inboxes: plan.has_narrow_carries().then(|| context.buffer(slots)).transpose()?,
            flags: context.buffer(plan.row_pairs() as usize + 1)?,
        };
        handover.clear(queue)?;
        Ok(handover)
    }

    /// Empties the inboxes and zeroes the flags. Each pass relies on the one before having left them
    /// so, which a pass that went wrong may not have done.
    pub(super) fn clear(&self, queue: &mut Queue) -> Result<()> {
        queue.fill(&self.wide_inboxes, i64::MIN)?;
        self.narrow_inboxes.iter().try_for_each(|inboxes| queue.fill(inboxes, i32::MIN))?;
        queue.fill(&self.flags, 0)
    }

    /// The inboxes for all steps that are not tripled.
    fn usual_inboxes(&self) -> Arg<'_> {
        self.narrow_inboxes.as_ref().map_or((&self.wide_inboxes).into(), Arg::from)
    }

    /// Launches the row pass.
    pub(super) fn launch(
        &self,
        queue: &mut Queue,
        plan: &Plan,
        buffers: &RowBuffers,
        step: KernelStep,
    ) -> Result<()> {
        let (special, inboxes) = match step {
            KernelStep { tripled: 1, .. } => (self.tripled.as_ref(), (&self.wide_inboxes).into()),
            KernelStep { measured: 0, .. } => (self.plain.as_ref(), self.usual_inboxes()),
            _ => (None, self.usual_inboxes()),
        };
        let args = [
            (&buffers.matrix).into(),
            (&buffers.roots).into(),
            (&buffers.weights).into(),
            inboxes,
            (&self.flags).into(),
            (&buffers.status).into(),
            Arg::value(&step),
        ];
        let (kernel, args) =
            special.map_or((&self.measured, &args[..]), |kernel| (kernel, &args[..6]));
        launch(queue, kernel, plan.row_pairs() + 1, plan.rows.threads, args)
    }
}

pub(super) struct Fused {
    pub(super) program: Program,
    kernel: Kernel,
    /// See `cl/fused_barrier.cl`.
    progress: Buffer<i32>,
}

impl Fused {
    pub(super) fn new(context: &Context, program: Program) -> Result<Self> {
        Ok(Self { kernel: program.kernel("square_fused")?, progress: context.buffer(1)?, program })
    }

    /// Launches the column pass and the row pass for each of up to [`MOST_STEPS`] steps.
    pub(super) fn launch(
        &self,
        queue: &mut Queue,
        plan: &Plan,
        buffers: &RowBuffers,
        handover: &Handover,
        [column_roots, twists]: [&Elements; 2],
        steps: &[KernelStep],
    ) -> Result<()> {
        let mut padded = [KernelStep::zeroed(); MOST_STEPS];
        padded[..steps.len()].copy_from_slice(steps);
        let args = [
            (&buffers.matrix).into(),
            (&buffers.roots).into(),
            (&buffers.weights).into(),
            handover.usual_inboxes(),
            (&handover.wide_inboxes).into(),
            (&handover.flags).into(),
            (&buffers.status).into(),
            column_roots.into(),
            twists.into(),
            (&self.progress).into(),
            Arg::value(&padded),
        ];
        let groups = steps.len() * (plan.column_groups() + plan.row_pairs() + 1) as usize;
        let passes = 2 * steps.len() as u32;
        queue.fill(&self.progress, 0)?;
        queue.launch_long(&self.kernel, groups, plan.rows.threads as usize, &args, passes)
    }
}
