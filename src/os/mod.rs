//! Every call to the operating system that std lacks. To port the program, add a folder beside
//! `unix/` with the same items. Their comments in `unix/` say what callers rely on.
#![allow(unsafe_code)]

mod awake;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub(crate) use awake::AwakeInstant;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// Whether another program has a file open for writing, as a shell's `>>` does without any lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Writers {
    Present,
    Absent,
    /// The system cannot tell, as when the file is another user's or on a network share.
    Unknown,
}

/// Who may read a file, from the fewest to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(windows, allow(dead_code, reason = "there the folder decides"))]
pub(crate) enum Readers {
    Owner,
    Group,
    Everyone,
}

pub(crate) struct DiskSpace {
    /// The disk's block size: a file takes up a whole number of blocks.
    pub(crate) block_bytes: u64,
    /// The free space that an ordinary user may fill, without any that is reserved for root.
    pub(crate) free_bytes: u64,
}

/// What the daemon tells the service manager (systemd) that started it.
#[cfg_attr(windows, allow(dead_code, reason = "there nothing listens"))]
pub(crate) enum ServiceState<'a> {
    Ready,
    /// The heartbeat for systemd's watchdog: the daemon's main loop is not stuck.
    Alive,
    Status(&'a str),
    Stopping,
}

/// For `#[serde(with)]` on an `Option<PathBuf>`, since serde refuses a path that is not Unicode.
pub(crate) mod any_path {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(crate) fn serialize<S: Serializer>(
        path: &Option<PathBuf>,
        to: S,
    ) -> Result<S::Ok, S::Error> {
        path.as_ref().map(|path| path.as_os_str()).serialize(to)
    }

    pub(crate) fn deserialize<'a, D: Deserializer<'a>>(
        from: D,
    ) -> Result<Option<PathBuf>, D::Error> {
        Ok(Option::<OsString>::deserialize(from)?.map(PathBuf::from))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_system_tells_of_its_memory_and_its_disks() {
        let (folder, plausible) = (tempfile::tempdir().unwrap(), 1 << 20..1 << 50);
        let disk = disk_space(&folder.path().join("still/to/be/made")).unwrap();
        assert!(disk.block_bytes.is_power_of_two());
        for bytes in [disk.free_bytes, resident_bytes().unwrap(), available_bytes().unwrap()] {
            assert!(plausible.contains(&bytes), "{bytes}");
        }
    }
}
