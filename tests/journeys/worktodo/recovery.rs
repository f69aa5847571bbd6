//! A killed process keeps its locks until it is quite gone. Here the test holds them in its place.

use std::fs::{self, File};

use crate::common::os::SIGTERM;
use crate::common::{Scratch, assert_has};
use crate::{ll, prp, summaries};

const RUN: &str = "run --engine builtin --proof-power 0";
/// A pending result whose line has gone, so that nothing else leads a worker to it.
const PENDING_RESULT: &str = r#"{"result":"{\"exponent\":1277}","is_prime":false,
    "work":{"prp":{"factors":[],"residue_type":1}},
    "append":{"file":"results.txt","size_before":0},"remove":null}"#;
const RESULT: &str = "{\"exponent\":1277}\n";
const OUR_LOCK: &str = "mersennary\n";

fn lock(scratch: &Scratch, name: &str) -> File {
    scratch.write(name, "");
    let file = File::open(scratch.path(name)).unwrap();
    file.lock().unwrap();
    file
}

#[test]
fn a_result_that_is_still_locked_at_the_start_is_delivered_before_the_end() {
    let scratch = Scratch::new();
    scratch.write("pending-prp-1277.json", PENDING_RESULT);
    scratch.write("worktodo-0.txt", "PRP=11\n");
    let task_lock = lock(&scratch, "1277/lock");
    let mut daemon = scratch.start(&format!("{RUN} --exit-when-idle"));
    daemon.wait_until(|_| scratch.read("worktodo-0.txt").is_empty());
    daemon.wait_until(|_| scratch.read(".mersennary.status").contains("idle"));
    // The worker has been idle, so another line shows that it did not take that for the end.
    scratch.replace("worktodo-0.add", "PRP=23\n");
    daemon.wait_until(|_| scratch.read("results-0.txt").lines().count() == 2);
    assert_eq!(scratch.read("results.txt"), "");
    drop(task_lock);
    daemon.finish().succeeded();
    assert_eq!(scratch.read("results.txt"), RESULT);
    assert!(!scratch.has("pending-prp-1277.json") && !scratch.has("1277"));
}

#[test]
fn a_worker_ends_by_itself_once_a_living_holder_has_delivered() {
    let scratch = Scratch::new();
    scratch.write("pending-prp-1277.json", PENDING_RESULT);
    let _task_lock = lock(&scratch, "1277/lock");
    let mut daemon = scratch.start(&format!("{RUN} --exit-when-idle"));
    daemon.wait_until(|_| scratch.read(".mersennary.status").contains("idle"));
    fs::remove_file(scratch.path("pending-prp-1277.json")).unwrap();
    assert_has(&daemon.finish().succeeded().stderr, "no more work");
    assert!(!scratch.has("results.txt"));
}

#[test]
fn a_lock_whose_holder_outlasts_the_start_is_cleared() {
    let scratch = Scratch::new();
    scratch.write("results.txt.lck", OUR_LOCK);
    let guard = lock(&scratch, ".mersennary.lock");
    let mut daemon = scratch.start(RUN);
    daemon.wait_for_log("waiting for work");
    assert!(scratch.has("results.txt.lck"));
    drop(guard);
    daemon.wait_until(|_| !scratch.has("results.txt.lck"));
}

#[test]
fn idle_workers_recover_once_what_a_killed_command_leaves() {
    let scratch = Scratch::new();
    let mut daemon = scratch.start(&format!("{RUN} --workers 2"));
    daemon.wait_until(|daemon| daemon.stderr().matches("waiting for work").count() == 2);
    let task_lock = lock(&scratch, "1277/lock");
    scratch.write("pending-prp-1277.json", PENDING_RESULT);
    drop(task_lock);
    daemon.wait_until(|_| !scratch.has("pending-prp-1277.json"));
    scratch.write("worktodo.txt.lck", OUR_LOCK);
    daemon.wait_until(|_| !scratch.has("worktodo.txt.lck"));
    assert_eq!(daemon.end_with(SIGTERM).succeeded().stdout, RESULT);
    assert_eq!(scratch.read("results.txt"), RESULT);
}

/// A prime's line, whose results file is on a disk that is not there. Wine has no links, so there
/// a folder has the name.
fn with_broken_results() -> Scratch {
    let scratch = Scratch::new();
    #[cfg(unix)]
    std::os::unix::fs::symlink("../unmounted/results", scratch.path("results.txt")).unwrap();
    #[cfg(windows)]
    fs::create_dir(scratch.path("results.txt")).unwrap();
    scratch.write("worktodo.txt", "Test=127\n");
    scratch
}

fn mend_results(scratch: &Scratch) {
    match cfg!(windows) {
        true => fs::remove_dir(scratch.path("results.txt")).unwrap(),
        false => fs::create_dir(scratch.path("../unmounted")).unwrap(),
    }
}

