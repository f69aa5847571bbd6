//! The order in which a worker takes lines: certifications, then the exponents that `queue first`
//! has named, then its own work file, then the shared one.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::files::WorkFileId;
use super::lock::Lock;
use crate::gimps::{TaskId, WorkType};
use crate::store::durable;

/// Holds the exponents that `queue first` has named, one a line, with the latest at the top.
const FIRST_NAME: &str = ".mersennary.first";

pub(crate) struct Order {
    pub(super) smallest_first: bool,
    /// The contents of [`FIRST_NAME`].
    first: Vec<u32>,
}

impl Order {
    pub(super) fn path(folder: &Path) -> PathBuf {
        folder.join(FIRST_NAME)
    }

    /// A file that cannot be read names no exponent: a wrong order is no reason to stop working.
    pub(crate) fn read(folder: &Path, smallest_first: bool) -> Self {
        let text = fs::read_to_string(Self::path(folder)).unwrap_or_default();
        Self { smallest_first, first: text.split_whitespace().flat_map(str::parse).collect() }
    }

    pub(super) fn names(&self, exponent: u32) -> bool {
        self.first.contains(&exponent)
    }

    /// Puts the exponent ahead of all others. Returns false if the file is locked.
    pub(super) fn put_first(folder: &Path, exponent: u32) -> io::Result<bool> {
        Self::rewrite(folder, exponent, Some(exponent))
    }

    /// Takes the exponent off the list, so that a later line for it waits its turn. A failure is
    /// ignored, since it can only change the order.
    pub(super) fn forget(folder: &Path, exponent: u32) {
        if Self::read(folder, false).names(exponent) {
            let _ = Self::rewrite(folder, exponent, None);
        }
    }

    fn rewrite(folder: &Path, without: u32, top: Option<u32>) -> io::Result<bool> {
        let path = Self::path(folder);
        let Some(_lock) = Lock::try_take(&path)? else { return Ok(false) };
        let others = Self::read(folder, false).first.into_iter().filter(|&other| other != without);
        let text = String::from_iter(top.into_iter().chain(others).map(|p| format!("{p}\n")));
        match text.is_empty() {
            true => durable::remove_if_there(&path),
            false => durable::replace(&path, text.as_bytes()),
        }
        .map(|()| true)
    }

    /// Lines run in rising order of this key. `number` is the line's number in its file.
    pub(crate) fn rank(
        &self,
        task: TaskId,
        file_id: WorkFileId,
        number: usize,
    ) -> impl Ord + Copy + use<> {
        (self.precedence(task), file_id, self.smallest_first.then_some(task.exponent), number)
    }

    /// A running task gives way to a line for which this is lower.
    pub(crate) fn precedence(&self, task: TaskId) -> (bool, usize) {
        let named = self.first.iter().position(|&exponent| exponent == task.exponent);
        (task.work_type != WorkType::Cert, named.unwrap_or(usize::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_of_format_1_reads() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/first-1");
        assert_eq!(Order::read(&fixtures, false).first, [1277, 127]);
    }
}
