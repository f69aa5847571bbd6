//! The table that `mersennary queue` prints, and its JSON.

use anyhow::Result;
use serde::Serialize;

use crate::cli::logging::printable;
use crate::cli::report::{print_text, share, short_time};
use crate::cli::status::{Liveness, Overview, pause_notes, stage_note};
use crate::cli::table::{known, table};
use crate::gimps::text;
use crate::status::line_state::LineState;
use crate::status::position::Position;
use crate::status::queue_eta::Queued;

/// The output of `--json`.
#[derive(Serialize)]
struct Listing<'a> {
    daemon: Liveness,
    now: u64,
    eta_seconds: Option<u64>,
    lines: Vec<ListedLine<'a>>,
    unreadable: &'a [String],
}

#[derive(Serialize)]
struct ListedLine<'a> {
    #[serde(flatten)]
    line: &'a Queued,
    text: &'a str,
}

pub(super) fn print(overview: &Overview, worker: Option<u32>, json: bool) -> Result<()> {
    let Overview { daemon, now, queue, .. } = overview;
    let mut lines = queue.all_lines();
    lines.retain(|line| worker.is_none() || line.worker == worker);
    let text = if json {
        let lines = lines.into_iter().map(|line| ListedLine { line, text: &line.text }).collect();
        let (eta_seconds, unreadable) = (queue.eta_seconds, &queue.unreadable[..]);
        serde_json::to_string(&Listing {
            daemon: *daemon,
            now: *now,
            eta_seconds,
            lines,
            unreadable,
        })? + "\n"
    } else {
        text_of(overview, &lines, worker)
    };
    Ok(print_text(&text).map(drop)?)
}

fn text_of(overview: &Overview, lines: &[&Queued], worker: Option<u32>) -> String {
    let mut notes = Vec::from_iter(lines.iter().filter_map(|line| reason_note(line)));
    notes.extend(overview.queue.unreadable.iter().map(|error| format!("Left out: {error}")));
    let Some(first) = lines.first() else {
        let empty =
            worker.map_or("The queue is empty.".into(), |n| format!("Worker {n} has no line."));
        notes.extend(notes.is_empty().then_some(empty));
        return notes.iter().map(|note| printable(note) + "\n").collect();
    };
    notes.extend(pause_notes(overview));
    if !overview.daemon.is_alive() && lines.iter().any(|line| line.eta_seconds.is_some()) {
        notes.push("No daemon is running, so the times count from its next start.".into());
    }
    let headings = cells(first).map(|(heading, _)| heading.to_owned());
    let rows = lines.iter().map(|line| cells(line).map(|(_, cell)| cell));
    let gap = if notes.is_empty() { "" } else { "\n" };
    let notes = String::from_iter(notes.iter().map(|note| printable(note) + "\n"));
    table([headings].into_iter().chain(rows)) + gap + &notes
}

/// Each column's heading, and the line's cell in it.
fn cells(line: &Queued) -> [(&'static str, String); 7] {
    let state = match line.state {
        LineState::Finished => "finished",
        LineState::Running => "running",
        LineState::Waiting => "waiting",
        LineState::InPool => "in the pool",
        LineState::Duplicate => "duplicate",
        LineState::Skipped => "skipped",
    };
    [
        ("WORK", line.work.clone().or_else(|| Some(text::excerpt(text::trim(&line.text))))),
        ("STATE", Some(state.into())),
        ("WORKER", line.worker.map(|number| number.to_string())),
        ("DONE", line.progress.as_ref().map(progress_cell)),
        ("TAKES", line.seconds.map(short_time)),
        ("FINISHES", line.eta_seconds.map(|seconds| format!("in {}", short_time(seconds)))),
        ("LINE", Some(format!("{}:{}", line.file, line.line_number))),
    ]
    .map(|(heading, cell)| (heading, known(cell)))
}

pub(in crate::cli) fn progress_cell(Position { stage, iteration, total }: &Position) -> String {
    let done =
        if *total == 0 { format!("iteration {iteration}") } else { share(*iteration, *total) };
    done + &stage_note(stage)
}

/// Gives the line's `reason`, if it has one.
pub(in crate::cli) fn reason_note(line: &Queued) -> Option<String> {
    let (place, reason) =
        (format!("{} line {}", line.file, line.line_number), line.reason.as_ref()?);
    let verb = if line.state == LineState::Skipped { " is skipped" } else { "" };
    Some(format!("{place}{verb}: {reason}"))
}
