//! Picks a worker's next line, and locks its task.

use std::path::{Path, PathBuf};

use super::add_file::LineImporter;
use super::files::WorkFileId;
use super::line_reader::{LineReader, Place, QueuedTask, Watch};
use super::{Error, Result, unusable_path};
use crate::gimps::{TaskId, Work};
use crate::store::TaskLock;
use crate::work::{is_worth_factoring, with_share_done};

/// Where a worker finds its lines.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    /// Counted from 0, as in `worktodo-0.txt`.
    pub(crate) worker: u32,
    pub(crate) pool: Option<&'a Path>,
    pub(crate) smallest_first: bool,
}

/// The lines that a worker may run.
pub(crate) struct TaskQueue {
    folder: PathBuf,
    pub(crate) reader: LineReader,
    pub(crate) importer: LineImporter,
}

/// The outcome of a search for a line to run.
pub(crate) enum Next {
    Run(Box<QueuedTask>, TaskLock),
    /// Every line that is left has its task locked by someone else, and may become free later.
    Locked,
    Nothing,
}

impl TaskQueue {
    pub(crate) fn new(folder: &Path, sources: Sources) -> Self {
        let own = WorkFileId::Worker(sources.worker);
        let reader = LineReader::new(folder, &[own, WorkFileId::Shared], sources.smallest_first);
        let importer = LineImporter::new(folder, sources);
        Self { folder: folder.to_owned(), reader, importer }
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.reader.has_changed() || self.importer.has_changed()
    }

    /// Whether more lines may be coming: a program that has written lines, or part of one, still
    /// has the file open.
    pub(crate) fn expects_lines(&self) -> bool {
        self.reader.has_unended_line() || self.importer.expects_lines()
    }

    /// Locks the task of the first line that no one else is running. If the work files have no such
    /// line, draws one from the pool.
    pub(crate) fn lock_next(&mut self) -> Result<Next> {
        loop {
            self.importer.collect()?;
            let next = self.lock_first(None)?;
            // A worker that is short of disk space draws nothing from the pool, or it would drain
            // the pool, taking and skipping one line after another.
            let is_short = self.reader.skipped.shortage().is_some();
            if matches!(next, Next::Run(..)) || is_short || !self.importer.draw_from_pool()? {
                return Ok(next);
            }
        }
    }

    /// Locks the task of a line that should not wait for the `running` task to finish, if the work
    /// files have changed and hold one: a certification, or a line that `queue first` has named.
    pub(crate) fn lock_ahead_of(&mut self, running: TaskId) -> Result<Next> {
        self.importer.collect()?;
        match self.reader.has_changed() {
            true => self.lock_first(Some(running)),
            false => Ok(Next::Nothing),
        }
    }

    /// Skips a line that this worker's device cannot run.
    pub(crate) fn refuse(&mut self, queued: QueuedTask, cause: impl std::fmt::Display) {
        self.importer.pool.iter_mut().for_each(|pool| pool.refused(&queued.assignment));
        self.reader.skipped.until_restart(queued.place, cause);
    }

    /// Skips the line at `place` if the error is about a file that only this line needs. Any other
    /// error is returned.
    pub(crate) fn skip(&mut self, place: Place, error: Error) -> Result<()> {
        let Some(path) = unusable_path(&error, &self.folder) else { return Err(error) };
        self.reader.skipped.until_mended(Watch::new(path.to_owned()), place, &error);
        Ok(())
    }

    fn lock_first(&mut self, ahead_of: Option<TaskId>) -> Result<Next> {
        'read: loop {
            let mut next = Next::Nothing;
            let mut lines = self.reader.read()?;
            if let Some(running) = ahead_of {
                let order = &self.reader.order;
                lines.retain(|line| order.precedence(line.task.id()) < order.precedence(running));
            }
            for mut queued in lines {
                match self.lock_line(&mut queued) {
                    // Another worker may have finished this line since it was read.
                    Ok(Some(_)) if self.reader.files_have_changed() => continue 'read,
                    Ok(Some(task_lock)) => return Ok(Next::Run(queued.into(), task_lock)),
                    Ok(None) => next = Next::Locked,
                    Err(error) => self.skip(queued.place, error)?,
                }
            }
            return Ok(next);
        }
    }

    /// Locks the line's first task. If that is a P-1 before a test, and so much of the test is
    /// already done that P-1 no longer pays, `queued` is changed to the test and the test's lock is
    /// returned instead.
    fn lock_line(&self, queued: &mut QueuedTask) -> Result<Option<TaskLock>> {
        let Some(first) = TaskLock::take(&self.folder, queued.task.id())? else { return Ok(None) };
        let (Some(then), &Work::Pm1 { params, .. }) = (&queued.then, &queued.task.work) else {
            return Ok(Some(first));
        };
        let Some(second) = TaskLock::take(&self.folder, then.id())? else { return Ok(None) };
        let done = second.iteration_after_import(&then.work)?;
        queued.share_done = f64::from(done) / f64::from(then.iterations());
        if is_worth_factoring(then.exponent, with_share_done(params, queued.share_done)) {
            return Ok(Some(first));
        }
        (queued.task, queued.then) = (then.clone(), None);
        Ok(Some(second))
    }
}
