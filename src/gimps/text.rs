//! Text files as editors and shells save them.
//!
//! The encoding is decided line by line, because appending mixes them: PowerShell's `>>` adds
//! UTF-16 to any file, and AutoPrimeNet adds UTF-8 to any file.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

/// What Windows-1252 has at 0x80 to 0x9f, where it differs from Latin-1.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

pub(crate) struct Line {
    /// Where the line and its ending lie in the file. A byte order mark is not part of it.
    pub(crate) span: Range<usize>,
    pub(crate) text: String,
    encoding: Encoding,
    pub(super) is_ended: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Encoding {
    /// UTF-8, or failing that Windows-1252.
    Bytes,
    Utf16Le,
    Utf16Be,
}

impl Line {
    /// Its bytes in `file`, with other text for a part of its own.
    pub(super) fn edited(&self, file: &[u8], part: Range<usize>, text: &str) -> Vec<u8> {
        let (bytes, encoding) = (&file[self.span.clone()], self.encoding);
        // Only ASCII is edited, and that is one unit for each character in every encoding.
        let place = |end: usize| {
            let earlier = self.text[..end].bytes().filter(u8::is_ascii).count();
            let mut ascii = encoding.units(bytes).enumerate().filter(|&(_, unit)| unit < 0x80);
            ascii.nth(earlier).map_or(bytes.len(), |(index, _)| index * encoding.unit_size())
        };
        let start = place(part.start);
        let end = start + part.len() * encoding.unit_size();
        [&bytes[..start], &encoding.encode(text), &bytes[end..]].concat()
    }
}

/// Opens a file that need not exist. A pipe or a device is refused, as reading it may never end.
pub(crate) fn open(path: &Path) -> io::Result<Option<File>> {
    match path.metadata() {
        Ok(metadata) if metadata.is_file() => File::open(path).map(Some),
        Ok(_) => Err(io::Error::other("it is not a regular file")),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// Fails with [`io::ErrorKind::FileTooLarge`] past the limit.
pub(crate) fn read(file: &File, limit_mib: u64) -> io::Result<Vec<u8>> {
    let limit = limit_mib << 20;
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        let cause = format!("it is larger than the limit of {limit_mib} MiB");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(bytes)
}

/// Lines end in LF, CRLF, CR or the end of the file.
pub(crate) fn lines(bytes: &[u8]) -> impl Iterator<Item = Line> {
    let mut encoding = Encoding::Bytes;
    let mut start = 0;
    std::iter::from_fn(move || {
        while let Some((marked, size)) = byte_order_mark(&bytes[start..]) {
            encoding = marked;
            start += size;
        }
        let rest = bytes.get(start..).filter(|rest| !rest.is_empty())?;
        encoding = encoding.of_next_line(rest);
        let (text_size, line_size) = encoding.measure_line(rest);
        let span = start..start + line_size;
        start = span.end;
        let text = encoding.decode(&rest[..text_size]);
        Some(Line { span, text, encoding, is_ended: text_size < line_size })
    })
}

/// The file with `more` lines after it, encoded as its last line is. Each must be [`portable`], and
/// end in LF.
pub(super) fn followed_by(bytes: &[u8], more: &str) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let encoding = loop {
        match lines(&bytes).last().filter(|line| line.span.end == bytes.len()) {
            None if bytes.is_empty() => break Encoding::Bytes,
            None => bytes.push(b'\n'),
            Some(line) if line.is_ended => break line.encoding,
            // A torn write has left half a unit.
            Some(line) if line.span.len() % line.encoding.unit_size() != 0 => bytes.push(0),
            Some(line) => bytes.extend(line.encoding.encode("\n")),
        }
    };
    [bytes, encoding.encode(more)].concat()
}

/// A line with the same meaning that cannot be mistaken for another encoding, whichever it is in.
pub(super) fn portable(line: &str) -> String {
    let line = trim(line).replace('\0', " ");
    if line.starts_with(|first: char| !first.is_ascii_graphic()) {
        format!(" {line}")
    } else {
        line
    }
}

/// The start of a text that may be too long for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(40) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Also trims what web pages and DOS leave behind: zero-width spaces, NUL and Ctrl-Z.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\x1a' | '\u{200b}'))
}

fn byte_order_mark(bytes: &[u8]) -> Option<(Encoding, usize)> {
    match bytes {
        [0xef, 0xbb, 0xbf, ..] => Some((Encoding::Bytes, 3)),
        [0xff, 0xfe, ..] => Some((Encoding::Utf16Le, 2)),
        [0xfe, 0xff, ..] => Some((Encoding::Utf16Be, 2)),
        _ => None,
    }
}

impl Encoding {
    /// The encoding of the first line of `bytes`, where the line before had this one.
    fn of_next_line(self, bytes: &[u8]) -> Self {
        let by_end = Self::by_line_end(bytes);
        // The start of a line of Chinese can look like ASCII.
        let is_still_utf16 = self != Self::Bytes && by_end == Some(self);
        if is_still_utf16 { self } else { Self::by_ascii_start(bytes).or(by_end).unwrap_or(self) }
    }

