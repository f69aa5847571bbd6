//! `queue add`: refuses lines that cannot run, and appends those that are not queued yet.

use std::path::Path;

use anyhow::{Result, ensure};

use super::report::{Outcome, Report};
use crate::cli::status::{Overview, pause_notes};
use crate::gimps::{Assignment, ParsedLine, WorkFile, text};
use crate::worktodo::files::WorkFileId;
use crate::worktodo::{Editor, tasks_for};

pub(super) fn run(
    folder: &Path,
    overview: &Overview,
    values: &[String],
    worker: Option<u32>,
) -> Result<Report> {
    let lines = runnable_lines(folder, values)?;
    let editor = Editor::new(folder, overview.pool_in_use.as_deref())?;
    let file_id =
        worker.map_or_else(|| editor.default_file(), |number| Ok(WorkFileId::Worker(number)))?;
    let (mut report, rows) = (Report::default(), &overview.snapshot.workers);
    if let WorkFileId::Worker(number) = file_id
        && !rows.is_empty()
        && rows.iter().all(|row| row.worker != number)
    {
        ensure!(
            !overview.daemon.is_alive(),
            "the daemon has no worker {number}; nothing was added"
        );
        report.notes.push(format!("The last run had no worker {number}."));
    }

    let is_asked = |old: &ParsedLine| lines.iter().any(|(new, _)| covers(old, new));
    let (queued, file) = (editor.find(is_asked)?, file_id.work());
    let mut added: Vec<(&Assignment, &str)> = Vec::new();
    for (line, text) in &lines {
        if let Some(old) = queued.iter().find(|old| covers(&old.entry, line)) {
            report.push(Outcome::AlreadyQueued, &old.file, &old.entry.line.text);
        } else if let Some((_, earlier)) = added.iter().find(|(earlier, _)| earlier.covers(line)) {
            report.push(Outcome::AlreadyQueued, &file, earlier);
        } else {
            report.push(Outcome::Added, &file, text);
            added.push((line, text));
        }
    }
    if !added.is_empty() {
        let text = String::from_iter(added.iter().map(|(_, text)| format!("{text}\n")));
        editor.add(file_id, &WorkFile::read(text.as_bytes())?)?;
    }
    // Without this, a line that was added in the wrong folder would seem to be on its way.
    report.notes.extend((!overview.daemon.is_alive()).then(|| "No daemon is running here.".into()));
    report.notes.extend(pause_notes(overview));
    Ok(report)
}

fn covers(old: &ParsedLine, new: &Assignment) -> bool {
    old.assignment.as_ref().is_ok_and(|old| old.covers(new))
}

/// Parses the arguments of `add`, each of which may hold several lines. Fails, naming every line
/// that cannot run, if there is one.
fn runnable_lines(folder: &Path, values: &[String]) -> Result<Vec<(Assignment, String)>> {
    ensure!(!values.is_empty(), "give at least one work line, such as PRP=1,2,136279841,-1");
    let (mut lines, mut refusals) = (Vec::new(), Vec::new());
    for value in values {
        let entries = Vec::from_iter(WorkFile::read(value.as_bytes())?.entries());
        if entries.is_empty() {
            refusals.push(format!("{:?}: it is blank or a comment", text::excerpt(value)));
        }
        for ParsedLine { line, assignment, .. } in entries {
            match assignment.map_err(Into::into).and_then(|it| check(folder, &it).map(|()| it)) {
                Ok(assignment) => lines.push((assignment, line.text)),
                Err(cause) => refusals.push(format!("{}: {cause}", text::excerpt(&line.text))),
            }
        }
    }
    ensure!(
        refusals.is_empty(),
        "nothing was added, since this cannot run:\n{}",
        refusals.join("\n")
    );
    Ok(lines)
}

fn check(folder: &Path, line: &Assignment) -> Result<()> {
    let (task, _) = tasks_for(line)?;
    let start_value = task.id().start_value(folder);
    let lacks_start = task.is_urgent() && !start_value.exists();
    ensure!(!lacks_start, "its start value, {}, is missing", start_value.display());
    Ok(())
}
