//! What each queued line is doing: running, waiting, or skipped and why, and how much of its work
//! is left.

use std::collections::HashMap;
use std::path::Path;

use serde::Serialize;

use super::position::Position;
use super::queue_lines::{SizedTask, Tasks};
use super::snapshot::{Row, Running, Snapshot, Speed};
use crate::gimps::{Aid, Task, Work};
use crate::store::{RunBy, Saved, TaskFolder};
use crate::work::{is_worth_factoring, with_share_done};
use crate::worktodo::files::WorkFileId;
use crate::worktodo::{LineFile, PendingResult, Role};

/// `queue` lists the lines in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LineState {
    /// The result is saved, and the line goes once that is delivered.
    Finished,
    Running,
    Waiting,
    /// The line waits in the pool, for whichever rig runs out of lines first.
    InPool,
    /// Another line's result will remove this line too.
    Duplicate,
    Skipped,
}

/// The state of a valid line.
pub(super) struct Standing<'a> {
    pub(super) state: LineState,
    pub(super) reason: Option<String>,
    /// The worker that is running the line.
    pub(super) runner: Option<&'a Row>,
    /// The workers that have refused the line.
    pub(super) refusers: Vec<u32>,
    pub(super) position: Option<Position>,
    /// The squarings left in the P-1 that the line owes, and in its own task.
    pub(super) left: [f64; 2],
    /// The speed that the line's checkpoint records.
    pub(super) speed: Option<Speed>,
}

