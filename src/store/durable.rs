//! Atomic, durable file writes (fsync and rename): a crash or a power cut leaves each either done
//! or not done.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::access;
use super::disk_retry::MaybeTransient;
use crate::os::{patiently, sync_folder};

/// The suffix of a file that is still being written. Only a killed process leaves such a file
/// behind.
pub(crate) const UNFINISHED_SUFFIX: &str = ".new";
/// The suffix of the temporary file that [`replace`] writes. It is not a plain `.new`, since a file
/// of that name could be the user's.
pub(crate) const REPLACEMENT_SUFFIX: &str = ".mersennary.new";

/// Replaces the file's contents atomically. An existing file keeps its owner and mode, and a
/// symbolic link keeps pointing at it. The caller must keep other writers out.
pub(crate) fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    replace_if(path, contents, || true).map(drop)
}

/// Like [`replace`], but calls `may_go_ahead` just before each attempt at the final rename, and
/// gives up if it returns false. Returns whether the file was replaced.
pub(crate) fn replace_if(
    path: &Path,
    contents: &[u8],
    may_go_ahead: impl Fn() -> bool,
) -> io::Result<bool> {
    let path = if_there(fs::canonicalize(path))?.unwrap_or_else(|| path.to_owned());
    // The temporary name is always the same, so the next write removes what a killed write left.
    let staged = path.with_added_extension(&REPLACEMENT_SUFFIX[1..]);
    // On a read-only disk, removing a leftover reports the true cause. Creating the file would only
    // fail with "file exists".
    remove_if_there(&staged)?;
    let mut file = access::create_replacement(&staged, &path)?;
    let written = file.write_all(contents).and_then(|()| file.sync_all());
    drop(file);
    let is_replaced = rename_if(written, &staged, &path, may_go_ahead)?;
    sync_folder(folder_of(&path)).map(|()| is_replaced)
}

/// Like [`replace`], but without flushing to disk, for a file that is of no use after a power cut
/// and that anyone may read. `staged` is the temporary file to use.
pub(crate) fn replace_unsynced(path: &Path, staged: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = access::open(staged, File::options().write(true).truncate(true))?;
    let written = file.write_all(contents);
    drop(file);
    rename_if(written, staged, path, || true).map(drop)
}

/// Renames the temporary file `staged` to `path`, if `written` is `Ok` and `may_go_ahead` returns
/// true. Otherwise deletes `staged`.
fn rename_if(
    written: io::Result<()>,
    staged: &Path,
    path: &Path,
    may_go_ahead: impl Fn() -> bool,
) -> io::Result<bool> {
    // `may_go_ahead` is asked before every retry: a program whose open handle made one rename fail
    // may have written to `path` since.
    let attempt = || may_go_ahead().then(|| fs::rename(staged, path)).transpose();
    let renamed = written.and_then(|()| patiently(attempt));
    if !matches!(renamed, Ok(Some(()))) {
        let _ = fs::remove_file(staged);
    }
    renamed.map(|renamed| renamed.is_some())
}

/// Appends to the file, creating it if need be, and flushes and closes it. A failed write is rolled
/// back by truncating the file, so the caller must keep other writers out.
pub(crate) fn append(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = access::open_private(path, File::options().append(true))?;
    let length = file.metadata()?.len();
    // Windows cannot shorten a file through a handle for appending.
    let shorten_by_name = |_| File::options().write(true).open(path)?.set_len(length);
    file.write_all(contents)
        .and_then(|()| file.sync_all())
        .and_then(|()| sync_folder(folder_of(path)))
        .inspect_err(|_| drop(file.set_len(length).or_else(shorten_by_name)))
}

