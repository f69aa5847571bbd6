//! Certifications.

use super::saboteur::{Operation, Saboteur};
use super::*;
use crate::store::shelf::{Extension, Shelf};
use crate::store::writer::Writer;

const HASH: &str = "f27cfcb3701773ed961d3b9c6b78532cd8779af47a4a118b5d727c994c536bf4";

fn cert(start: &Residue, squarings: u32) -> Bench {
    let bench = Bench::new(start.exponent(), Kind::Cert { squarings });
    fs::write(bench.claim().start_value(), start.to_byte_form()).unwrap();
    bench
}

fn known() -> Bench {
    cert(&Residue::from_u64(1277, 3), 200)
}

#[test]
fn a_certification_stops_resumes_gives_the_known_hash_and_leaves_nothing() {
    let bench = known();
    let outcome = bench.watch(&BuiltinSource, None, |progress| progress.iteration > 50);
    assert_eq!(outcome.unwrap(), Outcome::Stopped);
    let (start, verdict) = bench.finish_from(&BuiltinSource);
    assert_eq!((start > 50, verdict.cert_hash.unwrap()), (true, HASH.into()));
    bench.claim().clean_up(false, &[]).unwrap();
    assert_eq!(fs::read_dir(bench.dir.path()).unwrap().count(), 0);
}

#[test]
fn a_certification_recovers_from_an_error_in_any_operation() {
    let start = Residue::random(67, 1);
    let right = (0..45).fold(Modular::from(&start), |x, _| x.squared()).to_residue();
    let operations = [
        (Operation::Load, 3),
        (Operation::Read, 8),
        (Operation::Copy, 6),
        (Operation::Prepare, 6),
        (Operation::Multiply, 9),
        (Operation::Square, 80),
    ];
    for (operation, count) in operations {
        for nth in 1..=count {
            let source = Saboteur::once(operation, nth, |mut site| site.corrupt());
            let verdict = cert(&start, 45).finish(&source);
            let outcome = (&verdict.residue, verdict.errors.total());
            assert_eq!(outcome, (&right, 1), "{operation:?} {nth}");
        }
    }
}

#[test]
fn a_checkpoint_from_another_start_value_is_not_resumed() {
    let bench = cert(&Residue::random(1277, 1), 200);
    bench.reach(100);
    fs::write(bench.claim().start_value(), Residue::from_u64(1277, 3).to_byte_form()).unwrap();
    let (start, verdict) = bench.finish_from(&BuiltinSource);
    assert_eq!((start, verdict.cert_hash.unwrap(), verdict.errors.total()), (0, HASH.into(), 0));
}

/// The state at iteration 100 is passed off as a much later one.
#[test]
fn the_last_block_may_end_past_32_bits() {
    let start = Residue::from_u64(1277, 3);
    let bench = cert(&start, 4_294_967_291);
    bench.reach(100);
    let shelf = Shelf::open(&bench.folder(), 1277, Extension::Cert).unwrap();
    let mut checkpoint = shelf.newest(&(100..=100)).unwrap().unwrap();
    checkpoint.state.iteration = 4_294_967_200;
    let writer = Writer::start(shelf, None);
    writer.save(checkpoint);
    writer.flush().recv().unwrap();
    let right = cert(&start, 191).finish(&BuiltinSource);
    assert_eq!(bench.finish(&BuiltinSource), right);
}

#[test]
fn a_checkpoint_of_format_1_resumes() {
    let bench = known();
    bench.plant(100, include_bytes!("../../../tests/fixtures/checkpoint-1/1277-000000100.cert"));
    let (start, verdict) = bench.finish_from(&BuiltinSource);
    assert_eq!((start, verdict.cert_hash.unwrap()), (100, HASH.into()));
}

#[test]
fn a_bad_start_value_is_named() {
    let bench = known();
    let path = bench.claim().start_value();
    let cause = || match bench.watch(&BuiltinSource, None, |_| false) {
        Err(Error::StartValue { cause, .. }) => cause.to_string(),
        other => panic!("{other:?}"),
    };
    for (bytes, fault) in [
        (&[1; 159][..], "159 bytes, and should have 160"),
        (&[0; 160], "zero"),
        (&[99; 160], "range"),
    ] {
        fs::write(&path, bytes).unwrap();
        assert!(cause().contains(fault), "{fault}");
    }
    fs::remove_file(&path).unwrap();
    assert!(cause().contains("No such file"));
}

#[test]
fn the_hash_is_the_one_that_prpll_gave() {
    let Some(samples) = samples() else { return };
    let start = fs::read(samples.join("cert/M800011.cert")).unwrap();
    let bench = cert(&Residue::from_byte_form(800_011, &start).unwrap(), 3126);
    let hash = bench.finish(&BuiltinSource).cert_hash.unwrap();
    assert!(fs::read_to_string(samples.join("cert/expected-result.txt")).unwrap().contains(&hash));
}
