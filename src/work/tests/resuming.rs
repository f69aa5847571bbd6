//! Stopping and resuming: our checkpoints, other programs' savefiles, and the task's folder.

use std::path::Path;
use std::thread;

use sha2::{Digest, Sha256};

use super::*;
use crate::gimps::Pm1Params;
use crate::store::{CheckpointDir, Extension, Form, State};
use crate::work::runner::JacobiCheck;
use crate::work::runner::checkpointer::Checkpointer;

/// A savefile as PRPLL writes it, without the trailer that mersennary appends to its own.
fn bare(header: &str, value: &Modular) -> Vec<u8> {
    let words = value.to_residue().to_word_form();
    [header.as_bytes(), b"\n", &crc32fast::hash(&words).to_le_bytes(), &words].concat()
}

/// PRPLL's savefile for M1277 at iteration 400. Its header claims iteration `k`, and a res64 with
/// the bits of `res64_error` flipped.
fn bare_prp(harness: &Harness, k: u32, res64_error: u32) -> Vec<u8> {
    let res64 = harness.expected(400).to_residue().res64() ^ u64::from(res64_error);
    let header = format!("OWL PRP 13 N=1*2^1277-1 k={k} block=200 res64={res64:016x} err=3 time=1");
    bare(&header, &harness.expected(0).times(&harness.expected(200)))
}

fn is_set_aside(harness: &Harness, iteration: u32) -> bool {
    harness.checkpoint(iteration).with_added_extension("bad").exists()
}

#[test]
fn a_stop_saves_all_the_work_and_the_next_run_goes_on_from_there() {
    for (work, res64) in KNOWN {
        let harness = Harness::new(1277, work);
        let reports = harness.stop_when(SOUND, |progress| progress.iteration > 100);
        let stopped_at = reports.iter().map(|progress| progress.iteration).find(|&at| at > 100);
        let (start, result) = harness.finish_from(SOUND);
        assert!((0..=20).contains(&(start - stopped_at.unwrap())));
        assert_eq!(result.res64(), res64);
    }
}

#[test]
fn a_state_is_saved_as_unconfirmed_while_its_jacobi_check_lasts() {
    let harness = Harness::new(1277, Work::Ll);
    let (task_lock, flag) = (harness.task_lock(), AtomicBool::new(true));
    let checkpoints = CheckpointDir::open(task_lock.folder(), 1277, Extension::Of(WorkType::Ll));
    let (checkpoints, stop) = (checkpoints.unwrap(), Stop::new(&flag));
    let endless: JacobiCheck = |_| loop {
        thread::park();
    };
    let mut checkpointer =
        Checkpointer::open(harness.task.id(), checkpoints.clone(), 1..=1275, Some(endless), &stop)
            .unwrap();
    let residue = harness.expected(1275).to_residue().into();
    let state = State { iteration: 1275, residue, form: Form::Ll { shift: 77 } };
    assert!(matches!(checkpointer.conclude(state, || stop.is_requested()), Ok(false)));
    checkpointer.close();
    drop(task_lock);

    let is_confirmed = || checkpoints.newest(&(1275..=1275)).unwrap().unwrap().confirmed;
    assert!(!is_confirmed());
    assert_eq!(harness.finish(SOUND).res64(), KNOWN[1].1);
    assert!(is_confirmed());
}

#[test]
fn a_finished_test_gives_the_same_result_again_with_little_work() {
    for work in [PRP, Work::Ll] {
        for exponent in [1277, 1279] {
            let harness = Harness::new(exponent, work.clone()).shifted(None);
            let first = harness.finish(SOUND);
            let (start, second) = harness.finish_from(SOUND);
            assert!(start >= 1260);
            assert_eq!(first, second);
        }
    }
}

#[test]
fn a_resumed_test_keeps_its_shift() {
    let harness = Harness::new(1277, Work::Ll);
    harness.reach(600);
    assert_eq!(harness.shifted(Some(5)).finish(SOUND).shift(), 77);
}

#[test]
fn checkpoints_come_by_the_clock_and_three_are_kept() {
    for (work, res64) in KNOWN {
        let harness = Harness::new(1277, work).with(|it| it.checkpoint_every = Duration::ZERO);
        assert_eq!(harness.finish(SOUND).res64(), res64);
        assert_eq!(harness.saved().len(), 3);
    }
}

