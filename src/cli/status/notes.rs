//! The lines under the table of `mersennary status`: what holds a worker back, and its failures.

use super::overview::Overview;
use crate::cli::logging::printable;
use crate::cli::report::short_time;
use crate::cli::table::counted;
use crate::status::pauses::Pause;
use crate::status::snapshot::{Row, WorkerStatus};
use crate::worker::throttle::Throttling;

pub(super) fn of(overview: &Overview) -> String {
    let workers = overview.snapshot.workers.iter().flat_map(of_worker);
    pause_notes(overview).into_iter().chain(workers).map(|note| printable(&note) + "\n").collect()
}

/// A sentence for each pause that is in force.
pub(in crate::cli) fn pause_notes(Overview { now, pauses, .. }: &Overview) -> Vec<String> {
    let until = |pause: Pause| match pause.until {
        Some(end) => format!("{pause}, for another {}", short_time(end.saturating_sub(*now))),
        None => pause.to_string(),
    };
    let who = if pauses.workers.is_empty() { "All workers" } else { "The other workers" };
    let own_pauses = pauses.workers.iter().map(|(worker, pause)| match *pause {
        Some(pause) => format!("Worker {worker} is paused {}.", until(pause)),
        None => format!("Worker {worker} is not paused."),
    });
    let others = pauses.all.map(|pause| format!("{who} are paused {}.", until(pause)));
    own_pauses.chain(others).collect()
}

fn of_worker(row: &Row) -> impl Iterator<Item = String> {
    let failures = counted(row.failures as usize, "failure");
    let is_working = row.state == WorkerStatus::Working;
    let trouble = row.gauges.disk_trouble.as_ref().filter(|_| is_working);
    let notes = [
        trouble.map(|why| format!("computes on, but {why}")),
        row.blocked_by.as_ref().map(|why| format!("is blocked: {why}")),
        row.gauges.throttle.map(|throttling| throttle_note(throttling, is_working)),
        row.last_failure.as_ref().map(|cause| format!("has had {failures}. The last: {cause}")),
    ];
    notes.into_iter().flatten().map(|note| format!("Worker {} {note}", row.worker))
}

fn throttle_note(
    Throttling { limits, load, has_lost_sensor }: Throttling,
    is_working: bool,
) -> String {
    let why = if has_lost_sensor { ", since its sensor has failed" } else { "" };
    match limits.max_temperature_celsius.filter(|_| is_working) {
        Some(_) => format!("is held to {limits}. Its load is {:.0}%{why}.", load * 100.0),
        None => format!("is held to {limits}."),
    }
}
