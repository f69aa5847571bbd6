//! `mersennary queue`: lists the lines of a work folder, or edits them.

mod add;
mod first;
mod listing;
mod remove;
mod report;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};

pub(super) use self::listing::{progress_cell, reason_note};
use super::parse;
use super::status::Overview;
use crate::status::queue_eta::QueueEstimator;
use crate::worktodo::files::WorkFileId;

#[derive(clap::Args)]
#[command(override_usage = "mersennary queue [list] [OPTIONS]
       mersennary queue add [OPTIONS] <LINE>...
       mersennary queue remove [OPTIONS] <P>
       mersennary queue first [OPTIONS] <P>")]
pub(super) struct Args {
    /// What to do [default: list]
    action: Option<Action>,
    /// For `add`, work lines, each in single quotes; for the others, an exponent
    #[arg(value_name = "LINE|P")]
    values: Vec<String>,
    /// List only this worker's lines, or edit only its worktodo-N.txt [default: all files; `add`
    /// takes worktodo.txt, or beside AutoPrimeNet the shortest worker's file]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    worker: Option<u32>,
    /// The pool that feeds this folder [default: that of the last `run`]
    #[arg(long, value_name = "DIR")]
    pool: Option<PathBuf>,
    /// Print one JSON object, on one line
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// List the lines
    List,
    /// Append lines; if one cannot run, none is added
    Add,
    /// Remove every line of an exponent, and stop its test
    Remove,
    /// Run an exponent's lines now, ahead of the running test
    First,
}

/// The lines that `remove` or `first` is about.
#[derive(Clone, Copy)]
struct Target {
    exponent: u32,
    /// Restricts the edit to this worker's own files.
    worker: Option<u32>,
}

pub(super) fn run(Args { action, values, worker, pool, json }: Args, folder: &Path) -> Result<()> {
    let action = action.unwrap_or(Action::List);
    let mut estimator = match action {
        Action::List | Action::First => QueueEstimator::of_every_line(folder),
        Action::Add | Action::Remove => QueueEstimator::new(folder),
    };
    let overview = Overview::read(folder, pool.as_deref(), &mut estimator)?;
    let report = match action {
        Action::List if !values.is_empty() => bail!("`queue list` takes no line or exponent"),
        Action::List => return listing::print(&overview, worker, json),
        Action::Add => add::run(folder, &overview, &values, worker)?,
        Action::Remove => remove::run(folder, &overview, Target::new(&values, worker)?)?,
        Action::First => first::run(folder, &overview, Target::new(&values, worker)?)?,
    };
    report.print(json)
}

impl Target {
    fn new(values: &[String], worker: Option<u32>) -> Result<Self> {
        let [text] = values else { bail!("give one exponent, such as 136279841") };
        let exponent =
            parse::exponent(text).map_err(|cause| anyhow!("the exponent {text:?}: {cause}"))?;
        Ok(Self { exponent, worker })
    }

    fn file_id(self) -> Option<WorkFileId> {
        self.worker.map(WorkFileId::Worker)
    }
}

fn no_line(Target { exponent, worker }: Target) -> String {
    let place = worker.map_or("the queue".into(), |number| WorkFileId::Worker(number).work());
    format!("no line in {place} has the exponent {exponent}")
}
