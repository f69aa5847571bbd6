//! The order, encodings, locks and limits of work files.

use std::fs::{self, File};

use crate::common::os::SIGTERM;
use crate::common::{PRIME, Scratch};
use crate::{AID, OTHER_AID, ll, prp, summaries};

const RUN: &str = "run --exit-when-idle --engine builtin";

#[test]
fn mixed_files_are_worked_through_and_what_cannot_be_run_stays() {
    let scratch = Scratch::new();
    let stays = "# mine\r\nFactor=N/A,1277,70,71\n\nTest=1275\nPRP=1,2,47,-1,99,0,3,5,\"2353\"\n";
    scratch.write("worktodo.txt", format!("PRPDC={AID},1,2,1277,-1,70,0,3,1\n{stays}Test=127"));
    scratch.write("worktodo-0.txt", format!("DoubleCheck={OTHER_AID},1277,70,1\nPRP=11\n"));
    scratch.write("worktodo-1.txt", "PRP=13\n");
    let run = scratch.run(RUN).succeeded();

    let (own, shared) = (scratch.results("results-0.txt"), scratch.results("results.txt"));
    assert_eq!(summaries(&own), [ll(1277), prp(11)]);
    assert_eq!(summaries(&shared), [prp(1277), ll(127)]);
    assert_eq!([&own[0]["aid"], &shared[0]["aid"]], [OTHER_AID, AID]);
    assert_eq!(own[1].get("aid"), None);
    assert_eq!(run.stdout, scratch.read("results-0.txt") + &scratch.read("results.txt"));
    assert_eq!(scratch.read("worktodo.txt"), stays);
    assert_eq!(scratch.read("worktodo-0.txt"), "");
    assert_eq!(scratch.read("worktodo-1.txt"), "PRP=13\n");

    let reports: Vec<_> = run.stderr.lines().filter(|line| line.contains("skipped")).collect();
    let expected = [(3, "\"Factor\""), (5, "not prime"), (6, "not a factor")];
    assert_eq!(reports.len(), expected.len(), "{}", run.stderr);
    for (report, (number, cause)) in reports.iter().zip(expected) {
        let place = format!("worktodo.txt line {number} ");
        assert!(report.contains(&place) && report.contains(cause), "{report}");
    }
}

#[test]
fn the_example_file_runs_to_its_end() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", include_str!("../../../worktodo.example"));
    let run = scratch.run(RUN).succeeded();
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    let statuses = scratch.results("results.txt").into_iter().map(|mut r| r["status"].take());
    assert_eq!(statuses.collect::<Vec<_>>(), ["P", "C", "P", "C"]);
}

#[test]
fn a_utf16_file_from_powershell_is_rewritten_as_utf8() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", utf16("\u{feff}prp=11\r\n[Worker #1]\r\ntest = 23\r\n# Zoë\r\n"));
    scratch.run(RUN).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11), ll(23)]);
    assert_eq!(scratch.read("worktodo.txt"), "[Worker #1]\r\n# Zoë\r\n");
}

#[test]
fn a_line_in_another_encoding_is_skipped_and_every_other_byte_stays() {
    let scratch = Scratch::new();
    let stays = [b"# Zo\xeb\n".to_vec(), utf16("Test=23\r\n")].concat();
    scratch.write("worktodo.txt", [b"PRP=11 # caf\xe9\n", &stays[..]].concat());
    let run = scratch.run(RUN).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11)]);
    assert!(run.stderr.contains("line 3 is skipped and stays: it is not UTF-8"), "{}", run.stderr);
    assert_eq!(fs::read(scratch.path("worktodo.txt")).unwrap(), stays);
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn duplicates_are_tested_once_but_each_assignment_gets_its_result() {
    let scratch = Scratch::new();
    let lines = format!("PRP=11\nPRP={AID},1,2,11,-1\nPRP={OTHER_AID},11\nprpdc={AID},11\n");
    scratch.write("worktodo-0.txt", lines + "Test=11\n");
    scratch.write("worktodo.txt", "PRP=N/A,1,2,11,-1\nDoubleCheck=11\n");
    scratch.run(RUN).succeeded();
    let results = scratch.results("results-0.txt");
    assert_eq!(summaries(&results), [prp(11), prp(11), ll(11)]);
    assert_eq!([&results[0]["aid"], &results[1]["aid"]], [AID, OTHER_AID]);
    assert_eq!(scratch.read("worktodo.txt") + &scratch.read("results.txt"), "");
}

#[test]
fn an_idle_worker_takes_new_work_even_of_the_same_exponent() {
    let scratch = Scratch::new();
    let mut worker = scratch.start("run");
    for round in 1..=2 {
        worker.wait_until(|worker| worker.stderr().matches("waiting for work").count() == round);
        scratch.write("worktodo.txt", "PRP=11\n");
    }
    worker.wait_until(|worker| worker.stderr().matches("waiting for work").count() == 3);
    worker.end_with(SIGTERM).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11), prp(11)]);
}

