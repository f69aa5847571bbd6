//! How many bytes a running test has yet to write to one disk.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use super::checkpoint::most_kept;
use super::disk_budget::{FILE_NAME, LEAST_POWER};
use super::durable;
use super::residue_dir::LIST_NAME;
use super::residues::Residues;
use super::task_dir::parse_folder_name;
use crate::gimps::TaskId;
use crate::gimps::proof::{MAX_PROOF_POWER, points};
use crate::os;
use crate::residue::word_form_size;

/// Room for short-lived files, counted in residues: 1 for a checkpoint being written, and up to 3
/// for a [`super::Unchecked`] state.
const PASSING_FILES: u64 = 4;
/// A new test must leave this many bytes free, plus the size of two residues, for the log, the
/// status file and results.
const MARGIN_BYTES: u64 = 64 << 10;

pub(super) struct Disk {
    pub(super) id: Option<u64>,
    pub(super) block_bytes: u64,
}

impl Disk {
    fn holds(&self, path: &Path) -> bool {
        os::disk_id(path) == self.id
    }
}

/// The bytes that one test has yet to write to one disk.
#[derive(Default)]
pub(super) struct Need {
    /// The folder that the test's new residues go to.
    pub(super) folder: PathBuf,
    /// The proof's power, or 0 if its residues go to another disk.
    pub(super) power: u32,
    /// The size of one residue or checkpoint file, rounded up to whole disk blocks.
    pub(super) file_size: u64,
    pub(super) is_begun: bool,
    /// Whether the test has checkpoints, and no residue left to write for [`LEAST_POWER`]. Such a
    /// test never waits: finishing it is what frees its space.
    pub(super) is_near_end: bool,
    pub(super) checkpoints: u64,
    /// The bytes still needed for proof residues and the proof file, with the power capped at
    /// [`LEAST_POWER`].
    least_proof: u64,
    proof: u64,
    /// The bytes of residues on disk that lowering the power to [`LEAST_POWER`] would free.
    pub(super) optional_on_disk: u64,
}

impl Need {
    /// The need of the test in `folder`, for its checkpoints, its residues and its proof file.
    pub(super) fn of_test(folder: &Path, power: u32, disk: &Disk) -> Option<Self> {
        let TaskId { exponent, work_type } = parse_folder_name(folder.file_name()?.to_str()?)?;
        let residues = Residues::open(folder, exponent).ok()?;
        let mut need = Self::of_residues(&residues, power, disk)?;
        let saved = count_files(folder, word_form_size(exponent) as u64).ok()?;
        need.is_begun = saved > 0;
        need.is_near_end &= need.is_begun;
        if disk.holds(folder) {
            let unsaved = u64::saturating_sub(most_kept(work_type) as u64, saved);
            need.checkpoints = (PASSING_FILES + unsaved) * need.file_size;
            // With the residues on another disk, that disk sets the power, and any may be chosen.
            let powers = match need.power == power {
                true => [power.min(LEAST_POWER), power],
                false => [MAX_PROOF_POWER; 2],
            };
            let [least, whole] = powers.map(|power| if power == 0 { 0 } else { power + 1 });
            need.least_proof += u64::from(least) * need.file_size;
            need.proof += u64::from(whole) * need.file_size;
        }
        Some(need)
    }

    /// The need for residues alone, which is all that is known of another work folder's test.
    pub(super) fn of_residues(residues: &Residues, power: u32, disk: &Disk) -> Option<Self> {
        let (exponent, folder) = (residues.exponent(), residues.folder().to_owned());
        // A checkpoint's header and trailer take less than 512 bytes.
        let file_size =
            (word_form_size(exponent) as u64 + 512).next_multiple_of(disk.block_bytes.max(1));
        let bytes_beyond = |these: &BTreeSet<u32>, those: &BTreeSet<u32>| {
            these.difference(those).count() as u64 * file_size
        };
        let written = residues.listed().ok()?;
        let unwritten = |power| match power {
            0 => 0,
            _ => bytes_beyond(&points(exponent, power), &written),
        };
        let least_proof = unwritten(power.min(LEAST_POWER));
        let need = Self { folder, file_size, is_near_end: least_proof == 0, ..Self::default() };
        if !disk.holds(&need.folder) {
            return Some(need);
        }
        let here = match residues.folders() {
            [_] => written.clone(),
            _ => Residues::in_folder(&need.folder, exponent).listed().ok()?,
        };
        let optional_on_disk = bytes_beyond(&here, &points(exponent, LEAST_POWER));
        Some(Self { power, least_proof, proof: unwritten(power), optional_on_disk, ..need })
    }

    pub(super) fn least(&self) -> u64 {
        self.checkpoints + self.least_proof
    }

    pub(super) fn total(&self) -> u64 {
        self.checkpoints + self.proof
    }

    pub(super) fn margin(&self) -> u64 {
        MARGIN_BYTES + 2 * self.file_size
    }
}

/// Counts the files in a test's folder that are large enough to be checkpoints.
fn count_files(folder: &Path, least_size: u64) -> io::Result<u64> {
    let names = durable::if_there(durable::names_in(folder))?.unwrap_or_default();
    // `flat_map` skips files that a running test has pruned since the listing.
    let others = names.iter().filter(|name| ![FILE_NAME, LIST_NAME].contains(&name.as_str()));
    let files = others.flat_map(|name| folder.join(name).symlink_metadata());
    Ok(files.filter(|file| file.is_file() && file.len() >= least_size).count() as u64)
}
