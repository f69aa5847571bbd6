//! The work lines that are invalid or cannot be run: why each is skipped, and when to retry it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fmt::Display;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::files::WorkFileId;
use super::line_reader::{EXPONENTS_CHECKED_AHEAD, Place, Watch};
use crate::gimps::WorkFile;
use crate::store::Shortage;

/// The most invalid lines that are logged one by one. The log gives only a count of the rest.
const MAX_REPORTED: usize = 100;
/// A line that was skipped because a file is unusable is retried after this long even if the file
/// is unchanged, since the user's fix may lie elsewhere.
const RETRY_AFTER: Duration = Duration::from_secs(600);

/// When a skipped line is retried: after a restart, once the file at fault has changed, or once the
/// disk has room.
enum Until {
    Restart,
    Mended(Watch, Instant),
    Room(Shortage),
}

/// A valid line that one worker skips. This goes into the status file, which anyone may read, so it
/// leaves out the line's text with its assignment id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub(crate) file: String,
    /// The name of the line's task, such as "M1277 PRP".
    pub(crate) work: String,
    pub(crate) reason: String,
}

pub(crate) struct Skipped {
    folder: PathBuf,
    /// When to retry each skipped line, and why it is skipped. The key has the line's text, since
    /// line numbers change.
    lines: HashMap<(WorkFileId, String), (Until, String)>,
    /// A hash of each (line, cause) pair that has been logged, so that none is logged twice.
    reported: HashSet<u64>,
    hasher: RandomState,
    unreported: usize,
}

/// The invalid lines, which no worker could run, found in one pass over the work files.
#[derive(Default)]
pub(super) struct Invalid {
    first: BTreeMap<Place, String>,
    count: usize,
}

impl Invalid {
    pub(super) fn add(&mut self, place: Place, cause: impl Display) {
        self.count += 1;
        let is_late = |(last, _): (&Place, _)| *last < place;
        if self.first.len() < MAX_REPORTED || !self.first.last_key_value().is_some_and(is_late) {
            self.first.insert(place, cause.to_string());
        }
        if self.first.len() > MAX_REPORTED {
            self.first.pop_last();
        }
    }
}

impl Skipped {
    pub(crate) fn new(folder: &Path) -> Self {
        let (lines, reported, hasher, unreported) = Default::default();
        Self { folder: folder.to_owned(), lines, reported, hasher, unreported }
    }

    pub(crate) fn until_restart(&mut self, place: Place, cause: impl Display) {
        self.report(&place, &cause);
        self.insert(place, cause.to_string(), Until::Restart);
    }

    pub(crate) fn until_mended(&mut self, file: Watch, place: Place, cause: impl Display) {
        self.report(&place, &cause);
        self.insert(place, cause.to_string(), Until::Mended(file, Instant::now()));
    }

    pub(crate) fn until_room(&mut self, place: Place, shortage: Shortage) {
        log::warn!("{shortage}");
        self.insert(place, shortage.to_string(), Until::Room(shortage));
    }

    fn insert(&mut self, place: Place, reason: String, until: Until) {
        self.lines.insert((place.file_id, place.text), (until, reason));
    }

    /// The valid lines that are skipped now, up to [`EXPONENTS_CHECKED_AHEAD`] of them.
    pub(crate) fn refusals(&self) -> Vec<Refusal> {
        let lines = self.lines.iter().take(EXPONENTS_CHECKED_AHEAD);
        let refusals = lines.filter_map(|((file_id, text), (_, reason))| {
            let work = WorkFile::read(text.as_bytes()).ok()?.assignments().next()?.task.id();
            Some(Refusal { file: file_id.work(), work: work.to_string(), reason: reason.clone() })
        });
        Vec::from_iter(BTreeSet::from_iter(refusals))
    }

    /// Why a line waits for room on the disk, if one does.
    pub(crate) fn shortage(&self) -> Option<String> {
        let shortages = self.lines.values().filter_map(|(until, _)| match until {
            Until::Room(shortage) => Some(shortage.to_string()),
            _ => None,
        });
        shortages.min()
    }

    pub(super) fn has_one_due(&self) -> bool {
        self.lines.values().any(|(until, _)| until.is_over())
    }

    pub(super) fn release_due(&mut self) {
        self.lines.retain(|_, (until, _)| !until.is_over());
    }

    pub(crate) fn has(&self, line: &(WorkFileId, String)) -> bool {
        self.lines.contains_key(line)
    }

    /// Called after each pass over the work files. Forgets the skipped lines that are no longer
    /// `present` in them, and logs the `invalid` lines.
    pub(super) fn update(&mut self, present: &HashSet<(WorkFileId, String)>, invalid: Invalid) {
        self.lines.retain(|line, _| present.contains(line));
        invalid.first.iter().for_each(|(place, cause)| self.report(place, cause));
        let more = invalid.count - invalid.first.len();
        if more > std::mem::replace(&mut self.unreported, more) {
            log::warn!("{more} more lines in {} are skipped and stay", self.folder.display());
        }
    }

    fn report(&mut self, Place { file_id, number, text }: &Place, cause: impl Display) {
        if self.reported.insert(self.hasher.hash_one((file_id, text, cause.to_string()))) {
            let path = self.folder.join(file_id.work());
            log::warn!("{} line {number} is skipped and stays: {cause}", path.display());
        }
    }
}

impl Until {
    fn is_over(&self) -> bool {
        match self {
            Self::Restart => false,
            Self::Mended(file, since) => file.has_changed() || since.elapsed() > RETRY_AFTER,
            Self::Room(shortage) => shortage.is_over(),
        }
    }
}
