//! Delivers a result: appends it to the results file exactly once and removes its line from the
//! work files, even across a crash at any moment.
//!
//! The result is first saved in a record, `pending-*.json`, with the steps still to do. Each step
//! is safe to repeat. Once a step is durable it is deleted from the record, so that it cannot later
//! be repeated after the results file was moved away, or on a new assignment of the same exponent.
//! While the record cannot be written to disk, it is held in memory.

use std::fs;
use std::io::{self};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::autoprimenet::AutoPrimeNet;
use super::files::{self, WorkFileId};
use super::lock::Lock;
use super::removal::Removal;
use super::{Error, Result, at};
use crate::gimps::{self, Aid, Identity, Task, TaskId, TaskResult, Work, text};
use crate::history::Recording;
use crate::store::TaskLock;
use crate::store::disk_retry::{DiskRetry, MaybeTransient};
use crate::store::durable::{self, if_there};

/// The record that is saved as `pending-*.json`. `append` and `remove` are the steps still to do.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredResult {
    result: String,
    is_prime: bool,
    /// The factors that P-1 found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    factors: Vec<String>,
    work: Work,
    append: Option<Append>,
    remove: Option<Removal>,
}

#[derive(Serialize, Deserialize)]
struct Append {
    file: String,
    size_before: u64,
}

/// Where a task came from.
pub(crate) enum Origin {
    CommandLine,
    Line(WorkFileId, Option<Aid>),
}

impl Origin {
    /// The origin of a task that was run from the command line. If a work line asks for the same
    /// task, the command has used that line's checkpoints, so the result counts as that line's.
    pub(crate) fn of_command(folder: &Path, task: &Task) -> Result<Self> {
        let mut file_ids = WorkFileId::all(folder)?;
        file_ids.retain(|file_id| !file_id.is_forbidden(folder));
        let lines = files::asking_for(folder, &file_ids, task)?;
        let first = lines.into_iter().min_by_key(|(_, aid)| aid.is_none());
        Ok(first.map_or(Self::CommandLine, |(file_id, aid)| Self::Line(file_id, aid)))
    }
}

pub(crate) struct PendingResult {
    /// Held until the record is deleted. So a record whose task is not locked was left by a process
    /// that has died.
    task_lock: TaskLock,
    folder: PathBuf,
    record: StoredResult,
    /// The work file whose results file is the default for this result. `None` once
    /// [`Self::choose_file`] has chosen the results file.
    file_id: Option<WorkFileId>,
    /// The work file that holds the task's line. `None` if that is unknown, because an earlier
    /// process left the result.
    line_file: Option<WorkFileId>,
    /// Whether `pending-*.json` is up to date with `record`.
    is_saved: bool,
    history: Recording,
    is_tidied: bool,
    /// Whether the result had a work line to remove when it was made or loaded. False for a task
    /// from the command line, and for a loaded record whose line was already removed.
    answers_line: bool,
    disk_retry: DiskRetry,
    /// The error that stopped the last attempt at delivery, unless that error was transient.
    pub(super) fault: Option<Error>,
    has_warned: bool,
    /// The file that the delivery last had to wait for, kept so that the wait is logged only once.
    blocked_on: Option<PathBuf>,
}

impl PendingResult {
    pub(crate) fn new(
        task: &Task,
        task_lock: TaskLock,
        origin: Origin,
        result: &TaskResult,
        identity: &Identity,
    ) -> Self {
        let (file_id, remove) = match origin {
            Origin::CommandLine => (WorkFileId::Shared, None),
            Origin::Line(file_id, aid) => (file_id, Some(Removal { aid })),
        };
        let aid = remove.as_ref().and_then(|removal| removal.aid.as_ref());
        let record = StoredResult {
            result: result.line(task, identity, aid, SystemTime::now()),
            is_prime: result.is_prime(),
            factors: result.new_factors().to_vec(),
            work: task.work.clone(),
            append: None,
            remove,
        };
        Self::of_record(task_lock, record, Some(file_id))
    }

