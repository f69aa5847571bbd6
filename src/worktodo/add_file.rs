//! Moves new lines into a work file from a *source*: `worktodo.add`, a replaced file that a program
//! still writes to (`late_lines.rs`), or a file with a line from the pool (`pool.rs`). A kill
//! neither loses nor repeats a line: a source is deleted only once all its lines are in the work
//! file, and a line that the work file already has is not added again.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::files::{self, WorkFileId};
use super::late_lines::LateFile;
use super::line_reader::Watch;
use super::lock::Lock;
use super::pool::Pool;
use super::queue::Sources;
use super::{Error, Result, at, unusable_path};
use crate::gimps::{Assignment, WorkFile};
use crate::os;
use crate::store::access;
use crate::store::disk_retry::{DiskRetry, MaybeTransient};
use crate::store::durable::{self, if_there};

pub(crate) struct LineImporter {
    folder: PathBuf,
    own: WorkFileId,
    pub(super) pool: Option<Pool>,
    /// The files that were found locked or in use, kept so that each wait is logged only once.
    blocked_on: HashSet<PathBuf>,
    is_blocked: bool,
    disk_retry: DiskRetry,
    /// The sources whose lines cannot be added. Each is skipped until it or its work file changes.
    unusable: HashMap<PathBuf, [Watch; 2]>,
}

impl LineImporter {
    pub(crate) fn new(folder: &Path, sources: Sources) -> Self {
        let pool = Pool::new(folder, sources);
        let own = WorkFileId::Worker(sources.worker);
        let (blocked_on, is_blocked, disk_retry, unusable) = Default::default();
        Self { folder: folder.to_owned(), own, pool, blocked_on, is_blocked, disk_retry, unusable }
    }

    /// Whether new lines have had to wait for a lock or the disk, during or since the last
    /// [`Self::collect`].
    pub(crate) fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    /// True if [`Self::collect`] may have lines to bring in. Also true on an error, so that
    /// `collect` gets called and reports it.
    pub(crate) fn has_changed(&self) -> bool {
        let has_additions = |file_id: WorkFileId| {
            let path = self.folder.join(file_id.additions());
            !self.is_unusable(&path) && has_text(&path).unwrap_or(true)
        };
        let is_due =
            |late: &LateFile| !self.is_unusable(&late.path()) && late.is_due().unwrap_or(true);
        [self.own, WorkFileId::Shared].into_iter().any(has_additions)
            || self.late_files().map_or(true, |files| files.iter().any(is_due))
            || self.open_pool().is_some_and(|pool| pool.reader.has_changed())
    }

    /// Whether more lines may be coming: a program is still writing to a `.late` file, or to the
    /// last line of the pool's work file.
    pub(crate) fn expects_lines(&self) -> bool {
        self.late_files().map_or(true, |files| files.iter().any(LateFile::has_writer))
            || self.open_pool().is_some_and(|pool| pool.reader.has_unended_line())
    }

    fn open_pool(&self) -> Option<&Pool> {
        self.pool.as_ref().filter(|pool| !pool.is_closed)
    }

