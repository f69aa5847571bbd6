//! Storage that must survive a crash: checkpoints, proof residues, task folders and atomic writes.

pub(crate) mod access;
mod checkpoint;
pub(crate) mod checkpoint_dir;
mod checkpoint_writer;
mod disk_budget;
mod disk_need;
pub(crate) mod disk_retry;
mod disk_thread;
mod disk_trouble;
pub(crate) mod durable;
pub(crate) mod file_lock;
pub(crate) mod foreign;
mod gpuowl6;
pub(crate) mod progress_stub;
pub(crate) mod residue_dir;
mod residues;
mod savefile;
mod task_dir;
mod task_folder;
mod task_marks;
pub(crate) mod unchecked;

use std::io;
use std::path::{Path, PathBuf};

pub(crate) use self::checkpoint::{Checkpoint, Extension, Form, History, State};
pub(crate) use self::checkpoint_dir::{CheckpointDir, stages_in};
pub(crate) use self::checkpoint_writer::CheckpointWriter;
pub(crate) use self::disk_budget::{Budget, LEAST_POWER, Reservation, Shortage};
use self::disk_retry::MaybeTransient;
pub(crate) use self::disk_thread::DiskThread;
pub(crate) use self::disk_trouble::DiskTrouble;
pub(crate) use self::residues::{Damage, Residues};
pub(crate) use self::task_dir::TaskLock;
pub(crate) use self::task_folder::{Saved, TaskFolder};
pub(crate) use self::task_marks::RunBy;
pub(crate) use self::unchecked::{Unchecked, UncheckedForm};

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

    /// Whether the file exceeds a size limit that mersennary sets. An error from the system's own
    /// limit has an OS error code, and does not count.
    pub(crate) fn is_oversized(&self) -> bool {
        self.cause.kind() == io::ErrorKind::FileTooLarge && self.cause.raw_os_error().is_none()
    }
}

impl MaybeTransient for FileError {
    fn is_transient(&self) -> bool {
        self.cause.is_transient()
    }
}
