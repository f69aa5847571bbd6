//! `--residue-dir`: proof residues on another disk, which may be changed, shared or unmounted.

use std::fs;
use std::path::Path;

use super::on_faulty_disk;
use crate::common::os::{SIGKILL, SIGTERM};
use crate::common::{Running, Scratch, assert_has};

const PRP: &str = "prp 1277 --engine builtin --proof-power 3";
/// The residues of this proof are at iterations 160, 320, 480, 639, 799, 959 and 1119.
const MD5: &str = "f552f388aa55d749a9c91dd0102545f0";

/// A work folder, with the empty folders `../a` and `../b` for two more disks.
fn with_disks() -> Scratch {
    let scratch = Scratch::new();
    ["../a", "../b"].iter().for_each(|disk| fs::create_dir(scratch.path(disk)).unwrap());
    scratch
}

/// The folders of the tests on a disk.
fn test_folders(scratch: &Scratch, disk: &str) -> Vec<String> {
    let inside = |folder: String| {
        scratch.names(&folder).into_iter().map(move |name| format!("{folder}/{name}"))
    };
    inside(disk.into()).flat_map(inside).collect()
}

fn residues(scratch: &Scratch, disk: &str) -> Vec<String> {
    let names = test_folders(scratch, disk).into_iter().flat_map(|folder| scratch.names(&folder));
    names.filter(|name| name != "used-by.txt").collect()
}

/// Leaves an empty mount point at `../a`.
fn unmount(scratch: &Scratch) {
    fs::rename(scratch.path("../a"), scratch.path("../unmounted")).unwrap();
    fs::create_dir(scratch.path("../a")).unwrap();
}

fn mount(scratch: &Scratch) {
    assert_eq!(scratch.names("../a"), [""; 0], "the mount point was written to");
    for name in scratch.names("../unmounted") {
        let [from, to] = ["../unmounted", "../a"].map(|disk| scratch.path(disk).join(&name));
        fs::rename(from, to).unwrap();
    }
    fs::remove_dir(scratch.path("../unmounted")).unwrap();
}

#[test]
fn the_option_may_be_added_changed_and_dropped_during_a_test() {
    let scratch = with_disks();
    for options in ["--iters 200", "--iters 400 --residue-dir ../a", "--iters 700 -tmpDir ../b"] {
        scratch.run(&format!("{PRP} {options}")).succeeded();
    }
    scratch.run(&format!("{PRP} --iters 900")).succeeded();
    assert_eq!(scratch.names("1277/proof"), ["160", "799"]);
    assert_eq!(residues(&scratch, "../a"), ["320"]);
    assert_eq!(residues(&scratch, "../b"), ["480", "639"]);

    scratch.write("mersennary.toml", "residue-dir = '../a'");
    assert_eq!(scratch.run(PRP).json()["proof"]["md5"], MD5);
    assert_eq!([test_folders(&scratch, "../a"), test_folders(&scratch, "../b")], [[""; 0]; 2]);
    assert!(!scratch.has("1277"));
}

