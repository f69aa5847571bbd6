//! Sole use of a test's folder.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::checkpoint_dir::{self, CheckpointDir, Extension};
use super::durable::{self, REPLACEMENT_SUFFIX, if_there};
use super::residues::Residues;
use super::{access, foreign, gpuowl6, unchecked};
use crate::gimps::Pm1Params;
use crate::os;
use crate::work::{Error, Kind, Test};

const LOCK_NAME: &str = "lock";
/// An empty file which says that the checkpoints beside it are those of a reported prime.
const REPORTED_NAME: &str = "reported";

/// The right to run a test, held as an OS lock, which dies with the process.
pub(crate) struct TaskLock {
    test: Test,
    folder: PathBuf,
    _lock: File,
}

impl TaskLock {
    /// Locks the test's folder inside the work folder `dir`. `None` if someone else holds it.
    pub(crate) fn take(dir: &Path, test: Test) -> Result<Option<Self>, Error> {
        let folder = dir.join(folder_name(test));
        match lock(&folder).and_then(|lock| os::sync_folder(dir).map(|()| lock)) {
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

    /// The iteration that the test would resume from, once GpuOwl 6's savefile has been copied.
    pub(crate) fn saved_iteration(&self) -> Result<u32, Error> {
        let Some(extension) = self.extension() else { return Ok(0) };
        if self.is_reported().map_err(self.in_folder())? {
            return Ok(0);
        }
        let checkpoint_dir = CheckpointDir::open(&self.folder, self.test.exponent(), extension)?;
        self.gpuowl6(extension).import(&checkpoint_dir)?;
        let checked =
            checkpoint_dir.newest(&(0..=u32::MAX))?.map_or(0, |saved| saved.state.iteration);
        Ok(unchecked::read(&checkpoint_dir)?.map_or(0, |saved| saved.state.iteration).max(checked))
    }

    pub(crate) fn work_folder(&self) -> &Path {
        self.folder.parent().expect("the folder's name was joined to it")
    }

    /// Where AutoPrimeNet puts the start value of a certification.
    pub(crate) fn start_value(&self) -> PathBuf {
        self.work_folder().join(format!("M{}.cert", self.test.exponent()))
    }

    /// Readies the folder for a run, and logs the begun work that the run cannot use.
    pub(crate) fn prepare(&self) -> Result<(), Error> {
        let (test, work_folder) = (self.test, self.work_folder());
        self.archive_prime().map_err(self.in_folder())?;
        if let Some(extension) = self.extension() {
            let checkpoint_dir = CheckpointDir::open(&self.folder, test.exponent(), extension)?;
            for (path, why) in self.gpuowl6(extension).import(&checkpoint_dir)? {
                log::warn!("{test}: GpuOwl 6's {} is not resumed: {why}", path.display());
            }
        }
        let unread = foreign::unread_savefiles(work_folder, [test.exponent()])
            .map_err(|cause| Error::Folder { path: work_folder.into(), cause })?;
        for savefile in unread {
            log::warn!("{test}: {savefile} is left alone: only that program can resume it");
        }
        Ok(())
    }

    /// Call this only once the result is durable. The test's files go, unless `keep` is set,
    /// as it should be for a prime. A certification's start value goes in either case.
    ///
    /// Whatever one of the `queued` tests could resume from stays as it is.
    pub(crate) fn clean_up(&self, keep: bool, queued: &[Test]) -> Result<(), Error> {
        let sharing = queued.iter().filter(|&&other| folder_name(other) == folder_name(self.test));
        let sharing = Vec::from_iter(sharing.map(|other| other.kind()));
        // The `reported` mark would have the queued test archive its own checkpoints.
        if !sharing.is_empty() && (keep || self.extension().is_some()) {
            log::info!("{}: the checkpoints stay for a line in a work file", self.test);
            return Ok(());
        }
        // AutoPrimeNet would take it for the start value of the exponent's next certification.
        if let Kind::Cert { .. } = self.test.kind() {
            durable::discard(&self.start_value());
        }
        if let Some(extension) = self.extension() {
            self.gpuowl6(extension).mark_finished().map_err(self.in_folder())?;
        }
        if !keep {
            return self.remove_files(&sharing).map_err(self.in_folder());
        }
        durable::append(&self.folder.join(REPORTED_NAME), &[]).map_err(self.in_folder())?;
        log::info!("{}: the checkpoints stay in {}", self.test, self.folder.display());
        Ok(())
    }

    /// Moves a reported prime's checkpoints out of the way. A second test that resumed from them
    /// would pass off the first one's result as a double check.
    fn archive_prime(&self) -> io::Result<()> {
        if !self.is_reported()? {
            return Ok(());
        }
        let files = self.own_files(&[])?;
        let mut archives = (1u32..).map(|number| self.folder.join(format!("prime-{number}")));
        let archive = loop {
            let path = archives.next().expect("a folder is finite");
            if if_there(path.symlink_metadata())?.is_none() {
                break path;
            }
        };
        log::info!("{}: starting anew; the last test moves to {}", self.test, archive.display());
        let mut changed = BTreeSet::new();
        for from in files {
            let to = archive.join(from.strip_prefix(&self.folder).expect("it is in the folder"));
            access::create_dir_all(durable::folder_of(&to))?;
            fs::rename(&from, &to)?;
            changed.extend([&from, &to].map(|path| durable::folder_of(path).to_owned()));
        }
        changed.iter().try_for_each(|folder| os::sync_folder(folder))?;
        fs::remove_file(self.folder.join(REPORTED_NAME))
    }

    fn remove_files(&self, queued: &[Kind]) -> io::Result<()> {
        self.own_files(queued)?.iter().try_for_each(|path| durable::remove_if_there(path))?;
        // A killed run leaves this, and a cancelled test has no next run to remove it.
        durable::remove_if_there(&self.folder.join(super::disk_budget::FILE_NAME))?;
        // This fails if the folder holds anything else.
        let _ = fs::remove_dir(self.folder.join("proof"));
        Ok(())
    }

    /// The files that this kind of test writes, less those that a `queued` attempt needs.
    fn own_files(&self, queued: &[Kind]) -> io::Result<Vec<PathBuf>> {
        let exponent = self.test.exponent();
        let mut checkpoints = checkpoint_dir::files_in(&self.folder, exponent)?;
        checkpoints.retain(|file| match (self.test.kind(), file.extension) {
            (Kind::Pm1(own), stage) if stage.is_stage() => !queued
                .iter()
                .any(|kind| matches!(*kind, Kind::Pm1(other) if needs(other, stage, own))),
            (_, extension) => Some(extension) == self.extension(),
        });
        let mut files = Vec::from_iter(checkpoints.into_iter().map(|file| file.path));
        if self.test.kind() == Kind::Prp {
            files.extend(Residues::new(&self.folder, exponent).own_files()?);
            for suffix in ["", REPLACEMENT_SUFFIX] {
                let receipt = self.folder.join(format!("{exponent}-proof.json{suffix}"));
                files.extend(receipt.try_exists()?.then_some(receipt));
            }
        }
        Ok(files)
    }

    fn is_reported(&self) -> io::Result<bool> {
        self.folder.join(REPORTED_NAME).try_exists()
    }

    /// `None` for P-1, whose extensions depend on its bounds.
    fn extension(&self) -> Option<Extension> {
        match self.test.kind() {
            Kind::Prp => Some(Extension::Prp),
            Kind::Ll { .. } => Some(Extension::Ll),
            Kind::Cert { .. } => Some(Extension::Cert),
            Kind::Pm1(_) => None,
        }
    }

    fn gpuowl6(&self, extension: Extension) -> gpuowl6::Savefiles<'_> {
        let (work_folder, exponent) = (self.work_folder(), self.test.exponent());
        gpuowl6::Savefiles { work_folder, test_folder: &self.folder, exponent, extension }
    }

    fn in_folder(&self) -> impl Fn(io::Error) -> Error {
        |cause| Error::Folder { path: self.folder.clone(), cause }
    }
}

fn folder_name(test: Test) -> String {
    let prefix = match test.kind() {
        Kind::Prp => "",
        Kind::Ll { .. } => "ll-",
        Kind::Cert { .. } => "cert-",
        Kind::Pm1(_) => "pm1-",
    };
    format!("{prefix}{}", test.exponent())
}

/// Whether a `queued` attempt could resume from a stage's checkpoints. One that chooses its own B2
/// must not find the `finished` attempt's stage 2, or it would only report that again.
fn needs(queued: Pm1Params, stage: Extension, finished: Pm1Params) -> bool {
    let allows =
        |bound: Option<u64>, value: u32| bound.is_none_or(|bound| bound == u64::from(value));
    match stage {
        Extension::Stage1 { b1 } => allows(queued.b1, b1),
        Extension::Stage2 { b1, b2 } => {
            let is_finished = allows(finished.b1, b1) && finished.b2 == Some(b2.into());
            allows(queued.b1, b1) && queued.b2.map_or(!is_finished, |bound| bound == u64::from(b2))
        }
        _ => false,
    }
}

impl Drop for TaskLock {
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
        access::create_dir(folder)?;
        let file = match access::open(&path, File::options().append(true)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !has_link() => continue,
            opened => opened?,
        };
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        }
        if if_there(os::is_same_file(&file, &path))? == Some(true) {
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
                    let _claim = TaskLock { test, folder: folder.clone(), _lock: lock };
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