#[test]
fn a_result_that_cannot_be_delivered_is_held_and_costs_no_worker() {
    let scratch = with_broken_results();
    scratch.write("results.txt.lck", "");
    let mut daemon = scratch.start(&format!("{RUN} --workers 2"));
    daemon.wait_for_log("waiting for ./results.txt.lck");
    fs::remove_file(scratch.path("results.txt.lck")).unwrap();
    daemon.wait_for_log("the result is held until this is mended: cannot use ./results.txt");
    for worker in 0..2 {
        scratch.write(&format!("worktodo-{worker}.add"), "PRP=11\n");
        daemon.wait_until(|_| scratch.read(&format!("results-{worker}.txt")).ends_with('\n'));
        daemon.wait_until(|_| !scratch.has("pending-prp-11.json"));
    }

    mend_results(&scratch);
    daemon.wait_until(|_| !scratch.has("pending-ll-127.json"));
    let run = daemon.end_with(SIGTERM).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [ll(127)]);
    assert_eq!(run.stderr.matches("warning").count(), 1, "{}", run.stderr);
    assert_eq!(run.stdout.matches("\"exponent\":127,").count(), 1, "{}", run.stdout);
}

#[test]
fn a_run_that_is_to_end_fails_if_a_result_cannot_be_delivered() {
    let scratch = with_broken_results();
    let to_the_end = format!("{RUN} --workers 2 --exit-when-idle");
    for (command, printed) in [(&*to_the_end, 1), (&*to_the_end, 0), ("ll 127", 1)] {
        let run = scratch.run(command);
        assert_eq!((run.status.code(), run.stdout.lines().count()), (Some(4), printed), "{run:?}");
        assert_has(&run.stderr, "cannot use ./results.txt");
    }
    mend_results(&scratch);
    scratch.run(&to_the_end).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [ll(127)]);
}

#[test]
fn a_pending_result_or_a_lock_that_cannot_be_dealt_with_holds_up_no_other_line() {
    let scratch = Scratch::new();
    scratch.write("pending-prp-1277.json", r#"{"of":"a later release"}"#);
    scratch.write("worktodo.txt", "PRP=1277\nPRP=11\n");
    scratch.write("results-7.txt.lck", OUR_LOCK);
    fs::create_dir(scratch.path(".mersennary.lock")).unwrap();
    let mut daemon = scratch.start(RUN);
    daemon.wait_for_log("waiting for work");
    fs::remove_dir(scratch.path(".mersennary.lock")).unwrap();
    daemon.wait_until(|_| !scratch.has("results-7.txt.lck") && !scratch.has("pending-prp-11.json"));
    let log = daemon.end_with(SIGTERM).succeeded().stderr;
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11)]);
    for part in ["cannot remove ./results-7.txt.lck", "stays for the next start", "line 1 is skip"]
    {
        assert_eq!(log.matches(part).count(), 1, "{part}:\n{log}");
    }
}

#[test]
fn an_exit_that_leaves_something_to_another_process_says_so() {
    let scratch = Scratch::new();
    scratch.write("pending-prp-1277.json", PENDING_RESULT);
    let _task_lock = lock(&scratch, "1277/lock");
    let run = scratch.run(&format!("{RUN} --exit-when-idle")).succeeded();
    assert_has(&run.stderr, "another process holds all that is left in .");
    assert!(scratch.has("pending-prp-1277.json"));
}

#[test]
fn the_first_line_is_not_passed_over_while_its_killed_worker_ends() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=1277\nPRP=11\n");
    let [workers_lock, task_lock] =
        [".mersennary.workers", "1277/lock"].map(|name| lock(&scratch, name));
    let mut daemon = scratch.start(&format!("{RUN} --exit-when-idle"));
    daemon.wait_for_log("waiting for the last daemon's workers");
    drop((task_lock, workers_lock));
    daemon.finish().succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(1277), prp(11)]);
}

#[test]
fn a_worker_that_never_ends_holds_up_no_later_daemon() {
    let scratch = Scratch::new();
    let mut first = scratch.start(RUN);
    first.wait_for_log("waiting for work");
    let stuck = File::open(scratch.path(".mersennary.workers")).unwrap();
    assert!(stuck.try_lock().is_err(), "a worker holds the lock");
    stuck.lock_shared().unwrap();
    first.end_with(SIGTERM).succeeded();

    scratch.write("worktodo.txt", "PRP=11\n");
    let run = scratch.run(&format!("{RUN} --exit-when-idle"));
    assert_eq!(summaries(&[run.json()]), [prp(11)]);
    assert_has(&run.stderr, "a worker of the last daemon has not ended");
}
