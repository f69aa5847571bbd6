//! Gets a result into its file exactly once, and its line out of the work files, whatever the
//! moment of a crash.
//!
//! The finished result is first saved as a record of the steps still to do. Each step is harmless
//! to repeat, and is struck from the record once durable, so that it cannot later act on a results
//! file that was moved away or on a new assignment of the same exponent. While the disk refuses,
//! the record is held in memory.

use std::fs;
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::files::{self, WorkFileId};
use super::removal::Removal;
use super::{Error, Result, at, work_of};
use crate::gimps::{self, Aid, AutoPrimeNet, Lock, Pm1Params, Task, Work, text};
use crate::store::disk_retry::{DiskRetry, MaybeTransient};
use crate::store::durable::{self, if_there};
use crate::store::task_dir::TaskLock;
use crate::work::{Kind, Test, Variant};

/// The stored form.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredResult {
    result: String,
    is_prime: bool,
    /// Those that P-1 found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    factors: Vec<String>,
    /// Without it, a plain test of the kind that the record's name gives.
    work: Option<Work>,
    append: Option<Append>,
    remove: Option<Removal>,
}

#[derive(Serialize, Deserialize)]
struct Append {
    file: String,
    size_before: u64,
}

/// Where a test came from.
pub(crate) enum Origin {
    CommandLine,
    Line(WorkFileId, Option<Aid>),
}

impl Origin {
    /// A command that finishes a queued task has used that line's checkpoints, so it answers it.
    pub(crate) fn of_command(folder: &Path, task: &Task) -> Result<Self> {
        let lines = files::asking_for(folder, &WorkFileId::all(folder)?, task)?;
        let first = lines.into_iter().min_by_key(|(_, aid)| aid.is_none());
        Ok(first.map_or(Self::CommandLine, |(file_id, aid)| Self::Line(file_id, aid)))
    }

    pub(crate) fn aid(&self) -> Option<&Aid> {
        match self {
            Self::CommandLine => None,
            Self::Line(_, aid) => aid.as_ref(),
        }
    }
}

pub(crate) struct PendingResult {
    /// Outlasts the record, so a record that nobody locks is a dead process's.
    task_lock: TaskLock,
    folder: PathBuf,
    record: StoredResult,
    /// The work file that the result belongs to, until its results file has been chosen.
    file_id: Option<WorkFileId>,
    /// Whether the record on disk is this one.
    is_saved: bool,
    is_tidied: bool,
    disk_retry: DiskRetry,
    /// What stopped the last attempt, if it will not pass by itself.
    pub(super) fault: Option<Error>,
    has_warned: bool,
    /// The file whose lock was last found taken.
    blocked_on: Option<PathBuf>,
}

impl PendingResult {
    pub(crate) fn begin(
        folder: &Path,
        task_lock: TaskLock,
        work: Work,
        result: String,
        is_prime: bool,
        origin: Origin,
    ) -> Self {
        let (file_id, remove) = match origin {
            Origin::CommandLine => (WorkFileId::Shared, None),
            Origin::Line(file_id, aid) => (file_id, Some(Removal { aid })),
        };
        let record = StoredResult {
            result,
            is_prime,
            factors: Vec::new(),
            work: Some(work),
            append: None,
            remove,
        };
        Self::new(folder, task_lock, record, Some(file_id))
    }

    pub(crate) fn with_factors(mut self, factors: Vec<String>) -> Self {
        self.record.factors = factors;
        self
    }

    fn new(
        folder: &Path,
        task_lock: TaskLock,
        record: StoredResult,
        file_id: Option<WorkFileId>,
    ) -> Self {
        Self {
            task_lock,
            folder: folder.to_owned(),
            record,
            file_id,
            is_saved: file_id.is_none(),
            is_tidied: false,
            disk_retry: DiskRetry::default(),
            fault: None,
            has_warned: false,
            blocked_on: None,
        }
    }

