//! `mersennary pause` and `resume`: record the request in the work folder, wait until the daemon
//! has obeyed it, and say what became of each worker.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use super::parse;
use super::report::{print_text, short_time};
use crate::daemon::{self, lock::DaemonLock};
use crate::status::pauses::{Pause, Pauses};
use crate::status::snapshot::{Row, Snapshot, WorkerStatus, unix_time};
use crate::status::unqueued::{FolderState, Unqueued};
use crate::worktodo::{self, at};

/// How long to wait for the daemon: twice the time within which a worker must exit.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const POLL_EVERY: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
pub(super) struct PauseArgs {
    /// Resume by itself after this time, such as 90m or 2h [default: only at `resume`]
    #[arg(long = "for", value_name = "TIME", value_parser = parse_length)]
    length: Option<Duration>,
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub(super) struct Target {
    /// Only the worker of this number, as `status` shows it [default: all workers]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    worker: Option<u32>,
    /// Print one JSON object, on one line
    #[arg(long)]
    json: bool,
}

/// What became of a request. Serialized, this is the output of `--json`.
#[derive(Serialize)]
struct Outcome {
    is_daemon_running: bool,
    /// The pauses that are in force after the request.
    pauses: Pauses,
    /// All the workers of the running daemon.
    workers: Vec<Row>,
}

pub(super) fn pause(PauseArgs { length, target }: PauseArgs, folder: &Path) -> Result<()> {
    target.check_worker(folder)?;
    let until = length.map(|length| unix_time(SystemTime::now()).saturating_add(length.as_secs()));
    // The present second has partly passed, so one more keeps the pause from being too short.
    let pause = Pause { until: until.map(|until| until.saturating_add(1)) };
    let (_, outcome) = target.request(folder, |pauses| pauses.pause(target.worker, pause))?;

    let mut text = String::new();
    for row in outcome.workers.iter().filter(|row| target.covers(row)) {
        text += &describe(row, &outcome.workers);
    }
    if !outcome.is_daemon_running {
        let who = target.worker.map_or("its workers".into(), |worker| format!("worker {worker}"));
        text = format!("No daemon is running here. One that starts keeps {who} paused {pause}.\n");
    }
    // An error is ignored here: the pause holds, and `status` names a folder that cannot be read.
    for test in Unqueued::all(folder, None).into_iter().flatten() {
        if test.state == FolderState::OneOffRunning {
            log::warn!("the one-off test {} is not paused: Ctrl-C saves and stops it", test.work);
        }
    }
    target.print(&outcome, &text)
}

pub(super) fn resume(target: Target, folder: &Path) -> Result<()> {
    // A pause may be left of a worker that only an earlier daemon had.
    let has_own_pause =
        |worker| Pauses::load(folder).is_ok_and(|pauses| pauses.workers.contains_key(&worker));
    if !target.worker.is_some_and(has_own_pause) {
        target.check_worker(folder)?;
    }
    let (before, outcome) = target.request(folder, |pauses| pauses.resume(target.worker))?;

    let mut text = match target.worker {
        Some(worker) if before.of(worker).is_none() => format!("Worker {worker} was not paused."),
        Some(worker) => format!("Worker {worker} is no longer paused."),
        None if before == Pauses::default() => "No worker was paused.".into(),
        None => "No worker is paused any longer.".into(),
    };
    text += if outcome.is_daemon_running { "\n" } else { " No daemon is running here.\n" };
    for row in outcome.workers.iter().filter(|row| target.covers(row) && row.pid.is_none()) {
        text += &describe(row, &outcome.workers);
    }
    target.print(&outcome, &text)
}

impl Target {
    fn covers(&self, row: &Row) -> bool {
        self.worker.is_none_or(|worker| worker == row.worker)
    }

