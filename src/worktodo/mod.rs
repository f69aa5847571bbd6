//! A worker's side of the work files: lines coming in, and results going out.

mod add_file;
pub(crate) mod files;
pub(crate) mod forwarding;
mod late_lines;
pub(crate) mod line_reader;
mod lock;
pub(crate) mod pending_result;
mod pool;
pub(crate) mod queue;
pub(crate) mod recovery;
mod removal;
pub(crate) mod results;
mod skipped;
mod writers;

use std::io;
use std::path::{Path, PathBuf};

use crate::gimps::TaskId;
use crate::store::FileError;
use crate::store::disk_retry::{self, MaybeTransient};
use crate::work;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Work(#[from] work::Error),
    #[error("cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("cannot use {}: {cause}", path.display())]
    Oversized { path: PathBuf, cause: io::Error },
    #[error("{0} is being run in this work folder by another process")]
    Locked(TaskId),
}

impl From<FileError> for Error {
    fn from(FileError { path, cause }: FileError) -> Self {
        Self::File { path, cause }
    }
}

impl MaybeTransient for Error {
    fn is_transient(&self) -> bool {
        match self {
            Self::Work(error) => error.is_transient(),
            Self::File { cause, .. } => cause.is_transient(),
            _ => false,
        }
    }
}

impl Error {
    /// The file or folder at fault, if the rest of the work folder can still be used.
    fn unusable_path(&self, folder: &Path) -> Option<&Path> {
        use work::Error::{File, StartValue};
        let (Self::File { path, cause }
        | Self::Oversized { path, cause }
        | Self::Work(File(FileError { path, cause }) | StartValue { path, cause })) = self
        else {
            return None;
        };
        let is_lasting = !cause.is_transient() || cause.kind() == io::ErrorKind::PermissionDenied;
        (is_lasting && check_folder(folder).is_ok()).then_some(path)
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Attaches a path to an I/O error.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| match cause.kind() {
        // A limit that the system sets has a code, and may pass.
        io::ErrorKind::FileTooLarge if cause.raw_os_error().is_none() => {
            Error::Oversized { path: path.to_owned(), cause }
        }
        _ => Error::File { path: path.to_owned(), cause },
    }
}

/// Fails unless files can be created in `folder`, or could be if the disk had room.
pub(crate) fn check_folder(folder: &Path) -> Result<()> {
    std::fs::read_dir(folder)
        .and_then(|_| tempfile::tempfile_in(folder))
        .map(drop)
        .or_else(|error| if disk_retry::is_full(&error) { Ok(()) } else { Err(error) })
        .map_err(at(folder))
}
