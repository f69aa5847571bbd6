//! AutoPrimeNet's lock files: whoever creates `F.lck` holds the lock on the file `F`, and releases
//! the lock by deleting `F.lck`.
//!
//! A killed process leaves a stale lock file, which we may clear only if it is mersennary's. Each
//! of our lock files is a hard link to `.mersennary.mark`, and so holds the text [`MARK`] from its
//! creation. While we hold a lock we also keep an OS lock on a *guard* file, `.mersennary.lock`,
//! which the system releases when the process dies. So a process that holds the guard and finds a
//! lock file with that text knows that the lock is stale.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use crate::os;
use crate::store::{access, durable, file_lock};

const GUARD_NAME: &str = ".mersennary.lock";
const MARK_NAME: &str = ".mersennary.mark";
const MARK: &[u8] = b"mersennary\n";

/// Released when dropped.
pub(super) struct Lock {
    path: PathBuf,
    guard: Rc<File>,
}

impl Lock {
    /// The lock file of `file`.
    pub(super) fn path(file: &Path) -> PathBuf {
        file.with_added_extension("lck")
    }

    /// Locks `file`. Returns `None` while another process holds that lock, or any mersennary holds
    /// any `.lck` lock in the same folder.
    pub(super) fn try_take(file: &Path) -> io::Result<Option<Self>> {
        let Some(guard) = take_guard(file)? else { return Ok(None) };
        let marked = file.with_file_name(MARK_NAME);
        if !is_marked(&marked)? {
            mark(&access::open(&marked, File::options().write(true))?)?;
        }
        Self::take_under(Rc::new(guard), file)
    }

    /// Takes the lock of a second file in the same folder.
    pub(super) fn try_take_another(&self, file: &Path) -> io::Result<Option<Self>> {
        Self::take_under(self.guard.clone(), file)
    }

    /// Clears a lock of `file` that a killed mersennary left, which would hold up AutoPrimeNet.
    pub(super) fn clear_if_dead(file: &Path) -> io::Result<()> {
        let path = Self::path(file);
        if let Some(_guard) = take_guard(file)?
            && is_marked(&path)?
        {
            durable::remove_if_there(&path)?;
            log_clearing(&path);
        }
        Ok(())
    }

    /// The files in `folder` that a mersennary process has locked, even a process that has died.
    pub(super) fn ours(folder: &Path) -> io::Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for name in durable::names_in(folder)?.iter().filter(|name| name.ends_with(".lck")) {
            let path = folder.join(name);
            files.extend(is_marked(&path)?.then(|| path.with_extension("")));
        }
        Ok(files)
    }

    fn take_under(guard: Rc<File>, file: &Path) -> io::Result<Option<Self>> {
        let path = Self::path(file);
        match os::patiently(|| create(&path, &file.with_file_name(MARK_NAME))) {
            Ok(()) => {}
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            Err(_) if is_marked(&path)? => log_clearing(&path),
            Err(_) => return Ok(None),
        }
        Ok(Some(Self { path, guard }))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        if let Err(error) = durable::remove_if_there(&self.path) {
            log::warn!("cannot remove {}: {error}", self.path.display());
        }
    }
}

/// Locks the guard file, `.mersennary.lock`, in the folder of `file`. The timeout is short, since
/// other processes hold the guard only for a write or two.
fn take_guard(file: &Path) -> io::Result<Option<File>> {
    let guard = file_lock::open(&file.with_file_name(GUARD_NAME))?;
    Ok(file_lock::take_within(&guard, Duration::from_millis(500))?.then_some(guard))
}

fn log_clearing(lock: &Path) {
    log::info!("clearing {}, which a killed mersennary left behind", lock.display());
}

fn create(path: &Path, marked: &Path) -> io::Result<()> {
    fs::hard_link(marked, path).or_else(|error| match error.kind() {
        ErrorKind::AlreadyExists => Err(error),
        // FAT and some network file systems have no hard links.
        _ => mark(&File::create_new(path)?).inspect_err(|_| drop(fs::remove_file(path))),
    })
}

/// Writes [`MARK`] and flushes it to disk: a lock file that a power cut left empty would be
/// mistaken for AutoPrimeNet's, and never cleared.
fn mark(mut file: &File) -> io::Result<()> {
    file.write_all(MARK)?;
    file.sync_all()
}

/// Whether the file starts with [`MARK`], as mersennary's lock files do. False if the file is
/// missing, too short or a folder, or if this user may not read it.
fn is_marked(path: &Path) -> io::Result<bool> {
    use ErrorKind::{IsADirectory, NotFound, PermissionDenied, UnexpectedEof};
    let mut start = [0; MARK.len()];
    match File::open(path).and_then(|mut file| file.read_exact(&mut start)) {
        Ok(()) => Ok(start == MARK),
        Err(error) => match error.kind() {
            NotFound | UnexpectedEof | IsADirectory | PermissionDenied => Ok(false),
            _ => Err(error),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_excludes_everyone_unless_it_is_ours_and_dead() {
        let folder = tempfile::tempdir().unwrap();
        let (file, lock) = (folder.path().join("work.txt"), folder.path().join("work.txt.lck"));
        let held = Lock::try_take(&file).unwrap().unwrap();
        assert!(Lock::try_take(&file).unwrap().is_none());
        assert_eq!(File::create_new(&lock).unwrap_err().kind(), ErrorKind::AlreadyExists);
        drop(held);
        assert!(!lock.exists());

        for (text, is_ours) in [("", false), ("mersennary\n", true)] {
            fs::write(&lock, text).unwrap();
            assert_eq!(Lock::try_take(&file).unwrap().is_some(), is_ours);
            assert_eq!(lock.exists(), !is_ours);
        }
    }
}
