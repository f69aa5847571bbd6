//! The daemon's loop: hears the workers, keeps their time, and decides when all is over.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::Receiver;
use rustix::process::Signal;
use sd_notify::NotifyState;

use super::hook::{Hook, HookEvent};
use super::ipc::{ChildMessage, Failure};
use super::lock::host_name;
use super::process::{ChildEvent, Launcher};
use super::worker_state::WorkerState;
use super::{Daemon, Screen};
use crate::status::overview::LONGEST_GAP;
use crate::status::publisher::Publisher;
use crate::status::snapshot::{Snapshot, WorkerStatus, unix_time};
use crate::worktodo::Result;
use crate::worktodo::files::WorkFileId;

pub(super) const TICK: Duration = Duration::from_millis(100);
/// A worker gives up on its disk after 4 s, and the daemon must be gone within 5.
const TIME_TO_STOP: Duration = Duration::from_millis(4300);
const BUSY_GAP: Duration = Duration::from_secs(2);
/// With `--exit-when-idle`, how long idle workers wait for lines, results and locks that another
/// process holds. It may have been killed, and be on its way out.
const WAIT_FOR_STRANGERS: Duration = Duration::from_secs(5);

pub(super) struct Supervisor<'a> {
    pub(super) daemon: &'a Daemon<'a>,
    pub(super) worker_states: Vec<WorkerState>,
    pub(super) launcher: Launcher,
    pub(super) events: Receiver<(usize, ChildEvent)>,
    pub(super) hook: Option<Hook>,
    pub(super) publisher: Publisher,
    pub(super) screen: &'a mut dyn Screen,
}

/// Counts only the time for which the daemon was listening. After Ctrl-Z or a blocked terminal, the
/// workers must not seem to have been silent.
pub(super) struct Clock(Instant);

impl Clock {
    pub(super) fn start() -> Self {
        Self(Instant::now())
    }

    pub(super) fn lap(&mut self) -> Duration {
        std::mem::replace(&mut self.0, Instant::now()).elapsed().min(3 * TICK)
    }
}

