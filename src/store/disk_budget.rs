//! Shares out the free disk space among all tests that run in one work folder, in any process.
//!
//! Checkpoints have priority, then proofs up to power 5, then higher powers. A running test locks
//! `.mersennary.reserved` in its folder, and publishes its proof power as that file's length, since
//! setting a length is atomic and needs no disk space. From the power and the files already in the
//! folder, other tests work out how much this test has yet to write.
//!
//! Each disk has a budget of its own. A test whose residues are in `--residue-dir` has a second such
//! file beside them, through which all the work folders that use that directory share its space.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::{iter, thread};

use indicatif::HumanBytes;

use super::disk_need::{Disk, Need};
use super::disk_retry::RETRY_EVERY;
use super::residue_dir::{self, Unmounted};
use super::residues::Residues;
use super::task_dir::TaskLock;
use super::{FileError, durable, file_lock};
use crate::gimps::TaskId;
use crate::gimps::proof::MAX_PROOF_POWER;
use crate::os::{self, DiskSpace};

pub(super) const FILE_NAME: &str = ".mersennary.reserved";
/// A shortage of disk space never lowers a proof's power below this.
pub(crate) const LEAST_POWER: u32 = 5;

/// The free disk space, as one test sees it.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    task_id: TaskId,
    folder: PathBuf,
    /// Where the test's new residues go.
    residue_folder: PathBuf,
}

/// Disk space that is held for a test until this is dropped, or its process ends.
pub(crate) struct Reservation(Vec<(PathBuf, File)>);

/// A lack of disk space that keeps a test from starting.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Shortage {
    #[error(
        "{} waits for the disk: it needs {} for {purpose}, and there is room for {}",
        budget.task_id,
        HumanBytes(*needed),
        HumanBytes(*room)
    )]
    Room { budget: Budget, power: u32, purpose: String, needed: u64, room: u64 },
    #[error("{0} waits for the disk: {1}")]
    Unmounted(TaskId, Unmounted),
}

