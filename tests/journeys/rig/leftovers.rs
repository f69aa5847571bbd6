//! A killed process keeps its locks until it is quite gone. Here the test holds them in its place.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::thread;
use std::time::Duration;

use libc::SIGTERM;

use super::{Rig, assert_has};
use crate::{ll, prp, summaries};

const RUN: &str = "run --engine builtin --proof-power 0";
/// Its line has gone, so nothing else leads a worker to it.
const RECORD: &str = r#"{"result":"{\"exponent\":1277}","is_prime":false,
    "append":{"file":"results.txt","size_before":0},"remove":null}"#;
const RESULT: &str = "{\"exponent\":1277}\n";
const OUR_LOCK: &str = "mersennary\n";

impl Rig {
    fn hold(&self, name: &str) -> File {
        self.scratch.write(name, "");
        let file = File::open(self.scratch.path(name)).unwrap();
        file.lock().unwrap();
        file
    }

    fn has(&self, name: &str) -> bool {
        self.scratch.path(name).exists()
    }
}

#[test]
fn a_result_that_is_still_claimed_at_the_start_is_delivered_before_the_end() {
    let rig = Rig::new();
    rig.scratch.write("pending-prp-1277.json", RECORD);
    rig.scratch.write("worktodo-0.txt", "PRP=11\n");
    let claim = rig.hold("1277/lock");
    let mut daemon = rig.start(&format!("{RUN} --exit-when-idle"));
    daemon.wait_until(|_| rig.scratch.read("worktodo-0.txt").is_empty());
    // Time to exit, if it meant to.
    thread::sleep(Duration::from_millis(500));
    assert_eq!(rig.scratch.read("results.txt"), "");
    drop(claim);
    daemon.finish().succeeded();
    assert_eq!(rig.scratch.read("results.txt"), RESULT);
    assert!(!rig.has("pending-prp-1277.json") && !rig.has("1277"));
}

#[test]
fn a_worker_ends_by_itself_once_a_living_holder_has_delivered() {
    let rig = Rig::new();
    rig.scratch.write("pending-prp-1277.json", RECORD);
    let _claim = rig.hold("1277/lock");
    let mut daemon = rig.start(&format!("{RUN} --exit-when-idle"));
    daemon.wait_until(|_| rig.scratch.read(".mersennary.status").contains("idle"));
    fs::remove_file(rig.scratch.path("pending-prp-1277.json")).unwrap();
    assert_has(&daemon.finish().succeeded().stderr, "no more work");
    assert!(!rig.has("results.txt"));
}

#[test]
fn a_lock_whose_holder_outlasts_the_start_is_cleared() {
    let rig = Rig::new();
    rig.scratch.write("results.txt.lck", OUR_LOCK);
    let guard = rig.hold(".mersennary.lock");
    let mut daemon = rig.start(RUN);
    daemon.wait_for_log("waiting for work");
    assert!(rig.has("results.txt.lck"));
    drop(guard);
    daemon.wait_until(|_| !rig.has("results.txt.lck"));
}

#[test]
fn idle_workers_see_once_to_what_a_killed_command_leaves() {
    let rig = Rig::new();
    let mut daemon = rig.start(&format!("{RUN} --workers 2"));
    daemon.wait_until(|daemon| daemon.stderr().matches("waiting for work").count() == 2);
    let claim = rig.hold("1277/lock");
    rig.scratch.write("pending-prp-1277.json", RECORD);
    drop(claim);
    daemon.wait_until(|_| !rig.has("pending-prp-1277.json"));
    rig.scratch.write("worktodo.txt.lck", OUR_LOCK);
    daemon.wait_until(|_| !rig.has("worktodo.txt.lck"));
    assert_eq!(daemon.end_with(SIGTERM).succeeded().stdout, RESULT);
    assert_eq!(rig.scratch.read("results.txt"), RESULT);
}

/// A prime's line, whose results file is on a disk that is not there.
fn rig_with_broken_results() -> Rig {
    let rig = Rig::new();
    symlink("../unmounted/results", rig.scratch.path("results.txt")).unwrap();
    rig.scratch.write("worktodo.txt", "Test=127\n");
    rig
}

