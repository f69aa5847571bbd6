//! Results as PrimeNet takes them: one JSON object a line.

use std::io::{self, Read, Seek, SeekFrom};
use std::time::SystemTime;

use serde::Serialize;

use super::{Aid, Work};
use crate::residue::Residue;
use crate::store::checkpoint::ErrorCounts;

/// Who is credited. AutoPrimeNet fills in what is missing.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
pub(crate) struct Identity {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) computer: Option<String>,
}

/// What a finished test found.
pub(crate) struct Finding<'a> {
    pub(crate) work: &'a Work,
    pub(crate) is_prime: bool,
    pub(crate) residue: &'a Residue,
    pub(crate) shift: u32,
    pub(crate) errors: ErrorCounts,
    pub(crate) length: Option<u32>,
    pub(crate) proof: Option<ProofFile<'a>>,
    pub(crate) cert_hash: Option<&'a str>,
}

/// What an attempt at P-1 found.
pub(crate) struct FactoringResult<'a> {
    pub(crate) exponent: u32,
    pub(crate) b1: u32,
    /// Only if stage 2 ran.
    pub(crate) b2: Option<u32>,
    pub(crate) factors: &'a [String],
    pub(crate) known_factors: &'a [String],
    pub(crate) errors: ErrorCounts,
    pub(crate) length: Option<u32>,
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct ProofFile<'a> {
    version: u32,
    power: u32,
    hashsize: u32,
    md5: &'a str,
}

impl<'a> ProofFile<'a> {
    pub(crate) fn new(power: u32, md5: &'a str) -> Self {
        Self { version: 2, power, hashsize: 64, md5 }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct ResultLine<'a> {
    #[serde(flatten)]
    outcome: ResultFields<'a>,
    program: ProgramInfo,
    #[serde(flatten)]
    identity: &'a Identity,
    #[serde(skip_serializing_if = "Option::is_none")]
    aid: Option<&'a Aid>,
    timestamp: String,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct ResultFields<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'static str>,
    exponent: u32,
    worktype: &'static str,
    #[serde(flatten)]
    details: Details<'a>,
    error_code: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fft_length: Option<u32>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "kebab-case")]
enum Details<'a> {
    Prp {
        res64: String,
        res2048: String,
        residue_type: u32,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        known_factors: &'a [String],
        errors: PrpErrors,
        #[serde(skip_serializing_if = "Option::is_none")]
        proof: Option<ProofFile<'a>>,
    },
    LucasLehmer {
        res64: String,
        shift_count: u32,
    },
    Cert {
        sha3_hash: &'a str,
        squarings: u32,
        shift_count: u32,
    },
    Pm1 {
        b1: u32,
        #[serde(skip_serializing_if = "Option::is_none")]
        b2: Option<u32>,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        factors: &'a [String],
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        known_factors: &'a [String],
    },
}

#[derive(Serialize)]
struct PrpErrors {
    /// Errors of every kind, as in a savefile's header: the format has no other count.
    gerbicz: u32,
}

#[derive(Serialize)]
struct ProgramInfo {
    name: &'static str,
    version: &'static str,
    /// Whose result format this is. AutoPrimeNet passes over a line that names no program it knows.
    compat: &'static str,
}

impl Finding<'_> {
    /// The result, without a line ending.
    pub(crate) fn line(&self, identity: &Identity, aid: Option<&Aid>, time: SystemTime) -> String {
        let (res64, shift_count) = (self.low_bits(64), self.shift);
        let status = Some(if self.is_prime { "P" } else { "C" });
        let (status, worktype, details) = match *self.work {
            Work::Prp { ref factors, residue_type } => {
                let details = Details::Prp {
                    res64,
                    res2048: self.low_bits(2048),
                    residue_type,
                    known_factors: &factors.0,
                    errors: PrpErrors { gerbicz: self.errors.total() },
                    proof: self.proof,
                };
                (status, "PRP-3", details)
            }
            Work::LucasLehmer => (status, "LL", Details::LucasLehmer { res64, shift_count }),
            Work::Cert { squarings } => {
                let sha3_hash = self.cert_hash.expect("a certification ends with a hash");
                (None, "Cert", Details::Cert { sha3_hash, squarings, shift_count })
            }
            Work::Pm1 { .. } => unreachable!("P-1 ends in factors, and in no residue"),
        };
        let (exponent, error_code) = (self.residue.exponent(), error_code(self.errors));
        ResultFields { status, exponent, worktype, details, error_code, fft_length: self.length }
            .line(identity, aid, time)
    }

    fn low_bits(&self, count: usize) -> String {
        let limb = |index| self.residue.limbs().get(index).unwrap_or(&0);
        (0..count / 64).rev().map(|index| format!("{:016x}", limb(index))).collect()
    }
}

