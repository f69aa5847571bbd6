//! Finds out from `prime.ini` whether AutoPrimeNet serves the work folder, in which mode, and which
//! results files it reads.

use std::path::Path;
use std::{fs, io};

use super::files::WorkFileId;
use crate::gimps::text;
use crate::store::durable;

const SETTINGS: &str = "prime.ini";
/// AutoPrimeNet writes this file only with `--prpll`, so the file reveals that mode even when no
/// settings file is found.
const SENT_FOR_PRPLL: &str = "results_sent-0.txt";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AutoPrimeNet {
    /// Reads `results-N.txt` for each N below `workers`.
    Prpll { workers: u32 },
    /// Reads `results.txt`.
    GpuOwl,
    /// Reads `results.txt`.
    PrMers,
}

impl AutoPrimeNet {
    pub(crate) fn find(folder: &Path) -> io::Result<Option<Self>> {
        // Every `.ini` file is tried, since AutoPrimeNet's option `-l` can choose another name.
        let mut names = durable::names_in(folder)?;
        names.retain(|name| name.ends_with(".ini"));
        names.sort_by_key(|name| (name != SETTINGS, name.clone()));
        for path in names.iter().map(|name| folder.join(name)) {
            let read = |file: fs::Metadata| file.is_file().then(|| fs::read(&path)).transpose();
            let settings = match durable::if_there(path.metadata().and_then(read)) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => continue,
                settings => settings?.flatten().unwrap_or_default(),
            };
            if let Some(mode) = Self::of_settings(&String::from_utf8_lossy(&settings)) {
                return Ok(Some(mode));
            }
        }
        let has_sent = durable::exists(&folder.join(SENT_FOR_PRPLL))?;
        Ok(has_sent
            .then_some(Self::Prpll { workers: u32::MAX })
            .or_else(|| Self::in_parent(folder)))
    }

    /// The mode of an AutoPrimeNet in the parent folder whose option `--dir` names `folder`, as on a
    /// rig with a folder for each card.
    fn in_parent(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().ok()?;
        let parent = folder.parent()?;
        let file = text::open(&parent.join(SETTINGS)).ok()??;
        let settings = io::read_to_string(file).ok()?;
        let is_this = |name| parent.join(name).canonicalize().is_ok_and(|path| path == folder);
        values(&settings, "directory").any(is_this).then(|| Self::of_settings(&settings))?
    }

    /// Picks a results file that AutoPrimeNet reads, for a result from the work file `own`. That is
    /// `own`'s results file if possible. The file is returned as the id of its work file.
    pub(super) fn reads_for(self, own: WorkFileId) -> WorkFileId {
        match (self, own) {
            (Self::Prpll { workers }, WorkFileId::Worker(number)) if number < workers => own,
            (Self::Prpll { .. }, _) => WorkFileId::Worker(0),
            (Self::GpuOwl | Self::PrMers, _) => WorkFileId::Shared,
        }
    }

    fn of_settings(settings: &str) -> Option<Self> {
        let value = |key| values(settings, key).next().map(str::to_ascii_lowercase);
        let is_set = |key| matches!(value(key).as_deref(), Some("true" | "yes" | "on" | "1"));
        if is_set("prpll") {
            let workers = value("NumWorkers").and_then(|count| count.parse().ok()).unwrap_or(1);
            return Some(Self::Prpll { workers });
        }
        is_set("gpuowl").then_some(Self::GpuOwl).or(is_set("prmers").then_some(Self::PrMers))
    }
}

/// The values that a key has in INI text, in whichever section.
fn values<'a>(settings: &'a str, wanted: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = settings.lines().filter_map(|line| line.split_once(['=', ':']));
    pairs
        .filter(move |(key, _)| key.trim().eq_ignore_ascii_case(wanted))
        .map(|(_, value)| value.trim())
}
