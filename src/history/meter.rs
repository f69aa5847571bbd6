//! Measures one run of a task from its progress reports, and adds it to the task's `.mersennary.usage`.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, SystemTime};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::usage::{CardUsage, Setup, Usage};
use crate::device::sensors::Sensors;
use crate::engine::EngineFactory;
use crate::gimps::WorkType;
use crate::os::AwakeInstant;
use crate::store::TaskLock;
use crate::work::{Progress, Stage};

const READ_POWER_EVERY: Duration = Duration::from_secs(2);
/// The figures are saved after an error, and otherwise at gaps that double up to this. A kill loses
/// at most one gap.
const LONGEST_SAVE_GAP: Duration = Duration::from_secs(60);

/// Saves its last figures when it is dropped. Until then, a thread reads the card's power and
/// saves, so that neither a slow sensor nor a slow disk holds up the device.
pub(crate) struct Meter<'a> {
    task_lock: &'a TaskLock,
    engines: &'a dyn EngineFactory,
    setup: Setup,
    /// `None` until the first report, since only then is the card known.
    started: Option<Started>,
}

struct Started {
    shared: Arc<Shared>,
    /// Asks the thread to save. Dropping it ends the thread.
    save_soon: Sender<()>,
    last: Report,
}

struct Report {
    progress: Progress,
    at: AwakeInstant,
    idle_time: Duration,
}

struct Shared {
    run: Mutex<Run>,
    /// `None` after the last save, when the task's folder may no longer be ours.
    file: Mutex<Option<UsageFile>>,
}

struct Run {
    /// All but `seconds` and `joules`, which [`Self::so_far`] fills in.
    used: CardUsage,
    start: AwakeInstant,
    watts_sum: f64,
    watts_count: u32,
}

struct UsageFile {
    path: PathBuf,
    first_iteration: u32,
    /// What earlier runs have used. `None` until the file has been read.
    earlier: Option<Usage>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(
        task_lock: &'a TaskLock,
        engines: &'a dyn EngineFactory,
        setup: Setup,
    ) -> Self {
        let ll_once = setup.ll_once && task_lock.task_id().work_type == WorkType::Ll;
        Self { task_lock, engines, setup: Setup { ll_once, ..setup }, started: None }
    }

    pub(crate) fn observe(&mut self, progress: &Progress) {
        let (at, idle_time) = (AwakeInstant::now(), self.engines.idle_time());
        let report = Report { progress: *progress, at, idle_time };
        let Some(Started { shared, save_soon, last }) = &mut self.started else {
            self.started = Some(self.start(report));
            return;
        };
        let before = std::mem::replace(last, report);
        // Each stage counts its iterations and its errors anew.
        if before.progress.stage != progress.stage {
            return;
        }
        let used = &mut locked(&shared.run).used;
        if matches!(progress.stage, Stage::Testing | Stage::Stage1) {
            used.iterations +=
                u64::from(progress.iteration.saturating_sub(before.progress.iteration));
            used.iteration_seconds += before.at.elapsed().as_secs_f64();
            used.idle_seconds += idle_time.saturating_sub(before.idle_time).as_secs_f64();
        }
        // An error that turns out to repeat is the transform's fault, and is taken off again.
        let of_card = |at: &Progress| at.errors.total().saturating_sub(at.errors.repeated);
        if of_card(progress) != of_card(&before.progress) {
            let with_all = used.errors.saturating_add(of_card(progress));
            used.errors = with_all.saturating_sub(of_card(&before.progress));
            let _ = save_soon.try_send(());
        }
    }

    fn start(&self, first: Report) -> Started {
        let began = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let (card, setup) = (self.engines.last_card(), self.setup);
        let used = CardUsage { card, setup, began, ..CardUsage::default() };
        let run = Run { used, start: first.at, watts_sum: 0.0, watts_count: 0 };
        let (path, first_iteration) = (self.task_lock.usage_path(), first.progress.iteration);
        let file = Some(UsageFile { path, first_iteration, earlier: None });
        let shared = Arc::new(Shared { run: run.into(), file: file.into() });
        let ((save_soon, requests), for_thread) = (crossbeam_channel::bounded(1), shared.clone());
        thread::spawn(move || for_thread.read_power_and_save(&requests));
        Started { shared, save_soon, last: first }
    }
}

impl Drop for Meter<'_> {
    /// The thread is not joined, since it may be stuck in the driver of a sensor.
    fn drop(&mut self) {
        let Some(Started { shared, .. }) = self.started.take() else { return };
        let run = locked(&shared.run).so_far();
        // A result may be waiting, so a failed save is retried only once, and with no pause.
        if let Some(mut file) = locked(&shared.file).take()
            && let Err(error) = file.save(run.clone()).or_else(|_| file.save(run))
        {
            let task_id = self.task_lock.task_id();
            log::warn!("{task_id}: `history` will lack some of this run's time: {error}");
        }
    }
}

impl Shared {
    fn read_power_and_save(&self, requests: &Receiver<()>) {
        let card = locked(&self.run).used.card.clone();
        let mut sensors = card.as_ref().and_then(Sensors::of);
        let (mut saved_at, mut gap) = (AwakeInstant::now(), READ_POWER_EVERY / 2);
        loop {
            if let Some(watts) = sensors.as_mut().and_then(|sensors| sensors.read().power_watts) {
                let run = &mut *locked(&self.run);
                (run.watts_sum, run.watts_count) = (run.watts_sum + watts, run.watts_count + 1);
            }
            // The wait is of random length, or the readings could keep step with a throttle's rests.
            match requests.recv_timeout(gap.min(READ_POWER_EVERY.mul_f64(0.5 + fastrand::f64()))) {
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) if saved_at.elapsed() < gap => continue,
                _ => (saved_at, gap) = (AwakeInstant::now(), LONGEST_SAVE_GAP.min(2 * gap)),
            }
            let run = locked(&self.run).so_far();
            // An error is ignored here: the next save has the same figures and more.
            let _ = locked(&self.file).as_mut().map(|file| file.save(run));
        }
    }
}

impl Run {
    /// The energy is the mean power times the time, shared evenly among the card's workers.
    fn so_far(&self) -> CardUsage {
        let seconds = self.start.elapsed().as_secs_f64();
        let watts = (self.watts_count > 0).then(|| self.watts_sum / f64::from(self.watts_count));
        let joules = watts.map(|watts| watts * seconds / f64::from(self.used.setup.workers));
        CardUsage { seconds, joules, ..self.used.clone() }
    }
}

impl UsageFile {
    fn save(&mut self, run: CardUsage) -> io::Result<()> {
        let mut usage = match &self.earlier {
            Some(earlier) => earlier.clone(),
            None => {
                let fresh = Usage { iterations_before: self.first_iteration.into(), cards: vec![] };
                self.earlier.insert(Usage::load(&self.path)?.unwrap_or(fresh)).clone()
            }
        };
        usage.add(run);
        usage.save(&self.path)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
