//! The daemon's view of one worker: its watchdog, its pause, and restart with backoff after a
//! crash or hang.

use std::time::Duration;

use super::hook::HookEvent;
use super::ipc::{ChildMessage, Failure, Role};
use super::process::{Launcher, Process};
use super::watchdog;
use crate::device::Card;
use crate::gimps::{TaskId, WorkType};
use crate::status::pauses::Pauses;
use crate::status::snapshot::{Gauges, Row, Running, Speed, WorkerStatus};
use crate::work::Stop;
use crate::worker::events::Inactivity;

/// After this many failures with no progress between them, a worker is *set aside*: it is still
/// restarted, but only after a long pause.
const MAX_STREAK: u32 = 5;
/// A worker that is set aside (see [`MAX_STREAK`]) first waits this many times `--restart-pause`.
const ASIDE_FACTOR: u32 = 300;
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 3600);
/// A worker that has trouble with its disk, and reports no progress for this long, is waiting for
/// that disk.
const BLOCKED_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    pub(crate) watchdog: Duration,
    pub(crate) first_pause: Duration,
}

pub(super) struct WorkerState {
    pub(super) row: Row,
    card: Option<Card>,
    timeouts: Timeouts,
    life: Life,
    /// The number of failures since the worker last made progress.
    streak: u32,
    has_said_queue_is_empty: bool,
    /// `Some` while the worker is set aside (see [`MAX_STREAK`]) or its card is missing.
    pub(super) failure: Option<Failure>,
}

enum Life {
    /// The worker has no process, and will be started after this much time, unless it is paused.
    Waiting(Duration),
    Alive(Alive),
    Ended,
}

struct Alive {
    process: Process,
    silence: Duration,
    since_progress: Duration,
    is_opening: bool,
    /// The time since the process was asked to exit for a pause, if it was.
    pausing_for: Option<Duration>,
    /// The task that the worker last reported on.
    task_id: Option<TaskId>,
    /// The state that the worker last reported. The status file shows `Stalled` instead while the
    /// worker's heartbeats are overdue.
    state: WorkerStatus,
    /// Why the process is about to exit, if that is known. `Ok` if its work is done.
    outcome: Option<Result<(), Failure>>,
}

impl WorkerState {
    pub(super) fn new(worker: u32, card: Option<Card>, timeouts: Timeouts) -> Self {
        let (uuid, pci) = card.clone().map(|card| (card.uuid, card.pci)).unwrap_or_default();
        let device = card.as_ref().map(|card| card.name.clone());
        Self {
            row: Row { worker, device, uuid, pci, ..Row::default() },
            card,
            timeouts,
            life: Life::Waiting(Duration::ZERO),
            streak: 0,
            has_said_queue_is_empty: false,
            failure: None,
        }
    }

    pub(super) fn is_alive(&self) -> bool {
        matches!(self.life, Life::Alive(_))
    }

    pub(super) fn mark_missing(&mut self) -> Option<HookEvent> {
        let card = self.card.as_ref()?;
        let cause = format!("{card} is missing; --replace-missing gives its place to a new card");
        let event = self.fail(Failure { cause, status: None, is_lasting: true });
        self.row.state = WorkerStatus::Missing;
        event
    }

    /// Begins, changes or ends the worker's pause, and returns whether it did. A paused worker has
    /// no process, since only an exit is sure to free all that a driver holds on the card.
    pub(super) fn obey(&mut self, pauses: &Pauses) -> bool {
        let pause = pauses.of(self.row.worker);
        let is_new = std::mem::replace(&mut self.row.pause, pause) != pause;
        match pause {
            Some(pause) if is_new => log::info!("{self} pauses {pause}"),
            None if is_new => log::info!("{self} resumes"),
            _ => {}
        }
        match &mut self.life {
            Life::Alive(alive) if pause.is_some() && alive.pausing_for.is_none() => {
                alive.process.ask_to_stop();
                alive.pausing_for = Some(Duration::ZERO);
            }
            Life::Waiting(_) if self.failure.is_none() => {
                self.row.state = pause.map_or(WorkerStatus::Restarting, |_| WorkerStatus::Paused)
            }
            _ => {}
        }
        is_new
    }

