//! kill -9.

use std::fs;
use std::thread;
use std::time::Duration;

use crate::common::Scratch;
use crate::common::os::{SIGKILL, SLOWNESS, was_killed};
use crate::{AID, OTHER_AID, ll, prp, summaries};

const RUN: &str = "run --exit-when-idle";
/// Under Wine, nearly all of a run that is killed early would go in starting its processes.
pub(super) const FIRST_CUE: &str = if cfg!(windows) { "taken from" } else { "mersennary" };

/// Kills `run` a random time after each `cue` in its log until it gets to its end. The times grow,
/// so that a slow machine gets there too.
pub(super) fn run_with_kills(scratch: &Scratch, options: &str, cue: &str) {
    let mut random = fastrand::Rng::with_seed(2);
    for kills in 0.. {
        let mut worker = scratch.start(&format!("{RUN} --checkpoint-every 10ms {options}"));
        worker.wait_until(|worker| worker.stderr().contains(cue) || worker.has_ended());
        thread::sleep(Duration::from_micros(SLOWNESS * random.u64(..2000 + 20 * kills * kills)));
        let run = worker.end_with(SIGKILL);
        if !was_killed(run.status) {
            assert!(kills > 0);
            run.succeeded();
            return;
        }
    }
}

#[test]
fn random_kills_end_in_one_right_result_for_each_line() {
    let exponents = [11, 23, 29, 37, 41, 43, 47, 53, 59, 67, 127, 1277, 3001, 4441];
    let scratch = Scratch::new();
    let lines = exponents.map(|p| format!("PRP={AID},1,2,{p},-1\n# {p}\nTest={p}\n"));
    scratch.write("worktodo-0.txt", lines.concat());
    run_with_kills(&scratch, "", FIRST_CUE);

    let expected = exponents.map(|p| [prp(p), ll(p)]).concat();
    assert_eq!(summaries(&scratch.results("results-0.txt")), expected);
    assert_eq!(scratch.read("worktodo-0.txt"), exponents.map(|p| format!("# {p}\n")).concat());
    let mut left = ["", "4441", "ll-4441"].map(|folder| scratch.names(folder)).concat();
    let endings = [".lck", ".json", ".new", ".prp", ".ll"];
    left.retain(|name| endings.iter().any(|end| name.ends_with(end)));
    assert_eq!(left, [""; 0]);
}

#[test]
fn a_result_that_was_taken_away_before_its_line_went_is_not_written_again() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", format!("PRP={AID},1277\n"));
    scratch.write("worktodo.txt.lck", "");
    let mut worker = scratch.start(RUN);
    worker.wait_for_log("waiting for ./worktodo.txt.lck");
    worker.end_with(SIGKILL);
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(1277)]);

    fs::remove_file(scratch.path("results.txt")).unwrap();
    fs::remove_file(scratch.path("worktodo.txt.lck")).unwrap();
    scratch.run(RUN).succeeded();
    assert_eq!(scratch.read("worktodo.txt") + &scratch.read("results.txt"), "");
}

#[test]
fn a_torn_result_is_completed_and_a_new_assignment_is_kept() {
    let scratch = Scratch::new();
    scratch.write(
        "pending-ll-11.json",
        r#"{"result":"{\"exponent\":11}","is_prime":false,"work":"lucas_lehmer",
            "append":{"file":"results-0.txt","size_before":3},
            "remove":{"aid":"0123456789ABCDEF0123456789ABCDEF"}}"#,
    );
    scratch.write("results-0.txt", "{}\n{\"expo");
    scratch.write("results-0.txt.lck", "mersennary\n");
    scratch.write("worktodo-0.txt", format!("Test={OTHER_AID},11\nTest={AID},11\n"));
    scratch.run(RUN).succeeded();

    assert!(scratch.read("results-0.txt").starts_with("{}\n{\"exponent\":11}\n"));
    let added = &scratch.results("results-0.txt")[2..];
    assert_eq!((summaries(added), &added[0]["aid"]), (vec![ll(11)], &OTHER_AID.into()));
    assert_eq!(scratch.read("worktodo-0.txt"), "");
}

#[test]
fn a_folder_left_after_the_line_went_is_cleared() {
    let scratch = Scratch::new();
    scratch.run("prp 1277 --iters 1000").succeeded();
    let record = r#"{"result":"{}","is_prime":false,
        "work":{"prp":{"factors":[],"residue_type":1}},"append":null,"remove":null}"#;
    scratch.write("pending-prp-1277.json", record);
    scratch.run(RUN).succeeded();
    assert_eq!(scratch.visible_names(), ["mersennary.log"]);
}

#[test]
fn a_damaged_pending_result_is_set_aside_and_found_again() {
    let scratch = Scratch::new();
    scratch.write("pending-ll-11.json", "{\"res");
    scratch.write("worktodo.txt", "Test=11\n");
    scratch.run(RUN).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [ll(11)]);
    assert_eq!(scratch.read("pending-ll-11.json.bad"), "{\"res");
}
