//! Lines that a program writes to a work file or an `.add` file after we replaced or removed it.
//!
//! A program that holds the file open goes on writing to the old one. The old file therefore keeps a name,
//! `<work file>.<id>-<bytes read>.late`, until it is closed and the work file has all its lines.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::lock::Lock;
use super::writers;
use super::{Result, at, files};
use crate::gimps::{WorkFile, text};
use crate::os::{self, Writers};
use crate::store::access;
use crate::store::durable::{self, folder_of, if_there};

/// The most `.late` files that are kept where the system cannot tell whether they have a writer.
const MAX_WITH_UNKNOWN_WRITERS: usize = 16;

pub(super) struct LateFile {
    work: PathBuf,
    id: String,
    /// How many bytes at the file's start hold lines that the work file has had.
    read: usize,
}

impl LateFile {
    pub(super) fn all(folder: &Path) -> io::Result<Vec<Self>> {
        let parse = |name: &str| {
            let (work, rest) = name.strip_suffix(".late")?.rsplit_once('.')?;
            let (id, read) = rest.split_once('-').filter(|_| work.starts_with("worktodo"))?;
            Some(Self { work: folder.join(work), id: id.into(), read: read.parse().ok()? })
        };
        Ok(durable::names_in(folder)?.iter().filter_map(|name| parse(name)).collect())
    }

    /// Gives a second name to a work file that is about to be replaced.
    pub(super) fn link(work: &Path, read: usize) -> io::Result<Self> {
        let late = Self::new(work, read);
        fs::hard_link(work.canonicalize()?, late.path()).map(|()| late)
    }

    /// Removes an `.add` file whose first `read` bytes are in `work`.
    pub(super) fn retire(additions: &Path, work: &Path, read: usize) -> io::Result<()> {
        let late = Self::new(work, read);
        durable::rename(additions, &late.path()).map(|()| late.discard_if_unused())
    }

    fn new(work: &Path, read: usize) -> Self {
        Self { work: work.to_owned(), id: format!("{:08x}", fastrand::u32(..)), read }
    }

    pub(super) fn path(&self) -> PathBuf {
        self.work.with_added_extension(format!("{}-{}.late", self.id, self.read))
    }

    pub(super) fn work(&self) -> &Path {
        &self.work
    }

    /// Removes this `.late` file if it has no writer and no new lines, or is still the work file
    /// itself. A file that stays is merged later, so errors do not matter.
    pub(super) fn discard_if_unused(self) {
        let is_unused = |file: File| {
            let is_closed = match Writers::of(&file) {
                Writers::Unknown => {
                    Self::all(folder_of(&self.work))?.len() > MAX_WITH_UNKNOWN_WRITERS
                }
                known => known == Writers::Absent,
            };
            Ok(is_closed && !self.has_grown(&file)? || self.is_work_file(&file)?)
        };
        if let Ok(true) = File::open(self.path()).and_then(is_unused) {
            let _ = fs::remove_file(self.path());
        }
    }

    /// The lines that the work file has yet to get, with any that is still being written.
    pub(super) fn unread_lines(&self) -> io::Result<WorkFile> {
        let unread = WorkFile::default().with(&files::all_lines(&self.path())?, self.read);
        WorkFile::read(&unread.unwrap_or_default()[..])
    }

    pub(super) fn has_writer(&self) -> bool {
        writers::has_one(&self.path())
    }

    /// Whether [`Self::merge`] has anything to do.
    pub(super) fn is_due(&self) -> io::Result<bool> {
        let Some(file) = text::open(&self.path())? else { return Ok(false) };
        Ok(!writers::may_remain(&file) || self.has_grown(&file)? || self.is_work_file(&file)?)
    }

    /// Adds the new lines to the work file, and removes this file once it is closed. Returns false
    /// if the work file is in use.
    pub(super) fn merge(&self) -> Result<bool> {
        let (path, work) = (self.path(), &self.work);
        let Some(_lock) = Lock::try_take(work).map_err(at(work))? else { return Ok(false) };
        let Some(file) = text::open(&path).map_err(at(&path))? else { return Ok(true) };
        // Writers are looked for before the file is read, so that their last lines are seen.
        let is_closed = !writers::may_remain(&file);
        if self.is_work_file(&file).map_err(at(&path))? {
            return fs::remove_file(&path).map(|()| true).map_err(at(&path));
        }
        let lines = files::whole_lines(&file).map_err(at(&path))?;
        access::create_like(work, &path).map_err(at(work))?;
        if !files::rewrite(work, |old| old.with(&lines, self.read)).map_err(at(work))? {
            return Ok(false);
        }
        let renamed = Self { work: work.clone(), id: self.id.clone(), read: lines.size() }.path();
        let outcome = match is_closed {
            true => durable::remove(&path),
            false if renamed == path => Ok(()),
            false => durable::rename(&path, &renamed),
        };
        outcome.map(|()| true).map_err(at(&path))
    }

    fn has_grown(&self, file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.len() > self.read as u64)
    }

    /// True if a kill or an error came between linking the work file and replacing it.
    fn is_work_file(&self, file: &File) -> io::Result<bool> {
        Ok(if_there(os::is_same_file(file, &self.work))? == Some(true))
    }
}
