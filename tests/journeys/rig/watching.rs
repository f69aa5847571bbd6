//! `status`, `--metrics`, `--on-event`, and the help that is made from the command line.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use libc::{SIGKILL, SIGTERM};
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Rig, assert_has, signal};
use crate::AID;
use crate::common::Running;

const RUN: &str = "run --engine builtin --device all --checkpoint-every 100ms";

/// A daemon whose one card has sensors, a test under way and two lines waiting.
fn busy_rig(card: &str, options: &str) -> (Rig, Running, Value) {
    let mut rig = Rig::posing(&format!("{card} domain=0 bus=3"));
    for (file, value) in [
        ("mem_info_vram_used", 300 << 20),
        ("hwmon/hwmon4/temp1_input", 61_000),
        ("hwmon/hwmon4/power1_average", 250_500_000),
    ] {
        rig.scratch
            .write(&format!("../sys/bus/pci/devices/0000:03:00.0/{file}"), format!("{value}\n"));
    }
    rig.set("SYSFS_PATH", rig.scratch.path("../sys"));
    rig.scratch.write("worktodo-0.txt", format!("Test={AID},859433\nPRP=756839\n"));
    rig.scratch.write("worktodo.txt", "PRP=1257787\nPRP=1000\n");
    let mut daemon = rig.start(&format!("{RUN} {options}"));
    let status = rig.await_status(&mut daemon, |status| {
        let row = &status["workers"][0];
        row["checkpointed"].is_u64()
            && row["task"]["eta_seconds"].is_u64()
            && row["state"] == "working"
    });
    (rig, daemon, status)
}

#[test]
fn status_shows_the_work_the_card_and_the_queue_and_then_a_stall_and_a_death() {
    let (rig, mut daemon, status) = busy_rig("amd", "--watchdog 20s");
    let (row, queue) = (&status["workers"][0], &status["queue"]);
    assert_eq!((&status["daemon"], &status["pid"]), (&json!("running"), &json!(daemon.id())));
    assert_eq!([&row["task"]["work"], &row["task"]["stage"]], ["M859433 LL", "testing"]);
    assert_eq!([&row["temperature_celsius"], &row["power_watts"]], [61.0, 250.5]);
    let seconds = |value: &Value| value.as_u64().unwrap();
    let queued = seconds(&queue["lines"][0]["seconds"]) + seconds(&queue["lines"][1]["seconds"]);
    assert!(
        seconds(&queue["eta_seconds"]).abs_diff(queued + seconds(&row["task"]["eta_seconds"])) <= 2
    );
    let text = rig.run("status").succeeded().stdout;
    for part in ["AMD Radeon VII 0000:03:00.0", "M859433 LL", " ago ", "300 MiB  61 °C  250 W"] {
        assert_has(&text, part);
    }
    assert_has(&text, "The queue has 2 lines. All will be done in about");

    signal(seconds(&row["pid"]) as u32, Signal::STOP);
    rig.await_status(&mut daemon, |status| status["workers"][0]["state"] == "stalled");
    daemon.end_with(SIGKILL);
    assert_has(&rig.run("status").succeeded().stdout, "is dead");
    assert_eq!(
        [&rig.status()["daemon"], &rig.status()["workers"][0]["state"]],
        ["dead", "stopped"]
    );
}

#[test]
fn status_gives_the_age_of_the_checkpoint_that_a_stop_left() {
    let (rig, daemon, _) = busy_rig("amd", "");
    daemon.end_with(SIGTERM).succeeded();
    let files = fs::read_dir(rig.scratch.path("ll-859433")).unwrap();
    let newest = files.map(|file| file.unwrap().metadata().unwrap().mtime()).max();
    let row = &rig.status()["workers"][0];
    assert_eq!([&row["state"], &row["task"]["work"]], ["stopped", "M859433 LL"]);
    assert_eq!(row["checkpointed"], newest.unwrap());
}

/// Also the fixture of the stored form of a snapshot.
#[test]
fn status_tells_a_daemon_that_never_ran_from_one_that_stopped_or_stalled() {
    let rig = Rig::new();
    rig.scratch.write("worktodo.txt", "PRP=1277\n");
    let status = rig.status();
    assert_eq!((&status["daemon"], &status["queue"]["length"]), (&json!("never_run"), &json!(1)));
    rig.run("status --dir missing").failed(4, "cannot use missing");
    rig.run("run --exit-when-idle --engine builtin").succeeded();
    assert_eq!(rig.status()["daemon"], "stopped");

    let snapshot = r#"{"pid":7,"host":"rig","started":1,"updated":2,"has_ended":false,"workers":[
        {"worker":0,"device":"a\u001b[2J","uuid":null,"pci":null,"state":"set_aside","pid":null,
         "results":3,"failures":5,"last_failure":"it hung","task":null,"speed":null,
         "checkpointed":null,"host_memory_bytes":null,"memory_bytes":null,
         "temperature_celsius":null,"power_watts":null}]}"#;
    rig.scratch.write(".mersennary.status", snapshot);
    let lock = File::open(rig.scratch.path(".mersennary.daemon")).unwrap();
    lock.lock().unwrap();
    // The file still names another process, as it does while a new daemon starts.
    assert_has(&rig.run("status").succeeded().stdout, "The daemon is running.");
    rig.scratch.write(".mersennary.daemon", "process 7 on rig\n");
    let text = rig.run("status").succeeded().stdout;
    for part in
        ["(process 7 on rig) is stalled", "a\\u{1b}[2J  set aside", "5 failures. The last: it hung"]
    {
        assert_has(&text, part);
    }
}

