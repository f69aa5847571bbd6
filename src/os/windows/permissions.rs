//! File permissions on Windows, where there is no owner or mode to copy: a new file inherits the
//! access control list (ACL) of its folder.

use std::fs::{File, Metadata, OpenOptions};
use std::io;
use std::path::Path;

use crate::os::Readers;

/// The commands by which a user regains a folder in which another user has left files.
pub(crate) const GIVE_BACK: &str = "takeown /r /f and icacls /reset /t";

/// An empty enum, as no file needs a new owner on Windows: even an administrator's files are open
/// to whoever may use their folder.
#[derive(Clone, Copy)]
pub(crate) enum Owner {}

impl Owner {
    pub(crate) fn for_new_files(_: &Path) -> io::Result<Option<Self>> {
        Ok(None)
    }

    pub(crate) fn take_folder(self, _: &Path) {
        match self {}
    }
}

/// Always `Everyone`: the folder's access list decides who reads, so no file counts as private.
pub(crate) fn readers(_: &Metadata) -> Readers {
    Readers::Everyone
}

pub(crate) fn create_new(
    path: &Path,
    options: &OpenOptions,
    _: Option<Owner>,
    _: Option<&Metadata>,
) -> io::Result<File> {
    options.clone().create_new(true).open(path)
}

pub(crate) fn create_twin(path: &Path, _: &Metadata) -> io::Result<File> {
    File::create_new(path)
}

pub(crate) fn narrow(_: &File, _: &Metadata, _: &Metadata) {}
