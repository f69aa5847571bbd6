//! Stops, checkpoints and the test's folder.

use std::path::Path;
use std::thread;

use sha2::{Digest, Sha256};

use super::saboteur::{Operation, Saboteur};
use super::*;
use crate::gimps::Effort;
use crate::store::checkpoint::{Form, State};
use crate::store::shelf::{Extension, Shelf};
use crate::work::job::Audit;
use crate::work::ledger::Ledger;

/// A savefile as PRPLL writes it, with no trailer.
fn bare(header: &str, value: &Modular) -> Vec<u8> {
    let words = value.to_residue().to_word_form();
    [header.as_bytes(), b"\n", &crc32fast::hash(&words).to_le_bytes(), &words].concat()
}

fn is_set_aside(bench: &Bench, iteration: u32) -> bool {
    bench.checkpoint(iteration).with_added_extension("bad").exists()
}

#[test]
fn a_stop_saves_all_the_work_and_the_next_run_goes_on_from_there() {
    for (kind, res64) in KNOWN {
        let bench = Bench::new(1277, kind);
        let mut stopped_at = None;
        let outcome = bench.watch(&BuiltinSource, None, |progress| {
            stopped_at = stopped_at.or(Some(progress.iteration).filter(|&at| at > 100));
            stopped_at.is_some()
        });
        assert_eq!(outcome.unwrap(), Outcome::Stopped);
        let (start, verdict) = bench.finish_from(&BuiltinSource);
        assert!((0..=20).contains(&(start - stopped_at.unwrap())));
        assert_eq!(verdict.residue.res64(), res64);
    }
}

#[test]
fn a_stop_does_not_begin_a_check_that_cannot_fit() {
    // The check would take 2,000 squarings of at least 10 ms.
    let slow = Saboteur::always(|site| {
        if site.operation == Operation::Square {
            thread::sleep(Duration::from_millis(10));
        }
    });
    let bench = Bench::new(859_447, Kind::Prp);
    let outcome = bench.watch(&slow, None, |progress| progress.iteration > 0);
    assert_eq!((outcome.unwrap(), bench.saved()), (Outcome::Stopped, vec![]));
}

#[test]
fn a_state_is_saved_as_unconfirmed_while_its_audit_lasts() {
    let bench = Bench::new(1277, LL);
    let (claim, flag) = (bench.claim(), AtomicBool::new(true));
    let (shelf, stop) =
        (Shelf::open(claim.folder(), 1277, Extension::Ll).unwrap(), Stop::new(&flag));
    let endless: Audit = |_| loop {
        thread::park();
    };
    let mut ledger =
        Ledger::open(bench.test, shelf.clone(), 1..=1275, Some(endless), &stop).unwrap();
    let residue = bench.expected(1275).to_residue().into();
    let state = State { iteration: 1275, residue, form: Form::Ll { shift: 77 } };
    assert!(matches!(ledger.conclude(state, || stop.is_requested()), Ok(false)));
    ledger.close();
    drop(claim);

    let is_confirmed = || shelf.newest(&(1275..=1275)).unwrap().unwrap().confirmed;
    assert!(!is_confirmed());
    assert_eq!(bench.finish(&BuiltinSource).residue.res64(), KNOWN[1].1);
    assert!(is_confirmed());
}

#[test]
fn a_finished_test_gives_the_same_verdict_again_with_little_work() {
    for kind in [Kind::Prp, Kind::Ll { shift: None }] {
        for exponent in [1277, 1279] {
            let bench = Bench::new(exponent, kind);
            let first = bench.finish(&BuiltinSource);
            let (start, second) = bench.finish_from(&BuiltinSource);
            assert!(start >= 1260);
            assert_eq!(first, second);
        }
    }
}

#[test]
fn a_resumed_test_keeps_its_shift() {
    let mut bench = Bench::new(1277, LL);
    bench.reach(600);
    bench.test = Test::new(1277, Kind::Ll { shift: Some(5) }).unwrap();
    assert_eq!(bench.finish(&BuiltinSource).shift, 77);
}

#[test]
fn checkpoints_come_by_the_clock_and_three_are_kept() {
    for (kind, res64) in KNOWN {
        let bench = Bench { checkpoint_every: Duration::ZERO, ..Bench::new(1277, kind) };
        assert_eq!(bench.finish(&BuiltinSource).residue.res64(), res64);
        assert_eq!(bench.saved().len(), 3);
    }
}