impl Shortage {
    /// Whether there is room now. This reads no file's contents, so it is cheap enough to poll.
    pub(crate) fn is_over(&self) -> bool {
        match self {
            Self::Room { budget, power, .. } => budget.shortage(*power).is_none(),
            Self::Unmounted(_, disk) => disk.is_over(),
        }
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
    /// The budget of a task that keeps no proof residues.
    pub(crate) fn of(task_lock: &TaskLock) -> Self {
        let folder = task_lock.folder().to_owned();
        Self { task_id: task_lock.task_id(), residue_folder: folder.clone(), folder }
    }

    pub(crate) fn with_residues(self, residues: &Residues) -> Self {
        Self { residue_folder: residues.folder().to_owned(), ..self }
    }

    /// Reserves room for checkpoints and a proof of `power`, which is at most [`LEAST_POWER`].
    pub(crate) fn reserve(&self, power: u32) -> Result<Result<Reservation, Shortage>, FileError> {
        let _exclusive = self.lock();
        if let Some(shortage) = self.shortage(power) {
            return Ok(Err(shortage));
        }
        let mut reservation = Reservation(Vec::new());
        for path in self.reservation_files() {
            let file = file_lock::open(&path).map_err(FileError::at(&path))?;
            file.lock().map_err(FileError::at(&path))?;
            reservation.0.push((path, file));
        }
        self.set_power(power);
        Ok(Ok(reservation))
    }

    /// Reserves room for the proof power that `choose` returns. `choose` is given the number of
    /// residues that fit in the space that no test has reserved, or `None` if that is unknown.
    pub(crate) fn choose_power<T>(&self, choose: impl FnOnce(Option<u64>) -> (u32, T)) -> T {
        let _exclusive = self.lock();
        let files = self.usage(&self.residue_folder, 0).map(|usage| {
            let taken = usage.sum(Need::total) + usage.own.margin();
            usage.free.saturating_sub(taken) / usage.own.file_size
        });
        let (power, choice) = choose(files);
        self.set_power(power);
        choice
    }

    pub(crate) fn set_power(&self, power: u32) {
        for path in self.reservation_files() {
            let file = File::options().write(true).open(path);
            if let Err(error) = file.and_then(|file| file.set_len(power.into())) {
                let task_id = self.task_id;
                log::warn!("{task_id}: other tests cannot see the room that it needs: {error}");
            }
        }
    }

    /// Fails if writing one more proof residue would take space that is reserved for checkpoints. A
    /// residue `is_optional` if only powers above [`LEAST_POWER`] need it. It must then also leave
    /// room for every test's proof up to that power.
    pub(crate) fn check_residue(&self, power: u32, is_optional: bool) -> io::Result<()> {
        let ahead = if is_optional { Need::least } else { |need: &Need| need.checkpoints };
        match self.usage(&self.residue_folder, power) {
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
            (need.power > LEAST_POWER).then(|| (need.file_size << need.power, need.folder.clone()))
        };
        self.usage(&self.residue_folder, power).is_some_and(|usage| {
            (usage.own.total()..usage.sum(Need::total)).contains(&usage.free)
                && size(&usage.own) > usage.others.iter().filter_map(size).max()
        })
    }

    /// The shortage, if there is too little space to run with a proof of `power`. Other tests'
    /// proofs count only up to [`LEAST_POWER`], since those tests can lower their powers to that.
    fn shortage(&self, power: u32) -> Option<Shortage> {
        let proof = format!("a proof of power {power}");
        let (dir, checkpoints) = (self.residue_folder.display(), "checkpoints".to_owned());
        if power == 0 {
            self.shortage_on(&self.folder, power, checkpoints)
        } else if os::disk_id(&self.folder) == os::disk_id(&self.residue_folder) {
            self.shortage_on(&self.residue_folder, power, format!("{checkpoints} and {proof}"))
        } else {
            self.shortage_on(&self.folder, power, format!("{checkpoints} and the proof's file"))
                .or_else(|| {
                    self.shortage_on(&self.residue_folder, power, format!("{proof} in {dir}"))
                })
        }
    }

    /// The shortage on the disk that holds `place`. `purpose` says what the test writes there.
    fn shortage_on(&self, place: &Path, power: u32, purpose: String) -> Option<Shortage> {
        let usage = self.usage(place, power)?;
        let own = &usage.own;
        if own.is_near_end {
            return None;
        }
        let needed = own.least() + if own.is_begun { 0 } else { own.margin() };
        let others = usage.sum(Need::least) - own.least();
        let room = (usage.free + own.optional_on_disk).saturating_sub(others);
        (needed > room).then(|| Shortage::Room {
            budget: self.clone(),
            power,
            purpose,
            needed,
            room,
        })
    }

    /// The free space on the disk that holds `place`, and each running test's needs there. `None`
    /// if they cannot be read, so that a failed read never counts as a shortage.
    fn usage(&self, place: &Path, power: u32) -> Option<Usage> {
        let DiskSpace { block_bytes, free_bytes: free } = os::disk_space(place)?;
        let disk = Disk { id: os::disk_id(place), block_bytes };
        let own = Need::of_test(&self.folder, power, &disk)?;
        let folders = fs::read_dir(self.work_folder()).ok()?.flatten().map(|entry| entry.path());
        let neighbours = folders.filter(|folder| *folder != self.folder);
        let mut others = Vec::from_iter(
            neighbours.filter_map(|folder| Need::of_test(&folder, reserved_power(&folder)?, &disk)),
        );
        let dir = residue_dir::dir_of(&self.residue_folder);
        for (folder, exponent) in dir.into_iter().flat_map(residue_dir::all_in) {
            // The folders' names are unique, while their paths can be spelt in several ways.
            let is_counted = |need: &Need| need.folder.file_name() == folder.file_name();
            if let Some(power) = reserved_power(&folder)
                && !others.iter().chain([&own]).any(is_counted)
            {
                others.extend(Need::of_residues(
                    &Residues::in_folder(&folder, exponent),
                    power,
                    &disk,
                ));
            }
        }
        Some(Usage { free, others, own })
    }

    /// Locks the budgets, so that two tests cannot reserve the same free space.
    fn lock(&self) -> [Option<File>; 2] {
        let folders = [Some(self.work_folder()), residue_dir::dir_of(&self.residue_folder)];
        folders.map(|folder| folder.and_then(file_lock::of_folder))
    }

    fn reservation_files(&self) -> impl Iterator<Item = PathBuf> {
        let apart = residue_dir::dir_of(&self.residue_folder).map(|_| &self.residue_folder);
        iter::once(&self.folder).chain(apart).map(|folder| folder.join(FILE_NAME))
    }

    fn work_folder(&self) -> &Path {
        self.folder.parent().expect("a test's folder is in the work folder")
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.iter().for_each(|(path, _)| durable::discard(path));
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
