//! The lines of every file that feeds a folder's workers, validated, and read again only when a
//! file has changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use crate::gimps::{Assignment, ParsedLine, Pm1Params, Work};
use crate::work::ValidTask;
use crate::worktodo::{LineFile, Result, Watch, tasks_for};

pub(super) struct QueueLines {
    pub(super) folder: PathBuf,
    /// The most lines of one file that go into `listed`, counted apart for valid and invalid lines.
    pub(super) limit: usize,
    pub(super) files: Vec<(LineFile, Watch)>,
    pub(super) listed: Vec<Line>,
    /// The lines past the limit that parse. They are not validated, since that is slow.
    pub(super) unlisted: Vec<Unlisted>,
    /// The number of invalid lines past the limit.
    pub(super) unlisted_invalid: usize,
    /// The error for each file that could not be read.
    pub(super) unreadable: Vec<String>,
}

pub(super) struct Line {
    /// An index into [`QueueLines::files`].
    pub(super) file: usize,
    pub(super) entry: ParsedLine,
    /// The error says why no worker can run the line.
    pub(super) tasks: std::result::Result<Tasks, String>,
}

pub(super) struct Tasks {
    pub(super) assignment: Assignment,
    pub(super) own: SizedTask,
    /// The P-1 that must run before the line's test, if any.
    pub(super) owed: Option<SizedTask>,
}

/// A task, and its [`ValidTask::expected_squarings`].
pub(super) struct SizedTask {
    pub(super) task: ValidTask,
    pub(super) squarings: u32,
}

/// The expected squarings of each P-1 that has been sized. Sizing one takes milliseconds, so
/// exponents within 1% of each other share a figure.
#[derive(Default)]
struct Pm1Sizes(HashMap<(u32, Pm1Params), u32>);

pub(super) struct Unlisted {
    pub(super) file: usize,
    pub(super) exponent: u32,
    pub(super) is_ll: bool,
}

impl QueueLines {
    pub(super) fn new(folder: &Path, limit: usize) -> Self {
        let (files, listed, unlisted, unlisted_invalid, unreadable) = Default::default();
        let folder = folder.to_owned();
        Self { folder, limit, files, listed, unlisted, unlisted_invalid, unreadable }
    }

    pub(super) fn refresh(&mut self, pool: Option<&Path>) -> Result<()> {
        let (files, error) = LineFile::all(&self.folder, pool)?;
        let old_paths = self.files.iter().map(|(file, _)| &file.path);
        if old_paths.eq(files.iter().map(|file| &file.path))
            && !self.files.iter().any(|(_, watch)| watch.has_changed())
            && self.unreadable.is_empty()
            && error.is_none()
        {
            return Ok(());
        }
        *self = Self::new(&self.folder, self.limit);
        self.unreadable.extend(error.map(|error| error.to_string()));
        for file in files {
            let watch = Watch::new(file.path.clone());
            match file.read() {
                Ok(lines) => self.add(self.files.len(), lines.entries()),
                Err(error) => self.unreadable.push(error.to_string()),
            }
            self.files.push((file, watch));
        }
        Ok(())
    }

    fn add(&mut self, file: usize, entries: impl Iterator<Item = ParsedLine>) {
        let (mut valid, mut invalid, mut sizes) = (0, 0, Pm1Sizes::default());
        for entry in entries {
            let tasks = match &entry.assignment {
                Ok(Assignment { task, .. }) if valid >= self.limit => {
                    let (exponent, is_ll) = (task.exponent, task.work == Work::Ll);
                    self.unlisted.push(Unlisted { file, exponent, is_ll });
                    continue;
                }
                Ok(assignment) => Tasks::of(assignment, &mut sizes),
                Err(cause) => Err(cause.to_string()),
            };
            *(if tasks.is_ok() { &mut valid } else { &mut invalid }) += 1;
            match tasks.is_ok() || invalid <= self.limit {
                true => self.listed.push(Line { file, entry, tasks }),
                false => self.unlisted_invalid += 1,
            }
        }
    }
}

impl Pm1Sizes {
    fn expected_squarings(&mut self, task: &ValidTask) -> u32 {
        let Work::Pm1 { params, .. } = task.work else { return task.expected_squarings() };
        let size_class = (100.0 * f64::from(task.exponent).ln()) as u32;
        *self.0.entry((size_class, params)).or_insert_with(|| task.expected_squarings())
    }
}

impl Tasks {
    pub(super) fn all(&self) -> impl Iterator<Item = &SizedTask> {
        self.owed.iter().chain([&self.own])
    }

    fn of(assignment: &Assignment, sizes: &mut Pm1Sizes) -> std::result::Result<Self, String> {
        let mut sized = |task| SizedTask { squarings: sizes.expected_squarings(&task), task };
        let (own, owed) = match tasks_for(assignment).map_err(|cause| cause.to_string())? {
            (pm1, Some(test)) => (sized(test), Some(sized(pm1))),
            (own, None) => (sized(own), None),
        };
        Ok(Self { assignment: assignment.clone(), own, owed })
    }
}