    /// Advances the worker's timers by `time`. Starts its process when the restart pause is over,
    /// and kills the process when it has sent no heartbeat within the watchdog's timeout.
    pub(super) fn tick(
        &mut self,
        time: Duration,
        launcher: &Launcher,
        tag: usize,
    ) -> Option<HookEvent> {
        match &mut self.life {
            Life::Waiting(left) if *left > time => *left -= time,
            Life::Waiting(_) if self.row.pause.is_some() => {}
            Life::Waiting(_) => return self.start(launcher, tag),
            Life::Alive(alive) => {
                if let Some(pausing_for) = &mut alive.pausing_for
                    && *pausing_for < Stop::FOR_WORKERS
                {
                    *pausing_for += time;
                    if *pausing_for >= Stop::FOR_WORKERS {
                        self.kill_for_lateness();
                        return None;
                    }
                }
                alive.silence += time;
                alive.since_progress += if alive.is_opening { Duration::ZERO } else { time };
                let limit = watchdog::allowed_silence(self.timeouts.watchdog, alive.is_opening);
                if alive.silence > limit.saturating_mul(2) && self.failure.is_none() {
                    // The kill below has had no effect: a process that is stuck in its driver
                    // cannot end.
                    let cause =
                        "its process is stuck beyond killing, so the machine needs a reboot";
                    return Some(self.set_aside(Failure::of_device(cause.into()), ""));
                } else if alive.silence > limit {
                    let cause = format!("it hung for {}", humantime::format_duration(limit));
                    alive.outcome.get_or_insert(Err(Failure::of_device(cause)));
                    alive.process.kill();
                } else if alive.silence > (limit / 4).max(Duration::from_millis(1500)) {
                    self.row.state = WorkerStatus::Stalled;
                }
            }
            Life::Ended => {}
        }
        None
    }

    pub(super) fn handle(&mut self, message: ChildMessage) -> Option<HookEvent> {
        let Life::Alive(alive) = &mut self.life else { return None };
        let (row, mut event) = (&mut self.row, None);
        match message {
            ChildMessage::Heartbeat => alive.silence = Duration::ZERO,
            ChildMessage::Opening(is_opening) => {
                (alive.is_opening, alive.silence) = (is_opening, Duration::ZERO)
            }
            ChildMessage::Running(task_id, task) => {
                alive.task_id = Some(task_id);
                // The steps of a proof and of stage 2 are not squarings, so they tell no speed.
                let is_squaring = matches!(&*task.stage, "testing" | "stage1");
                if let Some(us_per_iteration) = task.us_per_iteration.filter(|_| is_squaring) {
                    let is_ll = task_id.work_type == WorkType::Ll;
                    row.speed = Some(Speed { exponent: task.exponent, us_per_iteration, is_ll });
                }
                // A worker that waits for the disk starts its task over and over, and stays blocked.
                if task.stage != Running::STARTING || alive.state != WorkerStatus::Blocked {
                    (row.blocked_by, alive.state) = (None, WorkerStatus::Working);
                }
                if task.total > 0 {
                    alive.since_progress = Duration::ZERO;
                }
                row.task = Some(task);
                self.has_said_queue_is_empty = false;
            }
            ChildMessage::Inactive(Inactivity::Blocked) => {
                (row.task, alive.state) = (None, WorkerStatus::Blocked)
            }
            ChildMessage::Inactive(Inactivity::Idle) => {
                (row.task, row.blocked_by, alive.state) = (None, None, WorkerStatus::Idle);
                let is_news = !std::mem::replace(&mut self.has_said_queue_is_empty, true);
                event = is_news.then_some(HookEvent::QueueEmpty);
            }
            ChildMessage::Waiting(why) => {
                let goes_on = why.is_none() && row.task.is_some();
                alive.state = if goes_on { WorkerStatus::Working } else { WorkerStatus::Blocked };
                row.blocked_by = why;
            }
            ChildMessage::Skipped(lines) => row.skipped = lines,
            ChildMessage::Gauges(gauges) => {
                event = gauges.disk_trouble.clone().map(|cause| HookEvent::DiskRefused { cause });
                row.gauges = gauges;
            }
            ChildMessage::Incident(incident) => event = Some(HookEvent::Incident(incident)),
            ChildMessage::Checkpointed(time) => row.gauges.checkpointed = time,
            ChildMessage::Advanced => self.streak = 0,
            ChildMessage::Result(task_id, news) => {
                (row.results, self.streak, event) = (row.results + 1, 0, news);
                // P-1's result may come while the next task is running, and that task stays shown.
                row.task.take_if(|_| alive.task_id == Some(task_id));
            }
            ChildMessage::Done => alive.outcome = Some(Ok(())),
            ChildMessage::Failed(failure) => alive.outcome = Some(Err(failure)),
            ChildMessage::Log(..)
            | ChildMessage::Output(_)
            | ChildMessage::RunEnded
            | ChildMessage::Surveyed(_)
            | ChildMessage::Exited => {}
        }
        if alive.silence.is_zero() || row.state != WorkerStatus::Stalled && self.failure.is_none() {
            row.state = alive.state;
        }
        let is_held_up = alive.since_progress > BLOCKED_AFTER && !alive.is_opening;
        if row.state == WorkerStatus::Working && is_held_up && row.gauges.disk_trouble.is_some() {
            (row.state, row.blocked_by) = (WorkerStatus::Blocked, row.gauges.disk_trouble.clone());
        }
        event
    }

