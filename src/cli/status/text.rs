//! The table that `mersennary status` prints, and its columns.

use super::overview::{Liveness, Overview};
use super::{notes, queue_text};
use crate::cli::logging::printable;
use crate::cli::report::{share, short_time, with_speed};
use crate::cli::table::{known, table};
use crate::status::snapshot::{Row, Running, Snapshot, WorkerStatus};

pub(super) fn of(overview: &Overview) -> String {
    let Overview { now, snapshot, unread_savefiles, .. } = overview;
    let mut text = printable(&headline(overview)) + "\n";
    if let Some(first) = snapshot.workers.first() {
        let headings = cells(first, *now).map(|(heading, _)| heading.to_owned());
        let rows = snapshot.workers.iter().map(|row| cells(row, *now).map(|(_, cell)| cell));
        text += &format!("\n{}", table([headings].into_iter().chain(rows)));
    }
    text += &notes::of(overview);
    text += &format!("\n{}", queue_text::of(overview));
    for savefile in unread_savefiles {
        let exponent = savefile.exponent;
        text +=
            &format!("M{exponent}: {savefile} is left alone: only that program can resume it.\n");
    }
    text
}

/// Formats the percentage done, the speed and the time left, for a progress bar.
pub(in crate::cli) fn task_summary(task: &Running) -> String {
    let done = format!("{}{}", share(task.iteration, task.total), stage_note(&task.stage));
    with_speed(done, task.us_per_iteration, task.eta_seconds)
}

/// Names the stage in parentheses, unless it is the test itself.
pub(in crate::cli) fn stage_note(stage: &str) -> String {
    match stage {
        "testing" => String::new(),
        stage => format!(" ({})", stage.replace('_', " ")),
    }
}

fn headline(Overview { daemon, now, snapshot, .. }: &Overview) -> String {
    let Snapshot { pid, host, started, updated, .. } = snapshot;
    let since = |time: &u64| short_time(now.saturating_sub(*time));
    let (who, age) = (format!("process {pid} on {host}"), since(updated));
    match daemon {
        Liveness::Running if *pid == 0 || snapshot.has_ended => "The daemon is running.".into(),
        Liveness::Running => format!("The daemon is running: {who}, for {}.", since(started)),
        Liveness::Stalled => {
            format!(
                "The daemon ({who}) is stalled, or its disk refuses. These figures are {age} old."
            )
        }
        Liveness::Stopped => format!("The daemon is not running. It stopped {age} ago."),
        Liveness::Dead => format!("The daemon ({who}) is dead. It was last seen {age} ago."),
        Liveness::NeverRun => "The daemon is not running, and none has run in this folder.".into(),
    }
}

/// Each column's heading, and the worker's cell in it.
fn cells(row: &Row, now: u64) -> [(&'static str, String); 14] {
    let (task, gauges, card) = (row.task.as_ref(), &row.gauges, &row.gauges.card);
    let moving = task.filter(|_| row.state == WorkerStatus::Working);
    let pci = row.pci.as_ref().map_or(String::new(), |address| format!(" {address}"));
    let roundoff = task.map(|task| task.roundoff).filter(|&roundoff| roundoff > 0.0);
    let age = gauges.checkpointed.map(|time| now.saturating_sub(time));
    let host_memory = gauges.host_memory_bytes.map(|bytes| format!("{} MiB (host)", bytes >> 20));
    [
        ("WORKER", Some(row.worker.to_string())),
        ("DEVICE", row.device.clone().map(|name| name + &pci)),
        ("STATE", Some(row.state.to_string().replace('_', " "))),
        ("WORK", task.map(|task| task.work.clone() + &stage_note(&task.stage))),
        ("DONE", task.map(|task| share(task.iteration, task.total))),
        ("µs/IT", moving.and_then(|task| task.us_per_iteration).map(|us| format!("{us:.1}"))),
        ("ETA", moving.and_then(|task| task.eta_seconds).map(short_time)),
        ("ERRORS", task.map(|task| task.errors.to_string())),
        ("ROUND-OFF", roundoff.map(|roundoff| format!("{roundoff:.3}"))),
        ("PROOF", task.and_then(|task| task.proof_power).map(power_text)),
        ("SAVED", age.map(|age| short_time(age) + " ago")),
        ("MEMORY", card.memory_bytes.map(|bytes| format!("{} MiB", bytes >> 20)).or(host_memory)),
        ("TEMP", card.temperature_celsius.map(|degrees| format!("{degrees:.0} °C"))),
        ("POWER", card.power_watts.map(|watts| format!("{watts:.0} W"))),
    ]
    .map(|(heading, cell)| (heading, known(cell)))
}

fn power_text(power: u32) -> String {
    if power == 0 { "none".into() } else { power.to_string() }
}
