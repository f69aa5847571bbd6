//! Decides when a worker's progress is written for AutoPrimeNet, and measures the speed for it.
//! Another thread writes the files, so that a slow disk never holds up the device.

use std::path::Path;
use std::time::Duration;

use super::events::WorkerEvent;
use crate::gimps::TaskId;
use crate::os::AwakeInstant;
use crate::store::DiskThread;
use crate::work::{Progress, Stage};
use crate::worktodo::{Position, ProgressFiles};

/// How often progress of any kind, that of a proof too, renews the time of AutoPrimeNet's log.
const TOUCH_EVERY: Duration = Duration::from_millis(500);
/// The time between a stage's first two writes. It doubles after each, up to [`LONGEST_GAP`].
const FIRST_GAP: Duration = Duration::from_secs(1);
/// AutoPrimeNet checks in once an hour, and reads the whole of `gpuowl.log` each time.
const LONGEST_GAP: Duration = Duration::from_secs(300);

pub(crate) struct ProgressFeed {
    files: DiskThread<ProgressFiles>,
    /// The times below count from this instant.
    clock: AwakeInstant,
    next_touch: Duration,
    next_write: Duration,
    /// The time and the iteration at which the stage began in this run, or last rolled back. The
    /// speed is the mean since then, and so includes the error checks and any idling for `--load`.
    began: (Duration, u32),
    /// `None` between runs.
    latest: Option<Position>,
}

impl ProgressFeed {
    pub(crate) fn start(folder: &Path, worker: u32) -> Self {
        let files = DiskThread::start(ProgressFiles::new(folder, worker), 4, Duration::MAX, |_| {});
        files.send(ProgressFiles::create_log);
        let (next_touch, next_write, began, latest) = Default::default();
        Self { files, clock: AwakeInstant::now(), next_touch, next_write, began, latest }
    }

    pub(crate) fn handle(&mut self, event: WorkerEvent) {
        match event {
            // The log must exist even if the device hangs before its first iteration.
            WorkerEvent::RunBegan(..) => drop(self.files.send(ProgressFiles::create_log)),
            WorkerEvent::Progress(task_id, progress) => {
                self.progress(task_id, progress, self.clock.elapsed())
            }
            WorkerEvent::RunEnded => {
                self.write();
                if self.latest.take().is_some() {
                    // Waits, so that no write follows the removal of a finished task's files.
                    let _ = self.files.send(ProgressFiles::touch_log).recv();
                }
            }
            _ => {}
        }
    }

    fn progress(&mut self, task_id: TaskId, progress: &Progress, now: Duration) {
        let &Progress { stage, iteration, full_total: total, .. } = progress;
        let is_free = !self.files.is_behind();
        if is_free && now >= self.next_touch {
            self.next_touch = now + TOUCH_EVERY;
            self.files.send(ProgressFiles::touch_log);
        }
        if !stage.has_checkpoints() {
            return;
        }
        let before = self.latest;
        let is_new =
            before.is_none_or(|before| before.stage != stage || before.iteration > iteration);
        if is_new {
            self.began = (now, iteration);
        }
        let (time, iterations) = (now - self.began.0, iteration - self.began.1);
        let us_per_iteration = match stage != Stage::Stage2 && iterations > 0 {
            true => Some(time.as_secs_f64() * 1e6 / f64::from(iterations)),
            false => before.and_then(|before| before.us_per_iteration),
        };
        self.latest = Some(Position { task_id, stage, iteration, total, us_per_iteration });
        if is_new || is_free && iterations > 0 && now >= self.next_write {
            self.next_write = now + LONGEST_GAP.min(FIRST_GAP + time);
            self.write();
        }
    }

    fn write(&self) {
        if let Some(position) = self.latest {
            self.files.send(move |files| files.write(position));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::path::PathBuf;
    use std::time::SystemTime;

    use super::*;
    use crate::gimps::{ErrorCounts, WorkType};

    /// A feed to AutoPrimeNet's GpuOwl mode, and the path of its log.
    fn feed_in(folder: &Path) -> (ProgressFeed, PathBuf) {
        fs::write(folder.join("prime.ini"), "gpuowl = True").unwrap();
        (ProgressFeed::start(folder, 0), folder.join("gpuowl.log"))
    }

    /// Reports from an engine whose squarings alone take 7 µs each, and waits for the files.
    fn report(feed: &mut ProgressFeed, stage: Stage, iteration: u32, millis: u64) {
        let progress = Progress {
            proof_power: None,
            stage,
            iteration,
            total: 9941,
            full_total: 9941,
            us_per_iteration: Some(7.0),
            checked: None,
            roundoff: 0.0,
            errors: ErrorCounts::default(),
        };
        let task_id = TaskId { exponent: 9941, work_type: WorkType::Prp };
        feed.progress(task_id, &progress, Duration::from_millis(millis));
        feed.files.send(|_| ()).recv().unwrap();
    }

    #[test]
    fn each_line_has_the_mean_speed_of_the_whole_run() {
        let speeds_after = |reports: &[(u32, u64)]| {
            let folder = tempfile::tempdir().unwrap();
            let (mut feed, path) = feed_in(folder.path());
            reports.iter().for_each(|&(k, millis)| report(&mut feed, Stage::Testing, k, millis));
            feed.handle(WorkerEvent::RunEnded);
            let log = fs::read_to_string(path).unwrap();
            let speed = |line: &str| line.strip_suffix(" us/it")?.rsplit(' ').next()?.parse().ok();
            Vec::<u32>::from_iter(log.lines().filter_map(speed))
        };
        assert_eq!(speeds_after(&[(1000, 500), (2000, 600)]), [100]);
        // A slow second stretch, and then a check that takes half a second.
        let uneven = [(1000, 500), (5000, 1500), (6000, 3500), (6000, 4000)];
        assert_eq!(speeds_after(&uneven), [250, 600, 700]);
    }

    #[test]
    fn work_on_a_proof_is_no_stall_and_no_step_back() {
        let folder = tempfile::tempdir().unwrap();
        let (mut feed, path) = feed_in(folder.path());
        report(&mut feed, Stage::Testing, 8941, 0);
        report(&mut feed, Stage::Testing, 9941, 9);
        let log = File::options().append(true).open(&path).unwrap();
        for (stage, millis) in [(Stage::BuildingProof, 1000), (Stage::VerifyingProof, 2000)] {
            log.set_modified(SystemTime::UNIX_EPOCH).unwrap();
            report(&mut feed, stage, 3, millis);
            assert!(log.metadata().unwrap().modified().unwrap() > SystemTime::UNIX_EPOCH);
        }
        feed.handle(WorkerEvent::RunEnded);
        assert!(fs::read_to_string(path).unwrap().ends_with(" 9941 OK 9941 9 us/it\n"));
    }
}
