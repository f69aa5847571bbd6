//! The owner and mode of the files and folders that we create.
//!
//! What root creates in a user's folder belongs to that user. A file that may hold assignment ids
//! is no more readable than the work files beside it. File systems without owners or modes, such as
//! FAT, refuse these changes, so failures to make them are ignored.

use std::fs::{self, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, lchown};
use std::path::Path;

use super::disk_retry::MaybeTransient;
use super::durable::{folder_of, if_there};

const OWNER_READ_WRITE: u32 = 0o600;
const GROUP_READ: u32 = 0o040;
const WORLD_READ: u32 = 0o004;

/// Opens a file that holds no assignment ids, and creates it if it is missing.
pub(crate) fn open(path: &Path, options: &OpenOptions) -> io::Result<File> {
    open_or_create(path, options, || create(path, options, None))
}

/// Like [`open`], for a file that may hold assignment ids. One that exists loses the readers that
/// the work files beside it do not have, since it may be older than they are.
pub(crate) fn open_private(path: &Path, options: &OpenOptions) -> io::Result<File> {
    let model = private_work_file(folder_of(path))?;
    let file = open_or_create(path, options, || create(path, options, model.as_ref()))?;
    if let Some(model) = model.filter(|_| !is_work_file(path)) {
        let named = path.symlink_metadata()?;
        if named.is_file() && readers(&named) > readers(&model) {
            set_group_and_mode(&file, model.gid(), private_mode(&model));
        }
    }
    Ok(file)
}

/// Creates `path` empty if it is missing, and no more readable than `source`.
pub(crate) fn create_like(path: &Path, source: &Path) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    let mut options = File::options();
    options.write(true);
    match if_there(source.metadata())?.filter(is_private) {
        Some(model) => open_or_create(path, &options, || create(path, &options, Some(&model))),
        None => open_private(path, &options),
    }
    .map(drop)
}

/// Creates `staged`, which is to be renamed to `target`, with the owner and mode that `target` has.
pub(super) fn create_replacement(staged: &Path, target: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true);
    let Some(old) = if_there(target.metadata())? else {
        return create(staged, &options, private_work_file(folder_of(target))?.as_ref());
    };
    let file = options.create_new(true).mode(OWNER_READ_WRITE).open(staged)?;
    let _ = fchown(&file, Some(old.uid()), None);
    set_group_and_mode(&file, old.gid(), old.mode());
    Ok(file)
}

/// Gives a file that this process has just created at `path` to the owner of its folder.
pub(crate) fn give_to_folder_owner(file: &File, path: &Path) -> io::Result<()> {
    if let Some((user, group)) = owner_for(path)? {
        let _ = fchown(file, Some(user), Some(group));
    }
    Ok(())
}

/// Does nothing if the name is taken, even by a file.
pub(crate) fn create_dir(path: &Path) -> io::Result<()> {
    let owner = owner_for(path)?;
    match fs::create_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
        outcome => outcome?,
    }
    if let Some((user, group)) = owner {
        let _ = lchown(path, Some(user), Some(group));
    }
    Ok(())
}

pub(crate) fn create_dir_all(path: &Path) -> io::Result<()> {
    match (create_dir(path), path.parent()) {
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            create_dir_all(parent).and_then(|()| create_dir(path))
        }
        (outcome, _) => outcome,
    }
}

fn open_or_create(
    path: &Path,
    options: &OpenOptions,
    create: impl FnOnce() -> io::Result<File>,
) -> io::Result<File> {
    match options.open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        opened => return opened,
    }
    match create() {
        // Another process was quicker, or the name is a link to a file that is still to be made.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            options.clone().create(true).open(path)
        }
        created => created,
    }
}

/// Only a file that this call created changes hands: an existing name may be a link to any file.
fn create(path: &Path, options: &OpenOptions, model: Option<&Metadata>) -> io::Result<File> {
    let owner = owner_for(path)?.or(model.map(|model| (model.uid(), model.gid())));
    let mode = if model.is_some() { OWNER_READ_WRITE } else { 0o666 };
    let file = options.clone().create_new(true).mode(mode).open(path)?;
    if let Some((user, group)) = owner {
        let _ = fchown(&file, Some(user), Some(group));
    }
    if let Some(model) = model {
        set_group_and_mode(&file, model.gid(), private_mode(model));
    }
    Ok(file)
}

/// The user and group that a new `path` is given to, if root creates it in a user's folder.
fn owner_for(path: &Path) -> io::Result<Option<(u32, u32)>> {
    if !rustix::process::geteuid().is_root() {
        return Ok(None);
    }
    let folder = folder_of(path).metadata()?;
    Ok((folder.uid() != 0).then(|| (folder.uid(), folder.gid())))
}

/// If the file cannot have that group, its own group gets what everyone gets.
fn set_group_and_mode(file: &File, group: u32, mode: u32) {
    let has_group = fchown(file, None, Some(group)).is_ok()
        || file.metadata().is_ok_and(|own| own.gid() == group);
    let mode = if has_group { mode } else { mode & !0o070 | (mode & 0o007) << 3 };
    let _ = file.set_permissions(Permissions::from_mode(mode & 0o777));
}

/// The work file in `folder` with the fewest readers, unless everyone may read them all.
fn private_work_file(folder: &Path) -> io::Result<Option<Metadata>> {
    let mut work_files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if is_work_file(&path) {
            match path.metadata() {
                Ok(found) => work_files.push(found),
                Err(error)
                    if error.is_transient() && error.kind() != ErrorKind::PermissionDenied =>
                {
                    return Err(error);
                }
                // A link that leads nowhere must not keep every file from being written.
                Err(_) => {}
            }
        }
    }
    Ok(work_files.into_iter().filter(is_private).min_by_key(readers))
}

/// `worktodo.txt` or `worktodo-<N>.txt`.
fn is_work_file(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let number = name.strip_prefix("worktodo").and_then(|rest| rest.strip_suffix(".txt"));
    number.is_some_and(|number| number.chars().all(|c| c == '-' || c.is_ascii_digit()))
}

/// 0 for the owner alone, 1 with the group, 2 for everyone.
fn readers(file: &Metadata) -> u8 {
    if is_private(file) { u8::from(file.mode() & GROUP_READ != 0) } else { 2 }
}

fn is_private(file: &Metadata) -> bool {
    file.mode() & WORLD_READ == 0
}

fn private_mode(model: &Metadata) -> u32 {
    OWNER_READ_WRITE | model.mode() & 0o060
}
