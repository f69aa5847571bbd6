//! What a worker reports to the daemon: its progress, its checkpoints and its card's sensors.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use super::hook::HookEvent;
use super::ipc::{self, ChildMessage};
use crate::device::Card;
use crate::device::sensors::Sensors;
use crate::gimps::TaskId;
use crate::os;
use crate::status::snapshot::{Gauges, Running, unix_time};
use crate::store::durable::UNFINISHED_SUFFIX;
use crate::store::{DiskTrouble, disk_retry};
use crate::work::{ON_INCIDENT, Progress, Stage};
use crate::worker::events::WorkerEvent;
use crate::worker::throttle::Throttle;

const PROGRESS_EVERY: Duration = Duration::from_millis(250);
const GAUGES_EVERY: Duration = Duration::from_secs(2);

/// Turns a worker's events into messages to the daemon.
pub(crate) struct Reporter {
    task: ShownTask,
    last_sent: Option<(Instant, Stage)>,
    /// Holds (the last iteration that passed a check, the error count when the task's current stage
    /// began). A later check that passes with no new error sends [`ChildMessage::Advanced`].
    baseline: Option<(u32, u32)>,
}

/// The exponent and checkpoint folder of the task that `status` shows for this worker. They stay
/// set after the task's run has ended.
#[derive(Clone, Default)]
struct ShownTask(Arc<Mutex<Option<(u32, PathBuf)>>>);

impl ShownTask {
    fn set(&self, task: Option<(u32, PathBuf)>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = task;
    }

    fn checkpointed(&self) -> Option<u64> {
        let (exponent, folder) = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()?;
        newest_checkpoint(exponent, &folder)
    }
}

impl Reporter {
    /// Starts the thread that sends [`Gauges`]. The worker reads the card's sensors because reading
    /// them calls the driver, which the daemon must never do.
    pub(crate) fn start(card: Option<Card>, throttle: Option<Throttle>) -> Self {
        disk_retry::ON_WAIT
            .get_or_init(|| |why| ipc::send(&ChildMessage::Waiting(why.map(String::from))));
        ON_INCIDENT.get_or_init(|| |incident| ipc::send(&ChildMessage::Incident(incident)));
        let task = ShownTask::default();
        let shown = task.clone();
        thread::spawn(move || {
            let mut sensors = card.as_ref().and_then(Sensors::of);
            loop {
                // The sensors are slow, so they are read first. Otherwise a newer checkpoint could
                // be written before `checkpointed` is sent.
                let card = sensors.as_mut().map(Sensors::read).unwrap_or_default();
                ipc::send(&ChildMessage::Gauges(Gauges {
                    checkpointed: shown.checkpointed(),
                    disk_trouble: DiskTrouble::oldest(),
                    host_memory_bytes: os::resident_bytes(),
                    throttle: throttle.as_ref().map(Throttle::throttling),
                    card,
                }));
                thread::sleep(GAUGES_EVERY);
            }
        });
        Self { task, last_sent: None, baseline: None }
    }

    pub(crate) fn handle(&mut self, event: WorkerEvent) {
        match event {
            WorkerEvent::RunBegan(task_id, folder) => {
                self.task.set(Some((task_id.exponent, folder.to_owned())));
                ipc::send(&ChildMessage::Checkpointed(self.task.checkpointed()));
                name_stage(task_id, Running::STARTING);
            }
            WorkerEvent::Progress(task_id, progress) => self.progress(task_id, progress),
            WorkerEvent::RunEnded => {
                (self.last_sent, self.baseline) = (None, None);
                ipc::send(&ChildMessage::Checkpointed(self.task.checkpointed()));
                ipc::send(&ChildMessage::RunEnded);
            }
            WorkerEvent::Interim(..) => {}
            WorkerEvent::Result(found) => {
                let result = serde_json::from_str(found.line()).unwrap_or_default();
                let event = match found.is_prime() {
                    true => Some(HookEvent::Prime { result }),
                    false => found.new_factors().first().map(|_| HookEvent::Factor { result }),
                };
                ipc::send(&ChildMessage::Result(found.task_id(), event));
            }
            WorkerEvent::Inactive(why) => {
                self.task.set(None);
                ipc::send(&ChildMessage::Checkpointed(None));
                ipc::send(&ChildMessage::Inactive(why));
            }
            WorkerEvent::AwaitingGcd(task_id) => name_stage(task_id, "gcd"),
            WorkerEvent::Skipped(lines) => ipc::send(&ChildMessage::Skipped(lines.to_vec())),
        }
    }

    fn progress(&mut self, task_id: TaskId, progress: &Progress) {
        let (checked, errors) = (progress.checked.map_or(0, |at| at.iteration), progress.errors);
        // A new stage counts its iterations from 0, so the last checked iteration is forgotten.
        self.baseline.take_if(|_| self.last_sent.is_some_and(|(_, stage)| stage != progress.stage));
        let (first_checked, first_errors) = self.baseline.get_or_insert((checked, errors.total()));
        if checked > *first_checked && errors.total() == *first_errors {
            *first_checked = checked;
            ipc::send(&ChildMessage::Advanced);
        }
        let is_fresh = |(at, stage): (Instant, Stage)| {
            at.elapsed() < PROGRESS_EVERY && stage == progress.stage
        };
        if !self.last_sent.is_some_and(is_fresh) {
            self.last_sent = Some((Instant::now(), progress.stage));
            ipc::send(&ChildMessage::Running(task_id, running(task_id, progress)));
        }
    }
}

/// Tells the daemon that the task is in a stage with no iteration count, such as "gcd".
fn name_stage(task_id: TaskId, stage: &str) {
    let (work, exponent, stage) = (task_id.to_string(), task_id.exponent, stage.into());
    let running = Running { work, exponent, stage, ..Running::default() };
    ipc::send(&ChildMessage::Running(task_id, running));
}

fn running(task_id: TaskId, progress: &Progress) -> Running {
    let progress = Progress { total: progress.full_total, ..*progress };
    let stage = serde_json::to_value(progress.stage).unwrap_or_default();
    Running {
        work: task_id.to_string(),
        exponent: task_id.exponent,
        stage: stage.as_str().unwrap_or_default().to_owned(),
        iteration: progress.iteration,
        total: progress.total,
        us_per_iteration: progress.us_per_iteration,
        eta_seconds: progress.seconds_left(),
        errors: progress.errors.total(),
        roundoff: progress.roundoff,
        proof_power: progress.proof_power,
    }
}

/// The Unix time of the newest saved state in `folder`. It comes from the files' modification times,
/// so that a write that failed does not count.
fn newest_checkpoint(exponent: u32, folder: &Path) -> Option<u64> {
    let is_checkpoint = |name: &str| {
        [format!("{exponent}-"), format!("unchecked-{exponent}.")]
            .iter()
            .any(|start| name.starts_with(start))
            && ![UNFINISHED_SUFFIX, ".bad"].iter().any(|end| name.ends_with(end))
    };
    let entries = fs::read_dir(folder).ok()?.flatten();
    let checkpoints = entries.filter(|entry| is_checkpoint(&entry.file_name().to_string_lossy()));
    checkpoints.filter_map(|entry| entry.metadata().ok()?.modified().ok()).max().map(unix_time)
}
