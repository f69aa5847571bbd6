//! The checkpoint files of one test: their names, which to resume from, and corrupt ones (`.bad`).

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::checkpoint::{Checkpoint, Extension};
use super::durable::{self, REPLACEMENT_SUFFIX};
use super::savefile::{self, SavefileError};
use super::{FileError, access};
use crate::gimps::WorkType;

const SET_ASIDE_SUFFIX: &str = ".bad";

/// The extensions of the P-1 checkpoints in a task's folder.
pub(crate) fn stages_in(folder: &Path, exponent: u32) -> Result<Vec<Extension>, FileError> {
    let files = files_in(folder, exponent).map_err(FileError::at(folder))?.into_iter();
    let usable = files.filter(CheckpointFile::is_usable).map(|file| file.extension);
    Ok(usable.filter(|extension| extension.is_stage()).collect())
}

/// A file whose name is exactly one that a [`CheckpointDir`] writes.
pub(crate) struct CheckpointFile {
    pub(crate) path: PathBuf,
    pub(crate) extension: Extension,
    /// `None` for the file at [`CheckpointDir::unchecked_path`].
    iteration: Option<u32>,
    /// Empty for a usable file. Otherwise [`REPLACEMENT_SUFFIX`] for a half-written file, or `.bad`
    /// for a corrupt one.
    suffix: &'static str,
}

impl CheckpointFile {
    pub(super) fn is_usable(&self) -> bool {
        self.suffix.is_empty()
    }
}

pub(crate) fn files_in(folder: &Path, exponent: u32) -> io::Result<Vec<CheckpointFile>> {
    let parse = |name: &str| {
        let (name, suffix) = [REPLACEMENT_SUFFIX, SET_ASIDE_SUFFIX, ""]
            .into_iter()
            .find_map(|suffix| Some((name.strip_suffix(suffix)?, suffix)))?;
        let (stem, extension) = name.split_once('.')?;
        let iteration = stem.strip_prefix(&format!("{exponent}-")).and_then(|k| k.parse().ok());
        let extension = Extension::parse(extension)?;
        let path = folder.join(format!("{name}{suffix}"));
        let file = CheckpointFile { path, extension, iteration, suffix };
        (file_name(exponent, iteration, extension) == name).then_some(file)
    };
    Ok(durable::names_in(folder)?.iter().filter_map(|name| parse(name)).collect())
}

fn file_name(exponent: u32, iteration: Option<u32>, extension: Extension) -> String {
    match iteration {
        Some(iteration) => format!("{exponent}-{iteration:09}.{extension}"),
        None => format!("unchecked-{exponent}.{extension}"),
    }
}

pub(crate) fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>, FileError> {
    durable::if_there(fs::read(path)).map_err(FileError::at(path))
}

/// The checkpoints in a task's folder that have the same [`Extension`]. Only the holder of the
/// task's lock may use this.
#[derive(Clone)]
pub(crate) struct CheckpointDir {
    folder: PathBuf,
    exponent: u32,
    extension: Extension,
}

impl CheckpointDir {
    /// Opens the checkpoints in `folder`, and deletes any that a killed process left half written.
    pub(crate) fn open(
        folder: &Path,
        exponent: u32,
        extension: Extension,
    ) -> Result<Self, FileError> {
        let checkpoints = Self { folder: folder.to_owned(), exponent, extension };
        for file in checkpoints.files()?.iter().filter(|file| file.suffix == REPLACEMENT_SUFFIX) {
            durable::discard(&file.path);
        }
        if extension == Extension::Of(WorkType::Prp) {
            checkpoints.adopt_unverified()?;
        }
        Ok(checkpoints)
    }

