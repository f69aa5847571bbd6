//! A work file: its lines, and the same bytes with lines taken out or added.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io;

use super::Task;
use super::assignment::{self, Aid, Assignment, InvalidLine};
use super::text::{self, Line};

const MAX_FILE_MIB: u64 = 32;

#[derive(Default, PartialEq)]
pub(crate) struct WorkFile {
    bytes: Vec<u8>,
}

/// A line that is neither blank, a comment nor a heading.
pub(crate) struct ParsedLine {
    /// Counted from 1.
    pub(crate) number: usize,
    pub(crate) line: Line,
    pub(crate) assignment: Result<Assignment, InvalidLine>,
}

impl WorkFile {
    pub(crate) fn read(file: &File) -> io::Result<Self> {
        Ok(Self { bytes: text::read(file, MAX_FILE_MIB)? })
    }

    /// Fails for contents that [`Self::read`] would refuse.
    pub(crate) fn check_size(contents: &[u8]) -> io::Result<()> {
        if contents.len() as u64 > MAX_FILE_MIB << 20 {
            let cause = format!("it would grow past the limit of {MAX_FILE_MIB} MiB");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        Ok(())
    }

    pub(crate) fn size(&self) -> usize {
        self.bytes.len()
    }

    /// Leaves out the last line if it has no line ending.
    pub(crate) fn drop_unended_line(&mut self) {
        if let Some(last) = text::lines(&self.bytes).last().filter(|last| !last.is_ended) {
            self.bytes.truncate(last.span.start);
        }
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = ParsedLine> {
        text::lines(&self.bytes).zip(1..).filter_map(|(line, number)| {
            Some(ParsedLine { number, assignment: Assignment::parse(&line.text)?, line })
        })
    }

    pub(crate) fn assignments(&self) -> impl Iterator<Item = Assignment> {
        self.entries().filter_map(|entry| entry.assignment.ok())
    }

    /// The file followed by the lines that it lacks, of those that begin in `more` at or after
    /// byte `start`. `None` if it lacks none.
    pub(crate) fn with(&self, more: &Self, start: usize) -> Option<Vec<u8>> {
        // Hashes keep a huge file in little memory. A new line matches one by chance below 2^-40.
        let hasher = RandomState::new();
        let of_work = |task: &Task, aid: Option<&Aid>| hasher.hash_one((task, aid));
        let mut held = HashSet::new();
        for text in self.portable_lines(0) {
            match Assignment::parse(&text) {
                // AutoPrimeNet may have rewritten a line, and given it an id.
                Some(Ok(line)) => {
                    held.extend([None, line.aid.as_ref()].map(|aid| of_work(&line.task, aid)))
                }
                _ => held.extend([hasher.hash_one(text)]),
            }
        }
        let is_new = |text: &String| match Assignment::parse(text) {
            Some(Ok(line)) => !held.contains(&of_work(&line.task, line.aid.as_ref())),
            _ => !held.contains(&hasher.hash_one(text)) && !text.is_empty(),
        };
        let new: String =
            more.portable_lines(start).filter(is_new).map(|text| text + "\n").collect();
        (!new.is_empty()).then(|| text::followed_by(&self.bytes, &new))
    }

    /// The file without the lines that are done, every other byte as it was. `None` if no line is.
    pub(crate) fn without(&self, is_done: impl Fn(&Assignment) -> bool) -> Option<Vec<u8>> {
        let mut kept = Vec::with_capacity(self.bytes.len());
        let mut start = 0;
        for entry in self.entries().filter(|entry| entry.assignment.as_ref().is_ok_and(&is_done)) {
            kept.extend(&self.bytes[start..entry.line.span.start]);
            start = entry.line.span.end;
        }
        kept.extend(&self.bytes[start..]);
        (start > 0).then_some(kept)
    }

    /// The file with the P-1 that some lines owe marked as done, every other byte as it was. `None`
    /// if there is no such line.
    pub(crate) fn settled(&self, is_done: impl Fn(&Assignment) -> bool) -> Option<Vec<u8>> {
        let (mut changed, mut start) = (Vec::new(), 0);
        for ParsedLine { line, assignment, .. } in self.entries() {
            if assignment.is_ok_and(|line| is_done(&line))
                && let Some((number, done)) = assignment::debt(&line.text)
            {
                changed.extend(&self.bytes[start..line.span.start]);
                changed.extend(line.edited(&self.bytes, number, done));
                start = line.span.end;
            }
        }
        changed.extend(&self.bytes[start..]);
        (start > 0).then_some(changed)
    }

    fn portable_lines(&self, start: usize) -> impl Iterator<Item = String> {
        let lines = text::lines(&self.bytes).filter(move |line| line.span.start >= start);
        lines.map(|line| text::portable(&line.text))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::gimps::text::tests::utf16;

    /// A line with its ending, and the exponent it asks for.
    fn line() -> impl Strategy<Value = (String, Option<u32>)> {
        let forms = ["PRP=1,2,@,-1", " prpdc = N/A , 1,2, @ ,-1,70,0", "Test=@ # é", "PRP=0,@"];
        let work = (select(forms.to_vec()), 2..6u32)
            .prop_map(|(form, p)| (form.replace('@', &p.to_string()), Some(p)));
        let other = prop_oneof![" ", "# [^\r\n]{0,12}", "\\[Worker #1\\]", "Factor=3,70,71"];
        (prop_oneof![work, other.prop_map(|text| (text, None))], select(vec!["\n", "\r\n", "\r"]))
            .prop_map(|((text, exponent), ending)| (text + ending, exponent))
    }

    fn encode(text: &str, encoding: u8) -> Vec<u8> {
        let text = if encoding.is_multiple_of(2) { format!("\u{feff}{text}") } else { text.into() };
        match encoding / 2 {
            0 => text.into_bytes(),
            1 => utf16(&text, u16::to_le_bytes),
            _ => utf16(&text, u16::to_be_bytes),
        }
    }

    #[test]
    fn settling_a_debt_changes_only_its_field() {
        let lines = |saved: &str, done: &str| {
            format!(
                "# é\r\nB1=9,B2=99; prp = 0,1,2,11,−1,0,\u{a0}{saved} ,0,0,“23” # 1,2\nPRP=1,2,13,-1,70,2\n\
                 PRP=1,2,11,-1,1,{saved}\r\"Test=0,11,0,{done}\"\nTest=11,1,{done}"
            )
        };
        let is_done = |line: &Assignment| line.task.exponent == 11;
        for (encoding, saved) in (0..6).zip(["1", "1.30", "2", "5e-1", "+10", ".5"]) {
            let file = WorkFile { bytes: encode(&lines(saved, "0"), encoding) };
            let settled = WorkFile { bytes: file.settled(is_done).unwrap() };
            assert_eq!(settled.bytes, encode(&lines("0", "1"), encoding));
            assert_eq!(settled.settled(is_done), None);
        }
        let windows_1252 = WorkFile { bytes: b"Test=\xa011,70,0 # \xe9".into() };
        assert_eq!(windows_1252.settled(is_done).unwrap(), b"Test=\xa011,70,1 # \xe9");
    }

    proptest! {
        #![proptest_config(crate::seeded(1))]

        #[test]
        fn a_file_reads_alike_however_it_is_saved_and_loses_only_the_lines_done(
            mut lines in prop::collection::vec(line(), 1..12),
            encoding in 0..6u8,
            has_final_newline: bool,
        ) {
            if let (false, Some((last, _))) = (has_final_newline, lines.last_mut()) {
                last.truncate(last.trim_end_matches(['\r', '\n']).len());
            }
            let whole: String = lines.iter().map(|(text, _)| text.as_str()).collect();
            let file = WorkFile { bytes: encode(&whole, encoding) };

            let read = file.entries().filter_map(|e| Some((e.number, e.assignment.ok()?.task.exponent)));
            let written = lines.iter().zip(1..).filter_map(|((_, p), number)| Some((number, (*p)?)));
            prop_assert_eq!(read.collect::<Vec<_>>(), written.collect::<Vec<_>>());

            let kept = lines.iter().filter(|(_, exponent)| *exponent != Some(3));
            let kept: String = kept.map(|(text, _)| text.as_str()).collect();
            let expected = (kept != whole).then(|| encode(&kept, encoding));
            prop_assert_eq!(file.without(|assignment| assignment.task.exponent == 3), expected);
        }

        #[test]
        fn work_is_found_and_removed_after_any_damage(
            damage in "(PRP=|Test=|B1=|N/A|FFT2=|[-0-9,;\"#= \r\n“é])*",
            noise in prop::collection::vec(1..0xfeu8, 0..40),
        ) {
            let before = [&noise, damage.as_bytes(), b"\n"].concat();
            let file = WorkFile { bytes: [&before[..], b"Test=4294967291\n"].concat() };
            prop_assert_eq!(file.without(|line| line.task.exponent == 4_294_967_291), Some(before));
        }
    }
}
