//! What `queue add`, `remove` and `first` print.

use anyhow::Result;
use serde::Serialize;

use crate::cli::logging::printable;
use crate::cli::report::print_text;
use crate::gimps::text;

/// What an edit did. Serialized, this is the output of `--json`.
#[derive(Default, Serialize)]
pub(super) struct Report {
    lines: Vec<EditedLine>,
    /// What follows from the edit, in sentences.
    pub(super) notes: Vec<String>,
}

#[derive(Serialize)]
struct EditedLine {
    outcome: Outcome,
    file: String,
    text: String,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Added,
    AlreadyQueued,
    Removed,
    PutFirst,
}

impl Report {
    pub(super) fn is_empty(&self) -> bool {
        self.lines.is_empty() && self.notes.is_empty()
    }

    pub(super) fn push(&mut self, outcome: Outcome, file: &str, line: &str) {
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