    /// Loads the record that an earlier process left for the locked task.
    pub(crate) fn resume(task_lock: TaskLock) -> Result<Self> {
        let path = record_path(&task_lock);
        let record = fs::read(&path).and_then(|json| Ok(serde_json::from_slice(&json)?));
        let record = record.map_err(at(&path))?;
        log::info!("{}: delivering the result that an earlier run left", task_lock.task_id());
        Ok(Self::of_record(task_lock, record, None))
    }

    fn of_record(task_lock: TaskLock, record: StoredResult, file_id: Option<WorkFileId>) -> Self {
        Self {
            folder: task_lock.work_folder().to_owned(),
            answers_line: record.remove.is_some(),
            task_lock,
            record,
            file_id,
            line_file: file_id,
            is_saved: file_id.is_none(),
            history: Recording::new(file_id.is_none()),
            is_tidied: false,
            disk_retry: DiskRetry::default(),
            fault: None,
            has_warned: false,
            blocked_on: None,
        }
    }

    /// The tasks that have a `pending-*.json` in the work folder, with the oldest file first.
    pub(super) fn list(folder: &Path) -> Result<Vec<TaskId>> {
        let parse = |name: &str| {
            TaskId::from_file_name(name.strip_prefix("pending-")?.strip_suffix(".json")?)
        };
        let mut records = Vec::new();
        for name in durable::names_in(folder).map_err(at(folder))? {
            let (Some(task_id), path) = (parse(&name), folder.join(&name)) else { continue };
            let file = if_there(path.symlink_metadata()).map_err(at(&path))?;
            records.extend(file.map(|file| (file.modified().ok(), task_id)));
        }
        records.sort_by_key(|&(saved, _)| saved);
        Ok(records.into_iter().map(|(_, task_id)| task_id).collect())
    }

    /// Whether the task has a `pending-*.json`, or may have: a failure to tell counts as yes.
    pub(crate) fn is_saved(folder: &Path, task_id: TaskId) -> bool {
        durable::exists(&record_in(folder, task_id)).unwrap_or(true)
    }

    /// Whether the locked task has a `pending-*.json`. One that is not valid JSON is renamed to
    /// `.bad`, and the task then computes its result again.
    pub(crate) fn exists(task_lock: &TaskLock) -> Result<bool> {
        let (task_id, path) = (task_lock.task_id(), record_path(task_lock));
        let Some(text) = if_there(fs::read(&path)).map_err(at(&path))? else { return Ok(false) };
        if serde_json::from_slice::<IgnoredAny>(&text).is_ok() {
            return Ok(true);
        }
        let aside = path.with_added_extension("bad");
        fs::rename(&path, &aside).map_err(at(&path))?;
        log::warn!("{task_id}: a pending result is damaged, and now is {}", aside.display());
        Ok(false)
    }

    pub(crate) fn task(&self) -> Task {
        Task { exponent: self.task_id().exponent, work: self.record.work.clone() }
    }

    pub(crate) fn task_id(&self) -> TaskId {
        self.task_lock.task_id()
    }

    /// The text that goes into the results file.
    pub(crate) fn line(&self) -> &str {
        &self.record.result
    }

    pub(crate) fn is_prime(&self) -> bool {
        self.record.is_prime
    }

    pub(crate) fn new_factors(&self) -> &[String] {
        &self.record.factors
    }

    /// Whether the result would be lost if the process ended now.
    pub(super) fn is_only_in_memory(&self) -> bool {
        !self.is_saved && (self.file_id.is_some() || self.record.append.is_some())
    }

    /// Takes as many steps of the delivery as the disk and other programs' locks allow, but never
    /// appends ahead of an `earlier` result for the same file. Returns true once all are done.
    ///
    /// A step that fails is retried on the next call, whatever the cause. Giving up would release
    /// the task's lock, and each other worker would then hit the same error.
    pub(crate) fn advance(&mut self, earlier: &[Self], keep_checkpoints: bool) -> bool {
        let (task_id, was_waiting) = (self.task_id(), self.disk_retry.is_waiting());
        let attempt = self.take_steps(earlier, keep_checkpoints);
        let attempt = self.disk_retry.record(format_args!("{task_id}: the result"), attempt);
        let (is_done, fault) =
            attempt.map_or_else(|fault| (None, Some(fault)), |done| (done, None));
        if let Some(fault) = &fault
            && !std::mem::replace(&mut self.has_warned, true)
        {
            log::warn!("{task_id}: the result is held until this is mended: {fault}");
        }
        self.fault = fault;
        if was_waiting && is_done.is_some() {
            // The disk is back. A `.lck` file of ours that could not be deleted while the disk was
            // failing would block AutoPrimeNet, so it is cleared now.
            let locked = Lock::ours(&self.folder).unwrap_or_default();
            locked.iter().for_each(|file| drop(Lock::clear_if_dead(file)));
        }
        is_done == Some(true)
    }

