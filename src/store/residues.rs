//! The residues that a test keeps for its proof, as `proof/<iteration>` in its folder, or in the
//! folders that [`super::residue_dir`] lists.
//!
//! A residue is first *staged*: written under a temporary name. It is *committed*, or renamed to
//! its final name, once the test has passed a check at or after its iteration. Files of other
//! programs and of the user are never changed: if one has the final name, ours gets the suffix
//! `.mersennary`.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::access;
use super::durable::{self, if_there};
use super::residue_dir::{self, DEFAULT_NAME, Unmounted};
use crate::os;
use crate::residue::{Residue, word_form_size};

const OWN_SUFFIX: &str = ".mersennary";
const STAGED_SUFFIX: &str = ".mersennary.new";

/// A message that says why a residue cannot be used: its file is corrupt or missing.
pub(crate) type Damage = &'static str;

/// The residues of one test. Only the holder of the test's lock may change them.
///
/// An operation that needs a disk which is not mounted fails with [`Unmounted`].
#[derive(Clone)]
pub(crate) struct Residues {
    test_folder: PathBuf,
    /// Every folder that may hold residues. New residues go to the first.
    folders: Vec<PathBuf>,
    exponent: u32,
}

/// A file that is named like a residue.
struct Entry {
    iteration: u32,
    suffix: &'static str,
    path: PathBuf,
}

impl Residues {
    /// The residues of the test in `test_folder`, on whichever disks they are.
    pub(crate) fn open(test_folder: &Path, exponent: u32) -> io::Result<Self> {
        let folders = residue_dir::folders(test_folder)?;
        Ok(Self { test_folder: test_folder.into(), folders, exponent })
    }

    /// Only the residues in the test's own `proof/`.
    pub(crate) fn new(test_folder: &Path, exponent: u32) -> Self {
        Self::in_folder(&test_folder.join(DEFAULT_NAME), exponent)
    }

    /// Only the residues in `folder`.
    pub(super) fn in_folder(folder: &Path, exponent: u32) -> Self {
        let test_folder = durable::folder_of(folder).into();
        Self { test_folder, folders: vec![folder.into()], exponent }
    }

    /// The folder that new residues go to.
    pub(crate) fn folder(&self) -> &Path {
        &self.folders[0]
    }

    /// Every folder that may hold residues.
    pub(crate) fn folders(&self) -> &[PathBuf] {
        &self.folders
    }

    /// Whether new residues go to `--residue-dir`, whose disk can fail while checkpoints are saved.
    pub(crate) fn is_apart(&self) -> bool {
        self.is_outside(self.folder())
    }

    pub(crate) fn path(&self, iteration: u32) -> PathBuf {
        self.named(iteration, "")
    }

    pub(super) fn exponent(&self) -> u32 {
        self.exponent
    }

    pub(crate) fn file_size(&self) -> u64 {
        4 + word_form_size(self.exponent) as u64
    }

    /// Fails if `proof` exists and is not a folder.
    pub(crate) fn check_folder(&self) -> io::Result<()> {
        match if_there(self.folder().metadata())? {
            Some(found) if !found.is_dir() => Err(io::ErrorKind::NotADirectory.into()),
            _ => Ok(()),
        }
    }

    /// The iterations that have a residue file of any size, under a temporary or a final name.
    pub(crate) fn listed(&self) -> io::Result<BTreeSet<u32>> {
        Ok(self.entries()?.into_iter().map(|entry| entry.iteration).collect())
    }

    /// The iterations that have a residue file of the right size under a final name, whichever
    /// program wrote it.
    pub(crate) fn present(&self) -> io::Result<BTreeSet<u32>> {
        let mut present = BTreeSet::new();
        for Entry { iteration, suffix, path } in self.entries()? {
            if suffix != STAGED_SUFFIX && self.has_right_size(&path)? {
                present.insert(iteration);
            }
        }
        self.folders.iter().try_for_each(|folder| self.check_mounted(folder))?;
        Ok(present)
    }

    /// Reads a residue. The inner error means that its file is corrupt or missing. The outer error
    /// means that the read failed, and the file may still be good.
    pub(crate) fn read(&self, iteration: u32) -> io::Result<Result<Residue, Damage>> {
        for folder in &self.folders {
            for suffix in [OWN_SUFFIX, ""] {
                if let Some(bytes) = if_there(self.bytes(&named(folder, iteration, suffix)))? {
                    return Ok(decode(self.exponent, &bytes));
                }
            }
            self.check_mounted(folder)?;
        }
        Ok(Err("it is missing"))
    }

