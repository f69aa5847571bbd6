//! The lock that gives a work folder to one daemon. It dies with the process, and its file names
//! the holder.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::Path;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use super::{Error, Result, at};
use crate::store::access;

const FILE_NAME: &str = ".mersennary.daemon";

pub(super) struct Tenure {
    _lock: File,
}

impl Tenure {
    pub(super) fn take(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let mut file = access::open(&path, File::options().append(true)).map_err(at(&path))?;
        // `status` holds the lock for an instant.
        for _ in 0..50 {
            match file.try_lock() {
                Ok(()) => {
                    let holder = holder_name(std::process::id(), &host_name()) + "\n";
                    // A full disk costs only the name.
                    let _ = file.set_len(0).and_then(|()| file.write_all(holder.as_bytes()));
                    return Ok(Self { _lock: file });
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(cause)) => return Err(at(&path)(cause)),
            }
        }
        let holder = named_holder(folder).unwrap_or_else(|| "another process".into());
        Err(Error::Occupied { folder: folder.to_owned(), holder })
    }

    pub(super) fn is_held(folder: &Path) -> bool {
        let is_locked =
            |file: File| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock));
        File::open(folder.join(FILE_NAME)).is_ok_and(is_locked)
    }

    /// Whether a later daemon has taken it since that process did.
    pub(super) fn has_passed_from(folder: &Path, process: u32, host: &str) -> bool {
        named_holder(folder).is_some_and(|holder| holder != holder_name(process, host))
    }
}

fn holder_name(process: u32, host: &str) -> String {
    format!("process {process} on {host}")
}

fn named_holder(folder: &Path) -> Option<String> {
    let text = fs::read_to_string(folder.join(FILE_NAME)).ok()?;
    // A full disk may have cut it short.
    text.strip_suffix('\n').map(str::to_owned)
}

/// Read once: the lock and the snapshots must agree, even if the host is renamed as it boots.
pub(super) fn host_name() -> String {
    static NAME: LazyLock<String> =
        LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
    NAME.clone()
}
