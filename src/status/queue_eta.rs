//! The lines that wait in a folder's work files, and the time that they will take (the ETA).

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::snapshot::{Row, Speed};
use crate::gimps::Work;
use crate::work::ValidTask;
use crate::worktodo::files::{self, WorkFileId};
use crate::worktodo::{EXPONENTS_CHECKED_AHEAD, Result, Watch, tasks_for};

/// Estimates the time for the queued lines. It rereads the work files only when they have changed.
pub(crate) struct QueueEstimator {
    folder: PathBuf,
    files: Vec<(WorkFileId, Watch)>,
    lines: Vec<EstimatedLine>,
}

struct EstimatedLine {
    file_id: WorkFileId,
    exponent: u32,
    is_ll: bool,
    /// `None` for a line after the first [`EXPONENTS_CHECKED_AHEAD`]. Such a line is not validated,
    /// and is estimated as a full primality test.
    checked: Option<Box<Checked>>,
}

struct Checked {
    work: String,
    iterations: u32,
    /// The name and the number of squarings of the P-1 that must run before the test, if any.
    owed: Option<(String, u32)>,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Forecast {
    /// The number of queued lines, not counting those that are running.
    pub(crate) length: usize,
    /// The time until all work is done, running tests included. `None` if no speed has been
    /// measured yet, or if there is a line that no worker would take.
    pub(crate) eta_seconds: Option<u64>,
    /// The queued lines, cut off after 1,000.
    pub(crate) lines: Vec<Queued>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Queued {
    pub(crate) work: String,
    pub(crate) exponent: u32,
    pub(crate) file: String,
    /// The line's own running time, not counting its wait in the queue.
    pub(crate) seconds: Option<u64>,
}

impl QueueEstimator {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), files: Vec::new(), lines: Vec::new() }
    }

    pub(crate) fn refresh(&mut self) -> Result<()> {
        let file_ids = WorkFileId::all(&self.folder)?;
        let is_as_it_was = self.files.iter().map(|(file_id, _)| file_id).eq(&file_ids)
            && !self.files.iter().any(|(_, file)| file.has_changed());
        if is_as_it_was {
            return Ok(());
        }
        let watch = |&file_id: &WorkFileId| (file_id, Watch::new(self.folder.join(file_id.work())));
        let files = file_ids.iter().map(watch).collect();
        let (mut lines, mut seen, hasher) = (Vec::new(), HashSet::new(), RandomState::new());
        for file_id in file_ids {
            let file = files::read(&self.folder.join(file_id.work()))?.unwrap_or_default();
            for line in
                file.assignments().filter(|l| seen.insert(hasher.hash_one((&l.task, &l.aid))))
            {
                let (exponent, is_ll) = (line.task.exponent, line.task.work == Work::Ll);
                let mut checked = None;
                if lines.len() < EXPONENTS_CHECKED_AHEAD {
                    let Ok((first, then)) = tasks_for(&line) else { continue };
                    let size =
                        |task: &ValidTask| (task.id().to_string(), task.expected_squarings());
                    let (work, iterations) = size(then.as_ref().unwrap_or(&first));
                    checked =
                        Some(Checked { work, iterations, owed: then.map(|_| size(&first)) }.into());
                }
                lines.push(EstimatedLine { file_id, exponent, is_ll, checked });
            }
        }
        (self.files, self.lines) = (files, lines);
        Ok(())
    }

    /// Estimates the times by simulating the queue: each worker runs the lines of its own work
    /// file, and each line of the shared file goes to the worker that is free first.
    pub(crate) fn forecast(&self, rows: &[Row], ll_once: bool) -> Forecast {
        let chains = |is_ll: bool| if is_ll && !ll_once { 2.0 } else { 1.0 };
        let any_speed = rows.iter().find_map(|row| row.speed);
        let mut running: Vec<_> = rows.iter().filter_map(|row| row.task.as_ref()).collect();
        let time_left =
            |row: &Row| row.task.as_ref().and_then(|task| task.eta_seconds).unwrap_or(0);
        let able = rows.iter().filter(|row| row.state.takes_work());
        let mut loads: Vec<_> = able.map(|row| (row, time_left(row) as f64)).collect();
        let (mut forecast, mut is_known) = (Forecast::default(), true);
        for EstimatedLine { file_id, exponent, is_ll, checked } in &self.lines {
            let work = checked.as_ref().map(|line| &line.work);
            if let Some(at) = running.iter().position(|task| Some(&task.work) == work) {
                running.swap_remove(at);
                continue;
            }
            let owed = checked.as_ref().and_then(|line| line.owed.as_ref());
            let owed = owed.filter(|(work, _)| running.iter().all(|task| task.work != *work));
            let iterations = checked.as_ref().map_or(*exponent, |line| line.iterations);
            let squarings = f64::from(iterations) * chains(*is_ll)
                + owed.map_or(0.0, |(_, squarings)| f64::from(*squarings));
            let may_take =
                |row: &Row| [WorkFileId::Shared, WorkFileId::Worker(row.worker)].contains(file_id);
            let takers = loads.iter_mut().filter(|(row, _)| may_take(row));
            let taker = takers.min_by(|a, b| a.1.total_cmp(&b.1));
            let seconds = taker.and_then(|(row, load)| {
                let speed = row.speed.or(any_speed)?;
                let seconds = squarings * iteration_time(*exponent, speed) / chains(speed.is_ll);
                *load += seconds;
                Some(seconds.ceil() as u64)
            });
            is_known &= seconds.is_some();
            forecast.length += 1;
            let line = |work| Queued { work, exponent: *exponent, file: file_id.work(), seconds };
            forecast.lines.extend(work.cloned().map(line));
        }
        let longest = loads.iter().map(|(_, load)| load.ceil() as u64).max().unwrap_or(0);
        Forecast { eta_seconds: is_known.then_some(longest), ..forecast }
    }
}