#[test]
fn a_damaged_or_misnamed_checkpoint_is_set_aside_for_the_one_before() {
    for (kind, res64) in KNOWN {
        let bench = Bench::new(1277, kind);
        bench.reach(200);
        bench.reach(400);
        let good = fs::read(bench.checkpoint(400)).unwrap();
        bench.plant(400, &good[..good.len() - 1]);
        bench.plant(600, &good);
        bench.plant(800, b"");
        let unfinished = bench.checkpoint(1000).with_added_extension("mersennary.new");
        fs::write(&unfinished, "OWL").unwrap();

        let (start, verdict) = bench.finish_from(&BuiltinSource);
        assert_eq!((start, verdict.residue.res64()), (200, res64));
        assert!([400, 600, 800].iter().all(|&iteration| is_set_aside(&bench, iteration)));
        assert!(!unfinished.exists());
    }
}

#[test]
fn a_checkpoint_from_a_newer_version_is_refused_and_left_intact() {
    let bench = Bench::new(1277, Kind::Prp);
    let mut newer = b"any header\nany body\nMERSENNARY 2\nany trailer".to_vec();
    newer.extend(Sha256::digest(&newer));
    bench.plant(600, &newer);
    let error = bench.watch(&BuiltinSource, None, |_| false).unwrap_err();
    assert!(matches!(error, Error::Folder { .. }) && error.to_string().contains("format 2"));
    assert_eq!(fs::read(bench.checkpoint(600)).unwrap(), newer);
}

#[test]
fn checkpoints_of_format_1_resume() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-1");
    for ((kind, res64), (shift, errors)) in KNOWN.into_iter().zip([(0, 2), (737, 10)]) {
        let bench = Bench::new(1277, kind);
        let name = bench.checkpoint(600).file_name().unwrap().to_owned();
        bench.plant(600, &fs::read(fixtures.join(name)).unwrap());
        let (start, verdict) = bench.finish_from(&BuiltinSource);
        assert_eq!((start, verdict.residue.res64()), (600, res64));
        assert_eq!((verdict.shift, verdict.errors.total()), (shift, errors));
    }
}

#[test]
fn a_bare_prp_savefile_resumes_with_its_own_block_length_if_its_res64_is_right() {
    let bench = Bench::new(1277, Kind::Prp);
    let product = bench.expected(0).times(&bench.expected(200));
    let res64 = bench.expected(400).to_residue().res64();
    for k in [400, 600] {
        let header = format!(
            "OWL PRP 13 N=1*2^1277-1 k={k} block=200 res64={:016x} err=3 time=1.0",
            res64 ^ u64::from(k - 400)
        );
        bench.plant(k, &bare(&header, &product));
    }
    let (start, verdict) = bench.finish_from(&BuiltinSource);
    assert_eq!((start, verdict.residue.res64(), verdict.errors.total()), (400, KNOWN[0].1, 3));
    assert!(is_set_aside(&bench, 600));
}

#[test]
fn the_savefiles_of_gpuowl_7_and_older_prpll_builds_resume() {
    let older = |header: String, value: Modular| {
        let words = value.to_residue().to_word_form();
        [format!("{header}{}\n", crc32fast::hash(&words)).as_bytes(), &words].concat()
    };
    let bench = Bench::new(1277, Kind::Prp);
    let header =
        format!("OWL PRP 12 1277 800 400 {:016x} 2 ", bench.expected(800).to_residue().res64());
    bench.plant(800, &older(header, bench.expected(0).times(&bench.expected(400))));
    let (start, verdict) = bench.finish_from(&BuiltinSource);
    assert_eq!((start, verdict.residue.res64(), verdict.errors.gerbicz), (800, KNOWN[0].1, 2));

    let bench = Bench::new(1277, LL);
    bench.plant(300, &older("OWL LL 1 E=1277 k=300 CRC=".into(), bench.expected(300)));
    let (start, verdict) = bench.finish_from(&BuiltinSource);
    assert_eq!((start, verdict.residue.res64()), (300, KNOWN[1].1));
}

#[test]
fn the_unverified_savefile_of_prpll_resumes_only_if_it_is_right() {
    for (error, expected_start) in [(0, 400), (1, 100)] {
        let bench = Bench::new(1277, Kind::Prp);
        bench.reach(100);
        let res64 = bench.expected(400).to_residue().res64() ^ error;
        let header =
            format!("OWL PRP 13 N=1*2^1277-1 k=400 block=200 res64={res64:016x} err=0 time=1");
        let path = bench.folder().join("1277-unverified.prp");
        fs::write(&path, bare(&header, &bench.expected(0).times(&bench.expected(200)))).unwrap();
        let (start, verdict) = bench.finish_from(&BuiltinSource);
        assert_eq!((start, verdict.residue.res64()), (expected_start, KNOWN[0].1));
        assert!(!path.exists());
    }
}