#[test]
fn a_damaged_or_misnamed_checkpoint_is_set_aside_for_the_one_before() {
    for (work, res64) in KNOWN {
        let harness = Harness::new(1277, work);
        harness.reach(200);
        harness.reach(400);
        let good = fs::read(harness.checkpoint(400)).unwrap();
        harness.plant(400, &good[..good.len() - 1]);
        harness.plant(600, &good);
        harness.plant(800, b"");
        let unfinished = harness.checkpoint(1000).with_added_extension("mersennary.new");
        fs::write(&unfinished, "OWL").unwrap();

        let (start, result) = harness.finish_from(SOUND);
        assert_eq!((start, result.res64()), (200, res64));
        assert!([400, 600, 800].iter().all(|&iteration| is_set_aside(&harness, iteration)));
        assert!(!unfinished.exists());
    }
}

#[test]
fn a_checkpoint_from_a_newer_version_is_refused_and_left_intact() {
    let harness = Harness::new(1277, PRP);
    let mut newer = b"any header\nany body\nMERSENNARY 2\nany trailer".to_vec();
    newer.extend(Sha256::digest(&newer));
    harness.plant(600, &newer);
    let error = harness.fail(SOUND);
    assert!(matches!(error, Error::File(_)) && error.to_string().contains("format 2"));
    assert_eq!(fs::read(harness.checkpoint(600)).unwrap(), newer);
}

#[test]
fn checkpoints_of_format_1_resume() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-1");
    for ((work, res64), (shift, errors)) in KNOWN.into_iter().zip([(0, 2), (737, 10)]) {
        let harness = Harness::new(1277, work);
        let name = harness.checkpoint(600).file_name().unwrap().to_owned();
        harness.plant(600, &fs::read(fixtures.join(name)).unwrap());
        let (start, result) = harness.finish_from(SOUND);
        assert_eq!((start, result.res64()), (600, res64));
        assert_eq!((result.shift(), result.errors.total()), (shift, errors));
    }
}

#[test]
fn a_bare_prp_savefile_resumes_with_its_own_block_length_if_its_res64_is_right() {
    let harness = Harness::new(1277, PRP);
    [400, 600].into_iter().for_each(|k| harness.plant(k, &bare_prp(&harness, k, k - 400)));
    let (start, result) = harness.finish_from(SOUND);
    assert_eq!((start, result.res64(), result.errors.total()), (400, KNOWN[0].1, 3));
    assert!(is_set_aside(&harness, 600));
}

#[test]
fn the_savefiles_of_gpuowl_7_and_older_prpll_builds_resume() {
    let older = |header: String, value: Modular| {
        let words = value.to_residue().to_word_form();
        [format!("{header}{}\n", crc32fast::hash(&words)).as_bytes(), &words].concat()
    };
    let harness = Harness::new(1277, PRP);
    let header =
        format!("OWL PRP 12 1277 800 400 {:016x} 2 ", harness.expected(800).to_residue().res64());
    harness.plant(800, &older(header, harness.expected(0).times(&harness.expected(400))));
    let (start, result) = harness.finish_from(SOUND);
    assert_eq!((start, result.res64(), result.errors.gerbicz), (800, KNOWN[0].1, 2));

    let harness = Harness::new(1277, Work::Ll);
    harness.plant(300, &older("OWL LL 1 E=1277 k=300 CRC=".into(), harness.expected(300)));
    let (start, result) = harness.finish_from(SOUND);
    assert_eq!((start, result.res64()), (300, KNOWN[1].1));
}

#[test]
fn the_unverified_savefile_of_prpll_resumes_only_if_it_is_right() {
    for (error, expected_start) in [(0, 400), (1, 100)] {
        let harness = Harness::new(1277, PRP);
        harness.reach(100);
        let path = harness.folder().join("1277-unverified.prp");
        fs::write(&path, bare_prp(&harness, 400, error)).unwrap();
        let (start, result) = harness.finish_from(SOUND);
        assert_eq!((start, result.res64()), (expected_start, KNOWN[0].1));
        assert!(!path.exists());
    }
}

