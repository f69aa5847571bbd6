//! Lock files that allow only one daemon in a work folder, and show whether its workers still run.
//! The system releases each lock when the process that holds it dies.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

use super::{Error, Result};
use crate::store::{access, file_lock};
use crate::worktodo::at;

const DAEMON_FILE: &str = ".mersennary.daemon";
const HOLDER_FILE: &str = ".mersennary.holder";
const WORKERS_FILE: &str = ".mersennary.workers";
/// How long to wait for an earlier daemon's workers to exit. One stuck in its driver never exits.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// The exclusive lock that gives the work folder to one daemon. The daemon's process id and host
/// are kept in a separate file, [`HOLDER_FILE`].
pub(crate) struct DaemonLock {
    _lock: File,
}

impl DaemonLock {
    pub(super) fn take(folder: &Path) -> Result<Self> {
        let path = folder.join(DAEMON_FILE);
        let file = match file_lock::open(&path) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied && path.exists() => {
                return Err(Error::Forbidden(path));
            }
            opened => opened.map_err(at(&path))?,
        };
        // Waits a little, since `mersennary status` takes the lock for an instant to test it.
        if !file_lock::take_within(&file, Duration::from_millis(500)).map_err(at(&path))? {
            let holder = named_holder(folder).unwrap_or_else(|| "another process".into());
            return Err(Error::Occupied { folder: folder.to_owned(), holder });
        }
        let holder = holder_name(std::process::id(), &host_name()) + "\n";
        // The error is ignored: the lock works even if the disk is too full for the holder's name.
        let _ = access::open(&folder.join(HOLDER_FILE), File::options().write(true).truncate(true))
            .and_then(|mut file| file.write_all(holder.as_bytes()));
        Ok(Self { _lock: file })
    }

    pub(crate) fn is_held(folder: &Path) -> bool {
        file_lock::is_held(&folder.join(DAEMON_FILE))
    }

    /// Whether [`HOLDER_FILE`] names a daemon other than the one with id `process` on `host`.
    pub(crate) fn has_passed_from(folder: &Path, process: u32, host: &str) -> bool {
        named_holder(folder).is_some_and(|holder| holder != holder_name(process, host))
    }
}

fn holder_name(process: u32, host: &str) -> String {
    format!("process {process} on {host}")
}

fn named_holder(folder: &Path) -> Option<String> {
    let text = fs::read_to_string(folder.join(HOLDER_FILE)).ok()?;
    // A name without its newline was cut short by a full disk.
    text.strip_suffix('\n').map(str::to_owned)
}

/// The host's name, read only once: [`HOLDER_FILE`] and the status file must give the same name,
/// even if the host is renamed while it boots.
pub(super) fn host_name() -> String {
    static NAME: LazyLock<String> =
        LazyLock::new(|| gethostname::gethostname().to_string_lossy().into_owned());
    NAME.clone()
}

/// A lock that all workers share, so that a new daemon can wait for a killed daemon's workers.
///
/// Until the old workers exit, they keep their task locks and their device memory, so a new worker
/// would skip a half-done test. No result depends on this lock, so a failure to take it is ignored.
pub(crate) struct WorkerLock {
    _lock: Option<File>,
}

impl WorkerLock {
    /// Takes the shared lock. Call this before opening other files: Linux closes a dying process's
    /// files newest first, and this lock must be the last one released.
    pub(crate) fn of_worker(folder: &Path) -> Self {
        let file = File::open(folder.join(WORKERS_FILE)).ok();
        Self { _lock: file.filter(|file| file.try_lock_shared().is_ok()) }
    }

    /// Waits for the previous daemon's workers to exit. The caller must hold the [`DaemonLock`],
    /// and must not have started a worker yet.
    pub(super) fn await_none(folder: &Path, give_up: impl Fn() -> bool) {
        let Ok(file) = file_lock::open(&folder.join(WORKERS_FILE)) else { return };
        let is_held = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        if !is_held() {
            return;
        }
        log::info!("waiting for the last daemon's workers to end");
        let start = Instant::now();
        while is_held() && !give_up() {
            if start.elapsed() > LONGEST_WAIT {
                return log::warn!("a worker of the last daemon has not ended; going on beside it");
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}
