//! A stop request that leaves no time for an error check loses no work, and lets no error through.

use super::factoring::{FROM_STAGE_1, FROM_STAGE_2, harness as factoring};
use super::proofs::MD5;
use super::*;

impl Harness {
    fn with_no_time_to_check(self) -> Self {
        Self { stop: |flag| Stop::new(flag).with_no_time_to_check(), ..self }
    }

    /// Stops at iteration `least` or later, and gives the last iteration that the run reported.
    fn stop_after(&self, engines: Engines, least: u32) -> u32 {
        self.stop_when(engines, |progress| progress.iteration >= least).last().unwrap().iteration
    }

    fn unchecked_file(&self) -> Option<PathBuf> {
        let name = names(&self.folder()).into_iter().find(|name| name.starts_with("unchecked-"))?;
        Some(self.folder().join(name))
    }
}

fn assert_right(result: &TaskResult, errors: u32) {
    let md5 = result.proof().map(|proof| &*proof.md5);
    assert_eq!((result.res64(), md5, result.errors.total()), (KNOWN[0].1, Some(MD5), errors));
}

#[test]
fn prp_goes_on_from_the_very_iteration_and_keeps_its_proof() {
    // Stop in the first Gerbicz block, at a block's start, after some proof residues have been
    // saved, and at the last block.
    for least in [1, 7, 200, 700, 1260] {
        let harness = Harness::proving(1277, 3).with_no_time_to_check();
        let reached = harness.stop_after(SOUND, least);
        assert!(harness.saved().is_empty() && harness.unchecked_file().is_some());
        let (start, result) = harness.finish_from(SOUND);
        assert_eq!((start, harness.unchecked_file()), (reached, None));
        assert_right(&result, 0);
    }
}

#[test]
fn an_error_in_the_unchecked_work_is_caught_on_resuming() {
    let harness = Harness::proving(1277, 3).with_no_time_to_check();
    harness.reach(100);
    let engines = FaultInjector::once(Square, 100, CORRUPT);
    harness.stop_after(&engines, 700);
    assert_right(&harness.finish(SOUND), 1);
}

#[test]
fn a_damaged_unchecked_state_gives_way_to_the_checkpoint() {
    let harness = Harness::proving(1277, 3).with_no_time_to_check();
    harness.reach(100);
    harness.stop_after(SOUND, 700);
    let path = harness.unchecked_file().unwrap();
    fs::write(&path, &fs::read(&path).unwrap()[..300]).unwrap();
    let (start, result) = harness.finish_from(SOUND);
    assert_eq!(start, 100);
    assert_right(&result, 0);
}

#[test]
fn a_run_that_ends_before_the_unchecked_state_leaves_it() {
    let harness = Harness::proving(1277, 3).with_no_time_to_check();
    let reached = harness.stop_after(SOUND, 700);
    assert_eq!(harness.reach(300), harness.expected(300).to_residue().res64());
    assert_eq!(harness.finish_from(SOUND).0, reached);
}

#[test]
fn an_unchecked_state_of_format_1_resumes() {
    let harness = Harness::new(1277, PRP);
    let fixture = include_bytes!("../../../tests/fixtures/unchecked-1/unchecked-1277.prp");
    harness.write("unchecked-1277.prp", fixture);
    let (start, result) = harness.finish_from(SOUND);
    assert_eq!((start, result.res64(), result.errors.total()), (607, KNOWN[0].1, 0));
}

#[test]
fn a_stop_does_not_begin_a_check_that_cannot_fit() {
    // A check would take 2,000 more squarings, too many for the timeout at 10 ms each.
    let pause: fn(fault_injector::Site) = |_| std::thread::sleep(Duration::from_millis(10));
    let slow = FaultInjector::at(Square, |n| n == 1 || panic!("it squared after the stop"), pause);
    let harness = Harness::new(859_447, PRP);
    assert_eq!((harness.stop_after(&slow, 1), harness.saved()), (1, vec![]));
}

#[test]
fn ll_needs_no_time_for_its_check() {
    let harness = Harness::new(1277, Work::Ll).with_no_time_to_check();
    let reached = harness.stop_after(SOUND, 700);
    assert_eq!(harness.saved(), [reached]);
    assert_eq!(harness.finish_from(SOUND).0, reached);
}

#[test]
fn a_stop_without_a_deadline_checks_its_work() {
    static NEVER: AtomicBool = AtomicBool::new(false);
    let mut harness = Harness::proving(1277, 3);
    harness.stop = |flag| Stop::new(&NEVER).with_no_time_to_check().or_without_deadline(flag);
    let saved = vec![harness.stop_after(SOUND, 700).next_multiple_of(20)];
    assert_eq!((harness.saved(), harness.unchecked_file()), (saved, None));
}

#[test]
fn both_stages_go_on_from_the_very_iteration_and_find_their_factor_after_any_error() {
    for (stage, exponent, b1, b2, factor) in
        [(Stage::Stage1, 541, 899, 0, FROM_STAGE_1), (Stage::Stage2, 569, 9, 9000, FROM_STAGE_2)]
    {
        for errors in [0, 1] {
            let harness = factoring(exponent, b1, b2, &[]).with_no_time_to_check();
            let armed = std::rc::Rc::new(std::cell::Cell::new(false));
            let (is_armed, is_spent) = (armed.clone(), std::cell::Cell::new(errors == 0));
            let is_chosen = move |_| is_armed.get() && !is_spent.replace(true);
            let engines = FaultInjector::at(Multiply, is_chosen, CORRUPT);
            let reports = harness.stop_when(&engines, |progress| {
                armed.set(progress.stage == stage && progress.iteration >= 100);
                progress.stage == stage && progress.iteration >= 400
            });
            let reached = reports.last().unwrap().iteration;
            let (start, found) = harness.finish_from(SOUND);
            assert_eq!(found.new_factors()[0], factor);
            assert!(errors == 1 || start == reached && found.errors.total() == 0, "{start}");
        }
    }
}
