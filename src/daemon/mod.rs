//! The process behind `run`. It never calls a driver: it gives each card's work to child processes,
//! and watches over them.

mod card_slots;
pub(crate) mod child;
mod hook;
pub(crate) mod ipc;
pub(crate) mod lock;
mod process;
mod sensors;
mod supervisor;
pub(crate) mod watchdog;
mod worker_state;

use std::ffi::OsString;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_channel::{Receiver, bounded};
use rustix::process::Signal;

use self::card_slots::{CardSlot, CardSlots};
use self::hook::Hook;
use self::ipc::{ChildMessage, Failure, Role};
use self::lock::{DaemonLock, WorkerLock};
use self::process::{ChildEvent, Launcher};
use self::supervisor::{Clock, Supervisor, TICK};
pub(crate) use self::worker_state::Timeouts;
use self::worker_state::WorkerState;
use crate::opencl::{Selection, Survey};
use crate::status::publisher::{Publisher, SharedSnapshot};
use crate::status::snapshot::Running;
use crate::status::{http, metrics};
use crate::store::disk_retry;
use crate::worktodo::files::WorkFileId;
use crate::worktodo::{Error, Result};

const SURVEY_TRIES: u32 = 5;

/// Shows the user what the workers say.
pub(crate) trait Screen {
    /// A line for standard output.
    fn output(&mut self, line: &str);

    /// `None` once the worker has no test in hand.
    fn progress(&mut self, worker: u32, task: Option<&Running>);
}

pub(crate) struct Daemon<'a> {
    pub(crate) folder: &'a Path,
    /// A command line that needs no configuration file.
    pub(crate) arguments: Vec<OsString>,
    /// `None` if the work needs no device.
    pub(crate) selection: Option<Selection>,
    pub(crate) replace_missing: bool,
    pub(crate) workers_per_card: u32,
    pub(crate) timeouts: Timeouts,
    pub(crate) exit_when_idle: bool,
    pub(crate) ll_once: bool,
    pub(crate) metrics: Option<SocketAddr>,
    pub(crate) on_event: Option<String>,
    pub(crate) stop: &'a AtomicBool,
}

impl Daemon<'_> {
    /// Call this on the main thread. It returns once every worker has ended.
    pub(crate) fn run(&self, screen: &mut dyn Screen) -> Result<()> {
        let is_stopping = || self.stop.load(Relaxed);
        let daemon_lock =
            disk_retry::retry("the daemon", is_stopping, || DaemonLock::take(self.folder));
        let Some(_daemon_lock) = daemon_lock? else { return Ok(()) };
        WorkerLock::await_none(self.folder, is_stopping);
        let shared = SharedSnapshot::default();
        self.serve_metrics(&shared)?;

        let (sender, events) = bounded(256);
        let launcher = Launcher { arguments: self.arguments.clone(), events: sender };
        let slots = self.slots(&launcher, &events);
        if is_stopping() {
            return Ok(());
        }
        let hook = self.on_event.clone().map(|command| Hook::start(command, self.folder));
        let worker_states = self.worker_states(slots?, hook.as_ref());
        self.warn_of_unserved_files(&worker_states)?;
        let publisher = Publisher::start(self.folder, shared, self.metrics.is_some());
        let supervisor =
            Supervisor { daemon: self, worker_states, launcher, events, hook, publisher, screen };
        supervisor.run()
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

    fn slots(
        &self,
        launcher: &Launcher,
        events: &Receiver<(usize, ChildEvent)>,
    ) -> Result<Vec<CardSlot>> {
        let Some(selection) = &self.selection else { return Ok(vec![CardSlot::default()]) };
        let known = CardSlots::load(self.folder)?;
        let mut card_slots = known.clone();
        let slots =
            card_slots.assign(selection, self.survey(launcher, events)?, self.replace_missing)?;
        if card_slots != known {
            card_slots.store(self.folder);
        }
        Ok(slots)
    }

    /// A driver that crashes as it starts up may do better the next time.
    fn survey(
        &self,
        launcher: &Launcher,
        events: &Receiver<(usize, ChildEvent)>,
    ) -> Result<Survey> {
        let mut tries = 1;
        loop {
            match self.try_survey(launcher, events)? {
                Ok(survey) => return Ok(survey),
                Err(crash) if tries == SURVEY_TRIES || self.stop.load(Relaxed) => {
                    return Err(crash.into());
                }
                Err(crash) => log::warn!("{crash}; trying again"),
            }
            tries += 1;
        }
    }

    /// The inner error is for a process that ended without a word.
    fn try_survey(
        &self,
        launcher: &Launcher,
        events: &Receiver<(usize, ChildEvent)>,
    ) -> Result<std::result::Result<Survey, Failure>> {
        let failure = |cause| Failure::of_device(format!("cannot list the devices: {cause}"));
        let process =
            launcher.launch(0, Role::Survey).map_err(|error| failure(error.to_string()))?;
        let (mut clock, mut outcome) = (Clock::start(), None);
        let mut time_left = self.timeouts.for_listing_devices();
        while !time_left.is_zero() {
            match events.recv_timeout(TICK).map(|(_, events)| events) {
                Ok(ChildEvent::ChildMessage(ChildMessage::Log(level, text))) => {
                    supervisor::log(level, &text)
                }
                Ok(ChildEvent::ChildMessage(ChildMessage::Surveyed(survey))) => {
                    outcome = Some(Ok(survey))
                }
                Ok(ChildEvent::ChildMessage(ChildMessage::Failed(failure))) => {
                    outcome = Some(Err(failure))
                }
                Ok(ChildEvent::Exited) => {
                    let ending = process.reap();
                    return Ok(outcome.transpose()?.ok_or_else(|| failure(ending)));
                }
                _ if self.stop.load(Relaxed) => process.signal(Signal::KILL),
                _ => {}
            }
            time_left = time_left.saturating_sub(clock.lap());
        }
        process.signal(Signal::KILL);
        Err(failure("a driver hangs".into()).into())
    }

    /// The card at place n has the workers from n times `workers_per_card` on.
    fn worker_states(&self, slots: Vec<CardSlot>, hook: Option<&Hook>) -> Vec<WorkerState> {
        let mut worker_states = Vec::new();
        for CardSlot { place, card, is_missing } in slots {
            for worker in place * self.workers_per_card..(place + 1) * self.workers_per_card {
                let mut worker_state = WorkerState::new(worker, card.clone(), self.timeouts);
                if is_missing && let Some((event, hook)) = worker_state.mark_missing().zip(hook) {
                    hook.fire(event, &worker_state.row);
                } else if !is_missing && card.is_some() {
                    log::info!("{worker_state} takes {}", WorkFileId::Worker(worker).work());
                }
                worker_states.push(worker_state);
            }
        }
        worker_states
    }

    fn warn_of_unserved_files(&self, worker_states: &[WorkerState]) -> Result<()> {
        let is_one_card = worker_states
            .iter()
            .all(|worker_state| worker_state.row.worker < self.workers_per_card);
        for file_id in WorkFileId::all(self.folder)? {
            if let WorkFileId::Worker(number) = file_id
                && worker_states.iter().all(|worker_state| worker_state.row.worker != number)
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
