//! `queue add`, `remove` and `first`: what each refuses, and what it tells the user.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use indicatif::HumanBytes;
use serde::Serialize;

use crate::cli::logging::printable;
use crate::cli::report::print_text;
use crate::cli::status::Overview;
use crate::gimps::{Assignment, ParsedLine, WorkFile, text};
use crate::status::line_state::LineState;
use crate::status::queue_eta::Queued;
use crate::store::{RunBy, TaskFolder};
use crate::worktodo::files::WorkFileId;
use crate::worktodo::{self, Editor, FoundLine, tasks_for};

/// What an edit did. Serialized, this is the output of `--json`.
#[derive(Default, Serialize)]
pub(super) struct Report {
    lines: Vec<EditedLine>,
    /// What follows from the edit, in sentences.
    notes: Vec<String>,
}

#[derive(Serialize)]
struct EditedLine {
    outcome: Outcome,
    file: String,
    text: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Added,
    AlreadyQueued,
    Removed,
    PutFirst,
}

impl Report {
    fn push(&mut self, outcome: Outcome, file: &str, line: &str) {
        self.lines.push(EditedLine { outcome, file: file.into(), text: text::trim(line).into() });
    }

    pub(super) fn print(&self, json: bool) -> Result<()> {
        let lines = self.lines.iter().map(|EditedLine { outcome, file, text }| match outcome {
            Outcome::Added => format!("Added to {file}: {text}"),
            Outcome::AlreadyQueued => format!("Already in {file}: {text}"),
            Outcome::Removed => format!("Removed from {file}: {text}"),
            Outcome::PutFirst => format!("Put first in {file}: {text}"),
        });
        let text = match json {
            true => serde_json::to_string(self)? + "\n",
            false => lines.chain(self.notes.clone()).map(|line| printable(&line) + "\n").collect(),
        };
        Ok(print_text(&text).map(drop)?)
    }
}

pub(super) fn add(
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

pub(super) fn remove(folder: &Path, overview: &Overview, exponent: u32) -> Result<Report> {
    let editor = Editor::new(folder, overview.pool_in_use.as_deref())?;
    let (mut report, mut removed) = (Report::default(), Vec::new());
    let outcome = editor.remove(exponent, &mut removed);
    for FoundLine { file, entry } in &removed {
        report.push(Outcome::Removed, file, &entry.line.text);
        // The user may want the line back, and the report is not printed after an error.
        if outcome.is_err() {
            log::warn!("removed from {file}: {}", entry.line.text);
        }
    }
    outcome?;
    let lines = Vec::from_iter(removed.iter().flat_map(|line| &line.entry.assignment));
    let mut task_folders = TaskFolder::all(folder).map_err(worktodo::Error::from)?;
    task_folders.retain(|it| it.task_id.exponent == exponent);
    for task_folder in task_folders {
        let had_line =
            lines.iter().flat_map(|it| it.tasks()).any(|it| it.id() == task_folder.task_id);
        report.notes.extend(give_up(&task_folder, had_line, overview)?);
    }
    if lines.iter().any(|line| line.aid.is_some()) {
        report.notes.push(format!(
            "PrimeNet keeps M{exponent} reserved for you until that expires. To give it back, \
             unreserve it at mersenne.org; or put the line back and run \
             `autoprimenet --unreserve {exponent}`."
        ));
    }
    if let Some(taken) = editor.find(|line| line.exponent() == Some(exponent))?.first() {
        report.notes.push(format!(
            "A rig is taking a line of M{exponent} from the pool, as {}; remove it on that rig.",
            taken.file
        ));
    }
    ensure!(!report.lines.is_empty() || !report.notes.is_empty(), no_line(exponent));
    Ok(report)
}

/// Stops the task of a removed line, and says what becomes of it and of its files. A test whose
/// line was removed earlier is stopped too.
fn give_up(
    folder: &TaskFolder,
    had_line: bool,
    overview: &Overview,
) -> worktodo::Result<Option<String>> {
    let (task_id, is_running) = (folder.task_id, folder.is_running());
    if folder.run_by() == Some(RunBy::Command) {
        let note = format!("{task_id} goes on, since a command outside the daemon runs it.");
        return Ok((had_line && is_running).then_some(note));
    }
    folder.request_stop()?;
    if had_line {
        folder.mark_as_queued()?;
    }
    let mut tasks = overview.snapshot.workers.iter().filter_map(|row| row.task.as_ref());
    let is_proving = tasks.any(|it| it.work == task_id.to_string() && it.stage.ends_with("proof"));
    let (name, size) = (folder.name(), HumanBytes(folder.bytes()));
    let files = format!(
        "Its checkpoints stay in {name}/ ({size}) until `mersennary clean`, and resume if you add \
         the line again."
    );
    Ok(match is_running {
        true if is_proving => {
            Some(format!("{task_id} has only its proof left, so it goes on to its result."))
        }
        true => Some(format!("{task_id} stops after its next check. {files}")),
        false if had_line && folder.saved(None)?.is_some() => {
            Some(format!("{task_id} was begun. {files}"))
        }
        false => None,
    })
}

pub(super) fn put_first(folder: &Path, overview: &Overview, exponent: u32) -> Result<Report> {
    let all = overview.queue.all_lines();
    let lines = Vec::from_iter(all.iter().filter(|line| line.exponent == Some(exponent)));
    let has = |state| lines.iter().any(|line| line.state == state);
    if ![LineState::Running, LineState::Waiting, LineState::InPool].into_iter().any(has) {
        let Queued { reason, .. } = lines.first().ok_or_else(|| no_line(exponent))?;
        bail!("M{exponent} cannot run: {}", reason.as_deref().unwrap_or_default());
    }
    let mut report = Report::default();
    for FoundLine { file, entry } in
        Editor::new(folder, overview.pool_in_use.as_deref())?.put_first(exponent)?
    {
        report.push(Outcome::PutFirst, &file, &entry.line.text);
    }
    report.notes.push(if has(LineState::Running) {
        format!("M{exponent} is running already.")
    } else if !has(LineState::Waiting) {
        format!("M{exponent} goes to the next rig that draws from the pool.")
    } else if let Some(obstacle) = lines
        .iter()
        .find_map(|line| line.reason.as_ref().filter(|_| line.state == LineState::Waiting))
    {
        format!("M{exponent} is first, but {obstacle}.")
    } else if overview.daemon.is_alive() {
        format!(
            "M{exponent} starts once its worker has saved the running test, which resumes \
             afterwards. Only a certification, work on a proof or a pause holds it up."
        )
    } else {
        format!("No daemon is running. M{exponent} goes first when one starts.")
    });
    Ok(report)
}

fn no_line(exponent: u32) -> anyhow::Error {
    anyhow!("no line in the queue has the exponent {exponent}")
}
