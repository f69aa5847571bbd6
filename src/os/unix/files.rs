//! Files and disks.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Seek, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::libc;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::statfs::{Statfs, fstatfs};
use nix::sys::statvfs::statvfs;

use crate::os::{DiskSpace, Writers};

/// `statfs` types of NFS, CIFS and SMB2, which refuse a lease for other reasons than a writer.
const NETWORK_FILE_SYSTEMS: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
/// The libc crate lacks this command of Linux's `fcntl`.
const F_SETSIG: i32 = 10;

/// Differs once a file has been written, replaced, or given another owner or mode.
#[derive(PartialEq)]
pub(crate) struct FileVersion(u64, u64, i64, i64);

impl FileVersion {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        Some(Self(file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
    }
}

/// Whether `path` leads to the open `file`. Fails with `NotFound` if it leads nowhere.
pub(crate) fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    let id = |file: Metadata| (file.dev(), file.ino());
    Ok(id(file.metadata()?) == id(path.metadata()?))
}

/// The space on the disk that holds `path` or its nearest existing folder, if the disk tells.
/// nix asks through the C library, where the tests' stand-in can answer; fs4 and rustix do not.
pub(crate) fn disk_space(path: &Path) -> Option<DiskSpace> {
    let disk = path.ancestors().find_map(|path| statvfs(path).ok())?;
    let block_bytes = (disk.blocks() > 0).then(|| disk.fragment_size())?;
    Some(DiskSpace { block_bytes, free_bytes: block_bytes.saturating_mul(disk.blocks_available()) })
}

/// Whether the error says that a disk is read-only, failing, out of reach or closed to this user.
pub(crate) fn is_disk_unavailable(error: &io::Error) -> bool {
    use libc::{EACCES, EFBIG, EHOSTDOWN, EIO, ENOTCONN, EPERM, EROFS, ESTALE, ETIMEDOUT};
    let codes = [EFBIG, EROFS, EACCES, EPERM, EIO, ESTALE, ETIMEDOUT, ENOTCONN, EHOSTDOWN];
    error.raw_os_error().is_some_and(|code| codes.contains(&code))
}

/// Makes the names in the folder, and so any rename into it, survive a power cut.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot sync a folder.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// A nameless file from which `contents` can be read, even while every disk is full.
pub(crate) fn memory_file(contents: &[u8]) -> io::Result<File> {
    let mut file = File::from(memfd_create("mersennary", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(contents)?;
    file.rewind().map(|()| file)
}

impl Writers {
    /// Linux grants a read lease only on a file that nobody has open for writing.
    pub(crate) fn of(file: &File) -> Self {
        let is_local =
            |disk: Statfs| !NETWORK_FILE_SYSTEMS.contains(&(disk.filesystem_type().0 as u32));
        if !fstatfs(file).is_ok_and(is_local) {
            return Self::Unknown;
        }
        // SAFETY: these commands take an integer, and the descriptor is open.
        let fcntl = |command, value: i32| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
        // A writer that arrives during the lease raises a signal. SIGIO, the default, is fatal.
        if fcntl(F_SETSIG, libc::SIGURG) == 0 && fcntl(libc::F_SETLEASE, libc::F_RDLCK) == 0 {
            fcntl(libc::F_SETLEASE, libc::F_UNLCK);
            return Self::Absent;
        }
        match io::Error::last_os_error().kind() {
            ErrorKind::WouldBlock => Self::Present,
            _ => Self::Unknown,
        }
    }
}
