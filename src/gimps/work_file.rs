//! A work file (`worktodo.txt`): parses its lines, and gives its contents with lines removed,
//! edited or added. Every other byte stays as it was, except that a UTF-16 file becomes UTF-8.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read};
use std::ops::Range;

use super::Task;
use super::assignment::{self, Aid, Assignment, InvalidLine};
use super::text::{self, Line, Text};

const MAX_FILE_MIB: u64 = 32;

#[derive(Default, PartialEq)]
pub(crate) struct WorkFile(Text);

/// A work file's line that is not blank, a comment or a heading such as `[Worker #1]`.
pub(crate) struct ParsedLine {
    /// The line number, counted from 1.
    pub(crate) number: usize,
    pub(crate) line: Line,
    pub(crate) assignment: Result<Assignment, InvalidLine>,
}

impl ParsedLine {
    pub(crate) fn is_garbled(&self) -> bool {
        self.assignment == Err(InvalidLine::Garbled)
    }

    /// The line's exponent. For a line that does not parse it is a guess: the n of the fields
    /// k,b,n,c, or else the first number above 2, since a line that is cut short has k = 1, b = 2.
    pub(crate) fn exponent(&self) -> Option<u32> {
        if let Ok(assignment) = &self.assignment {
            return Some(assignment.task.exponent);
        }
        let fields = assignment::without_comment(&self.line.text).rsplit('=').next()?.split(',');
        let fields = Vec::from_iter(fields.map(text::trim));
        match fields.windows(4).find(|fields| fields[3] == "-1") {
            Some(number) => number[2].parse().ok(),
            None => fields.iter().flat_map(|field| field.parse()).find(|&number| number > 2),
        }
    }
}

impl WorkFile {
    pub(crate) fn read(file: impl Read) -> io::Result<Self> {
        Text::read(file, MAX_FILE_MIB).map(Self)
    }

    /// Fails if `contents` is so large that [`Self::read`] would refuse it once written.
    pub(crate) fn check_size(contents: &[u8]) -> io::Result<()> {
        if contents.len() as u64 > MAX_FILE_MIB << 20 {
            let cause = format!("it would grow past the limit of {MAX_FILE_MIB} MiB");
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
        }
        Ok(())
    }

    /// The file's size on disk in bytes, less any line that [`Self::drop_unended_line`] left out.
    pub(crate) fn size(&self) -> usize {
        self.0.file_size
    }

    pub(crate) fn is_ended(&self) -> bool {
        self.0.is_ended()
    }

