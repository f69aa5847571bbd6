//! A task's folder as seen from outside, without its lock: how far the task has come, whether it is
//! running, and how much disk it takes. A worker may change the folder meanwhile.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::checkpoint::Extension;
use super::checkpoint_dir::{self, CheckpointFile};
use super::durable::{self, if_there};
use super::task_dir::{self, folder_name, parse_folder_name};
use super::task_marks::{self, RunBy, STOP_NAME};
use super::{FileError, Residues, disk_budget, file_lock, residue_dir, savefile, unchecked};
use crate::gimps::{TaskId, Work};
use crate::residue::word_form_size;

/// More than the header of any checkpoint or unchecked state.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub(crate) struct TaskFolder {
    pub(crate) task_id: TaskId,
    path: PathBuf,
}

/// What the first lines of a saved state say.
#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub(crate) iteration: u32,
    /// The time that iterations 0 to `iteration` took. Zero if the file does not say.
    pub(crate) elapsed: Duration,
    /// The block length of the Gerbicz check. A PRP test saves only at multiples of it.
    pub(crate) block: Option<u32>,
}

/// The state that a task would resume from, if that state proves intact.
#[derive(Clone, Copy)]
pub(crate) struct Saved {
    pub(crate) header: Header,
    pub(crate) extension: Extension,
    /// When the task last wrote a state.
    pub(crate) written: SystemTime,
}

impl TaskFolder {
    pub(crate) fn new(work_folder: &Path, task_id: TaskId) -> Self {
        Self { task_id, path: work_folder.join(folder_name(task_id)) }
    }

    /// Everything in the work folder that is named as a task's folder, sorted by exponent.
    pub(crate) fn all(work_folder: &Path) -> Result<Vec<Self>, FileError> {
        let mut names = durable::names_in(work_folder).map_err(FileError::at(work_folder))?;
        names.sort();
        let parse = |name: &String| parse_folder_name(name).filter(|&id| folder_name(id) == *name);
        let mut task_ids = Vec::from_iter(names.iter().filter_map(parse));
        task_ids.sort_by_key(|task_id| task_id.exponent);
        Ok(task_ids.into_iter().map(|task_id| Self::new(work_folder, task_id)).collect())
    }

    pub(crate) fn name(&self) -> String {
        folder_name(self.task_id)
    }

    /// Whether some process is computing the task. This tests the lock on the task's disk
    /// reservation. Testing the task's own lock would hold it for an instant, and a worker that
    /// tried it just then would pass over the line.
    pub(crate) fn is_running(&self) -> bool {
        file_lock::is_held(&self.path.join(disk_budget::FILE_NAME))
    }

    pub(crate) fn run_by(&self) -> Option<RunBy> {
        RunBy::ALL.into_iter().find(|mark| self.path.join(mark.file_name()).exists())
    }

    /// Records that a work line used this folder, unless the folder says who did.
    pub(crate) fn mark_as_queued(&self) -> Result<(), FileError> {
        match self.run_by().is_none() && self.saved(None)?.is_some() {
            true => self.create_mark(RunBy::Line.file_name()),
            false => Ok(()),
        }
    }

    /// Asks a worker that holds the folder to stop its task. Does nothing if none may hold it.
    pub(crate) fn request_stop(&self) -> Result<(), FileError> {
        let is_locked = self.path.join(task_dir::LOCK_NAME).exists();
        match is_locked && self.run_by() != Some(RunBy::Command) {
            true => self.create_mark(STOP_NAME),
            false => Ok(()),
        }
    }

    fn create_mark(&self, name: &str) -> Result<(), FileError> {
        if_there(task_marks::create(&self.path, name)).map(drop).map_err(self.in_folder())
    }

    /// Whether the checkpoints are those of a test whose result was reported.
    pub(crate) fn is_reported(&self) -> Result<bool, FileError> {
        let has = |name| durable::exists(&self.path.join(name)).map_err(self.in_folder());
        Ok(has(task_dir::REPORTED_NAME)? || has(task_dir::ANSWERED_NAME)?)
    }

    /// Whether a PRP test has got as far as the receipt of its proof.
    pub(crate) fn has_receipt(&self) -> Result<bool, FileError> {
        let receipt = self.path.join(format!("{}-proof.json", self.task_id.exponent));
        durable::exists(&receipt).map_err(self.in_folder())
    }

