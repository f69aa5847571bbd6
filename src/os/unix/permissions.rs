//! Permissions: the owner, group and mode of files. File systems without them, such as FAT, refuse
//! these changes, so failures to make them are ignored.

use std::fs::{File, Metadata, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown, lchown};
use std::path::Path;

use crate::os::Readers;

/// The command by which a user regains a folder in which another user has left files.
pub(crate) const GIVE_BACK: &str = "chown -R";

const OWNER_READ_WRITE: u32 = 0o600;
const GROUP_READ_WRITE: u32 = 0o060;
const GROUP_READ: u32 = 0o040;
const WORLD_READ: u32 = 0o004;

/// A user and a group.
#[derive(Clone, Copy)]
pub(crate) struct Owner(u32, u32);

impl Owner {
    /// The owner to give to new files in `folder`: the folder's owner, if this process runs as root
    /// and the folder is another user's. Otherwise `None`.
    pub(crate) fn for_new_files(folder: &Path) -> io::Result<Option<Self>> {
        if !nix::unistd::geteuid().is_root() {
            return Ok(None);
        }
        let folder = folder.metadata()?;
        Ok((folder.uid() != 0).then(|| Self(folder.uid(), folder.gid())))
    }

    pub(crate) fn take_folder(self, path: &Path) {
        let _ = lchown(path, Some(self.0), Some(self.1));
    }
}

pub(crate) fn readers(file: &Metadata) -> Readers {
    match file.mode() {
        mode if mode & WORLD_READ != 0 => Readers::Everyone,
        mode if mode & GROUP_READ != 0 => Readers::Group,
        _ => Readers::Owner,
    }
}

/// Creates a new file, owned by `owner` or else by `model`'s owner. `model` is a private file's
/// metadata: if it is given, access is limited by [`restrict_like`], and is at no moment wider.
pub(crate) fn create_new(
    path: &Path,
    options: &OpenOptions,
    owner: Option<Owner>,
    model: Option<&Metadata>,
) -> io::Result<File> {
    let mode = if model.is_some() { OWNER_READ_WRITE } else { 0o666 };
    let file = options.clone().create_new(true).mode(mode).open(path)?;
    if let Some(Owner(user, group)) = owner.or(model.map(|model| Owner(model.uid(), model.gid()))) {
        let _ = fchown(&file, Some(user), Some(group));
    }
    model.inspect(|model| restrict_like(&file, model));
    Ok(file)
}

/// Creates a new file for writing, with the owner, group and mode of `original`.
pub(crate) fn create_twin(path: &Path, original: &Metadata) -> io::Result<File> {
    let file = File::options().write(true).create_new(true).mode(OWNER_READ_WRITE).open(path)?;
    let _ = fchown(&file, Some(original.uid()), None);
    set_group_and_mode(&file, original.gid(), original.mode());
    Ok(file)
}

/// Restricts `file` to the readers that `model` has, unless that would shut out `model`'s owner.
/// `named` is the `symlink_metadata` of the path by which `file` was opened.
pub(crate) fn narrow(file: &File, named: &Metadata, model: &Metadata) {
    let Ok(own) = file.metadata() else { return };
    // A symbolic or hard link could trick root into changing the owner of any file on the system.
    let has_one_name = (own.dev(), own.ino(), own.nlink()) == (named.dev(), named.ino(), 1);
    let give_away =
        || own.uid() == 0 && has_one_name && fchown(file, Some(model.uid()), None).is_ok();
    if [0, own.uid()].contains(&model.uid()) || give_away() {
        restrict_like(file, model);
    }
}

/// Lets the owner of `file` read and write it, copies `model`'s group and that group's read and
/// write permissions, and shuts out everyone else.
fn restrict_like(file: &File, model: &Metadata) {
    set_group_and_mode(file, model.gid(), OWNER_READ_WRITE | model.mode() & GROUP_READ_WRITE);
}

/// Sets the file's group and mode. If the group cannot be changed, the file's present group gets
/// only the access that `mode` gives to everyone.
fn set_group_and_mode(file: &File, group: u32, mode: u32) {
    let has_group = fchown(file, None, Some(group)).is_ok()
        || file.metadata().is_ok_and(|own| own.gid() == group);
    let mode = if has_group { mode } else { mode & !0o070 | (mode & 0o007) << 3 };
    let _ = file.set_permissions(Permissions::from_mode(mode & 0o777));
}
