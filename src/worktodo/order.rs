//! The order in which a worker takes lines: certifications, then the exponents that `queue first`
//! has named, then its own work file, then the shared one.

use std::fs;
use std::path::{Path, PathBuf};

use super::files::WorkFileId;
use crate::gimps::{TaskId, WorkType};

/// Holds the exponents that `queue first` has named, one a line, with the latest at the top.
const FIRST_NAME: &str = ".mersennary.first";

pub(crate) struct Order {
    pub(super) smallest_first: bool,
    /// The contents of [`FIRST_NAME`].
    pub(super) first: Vec<u32>,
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
