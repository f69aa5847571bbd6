//! Crash recovery: the undelivered results and stale locks that a dead process left.
//!
//! Any process that shares the folder may die at any time, and a dying process keeps its locks
//! until it has fully exited. So one scan at startup is not enough.

use std::path::{Path, PathBuf};

use super::lock::Lock;
use super::pending_result::PendingResult;
use super::results::ResultQueue;
use super::{Result, at, unusable_path};
use crate::gimps::TaskId;
use crate::store::TaskLock;

pub(crate) struct Recovery {
    folder: PathBuf,
    /// The tasks whose `pending-*.json` or folder cannot be used. They are skipped until the next
    /// start, since treating that as fatal would stop every worker in turn.
    undeliverable: Vec<TaskId>,
    /// The files whose stale locks could not be cleared, kept so that each is logged only once.
    still_locked: Vec<PathBuf>,
}

impl Recovery {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), undeliverable: Vec::new(), still_locked: Vec::new() }
    }

    /// Whether [`Self::recover`] may have work, now or once another process dies: the folder may
    /// hold a pending result or one of mersennary's `.lck` files.
    pub(crate) fn may_exist(&self) -> bool {
        let is_deliverable = |task_id| !self.undeliverable.contains(&task_id);
        PendingResult::list(&self.folder)
            .map_or(true, |task_ids| task_ids.into_iter().any(is_deliverable))
            || !Lock::ours(&self.folder).is_ok_and(|files| files.is_empty())
    }

    /// Clears stale locks, and starts delivering each pending result that no live process holds.
    pub(crate) fn recover(
        &mut self,
        results: &mut ResultQueue,
        mut announce: impl FnMut(&PendingResult),
    ) -> Result<()> {
        self.clear_locks()?;
        let mut pending = PendingResult::list(&self.folder)?;
        self.undeliverable.retain(|task_id| pending.contains(task_id));
        pending.retain(|task_id| !self.undeliverable.contains(task_id));
        for task_id in pending {
            match self.resume(task_id) {
                Ok(found) => {
                    found.into_iter().for_each(|found| results.adopt(found, &mut announce))
                }
                Err(error) if unusable_path(&error, &self.folder).is_some() => {
                    log::warn!("{task_id}: a pending result stays for the next start: {error}");
                    self.undeliverable.push(task_id);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn clear_locks(&mut self) -> Result<()> {
        let reported = std::mem::take(&mut self.still_locked);
        for file in Lock::ours(&self.folder).map_err(at(&self.folder))? {
            if let Err(error) = Lock::clear_if_dead(&file) {
                if !reported.contains(&file) {
                    log::warn!("cannot remove {}: {error}", Lock::path(&file).display());
                }
                self.still_locked.push(file);
            }
        }
        Ok(())
    }

    fn resume(&self, task_id: TaskId) -> Result<Option<PendingResult>> {
        let Some(task_lock) = TaskLock::take(&self.folder, task_id)? else { return Ok(None) };
        PendingResult::exists(&task_lock)?.then(|| PendingResult::resume(task_lock)).transpose()
    }
}