/// The seconds for one squaring at `exponent`, scaled from the measured `speed` as p log p.
fn iteration_time(exponent: u32, speed: Speed) -> f64 {
    let cost = |exponent: u32| f64::from(exponent) * f64::from(exponent).ln();
    speed.us_per_iteration / 1e6 * cost(exponent) / cost(speed.exponent)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::snapshot::{Running, WorkerStatus};

    fn estimator(shared: &str, of_worker_1: &str) -> QueueEstimator {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("worktodo.txt"), shared).unwrap();
        std::fs::write(folder.path().join("worktodo-1.txt"), of_worker_1).unwrap();
        let mut estimator = QueueEstimator::new(folder.path());
        estimator.refresh().map(|()| estimator).unwrap()
    }

    /// The estimated seconds for each line, with one worker that measured this speed at M1009.
    fn seconds(lines: &str, us_per_iteration: f64, is_ll: bool, ll_once: bool) -> Vec<u64> {
        let speed = Some(Speed { exponent: 1009, us_per_iteration, is_ll });
        let forecast = estimator(lines, "").forecast(&[Row { speed, ..Row::default() }], ll_once);
        forecast.lines.iter().map(|line| line.seconds.unwrap()).collect()
    }

    #[test]
    fn shared_lines_go_to_whichever_worker_is_free_first() {
        let estimator =
            estimator("PRP=2003\nPRP=1000\nTest=1009\nTest=1009\nPRP=1013\n", "PRP=1009\n");
        let speed = Some(Speed { exponent: 1009, us_per_iteration: 1e6, is_ll: false });
        let task =
            Running { work: "M2003 PRP".into(), eta_seconds: Some(1500), ..Running::default() };
        let mut rows = [
            Row { worker: 0, task: Some(task), speed, ..Row::default() },
            Row { worker: 1, ..Row::default() },
        ];
        let forecast = estimator.forecast(&rows, true);
        let seconds: Vec<_> = forecast.lines.iter().map(|line| line.seconds.unwrap()).collect();
        assert_eq!((seconds, forecast.eta_seconds), (vec![1009, 1007, 1018], Some(2518)));

        rows[1].state = WorkerStatus::SetAside;
        let Forecast { length, eta_seconds, .. } = estimator.forecast(&rows, true);
        assert_eq!((length, eta_seconds), (3, None));
    }

    #[test]
    fn lucas_lehmer_takes_twice_the_time_unless_it_is_computed_once() {
        let lines = "Test=1009\nPRP=1009\n";
        assert_eq!(seconds(lines, 1e6, false, false), [2014, 1009]);
        assert_eq!(seconds(lines, 2e6, true, false), [2014, 1009]);
        assert_eq!(seconds(lines, 1e6, true, true), [1007, 1009]);
    }

    #[test]
    fn a_line_takes_the_time_of_the_factoring_that_it_owes_too() {
        let lines = "Pminus1=1,2,1009,-1,900,0\nPRP=1009\nB1=900,B2=0;PRP=1,2,1009,-1,60,2,3,2\n";
        let [factoring, test, both] = seconds(lines, 1e6, false, false).try_into().unwrap();
        assert!(factoring > 1000 && both.abs_diff(factoring + test) <= 1, "{both}");
    }
}
