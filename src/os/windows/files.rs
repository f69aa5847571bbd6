//! Files and disks on Windows: free space, and retries while a file is in use.
//!
//! A program that opens a file says whether others may write or remove the file meanwhile. Rust's
//! std allows both, but most programs forbid removal. Even where removal is allowed, only NTFS
//! frees an open file's name at once: on FAT and SMB an open file cannot be replaced, and a removed
//! file keeps its name until it is closed.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{io, thread};

use windows_sys::Win32::Foundation::*;
use windows_sys::Win32::Storage::FileSystem::*;

use super::checked;
use crate::os::{DiskSpace, Writers};

pub(crate) const CAN_REPLACE_OPEN_FILES: bool = false;

/// The timeout for retrying a file in use. It outlasts a virus scan or another worker's read.
const PATIENCE: Duration = Duration::from_secs(2);
/// The errors that mean a file is in use. "Access denied" is among them, since Windows gives it for
/// a file that is being removed, and for an attempt to replace an open file.
const IN_USE: [u32; 3] = [ERROR_SHARING_VIOLATION, ERROR_ACCESS_DENIED, ERROR_DELETE_PENDING];

#[derive(PartialEq)]
pub(crate) struct FileVersion(FileId, u64, i64, i64);

/// Identifies a file: its volume's serial number, and the two halves of its index on that volume.
type FileId = [u32; 3];

impl FileVersion {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let (file, mut times) = (open_name(path, 0).ok()?, FILE_BASIC_INFO::default());
        let (out, size) = ((&raw mut times).cast(), size_of_val(&times) as u32);
        // SAFETY: the handle is open, and `out` is the structure that this query fills.
        checked(unsafe {
            GetFileInformationByHandleEx(file.as_raw_handle(), FileBasicInfo, out, size)
        })
        .ok()?;
        let size = file.metadata().ok()?.len();
        Some(Self(id(&file).ok()?, size, times.LastWriteTime, times.ChangeTime))
    }
}

pub(crate) fn is_same_file(file: &File, path: &Path) -> io::Result<bool> {
    Ok(id(file)? == id(&open_name(path, 0)?)?)
}

fn id(file: &File) -> io::Result<FileId> {
    let mut info = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: the handle is open, and the pointer valid.
    checked(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut info) })?;
    Ok([info.dwVolumeSerialNumber, info.nFileIndexHigh, info.nFileIndexLow])
}

/// Opens a file or a folder. With an `access` of 0, the handle blocks no other program.
fn open_name(path: &Path, access: u32) -> io::Result<File> {
    File::options().access_mode(access).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

pub(crate) fn disk_space(path: &Path) -> Option<DiskSpace> {
    let disk = fs4::statvfs(path.ancestors().find(|path| path.exists())?).ok()?;
    let (block_bytes, free_bytes) = (disk.allocation_granularity(), disk.available_space());
    (disk.total_space() > 0).then_some(DiskSpace { block_bytes, free_bytes })
}

pub(crate) fn disk_id(path: &Path) -> Option<u64> {
    let [volume, ..] = path.ancestors().find_map(|path| id(&open_name(path, 0).ok()?).ok())?;
    Some(volume.into())
}

/// Whether the error says that a disk is failing or unreachable, or that another program holds the
/// file. Covers an unreachable network share, which std reports as `NotFound`.
pub(crate) fn is_disk_unavailable(error: &io::Error) -> bool {
    const FAILING: [u32; 8] = [
        ERROR_WRITE_PROTECT,
        ERROR_NOT_READY,
        ERROR_CRC,
        ERROR_IO_DEVICE,
        ERROR_FILE_INVALID,
        ERROR_DEVICE_NOT_CONNECTED,
        ERROR_LOCK_VIOLATION,
        ERROR_USER_MAPPED_FILE,
    ];
    const OUT_OF_REACH: [u32; 9] = [
        ERROR_BAD_NETPATH,
        ERROR_BAD_NET_NAME,
        ERROR_DEV_NOT_EXIST,
        ERROR_NETNAME_DELETED,
        ERROR_NETWORK_BUSY,
        ERROR_UNEXP_NET_ERR,
        ERROR_SEM_TIMEOUT,
        ERROR_HOST_UNREACHABLE,
        ERROR_NETWORK_UNREACHABLE,
    ];
    [&IN_USE[..], &FAILING, &OUT_OF_REACH].iter().any(|codes| is_any(error, codes))
}

pub(crate) fn is_link_refused(error: &io::Error) -> bool {
    let codes =
        [ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, ERROR_NOT_SAME_DEVICE, ERROR_ACCESS_DENIED];
    is_any(error, &codes)
}

fn is_any(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

pub(crate) fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(error) if is_any(&error, &IN_USE) && start.elapsed() < PATIENCE => {
                // A random delay avoids colliding every time with a program that polls the file.
                thread::sleep(Duration::from_micros(fastrand::u64(..10_000)));
            }
            outcome => return outcome,
        }
    }
}

pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    // Flushing needs the right to write. Some shares cannot flush a folder at all.
    let cannot =
        [ERROR_INVALID_FUNCTION, ERROR_INVALID_PARAMETER, ERROR_NOT_SUPPORTED, ERROR_ACCESS_DENIED];
    match open_name(folder, FILE_ADD_FILE | SYNCHRONIZE).and_then(|folder| folder.sync_all()) {
        Err(error) if is_any(&error, &cannot) => Ok(()),
        outcome => outcome,
    }
}

/// Opens a file to lock in place of the folder, since Windows cannot lock a folder.
pub(crate) fn folder_lock(folder: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(folder.join(".mersennary.folder"))
}

pub(crate) fn is_pinned(file: &File) -> bool {
    open_barring_writers(file, DELETE).is_err_and(|error| is_barred(&error))
}

impl Writers {
    /// A program that opens the file for writing during this check gets an error, so call this only
    /// when the answer matters.
    pub(crate) fn of(file: &File) -> Self {
        match open_barring_writers(file, 0) {
            Ok(_) => Self::Absent,
            Err(error) if is_barred(&error) => Self::Present,
            Err(_) => Self::Unknown,
        }
    }
}

/// Reopens `file` for reading and `access`, with writers locked out. Fails if the file is open for
/// writing, or if a program that has it open denies `access` to others.
fn open_barring_writers(file: &File, access: u32) -> io::Result<OwnedHandle> {
    let (access, shared) = (FILE_READ_DATA | access, FILE_SHARE_READ | FILE_SHARE_DELETE);
    // SAFETY: the handle is open, and nothing else owns the new one.
    let handle = unsafe {
        HandleOrInvalid::from_raw_handle(ReOpenFile(file.as_raw_handle(), access, shared, 0))
    };
    handle.try_into().map_err(|_| io::Error::last_os_error())
}

fn is_barred(error: &io::Error) -> bool {
    is_any(error, &[ERROR_SHARING_VIOLATION])
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn opened(path: &Path, access: u32, shared: u32) -> File {
        File::options().access_mode(access).share_mode(shared).open(path).unwrap()
    }

    #[test]
    fn a_file_in_use_is_retried_until_it_closes_and_a_missing_one_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, "").unwrap();
        let mut scanner = Some(opened(&path, GENERIC_READ, FILE_SHARE_READ));
        let mut remove = || {
            let mut attempts = 0;
            let outcome = patiently(|| {
                attempts += 1;
                fs::remove_file(&path).inspect_err(|_| scanner = None)
            });
            (outcome.map_err(|error| error.kind()), attempts)
        };
        assert_eq!(remove(), (Ok(()), 2));
        assert_eq!(remove(), (Err(io::ErrorKind::NotFound), 1));
    }

    #[test]
    fn a_writer_and_a_reader_that_forbids_removal_are_told_apart() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, "").unwrap();
        let (ours, but_removal) = (File::open(&path).unwrap(), FILE_SHARE_READ | FILE_SHARE_WRITE);
        for (access, shared, expected) in [
            (GENERIC_WRITE, but_removal | FILE_SHARE_DELETE, (Writers::Present, true)),
            (GENERIC_READ, but_removal, (Writers::Absent, true)),
            (GENERIC_READ, but_removal | FILE_SHARE_DELETE, (Writers::Absent, false)),
        ] {
            let _theirs = opened(&path, access, shared);
            assert_eq!((Writers::of(&ours), is_pinned(&ours)), expected);
        }
    }

    #[test]
    fn a_file_is_known_under_a_new_name_and_not_taken_for_its_successor() {
        let folder = tempfile::tempdir().unwrap();
        let [path, moved] = ["file", "moved"].map(|name| folder.path().join(name));
        let file = File::create(&path).unwrap();
        let version = FileVersion::of(&path).unwrap();
        fs::rename(&path, &moved).unwrap();
        fs::write(&path, "").unwrap();
        assert!(is_same_file(&file, &moved).unwrap() && !is_same_file(&file, &path).unwrap());
        assert!(FileVersion::of(&path).unwrap() != version);
    }
}
