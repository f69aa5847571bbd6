//! A proof's challenges: exponents derived by hashing the proof's own residues, so that whoever
//! makes the proof cannot choose them.

use sha3::{Digest, Sha3_256};

use crate::residue::Residue;

/// The SHA3-256 hashes behind the challenges. The first hashes the test's final residue; each later
/// one hashes the hash before it with the proof's next midpoint residue. The low `bits` bits of
/// each later hash are one challenge.
pub(super) struct Challenges {
    hash: [u8; 32],
    bits: u32,
}

impl Challenges {
    pub(super) fn new(end: &Residue, bits: u32) -> Self {
        Self { hash: Sha3_256::digest(end.to_byte_form()).into(), bits }
    }

    pub(super) fn after(&mut self, middle: &Residue) -> u64 {
        let chained = Sha3_256::new_with_prefix(self.hash).chain_update(middle.to_byte_form());
        self.hash = chained.finalize().into();
        let low = u64::from_le_bytes(*self.hash.first_chunk().expect("it has 32 bytes"));
        low & u64::MAX >> (64 - self.bits)
    }
}
