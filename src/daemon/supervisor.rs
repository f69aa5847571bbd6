//! The daemon's main loop: handles the workers' messages and timers, notifies systemd, and decides
//! when to exit.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant, SystemTime};

use super::event_limiter::{Due, EventLimiter};
use super::hook::{Hook, HookEvent};
use super::ipc::{ChildMessage, Failure};
use super::lock::host_name;
use super::pause_watcher::PauseWatcher;
use super::process::{Launcher, Process};
use super::worker_state::WorkerState;
use super::{Daemon, Result, Screen};
use crate::os::{self, ServiceState};
use crate::status::publisher::Publisher;
use crate::status::snapshot::{LONGEST_GAP, Snapshot, WorkerStatus, unix_time};
use crate::work::Stop;
use crate::worktodo::files::WorkFileId;

pub(super) const TICK: Duration = Duration::from_millis(100);
/// The time between writes of the status file while any worker is busy.
const BUSY_GAP: Duration = Duration::from_secs(2);
/// With `--exit-when-idle`, how long the daemon waits when all the work that is left is locked by
/// another process. That process may have just been killed, and be about to release its locks.
const WAIT_FOR_OTHER_PROCESSES: Duration = Duration::from_secs(5);

pub(super) struct Supervisor<'a> {
    pub(super) daemon: &'a Daemon<'a>,
    pub(super) workers: Vec<WorkerState>,
    pub(super) launcher: Launcher<'a>,
    pub(super) pauses: PauseWatcher,
    pub(super) hook: Option<Hook>,
    pub(super) limiter: EventLimiter,
    pub(super) publisher: Publisher,
    pub(super) screen: Screen<'a>,
}

