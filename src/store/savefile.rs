//! A checkpoint as bytes: a PRPLL version 13 savefile, then our trailer. See docs/checkpoints.md.
//! The savefiles of GpuOwl 6 and 7 and of older PRPLL builds are read too.

use std::str::FromStr;
use std::time::Duration;

use blake2::Blake2b;
use blake2::digest::consts::U8;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::checkpoint::{Checkpoint, Form, History, State};
use super::task_folder::Header;
use crate::gimps::ErrorCounts;
use crate::residue::Residue;

const MARKER: &[u8] = b"\nMERSENNARY ";
const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum SavefileError {
    #[error("{0}")]
    Damaged(&'static str),
    #[error(
        "it has checkpoint format {0}, and this mersennary reads up to {VERSION}: \
         upgrade, or move the file away"
    )]
    Newer(u32),
}

use SavefileError::Damaged;

const MISFIT: SavefileError = Damaged("it is cut short, or does not match its SHA-256");

#[derive(Default, Serialize, Deserialize)]
struct Trailer {
    confirmed: bool,
    shift: u32,
    outgrown_length: Option<u32>,
    errors: ErrorCounts,
}

struct SavefileHeader {
    exponent: u32,
    iteration: u32,
    form: Form,
    errors: u32,
    elapsed: Duration,
    checksum: Checksum,
}

/// The checksum that covers a savefile's residue.
enum Checksum {
    CrcInBody,
    Crc(u32),
    /// The 8-byte BLAKE2b of the exponent, the iteration and the residue, all little-endian.
    Blake2(u64),
    /// The file has no checksum. The residue is verified only against the header's res64, when the
    /// test resumes.
    None,
}

pub(super) fn encode(checkpoint: &Checkpoint) -> Vec<u8> {
    let &Checkpoint { ref state, confirmed, history } = checkpoint;
    let History { elapsed, errors, outgrown_length } = history;
    let (name, fields, shift) = match state.form {
        Form::Gerbicz { block, res64, start } => {
            let fields = format!(" block={block} res64={res64:016x} err={}", errors.total());
            match start {
                None => ("OWL PRP 13", fields, 0),
                Some(start) => ("MERSENNARY CERT 1", format!("{fields} start={start:016x}"), 0),
            }
        }
        Form::Ll { shift } => ("OWL LL 13", String::new(), shift),
        Form::Stage1 { b1, block } => ("MERSENNARY STAGE1 1", format!(" B1={b1} block={block}"), 0),
        Form::Stage2 { b1, b2, .. } => ("MERSENNARY STAGE2 1", format!(" B1={b1} B2={b2}"), 0),
    };
    let pending = if let Form::Stage2 { pending, .. } = &state.form { &pending[..] } else { &[] };
    let (p, k, time) = (state.residue.exponent(), state.iteration, elapsed.as_secs_f64());
    let header = format!("{name} N=1*2^{p}-1 k={k}{fields} time={time:.6}\n");
    let words = state.residue.to_word_form();
    let crc = crc32fast::hash(&words).to_le_bytes();
    let trailer = Trailer { confirmed, shift, outgrown_length, errors };
    let json = serde_json::to_string(&trailer).expect("numbers and flags are valid JSON");
    let trailer = format!("{VERSION}\n{json}\n");

    with_digest([header.as_bytes(), &crc, &words, pending, MARKER, trailer.as_bytes()].concat())
}

pub(super) fn with_digest(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(Sha256::digest(&bytes));
    bytes
}

/// Strips the SHA-256 from the end of `bytes`. `None` unless it matches the bytes before it.
pub(super) fn without_digest(bytes: &[u8]) -> Option<&[u8]> {
    let (contents, digest) = bytes.split_last_chunk::<32>()?;
    (Sha256::digest(contents)[..] == digest[..]).then_some(contents)
}

