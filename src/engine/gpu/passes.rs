//! The kernels of one plan with their tables and working memory, and how each is launched.

use super::column_pass::{ColumnPass, Columns};
use super::handover::{Fused, Handover, RowBuffers};
use super::programs;
use super::step::{KernelStep, MOST_STEPS};
use super::tables::Tables;
use crate::engine::plan::{Plan, RUN};
use crate::engine::{Health, Step};
use crate::opencl::{Arg, Buffer, BuildSettings, Context, Kernel, Pinned, Program, Queue, Result};

/// The indexes in the status buffer. They must match those in `cl/group_waits.cl`.
const ROUNDOFF: usize = 0;
const FAULT: usize = 1;
const STATUS_WORDS: usize = 2;

/// Buffers of elements and of words. Both hold raw bits, since the size of an element or a word
/// depends on the field.
pub(super) type Elements = Buffer<u64>;
pub(super) type Words = Buffer<u64>;

pub(super) struct Passes {
    pub(super) plan: Plan,
    pub(super) queue: Queue,
    rows: Program,
    words_to_rows: Kernel,
    rows_to_words: Kernel,
    absorb_carries: Kernel,
    columns: ColumnPass,
    handover: Option<Handover>,
    fused: Option<Fused>,
    buffers: RowBuffers,
    run_carries: Buffer<i64>,
    status_copy: Pinned<u32>,
}

impl Passes {
    /// The device memory for the matrix, up to three buffers of carries, [`Tables::twists`], and 1
    /// MiB of other tables.
    pub(super) fn bytes(plan: &Plan) -> u64 {
        let carry_bytes = if plan.has_narrow_carries() { 20 } else { 16 };
        let carries = carry_bytes * u64::from(plan.length() / RUN);
        let twists = u64::from(plan.column_groups()) * 64 * u64::from(plan.field.element_bytes());
        plan.matrix_bytes() + carries + twists + (1 << 20)
    }

    pub(super) fn new(
        context: &Context,
        plan: Plan,
        build: &BuildSettings,
        profile: bool,
    ) -> Result<Self> {
        let device = context.device().info();
        let rows = context.build(&programs::rows(&plan, device), build)?;
        let fused = plan.fused.then(|| context.build(&programs::fused(&plan, device), build));
        let mut queue = Queue::new(context, profile)?;
        let handover = plan.handover.then(|| Handover::new(context, &mut queue, &rows, &plan));
        let tables = Tables::new(&plan);
        let mut passes = Self {
            words_to_rows: rows.kernel("words_to_rows")?,
            rows_to_words: rows.kernel("rows_to_words")?,
            absorb_carries: rows.kernel("absorb_carries")?,
            columns: ColumnPass::new(context, &plan, build)?,
            handover: handover.transpose()?,
            fused: fused.map(|program| Fused::new(context, program?)).transpose()?,
            buffers: RowBuffers {
                matrix: context.buffer(plan.matrix_bytes() as usize / size_of::<u64>())?,
                roots: context.table(&tables.roots(&plan.rows))?,
                weights: context.table(&tables.weights())?,
                status: context.buffer(STATUS_WORDS)?,
            },
            run_carries: context.buffer((plan.length() / RUN) as usize)?,
            status_copy: context.pinned(STATUS_WORDS)?,
            queue,
            rows,
            plan,
        };
        // The status is zeroed by a write from the host, because the Oclgrind simulator treats a
        // buffer set by `fill` as uninitialised.
        passes.status_copy.fill(0);
        passes.queue.write(&passes.buffers.status, &passes.status_copy)?;
        Ok(passes)
    }

    /// Uploads the tables again, and clears the buffers through which groups hand over carries.
    pub(super) fn reload_tables(&mut self, context: &Context) -> Result<()> {
        let (plan, tables) = (&self.plan, Tables::new(&self.plan));
        self.buffers.roots = context.table(&tables.roots(&plan.rows))?;
        self.buffers.weights = context.table(&tables.weights())?;
        self.handover.iter().try_for_each(|handover| handover.clear(&mut self.queue))?;
        self.columns.reload_tables(context, plan)
    }

    /// Drops the programs' cached binaries, so that the next build compiles from source.
    pub(super) fn forget_programs(&self) {
        self.rows.forget();
        self.columns.forget_programs();
        self.fused.iter().for_each(|fused| fused.program.forget());
    }

