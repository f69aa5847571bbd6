//! The names of the work files, and reading and rewriting one.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::{Error, Order, Result, at};
use crate::gimps::{Task, Work, WorkFile, text};
use crate::store::durable;
use crate::work::Test;

/// A work file, and the files that go with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Lane {
    Worker(u32),
    Shared,
}

impl Lane {
    /// The lanes whose work files exist, whether or not a worker serves them.
    pub(super) fn all(folder: &Path) -> Result<Vec<Self>> {
        let named = |name: &str| {
            let number = name.strip_prefix("worktodo")?.strip_suffix(".txt")?.strip_prefix('-');
            let lane = number.map_or(Some(Self::Shared), |n| n.parse().ok().map(Self::Worker))?;
            (lane.work() == name).then_some(lane)
        };
        let entries = fs::read_dir(folder).map_err(at(folder))?.flatten();
        let mut lanes: Vec<_> = entries.filter_map(|e| named(e.file_name().to_str()?)).collect();
        lanes.sort();
        Ok(lanes)
    }

    pub(super) fn work(self) -> String {
        self.name("worktodo", "txt")
    }

    /// A file that cannot be read may have some.
    pub(super) fn has_work(self, folder: &Path) -> bool {
        let has_lines = |file: WorkFile| file.assignments().next().is_some();
        read(&folder.join(self.work())).map_or(true, |file| file.is_some_and(has_lines))
    }

    pub(super) fn additions(self) -> String {
        self.name("worktodo", "add")
    }

    pub(super) fn results(self) -> String {
        self.name("results", "txt")
    }

    /// PRPLL's log.
    pub(super) fn log(self) -> String {
        self.name("gpuowl", "log")
    }

    fn name(self, stem: &str, extension: &str) -> String {
        match self {
            Self::Worker(number) => format!("{stem}-{number}.{extension}"),
            Self::Shared => format!("{stem}.{extension}"),
        }
    }
}

pub(super) fn read(path: &Path) -> Result<Option<WorkFile>> {
    match open(path) {
        Ok(file) => Ok(file.map(|(_, lines)| lines)),
        Err(cause) if cause.kind() == io::ErrorKind::FileTooLarge => {
            Err(Error::Oversized { path: path.to_owned(), cause })
        }
        Err(cause) => Err(at(path)(cause)),
    }
}

/// The tests of other work on the task's exponent, which lines in the work files ask for or owe.
pub(super) fn other_tests(folder: &Path, task: &Task) -> Result<Vec<Test>> {
    let mut tasks = Vec::new();
    for lane in Lane::all(folder)? {
        let file = read(&folder.join(lane.work()))?.unwrap_or_default();
        let lines = file.assignments().filter(|line| line.task.exponent == task.exponent);
        tasks.extend(lines.flat_map(|line| line.owed_task().into_iter().chain([line.task])));
    }
    // Another certification has another start value, so it has no use for these files.
    tasks.retain(|other| other != task && !matches!(other.work, Work::Cert { .. }));
    let orders =
        tasks.iter().filter_map(|other| Order::new(other.exponent, &other.work, None).ok());
    Ok(orders.map(|order| order.test).collect())
}

pub(super) fn open(path: &Path) -> io::Result<Option<(File, WorkFile)>> {
    text::open(path)?.map(|file| WorkFile::read(&file).map(|lines| (file, lines))).transpose()
}

/// `change` gives the new contents, or `None` to leave the file. The caller holds the file's lock.
pub(super) fn rewrite(
    path: &Path,
    change: impl FnOnce(&WorkFile) -> Option<Vec<u8>>,
) -> io::Result<()> {
    let (old_file, lines) = open(path)?.unzip();
    let Some(changed) = change(&lines.unwrap_or_default()) else { return Ok(()) };
    durable::replace(path, &changed)?;
    // A shell's `>>` takes no lock, and what it added just now went to the old file.
    let mut late = Vec::new();
    if old_file.is_some_and(|mut file| file.read_to_end(&mut late).is_ok_and(|size| size > 0)) {
        durable::append(path, &late)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_added_during_a_removal_survives() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("worktodo.txt");
        fs::write(&path, "Test=7\n").unwrap();
        rewrite(&path, |file| file.without(|_| durable::append(&path, b"Test=11\n").is_ok()))
            .unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "Test=11\n");
    }
}
