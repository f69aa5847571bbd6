//! Picks a worker's next line, and locks its task.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::add_file::LineImporter;
use super::files::WorkFileId;
use super::line_reader::{LineReader, Place, QueuedTask, Watch};
use super::{Error, Result, unusable_path};
use crate::gimps::Work;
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
    own: WorkFileId,
    pub(crate) reader: LineReader,
    pub(crate) importer: LineImporter,
}

/// The outcome of a search for a line to run.
pub(crate) enum Next {
    Run(Box<QueuedTask>, TaskLock),
    /// The only lines left are locked, and may come free.
    Locked,
    Nothing,
}

impl TaskQueue {
    pub(crate) fn new(folder: &Path, sources: Sources) -> Self {
        let own = WorkFileId::Worker(sources.worker);
        let reader = LineReader::new(folder, &[own, WorkFileId::Shared], sources.smallest_first);
        let importer = LineImporter::new(folder, sources);
        Self { folder: folder.to_owned(), own, reader, importer }
    }

    pub(crate) fn has_changed(&self) -> bool {
        self.reader.has_changed() || self.importer.has_changed()
    }

    /// Whether a program that has written lines, or part of one, still has its file open.
    pub(crate) fn expects_lines(&self) -> bool {
        self.reader.has_unended_line() || self.importer.expects_lines()
    }

    /// The first line that is free, in the work files or else in the pool.
    pub(crate) fn lock_next(&mut self) -> Result<Next> {
        loop {
            self.importer.collect()?;
            let next = self.lock_first(|_| true)?;
            // A worker short of disk space takes no line from the pool, or it would take them all.
            let is_short = self.reader.skipped.shortage().is_some();
            if matches!(next, Next::Run(..)) || is_short || !self.importer.draw_from_pool()? {
                return Ok(next);
            }
        }
    }

    /// Locks a certification, which should not wait for a test to end, if the files have changed.
    pub(crate) fn lock_urgent(&mut self) -> Result<Next> {
        self.importer.collect()?;
        match self.reader.has_changed() {
            true => self.lock_first(|queued| queued.task.is_urgent()),
            false => Ok(Next::Nothing),
        }
    }

    /// Touches PRPLL's log if it exists, since AutoPrimeNet reports a stall when it stops changing.
    pub(crate) fn show_progress(&self) {
        let log = File::options().append(true).open(self.folder.join(self.own.log()));
        let _ = log.and_then(|log| log.set_modified(SystemTime::now()));
    }

    /// Skips a line that this worker's device cannot run.
    pub(crate) fn refuse(&mut self, queued: QueuedTask, cause: impl std::fmt::Display) {
        self.importer.pool.iter_mut().for_each(|pool| pool.refused(&queued.assignment));
        self.reader.skipped.until_restart(queued.place, cause);
    }

    /// Skips the line if the error is about its own files. Gives any other error back.
    pub(crate) fn skip(&mut self, place: Place, error: Error) -> Result<()> {
        let Some(path) = unusable_path(&error, &self.folder) else { return Err(error) };
        self.reader.skipped.until_mended(Watch::new(path.to_owned()), place, &error);
        Ok(())
    }

    fn lock_first(&mut self, is_wanted: impl Fn(&QueuedTask) -> bool) -> Result<Next> {
        'read: loop {
            let mut next = Next::Nothing;
            for mut queued in self.reader.read()?.into_iter().filter(&is_wanted) {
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

    /// Locks the line's first task. An owed P-1 is valued by the share of the test that is left,
    /// and passed over if it would not pay.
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
