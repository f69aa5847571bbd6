//! The operating system's locks on open files (`flock`), which are released when the process dies.
//!
//! On Windows and on SMB a lock also stops other handles from reading and writing the file, so we
//! keep no contents in a file that we lock. On those systems a handle also cannot take a lock that
//! it already holds.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::access;
use crate::os;

/// The timeout for [`of_folder`]: a process that is suspended while it holds that lock must not
/// block the others.
const LONGEST_FOLDER_WAIT: Duration = Duration::from_secs(1);

/// Opens a file for locking, and creates it if it is missing. Append mode is avoided, since Windows
/// cannot lock a file that is open only for appending.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    access::open(path, File::options().write(true))
}

/// Locks the file. Returns false if another handle still holds the lock after the timeout `limit`.
pub(crate) fn take_within(file: &File, limit: Duration) -> io::Result<bool> {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() >= limit => return Ok(false),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(5)),
            outcome => return Ok(outcome.map(|()| true)?),
        }
    }
}

/// Locks a whole folder for a moment, until the result is dropped. The caller goes ahead without the
/// lock if it cannot be had.
pub(super) fn of_folder(folder: &Path) -> Option<File> {
    let handle = os::folder_lock(folder).ok()?;
    take_within(&handle, LONGEST_FOLDER_WAIT).is_ok().then_some(handle)
}

pub(crate) fn is_held(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
