//! A stop that leaves no time for a check loses no work, and lets no error through.

use super::factoring::{FROM_STAGE_1, FROM_STAGE_2, harness as factoring};
use super::proofs::MD5;
use super::*;

impl Harness {
    /// Stops with no time for a check, and gives the last iteration that the run reported.
    fn stop_at_once(
        &self,
        engines: &dyn EngineFactory,
        should_stop: impl Fn(&Progress) -> bool,
    ) -> u32 {
        let (outcome, reports) = self.run_with(
            engines,
            &self.options,
            |flag| Stop::new(flag).with_no_time_to_check(),
            should_stop,
        );
        assert!(matches!(outcome, Ok(Outcome::Stopped)), "{outcome:?}");
        reports.last().unwrap().iteration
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
    // In the first block, at a block's start, past proof residues, and at the last block.
    for least in [1, 7, 200, 700, 1260] {
        let harness = Harness::proving(1277, 3);
        let reached = harness.stop_at_once(SOUND, |progress| progress.iteration >= least);
        assert!(harness.saved().is_empty() && harness.unchecked_file().is_some());
        let (start, result) = harness.finish_from(SOUND);
        assert_eq!((start, harness.unchecked_file()), (reached, None));
        assert_right(&result, 0);
    }
}

#[test]
fn an_error_in_the_unchecked_work_is_caught_on_resuming() {
    let harness = Harness::proving(1277, 3);
    harness.reach(100);
    let engines = FaultInjector::once(Square, 100, CORRUPT);
    harness.stop_at_once(&engines, |progress| progress.iteration >= 700);
    assert_right(&harness.finish(SOUND), 1);
}

#[test]
fn a_damaged_unchecked_state_gives_way_to_the_checkpoint() {
    let harness = Harness::proving(1277, 3);
    harness.reach(100);
    harness.stop_at_once(SOUND, |progress| progress.iteration >= 700);
    let path = harness.unchecked_file().unwrap();
    fs::write(&path, &fs::read(&path).unwrap()[..300]).unwrap();
    let (start, result) = harness.finish_from(SOUND);
    assert_eq!(start, 100);
    assert_right(&result, 0);
}

#[test]
fn a_run_that_ends_before_the_unchecked_state_leaves_it() {
    let harness = Harness::proving(1277, 3);
    let reached = harness.stop_at_once(SOUND, |progress| progress.iteration >= 700);
    assert_eq!(harness.reach(300), harness.expected(300).to_residue().res64());
    assert_eq!(harness.finish_from(SOUND).0, reached);
}

#[test]
fn an_unchecked_state_of_format_1_resumes() {
    let (harness, name) = (Harness::new(1277, PRP), "unchecked-1277.prp");
    let task_lock = harness.task_lock();
    let fixture = include_bytes!("../../../tests/fixtures/unchecked-1/unchecked-1277.prp");
    fs::write(task_lock.folder().join(name), fixture).unwrap();
    drop(task_lock);
    let (start, result) = harness.finish_from(SOUND);
    assert_eq!((start, result.res64(), result.errors.total()), (607, KNOWN[0].1, 0));
}

#[test]
fn ll_needs_no_time_for_its_check() {
    let harness = Harness::new(1277, Work::Ll);
    let reached = harness.stop_at_once(SOUND, |progress| progress.iteration >= 700);
    assert_eq!(harness.saved(), [reached]);
    assert_eq!(harness.finish_from(SOUND).0, reached);
}

#[test]
fn a_stop_without_a_deadline_checks_its_work() {
    static NEVER: AtomicBool = AtomicBool::new(false);
    let harness = Harness::proving(1277, 3);
    let (outcome, reports) = harness.run_with(
        SOUND,
        &harness.options,
        |flag| Stop::new(&NEVER).with_no_time_to_check().or_without_deadline(flag),
        |progress| progress.iteration >= 700,
    );
    assert!(matches!(outcome, Ok(Outcome::Stopped)) && harness.unchecked_file().is_none());
    assert_eq!(harness.saved(), [reports.last().unwrap().iteration.next_multiple_of(20)]);
}

#[test]
fn both_stages_go_on_from_the_very_iteration_and_find_their_factor_after_any_error() {
    for (stage, exponent, b1, b2, factor) in
        [(Stage::Stage1, 541, 899, 0, FROM_STAGE_1), (Stage::Stage2, 569, 9, 9000, FROM_STAGE_2)]
    {
        for errors in [0, 1] {
            let harness = factoring(exponent, b1, b2, &[]);
            let armed = std::rc::Rc::new(std::cell::Cell::new(false));
            let (is_armed, is_spent) = (armed.clone(), std::cell::Cell::new(errors == 0));
            let engines = FaultInjector::at(
                Multiply,
                move |_| is_armed.get() && !is_spent.replace(true),
                CORRUPT,
            );
            let reached = harness.stop_at_once(&engines, |progress| {
                armed.set(progress.stage == stage && progress.iteration >= 100);
                progress.stage == stage && progress.iteration >= 400
            });
            let (start, found) = harness.finish_from(SOUND);
            assert_eq!(found.new_factors()[0], factor);
            assert!(errors == 1 || start == reached && found.errors.total() == 0, "{start}");
        }
    }
}
