//! Reads and writes PRP proof files, version 2, as PRPLL and Prime95 write them, and lists the
//! iterations whose residues a proof needs. See docs/proofs.md.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use md5::{Digest, Md5};

use crate::residue::{MAX_EXPONENT, Residue, byte_form_size};

/// A proof shows that the PRP test's final residue is BASE^(2^p) mod M.
pub(crate) const BASE: u64 = 3;
/// The bits in each challenge (a hash used as an exponent) of the proofs that we write.
pub(crate) const HASH_BITS: u32 = 64;
/// The highest `--proof-power`. A proof of power P is checked in p / 2^P squarings.
pub(crate) const MAX_PROOF_POWER: u32 = 12;

const FIRST_LINE: &str = "PRP PROOF\n";
const MAX_HEADER_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Proof {
    pub(crate) exponent: u32,
    /// The known factors of M as the header lists them. Nothing here checks that they divide M.
    pub(crate) factors: Vec<String>,
    pub(crate) hash_bits: u32,
    /// There is one part unless the header says `POWER=<power>x<parts>`. All have the same power.
    pub(crate) parts: Vec<Part>,
}

/// The proof of one range of consecutive squarings. `end` is the residue after the last squaring.
/// `middles` has a midpoint residue for each time that the proof halves the range.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Part {
    pub(crate) end: Residue,
    pub(crate) middles: Vec<Residue>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ProofError {
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The file is not a proof, or not of a kind that we can check.
    #[error("{0}")]
    Header(String),
    /// The residues after the header have the wrong total size, or one has an impossible value.
    #[error("{0}")]
    Body(String),
}

impl Proof {
    pub(crate) fn read(path: &Path) -> Result<Self, ProofError> {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(ProofError::Header("it is not a regular file".into()));
        }
        Self::decode(BufReader::new(File::open(path)?), metadata.len())
    }

    /// Allocates nothing large until the header is within limits and matches the file's `size`.
    fn decode(mut file: impl BufRead, size: u64) -> Result<Self, ProofError> {
        let mut start = file.by_ref().take(MAX_HEADER_BYTES);
        let (proof, power, parts) = Self::read_header(&mut start)?;
        let exponent = proof.exponent;
        let (each, count) = (byte_form_size(exponent), parts * (power + 1));
        let expected = MAX_HEADER_BYTES - start.limit() + u64::from(count) * each as u64;
        if size != expected {
            let fault = if size < expected { "cut short" } else { "too long" };
            return Err(ProofError::Body(format!(
                "it is {fault}: it has {size} bytes, and its header calls for {expected}"
            )));
        }
        let (mut bytes, mut number) = (vec![0; each], 0);
        let mut next = || {
            file.read_exact(&mut bytes)?;
            number += 1;
            let fault = |what| ProofError::Body(format!("residue {number} of {count} {what}"));
            match Residue::from_byte_form(exponent, &bytes) {
                None => Err(fault("has more bits than the exponent")),
                // No true residue is zero, and a zero would let a false proof pass.
                Some(residue) if residue.is_zero() => Err(fault("is zero")),
                Some(residue) => Ok(residue),
            }
        };
        let part = |_| {
            let end = next()?;
            Ok(Part { end, middles: (0..power).map(|_| next()).collect::<Result<_, _>>()? })
        };
        Ok(Self { parts: (0..parts).map(part).collect::<Result<_, ProofError>>()?, ..proof })
    }

    /// Returns a proof whose `parts` is still empty, the proof's power, and the number of parts.
    fn read_header(file: &mut impl BufRead) -> Result<(Self, u32, u32), ProofError> {
        if line(file)? != FIRST_LINE {
            return Err(ProofError::Header("its first line is not PRP PROOF".into()));
        }
        number("version", value(&line(file)?, "VERSION")?, 2..=2)?;
        let hash_bits = number("hash size", value(&line(file)?, "HASHSIZE")?, 32..=64)?;
        let powers = line(file)?;
        let powers = value(&powers, "POWER")?;
        let (power, parts) = powers.split_once('x').unwrap_or((powers, "1"));
        let power = number("power", power, 1..=15)?;
        let parts = number("power multiplier", parts, 1..=4)?;

        let mut last = line(file)?;
        if let Ok(base) = value(&last, "BASE") {
            number("base", base, 3..=3)?;
            last = line(file)?;
        }
        let name = value(&last, "NUMBER")?;
        let Some(mut pieces) = name.strip_prefix('M').map(|rest| rest.split('/')) else {
            return Err(ProofError::Header(format!("{name:.40} is not a Mersenne number")));
        };
        let exponent = number("exponent", pieces.next().unwrap_or_default(), 3..=MAX_EXPONENT)?;
        let factors = pieces.map(String::from).collect();
        Ok((Self { exponent, factors, hash_bits, parts: Vec::new() }, power, parts))
    }

    pub(crate) fn power(&self) -> u32 {
        self.parts[0].middles.len() as u32
    }

    /// The value that the proof claims for BASE^(2^p).
    pub(crate) fn end(&self) -> &Residue {
        &self.parts.last().expect("a proof has a part").end
    }

    /// The bytes of the proof file, in pieces: first the header, then each residue.
    pub(crate) fn encode(&self) -> impl Iterator<Item = Vec<u8>> {
        let (Self { exponent, hash_bits, .. }, power) = (self, self.power());
        let times = if self.parts.len() > 1 { format!("x{}", self.parts.len()) } else { "".into() };
        let factors: String = self.factors.iter().map(|factor| format!("/{factor}")).collect();
        let header = format!(
            "{FIRST_LINE}VERSION=2\nHASHSIZE={hash_bits}\nPOWER={power}{times}\nNUMBER=M{exponent}{factors}\n"
        );
        let residues =
            self.parts.iter().flat_map(|part| [&part.end].into_iter().chain(&part.middles));
        [header.into_bytes()].into_iter().chain(residues.map(Residue::to_byte_form))
    }

    /// The digest of the file that `encode` gives.
    pub(crate) fn md5(&self) -> String {
        hex(self.encode().fold(Md5::new(), Digest::chain_update).finalize())
    }
}

