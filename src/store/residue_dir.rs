//! `--residue-dir DIR`: which folders hold a test's proof residues, and whether their disks are
//! mounted.
//!
//! Each work folder makes a *root* of its own, `DIR/mersennary-<random>`, and each test a folder in
//! that root. A root is made only once, so a missing root means that its disk is not mounted.
//!
//! Residues never move. A test lists every folder that it has used, reads from all of them, and
//! writes to the last.
//!
//! A copy of a work folder lists the same folders as the original. So each residue folder also lists
//! its *users*, the test folders that have run with it. While another user still lists the folder,
//! it is *shared*, and a test only reads from it.

use std::path::{self, Path, PathBuf};
use std::{fs, io};

use super::durable::{self, if_there, is_same_folder};
use super::{FileError, TaskLock, access, file_lock};
use crate::gimps::text::{self, Text};
use crate::os;

/// A text file with one path on each line. In the work folder it lists the roots, and in a test's
/// folder the folders of that test's residues.
pub(super) const LIST_NAME: &str = "residue-folders.txt";
/// The folder, inside a test's folder, that holds the residues when there is no `--residue-dir`.
pub(super) const DEFAULT_NAME: &str = "proof";
/// A text file in a residue folder, with the path of one user on each line.
const USERS_NAME: &str = "used-by.txt";
const ROOT_PREFIX: &str = "mersennary-";

/// The error for a root that is missing.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "{} is missing. Mount its disk or, if that is gone for good, remove its line from {}",
    root.display(),
    list.display()
)]
pub(crate) struct Unmounted {
    root: PathBuf,
    list: PathBuf,
}

impl Unmounted {
    /// Fails with an `Unmounted` if `root` is missing. `listed_in` is the folder of the list that
    /// names the root.
    pub(super) fn check(root: &Path, listed_in: &Path) -> io::Result<()> {
        match durable::exists(root)? {
            true => Ok(()),
            false => {
                Err(io::Error::other(Self { root: root.into(), list: listed_in.join(LIST_NAME) }))
            }
        }
    }

    pub(crate) fn in_error(error: &io::Error) -> Option<&Self> {
        error.get_ref()?.downcast_ref()
    }

    /// Whether the root is back, or the user has taken it off the list.
    pub(super) fn is_over(&self) -> bool {
        let listed_in = durable::folder_of(&self.list);
        // A path that another system wrote is relative on this one.
        let is_in_root = |path: &PathBuf| listed_in.join(path).starts_with(&self.root);
        self.root.exists() || read_list(listed_in).is_ok_and(|list| !list.iter().any(is_in_root))
    }
}

/// Fails if `dir` cannot serve as `--residue-dir`. A `dir` that this work folder has used before
/// may be missing, since its disk may yet be mounted.
pub(crate) fn check(work_folder: &Path, dir: &Path) -> Result<(), FileError> {
    let dir = path::absolute(dir).map_err(FileError::at(dir))?;
    if dir.to_str().is_none_or(|text| text.contains(char::is_control)) {
        let cause = io::Error::other("its name must be Unicode, with no control characters");
        return Err(FileError { path: dir, cause });
    }
    let roots = read_list(work_folder).map_err(FileError::at(&work_folder.join(LIST_NAME)))?;
    match roots.iter().any(|root| root.parent() == Some(&dir)) {
        true => Ok(()),
        false => durable::names_in(&dir).map(drop).map_err(FileError::at(&dir)),
    }
}