    /// Renames PRPLL's `<p>-unverified.prp` to an ordinary checkpoint, which is checked when the
    /// test resumes. If the file kept its name and the user later switched back to PRPLL, PRPLL
    /// would resume from that old iteration.
    fn adopt_unverified(&self) -> Result<(), FileError> {
        let path = self.folder.join(format!("{}-unverified.prp", self.exponent));
        let Some(bytes) = read_if_there(&path)? else { return Ok(()) };
        let Ok(found) = savefile::decode(&bytes) else { return Ok(()) };
        let iteration = found.state.iteration;
        if iteration == 0 || self.iterations()?.contains(&iteration) {
            durable::discard(&path);
            return Ok(());
        }
        fs::rename(&path, self.path(iteration)).map_err(FileError::at(&path))
    }

    pub(crate) fn path(&self, iteration: u32) -> PathBuf {
        self.folder.join(file_name(self.exponent, Some(iteration), self.extension))
    }

    /// The file for a [`super::Unchecked`] state, saved when a shutdown leaves no time for a check.
    pub(crate) fn unchecked_path(&self) -> PathBuf {
        self.folder.join(file_name(self.exponent, None, self.extension))
    }

    /// The newest intact checkpoint whose iteration is in `range`. Corrupt ones met on the way are
    /// renamed to `.bad`. A file that cannot be read is an error: it may well be intact, and
    /// skipping it would lose work.
    pub(crate) fn newest(
        &self,
        range: &RangeInclusive<u32>,
    ) -> Result<Option<Checkpoint>, FileError> {
        for iteration in self.iterations()?.into_iter().filter(|k| range.contains(k)) {
            let path = self.path(iteration);
            match savefile::decode(&fs::read(&path).map_err(FileError::at(&path))?) {
                Ok(found) if self.fits(&found, iteration) => return Ok(Some(found)),
                Ok(_) => self.set_aside(iteration, "its header does not match its name")?,
                Err(SavefileError::Damaged(why)) => self.set_aside(iteration, why)?,
                Err(newer) => return Err(FileError { path, cause: io::Error::other(newer) }),
            }
        }
        Ok(None)
    }

    pub(super) fn is_set_aside(&self, iteration: u32) -> Result<bool, FileError> {
        let mut files = self.files()?.into_iter();
        Ok(files.any(|file| (file.iteration, file.suffix) == (Some(iteration), SET_ASIDE_SUFFIX)))
    }

    pub(crate) fn set_aside(&self, iteration: u32, why: impl Display) -> Result<(), FileError> {
        let path = self.path(iteration);
        let bad = path.with_added_extension(&SET_ASIDE_SUFFIX[1..]);
        log::warn!("setting a checkpoint aside as {}: {why}", bad.display());
        durable::if_there(fs::rename(&path, bad)).map(drop).map_err(FileError::at(&path))
    }

    pub(super) fn write(&self, checkpoint: &Checkpoint) -> Result<(), FileError> {
        let path = self.path(checkpoint.state.iteration);
        access::create_dir_all(&self.folder)
            .and_then(|()| durable::replace(&path, &savefile::encode(checkpoint)))
            .map_err(|cause| FileError { path, cause })
    }

    pub(super) fn remove(&self, iteration: u32) {
        durable::discard(&self.path(iteration));
    }

    /// The iterations that have a checkpoint, newest first.
    pub(super) fn iterations(&self) -> Result<Vec<u32>, FileError> {
        let usable = self.files()?.into_iter().filter(CheckpointFile::is_usable);
        let mut iterations: Vec<u32> = usable.filter_map(|file| file.iteration).collect();
        iterations.sort_unstable_by(|a, b| b.cmp(a));
        Ok(iterations)
    }

    fn files(&self) -> Result<Vec<CheckpointFile>, FileError> {
        let mut files =
            files_in(&self.folder, self.exponent).map_err(FileError::at(&self.folder))?;
        files.retain(|file| file.extension == self.extension);
        Ok(files)
    }

    pub(super) fn fits(&self, Checkpoint { state, .. }: &Checkpoint, iteration: u32) -> bool {
        (state.residue.exponent(), state.iteration, state.form.extension())
            == (self.exponent, iteration, self.extension)
    }
}