    fn by_ascii_start(line: &[u8]) -> Option<Self> {
        let is_text = |byte: u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
        match *line {
            [first, 0, ..] if is_text(first) => Some(Self::Utf16Le),
            [0, second, ..] if is_text(second) => Some(Self::Utf16Be),
            [first, second, ..] if is_text(first) && is_text(second) => Some(Self::Bytes),
            _ => None,
        }
    }

    fn by_line_end(line: &[u8]) -> Option<Self> {
        let end = line.iter().position(|byte| matches!(byte, b'\r' | b'\n'))?;
        match end % 2 {
            0 if line.get(end + 1) == Some(&0) => Some(Self::Utf16Le),
            1 if line[end - 1] == 0 => Some(Self::Utf16Be),
            _ => (!line[..end].contains(&0)).then_some(Self::Bytes),
        }
    }

    fn unit_size(self) -> usize {
        if self == Self::Bytes { 1 } else { 2 }
    }

    fn units(self, bytes: &[u8]) -> impl Iterator<Item = u16> {
        bytes.chunks_exact(self.unit_size()).map(move |unit| match self {
            Self::Bytes => unit[0].into(),
            Self::Utf16Le => u16::from_le_bytes([unit[0], unit[1]]),
            Self::Utf16Be => u16::from_be_bytes([unit[0], unit[1]]),
        })
    }

    /// The size in bytes of the first line, without and with its ending.
    fn measure_line(self, bytes: &[u8]) -> (usize, usize) {
        const CR: u16 = b'\r' as u16;
        const LF: u16 = b'\n' as u16;
        let Some(length) = self.units(bytes).position(|unit| unit == CR || unit == LF) else {
            return (bytes.len(), bytes.len());
        };
        let text_size = length * self.unit_size();
        let is_crlf = self.units(&bytes[text_size..]).take(2).eq([CR, LF]);
        (text_size, text_size + self.unit_size() * if is_crlf { 2 } else { 1 })
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Bytes => text.into(),
            Self::Utf16Le => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    fn decode(self, bytes: &[u8]) -> String {
        if self != Self::Bytes {
            // Dropping half a unit could shorten a number into another.
            let padded = [bytes, &[0]].concat();
            return String::from_utf16_lossy(&self.units(&padded).collect::<Vec<_>>());
        }
        let from_windows_1252 = |&byte: &u8| {
            let special = byte.checked_sub(0x80).and_then(|n| WINDOWS_1252.chars().nth(n.into()));
            special.unwrap_or(byte.into())
        };
        str::from_utf8(bytes)
            .map_or_else(|_| bytes.iter().map(from_windows_1252).collect(), str::to_owned)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::gimps) fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(order).collect()
    }

    fn texts(bytes: &[u8]) -> Vec<String> {
        lines(bytes).map(|line| line.text).collect()
    }

    #[test]
    fn every_line_ending_ends_one_line() {
        assert_eq!(texts(b"a\nb\r\nc\rd\n\ne"), ["a", "b", "c", "d", "", "e"]);
    }

    #[test]
    fn bytes_that_are_not_utf8_are_windows_1252() {
        assert_eq!(texts(b"# \x80 Zo\xeb \x9f\n# Zo\xc3\xab"), ["# € Zoë Ÿ", "# Zoë"]);
    }

    #[test]
    fn utf16_may_hold_the_bytes_of_a_line_ending() {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let file = utf16("\u{feff}# 上不\r\nЖ\r\n中文\r\n一\r\nend", order);
            assert_eq!(texts(&file), ["# 上不", "Ж", "中文", "一", "end"]);
        }
    }

    #[test]
    fn lines_are_added_whole_after_any_ending() {
        let more = ["上 note", "a\0b", "PRP=7"].map(|line| portable(line) + "\n").concat();
        let wide = utf16("\u{feff}Test=11\r\nTest=13", u16::to_le_bytes);
        for size in 0..=wide.len() {
            let added = texts(&followed_by(&wide[..size], &more));
            assert!(added.ends_with(&[" 上 note", "a b", "PRP=7"].map(String::from)), "{size}");
        }
        assert_eq!(texts(&wide[..wide.len() - 1]), ["Test=11", "Test=13"]);
    }

    #[test]
    fn appended_lines_keep_their_own_encoding() {
        let wide = |text| utf16(text, u16::to_le_bytes);
        let file = [&wide("\u{feff}one\r\n")[..], b"two\n", &wide("three\r\n"), b"four"].concat();
        assert_eq!(texts(&file), ["one", "two", "three", "four"]);
        let file = [&wide("à un\r\n")[..], "été\ntwo\n".as_bytes()].concat();
        assert_eq!(texts(&file), ["à un", "été", "two"]);
        assert_eq!(texts(b"\xff\xfeone\n"), ["one"]);
    }
}
