//! The kernels of one plan with their tables and working memory, and how each is launched.

use super::column_pass::{ColumnPass, Columns};
use super::programs;
use super::tables::Tables;
use super::words;
use crate::engine::plan::{Plan, RUN};
use crate::engine::{Health, Step};
use crate::opencl::{Arg, Buffer, BuildSettings, Context, Kernel, Pinned, Program, Queue, Result};

/// The indexes in the status buffer. They must match those in `cl/carry_runs.cl`.
const ROUNDOFF: usize = 0;
const FAULT: usize = 1;
const STATUS_WORDS: usize = 2;

/// Buffers of elements and of words. Both hold raw bits, since the size of an element or a word
/// depends on the field.
pub(super) type Elements = Buffer<u64>;
pub(super) type Words = Buffer<u64>;

/// The kernels and buffers for doing the row pass in one launch, in which each group hands its
/// carries to the next. See `cl/carry_handover.cl`.
struct Handover {
    measured: Kernel,
    plain: Option<Kernel>,
    tripled: Option<Kernel>,
    wide_inboxes: Buffer<i64>,
    narrow_inboxes: Option<Buffer<i32>>,
    flags: Buffer<u32>,
}

impl Handover {
    fn new(context: &Context, queue: &mut Queue, rows: &Program, plan: &Plan) -> Result<Self> {
        let slots = (plan.length() / RUN) as usize;
        let wide_inboxes = context.buffer(slots)?;
        queue.fill(&wide_inboxes, i64::MIN)?;
        let narrow_inboxes =
            plan.has_narrow_carries().then(|| context.buffer(slots)).transpose()?;
        narrow_inboxes.iter().try_for_each(|inboxes| queue.fill(inboxes, i32::MIN))?;
        let flags = context.buffer(plan.row_pairs() as usize + 1)?;
        queue.fill(&flags, 0)?;
        let special = |name| plan.has_specialised_carries().then(|| rows.kernel(name)).transpose();
        Ok(Self {
            plain: special("carry_rows")?,
            measured: rows.kernel("carry_rows_measured")?,
            tripled: special("carry_rows_tripled")?,
            wide_inboxes,
            narrow_inboxes,
            flags,
        })
    }
}

pub(super) struct Passes {
    pub(super) plan: Plan,
    pub(super) queue: Queue,
    rows: Program,
    words_to_rows: Kernel,
    rows_to_words: Kernel,
    absorb_carries: Kernel,
    columns: ColumnPass,
    handover: Option<Handover>,
    matrix: Elements,
    run_carries: Buffer<i64>,
    row_roots: Elements,
    weights: Elements,
    status: Buffer<u32>,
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
        let rows = context.build(&programs::rows(&plan, context.device().info()), build)?;
        let mut queue = Queue::new(context, profile)?;
        let handover = plan.handover.then(|| Handover::new(context, &mut queue, &rows, &plan));
        let tables = Tables::new(&plan);
        let mut passes = Self {
            words_to_rows: rows.kernel("words_to_rows")?,
            rows_to_words: rows.kernel("rows_to_words")?,
            absorb_carries: rows.kernel("absorb_carries")?,
            columns: ColumnPass::new(context, &plan, build)?,
            handover: handover.transpose()?,
            matrix: context.buffer(plan.matrix_bytes() as usize / size_of::<u64>())?,
            run_carries: context.buffer((plan.length() / RUN) as usize)?,
            row_roots: context.table(&tables.roots(&plan.rows))?,
            weights: context.table(&tables.weights())?,
            status: context.buffer(STATUS_WORDS)?,
            status_copy: context.pinned(STATUS_WORDS)?,
            queue,
            rows,
            plan,
        };
        // The status is zeroed by a write from the host, because the Oclgrind simulator treats a
        // buffer set by `fill` as uninitialised.
        passes.status_copy.fill(0);
        passes.queue.write(&passes.status, &passes.status_copy)?;
        Ok(passes)
    }

    /// Uploads the tables again. Also recreates the buffers through which groups hand over carries,
    /// since each launch relies on the previous launch having left them clean.
    pub(super) fn reload_tables(&mut self, context: &Context) -> Result<()> {
        let (plan, tables) = (&self.plan, Tables::new(&self.plan));
        self.row_roots = context.table(&tables.roots(&plan.rows))?;
        self.weights = context.table(&tables.weights())?;
        if self.handover.take().is_some() {
            self.handover = Some(Handover::new(context, &mut self.queue, &self.rows, plan)?);
        }
        self.columns.reload_tables(context, plan)
    }

    /// Drops the programs' cached binaries, so that the next build compiles from source.
    pub(super) fn forget_programs(&self) {
        self.rows.forget();
        self.columns.forget_programs();
    }

    /// matrix <- the words of `register`, weighted and transformed along the rows
    pub(super) fn enter(&mut self, register: &Words) -> Result<()> {
        let args = [
            (&self.matrix).into(),
            (&self.row_roots).into(),
            (&self.weights).into(),
            register.into(),
        ];
        launch(
            &mut self.queue,
            &self.words_to_rows,
            self.plan.row_pairs(),
            self.plan.rows.threads,
            &args,
        )
    }

    pub(super) fn columns(&mut self, work: Columns) -> Result<()> {
        self.columns.launch(&mut self.queue, &self.plan, &self.matrix, work)
    }

    /// register <- the product in the matrix, after any tripling or subtraction in `step`
    pub(super) fn leave(&mut self, register: &Words, step: Step) -> Result<()> {
        let (subtracted_word, subtracted_bit) = self.subtracted_bit_of(step);
        let args = [
            (&self.matrix).into(),
            (&self.row_roots).into(),
            (&self.weights).into(),
            register.into(),
            (&self.run_carries).into(),
            (&self.status).into(),
            u32::from(step == Step::Tripled).into(),
            subtracted_word.into(),
            subtracted_bit.into(),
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
        let (subtracted_word, subtracted_bit) = self.subtracted_bit_of(step);
        let args = [
            (&self.matrix).into(),
            (&self.row_roots).into(),
            (&self.weights).into(),
            match &handover.narrow_inboxes {
                Some(narrow) if step != Step::Tripled => narrow.into(),
                _ => (&handover.wide_inboxes).into(),
            },
            (&handover.flags).into(),
            (&self.status).into(),
            u32::from(step == Step::Tripled).into(),
            subtracted_word.into(),
            subtracted_bit.into(),
        ];
        let special = match step {
            Step::Plain if !measure => handover.plain.as_ref(),
            Step::Tripled => handover.tripled.as_ref(),
            _ => None,
        };
        let (kernel, args) =
            special.map_or((&handover.measured, &args[..]), |kernel| (kernel, &args[..6]));
        launch(&mut self.queue, kernel, self.plan.row_pairs() + 1, self.plan.rows.threads, args)
    }

    fn subtracted_bit_of(&self, step: Step) -> (u32, u32) {
        match step {
            Step::MinusPowerOfTwo(n) => {
                words::locate_bit(self.plan.exponent, self.plan.length(), n)
            }
            Step::Plain | Step::Tripled => (self.plan.length(), 0),
        }
    }

    pub(super) fn take_health(&mut self) -> Result<Health> {
        self.queue.read(&self.status, &mut self.status_copy)?;
        self.queue.fill(&self.status, 0)?;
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
        if faulted && self.handover.take().is_some() {
            log::warn!("a work-group waited too long for its carries; going on without waits");
            self.plan.handover = false;
        }
        Ok(Health { roundoff: roundoff as f32, faulted })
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
