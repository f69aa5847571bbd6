//! `mersennary prp` and `ll`: one test from the command line.

use std::path::Path;

use anyhow::Result;

use super::parse;
use super::report::Console;
use super::worker_options::{ProofArgs, WorkerOptions};
use crate::daemon::watchdog::{self, Watched};
use crate::device::Card;
use crate::engine::select::{EngineKind, EngineSettings};
use crate::gimps::{Task, Work};
use crate::opencl;
use crate::store::access;
use crate::work::{self, ValidTask};
use crate::worker::Worker;
use crate::worker::throttle::{Throttle, Throttled};
use crate::worktodo;

#[derive(clap::Args)]
pub(super) struct PrpArgs {
    /// Known factors of 2^P - 1; the test is then of what they leave, the cofactor
    #[arg(long, value_name = "F1,F2", value_delimiter = ',')]
    factors: Vec<String>,
    /// The residue type of the result, 1 to 5: PrimeNet's code for which power of 3 is reported
    /// [default: 5 with factors, else 1]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    residue_type: Option<u32>,
    #[command(flatten)]
    proof: ProofArgs,
    #[command(flatten)]
    one: OneTest,
}

#[derive(clap::Args)]
pub(super) struct LlArgs {
    /// The shift count that the result reports, below P: by how many bits the residue is rotated
    /// [default: random]
    #[arg(long, value_name = "S", value_parser = parse::count)]
    shift: Option<u32>,
    #[command(flatten)]
    one: OneTest,
}

#[derive(clap::Args)]
struct OneTest {
    /// The exponent, a prime
    #[arg(value_name = "P", value_parser = parse::exponent)]
    exponent: u32,
    /// Stop at this iteration, counted from the start of the test, and print its residue
    #[arg(long, value_name = "N", value_parser = parse::count)]
    iters: Option<u32>,
    #[command(flatten)]
    worker: WorkerOptions,
}

pub(super) fn prp(args: PrpArgs, folder: &Path) -> Result<()> {
    let work = Work::prp(known_factors(&args.factors), args.residue_type.unwrap_or(0));
    let task = ValidTask::new(Task { exponent: args.one.exponent, work })?;
    run_task(&task, args.one.worker, args.proof, folder, |options| {
        options.stop_at_iteration = args.one.iters
    })
}

pub(super) fn ll(args: LlArgs, folder: &Path) -> Result<()> {
    let task = ValidTask::new(Task { exponent: args.one.exponent, work: Work::Ll })?;
    args.shift.map_or(Ok(()), |shift| task.check_shift(shift))?;
    run_task(&task, args.one.worker, ProofArgs::default(), folder, |options| {
        (options.stop_at_iteration, options.ll_shift) = (args.one.iters, args.shift)
    })
}

pub(super) fn known_factors(typed: &[String]) -> Vec<String> {
    let factors = typed.iter().map(|text| text.trim().trim_matches('"').to_owned());
    factors.filter(|text| !text.is_empty()).collect()
}

pub(super) fn run_task(
    task: &ValidTask,
    worker: WorkerOptions,
    proof: ProofArgs,
    folder: &Path,
    adjust: impl FnOnce(&mut work::Options),
) -> Result<()> {
    access::create_dir_all(folder).map_err(worktodo::at(folder))?;
    let stop = worker.begin(folder)?;
    let mut settings = worker.settings(proof);
    adjust(&mut settings.options);
    let engines = Watched::checked(settings.engine.clone())?;
    let throttle =
        watchdog::opening(|| Throttle::new(settings.limits, || card_of(&settings.engine)))?;
    let engines = Throttled { engines, throttle, stop };
    let mut console = Console::new(settings.log_every, None);
    Ok(Worker::new(folder, &settings, &engines, stop, &mut |event| console.handle(event))
        .run_one(task)?)
}

/// The card that a test with these settings runs on.
fn card_of(EngineSettings { kind, selection, .. }: &EngineSettings) -> Option<Card> {
    let devices = (*kind != EngineKind::Builtin).then(opencl::list)?.ok()?;
    let index = selection.preferred(&devices).ok()?.index;
    Some(selection.survey(&devices).present.swap_remove(index))
}
