//! P-1 factoring. The factors are published ones, from the tests of github.com/cherubrock-seb/PrMers
//! and from github.com/primesearch/Mlucas/pull/165.

use serde_json::{Value, json};

use crate::common::Scratch;
use crate::common::os::{SIGKILL, SIGTERM};
use crate::{AID, OTHER_AID, ll, prp, summaries};

const RUN: &str = "run --exit-when-idle --engine builtin";

/// The exponent, the bounds, and the factor or "". Each B2 is exactly the prime that is needed.
const VECTORS: [(u32, u32, u32, &str); 8] = [
    (44159, 23, 0, ""),
    (44159, 23, 31, "1511297617"),
    (541, 899, 0, "4312790327"),
    (569, 9, 677, "55470673"),
    (144139, 3, 0, ""),
    (144139, 3, 3583, "3098700223"),
    (250013, 241, 31727, "30586418411057"),
    (544139, 3, 0, "22853839"),
];

fn check_vector(scratch: &Scratch, (p, b1, b2, factor): (u32, u32, u32, &str), options: &str) {
    let result = scratch.run(&format!("pm1 {p} --b1 {b1} --b2 {b2} {options}")).json();
    let factors = result["factors"].as_array().cloned().unwrap_or_default();
    assert!(factors.contains(&factor.into()) || factor.is_empty(), "{result}");
    assert_eq!(result["status"], if factor.is_empty() { "NF" } else { "F" });
    assert_eq!((&result["b1"], result["b2"].as_u64().unwrap_or(0)), (&b1.into(), b2.into()));
    assert_eq!(result["error-code"], "00000000");
}

/// The result without the fields that every kind has.
fn particulars(result: &Value) -> Value {
    let mut fields = result.as_object().unwrap().clone();
    fields.retain(|key, _| !["program", "timestamp", "error-code"].contains(&key.as_str()));
    fields.into()
}

#[test]
fn published_factors_are_found_by_the_built_in_engine() {
    let scratch = Scratch::new();
    VECTORS.iter().for_each(|&vector| check_vector(&scratch, vector, "--engine builtin"));
    check_vector(&scratch, VECTORS[3], "--memory 1B");
    assert_eq!(scratch.visible_names(), ["mersennary.log", "results.txt"]);
}

#[test]
fn published_factors_are_found_by_the_device_engines() {
    let scratch = Scratch::new();
    for engine in ["--engine fp64", "--engine ntt"] {
        check_vector(&scratch, VECTORS[0], engine);
        check_vector(&scratch, VECTORS[1], &format!("{engine} --memory 1K"));
        // B1 is exactly the prime that is needed; and a stage 2 with a table of some size.
        check_vector(&scratch, (44159, 31, 0, VECTORS[1].3), engine);
        check_vector(&scratch, (44159, 23, 6000, VECTORS[1].3), engine);
    }
}

#[test]
fn factoring_lines_give_results_and_go() {
    let scratch = Scratch::new();
    let lines = [
        format!("Pminus1={AID},1,2,569,-1,9,677,60"),
        "Pminus1=1,2,113,-1,100,0,0,\"3391,23279\"".into(),
        "B1=30,B2=900;Pfactor=N/A,1,2,1277,-1,70,2".into(),
        "Pfactor=1,2,20011,-1,30,50".into(),
    ];
    scratch.write("worktodo.txt", lines.join("\n"));
    let run = scratch.run(RUN).succeeded();
    assert!(run.stderr.contains("% chance of a factor above 30 bits"), "{}", run.stderr);
    assert!(run.stderr.contains("should take about"), "{}", run.stderr);

    let results: Vec<_> = scratch.results("results.txt").iter().map(particulars).collect();
    let expected = [
        json!({"status": "F", "exponent": 569, "worktype": "P-1", "b1": 9, "b2": 677,
            "factors": ["55470673"], "aid": AID}),
        json!({"status": "F", "exponent": 113, "worktype": "P-1", "b1": 100,
            "factors": ["65993", "1868569"], "known-factors": ["3391", "23279"]}),
        json!({"status": "NF", "exponent": 1277, "worktype": "P-1", "b1": 30, "b2": 900}),
    ];
    assert_eq!(results[..3], expected);
    assert!(results[3]["b1"].as_u64() > Some(1000), "{}", results[3]);
    assert_eq!((results.len(), scratch.read("worktodo.txt")), (4, "".into()));
}

