//! `queue first`: puts an exponent's lines ahead of all others, and says when they will start.

use std::path::Path;

use anyhow::{Context, Result, bail};

use super::report::{Outcome, Report};
use super::{Target, no_line};
use crate::cli::status::{Overview, pause_notes};
use crate::status::line_state::LineState::{InPool, Running, Waiting};
use crate::worktodo::{Editor, FoundLine};

pub(super) fn run(folder: &Path, overview: &Overview, target: Target) -> Result<Report> {
    let (exponent, mut lines) = (target.exponent, overview.queue.all_lines());
    lines.retain(|line| line.exponent == Some(exponent));
    lines.retain(|line| target.file_id().is_none_or(|file_id| line.file_id == file_id));
    // The lines are sorted by state, so this is the one that is nearest to running.
    let line = lines.first().with_context(|| no_line(target))?;
    let note = match (line.state, &line.reason) {
        (Running, _) => format!("M{exponent} is running already."),
        (InPool, _) => format!("M{exponent} goes to the next rig that draws from the pool."),
        (Waiting, Some(obstacle)) => format!("M{exponent} is first, but {obstacle}."),
        (Waiting, None) if overview.daemon.is_alive() => format!(
            "M{exponent} starts once its worker has saved the running test, which resumes \
             afterwards. Only a certification, work on a proof or a pause holds it up."
        ),
        (Waiting, None) => format!("No daemon is running. M{exponent} goes first when one starts."),
        (_, reason) => bail!("M{exponent} cannot run: {}", reason.as_deref().unwrap_or_default()),
    };
    let editor = Editor::new(folder, overview.pool_in_use.as_deref())?;
    let mut report = Report::default();
    for FoundLine { file, entry } in editor.put_first(exponent, target.file_id())? {
        report.push(Outcome::PutFirst, &file, &entry.line.text);
    }
    report.notes.push(note);
    report.notes.extend(pause_notes(overview));
    Ok(report)
}