/// A stopwatch for the watchdog whose laps are capped at three [`TICK`]s. So workers do not seem
/// hung after the daemon itself was held up, by Ctrl-Z or a blocked terminal.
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
        let (config, options) = (&self.daemon.config, &self.daemon.config.settings.options);
        let pool = options.proof.pool.as_ref().and_then(|pool| std::path::absolute(pool).ok());
        let template = Snapshot {
            pid: std::process::id(),
            host: host_name(),
            started,
            ll_once: options.ll_once,
            smallest: config.smallest_first,
            pool: pool.map(|pool| pool.to_string_lossy().into_owned()),
            ..Snapshot::default()
        };
        os::notify_service_manager(ServiceState::Ready);
        self.supervise(&template);
        os::notify_service_manager(ServiceState::Stopping);
        self.stop_workers();
        self.fire_held(true);
        self.publish(&Snapshot { has_ended: true, ..template });
        let outcome = self.outcome();
        self.publisher.finish();
        if let Some(hook) = self.hook {
            hook.finish(self.daemon.stop);
        }
        outcome
    }

    fn supervise(&mut self, template: &Snapshot) {
        let ping_every = os::service_timeout().map(|limit| limit / 4);
        let (mut clock, mut pinged, mut published) =
            (Clock::start(), Instant::now(), Instant::now());
        let (mut idle_for, mut shown) = (Duration::ZERO, Vec::new());
        while !self.is_stopping() {
            let (time, pauses) = (clock.lap(), self.pauses.in_force());
            let mut has_new_pauses = false;
            for tag in 0..self.workers.len() {
                has_new_pauses |= self.workers[tag].obey(&pauses);
                let event = self.workers[tag].tick(time, &self.launcher, tag);
                self.fire(event, tag);
            }
            self.fire_held(false);
            let states: Vec<_> = self.workers.iter().map(|worker| worker.row.state).collect();
            let is_out =
                |state: &WorkerStatus| !state.takes_work() || *state == WorkerStatus::Stopped;
            let is_idle = |state: &WorkerStatus| is_out(state) || *state == WorkerStatus::Idle;
            let is_quiet =
                states.iter().all(|state| is_idle(state) || *state == WorkerStatus::Paused);
            // A paused worker may have work left, so it keeps `--exit-when-idle` from exiting.
            idle_for = if states.iter().all(is_idle) { idle_for + time } else { Duration::ZERO };
            if states.iter().all(is_out) {
                return;
            }
            if self.daemon.config.exit_when_idle && idle_for > WAIT_FOR_OTHER_PROCESSES {
                let folder = self.daemon.folder.display();
                return log::warn!("exiting: another process holds all that is left in {folder}");
            }

            if states != shown
                || has_new_pauses
                || published.elapsed() >= if is_quiet { LONGEST_GAP } else { BUSY_GAP }
            {
                self.publish(template);
                published = Instant::now();
            }
            if states != shown {
                os::notify_service_manager(ServiceState::Status(&summary(&states)));
                shown = states;
            }
            if ping_every.is_some_and(|gap| pinged.elapsed() >= gap) {
                os::notify_service_manager(ServiceState::Alive);
                pinged = Instant::now();
            }
            self.listen(false);
        }
    }

    fn stop_workers(&mut self) {
        let start = Instant::now();
        self.workers.iter_mut().filter_map(WorkerState::process).for_each(Process::ask_to_stop);
        let is_anyone_left = |workers: &[WorkerState]| workers.iter().any(WorkerState::is_alive);
        while is_anyone_left(&self.workers) && start.elapsed() < Stop::FOR_WORKERS {
            self.listen(true);
        }
        let late = self.workers.iter_mut().filter(|worker| worker.is_alive());
        late.for_each(WorkerState::kill_for_lateness);
        while is_anyone_left(&self.workers) && start.elapsed() < Stop::FOR_PROCESS {
            self.listen(true);
        }
    }

    /// Waits up to one [`TICK`] for a message from any worker, and handles it.
    fn listen(&mut self, is_ending: bool) {
        let Ok((tag, message)) = self.launcher.messages.recv_timeout(TICK) else { return };
        let (is_alone, is_ending) = (self.workers.len() == 1, is_ending || self.is_stopping());
        let number = self.workers[tag].row.worker;
        match &message {
            ChildMessage::Log(level, text) if is_alone => log::log!(*level, "{text}"),
            ChildMessage::Log(level, text) => log::log!(*level, "worker {number}: {text}"),
            other => (self.screen)(number, other),
        }
        let event = match message {
            ChildMessage::Exited => self.workers[tag].exited(is_ending),
            message => self.workers[tag].handle(message),
        };
        self.fire(event, tag);
    }

    /// The result of the whole `run`: an error if all workers have failed, or if a failed worker
    /// still has lines in its work file. A shutdown that the user asked for is never an error.
    fn outcome(&self) -> Result<()> {
        let all_failed = self.workers.iter().all(|worker| worker.failure.is_some());
        let counts = |worker: &&WorkerState| {
            all_failed || WorkFileId::Worker(worker.row.worker).has_work(self.daemon.folder)
        };
        let mut counted = self.workers.iter().filter(counts).filter(|_| !self.is_stopping());
        match counted.find_map(|worker| Some((worker, worker.failure.clone()?))) {
            Some((worker, failure)) => {
                let cause = format!("{worker} cannot go on: {failure}");
                Err(Failure { cause, ..failure }.into())
            }
            None => Ok(()),
        }
    }

    fn publish(&self, template: &Snapshot) {
        let workers = self.workers.iter().map(|worker| worker.row.clone()).collect();
        let updated = unix_time(SystemTime::now());
        self.publisher.publish(Snapshot { updated, workers, ..template.clone() });
    }

    fn fire(&mut self, event: Option<HookEvent>, tag: usize) {
        if let Some(due) = event.and_then(|event| self.limiter.admit(tag, event, Instant::now())) {
            self.run_hook(due);
        }
    }

    fn fire_held(&mut self, is_ending: bool) {
        let released = self.limiter.release(Instant::now(), is_ending);
        released.into_iter().for_each(|due| self.run_hook(due));
    }

    fn run_hook(&self, Due { worker, event, count }: Due) {
        if let Some(hook) = &self.hook {
            hook.fire(event, count, &self.workers[worker].row);
        }
    }

    fn is_stopping(&self) -> bool {
        self.daemon.stop.load(Relaxed)
    }
}

/// Counts the workers in each state, as in "3 working, 1 idle".
fn summary(states: &[WorkerStatus]) -> String {
    let count = |state| (states.iter().filter(|&&found| found == state).count(), state);
    let counts = WorkerStatus::ALL.map(count).into_iter().filter(|&(count, _)| count > 0);
    counts.map(|(count, state)| format!("{count} {state}")).collect::<Vec<_>>().join(", ")
}
