//! Takes the lines that a result has dealt with out of the work files.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{self, WorkFileId};
use super::{Order, Result, at};
use crate::gimps::{Aid, Assignment, Lock, Task, WorkFile};
use crate::store::task_dir::TaskLock;
use crate::work::Test;

/// Also a stored form.
#[derive(Serialize, Deserialize)]
pub(super) struct Removal {
    pub(super) aid: Option<Aid>,
}

impl Removal {
    /// Removes the task's line and its duplicates. A line that owed the task as its P-1 goes too if
    /// that found a factor, and otherwise owes it no more. Gives any file whose lock stopped it.
    pub(super) fn apply(
        &self,
        folder: &Path,
        task: &Task,
        has_factor: bool,
    ) -> Result<Option<PathBuf>> {
        let paths: Vec<_> =
            WorkFileId::all(folder)?.iter().map(|file_id| folder.join(file_id.work())).collect();
        let owes = |line: &Assignment| self.is_for(line) && line.owed_task().as_ref() == Some(task);
        let mut lines = Vec::new();
        for path in paths.iter().filter(|_| has_factor) {
            let file = files::read(path)?.unwrap_or_default();
            lines.extend(file.assignments().filter(|line| line.task.exponent == task.exponent));
        }
        let cancelled: Vec<_> = lines.iter().filter(|line| owes(line)).collect();
        let is_done = |line: &Assignment| {
            self.is_for(line) && line.task == *task || cancelled.iter().any(|it| it.covers(line))
        };
        // While the lines are there to tell of them.
        let staying: Vec<_> =
            lines.iter().filter(|line| !is_done(line)).filter_map(test_of).collect();
        let tests = cancelled.iter().copied().filter_map(test_of);
        tests.filter(|test| !staying.contains(test)).for_each(|test| discard(folder, test));

        for path in paths {
            if !edit(&path, is_done, owes).map_err(at(&path))? {
                return Ok(Some(path));
            }
        }
        Ok(None)
    }

    /// A line with an id goes only for a result that carries that id.
    fn is_for(&self, line: &Assignment) -> bool {
        line.aid.is_none() || line.aid == self.aid
    }
}

fn test_of(line: &Assignment) -> Option<Test> {
    Order::new(line.task.exponent, &line.task.work, None).ok().map(|order| order.test)
}

/// The checkpoints and proof residues of a cancelled test. One that is running sees to its own.
fn discard(folder: &Path, test: Test) {
    let task_lock = TaskLock::take(folder, test);
    if let Err(error) = task_lock
        .and_then(|task_lock| task_lock.map_or(Ok(()), |task_lock| task_lock.clean_up(false, &[])))
    {
        log::warn!("{test}: not tidied: {error}");
    }
}

/// Returns false if the file is in use.
fn edit(
    path: &Path,
    is_done: impl Fn(&Assignment) -> bool + Copy,
    owes: impl Fn(&Assignment) -> bool + Copy,
) -> io::Result<bool> {
    let change = |file: &WorkFile| file.without(is_done).or_else(|| file.settled(owes));
    // The lock is taken even with nothing to remove, which clears one that we died holding.
    match Lock::try_take(path)? {
        Some(_lock) => Ok(files::rewrite(path, |file| file.without(is_done))?
            && files::rewrite(path, |file| file.settled(owes))?),
        None => Ok(files::open(path)?.is_none_or(|(_, file)| change(&file).is_none())),
    }
}
