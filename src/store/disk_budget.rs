//! Shares out the free disk space among all tests that run in one work folder, in any process.
//!
//! Checkpoints have priority, then proofs up to power 5, then higher powers. A running test locks
//! `.mersennary.reserved` in its folder, and publishes its proof power as that file's length, since
//! setting a length is atomic and needs no disk space. From the power and the files already in the
//! folder, other tests work out how much this test has yet to write.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use indicatif::HumanBytes;

use super::checkpoint::most_kept;
use super::disk_retry::RETRY_EVERY;
use super::residues::Residues;
use super::task_dir::{TaskLock, parse_folder_name};
use super::{FileError, durable, file_lock};
use crate::gimps::TaskId;
use crate::gimps::proof::{MAX_PROOF_POWER, points};
use crate::os::{self, DiskSpace};
use crate::residue::word_form_size;

pub(super) const FILE_NAME: &str = ".mersennary.reserved";
/// A shortage of disk space never lowers a proof's power below this.
pub(crate) const LEAST_POWER: u32 = 5;

/// Room for short-lived files, counted in residues: 1 for a checkpoint being written, and up to 3
/// for a [`super::Unchecked`] state.
const PASSING_FILES: u64 = 4;
/// A new test must leave this many bytes free, plus the size of two residues, for the log, the
/// status file and results.
const MARGIN_BYTES: u64 = 64 << 10;
/// The timeout for [`Budget::lock`]: a process that is suspended while it holds that lock must not
/// block the others.
const LONGEST_LOCK_WAIT: Duration = Duration::from_secs(1);

/// The work folder's free disk space, as one test sees it.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    task_id: TaskId,
    folder: PathBuf,
}

/// Disk space that is held for a test until this is dropped, or its process ends.
pub(crate) struct Reservation {
    path: PathBuf,
    _lock: File,
}

/// A lack of disk space that keeps a test from starting.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{} waits for the disk: it needs {} for {}, and there is room for {}",
    budget.task_id,
    HumanBytes(*needed),
    if *power == 0 { "checkpoints".into() } else { format!("checkpoints and a proof of power {power}") },
    HumanBytes(*room)
)]
pub(crate) struct Shortage {
    budget: Budget,
    power: u32,
    needed: u64,
    room: u64,
}

impl Shortage {
    /// Whether there is room now. This reads no file's contents, so it is cheap enough to poll.
    pub(crate) fn is_over(&self) -> bool {
        self.budget.shortage(self.power).is_none()
    }

    /// Sleeps until there is room, for a caller that has no other work.
    pub(crate) fn wait(&self, give_up: impl Fn() -> bool) {
        log::warn!("{self}");
        while !self.is_over() && !give_up() {
            thread::sleep(RETRY_EVERY);
        }
    }
}

impl Budget {
    pub(crate) fn of(task_lock: &TaskLock) -> Self {
        Self { task_id: task_lock.task_id(), folder: task_lock.folder().to_owned() }
    }

    /// Reserves room for checkpoints and a proof of `power`, which is at most [`LEAST_POWER`].
    pub(crate) fn reserve(&self, power: u32) -> Result<Result<Reservation, Shortage>, FileError> {
        let _exclusive = self.lock();
        if let Some(shortage) = self.shortage(power) {
            return Ok(Err(shortage));
        }
        let path = self.folder.join(FILE_NAME);
        let file = file_lock::open(&path).map_err(FileError::at(&path))?;
        file.lock().map_err(FileError::at(&path))?;
        self.set_power(power);
        Ok(Ok(Reservation { path, _lock: file }))
    }

    /// Reserves room for the proof power that `choose` returns. `choose` is given the number of
    /// residues that fit in the space that no test has reserved, or `None` if that is unknown.
    pub(crate) fn choose_power<T>(&self, choose: impl FnOnce(Option<u64>) -> (u32, T)) -> T {
        let _exclusive = self.lock();
        let files = self.usage(0).map(|usage| {
            let taken = usage.sum(Need::total) + usage.own.margin();
            usage.free.saturating_sub(taken) / usage.own.file_size
        });
        let (power, choice) = choose(files);
        self.set_power(power);
        choice
    }

    pub(crate) fn set_power(&self, power: u32) {
        let file = File::options().write(true).open(self.folder.join(FILE_NAME));
        if let Err(error) = file.and_then(|file| file.set_len(power.into())) {
            log::warn!("{}: other tests cannot see the room that it needs: {error}", self.task_id);
        }
    }

    /// Fails if writing one more proof residue would take space that is reserved for checkpoints. A
    /// residue `is_optional` if only powers above [`LEAST_POWER`] need it. It must then also leave
    /// room for every test's proof up to that power.
    pub(crate) fn check_residue(&self, power: u32, is_optional: bool) -> io::Result<()> {
        let ahead = if is_optional { Need::least } else { |need: &Need| need.checkpoints };
        match self.usage(power) {
            Some(usage) if usage.free < usage.sum(ahead) + usage.own.file_size => {
                let what = if is_optional { " and lower proof powers" } else { "" };
                let why = format!("the room that is left is reserved for checkpoints{what}");
                Err(io::Error::new(io::ErrorKind::StorageFull, why))
            }
            _ => Ok(()),
        }
    }

    /// Whether this test should lower its proof power. That is so if the free space is enough for
    /// this test alone but not for all running tests, and, of the tests whose power is above
    /// [`LEAST_POWER`], this one's proof residues take the most space.
    pub(crate) fn must_make_room(&self, power: u32) -> bool {
        let size = |need: &Need| {
            (need.power > LEAST_POWER).then(|| (need.file_size << need.power, need.name.clone()))
        };
        self.usage(power).is_some_and(|usage| {
            (usage.own.total()..usage.sum(Need::total)).contains(&usage.free)
                && size(&usage.own) > usage.others.iter().filter_map(size).max()
        })
    }