    /// Leaves out the last line if it has no line ending.
    pub(crate) fn drop_unended_line(&mut self) {
        self.0.drop_unended_line();
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = ParsedLine> {
        self.0.lines().zip(1..).filter_map(|(line, number)| {
            let assignment = match Assignment::parse(&line.text)? {
                Err(_) if self.0.garbles(&line) => Err(InvalidLine::Garbled),
                parsed => parsed,
            };
            Some(ParsedLine { number, line, assignment })
        })
    }

    pub(crate) fn assignments(&self) -> impl Iterator<Item = Assignment> {
        self.entries().filter_map(|entry| entry.assignment.ok())
    }

    /// The lines that hold only a comment or a heading, or are blank.
    pub(crate) fn comments(&self) -> impl Iterator<Item = String> {
        self.0.lines().map(|line| line.text).filter(|text| Assignment::parse(text).is_none())
    }

    /// This file's contents, followed by each line of `more` that this file lacks. Lines before
    /// byte `start` of `more` are ignored. `None` if there is no line to add.
    pub(crate) fn with(&self, more: &Self, start: usize) -> Option<Vec<u8>> {
        // `held` has hashes, not lines, to save memory. A collision has a chance below 2^-40.
        let hasher = RandomState::new();
        let of_work = |task: &Task, aid: Option<&Aid>| hasher.hash_one((task, aid));
        let mut held = HashSet::new();
        for text in self.texts_from(0) {
            match Assignment::parse(&text) {
                // This may be a line of `more` to which AutoPrimeNet has since added an assignment
                // id, so the same task without an id counts as present too.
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
        let new: String = more.texts_from(start).filter(is_new).map(|text| text + "\n").collect();
        let ending = if self.0.is_ended() { "" } else { "\n" };
        (!new.is_empty()).then(|| [&self.0.bytes[..], ending.as_bytes(), new.as_bytes()].concat())
    }

    /// The file's contents without the lines that `is_done` selects. `None` if it selects none.
    pub(crate) fn without(&self, is_done: impl Fn(&Assignment) -> bool) -> Option<Vec<u8>> {
        self.without_entries(|entry| entry.assignment.as_ref().is_ok_and(&is_done))
    }

    /// Like [`Self::without`], for lines that need not parse.
    pub(crate) fn without_entries(
        &self,
        is_chosen: impl Fn(&ParsedLine) -> bool,
    ) -> Option<Vec<u8>> {
        self.edited(is_chosen, |line| Some((line.span, "")))
    }

    /// The file's contents, with the lines that `is_chosen` selects moved to the place of the first
    /// entry. `None` if that changes nothing.
    pub(crate) fn with_entries_first(
        &self,
        is_chosen: impl Fn(&ParsedLine) -> bool,
    ) -> Option<Vec<u8>> {
        let (old, top) = (&self.0.bytes, self.entries().next()?.line.span.start);
        self.entries().skip_while(&is_chosen).find(&is_chosen)?;
        let chosen = self.entries().filter(&is_chosen).map(|entry| &old[entry.line.span]);
        let mut moved = chosen.collect::<Vec<_>>().concat();
        // A last line may have no ending, and then takes that of the line which was first.
        if !moved.last().is_some_and(text::is_line_ending) {
            let first = &old[self.entries().next()?.line.span];
            moved.extend(first.iter().copied().filter(text::is_line_ending));
        }
        let rest = self.without_entries(is_chosen)?;
        Some([&rest[..top], &moved, &rest[top..]].concat())
    }

    /// The file's contents, with each line that `is_done` selects edited to say that no P-1 is owed
    /// before its test. `None` if no selected line owes P-1.
    pub(crate) fn settled(&self, is_done: impl Fn(&Assignment) -> bool) -> Option<Vec<u8>> {
        let is_chosen = |entry: &ParsedLine| entry.assignment.as_ref().is_ok_and(&is_done);
        self.edited(is_chosen, |line| {
            let (number, done) = assignment::owed_field(&line.text)?;
            Some((self.0.span_of(&line, number), done))
        })
    }

    /// The file's contents after `edit`, which for each chosen line may give a span of the file's
    /// bytes and the text to replace that span. `None` if nothing was replaced.
    fn edited(
        &self,
        is_chosen: impl Fn(&ParsedLine) -> bool,
        edit: impl Fn(Line) -> Option<(Range<usize>, &'static str)>,
    ) -> Option<Vec<u8>> {
        let (old, mut new, mut copied) = (&self.0.bytes[..], Vec::new(), 0);
        for (span, text) in self.entries().filter(is_chosen).filter_map(|entry| edit(entry.line)) {
            new.extend(old[copied..span.start].iter().chain(text.as_bytes()));
            copied = span.end;
        }
        (copied > 0).then(|| [&new, &old[copied..]].concat())
    }

    /// The trimmed lines that begin at or after byte `start` of the file.
    fn texts_from(&self, start: usize) -> impl Iterator<Item = String> {
        let lines = self.0.lines().filter(move |line| line.file_offset >= start);
        lines.map(|line| text::trim(&line.text).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::gimps::text::tests::utf16;

    /// Generates a line with its line ending, and the line's exponent if it is valid work.
    fn line() -> impl Strategy<Value = (String, Option<u32>)> {
        let forms = ["PRP=1,2,@,-1", " prpdc = N/A , 1,2, @ ,-1,70,0", "Test=@ # é", "PRP=0,@"];
        let work = (select(forms.to_vec()), 2..6u32)
            .prop_map(|(form, p)| (form.replace('@', &p.to_string()), Some(p)));
        let other = prop_oneof![" ", "# [^\r\n]{0,12}", "\\[Worker #1\\]", "Factor=3,70,71"];
        (prop_oneof![work, other.prop_map(|text| (text, None))], select(vec!["\n", "\r\n", "\r"]))
            .prop_map(|((text, exponent), ending)| (text + ending, exponent))
    }

    fn file(bytes: &[u8]) -> WorkFile {
        WorkFile::read(bytes).unwrap()
    }

    /// A work file that holds `text` in one of four encodings, and the bytes that a rewrite of that
    /// file should produce.
    fn encode(text: &str, encoding: u8) -> (WorkFile, Vec<u8>) {
        let marked = format!("\u{feff}{text}");
        match encoding % 4 {
            0 => (file(text.as_bytes()), text.into()),
            1 => (file(marked.as_bytes()), marked.into()),
            2 => (file(&utf16(&marked, u16::to_le_bytes)), text.into()),
            _ => (file(&utf16(&marked, u16::to_be_bytes)), text.into()),
        }
    }

    #[test]
    fn lines_are_added_whole_after_any_ending() {
        let wide = utf16("\u{feff}Test=11\r\nTest=13", u16::to_le_bytes);
        for size in 0..=wide.len() {
            let added = file(&wide[..size]).with(&file("上 note\nPRP=7".as_bytes()), 0).unwrap();
            let texts = Vec::from_iter(file(&added).texts_from(0));
            assert!(texts.ends_with(&["上 note", "PRP=7"].map(String::from)), "{size}");
        }
        assert_eq!(file(&wide[..wide.len() - 1]).assignments().count(), 1);
    }

    #[test]
    fn a_growing_file_is_followed_by_its_own_offsets() {
        for encoding in 0..4 {
            let (mut before, _) = encode("# é上😀\r\nTest=11\nTest=12", encoding);
            before.drop_unended_line();
            let (after, _) = encode("# é上😀\r\nTest=11\nTest=127\n", encoding);
            assert_eq!(WorkFile::default().with(&after, before.size()).unwrap(), b"Test=127\n");
        }
    }

    #[test]
    fn a_line_in_another_encoding_than_its_file_is_refused_for_that() {
        let wide = |text| utf16(text, u16::to_le_bytes);
        for bytes in [
            [b"Test=11\n", &wide("Test=13\r\n")[..]].concat(),
            [&wide("\u{feff}Test=11\r\n")[..], b"Test=13\n"].concat(),
            b"Test=11 # Zo\xeb\nTest=\xa013\n".into(),
        ] {
            let causes = Vec::from_iter(file(&bytes).entries().map(|line| line.assignment.err()));
            assert_eq!(causes, [None, Some(InvalidLine::Garbled)]);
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
            let settled = encode(&lines(saved, "0"), encoding).0.settled(is_done).unwrap();
            assert_eq!(settled, encode(&lines("0", "1"), encoding).1);
            assert_eq!(file(&settled).settled(is_done), None);
        }
        let windows_1252 = file(b"Test=FFT2=\xe9,11,70,0 # \xe9");
        assert_eq!(windows_1252.settled(is_done).unwrap(), b"Test=FFT2=\xe9,11,70,1 # \xe9");
    }

    #[test]
    fn a_line_moves_to_the_top_with_its_own_bytes_and_gains_an_ending() {
        let is_on_23 = |line: &ParsedLine| line.exponent() == Some(23);
        let text = "\u{feff}# é\r\nTest=11\r\n PRP=23 # é\n\nTest=13\rTest=23";
        let moved = file(text.as_bytes()).with_entries_first(is_on_23).unwrap();
        let expected = "\u{feff}# é\r\n PRP=23 # é\nTest=23\r\nTest=11\r\n\nTest=13\r";
        assert_eq!(str::from_utf8(&moved), Ok(expected));
        assert_eq!(file(&moved).with_entries_first(is_on_23), None);
    }

    #[test]
    fn a_line_that_does_not_parse_still_has_an_exponent() {
        let lines =
            "Factor=N/A,1277,70,71 # a=5\nECM2=0,1,2,1277,-1,50000\nPRP=1,2,1277\n1277\nhello";
        let exponents = Vec::from_iter(file(lines.as_bytes()).entries().map(|it| it.exponent()));
        assert_eq!(exponents, [Some(1277), Some(1277), Some(1277), Some(1277), None]);
    }

    proptest! {
        #![proptest_config(crate::seeded(1))]

        #[test]
        fn a_file_reads_alike_however_it_is_saved_and_loses_only_the_lines_done(
            mut lines in prop::collection::vec(line(), 1..12),
            encoding in 0..4u8,
            has_final_newline: bool,
        ) {
            if let (false, Some((last, _))) = (has_final_newline, lines.last_mut()) {
                last.truncate(last.trim_end_matches(['\r', '\n']).len());
            }
            let whole: String = lines.iter().map(|(text, _)| text.as_str()).collect();
            let (file, _) = encode(&whole, encoding);

            let read = file.entries().filter_map(|e| Some((e.number, e.assignment.ok()?.task.exponent)));
            let written = lines.iter().zip(1..).filter_map(|((_, p), number)| Some((number, (*p)?)));
            prop_assert_eq!(read.collect::<Vec<_>>(), written.collect::<Vec<_>>());

            let kept = lines.iter().filter(|(_, exponent)| *exponent != Some(3));
            let kept: String = kept.map(|(text, _)| text.as_str()).collect();
            let expected = (kept != whole).then(|| encode(&kept, encoding).1);
            prop_assert_eq!(file.without(|assignment| assignment.task.exponent == 3), expected);
        }

        #[test]
        fn work_is_found_and_removed_after_any_damage(
            damage in "(PRP=|Test=|B1=|N/A|FFT2=|[-0-9,;\"#= \r\n“é])*",
            noise in prop::collection::vec(1..0xfeu8, 0..40),
        ) {
            let before = [&noise, damage.as_bytes(), b"\n"].concat();
            let file = file(&[&before[..], b"Test=4294967291\n"].concat());
            prop_assert_eq!(file.without(|line| line.task.exponent == 4_294_967_291), Some(before));
        }
    }
}
