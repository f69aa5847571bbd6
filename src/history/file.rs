//! Appends to `history.jsonl`, and reads it together with the results files.

use std::collections::HashSet;
use std::fs::File;
use std::io::ErrorKind::PermissionDenied;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use super::entry::Entry;
use super::usage::Usage;
use crate::gimps::text::{self, Text};
use crate::store::disk_retry::MaybeTransient;
use crate::store::{FileError, TaskLock, access, durable};

const FILE_NAME: &str = "history.jsonl";
/// Room for about two million entries.
const MAX_FILE_MIB: u64 = 1024;
/// How long a transient error is retried. There is a limit, since a full disk may have room again
/// only once the task's folder is tidied.
const RETRY_FOR: Duration = Duration::from_secs(10);

/// The step of a result's delivery that adds it to the history. The step comes after the result is
/// in its file and its line is gone, so a disk that refuses it delays only the tidying.
pub(crate) struct Recording {
    /// Whether a killed process or a failed attempt may have added the entry already.
    may_be_there: bool,
    first_attempt: Option<Instant>,
    is_over: bool,
}

impl Recording {
    pub(crate) fn new(may_be_there: bool) -> Self {
        Self { may_be_there, first_attempt: None, is_over: false }
    }

    /// Adds the locked task's `result` to the history, and deletes the task's `.mersennary.usage`.
    /// Returns false if the disk has refused for now, and the call must be repeated. An entry that
    /// cannot be added goes to the log instead.
    pub(crate) fn advance(&mut self, task_lock: &TaskLock, result: &str) -> bool {
        let Some(mut entry) = Entry::of_result(result).filter(|_| !self.is_over) else {
            return true;
        };
        let (path, usage_path) = (task_lock.work_folder().join(FILE_NAME), task_lock.usage_path());
        let has_time = self.first_attempt.get_or_insert_with(Instant::now).elapsed() < RETRY_FOR;
        let is_worth_retrying = |error: &io::Error| {
            has_time && error.is_transient() && error.kind() != PermissionDenied
        };
        entry.usage = match Usage::load(&usage_path) {
            Err(error) if is_worth_retrying(&error) => return false,
            usage => usage.ok().flatten().unwrap_or_default(),
        };
        let line = serde_json::to_string(&entry).expect("it is plain data");
        let old = match std::mem::replace(&mut self.may_be_there, true) {
            true => entries_in(&path, parse),
            false => Ok(Vec::new()),
        };
        let is_there = old.map(|old| old.iter().any(|other| other.key() == entry.key()));
        match is_there.and_then(|is_there| if is_there { Ok(()) } else { append(&path, &line) }) {
            Ok(()) => {}
            Err(error) if is_worth_retrying(&error) => return false,
            Err(error) => {
                let (task_id, path) = (task_lock.task_id(), path.display());
                log::warn!("{task_id}: cannot add this to {path} ({error}): {line}");
            }
        }
        durable::discard(&usage_path);
        self.is_over = true;
        true
    }
}

/// The folder's finished work, oldest first: each entry of the history, and each other result in
/// its results files. A results file that cannot be read is left out, with a warning.
pub(crate) fn read(folder: &Path) -> Result<Vec<Entry>, FileError> {
    let mut names = durable::names_in(folder).map_err(FileError::at(folder))?;
    names.retain(|name| name.starts_with("results") && name.ends_with(".txt"));
    names.sort();
    // The results are read first. A result that is delivered meanwhile is then either missing from
    // both reads, or has its entry.
    let mut results = Vec::new();
    for path in names.iter().map(|name| folder.join(name)) {
        match entries_in(&path, Entry::of_result) {
            Ok(found) => results.extend(found),
            Err(error) => log::warn!("leaving out {}: {error}", path.display()),
        }
    }
    let path = folder.join(FILE_NAME);
    let mut entries = entries_in(&path, parse).map_err(FileError::at(&path))?;
    // One result may be in several files, as when AutoPrimeNet copies it to `results_sent.txt`.
    let mut keys: HashSet<_> = entries.iter().map(Entry::key).collect();
    entries.extend(results.into_iter().filter(|result| keys.insert(result.key())));
    entries.sort_by_key(|entry| entry.finished);
    Ok(entries)
}

fn parse(line: &str) -> Option<Entry> {
    serde_json::from_str(line).ok()
}

/// The lines of a file that `parse` accepts. Other lines, such as a torn one, are passed over.
fn entries_in(path: &Path, parse: fn(&str) -> Option<Entry>) -> io::Result<Vec<Entry>> {
    let Some(file) = text::open(path)? else { return Ok(Vec::new()) };
    let contents = Text::read(file, MAX_FILE_MIB)?;
    Ok(contents.lines().filter_map(|line| parse(text::trim(&line.text))).collect())
}

/// Appends `line` on a line of its own, in the file's encoding. Workers take no lock for this: the
/// line goes out in one write, which the system puts at the end of the file.
fn append(path: &Path, line: &str) -> io::Result<()> {
    let (mut first, mut last) = ([0; 2], [0; 2]);
    let mut is_ended = true;
    let encode = |text: &str, byte_order_mark: [u8; 2]| match byte_order_mark {
        [0xff, 0xfe] => text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
        [0xfe, 0xff] => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.as_bytes().to_vec(),
    };
    if let Some(mut file) = text::open(path)?
        && file.read(&mut first)? > 0
    {
        let newline = encode("\n", first);
        file.seek(SeekFrom::End(-(newline.len() as i64)))?;
        file.read_exact(&mut last[..newline.len()])?;
        is_ended = last.starts_with(&newline);
    }
    let mut file = access::open(path, File::options().append(true))?;
    file.write_all(&encode(&format!("{}{line}\n", if is_ended { "" } else { "\n" }), first))?;
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_files_of_format_1_read_and_write_back_byte_for_byte() {
        let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/history-1");
        let stored = |name| fs::read_to_string(fixtures.join(name)).unwrap();
        let line = |entry: &Entry| serde_json::to_string(entry).unwrap() + "\n";
        assert_eq!(String::from_iter(read(&fixtures).unwrap().iter().map(line)), stored(FILE_NAME));
        let usage = Usage::load(&fixtures.join(".mersennary.usage")).unwrap().unwrap();
        assert_eq!(serde_json::to_string(&usage).unwrap() + "\n", stored(".mersennary.usage"));
    }

    #[test]
    fn an_entry_is_added_whole_however_the_file_ends_or_was_saved() {
        let line = |exponent| format!(r#"{{"exponent":{exponent},"work":"LL"}}"#);
        let utf16 = |order: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{}\r\n#", line(11)).encode_utf16().flat_map(order).collect()
        };
        let torn = (0..line(13).len()).map(|end| format!("{}\n{}", line(11), &line(13)[..end]));
        let saved = [line(11), format!("\u{feff}{}\r\n\0\0", line(11))];
        let files = torn.chain(saved).map(String::into_bytes);
        for contents in files.chain([u16::to_le_bytes, u16::to_be_bytes].map(utf16)) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join(FILE_NAME);
            fs::write(&path, &contents).unwrap();
            append(&path, &line(17)).unwrap();
            let exponents = Vec::from_iter(read(folder.path()).unwrap().iter().map(|e| e.exponent));
            assert_eq!(exponents, [11, 17], "{contents:?}");
        }
    }
}