    /// The shortage, if there is too little space to run with a proof of `power`. Other tests'
    /// proofs count only up to [`LEAST_POWER`], since those tests can lower their powers to that.
    fn shortage(&self, power: u32) -> Option<Shortage> {
        let usage = self.usage(power)?;
        let own = &usage.own;
        // A test that has checkpoints, and no proof residue left to write, never waits: finishing
        // it is what frees its space.
        if own.is_begun && own.least_proof <= own.proof_file(power) {
            return None;
        }
        let needed = own.least() + if own.is_begun { 0 } else { own.margin() };
        let others = usage.sum(Need::least) - own.least();
        let room = (usage.free + own.optional_on_disk).saturating_sub(others);
        (needed > room).then(|| Shortage { budget: self.clone(), power, needed, room })
    }

    /// The free space and each running test's needs. `None` if they cannot be read, so that a
    /// failed read never counts as a shortage.
    fn usage(&self, power: u32) -> Option<Usage> {
        let residues = Residues::new(&self.folder, self.task_id.exponent);
        let DiskSpace { block_bytes: block, free_bytes: free } = os::disk_space(residues.folder())?;
        let own = Need::of(&self.folder, power, block)?;
        let folders = fs::read_dir(self.work_folder()).ok()?.flatten();
        let others = folders.filter(|entry| entry.file_name() != *own.name).filter_map(|entry| {
            let folder = entry.path();
            Need::of(&folder, reserved_power(&folder)?, block)
        });
        Some(Usage { free, others: others.collect(), own })
    }

    /// Locks the work folder's budget, so that two tests cannot reserve the same free space.
    fn lock(&self) -> Option<File> {
        let folder = os::folder_lock(self.work_folder()).ok()?;
        file_lock::take_within(&folder, LONGEST_LOCK_WAIT).is_ok().then_some(folder)
    }

    fn work_folder(&self) -> &Path {
        self.folder.parent().expect("a test's folder is in the work folder")
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        durable::discard(&self.path);
    }
}

/// The proof power for which the test in `folder` has reserved space. `None` if no test is running
/// there.
fn reserved_power(folder: &Path) -> Option<u32> {
    let path = folder.join(FILE_NAME);
    let length = path.metadata().ok().filter(fs::Metadata::is_file)?.len();
    file_lock::is_held(&path).then_some(length.min(MAX_PROOF_POWER.into()) as u32)
}

struct Usage {
    free: u64,
    own: Need,
    others: Vec<Need>,
}

impl Usage {
    fn sum(&self, part: fn(&Need) -> u64) -> u64 {
        self.others.iter().chain([&self.own]).map(part).sum()
    }
}

/// The bytes that one test has yet to write.
struct Need {
    name: String,
    power: u32,
    /// The size of one residue or checkpoint file, rounded up to whole disk blocks.
    file_size: u64,
    is_begun: bool,
    checkpoints: u64,
    /// The bytes still needed for proof residues and the proof file, with the power capped at
    /// [`LEAST_POWER`].
    least_proof: u64,
    proof: u64,
    /// The bytes of residues on disk that lowering the power to [`LEAST_POWER`] would free.
    optional_on_disk: u64,
}

impl Need {
    fn of(folder: &Path, power: u32, block: u64) -> Option<Self> {
        let name = folder.file_name()?.to_str()?.to_owned();
        let TaskId { exponent, work_type } = parse_folder_name(&name)?;
        let kept = most_kept(work_type) as u64;
        let residue_size = word_form_size(exponent) as u64;
        // A checkpoint's header and trailer take less than 512 bytes.
        let file_size = (residue_size + 512).next_multiple_of(block.max(1));
        let saved = count_files(folder, residue_size).ok()?;
        let written = Residues::new(folder, exponent).listed().ok()?;
        let proof = |power| match power {
            0 => 0,
            _ => points(exponent, power).difference(&written).count() as u64 + u64::from(power) + 1,
        };
        let optional = written.difference(&points(exponent, LEAST_POWER)).count() as u64;
        Some(Self {
            power,
            file_size,
            is_begun: saved > 0,
            checkpoints: (PASSING_FILES + u64::saturating_sub(kept, saved)) * file_size,
            least_proof: proof(power.min(LEAST_POWER)) * file_size,
            proof: proof(power) * file_size,
            optional_on_disk: optional * file_size,
            name,
        })
    }

    fn least(&self) -> u64 {
        self.checkpoints + self.least_proof
    }

    fn total(&self) -> u64 {
        self.checkpoints + self.proof
    }

    fn proof_file(&self, power: u32) -> u64 {
        u64::from(power + 1) * self.file_size
    }

    fn margin(&self) -> u64 {
        MARGIN_BYTES + 2 * self.file_size
    }
}

/// Counts the files in a test's folder that are large enough to be checkpoints.
fn count_files(folder: &Path, least_size: u64) -> io::Result<u64> {
    let names = durable::if_there(durable::names_in(folder))?.unwrap_or_default();
    // `flat_map` skips files that a running test has pruned since the listing.
    let others = names.iter().filter(|name| *name != FILE_NAME);
    let files = others.flat_map(|name| folder.join(name).symlink_metadata());
    Ok(files.filter(|file| file.is_file() && file.len() >= least_size).count() as u64)
}
