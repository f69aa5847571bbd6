//! `pause` and `resume`.

use std::fs;
use std::time::Instant;

use serde_json::{Value, json};

use crate::common::os::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM, children, is_alive, signal};
use crate::common::{Running, Scratch, assert_has};
use crate::{LONG_LINE, prp, summaries};

const RUN: &str = "run --engine builtin";
/// A stop always has time for the check of a Lucas-Lehmer test.
const LONG_LL: &str = "Test=859433\n";

fn say(scratch: &Scratch, command: &str) -> String {
    scratch.run(command).succeeded().stdout
}

fn newest_checkpoint(scratch: &Scratch) -> String {
    scratch.names("ll-859433").into_iter().rfind(|name| name.ends_with(".ll")).unwrap()
}

/// Waits until `worker` has done an iteration, and returns its row.
fn await_progress(scratch: &Scratch, daemon: &mut Running, worker: usize) -> Value {
    daemon.wait_for_log("iteration, ETA");
    scratch.status()["workers"][worker].clone()
}

#[test]
fn a_pause_saves_the_work_ends_the_process_and_outlasts_the_daemon() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", LONG_LL);
    let mut daemon = scratch.start(&format!("{RUN} --log-every 50"));
    let process = await_progress(&scratch, &mut daemon, 0)["pid"].as_u64().unwrap() as u32;
    let answer = say(&scratch, "pause");
    assert_has(&answer, "Worker 0 is paused until `mersennary resume`. Its work was saved ");
    assert!(!is_alive(process) && children(daemon.id()).is_empty());
    let saved = newest_checkpoint(&scratch);
    let row = &scratch.status()["workers"][0];
    assert_eq!([&row["state"], &row["failures"]], [&json!("paused"), &json!(0)]);
    assert_eq!(row["pause"], json!({"until": null}));
    daemon.end_with(SIGKILL);

    assert_has(&say(&scratch, "status"), "All workers are paused until `mersennary resume`.");
    let mut daemon = scratch.start(RUN);
    scratch.await_status(&mut daemon, |status| status["workers"][0]["state"] == "paused");
    assert!(children(daemon.id()).is_empty());
    assert_eq!(say(&scratch, "resume"), "No worker is paused any longer.\n");
    daemon.wait_for_log(&format!("resuming from ./ll-859433/{saved}"));
    assert_eq!(say(&scratch, "resume"), "No worker was paused.\n");
    assert!(!daemon.end_with(SIGTERM).succeeded().stderr.contains("warning"));
}

#[test]
fn another_worker_takes_over_a_shared_line_and_an_unknown_one_is_refused() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", LONG_LL);
    let answer = say(&scratch, "pause --worker 1");
    assert_has(&answer, "No daemon is running here. One that starts keeps worker 1 paused until");
    say(&scratch, "pause --worker 7");
    let mut daemon = scratch.start(&format!("{RUN} --workers 2 --log-every 50"));
    assert_eq!(await_progress(&scratch, &mut daemon, 1)["state"], "paused");
    assert_has(&daemon.stderr(), "worker 7 was paused, but this daemon has no such worker");
    scratch.run("pause --worker 2").failed(2, "the daemon has no worker 2, only 0, 1");
    assert_has(&say(&scratch, "resume --worker 7"), "Worker 7 is no longer paused.");

    say(&scratch, "resume --worker 1");
    let outcome = scratch.run("pause --worker 0 --for 1h --json").json();
    let [paused, other] = [0, 1].map(|worker| &outcome["workers"][worker]);
    let status = scratch.status();
    let left = paused["pause"]["until"].as_u64().unwrap() - status["now"].as_u64().unwrap();
    assert!(paused["state"] == "paused" && (3300..=3601).contains(&left), "{outcome}");
    assert!(other["pause"].is_null() && other["pid"].is_u64(), "{outcome}");
    daemon.wait_for_log("worker 1: M859433 LL: resuming from");
    assert_has(&say(&scratch, "status"), "Worker 0 is paused until 2");
}