    /// The tests whose results are still on their way, the oldest first.
    pub(crate) fn pending(folder: &Path) -> Result<Vec<Test>> {
        let test_named = |name: &str| {
            // Any number of squarings, or any bounds, lock the same folder.
            let kinds = [
                Kind::Prp,
                Kind::Ll { shift: None },
                Kind::Cert { squarings: 1 },
                Kind::Pm1(Pm1Params::default()),
            ];
            kinds.into_iter().find_map(|kind| {
                let exponent = name.strip_prefix(record_prefix(kind))?.strip_suffix(".json")?;
                Test::new(exponent.parse().ok()?, kind).ok()
            })
        };
        let mut records = Vec::new();
        for entry in fs::read_dir(folder).map_err(at(folder))? {
            let entry = entry.map_err(at(folder))?;
            if let Some(test) = entry.file_name().to_str().and_then(test_named) {
                let file = if_there(entry.metadata()).map_err(at(&entry.path()))?;
                records.extend(file.map(|file| (file.modified().ok(), test)));
            }
        }
        records.sort_by_key(|&(saved, _)| saved);
        Ok(records.into_iter().map(|(_, test)| test).collect())
    }

    /// Call this with the test locked. A record that is not even JSON is set aside, and the test
    /// then comes to its result again.
    pub(crate) fn is_pending(folder: &Path, test: Test) -> Result<bool> {
        let path = record_path(folder, test);
        let Some(text) = if_there(fs::read(&path)).map_err(at(&path))? else { return Ok(false) };
        if serde_json::from_slice::<IgnoredAny>(&text).is_ok() {
            return Ok(true);
        }
        let aside = path.with_added_extension("bad");
        fs::rename(&path, &aside).map_err(at(&path))?;
        log::warn!("{test}: a pending result is damaged, and now is {}", aside.display());
        Ok(false)
    }

    /// Takes up a pending result that an earlier process began.
    pub(crate) fn resume(folder: &Path, task_lock: TaskLock) -> Result<Self> {
        let path = record_path(folder, task_lock.test());
        let record = read_record(&path).map_err(at(&path))?;
        log::info!("{}: delivering the result that an earlier run left", task_lock.test());
        Ok(Self::new(folder, task_lock, record, None))
    }

    pub(crate) fn test(&self) -> Test {
        self.task_lock.test()
    }

    pub(crate) fn work(&self) -> Work {
        self.record.work.clone().unwrap_or_else(|| work_of(self.test(), &Variant::default()))
    }

    pub(crate) fn result(&self) -> &str {
        &self.record.result
    }

    pub(crate) fn is_prime(&self) -> bool {
        self.record.is_prime
    }

    pub(crate) fn factors(&self) -> &[String] {
        &self.record.factors
    }

    /// Whether the result would go with the process.
    pub(super) fn is_only_in_memory(&self) -> bool {
        !self.is_saved && (self.file_id.is_some() || self.record.append.is_some())
    }

    /// Goes as far as the disk and other programs' locks allow, but overtakes no `earlier` result
    /// for the same file. True once all is done.
    ///
    /// A step that fails is tried again, whatever the cause. Giving up would free the lock, and
    /// each other worker would then meet the same fault.
    pub(crate) fn advance(&mut self, earlier: &[Self], keep_checkpoints: bool) -> bool {
        let (test, was_waiting) = (self.test(), self.disk_retry.is_waiting());
        let attempt = self.take_steps(earlier, keep_checkpoints);
        let (is_done, fault) =
            match self.disk_retry.record(format_args!("{test}: the result"), attempt) {
                Ok(is_done) => (is_done, None),
                Err(fault) => (None, Some(fault)),
            };
        if let Some(fault) = &fault
            && !std::mem::replace(&mut self.has_warned, true)
        {
            log::warn!("{test}: the result is held until this is mended: {fault}");
        }
        self.fault = fault;
        if was_waiting && is_done.is_some() {
            // A lock of ours that could not be removed meanwhile would hold up AutoPrimeNet.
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
                || !append_once(&path, append.size_before, self.result()).map_err(at(&path))?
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
            let task = Task { exponent: self.test().exponent(), work: self.work() };
            if let Some(locked) = remove.apply(&self.folder, &task, !self.factors().is_empty())? {
                self.block(locked);
                return Ok(false);
            }
            self.record.remove = None;
            self.save()?;
        }
        if !self.is_tidied {
            let task = Task { exponent: self.test().exponent(), work: self.work() };
            let queued = files::other_tests(&self.folder, &task)?;
            match self.task_lock.clean_up(self.record.is_prime || keep_checkpoints, &queued) {
                Err(error) if error.is_transient() => return Err(error.into()),
                Err(error) => log::warn!("{}: not tidied: {error}", self.test()),
                Ok(()) => {}
            }
            self.is_tidied = true;
        }
        let path = record_path(&self.folder, self.test());
        durable::remove_if_there(&path).map(|()| true).map_err(at(&path))
    }

