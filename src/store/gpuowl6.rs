//! Copies GpuOwl 6's savefiles into checkpoints. The savefiles themselves are never changed.
//!
//! GpuOwl 6 leaves its last savefile behind when a test ends, and we do not delete that file
//! either. So a finished test's savefile is never imported: a second test that resumed from it
//! would pass off the first test's work as an independent double check.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::PathBuf;

use serde_json::Value;

use super::checkpoint_dir::{CheckpointDir, read_if_there};
use super::durable::{self, if_there};
use super::task_dir::TaskLock;
use super::{FileError, savefile};
use crate::gimps::{TaskId, WorkType};

/// An empty file in the test's folder. It records that mersennary has finished the test, so that
/// GpuOwl 6's savefiles are not imported again.
const FINISHED_NAME: &str = "gpuowl6-finished";

/// Copies each savefile that is newer than every checkpoint. The copy is verified when the test
/// resumes, like any other program's file. Returns the savefiles that were rejected, each with the
/// reason.
pub(crate) fn import(
    task_lock: &TaskLock,
    checkpoints: &CheckpointDir,
) -> Result<Vec<(PathBuf, &'static str)>, FileError> {
    let mut passed_over = Vec::new();
    for path in paths(task_lock) {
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
        } else if is_finished(task_lock).map_err(FileError::at(task_lock.work_folder()))? {
            passed_over.push((path, "its test was finished in this folder"));
        } else {
            checkpoints.write(&found)?;
            log::info!("copied GpuOwl 6's {}, at iteration {iteration}", path.display());
        }
    }
    Ok(passed_over)
}

/// Creates [`FINISHED_NAME`] if a GpuOwl 6 savefile exists. Call this before removing checkpoints.
pub(crate) fn mark_finished(task_lock: &TaskLock) -> io::Result<()> {
    for path in paths(task_lock) {
        if if_there(path.metadata())?.is_some() {
            return durable::append(&task_lock.folder().join(FINISHED_NAME), &[]);
        }
    }
    Ok(())
}

/// The paths that a savefile can have, oldest first. Early releases of GpuOwl 6 saved directly in
/// the work folder.
fn paths(task_lock: &TaskLock) -> Vec<PathBuf> {
    let (p, end) = match task_lock.task_id() {
        TaskId { exponent, work_type: WorkType::Prp } => (exponent, "owl"),
        TaskId { exponent, work_type: WorkType::Ll } => (exponent, "ll.owl"),
        _ => return Vec::new(),
    };
    let names = [format!("{p}.{end}"), format!("{p}/{p}-old.{end}"), format!("{p}/{p}.{end}")];
    names.map(|name| task_lock.work_folder().join(name)).into()
}

/// Whether [`FINISHED_NAME`], a results file or GpuOwl's log says that the test was finished.
fn is_finished(task_lock: &TaskLock) -> io::Result<bool> {
    if durable::exists(&task_lock.folder().join(FINISHED_NAME))? {
        return Ok(true);
    }
    for name in durable::names_in(task_lock.work_folder())? {
        let path = task_lock.work_folder().join(&name);
        if (name == "gpuowl.log" || name.starts_with("results") && name.ends_with(".txt"))
            && if_there(path.metadata())?.is_some_and(|file| file.is_file())
        {
            for line in BufReader::new(File::open(path)?).split(b'\n') {
                if is_result(task_lock.task_id(), &line?) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

/// Whether `line`, from a results file or GpuOwl's log, is the task's result. GpuOwl puts numbers
/// in quotes, and its log has a timestamp before the JSON.
fn is_result(task_id: TaskId, line: &[u8]) -> bool {
    let start = line.iter().position(|&byte| byte == b'{').unwrap_or(line.len());
    let Ok(result) = serde_json::from_slice::<Value>(&line[start..]) else { return false };
    let work_type = task_id.work_type.names().primenet;
    let exponent = result["exponent"].to_string().trim_matches('"').parse();
    result["worktype"] == work_type && exponent == Ok(task_id.exponent)
}