    /// Whether the folder has a file named as a checkpoint, even a damaged one.
    pub(crate) fn has_checkpoints(&self) -> Result<bool, FileError> {
        Ok(!self.checkpoints().map_err(self.in_folder())?.is_empty())
    }

    /// The furthest state from which `work` could resume, or for `None` any work. Only headers are
    /// read, so a file that is damaged further on still counts.
    pub(crate) fn saved(&self, work: Option<&Work>) -> Result<Option<Saved>, FileError> {
        let is_reported = work.map(|work| task_dir::is_reported(&self.path, work)).transpose();
        if is_reported.map_err(self.in_folder())? == Some(true) {
            return Ok(None);
        }
        let mut states = Vec::new();
        for file in self.checkpoints().map_err(self.in_folder())? {
            if file.is_usable() && work.is_none_or(|work| has_bounds(work, file.extension)) {
                let state = if_there(self.read_header(&file)).map_err(FileError::at(&file.path))?;
                states.extend(state.flatten());
            }
        }
        let written = states.iter().map(|state| state.written).max();
        let is_stage2 = |state: &Saved| matches!(state.extension, Extension::Stage2 { .. });
        let furthest = states.into_iter().max_by_key(|it| (is_stage2(it), it.header.iteration));
        Ok(furthest.zip(written).map(|(state, written)| Saved { written, ..state }))
    }

    fn checkpoints(&self) -> io::Result<Vec<CheckpointFile>> {
        let files = if_there(checkpoint_dir::files_in(&self.path, self.task_id.exponent))?;
        let is_own = |file: &CheckpointFile| file.extension.is_for(self.task_id.work_type);
        Ok(files.into_iter().flatten().filter(is_own).collect())
    }

    /// `None` for a file that is too short to hold a residue, or has no known header.
    fn read_header(&self, checkpoint: &CheckpointFile) -> io::Result<Option<Saved>> {
        let file = File::open(&checkpoint.path)?;
        let metadata = file.metadata()?;
        if metadata.len() < word_form_size(self.task_id.exponent) as u64 {
            return Ok(None);
        }
        let mut lines = BufReader::new(file.take(MAX_HEADER_BYTES)).split(b'\n');
        let first = lines.next().transpose()?.unwrap_or_default();
        let header = match savefile::peek(&first) {
            None => lines.next().transpose()?.and_then(|second| unchecked::peek(&second)),
            header => header,
        };
        let (extension, written) = (checkpoint.extension, metadata.modified()?);
        Ok(header.map(|header| Saved { header, extension, written }))
    }

    /// The bytes of all files in the folder, whoever wrote them, and in the folders of its proof
    /// residues on other disks.
    pub(crate) fn bytes(&self) -> u64 {
        let mut folders = residue_dir::folders(&self.path).unwrap_or_default();
        folders.retain(|folder| !folder.starts_with(&self.path));
        folders.iter().chain([&self.path]).map(|folder| bytes_below(folder)).sum()
    }

    /// The bytes that [`super::TaskLock::discard`] would free. This is slow for another program's
    /// proof residues, since each must be read to tell whose it is.
    pub(crate) fn own_bytes(&self) -> Result<u64, FileError> {
        let list = || {
            let residues = Residues::open(&self.path, self.task_id.exponent)?.own_files()?;
            let others = task_dir::own_files(&self.path, self.task_id, |_| false)?;
            Ok(BTreeSet::from_iter(residues.into_iter().chain(others)))
        };
        let files = list().map_err(self.in_folder())?;
        Ok(files.iter().flat_map(fs::symlink_metadata).map(|file| file.len()).sum())
    }

    fn in_folder(&self) -> impl Fn(io::Error) -> FileError {
        FileError::at(&self.path)
    }
}

/// False if `work` is a P-1 that fixes other bounds than those of a checkpoint's `extension`.
fn has_bounds(work: &Work, extension: Extension) -> bool {
    let Work::Pm1 { params, .. } = work else { return true };
    let allows = |bound: Option<u64>, value: u32| bound.is_none_or(|it| it == u64::from(value));
    match extension {
        Extension::Stage1 { b1 } => allows(params.b1, b1),
        Extension::Stage2 { b1, b2 } => allows(params.b1, b1) && allows(params.b2, b2),
        Extension::Of(_) => false,
    }
}

/// Follows no link below `folder`, and leaves out what cannot be read.
fn bytes_below(folder: &Path) -> u64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(found) if found.is_dir() => bytes_below(&entry.path()),
        found => found.map_or(0, |found| found.len()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(size).sum()
}
