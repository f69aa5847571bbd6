//! Moves lines into a work file from its `.add` file and from a pool, so that a kill at any moment
//! neither loses nor repeats one.
//!
//! A source file is deleted only once the work file has all its lines, and a line that is there
//! already is not added again.
//!
//! A pool's line goes through a transfer file, a file in the pool under a random name that the worker has
//! noted in its own folder. As `<name>.taking` its line may still be in the pool's work file, and
//! whichever rig locks that next removes it. As `<name>.taken` it is the worker's alone.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::files::{self, WorkFileId};
use super::late_lines::LateFile;
use super::line_reader::{LineReader, QueuedTask, Watch};
use super::queue::Sources;
use super::{Error, Result, at};
use crate::gimps::{Assignment, Lock, WorkFile, text};
use crate::os;
use crate::store::access;
use crate::store::disk_retry::{DiskRetry, MaybeTransient};
use crate::store::durable::{self, if_there};

pub(crate) struct LineImporter {
    folder: PathBuf,
    own: WorkFileId,
    pool: Option<Pool>,
    /// The files whose locks were found taken, and have been reported.
    blocked_on: HashSet<PathBuf>,
    is_blocked: bool,
    disk_retry: DiskRetry,
    /// The sources whose lines cannot be added, until they or their work file change.
    unusable: HashMap<PathBuf, [Watch; 2]>,
}

struct Pool {
    folder: PathBuf,
    reader: LineReader,
    /// The worker's folder, where a certification's start value must be.
    home: PathBuf,
    /// The worker's file that names its latest transfer file.
    transfer_marker: PathBuf,
    last_drawn: Option<Assignment>,
    is_closed: bool,
}

impl LineImporter {
    pub(crate) fn new(folder: &Path, sources: Sources) -> Self {
        let is_elsewhere = |pool: &&Path| !matches!((pool.canonicalize(), folder.canonicalize()), (Ok(a), Ok(b)) if a == b);
        let pool = sources.pool.filter(is_elsewhere).map(|pool| Pool {
            folder: pool.to_owned(),
            reader: LineReader::new(pool, &[WorkFileId::Shared], sources.smallest_first),
            home: folder.to_owned(),
            transfer_marker: folder.join(format!(".mersennary.pool-{}", sources.worker)),
            last_drawn: None,
            is_closed: false,
        });
        let own = WorkFileId::Worker(sources.worker);
        let (blocked_on, is_blocked, disk_retry, unusable) = Default::default();
        Self { folder: folder.to_owned(), own, pool, blocked_on, is_blocked, disk_retry, unusable }
    }

    /// Whether lines wait for a lock or the disk, as of the last [`Self::collect`] and since.
    pub(crate) fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    /// Also true if a file cannot be looked at, so that [`Self::collect`] meets the error.
    pub(crate) fn has_changed(&self) -> bool {
        let has_additions = |file_id: WorkFileId| {
            let path = self.folder.join(file_id.additions());
            !self.is_unusable(&path) && has_text(&path).unwrap_or(true)
        };
        let is_due =
            |late: &LateFile| !self.is_unusable(&late.path()) && late.is_due().unwrap_or(true);
        [self.own, WorkFileId::Shared].into_iter().any(has_additions)
            || self.late_files().map_or(true, |files| files.iter().any(is_due))
            || self.pool.as_ref().is_some_and(|pool| !pool.is_closed && pool.reader.has_changed())
    }

    /// Whether a program that has written lines still has its file open.
    pub(crate) fn expects_lines(&self) -> bool {
        self.late_files().map_or(true, |files| files.iter().any(LateFile::has_writer))
            || self
                .pool
                .as_ref()
                .is_some_and(|pool| !pool.is_closed && pool.reader.has_unended_line())
    }