impl Supervisor<'_> {
    pub(super) fn run(mut self) -> Result<()> {
        let started = unix_time(SystemTime::now());
        let about = Snapshot {
            pid: std::process::id(),
            host: host_name(),
            started,
            ll_once: self.daemon.ll_once,
            ..Snapshot::default()
        };
        notify(&[NotifyState::Ready]);
        self.supervise(&about);
        notify(&[NotifyState::Stopping]);
        self.stop_workers();
        self.publish(&Snapshot { has_ended: true, ..about });
        let outcome = self.outcome();
        self.publisher.finish();
        if let Some(hook) = self.hook {
            hook.finish(self.daemon.stop);
        }
        outcome
    }

    fn supervise(&mut self, about: &Snapshot) {
        let ping_every = sd_notify::watchdog_enabled().map(|limit| limit / 4);
        let (mut clock, mut pinged, mut published) =
            (Clock::start(), Instant::now(), Instant::now());
        let (mut idle_for, mut shown) = (Duration::ZERO, Vec::new());
        while !self.is_stopping() {
            let time = clock.lap();
            for tag in 0..self.worker_states.len() {
                let event = self.worker_states[tag].pass(time, &self.launcher, tag);
                self.fire(event, tag);
            }
            let states: Vec<_> =
                self.worker_states.iter().map(|worker_state| worker_state.row.state).collect();
            let is_out =
                |state: &WorkerStatus| !state.takes_work() || *state == WorkerStatus::Stopped;
            let is_quiet = states.iter().all(|state| is_out(state) || *state == WorkerStatus::Idle);
            idle_for = if is_quiet { idle_for + time } else { Duration::ZERO };
            if states.iter().all(is_out) {
                return;
            }
            if self.daemon.exit_when_idle && idle_for > WAIT_FOR_STRANGERS {
                let folder = self.daemon.folder.display();
                return log::warn!("exiting: another process holds all that is left in {folder}");
            }

            if states != shown
                || published.elapsed() >= if is_quiet { LONGEST_GAP } else { BUSY_GAP }
            {
                self.publish(about);
                published = Instant::now();
            }
            if states != shown {
                notify(&[NotifyState::Status(&summary(&states))]);
                shown = states;
            }
            if ping_every.is_some_and(|gap| pinged.elapsed() >= gap) {
                notify(&[NotifyState::Watchdog]);
                pinged = Instant::now();
            }
            self.listen(false);
        }
    }

    fn stop_workers(&mut self) {
        let start = Instant::now();
        self.worker_states.iter().for_each(|worker_state| worker_state.signal(Signal::TERM));
        let is_anyone_left =
            |worker_states: &[WorkerState]| worker_states.iter().any(WorkerState::is_alive);
        while is_anyone_left(&self.worker_states) && start.elapsed() < TIME_TO_STOP - TICK {
            self.listen(true);
        }
        for worker_state in self.worker_states.iter().filter(|worker_state| worker_state.is_alive())
        {
            worker_state.signal(Signal::KILL);
            log::warn!(
                "{worker_state} is ended without waiting longer; its last checkpoint stands"
            );
        }
        while is_anyone_left(&self.worker_states) && start.elapsed() < TIME_TO_STOP + 2 * TICK {
            self.listen(true);
        }
    }

    /// Takes in one piece of news, if it comes within a tick.
    fn listen(&mut self, is_ending: bool) {
        let Ok((tag, events)) = self.events.recv_timeout(TICK) else { return };
        let (is_alone, is_ending) =
            (self.worker_states.len() == 1, is_ending || self.is_stopping());
        let worker_state = &mut self.worker_states[tag];
        let worker = worker_state.row.worker;
        match &events {
            ChildEvent::ChildMessage(ChildMessage::Log(level, text)) if is_alone => {
                log(*level, text)
            }
            ChildEvent::ChildMessage(ChildMessage::Log(level, text)) => {
                log(*level, &format!("worker {worker}: {text}"))
            }
            ChildEvent::ChildMessage(ChildMessage::Output(line)) => self.screen.output(line),
            ChildEvent::ChildMessage(ChildMessage::Running(task)) => {
                self.screen.progress(worker, Some(task))
            }
            ChildEvent::ChildMessage(ChildMessage::RunEnded) | ChildEvent::Exited => {
                self.screen.progress(worker, None)
            }
            ChildEvent::ChildMessage(_) => {}
        }
        let event = match events {
            ChildEvent::ChildMessage(report) => worker_state.handle(report),
            ChildEvent::Exited => worker_state.exited(is_ending),
        };
        self.fire(event, tag);
    }

    /// A worker's failure is the daemon's if no other is left, or if lines are left for it.
    fn outcome(&self) -> Result<()> {
        let is_total = self.worker_states.iter().all(|worker_state| worker_state.failure.is_some());
        let counts = |worker_state: &&WorkerState| {
            is_total || WorkFileId::Worker(worker_state.row.worker).has_work(self.daemon.folder)
        };
        let failed = self
            .worker_states
            .iter()
            .filter(counts)
            .find_map(|worker_state| Some((worker_state, worker_state.failure.clone()?)));
        match failed.filter(|_| !self.is_stopping()) {
            Some((worker_state, failure)) => {
                Err(Failure { cause: format!("{worker_state} cannot go on: {failure}"), ..failure }
                    .into())
            }
            None => Ok(()),
        }
    }

    fn publish(&self, about: &Snapshot) {
        let workers =
            self.worker_states.iter().map(|worker_state| worker_state.row.clone()).collect();
        let updated = unix_time(SystemTime::now());
        self.publisher.publish(Snapshot { updated, workers, ..about.clone() });
    }

    fn fire(&self, event: Option<HookEvent>, tag: usize) {
        if let Some((hook, event)) = self.hook.as_ref().zip(event) {
            hook.fire(event, &self.worker_states[tag].row);
        }
    }

    fn is_stopping(&self) -> bool {
        self.daemon.stop.load(Relaxed)
    }
}

/// Passes on a child's log entry.
pub(super) fn log(level: usize, text: &str) {
    let level = log::Level::iter().find(|known| *known as usize == level);
    log::log!(level.unwrap_or(log::Level::Info), "{text}");
}

/// As in "3 working, 1 idle".
fn summary(states: &[WorkerStatus]) -> String {
    let count = |state| (states.iter().filter(|&&found| found == state).count(), state);
    let counts = WorkerStatus::ALL.map(count).into_iter().filter(|&(count, _)| count > 0);
    counts.map(|(count, state)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
}

/// Does nothing outside systemd.
fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        log::debug!("cannot notify the service manager: {error}");
    }
}
