//! A task's folder: its lock, and the cleanup that deletes its files when the task ends.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::checkpoint::Extension;
use super::checkpoint_dir::{self, CheckpointDir};
use super::durable::{self, REPLACEMENT_SUFFIX, if_there};
use super::residue_dir::{self, LIST_NAME};
use super::residues::Residues;
use super::{
    FileError, RunBy, access, file_lock, foreign, gpuowl6, progress_stub, task_marks, unchecked,
};
use crate::gimps::{Task, TaskId, Work, WorkType};
use crate::os;

pub(super) const LOCK_NAME: &str = "lock";
/// An empty file that says that the checkpoints beside it belong to a finished test, such as that
/// of a prime, whose result was reported. No run may resume from them.
pub(super) const REPORTED_NAME: &str = "reported";
/// A file that exists while a finished task's checkpoints are kept for another queued task. It
/// lists each finished `Work` as a JSON line. A repeat of a listed `Work` may not resume from them.
pub(super) const ANSWERED_NAME: &str = "answered";
/// The task's use of each card so far, for `history`.
const USAGE_NAME: &str = ".mersennary.usage";

/// The exclusive right to run a task. It is an OS lock, so it is released if the process dies.
pub(crate) struct TaskLock {
    task_id: TaskId,
    folder: PathBuf,
    /// `None` only during `drop`, which must close the file before it removes the folder.
    lock: Option<File>,
}

impl TaskLock {
    /// Locks the task's folder inside the work folder `dir`. `None` if someone else holds it.
    pub(crate) fn take(dir: &Path, task_id: TaskId) -> Result<Option<Self>, FileError> {
        let folder = dir.join(folder_name(task_id));
        match os::patiently(|| lock(&folder)).and_then(|lock| os::sync_folder(dir).map(|()| lock)) {
            Ok(None) => Ok(None),
            Ok(lock) => {
                let task_lock = Self { task_id, folder, lock };
                // A request that is here already was meant for a holder that has been killed.
                task_lock.take_stop_request();
                Ok(Some(task_lock))
            }
            Err(cause) => Err(FileError { path: folder, cause }),
        }
    }

