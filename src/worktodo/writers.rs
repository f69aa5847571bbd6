//! Guesses whether a program has a file open for writing, where the system cannot tell.

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use crate::os::Writers;

/// Whether a program is known for certain to have the file open for writing.
pub(super) fn has_one(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| Writers::of(&file) == Writers::Present)
}

/// Whether a program may yet write to the file through a handle that it holds now.
pub(super) fn may_remain(file: &File) -> bool {
    are_assumed(file, Duration::from_secs(3600))
}

/// Like [`may_remain`], but an unchanged file counts as closed much sooner, since a result's
/// delivery waits for this to become false.
pub(super) fn seem_active(file: &File) -> bool {
    are_assumed(file, Duration::from_secs(10))
}

/// Whether the file is open for writing. If the system cannot tell, a writer is assumed until the
/// file has been unchanged for `quiet_time`.
fn are_assumed(file: &File, quiet_time: Duration) -> bool {
    // A file server's clock may be ahead of ours.
    let age = |time: SystemTime| time.elapsed().unwrap_or_else(|ahead| ahead.duration());
    let modified = || file.metadata()?.modified();
    match Writers::of(file) {
        Writers::Unknown => !modified().is_ok_and(|time| age(time) > quiet_time),
        known => known == Writers::Present,
    }
}