#[test]
fn metrics_pass_promtool_whatever_the_name_and_however_many_clients_dawdle() {
    let (rig, mut daemon, _) = busy_rig("gpu odd-name", "--metrics 0");
    let log = daemon.stderr();
    let address = log.split("http://").nth(1).unwrap().split('/').next().unwrap();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    let send = |request: &str| {
        let mut client = TcpStream::connect(address).unwrap();
        client.write_all(request.as_bytes()).unwrap();
        client
    };
    let ask = |request: &str| {
        let mut answer = String::new();
        send(&format!("{request} HTTP/1.1\r\nHost: rig\r\n\r\n"))
            .read_to_string(&mut answer)
            .unwrap();
        answer
    };
    let _dawdlers = ["GET /met"; 40].map(send);
    daemon.wait_until(|_| ask("GET /metrics").contains("\nmersennary_queue_eta_seconds "));
    let answer = ask("GET /metrics");
    let (_, page) = answer.split_once("\r\n\r\n").unwrap();
    let labels = r#"{worker="0",device="a \"b\" \\c\nd",pci="0000:03:00.0"}"#;
    assert_has(page, &format!("mersennary_task_exponent{labels} 859433\n"));
    assert_has(page, &format!("mersennary_power_watts{labels} 250.5\n"));
    assert_has(page, "mersennary_queue_lines 2\n");
    assert!(!page.to_uppercase().contains(AID));
    assert!(ask("POST /metrics").starts_with("HTTP/1.1 405"));
    assert!(ask("GET /worktodo-0.txt").starts_with("HTTP/1.1 404"));

    rig.scratch.write("../page", page);
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(File::open(rig.scratch.path("../page")).unwrap());
    let verdict = promtool.output().expect("tests/run.sh puts promtool on the PATH");
    assert!(verdict.status.success(), "{}", String::from_utf8_lossy(&verdict.stderr));
    Rig::new().run(&format!("run --metrics {address}")).failed(2, "cannot serve metrics");
    daemon.end_with(SIGTERM).succeeded();
}

#[test]
fn a_program_gets_each_event_as_json_and_no_text_reaches_a_shell() {
    let (rig, user) = (Rig::new(), "$(touch pwned)'; touch pwned; \"`touch pwned`");
    rig.scratch.write("my hook", "#!/bin/sh\ncat >> ../events\necho noise\nexit 1\n");
    fs::set_permissions(rig.scratch.path("my hook"), Permissions::from_mode(0o755)).unwrap();
    rig.scratch.write("worktodo.txt", "PRP=11\nTest=127\n");
    let run = Running::start(rig.command("run --exit-when-idle --engine builtin"), |command| {
        command.args(["--on-event", "my hook", "--user", user]);
    });
    let run = run.finish().succeeded();
    assert_eq!(run.stdout, rig.scratch.read("results.txt"));
    assert_has(&run.stderr, "the --on-event command failed (exit status: 1)");

    let [prime, empty] = rig.scratch.results("../events").try_into().unwrap();
    assert_eq!([&prime["event"], &empty["event"]], ["prime", "queue_empty"]);
    assert_eq!(prime["result"], rig.scratch.results("results.txt")[1]);
    assert_eq!(prime["result"]["user"], user);
    assert!(!rig.scratch.path("pwned").exists());
}

#[test]
fn events_that_wait_at_a_stop_are_logged() {
    let rig = Rig::new();
    rig.scratch.write("mersennary.toml", "on-event = 'until [ -e go ]; do sleep 0.05; done'");
    rig.scratch.write("worktodo.txt", "Test=127\nTest=521\n");
    let mut daemon = rig.start("run --engine builtin");
    daemon.wait_for_log("waiting for work");
    daemon.signal(libc::SIGTERM);
    let is_told = |line: &str| line.contains("--on-event") && line.contains(r#""exponent":521"#);
    daemon.wait_until(|daemon| daemon.stderr().lines().any(is_told));
    rig.scratch.write("go", "");
    daemon.finish().succeeded();
}

#[test]
fn completions_and_the_man_page_know_every_command() {
    let rig = Rig::new();
    for (command, option) in [
        ("completions bash", "--on-event"),
        ("completions zsh", "--on-event"),
        ("completions fish", "-l on-event"),
        ("manual", r"\-\-on\-event"),
    ] {
        let text = rig.run(command).succeeded().stdout;
        [option, "status", "selftest", "shift"]
            .into_iter()
            .for_each(|part| assert_has(&text, part));
    }
    rig.scratch.write("script", rig.run("completions bash").stdout);
    assert!(
        Command::new("bash").arg("-n").arg(rig.scratch.path("script")).status().unwrap().success()
    );
}

#[test]
fn status_names_other_programs_savefiles_for_running_and_queued_lines() {
    let rig = Rig::new();
    rig.scratch.write("worktodo.txt", format!("{}Test=1277\n", super::LONG_LINE));
    for name in ["p0859433", "q1277", "m_1277.ckpt", "p0001279"] {
        rig.scratch.write(name, "");
    }
    let mut daemon = rig.start("run --engine builtin");
    let status = rig.await_status(&mut daemon, |status| status["workers"][0]["state"] == "working");
    assert_eq!(
        status["unread_savefiles"],
        json!([
            {"exponent": 1277, "program": "Mlucas", "name": "q1277"},
            {"exponent": 1277, "program": "PrMers", "name": "m_1277.ckpt"},
            {"exponent": 859_433, "program": "Prime95", "name": "p0859433"},
        ])
    );
    assert_has(&rig.scratch.run("status").stdout, "M859433: Prime95's p0859433 is left alone");
}
