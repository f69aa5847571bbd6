//! A stop that leaves no time for a check loses no work, and lets no error through.

use std::sync::atomic::Ordering::Relaxed;

use super::factoring::{FROM_STAGE_1, FROM_STAGE_2, found, harness as factoring};
use super::fault_injector::{EngineCall, FaultInjector};
use super::*;

impl Harness {
    /// Runs until `should_stop`, and gives the last iteration that it reported.
    fn interrupt(
        &self,
        engines: &dyn EngineFactory,
        stop: impl for<'a> FnOnce(&'a AtomicBool) -> Stop<'a>,
        should_stop: impl Fn(&Progress) -> bool,
    ) -> u32 {
        let (flag, mut reached) = (AtomicBool::new(false), 0);
        let observer = &mut |progress: &Progress| {
            flag.fetch_or(should_stop(progress), Relaxed);
            reached = progress.iteration;
        };
        let outcome =
            run(&self.task, &self.task_lock(), &self.options(), engines, &stop(&flag), observer);
        assert_eq!(outcome.unwrap(), Outcome::Stopped);
        reached
    }

    fn stop_at_once(
        &self,
        engines: &dyn EngineFactory,
        should_stop: impl Fn(&Progress) -> bool,
    ) -> u32 {
        self.interrupt(engines, |flag| Stop::new(flag).with_no_time_to_check(), should_stop)
    }

    fn unchecked_file(&self) -> Option<PathBuf> {
        let paths = fs::read_dir(self.folder()).ok()?.map(|entry| entry.unwrap().path());
        paths.into_iter().find(|path| path.to_string_lossy().contains("/unchecked-"))
    }
}

fn with_proof() -> Harness {
    let proof = ProofOptions { power: Some(3), ..ProofOptions::default() };
    Harness { proof, ..Harness::new(1277, PRP) }
}

fn assert_right(result: &TaskResult, errors: u32) {
    let md5 = result.proof().map(|proof| &*proof.md5);
    assert_eq!(
        (result.residue().res64(), md5, result.errors.total()),
        (KNOWN[0].1, Some("f552f388aa55d749a9c91dd0102545f0"), errors)
    );
}

#[test]
fn prp_goes_on_from_the_very_iteration_and_keeps_its_proof() {
    // In the first block, at a block's start, past proof residues, and at the last block.
    for least in [1, 7, 200, 700, 1260] {
        let harness = with_proof();
        let reached = harness.stop_at_once(&BuiltinEngines, |progress| progress.iteration >= least);
        assert!(harness.saved().is_empty() && harness.unchecked_file().is_some());
        let (start, result) = harness.finish_from(&BuiltinEngines);
        assert_eq!((start, harness.unchecked_file()), (reached, None));
        assert_right(&result, 0);
    }
}

#[test]
fn an_error_in_the_unchecked_work_is_caught_on_resuming() {
    let harness = with_proof();
    harness.reach(100);
    let engines = FaultInjector::once(EngineCall::Square, 100, |mut site| site.corrupt());
    harness.stop_at_once(&engines, |progress| progress.iteration >= 700);
    assert_right(&harness.finish(&BuiltinEngines), 1);
}

#[test]
fn a_damaged_unchecked_state_gives_way_to_the_checkpoint() {
    let harness = with_proof();
    harness.reach(100);
    harness.stop_at_once(&BuiltinEngines, |progress| progress.iteration >= 700);
    let path = harness.unchecked_file().unwrap();
    fs::write(&path, &fs::read(&path).unwrap()[..300]).unwrap();
    let (start, result) = harness.finish_from(&BuiltinEngines);
    assert_eq!(start, 100);
    assert_right(&result, 0);
}

#[test]
fn a_run_that_ends_before_the_unchecked_state_leaves_it() {
    let harness = with_proof();
    let reached = harness.stop_at_once(&BuiltinEngines, |progress| progress.iteration >= 700);
    assert_eq!(harness.reach(300), harness.expected(300).to_residue().res64());
    assert_eq!(harness.finish_from(&BuiltinEngines).0, reached);
}

#[test]
fn an_unchecked_state_of_format_1_resumes() {
    let (harness, name) = (Harness::new(1277, PRP), "unchecked-1277.prp");
    let task_lock = harness.task_lock();
    let fixture = include_bytes!("../../../tests/fixtures/unchecked-1/unchecked-1277.prp");
    fs::write(task_lock.folder().join(name), fixture).unwrap();
    drop(task_lock);
    let (start, result) = harness.finish_from(&BuiltinEngines);
    assert_eq!((start, result.residue().res64(), result.errors.total()), (607, KNOWN[0].1, 0));
}

#[test]
fn ll_needs_no_time_for_its_check() {
    let harness = Harness::new(1277, Work::Ll);
    let reached = harness.stop_at_once(&BuiltinEngines, |progress| progress.iteration >= 700);
    assert_eq!(harness.saved(), [reached]);
    assert_eq!(harness.finish_from(&BuiltinEngines).0, reached);
}

#[test]
fn a_stop_without_a_deadline_checks_its_work() {
    static NEVER: AtomicBool = AtomicBool::new(false);
    let harness = with_proof();
    let reached = harness.interrupt(
        &BuiltinEngines,
        |flag| Stop::new(&NEVER).with_no_time_to_check().or_without_deadline(flag),
        |progress| progress.iteration >= 700,
    );
    assert_eq!(
        (harness.saved(), harness.unchecked_file()),
        (vec![reached.next_multiple_of(20)], None)
    );
}

#[test]
fn both_stages_go_on_from_the_very_iteration_and_find_their_factor_after_any_error() {
    for (stage, exponent, b1, b2, factor) in
        [(Stage::Stage1, 541, 899, 0, FROM_STAGE_1), (Stage::Stage2, 569, 9, 9000, FROM_STAGE_2)]
    {
        for errors in [0, 1] {
            let harness = factoring(exponent, b1, b2, &[]);
            let armed = std::rc::Rc::new(std::cell::Cell::new(false));
            let (mut multiplications, is_armed) = (0, armed.clone());
            let engines = FaultInjector::always(move |mut site| {
                if is_armed.get() && site.operation == EngineCall::Multiply {
                    multiplications += 1;
                    if multiplications == 1 && errors == 1 {
                        site.corrupt();
                    }
                }
            });
            let reached = harness.stop_at_once(&engines, |progress| {
                armed.set(progress.stage == stage && progress.iteration >= 100);
                progress.stage == stage && progress.iteration >= 400
            });
            let mut start = None;
            let found = found(harness.watch(&BuiltinEngines, None, |progress| {
                start.get_or_insert(progress.iteration);
                false
            }));
            assert_eq!(found.new_factors()[0], factor);
            assert!(
                errors == 1 || start == Some(reached) && found.errors.total() == 0,
                "{start:?}"
            );
        }
    }
}
