//! Results as PrimeNet takes them: one JSON object a line.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use sha3::{Digest, Sha3_256};

use super::proof::{HASH_BITS, hex};
use super::{Aid, ErrorCounts, Task};
use crate::residue::Residue;

/// Who is credited. AutoPrimeNet fills in what is missing.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
pub(crate) struct Identity {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) computer: Option<String>,
}

/// What a finished task reports.
#[derive(Debug, PartialEq)]
pub(crate) struct TaskResult {
    pub(crate) finding: Finding,
    pub(crate) errors: ErrorCounts,
    /// The transform length in words at the end, if there was a transform.
    pub(crate) length: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Finding {
    /// `is_prime` says that M, or its cofactor, is a probable prime.
    Prp { is_prime: bool, residue: Residue, residue_type: u32, proof: Option<PublishedProof> },
    /// S(p - 2) without its shift, and the shift at that iteration.
    Ll { residue: Residue, shift: u32 },
    /// The start value after its squarings.
    Cert { residue: Residue, squarings: u32 },
    /// The bounds that were reached, and the new factors in decimal, smallest first.
    Pm1 { b1: u32, b2: Option<u32>, factors: Vec<String> },
}

/// A proof that was renamed into `proof/`. A proof's receipt stores this form.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PublishedProof {
    pub(crate) power: u32,
    /// The digest of the whole file, in lower-case hex.
    pub(crate) md5: String,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct ResultLine<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<&'static str>,
    exponent: u32,
    worktype: &'static str,
    #[serde(flatten)]
    details: Details<'a>,
    error_code: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fft_length: Option<u32>,
    program: ProgramInfo,
    #[serde(flatten)]
    identity: &'a Identity,
    #[serde(skip_serializing_if = "Option::is_none")]
    aid: Option<&'a Aid>,
    timestamp: String,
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
    Ll {
        res64: String,
        shift_count: u32,
    },
    Cert {
        sha3_hash: String,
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

#[derive(Serialize)]
struct ProofFile<'a> {
    version: u32,
    power: u32,
    hashsize: u32,
    md5: &'a str,
}

impl TaskResult {
    pub(crate) fn is_prime(&self) -> bool {
        match &self.finding {
            Finding::Prp { is_prime, .. } => *is_prime,
            Finding::Ll { residue, .. } => residue.is_zero(),
            Finding::Cert { .. } | Finding::Pm1 { .. } => false,
        }
    }

    pub(crate) fn new_factors(&self) -> &[String] {
        if let Finding::Pm1 { factors, .. } = &self.finding { factors } else { &[] }
    }

    /// The JSON for a results file, without a line ending.
    pub(crate) fn line(
        &self,
        task: &Task,
        identity: &Identity,
        aid: Option<&Aid>,
        time: SystemTime,
    ) -> String {
        let (status, details) = self.details(task.known_factors());
        let timestamp = humantime::format_rfc3339_seconds(time).to_string();
        let line = ResultLine {
            status,
            exponent: task.exponent,
            worktype: task.id().work_type.names().primenet,
            details,
            error_code: self.errors.error_code(),
            fft_length: self.length,
            program: ProgramInfo {
                name: env!("CARGO_PKG_NAME"),
                version: env!("CARGO_PKG_VERSION"),
                compat: "prpll",
            },
            identity,
            aid,
            timestamp: timestamp.trim_end_matches('Z').replace('T', " "),
        };
        serde_json::to_string(&line).expect("a result has only text keys")
    }

    /// The status, and the fields that depend on the work type.
    fn details<'a>(&'a self, known_factors: &'a [String]) -> (Option<&'static str>, Details<'a>) {
        let primality = Some(if self.is_prime() { "P" } else { "C" });
        match self.finding {
            Finding::Prp { ref residue, residue_type, ref proof, .. } => {
                let proof = proof.as_ref().map(|proof| ProofFile {
                    version: 2,
                    power: proof.power,
                    hashsize: HASH_BITS,
                    md5: &proof.md5,
                });
                let (res64, res2048) = (low_bits(residue, 64), low_bits(residue, 2048));
                let errors = PrpErrors { gerbicz: self.errors.total() };
                (
                    primality,
                    Details::Prp { res64, res2048, residue_type, known_factors, errors, proof },
                )
            }
            Finding::Ll { ref residue, shift } => {
                (primality, Details::Ll { res64: low_bits(residue, 64), shift_count: shift })
            }
            Finding::Cert { ref residue, squarings } => {
                (None, Details::Cert { sha3_hash: cert_hash(residue), squarings, shift_count: 0 })
            }
            Finding::Pm1 { b1, b2, ref factors } => {
                let status = if factors.is_empty() { "NF" } else { "F" };
                (Some(status), Details::Pm1 { b1, b2, factors, known_factors })
            }
        }
    }
}

fn low_bits(residue: &Residue, count: usize) -> String {
    let limb = |index| residue.limbs().get(index).unwrap_or(&0);
    (0..count / 64).rev().map(|index| format!("{:016x}", limb(index))).collect()
}

/// PrimeNet takes the digest as a little-endian number.
fn cert_hash(residue: &Residue) -> String {
    hex(Sha3_256::digest(residue.to_byte_form()).into_iter().rev())
}

#[cfg(test)]
mod tests {

    use std::time::Duration;

    use super::*;
    use crate::gimps::Work;

    #[test]
    fn a_result_has_primenets_fields_and_keeps_text_as_text() {
        let residue = Residue::from_limbs(127, vec![0xab, 0xcd]).unwrap();
        let errors = ErrorCounts { gerbicz: 20, roundoff: 2, zeroed: 3, ..ErrorCounts::default() };
        let task = |work| Task { exponent: 127, work };
        let finding = Finding::Prp {
            is_prime: false,
            residue: residue.clone(),
            residue_type: 1,
            proof: None,
        };
        let prp = TaskResult { finding, errors, length: None };
        let identity = Identity { user: Some("Zoë \"Z\"\n".into()), computer: None };
        let aid = Aid::new(&"a".repeat(32));
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(86_399);
        let program = concat!(
            r#""program":{"name":"mersennary","version":""#,
            env!("CARGO_PKG_VERSION"),
            r#"","compat":"prpll"}"#
        );
        assert_eq!(
            prp.line(&task(Work::prp(vec![], 0)), &identity, aid.as_ref(), time),
            format!(
                r#"{{"status":"C","exponent":127,"worktype":"PRP-3","res64":"00000000000000ab","res2048":"{:0>512}","residue-type":1,"errors":{{"gerbicz":25}},"error-code":"00f04200",{program},"user":"Zoë \"Z\"\n","aid":"{}","timestamp":"1970-01-01 23:59:59"}}"#,
                "cd00000000000000ab",
                "A".repeat(32),
            )
        );

        let errors = ErrorCounts { jacobi: 1, device: 2, repeated: 1, ..ErrorCounts::default() };
        let ll =
            TaskResult { finding: Finding::Ll { residue, shift: 5 }, errors, length: Some(256) };
        assert_eq!(
            ll.line(&task(Work::Ll), &Identity::default(), None, time),
            format!(
                r#"{{"status":"C","exponent":127,"worktype":"LL","res64":"00000000000000ab","shift-count":5,"error-code":"00020010","fft-length":256,{program},"timestamp":"1970-01-01 23:59:59"}}"#
            )
        );
    }
}
