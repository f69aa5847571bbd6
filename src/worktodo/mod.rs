//! A worker's use of the work files: reading assignments from `worktodo.txt`, and delivering
//! results to `results.txt`.

mod add_file;
mod autoprimenet;
mod edit;
pub(crate) mod files;
pub(crate) mod forwarding;
mod late_lines;
mod line_files;
mod line_reader;
mod lock;
mod order;
mod pending_result;
mod pool;
mod progress_files;
mod queue;
mod recovery;
mod removal;
mod results;
mod skipped;
mod writers;

use std::io;
use std::path::Path;

pub(crate) use self::edit::{Editor, FoundLine};
pub(crate) use self::line_files::{LineFile, Role};
pub(crate) use self::line_reader::{EXPONENTS_CHECKED_AHEAD, QueuedTask, Watch, tasks_for};
pub(crate) use self::order::Order;
pub(crate) use self::pending_result::{Origin, PendingResult};
pub(crate) use self::pool::has_used_a_pool;
pub(crate) use self::progress_files::{Position, ProgressFiles};
pub(crate) use self::queue::{Next, Sources, TaskQueue};
pub(crate) use self::recovery::Recovery;
pub(crate) use self::results::ResultQueue;
pub(crate) use self::skipped::Refusal;
use crate::store::FileError;
use crate::store::disk_retry::{self, MaybeTransient};
pub(crate) use crate::work::Error;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// The path in `error`, if the fault lies with that one file or folder. `None` if waiting for the
/// disk may help, or if the work `folder` itself cannot be written.
fn unusable_path<'a>(error: &'a Error, folder: &Path) -> Option<&'a Path> {
    let (Error::File(FileError { path, cause }) | Error::StartValue { path, cause }) = error else {
        return None;
    };
    let is_lasting = !cause.is_transient() || cause.kind() == io::ErrorKind::PermissionDenied;
    (is_lasting && check_folder(folder).is_ok()).then_some(path)
}

/// Attaches a path to an I/O error.
pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| FileError::at(path)(cause).into()
}

/// Fails unless files can be created in `folder`, or could be if the disk had room.
pub(crate) fn check_folder(folder: &Path) -> Result<()> {
    std::fs::read_dir(folder)
        .and_then(|_| tempfile::tempfile_in(folder))
        .map(drop)
        .or_else(|error| if disk_retry::is_full(&error) { Ok(()) } else { Err(error) })
        .map_err(at(folder))
}
