//! Copies results from files that AutoPrimeNet does not read, such as those written before it was
//! set up, to a results file that it does read.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::autoprimenet::AutoPrimeNet;
use super::files::WorkFileId;
use super::pending_result::append_once;
use super::{Result, at};
use crate::store::durable;

const FORWARD_EVERY: Duration = Duration::from_secs(60);

/// Forwards results at once and then every minute, until the sender of `ended` is dropped.
pub(crate) fn forward_until(folder: &Path, ended: Receiver<()>) {
    let mut failures = 0;
    loop {
        match forward(folder) {
            Ok(()) => failures = 0,
            Err(error) => {
                failures += 1;
                let level = if failures == 2 { log::Level::Warn } else { log::Level::Debug };
                log::log!(level, "cannot look for results that AutoPrimeNet lacks: {error}");
            }
        }
        if ended.recv_timeout(FORWARD_EVERY) != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}

/// Copies each result that has an assignment id or a proof to a file that AutoPrimeNet reads,
/// unless it is already in such a file or in a `results_sent` file. Results files only grow, so a
/// kill at any moment neither loses nor repeats a result.
fn forward(folder: &Path) -> Result<()> {
    let Some(mode) = AutoPrimeNet::find(folder).map_err(at(folder))? else { return Ok(()) };
    let (mut seen, mut unread) = (Vec::new(), Vec::new());
    for name in durable::names_in(folder).map_err(at(folder))? {
        match WorkFileId::of_name(&name, "results") {
            Some(id) if mode.reads_for(id) != id => unread.push((name, mode.reads_for(id))),
            Some(_) => seen.push(name),
            None => seen.extend(name.starts_with("results_sent").then_some(name)),
        }
    }
    let lines = |name: &str| -> Result<Vec<String>> {
        let path = folder.join(name);
        let bytes = fs::read(&path).map_err(at(&path))?;
        Ok(String::from_utf8_lossy(&bytes).lines().map(|line| line.trim().to_owned()).collect())
    };
    let mut known = HashSet::new();
    for name in seen.iter().filter(|_| !unread.is_empty()) {
        known.extend(lines(name)?);
    }
    for (name, target) in unread {
        let path = folder.join(target.results());
        for line in lines(&name)?.iter().filter(|line| !known.contains(*line)) {
            let fields: serde_json::Value = serde_json::from_str(line).unwrap_or_default();
            let is_awaited = fields.get("aid").or(fields.get("proof")).is_some();
            if is_awaited && append_once(&path, 0, line).map_err(at(&path))? {
                let (exponent, target) = (&fields["exponent"], target.results());
                log::info!("M{exponent}: copied from {name} to {target}, for AutoPrimeNet");
            }
        }
    }
    Ok(())
}
