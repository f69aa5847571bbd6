//! Works out whether a daemon is running, stalled or dead, from its lock and its status file.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::SystemTime;

use serde::Serialize;

use crate::daemon::lock::DaemonLock;
use crate::status::pauses::Pauses;
use crate::status::queue_eta::{Forecast, QueueEstimator};
use crate::status::snapshot::{Gauges, LONGEST_GAP, Snapshot, WorkerStatus, unix_time};
use crate::store::foreign::{self, Savefile};
use crate::worktodo::{Result, at};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Liveness {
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
pub(super) struct Overview {
    pub(super) daemon: Liveness,
    pub(super) now: u64,
    #[serde(flatten)]
    pub(super) snapshot: Snapshot,
    /// The pauses that the user has asked for, which also a daemon that starts later obeys.
    pub(super) pauses: Pauses,
    pub(super) queue: Forecast,
    /// Other programs' savefiles that we cannot resume, for the exponents that are running or
    /// queued.
    pub(super) unread_savefiles: BTreeSet<Savefile>,
}

impl Overview {
    pub(super) fn read(folder: &Path, estimator: &mut QueueEstimator) -> Result<Self> {
        estimator.refresh()?;
        // The lock is tested before the snapshot is read. In the other order, a daemon that exits
        // normally between the two steps would seem to have died.
        let (is_alive, mut snapshot) = (DaemonLock::is_held(folder), Snapshot::load(folder));
        // While a new daemon starts, the status file still holds the previous daemon's snapshot.
        if is_alive && let Some(last) = &mut snapshot {
            last.has_ended |= DaemonLock::has_passed_from(folder, last.pid, &last.host);
        }
        let now = unix_time(SystemTime::now());
        let is_old = |last: &Snapshot| now.saturating_sub(last.updated) > 3 * LONGEST_GAP.as_secs();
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
        let queue = estimator.forecast(&snapshot.workers, snapshot.ll_once);
        let running = snapshot.workers.iter().filter_map(|row| Some(row.task.as_ref()?.exponent));
        let exponents = running.chain(queue.lines.iter().map(|line| line.exponent));
        let unread_savefiles = foreign::unread_savefiles(folder, exponents).map_err(at(folder))?;
        let pauses = Pauses::load(folder).inspect_err(|error| log::warn!("{error}"));
        Ok(Self {
            daemon,
            now,
            snapshot,
            pauses: pauses.unwrap_or_default(),
            queue,
            unread_savefiles,
        })
    }
}
