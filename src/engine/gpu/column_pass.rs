//! The column pass: a launch for each part of the field, between those of any middle pass.

use std::thread;

use super::passes::{Elements, launch};
use super::programs::{self, MIDDLE_THREADS};
use super::tables;
use crate::engine::plan::Field;
use crate::engine::plan::Plan;
use crate::opencl::{Arg, BuildSettings, Context, Kernel, Program, Queue, Result};

/// What the column pass does between its two transforms.
#[derive(Clone, Copy)]
pub(super) enum Columns<'a> {
    Square,
    Prepare(&'a Elements),
    /// By the first, less the second if there is one.
    Multiply(&'a Elements, Option<&'a Elements>),
}

struct ComponentKernels {
    program: Program,
    square: Kernel,
    prepare: Kernel,
    multiply: Kernel,
    roots: Elements,
    twists: Elements,
}

impl ComponentKernels {
    fn new(context: &Context, part: Field, plan: &Plan, build: &BuildSettings) -> Result<Self> {
        let source = programs::columns(part, plan, context.device().info());
        let (program, twists) = thread::scope(|scope| {
            let twists = scope.spawn(|| tables::twists(part, plan));
            (context.build(&source, build), twists.join().expect("tables cannot fail"))
        });
        let program = program?;
        Ok(Self {
            square: program.kernel("square_columns")?,
            prepare: program.kernel("prepare_columns")?,
            multiply: program.kernel("multiply_columns")?,
            roots: context.table(&tables::roots(part, &plan.columns))?,
            twists: context.table(&twists)?,
            program,
        })
    }

    fn launch(
        &self,
        queue: &mut Queue,
        plan: &Plan,
        matrix: &Elements,
        work: Columns,
    ) -> Result<()> {
        let mut args = Vec::from([matrix, &self.roots, &self.twists].map(Arg::from));
        let kernel = match work {
            Columns::Square => &self.square,
            Columns::Prepare(target) => {
                args.push(target.into());
                &self.prepare
            }
            Columns::Multiply(factor, subtrahend) => {
                args.extend([factor, subtrahend.unwrap_or(factor)].map(Arg::from));
                args.push(u32::from(subtrahend.is_some()).into());
                &self.multiply
            }
        };
        launch(queue, kernel, plan.column_groups(), plan.columns.threads, &args)
    }
}

/// See `cl/pass_middle.cl`.
struct Middle {
    program: Program,
    split: Kernel,
    merge: Kernel,
    twists: Elements,
}

impl Middle {
    fn new(context: &Context, plan: &Plan, build: &BuildSettings) -> Result<Self> {
        let program = context.build(&programs::middle(plan, context.device().info()), build)?;
        Ok(Self {
            split: program.kernel("split_columns")?,
            merge: program.kernel("merge_columns")?,
            twists: context.table(&tables::middle_twists(plan))?,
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
        let groups = (plan.places() / plan.middle).div_ceil(MIDDLE_THREADS);
        launch(queue, kernel, groups, MIDDLE_THREADS, &[matrix, &self.twists].map(Arg::from))
    }
}

pub(super) struct ColumnPass {
    parts: Vec<ComponentKernels>,
    middle: Option<Middle>,
}

impl ColumnPass {
    pub(super) fn new(context: &Context, plan: &Plan, build: &BuildSettings) -> Result<Self> {
        let parts = plan
            .field
            .parts()
            .into_iter()
            .map(|part| ComponentKernels::new(context, part, plan, build));
        Ok(Self {
            parts: parts.collect::<Result<_>>()?,
            middle: (plan.middle > 1).then(|| Middle::new(context, plan, build)).transpose()?,
        })
    }

    pub(super) fn reload_tables(&mut self, context: &Context, plan: &Plan) -> Result<()> {
        for (part, field) in self.parts.iter_mut().zip(plan.field.parts()) {
            part.roots = context.table(&tables::roots(field, &plan.columns))?;
            part.twists = context.table(&tables::twists(field, plan))?;
        }
        if let Some(middle) = &mut self.middle {
            middle.twists = context.table(&tables::middle_twists(plan))?;
        }
        Ok(())
    }

    pub(super) fn forget_programs(&self) {
        self.parts.iter().for_each(|part| part.program.forget());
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
        self.parts.iter().try_for_each(|part| part.launch(queue, plan, matrix, work))?;
        match (&self.middle, work) {
            (None, _) | (_, Columns::Prepare(_)) => Ok(()),
            (Some(middle), _) => middle.launch(queue, plan, matrix, &middle.merge),
        }
    }
}
