//! Certification: squares a value from the server, and reports the hash of the outcome.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use sha3::{Digest, Sha3_256};

use super::Error;
use super::gerbicz::Purpose;
use super::runner::algorithm::Conclusion;
use super::runner::checked_engine::CheckedEngine;
use super::runner::fault::Interrupt;
use crate::bignum::Modular;
use crate::engine::{Multiplicand, Needs, Register};
use crate::gimps::proof::hex;
use crate::residue::{Residue, byte_form_size};
use crate::store::checkpoint_dir::Extension;
use crate::store::disk_retry::MaybeTransient;

pub(super) struct Cert {
    start: Residue,
    digest: u64,
}

impl Cert {
    pub(super) fn open(path: &Path, exponent: u32) -> Result<Self, Error> {
        let start = read_start(path, exponent).map_err(|cause| match cause.is_transient() {
            true => Error::Folder { path: path.into(), cause },
            false => Error::StartValue { path: path.into(), cause },
        })?;
        let digest =
            *Sha3_256::digest(start.to_byte_form()).first_chunk().expect("it has 32 bytes");
        Ok(Self { start, digest: u64::from_be_bytes(digest) })
    }

    pub(super) fn start_res64(&self) -> u64 {
        self.start.res64()
    }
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

impl Purpose for Cert {
    const NEEDS: Needs = Needs { registers: 4, multiplicands: 3 };
    const EXTENSION: Extension = Extension::Cert;
    const START: Multiplicand = Multiplicand(2);

    /// The load is read back, since a wrong start value would satisfy the Gerbicz check.
    fn load_start(&self, engine: &mut CheckedEngine, target: Register) -> Result<(), Interrupt> {
        engine.load(target, &(&self.start).into())?;
        Ok(engine.raw.prepare(Self::START, target)?)
    }

    fn start_digest(&self) -> Option<u64> {
        Some(self.digest)
    }

    /// PrimeNet takes the digest as a little-endian number.
    fn conclude(&mut self, _: &mut CheckedEngine, end: Modular) -> Result<Conclusion, Interrupt> {
        let hash = hex(Sha3_256::digest(end.to_residue().to_byte_form()).into_iter().rev());
        Ok(Conclusion { is_prime: false, residue: end, shift: 0, cert_hash: Some(hash) })
    }
}
