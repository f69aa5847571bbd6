//! The lines that wait in a folder's work files, and the time that they will take (the ETA).

use std::path::Path;

use serde::Serialize;

use super::line_state::{Judge, LineState, Standing, running, serves};
use super::pauses::Pauses;
use super::position::Position;
use super::queue_lines::{Line, QueueLines, Unlisted};
use super::schedule::{Schedule, Taken, whole_seconds};
use super::snapshot::{Row, Snapshot};
use crate::gimps::Work;
use crate::worktodo::files::WorkFileId;
use crate::worktodo::{EXPONENTS_CHECKED_AHEAD, Order, Result};

/// Estimates the time for the queued lines. It rereads the work files only when they have changed.
pub(crate) struct QueueEstimator(QueueLines);

#[derive(Clone, Default, Serialize)]
pub(crate) struct Forecast {
    /// The number of waiting lines.
    pub(crate) length: usize,
    /// The time until all work is done, running tests included. `None` if no speed is known yet, or
    /// if a waiting line has no worker.
    pub(crate) eta_seconds: Option<u64>,
    /// The waiting lines, in the order in which they will start.
    pub(crate) lines: Vec<Queued>,
    pub(crate) skipped_length: usize,
    pub(crate) skipped: Vec<Queued>,
    pub(crate) pool_length: usize,
    /// The error for each file of lines that could not be read.
    pub(crate) unreadable: Vec<String>,
    /// The lines that neither wait nor are skipped.
    #[serde(skip)]
    others: Vec<Queued>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Queued {
    /// `None` for a line that does not parse.
    pub(crate) work: Option<String>,
    pub(crate) exponent: Option<u32>,
    pub(crate) file: String,
    /// The running time that the line has left, not counting its wait in the queue.
    pub(crate) seconds: Option<u64>,
    pub(crate) line_number: usize,
    pub(crate) state: LineState,
    pub(crate) reason: Option<String>,
    /// The worker that runs the line, or is expected to.
    pub(crate) worker: Option<u32>,
    pub(crate) progress: Option<Position>,
    /// The time until the line is done, its wait included.
    pub(crate) eta_seconds: Option<u64>,
    /// Left out of `status`, since it holds the assignment id.
    #[serde(skip)]
    pub(crate) text: String,
    #[serde(skip)]
    pub(crate) file_id: WorkFileId,
}

impl QueueEstimator {
    /// Lists up to 1,000 waiting lines and 1,000 skipped ones. Later lines are counted, and
    /// estimated as full primality tests.
    pub(crate) fn new(folder: &Path) -> Self {
        Self(QueueLines::new(folder, EXPONENTS_CHECKED_AHEAD))
    }

    pub(crate) fn of_every_line(folder: &Path) -> Self {
        Self(QueueLines::new(folder, usize::MAX))
    }

    pub(crate) fn refresh(&mut self, pool: Option<&Path>) -> Result<()> {
        self.0.refresh(pool)
    }

