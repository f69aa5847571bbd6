//! `mersennary status`: shows a work folder's daemon, workers and queue, as text or JSON.

mod last_tasks;
mod notes;
mod overview;
mod queue_text;
mod text;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::Result;

pub(super) use self::notes::pause_notes;
pub(super) use self::overview::{Liveness, Overview, pool_in_use};
pub(super) use self::queue_text::folder_table;
pub(super) use self::text::{stage_note, task_summary};
use super::report::print_text;
use crate::status::queue_eta::QueueEstimator;

const WATCH_EVERY: Duration = Duration::from_secs(1);
/// The ANSI escape codes that move the cursor to the top left and clear the screen.
const CLEAR: &str = "\x1b[H\x1b[J";

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print one JSON object, on one line
    #[arg(long)]
    json: bool,
    /// Print again every second
    #[arg(long)]
    watch: bool,
}

/// The status now, as JSON and as text.
pub(super) fn now(folder: &Path) -> Result<(serde_json::Value, String)> {
    let overview = Overview::read(folder, None, &mut QueueEstimator::new(folder))?;
    Ok((serde_json::to_value(&overview)?, text::of(&overview)))
}

pub(super) fn run(Args { json, watch }: Args, folder: &Path) -> Result<()> {
    let mut estimator = QueueEstimator::new(folder);
    loop {
        let overview = Overview::read(folder, None, &mut estimator)?;
        let text = match (json, watch) {
            (true, _) => serde_json::to_string(&overview)? + "\n",
            (false, true) if io::stdout().is_terminal() => CLEAR.to_owned() + &text::of(&overview),
            (false, true) => text::of(&overview) + "\n",
            (false, false) => text::of(&overview),
        };
        if !print_text(&text)? || !watch {
            return Ok(());
        }
        thread::sleep(WATCH_EVERY);
    }
}
