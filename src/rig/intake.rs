//! Moves lines into a work file from its `.add` file and from a pool, so that a kill at any moment
//! neither loses nor repeats one.
//!
//! A source file is deleted only once the work file has all its lines, and a line that is there
//! already is not added again.
//!
//! A pool's line goes through a parcel, a file in the pool under a random name that the worker has
//! noted in its own folder. As `<name>.taking` its line may still be in the pool's work file, and
//! whichever rig locks that next removes it. As `<name>.taken` it is the worker's alone.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::lane::{self, Lane};
use super::queue::{Job, Queue, Watch};
use super::{Result, Sources, at};
use crate::gimps::{Assignment, Lock, WorkFile, text};
use crate::store::outage::Outage;
use crate::store::{access, durable};

pub(super) struct Intake {
    folder: PathBuf,
    own: Lane,
    pool: Option<Pool>,
    /// The files whose locks were found taken, and have been reported.
    blocked_on: HashSet<PathBuf>,
    is_blocked: bool,
    outage: Outage,
}

struct Pool {
    folder: PathBuf,
    queue: Queue,
    /// The worker's folder, where a certification's start value must be.
    home: PathBuf,
    /// The worker's file that names its latest parcel.
    ticket: PathBuf,
    last_drawn: Option<Assignment>,
    is_closed: bool,
}

impl Intake {
    pub(super) fn new(folder: &Path, sources: Sources) -> Self {
        let is_elsewhere = |pool: &&Path| pool.canonicalize().ok() != folder.canonicalize().ok();
        let pool = sources.pool.filter(is_elsewhere).map(|pool| Pool {
            folder: pool.to_owned(),
            queue: Queue::new(pool, &[Lane::Shared], sources.smallest_first),
            home: folder.to_owned(),
            ticket: folder.join(format!(".mersennary.pool-{}", sources.worker)),
            last_drawn: None,
            is_closed: false,
        });
        let own = Lane::Worker(sources.worker);
        let (blocked_on, is_blocked, outage) = Default::default();
        Self { folder: folder.to_owned(), own, pool, blocked_on, is_blocked, outage }
    }

    /// Whether lines wait for a lock or the disk, as of the last [`Self::collect`] and since.
    pub(super) fn is_blocked(&self) -> bool {
        self.is_blocked
    }

    pub(super) fn has_changed(&self) -> bool {
        [self.own, Lane::Shared].iter().any(|lane| has_text(&self.folder.join(lane.additions())))
            || self.pool.as_ref().is_some_and(|pool| !pool.is_closed && pool.queue.has_changed())
    }

    /// Call this before each reading of the work files, which must not run a line that a source
    /// still holds.
    pub(super) fn collect(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.is_blocked) {
            self.blocked_on.clear();
        }
        if let Some(pool) = &self.pool
            && let Some(parcel) = pool.parcel()
        {
            self.absorb(&parcel, &pool.ticket.clone(), self.own)?;
        }
        for lane in [self.own, Lane::Shared] {
            let additions = self.folder.join(lane.additions());
            self.absorb(&additions, &additions, lane)?;
        }
        Ok(())
    }

    /// Whether a line has left the pool for [`Self::collect`] to bring in.
    pub(super) fn draw_from_pool(&mut self) -> Result<bool> {
        let Some(pool) = self.pool.as_mut().filter(|pool| !pool.is_closed) else {
            return Ok(false);
        };
        if pool.parcel().is_some() {
            return Ok(false);
        }
        let path = pool.folder.join(Lane::Shared.work());
        let Some(_lock) = Lock::try_take(&path).map_err(at(&path))? else {
            self.block(path);
            return Ok(false);
        };
        pool.complete_parcels().map_err(at(&path))?;
        if pool.parcel().is_none()
            && let Some(job) = pool.next_job()?
        {
            pool.pack(&job)?;
            pool.last_drawn = Some(job.assignment);
            pool.complete_parcels().map_err(at(&path))?;
        }
        Ok(pool.parcel().is_some())
    }

    /// A worker that cannot run what it draws would empty the pool, so it draws no more.
    pub(super) fn refused(&mut self, job: &Job) {
        if let Some(pool) = &mut self.pool
            && pool.last_drawn.as_ref() == Some(&job.assignment)
        {
            let folder = pool.folder.display();
            log::warn!("taking no more lines from {folder}, as one cannot run here");
            pool.is_closed = true;
        }
    }

    /// The lock of `key`, a file in the work folder, stands for `source`.
    fn absorb(&mut self, source: &Path, key: &Path, lane: Lane) -> Result<()> {
        // An empty file may be one that its writer has only just created.
        while has_text(source) {
            // Other lines can run meanwhile, but one that is in both files would run twice.
            let attempt = match self.copy(source, key, lane) {
                Err(error) if !self.lacks_lines(source, lane)? => return Err(error),
                attempt => attempt,
            };
            let copied = self.outage.ride(source.display(), attempt)?;
            self.is_blocked |= copied.is_none();
            let Some((_lock, lines)) = copied.flatten() else { break };
            // A shell's `>>` takes no lock.
            if lane::read(source)?.is_some_and(|now| now == lines) {
                remove_durably(source).map_err(at(source))?;
            }
        }
        Ok(())
    }

    /// Gives the lock of `source` and its lines, if the work file now has them all.
    fn copy(&mut self, source: &Path, key: &Path, lane: Lane) -> Result<Option<(Lock, WorkFile)>> {
        let work = self.folder.join(lane.work());
        let Some(lock) = Lock::try_take(key).map_err(at(key))? else {
            self.block(key.to_owned());
            return Ok(None);
        };
        let Some(lines) = lane::read(source)? else { return Ok(None) };
        if lane::read(&work)?.unwrap_or_default().with(&lines).is_some() {
            let Some(_lock) = lock.try_take_another(&work).map_err(at(&work))? else {
                self.block(work);
                return Ok(None);
            };
            access::create_like(&work, source).map_err(at(&work))?;
            lane::rewrite(&work, |file| file.with(&lines)).map_err(at(&work))?;
            log::info!("adding the lines of {} to {}", source.display(), lane.work());
        }
        Ok(Some((lock, lines)))
    }

    fn lacks_lines(&self, source: &Path, lane: Lane) -> Result<bool> {
        let work = lane::read(&self.folder.join(lane.work()))?.unwrap_or_default();
        Ok(lane::read(source)?.is_some_and(|lines| work.with(&lines).is_some()))
    }

    fn block(&mut self, file: PathBuf) {
        let lock = Lock::path(&file);
        if self.blocked_on.insert(file) {
            log::info!("new lines are waiting for {} to go", lock.display());
        }
        self.is_blocked = true;
    }
}

