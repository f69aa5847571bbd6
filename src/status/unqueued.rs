//! The task folders that no queued line accounts for: one-off tests, and what removed lines have
//! left behind. `status` lists them, and `clean` goes by their [`FolderState`].

use std::collections::HashSet;
use std::io;
use std::path::Path;

use serde::Serialize;

use super::position::Position;
use super::snapshot::unix_time;
use crate::gimps::{TaskId, WorkType};
use crate::store::{RunBy, Saved, TaskFolder};
use crate::worktodo::{Error, LineFile, PendingResult, Result, Watch, at};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FolderState {
    /// `prp`, `ll` or `pm1` is running the task.
    OneOffRunning,
    /// A worker is running the task, though its line is gone.
    Running,
    /// The task's result is not yet delivered.
    PendingResult,
    /// A PRP test has done all its iterations, but its result and proof are not out.
    UnpublishedProof,
    /// The folder cannot be read, or it is not known whether a line wants it.
    Unknown,
    /// The checkpoints of a prime, or those that `--keep-checkpoints` has kept.
    Finished,
    /// `prp`, `ll` or `pm1` began the task.
    OneOff,
    /// Nothing says what began the task: it may be a one-off test of 0.1.0, or PRPLL's test.
    Unmarked,
    /// A comment in a work file names the exponent.
    CommentedOut,
    /// The task's line was removed.
    Leftover,
}

#[derive(Serialize)]
pub(crate) struct Unqueued {
    #[serde(skip)]
    pub(crate) task_id: TaskId,
    pub(crate) folder: String,
    pub(crate) work: String,
    pub(crate) exponent: u32,
    pub(crate) state: FolderState,
    /// By the newest checkpoint.
    pub(crate) progress: Option<Position>,
    pub(crate) checkpointed: Option<u64>,
    pub(crate) bytes: u64,
}

/// What the files of lines say about some exponents.
#[derive(Default)]
pub(crate) struct Mentions {
    /// The tasks that a line asks for.
    tasks: Vec<TaskId>,
    /// The exponents that a line which does not parse may ask for.
    by_bad_lines: HashSet<u32>,
    by_comments: HashSet<u32>,
    /// Why some lines could not be read, if so.
    pub(crate) doubt: Option<Error>,
}

impl Mentions {
    /// Reads every file of lines. Lines move from file to file, so the reading is repeated until no
    /// file has changed during it.
    pub(crate) fn read(folder: &Path, pool: Option<&Path>, of: &[TaskFolder]) -> Result<Self> {
        let exponents = HashSet::from_iter(of.iter().map(|folder| folder.task_id.exponent));
        loop {
            let (files, doubt) = LineFile::all(folder, pool)?;
            let watches = Vec::from_iter(files.iter().map(|file| Watch::new(file.path.clone())));
            let mut mentions = Self { doubt, ..Self::default() };
            for file in &files {
                if let Err(error) = mentions.add(file, &exponents) {
                    mentions.doubt = Some(error);
                }
            }
            let now = LineFile::all(folder, pool)?.0;
            if now.iter().map(|file| &file.path).eq(files.iter().map(|file| &file.path))
                && !watches.iter().any(Watch::has_changed)
            {
                return Ok(mentions);
            }
        }
    }

    fn add(&mut self, file: &LineFile, exponents: &HashSet<u32>) -> Result<()> {
        let lines = file.read()?;
        let is_wanted = |number: &u32| exponents.contains(number);
        for entry in lines.entries() {
            match &entry.assignment {
                Ok(line) if is_wanted(&line.task.exponent) => {
                    self.tasks.extend(line.tasks().map(|task| task.id()))
                }
                Ok(_) => {}
                Err(_) if entry.is_garbled() => {
                    let cause = format!("line {} is in another encoding", entry.number);
                    return Err(at(&file.path)(io::Error::other(cause)));
                }
                Err(_) => self.by_bad_lines.extend(numbers(&entry.line.text).filter(is_wanted)),
            }
        }
        for comment in lines.comments() {
            self.by_comments.extend(numbers(&comment).filter(is_wanted));
        }
        Ok(())
    }

