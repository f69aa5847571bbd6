//! `--pool`: takes one line at a time from a work file that several rigs share.
//!
//! The line goes through a transfer file in the pool, under a random name that the worker has noted
//! in its own folder. While the file is `<name>.taking`, its line may still be in the pool's work
//! file, and the next rig to lock the pool removes it. As `<name>.taken` it is the worker's alone.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::add_file::has_text;
use super::files::{self, WorkFileId};
use super::line_reader::{LineReader, QueuedTask, Watch};
use super::lock::Lock;
use super::queue::Sources;
use super::{Result, at};
use crate::gimps::{Assignment, text};
use crate::store::durable::{self, if_there};

pub(super) struct Pool {
    pub(super) folder: PathBuf,
    pub(super) reader: LineReader,
    /// The worker's folder, where a certification's start value must be.
    home: PathBuf,
    /// The worker's file that names the `.taking` or `.taken` file of its latest line.
    pub(super) transfer_marker: PathBuf,
    last_drawn: Option<Assignment>,
    /// The worker draws no more.
    pub(super) is_closed: bool,
}

impl Pool {
    /// `None` if there is no pool, or it is the work folder itself.
    pub(super) fn new(home: &Path, sources: Sources) -> Option<Self> {
        let is_home = |pool: &Path| {
            pool.canonicalize().is_ok_and(|pool| home.canonicalize().is_ok_and(|home| home == pool))
        };
        sources.pool.filter(|pool| !is_home(pool)).map(|pool| Self {
            folder: pool.to_owned(),
            reader: LineReader::new(pool, &[WorkFileId::Shared], sources.smallest_first),
            home: home.to_owned(),
            transfer_marker: home.join(format!(".mersennary.pool-{}", sources.worker)),
            last_drawn: None,
            is_closed: false,
        })
    }

    /// Moves a pool line to a file for this worker. Gives the pool's work file if that is in use.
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
        }
        Ok((!is_free).then_some(path))
    }

    /// Closes the pool if the refused `line` came from it, or this worker would empty the pool.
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
                // A duplicate that has an id is drawn instead, and its transfer removes both lines.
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

    /// Finishes each `.taking` transfer, under the pool's lock. False if its work file is in use.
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
