//! Certification (CERT), the check of someone else's proof: repeatedly squares a start value from
//! the PrimeNet server, and reports the hash of the final residue.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sha3::{Digest, Sha3_256};

use super::gerbicz::{Chain, Start};
use super::runner::{self, CheckedEngine, Result, RunContext};
use super::{Error, Interim, Outcome};
use crate::bignum::Modular;
use crate::gimps::Finding;
use crate::residue::{Residue, byte_form_size};
use crate::store::FileError;
use crate::store::disk_retry::MaybeTransient;

pub(super) fn run(context: RunContext, squarings: u32) -> Result<Outcome, Error> {
    let RunContext { task, task_lock, goal, .. } = context;
    let path = task.id().start_value(task_lock.work_folder());
    let start = read_start(&path, task.exponent).map_err(|cause| match cause.is_transient() {
        true => FileError { path, cause }.into(),
        false => Error::StartValue { path, cause },
    })?;
    if goal == 0 {
        return Ok(Outcome::Reached(Interim { iteration: 0, res64: start.res64() }));
    }
    let digest = *Sha3_256::digest(start.to_byte_form()).first_chunk().expect("it has 32 bytes");
    let start = Start::Given(start, u64::from_be_bytes(digest));
    let conclude = &mut |_: &mut CheckedEngine, end: Modular| {
        Ok(Finding::Cert { residue: end.to_residue(), squarings })
    };
    Ok(runner::run(&mut Chain::new(start, task.exponent, goal, conclude), context)?.0)
}

fn read_start(path: &Path, exponent: u32) -> io::Result<Residue> {
    let (mut file, expected) = (File::open(path)?, byte_form_size(exponent));
    let size = file.metadata()?.len();
    if size != expected as u64 {
        return Err(io::Error::other(format!("it has {size} bytes, and should have {expected}")));
    }
    let mut bytes = vec![0; expected];
    file.read_exact(&mut bytes)?;
    let start = Residue::from_byte_form(exponent, &bytes).filter(|start| !start.is_zero());
    start.ok_or_else(|| io::Error::other("its value is zero or out of range"))
}
