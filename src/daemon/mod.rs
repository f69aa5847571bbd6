//! The daemon, which is the process behind `run`. It never calls a driver: it gives each card's
//! work to child processes, and supervises them.

mod card_slots;
mod event_limiter;
mod hook;
pub(crate) mod ipc;
pub(crate) mod lock;
mod pause_watcher;
mod process;
pub(crate) mod reporter;
mod supervisor;
pub(crate) mod watchdog;
mod worker_state;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, thread};

use self::card_slots::{CardSlot, CardSlots};
use self::event_limiter::EventLimiter;
use self::hook::Hook;
use self::ipc::{ChildConfig, ChildMessage, Failure, Role};
use self::lock::{DaemonLock, WorkerLock};
use self::pause_watcher::PauseWatcher;
use self::process::Launcher;
use self::supervisor::{Clock, Supervisor, TICK};
pub(crate) use self::worker_state::Timeouts;
use self::worker_state::WorkerState;
use crate::device::Survey;
use crate::engine::select::{EngineKind, EngineSettings};
use crate::os::permissions::GIVE_BACK;
use crate::status::pauses::Pauses;
use crate::status::publisher::{Publisher, SharedSnapshot};
use crate::status::{http, metrics};
use crate::store::disk_retry::{self, MaybeTransient};
use crate::worktodo;
use crate::worktodo::files::WorkFileId;