    /// Each worker runs the lines of its own work file, and each line of the shared file goes to
    /// the worker that is free first.
    pub(crate) fn forecast(&self, snapshot: &Snapshot) -> Forecast {
        let QueueLines { folder, files, listed, unlisted, .. } = &self.0;
        let order = Order::read(folder, snapshot.smallest);
        let mut judge = Judge::new(folder, snapshot);
        let mut lines = Vec::from_iter(listed.iter().enumerate());
        lines.sort_by_key(|&(index, line)| {
            let (tasks, file) = (line.tasks.as_ref().ok(), &files[line.file].0);
            let is_running = tasks.is_some_and(|it| judge.find_runner(file, it).is_some());
            (
                !is_running,
                file.is_in_pool(),
                tasks.map(|it| order.rank(it.own.task.id(), file.file_id, index)),
            )
        });
        let mut judged = Vec::from_iter(lines.into_iter().map(|(_, line)| {
            let tasks = line.tasks.as_ref().ok();
            (line, tasks.map(|tasks| judge.judge(&files[line.file].0, tasks)))
        }));
        judged.sort_by_key(|(line, standing)| match standing {
            Some(it) if it.state != LineState::Skipped => (it.state, 0, 0),
            _ => (LineState::Skipped, line.file, line.entry.number),
        });

        let assumed = self.assumed_workers();
        let rows = if snapshot.workers.is_empty() { &assumed } else { &snapshot.workers };
        let recorded = judged.iter().find_map(|(_, standing)| standing.as_ref()?.speed);
        // The rows have pauses only while a daemon runs, but the next daemon obeys them too.
        let pauses = Pauses::load(folder).unwrap_or_default();
        let mut schedule =
            Schedule::new(rows, &judge.unmatched, &pauses, recorded, snapshot.ll_once);
        let mut forecast = Forecast {
            skipped_length: self.0.unlisted_invalid,
            unreadable: self.0.unreadable.clone(),
            ..Forecast::default()
        };
        let mut is_known = forecast.unreadable.is_empty();
        for (line, standing) in judged {
            let queued = self.queued(line, standing, &mut schedule);
            let has_worker = queued.state == LineState::Running && queued.worker.is_some();
            is_known &=
                queued.seconds.is_some() || queued.state != LineState::Waiting && !has_worker;
            forecast.add(queued, self.0.limit);
        }
        for &Unlisted { file, exponent, is_ll } in unlisted {
            let (file, squarings) = (&files[file].0, f64::from(exponent) * schedule.chains(is_ll));
            if file.is_in_pool() {
                forecast.pool_length += 1;
                continue;
            }
            let taken = schedule.take(|row| serves(row, file.file_id), exponent, squarings, None);
            is_known &= taken.is_some_and(|taken| taken.seconds.is_some());
            forecast.length += 1;
        }
        Forecast { eta_seconds: whole_seconds(schedule.end).filter(|_| is_known), ..forecast }
    }

    /// The workers of a folder in which no daemon has run: worker 0, and one for each work file.
    fn assumed_workers(&self) -> Vec<Row> {
        let mut numbers = Vec::from_iter(self.0.files.iter().map(|(file, _)| match file.file_id {
            WorkFileId::Worker(number) => number,
            WorkFileId::Shared => 0,
        }));
        numbers.sort_unstable();
        numbers.dedup();
        numbers.into_iter().map(|worker| Row { worker, ..Row::default() }).collect()
    }

    /// Describes a line, and gives it to a worker if it is running or waiting.
    fn queued(&self, line: &Line, standing: Option<Standing>, schedule: &mut Schedule) -> Queued {
        let (file, entry) = (&self.0.files[line.file].0, &line.entry);
        let mut queued = Queued {
            work: entry.assignment.as_ref().ok().map(|line| line.task.id().to_string()),
            exponent: entry.exponent(),
            file: file.name.clone(),
            seconds: None,
            line_number: entry.number,
            state: LineState::Skipped,
            reason: line.tasks.as_ref().err().cloned(),
            worker: match file.file_id {
                WorkFileId::Worker(number) => Some(number),
                WorkFileId::Shared => None,
            },
            progress: None,
            eta_seconds: None,
            text: entry.line.text.clone(),
            file_id: file.file_id,
        };
        let (Ok(tasks), Some(standing)) = (&line.tasks, standing) else { return queued };
        let Standing { state, reason, runner, refusers, position, left: [owed, own], .. } =
            standing;
        (queued.state, queued.reason, queued.progress) = (state, reason, position);
        let task = &tasks.own.task;
        let squarings = owed + own * schedule.chains(task.work == Work::Ll);
        let taken = match (state, runner) {
            (LineState::Running, Some(runner)) => {
                // In the last stage of a line, the worker's own figure is the better one.
                let last = running(runner).filter(|it| Some(&it.work) == queued.work.as_ref());
                let reported = last.filter(|it| it.stage != "stage1").and_then(|it| it.eta_seconds);
                schedule.take(|row| row.worker == runner.worker, task.exponent, squarings, reported)
            }
            (LineState::Waiting, _) => {
                let may_take =
                    |row: &Row| serves(row, file.file_id) && !refusers.contains(&row.worker);
                let taken = schedule.take(may_take, task.exponent, squarings, None);
                queued.reason = taken.is_none().then(|| "no worker is there to take it".into());
                taken
            }
            (LineState::Running, None) => return Queued { worker: None, ..queued },
            _ => None,
        };
        let Some(Taken { worker, seconds, eta_seconds }) = taken else { return queued };
        Queued { worker: Some(worker), seconds, eta_seconds, ..queued }
    }
}

impl Forecast {
    /// The listed lines, sorted by their state.
    pub(crate) fn all_lines(&self) -> Vec<&Queued> {
        let mut lines = Vec::from_iter(self.others.iter().chain(&self.lines).chain(&self.skipped));
        lines.sort_by_key(|line| line.state);
        lines
    }

