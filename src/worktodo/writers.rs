//! Guesses whether a program has a file open for writing, where the system cannot tell.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::os::Writers;

/// True only if that is certain.
pub(super) fn has_one(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| Writers::of(&file) == Writers::Present)
}

/// Whether a program may yet write to the file through a handle that it holds now.
pub(super) fn may_remain(file: &File) -> bool {
    are_assumed(file, Duration::from_secs(3600))
}

/// Like [`may_remain`], but gives up sooner, since a result waits for the answer.
pub(super) fn seem_active(file: &File) -> bool {
    are_assumed(file, Duration::from_secs(10))
}

/// Whether the file has a writer. If unknown, it has one until unchanged for `quiet_time`.
fn are_assumed(file: &File, quiet_time: Duration) -> bool {
    // A file server's clock may be ahead of ours.
    let age = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration());
    let modified = || file.metadata()?.modified();
    match Writers::of(file) {
        Writers::Unknown => !modified().is_ok_and(|time| age(time) > quiet_time),
        known => known == Writers::Present,
    }
}
