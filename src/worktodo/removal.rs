//! Removes a finished task's lines from the work files, or marks their P-1 as done.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{self, WorkFileId};
use super::late_lines::LateFile;
use super::lock::Lock;
use super::order::Order;
use super::{Result, at, unusable_path};
use crate::gimps::{Aid, Assignment, Task, TaskId, WorkFile};
use crate::store::TaskLock;
use crate::store::durable::folder_of;
use crate::work::ValidTask;

/// The step of a pending result that removes the task's lines. It is saved in `pending-*.json`.
#[derive(Serialize, Deserialize)]
pub(super) struct Removal {
    pub(super) aid: Option<Aid>,
}

impl Removal {
    /// Removes the task's line and its duplicates. If the task is the P-1 before a line's test,
    /// that line is removed if a factor was found, and is otherwise marked as done with P-1. If a
    /// work file is in use, returns its path, and the caller must retry.
    pub(super) fn apply(
        &self,
        folder: &Path,
        file_ids: &[WorkFileId],
        task: &Task,
        has_factor: bool,
    ) -> Result<Option<PathBuf>> {
        let owes = |line: &Assignment| self.is_for(line) && line.owed_task().as_ref() == Some(task);
        let lines =
            files::lines_on(folder, if has_factor { file_ids } else { &[] }, task.exponent)?;
        let lines = Vec::from_iter(lines.into_iter().map(|(_, line)| line));
        let cancelled: Vec<_> = lines.iter().filter(|line| owes(line)).collect();
        let is_done = |line: &Assignment| {
            self.is_for(line) && line.task == *task || cancelled.iter().any(|it| it.covers(line))
        };
        // A factor cancels the tests that were to follow this P-1. Their files are deleted first
        // and their lines second, since after a crash nothing cleans up files that have no line.
        let staying: Vec<_> =
            lines.iter().filter(|line| !is_done(line)).filter_map(runnable_id).collect();
        let tests = cancelled.iter().copied().filter_map(runnable_id);
        tests
            .filter(|task_id| !staying.contains(task_id))
            .for_each(|task_id| discard(folder, task_id));

        for path in file_ids.iter().map(|file_id| folder.join(file_id.work())) {
            if !edit(&path, is_done, owes)? {
                return Ok(Some(path));
            }
        }
        let is_named = Order::read(folder, false).names(task.exponent);
        if is_named && files::lines_on(folder, file_ids, task.exponent)?.is_empty() {
            Order::forget(folder, task.exponent);
        }
        Ok(None)
    }

    /// Whether the result applies to `line`. A line with an assignment id needs a result with that
    /// same id.
    fn is_for(&self, line: &Assignment) -> bool {
        line.aid.is_none() || line.aid == self.aid
    }
}

fn runnable_id(line: &Assignment) -> Option<TaskId> {
    ValidTask::new(line.task.clone()).ok().map(|task| task.id())
}

/// Deletes the files of a test that a factor has made needless. If a worker is running the test,
/// the files are left for that worker to delete.
fn discard(folder: &Path, task_id: TaskId) {
    let task_lock = TaskLock::take(folder, task_id);
    if let Err(error) = task_lock.and_then(|lock| lock.map_or(Ok(()), |lock| lock.cancel())) {
        log::warn!("{task_id}: not tidied: {error}");
    }
}

/// Removes the lines that match `is_done`, and marks P-1 as done on those that match `owes`.
/// Returns false if the work file is in use, and the edit must be retried.
fn edit(
    path: &Path,
    is_done: impl Fn(&Assignment) -> bool + Copy,
    owes: impl Fn(&Assignment) -> bool + Copy,
) -> Result<bool> {
    // The lock is taken even if there is nothing to remove, since taking it clears a stale lock
    // that a killed mersennary left.
    let lock = Lock::try_take(path).map_err(at(path))?;
    let rewrite = || {
        Ok(files::rewrite(path, |file| file.without(is_done))?
            && files::rewrite(path, |file| file.settled(owes))?)
    };
    if lock.is_some() && !rewrite().map_err(at(path))? {
        return Ok(false);
    }
    // The rewrite misses two kinds of line: a last line that another program is still writing, and
    // a line that is still in a `.late` file (`late_lines.rs`). If such a line needs the edit, the
    // edit must be retried, or the task would run again.
    let has_line = |file: WorkFile| file.without(is_done).or_else(|| file.settled(owes)).is_some();
    let late_files = LateFile::all(folder_of(path)).map_err(at(path))?;
    for late in late_files.iter().filter(|late| late.work() == path) {
        let unread = match late.unread_lines().map_err(at(&late.path())) {
            // An unreadable `.late` file is skipped, since its lines are never added either.
            Err(error) if unusable_path(&error, folder_of(path)).is_some() => continue,
            unread => unread?,
        };
        if has_line(unread) {
            drop(lock);
            return late.merge().map(|_| false);
        }
    }
    Ok(!has_line(files::all_lines(path).map_err(at(path))?))
}
