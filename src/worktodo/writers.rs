//! Whether another program has a file open for writing, as a shell's `>>` does without any lock.
#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::time::{Duration, SystemTime};

/// Where the system cannot tell, a file counts as open for this long after its last change.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// The same, where results wait for the answer.
const USUAL_PAUSE: Duration = Duration::from_secs(10);
/// `statfs` types of NFS, CIFS and SMB2, which refuse a lease for other reasons than a writer.
const NETWORK_TYPES: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
/// Linux's, which the libc crate lacks.
const F_SETSIG: i32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Writers {
    Present,
    Absent,
    /// The file is another user's, or on a network.
    Unknown,
}

impl Writers {
    /// Linux grants a read lease only on a file that nobody has open for writing.
    pub(super) fn of(file: &File) -> Self {
        let is_local = |disk: rustix::fs::StatFs| !NETWORK_TYPES.contains(&(disk.f_type as u32));
        if !rustix::fs::fstatfs(file).is_ok_and(is_local) {
            return Self::Unknown;
        }
        // SAFETY: these commands take an integer, and the descriptor is open.
        let control =
            |command, value: i32| unsafe { libc::fcntl(file.as_raw_fd(), command, value) };
        // A writer that arrives during the lease raises a signal, and the default one would kill us.
        if control(F_SETSIG, libc::SIGURG) == 0 && control(libc::F_SETLEASE, libc::F_RDLCK) == 0 {
            control(libc::F_SETLEASE, libc::F_UNLCK);
            return Self::Absent;
        }
        match std::io::Error::last_os_error().kind() {
            std::io::ErrorKind::WouldBlock => Self::Present,
            _ => Self::Unknown,
        }
    }

    /// Whether a program may yet write to the file through a handle that it holds now.
    pub(super) fn may_remain(file: &File) -> bool {
        Self::are_assumed(file, LONGEST_PAUSE)
    }

    pub(super) fn seem_active(file: &File) -> bool {
        Self::are_assumed(file, USUAL_PAUSE)
    }

    fn are_assumed(file: &File, pause: Duration) -> bool {
        // A file server's clock may be ahead of ours.
        let age = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration());
        match Self::of(file) {
            Self::Unknown => {
                !file.metadata().and_then(|file| file.modified()).is_ok_and(|at| age(at) > pause)
            }
            known => known == Self::Present,
        }
    }
}
