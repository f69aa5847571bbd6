//! Formats results for PrimeNet, the GIMPS server: one JSON object a line, with res64, the error
//! code and a timestamp.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha3::{Digest, Sha3_256};

use super::proof::{HASH_BITS, hex};
use super::{Aid, ErrorCounts, Task};
use crate::residue::Residue;

/// The PrimeNet user and computer credited with a result. AutoPrimeNet fills in a missing name.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
pub(crate) struct Identity {
    pub(crate) user: Option<String>,
    pub(crate) computer: Option<String>,
}

/// What a finished task reports. P-1 also uses this type for one finished stage: `finding` is then
/// that stage's last residue.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TaskResult<F = Finding> {
    pub(crate) finding: F,
    pub(crate) errors: ErrorCounts,
    /// The transform (FFT) length in words when the task ended. `None` if the engine used none.
    pub(crate) length: Option<u32>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Finding {
    /// `is_prime` says that M, divided by any known factors, is a probable prime.
    Prp { is_prime: bool, residue: Residue, residue_type: u32, proof: Option<PublishedProof> },
    /// `residue` is the Lucas-Lehmer test's final value S(p - 2), unshifted. The test itself ended
    /// with that value times 2^`shift`.
    Ll { residue: Residue, shift: u32 },
    /// `residue` is the certification's start value, squared `squarings` times.
    Cert { residue: Residue, squarings: u32 },
    /// The bounds that were reached, and the new factors in decimal, smallest first.
    Pm1 { b1: u32, b2: Option<u32>, factors: Vec<String> },
}

/// Describes a finished proof file in `proof/`, the folder from which AutoPrimeNet uploads.
/// `Receipt` in `work/proof/publish.rs` stores this struct on disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PublishedProof {
    pub(crate) power: u32,
    /// The digest of the whole file, in lower-case hex.
    pub(crate) md5: String,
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
        let worktype = task.id().work_type.names().primenet;
        let timestamp = humantime::format_rfc3339_seconds(time).to_string();
        // AutoPrimeNet skips a result that names no program it knows, so we add the name "prpll".
        let program = json!({"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION"), "compat": "prpll"});
        json_line([
            json!({"status": status, "exponent": task.exponent, "worktype": worktype}),
            details,
            json!({"error-code": self.errors.error_code(), "fft-length": self.length}),
            json!({"program": program, "user": identity.user, "computer": identity.computer}),
            json!({"aid": aid, "timestamp": timestamp.trim_end_matches('Z').replace('T', " ")}),
        ])
    }

    /// The result's `status` code, and the JSON fields that depend on the work type.
    fn details(&self, known_factors: &[String]) -> (Option<&'static str>, Value) {
        let primality = Some(if self.is_prime() { "P" } else { "C" });
        match &self.finding {
            Finding::Prp { residue, residue_type, proof, .. } => {
                let proof = proof.as_ref().map(|PublishedProof { power, md5 }| json!({"version": 2, "power": power, "hashsize": HASH_BITS, "md5": md5}));
                let details = json!({
                    "res64": low_bits(residue, 64),
                    "res2048": low_bits(residue, 2048),
                    "residue-type": residue_type,
                    "known-factors": known_factors,
                    // `gerbicz` counts errors of every kind, as in a savefile's header, because
                    // PrimeNet's `errors` object has no other key.
                    "errors": {"gerbicz": self.errors.total()},
                    "proof": proof,
                });
                (primality, details)
            }
            Finding::Ll { residue, shift } => {
                (primality, json!({"res64": low_bits(residue, 64), "shift-count": shift}))
            }
            Finding::Cert { residue, squarings } => {
                let hash = cert_hash(residue);
                (None, json!({"sha3-hash": hash, "squarings": squarings, "shift-count": 0}))
            }
            Finding::Pm1 { b1, b2, factors } => (
                Some(if factors.is_empty() { "NF" } else { "F" }),
                json!({"b1": b1, "b2": b2, "factors": factors, "known-factors": known_factors}),
            ),
        }
    }
}

/// Merges `objects` in order into one line of JSON, omitting fields that are null or an empty list.
pub(crate) fn json_line<const N: usize>(objects: [Value; N]) -> String {
    let fields = objects.iter().filter_map(Value::as_object).flat_map(Map::clone);
    let given = fields.filter(|(_, value)| !value.is_null() && *value != json!([]));
    Value::Object(given.collect()).to_string()
}

fn low_bits(residue: &Residue, count: usize) -> String {
    let limb = |index| residue.limbs().get(index).unwrap_or(&0);
    (0..count / 64).rev().map(|index| format!("{:016x}", limb(index))).collect()
}

/// A certification's `sha3-hash`. The bytes are reversed, as PrimeNet reads them as little-endian.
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
        let (is_prime, proof) = (false, None);
        let finding = Finding::Prp { is_prime, residue: residue.clone(), residue_type: 1, proof };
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