/// Makes the test write its residues below `dir` from now on, or for `None` in its own folder.
pub(crate) fn select(task_lock: &TaskLock, dir: Option<&Path>) -> Result<(), FileError> {
    let (folder, exponent) = (task_lock.folder(), task_lock.task_id().exponent);
    let list_path = folder.join(LIST_NAME);
    let listed = read_list(folder).map_err(FileError::at(&list_path))?;
    let mut list = listed.clone();
    let selected = match dir.filter(|dir| !is_same_folder(dir, task_lock.work_folder())) {
        None if list.is_empty() => return Ok(()),
        None => PathBuf::from(DEFAULT_NAME),
        Some(dir) => {
            let root = root_in(dir, task_lock.work_folder()).map_err(FileError::at(dir))?;
            list.iter_mut().for_each(|old| follow_moved_root(old, &root));
            let gpuowls = gpuowl_folder(durable::folder_of(&root), exponent);
            list.extend(gpuowls.filter(|_| listed.is_empty()));
            let is_usable = |old: &&PathBuf| {
                is_same_folder(durable::folder_of(old), &root)
                    && matches!(is_shared(old, folder), Ok(false))
            };
            list.iter()
                .find(is_usable)
                .cloned()
                .unwrap_or_else(|| root.join(random_name(&format!("{exponent}-"))))
        }
    };
    list.retain(|old| *old != selected);
    list.push(selected.clone());
    // The list is written first, so that a kill cannot leave a folder that no list names.
    if list != listed {
        write_paths(&list_path, &list).map_err(FileError::at(&list_path))?;
        log::info!("{}: proof residues go to {}", task_lock.task_id(), selected.display());
    }
    create_folder(&folder.join(&selected)).map_err(FileError::at(&selected))?;
    for used in list.iter().filter(|used| dir_of(used).is_some()) {
        match add_user(used, folder) {
            Err(error) if *used == selected => return Err(FileError::at(used)(error)),
            // An earlier folder may be on a disk that is now full or read-only.
            _ => {}
        }
    }
    Ok(())
}

/// Whether a test folder other than `test_folder` has run with the residues in `folder`, and still
/// lists that folder. A test folder that was moved or deleted lists nothing at its old path.
pub(super) fn is_shared(folder: &Path, test_folder: &Path) -> io::Result<bool> {
    for user in read_paths(&folder.join(USERS_NAME))? {
        let is_this = |listed: &PathBuf| listed.file_name() == folder.file_name();
        match read_list(&user) {
            _ if is_same_folder(&user, test_folder) => {}
            Ok(list) if !list.iter().any(is_this) => {}
            // A folder that this user may not enter could need the residues, and will never say.
            Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
            _ => return Ok(true),
        }
    }
    Ok(false)
}

/// Removes a folder whose residues are gone, unless it is shared or holds other programs' files.
pub(super) fn remove_folder(folder: &Path, test_folder: &Path) -> io::Result<()> {
    if !is_shared(folder, test_folder)? {
        let staged = format!("{USERS_NAME}{}", durable::REPLACEMENT_SUFFIX);
        for name in [super::disk_budget::FILE_NAME, &staged, USERS_NAME] {
            durable::remove_if_there(&folder.join(name))?;
        }
        let _ = fs::remove_dir(folder);
    }
    Ok(())
}

fn add_user(folder: &Path, test_folder: &Path) -> io::Result<()> {
    let (path, user) = (folder.join(USERS_NAME), dunce::canonicalize(test_folder)?);
    let users = read_paths(&path)?;
    if users.contains(&user) { Ok(()) } else { write_paths(&path, &[users, vec![user]].concat()) }
}

/// The folders that may hold the residues of the test in `test_folder`. New residues go to the
/// first.
pub(super) fn folders(test_folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut list = read_list(test_folder)?;
    if !list.iter().any(|folder| folder == DEFAULT_NAME) {
        list.insert(0, DEFAULT_NAME.into());
    }
    Ok(list.iter().rev().map(|folder| test_folder.join(folder)).collect())
}

/// The `DIR` that a test's residue folder lies in. `None` for a folder that is not in a root.
pub(super) fn dir_of(folder: &Path) -> Option<&Path> {
    folder.parent().filter(|root| is_root(root))?.parent()
}

/// The residue folders in `dir` of every work folder's tests, each with the test's exponent.
pub(super) fn all_in(dir: &Path) -> impl Iterator<Item = (PathBuf, u32)> {
    let inside = |folder: &Path| folder.read_dir().into_iter().flatten().flatten();
    let roots = inside(dir).map(|entry| entry.path()).filter(|path| is_root(path));
    roots.flat_map(move |root| inside(&root)).filter_map(|entry| {
        let exponent = entry.file_name().to_str()?.split_once('-')?.0.parse().ok()?;
        Some((entry.path(), exponent))
    })
}

