//! `--pool`: takes one line at a time from a work file that several rigs share.
//!
//! The line moves through a transfer file in the pool's folder, under a random name that the worker
//! first records in its own folder. While the transfer file is `<name>.taking`, the line may still
//! be in the pool's work file too. Whichever rig next locks the pool deletes the line from that
//! work file, and renames the transfer file to `<name>.taken`. The line is then the worker's alone.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::add_file::has_text;
use super::files::{self, WorkFileId};
use super::line_reader::{LineReader, QueuedTask, Watch};
use super::lock::Lock;
use super::order::Order;
use super::queue::Sources;
use super::{Result, at};
use crate::gimps::{Assignment, text};
use crate::store::durable::{self, if_there};

const MARKER_PREFIX: &str = ".mersennary.pool-";

/// Whether a worker in this work folder has ever drawn a line from a pool.
pub(crate) fn has_used_a_pool(home: &Path) -> Result<bool> {
    Ok(durable::names_in(home)
        .map_err(at(home))?
        .iter()
        .any(|name| name.starts_with(MARKER_PREFIX)))
}

pub(super) struct Pool {
    pub(super) folder: PathBuf,
    pub(super) reader: LineReader,
    /// The worker's folder, where a certification's start value must be.
    home: PathBuf,
    /// A file in the worker's folder that holds the name of the worker's latest transfer file
    /// (`.taking` or `.taken`).
    pub(super) transfer_marker: PathBuf,
    last_drawn: Option<Assignment>,
    /// Set once this worker is to take no more lines from the pool.
    pub(super) is_closed: bool,
}

impl Pool {
    /// `None` if no pool was given, or if the pool is the work folder itself.
    pub(super) fn new(home: &Path, sources: Sources) -> Option<Self> {
        sources.pool.filter(|pool| !durable::is_same_folder(pool, home)).map(|pool| Self {
            folder: pool.to_owned(),
            reader: LineReader::new(pool, &[WorkFileId::Shared], sources.smallest_first),
            home: home.to_owned(),
            transfer_marker: home.join(format!("{MARKER_PREFIX}{}", sources.worker)),
            last_drawn: None,
            is_closed: false,
        })
    }

    /// Moves the pool's next line into a transfer file for this worker. If the pool's work file is
    /// in use, returns its path, and the caller must retry.
    pub(super) fn draw(&mut self) -> Result<Option<PathBuf>> {
        let path = self.folder.join(WorkFileId::Shared.work());
        let lock = Lock::try_take(&path).map_err(at(&path))?;
        let mut is_free = lock.is_some() && self.complete_transfers().map_err(at(&path))?;
        if is_free
            && self.transfer_file()?.is_none()
            && let Some(queued) = self.next_task()?
        {
            self.begin_transfer(&queued)?;
            self.last_drawn = Some(queued.assignment);
            is_free = self.complete_transfers().map_err(at(&path))?;
            // `forget` takes a lock of its own in the pool, which it cannot while this one is held.
            drop(lock);
            Order::forget(&self.folder, queued.task.exponent);
        }
        Ok((!is_free).then_some(path))
    }

    /// Stops drawing from the pool if `line`, which this worker cannot run, came from there. The
    /// worker would otherwise drain the pool, taking and refusing one line after another.
    pub(super) fn refused(&mut self, line: &Assignment) {
        if self.last_drawn.as_ref() == Some(line) {
            let pool = self.folder.display();
            log::warn!("taking no more lines from {pool}, as one cannot run here");
            self.is_closed = true;
        }
    }

    /// The `.taken` file with the line that this worker drew from the pool, if it is ready.
    pub(super) fn transfer_file(&self) -> Result<Option<PathBuf>> {
        let marker = &self.transfer_marker;
        let Some(name) = if_there(fs::read(marker)).map_err(at(marker))? else { return Ok(None) };
        let name = String::from_utf8_lossy(&name);
        let transfer_file = self.folder.join(text::trim(&name)).with_extension("taken");
        Ok(has_text(&transfer_file)?.then_some(transfer_file))
    }

    fn next_task(&mut self) -> Result<Option<QueuedTask>> {
        let mut queued_tasks = self.reader.read()?.into_iter();
        while let Some(queued) = queued_tasks.next() {
            let start_value = queued.task.id().start_value(&self.home);
            let watch = Watch::new(start_value.clone());
            if queued.task.is_urgent()
                && !durable::exists(&start_value).map_err(at(&start_value))?
            {
                let cause = format!("there is no {}", start_value.display());
                self.reader.skipped.until_mended(watch, queued.place, cause);
            } else if queued.assignment.aid.is_some() {
                return Ok(Some(queued));
            } else {
                // This line has no assignment id. If a duplicate has one, the duplicate is drawn
                // instead, and its transfer removes both lines from the pool.
                let is_registered = |QueuedTask { assignment, .. }: &QueuedTask| {
                    assignment.aid.is_some() && assignment.covers(&queued.assignment)
                };
                return Ok(Some(queued_tasks.find(is_registered).unwrap_or(queued)));
            }
        }
        Ok(None)
    }

    fn begin_transfer(&self, queued: &QueuedTask) -> Result<()> {
        let name = format!("line-{:032x}", fastrand::u128(..));
        durable::replace(&self.transfer_marker, name.as_bytes())
            .map_err(at(&self.transfer_marker))?;
        let transfer_file = self.folder.join(name).with_extension("taking");
        durable::replace(&transfer_file, format!("{}\n", queued.place.text).as_bytes())
            .map_err(at(&transfer_file))
    }

    /// Removes the line of each `.taking` file from the pool's work file, and renames the `.taking`
    /// file to `.taken`. The caller must hold the pool's lock. Returns false if the pool's work
    /// file is in use.
    fn complete_transfers(&self) -> io::Result<bool> {
        for name in durable::names_in(&self.folder)? {
            let transfer_file = self.folder.join(&name);
            if name.ends_with(".taking") {
                let (_, taken) = files::open(&transfer_file)?.ok_or(io::ErrorKind::NotFound)?;
                let is_removed =
                    files::rewrite(&self.folder.join(WorkFileId::Shared.work()), |pool| {
                        pool.without(|line| taken.assignments().any(|taken| taken.covers(line)))
                    })?;
                if !is_removed {
                    return Ok(false);
                }
                durable::rename(&transfer_file, &transfer_file.with_extension("taken"))?;
            } else if name.contains(".taking.") && name.ends_with(durable::UNFINISHED_SUFFIX) {
                fs::remove_file(transfer_file)?;
            }
        }
        Ok(true)
    }
}
