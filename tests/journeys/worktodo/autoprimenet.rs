//! What AutoPrimeNet does to a work folder, and what it expects there.

use std::fs::{self, File};
use std::time::SystemTime;

use crate::common::Scratch;
use crate::common::os::SIGTERM;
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