#[test]
fn a_timed_pause_ends_by_itself_and_exit_when_idle_waits_for_that() {
    let scratch = Scratch::new();
    scratch.write("worktodo-1.txt", "PRP=1277\n");
    say(&scratch, "pause --worker 1");
    let mut daemon = scratch.start(&format!("{RUN} --workers 2 --exit-when-idle"));
    daemon.wait_for_log("worker 0: no more work");
    assert_eq!(daemon.stdout(), "");
    say(&scratch, "pause --worker 1 --for 1s");
    assert_eq!(summaries(&[daemon.finish().json()]), [prp(1277)]);
    assert_eq!(scratch.status()["pauses"], json!({"all": null, "workers": {}}));
}

#[cfg(unix)]
#[test]
fn a_proof_outlasts_the_removal_of_its_line_a_pause_and_a_clean() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=1277\n");
    // The build cannot end while the residue from halfway is unreadable.
    scratch.write("../flag", "");
    let run = format!("{RUN} --proof-power 3 --exit-when-idle");
    let command = crate::store::on_faulty_disk(&scratch, &run, "stale proof/639");
    let mut daemon = Running::start(command, |_| {});
    scratch.await_status(&mut daemon, |it| it["workers"][0]["task"]["stage"] == "building_proof");
    assert_has(&say(&scratch, "queue remove 1277"), "has done its iterations");
    assert_has(&say(&scratch, "pause"), "Worker 0 is paused");
    let kept = &scratch.run("clean --yes --json").json()["kept"][0];
    assert_eq!(kept["state"], "unpublished_proof");

    fs::remove_file(scratch.path("../flag")).unwrap();
    say(&scratch, "queue add PRP=1277");
    say(&scratch, "resume");
    let result = daemon.finish().json();
    assert_eq!(result["proof"]["power"], 3);
    assert_eq!(summaries(&[result]), [prp(1277)]);
    assert_eq!(scratch.status()["workers"][0]["failures"], 0);
}

#[test]
#[ignore = "waits out the time limits of a stop and of an idle daemon"]
fn slow_a_frozen_worker_is_killed_for_a_pause_and_that_is_no_failure_or_idleness() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt", LONG_LINE);
    let mut daemon = scratch.start(&format!("{RUN} --exit-when-idle --log-every 50"));
    let process = await_progress(&scratch, &mut daemon, 0)["pid"].as_u64().unwrap() as u32;
    signal(process, SIGSTOP);
    let row = scratch.run("pause --for 12s --json").json()["workers"][0].clone();
    assert_eq!([&row["state"], &row["failures"]], [&json!("paused"), &json!(0)]);
    assert!(!is_alive(process));
    assert_has(&daemon.stderr(), "is ended without waiting longer");
    daemon.wait_until(|daemon| daemon.stderr().matches("PRP: starting at").count() == 2);
}

#[test]
#[ignore = "waits out the command's time limit"]
fn slow_a_pause_that_the_daemon_does_not_obey_is_reported_and_stays_recorded() {
    let scratch = Scratch::new();
    let mut daemon = scratch.start(RUN);
    scratch.await_status(&mut daemon, |status| status["workers"][0]["state"] == "idle");
    daemon.signal(SIGSTOP);
    scratch.run("pause").failed(4, "the request is recorded, but worker 0 has not obeyed it");
    daemon.signal(SIGCONT);
    scratch.await_status(&mut daemon, |status| status["workers"][0]["state"] == "paused");
}