    /// matrix <- the words of `register`, weighted and transformed along the rows
    pub(super) fn enter(&mut self, register: &Words) -> Result<()> {
        let (RowBuffers { matrix, roots, weights, .. }, plan) = (&self.buffers, &self.plan);
        let args = [matrix, roots, weights, register].map(Arg::from);
        launch(&mut self.queue, &self.words_to_rows, plan.row_pairs(), plan.rows.threads, &args)
    }

    pub(super) fn columns(&mut self, work: Columns) -> Result<()> {
        self.columns.launch(&mut self.queue, &self.plan, &self.buffers.matrix, work)
    }

    /// register <- the product in the matrix, after any tripling or subtraction in `step`
    pub(super) fn leave(&mut self, register: &Words, step: Step) -> Result<()> {
        let step = KernelStep::new(&self.plan, step, true);
        let args = [
            (&self.buffers.matrix).into(),
            (&self.buffers.roots).into(),
            (&self.buffers.weights).into(),
            register.into(),
            (&self.run_carries).into(),
            (&self.buffers.status).into(),
            Arg::value(&step),
        ];
        let threads = self.plan.rows.threads;
        launch(&mut self.queue, &self.rows_to_words, self.plan.row_pairs(), threads, &args)?;
        let groups = (self.plan.length() / RUN).div_ceil(threads);
        let args = [register.into(), (&self.run_carries).into()];
        launch(&mut self.queue, &self.absorb_carries, groups, threads, &args)
    }

    /// Has the effect of `leave` and then `enter`, but takes only one launch if [`Plan::handover`]
    /// is on. In FP64 that launch measures no round-off for a tripled step, and measures it for a
    /// plain step only if `measure` is set.
    pub(super) fn carry(&mut self, scratch: &Words, step: Step, measure: bool) -> Result<()> {
        let Some(handover) = &self.handover else {
            self.leave(scratch, step)?;
            return self.enter(scratch);
        };
        let step = KernelStep::new(&self.plan, step, measure);
        handover.launch(&mut self.queue, &self.plan, &self.buffers, step)
    }

    /// For each of up to [`MOST_STEPS`] steps, squares in the column pass and then does `carry`.
    pub(super) fn square_and_carry(&mut self, scratch: &Words, steps: &[Step]) -> Result<()> {
        let steps = (1..).zip(steps).map(|(count, &step)| (step, count == MOST_STEPS));
        if let Some((fused, handover)) = self.fused.as_ref().zip(self.handover.as_ref()) {
            let (plan, tables) = (&self.plan, self.columns.tables());
            let steps = Vec::from_iter(steps.map(|(step, last)| KernelStep::new(plan, step, last)));
            return fused.launch(&mut self.queue, plan, &self.buffers, handover, tables, &steps);
        }
        for (step, measure) in steps {
            self.columns(Columns::Square)?;
            self.carry(scratch, step, measure)?;
        }
        Ok(())
    }

    pub(super) fn take_health(&mut self) -> Result<Health> {
        self.queue.read(&self.buffers.status, &mut self.status_copy)?;
        self.queue.fill(&self.buffers.status, 0)?;
        let bits = self.status_copy[ROUNDOFF];
        let roundoff = if self.plan.field.needs_fp64() {
            f64::from_bits(u64::from(bits) << 32)
        } else {
            f32::from_bits(bits).into()
        };
        // `min` turns NaN into 0.5, the worst round-off. The kernels also report an overflowed
        // carry as NaN.
        let roundoff = roundoff.abs().min(0.5);
        let faulted = self.status_copy[FAULT] != 0;
        if faulted {
            self.wait_less()?;
        }
        Ok(Health { roundoff: roundoff as f32, faulted })
    }

    /// Follows [`Plan::with_fewer_waits`], after a wait between groups has failed.
    fn wait_less(&mut self) -> Result<()> {
        let Some(plan) = self.plan.clone().with_fewer_waits() else { return Ok(()) };
        log::warn!(
            "a work-group waited too long for another; going on without {}",
            plan.dropped_waits()
        );
        self.fused = None;
        self.handover.take_if(|_| !plan.handover);
        self.plan = plan;
        self.handover.iter().try_for_each(|handover| handover.clear(&mut self.queue))
    }
}

pub(super) fn launch(
    queue: &mut Queue,
    kernel: &Kernel,
    groups: u32,
    threads: u32,
    args: &[Arg],
) -> Result<()> {
    queue.launch(kernel, groups as usize, threads as usize, args)
}
