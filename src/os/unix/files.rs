//! Files and disks on Unix: free space, fsync, and which errors mean that a disk is unavailable.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::libc;
use nix::sys::statvfs::statvfs;

use crate::os::DiskSpace;

/// Whether this process can replace a file that it has open, whatever the file system.
pub(crate) const CAN_REPLACE_OPEN_FILES: bool = true;

/// A value that changes whenever a file is written, replaced, or given another owner or mode.
#[derive(PartialEq)]
pub(crate) struct FileVersion(u64, u64, i64, i64);

impl FileVersion {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self(file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }
}

/// Whether `path` still names the open `file`. Fails with `NotFound` if `path` does not exist.
pub(crate) fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    let id = |file: Metadata| (file.dev(), file.ino());
    Ok(id(file.metadata()?) == id(path.metadata()?))
}

/// The free space on the disk that holds `path` or its nearest existing folder, if known. This uses
/// nix because nix calls libc's `statvfs`, which `tests/stand_in/small_disk.rs` fakes. The fs4 and
/// rustix crates bypass libc.
pub(crate) fn disk_space(path: &Path) -> Option<DiskSpace> {
    let disk = path.ancestors().find_map(|path| statvfs(path).ok())?;
    let block_bytes = (disk.blocks() > 0).then(|| disk.fragment_size())?;
    #[allow(clippy::useless_conversion, reason = "macOS counts in 32 bits")]
    let free_bytes = block_bytes.saturating_mul(disk.blocks_available().into());
    Some(DiskSpace { block_bytes, free_bytes })
}

/// A number that tells the disk that holds `path`, or its nearest existing folder, from other disks.
pub(crate) fn disk_id(path: &Path) -> Option<u64> {
    path.ancestors().find_map(|path| Some(path.metadata().ok()?.dev()))
}

/// Whether the error says that a disk is read-only, failing, out of reach or closed to this user.
pub(crate) fn is_disk_unavailable(error: &io::Error) -> bool {
    use libc::{EACCES, EBUSY, EFBIG, EHOSTDOWN, EIO, ENOTCONN, EPERM, EROFS, ESTALE, ETIMEDOUT};
    // SMB gives EBUSY for a file that a Windows program has open.
    let codes = [EFBIG, EROFS, EACCES, EPERM, EIO, EBUSY, ESTALE, ETIMEDOUT, ENOTCONN, EHOSTDOWN];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Whether the error says that a hard link cannot be made. FAT has no hard links, and Linux allows
/// none to another user's file.
pub(crate) fn is_link_refused(error: &io::Error) -> bool {
    use ErrorKind::{CrossesDevices, PermissionDenied, Unsupported};
    matches!(error.kind(), CrossesDevices | PermissionDenied | Unsupported)
}

/// Runs `attempt`, which creates, renames or removes a file. Unix tries once; Windows retries for a
/// short time while another program has the file open.
pub(crate) fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    attempt()
}

/// Flushes the folder's entries to disk (fsync), so that a rename into it survives a power cut.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// Opens the handle by which a whole folder is locked: on Unix, the folder itself.
pub(crate) fn folder_lock(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

/// Whether another program has the file open in a way that stops it from being replaced, renamed or
/// removed. That happens only on Windows.
pub(crate) fn is_pinned(_: &File) -> bool {
    false
}
