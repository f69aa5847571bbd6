//! AutoPrimeNet's lock on a shared file `F`: whoever creates `F.lck` holds it, until deleting it.
//!
//! Such a lock outlives a killed process, so ours must be told from others. Each of ours is a hard
//! link to `.mersennary.mark`, and so has that file's text from the start. Its holder also keeps an
//! OS lock on a guard file, `.mersennary.lock`, which dies with the process. Whoever holds the guard
//! and finds a lock with that text therefore knows that its owner is dead.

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

    /// `None` while another process holds this lock, or a mersennary holds any lock in the folder.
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

    /// The files in `folder` that a mersennary has locked, whether it is alive or dead.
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

/// Locks the folder's `.mersennary.lock`, with a short wait: others hold it for a write or two.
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

/// Writes and syncs [`MARK`]: a lock that a power cut left empty would pass for AutoPrimeNet's.
fn mark(mut file: &File) -> io::Result<()> {
    file.write_all(MARK)?;
    file.sync_all()
}

/// Whether the lock is ours. It is not if it is gone, too short, not a file or closed to us.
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
