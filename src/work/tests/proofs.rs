//! Making proofs, whatever happens to the device, the residues or the process.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use super::*;
use crate::gimps::proof::{Proof, md5_of_file};

/// The digest of M1277's proof of power 3.
pub(super) const MD5: &str = "f552f388aa55d749a9c91dd0102545f0";
const POINTS: [u32; 7] = [160, 320, 480, 639, 799, 959, 1119];

impl Harness {
    pub(super) fn proving(exponent: u32, power: u32) -> Self {
        Self::new(exponent, PRP).with(|options| options.proof.power = Some(power))
    }

    /// Finishes the test, and reads the proof file that it published.
    pub(super) fn prove(&self) -> Proof {
        let PublishedProof { power, md5 } = self.finish(SOUND).proof().cloned().unwrap();
        let path = self.dir.path().join(format!("proof/{}-{power}.proof", self.task.exponent));
        assert_eq!(md5_of_file(&path).unwrap(), md5);
        Proof::read(&path).unwrap()
    }

    fn residue(&self, name: impl ToString) -> PathBuf {
        self.folder().join("proof").join(name.to_string())
    }

    fn published(&self) -> Vec<String> {
        names(&self.dir.path().join("proof"))
    }

    /// Finishes M1277, asserts that its result and proof are right, and returns the proof's power.
    fn finish_at_some_power(&self, engines: Engines) -> u32 {
        let result = self.finish(engines);
        assert_eq!(result.res64(), KNOWN[0].1);
        let power = result.proof().map_or(0, |proof| proof.power);
        assert_eq!(result.proof(), Self::proving(1277, power).finish(SOUND).proof());
        assert_eq!(self.published().len(), usize::from(power > 0));
        power
    }
}

/// A residue file in PRPLL's layout.
fn residue_file(value: &Residue) -> Vec<u8> {
    let words = value.to_word_form();
    [&crc32fast::hash(&words).to_le_bytes()[..], &words].concat()
}

#[test]
fn proofs_have_the_known_digests() {
    assert_eq!(Harness::proving(9689, 5).prove().md5(), "fb29a93e2bb00a548503c67f162ebc0d");
    assert_eq!(Harness::proving(10007, 4).prove().md5(), "a262b6cffa03662880aca28206f635ff");
}

#[test]
fn a_tiny_exponent_gets_the_highest_power_that_it_can_have() {
    for (exponent, power) in [(3, 1), (5, 1), (7, 2), (11, 2), (23, 3), (127, 6), (131, 5)] {
        assert_eq!(Harness::proving(exponent, 12).prove().power(), power, "M{exponent}");
    }
}

#[test]
fn every_residue_type_has_the_same_proof() {
    for residue_type in 2..=4 {
        let task = valid(1277, prp_work(&[], residue_type));
        assert_eq!(Harness { task, ..Harness::proving(1277, 3) }.prove().md5(), MD5);
    }
}

#[test]
fn one_bad_residue_leaves_the_power_of_its_level() {
    let damages: [fn(&Path); 4] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, [7; 100]).unwrap(),
        |path| fs::write(path, [7; 164]).unwrap(),
        |path| fs::write(path, residue_file(&Residue::random(1277, 1))).unwrap(),
    ];
    for (level, point) in [(0, 639), (1, 959), (2, 480), (3, 240), (4, 40)] {
        for damage in damages {
            let harness = Harness::proving(1277, 5);
            harness.reach(1000);
            damage(&harness.residue(point));
            assert_eq!(harness.finish_at_some_power(SOUND), level);
        }
    }
}

#[test]
fn no_residue_from_an_unchecked_stretch_survives() {
    let harness = Harness::proving(1277, 3);
    harness.reach(400);
    // The first 20 or so squarings rebuild the state from its checkpoint.
    let engines = FaultInjector::at(Square, |nth| nth % 500 == 50, CORRUPT);
    let reports = harness.stop_when(&engines, |progress| progress.errors.total() > 0);
    assert_eq!(reports.iter().map(|progress| progress.iteration).max(), Some(1260));
    assert_eq!(names(&harness.residue("")), ["160", "320"]);
    assert_eq!(harness.prove().md5(), MD5);
}

#[test]
fn residues_that_another_program_left_are_used_up_to_its_savefile_and_no_further() {
    let harness = Harness::new(1277, PRP);
    harness.reach(700);
    fs::create_dir(harness.residue("")).unwrap();
    for point in POINTS {
        let is_checked = point < 700;
        let mut file = residue_file(&harness.expected(point + u32::from(!is_checked)).to_residue());
        // Put the early files in GpuOwl's layout, which has the CRC after the residue.
        file.rotate_left(if point < 400 { 4 } else { 0 });
        fs::write(harness.residue(point), file).unwrap();
    }
    assert_eq!(harness.prove().md5(), MD5);
    for point in [799, 1119] {
        let expected = residue_file(&harness.expected(point).to_residue());
        assert_eq!(fs::read(harness.residue(point)).unwrap(), expected);
    }
}

