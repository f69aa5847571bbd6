//! `queue remove`: removes an exponent's lines, stops its test, and says what is left of it.

use std::path::Path;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;

use super::report::{Outcome, Report};
use super::{Target, no_line};
use crate::cli::status::Overview;
use crate::gimps::TaskId;
use crate::store::{FileError, RunBy, TaskFolder};
use crate::worktodo::{Editor, FoundLine, PendingResult};

pub(super) fn run(folder: &Path, overview: &Overview, target: Target) -> Result<Report> {
    let (editor, exponent) =
        (Editor::new(folder, overview.pool_in_use.as_deref())?, target.exponent);
    let (mut report, mut removed) = (Report::default(), Vec::new());
    let outcome = editor.remove(exponent, target.file_id(), &mut removed);
    for FoundLine { file, entry } in &removed {
        report.push(Outcome::Removed, file, &entry.line.text);
        // The user may want the line back, and the report is not printed after an error.
        if outcome.is_err() {
            log::warn!("removed from {file}: {}", entry.line.text);
        }
    }
    outcome?;

    let lines = Vec::from_iter(removed.iter().flat_map(|line| &line.entry.assignment));
    let others = editor.find(|line| line.exponent() == Some(exponent)).unwrap_or_default();
    let mut task_folders = TaskFolder::all(folder).unwrap_or_default();
    task_folders.retain(|it| it.task_id.exponent == exponent && others.is_empty());
    for task_folder in task_folders {
        let task_id = task_folder.task_id;
        let had_line = lines.iter().flat_map(|line| line.tasks()).any(|it| it.id() == task_id);
        let note = give_up(&task_folder, had_line, is_ending(folder, overview, task_id));
        report.notes.extend(note.unwrap_or_else(|error| Some(format!("{task_id}: {error}"))));
    }
    if lines.iter().any(|line| line.aid.is_some() && !is_ending(folder, overview, line.task.id())) {
        report.notes.push(format!(
            "PrimeNet keeps M{exponent} reserved for you until that expires. To give it back, \
             unreserve it at mersenne.org; or put the line back and run \
             `autoprimenet --unreserve {exponent}`."
        ));
    }
    let other = others.first().map(|line| format!("M{exponent} still has a line in {}", line.file));
    ensure!(
        !report.is_empty(),
        other.as_ref().map_or(no_line(target), |it| format!("nothing was removed, and {it}"))
    );
    report.notes.extend(other.map(|it| format!("{it}, so a test of it goes on.")));
    Ok(report)
}

/// Whether the task will give its result whatever becomes of its line: work on a proof is never
/// interrupted, and a saved result is always delivered.
fn is_ending(folder: &Path, overview: &Overview, task_id: TaskId) -> bool {
    let mut tasks = overview.snapshot.workers.iter().filter_map(|row| row.task.as_ref());
    tasks.any(|task| task.work == task_id.to_string() && task.stage.ends_with("proof"))
        || PendingResult::is_saved(folder, task_id)
}

/// Stops the task of a removed line, and says what becomes of it and of its files. A test whose
/// line was removed earlier is stopped too.
fn give_up(
    folder: &TaskFolder,
    had_line: bool,
    is_ending: bool,
) -> Result<Option<String>, FileError> {
    let (task_id, is_running) = (folder.task_id, folder.is_running());
    if folder.run_by() == Some(RunBy::Command) {
        let note = format!("{task_id} goes on, since a command outside the daemon runs it.");
        return Ok((had_line && is_running).then_some(note));
    } else if is_ending {
        return Ok(Some(format!("{task_id} has done its iterations, and still gives its result.")));
    }
    folder.request_stop()?;
    if had_line {
        folder.mark_as_queued()?;
    }
    let state = match is_running {
        true => "stops after its next check",
        false if had_line && folder.saved(None)?.is_some() => "was begun",
        false => return Ok(None),
    };
    let (name, size) = (folder.name(), HumanBytes(folder.bytes()));
    Ok(Some(format!(
        "{task_id} {state}. Its checkpoints stay in {name}/ ({size}) until `mersennary clean`, and \
         resume if you add the line again."
    )))
}