impl Pool {
    /// The worker's parcel, if it is ready.
    fn parcel(&self) -> Option<PathBuf> {
        let name = fs::read_to_string(&self.ticket).ok()?;
        Some(self.folder.join(text::trim(&name)).with_extension("taken")).filter(|p| has_text(p))
    }

    fn next_job(&mut self) -> Result<Option<Job>> {
        let mut jobs = self.queue.read()?.into_iter();
        while let Some(job) = jobs.next() {
            let start_value = job.order.start_value(&self.home);
            let watch = Watch::new(start_value.clone());
            if job.order.is_urgent() && !start_value.exists() {
                let cause = format!("there is no {}", start_value.display());
                self.queue.refuse_until(watch, job.place, cause);
            } else if job.assignment.aid.is_some() {
                return Ok(Some(job));
            } else {
                // A duplicate with an id goes in this line's place, and takes this line with it.
                let is_registered = |Job { assignment, .. }: &Job| {
                    assignment.aid.is_some() && assignment.covers(&job.assignment)
                };
                return Ok(Some(jobs.find(is_registered).unwrap_or(job)));
            }
        }
        Ok(None)
    }

    fn pack(&self, job: &Job) -> Result<()> {
        let name = format!("line-{:032x}", fastrand::u128(..));
        durable::replace(&self.ticket, name.as_bytes()).map_err(at(&self.ticket))?;
        let parcel = self.folder.join(name).with_extension("taking");
        durable::replace(&parcel, format!("{}\n", job.place.text).as_bytes()).map_err(at(&parcel))
    }

    /// The caller holds the pool's lock.
    fn complete_parcels(&self) -> io::Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let parcel = entry?.path();
            if parcel.extension().is_some_and(|extension| extension == "taking") {
                let (_, taken) = lane::open(&parcel)?.ok_or(io::ErrorKind::NotFound)?;
                lane::rewrite(&self.folder.join(Lane::Shared.work()), |pool| {
                    pool.without(|line| taken.assignments().any(|taken| taken.covers(line)))
                })?;
                fs::rename(&parcel, parcel.with_extension("taken"))?;
                durable::sync_folder(&self.folder)?;
            } else if is_half_written(&parcel) {
                fs::remove_file(parcel)?;
            }
        }
        Ok(())
    }
}

fn is_half_written(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.contains(".taking.") && name.ends_with(durable::UNFINISHED_SUFFIX)
}

fn has_text(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.len() > 0)
}

fn remove_durably(path: &Path) -> io::Result<()> {
    fs::remove_file(path)?;
    path.parent().map_or(Ok(()), durable::sync_folder)
}