/// Judges the lines of a queue. It must be given them in the order in which they would run.
pub(super) struct Judge<'a> {
    folder: &'a Path,
    snapshot: &'a Snapshot,
    task_folders: Vec<TaskFolder>,
    /// The workers whose running task has not been matched with a line yet.
    pub(super) unmatched: Vec<&'a Row>,
    /// For each task, the id and the file of each line that will run.
    seen: HashMap<&'a Task, Vec<(Option<&'a Aid>, &'a str)>>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(folder: &'a Path, snapshot: &'a Snapshot) -> Self {
        let unmatched = snapshot.workers.iter().filter(|row| running(row).is_some()).collect();
        let task_folders = TaskFolder::all(folder).unwrap_or_default();
        Self { folder, snapshot, task_folders, unmatched, seen: HashMap::new() }
    }

    pub(super) fn judge(&mut self, file: &'a LineFile, tasks: &'a Tasks) -> Standing<'a> {
        let mut standing = Standing {
            state: LineState::Waiting,
            reason: None,
            runner: None,
            refusers: Vec::new(),
            position: None,
            left: [0.0; 2],
            speed: None,
        };
        if file.is_in_pool() {
            let reason = (file.role == Role::Transfer).then(|| "a rig is taking it".into());
            return Standing { state: LineState::InPool, reason, ..standing };
        }
        if let Some(file) = self.original_of(tasks) {
            let reason = Some(format!("it repeats a line of {file}, and goes with that line"));
            return Standing { state: LineState::Duplicate, reason, ..standing };
        }
        standing.runner = self.find_runner(file, tasks).map(|at| self.unmatched.remove(at));
        let read = self.read_progress(tasks, &mut standing);
        let mut folders = tasks.all().filter_map(|sized| self.task_folder(sized));
        if PendingResult::is_saved(self.folder, tasks.own.task.id()) && standing.runner.is_none() {
            (standing.state, standing.left) = (LineState::Finished, [0.0; 2]);
            (standing.reason, standing.position) =
                (Some("its result awaits delivery".into()), None);
        } else if standing.runner.is_some() {
            standing.state = LineState::Running;
        } else if folders.any(|it| it.run_by() == Some(RunBy::Command) && it.is_running()) {
            standing.state = LineState::Running;
            standing.reason = Some("a command outside the daemon runs it".into());
        } else if let Some(reason) =
            read.err().or_else(|| self.obstacle(file, tasks, &mut standing))
        {
            return Standing { state: LineState::Skipped, reason: Some(reason), ..standing };
        }
        let line = (tasks.assignment.aid.as_ref(), file.name.as_str());
        self.seen.entry(&tasks.assignment.task).or_default().push(line);
        standing
    }

    /// The place in `unmatched` of a worker that reads the file, and runs one of the line's tasks.
    pub(super) fn find_runner(&self, file: &LineFile, tasks: &Tasks) -> Option<usize> {
        let is_asked = |task: &Running| tasks.all().any(|it| it.task.id().to_string() == task.work);
        let is_runner =
            |row: &&Row| serves(row, file.file_id) && running(row).is_some_and(is_asked);
        self.unmatched.iter().position(is_runner).filter(|_| !file.is_in_pool())
    }

    /// The file of an earlier line whose result will remove this line too. An earlier line with no
    /// assignment id takes this line's id, as its result will.
    fn original_of(&mut self, tasks: &'a Tasks) -> Option<&'a str> {
        let (earlier, aid) =
            (self.seen.get_mut(&tasks.assignment.task)?, tasks.assignment.aid.as_ref());
        let (id, file) =
            earlier.iter_mut().find(|(id, _)| aid.is_none() || id.is_none() || *id == aid)?;
        *id = id.or(aid);
        Some(file)
    }

    /// Why no worker will take a line, if so. Also records in `standing` who has refused it.
    fn obstacle(&self, file: &LineFile, tasks: &Tasks, standing: &mut Standing) -> Option<String> {
        let (task_id, workers) = (tasks.own.task.id(), &self.snapshot.workers);
        let start_value = task_id.start_value(self.folder);
        if tasks.own.task.is_urgent() && !start_value.exists() {
            return Some(format!("its start value, {}, is missing", start_value.display()));
        }
        let servers = Vec::from_iter(workers.iter().filter(|row| serves(row, file.file_id)));
        if let WorkFileId::Worker(number) = file.file_id
            && servers.is_empty()
            && workers.iter().any(|row| row.pid.is_some())
        {
            return Some(format!("the daemon has no worker {number}"));
        }
        let (name, work) = (file.file_id.work(), task_id.to_string());
        let refusals = Vec::from_iter(servers.iter().filter_map(|row| {
            Some((row, row.skipped.iter().find(|it| it.file == name && it.work == work)?))
        }));
        standing.refusers = refusals.iter().map(|(row, _)| row.worker).collect();
        let has_taker =
            |row: &&Row| row.state.takes_work() && !standing.refusers.contains(&row.worker);
        let (row, refusal) = refusals.first().filter(|_| !servers.iter().any(has_taker))?;
        let when = if row.pid.is_some() { "" } else { "when its worker last ran: " };
        Some(format!("{when}{}", refusal.reason))
    }

    /// Fills in how far the line has come: by its worker's report, or else by its checkpoints.
    fn read_progress(&self, tasks: &Tasks, standing: &mut Standing) -> Result<(), String> {
        let reported = standing.runner.and_then(running).filter(|task| task.total > 0);
        let position_of = |sized: &SizedTask, saved: Option<Saved>| {
            let (task, name) = (&sized.task, sized.task.id().to_string());
            let from_disk = saved.map(|it| Position::of_saved(task.id(), &it, task.iterations()));
            reported.filter(|it| it.work == name).map(Position::of_running).or(from_disk)
        };
        let (own, saved) = (&tasks.own, self.saved(&tasks.own)?);
        standing.speed = saved.and_then(|saved| recorded_speed(&own.task, &saved));
        standing.position = position_of(own, saved);
        standing.left[1] = squarings_left(own, standing.position.as_ref());
        // The worker leaves out a P-1 that no longer pays, and one is over once its test runs.
        let share = standing.position.as_ref().map_or(0.0, Position::share);
        let pays = |owed: &&SizedTask| match owed.task.work {
            Work::Pm1 { params, .. } if share > 0.0 => {
                is_worth_factoring(own.task.exponent, with_share_done(params, share))
            }
            _ => true,
        };
        let is_testing = reported.is_some_and(|task| task.work == own.task.id().to_string());
        if let Some(owed) = tasks.owed.as_ref().filter(|_| !is_testing).filter(pays) {
            let position = position_of(owed, self.saved(owed)?);
            standing.left[0] = squarings_left(owed, position.as_ref());
            standing.position = position.or(standing.position.take());
        }
        Ok(())
    }

    fn task_folder(&self, sized: &SizedTask) -> Option<&TaskFolder> {
        self.task_folders.iter().find(|folder| folder.task_id == sized.task.id())
    }

    /// A second line with the same task, such as a double check, starts from iteration 0.
    fn saved(&self, sized: &SizedTask) -> Result<Option<Saved>, String> {
        let folder = self.task_folder(sized).filter(|_| !self.seen.contains_key(&*sized.task));
        let saved = folder.map(|folder| folder.saved(Some(&sized.task.work))).transpose();
        saved.map(Option::flatten).map_err(|error| error.to_string())
    }
}

/// The task that a worker is computing now. A worker with no process still shows its last task.
pub(super) fn running(row: &Row) -> Option<&Running> {
    row.task.as_ref().filter(|_| row.pid.is_some())
}

pub(super) fn serves(row: &Row, file_id: WorkFileId) -> bool {
    [WorkFileId::Shared, WorkFileId::Worker(row.worker)].contains(&file_id)
}

/// P-1's stage 2 is taken to be half of its cost. A proof is taken to cost nothing.
fn squarings_left(sized: &SizedTask, position: Option<&Position>) -> f64 {
    let all = f64::from(sized.squarings);
    position.map_or(all, |position| match &*position.stage {
        "testing" | "stage1" => (all - f64::from(position.iteration)).max(0.0),
        "stage2" => all / 2.0 * (1.0 - position.share()),
        _ => 0.0,
    })
}

fn recorded_speed(task: &Task, Saved { header, .. }: &Saved) -> Option<Speed> {
    let us_per_iteration = header.elapsed.as_secs_f64() * 1e6 / f64::from(header.iteration.max(1));
    let speed = Speed { exponent: task.exponent, us_per_iteration, is_ll: task.work == Work::Ll };
    (us_per_iteration > 0.0 && !matches!(task.work, Work::Pm1 { .. })).then_some(speed)
}