    /// Call this before each reading of the work files, which must not run a line that a source
    /// still holds.
    pub(crate) fn collect(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_blocked) {
            self.blocked_on.clear();
        }
        if let Some(pool) = &self.pool
            && let Some(transfer_file) = pool.transfer_file()?
        {
            self.absorb(&transfer_file, &pool.transfer_marker.clone(), self.own)?;
        }
        for file_id in [self.own, WorkFileId::Shared] {
            let additions = self.folder.join(file_id.additions());
            self.absorb(&additions, &additions, file_id)?;
        }
        self.late_files()?.iter().try_for_each(|late| self.merge(late))
    }

    /// Whether a line has left the pool for [`Self::collect`] to bring in.
    pub(super) fn draw_from_pool(&mut self) -> Result<bool> {
        let Some(pool) = self.pool.as_mut().filter(|pool| !pool.is_closed) else {
            return Ok(false);
        };
        if pool.transfer_file()?.is_some() {
            return Ok(false);
        }
        let path = pool.folder.join(WorkFileId::Shared.work());
        let lock = Lock::try_take(&path).map_err(at(&path))?;
        let mut is_free = lock.is_some() && pool.complete_transfers().map_err(at(&path))?;
        if is_free
            && pool.transfer_file()?.is_none()
            && let Some(queued) = pool.next_task()?
        {
            pool.pack(&queued)?;
            pool.last_drawn = Some(queued.assignment);
            is_free = pool.complete_transfers().map_err(at(&path))?;
        }
        let has_transfer = pool.transfer_file()?.is_some();
        if !is_free {
            self.block(path);
        }
        Ok(has_transfer)
    }

    /// A worker that cannot run what it draws would empty the pool, so it draws no more.
    pub(crate) fn refused(&mut self, queued: &QueuedTask) {
        if let Some(pool) = &mut self.pool
            && pool.last_drawn.as_ref() == Some(&queued.assignment)
        {
            let folder = pool.folder.display();
            log::warn!("taking no more lines from {folder}, as one cannot run here");
            pool.is_closed = true;
        }
    }

    /// Those of the work folder and of the pool.
    fn late_files(&self) -> Result<Vec<LateFile>> {
        let mut files = Vec::new();
        for folder in [&self.folder].into_iter().chain(self.pool.as_ref().map(|pool| &pool.folder))
        {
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
            Err(error) if self.is_fault_of(&path, &error) => self.leave(&path, watches, &error),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The lock of `key`, a file in the work folder, stands for `source`.
    fn absorb(&mut self, source: &Path, key: &Path, file_id: WorkFileId) -> Result<()> {
        let work = self.folder.join(file_id.work());
        // An empty file may be one that its writer has only just created.
        while !self.is_unusable(source) && has_text(source)? {
            let watches = [source, &work].map(|file| Watch::new(file.to_owned()));
            let attempt = match self.copy(source, key, file_id) {
                Err(error) if self.is_fault_of(source, &error) => {
                    self.leave(source, watches, &error);
                    break;
                }
                // Other lines can run meanwhile, but one that is in both files would run twice.
                Err(error) if !self.lacks_lines(source, file_id)? => return Err(error),
                attempt => attempt,
            };
            let copied = self.disk_retry.record(source.display(), attempt)?;
            self.is_blocked |= copied.is_none();
            let Some((_lock, lines)) = copied.flatten() else { break };
            // Another file may have been given the name meanwhile.
            if files::read(source)?.is_some_and(|now| now == lines) {
                let is_from_pool = source != key;
                let removed = match is_from_pool {
                    true => remove_durably(source),
                    false => LateFile::retire(source, &work, lines.size()),
                };
                removed.map_err(at(source))?;
            }
        }
        Ok(())
    }

    /// Whether `source` cannot be read, or is too much for its work file.
    fn is_fault_of(&self, source: &Path, error: &Error) -> bool {
        matches!(error, Error::Oversized { .. })
            || error.unusable_path(&self.folder) == Some(source)
    }

    fn leave(&mut self, source: &Path, watches: [Watch; 2], error: &Error) {
        if self.unusable.insert(source.to_owned(), watches).is_none() {
            log::warn!("the lines of {} are not added and stay: {error}", source.display());
        }
    }

    fn is_unusable(&self, source: &Path) -> bool {
        self.unusable.get(source).is_some_and(|files| !files.iter().any(Watch::has_changed))
    }

    /// Gives the lock of `source` and its lines, if the work file now has them all.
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
        let Some(lines) = files::read(source)? else { return Ok(None) };
        if files::read(&work)?.unwrap_or_default().with(&lines, 0).is_some() {
            let Some(_lock) = lock.try_take_another(&work).map_err(at(&work))? else {
                self.block(work);
                return Ok(None);
            };
            access::create_like(&work, source).map_err(at(&work))?;
            if !files::rewrite(&work, |file| file.with(&lines, 0)).map_err(at(&work))? {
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

impl Pool {
    /// The worker's transfer file, if it is ready.
    fn transfer_file(&self) -> Result<Option<PathBuf>> {
        let Some(name) =
            if_there(fs::read(&self.transfer_marker)).map_err(at(&self.transfer_marker))?
        else {
            return Ok(None);
        };
        let name = String::from_utf8_lossy(&name);
        let transfer_file = self.folder.join(text::trim(&name)).with_extension("taken");
        Ok(has_text(&transfer_file)?.then_some(transfer_file))
    }

    fn next_task(&mut self) -> Result<Option<QueuedTask>> {
        let mut queued_tasks = self.reader.read()?.into_iter();
        while let Some(queued) = queued_tasks.next() {
            let start_value = queued.task.id().start_value(&self.home);
            let watch = Watch::new(start_value.clone());
            if queued.task.is_urgent() && !start_value.try_exists().map_err(at(&start_value))? {
                let cause = format!("there is no {}", start_value.display());
                self.reader.skipped.until_mended(watch, queued.place, cause);
            } else if queued.assignment.aid.is_some() {
                return Ok(Some(queued));
            } else {
                // A duplicate with an id goes in this line's place, and takes this line with it.
                let is_registered = |QueuedTask { assignment, .. }: &QueuedTask| {
                    assignment.aid.is_some() && assignment.covers(&queued.assignment)
                };
                return Ok(Some(queued_tasks.find(is_registered).unwrap_or(queued)));
            }
        }
        Ok(None)
    }

    fn pack(&self, queued: &QueuedTask) -> Result<()> {
        let name = format!("line-{:032x}", fastrand::u128(..));
        durable::replace(&self.transfer_marker, name.as_bytes())
            .map_err(at(&self.transfer_marker))?;
        let transfer_file = self.folder.join(name).with_extension("taking");
        durable::replace(&transfer_file, format!("{}\n", queued.place.text).as_bytes())
            .map_err(at(&transfer_file))
    }

    /// The caller holds the pool's lock. Returns false if the pool's work file is in use.
    fn complete_transfers(&self) -> io::Result<bool> {
        for entry in fs::read_dir(&self.folder)? {
            let transfer_file = entry?.path();
            if transfer_file.extension().is_some_and(|extension| extension == "taking") {
                let (_, taken) = files::open(&transfer_file)?.ok_or(io::ErrorKind::NotFound)?;
                let is_removed =
                    files::rewrite(&self.folder.join(WorkFileId::Shared.work()), |pool| {
                        pool.without(|line| taken.assignments().any(|taken| taken.covers(line)))
                    })?;
                if !is_removed {
                    return Ok(false);
                }
                fs::rename(&transfer_file, transfer_file.with_extension("taken"))?;
                os::sync_folder(&self.folder)?;
            } else if is_half_written(&transfer_file) {
                fs::remove_file(transfer_file)?;
            }
        }
        Ok(true)
    }
}

fn is_half_written(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.contains(".taking.") && name.ends_with(durable::UNFINISHED_SUFFIX)
}

fn has_text(path: &Path) -> Result<bool> {
    match if_there(path.metadata()) {
        Err(error) if error.is_transient() => Err(at(path)(error)),
        // Reading the file names any other fault.
        Err(_) => Ok(true),
        Ok(file) => Ok(file.is_some_and(|file| file.len() > 0)),
    }
}

fn remove_durably(path: &Path) -> io::Result<()> {
    fs::remove_file(path)?;
    path.parent().map_or(Ok(()), os::sync_folder)
}