    /// Handles the exit of the worker's process. `is_expected` is true once the daemon is shutting
    /// down, and then a failure causes no restart.
    pub(super) fn exited(&mut self, is_expected: bool) -> Option<HookEvent> {
        let Life::Alive(alive) = std::mem::replace(&mut self.life, Life::Ended) else {
            return None;
        };
        let ending = alive.process.reap();
        (self.row.pid, self.row.state) = (None, WorkerStatus::Stopped);
        self.row.gauges =
            Gauges { checkpointed: self.row.gauges.checkpointed, ..Gauges::default() };
        match alive.outcome {
            Some(Err(failure)) if is_expected => log::warn!("{self} failed: {failure}"),
            Some(Err(failure)) => return self.fail(failure),
            None if !is_expected && alive.pausing_for.is_some() => {
                // The line is free for any worker that may take it, so it is queued again.
                (self.life, self.row.task) = (Life::Waiting(Duration::ZERO), None);
                (self.row.state, self.failure) = (WorkerStatus::Paused, None);
            }
            None if !is_expected => return self.fail(Failure::of_device(ending)),
            _ => {}
        }
        None
    }

    /// Kills a process that was asked to exit and has not done so in time.
    pub(super) fn kill_for_lateness(&mut self) {
        self.process().map(Process::kill);
        log::warn!("{self} is ended without waiting longer; its last checkpoint stands");
    }

    pub(super) fn process(&mut self) -> Option<&mut Process> {
        let Life::Alive(alive) = &mut self.life else { return None };
        Some(&mut alive.process)
    }

    fn start(&mut self, launcher: &Launcher, tag: usize) -> Option<HookEvent> {
        let role = Role::Worker { number: self.row.worker, card: self.card.clone() };
        match launcher.launch(tag, role) {
            Ok(process) => {
                let state = WorkerStatus::Starting;
                (self.row.pid, self.row.state, self.failure) = (Some(process.id()), state, None);
                self.life = Life::Alive(Alive {
                    process,
                    silence: Duration::ZERO,
                    since_progress: Duration::ZERO,
                    is_opening: false,
                    pausing_for: None,
                    task_id: None,
                    state,
                    outcome: None,
                });
                None
            }
            Err(error) => self.fail(Failure::of_device(format!("it cannot be started: {error}"))),
        }
    }

    /// Records a failure and schedules the restart. The pause doubles with each failure in a row.
    fn fail(&mut self, failure: Failure) -> Option<HookEvent> {
        self.streak =
            self.streak.saturating_add(1).max(if failure.is_lasting { MAX_STREAK } else { 0 });
        let (factor, doublings) = match self.streak.checked_sub(MAX_STREAK) {
            Some(beyond) => (ASIDE_FACTOR, beyond),
            None => (1, self.streak - 1),
        };
        let factor = factor.saturating_mul(2u32.saturating_pow(doublings));
        let pause = self.timeouts.first_pause.saturating_mul(factor).min(LONGEST_PAUSE);
        (self.life, self.row.task) = (Life::Waiting(pause), None);
        self.row.failures += 1;
        let pause = humantime::format_duration(pause);
        if self.streak < MAX_STREAK {
            log::warn!("{self} failed, and restarts from its checkpoint in {pause}: {failure}");
            (self.row.state, self.row.last_failure) =
                (WorkerStatus::Restarting, Some(failure.cause));
            return None;
        }
        let event = self.set_aside(failure, &format!(" for {pause}"));
        // Only the failure that first reaches `MAX_STREAK` is an event for `--on-event`.
        (self.streak == MAX_STREAK).then_some(event)
    }

    fn set_aside(&mut self, failure: Failure, how_long: &str) -> HookEvent {
        log::warn!("{self} is set aside{how_long}: {failure}");
        let cause = failure.cause.clone();
        (self.row.state, self.row.last_failure) = (WorkerStatus::SetAside, Some(cause.clone()));
        self.failure = Some(failure);
        HookEvent::CardFailed { cause }
    }
}

impl std::fmt::Display for WorkerState {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "worker {}", self.row.worker)?;
        self.card.as_ref().map_or(Ok(()), |card| write!(f, " on {card}"))
    }
}
