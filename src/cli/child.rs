//! The entry point of the daemon's child processes (`run-child`), which list the cards or run a
//! worker.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result};
use indicatif::ProgressDrawTarget;

use super::logging::BARS;
use super::report::Console;
use super::{exit, signals};
use crate::daemon::ipc::{self, ChildConfig, ChildMessage, FromDaemon, Role};
use crate::daemon::lock::WorkerLock;
use crate::daemon::reporter::Reporter;
use crate::daemon::watchdog::{self, Watched};
use crate::device::Survey;
use crate::worker::Worker;
use crate::worker::events::WorkerEvent;
use crate::worker::progress_feed::ProgressFeed;
use crate::worker::throttle::{Throttle, Throttled};
use crate::worktodo::Sources;
use crate::{opencl, os};

/// Runs the role that the daemon sends, then exits. Returns only if no daemon started this process.
pub(super) fn run() -> Result<()> {
    let (config, role, from_daemon) =
        ipc::attach().context("only `mersennary run` can start this command")?;
    log::set_max_level(config.log_level);
    BARS.set_draw_target(ProgressDrawTarget::hidden());
    std::panic::set_hook(Box::new(|panic| log::error!("{panic}")));
    if let Err(error) = run_role(config, role, from_daemon) {
        ipc::send(&ChildMessage::Failed(exit::failure(&error)));
    }
    // Skips the exit handlers, since a driver that has failed may hang in its handler.
    os::exit_now(0)
}

fn run_role(config: ChildConfig, role: Role, from_daemon: FromDaemon) -> Result<()> {
    let stop = signals::install_in_child(from_daemon)?;
    let (folder, mut settings) = (Path::new(&config.folder), config.settings);
    let Role::Worker { number, card } = role else {
        let survey = match opencl::list() {
            Ok(devices) => settings.engine.selection.survey(&devices),
            Err(error) => Survey { present: Vec::new(), chosen: Err(error.to_string()) },
        };
        ipc::send(&ChildMessage::Surveyed(survey));
        return Ok(());
    };
    let _worker_lock = WorkerLock::of_worker(folder);
    settings.engine.selection = settings.engine.selection.pinned_to(card.clone());
    watchdog::send_heartbeats();
    let engines = Watched::checked(settings.engine.clone())?;
    let throttle = watchdog::opening(|| Throttle::new(settings.limits, || card.clone()))?;
    let reporter = Reporter::start(card, throttle.clone());
    let engines = Throttled { engines, throttle, stop };

    let pool = settings.options.proof.pool.as_deref();
    let sources = Sources { worker: number, pool, smallest_first: config.smallest_first };
    let mut console = Console::new(settings.log_every, Some(reporter));
    let mut feed = ProgressFeed::start(folder, number);
    let on_event = &mut |event: WorkerEvent| {
        feed.handle(event);
        console.handle(event);
    };
    let worker = Worker::new(folder, &settings, &engines, stop, on_event);
    worker.run_queue(sources, config.exit_when_idle)?;
    if !stop.load(Relaxed) {
        ipc::send(&ChildMessage::Done);
    }
    Ok(())
}