pub(super) fn decode(bytes: &[u8]) -> Result<Checkpoint, SavefileError> {
    let (savefile, trailer) = split_trailer(bytes)?;
    let (mut header, mut body) = split_line(savefile)
        .and_then(|(line, body)| Some((parse_header(line)?, body)))
        .ok_or(Damaged("its first line is not a header of a known version"))?;
    if matches!(header.form, Form::Stage1 { .. } | Form::Stage2 { .. }) && trailer.is_none() {
        return Err(MISFIT);
    }
    if let Form::Stage2 { b2, pending, .. } = &mut header.form {
        let start = body.len().checked_sub(*b2 as usize / 16 + 1).ok_or(MISFIT)?;
        (*pending, body) = (body[start..].into(), &body[..start]);
    }
    let residue = parse_body(&header, body)?;
    // A zero residue comes from a failed device, unless it ends the LL test of a prime. Our own
    // files, which have a trailer, were checked for that before they were written; others were not.
    if residue.is_zero() && trailer.is_none() {
        return Err(Damaged("its residue is zero"));
    }
    let Trailer { confirmed, shift, outgrown_length, errors } = trailer.unwrap_or(Trailer {
        errors: ErrorCounts { gerbicz: header.errors, ..ErrorCounts::default() },
        ..Trailer::default()
    });
    let form = match header.form {
        Form::Gerbicz { block, .. } if block == 0 || !header.iteration.is_multiple_of(block) => {
            return Err(Damaged("its iteration is not a multiple of its block length"));
        }
        Form::Ll { .. } if shift >= header.exponent => {
            return Err(Damaged("its shift is not below its exponent"));
        }
        Form::Ll { .. } => Form::Ll { shift },
        other => other,
    };
    let state = State { iteration: header.iteration, residue: residue.into(), form };
    let history = History { elapsed: header.elapsed, errors, outgrown_length };
    Ok(Checkpoint { state, confirmed, history })
}

/// Reads a savefile's first line, and checks nothing else.
pub(super) fn peek(line: &[u8]) -> Option<Header> {
    let SavefileHeader { iteration, elapsed, form, .. } = parse_header(str::from_utf8(line).ok()?)?;
    let block = if let Form::Gerbicz { block, .. } = form { Some(block) } else { None };
    Some(Header { iteration, elapsed, block })
}

/// Splits a file into the savefile and our trailer. A file that does not end in a matching SHA-256
/// is taken to have no trailer, and must then parse as a plain savefile with no bytes left over.
fn split_trailer(bytes: &[u8]) -> Result<(&[u8], Option<Trailer>), SavefileError> {
    const MALFORMED: SavefileError = Damaged("its trailer is malformed");
    let Some(signed) = without_digest(bytes) else { return Ok((bytes, None)) };
    let start = signed.windows(MARKER.len()).rposition(|at| at == MARKER).ok_or(MALFORMED)?;
    let (version, json) = split_line(&signed[start + MARKER.len()..]).ok_or(MALFORMED)?;
    match version.parse() {
        Ok(VERSION) => {}
        Ok(newer) if newer > VERSION => return Err(SavefileError::Newer(newer)),
        _ => return Err(MALFORMED),
    }
    Ok((&signed[..start], Some(serde_json::from_slice(json).map_err(|_| MALFORMED)?)))
}

fn split_line(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let end = bytes.iter().position(|&byte| byte == b'\n')?;
    Some((str::from_utf8(&bytes[..end]).ok()?, &bytes[end + 1..]))
}