    /// Writes a residue under its temporary name. The layout is PRPLL's, so that the user can
    /// continue the test with PRPLL.
    pub(crate) fn stage(&self, iteration: u32, residue: &Residue) -> io::Result<()> {
        let (path, words) = (self.named(iteration, STAGED_SUFFIX), residue.to_word_form());
        let crc = crc32fast::hash(&words).to_le_bytes();
        if !self.is_apart() && !durable::exists(self.folder())? {
            access::create_dir_all(&self.test_folder)?;
        }
        residue_dir::create_folder(self.folder())
            .and_then(|()| durable::create(&path, [&crc[..], &words]))
            .map_err(|error| self.explain(error))?;
        let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let time = SystemTime::UNIX_EPOCH + Duration::new(seconds, mark(crc));
        let _ = File::options().write(true).open(&path).and_then(|file| file.set_modified(time));
        Ok(())
    }

    /// Renames the file that [`Self::stage`] wrote to its final name. An older file of ours for
    /// that iteration may hold a wrong residue, and is replaced.
    pub(crate) fn commit(&self, iteration: u32) -> io::Result<()> {
        let (plain, suffixed) = (self.path(iteration), self.named(iteration, OWN_SUFFIX));
        // If in doubt, the name with `OWN_SUFFIX` is the safe choice, since `read` tries it first.
        let is_free = |path: &Path| matches!(if_there(path.symlink_metadata()), Ok(None));
        let is_usable = is_free(&plain) || self.is_ours(&plain).unwrap_or(false);
        let path = if is_usable && is_free(&suffixed) { plain } else { suffixed };
        // If the staged file is gone, an earlier attempt renamed it but failed to sync the folder.
        match if_there(durable::rename(&self.named(iteration, STAGED_SUFFIX), &path))? {
            None => os::sync_folder(self.folder()).map_err(|error| self.explain(error)),
            Some(()) => Ok(()),
        }
    }

    pub(crate) fn discard_staged(&self) {
        self.discard(|_, suffix| suffix == STAGED_SUFFIX);
    }

    /// Deletes the residue files that we wrote, under temporary or final names, except those of
    /// `iterations`.
    pub(crate) fn retain(&self, iterations: &BTreeSet<u32>) {
        self.discard(|iteration, _| !iterations.contains(&iteration));
    }

    /// The residue files that we wrote, under temporary or final names. Leaves out those that a copy
    /// of the test's folder needs too.
    pub(crate) fn own_files(&self) -> io::Result<Vec<PathBuf>> {
        self.select_own(|_, _| true)
    }

    fn discard(&self, is_unwanted: impl Fn(u32, &str) -> bool) {
        match self.select_own(is_unwanted) {
            Ok(paths) => paths.iter().for_each(|path| durable::discard(path)),
            Err(error) => log::warn!("cannot tidy {}: {error}", self.folder().display()),
        }
    }

    fn select_own(&self, is_wanted: impl Fn(u32, &str) -> bool) -> io::Result<Vec<PathBuf>> {
        let (mut paths, mut entries) = (Vec::new(), self.entries()?);
        for folder in self.folders.iter().filter(|folder| self.is_outside(folder)) {
            if residue_dir::is_shared(folder, &self.test_folder)? {
                entries.retain(|entry| !entry.path.starts_with(folder));
            }
        }
        for Entry { iteration, suffix, path } in entries {
            if is_wanted(iteration, suffix) && (!suffix.is_empty() || self.is_ours(&path)?) {
                paths.push(path);
            }
        }
        Ok(paths)
    }

    /// Whether the file counts as ours: it starts with a correct CRC, as our files do, or has our
    /// [`mark`] in its modification time.
    fn is_ours(&self, path: &Path) -> io::Result<bool> {
        if !self.has_right_size(path)? {
            return Ok(false);
        }
        let (mut file, mut crc, mut words) = (File::open(path)?, [0; 4], Vec::new());
        file.read_exact(&mut crc)?;
        let modified = file.metadata()?.modified()?.duration_since(SystemTime::UNIX_EPOCH);
        if modified.is_ok_and(|time| time.subsec_nanos() == mark(crc)) {
            return Ok(true);
        }
        file.read_to_end(&mut words)?;
        Ok(crc32fast::hash(&words).to_le_bytes() == crc)
    }

    fn has_right_size(&self, path: &Path) -> io::Result<bool> {
        let file = if_there(path.metadata())?;
        Ok(file.is_some_and(|file| file.is_file() && file.len() == self.file_size()))
    }

