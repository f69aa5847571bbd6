//! `history`: the record of finished work, and each card's totals.

use std::fs;

use serde_json::{Value, json};

use crate::common::os::SIGKILL;
use crate::common::{PRIME, Scratch, assert_has};
use crate::{AID, prp, summaries};

const FILE: &str = "history.jsonl";

impl Scratch {
    pub fn history(&self) -> Value {
        self.run("history --json").json()
    }
}

/// One field of each item of a list.
fn each(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn finished_work_is_listed_once_and_outlives_its_results_file() {
    let scratch = Scratch::new();
    assert_has(&scratch.run("history").succeeded().stdout, "No work has finished");
    scratch.run("history --dir nowhere").failed(4, "nowhere");
    let lines = format!("PRP={AID},1277\nTest=127\nPminus1=1,2,11,-1,2,0\nPRP=1,2,23,-1,\"47\"\n");
    scratch.write("worktodo.txt", lines);
    scratch.run("run --exit-when-idle --engine builtin --proof-power 2 --user ann").succeeded();
    scratch.write("results_sent.txt", scratch.read("results.txt"));

    let history = scratch.history();
    let results = &history["results"];
    assert_eq!(each(results, "work"), json!(["PRP", "LL", "P-1", "PRP"]));
    assert_eq!(each(results, "status"), json!(["C", "P", "F", "P"]));
    assert_eq!((&results[0]["proof_power"], &results[3]["is_cofactor"]), (&2.into(), &true.into()));
    assert_eq!(each(&results[0]["cards"], "iterations"), json!([1277]));
    assert!(results[0]["us_per_iteration"].is_f64() && results[0]["joules"].is_null());
    assert_eq!(each(&history["cards"], "tests"), json!([3.0]));
    assert!(!scratch.read(FILE).contains(AID) && !scratch.read(FILE).contains("ann"));

    for name in ["results.txt", "results_sent.txt"] {
        fs::remove_file(scratch.path(name)).unwrap();
    }
    assert_eq!(scratch.history(), history);
    assert_has(&scratch.run("history").stdout, "M127 LL             PRIME           the built-in");
}

#[test]
fn a_test_that_spans_cards_counts_for_each_its_own_iterations_errors_and_energy() {
    let mut scratch = Scratch::prebuilt()
        .with_devices("cpu domain=0 bus=3,cpu domain=0 bus=4 faults=../faults after=3000");
    scratch.write("../faults", "glitch");
    scratch.write("../sys/bus/pci/devices/0000:03:00.0/hwmon/hwmon0/power1_average", "250500000\n");
    scratch.set("SYSFS_PATH", scratch.path("../sys"));
    let test = format!("prp {PRIME} --proof-power 0");
    scratch.run(&format!("{test} --engine builtin --iters 1000")).succeeded();
    // As if an older version had done that much.
    fs::remove_file(scratch.path(&format!("{PRIME}/.mersennary.usage"))).unwrap();
    let on_device = "--engine fp64 --define HANDOVER=0 --device";
    for (options, iterations) in [("0", 1400), ("1", 4000), ("0", 4400)] {
        scratch.run(&format!("{test} {on_device} {options} --iters {iterations}")).succeeded();
    }
    scratch.run(&format!("{test} --engine builtin")).succeeded();

    let history = scratch.history();
    let (result, cards) = (&history["results"][0], &history["results"][0]["cards"]);
    assert_eq!((&result["errors"], &result["unmeasured_iterations"]), (&1.into(), &1000.into()));
    assert_eq!(each(&history["cards"], "errors"), json!([0, 1, 0]));
    assert_eq!((&cards[0]["iterations"], &cards[2]["iterations"]), (&800.into(), &5541.into()));
    assert!(cards[1]["iterations"].as_u64() >= Some(2600), "{cards}");
    let watts = |card: &Value| Some((card["joules"].as_f64()? / card["seconds"].as_f64()?) as f32);
    assert_eq!([watts(&cards[0]), watts(&cards[1])], [Some(250.5), None]);
    assert_eq!((&cards[0]["pci"], &cards[2]["device"]), (&"0000:03:00.0".into(), &json!(null)));
}

#[test]
fn a_throttles_rests_are_told_apart_from_the_work() {
    let scratch = Scratch::new();
    for options in ["", "--load 30%"] {
        scratch.run(&format!("prp 4441 --engine builtin --proof-power 0 {options}")).succeeded();
    }
    let results = &scratch.history()["results"];
    let idle_share = |index: usize| {
        let card = &results[index]["cards"][0];
        card["idle_seconds"].as_f64().unwrap() / card["seconds"].as_f64().unwrap()
    };
    assert!(idle_share(0) == 0.0 && 0.0 < idle_share(1) && idle_share(1) < 1.0, "{results}");
}

#[test]
fn a_killed_run_keeps_what_it_has_measured() {
    let scratch = Scratch::new();
    let mut test = scratch.start("prp 859433 --engine builtin --proof-power 0");
    test.wait_until(|_| scratch.has("859433/.mersennary.usage"));
    test.end_with(SIGKILL);
    let seconds = || scratch.results("859433/.mersennary.usage")[0]["cards"][0]["seconds"].as_f64();
    let killed = seconds();
    scratch.run("prp 859433 --engine builtin --proof-power 0 --more-iters 1").succeeded();
    assert!(Some(0.5) < killed && killed < seconds());
}

#[test]
fn a_cards_totals_and_its_troubles_are_shown() {
    let scratch = Scratch::new();
    let stored = include_str!("../fixtures/history-1/history.jsonl");
    scratch.write(FILE, stored.replacen('\n', "\n{\"finished\":17\n[1]\nnote\r\n", 1));
    let text = scratch.run("history").succeeded().stdout;
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    for expected in [
        "2026-01-03 00:00 M140000011 PRP composite Card A at 0000:03:00.0 1day 14h 1000.0 0 10 10.00 kWh",
        "Card A at 0000:03:00.0 + Card B at 0000:04:00.0 over 2days 40m 1666.7 3 10 over 5.00 kWh",
        "Card A at 0000:03:00.0 2 1.5 1.5 2days 20h 3 15.00 kWh ERRORS RISING, SPEED FALLING",
        "Card B at 0000:04:00.0 1 0.2 1.8 19h 28m 0 - Card A at 0000:03:00.0 has had 3 errors",
        "takes 50% longer",
    ] {
        assert_has(&words, expected);
    }
}

#[test]
fn older_results_are_listed_with_what_their_lines_tell() {
    let scratch = Scratch::new();
    let ours = r#"{"status":"C","exponent":11,"worktype":"LL","error-code":"00000210","timestamp":"2021-01-01 00:00:00"}"#;
    let gpuowls = r#"{"status":"C", "exponent":"23", "worktype":"PRP-3", "errors":{"gerbicz":"4"}, "proof":{"power":"8"}, "timestamp":"2020-01-01 00:00:00 UTC"}"#;
    scratch.write("results-0.txt", format!("\u{feff}{ours}\r\nM29 has a factor\r\n{gpuowls}"));
    let history = scratch.history();
    let fields = ["finished", "errors", "proof_power", "seconds"];
    assert_eq!(
        fields.map(|field| each(&history["results"], field)),
        [json!([1577836800, 1609459200]), json!([4, 3]), json!([8, null]), json!([null, null])]
    );
    assert_eq!(history["cards"], json!([]));
}

#[test]
fn a_history_that_cannot_be_written_holds_up_no_result() {
    let scratch = Scratch::new();
    for obstacle in [FILE, "1277/.mersennary.usage"] {
        fs::create_dir_all(scratch.path(obstacle)).unwrap();
    }
    scratch.write("worktodo.txt", "PRP=1277\n");
    let run = scratch.run("run --exit-when-idle --engine builtin").succeeded();
    assert_has(&run.stderr, "cannot add this to ./history.jsonl");
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(1277)]);
    assert_eq!(scratch.read("worktodo.txt") + &scratch.read("pending-prp-1277.json"), "");
}