/// How many squarings are left to prove once a proof has halved their range `halvings` times.
pub(crate) fn span(squarings: u32, halvings: u32) -> u32 {
    squarings.div_ceil(1 << halvings)
}

/// The iterations whose residues are combined, in this order, into `middles[level]` of a [`Part`].
/// With s(k) = `span(exponent, k)`, they are s(level + 1) plus the sum of each subset of s(1), ...,
/// s(level).
pub(crate) fn leaves(exponent: u32, level: u32) -> Vec<u32> {
    (1..=level).rev().fold(vec![span(exponent, level + 1)], |left, halvings| {
        let right = left.iter().map(|leaf| leaf + span(exponent, halvings));
        left.iter().copied().chain(right).collect()
    })
}

/// The iterations whose residues a proof needs, other than the test's final residue. A proof of a
/// lower power needs a subset of these.
pub(crate) fn points(exponent: u32, power: u32) -> BTreeSet<u32> {
    (0..power).flat_map(|level| leaves(exponent, level)).collect()
}

pub(crate) fn md5_of_file(path: &Path) -> io::Result<String> {
    let (mut file, mut md5, mut chunk) = (File::open(path)?, Md5::new(), Vec::new());
    while file.by_ref().take(1 << 20).read_to_end(&mut chunk)? > 0 {
        md5.update(&chunk);
        chunk.clear();
    }
    Ok(hex(md5.finalize()))
}

pub(crate) fn hex(bytes: impl IntoIterator<Item = u8>) -> String {
    bytes.into_iter().map(|byte| format!("{byte:02x}")).collect()
}

fn line(file: &mut impl BufRead) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.read_until(b'\n', &mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn value<'a>(line: &'a str, key: &str) -> Result<&'a str, ProofError> {
    let value = || line.strip_prefix(key)?.strip_prefix('=')?.strip_suffix('\n');
    value().ok_or_else(|| ProofError::Header(format!("its header lacks a whole {key} line")))
}