/// Writes and flushes a temporary file, which nothing reads until [`rename`] gives it its final
/// name. If the write fails, the file is deleted.
pub(crate) fn create(
    path: &Path,
    pieces: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> io::Result<()> {
    let mut file = access::open(path, File::options().write(true).truncate(true))?;
    let written = pieces.into_iter().try_for_each(|piece| file.write_all(piece.as_ref()));
    written.and_then(|()| file.sync_all()).inspect_err(|_| discard(path))
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    patiently(|| fs::rename(from, to))?;
    sync_folder(folder_of(to))
}

pub(crate) fn remove(path: &Path) -> io::Result<()> {
    patiently(|| fs::remove_file(path)).and_then(|()| sync_folder(folder_of(path)))
}

/// Deletes a file that does no harm if it stays, so a failure is only logged.
pub(crate) fn discard(path: &Path) {
    if let Err(error) = remove_if_there(path) {
        log::warn!("cannot remove {}: {error}", path.display());
    }
}

pub(crate) fn remove_if_there(path: &Path) -> io::Result<()> {
    if_there(patiently(|| fs::remove_file(path))).map(drop)
}

/// The names in a folder that are Unicode, as all of ours are.
pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = fs::read_dir(folder).map_err(|error| match error.kind() {
        // Wine reports a file in the folder's place as an invalid name.
        io::ErrorKind::InvalidFilename if folder.is_file() => io::ErrorKind::NotADirectory.into(),
        _ => error,
    })?;
    let names = entries.map(|entry| Ok(entry?.file_name().into_string().ok()));
    names.filter_map(Result::transpose).collect()
}

/// Turns "no such file" into `None`. Every other error stays an error, as the file may exist.
pub(crate) fn if_there<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    use io::ErrorKind::{NotADirectory, NotFound};
    match outcome {
        // std reports an unreachable Windows network share as `NotFound`.
        Err(error) if error.is_transient() => Err(error),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Unlike `Path::try_exists`, this never mistakes an unreachable network share for a missing file.
pub(crate) fn exists(path: &Path) -> io::Result<bool> {
    Ok(if_there(path.metadata())?.is_some())
}

/// Whether both paths lead to one folder. False if either is missing.
pub(crate) fn is_same_folder(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_new_file_has_the_usual_mode_and_an_old_one_keeps_its_own() {
        let folder = tempfile::tempdir().unwrap();
        let (usual, path) = (folder.path().join("usual"), folder.path().join("file"));
        fs::write(&usual, "").unwrap();
        replace(&path, b"one").unwrap();
        assert_eq!(mode(&path), mode(&usual));

        fs::set_permissions(&path, Permissions::from_mode(0o660)).unwrap();
        replace(&path, b"two").unwrap();
        assert_eq!((mode(&path), fs::read(&path).unwrap()), (0o660, b"two".to_vec()));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }

    #[test]
    fn replacing_follows_a_link_and_clears_only_what_a_killed_attempt_left() {
        let folder = tempfile::tempdir().unwrap();
        let [path, link, left, users] = ["file", "link", "file.mersennary.new", "file.new"]
            .map(|name| folder.path().join(name));
        fs::write(&users, "").unwrap();
        std::os::unix::fs::symlink(&path, &link).unwrap();
        for (name, text) in [(&path, "whole"), (&link, "new")] {
            fs::write(&left, "half of a longer text").unwrap();
            replace(name, text.as_bytes()).unwrap();
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
            assert!(!left.exists() && users.exists() && link.is_symlink());
        }
    }
}

#[cfg(all(test, windows))]
mod tests {
    use std::cell::Cell;
    use std::os::windows::fs::OpenOptionsExt;

    use windows_sys::Win32::Foundation::{ERROR_BAD_NETPATH, ERROR_PATH_NOT_FOUND};
    use windows_sys::Win32::Storage::FileSystem::FILE_SHARE_READ;

    use super::*;

    #[test]
    fn a_line_from_the_program_that_held_up_the_rename_is_not_overwritten() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, "old\n").unwrap();
        let writer = File::options().append(true).share_mode(FILE_SHARE_READ).open(&path).unwrap();
        let (writer, has_tried) = (Cell::new(Some(writer)), Cell::new(false));
        let is_unchanged = || {
            if has_tried.replace(true) {
                writer.take().unwrap().write_all(b"late\n").unwrap();
            }
            fs::read(&path).unwrap() == b"old\n"
        };
        assert!(!replace_if(&path, b"new\n", is_unchanged).unwrap());
        assert_eq!(fs::read_to_string(&path).unwrap(), "old\nlate\n");
        assert_eq!(names_in(folder.path()).unwrap(), ["file"]);
    }

    #[test]
    fn a_share_that_is_out_of_reach_is_not_taken_for_a_missing_file() {
        let judge = |code: u32| if_there::<()>(Err(io::Error::from_raw_os_error(code as i32)));
        assert_eq!(judge(ERROR_PATH_NOT_FOUND).unwrap(), None);
        assert_eq!(judge(ERROR_BAD_NETPATH).unwrap_err().kind(), io::ErrorKind::NotFound);
    }
}
