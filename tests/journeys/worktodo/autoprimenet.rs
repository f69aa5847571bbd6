//! What AutoPrimeNet does to a work folder, and what it expects there.

use std::fs::{self, File};
use std::time::SystemTime;

use crate::common::os::SIGTERM;
use crate::common::{Scratch, assert_has};
use crate::{AID, LONG_LINE, ll, prp, summaries};

const RUN: &str = "run --exit-when-idle --engine builtin";

#[test]
fn an_add_file_waits_for_a_live_lock_while_the_work_goes_on() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt", "PRP=11\n# no final newline");
    scratch.write("worktodo-0.add", format!("\u{feff}Test=23\r\nPRP={AID},29"));
    scratch.write("worktodo-0.add.lck", "");
    scratch.write("worktodo.add", "PRP=37\n");
    let mut worker = scratch.start(RUN);
    worker.wait_until(|_| scratch.read("results.txt").ends_with('\n'));
    worker.wait_for_log("waiting for ./worktodo-0.add.lck");
    assert_eq!(summaries(&scratch.results("results-0.txt")), [prp(11)]);

    fs::remove_file(scratch.path("worktodo-0.add.lck")).unwrap();
    worker.finish().succeeded();
    assert_eq!(summaries(&scratch.results("results-0.txt")), [prp(11), ll(23), prp(29)]);
    assert_eq!(scratch.read("worktodo-0.txt"), "# no final newline\n");
    assert!(!scratch.names("").iter().any(|name| name.ends_with(".add")));
}

#[test]
fn only_our_own_dead_locks_are_cleared_at_the_start() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt.lck", "mersennary\n");
    scratch.write("results-0.txt.lck", "");
    scratch.run(RUN).succeeded();
    assert!(!scratch.has("worktodo-0.txt.lck"));
    assert!(scratch.has("results-0.txt.lck"));
}

#[test]
fn progress_keeps_prplls_log_from_looking_stalled() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt", LONG_LINE);
    scratch.write("gpuowl-0.log", "Bye\n");
    let log = File::options().append(true).open(scratch.path("gpuowl-0.log")).unwrap();
    log.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let mut worker = scratch.start(RUN);
    worker.wait_until(|_| log.metadata().unwrap().modified().unwrap() > SystemTime::UNIX_EPOCH);
    worker.end_with(SIGTERM).succeeded();
    assert_eq!(scratch.read("gpuowl-0.log"), "Bye\n");
}

fn beside(mode: &str, lines: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("prime.ini", format!("[PrimeNet]\r\n{mode} = True\r\nNumWorkers = 2\r\n"));
    scratch.write("worktodo.txt", lines);
    scratch
}

#[test]
fn each_mode_gets_the_log_that_its_stall_alarm_watches_and_its_result() {
    for (mode, made) in [
        ("prpll", &["gpuowl-0.log", "gpuowl-1.log", "results-0.txt"][..]),
        ("gpuowl", &["gpuowl.log", "results.txt"]),
        ("prmers", &["prmers.log", "results.txt"]),
        ("mlucas", &["results-0.txt"]),
    ] {
        let scratch = beside(mode, "");
        scratch.write("worktodo-0.txt", "PRP=1277\n");
        scratch.write("worktodo-1.txt", "Test=23\n");
        scratch.run(&format!("{RUN} --workers 2")).succeeded();
        let is_made = |name: &String| {
            let others = ["worktodo", "mersennary", "prime.ini", "results-1.txt", "history", "."];
            !others.iter().any(|start| name.starts_with(start))
        };
        assert_eq!(Vec::from_iter(scratch.names("").into_iter().filter(is_made)), made);
    }
}

#[test]
fn the_gpuowl_mode_gets_a_header_and_log_lines_after_what_gpuowl_logged() {
    let scratch = beside("gpuowl", "B1=30,B2=300;PRP=1,2,1277,-1,1,1\n");
    scratch.write("gpuowl.log", "Bye\n");
    scratch.run(&format!("{RUN} --more-iters 700")).succeeded();
    let header = "OWL PRP 9 1277 700 0 0000000000000000\n";
    assert_eq!(scratch.read("progress-1277/1277-1277.prp"), header);
    let log = scratch.read("gpuowl.log");
    assert!(log.starts_with("Bye\n") && log.contains(" 1277 P2 52/52: "), "{log}");
    assert_has(log.lines().last().unwrap(), " 1277 OK 0700 ");
}

#[test]
fn the_prmers_mode_gets_a_stub_but_a_savefile_of_prmers_stays() {
    let scratch = beside("prmers", "Test=1277\n");
    scratch.run(&format!("{RUN} --more-iters 700")).succeeded();
    let stub = fs::read(scratch.path("m_1277.ckpt")).unwrap();
    assert_eq!(&stub[..12], [1, 1277, 700].map(u32::to_le_bytes).as_flattened());
    assert!(f64::from_le_bytes(stub[12..20].try_into().unwrap()) > 0.0);
    assert_eq!(scratch.status()["unread_savefiles"], serde_json::json!([]));

    scratch.write("m_1277.ckpt", "theirs");
    scratch.run(RUN).succeeded();
    assert_eq!(scratch.read("m_1277.ckpt"), "theirs");
}

#[test]
fn settings_in_the_parent_folder_count_if_they_name_this_one() {
    for (named, has_log) in [("work", true), ("home", false)] {
        let scratch = Scratch::new();
        scratch.write("../prime.ini", format!("gpuowl = True\n[Worker #2]\ndirectory = {named}\n"));
        scratch.write("worktodo.txt", "PRP=11\n");
        scratch.run(RUN).succeeded();
        assert_eq!(scratch.has("gpuowl.log"), has_log);
    }
}
