//! Encodings and line endings of text files: UTF-8, UTF-16 after a byte order mark (BOM), CRLF.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use encoding_rs::UTF_8;

use crate::os;

/// The error message for a line with bytes that could not be decoded.
pub(crate) const GARBLED: &str = "it is not UTF-8, or was added in another encoding than the \
    file's, as PowerShell's >> does: save the whole file as UTF-8";

#[derive(Default, PartialEq)]
pub(crate) struct Text {
    /// The file's own bytes, valid or not, except that UTF-16 has become UTF-8.
    pub(super) bytes: Vec<u8>,
    is_utf16: bool,
    /// The size on disk, which for UTF-16 is not the length of `bytes`.
    pub(super) file_size: usize,
}

pub(crate) struct Line {
    /// The line without its line ending. U+FFFD replaces any bytes that could not be decoded.
    pub(crate) text: String,
    /// Where the line and its ending lie in [`Text::bytes`].
    pub(super) span: Range<usize>,
    /// The byte offset of the line in the file on disk. For UTF-16 it differs from `span.start`.
    pub(super) file_offset: usize,
}

impl Text {
    /// Reads a whole file. Fails with [`io::ErrorKind::FileTooLarge`] if it exceeds `limit_mib`.
    pub(crate) fn read(file: impl Read, limit_mib: u64) -> io::Result<Self> {
        let mut bytes = Vec::new();
        let file_size = file.take((limit_mib << 20) + 1).read_to_end(&mut bytes)?;
        if file_size as u64 > limit_mib << 20 {
            let cause = format!("it is larger than the limit of {limit_mib} MiB");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        let (decoded, encoding, _) = UTF_8.decode(&bytes);
        let is_utf16 = encoding != UTF_8;
        let bytes = if is_utf16 { decoded.into_owned().into_bytes() } else { bytes };
        Ok(Self { bytes, is_utf16, file_size })
    }

    /// Lines end in LF, CRLF, CR or the end of the file. A leading byte order mark is skipped.
    pub(crate) fn lines(&self) -> impl Iterator<Item = Line> {
        let mut start = if self.bytes.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
        let mut file_offset = if self.is_utf16 { 2 } else { start };
        std::iter::from_fn(move || {
            let rest = Some(&self.bytes[start..]).filter(|rest| !rest.is_empty())?;
            let length = rest.iter().position(is_line_ending).unwrap_or(rest.len());
            let ending = match rest[length..] {
                [] => 0,
                [b'\r', b'\n', ..] => 2,
                _ => 1,
            };
            let text = String::from_utf8_lossy(&rest[..length]).into_owned();
            let line = Line { text, span: start..start + length + ending, file_offset };
            start = line.span.end;
            file_offset += match self.is_utf16 {
                true => 2 * (line.text.encode_utf16().count() + ending),
                false => line.span.len(),
            };
            Some(line)
        })
    }

    /// False if the last line has no line ending.
    pub(super) fn is_ended(&self) -> bool {
        self.bytes.last().is_none_or(is_line_ending)
    }

    pub(super) fn drop_unended_line(&mut self) {
        if let Some(last) = self.lines().last().filter(|_| !self.is_ended()) {
            self.bytes.truncate(last.span.start);
            self.file_size = last.file_offset;
        }
    }

    /// Maps `part`, a range of ASCII characters in `line.text`, to its range in [`Self::bytes`].
    /// U+FFFD need not be as long as the bytes it replaced, so `part` is found by counting the
    /// ASCII characters before it.
    pub(super) fn span_of(&self, line: &Line, part: Range<usize>) -> Range<usize> {
        let earlier = line.text[..part.start].bytes().filter(u8::is_ascii).count();
        let start = line.span.clone().filter(|&at| self.bytes[at].is_ascii()).nth(earlier);
        start.map(|start| start..start + part.len()).expect("decoding keeps every ASCII byte")
    }

    /// Whether a wrong encoding explains why `line`, which should be ASCII, did not parse. UTF-8
    /// appended to a UTF-16 file decodes without error, but mostly to Chinese characters.
    pub(super) fn garbles(&self, line: &Line) -> bool {
        is_garbled(&line.text) || self.is_utf16 && !line.text.contains('=') && !line.text.is_ascii()
    }
}

pub(super) fn is_line_ending(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Whether `text` has bytes that could not be decoded, or the NULs of UTF-16 read as UTF-8.
pub(crate) fn is_garbled(text: &str) -> bool {
    trim(text).contains(['\0', char::REPLACEMENT_CHARACTER])
}

/// Opens a file, or gives `None` if it does not exist. A pipe or a device is refused, as reading
/// one may never end.
pub(crate) fn open(path: &Path) -> io::Result<Option<File>> {
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => File::open(path).map(Some),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(error) if os::is_disk_unavailable(&error) => Err(error),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Truncates `text` to 40 characters and an ellipsis, for quoting in a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Strips quotes around a whole line, which the `echo` of cmd.exe writes out.
pub(crate) fn unquoted(line: &str) -> &str {
    line.strip_prefix('"').and_then(|line| line.strip_suffix('"')).unwrap_or(line)
}

/// Trims white space, and what web pages, DOS and `cat` leave behind: zero-width spaces, NUL,
/// Ctrl-Z and byte order marks.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || "\0\x1a\u{200b}\u{feff}".contains(c))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::gimps) fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(order).collect()
    }

    #[test]
    fn every_line_ending_ends_one_line_but_its_bytes_in_utf16_do_not() {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let file = utf16("\u{feff}# 上不\r\nЖ\r\n中文\r\n一\r\na\nb\rc\n\nend", order);
            let lines =
                Vec::from_iter(Text::read(&file[..], 1).unwrap().lines().map(|line| line.text));
            assert_eq!(lines, ["# 上不", "Ж", "中文", "一", "a", "b", "c", "", "end"]);
        }
    }
}
