//! Certifications (CERT): the reported hash, resuming, injected faults and bad start values.

use super::*;
use crate::store::{CheckpointDir, CheckpointWriter, Extension};

const HASH: &str = "f27cfcb3701773ed961d3b9c6b78532cd8779af47a4a118b5d727c994c536bf4";

fn cert(start: &Residue, squarings: u32) -> Harness {
    let harness = Harness::new(start.exponent(), Work::Cert { squarings });
    fs::write(start_path(&harness), start.to_byte_form()).unwrap();
    harness
}

fn start_path(harness: &Harness) -> PathBuf {
    harness.task.id().start_value(harness.dir.path())
}

fn known() -> Harness {
    cert(&Residue::from_u64(1277, 3), 200)
}

fn reported_hash(harness: &Harness, result: &TaskResult) -> String {
    let line = result.line(&harness.task, &Default::default(), None, std::time::UNIX_EPOCH);
    serde_json::from_str::<serde_json::Value>(&line).unwrap()["sha3-hash"].as_str().unwrap().into()
}

#[test]
fn a_certification_stops_resumes_gives_the_known_hash_and_leaves_nothing() {
    let harness = known();
    harness.stop_when(SOUND, |progress| progress.iteration > 50);
    let (start, result) = harness.finish_from(SOUND);
    assert_eq!((start > 50, reported_hash(&harness, &result)), (true, HASH.into()));
    harness.task_lock().clean_up(&harness.task.work, false, &[]).unwrap();
    assert_eq!(fs::read_dir(harness.dir.path()).unwrap().count(), 0);
}

#[test]
fn a_certification_recovers_from_an_error_in_any_operation() {
    let start = Residue::random(67, 1);
    let right = (0..45).fold(Modular::from(&start), |x, _| x.squared()).to_residue();
    let operations = [(Load, 3), (Read, 8), (Copy, 6), (Prepare, 6), (Multiply, 9), (Square, 80)];
    for (operation, count) in operations {
        for nth in 1..=count {
            let engines = FaultInjector::once(operation, nth, CORRUPT);
            let result = cert(&start, 45).finish(&engines);
            let outcome = (result.residue(), result.errors.total());
            assert_eq!(outcome, (&right, 1), "{operation:?} {nth}");
        }
    }
}

#[test]
fn a_checkpoint_from_another_start_value_is_not_resumed() {
    let harness = cert(&Residue::random(1277, 1), 200);
    harness.reach(100);
    fs::write(start_path(&harness), Residue::from_u64(1277, 3).to_byte_form()).unwrap();
    let (start, result) = harness.finish_from(SOUND);
    assert_eq!((start, result.errors.total()), (0, 0));
    assert_eq!(reported_hash(&harness, &result), HASH);
}

/// The checkpoint of iteration 100 is relabelled as one near 2^32, to skip the squarings between.
#[test]
fn the_last_block_may_end_past_32_bits() {
    let start = Residue::from_u64(1277, 3);
    let harness = cert(&start, 4_294_967_291);
    harness.reach(100);
    let checkpoints =
        CheckpointDir::open(&harness.folder(), 1277, Extension::Of(WorkType::Cert)).unwrap();
    let mut checkpoint = checkpoints.newest(&(100..=100)).unwrap().unwrap();
    checkpoint.state.iteration = 4_294_967_200;
    CheckpointWriter::new(checkpoints, None).save(checkpoint);
    let right = cert(&start, 191).finish(SOUND);
    let result = harness.finish(SOUND);
    assert_eq!((result.residue(), result.errors), (right.residue(), right.errors));
}

#[test]
fn a_checkpoint_of_format_1_resumes() {
    let harness = known();
    harness.plant(100, include_bytes!("../../../tests/fixtures/checkpoint-1/1277-000000100.cert"));
    let (start, result) = harness.finish_from(SOUND);
    assert_eq!((start, reported_hash(&harness, &result)), (100, HASH.into()));
}

#[test]
fn a_bad_start_value_is_named() {
    let harness = known();
    let path = start_path(&harness);
    let cause = || match harness.fail(SOUND) {
        Error::StartValue { cause, .. } => cause.to_string(),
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
#[ignore = "reads MERSENNARY_SAMPLES"]
fn samples_the_hash_is_the_one_that_prpll_gave() {
    let samples = samples();
    let start = fs::read(samples.join("cert/M800011.cert")).unwrap();
    let harness = cert(&Residue::from_byte_form(800_011, &start).unwrap(), 3126);
    let hash = reported_hash(&harness, &harness.finish(SOUND));
    assert!(fs::read_to_string(samples.join("cert/expected-result.txt")).unwrap().contains(&hash));
}