    fn take_steps(&mut self, earlier: &[Self], keep_checkpoints: bool) -> Result<bool> {
        if let Some(file_id) = self.file_id {
            self.record.append = Some(self.choose_file(file_id)?);
            self.file_id = None;
        }
        if !self.is_saved {
            self.save()?;
        }
        if let Some(append) = &self.record.append {
            let path = self.folder.join(&append.file);
            let mut appends = earlier.iter().filter_map(|other| other.record.append.as_ref());
            if appends.any(|other| other.file == append.file)
                || earlier.iter().any(|other| other.file_id.is_some())
                || !append_once(&path, append.size_before, self.line()).map_err(at(&path))?
            {
                if Lock::path(&path).symlink_metadata().is_ok() {
                    self.block(path);
                }
                return Ok(false);
            }
            self.record.append = None;
            self.save()?;
        }
        if let Some(remove) = &self.record.remove {
            // Skips work files that this user may not read, unless they may hold the task's line.
            let mut file_ids = WorkFileId::all(&self.folder)?;
            file_ids.retain(|&id| {
                self.line_file.is_none_or(|own| own == id) || !id.is_forbidden(&self.folder)
            });
            let has_factor = !self.new_factors().is_empty();
            if let Some(locked) = remove.apply(&self.folder, &file_ids, &self.task(), has_factor)? {
                self.block(locked);
                return Ok(false);
            }
            self.record.remove = None;
            self.save()?;
        }
        if !self.history.advance(&self.task_lock, &self.record.result) {
            return Ok(false);
        }
        if !self.is_tidied {
            self.tidy(keep_checkpoints)?;
            self.is_tidied = true;
        }
        let path = record_path(&self.task_lock);
        durable::remove_if_there(&path).map(|()| true).map_err(at(&path))
    }