/// Creates a folder durably. It never creates the parent, which may be a root that is not mounted.
pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    if durable::exists(folder)? {
        return Ok(());
    }
    access::create_dir(folder).and_then(|()| os::sync_folder(durable::folder_of(folder)))
}

/// The work folder's root in `dir`, which is created if the work folder has never had one there.
fn root_in(dir: &Path, work_folder: &Path) -> io::Result<PathBuf> {
    let _exclusive = file_lock::of_folder(work_folder);
    let (dir, mut roots) = (path::absolute(dir)?, read_list(work_folder)?);
    // A root is found by its name, since the disk may now be mounted at another path.
    let moved = || roots.iter().flat_map(|root| root.file_name()).map(|name| dir.join(name));
    let listed = || roots.iter().find(|root| root.parent() == Some(&dir)).cloned();
    let known = moved().find(|root| root.exists()).or_else(listed);
    let root = known.clone().unwrap_or_else(|| dir.join(random_name(ROOT_PREFIX)));
    if roots.contains(&root) {
        return Unmounted::check(&root, work_folder).map(|()| root);
    }
    roots.push(root.clone());
    let added =
        create_folder(&root).and_then(|()| write_paths(&work_folder.join(LIST_NAME), &roots));
    if added.is_err() && known.is_none() {
        // Otherwise each retry on a full disk would leave one more root.
        let _ = fs::remove_dir(&root);
    }
    if added.is_ok() && os::disk_id(&root) == os::disk_id(work_folder) {
        log::warn!("{} is on the work folder's disk; is another not mounted?", dir.display());
    }
    added.map(|()| root)
}

/// Corrects the path of a test's `folder` if its root is missing, and has turned up as `root`.
fn follow_moved_root(folder: &mut PathBuf, root: &Path) {
    let old_root = durable::folder_of(folder);
    if old_root.file_name() == root.file_name() && !old_root.exists() {
        *folder = root.join(folder.file_name().unwrap_or_default());
    }
}

/// The folder in which GpuOwl 7, run with `-tmpDir dir`, has left this exponent's residues. If
/// other files stand beside that folder, it belongs to a test of another work folder.
fn gpuowl_folder(dir: &Path, exponent: u32) -> Option<PathBuf> {
    let parent = dir.join(exponent.to_string());
    (durable::names_in(&parent).ok()? == [DEFAULT_NAME]).then(|| parent.join(DEFAULT_NAME))
}

fn is_root(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(ROOT_PREFIX))
}

fn random_name(prefix: &str) -> String {
    format!("{prefix}{:08x}", fastrand::u32(..))
}

fn read_list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    read_paths(&folder.join(LIST_NAME))
}

fn read_paths(file: &Path) -> io::Result<Vec<PathBuf>> {
    let Some(file) = if_there(text::open(file))?.flatten() else {
        return Ok(Vec::new());
    };
    let contents = Text::read(file, 1)?;
    let paths = contents.lines().map(|line| parse_path(text::trim(&line.text)));
    Ok(paths.filter(|path| !path.as_os_str().is_empty()).collect())
}

/// Splits a path from Windows at its backslashes on any system, so that the root's name can be
/// found after the work folder has moved to Linux.
fn parse_path(line: &str) -> PathBuf {
    if Path::new(line).is_absolute() { line.into() } else { line.replace('\\', "/").into() }
}

fn write_paths(file: &Path, list: &[PathBuf]) -> io::Result<()> {
    let lines = String::from_iter(list.iter().map(|path| format!("{}\n", path.display())));
    durable::replace(file, lines.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_format_1_gives_the_newest_folder_first() {
        let test = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/residue-folders-1");
        let expected =
            ["/mnt/new/mersennary-9c0e55d1/1277-70a3b6f2", "proof", "/mnt/old/1277/proof"];
        assert_eq!(folders(&test).unwrap(), expected.map(|folder| test.join(folder)));
    }
}