fn parse_header(line: &str) -> Option<SavefileHeader> {
    let words: Vec<&str> = line.split(' ').take(11).collect();
    let ll = Form::Ll { shift: 0 };
    let gerbicz = |block, res64, start| {
        Some(Form::Gerbicz { block: field(block, "block=")?, res64: hex(res64, "res64=")?, start })
    };
    let older = |exponent, iteration, form, errors, checksum| {
        let elapsed = Duration::ZERO;
        Some(SavefileHeader { exponent, iteration, form, errors, elapsed, checksum })
    };
    let current = |number: &str, k, form, errors, time| {
        let exponent = field(number.strip_suffix("-1")?, "N=1*2^")?;
        let header = older(exponent, field(k, "k=")?, form, errors, Checksum::CrcInBody)?;
        let elapsed = Duration::try_from_secs_f64(field(time, "time=")?).ok()?;
        Some(SavefileHeader { elapsed, ..header })
    };
    match words[..] {
        ["OWL", "PRP", "13", number, k, block, res64, errors, time] => {
            current(number, k, gerbicz(block, res64, None)?, field(errors, "err=")?, time)
        }
        ["MERSENNARY", "CERT", "1", number, k, block, res64, errors, start, time] => {
            let form = gerbicz(block, res64, Some(hex(start, "start=")?))?;
            current(number, k, form, field(errors, "err=")?, time)
        }
        ["MERSENNARY", "STAGE1", "1", number, k, b1, block, time] => {
            let form = Form::Stage1 { b1: field(b1, "B1=")?, block: field(block, "block=")? };
            current(number, k, form, 0, time)
        }
        ["MERSENNARY", "STAGE2", "1", number, k, b1, b2, time] => {
            let (b1, b2) = (field(b1, "B1=")?, field(b2, "B2=")?);
            current(number, k, Form::Stage2 { b1, b2, pending: [].into() }, 0, time)
        }
        ["OWL", "LL", "13", number, k, time] => current(number, k, ll, 0, time),
        ["OWL", "PRP", version, p, k, block, res64, ref rest @ ..] => {
            let (errors, checksum) = match (version, rest) {
                ("12", &[errors, crc]) => (field(errors, "")?, Checksum::Crc(field(crc, "")?)),
                ("10", &[errors]) => (field(errors, "")?, Checksum::None),
                ("9", []) => (0, Checksum::None),
                _ => return None,
            };
            let form =
                Form::Gerbicz { block: field(block, "")?, res64: hex(res64, "")?, start: None };
            older(field(p, "")?, field(k, "")?, form, errors, checksum)
        }
        ["OWL", "LL", "1", p, k, crc] => {
            older(field(p, "E=")?, field(k, "k=")?, ll, 0, Checksum::Crc(field(crc, "CRC=")?))
        }
        ["OWL", "LL", "1", p, k, "0", hash] => {
            older(field(p, "")?, field(k, "")?, ll, 0, Checksum::Blake2(hex(hash, "")?))
        }
        _ => None,
    }
}

fn field<T: FromStr>(word: &str, prefix: &str) -> Option<T> {
    word.strip_prefix(prefix)?.parse().ok()
}

fn hex(word: &str, prefix: &str) -> Option<u64> {
    u64::from_str_radix(word.strip_prefix(prefix)?, 16).ok()
}