    /// Cleans the task's folder. Other lines on the same exponent may reuse the checkpoints only
    /// after P-1, or after a command-line test that found no Mersenne prime. Otherwise they must
    /// start afresh, to be independent tests.
    fn tidy(&self, keep_checkpoints: bool) -> Result<()> {
        let (task, task_id) = (self.task(), self.task_id());
        let is_mersenne_prime = self.is_prime() && task.known_factors().is_empty();
        let may_spare =
            matches!(task.work, Work::Pm1 { .. }) || !self.answers_line && !is_mersenne_prime;
        let mut file_ids = if may_spare { WorkFileId::all(&self.folder)? } else { Vec::new() };
        let forbidden = Vec::from_iter(file_ids.extract_if(.., |id| id.is_forbidden(&self.folder)));
        let queued = files::other_tasks(&self.folder, &file_ids, &task)?;
        for name in forbidden.iter().map(|file_id| file_id.work()) {
            log::warn!("{task_id}: the checkpoints stay, since this user may not read {name}");
        }
        let keep = self.is_prime() || keep_checkpoints || !forbidden.is_empty();
        match self.task_lock.clean_up(&task.work, keep, &queued) {
            Err(error) if error.is_transient() => return Err(error.into()),
            Err(error) => log::warn!("{task_id}: not tidied: {error}"),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Chooses the results file. If AutoPrimeNet serves the folder, a work line's result goes to a
    /// file that AutoPrimeNet reads. So does a command-line result that has a proof, or
    /// AutoPrimeNet would upload and delete the proof without sending its result.
    fn choose_file(&self, file_id: WorkFileId) -> Result<Append> {
        let fields: serde_json::Value = serde_json::from_str(self.line()).unwrap_or_default();
        let is_awaited = self.record.remove.is_some() || fields.get("proof").is_some();
        let mode = is_awaited.then(|| AutoPrimeNet::find(&self.folder).map_err(at(&self.folder)));
        let file = mode.transpose()?.flatten().map_or(file_id, |mode| mode.reads_for(file_id));
        // If the file's size cannot be read, 0 makes `append_once` search the whole file.
        let size_before = self.folder.join(file.results()).metadata().map_or(0, |file| file.len());
        Ok(Append { file: file.results(), size_before })
    }

    fn block(&mut self, file: PathBuf) {
        let task_id = self.task_id();
        if self.blocked_on.as_ref() != Some(&file) {
            log::info!("{task_id}: waiting for {}; the result is safe", files::awaited(&file));
            self.blocked_on = Some(file);
        }
    }

    fn save(&mut self) -> Result<()> {
        let path = record_path(&self.task_lock);
        let text = serde_json::to_string(&self.record).expect("a record has only text keys") + "\n";
        let outcome = durable::replace(&path, text.as_bytes()).map_err(at(&path));
        self.is_saved = outcome.is_ok();
        outcome
    }
}

impl Drop for PendingResult {
    fn drop(&mut self) {
        if self.is_only_in_memory() {
            let (task_id, result) = (self.task_id(), self.line());
            log::warn!("{task_id}: the next run must find this unsaved result again: {result}");
        }
    }
}

/// Appends `result`, unless the file already has it after the first `size_before` bytes. Returns
/// false if the file is locked.
pub(super) fn append_once(path: &Path, size_before: u64, result: &str) -> io::Result<bool> {
    let Some(_lock) = Lock::try_take(path)? else { return Ok(false) };
    let missing = match text::open(path)? {
        Some(file) => gimps::missing_from_results(file, size_before, result)?,
        None => format!("{result}\n").into(),
    };
    // Even with nothing to append, this flushes to disk what a killed process may have written.
    durable::append(path, &missing).map(|()| true)
}

fn record_path(task_lock: &TaskLock) -> PathBuf {
    record_in(task_lock.work_folder(), task_lock.task_id())
}

fn record_in(folder: &Path, task_id: TaskId) -> PathBuf {
    folder.join(format!("pending-{}.json", task_id.file_name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_does_not_overtake_an_earlier_one_for_the_same_file() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path();
        let begin = |exponent, file_id| {
            let task_lock =
                TaskLock::take(folder, Task { exponent, work: Work::Ll }.id()).unwrap().unwrap();
            let record = StoredResult {
                result: format!("{{\"p\":{exponent}}}"),
                is_prime: false,
                factors: Vec::new(),
                work: Work::Ll,
                append: None,
                remove: Some(Removal { aid: None }),
            };
            PendingResult::of_record(task_lock, record, Some(file_id))
        };
        let (mut earlier, mut later) =
            ([begin(11, WorkFileId::Shared)], begin(23, WorkFileId::Shared));
        let lock = Lock::path(&folder.join("results.txt"));
        fs::write(&lock, "").unwrap();
        assert!(!earlier[0].advance(&[], false));
        fs::remove_file(lock).unwrap();
        assert!(!later.advance(&earlier, false) && !later.is_only_in_memory());
        assert!(begin(29, WorkFileId::Worker(0)).advance(&earlier, false));
        assert!(earlier[0].advance(&[], false) && later.advance(&earlier, false));
        let results = fs::read_to_string(folder.join("results.txt")).unwrap();
        assert_eq!(results, "{\"p\":11}\n{\"p\":23}\n");
    }

    #[test]
    fn the_records_of_format_1_read_and_write_back_byte_for_byte() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/pending-1");
        let task_ids = PendingResult::list(&fixtures).unwrap();
        assert_eq!(task_ids.len(), 4);
        for task_id in task_ids {
            let path = fixtures.join(format!("pending-{}.json", task_id.file_name()));
            let stored = fs::read_to_string(path).unwrap();
            let record: StoredResult = serde_json::from_str(&stored).unwrap();
            assert_eq!(serde_json::to_string(&record).unwrap() + "\n", stored);
            assert_eq!(Task { exponent: task_id.exponent, work: record.work }.id(), task_id);
        }
    }
}
