//! Decides when a worker's progress is written for AutoPrimeNet, and measures the speed for it.
//! Another thread writes the files, so that a slow disk never holds up the device.

use std::path::Path;
use std::time::{Duration, Instant};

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
    touched_at: Instant,
    /// `None` between runs.
    latest: Option<Position>,
    /// The time and the iteration of the last write, from which the next write's speed is measured.
    /// That speed thus includes the error checks, and any idling for `--load`.
    written: (AwakeInstant, u32),
    gap: Duration,
}

impl ProgressFeed {
    pub(crate) fn start(folder: &Path, worker: u32) -> Self {
        let files = DiskThread::start(ProgressFiles::new(folder, worker), 4, Duration::MAX, |_| {});
        files.send(ProgressFiles::create_log);
        let written = (AwakeInstant::now(), 0);
        Self { files, touched_at: Instant::now(), latest: None, written, gap: FIRST_GAP }
    }

    pub(crate) fn handle(&mut self, event: WorkerEvent) {
        match event {
            // The log must exist even if the device hangs before its first iteration.
            WorkerEvent::RunBegan(..) => drop(self.files.send(ProgressFiles::create_log)),
            WorkerEvent::Progress(task_id, progress) => self.progress(task_id, progress),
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

    fn progress(&mut self, task_id: TaskId, progress: &Progress) {
        let &Progress { stage, iteration, full_total: total, .. } = progress;
        let is_free = !self.files.is_behind();
        if is_free && self.touched_at.elapsed() >= TOUCH_EVERY {
            self.touched_at = Instant::now();
            self.files.send(ProgressFiles::touch_log);
        }
        if !stage.has_checkpoints() {
            return;
        }
        let before = self.latest;
        // A new stage, or a rollback, starts the measurement anew.
        let is_new =
            before.is_none_or(|before| before.stage != stage || before.iteration > iteration);
        let (since, from) = self.written;
        let is_due = !is_new && is_free && iteration > from && since.elapsed() >= self.gap;
        let us_per_iteration = match (stage, before.and_then(|before| before.us_per_iteration)) {
            (Stage::Stage2, of_stage1) => of_stage1,
            _ if is_due => Some(since.elapsed().as_secs_f64() * 1e6 / f64::from(iteration - from)),
            // Until the first measurement, the engine's own speed serves.
            _ if self.gap == FIRST_GAP => progress.us_per_iteration,
            (_, measured) => measured,
        };
        self.latest = Some(Position { task_id, stage, iteration, total, us_per_iteration });
        if is_new || is_due {
            self.gap = if is_new { FIRST_GAP } else { LONGEST_GAP.min(2 * self.gap) };
            self.written = (AwakeInstant::now(), iteration);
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
    use std::time::SystemTime;

    use super::*;
    use crate::gimps::{ErrorCounts, WorkType};

    #[test]
    fn work_on_a_proof_is_no_stall_and_no_step_back() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("prime.ini"), "gpuowl = True").unwrap();
        let (path, mut feed) =
            (folder.path().join("gpuowl.log"), ProgressFeed::start(folder.path(), 0));
        let report = |feed: &mut ProgressFeed, stage, iteration| {
            let progress = Progress {
                proof_power: None,
                stage,
                iteration,
                total: 1277,
                full_total: 1277,
                us_per_iteration: Some(7.0),
                checked: None,
                roundoff: 0.0,
                errors: ErrorCounts::default(),
            };
            feed.progress(TaskId { exponent: 1277, work_type: WorkType::Prp }, &progress);
            feed.files.send(|_| ()).recv().unwrap();
        };
        report(&mut feed, Stage::Testing, 1277);
        let log = File::options().append(true).open(&path).unwrap();
        for stage in [Stage::BuildingProof, Stage::VerifyingProof] {
            log.set_modified(SystemTime::UNIX_EPOCH).unwrap();
            feed.touched_at -= TOUCH_EVERY;
            report(&mut feed, stage, 3);
            assert!(log.metadata().unwrap().modified().unwrap() > SystemTime::UNIX_EPOCH);
        }
        feed.handle(WorkerEvent::RunEnded);
        assert!(fs::read_to_string(path).unwrap().ends_with(" 1277 OK 1277 7 us/it\n"));
    }
}
