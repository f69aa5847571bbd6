//! Works out whether a daemon is running, stalled or dead, from its lock and its status file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;

use super::last_tasks;
use crate::daemon::lock::DaemonLock;
use crate::status::pauses::Pauses;
use crate::status::queue_eta::{Forecast, QueueEstimator};
use crate::status::snapshot::{Gauges, LONGEST_GAP, Snapshot, WorkerStatus, unix_time};
use crate::status::unqueued::Unqueued;
use crate::store::foreign::{self, Savefile};
use crate::worktodo::{Result, at};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::cli) enum Liveness {
    Running,
    /// The daemon holds its lock, but has not updated the status file lately.
    Stalled,
    Stopped,
    /// The daemon ended without writing a last snapshot.
    Dead,
    NeverRun,
}

/// Everything that `mersennary status` shows. Serialized, this is the output of `--json`.
#[derive(Serialize)]
pub(in crate::cli) struct Overview {
    pub(in crate::cli) daemon: Liveness,
    pub(in crate::cli) now: u64,
    #[serde(flatten)]
    pub(in crate::cli) snapshot: Snapshot,
    /// The pauses that the user has asked for, which also a daemon that starts later obeys.
    pub(super) pauses: Pauses,
    pub(in crate::cli) queue: Forecast,
    /// One-off tests, and the folders that removed lines have left.
    pub(super) folders: Vec<Unqueued>,
    #[serde(skip)]
    pub(in crate::cli) pool_in_use: Option<PathBuf>,
    /// Other programs' savefiles that we cannot resume, for the exponents that are running or
    /// queued.
    pub(super) unread_savefiles: BTreeSet<Savefile>,
}

impl Liveness {
    pub(in crate::cli) fn is_alive(self) -> bool {
        matches!(self, Self::Running | Self::Stalled)
    }
}

/// The pool that the user has `named`, or else that of the last daemon.
pub(in crate::cli) fn pool_in_use(named: Option<&Path>, last: &Snapshot) -> Option<PathBuf> {
    named.map(Path::to_owned).or_else(|| last.pool.as_ref().map(PathBuf::from))
}

impl Overview {
    pub(in crate::cli) fn read(
        folder: &Path,
        pool: Option<&Path>,
        estimator: &mut QueueEstimator,
    ) -> Result<Self> {
        // The lock is tested before the snapshot is read. In the other order, a daemon that exits
        // normally between the two steps would seem to have died.
        let (is_alive, mut snapshot) = (DaemonLock::is_held(folder), Snapshot::load(folder));
        // While a new daemon starts, the status file still holds the previous daemon's snapshot.
        if is_alive && let Some(last) = &mut snapshot {
            last.has_ended |= DaemonLock::has_passed_from(folder, last.pid, &last.host);
        }
        let now = unix_time(SystemTime::now());
        // A daemon with a working worker writes five times as often, so it is missed sooner.
        let is_old = |last: &Snapshot| {
            let is_busy = last.workers.iter().any(|row| row.state == WorkerStatus::Working);
            now.saturating_sub(last.updated) > LONGEST_GAP.as_secs() * if is_busy { 1 } else { 3 }
        };
        let daemon = match &snapshot {
            Some(last) if is_alive && !last.has_ended && is_old(last) => Liveness::Stalled,
            _ if is_alive => Liveness::Running,
            Some(last) if last.has_ended => Liveness::Stopped,
            Some(_) => Liveness::Dead,
            None => Liveness::NeverRun,
        };
        let mut snapshot = snapshot.unwrap_or_default();
        if !is_alive || snapshot.has_ended {
            for row in &mut snapshot.workers {
                row.state = if row.state.takes_work() { WorkerStatus::Stopped } else { row.state };
                row.gauges = Gauges { checkpointed: row.gauges.checkpointed, ..Gauges::default() };
                (row.pid, row.pause) = (None, None);
            }
        }
        for row in &mut snapshot.workers {
            // An old status file may mean that writes to the disk fail. That would block the
            // workers too, so they are not shown as working.
            if daemon == Liveness::Stalled && row.state == WorkerStatus::Working {
                row.state = WorkerStatus::Stalled;
            }
            row.blocked_by.take_if(|_| row.state != WorkerStatus::Blocked);
        }
        last_tasks::correct(&mut snapshot.workers, folder);
        let pool_in_use = pool_in_use(pool, &snapshot);
        estimator.refresh(pool_in_use.as_deref())?;
        let (queue, folders) =
            (estimator.forecast(&snapshot), Unqueued::all(folder, pool_in_use.as_deref())?);
        let running = snapshot.workers.iter().filter_map(|row| Some(row.task.as_ref()?.exponent));
        let exponents = running.chain(queue.lines.iter().filter_map(|line| line.exponent));
        let unread_savefiles = foreign::unread_savefiles(folder, exponents).map_err(at(folder))?;
        let pauses = Pauses::load(folder).inspect_err(|error| log::warn!("{error}"));
        Ok(Self {
            daemon,
            now,
            snapshot,
            pauses: pauses.unwrap_or_default(),
            queue,
            folders,
            pool_in_use,
            unread_savefiles,
        })
    }
}
