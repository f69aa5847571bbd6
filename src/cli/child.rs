//! `mersennary run`: the side of the daemon's child processes.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail};
use clap::FromArgMatches;
use indicatif::ProgressDrawTarget;

use super::logging::BARS;
use super::report::Console;
use super::run::Args;
use super::test::Session;
use super::{Command, exit, signals};
use crate::daemon::child::Reporter;
use crate::daemon::ipc::{self, ChildConfig, ChildMessage, Role};
use crate::daemon::lock::WorkerLock;
use crate::daemon::watchdog::{self, Watched};
use crate::engine::select::{EngineSettings, Selector};
use crate::opencl::Card;
use crate::worktodo::queue::Sources;

/// Returns only if no daemon started this process.
pub(super) fn run() -> Result<()> {
    let config = ipc::attach().context("only `mersennary run` can start this command")?;
    BARS.set_draw_target(ProgressDrawTarget::hidden());
    std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
    if let Err(error) = run_role(config) {
        ipc::send(&ChildMessage::Failed(exit::failure(&error)));
    }
    // A driver that has failed may hang in its exit handlers.
    signals::exit_now(0)
}

fn run_role(ChildConfig { arguments, role, .. }: ChildConfig) -> Result<()> {
    let matches = super::definition().try_get_matches_from(arguments)?;
    super::set_verbosity(&matches);
    let Command::Run(args) = Command::from_arg_matches(&matches)? else { bail!("not a `run`") };
    match role {
        Role::Survey => {
            ipc::send(&ChildMessage::Surveyed(args.worker.engine.settings().selection.survey()))
        }
        Role::Worker { number, card } => work(args, super::work_folder(&matches), number, card)?,
    }
    Ok(())
}

fn work(args: Args, folder: &Path, worker: u32, card: Option<Card>) -> Result<()> {
    let _worker_lock = WorkerLock::of_worker(folder);
    let stop = signals::install_in_child()?;
    let (mut session, mut settings) = Session::new(folder, args.worker, args.proof, stop);
    session.options.memory = args.factoring.memory;
    (session.options.b1, session.options.b2) = (args.factoring.b1, args.factoring.b2());
    settings.selection = settings.selection.pinned_to(card.clone());
    let settings = EngineSettings { unattended: true, workers: args.workers, ..settings };
    watchdog::send_beats();
    let engines = Watched(Selector::new(settings));
    watchdog::opening(|| engines.0.check())?;

    let pool = session.options.proof.pool.as_deref();
    let sources = Sources { worker, pool, smallest_first: args.smallest };
    let mut console = Console::new(session.log_every, Some(Reporter::start(card)));
    session.worker(&engines, &mut console).run_queue(sources, args.exit_when_idle)?;
    if !stop.load(Relaxed) {
        ipc::send(&ChildMessage::Done);
    }
    Ok(())
}