    /// Counts the line, and lists it unless its list has `limit` lines.
    fn add(&mut self, line: Queued, limit: usize) {
        self.length += usize::from(line.state == LineState::Waiting);
        self.skipped_length += usize::from(line.state == LineState::Skipped);
        self.pool_length += usize::from(line.state == LineState::InPool);
        let list = match line.state {
            LineState::Waiting => &mut self.lines,
            LineState::Skipped => &mut self.skipped,
            _ => &mut self.others,
        };
        list.extend((list.len() < limit).then_some(line));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::snapshot::{Running, Speed, WorkerStatus};

    fn estimator(shared: &str, of_worker_1: &str) -> QueueEstimator {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("worktodo.txt"), shared).unwrap();
        std::fs::write(folder.path().join("worktodo-1.txt"), of_worker_1).unwrap();
        let mut estimator = QueueEstimator::new(folder.path());
        estimator.refresh(None).map(|()| estimator).unwrap()
    }

    /// The estimated seconds for each line, with one worker that measured this speed at M1009.
    fn seconds(lines: &str, us_per_iteration: f64, is_ll: bool, ll_once: bool) -> Vec<u64> {
        let speed = Some(Speed { exponent: 1009, us_per_iteration, is_ll });
        let workers = vec![Row { speed, ..Row::default() }];
        let snapshot = Snapshot { workers, ll_once, ..Snapshot::default() };
        let forecast = estimator(lines, "").forecast(&snapshot);
        forecast.lines.iter().map(|line| line.seconds.unwrap()).collect()
    }

    #[test]
    fn shared_lines_go_to_whichever_worker_is_free_first() {
        let estimator =
            estimator("PRP=2003\nPRP=1000\nTest=1009\nTest=1009\nPRP=1013\n", "PRP=1009\n");
        let speed = Some(Speed { exponent: 1009, us_per_iteration: 1e6, is_ll: false });
        let task =
            Running { work: "M2003 PRP".into(), eta_seconds: Some(1500), ..Running::default() };
        let workers = vec![
            Row { worker: 0, pid: Some(7), task: Some(task), speed, ..Row::default() },
            Row { worker: 1, ..Row::default() },
        ];
        let mut snapshot = Snapshot { workers, ll_once: true, ..Snapshot::default() };
        let forecast = estimator.forecast(&snapshot);
        let places =
            forecast.lines.iter().map(|line| (line.worker.unwrap(), line.eta_seconds.unwrap()));
        assert_eq!(Vec::from_iter(places), [(1, 1009), (1, 2016), (0, 2518)]);
        let seconds: Vec<_> = forecast.lines.iter().map(|line| line.seconds.unwrap()).collect();
        assert_eq!((seconds, forecast.eta_seconds), (vec![1009, 1007, 1018], Some(2518)));

        snapshot.workers[1].state = WorkerStatus::SetAside;
        let Forecast { length, eta_seconds, .. } = estimator.forecast(&snapshot);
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
    fn factoring_lines_share_an_estimate_only_if_they_are_alike() {
        let lines = [
            "Pfactor=1,2,136279841,-1,77,1",
            "Pfactor=1,2,136279841,-1,77,9",
            "Pfactor=1,2,82589933,-1,77,1",
        ];
        let alone = lines.map(|line| seconds(&format!("{line}\n"), 1.0, false, false)[0]);
        assert_eq!(seconds(&(lines.join("\n") + "\n"), 1.0, false, false), alone);
    }

    #[test]
    fn a_line_takes_the_time_of_the_factoring_that_it_owes_too() {
        let lines = "Pminus1=1,2,1009,-1,900,0\nPRP=1009\nB1=900,B2=0;PRP=1,2,1009,-1,60,2,3,2\n";
        let [factoring, test, both] = seconds(lines, 1e6, false, false).try_into().unwrap();
        assert!(factoring > 1000 && both.abs_diff(factoring + test) <= 1, "{both}");
    }
}
