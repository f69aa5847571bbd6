//! The state of a daemon at one moment. These types are the format of the status file,
//! `.mersennary.status`, and of `status --json`, so fields may be added but never changed or
//! removed.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};

use super::pauses::Pause;
use crate::device::sensors::Readings;
use crate::store::durable;
use crate::worker::throttle::Throttling;
use crate::worktodo::Refusal;

/// The longest time between a daemon's snapshots.
pub(crate) const LONGEST_GAP: Duration = Duration::from_secs(10);
const FILE_NAME: &str = ".mersennary.status";
/// The bytes of padding after the JSON, for each worker. When the disk is too full for a new file,
/// the padding lets a longer snapshot overwrite the old one in place.
const PADDING_PER_WORKER: usize = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Snapshot {
    pub(crate) pid: u32,
    pub(crate) host: String,
    /// When the daemon started. Like every timestamp here, it is in seconds since 1970.
    pub(crate) started: u64,
    pub(crate) updated: u64,
    /// True in the last snapshot of a daemon that exited in an orderly way.
    pub(crate) has_ended: bool,
    /// Whether `--ll-once` is set. Without it, each Lucas-Lehmer test is computed twice as a check.
    pub(crate) ll_once: bool,
    /// Whether `--smallest` is set.
    pub(crate) smallest: bool,
    /// The absolute path of `--pool`.
    pub(crate) pool: Option<String>,
    pub(crate) workers: Vec<Row>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Row {
    pub(crate) worker: u32,
    pub(crate) device: Option<String>,
    pub(crate) uuid: Option<String>,
    pub(crate) pci: Option<String>,
    pub(crate) state: WorkerStatus,
    /// What a blocked worker waits for.
    pub(crate) blocked_by: Option<String>,
    /// The pause that the daemon has seen for this worker. It holds once `pid` is `None`.
    pub(crate) pause: Option<Pause>,
    pub(crate) pid: Option<u32>,
    pub(crate) results: u64,
    pub(crate) failures: u64,
    pub(crate) last_failure: Option<String>,
    pub(crate) task: Option<Running>,
    /// The last speed that was measured, kept after its task has ended.
    pub(crate) speed: Option<Speed>,
    /// The valid lines that this worker cannot run now.
    pub(crate) skipped: Vec<Refusal>,
    #[serde(flatten)]
    pub(crate) gauges: Gauges,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum WorkerStatus {
    #[default]
    Starting,
    Working,
    Idle,
    Blocked,
    Paused,
    Stalled,
    Restarting,
    SetAside,
    Missing,
    Stopped,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Running {
    /// The task's name as the log shows it, such as "M136279841 PRP".
    pub(crate) work: String,
    pub(crate) exponent: u32,
    pub(crate) stage: String,
    pub(crate) iteration: u32,
    pub(crate) total: u32,
    pub(crate) us_per_iteration: Option<f64>,
    /// The time left in the task's current `stage`.
    pub(crate) eta_seconds: Option<u64>,
    pub(crate) errors: u32,
    pub(crate) roundoff: f32,
    /// The power that a PRP test's proof has now: 0 for no proof.
    pub(crate) proof_power: Option<u32>,
}

impl Running {
    /// The `stage` of a task until its first progress report.
    pub(crate) const STARTING: &str = "starting";
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Speed {
    pub(crate) exponent: u32,
    pub(crate) us_per_iteration: f64,
    /// Whether the speed was measured on a Lucas-Lehmer test.
    #[serde(default)]
    pub(crate) is_ll: bool,
}

/// A worker's readings from the disk, the system and the card. `None` where unknown.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Gauges {
    /// When the task's newest checkpoint was written.
    pub(crate) checkpointed: Option<u64>,
    /// What the disk refuses or leaves unanswered. The worker may be computing on regardless.
    pub(crate) disk_trouble: Option<String>,
    pub(crate) host_memory_bytes: Option<u64>,
    /// `None` unless `--load` or `--max-temperature` holds the worker back.
    pub(crate) throttle: Option<Throttling>,
    #[serde(flatten)]
    pub(crate) card: Readings,
}

impl Snapshot {
    /// `None` if no daemon has left a readable snapshot.
    pub(crate) fn load(folder: &Path) -> Option<Self> {
        let read = || serde_json::from_slice(&fs::read(folder.join(FILE_NAME)).ok()?).ok();
        // Retries once, since the first read may have seen a file that was half overwritten.
        read().or_else(read)
    }

    pub(crate) fn store(&self, folder: &Path) -> io::Result<()> {
        let (path, json) = (folder.join(FILE_NAME), serde_json::to_vec(self)?);
        let padded =
            |size: usize| [&json[..], &vec![b' '; size.saturating_sub(json.len())]].concat();
        let staged = path.with_added_extension("next");
        let size = json.len() + PADDING_PER_WORKER * self.workers.len();
        durable::replace_unsynced(&path, &staged, &padded(size)).or_else(|error| {
            let mut file = fs::File::options().write(true).open(&path)?;
            let size = file.metadata()?.len() as usize;
            if size < json.len() { Err(error) } else { file.write_all(&padded(size)) }
        })
    }
}

impl WorkerStatus {
    pub(crate) const ALL: [Self; 10] = [
        Self::Starting,
        Self::Working,
        Self::Idle,
        Self::Blocked,
        Self::Paused,
        Self::Stalled,
        Self::Restarting,
        Self::SetAside,
        Self::Missing,
        Self::Stopped,
    ];

    pub(crate) fn takes_work(self) -> bool {
        !matches!(self, Self::SetAside | Self::Missing)
    }
}

impl fmt::Display for WorkerStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

pub(crate) fn unix_time(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_secs())
}
