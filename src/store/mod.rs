//! Files that must survive a crash.

pub(crate) mod access;
pub(crate) mod background;
pub(crate) mod checkpoint;
pub(crate) mod checkpoint_dir;
pub(crate) mod disk_budget;
pub(crate) mod disk_retry;
pub(crate) mod durable;
pub(crate) mod file_lock;
pub(crate) mod foreign;
pub(crate) mod gpuowl6;
pub(crate) mod residues;
mod savefile;
pub(crate) mod task_dir;
pub(crate) mod unchecked;
pub(crate) mod writer;

use std::io;
use std::path::{Path, PathBuf};

use self::disk_retry::MaybeTransient;

#[derive(Debug, thiserror::Error)]
#[error("cannot use {}: {cause}", path.display())]
pub(crate) struct FileError {
    pub(crate) path: PathBuf,
    pub(crate) cause: io::Error,
}

impl FileError {
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self { path: path.to_owned(), cause }
    }

    /// Whether the file is past a limit of ours. One that the system sets has a code, and may pass.
    pub(crate) fn is_oversized(&self) -> bool {
        self.cause.kind() == io::ErrorKind::FileTooLarge && self.cause.raw_os_error().is_none()
    }
}

impl MaybeTransient for FileError {
    fn is_transient(&self) -> bool {
        self.cause.is_transient()
    }
}