impl FactoringResult<'_> {
    /// The result, without a line ending.
    pub(crate) fn line(&self, identity: &Identity, aid: Option<&Aid>, time: SystemTime) -> String {
        let Self { exponent, b1, b2, factors, known_factors, errors, length } = *self;
        let outcome = ResultFields {
            status: Some(if factors.is_empty() { "NF" } else { "F" }),
            exponent,
            worktype: "P-1",
            details: Details::Pm1 { b1, b2, factors, known_factors },
            error_code: error_code(errors),
            fft_length: length,
        };
        outcome.line(identity, aid, time)
    }
}

impl ResultFields<'_> {
    fn line(self, identity: &Identity, aid: Option<&Aid>, time: SystemTime) -> String {
        let timestamp = humantime::format_rfc3339_seconds(time).to_string();
        let record = ResultLine {
            outcome: self,
            program: ProgramInfo {
                name: env!("CARGO_PKG_NAME"),
                version: env!("CARGO_PKG_VERSION"),
                compat: "prpll",
            },
            identity,
            aid,
            timestamp: timestamp.trim_end_matches('Z').replace('T', " "),
        };
        serde_json::to_string(&record).expect("a record has only text keys")
    }
}

/// Prime95's word of saturating counts. A checkpoint may count repeats of other errors than
/// round-off, which the word has no place for.
fn error_code(errors: ErrorCounts) -> String {
    let field = |count: u32, first_bit: u32, bits: u32| count.min((1 << bits) - 1) << first_bit;
    let word = field(errors.jacobi, 4, 4)
        | field(errors.roundoff, 8, 6)
        | field(errors.zeroed, 14, 1)
        | field(errors.device, 16, 4)
        | field(errors.gerbicz, 20, 4)
        | field(errors.repeated.min(errors.roundoff), 24, 6);
    format!("{word:08x}")
}

/// What to append so that `line` stands once, whole and on its own, in a results file that was
/// `size_before` bytes long before the first attempt to add it.
pub(crate) fn missing_from_results(
    mut results: impl Read + Seek,
    size_before: u64,
    line: &str,
) -> io::Result<Vec<u8>> {
    let size = results.seek(SeekFrom::End(0))?;
    // One byte more shows whether the old text ended its last line.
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
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_result_has_primenets_fields_and_keeps_text_as_text() {
        let residue = Residue::from_limbs(127, vec![0xab, 0xcd]).unwrap();
        let errors = ErrorCounts { gerbicz: 20, roundoff: 2, zeroed: 3, ..ErrorCounts::default() };
        let prp = Finding {
            work: &Work::prp(vec![], 0),
            is_prime: false,
            residue: &residue,
            shift: 0,
            errors,
            length: None,
            proof: None,
            cert_hash: None,
        };
        let identity = Identity { user: Some("Zoë \"Z\"\n".into()), computer: None };
        let aid = Aid::new(&"a".repeat(32));
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(86_399);
        let program = concat!(
            r#""program":{"name":"mersennary","version":""#,
            env!("CARGO_PKG_VERSION"),
            r#"","compat":"prpll"}"#
        );
        assert_eq!(
            prp.line(&identity, aid.as_ref(), time),
            format!(
                r#"{{"status":"C","exponent":127,"worktype":"PRP-3","res64":"00000000000000ab","res2048":"{:0>512}","residue-type":1,"errors":{{"gerbicz":25}},"error-code":"00f04200",{program},"user":"Zoë \"Z\"\n","aid":"{}","timestamp":"1970-01-01 23:59:59"}}"#,
                "cd00000000000000ab",
                "A".repeat(32),
            )
        );

        let errors = ErrorCounts { jacobi: 1, device: 2, repeated: 1, ..ErrorCounts::default() };
        let ll = Finding { work: &Work::LucasLehmer, shift: 5, errors, length: Some(256), ..prp };
        assert_eq!(
            ll.line(&Identity::default(), None, time),
            format!(
                r#"{{"status":"C","exponent":127,"worktype":"LL","res64":"00000000000000ab","shift-count":5,"error-code":"00020010","fft-length":256,{program},"timestamp":"1970-01-01 23:59:59"}}"#
            )
        );
    }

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