    /// Beside AutoPrimeNet, a line's result must be where it looks. So must a command's if it has a
    /// proof, since AutoPrimeNet uploads and deletes every proof.
    fn choose_file(&self, file_id: WorkFileId) -> Result<Append> {
        let fields: serde_json::Value = serde_json::from_str(self.result()).unwrap_or_default();
        let file = match self.record.remove.is_some() || fields.get("proof").is_some() {
            true => file_id.read_by(AutoPrimeNet::find(&self.folder).map_err(at(&self.folder))?),
            false => file_id,
        };
        // With a size of 0, the whole file is searched for the result before it is added.
        let size_before = self.folder.join(file.results()).metadata().map_or(0, |file| file.len());
        Ok(Append { file: file.results(), size_before })
    }

    fn block(&mut self, file: PathBuf) {
        let test = self.test();
        if self.blocked_on.as_ref() != Some(&file) {
            log::info!("{test}: waiting for {}; the result is safe", files::awaited(&file));
            self.blocked_on = Some(file);
        }
    }

    fn save(&mut self) -> Result<()> {
        let path = record_path(&self.folder, self.test());
        let text = serde_json::to_string(&self.record).expect("a record has only text keys") + "\n";
        let outcome = durable::replace(&path, text.as_bytes()).map_err(at(&path));
        self.is_saved = outcome.is_ok();
        outcome
    }
}

impl Drop for PendingResult {
    fn drop(&mut self) {
        if self.is_only_in_memory() {
            let (test, result) = (self.test(), self.result());
            log::warn!("{test}: the next run must find this unsaved result again: {result}");
        }
    }
}

/// Returns false if the file is locked.
fn append_once(path: &Path, size_before: u64, result: &str) -> io::Result<bool> {
    let Some(_lock) = Lock::try_take(path)? else { return Ok(false) };
    let missing = match text::open(path)? {
        Some(file) => gimps::missing_from_results(file, size_before, result)?,
        None => gimps::missing_from_results(Cursor::new([]), 0, result)?,
    };
    // Even with nothing missing, this syncs what a killed process wrote.
    durable::append(path, &missing).map(|()| true)
}

fn read_record(path: &Path) -> io::Result<StoredResult> {
    Ok(serde_json::from_slice(&fs::read(path)?)?)
}

fn record_path(folder: &Path, test: Test) -> PathBuf {
    folder.join(format!("{}{}.json", record_prefix(test.kind()), test.exponent()))
}

fn record_prefix(kind: Kind) -> &'static str {
    match kind {
        Kind::Prp => "pending-prp-",
        Kind::Ll { .. } => "pending-ll-",
        Kind::Cert { .. } => "pending-cert-",
        Kind::Pm1(_) => "pending-pm1-",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_does_not_overtake_an_earlier_one_for_the_same_file() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path();
        let begin = |exponent: u64, file_id| {
            let test = Test::new(exponent, Kind::Ll { shift: None }).unwrap();
            let task_lock = TaskLock::take(folder, test).unwrap().unwrap();
            let (result, origin) = (format!("{{\"p\":{exponent}}}"), Origin::Line(file_id, None));
            PendingResult::begin(folder, task_lock, Work::LucasLehmer, result, false, origin)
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
}
