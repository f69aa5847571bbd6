//! Reads and rewrites work files (`worktodo.txt`), and names them and their `.add` files, results
//! files and logs.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::late_lines::LateFile;
use super::lock::Lock;
use super::{Result, at, writers};
use crate::gimps::{Aid, Assignment, Task, Work, WorkFile, text};
use crate::os::{self, Writers};
use crate::store::durable;
use crate::work::ValidTask;

/// Identifies a work file, with its `.add` file, results file and log: either worker N's
/// `worktodo-N.txt`, or the `worktodo.txt` that all workers share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum WorkFileId {
    Worker(u32),
    Shared,
}

impl WorkFileId {
    /// The work files that exist, whether or not a worker serves them.
    pub(crate) fn all(folder: &Path) -> Result<Vec<Self>> {
        let names = names_as_opened(folder)?;
        let mut file_ids =
            Vec::from_iter(names.iter().filter_map(|name| Self::of_name(name, "worktodo")));
        file_ids.sort();
        Ok(file_ids)
    }

    /// Parses a file name of the form `<stem>.txt` or `<stem>-<N>.txt`.
    pub(super) fn of_name(name: &str, stem: &str) -> Option<Self> {
        let number = name.strip_prefix(stem)?.strip_suffix(".txt")?.strip_prefix('-');
        let file_id = number.map_or(Some(Self::Shared), |n| n.parse().ok().map(Self::Worker))?;
        (file_id.name(stem, "txt") == name).then_some(file_id)
    }

    pub(crate) fn work(self) -> String {
        self.name("worktodo", "txt")
    }

    /// Whether this user lacks permission to read the work file, which may be another user's.
    pub(super) fn is_forbidden(self, folder: &Path) -> bool {
        let opened = text::open(&folder.join(self.work()));
        opened.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
    }

    /// True if the work file has a work line. Also true if the file cannot be read.
    pub(crate) fn has_work(self, folder: &Path) -> bool {
        let has_lines = |file: WorkFile| file.assignments().next().is_some();
        read(&folder.join(self.work())).map_or(true, |file| file.is_some_and(has_lines))
    }

    pub(super) fn additions(self) -> String {
        self.name("worktodo", "add")
    }

    pub(crate) fn results(self) -> String {
        self.name("results", "txt")
    }

    /// The name of the log that PRPLL would write for this work file.
    pub(crate) fn log(self) -> String {
        self.name("gpuowl", "log")
    }

    fn name(self, stem: &str, extension: &str) -> String {
        match self {
            Self::Worker(number) => format!("{stem}-{number}.{extension}"),
            Self::Shared => format!("{stem}.{extension}"),
        }
    }
}

/// The names in a folder. Where file names ignore case, as on Windows, a worker that opens
/// `worktodo.txt` gets the user's `WorkToDo.txt`, so such a name is given in lower case.
pub(super) fn names_as_opened(folder: &Path) -> Result<BTreeSet<String>> {
    let as_opened = |name: String| {
        let lower = name.to_ascii_lowercase();
        let is_alias =
            lower != name && lower.starts_with("worktodo") && folder.join(&lower).exists();
        if is_alias { lower } else { name }
    };
    Ok(durable::names_in(folder).map_err(at(folder))?.into_iter().map(as_opened).collect())
}

/// The lines for an exponent, each with its work file.
pub(super) fn lines_on(
    folder: &Path,
    file_ids: &[WorkFileId],
    exponent: u32,
) -> Result<Vec<(WorkFileId, Assignment)>> {
    let mut found = Vec::new();
    for &file_id in file_ids {
        let file = read(&folder.join(file_id.work()))?.unwrap_or_default();
        let lines = file.assignments().filter(|line| line.task.exponent == exponent);
        found.extend(lines.map(|line| (file_id, line)));
    }
    Ok(found)
}

/// The work file and assignment id of each line that asks for `task`, either as the line's own task
/// or as the P-1 that must run before it.
pub(super) fn asking_for(
    folder: &Path,
    file_ids: &[WorkFileId],
    task: &Task,
) -> Result<Vec<(WorkFileId, Option<Aid>)>> {
    let mut lines = lines_on(folder, file_ids, task.exponent)?;
    lines.retain(|(_, line)| line.tasks().any(|asked| asked == *task));
    Ok(lines.into_iter().map(|(file_id, line)| (file_id, line.aid)).collect())
}

/// The text that follows "waiting for" in the log, when `file` is locked or in use.
pub(super) fn awaited(file: &Path) -> String {
    match Lock::path(file) {
        lock if lock.symlink_metadata().is_ok() => format!("{} to go", lock.display()),
        _ => format!("another program to finish with {}", file.display()),
    }
}

pub(crate) fn read(path: &Path) -> Result<Option<WorkFile>> {
    Ok(open(path).map_err(at(path))?.map(|(_, lines)| lines))
}

