//! Other programs' savefiles, and other people's files.

use std::fs::{self, Permissions};
#[cfg(unix)]
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use malachite_nz::natural::Natural;
use serde_json::json;

use crate::common::{Scratch, shared_file};
use crate::{AID, ll, mersenne, prp, res64, summaries};

const RUN: &str = "run --exit-when-idle --engine builtin";
/// What GpuOwl 6 and Python's `hashlib.blake2b` give for S(300) of M1277.
const LL_HASH: &str = "c58d735a0f7b0541";

fn savefile(header: &str, residue: &Natural) -> Vec<u8> {
    let mut words = Vec::from_iter(residue.limbs().flat_map(|limb| limb.to_le_bytes()));
    words.resize(160, 0);
    [header.as_bytes(), b"\n", &words].concat()
}

/// GpuOwl 6's savefile for M1277 after so many blocks of 400 iterations.
fn gpuowl6_prp(version: u32, blocks: u32) -> Vec<u8> {
    let (m, mut x, mut product) = (mersenne(1277), Natural::from(3u32), Natural::from(1u32));
    for _ in 0..blocks {
        product = product * &x % &m;
        x = (0..400).fold(x, |x, _| &x * &x % &m);
    }
    let (k, errors) = (400 * blocks, if version == 10 { " 2" } else { "" });
    savefile(&format!("OWL PRP {version} 1277 {k} 400 {}{errors}", res64(&x)), &product)
}

fn gpuowl6_ll() -> Vec<u8> {
    let m = mersenne(1277);
    let s = (0..300).fold(Natural::from(4u32), |s, _| (&s * &s - Natural::from(2u32)) % &m);
    savefile(&format!("OWL LL 1 1277 300 0 {LL_HASH}"), &s)
}

fn flipped(mut file: Vec<u8>) -> Vec<u8> {
    file[100] ^= 1;
    file
}

/// Runs `prp` or `ll` on M1277, and gives the log.
#[track_caller]
fn assert_starts_at(scratch: &Scratch, command: &str, iteration: u32) -> String {
    let run = scratch.run(&format!("{command} 1277 --engine builtin"));
    assert_eq!(summaries(&[run.json()]), [if command == "ll" { ll(1277) } else { prp(1277) }]);
    let start = format!("starting at iteration {iteration},");
    assert!(run.stderr.contains(&start), "{}", run.stderr);
    run.stderr
}

/// The files and folders below `folder`.
fn tree(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| [tree(&path), vec![path]].concat()).collect()
}

#[test]
fn a_savefile_of_gpuowl_6_resumes_once_and_stays_as_it_is() {
    for (command, name, file, iteration) in [
        ("prp", "1277/1277.owl", gpuowl6_prp(10, 2), 800),
        ("prp", "1277.owl", gpuowl6_prp(9, 1), 400),
        ("ll", "1277/1277.ll.owl", gpuowl6_ll(), 300),
    ] {
        let scratch = Scratch::new();
        scratch.write(name, &file);
        assert_starts_at(&scratch, command, iteration);
        fs::remove_file(scratch.path("results.txt")).unwrap();
        let log = assert_starts_at(&scratch, command, 0);
        assert!(log.contains(&format!("{name} is not resumed: its test was finished")), "{log}");
        assert_eq!(fs::read(scratch.path(name)).unwrap(), file);
    }
}

