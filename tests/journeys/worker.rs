//! `--load` and `--max-temperature`.

use std::fs;

use serde_json::{Value, json};

use crate::common::os::{NVML, SIGTERM};
use crate::common::{PRIME, Scratch, assert_has};
use crate::{LONG_LINE, ll, prp, stand_in, summaries};

#[test]
fn every_kind_of_work_gives_its_result_under_a_load_limit() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=1277\nTest=1277\nPminus1=1,2,569,-1,9,677\n");
    let run = scratch.run("run --exit-when-idle --engine builtin --proof-power 3 --load 50%");
    assert_has(&run.succeeded().stderr, "the work is held to a load of 50%");
    let results = scratch.results("results.txt");
    assert_eq!(summaries(&results[..2]), [prp(1277), ll(1277)]);
    assert_eq!(results[0]["proof"]["power"], 3);
    let unlimited = Scratch::new().run("pm1 569 --b1 9 --b2 677").json();
    assert!(unlimited["factors"].is_array() && results[2]["factors"] == unlimited["factors"]);
}

#[test]
fn squarings_that_rests_cut_into_pieces_on_a_device_give_the_same_residue() {
    let residue = |scratch: Scratch, options| {
        scratch.run(&format!("ll {PRIME} --iters 600 {options}")).json()["res64"].clone()
    };
    let on_device = residue(Scratch::prebuilt(), "--load 70");
    assert_eq!(on_device, residue(Scratch::new(), "--engine builtin"));
}

#[test]
fn a_card_with_no_sensor_is_refused_and_one_with_a_sensor_is_not() {
    let mut scratch = Scratch::new().with_devices("gpu domain=0 bus=1, nvidia domain=0 bus=2");
    scratch.write(&format!("../lib/{NVML}"), fs::read(stand_in::nvml()).unwrap());
    scratch.set(if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" }, scratch.path("../lib"));
    scratch.set("SYSFS_PATH", scratch.path("../sys"));
    scratch.write("mersennary.toml", "max-temperature = 78");
    for command in ["run", "prp 127", "ll 127", "pm1 127"] {
        let refusal = scratch.run(&format!("{command} --device 0"));
        assert_has(&refusal.stderr, "at 0000:01:00.0. --load needs no sensor");
        refusal.failed(3, "--max-temperature needs a temperature sensor, and none can be read on");
    }
    scratch.run("prp 127 --engine builtin").failed(3, "this work would run on no card");
    scratch.run("prp 127 --max-temperature 172").failed(2, "°C from 30 to 110");
    let run = scratch.run("prp 127 --device 1 --load 90%");
    assert_has(&run.stderr, "the work is held to 78 °C and a load of 90%");
    assert_eq!(summaries(&[run.json()]), [prp(127)]);
}

#[cfg(unix)]
#[test]
#[ignore = "waits for four rounds of readings"]
fn slow_the_load_follows_the_temperature_and_falls_when_the_sensor_fails() {
    const SENSOR: &str = "../sys/bus/pci/devices/0000:03:00.0/hwmon/hwmon4/temp1_input";
    let mut scratch = Scratch::new().with_devices("amd domain=0 bus=3");
    scratch.set("SYSFS_PATH", scratch.path("../sys"));
    scratch.write(SENSOR, "40000\n");
    scratch.write("worktodo.txt", LONG_LINE);
    let mut daemon = scratch
        .start("run --engine builtin --device all --max-temperature 78 --load 60 --watchdog 4s");
    let mut await_load = |reading: &str, load: f64| {
        scratch.replace(SENSOR, reading);
        let has_load = |row: &Value| row["throttle"]["load"] == load && row["state"] == "working";
        let status = scratch.await_status(&mut daemon, |status| has_load(&status["workers"][0]));
        assert_eq!(status["workers"][0]["failures"], 0);
        scratch.run("status").succeeded().stdout
    };
    let held = "Worker 0 is held to 78 °C and a load of 60%. Its load is";
    assert_has(&await_load("40000\n", 0.6), &format!("{held} 60%.\n"));
    assert_has(&await_load("0\n", 0.1), &format!("{held} 10%, since its sensor has failed.\n"));
    assert_has(&await_load("95000\n", 0.01), &format!("{held} 1%.\n"));
    let log = daemon.end_with(SIGTERM).succeeded().stderr;
    assert_has(&log, "the temperature sensor is back: 95 °C");
    assert!(!log.contains("without waiting longer"), "{log}");
}

#[test]
fn status_shows_a_load_limit_and_none_where_there_is_none() {
    for (load, throttle) in [
        ("100%", Value::Null),
        (
            "5%",
            json!({"max_load": 0.05, "max_temperature_celsius": null, "load": 0.05, "has_lost_sensor": false}),
        ),
    ] {
        let scratch = Scratch::new();
        let mut daemon = scratch.start(&format!("run --engine builtin --load {load}"));
        daemon.wait_until(|_| scratch.status()["workers"][0]["host_memory_bytes"].is_u64());
        assert_eq!(scratch.status()["workers"][0]["throttle"], throttle);
        let text = scratch.run("status").succeeded().stdout;
        assert_eq!(text.contains("Worker 0 is held to a load of 5%.\n"), load == "5%", "{text}");
    }
}