#[test]
fn owed_factoring_runs_first_and_a_factor_cancels_the_test() {
    let scratch = Scratch::new();
    let lines = [
        format!("B1=9,B2=677;PRP={AID},1,2,569,-1,60,2"),
        format!("B1=9;Test={OTHER_AID},1277,60,0"),
        // Trial division has gone too deep for P-1 to pay.
        "PRP=1,2,1279,-1,99,2".into(),
    ];
    scratch.write("worktodo-0.txt", lines.join("\n"));
    scratch.run(&format!("{RUN} --proof-power 0")).succeeded();

    let results = scratch.results("results-0.txt");
    let expected = ["P-1 569 null", "P-1 1277 null", &ll(1277), &prp(1279)];
    assert_eq!(summaries(&results), expected);
    let fields = |name: &str| Value::from_iter(results.iter().map(|result| result[name].clone()));
    assert_eq!(fields("status"), json!(["F", "NF", "C", "P"]));
    assert_eq!(fields("aid"), json!([AID, OTHER_AID, OTHER_AID, null]));
    assert_eq!(scratch.read("worktodo-0.txt"), "");
}

/// The test begins only beside a GCD that takes a while, so a faster host needs a larger exponent.
/// Each has the factor 2p + 1.
#[test]
fn a_factor_cancels_a_test_that_began_during_the_gcd() {
    let has_begun = |p: u32| {
        let scratch = Scratch::new();
        scratch.write("worktodo.txt", format!("B1=2,B2=0;PRP=1,2,{p},-1,60,2\n"));
        let run = scratch.run(&format!("{RUN} --proof-power 0"));
        assert_eq!([&run.json()["worktype"], &run.json()["status"]], ["P-1", "F"]);
        assert_eq!(scratch.read("results.txt"), run.stdout);
        assert_eq!((scratch.read("worktodo.txt"), scratch.has(&p.to_string())), ("".into(), false));
        let has_begun = run.stderr.contains("PRP: taken");
        assert_eq!(run.stderr.contains("PRP: cancelled"), has_begun, "{}", run.stderr);
        has_begun
    };
    assert!([6_000_119, 24_000_083, 96_001_211].into_iter().any(has_begun));
}

#[test]
fn a_factor_takes_the_duplicates_and_the_files_of_its_test_with_it_and_is_an_event() {
    let scratch = Scratch::new();
    scratch.run("prp 569 --iters 500 --proof-power 3").succeeded();
    let lines = [
        "B1=9,B2=677;Pfactor=1,2,569,-1,60,2".into(),
        format!("B1=9,B2=677;PRP={AID},1,2,569,-1,60,2"),
        format!("PRP={AID},1,2,569,-1,60,0"),
        "PRP=569".into(),
    ];
    scratch.write("worktodo.txt", lines.join("\n"));
    scratch.record_events();
    let result = scratch.run(RUN).json();
    assert_eq!((&result["status"], &result["aid"]), (&"F".into(), &AID.into()));
    assert_eq!((scratch.read("worktodo.txt"), scratch.has("569")), ("".into(), false));
    let event = &scratch.results("../events")[0];
    assert_eq!((&event["event"], &event["result"]), (&"factor".into(), &result));
}

#[test]
fn a_line_that_is_withdrawn_during_its_factoring_gets_no_test() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "B1=50,B2=0;PRP=1,2,6972593,-1,60,2\n");
    let mut daemon = scratch.start(RUN);
    daemon.wait_for_log("stage 1 has");
    scratch.write("worktodo.txt", "");
    daemon.wait_until(|daemon| daemon.has_ended() || daemon.stderr().contains("PRP: taken"));
    let run = daemon.end_with(SIGTERM).succeeded();
    assert!(!run.stderr.contains("PRP: taken"), "{}", run.stderr);
    assert_eq!(summaries(&[run.json()]), ["P-1 6972593 null"]);
}

#[test]
fn factoring_that_is_done_is_owed_no_more() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "B1=9,B2=0;PRP=1,2,1277,-1,60,1.3 # mine\r\n");
    scratch.run(&format!("{RUN} --more-iters 100")).succeeded();
    assert_eq!(scratch.read("worktodo.txt"), "B1=9,B2=0;PRP=1,2,1277,-1,60,0 # mine\r\n");
    scratch.run(RUN).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), ["P-1 1277 null", &prp(1277)]);
}

