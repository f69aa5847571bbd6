//! Every call to the operating system that std lacks. A port is a folder beside `unix/` with the
//! same items, each documented by what its callers rely on.
#![allow(unsafe_code)]

#[cfg(unix)]
mod unix;

#[cfg(unix)]
pub(crate) use unix::*;

/// Whether another program has a file open for writing, as a shell's `>>` does without any lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Writers {
    Present,
    Absent,
    /// The file is another user's, or on a network.
    Unknown,
}

/// Who may read a file, from the fewest to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Readers {
    Owner,
    Group,
    Everyone,
}

pub(crate) struct DiskSpace {
    /// The unit in which files take space.
    pub(crate) block_bytes: u64,
    /// What an ordinary user may still write.
    pub(crate) free_bytes: u64,
}

/// What the daemon tells the service manager that started it.
pub(crate) enum ServiceState<'a> {
    Ready,
    /// The daemon's loop is not stuck.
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
