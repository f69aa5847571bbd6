//! Builds and launches the column pass. If the plan has a middle pass, that pass is launched before
//! and after the column pass.

use std::thread;

use super::passes::{Elements, launch};
use super::programs::{self, MIDDLE_THREADS};
use super::tables::Tables;
use crate::engine::plan::Plan;
use crate::opencl::{Arg, BuildSettings, Context, Kernel, Program, Queue, Result};

/// What the column pass does after its forward transform.
#[derive(Clone, Copy)]
pub(super) enum Columns<'a> {
    Square,
    Prepare(&'a Elements),
    /// Multiplies by the first multiplicand, or by the first minus the second if there are two.
    Multiply(&'a Elements, Option<&'a Elements>),
}

/// The kernels that do the first stage of very long columns. See `cl/pass_middle.cl`.
struct MiddlePass {
    program: Program,
    split: Kernel,
    merge: Kernel,
    twists: Elements,
}

impl MiddlePass {
    fn new(context: &Context, plan: &Plan, build: &BuildSettings) -> Result<Self> {
        let program = context.build(&programs::middle(plan, context.device().info()), build)?;
        Ok(Self {
            split: program.kernel("split_columns")?,
            merge: program.kernel("merge_columns")?,
            twists: context.table(&Tables::new(plan).middle_twists())?,
            program,
        })
    }

    fn launch(
        &self,
        queue: &mut Queue,
        plan: &Plan,
        matrix: &Elements,
        kernel: &Kernel,
    ) -> Result<()> {
        let groups = programs::middle_pieces(plan) * components(plan);
        launch(queue, kernel, groups, MIDDLE_THREADS, &[matrix, &self.twists].map(Arg::from))
    }
}

fn components(plan: &Plan) -> u32 {
    plan.field.components.len() as u32
}

pub(super) struct ColumnPass {
    program: Program,
    square: Kernel,
    prepare: Kernel,
    multiply: Kernel,
    roots: Elements,
    twists: Elements,
    middle: Option<MiddlePass>,
}

impl ColumnPass {
    pub(super) fn new(context: &Context, plan: &Plan, build: &BuildSettings) -> Result<Self> {
        let source = programs::columns(plan, context.device().info());
        let tables = Tables::new(plan);
        let (program, twists) = thread::scope(|scope| {
            let twists = scope.spawn(|| tables.twists());
            (context.build(&source, build), twists.join().expect("tables cannot fail"))
        });
        let program = program?;
        Ok(Self {
            square: program.kernel("square_columns")?,
            prepare: program.kernel("prepare_columns")?,
            multiply: program.kernel("multiply_columns")?,
            roots: context.table(&tables.roots(&plan.columns))?,
            twists: context.table(&twists)?,
            middle: (plan.middle > 1).then(|| MiddlePass::new(context, plan, build)).transpose()?,
            program,
        })
    }

    pub(super) fn reload_tables(&mut self, context: &Context, plan: &Plan) -> Result<()> {
        let tables = Tables::new(plan);
        self.roots = context.table(&tables.roots(&plan.columns))?;
        self.twists = context.table(&tables.twists())?;
        if let Some(middle) = &mut self.middle {
            middle.twists = context.table(&tables.middle_twists())?;
        }
        Ok(())
    }

    /// The roots and the twists.
    pub(super) fn tables(&self) -> [&Elements; 2] {
        [&self.roots, &self.twists]
    }

    pub(super) fn forget_programs(&self) {
        self.program.forget();
        self.middle.iter().for_each(|middle| middle.program.forget());
    }

    pub(super) fn launch(
        &self,
        queue: &mut Queue,
        plan: &Plan,
        matrix: &Elements,
        work: Columns,
    ) -> Result<()> {
        if let Some(middle) = &self.middle {
            middle.launch(queue, plan, matrix, &middle.split)?;
        }
        let subtracting = u32::from(matches!(work, Columns::Multiply(_, Some(_))));
        let mut args = Vec::from([matrix, &self.roots, &self.twists].map(Arg::from));
        let kernel = match work {
            Columns::Square => &self.square,
            Columns::Prepare(target) => {
                args.push(target.into());
                &self.prepare
            }
            Columns::Multiply(factor, subtrahend) => {
                args.extend([factor, subtrahend.unwrap_or(factor)].map(Arg::from));
                args.push(Arg::value(&subtracting));
                &self.multiply
            }
        };
        launch(
            queue,
            kernel,
            plan.column_groups() * components(plan),
            plan.columns.threads,
            &args,
        )?;
        match (&self.middle, work) {
            (None, _) | (_, Columns::Prepare(_)) => Ok(()),
            (Some(middle), _) => middle.launch(queue, plan, matrix, &middle.merge),
        }
    }
}
