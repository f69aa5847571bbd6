//! Troubles that a worker outlives: what `status` shows of them, and their events.

use std::fs;

use serde_json::{Value, json};

use crate::LONG_LINE;
use crate::common::os::SIGTERM;
use crate::common::{Running, Scratch, assert_has};
use crate::store::on_faulty_disk;

const RUN: &str = "run --engine builtin";

fn worker(scratch: &Scratch) -> Value {
    scratch.status()["workers"][0].clone()
}

#[test]
fn a_lowered_proof_shows_in_status_and_is_one_event_however_often_it_resumes() {
    let scratch = Scratch::new();
    scratch.record_events();
    scratch.write("worktodo.txt", LONG_LINE);
    let mut daemon = scratch.start(&format!("{RUN} --proof-power 8 --proof-disk 3M"));
    daemon.wait_for_log("proof power 4,");
    scratch.run("pause").succeeded();
    scratch.run("resume").succeeded();
    daemon.wait_until(|daemon| daemon.stderr().matches("proof power 4,").count() == 2);
    daemon.wait_until(|_| worker(&scratch)["task"]["proof_power"] == 4);
    let text = scratch.run("status").succeeded().stdout;
    let [headings, row] = [2, 3].map(|line| text.lines().nth(line).unwrap());
    let column = headings.split("PROOF").next().unwrap().chars().count();
    assert_eq!(row.chars().nth(column), Some('4'), "{text}");

    daemon.end_with(SIGTERM).succeeded();
    let [event] = scratch.events("proof_lowered").try_into().unwrap();
    assert_eq!([&event["work"], &event["power"]], [&json!("M859433 PRP"), &json!(4)]);
    assert_has(event["cause"].as_str().unwrap(), "power 5 is out of reach: it needs");
}

#[test]
fn a_damaged_residue_is_an_event_with_the_power_that_the_result_has() {
    let scratch = Scratch::new();
    scratch.record_events();
    scratch.write("worktodo.txt", "PRP=1277\n");
    let run = format!("{RUN} --exit-when-idle --proof-power 3");
    scratch.run(&format!("{run} --more-iters 1200")).succeeded();
    // The first residue serves only the highest power.
    let first = format!("1277/proof/{}", 1277u32.div_ceil(8));
    let mut bytes = fs::read(scratch.path(&first)).unwrap();
    bytes[20] ^= 1;
    scratch.write(&first, bytes);
    assert_eq!(scratch.run(&run).json()["proof"]["power"], 2);
    let [event] = scratch.events("proof_lowered").try_into().unwrap();
    assert_eq!([&event["power"], &event["count"], &event["worker"]], [2, 1, 0]);
}

#[cfg(unix)]
#[test]
fn a_worker_that_retries_an_unreadable_checkpoint_is_blocked_throughout() {
    let mut scratch = Scratch::new();
    scratch.record_events();
    scratch.write("worktodo.txt", LONG_LINE.replace("PRP", "Test"));
    scratch.run(&format!("{RUN} --more-iters 2")).succeeded();
    // Systemd hears of every change of state, however brief.
    let systemd = std::os::unix::net::UnixDatagram::bind(scratch.path("../notify")).unwrap();
    systemd.set_nonblocking(true).unwrap();
    scratch.set("NOTIFY_SOCKET", scratch.path("../notify"));
    scratch.write("../flag", "");
    let mut daemon = Running::start(on_faulty_disk(&scratch, RUN, "stale .ll"), |_| {});
    let mut heard = String::new();
    let mut listen = || {
        let mut datagram = [0; 256];
        while let Ok(size) = systemd.recv(&mut datagram) {
            heard += str::from_utf8(&datagram[..size]).unwrap();
        }
        heard.split_once("1 blocked").map(|(_, later)| later.to_owned()).unwrap_or_default()
    };
    daemon
        .wait_until(|_| !listen().contains("working") && scratch.read("../events").contains("}\n"));
    let [event] = scratch.events("disk_refused").try_into().unwrap();
    assert_has(event["cause"].as_str().unwrap(), "M859433 LL waits for the disk: cannot use");
    daemon.wait_until(|_| worker(&scratch)["blocked_by"] == event["cause"]);
    fs::remove_file(scratch.path("../flag")).unwrap();
    daemon.wait_until(|_| listen().contains("1 working"));
}

#[cfg(unix)]
#[test]
#[ignore = "waits for 10 s of silence from the disk"]
fn slow_a_worker_whose_disk_hangs_is_blocked() {
    let scratch = Scratch::new();
    scratch.record_events();
    scratch.write("worktodo.txt", "PRP=110503\n");
    let mut daemon = scratch.start(&format!("{RUN} --load 50%"));
    daemon.wait_for_log("proof power 5,");
    // Opening a named pipe for writing waits for a reader, as if on a network share that hangs.
    let pipe = scratch.path(&format!("110503/proof/{}.mersennary.new", 110_503u32.div_ceil(32)));
    fs::create_dir_all(pipe.parent().unwrap()).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let status = scratch.await_status(&mut daemon, |all| all["workers"][0]["state"] == "blocked");
    assert_eq!(status["workers"][0]["blocked_by"], "the disk has not answered for over 10s");
    daemon.wait_until(|_| scratch.read("../events").contains("disk_refused"));
}

#[cfg(unix)]
#[test]
#[ignore = "waits for two rounds of readings"]
fn slow_a_worker_that_computes_on_without_checkpoints_says_so_until_they_are_saved() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", LONG_LINE.replace("PRP", "Test"));
    // Only the test's own folder is on the faulty disk, so the status file is still written.
    let folder = scratch.path("").canonicalize().unwrap();
    let command = on_faulty_disk(&scratch, &format!("{RUN} --checkpoint-every 500ms"), "full");
    let mut daemon = Running::start(command, |command| {
        command.arg("--dir").arg(&folder).env("DISK", folder.join("ll-859433"));
        // That disk also has every relative path.
        command.args(["--on-event", &format!("cat >> '{}/../events'", folder.display())]);
    });
    daemon.wait_for_log("LL: starting at");
    scratch.write("../flag", "");
    scratch.await_status(&mut daemon, |all| all["workers"][0]["disk_trouble"].is_string());
    let text = scratch.run("status").succeeded().stdout;
    assert_has(&text, "Worker 0 computes on, but a checkpoint was not saved: cannot use");
    fs::remove_file(scratch.path("../flag")).unwrap();
    scratch.await_status(&mut daemon, |all| all["workers"][0]["disk_trouble"].is_null());
    assert_eq!(scratch.events("disk_refused").len(), 1);
}