#[test]
fn an_error_in_any_operation_changes_neither_the_result_nor_the_proof() {
    let right = Harness::proving(67, 2).finish(SOUND);
    for (operation, every) in [(Load, 1), (Read, 1), (Prepare, 1), (Multiply, 7), (Square, 13)] {
        let total = FaultInjector::count(&[operation], |it| Harness::proving(67, 2).finish(it));
        for nth in (1..=total).step_by(every) {
            let engines = FaultInjector::once(operation, nth, CORRUPT);
            let result = Harness::proving(67, 2).finish(&engines);
            let outcome = (result.residue(), result.proof());
            assert_eq!(outcome, (right.residue(), right.proof()), "{operation:?} {nth}");
        }
    }
}

#[test]
fn a_device_that_dies_during_the_proof_does_not_cost_it() {
    let harness = Harness::proving(1277, 3);
    let is_dead = Rc::new(Cell::new(false));
    let flag = is_dead.clone();
    let engines = FaultInjector::at(Square, move |_| flag.get(), CORRUPT);
    let (outcome, _) = harness.run(&engines, None, |progress| {
        is_dead.set(progress.stage != Stage::Testing);
        false
    });
    assert!(matches!(outcome, Err(Error::KeepsFailing { .. })), "{outcome:?}");
    assert!(harness.published().is_empty());
    assert_eq!(harness.prove().md5(), MD5);
}

#[test]
fn a_stop_in_any_stage_is_heeded_at_once_and_loses_nothing() {
    let harness = Harness::proving(1277, 3);
    for (stage, at) in
        [(Stage::Testing, 650), (Stage::BuildingProof, 4), (Stage::VerifyingProof, 1)]
    {
        let is_there = |progress: &Progress| progress.stage == stage && progress.iteration >= at;
        let reports = harness.stop_when(SOUND, is_there);
        let later_reports = reports.iter().skip_while(|progress| !is_there(progress)).count() - 1;
        assert_eq!(later_reports, usize::from(stage == Stage::Testing));
        assert!(harness.published().is_empty());
    }
    assert_eq!(harness.prove().md5(), MD5);
}

#[test]
fn a_proof_that_went_out_before_a_crash_is_the_one_reported() {
    let mut harness = Harness::proving(1277, 3);
    let first = harness.finish(SOUND);
    let receipt = include_str!("../../../tests/fixtures/receipt-1/1277-proof.json");
    assert_eq!(fs::read_to_string(harness.folder().join("1277-proof.json")).unwrap(), receipt);

    harness.options.proof.power = Some(0);
    let (again, _) = harness.run(SOUND, None, |progress| progress.stage != Stage::Testing);
    assert!(matches!(&again, Ok(Outcome::Finished(again)) if *again == first), "{again:?}");

    let staged = harness.dir.path().join("proof-tmp/1277.proof.new");
    fs::rename(harness.dir.path().join("proof/1277-3.proof"), &staged).unwrap();
    assert_eq!(harness.prove().md5(), MD5);
    assert!(!staged.exists());
}

#[test]
fn a_proof_that_cannot_be_written_holds_back_the_result_until_it_can() {
    let mut harness = Harness::proving(1277, 3);
    let pool = tempfile::tempdir().unwrap();
    harness.options.proof.pool = Some(pool.path().into());
    let folder = pool.path().join("proof");
    fs::write(&folder, "a file in the folder's place").unwrap();
    assert!(matches!(harness.fail(SOUND), Error::File(FileError { path, .. }) if path == folder));

    fs::remove_file(&folder).unwrap();
    assert_eq!(harness.finish(SOUND).proof().unwrap().md5, MD5);
    assert_eq!((names(&folder), harness.published()), (vec!["1277-3.proof".into()], vec![]));
}

#[test]
fn the_proof_of_another_cofactor_is_not_replaced() {
    let mut harness = Harness::proving(47, 2);
    for factors in [&["2351"][..], &["2351", "4513"], &["2351"]] {
        harness.task = valid(47, prp_work(factors, 0));
        harness.finish(SOUND);
        harness.task_lock().clean_up(&PRP, false, &[]).unwrap();
    }
    assert_eq!(harness.published(), ["47-2.proof", "47-2-2.proof"]);
}

#[test]
fn a_disk_allowance_lowers_the_power_and_frees_what_is_no_longer_needed() {
    let mut harness = Harness::proving(1277, 5);
    harness.reach(700);
    harness.options.proof.disk = Some(2000);
    assert_eq!(harness.finish_at_some_power(SOUND), 3);
    assert_eq!(names(&harness.residue("")), POINTS.map(|point| point.to_string()));
}

#[test]
fn an_allowance_too_small_for_any_proof_removes_no_residue() {
    let mut harness = Harness::proving(1277, 5);
    harness.reach(700);
    harness.options.proof.disk = Some(20);
    harness.reach(700);
    harness.options.proof.disk = None;
    assert_eq!(harness.finish_at_some_power(SOUND), 5);
}

#[cfg(unix)]
#[test]
fn a_disk_that_is_full_for_a_moment_costs_no_residue() {
    let harness = Harness::proving(1277, 4);
    harness.reach(500);
    let (staged, mut is_planted) = (harness.residue("639.mersennary.new"), false);
    let (outcome, _) = harness.run(SOUND, Some(700), |_| {
        if !std::mem::replace(&mut is_planted, true) {
            std::os::unix::fs::symlink("/dev/full", &staged).unwrap();
        }
        false
    });
    assert!(matches!(outcome, Ok(Outcome::Reached(_))));
    assert_eq!(harness.finish_at_some_power(SOUND), 4);
}
