//! The lower part of `mersennary status`: the queue, its skipped lines, and the tests with no line.

use std::cmp::Reverse;
use std::time::SystemTime;

use indicatif::HumanBytes;

use super::overview::Overview;
use crate::cli::logging::printable;
use crate::cli::queue::{progress_cell, reason_note};
use crate::cli::report::short_time;
use crate::cli::table::{counted, known, table};
use crate::status::queue_eta::Forecast;
use crate::status::snapshot::unix_time;
use crate::status::unqueued::{FolderState, Unqueued};

const LINES_SHOWN: usize = 10;

pub(super) fn of(Overview { daemon, queue, folders, .. }: &Overview) -> String {
    let mut text = waiting_lines(queue, daemon.is_alive());
    let skipped = queue.skipped.iter().take(LINES_SHOWN).filter_map(reason_note);
    let pooled = (queue.pool_length > 0).then(|| counted(queue.pool_length, "line"));
    let notes = skipped
        .chain(more_than_shown(queue.skipped_length, "queue"))
        .chain(pooled.map(|lines| format!("The pool has {lines}.")))
        .chain(queue.unreadable.iter().map(|error| format!("Left out: {error}")));
    text.extend(notes.map(|note| printable(&note) + "\n"));
    if !folders.is_empty() {
        text += &format!("\n{}", unqueued_folders(folders));
    }
    text
}

/// Lists the running tests first, and then the largest folders.
fn unqueued_folders(folders: &[Unqueued]) -> String {
    let is_running =
        |it: &Unqueued| matches!(it.state, FolderState::OneOffRunning | FolderState::Running);
    let mut sorted = Vec::from_iter(folders);
    sorted.sort_by_key(|it| Reverse((is_running(it), it.bytes)));
    let size = HumanBytes(folders.iter().map(|it| it.bytes).sum());
    let table = folder_table(sorted.into_iter().take(LINES_SHOWN));
    let more = more_than_shown(folders.len(), "clean").map_or(String::new(), |more| more + "\n");
    format!("Tests outside the queue take {size}:\n{table}{more}")
}

/// The line that ends a list which is cut short. `command` gives the whole list.
fn more_than_shown(length: usize, command: &str) -> Option<String> {
    let more = length.checked_sub(LINES_SHOWN).filter(|&more| more > 0)?;
    Some(format!("and {more} more, which `mersennary {command}` lists"))
}

fn waiting_lines(queue: &Forecast, is_daemon_alive: bool) -> String {
    let Forecast { length, eta_seconds, lines, .. } = queue;
    if *length == 0 {
        let is_empty = queue.skipped_length == 0 && queue.unreadable.is_empty();
        return if is_empty { "The queue is empty.\n" } else { "No line is ready to run.\n" }
            .into();
    }
    let time = match eta_seconds.map(short_time) {
        Some(time) if is_daemon_alive => format!("All will be done in about {time}"),
        Some(time) => format!("All would take about {time}"),
        None => "Its time is not known".into(),
    };
    let shown = lines.iter().take(LINES_SHOWN);
    let more = more_than_shown(*length, "queue").map_or(String::new(), |more| more + "\n");
    let rows = shown.map(|line| {
        let done = line.progress.as_ref().map(|position| progress_cell(position) + " done");
        let seconds = known(line.seconds.map(short_time));
        [known(line.work.clone()), line.file.clone(), seconds, done.unwrap_or_default()]
    });
    format!("The queue has {}. {time}.\n{}{more}", counted(*length, "line"), table(rows))
}

pub(in crate::cli) fn folder_table<'a>(folders: impl IntoIterator<Item = &'a Unqueued>) -> String {
    let headings = ["FOLDER", "WORK", "CHECKPOINT", "SIZE", "STATE"].map(String::from);
    let rows = folders.into_iter().map(|it| {
        let (done, size) = (known(it.progress.as_ref().map(progress_cell)), HumanBytes(it.bytes));
        [format!("{}/", it.folder), it.work.clone(), done, size.to_string(), state_cell(it)]
    });
    table([headings].into_iter().chain(rows))
}

fn state_cell(Unqueued { state, folder, checkpointed, .. }: &Unqueued) -> String {
    // A running test is ahead of the checkpoint that the table shows.
    let age =
        checkpointed.map(|time| short_time(unix_time(SystemTime::now()).saturating_sub(time)));
    let saved = age.map_or("not saved yet".into(), |age| format!("last saved {age} ago"));
    let when_named = |what: &str| format!("{what}; only `clean {folder}/` removes it");
    match state {
        FolderState::OneOffRunning => format!("a one-off test, running; {saved}"),
        FolderState::Running => format!("running, though its line is gone; {saved}"),
        FolderState::PendingResult => "its result awaits delivery, which `run` completes".into(),
        FolderState::UnpublishedProof => {
            "only its proof and result are left, so run it again".into()
        }
        FolderState::Unknown => "unknown, since a file cannot be read".into(),
        FolderState::Finished => when_named("a finished test, perhaps of a prime"),
        FolderState::OneOff => when_named("a one-off test, unfinished"),
        FolderState::Unmarked => when_named("unfinished, perhaps a one-off test"),
        FolderState::CommentedOut => when_named("a comment in a work file names it"),
        FolderState::Leftover => "its line was removed; `clean` removes it".into(),
    }
}
