//! `status` and `--metrics`.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use crate::common::os::{NVML, SIGKILL, SIGSTOP, SIGTERM, signal};
use crate::common::{Running, Scratch, assert_has};
use crate::{AID, LONG_LINE, stand_in};

const RUN: &str = "run --engine builtin --device all --checkpoint-every 100ms";

/// A daemon whose one card has sensors, a test under way and two lines waiting. Windows has no
/// sysfs, so there only an `nvidia` card has sensors.
fn busy_daemon(card: &str, options: &str) -> (Scratch, Running, Value) {
    let mut scratch = Scratch::new().with_devices(&format!("{card} domain=0 bus=3"));
    let sysfs = [
        ("mem_info_vram_used", 300 << 20),
        ("hwmon/hwmon4/temp1_input", 61_000),
        ("hwmon/hwmon4/power1_average", 250_500_000),
    ];
    for (file, value) in sysfs.into_iter().filter(|_| cfg!(unix) && card != "nvidia") {
        scratch.write(&format!("../sys/bus/pci/devices/0000:03:00.0/{file}"), format!("{value}\n"));
    }
    scratch.write(&format!("../lib/{NVML}"), fs::read(stand_in::nvml()).unwrap());
    scratch.set(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }, scratch.path("../lib"));
    scratch.set("SYSFS_PATH", scratch.path("../sys"));
    scratch.write("worktodo-0.txt", format!("Test={AID},859433\nPRP=756839\n"));
    scratch.write("worktodo.txt", "PRP=1257787\nPRP=1000\n");
    let mut daemon = scratch.start(&format!("{RUN} {options}"));
    let status = scratch.await_status(&mut daemon, |status| {
        let row = &status["workers"][0];
        row["checkpointed"].is_u64()
            && row["task"]["eta_seconds"].is_u64()
            && row["state"] == "working"
    });
    (scratch, daemon, status)
}

#[test]
fn an_nvidia_cards_readings_come_from_nvml() {
    let (scratch, _daemon, _) = busy_daemon("nvidia", "");
    assert_has(&scratch.run("status").succeeded().stdout, "300 MiB  61 °C  250 W");
}

#[cfg(unix)]
#[test]
fn an_arc_shows_its_temperature_and_the_power_that_its_energy_count_gives() {
    let mut scratch = Scratch::new().with_devices("gpu domain=0 bus=3");
    scratch.set("SYSFS_PATH", scratch.path("../sys"));
    let sensor = |name| format!("../sys/bus/pci/devices/0000:03:00.0/hwmon/hwmon2/{name}_input");
    scratch.write(&sensor("temp2"), "57000\n");
    let (mut daemon, start) = (scratch.start(RUN), std::time::Instant::now());
    let status = scratch.await_status(&mut daemon, |status| {
        let microjoules = 9_000_000_000 + 150 * start.elapsed().as_micros();
        scratch.replace(&sensor("energy1"), format!("{microjoules}\n"));
        let watts = status["workers"][0]["power_watts"].as_f64();
        watts.is_some_and(|watts| (120.0..180.0).contains(&watts))
    });
    assert_eq!(status["workers"][0]["temperature_celsius"], 57.0);
}

#[test]
fn status_shows_the_work_the_card_and_the_queue_and_then_a_stall_and_a_death() {
    let (card, name) =
        if cfg!(windows) { ("nvidia", "NVIDIA Stand-in") } else { ("amd", "AMD Radeon VII") };
    let (scratch, mut daemon, status) = busy_daemon(card, "--watchdog 20s");
    let (row, queue) = (&status["workers"][0], &status["queue"]);
    assert_eq!((&status["daemon"], &status["pid"]), (&json!("running"), &json!(daemon.id())));
    assert_eq!([&row["task"]["work"], &row["task"]["stage"]], ["M859433 LL", "testing"]);
    assert_eq!([&row["temperature_celsius"], &row["power_watts"]], [61.0, 250.5]);
    let seconds = |value: &Value| value.as_u64().unwrap();
    let queued = seconds(&queue["lines"][0]["seconds"]) + seconds(&queue["lines"][1]["seconds"]);
    assert!(
        seconds(&queue["eta_seconds"]).abs_diff(queued + seconds(&row["task"]["eta_seconds"])) <= 2
    );
    let text = scratch.run("status").succeeded().stdout;
    for part in [&format!("{name} 0000:03:00.0"), "M859433 LL", " ago ", "300 MiB  61 °C  250 W"] {
        assert_has(&text, part);
    }
    assert_has(&text, "The queue has 2 lines. All will be done in about");

    signal(seconds(&row["pid"]) as u32, SIGSTOP);
    scratch.await_status(&mut daemon, |status| status["workers"][0]["state"] == "stalled");
    daemon.end_with(SIGKILL);
    assert_has(&scratch.run("status").succeeded().stdout, "is dead");
    assert_eq!(
        [&scratch.status()["daemon"], &scratch.status()["workers"][0]["state"]],
        ["dead", "stopped"]
    );
}

