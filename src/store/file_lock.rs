//! The system's locks on open files, which die with their process.
//!
//! On Windows and on SMB a lock also bars other handles from reading and writing the file, so a
//! file that is locked has nothing in it to read. There a handle cannot take its lock twice.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use super::access;

/// Creates the file if it is missing. Windows cannot lock one that is open only for appending.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    access::open(path, File::options().write(true))
}

/// False if another handle still holds the lock after `limit`.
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

pub(crate) fn is_held(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
