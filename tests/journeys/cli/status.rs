//! What `status` says of a test that has stopped, of skipped lines, and of one-off tests.

use serde_json::{Value, json};

use crate::common::os::{SIGKILL, SIGTERM};
use crate::common::{Scratch, assert_has};

#[test]
fn a_test_that_iters_has_stopped_shows_its_true_share_and_stays_queued() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt", "PRP=4441\n");
    scratch.run("-iters 1000 --engine builtin").succeeded();
    let text = scratch.run("status").succeeded().stdout;
    for part in
        ["stopped  M4441 PRP  22.51%", "The queue has 1 line. All would take", "22.51% done"]
    {
        assert_has(&text, part);
    }
    // A command takes the test further, and then finishes it.
    scratch.run("prp 4441 --iters 2000 --engine builtin").succeeded();
    let task = &scratch.status()["workers"][0]["task"];
    assert_eq!([&task["iteration"], &task["total"]], [2000, 4441]);
    scratch.run("prp 4441 --engine builtin").succeeded();
    let status = scratch.status();
    assert_eq!(
        [&status["workers"][0]["task"], &status["queue"]["length"]],
        [&Value::Null, &json!(0)]
    );
}

#[test]
fn a_run_with_iters_shows_the_whole_test_and_a_kill_only_what_was_saved() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "Test=859433\n");
    let mut daemon = scratch.start("-iters 500000 --engine builtin");
    let task_of = |status: &Value| status["workers"][0]["task"].clone();
    let status =
        scratch.await_status(&mut daemon, |it| task_of(it)["iteration"].as_u64() > Some(0));
    assert_eq!([&task_of(&status)["total"], &status["queue"]["length"]], [859_431, 0]);
    daemon.end_with(SIGKILL);
    let saved = scratch.names("ll-859433").into_iter().rfind(|name| name.ends_with(".ll"));
    let status = scratch.status();
    let iteration = task_of(&status)["iteration"].as_u64();
    assert_eq!(iteration.map(|k| format!("859433-{k:09}.ll")), saved);
    assert_eq!(status["queue"]["length"], 1);
}

#[test]
fn a_line_that_its_worker_refuses_is_skipped_with_the_reason() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=1277\nPRP=1000\n");
    scratch.write("1277", "a stray file");
    let mut daemon = scratch.start("run --engine builtin");
    let status =
        scratch.await_status(&mut daemon, |status| status["workers"][0]["state"] == "idle");
    assert_eq!([&status["queue"]["length"], &status["queue"]["skipped_length"]], [0, 2]);
    let text = scratch.run("status").succeeded().stdout;
    for part in [
        "No line is ready to run.",
        "line 1 is skipped: cannot use",
        "line 2 is skipped: the exponent",
    ] {
        assert_has(&text, part);
    }
    daemon.end_with(SIGTERM).succeeded();
    assert_has(
        &scratch.run("queue").stdout,
        "line 1 is skipped: when its worker last ran: cannot use",
    );
}

#[test]
fn a_one_off_test_is_shown_while_it_runs_and_once_it_has_stopped() {
    let scratch = Scratch::new();
    let mut test = scratch.start("pm1 144139 --b1 1M --engine builtin --log-every 100");
    test.wait_for_log("of stage 1");
    let folder = &scratch.status()["folders"][0];
    assert_eq!([&folder["work"], &folder["state"]], ["M144139 P-1", "one_off_running"]);
    scratch.run("clean 144139 --yes").failed(2, "a one-off test, running; not saved yet");
    test.end_with(SIGTERM).succeeded();
    let text = scratch.run("status").succeeded().stdout;
    for part in ["pm1-144139/  M144139 P-1", "% (stage1)", "a one-off test, unfinished"] {
        assert_has(&text, part);
    }
}