/// How many times to try listing the cards, since a driver that crashes on start may work on a
/// retry.
const SURVEY_TRIES: u32 = 5;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Folder(#[from] worktodo::Error),
    #[error("{} has a daemon already: {holder}", folder.display())]
    Occupied { folder: PathBuf, holder: String },
    #[error("this user may not write {}; give the work folder back with {GIVE_BACK}", .0.display())]
    Forbidden(PathBuf),
    #[error("cannot serve metrics at {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("the request is recorded, but {who} has not obeyed it within {after:?}")]
    Unanswered { who: String, after: Duration },
    #[error(transparent)]
    Child(#[from] Failure),
}

impl MaybeTransient for Error {
    fn is_transient(&self) -> bool {
        matches!(self, Self::Folder(error) if error.is_transient())
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// A callback that shows the user a worker's message. The `u32` is the worker's number.
type Screen<'a> = &'a mut dyn FnMut(u32, &ChildMessage);

pub(crate) struct Daemon<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) config: ChildConfig,
    pub(crate) replace_missing: bool,
    pub(crate) timeouts: Timeouts,
    pub(crate) metrics: Option<SocketAddr>,
    pub(crate) on_event: Option<String>,
    pub(crate) stop: &'a AtomicBool,
}

impl Daemon<'_> {
    /// Runs the daemon until every worker has ended. Call this on the main thread, as
    /// [`Launcher::launch`] requires.
    pub(crate) fn run(&self, screen: Screen) -> Result<()> {
        let is_stopping = || self.stop.load(Relaxed);
        let daemon_lock =
            disk_retry::retry("the daemon", is_stopping, || DaemonLock::take(self.folder));
        let Some(_daemon_lock) = daemon_lock? else { return Ok(()) };
        WorkerLock::await_none(self.folder, is_stopping);
        let shared = SharedSnapshot::default();
        self.serve_metrics(&shared)?;

        let launcher = Launcher::new(&self.config);
        let slots = self.slots(&launcher);
        if is_stopping() {
            return Ok(());
        }
        let hook = self.on_event.clone().map(|command| Hook::start(command, self.folder));
        let workers = self.workers(slots?, hook.as_ref());
        self.warn_of_unserved_files(&workers)?;
        let pauses = PauseWatcher::start(self.folder);
        warn_of_unknown_pauses(&pauses.in_force(), &workers);
        let publisher = Publisher::start(self.folder, shared, self.metrics.is_some());
        thread::scope(|scope| {
            let (_running, ended) = crossbeam_channel::bounded(0);
            scope.spawn(|| worktodo::forwarding::forward_until(self.folder, ended));
            let limiter = EventLimiter::default();
            Supervisor { daemon: self, workers, launcher, pauses, hook, limiter, publisher, screen }
                .run()
        })
    }

    fn serve_metrics(&self, shared: &SharedSnapshot) -> Result<()> {
        let Some(address) = self.metrics else { return Ok(()) };
        let listener =
            TcpListener::bind(address).map_err(|cause| Error::Listen { address, cause })?;
        log::info!("metrics are at http://{}/metrics", listener.local_addr().unwrap_or(address));
        let shared = shared.clone();
        http::serve(listener, move || {
            let (snapshot, queue) = &*shared.figures();
            metrics::page(snapshot, queue)
        });
        Ok(())
    }

    fn slots(&self, launcher: &Launcher) -> Result<Vec<CardSlot>> {
        let EngineSettings { kind, selection, .. } = &self.config.settings.engine;
        if *kind == EngineKind::Builtin && !selection.is_of_several() {
            return Ok(vec![CardSlot::default()]);
        }
        let stored = CardSlots::load(self.folder)?;
        let mut updated = stored.clone();
        let slots = updated.assign(selection, self.survey(launcher)?, self.replace_missing)?;
        if updated != stored {
            updated.store(self.folder);
        }
        Ok(slots)
    }

    /// Lists the cards in a child process, so that a driver's crash or hang cannot harm the daemon.
    fn survey(&self, launcher: &Launcher) -> Result<Survey, Failure> {
        let failure = |cause| Failure::of_device(format!("cannot list the devices: {cause}"));
        let mut tries = 0;
        'launch: loop {
            tries += 1;
            let mut process =
                launcher.launch(0, Role::Survey).map_err(|error| failure(error.to_string()))?;
            let (mut clock, mut outcome) = (Clock::start(), None);
            let mut time_left = self.timeouts.watchdog.saturating_mul(watchdog::STARTING_FACTOR);
            while !time_left.is_zero() {
                match launcher.messages.recv_timeout(TICK).map(|(_, message)| message) {
                    Ok(ChildMessage::Log(level, text)) => log::log!(level, "{text}"),
                    Ok(ChildMessage::Surveyed(survey)) => outcome = Some(Ok(survey)),
                    Ok(ChildMessage::Failed(failure)) => outcome = Some(Err(failure)),
                    Ok(ChildMessage::Exited) => {
                        let crash = failure(process.reap());
                        if outcome.is_some() || tries == SURVEY_TRIES || self.stop.load(Relaxed) {
                            return outcome.unwrap_or(Err(crash));
                        }
                        log::warn!("{crash}; trying again");
                        continue 'launch;
                    }
                    _ if self.stop.load(Relaxed) => process.kill(),
                    _ => {}
                }
                time_left = time_left.saturating_sub(clock.lap());
            }
            process.kill();
            return Err(failure("a driver hangs".into()));
        }
    }

    /// Creates the workers. With w workers a card, the card in place n gets the worker numbers from
    /// n * w to n * w + w - 1.
    fn workers(&self, slots: Vec<CardSlot>, hook: Option<&Hook>) -> Vec<WorkerState> {
        let (mut workers, per_card) = (Vec::new(), self.config.settings.engine.workers);
        for CardSlot { place, card, is_missing } in slots {
            for number in place * per_card..(place + 1) * per_card {
                let mut worker = WorkerState::new(number, card.clone(), self.timeouts);
                if is_missing && let Some((event, hook)) = worker.mark_missing().zip(hook) {
                    hook.fire(event, None, &worker.row);
                } else if !is_missing && card.is_some() {
                    log::info!("{worker} takes {}", WorkFileId::Worker(number).work());
                }
                workers.push(worker);
            }
        }
        workers
    }

    fn warn_of_unserved_files(&self, workers: &[WorkerState]) -> Result<()> {
        let numbers = Vec::from_iter(workers.iter().map(|worker| worker.row.worker));
        let is_one_card = numbers.iter().all(|&n| n < self.config.settings.engine.workers);
        for file_id in WorkFileId::all(self.folder)? {
            if let WorkFileId::Worker(number) = file_id
                && !numbers.contains(&number)
                && file_id.has_work(self.folder)
            {
                let (file, needed) = (file_id.work(), u64::from(number) + 1);
                if is_one_card {
                    log::warn!("{file} has work, which only --workers {needed} would take");
                } else {
                    log::warn!("{file} has work, but no card has worker {number}");
                }
            }
        }
        Ok(())
    }
}

fn warn_of_unknown_pauses(pauses: &Pauses, workers: &[WorkerState]) {
    for (number, pause) in &pauses.workers {
        if pause.is_some() && workers.iter().all(|worker| worker.row.worker != *number) {
            log::warn!("worker {number} was paused, but this daemon has no such worker");
        }
    }
}
