//! Work files, read as a queue: the lines that can be run, sorted by `order.rs`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::files::{self, WorkFileId};
use super::order::Order;
use super::skipped::{Invalid, Skipped};
use super::{Result, at, writers};
use crate::gimps::{Aid, Assignment, ParsedLine};
use crate::os::FileVersion;
use crate::work::{InvalidTask, ValidTask, is_worth_factoring};

/// The most lines that are validated before their turn to run. There is a limit because proving an
/// exponent prime takes up to 20,000 divisions.
pub(crate) const EXPONENTS_CHECKED_AHEAD: usize = 1000;
/// Lines are sorted in batches of this size, which bounds the memory that a huge work file takes.
const BATCH: usize = 16_384;

/// A line that can be run.
pub(crate) struct QueuedTask {
    pub(crate) task: ValidTask,
    /// The line's primality test, if `task` is a P-1 that must run before it.
    pub(crate) then: Option<ValidTask>,
    /// The fraction of the test in `then` that is already done, from 0 to 1.
    pub(crate) share_done: f64,
    pub(crate) assignment: Assignment,
    pub(crate) place: Place,
}

/// The task to run first for a line and, if that is a P-1 before a test, the test.
pub(crate) fn tasks_for(
    assignment: &Assignment,
) -> std::result::Result<(ValidTask, Option<ValidTask>), InvalidTask> {
    let own = ValidTask::new(assignment.task.clone())?;
    let Some((task, params)) =
        assignment.owed_task().zip(assignment.owed).filter(|_| own.exponent > 2)
    else {
        return Ok((own, None));
    };
    let pm1 = ValidTask::new(task)?;
    Ok(if is_worth_factoring(own.exponent, params) { (pm1, Some(own)) } else { (own, None) })
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) file_id: WorkFileId,
    pub(crate) number: usize,
    pub(crate) text: String,
}

/// Tells whether a file has changed since the watch was made.
pub(crate) struct Watch {
    path: PathBuf,
    version: Option<FileVersion>,
}

impl Watch {
    /// Call this before reading the file, so that no change goes unseen.
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { version: FileVersion::of(&path), path }
    }

    pub(crate) fn has_changed(&self) -> bool {
        FileVersion::of(&self.path) != self.version
    }
}

pub(crate) struct LineReader {
    folder: PathBuf,
    file_ids: Vec<WorkFileId>,
    pub(super) order: Order,
    work_files: Vec<Watch>,
    /// The work files whose last line was still being written.
    unended: Vec<PathBuf>,
    pub(crate) skipped: Skipped,
}

impl LineReader {
    pub(crate) fn new(folder: &Path, file_ids: &[WorkFileId], smallest_first: bool) -> Self {
        Self {
            folder: folder.to_owned(),
            file_ids: file_ids.to_vec(),
            order: Order::read(folder, smallest_first),
            work_files: Vec::new(),
            unended: Vec::new(),
            skipped: Skipped::new(folder),
        }
    }

    /// The lines to run next, in order. Reports each line that cannot be run, once.
    pub(crate) fn read(&mut self) -> Result<Vec<QueuedTask>> {
        // An empty `work_files` makes `has_changed` true, so a read that fails below is retried.
        self.work_files.clear();
        self.unended.clear();
        self.skipped.release_due();
        let (mut tasks, mut watches) = (Vec::new(), vec![Watch::new(Order::path(&self.folder))]);
        self.order = Order::read(&self.folder, self.order.smallest_first);
        let (mut invalid, mut still_skipped) = (Invalid::default(), HashSet::new());
        for &file_id in &self.file_ids {
            let path = self.folder.join(file_id.work());
            watches.push(Watch::new(path.clone()));
            let Some((file, lines)) = files::open(&path).map_err(at(&path))? else { continue };
            if file.metadata().map_err(at(&path))?.len() > lines.size() as u64 {
                self.unended.push(path.clone());
            }
            // Windows may be unable to replace the file while it is open.
            drop(file);
            let mut batch = Vec::new();
            for ParsedLine { number, line, assignment } in lines.entries() {
                let (line, place) = ((file_id, line.text), |text| Place { file_id, number, text });
                match assignment {
                    Err(cause) => invalid.add(place(line.1), cause),
                    Ok(_) if self.skipped.has(&line) => drop(still_skipped.insert(line)),
                    Ok(assignment) => batch.push((assignment, place(line.1))),
                }
                if batch.len() == BATCH {
                    self.keep_first(&mut tasks, std::mem::take(&mut batch), &mut invalid);
                }
            }
            self.keep_first(&mut tasks, batch, &mut invalid);
        }
        self.work_files = watches;
        self.skipped.update(&still_skipped, invalid);
        Ok(tasks)
    }

    /// Merges the valid lines of `batch` into `tasks`, which stays sorted by priority and is cut to
    /// [`EXPONENTS_CHECKED_AHEAD`] lines.
    fn keep_first(
        &self,
        tasks: &mut Vec<QueuedTask>,
        mut batch: Vec<(Assignment, Place)>,
        invalid: &mut Invalid,
    ) {
        let rank = |Assignment { task, .. }: &Assignment, place: &Place| {
            self.order.rank(task.id(), place.file_id, place.number)
        };
        let last = tasks
            .get(EXPONENTS_CHECKED_AHEAD - 1)
            .map(|queued| rank(&queued.assignment, &queued.place));
        batch.retain(|(line, place)| last.is_none_or(|last| rank(line, place) < last));
        batch.sort_by_key(|(line, place)| rank(line, place));
        let checked = batch.into_iter().filter_map(|(assignment, place)| {
            let (task, then) = match tasks_for(&assignment) {
                Ok(tasks) => tasks,
                Err(cause) => {
                    invalid.add(place, cause);
                    return None;
                }
            };
            Some(QueuedTask { task, then, share_done: 0.0, assignment, place })
        });
        tasks.extend(checked.take(EXPONENTS_CHECKED_AHEAD));
        tasks.sort_by_key(|queued| rank(&queued.assignment, &queued.place));
        tasks.truncate(EXPONENTS_CHECKED_AHEAD);
    }

    /// Whether [`Self::read`] may return something different from last time.
    pub(crate) fn has_changed(&self) -> bool {
        self.files_have_changed()
            || !self.unended.iter().all(|path| writers::has_one(path))
            || self.skipped.has_one_due()
    }

    pub(super) fn files_have_changed(&self) -> bool {
        self.work_files.is_empty() || self.work_files.iter().any(Watch::has_changed)
    }

    pub(super) fn has_unended_line(&self) -> bool {
        !self.unended.is_empty()
    }

    /// The work file and assignment id that the queued task's line has now. AutoPrimeNet may have
    /// registered the line, and so given it an id, since the line was read.
    pub(crate) fn current_assignment(
        &self,
        queued: &QueuedTask,
    ) -> Result<(WorkFileId, Option<Aid>)> {
        let mut registered =
            files::asking_for(&self.folder, &self.file_ids, &queued.assignment.task)?;
        registered.retain(|(_, aid)| aid.is_some());
        let at_start = (queued.place.file_id, queued.assignment.aid.clone());
        let is_unchanged = registered.is_empty() || registered.contains(&at_start);
        Ok(if is_unchanged { at_start } else { registered.swap_remove(0) })
    }

    /// Whether a work file still has the queued task's line. False also if the files cannot be
    /// read.
    pub(crate) fn has_line(&self, queued: &QueuedTask) -> bool {
        let lines = files::asking_for(&self.folder, &self.file_ids, &queued.assignment.task);
        lines.is_ok_and(|lines| !lines.is_empty())
    }
}