/// Also the fixture of the stored form of a pending factor.
#[test]
fn a_factor_that_was_found_before_a_kill_still_cancels_its_test() {
    let scratch = Scratch::new();
    scratch.write(
        "pending-pm1-11.json",
        r#"{"result":"{\"exponent\":11}","is_prime":false,"factors":["23"],
            "work":{"pm1":{"effort":{"b1":5,"b2":null,"depth":6000,"tests_saved":130},"factors":[]}},
            "append":{"file":"results.txt","size_before":0},"remove":{"aid":null}}"#,
    );
    scratch.write("worktodo.txt", "B1=5;Test=11,60,0\n");
    scratch.run(RUN).succeeded();
    assert_eq!(scratch.read("worktodo.txt") + &scratch.read("results.txt"), "{\"exponent\":11}\n");
}

#[test]
fn kills_all_through_an_attempt_still_find_the_factor() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "Pminus1=1,2,144139,-1,1500,12000\n");
    let saved =
        |stage: &str| scratch.names("pm1-144139").into_iter().rfind(|name| name.ends_with(stage));
    let (mut log, mut random) = (String::new(), fastrand::Rng::with_seed(3));
    // A kill after each new checkpoint, and then at each step of the end.
    for cue in ["", "starting the GCD of stage 2", "found the factor", "finished"] {
        while !log.contains("starting the GCD of stage 2") || !log.contains(cue) {
            let (before, memory) = ([saved("stage1"), saved("stage2")], random.u32(..2000));
            let mut worker =
                scratch.start(&format!("{RUN} --checkpoint-every 30ms --memory {memory}K"));
            worker.wait_until(|worker| match cue {
                _ if worker.has_ended() => true,
                "" => {
                    before != [saved("stage1"), saved("stage2")]
                        || worker.stderr().contains("GCD of stage 2")
                }
                _ => worker.stderr().contains(cue),
            });
            log += &worker.end_with(SIGKILL).stderr;
            if !scratch.read("results.txt").is_empty() {
                log += cue;
            }
        }
    }
    scratch.run(RUN).succeeded();
    for stage in [".stage1", ".stage2"] {
        assert!(
            log.lines().any(|line| line.contains("resuming") && line.ends_with(stage)),
            "{log}"
        );
    }
    let [result] = &scratch.results("results.txt")[..] else { panic!("{log}") };
    assert!(result["factors"].as_array().unwrap().contains(&"3098700223".into()), "{result}");
    assert_eq!(scratch.read("worktodo.txt"), "");
}

#[test]
fn the_status_shows_both_stages() {
    let scratch = Scratch::new();
    for (bounds, stage) in [("2000000,0", "stage1"), ("100,20000000", "stage2")] {
        scratch.write("worktodo.txt", format!("Pminus1=1,2,19937,-1,{bounds}\n"));
        let mut daemon = scratch.start(RUN);
        scratch.await_status(&mut daemon, |status| {
            let task = &status["workers"][0]["task"];
            task["stage"] == stage && task["iteration"].as_u64() > Some(0)
        });
        let status = scratch.run("status").succeeded().stdout;
        assert!(status.contains(&format!("M19937 P-1 ({stage})")), "{status}");
        daemon.end_with(SIGTERM).succeeded();
    }
}

#[test]
fn a_signal_leaves_a_checkpoint_of_stage_2() {
    let scratch = Scratch::new();
    let mut worker = scratch.start("pm1 4201 --b1 1k --b2 20M --engine builtin");
    worker.wait_until(|_| scratch.names("pm1-4201").iter().any(|name| name.ends_with("stage2")));
    let run = worker.end_with(SIGTERM).succeeded();
    assert!(run.stdout.is_empty() && run.stderr.contains("multiplications for"), "{run:?}");
}

#[test]
fn bounds_and_factors_that_cannot_be_used_are_refused() {
    let scratch = Scratch::new();
    scratch.run("pm1 1277 --b1 1").failed(2, "B1 is 1, and must be from 2 to 1000000000");
    scratch.run("pm1 1277 --b2 5e9").failed(2, "above the limit of 4000000000");
    scratch.run("pm1 1277 --factors 23").failed(2, "not a factor of M1277");
    scratch.run("pm1 1275").failed(2, "not prime");
    scratch.write("worktodo.txt", "Pminus1=1,2,1277,-1,1e6,1e12\n");
    let run = scratch.run(RUN).succeeded();
    assert!(run.stderr.contains("skipped and stays: B2 is 1000000000000"), "{}", run.stderr);
}

#[test]
#[ignore = "290 million squarings"]
fn slow_a_b1_above_100_million_is_run() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "Pminus1=N/A,1,2,109,-1,200000000,0\n");
    let result = scratch.run("run --exit-when-idle").json();
    assert_eq!((&result["b1"], &result["factors"][0]), (&json!(200_000_000), &json!("745988807")));
}