    /// Moves the lines of every `.add`, `.late` and pool transfer file into the work files. Call
    /// this before each read of the work files: a line that ran while still in such a file would be
    /// added again, and run twice.
    pub(crate) fn collect(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_blocked) {
            self.blocked_on.clear();
            // A file that waited for the disk may have been removed since.
            self.disk_retry = DiskRetry::default();
        }
        if let Some(pool) = &self.pool
            && let Some(transfer_file) = pool.transfer_file()?
        {
            self.import(&transfer_file, &pool.transfer_marker.clone(), self.own)?;
        }
        for file_id in [self.own, WorkFileId::Shared] {
            let additions = self.folder.join(file_id.additions());
            self.import(&additions, &additions, file_id)?;
        }
        self.late_files()?.iter().try_for_each(|late| self.merge(late))
    }

    /// Draws a line from the pool, for [`Self::collect`] to bring in. False if none was drawn.
    pub(super) fn draw_from_pool(&mut self) -> Result<bool> {
        let Some(pool) = self.pool.as_mut().filter(|pool| !pool.is_closed) else {
            return Ok(false);
        };
        if pool.transfer_file()?.is_some() {
            return Ok(false);
        }
        let (blocked_on, has_line) = (pool.draw()?, pool.transfer_file()?.is_some());
        blocked_on.into_iter().for_each(|file| self.block(file));
        Ok(has_line)
    }

    /// The `.late` files (`late_lines.rs`) in the work folder and in the pool's folder.
    fn late_files(&self) -> Result<Vec<LateFile>> {
        let mut files = LateFile::all(&self.folder).map_err(at(&self.folder))?;
        if let Some(Pool { folder, .. }) = &self.pool {
            files.extend(LateFile::all(folder).map_err(at(folder))?);
        }
        Ok(files)
    }

    fn merge(&mut self, late: &LateFile) -> Result<()> {
        let path = late.path();
        if self.is_unusable(&path) {
            return Ok(());
        }
        let watches = [&path, late.work()].map(|file| Watch::new(file.to_owned()));
        let merged = late.is_due().map_err(at(&path)).and_then(|due| Ok(!due || late.merge()?));
        match merged {
            Ok(true) => {}
            Ok(false) => self.block(late.work().to_owned()),
            Err(error) if self.skips_source(&path, watches, &error) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Moves all lines of `source` to the work file. `key` is the file to lock meanwhile: `source`
    /// itself for an `.add` file, and [`Pool::transfer_marker`] for a line from the pool.
    fn import(&mut self, source: &Path, key: &Path, file_id: WorkFileId) -> Result<()> {
        let work = self.folder.join(file_id.work());
        // An empty source is left alone, since its writer may have only just created it.
        while !self.is_unusable(source) && has_text(source)? {
            let watches = [source, &work].map(|file| Watch::new(file.to_owned()));
            let attempt = match self.copy(source, key, file_id) {
                Err(error) if self.skips_source(source, watches, &error) => break,
                // An error after all lines were copied is fatal: a line that stayed in both files
                // would run twice.
                Err(error) if !self.lacks_lines(source, file_id)? => return Err(error),
                attempt => attempt,
            };
            let copied = self.disk_retry.record(source.display(), attempt)?;
            self.is_blocked |= copied.is_none();
            let Some((_lock, lines)) = copied.flatten() else { break };
            // Removes the source only if it is unchanged, since a new file may have taken its name.
            if files::read(source)?.is_some_and(|now| now == lines) {
                let is_from_pool = source != key;
                let removed = match is_from_pool {
                    true => durable::remove(source),
                    false => LateFile::retire(source, &work, lines.size()),
                };
                removed.map_err(at(source))?;
            }
        }
        Ok(())
    }

    /// Marks `source` as unusable and returns true, if the error is that `source` cannot be read or
    /// that a file would exceed our size limit.
    fn skips_source(&mut self, source: &Path, watches: [Watch; 2], error: &Error) -> bool {
        let is_at_fault = matches!(error, Error::File(file) if file.is_oversized())
            || unusable_path(error, &self.folder) == Some(source);
        if is_at_fault && self.unusable.insert(source.to_owned(), watches).is_none() {
            log::warn!("the lines of {} are not added and stay: {error}", source.display());
        }
        is_at_fault
    }

    fn is_unusable(&self, source: &Path) -> bool {
        self.unusable.get(source).is_some_and(|files| !files.iter().any(Watch::has_changed))
    }

    /// Locks the file `key`, and adds the lines of `source` to the work file. Returns the lock,
    /// still held, and those lines; or `None` if a file is in use or `source` is gone.
    fn copy(
        &mut self,
        source: &Path,
        key: &Path,
        file_id: WorkFileId,
    ) -> Result<Option<(Lock, WorkFile)>> {
        let work = self.folder.join(file_id.work());
        let Some(lock) = Lock::try_take(key).map_err(at(key))? else {
            self.block(key.to_owned());
            return Ok(None);
        };
        let Some((file, lines)) = files::open(source).map_err(at(source))? else { return Ok(None) };
        let present = files::read(&work)?.unwrap_or_default();
        // If another program's handle keeps `source` from being deleted, copying is put off, and
        // the worker runs other lines. Not so if one of its lines is already in the work file: that
        // line could run now, and be added again later.
        let is_in_source = |line: Assignment| lines.assignments().any(|other| other.covers(&line));
        if os::is_pinned(&file) && !present.assignments().any(is_in_source) {
            drop(lock);
            self.block(source.to_owned());
            return Ok(None);
        }
        if present.with(&lines, 0).is_some() {
            let Some(work_lock) = lock.try_take_another(&work).map_err(at(&work))? else {
                self.block(work);
                return Ok(None);
            };
            access::create_like(&work, source).map_err(at(&work))?;
            if !files::rewrite(&work, |file| file.with(&lines, 0)).map_err(at(&work))? {
                drop(work_lock);
                self.block(work);
                return Ok(None);
            }
            log::info!("adding the lines of {} to {}", source.display(), file_id.work());
        }
        Ok(Some((lock, lines)))
    }

    fn lacks_lines(&self, source: &Path, file_id: WorkFileId) -> Result<bool> {
        let work = files::read(&self.folder.join(file_id.work()))?.unwrap_or_default();
        Ok(files::read(source)?.is_some_and(|lines| work.with(&lines, 0).is_some()))
    }

    fn block(&mut self, file: PathBuf) {
        if !self.blocked_on.contains(&file) {
            log::info!("new lines are waiting for {}", files::awaited(&file));
            self.blocked_on.insert(file);
        }
        self.is_blocked = true;
    }
}

pub(super) fn has_text(path: &Path) -> Result<bool> {
    match if_there(path.metadata()) {
        Err(error) if error.is_transient() => Err(at(path)(error)),
        // Any other error returns true, so that the caller reads the file and reports the error.
        Err(_) => Ok(true),
        Ok(file) => Ok(file.is_some_and(|file| file.len() > 0)),
    }
}
