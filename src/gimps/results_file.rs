//! Appends to a results file so that a retry after a crash never duplicates a result.

use std::io::{self, Read, Seek, SeekFrom};

/// The bytes to append so that the results file has `line` once, whole and on a line of its own. An
/// earlier attempt may have written all or part of it. `size_before` is the file's size before the
/// first attempt.
pub(crate) fn missing_from_results(
    mut results: impl Read + Seek,
    size_before: u64,
    line: &str,
) -> io::Result<Vec<u8>> {
    let size = results.seek(SeekFrom::End(0))?;
    // Reads from one byte before `size_before`, to see whether the old text ended in a newline.
    let start = if size < size_before { 0 } else { size_before.saturating_sub(1) };
    results.seek(SeekFrom::Start(start))?;
    let mut added = Vec::new();
    results.read_to_end(&mut added)?;

    let whole = format!("{line}\n").into_bytes();
    let mut lines = added.split(|&byte| byte == b'\n');
    let unended = lines.next_back().unwrap_or_default();
    if lines.any(|ended| ended.trim_ascii_end().ends_with(line.as_bytes())) {
        return Ok(Vec::new());
    }
    let begins_a_line = start == 0 || unended.len() < added.len();
    Ok(match whole.strip_prefix(unended) {
        Some(rest) if begins_a_line => rest.to_vec(),
        _ => [b"\n", &whole[..]].concat(),
    })
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use super::*;

    #[test]
    fn a_write_torn_at_any_byte_is_completed() {
        let line = r#"{"a":1}"#;
        for (old, expected) in [
            ("", "{\"a\":1}\n"),
            ("{\"a\":1}\n", "{\"a\":1}\n{\"a\":1}\n"),
            ("note", "note\n{\"a\":1}\n"),
            ("{\"b\":{", "{\"b\":{\n{\"a\":1}\n"),
        ] {
            for torn in old.len()..=expected.len() {
                let file = &expected.as_bytes()[..torn];
                let rest = missing_from_results(Cursor::new(file), old.len() as u64, line).unwrap();
                assert_eq!([file, &rest].concat(), expected.as_bytes(), "{old:?} at {torn}");
            }
        }
    }

    #[test]
    fn a_result_is_found_among_later_lines_and_in_a_shortened_file() {
        let missing =
            |file: &str, size| missing_from_results(Cursor::new(file), size, "{}").unwrap();
        assert_eq!(missing("old\n{}\r\nlater\n", 4), b"");
        assert_eq!(missing("{}\n", 400), b"");
        assert_eq!(missing("old\n\0\0\0", 4), b"\n{}\n");
    }
}
