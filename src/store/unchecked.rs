//! The file for a test's state when a shutdown leaves no time for the error check. The next run
//! checks the state as it resumes. See docs/checkpoints.md.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::checkpoint::History;
use super::checkpoint_dir::{CheckpointDir, read_if_there};
use super::savefile::{with_digest, without_digest};
use super::task_folder::Header;
use super::{FileError, durable};
use crate::gimps::ErrorCounts;
use crate::residue::{Residue, word_form_size};

const FIRST_LINE: &[u8] = b"MERSENNARY UNCHECKED 1\n";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unchecked {
    pub(crate) iteration: u32,
    /// The residues that the comment on `form`'s variant lists, in that order.
    pub(crate) residues: Vec<Arc<Residue>>,
    pub(crate) form: UncheckedForm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UncheckedForm {
    /// PRP or CERT. The residues are the test's current value and the Gerbicz product. `start` is
    /// `None` for PRP, and for CERT a digest of the start value.
    Gerbicz { block: u32, start: Option<u64> },
    /// P-1's stage 1. The residues are the current value, the Gerbicz product, and the last value
    /// that passed a check. `sum` is the number S that the check in `work/pm1/stage1.rs` needs.
    Stage1 { sum: Vec<u32> },
    /// P-1's stage 2. The residues are the product so far and x^(root^2), where x is stage 1's
    /// result and `root` is the kD of `work/pm1/stage2.rs`. `root` is `None` until the first such
    /// power is computed.
    Stage2 {
        root: Option<u64>,
        /// A bitmap of the primes still to do, as in [`super::Form::Stage2`]. The file has it after
        /// the residues, and not in the JSON header.
        #[serde(skip)]
        pending: Vec<u8>,
    },
}

#[derive(Serialize, Deserialize)]
struct UncheckedHeader {
    exponent: u32,
    iteration: u32,
    seconds: f64,
    errors: ErrorCounts,
    outgrown_length: Option<u32>,
    form: UncheckedForm,
}

/// Reads the unchecked state. Returns `None` if there is no file, or if the file is corrupt, in
/// which case it is deleted.
pub(crate) fn read(checkpoints: &CheckpointDir) -> Result<Option<(Unchecked, History)>, FileError> {
    let path = checkpoints.unchecked_path();
    let Some(bytes) = read_if_there(&path)? else { return Ok(None) };
    let Some(contents) = without_digest(&bytes) else {
        log::warn!("removing {}: it does not match its SHA-256", path.display());
        durable::discard(&path);
        return Ok(None);
    };
    let cause = io::Error::other("a later mersennary wrote it: upgrade, or move the file away");
    decode(contents).map(Some).ok_or(FileError { path, cause })
}

pub(super) fn write(
    dir: &CheckpointDir,
    state: &Unchecked,
    history: History,
) -> Result<(), FileError> {
    let History { elapsed, errors, outgrown_length } = history;
    let header = UncheckedHeader {
        exponent: state.residues[0].exponent(),
        iteration: state.iteration,
        seconds: elapsed.as_secs_f64(),
        errors,
        outgrown_length,
        form: state.form.clone(),
    };
    let json = serde_json::to_vec(&header).expect("numbers are valid JSON");
    let mut bytes = [FIRST_LINE, &json, b"\n"].concat();
    state.residues.iter().for_each(|residue| bytes.append(&mut residue.to_word_form()));
    if let UncheckedForm::Stage2 { pending, .. } = &state.form {
        bytes.extend(pending);
    }
    let path = dir.unchecked_path();
    durable::replace(&path, &with_digest(bytes)).map_err(FileError::at(&path))
}

/// Reads the file's second line, and checks nothing else.
pub(super) fn peek(line: &[u8]) -> Option<Header> {
    let UncheckedHeader { iteration, seconds, .. } = serde_json::from_slice(line).ok()?;
    Some(Header { iteration, elapsed: Duration::try_from_secs_f64(seconds).ok()?, block: None })
}

fn decode(contents: &[u8]) -> Option<(Unchecked, History)> {
    let mut lines = contents.strip_prefix(FIRST_LINE)?.splitn(2, |&byte| byte == b'\n');
    let UncheckedHeader { exponent, iteration, seconds, errors, outgrown_length, mut form } =
        serde_json::from_slice(lines.next()?).ok()?;
    let count = if matches!(form, UncheckedForm::Stage1 { .. }) { 3 } else { 2 };
    let size = word_form_size(exponent);
    let (words, rest) = lines.next()?.split_at_checked(count * size)?;
    if let UncheckedForm::Stage2 { pending, .. } = &mut form {
        *pending = rest.to_vec();
    }
    let residue = |words| Residue::from_word_form(exponent, words).map(Arc::new);
    let residues = words.chunks(size).map(residue).collect::<Option<_>>()?;
    let state = Unchecked { iteration, residues, form };
    let elapsed = Duration::try_from_secs_f64(seconds).ok()?;
    Some((state, History { elapsed, errors, outgrown_length }))
}