#[test]
fn an_id_given_during_the_test_is_reported() {
    // The device holds the test up until `go` exists.
    let scratch = Scratch::prebuilt().with_devices("cpu faults=../go after=1000");
    scratch.write("worktodo-0.txt", format!("PRP={PRIME}\n"));
    let mut worker = scratch.start("run --exit-when-idle --engine fp64");
    worker.wait_for_log("taken from");
    scratch.replace("worktodo-0.txt", format!("# registered\nPRP={AID},1,2,{PRIME},-1,99,0\n"));
    scratch.replace("../go", "none");
    assert_eq!(worker.finish().json()["aid"], AID);
    assert_eq!(scratch.read("worktodo-0.txt"), "# registered\n");
}

#[test]
fn a_foreign_lock_delays_the_files_but_not_the_work() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=11\nPRP=23\n");
    scratch.write("results.txt.lck", "");
    scratch.write("worktodo.txt.lck", "");
    let mut worker = scratch.start(RUN);
    worker.wait_for_log("M23 PRP: waiting for ./results.txt.lck");
    assert_eq!(scratch.read("results.txt"), "");

    fs::remove_file(scratch.path("results.txt.lck")).unwrap();
    worker.wait_for_log("M23 PRP: waiting for ./worktodo.txt.lck");
    assert_eq!(scratch.read("worktodo.txt"), "PRP=11\nPRP=23\n");

    fs::remove_file(scratch.path("worktodo.txt.lck")).unwrap();
    assert_eq!(worker.finish().succeeded().stdout, scratch.read("results.txt"));
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11), prp(23)]);
    assert_eq!(scratch.read("worktodo.txt"), "");
}

#[test]
fn two_workers_share_a_file_without_running_a_line_twice() {
    let scratch = Scratch::new();
    let exponents = [1009, 1013, 1019, 1021, 1031, 1033, 1039, 1049, 1051, 1061, 1063, 1069];
    scratch.write("worktodo.txt", exponents.map(|p| format!("PRP={p}\n")).concat());
    scratch.run(&format!("{RUN} --workers 2")).succeeded();
    let mut results = summaries(&scratch.results("results.txt"));
    results.sort();
    assert_eq!(results, exponents.map(prp));
}

#[test]
fn a_line_that_the_engine_refuses_stays() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=11\n");
    let run = scratch.run("run --exit-when-idle --engine fp64").succeeded();
    assert_eq!(run.stderr.matches("worktodo.txt line 1 is skipped").count(), 1, "{}", run.stderr);
    assert_eq!(scratch.read("worktodo.txt"), "PRP=11\n");
}

#[test]
fn options_that_no_work_could_use_are_refused_before_any_arrives() {
    let scratch = Scratch::new();
    scratch.run("run --exit-when-idle --device 99").failed(3, "99");
    scratch.run("prp 127 --platform nonesuch").failed(3, "nonesuch");
    scratch.run(&format!("{RUN} --length 4K")).failed(2, "no length");
    scratch.run("run --exit-when-idle --length 4194305").failed(2, "the nearest has 4M");
}

#[test]
fn a_long_file_is_read_and_an_absurd_one_refused() {
    let scratch = Scratch::new();
    let lines = format!("PRP={AID},1,2,1277,-1,78,0\n").repeat(100_000);
    scratch.write("worktodo.txt", lines + "Test=11\n");
    scratch.run(RUN).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(1277), ll(11)]);

    File::create(scratch.path("worktodo.txt")).unwrap().set_len(33 << 20).unwrap();
    scratch.run(RUN).failed(2, "worktodo.txt: it is larger than the limit of 32 MiB");
    fs::create_dir(scratch.path("worktodo-0.txt")).unwrap();
    scratch.run(RUN).failed(4, "worktodo-0.txt: it is not a regular file");
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "mounts a file"]
fn as_root_a_work_file_that_is_a_mount_point_is_named_and_keeps_its_result() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "Test=521\n");
    let run = scratch.command(RUN);
    let mut mounted = std::process::Command::new("unshare");
    mounted
        .args(["-m", "sh", "-c", r#"mount --bind worktodo.txt worktodo.txt && exec "$@""#, "sh"])
        .arg(run.get_program())
        .args(run.get_args())
        .envs(run.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(scratch.path(""));
    let run = crate::common::Running::start(mounted, |_| {}).finish();
    assert_eq!(run.status.code(), Some(4), "{}", run.stderr);
    assert!(run.stderr.contains("mount its folder instead"), "{}", run.stderr);
    scratch.run(RUN).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [ll(521)]);
}
