//! Logging: writes each line with a UTC timestamp to standard error and to `mersennary.log`, which
//! is rotated by size. Progress bars share the terminal with the log. Child processes send their
//! lines to the daemon.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};
use std::time::SystemTime;

use indicatif::MultiProgress;
use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::daemon::ipc::{self, ChildMessage};
use crate::store::access;

pub(super) const FILE_NAME: &str = "mersennary.log";
/// What each line of an entry starts with, except the first.
pub(super) const INDENT: &str = "    ";
const ERROR_LABEL: &str = "error: ";
const WARNING_LABEL: &str = "warning: ";
const ROTATE_AT_BYTES: u64 = 10 << 20;

/// The progress bars, which are drawn on standard error if that is a terminal.
pub(super) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static FILE: OnceLock<PathBuf> = OnceLock::new();

struct Logger;

pub(super) fn start() {
    log::set_logger(&Logger).expect("this is the only logger");
    log::set_max_level(LevelFilter::Info);
}

/// From now on, lines also go to the log file in `folder`.
pub(super) fn add_file(folder: &Path) {
    let path = FILE.get_or_init(|| folder.join(FILE_NAME));
    if let Err(error) = append(path, "", ROTATE_AT_BYTES) {
        log::warn!("cannot write {}: {error}", path.display());
    }
}

/// Clears the progress bars, which return at their next update, and writes `text`. This avoids
/// `MultiProgress::suspend`, which panics once the terminal has closed.
pub(super) fn write_past_bars(mut stream: impl Write, text: &str) -> io::Result<()> {
    let _ = BARS.clear();
    stream.write_all(text.as_bytes())
}

impl Log for Logger {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    /// A closed terminal or a full disk must not stop a test, so failures are ignored.
    fn log(&self, record: &Record) {
        let message = record.args().to_string();
        if ipc::is_attached() {
            return ipc::send(&ChildMessage::Log(record.level(), message));
        }
        let text = format(SystemTime::now(), record.level(), &message);
        if let Some(path) = FILE.get() {
            let _ = append(path, &text, ROTATE_AT_BYTES);
        }
        let _ = write_past_bars(io::stderr(), &text);
    }

    fn flush(&self) {}
}

fn format(time: SystemTime, level: Level, message: &str) -> String {
    let label = match level {
        Level::Error => ERROR_LABEL,
        Level::Warn => WARNING_LABEL,
        Level::Info | Level::Debug | Level::Trace => "",
    };
    format!("{} {label}{}\n", humantime::format_rfc3339_seconds(time), printable(message))
}

/// Whether a line of the log file is the first of an entry.
pub(super) fn begins_entry(line: &str) -> bool {
    line.split_once(' ').is_some_and(|(time, _)| humantime::parse_rfc3339(time).is_ok())
}

pub(super) fn is_warning_or_error(entry: &str) -> bool {
    let message = entry.split_once(' ').unwrap_or_default().1;
    message.starts_with(ERROR_LABEL) || message.starts_with(WARNING_LABEL)
}

/// Indents every line after the first and escapes control characters, so that text from a file name
/// or a work line cannot forge a log entry or send commands to the terminal.
pub(super) fn printable(message: &str) -> String {
    let mut text = String::new();
    for character in message.trim_end().chars() {
        match character {
            '\n' => text.extend(["\n", INDENT]),
            _ if character.is_control() && character != '\t' => {
                text.extend(character.escape_default());
            }
            _ => text.push(character),
        }
    }
    text
}

/// Appends `text` to the log, after rotating the file if it has `rotate_at` bytes or more. The file
/// is reopened for each entry, so that several processes can share and rotate it.
fn append(path: &Path, text: &str, rotate_at: u64) -> io::Result<()> {
    if path.metadata().is_ok_and(|metadata| metadata.len() >= rotate_at) {
        // The error is ignored: on Windows the rename fails while another program has the log open.
        let _ = fs::rename(path, path.with_added_extension("1"));
    }
    // The log file is private, since results and work lines are logged with their assignment ids.
    access::open_private(path, File::options().append(true))?.write_all(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_forge_an_entry_or_steer_the_terminal() {
        assert_eq!(
            format(SystemTime::UNIX_EPOCH, Level::Warn, "Zoë\x1b[2J\r\n1970 error: x\n"),
            "1970-01-01T00:00:00Z warning: Zoë\\u{1b}[2J\\r\n    1970 error: x\n"
        );
    }

    #[test]
    fn a_full_log_replaces_the_one_before_it() {
        let folder = tempfile::tempdir().unwrap();
        for entry in ["a", "b", "c", "d", "e"] {
            append(&folder.path().join("x.log"), entry, 2).unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!([read("x.log.1"), read("x.log")], ["cd", "e"]);
    }
}