/// The other tasks in the work files that have the exponent of `task`, including any P-1 that must
/// run before a line's test.
pub(super) fn other_tasks(
    folder: &Path,
    file_ids: &[WorkFileId],
    task: &Task,
) -> Result<Vec<Task>> {
    let lines = lines_on(folder, file_ids, task.exponent)?;
    let mut tasks = Vec::from_iter(lines.iter().flat_map(|(_, line)| line.tasks()));
    // Certifications are left out: each has its own start value, so none can resume from the
    // checkpoints of `task`.
    tasks.retain(|other| other != task && !matches!(other.work, Work::Cert { .. }));
    tasks.retain(|other| ValidTask::new(other.clone()).is_ok());
    Ok(tasks)
}

pub(crate) fn open(path: &Path) -> io::Result<Option<(File, WorkFile)>> {
    text::open(path)?.map(|file| whole_lines(&file).map(|lines| (file, lines))).transpose()
}

/// All lines of the file, even a last one that is still being written. A missing file has none.
pub(super) fn all_lines(path: &Path) -> io::Result<WorkFile> {
    text::open(path)?.map_or(Ok(WorkFile::default()), WorkFile::read)
}

/// The file's lines, leaving out a last line that is still being written: what reads as `Test=127`
/// now may become `Test=1279`.
pub(super) fn whole_lines(file: &File) -> io::Result<WorkFile> {
    let mut lines = WorkFile::read(file)?;
    if !lines.is_ended()
        && (Writers::of(file) == Writers::Present || file.metadata()?.len() > lines.size() as u64)
    {
        lines.drop_unended_line();
    }
    Ok(lines)
}

/// Replaces a work file with the contents that `change` returns, unless it returns `None`. The
/// caller must hold the file's [`Lock`]. Returns false if the change has to wait for another
/// program to close the file.
pub(super) fn rewrite(
    path: &Path,
    change: impl FnOnce(&WorkFile) -> Option<Vec<u8>>,
) -> io::Result<bool> {
    let (old_file, lines) = open(path)?.unzip();
    let lines = lines.unwrap_or_default();
    let Some(changed) = change(&lines) else { return Ok(true) };
    WorkFile::check_size(&changed)?;
    let Some(old_file) = old_file else {
        return durable::replace(path, &changed).map(|()| true);
    };
    if os::is_pinned(&old_file) {
        return Ok(false);
    }
    match LateFile::link(path, lines.size()) {
        Ok(late) => {
            drop(old_file);
            let outcome = durable::replace(path, &changed);
            late.discard_if_unused();
            outcome.map(|()| true)
        }
        Err(error) if !os::is_link_refused(&error) => Err(error),
        Err(_) if writers::seem_active(&old_file) => Ok(false),
        Err(refusal) => replace_without_link(path, old_file, lines.size() as u64, &changed)
            .map_err(|error| match (refusal.kind(), error.kind()) {
                // A busy file on a network share is worth a retry, but a file that is itself a
                // mount point stays busy forever.
                (io::ErrorKind::CrossesDevices, io::ErrorKind::ResourceBusy) => {
                    io::Error::other("it is a mount point; mount its folder instead")
                }
                _ => error,
            }),
    }
}

/// Replaces the file with `new`, on a disk that refuses the hard link for a [`LateFile`]. `read` is
/// the old file's size when we read it, and any bytes appended since are copied to the new file. On
/// a system that cannot replace an open file, a file that has grown is left as it is, and this
/// returns false.
fn replace_without_link(
    path: &Path,
    mut old_file: File,
    read: u64,
    new: &[u8],
) -> io::Result<bool> {
    if !os::CAN_REPLACE_OPEN_FILES {
        drop(old_file);
        let is_unchanged = || path.metadata().is_ok_and(|file| file.len() == read);
        return durable::replace_if(path, new, is_unchanged);
    }
    durable::replace(path, new)?;
    let mut late = Vec::new();
    old_file.seek(SeekFrom::Start(read))?;
    if old_file.read_to_end(&mut late)? > 0 {
        durable::append(path, &late)?;
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_line_added_during_a_removal_survives() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("worktodo.txt");
        fs::write(&path, "Test=7\n").unwrap();
        rewrite(&path, |file| file.without(|_| durable::append(&path, b"Test=11\n").is_ok()))
            .unwrap();
        assert!(LateFile::all(folder.path()).unwrap()[0].merge().unwrap());
        assert_eq!(fs::read_to_string(&path).unwrap(), "Test=11\n");
    }

    #[test]
    fn a_line_added_during_a_removal_survives_on_a_disk_without_links() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("worktodo.txt");
        fs::write(&path, "Test=7\nTest=11\n").unwrap();
        let replace = |read, new| replace_without_link(&path, File::open(&path)?, read, new);
        assert!(replace(7, b"").unwrap() || replace(15, b"Test=11\n").unwrap());
        assert_eq!(fs::read_to_string(&path).unwrap(), "Test=11\n");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