fn parse_body(header: &SavefileHeader, body: &[u8]) -> Result<Residue, SavefileError> {
    let crc_size = if matches!(header.checksum, Checksum::CrcInBody) { 4 } else { 0 };
    let (crc, words) = body.split_at_checked(crc_size).ok_or(MISFIT)?;
    let residue = Residue::from_word_form(header.exponent, words).ok_or(MISFIT)?;
    let is_sound = match header.checksum {
        Checksum::CrcInBody => crc32fast::hash(words).to_le_bytes() == crc,
        Checksum::Crc(crc) => crc32fast::hash(words) == crc,
        Checksum::Blake2(hash) => {
            let numbers = [header.exponent, header.iteration].map(u32::to_le_bytes).concat();
            Blake2b::<U8>::new_with_prefix(numbers).chain_update(words).finalize()[..]
                == hash.to_le_bytes()
        }
        Checksum::None => true,
    };
    if !is_sound {
        return Err(Damaged("its residue does not match its checksum"));
    }
    Ok(residue)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const PRP: &[u8] = include_bytes!("../../tests/fixtures/checkpoint-1/1277-000000600.prp");
    const LL: &[u8] = include_bytes!("../../tests/fixtures/checkpoint-1/1277-000000600.ll");

    /// The size of a fixture without our trailer: the header line, the CRC and 40 words of 4 bytes.
    fn savefile_size(bytes: &[u8]) -> usize {
        split_line(bytes).unwrap().0.len() + 1 + 4 + 160
    }

    fn any_checkpoint() -> impl Strategy<Value = Checkpoint> {
        let forms = prop_oneof![
            (1..2000u32, any::<u64>(), any::<Option<u64>>())
                .prop_map(|(block, res64, start)| (block, Form::Gerbicz { block, res64, start })),
            (0..60u32).prop_map(|shift| (1, Form::Ll { shift })),
            any::<(u32, u32)>().prop_map(|(b1, block)| (1, Form::Stage1 { b1, block })),
            (any::<u32>(), 32..48u32, any::<[u8; 3]>())
                .prop_map(|(b1, b2, bits)| (1, Form::Stage2 { b1, b2, pending: bits.into() })),
        ];
        (60..400u32, 0..200_000u32, forms, any::<(bool, u32, u32, Option<u32>)>()).prop_map(
            |(exponent, steps, (step, form), (confirmed, seconds, count, outgrown_length))| {
                let residue = Residue::random(exponent, count.into()).into();
                let state = State { iteration: steps * step, residue, form };
                let elapsed = Duration::from_secs(seconds.into());
                let errors = ErrorCounts { gerbicz: count, device: count, ..Default::default() };
                let history = History { elapsed, errors, outgrown_length };
                Checkpoint { state, confirmed, history }
            },
        )
    }

    proptest! {
        #![proptest_config(crate::seeded(3))]

        #[test]
        fn what_is_written_reads_back(checkpoint in any_checkpoint()) {
            prop_assert_eq!(decode(&encode(&checkpoint)), Ok(checkpoint));
        }

        /// A bare file is one without our trailer, as other programs write. No checksum covers its
        /// header, so an edit may go unnoticed, but must never change the residue.
        #[test]
        fn no_edit_of_a_bare_file_yields_another_residue(
            checkpoint in any_checkpoint(),
            at: prop::sample::Index,
            removed in 0..4usize,
            inserted in "[ =0-9a-f.\n-]{0,12}",
        ) {
            let signed = encode(&checkpoint);
            let mut bytes = split_trailer(&signed).unwrap().0.to_vec();
            let at = at.index(bytes.len() - removed);
            bytes.splice(at..at + removed, inserted.bytes());
            if let Ok(found) = decode(&bytes) {
                prop_assert_eq!(found.state.residue.limbs(), checkpoint.state.residue.limbs());
            }
        }
    }

    #[test]
    fn format_1_reads_and_writes_back_byte_for_byte() {
        let errors =
            ErrorCounts { gerbicz: 0, jacobi: 1, roundoff: 2, zeroed: 3, device: 4, repeated: 5 };
        let ll = decode(LL).unwrap();
        assert_eq!((ll.state.iteration, &ll.state.form), (600, &Form::Ll { shift: 77 }));
        let elapsed = Duration::from_millis(1500);
        assert_eq!(ll.history, History { elapsed, errors, outgrown_length: Some(256) });
        assert!(!ll.confirmed);
        assert_eq!(encode(&ll), LL);
        assert_eq!(encode(&decode(PRP).unwrap()), PRP);
    }

    #[test]
    fn a_file_without_the_trailer_is_unconfirmed_and_keeps_its_error_count() {
        let (ours, bare) = (decode(PRP).unwrap(), decode(&PRP[..savefile_size(PRP)]).unwrap());
        assert_eq!(bare.state, ours.state);
        assert_eq!((ours.confirmed, bare.confirmed, bare.history.errors.gerbicz), (true, false, 2));
    }

    #[test]
    fn any_flipped_bit_or_cut_is_damage() {
        for file in [PRP, LL] {
            for bit in 0..file.len() * 8 {
                let mut flipped = file.to_vec();
                flipped[bit / 8] ^= 1 << (bit % 8);
                assert!(matches!(decode(&flipped), Err(Damaged(_))), "bit {bit}");
            }
            for size in (0..file.len()).filter(|&size| size != savefile_size(file)) {
                assert!(matches!(decode(&file[..size]), Err(Damaged(_))), "size {size}");
            }
        }
    }

    #[test]
    fn a_bare_file_needs_its_crc_a_sane_header_and_a_residue_other_than_zero() {
        let file = |header: &str, crc_of: &[u8], words: &[u8]| {
            decode(&[header.as_bytes(), &crc32fast::hash(crc_of).to_le_bytes(), words].concat())
        };
        let (good, ll) = ([14, 0, 0, 0], "OWL LL 13 N=1*2^7-1 k=1 time=0.5\n");
        assert_eq!(file(ll, &good, &good).unwrap().state.res64(), 14);
        assert!(file(ll, &good, &[15, 0, 0, 0]).is_err());
        for words in [[0; 4], [127, 0, 0, 0], [128, 0, 0, 0]] {
            assert!(file(ll, &words, &words).is_err(), "{words:?}");
        }
        for header in [
            "OWL LL 13 N=1*2^0-1 k=1 time=0.5\n",
            "OWL LL 13 N=1*2^4294967291-1 k=1 time=0.5\n",
            "OWL LL 13 N=1*2^7-1 k=1 time=nan\n",
            "OWL PRP 13 N=1*2^7-1 k=4 block=0 res64=0 err=0 time=1\n",
            "OWL PRP 13 N=1*2^7-1 k=4 block=3 res64=0 err=0 time=1\n",
        ] {
            assert!(file(header, &good, &good).is_err(), "{header}");
        }
    }
}
