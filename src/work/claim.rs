//! Sole use of a test's folder.

use std::fs::{self, DirEntry, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{Error, Kind, Test};
use crate::store::durable;
use crate::store::shelf::{Extension, Shelf};

const LOCK_NAME: &str = "lock";
/// An empty file which says that the checkpoints beside it are those of a reported prime.
const REPORTED_NAME: &str = "reported";

/// The right to run a test, held as an OS lock, which dies with the process.
pub(crate) struct Claim {
    test: Test,
    folder: PathBuf,
    _lock: File,
}

impl Claim {
    /// Claims the test's folder inside the work folder `dir`. `None` if someone else holds it.
    pub(crate) fn take(dir: &Path, test: Test) -> Result<Option<Self>, Error> {
        let folder = dir.join(match test.kind() {
            Kind::Prp => test.exponent().to_string(),
            Kind::Ll { .. } => format!("ll-{}", test.exponent()),
            Kind::Cert { .. } => format!("cert-{}", test.exponent()),
            Kind::Pm1(_) => format!("pm1-{}", test.exponent()),
        });
        match lock(&folder).and_then(|lock| durable::sync_folder(dir).map(|()| lock)) {
            Ok(lock) => Ok(lock.map(|lock| Self { test, folder, _lock: lock })),
            Err(cause) => Err(Error::Folder { path: folder, cause }),
        }
    }

    pub(crate) fn test(&self) -> Test {
        self.test
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The iteration that the test would resume from.
    pub(crate) fn saved_iteration(&self) -> Result<u32, Error> {
        let extension = match self.test.kind() {
            _ if self.folder.join(REPORTED_NAME).exists() => return Ok(0),
            Kind::Prp => Extension::Prp,
            Kind::Ll { .. } => Extension::Ll,
            Kind::Cert { .. } => Extension::Cert,
            Kind::Pm1(_) => return Ok(0),
        };
        let shelf = Shelf::open(&self.folder, self.test.exponent(), extension)?;
        Ok(shelf.newest(&(0..=u32::MAX))?.map_or(0, |saved| saved.state.iteration))
    }

    pub(super) fn work_folder(&self) -> &Path {
        self.folder.parent().expect("the folder's name was joined to it")
    }

    /// Where AutoPrimeNet puts the start value of a certification.
    pub(super) fn start_value(&self) -> PathBuf {
        self.work_folder().join(format!("M{}.cert", self.test.exponent()))
    }

    /// Call this only once the result is durable. The test's files go, unless `keep` is set,
    /// as it should be for a prime. A certification's start value goes in either case.
    pub(crate) fn clean_up(&self, keep: bool) -> Result<(), Error> {
        // AutoPrimeNet would take it for the start value of the exponent's next certification.
        if let Kind::Cert { .. } = self.test.kind() {
            durable::discard(&self.start_value());
        }
        let outcome = if keep {
            durable::append(&self.folder.join(REPORTED_NAME), &[]).inspect(|()| {
                log::info!("{}: the checkpoints stay in {}", self.test, self.folder.display());
            })
        } else {
            self.remove_files()
        };
        outcome.map_err(|cause| Error::Folder { path: self.folder.clone(), cause })
    }

    /// Moves a reported prime's checkpoints out of the way. A second test that resumed from them
    /// would pass off the first one's result as a double check.
    pub(super) fn archive_reported(&self) -> io::Result<()> {
        let mark = self.folder.join(REPORTED_NAME);
        if !mark.try_exists()? {
            return Ok(());
        }
        let mut archives = (1u32..).map(|number| self.folder.join(format!("prime-{number}")));
        let archive = archives.find(|path| !path.exists()).expect("a folder is finite");
        log::info!("{}: starting anew; the last test moves to {}", self.test, archive.display());
        fs::create_dir(&archive)?;
        for entry in self.own_entries()? {
            fs::rename(entry.path(), archive.join(entry.file_name()))?;
        }
        durable::sync_folder(&archive)?;
        durable::sync_folder(&self.folder)?;
        fs::remove_file(mark)
    }

    fn remove_files(&self) -> io::Result<()> {
        self.own_entries()?.iter().try_for_each(|entry| match entry.path() {
            path if path.ends_with("proof") => fs::remove_dir_all(path),
            path => fs::remove_file(path),
        })
    }

    /// The checkpoints and all that serves the proof, but nothing that a user put into the folder.
    fn own_entries(&self) -> io::Result<Vec<DirEntry>> {
        let prefix = format!("{}-", self.test.exponent());
        let mut entries = fs::read_dir(&self.folder)?.collect::<io::Result<Vec<_>>>()?;
        entries.retain(|entry| {
            let name = entry.file_name();
            name == "proof" || name.to_string_lossy().starts_with(&prefix)
        });
        Ok(entries)
    }
}

impl Drop for Claim {
    /// Removes the folder if the lock is all that it holds.
    fn drop(&mut self) {
        let _ = fs::remove_file(self.folder.join(LOCK_NAME));
        let _ = fs::remove_dir(&self.folder);
    }
}

/// A holder that leaves removes the lock file and perhaps the folder, so a lock counts only if its
/// file still has the name.
fn lock(folder: &Path) -> io::Result<Option<File>> {
    let path = folder.join(LOCK_NAME);
    let has_link = || folder.is_symlink() || path.is_symlink();
    loop {
        // `create_dir_all` fails if the folder goes just after it was found to exist.
        if let Err(error) = fs::create_dir(folder)
            && error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(error);
        }
        let file = match File::options().append(true).create(true).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !has_link() => continue,
            opened => opened?,
        };
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let locked = file.metadata()?.ino();
        if fs::metadata(&path).is_ok_and(|named| named.ino() == locked) {
            return Ok(Some(file));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;
    use std::thread;

    use super::*;

    #[test]
    fn rivals_take_turns_while_the_folder_comes_and_goes() {
        let (scratch, turn) = (tempfile::tempdir().unwrap(), Mutex::new(()));
        let (test, folder) = (Test::new(11, Kind::Prp).unwrap(), scratch.path().join("11"));
        let contend = || {
            for _ in 0..10_000 {
                if let Some(lock) = lock(&folder).unwrap() {
                    let _claim = Claim { test, folder: folder.clone(), _lock: lock };
                    let _alone = turn.try_lock().unwrap();
                    thread::yield_now();
                }
            }
        };
        thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(contend))));
    }

    #[test]
    fn a_file_or_a_broken_link_in_place_of_the_folder_is_an_error() {
        let scratch = tempfile::tempdir().unwrap();
        let [file, link] = ["11", "23"].map(|name| scratch.path().join(name));
        fs::write(&file, "").unwrap();
        std::os::unix::fs::symlink("nowhere", &link).unwrap();
        assert!(lock(&file).is_err() && lock(&link).is_err());
    }
}
