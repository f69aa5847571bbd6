//! Rescues the lines that another program writes to a work file or an `.add` file after we have
//! replaced or removed that file.
//!
//! A program that holds the file open goes on writing to the old file. So we keep the old file as
//! `<work file>.<id>-<bytes read>.late`, until the program has closed it and all its lines have
//! been copied to the work file.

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

/// Where the system cannot tell whether a `.late` file has a writer, the file is kept just in case,
/// unless the folder has more than this many.
const MAX_WITH_UNKNOWN_WRITERS: usize = 16;

pub(super) struct LateFile {
    work: PathBuf,
    id: String,
    /// The length in bytes of the part of this `.late` file whose lines have already reached the
    /// work file. Only lines after that part are new.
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

    /// Makes a `.late` file as a hard link to a work file that is about to be replaced.
    pub(super) fn link(work: &Path, read: usize) -> io::Result<Self> {
        let late = Self::new(work, read);
        fs::hard_link(work.canonicalize()?, late.path()).map(|()| late)
    }

    /// Renames an `.add` file to a `.late` file, once the lines in its first `read` bytes have been
    /// copied to `work`.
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

    /// Deletes this `.late` file if it has no writer and no new lines, or is still a hard link to
    /// the current work file. Errors are ignored, since [`Self::merge`] later handles a file that
    /// stays.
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

    /// The lines of this `.late` file that have not been copied to the work file, including a last
    /// line that is still being written.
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

    /// Copies this `.late` file's new lines to the work file, and deletes the `.late` file once no
    /// program can still write to it. Returns false if the work file is in use.
    pub(super) fn merge(&self) -> Result<bool> {
        let (path, work) = (self.path(), &self.work);
        let Some(_lock) = Lock::try_take(work).map_err(at(work))? else { return Ok(false) };
        let Some(file) = text::open(&path).map_err(at(&path))? else { return Ok(true) };
        // Checks for writers before reading. In the other order, a writer could add a line and
        // close the file in between, and that line would be lost.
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

    /// Whether `file` is still the current work file. That happens if a kill or an error came
    /// between hard-linking the work file and replacing it.
    fn is_work_file(&self, file: &File) -> io::Result<bool> {
        Ok(if_there(os::is_same_file(file, &self.work))? == Some(true))
    }
}