    fn bytes(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.file_size() as usize + 1);
        File::open(path)?.take(self.file_size() + 1).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn named(&self, iteration: u32, suffix: &str) -> PathBuf {
        named(self.folder(), iteration, suffix)
    }

    fn is_outside(&self, folder: &Path) -> bool {
        durable::folder_of(folder) != self.test_folder
    }

    fn check_mounted(&self, folder: &Path) -> io::Result<()> {
        match self.is_outside(folder) {
            true => Unmounted::check(durable::folder_of(folder), &self.test_folder),
            false => Ok(()),
        }
    }

    /// Replaces the error of a write with [`Unmounted`], if that is its cause.
    fn explain(&self, error: io::Error) -> io::Error {
        self.check_mounted(self.folder()).err().unwrap_or(error)
    }

    fn entries(&self) -> io::Result<Vec<Entry>> {
        let parse = |name: &str, suffix: &'static str| {
            let number = name.strip_suffix(suffix)?;
            let iteration: u32 = number.parse().ok().filter(|k| (1..self.exponent).contains(k))?;
            (number == iteration.to_string()).then_some((iteration, suffix))
        };
        let mut entries = Vec::new();
        for folder in &self.folders {
            for name in if_there(durable::names_in(folder))?.unwrap_or_default() {
                let found =
                    ["", OWN_SUFFIX, STAGED_SUFFIX].iter().find_map(|end| parse(&name, end));
                let path = folder.join(name);
                entries.extend(found.map(|(iteration, suffix)| Entry { iteration, suffix, path }));
            }
            self.check_mounted(folder)?;
        }
        Ok(entries)
    }
}

fn named(folder: &Path, iteration: u32, suffix: &str) -> PathBuf {
    folder.join(format!("{iteration}{suffix}"))
}

/// The nanoseconds part of the modification time that we give a residue file, to mark it as ours.
/// Without this mark, the cleanup would have to read gigabytes of residues to recognise our files.
/// The value is a multiple of 100, since NTFS keeps times in units of 100 ns.
fn mark(crc: [u8; 4]) -> u32 {
    100 * (1 + u32::from_le_bytes(crc) % 9_999_999)
}

/// Accepts both layouts: PRPLL puts the CRC first and GpuOwl puts it last. Only the position of the
/// CRC tells their files apart.
fn decode(exponent: u32, bytes: &[u8]) -> Result<Residue, Damage> {
    if bytes.len() != 4 + word_form_size(exponent) {
        return Err("it has the wrong size");
    }
    let (words, crc) = bytes.split_at(bytes.len() - 4);
    let (_, words) = [bytes.split_at(4), (crc, words)]
        .into_iter()
        .find(|(crc, words)| crc32fast::hash(words).to_le_bytes() == **crc)
        .ok_or("it does not match its CRC")?;
    let residue = Residue::from_word_form(exponent, words).filter(|residue| !residue.is_zero());
    residue.ok_or("its value is zero or out of range")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The fixture is 3^(2^639) mod M1277.
    #[test]
    fn a_residue_of_format_1_reads_and_is_written_alike() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/residue-1");
        let stored = Residues::new(&fixtures, 1277);
        assert_eq!(stored.present().unwrap(), [639].into());
        let residue = stored.read(639).unwrap().unwrap();
        assert_eq!(residue.res64(), 0x0b48_7587_2ca8_8009);

        let folder = tempfile::tempdir().unwrap();
        let fresh = Residues::new(folder.path(), 1277);
        fresh.stage(639, &residue).and_then(|()| fresh.commit(639)).unwrap();
        assert_eq!(fs::read(fresh.path(639)).unwrap(), fs::read(stored.path(639)).unwrap());
    }

    #[test]
    fn both_layouts_read_and_any_flipped_bit_or_cut_is_damage() {
        let residue = Residue::random(127, 1);
        let words = residue.to_word_form();
        let crc = crc32fast::hash(&words).to_le_bytes();
        for file in [[&crc[..], &words].concat(), [&words[..], &crc].concat()] {
            assert_eq!(decode(127, &file), Ok(residue.clone()));
            for bit in 0..file.len() * 8 {
                let mut flipped = file.clone();
                flipped[bit / 8] ^= 1 << (bit % 8);
                assert!(decode(127, &flipped).is_err(), "bit {bit}");
            }
            assert!((0..file.len()).all(|size| decode(127, &file[..size]).is_err()));
        }
        let zero = [&crc32fast::hash(&[0; 16]).to_le_bytes()[..], &[0; 16]].concat();
        assert_eq!(decode(127, &zero), Err("its value is zero or out of range"));
    }
}