#[test]
fn status_gives_the_age_of_the_checkpoint_that_a_stop_left() {
    let (scratch, daemon, _) = busy_daemon("amd", "");
    daemon.end_with(SIGTERM).succeeded();
    let files = fs::read_dir(scratch.path("ll-859433")).unwrap();
    let newest = files.map(|file| file.unwrap().metadata().unwrap().modified().unwrap()).max();
    let row = &scratch.status()["workers"][0];
    assert_eq!([&row["state"], &row["task"]["work"]], ["stopped", "M859433 LL"]);
    assert_eq!(row["checkpointed"], newest.unwrap().duration_since(UNIX_EPOCH).unwrap().as_secs());
}

/// Also the fixture of the stored form of a snapshot.
#[test]
fn status_tells_a_daemon_that_never_ran_from_one_that_stopped_or_stalled() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=1277\n");
    let status = scratch.status();
    assert_eq!((&status["daemon"], &status["queue"]["length"]), (&json!("never_run"), &json!(1)));
    scratch.run("status --dir missing").failed(4, "cannot use missing");
    scratch.run("run --exit-when-idle --engine builtin").succeeded();
    assert_eq!(scratch.status()["daemon"], "stopped");

    let snapshot = r#"{"pid":7,"host":"rig","started":1,"updated":2,"has_ended":false,"workers":[
        {"worker":0,"device":"a\u001b[2J","uuid":null,"pci":null,"state":"set_aside","pid":null,
         "results":3,"failures":5,"last_failure":"it hung","task":null,"speed":null,
         "checkpointed":null,"host_memory_bytes":null,"memory_bytes":null,
         "temperature_celsius":null,"power_watts":null}]}"#;
    scratch.write(".mersennary.status", snapshot);
    let lock = File::open(scratch.path(".mersennary.daemon")).unwrap();
    lock.lock().unwrap();
    // The file still names another process, as it does while a new daemon starts.
    assert_has(&scratch.run("status").succeeded().stdout, "The daemon is running.");
    scratch.write(".mersennary.holder", "process 7 on rig\n");
    let text = scratch.run("status").succeeded().stdout;
    for part in
        ["(process 7 on rig) is stalled", "a\\u{1b}[2J  set aside", "5 failures. The last: it hung"]
    {
        assert_has(&text, part);
    }
}

#[test]
fn metrics_pass_promtool_whatever_the_name_and_however_many_clients_dawdle() {
    let (scratch, mut daemon, _) = busy_daemon("gpu odd-name", "--metrics 0");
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
    #[cfg(unix)]
    assert_has(page, &format!("mersennary_power_watts{labels} 250.5\n"));
    assert_has(page, "mersennary_queue_lines 2\n");
    assert!(!page.to_uppercase().contains(AID));
    assert!(ask("POST /metrics").starts_with("HTTP/1.1 405"));
    assert!(ask("GET /worktodo-0.txt").starts_with("HTTP/1.1 404"));

    #[cfg(unix)]
    assert_passes_promtool(&scratch, page);
    Scratch::new().run(&format!("run --metrics {address}")).failed(2, "cannot serve metrics");
    daemon.end_with(SIGTERM).succeeded();
}

fn assert_passes_promtool(scratch: &Scratch, page: &str) {
    scratch.write("../page", page);
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(File::open(scratch.path("../page")).unwrap());
    let verdict = promtool.output().expect("tests/run.sh puts promtool on the PATH");
    assert!(verdict.status.success(), "{}", String::from_utf8_lossy(&verdict.stderr));
}

#[test]
fn status_names_other_programs_savefiles_for_running_and_queued_lines() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", format!("{}Test=1277\n", LONG_LINE));
    for name in ["p0859433", "q1277", "m_1277.ckpt", "p0001279"] {
        scratch.write(name, "");
    }
    let mut daemon = scratch.start("run --engine builtin");
    let status =
        scratch.await_status(&mut daemon, |status| status["workers"][0]["state"] == "working");
    assert_eq!(
        status["unread_savefiles"],
        json!([
            {"exponent": 1277, "program": "Mlucas", "name": "q1277"},
            {"exponent": 1277, "program": "PrMers", "name": "m_1277.ckpt"},
            {"exponent": 859_433, "program": "Prime95", "name": "p0859433"},
        ])
    );
    assert_has(&scratch.run("status").stdout, "M859433: Prime95's p0859433 is left alone");
}
