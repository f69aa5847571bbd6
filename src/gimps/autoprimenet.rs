//! Which results files an AutoPrimeNet in the work folder reads.

use std::path::Path;
use std::{fs, io};

const SETTINGS: &str = "prime.ini";
/// AutoPrimeNet writes this only with `--prpll`, whatever its settings file is called.
const SENT_FOR_PRPLL: &str = "results_sent-0.txt";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AutoPrimeNet {
    /// Reads `results-N.txt` for each N below `workers`.
    Prpll { workers: u32 },
    /// Reads `results.txt`.
    GpuOwl,
}

impl AutoPrimeNet {
    pub(crate) fn find(folder: &Path) -> io::Result<Option<Self>> {
        use io::ErrorKind::{NotFound, PermissionDenied};
        let mut paths = Vec::new();
        for entry in fs::read_dir(folder)? {
            paths.extend(
                Some(entry?.path()).filter(|path| path.extension() == Some("ini".as_ref())),
            );
        }
        // AutoPrimeNet's option `-l` gives the settings file another name.
        paths.sort_by_key(|path| (!path.ends_with(SETTINGS), path.clone()));
        for path in paths {
            let settings = match path
                .metadata()
                .and_then(|file| file.is_file().then(|| fs::read(path)).transpose())
            {
                Err(error) if matches!(error.kind(), NotFound | PermissionDenied) => continue,
                settings => settings?.unwrap_or_default(),
            };
            if let Some(mode) = Self::of_settings(&String::from_utf8_lossy(&settings)) {
                return Ok(Some(mode));
            }
        }
        Ok(folder.join(SENT_FOR_PRPLL).try_exists()?.then_some(Self::Prpll { workers: u32::MAX }))
    }

    /// The keys that matter here occur in one section only.
    fn of_settings(text: &str) -> Option<Self> {
        let value = |wanted: &str| {
            let mut pairs = text.lines().filter_map(|line| line.split_once(['=', ':']));
            let (_, value) = pairs.find(|(key, _)| key.trim().eq_ignore_ascii_case(wanted))?;
            Some(value.trim().to_ascii_lowercase())
        };
        let is_set = |key| matches!(value(key).as_deref(), Some("true" | "yes" | "on" | "1"));
        if is_set("prpll") {
            let workers = value("NumWorkers").and_then(|count| count.parse().ok()).unwrap_or(1);
            return Some(Self::Prpll { workers });
        }
        is_set("gpuowl").then_some(Self::GpuOwl)
    }
}
