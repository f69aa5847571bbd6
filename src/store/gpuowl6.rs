//! Copies GpuOwl 6's savefiles into checkpoints. The savefiles themselves are never changed.
//!
//! GpuOwl 6 leaves its last savefile behind when a test ends, and so do we. A second test that
//! resumed from it would pass off the first one's work as a double check.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::checkpoint_dir::{CheckpointDir, read_if_there};
use super::durable::{self, if_there};
use super::{FileError, savefile};
use crate::gimps::{TaskId, WorkType};

/// An empty file in the test's folder, which says that we have finished the savefiles' test.
const FINISHED_NAME: &str = "gpuowl6-finished";

/// GpuOwl 6's savefiles for one test.
pub(crate) struct Savefiles<'a> {
    pub(crate) work_folder: &'a Path,
    pub(crate) task_folder: &'a Path,
    pub(crate) task_id: TaskId,
}

impl Savefiles<'_> {
    /// Copies the savefiles that are newer than every checkpoint; resuming checks them like any
    /// other program's. Gives those that were passed over, each with the reason.
    pub(crate) fn import(
        &self,
        checkpoints: &CheckpointDir,
    ) -> Result<Vec<(PathBuf, &'static str)>, FileError> {
        let mut passed_over = Vec::new();
        for path in self.paths() {
            let Some(bytes) = read_if_there(&path)? else { continue };
            let found = match savefile::decode(&bytes) {
                Ok(found) if checkpoints.fits(&found, found.state.iteration) => found,
                _ => {
                    passed_over.push((path, "it is damaged, or of an unknown version"));
                    continue;
                }
            };
            let iteration = found.state.iteration;
            if iteration <= checkpoints.iterations()?.first().copied().unwrap_or(0) {
                continue;
            }
            if checkpoints.is_set_aside(iteration)? {
                passed_over.push((path, "it has failed its check"));
            } else if self.is_finished().map_err(FileError::at(self.work_folder))? {
                passed_over.push((path, "its test was finished in this folder"));
            } else {
                checkpoints.write(&found)?;
                log::info!("copied GpuOwl 6's {}, at iteration {iteration}", path.display());
            }
        }
        Ok(passed_over)
    }

    /// Call this before the checkpoints of a finished test go.
    pub(crate) fn mark_finished(&self) -> io::Result<()> {
        for path in self.paths() {
            if if_there(path.metadata())?.is_some() {
                return durable::append(&self.task_folder.join(FINISHED_NAME), &[]);
            }
        }
        Ok(())
    }

    /// The names that a savefile can have, oldest first. Early releases used the work folder
    /// itself.
    fn paths(&self) -> Vec<PathBuf> {
        let (p, end) = match self.task_id {
            TaskId { exponent, work_type: WorkType::Prp } => (exponent, "owl"),
            TaskId { exponent, work_type: WorkType::Ll } => (exponent, "ll.owl"),
            _ => return Vec::new(),
        };
        let names = [format!("{p}.{end}"), format!("{p}/{p}-old.{end}"), format!("{p}/{p}.{end}")];
        names.map(|name| self.work_folder.join(name)).into()
    }

    /// Whether our mark, a results file or GpuOwl's log says that the test was finished.
    fn is_finished(&self) -> io::Result<bool> {
        if self.task_folder.join(FINISHED_NAME).try_exists()? {
            return Ok(true);
        }
        for entry in fs::read_dir(self.work_folder)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if (name == "gpuowl.log" || name.starts_with("results") && name.ends_with(".txt"))
                && if_there(entry.path().metadata())?.is_some_and(|file| file.is_file())
            {
                for line in BufReader::new(File::open(entry.path())?).split(b'\n') {
                    if self.is_result(&line?) {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    /// GpuOwl quotes its numbers, and its log has the time ahead of the JSON.
    fn is_result(&self, line: &[u8]) -> bool {
        let start = line.iter().position(|&byte| byte == b'{').unwrap_or(line.len());
        let Ok(result) = serde_json::from_slice::<Value>(&line[start..]) else { return false };
        let work_type = self.task_id.work_type.names().primenet;
        let exponent = result["exponent"].to_string().trim_matches('"').parse();
        result["worktype"] == work_type && exponent == Ok(self.task_id.exponent)
    }
}