    /// Whether a line, even a skipped one, asks for the task or may do so.
    pub(crate) fn is_queued(&self, task_id: TaskId) -> bool {
        self.tasks.contains(&task_id) || self.by_bad_lines.contains(&task_id.exponent)
    }
}

fn numbers(text: &str) -> impl Iterator<Item = u32> {
    text.split(|c: char| !c.is_ascii_digit()).flat_map(str::parse)
}

impl Unqueued {
    pub(crate) fn all(folder: &Path, pool: Option<&Path>) -> Result<Vec<Self>> {
        let task_folders = TaskFolder::all(folder)?;
        if task_folders.is_empty() {
            return Ok(Vec::new());
        }
        let mentions = Mentions::read(folder, pool, &task_folders)?;
        Ok(task_folders.iter().filter_map(|it| Self::of(folder, it, &mentions)).collect())
    }

    /// `None` for the folder of a queued line, unless a command is running it, and for a folder
    /// that holds nothing of ours.
    pub(crate) fn of(work_folder: &Path, folder: &TaskFolder, mentions: &Mentions) -> Option<Self> {
        let (task_id, saved) = (folder.task_id, folder.saved(None).unwrap_or_default());
        let state = state(work_folder, folder, mentions);
        Some(Self {
            task_id,
            state: state.unwrap_or(Some(FolderState::Unknown))?,
            folder: folder.name(),
            work: task_id.to_string(),
            exponent: task_id.exponent,
            progress: saved.map(|saved| Position::of_saved(task_id, &saved, 0)),
            checkpointed: saved.map(|saved| unix_time(saved.written)),
            bytes: folder.bytes(),
        })
    }
}

/// The first state that applies, in the order of [`FolderState`].
fn state(
    work_folder: &Path,
    folder: &TaskFolder,
    mentions: &Mentions,
) -> Result<Option<FolderState>> {
    let (task_id, run_by, is_running) = (folder.task_id, folder.run_by(), folder.is_running());
    // A PRP test's last checkpoint is at the last multiple of its block length.
    let is_at_end = |Saved { header, .. }: Saved| {
        let end = header.iteration.saturating_add(header.block.unwrap_or(0));
        task_id.work_type == WorkType::Prp && end >= task_id.exponent - 1
    };
    Ok(Some(match run_by {
        Some(RunBy::Command) if is_running => FolderState::OneOffRunning,
        _ if mentions.is_queued(task_id) => return Ok(None),
        _ if is_running => FolderState::Running,
        None if !folder.has_checkpoints()? => return Ok(None),
        _ if PendingResult::is_saved(work_folder, task_id) => FolderState::PendingResult,
        _ if mentions.doubt.is_some() => FolderState::Unknown,
        _ if folder.is_reported()? => FolderState::Finished,
        _ if folder.has_receipt()? || folder.saved(None)?.is_some_and(is_at_end) => {
            FolderState::UnpublishedProof
        }
        Some(RunBy::Command) => FolderState::OneOff,
        None => FolderState::Unmarked,
        _ if mentions.by_comments.contains(&task_id.exponent) => FolderState::CommentedOut,
        Some(RunBy::Line) => FolderState::Leftover,
    }))
}

impl FolderState {
    /// Whether `clean` removes such a folder. `is_named` says that the user has named the folder.
    pub(crate) fn may_go(self, is_named: bool) -> bool {
        match self {
            Self::Leftover => true,
            Self::Finished | Self::OneOff | Self::Unmarked | Self::CommentedOut => is_named,
            Self::OneOffRunning
            | Self::Running
            | Self::PendingResult
            | Self::UnpublishedProof
            | Self::Unknown => false,
        }
    }
}