    /// Refuses a worker that the running daemon lacks. With no daemon, any number is accepted,
    /// since the next one may have other workers than the last.
    fn check_worker(&self, folder: &Path) -> Result<()> {
        let rows = DaemonLock::is_held(folder).then(|| current_rows(folder)).flatten();
        if let Some((worker, rows)) = self.worker.zip(rows)
            && !rows.iter().any(|row| self.covers(row))
        {
            let numbers = Vec::from_iter(rows.iter().map(|row| row.worker.to_string())).join(", ");
            bail!("the daemon has no worker {worker}, only {numbers}");
        }
        Ok(())
    }

    /// Changes the stored pauses, and waits until the daemon has obeyed. Also returns the pauses as
    /// they were before.
    fn request(
        &self,
        folder: &Path,
        change: impl FnOnce(&mut Pauses),
    ) -> Result<(Pauses, Outcome)> {
        std::fs::read_dir(folder).map_err(at(folder))?;
        let [before, stored] = Pauses::update(folder, change).map_err(worktodo::Error::from)?;
        let start = Instant::now();
        loop {
            // The pauses are read anew: one may have run out, or another command have changed it.
            let pauses = Pauses::load(folder).unwrap_or_else(|_| stored.clone());
            let has_obeyed = |row: &Row| {
                row.pause == pauses.of(row.worker) && (row.pause.is_none() || row.pid.is_none())
            };
            let is_daemon_running = DaemonLock::is_held(folder);
            let rows = if is_daemon_running { current_rows(folder) } else { Some(Vec::new()) };
            let late = rows.iter().flatten().find(|row| self.covers(row) && !has_obeyed(row));
            let who = match (late, &rows) {
                (Some(row), _) => format!("worker {}", row.worker),
                (None, None) => "the daemon, which is starting or stopping,".into(),
                (None, Some(_)) => {
                    let workers = rows.unwrap_or_default();
                    return Ok((before, Outcome { is_daemon_running, pauses, workers }));
                }
            };
            if start.elapsed() > LONGEST_WAIT {
                bail!(daemon::Error::Unanswered { who, after: LONGEST_WAIT });
            }
            thread::sleep(POLL_EVERY);
        }
    }

    fn print(&self, outcome: &Outcome, text: &str) -> Result<()> {
        let json = serde_json::to_string(outcome)? + "\n";
        Ok(print_text(if self.json { &json } else { text }).map(drop)?)
    }
}

/// The workers of the daemon that holds the folder. `None` until it has written a status file.
fn current_rows(folder: &Path) -> Option<Vec<Row>> {
    let is_current = |last: &Snapshot| {
        !last.has_ended && !DaemonLock::has_passed_from(folder, last.pid, &last.host)
    };
    Snapshot::load(folder).filter(is_current).map(|snapshot| snapshot.workers)
}

/// Says where a worker stands, and which of `all` the workers still hold memory on its card.
fn describe(row: &Row, all: &[Row]) -> String {
    let (worker, state) = (row.worker, row.state.to_string().replace('_', " "));
    let mut text = match row.pause {
        Some(pause) if row.state == WorkerStatus::Paused => {
            format!("Worker {worker} is paused {pause}.")
        }
        Some(pause) => format!("Worker {worker} is {state}, and paused {pause}."),
        None => return format!("Worker {worker} is {state}.\n"),
    };
    if let Some(time) = row.gauges.checkpointed {
        let age = short_time(unix_time(SystemTime::now()).saturating_sub(time));
        text += &format!(" Its work was saved {age} ago.");
    }
    let shares_card = |other: &&Row| {
        (row.uuid.is_some() || row.pci.is_some())
            && (&other.uuid, &other.pci) == (&row.uuid, &row.pci)
    };
    for other in all.iter().filter(shares_card).filter(|other| other.pid.is_some()) {
        text += &format!(" Worker {} still uses its card.", other.worker);
    }
    text + "\n"
}

fn parse_length(text: &str) -> Result<Duration> {
    let length = parse::duration(text)?;
    ensure!(length.as_secs() > 0, "it should be at least 1s");
    Ok(length)
}