#[test]
fn a_test_that_gpuowl_6_finished_is_not_resumed() {
    let result = |p, kind| format!(r#"{{"status":"C", "exponent":"{p}", "worktype":"{kind}"}}"#);
    for (name, text, iteration) in [
        ("results.txt", result(1277, "LL"), 0),
        ("gpuowl.log", format!("2020-09-01 12:00:00 rig1 {}", result(1277, "LL")), 0),
        ("results.txt", result(1277, "PM1") + "\n" + &result(12_777, "LL"), 300),
    ] {
        let scratch = Scratch::new();
        scratch.write("1277/1277.ll.owl", gpuowl6_ll());
        scratch.write(name, text + "\n");
        assert_starts_at(&scratch, "ll", iteration);
    }
}

#[test]
fn a_wrong_savefile_of_gpuowl_6_gives_way_to_the_one_before() {
    let scratch = Scratch::new();
    scratch.write("1277/1277-old.owl", gpuowl6_prp(10, 1));
    scratch.write("1277/1277.owl", flipped(gpuowl6_prp(10, 2)));
    scratch.run("prp 1277 --engine builtin --iters 1000").succeeded();
    assert!(scratch.has("1277/1277-000000800.prp.bad"));
    fs::remove_file(scratch.path("1277/1277-000000800.prp")).unwrap();
    let log = assert_starts_at(&scratch, "prp", 400);
    assert!(log.contains("1277.owl is not resumed: it has failed its check"), "{log}");

    scratch.write("1277/1277.ll.owl", flipped(gpuowl6_ll()));
    let log = assert_starts_at(&scratch, "ll", 0);
    assert!(log.contains("1277.ll.owl is not resumed: it is damaged"), "{log}");
}

#[test]
fn more_iterations_count_from_the_savefile_of_gpuowl_6() {
    let scratch = Scratch::new();
    scratch.write("1277/1277.owl", gpuowl6_prp(10, 1));
    scratch.write("worktodo.txt", "PRP=1277\n");
    let more = || scratch.run("run --engine builtin --more-iters 400").json()["iteration"].take();
    assert_eq!([more(), more()], [800, 1200]);
}

#[test]
fn more_iterations_count_from_an_unchecked_state() {
    let scratch = Scratch::new();
    let at_607 = include_bytes!("../../fixtures/unchecked-1/unchecked-1277.prp");
    scratch.write("1277/unchecked-1277.prp", at_607);
    scratch.write("worktodo.txt", "PRP=1277\n");
    assert_eq!(scratch.run("run --engine builtin --more-iters 93").json()["iteration"], 700);
}

#[test]
#[ignore = "reads MERSENNARY_SAMPLES"]
fn samples_a_savefile_of_gpuowl_6_resumes() {
    let read = |name| fs::read(shared_file("samples/ordinary-inputs/gpuowl6-prp").join(name));
    let (scratch, names) =
        (Scratch::new(), ["216091/216091.owl", "216091/proof/3377", "worktodo.txt"]);
    names.iter().for_each(|name| scratch.write(name, read(name).unwrap()));
    assert_eq!(
        scratch.run("run --engine builtin --more-iters 200").json(),
        json!({"exponent": 216_091, "iteration": 5000, "res64": "d364700ca6f74bc0"})
    );
    assert!(names.iter().all(|name| fs::read(scratch.path(name)).unwrap() == read(name).unwrap()));
}

#[test]
fn savefiles_that_cannot_be_resumed_are_named_and_left_alone() {
    let theirs = [
        ("Prime95", "p0001277"),
        ("Prime95", "m0001277.bu2"),
        ("Mlucas", "q1277"),
        ("Mlucas", "p1277.s1"),
        ("PrMers", "m_1277.ckpt"),
        ("PrMers", "llsafe_m_1277.ckpt"),
        ("PrMers", "1277prp.mers"),
    ];
    let others = ["p0001279", "p12777", "p1277.txt", "m_11277.ckpt", "12777prp.mers"];
    let names = || theirs.map(|(_, name)| name).into_iter().chain(others);
    let scratch = Scratch::new();
    names().for_each(|name| scratch.write(name, name));
    let log = assert_starts_at(&scratch, "prp", 0);
    for (program, name) in theirs {
        assert!(log.contains(&format!("{program}'s {name} is left alone")), "{log}");
    }
    assert_eq!(log.matches("is left alone").count(), theirs.len(), "{log}");
    assert!(names().all(|name| scratch.read(name) == name));
}

/// M1277 is composite. M1279 is prime, so its second test archives the first.
#[test]
fn cleaning_up_and_archiving_touch_only_the_names_that_we_write() {
    for p in [1277, 1279] {
        let theirs = [
            "{p}-notes.txt",
            "{p}-000000400.prp.backup",
            "{p}-000000400.prp.new",
            "{p}-000000400.ll",
            "{p}-400.prp",
            "{p}-x.new",
            "{p}-old.p1.owl",
            "unchecked-{p}.txt",
            "proof/notes.txt",
            "proof/notes.new",
        ]
        .map(|name| format!("{p}/{}", name.replace("{p}", &p.to_string())));
        let ours = ["{p}-000000020.prp.bad", "unchecked-{p}.prp.mersennary.new"]
            .map(|name| format!("{p}/{}", name.replace("{p}", &p.to_string())));
        let scratch = Scratch::new();
        theirs.iter().chain(&ours).for_each(|name| scratch.write(name, name));
        for _ in 0..2 {
            scratch.run(&format!("prp {p} --engine builtin --proof-power 2")).succeeded();
        }
        for name in &theirs {
            assert_eq!(&scratch.read(name), name);
        }
        assert!(ours.iter().all(|name| !scratch.path(name).exists()));
        if p == 1277 {
            assert_eq!(tree(&scratch.path("1277")).len(), theirs.len() + 1);
        } else {
            assert_eq!(scratch.names("1279/prime-1/proof"), scratch.names("1279/proof")[..3]);
        }
    }
}

#[cfg(unix)]
#[test]
#[ignore = "only root can give files away"]
fn a_run_as_root_leaves_everything_in_a_users_folder_to_that_user() {
    const USER: (u32, u32) = (1234, 5678);
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=1279\n# mine\n");
    scratch.write("worktodo.add", "Test=127\n");
    for path in [tree(&scratch.path("")), vec![scratch.path("")]].concat() {
        chown(path, Some(USER.0), Some(USER.1)).unwrap();
    }
    scratch.run(&format!("{RUN} --proof-power 2")).succeeded();
    scratch.run("prp 1279 --engine builtin --iters 1000 --dir new/folder").succeeded();
    scratch.run("prp 1279 --engine builtin --iters 1000").succeeded();
    let mut paths = tree(&scratch.path(""));
    assert!(paths.contains(&scratch.path("proof/1279-2.proof")), "{paths:?}");
    paths.retain(|path| path.metadata().map(|file| (file.uid(), file.gid())).unwrap() != USER);
    assert!(paths.is_empty(), "{paths:?}");
}

#[cfg(unix)]
#[test]
#[ignore = "only root can give files away"]
fn a_run_as_root_leaves_older_results_readable_to_the_owner_of_the_work_file() {
    let scratch = Scratch::new();
    scratch.write("results-0.txt", "");
    scratch.write("mersennary.log", "");
    fs::hard_link(scratch.path("mersennary.log"), scratch.path("../elsewhere")).unwrap();
    scratch.write("worktodo-0.txt", "PRP=11\n");
    chown(scratch.path("worktodo-0.txt"), Some(1234), None).unwrap();
    for (name, mode) in
        [("worktodo-0.txt", 0o600), ("results-0.txt", 0o644), ("mersennary.log", 0o644)]
    {
        fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
    }
    scratch.run(RUN).succeeded();
    let files =
        ["results-0.txt", "mersennary.log"].map(|name| scratch.path(name).metadata().unwrap());
    assert_eq!(files.map(|file| (file.uid(), file.mode() & 0o777)), [(1234, 0o600), (0, 0o644)]);
}

#[cfg(unix)]
#[test]
fn ids_get_no_more_readers_than_their_work_file_has() {
    for (name, mode) in
        [("worktodo.txt", 0o600), ("worktodo-0.txt", 0o640), ("worktodo.add", 0o600)]
    {
        let scratch = Scratch::new();
        for older in ["mersennary.log", "results.txt"] {
            scratch.write(older, "\n");
        }
        scratch.write(name, format!("PRP={AID},1277\nFactor={AID},1277,70,71\n"));
        fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
        let assert_private = |least_files| {
            let mut paths = tree(&scratch.path(""));
            paths.retain(|path| fs::read_to_string(path).is_ok_and(|text| text.contains(AID)));
            assert!(paths.len() >= least_files, "{paths:?}");
            for path in [paths, vec![scratch.path("mersennary.log")]].concat() {
                assert_eq!(path.metadata().unwrap().mode() & 0o777, mode, "{path:?} from {name}");
            }
        };
        // The locks keep the result in its pending record.
        let locks = ["results.txt.lck", "results-0.txt.lck"];
        locks.iter().for_each(|lock| scratch.write(lock, ""));
        let mut daemon = scratch.start(RUN);
        daemon.wait_for_log("the result is safe");
        assert_private(2);
        locks.iter().for_each(|lock| fs::remove_file(scratch.path(lock)).unwrap());
        daemon.finish().succeeded();
        assert_private(2);
    }
}

#[test]
fn p_minus_1_with_other_bounds_spares_a_queued_attempt() {
    let lines = ["Pminus1=1,2,9697,-1,300,12000", "B1=300,B2=12000;PRP=1,2,9697,-1,30,2"];
    for line in lines {
        let scratch = Scratch::new();
        scratch.run("pm1 9697 --b1 300 --b2 0 --keep-checkpoints --engine builtin").succeeded();
        fs::remove_file(scratch.path("pm1-9697/reported")).unwrap();
        let begun = scratch.names("pm1-9697");
        assert!(!begun.is_empty());
        scratch.write("worktodo.txt", format!("{line}\n"));
        for options in ["--b1 20 --b2 50", "--b1 30 --b2 0 --keep-checkpoints", "--b1 20 --b2 0"] {
            scratch.run(&format!("pm1 9697 {options} --engine builtin")).succeeded();
            let left = scratch.names("pm1-9697");
            assert!(begun.iter().all(|name| left.contains(name)), "{options}: {left:?}");
        }
        scratch.run(RUN).succeeded();
        assert_eq!(scratch.results("results.txt")[4]["factors"][0], "724126946527");
        assert!(!scratch.has("pm1-9697"));
    }
}

#[test]
fn a_test_of_a_cofactor_spares_the_checkpoints_of_a_queued_line() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", format!("PRP={AID},1,2,1063,-1\n"));
    scratch.run("run --engine builtin --more-iters 600").succeeded();
    scratch.run("prp 1063 --factors 1485761479 --engine builtin").succeeded();
    let log = scratch.run(RUN).succeeded().stderr;
    assert!(!log.contains("starting at iteration 0,"), "{log}");
    let results = scratch.results("results.txt");
    assert_eq!((summaries(&results[1..]), &results[1]["aid"]), (vec![prp(1063)], &json!(AID)));
    assert!(!scratch.has("1063"));
}
