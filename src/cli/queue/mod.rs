//! `mersennary queue`: lists the lines of a work folder, or edits them.

mod edits;
mod listing;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

pub(super) use self::listing::{progress_cell, reason_note};
use super::parse;
use super::status::Overview;
use crate::status::queue_eta::QueueEstimator;

#[derive(clap::Args)]
#[command(override_usage = "mersennary queue [OPTIONS]
       mersennary queue add [OPTIONS] <LINE>...
       mersennary queue remove [OPTIONS] <P>
       mersennary queue first [OPTIONS] <P>")]
pub(super) struct Args {
    /// What to change [default: only list the lines]
    action: Option<Action>,
    /// For `add`, work lines, each in single quotes; for the others, an exponent
    #[arg(value_name = "LINE|P")]
    values: Vec<String>,
    /// For `add`: append to this worker's worktodo-N.txt [default: worktodo.txt, or beside
    /// AutoPrimeNet the shortest worker's file]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    worker: Option<u32>,
    /// The pool that feeds this folder [default: that of the last `run`]
    #[arg(long, value_name = "DIR")]
    pool: Option<PathBuf>,
    /// Print one JSON object, on one line
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Action {
    /// Append lines; if one cannot run, none is added
    Add,
    /// Remove every line of an exponent, and stop its test
    Remove,
    /// Run an exponent's lines now, ahead of the running test
    First,
}

pub(super) fn run(Args { action, values, worker, pool, json }: Args, folder: &Path) -> Result<()> {
    ensure!(worker.is_none() || action == Some(Action::Add), "--worker is only for `queue add`");
    let overview =
        Overview::read(folder, pool.as_deref(), &mut QueueEstimator::of_every_line(folder))?;
    let report = match action {
        None => return listing::print(&overview, json),
        Some(Action::Add) => edits::add(folder, &overview, &values, worker)?,
        Some(Action::Remove) => edits::remove(folder, &overview, exponent(&values)?)?,
        Some(Action::First) => edits::put_first(folder, &overview, exponent(&values)?)?,
    };
    report.print(json)
}

fn exponent(values: &[String]) -> Result<u32> {
    let [text] = values else { bail!("give one exponent, such as 136279841") };
    parse::exponent(text)
        .map_err(anyhow::Error::msg)
        .with_context(|| format!("the exponent {text:?}"))
}