#[test]
fn a_result_that_cannot_be_delivered_is_held_and_costs_no_worker() {
    let rig = rig_with_broken_results();
    rig.scratch.write("results.txt.lck", "");
    let mut daemon = rig.start(&format!("{RUN} --workers 2"));
    daemon.wait_for_log("waiting for ./results.txt.lck");
    fs::remove_file(rig.scratch.path("results.txt.lck")).unwrap();
    daemon.wait_for_log("the result is held until this is mended: cannot use ./results.txt");
    for worker in 0..2 {
        rig.scratch.write(&format!("worktodo-{worker}.add"), "PRP=11\n");
        daemon.wait_until(|_| rig.scratch.read(&format!("results-{worker}.txt")).ends_with('\n'));
        daemon.wait_until(|_| !rig.has("pending-prp-11.json"));
    }

    fs::create_dir(rig.scratch.path("../unmounted")).unwrap();
    daemon.wait_until(|_| !rig.has("pending-ll-127.json"));
    let run = daemon.end_with(SIGTERM).succeeded();
    assert_eq!(summaries(&rig.scratch.results("results.txt")), [ll(127)]);
    assert_eq!(run.stderr.matches("warning").count(), 1, "{}", run.stderr);
    assert_eq!(run.stdout.matches("\"exponent\":127,").count(), 1, "{}", run.stdout);
}

#[test]
fn a_run_that_is_to_end_fails_if_a_result_cannot_be_delivered() {
    let rig = rig_with_broken_results();
    let to_the_end = format!("{RUN} --workers 2 --exit-when-idle");
    for (command, printed) in [(&*to_the_end, 1), (&*to_the_end, 0), ("ll 127", 1)] {
        let run = rig.run(command);
        assert_eq!((run.status.code(), run.stdout.lines().count()), (Some(4), printed), "{run:?}");
        assert_has(&run.stderr, "cannot use ./results.txt");
    }
    fs::create_dir(rig.scratch.path("../unmounted")).unwrap();
    rig.run(&to_the_end).succeeded();
    assert_eq!(summaries(&rig.scratch.results("results.txt")), [ll(127)]);
}

#[test]
fn a_record_or_a_lock_that_cannot_be_dealt_with_holds_up_no_other_line() {
    let rig = Rig::new();
    rig.scratch.write("pending-prp-1277.json", r#"{"of":"a later release"}"#);
    rig.scratch.write("worktodo.txt", "PRP=1277\nPRP=11\n");
    rig.scratch.write("results-7.txt.lck", OUR_LOCK);
    fs::create_dir(rig.scratch.path(".mersennary.lock")).unwrap();
    let mut daemon = rig.start(RUN);
    daemon.wait_for_log("waiting for work");
    fs::remove_dir(rig.scratch.path(".mersennary.lock")).unwrap();
    daemon.wait_until(|_| !rig.has("results-7.txt.lck") && !rig.has("pending-prp-11.json"));
    let log = daemon.end_with(SIGTERM).succeeded().stderr;
    assert_eq!(summaries(&rig.scratch.results("results.txt")), [prp(11)]);
    for part in ["cannot remove ./results-7.txt.lck", "stays for the next start", "line 1 is skip"]
    {
        assert_eq!(log.matches(part).count(), 1, "{part}:\n{log}");
    }
}

#[test]
fn an_exit_that_leaves_something_to_another_process_says_so() {
    let rig = Rig::new();
    rig.scratch.write("pending-prp-1277.json", RECORD);
    let _claim = rig.hold("1277/lock");
    let run = rig.run(&format!("{RUN} --exit-when-idle")).succeeded();
    assert_has(&run.stderr, "another process holds all that is left in .");
    assert!(rig.has("pending-prp-1277.json"));
}

#[test]
fn the_first_line_is_not_passed_over_while_its_killed_worker_ends() {
    let rig = Rig::new();
    rig.scratch.write("worktodo.txt", "PRP=1277\nPRP=11\n");
    let [presence, claim] = [".mersennary.workers", "1277/lock"].map(|name| rig.hold(name));
    let mut daemon = rig.start(&format!("{RUN} --exit-when-idle"));
    daemon.wait_for_log("waiting for the last daemon's workers");
    drop((claim, presence));
    daemon.finish().succeeded();
    assert_eq!(summaries(&rig.scratch.results("results.txt")), [prp(1277), prp(11)]);
}

#[test]
fn a_worker_that_never_ends_holds_up_no_later_daemon() {
    let rig = Rig::new();
    let mut first = rig.start(RUN);
    first.wait_for_log("waiting for work");
    let stuck = File::open(rig.scratch.path(".mersennary.workers")).unwrap();
    assert!(stuck.try_lock().is_err(), "a worker holds the lock");
    stuck.lock_shared().unwrap();
    first.end_with(SIGTERM).succeeded();

    rig.scratch.write("worktodo.txt", "PRP=11\n");
    let run = rig.run(&format!("{RUN} --exit-when-idle"));
    assert_eq!(summaries(&[run.json()]), [prp(11)]);
    assert_has(&run.stderr, "a worker of the last daemon has not ended");
}