fn number(name: &str, text: &str, allowed: RangeInclusive<u32>) -> Result<u32, ProofError> {
    text.parse().ok().filter(|number| allowed.contains(number)).ok_or_else(|| {
        let (text, (low, high)) = (format!("{text:.40}"), allowed.into_inner());
        let allowed = if low == high { low.to_string() } else { format!("{low} to {high}") };
        ProofError::Header(format!("its {name} is {text:?}, and only {allowed} can be checked"))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decode(bytes: &[u8]) -> Result<Proof, ProofError> {
        Proof::decode(bytes, bytes.len() as u64)
    }

    fn encode(proof: &Proof) -> Vec<u8> {
        proof.encode().flatten().collect()
    }

    fn any_proof() -> impl Strategy<Value = Proof> {
        let factors = prop::collection::vec(any::<u128>().prop_map(|n| n.to_string()), 0..3);
        (60..300u32, factors, 32..=64u32, 1..=15u64, 1..=4u64).prop_map(
            |(exponent, factors, hash_bits, power, parts)| {
                let residue = |part, index| Residue::random(exponent, 16 * part + index);
                let part = |part| Part {
                    end: residue(part, 0),
                    middles: (1..=power).map(|index| residue(part, index)).collect(),
                };
                Proof { exponent, factors, hash_bits, parts: (0..parts).map(part).collect() }
            },
        )
    }

    proptest! {
        #![proptest_config(crate::seeded(3))]

        #[test]
        fn what_is_written_reads_back(proof in any_proof()) {
            prop_assert_eq!(decode(&encode(&proof)).unwrap(), proof);
        }

        #[test]
        fn no_cut_passes(proof in any_proof(), at: prop::sample::Index) {
            let bytes = encode(&proof);
            prop_assert!(decode(&bytes[..at.index(bytes.len())]).is_err());
        }

        #[test]
        fn no_flipped_bit_reads_as_the_same_proof(proof in any_proof(), at: prop::sample::Index) {
            let mut bytes = encode(&proof);
            let bit = at.index(8 * bytes.len());
            bytes[bit / 8] ^= 1 << (bit % 8);
            prop_assert_ne!(decode(&bytes).ok(), Some(proof));
        }
    }

    #[test]
    fn the_points_are_the_sums_of_the_spans() {
        assert_eq!(Vec::from_iter(points(1277, 3)), [160, 320, 480, 639, 799, 959, 1119]);
        assert_eq!(leaves(1277, 2), [160, 480, 799, 1119]);
        assert_eq!(points(136_279_841, 12).len(), 4095);
    }

    #[test]
    fn each_fault_is_named() {
        let good = "PRP PROOF\nVERSION=2\nHASHSIZE=64\nPOWER=1\nNUMBER=M5\n\x09\x02";
        assert_eq!(decode(good.as_bytes()).unwrap().end().res64(), 9);
        let endless = format!("M5{}", "/7".repeat(40_000));
        for (from, to, fault) in [
            ("PRP PROOF", "OWL", "first line is not PRP PROOF"),
            ("VERSION=2", "VERSION=1", "version is \"1\", and only 2 can"),
            ("HASHSIZE=64\n", "", "lacks a whole HASHSIZE line"),
            ("=64", "=65", "hash size is \"65\""),
            ("POWER=1", "POWER=0", "power is \"0\""),
            ("POWER=1", "POWER=4000000000", "power is \"4000000000\", and only 1 to 15"),
            ("POWER=1", "POWER=1x5", "multiplier is \"5\""),
            ("NUMBER", "BASE=5\nNUMBER", "base is \"5\""),
            ("M5", "F5", "F5 is not a Mersenne number"),
            ("M5", "M99999999999999999999", "exponent is \"99999999999999999999\""),
            ("M5", "M4294967311", "only 3 to 4294967291"),
            ("M5", "M399999959", "cut short: it has 60 bytes, and its header calls for 100000048"),
            ("M5", &endless, "lacks a whole NUMBER line"),
            ("\x02", "\x02\n", "too long"),
            ("\x02", "\x00", "residue 2 of 2 is zero"),
            ("\x09", "\x1f", "residue 1 of 2 is zero"),
            ("\x02", "\x22", "residue 2 of 2 has more bits"),
        ] {
            let error = decode(good.replace(from, to).as_bytes()).unwrap_err().to_string();
            assert!(error.contains(fault), "{error}");
        }
    }
}
