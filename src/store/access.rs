//! Permissions: the owner and mode of the files and folders that we create.
//!
//! What root creates in a user's folder belongs to that user. A file that may hold assignment ids
//! is no more readable than the work files beside it.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::Path;

use super::disk_retry::MaybeTransient;
use super::durable::{folder_of, if_there, names_in};
use crate::os::Readers;
use crate::os::permissions::{self, Owner, readers};

/// Opens a file that holds no assignment ids, and so needs no stricter permissions than usual.
/// Creates the file if it is missing.
pub(crate) fn open(path: &Path, options: &OpenOptions) -> io::Result<File> {
    open_or_create(path, options, None)
}

/// Like [`open`], for a file that may hold assignment ids, which must be no more readable than the
/// work files beside it. An existing file's permissions are tightened too, since it may have been
/// created before those work files.
pub(crate) fn open_private(path: &Path, options: &OpenOptions) -> io::Result<File> {
    let model = private_work_file(folder_of(path))?;
    let file = open_or_create(path, options, model.as_ref())?;
    if let Some(model) = model.filter(|_| !is_work_file(path)) {
        let named = path.symlink_metadata()?;
        if named.is_file() && readers(&named) > readers(&model) {
            permissions::narrow(&file, &named, &model);
        }
    }
    Ok(file)
}

/// If `path` is missing, creates it as an empty file that is no more readable than `source`.
pub(crate) fn create_like(path: &Path, source: &Path) -> io::Result<()> {
    if path.try_exists()? {
        return Ok(());
    }
    let mut options = File::options();
    options.write(true);
    match if_there(source.metadata())?.filter(is_private) {
        Some(model) => open_or_create(path, &options, Some(&model)),
        None => open_private(path, &options),
    }
    .map(drop)
}

/// Creates `staged`, which is to be renamed to `target`, with the owner and mode that `target` has.
pub(super) fn create_replacement(staged: &Path, target: &Path) -> io::Result<File> {
    let Some(old) = if_there(target.metadata())? else {
        let model = private_work_file(folder_of(target))?;
        return create(staged, File::options().write(true), model.as_ref());
    };
    permissions::create_twin(staged, &old)
}

/// Creates a folder. Does nothing if the name is taken, even by a file.
pub(crate) fn create_dir(path: &Path) -> io::Result<()> {
    let owner = Owner::for_new_files(folder_of(path))?;
    match fs::create_dir(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(()),
        outcome => outcome?,
    }
    owner.inspect(|owner| owner.take_folder(path));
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
    model: Option<&Metadata>,
) -> io::Result<File> {
    match options.open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        opened => return opened,
    }
    match create(path, options, model) {
        // Another process created the file first, or `path` is a symbolic link to a missing file.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            options.clone().create(true).open(path)
        }
        created => created,
    }
}

/// Creates a new file, and fails if the name exists. This sets the file's owner, which is unsafe
/// for an existing name: that may be a link to any file on the system.
fn create(path: &Path, options: &OpenOptions, model: Option<&Metadata>) -> io::Result<File> {
    permissions::create_new(path, options, Owner::for_new_files(folder_of(path))?, model)
}

/// The metadata of the least readable work file in `folder`, or `None` if everyone may read all the
/// work files.
fn private_work_file(folder: &Path) -> io::Result<Option<Metadata>> {
    let mut work_files = Vec::new();
    for name in names_in(folder)?.iter().filter(|name| is_work_file(name.as_ref())) {
        match folder.join(name).metadata() {
            Ok(found) => work_files.push(found),
            Err(error) if error.is_transient() && error.kind() != ErrorKind::PermissionDenied => {
                return Err(error);
            }
            // A work file such as a broken link is ignored, since an error would block our writes.
            Err(_) => {}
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

fn is_private(file: &Metadata) -> bool {
    readers(file) < Readers::Everyone
}