#[test]
fn bad_requests_change_nothing_and_a_damaged_file_is_named_and_replaced() {
    let scratch = Scratch::new();
    scratch.run("pause --for 0s").failed(2, "at least 1s");
    scratch.run("pause --for 2M").failed(2, "not months");
    scratch.run("pause --dir missing").failed(4, "cannot use missing");
    scratch.write("mersennary.toml", "worker = 2");
    scratch.run("pause").failed(2, "tests at once are \"workers\"");
    assert_eq!(scratch.names(""), ["mersennary.toml"]);
    fs::remove_file(scratch.path("mersennary.toml")).unwrap();

    scratch.write(".mersennary.pauses", "{\"all\":");
    let run = scratch.run(&format!("{RUN} --exit-when-idle")).succeeded();
    assert_has(&run.stderr, "`mersennary pause` or `resume` replaces the file");
    assert_has(&say(&scratch, "pause --for 999999w"), "paused until");
    say(&scratch, "resume");
    assert!(!scratch.has(".mersennary.pauses"));
}

#[test]
fn commands_at_the_same_time_all_count() {
    let scratch = Scratch::new();
    let commands = [0, 1, 2, 3].map(|worker| scratch.start(&format!("pause --worker {worker}")));
    commands.into_iter().for_each(|command| drop(command.finish().succeeded()));
    assert_eq!(scratch.status()["pauses"]["workers"].as_object().unwrap().len(), 4);
}

#[cfg(unix)]
#[test]
fn a_kill_or_a_full_disk_leaves_the_old_pauses_or_the_new() {
    use crate::store::on_faulty_disk;
    let paused = |scratch: &Scratch| {
        String::from_iter(
            scratch.status()["pauses"]["workers"].as_object().unwrap().keys().cloned(),
        )
    };
    for (command, new) in [("pause --worker 2", "012"), ("resume --worker 1", "0"), ("resume", "")]
    {
        let is_killed = |operation: &u32| {
            let scratch = Scratch::new();
            let old = r#"{"workers":{"0":{"until":null},"1":{"until":null}}}"#;
            scratch.write(".mersennary.pauses", old);
            let killed = on_faulty_disk(&scratch, command, "kill-command");
            Running::start(killed, |c| _ = c.env("DISK_AFTER", operation.to_string())).finish();
            assert!(["01", new].contains(&&*paused(&scratch)), "{command} at {operation}");
            say(&scratch, command);
            assert_eq!(paused(&scratch), new);
            scratch.has("../flag")
        };
        assert!((0..).take_while(is_killed).count() >= 2, "{command}");
    }

    let scratch = Scratch::new();
    say(&scratch, "pause --worker 0");
    scratch.write("../flag", "");
    let on_full_disk = |command| Running::start(on_faulty_disk(&scratch, command, "full"), |_| {});
    on_full_disk("pause").finish().failed(4, "No space left");
    assert_eq!(paused(&scratch), "0");
    on_full_disk("resume").finish().succeeded();
    assert_eq!(paused(&scratch), "");
}

#[test]
fn a_one_off_test_is_not_paused_and_its_suspended_time_is_not_in_its_checkpoint() {
    const SUSPENSION: f64 = 1.5;
    let (scratch, start) = (Scratch::new(), Instant::now());
    let mut test = scratch.start("ll 859433 --engine builtin --log-every 50");
    test.wait_for_log("/859431, ");
    let answer = scratch.run("pause").succeeded();
    assert_has(&answer.stderr, "the one-off test M859433 LL is not paused");
    test.signal(SIGSTOP);
    // The suspension itself.
    std::thread::sleep(std::time::Duration::from_secs_f64(SUSPENSION));
    test.signal(SIGCONT);
    test.end_with(SIGTERM).succeeded();
    let awake = start.elapsed().as_secs_f64() - SUSPENSION;
    let saved = newest_checkpoint(&scratch);
    let bytes = fs::read(scratch.path(&format!("ll-859433/{saved}"))).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    let time = text.split_once("time=").unwrap().1.split_whitespace().next().unwrap();
    assert!((0.0..awake + 0.1).contains(&time.parse::<f64>().unwrap()), "{time} of {awake}");
}