#[test]
fn two_work_folders_share_a_disk_even_for_one_exponent() {
    let scratch = with_disks();
    let run = |options| scratch.run(&format!("{PRP} --residue-dir ../a {options}")).json();
    run("--dir one --iters 400");
    assert_eq!(run("--dir other")["proof"]["md5"], MD5);
    assert_eq!(residues(&scratch, "../a"), ["160", "320"]);
    assert_eq!(run("--dir one")["proof"]["md5"], MD5);
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir(to).unwrap();
    for entry in fs::read_dir(from).unwrap().flatten() {
        match entry.path().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

#[test]
fn a_copy_of_a_work_folder_leaves_the_originals_residues_and_a_moved_one_keeps_its_own() {
    let scratch = with_disks();
    let run = |options| scratch.run(&format!("{PRP} --residue-dir ../a {options}")).json();
    run("--dir original --iters 400");
    for copy in ["cleaned", "finished", "begun"] {
        copy_folder(&scratch.path("original"), &scratch.path(copy));
    }
    scratch.run("clean 1277 --yes --dir cleaned").succeeded();
    assert!(!scratch.has("cleaned/1277"));
    assert_eq!(run("--dir finished")["proof"]["md5"], MD5);
    assert_eq!(residues(&scratch, "../a"), ["160", "320"]);

    // Once a copy has run, the original leaves the residues too, and the last to end removes them.
    run("--dir begun --iters 500");
    fs::rename(scratch.path("original"), scratch.path("moved")).unwrap();
    assert_eq!(run("--dir moved")["proof"]["md5"], MD5);
    assert_eq!(run("--dir begun")["proof"]["md5"], MD5);
    assert_eq!(test_folders(&scratch, "../a"), [""; 0]);
}

#[test]
fn tests_wait_for_a_disk_that_is_not_mounted_while_other_lines_run() {
    let scratch = with_disks();
    scratch.run(&format!("{PRP} --residue-dir ../a --iters 400")).succeeded();
    unmount(&scratch);
    scratch.write("worktodo.txt", "PRP=1277\nPRP=1283\nTest=127\n");
    let mut daemon =
        scratch.start("run --exit-when-idle --engine builtin --proof-power 3 --residue-dir ../a");
    daemon.wait_until(|_| scratch.read("worktodo.txt") == "PRP=1277\nPRP=1283\n");
    scratch.await_status(&mut daemon, |status| {
        status["workers"][0]["blocked_by"]
            .as_str()
            .is_some_and(|why| why.contains("Mount its disk"))
    });
    mount(&scratch);
    daemon.finish().succeeded();
    let proofs = scratch.results("results.txt").into_iter().map(|result| result["proof"].clone());
    assert!(proofs.skip(1).all(|proof| proof["power"] == 3));
    assert_eq!(scratch.names("proof"), ["1277-3.proof", "1283-3.proof"]);
}

#[test]
fn a_disk_is_recognised_at_a_new_mount_point() {
    let scratch = with_disks();
    scratch.run(&format!("{PRP} --residue-dir ../a --iters 400")).succeeded();
    unmount(&scratch);
    let result = scratch.run(&format!("{PRP} --residue-dir ../unmounted")).json();
    assert_eq!(result["proof"]["md5"], MD5);
    assert_eq!(test_folders(&scratch, "../unmounted"), [""; 0]);
}

#[test]
fn a_disk_that_another_system_named_is_waited_for_and_recognised() {
    let (place, separator) = if cfg!(windows) { ("/mnt/gone", "/") } else { (r"Q:\gone", r"\") };
    let scratch = with_disks();
    scratch.run(&format!("{PRP} --residue-dir ../a --iters 400")).succeeded();
    let [folder] = test_folders(&scratch, "../a").try_into().unwrap();
    let folder = folder.replace("../a", place).replace('/', separator);
    scratch.write("residue-folders.txt", folder.rsplit_once(separator).unwrap().0);
    scratch.write("1277/residue-folders.txt", &folder);

    let mut test = scratch.start(PRP);
    test.wait_for_log("Mount its disk");
    test.end_with(SIGTERM);
    assert_eq!(scratch.run(&format!("{PRP} --residue-dir ../a")).json()["proof"]["md5"], MD5);
    assert_eq!(test_folders(&scratch, "../a"), [""; 0]);
}

#[test]
fn a_disk_that_is_gone_for_good_is_given_up_by_editing_the_list() {
    let scratch = with_disks();
    scratch.run(&format!("{PRP} --residue-dir ../a --iters 200")).succeeded();
    unmount(&scratch);
    let mut test = scratch.start(PRP);
    test.wait_for_log("remove its line from ./1277/residue-folders.txt");
    scratch.replace("1277/residue-folders.txt", "\u{feff}\r\nproof");
    assert_eq!(test.finish().json()["proof"]["power"], 2);
}

/// Checkpoints can be saved all the while, and must not get ahead of the residues.
#[cfg(unix)]
#[test]
fn a_disk_that_goes_during_a_run_costs_no_residue_however_the_run_ends() {
    const LONG: &str = "prp 216091 --engine builtin --proof-power 12 --residue-dir ../a";
    for signal in [SIGTERM, SIGKILL] {
        let scratch = with_disks();
        let mut test = scratch.start(&format!("{LONG} --checkpoint-every 10ms"));
        test.wait_until(|_| residues(&scratch, "../a").contains(&"53".into()));
        unmount(&scratch);
        test.wait_for_log("a proof residue waits for the disk");
        test.end_with(signal);
        mount(&scratch);
        let log = scratch.run(&format!("{LONG} --more-iters 60")).succeeded().stderr;
        assert!(log.contains("proof power 12,") && !log.contains("drops"), "{log}");
    }
}

/// GpuOwl 7 keeps its residues in `<tmpDir>/<p>/proof`, with the CRC last.
#[test]
fn gpuowls_residues_in_its_tmp_dir_are_used_and_left() {
    let scratch = with_disks();
    scratch.run(&format!("{PRP} --iters 400")).succeeded();
    for name in ["160", "320"] {
        let mut bytes = fs::read(scratch.path("1277/proof").join(name)).unwrap();
        bytes.rotate_left(4);
        scratch.write(&format!("../a/1277/proof/{name}"), bytes);
    }
    fs::remove_dir_all(scratch.path("1277/proof")).unwrap();
    scratch.write("config.txt", "-tmpDir ../a");
    assert_eq!(scratch.run(PRP).json()["proof"]["md5"], MD5);
    assert_eq!(scratch.names("../a/1277/proof"), ["160", "320"]);
}

#[test]
fn a_repeat_of_a_kept_test_gets_residues_of_its_own() {
    let scratch = with_disks();
    scratch.run(&format!("{PRP} --residue-dir ../a --keep-checkpoints")).succeeded();
    assert_eq!(scratch.run(&format!("{PRP} --residue-dir ../a")).json()["proof"]["md5"], MD5);
    let [kept] = test_folders(&scratch, "../a").try_into().unwrap();
    assert_eq!(residues(&scratch, "../a").len(), 7);
    assert_has(&scratch.read("1277/prime-1/residue-folders.txt"), kept.rsplit('/').next().unwrap());
}

#[test]
fn a_folder_that_is_not_there_is_refused_and_not_made() {
    let scratch = Scratch::new();
    for command in [PRP, "run"] {
        scratch.run(&format!("{command} --residue-dir ../typo")).failed(4, "typo");
    }
    assert!(!scratch.has("../typo"));
}

#[cfg(unix)]
#[test]
#[ignore = "dozens of runs"]
fn slow_a_kill_at_any_operation_costs_no_proof_and_leaves_no_residue() {
    const RUN: &str = "run --exit-when-idle --engine builtin --proof-power 2 --residue-dir ../a";
    const THREADS: usize = 4;
    let is_killed_at = |operation: &usize| {
        let scratch = with_disks();
        scratch.write("worktodo.txt", "PRP=1277\n");
        let killed = Running::start(on_faulty_disk(&scratch, RUN, "kill"), |command| {
            command.env("DISK", scratch.path("..").canonicalize().unwrap());
            command.env("DISK_AFTER", operation.to_string());
        });
        killed.finish();
        scratch.run(RUN).succeeded();
        let [result] = scratch.results("results.txt").try_into().unwrap();
        assert_eq!(result["proof"]["power"], 2, "at operation {operation}");
        assert_eq!(test_folders(&scratch, "../a"), [""; 0], "at operation {operation}");
        scratch.has("../flag")
    };
    let kills: usize = std::thread::scope(|scope| {
        let from = |first| {
            scope.spawn(move || (first..).step_by(THREADS).take_while(is_killed_at).count())
        };
        let threads = Vec::from_iter((0..THREADS).map(from));
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert!(kills > 30, "the stand-in saw only {kills} operations");
}