#[test]
fn a_bare_ll_savefile_resumes_unshifted_if_it_passes_the_jacobi_check() {
    let bench = Bench::new(1277, LL);
    let number = |value| Modular::from_u64(1277, value);
    // 11 - 2 is a square, and 2 is where zeroed data ends up.
    for (k, value) in
        [(300, bench.expected(300)), (600, number(11)), (900, number(2)), (1275, number(0))]
    {
        bench.plant(k, &bare(&format!("OWL LL 13 N=1*2^1277-1 k={k} time=1.0"), &value));
    }
    let verdict = bench.finish(&BuiltinSource);
    assert_eq!((verdict.residue.res64(), verdict.shift, verdict.errors.jacobi), (KNOWN[1].1, 0, 1));
    assert!([600, 900, 1275].iter().all(|&iteration| is_set_aside(&bench, iteration)));
}

#[test]
fn savefiles_written_by_prpll_resume() {
    let Some(samples) = samples() else { return };
    let sample = |path| fs::read(samples.join(path)).unwrap();
    let bench = Bench::new(800_011, Kind::Prp);
    bench.plant(420_000, &sample("prp-half-done/800011/800011-000420000.prp"));
    assert_eq!(bench.reach(420_000), 0xc6181024c2f1ad2d);

    let (bench, file) = (Bench::new(800_011, LL), sample("ll-begun/ll-800011/800011-000100000.ll"));
    bench.plant(100_000, &file);
    let s =
        Modular::from(&Residue::from_word_form(800_011, &file[file.len() - 100_004..]).unwrap());
    assert_eq!(bench.reach(100_001), s.squared().minus_power_of_two(1).to_residue().res64());
}

#[test]
fn a_test_finishes_even_if_no_checkpoint_can_be_written() {
    for (kind, res64) in KNOWN {
        let bench = Bench::new(1277, kind);
        let folder = bench.folder();
        let outcome = bench.watch(&BuiltinSource, None, |progress| {
            if progress.iteration == 0 {
                fs::remove_dir_all(&folder).unwrap();
                fs::write(&folder, "a file in the folder's place").unwrap();
            }
            false
        });
        let Ok(Outcome::Finished(verdict)) = outcome else { panic!("{outcome:?}") };
        assert_eq!(verdict.residue.res64(), res64);
        assert!(matches!(Claim::take(bench.dir.path(), bench.test), Err(Error::Folder { .. })));
    }
}

#[test]
fn a_claim_keeps_others_out_while_it_lasts() {
    let bench = Bench::new(1277, Kind::Prp);
    let is_free = |test| Claim::take(bench.dir.path(), test).unwrap().is_some();
    let claim = bench.claim();
    assert!(!is_free(bench.test) && !is_free(bench.test));
    assert!(is_free(Test::new(1277, LL).unwrap()));
    drop(claim);
    assert!(is_free(bench.test));
    assert_eq!(fs::read_dir(bench.dir.path()).unwrap().count(), 0);
}

#[test]
fn cleaning_up_spares_the_checkpoints_of_a_prime_and_the_files_of_a_user() {
    let cleaned = |exponent, users_file: Option<&str>| {
        let bench = Bench::new(exponent, Kind::Prp);
        let (verdict, folder) = (bench.finish(&BuiltinSource), bench.folder());
        if let Some(name) = users_file {
            fs::write(folder.join(name), "").unwrap();
        }
        bench.claim().clean_up(verdict.is_prime, &[]).unwrap();
        let names = fs::read_dir(folder).ok()?.map(|entry| entry.unwrap().file_name());
        let mut names: Vec<_> = names.collect();
        names.sort();
        Some(names)
    };
    assert_eq!(cleaned(1277, None), None);
    assert_eq!(cleaned(1277, Some("notes.txt")).unwrap(), ["notes.txt"]);
    assert_eq!(cleaned(1279, None).unwrap(), ["1279-000001260.prp", "reported"]);
}

#[test]
fn the_end_of_one_attempt_at_p_minus_1_spares_what_a_queued_one_could_resume() {
    let effort = |b1, b2| Effort { b1, b2, ..Effort::default() };
    let bench = Bench::new(1277, Kind::Pm1(effort(Some(30), Some(900))));
    let names = [
        "1277-000000005.30.stage1",
        "1277-000000005.30-900.stage2",
        "1277-000000005.30-500.stage2",
        "unchecked-1277.70.stage1",
    ];
    for (keep, queued, expected) in [
        (false, vec![], [false; 4]),
        (false, vec![effort(Some(70), Some(900))], [false, false, false, true]),
        (false, vec![effort(Some(30), Some(500))], [true, false, true, false]),
        (false, vec![effort(None, None)], [true, false, true, true]),
        (true, vec![effort(Some(70), None)], [true; 4]),
    ] {
        let claim = bench.claim();
        names.iter().for_each(|name| fs::write(claim.folder().join(name), "").unwrap());
        let tests = queued.iter().map(|&other| Test::new(1277, Kind::Pm1(other)).unwrap());
        claim.clean_up(keep, &Vec::from_iter(tests)).unwrap();
        claim.prepare().unwrap();
        assert_eq!(names.map(|name| claim.folder().join(name).exists()), expected, "{queued:?}");
    }
}
