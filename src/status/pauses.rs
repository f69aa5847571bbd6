//! The pauses that the user has asked for, and their file, `.mersennary.pauses`. The commands
//! `pause` and `resume` write the file, and the daemon obeys it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fmt, fs, io};

use serde::{Deserialize, Serialize};

use super::snapshot::unix_time;
use crate::os;
use crate::store::{FileError, durable, file_lock};

const FILE_NAME: &str = ".mersennary.pauses";
/// Locked by a command while it changes [`FILE_NAME`].
const LOCK_NAME: &str = ".mersennary.pausing";
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pause {
    /// When the pause ends by itself, in seconds since 1970. `None` if only `resume` ends it.
    pub(crate) until: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pauses {
    /// The pause of each worker that is not in `workers`, also of one that a later daemon adds.
    pub(crate) all: Option<Pause>,
    /// The pauses of single workers. `None` lets a worker run in spite of `all`.
    pub(crate) workers: BTreeMap<u32, Option<Pause>>,
}

impl Pause {
    fn end(self) -> u64 {
        self.until.unwrap_or(u64::MAX)
    }
}

/// As in "until 2026-01-31T18:00:00Z", to follow the word "paused".
impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        /// The first second of the year 10000, which RFC 3339 cannot write.
        const END_OF_DATES: u64 = 253_402_300_800;
        match self.until.filter(|&until| until < END_OF_DATES) {
            Some(until) => {
                let end = SystemTime::UNIX_EPOCH + Duration::from_secs(until);
                write!(f, "until {}", humantime::format_rfc3339_seconds(end))
            }
            None => f.write_str("until `mersennary resume`"),
        }
    }
}

impl Pauses {
    /// The pauses that are in force now. A file that is not ours gives `InvalidData`.
    pub(crate) fn load(folder: &Path) -> Result<Self, FileError> {
        let path = folder.join(FILE_NAME);
        let parse = |bytes: Vec<u8>| {
            serde_json::from_slice(&bytes).map_err(|cause| {
                let advice = format!("{cause}; `mersennary pause` or `resume` replaces the file");
                io::Error::new(io::ErrorKind::InvalidData, advice)
            })
        };
        let stored = durable::if_there(fs::read(&path).and_then(parse));
        let stored: Self = stored.map_err(FileError::at(&path))?.unwrap_or_default();
        Ok(stored.at(unix_time(SystemTime::now())))
    }

    /// Applies `change` to the stored pauses, and returns them as they were and as they are.
    pub(crate) fn update(
        folder: &Path,
        change: impl FnOnce(&mut Self),
    ) -> Result<[Self; 2], FileError> {
        let (path, lock_path) = (folder.join(FILE_NAME), folder.join(LOCK_NAME));
        let _lock = take_lock(&lock_path).map_err(FileError::at(&lock_path))?;
        let before = match Self::load(folder) {
            Err(error) if error.cause.kind() == io::ErrorKind::InvalidData => Self::default(),
            loaded => loaded?,
        };
        let mut after = before.clone();
        change(&mut after);
        let written = if after == Self::default() {
            // A full disk may refuse only the flush, which is no reason to fail the last `resume`.
            durable::remove_if_there(&path).map(|()| drop(os::sync_folder(folder)))
        } else {
            let text = serde_json::to_string(&after).expect("its keys are numbers") + "\n";
            durable::replace(&path, text.as_bytes())
        };
        written.map(|()| [before, after]).map_err(FileError::at(&path))
    }

    pub(crate) fn of(&self, worker: u32) -> Option<Pause> {
        *self.workers.get(&worker).unwrap_or(&self.all)
    }

    /// Pauses one worker or all. A pause of all keeps each longer pause of a single worker, so a
    /// card that was taken out of use does not come back with the others.
    pub(crate) fn pause(&mut self, worker: Option<u32>, pause: Pause) {
        if let Some(worker) = worker {
            self.workers.insert(worker, Some(pause));
        } else {
            self.all = Some(pause);
            self.workers.retain(|_, own| own.is_some_and(|own| own.end() > pause.end()));
        }
    }

    pub(crate) fn resume(&mut self, worker: Option<u32>) {
        match worker {
            Some(worker) if self.all.is_some() => drop(self.workers.insert(worker, None)),
            Some(worker) => drop(self.workers.remove(&worker)),
            None => *self = Self::default(),
        }
    }

    /// Leaves out the pauses that have ended by `now`.
    pub(crate) fn at(mut self, now: u64) -> Self {
        for pause in self.workers.values_mut().chain([&mut self.all]) {
            pause.take_if(|pause| pause.end() <= now);
        }
        self.workers.retain(|_, own| own.or(self.all).is_some());
        self
    }
}

fn take_lock(path: &Path) -> io::Result<fs::File> {
    let file = file_lock::open(path)?;
    let is_ours = file_lock::take_within(&file, LONGEST_LOCK_WAIT)?;
    is_ours.then_some(file).ok_or_else(|| io::Error::other("another `pause` or `resume` holds it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    const FOR_GOOD: Pause = Pause { until: None };

    fn until(time: u64) -> Pause {
        Pause { until: Some(time) }
    }

    /// The pauses of workers 0 to 2 at the time `now`.
    fn at(pauses: &Pauses, now: u64) -> [Option<Pause>; 3] {
        [0, 1, 2].map(|worker| pauses.clone().at(now).of(worker))
    }

    #[test]
    fn a_pause_of_all_lengthens_those_of_single_workers_and_shortens_none() {
        let mut pauses = Pauses::default();
        pauses.pause(Some(0), FOR_GOOD);
        pauses.pause(Some(1), until(10));
        pauses.pause(None, until(20));
        assert_eq!(at(&pauses, 19), [FOR_GOOD, until(20), until(20)].map(Some));
        assert_eq!(at(&pauses, 20), [Some(FOR_GOOD), None, None]);
        pauses.resume(Some(0));
        assert_eq!(pauses.at(20), Pauses::default());
    }

    #[test]
    fn a_single_worker_can_leave_a_pause_of_all_until_the_next_one() {
        let mut pauses = Pauses::default();
        pauses.pause(None, FOR_GOOD);
        pauses.resume(Some(0));
        pauses.pause(Some(1), until(10));
        assert_eq!(at(&pauses, 9), [None, Some(until(10)), Some(FOR_GOOD)]);
        assert_eq!(at(&pauses, 10), [None, None, Some(FOR_GOOD)]);
        pauses.pause(None, FOR_GOOD);
        assert_eq!(at(&pauses, 10), [Some(FOR_GOOD); 3]);
    }

    #[test]
    fn format_1_is_read() {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/pauses-1");
        let pauses = Pauses::load(&fixture).unwrap();
        assert_eq!(at(&pauses, 0), [Some(FOR_GOOD), None, Some(until(32_503_680_000))]);
        assert_eq!(pauses.of(2).unwrap().to_string(), "until 3000-01-01T00:00:00Z");
    }
}