    pub(crate) fn task_id(&self) -> TaskId {
        self.task_id
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(crate) fn usage_path(&self) -> PathBuf {
        self.folder.join(USAGE_NAME)
    }

    /// Imports any GpuOwl 6 savefile that is ahead of our checkpoints, and returns the iteration
    /// that a run would resume from.
    pub(crate) fn iteration_after_import(&self, work: &Work) -> Result<u32, FileError> {
        if self.task_id.work_type == WorkType::Pm1
            || is_reported(&self.folder, work).map_err(self.in_folder())?
        {
            return Ok(0);
        }
        let checkpoints = self.checkpoints()?;
        gpuowl6::import(self, &checkpoints)?;
        let checked = checkpoints.newest(&(0..=u32::MAX))?.map_or(0, |saved| saved.state.iteration);
        Ok(unchecked::read(&checkpoints)?.map_or(0, |(state, _)| state.iteration).max(checked))
    }

    pub(crate) fn work_folder(&self) -> &Path {
        self.folder.parent().expect("the folder's name was joined to it")
    }

    /// Prepares the folder for a run: archives the checkpoints of a test that was already reported,
    /// and imports GpuOwl 6's savefiles. Warns of other programs' savefiles that cannot be resumed.
    pub(crate) fn prepare(&self, work: &Work) -> Result<(), FileError> {
        let (task_id, work_folder) = (self.task_id, self.work_folder());
        self.archive_reported(work).map_err(self.in_folder())?;
        for (path, why) in gpuowl6::import(self, &self.checkpoints()?)? {
            log::warn!("{task_id}: GpuOwl 6's {} is not resumed: {why}", path.display());
        }
        let unread = foreign::unread_savefiles(work_folder, [task_id.exponent]);
        for savefile in unread.map_err(FileError::at(work_folder))? {
            log::warn!("{task_id}: {savefile} is left alone: only that program can resume it");
        }
        Ok(())
    }

    /// Deletes the task's files, unless `keep` is set, as it should be for a prime. A
    /// certification's start value is deleted in either case. Call this only once the result of
    /// `finished` is durable.
    ///
    /// Files that one of the `queued` tasks could resume from are left untouched.
    pub(crate) fn clean_up(
        &self,
        finished: &Work,
        keep: bool,
        queued: &[Task],
    ) -> Result<(), FileError> {
        let Self { task_id, folder, .. } = self;
        let sharing = Vec::from_iter(queued.iter().filter(|other| other.id() == *task_id));
        gpuowl6::mark_finished(self).map_err(self.in_folder())?;
        progress_stub::remove(self.work_folder(), task_id.exponent);
        // This branch must not create the `reported` file, which would make the queued task archive
        // the checkpoints that it needs.
        if !sharing.is_empty() && (keep || task_id.work_type != WorkType::Pm1) {
            log::info!("{task_id}: the checkpoints stay for a line in a work file");
            if task_id.work_type == WorkType::Pm1 {
                return Ok(());
            }
            let line = serde_json::to_string(finished).expect("work has only text keys") + "\n";
            let marked = durable::append(&folder.join(ANSWERED_NAME), line.as_bytes());
            return marked.map_err(self.in_folder());
        }
        // AutoPrimeNet would mistake a leftover start value file for the next certification's.
        if task_id.work_type == WorkType::Cert {
            durable::discard(&task_id.start_value(self.work_folder()));
        }
        if !keep {
            let is_needed =
                |stage| sharing.iter().any(|other| could_resume(&other.work, stage, finished));
            return self.remove_files(is_needed).map_err(self.in_folder());
        }
        durable::append(&folder.join(REPORTED_NAME), &[]).map_err(self.in_folder())?;
        self.mark(None);
        log::info!("{task_id}: the checkpoints stay in {}", folder.display());
        Ok(())
    }

    /// Removes the files of a primality test that a factor has made needless.
    pub(crate) fn cancel(&self) -> Result<(), FileError> {
        progress_stub::remove(self.work_folder(), self.task_id.exponent);
        let removed = gpuowl6::mark_finished(self).and_then(|()| self.remove_files(|_| false));
        removed.map_err(self.in_folder())
    }

    /// Removes the files of a task that the user has given up. The folder is marked first, so that
    /// what a kill leaves of it still counts as ours.
    pub(crate) fn discard(&self) -> Result<(), FileError> {
        self.mark(Some(RunBy::Line));
        progress_stub::remove(self.work_folder(), self.task_id.exponent);
        self.remove_files(|_| false)
            .and_then(|()| durable::remove_if_there(&self.folder.join(REPORTED_NAME)))
            .map_err(self.in_folder())
    }

    /// Moves the files of a test whose result was already reported into a subfolder, `prime-<n>`. A
    /// second test that resumed from them would pass off the first test's result as an independent
    /// double check.
    fn archive_reported(&self, work: &Work) -> io::Result<()> {
        if !is_reported(&self.folder, work)? {
            return Ok(());
        }
        // Residues on another disk stay there, and only the list of their folders moves.
        let mut files = own_files(&self.folder, self.task_id, |_| false)?;
        let list = self.folder.join(LIST_NAME);
        files.extend(durable::exists(&list)?.then_some(list));
        let taken = durable::names_in(&self.folder)?;
        let free = (1u32..).map(|n| format!("prime-{n}")).find(|name| !taken.contains(name));
        let archive = self.folder.join(free.expect("a folder is finite"));
        log::info!("{}: starting anew; the last test moves to {}", self.task_id, archive.display());
        let mut changed = BTreeSet::new();
        for from in files {
            let to = archive.join(from.strip_prefix(&self.folder).expect("it is in the folder"));
            access::create_dir_all(durable::folder_of(&to))?;
            fs::rename(&from, &to)?;
            changed.extend([&from, &to].map(|path| durable::folder_of(path).to_owned()));
        }
        changed.iter().try_for_each(|folder| os::sync_folder(folder))?;
        [REPORTED_NAME, ANSWERED_NAME]
            .iter()
            .try_for_each(|name| durable::remove_if_there(&self.folder.join(name)))
    }

    fn remove_files(&self, is_needed: impl Fn(Extension) -> bool) -> io::Result<()> {
        self.remove_listed_residues()?;
        own_files(&self.folder, self.task_id, is_needed)?
            .iter()
            .try_for_each(|path| durable::remove_if_there(path))?;
        durable::remove_if_there(&self.folder.join(ANSWERED_NAME))?;
        for suffix in ["", REPLACEMENT_SUFFIX] {
            durable::discard(&self.folder.join(format!("{USAGE_NAME}{suffix}")));
        }
        // A killed run leaves its disk reservation file, and a cancelled test has no later run that
        // would delete that file.
        durable::remove_if_there(&self.folder.join(super::disk_budget::FILE_NAME))?;
        // The folder stays if it holds another program's files.
        let _ = fs::remove_dir(self.folder.join("proof"));
        self.mark(None);
        Ok(())
    }

    /// Removes the test's residues from the folders that `--residue-dir` gave it, and then the list
    /// of those folders.
    fn remove_listed_residues(&self) -> io::Result<()> {
        let list = self.folder.join(LIST_NAME);
        if !durable::exists(&list)? {
            return Ok(());
        }
        let residues = Residues::open(&self.folder, self.task_id.exponent)?;
        residues.own_files()?.iter().try_for_each(|path| durable::remove_if_there(path))?;
        for folder in residues.folders() {
            residue_dir::remove_folder(folder, &self.folder)?;
        }
        durable::remove_if_there(&list)
    }

    /// The task's checkpoints. For P-1 this finds none, since each stage's files have their own
    /// [`Extension`].
    fn checkpoints(&self) -> Result<CheckpointDir, FileError> {
        let TaskId { exponent, work_type } = self.task_id;
        CheckpointDir::open(&self.folder, exponent, Extension::Of(work_type))
    }

    fn in_folder(&self) -> impl Fn(io::Error) -> FileError {
        FileError::at(&self.folder)
    }
}

/// The files in a task's folder that its work type writes. Leaves out the checkpoints for
/// whose extension `is_needed` returns true.
pub(super) fn own_files(
    folder: &Path,
    task_id: TaskId,
    is_needed: impl Fn(Extension) -> bool,
) -> io::Result<Vec<PathBuf>> {
    let TaskId { exponent, work_type } = task_id;
    let mut checkpoints = checkpoint_dir::files_in(folder, exponent)?;
    checkpoints.retain(|file| file.extension.is_for(work_type) && !is_needed(file.extension));
    let mut files = Vec::from_iter(checkpoints.into_iter().map(|file| file.path));
    if work_type == WorkType::Prp {
        files.extend(Residues::new(folder, exponent).own_files()?);
        for suffix in ["", REPLACEMENT_SUFFIX] {
            let receipt = folder.join(format!("{exponent}-proof.json{suffix}"));
            files.extend(durable::exists(&receipt)?.then_some(receipt));
        }
    }
    Ok(files)
}

/// Whether `work` must not resume from the folder's checkpoints, because a result was already
/// reported from them: see [`REPORTED_NAME`] and [`ANSWERED_NAME`].
pub(super) fn is_reported(folder: &Path, work: &Work) -> io::Result<bool> {
    let answered = if_there(fs::read(folder.join(ANSWERED_NAME)))?.unwrap_or_default();
    let mut answered = serde_json::Deserializer::from_slice(&answered).into_iter::<Work>();
    // A line that a crash left half written counts as a match, since it may have named `work`.
    let is_answered = answered.any(|other| other.map_or(true, |other| other == *work));
    Ok(is_answered || durable::exists(&folder.join(REPORTED_NAME))?)
}

/// The name of a task's folder, such as `ll-1277`. A PRP test uses the bare exponent, as in PRPLL.
pub(super) fn folder_name(task_id: TaskId) -> String {
    match task_id.work_type {
        WorkType::Prp => task_id.exponent.to_string(),
        _ => task_id.file_name(),
    }
}

pub(super) fn parse_folder_name(name: &str) -> Option<TaskId> {
    let prp = name.parse().ok().map(|exponent| TaskId { exponent, work_type: WorkType::Prp });
    prp.or_else(|| TaskId::from_file_name(name))
}

/// Whether a `queued` P-1 could resume from the checkpoints of `stage`. A queued P-1 that gives no
/// B2 must not resume the `finished` run's stage 2, or it would only repeat that result.
fn could_resume(queued: &Work, stage: Extension, finished: &Work) -> bool {
    let (Work::Pm1 { params: queued, .. }, Work::Pm1 { params: finished, .. }) = (queued, finished)
    else {
        return false;
    };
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
    /// Deletes the lock file, and then the task's folder if that is empty.
    fn drop(&mut self) {
        task_marks::release(&self.folder, LOCK_NAME);
        let _ = fs::remove_file(self.folder.join(LOCK_NAME));
        // The lock file is closed first: on a network share, and on FAT under Windows, a deleted
        // file stays in its folder while it is open.
        self.lock = None;
        let _ = fs::remove_dir(&self.folder);
    }
}

/// Locks the folder's lock file. A holder deletes that file when it releases the lock, so a new
/// lock counts only if the path still leads to the file that was locked.
fn lock(folder: &Path) -> io::Result<Option<File>> {
    let path = folder.join(LOCK_NAME);
    let is_obstructed = || folder.is_symlink() || folder.is_file() || path.is_symlink();
    loop {
        access::create_dir(folder)?;
        let file = match file_lock::open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !is_obstructed() => continue,
            opened => opened?,
        };
        if !file_lock::take_within(&file, Duration::ZERO)? {
            return Ok(None);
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
        let (task_id, folder) =
            (TaskId { exponent: 11, work_type: WorkType::Prp }, scratch.path().join("11"));
        let contend = || {
            for _ in 0..10_000 {
                if let Some(lock) = os::patiently(|| lock(&folder)).unwrap() {
                    let (folder, lock) = (folder.clone(), Some(lock));
                    let _task_lock = TaskLock { task_id, folder, lock };
                    let _alone = turn.try_lock().unwrap();
                    thread::yield_now();
                }
            }
        };
        thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(contend))));
    }

    #[cfg(unix)]
    #[test]
    fn a_file_or_a_broken_link_in_place_of_the_folder_is_an_error() {
        let scratch = tempfile::tempdir().unwrap();
        let [file, link] = ["11", "23"].map(|name| scratch.path().join(name));
        fs::write(&file, "").unwrap();
        std::os::unix::fs::symlink("nowhere", &link).unwrap();
        assert!(lock(&file).is_err() && lock(&link).is_err());
    }
}