#[test]
fn a_bare_ll_savefile_resumes_unshifted_if_it_passes_the_jacobi_check() {
    let harness = Harness::new(1277, Work::Ll);
    let number = |value| Modular::from_u64(1277, value);
    // 11 fails the Jacobi check, as 11 - 2 is a square. 2 and 0 come from zeroed memory.
    for (k, value) in
        [(300, harness.expected(300)), (600, number(11)), (900, number(2)), (1275, number(0))]
    {
        harness.plant(k, &bare(&format!("OWL LL 13 N=1*2^1277-1 k={k} time=1.0"), &value));
    }
    let result = harness.finish(SOUND);
    assert_eq!((result.res64(), result.shift(), result.errors.jacobi), (KNOWN[1].1, 0, 1));
    assert!([600, 900, 1275].iter().all(|&iteration| is_set_aside(&harness, iteration)));
}

#[test]
#[ignore = "reads MERSENNARY_SAMPLES"]
fn samples_savefiles_written_by_prpll_resume() {
    let samples = samples();
    let sample = |path| fs::read(samples.join(path)).unwrap();
    let harness = Harness::new(800_011, PRP);
    harness.plant(420_000, &sample("prp-half-done/800011/800011-000420000.prp"));
    assert_eq!(harness.reach(420_000), 0xc6181024c2f1ad2d);

    let (harness, file) =
        (Harness::new(800_011, Work::Ll), sample("ll-begun/ll-800011/800011-000100000.ll"));
    harness.plant(100_000, &file);
    let s =
        Modular::from(&Residue::from_word_form(800_011, &file[file.len() - 100_004..]).unwrap());
    assert_eq!(harness.reach(100_001), s.squared().minus_power_of_two(1).to_residue().res64());
}

#[test]
fn a_test_finishes_even_if_no_checkpoint_can_be_written() {
    for (work, res64) in KNOWN {
        let harness = Harness::new(1277, work);
        let folder = harness.folder();
        let (outcome, _) = harness.run(SOUND, None, |progress| {
            if progress.iteration == 0 {
                fs::remove_dir_all(&folder).unwrap();
                fs::write(&folder, "a file in the folder's place").unwrap();
            }
            false
        });
        let Ok(Outcome::Finished(result)) = outcome else { panic!("{outcome:?}") };
        assert_eq!(result.res64(), res64);
        assert!(TaskLock::take(harness.dir.path(), harness.task.id()).is_err());
    }
}

#[test]
fn a_task_lock_keeps_others_out_while_it_lasts() {
    let harness = Harness::new(1277, PRP);
    let is_free = |test| TaskLock::take(harness.dir.path(), test).unwrap().is_some();
    let task_lock = harness.task_lock();
    assert!(!is_free(harness.task.id()) && !is_free(harness.task.id()));
    assert!(is_free(valid(1277, Work::Ll).id()));
    drop(task_lock);
    assert!(is_free(harness.task.id()));
    assert_eq!(fs::read_dir(harness.dir.path()).unwrap().count(), 0);
}

#[test]
fn the_end_of_one_attempt_at_p_minus_1_spares_what_a_queued_one_could_resume() {
    let pm1 = |b1, b2| Work::Pm1 {
        params: Pm1Params { b1, b2, ..Pm1Params::default() },
        factors: Factors::default(),
    };
    let harness = Harness::new(1277, pm1(Some(30), Some(900)));
    let names = [
        "1277-000000005.30.stage1",
        "1277-000000005.30-900.stage2",
        "1277-000000005.30-500.stage2",
        "unchecked-1277.70.stage1",
    ];
    for (keep, queued, expected) in [
        (false, vec![], [false; 4]),
        (false, vec![pm1(Some(70), Some(900))], [false, false, false, true]),
        (false, vec![pm1(Some(30), Some(500))], [true, false, true, false]),
        (false, vec![pm1(None, None)], [true, false, true, true]),
        (true, vec![pm1(Some(70), None)], [true; 4]),
    ] {
        let task_lock = harness.task_lock();
        names.iter().for_each(|name| fs::write(task_lock.folder().join(name), "").unwrap());
        let tasks = queued.iter().map(|work| Task { exponent: 1277, work: work.clone() });
        task_lock.clean_up(&harness.task.work, keep, &Vec::from_iter(tasks)).unwrap();
        task_lock.prepare(&harness.task.work).unwrap();
        let left = names.map(|name| task_lock.folder().join(name).exists());
        assert_eq!(left, expected, "{queued:?}");
    }
}
