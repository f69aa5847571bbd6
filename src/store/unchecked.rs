//! The state of a test that a stop left no time to check, which the next run checks as it resumes.
//! See docs/checkpoints.md.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::checkpoint::History;
use super::checkpoint_dir::{CheckpointDir, read_if_there};
use super::savefile::{with_digest, without_digest};
use super::{FileError, durable};
use crate::gimps::ErrorCounts;
use crate::residue::{Residue, word_form_size};

const FIRST_LINE: &[u8] = b"MERSENNARY UNCHECKED 1\n";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unchecked {
    pub(crate) iteration: u32,
    /// The residues that `form` names, in its order.
    pub(crate) residues: Vec<Arc<Residue>>,
    pub(crate) form: UncheckedForm,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum UncheckedForm {
    /// x(k) and the Gerbicz product. `start` is as in a checkpoint.
    Gerbicz { block: u32, start: Option<u64> },
    /// x, the Gerbicz product, and the last checked x. `sum` is the S of `work/pm1/stage1.rs`.
    Stage1 { sum: Vec<u32> },
    /// The product, and x^(root^2) if there is a `root`: the giant step of `work/pm1/stage2.rs`.
    Stage2 {
        root: Option<u64>,
        /// The primes that are left, as in a checkpoint. In the file they follow the residues.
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

/// Reads the unchecked state. `None` if there is none, or if its file is damaged and so removed.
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
