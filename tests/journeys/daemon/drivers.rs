//! Drivers that hang, crash, lose their device or return rubbish, in the middle of a test.

use std::sync::Once;

use serde_json::Value;

use crate::common::os::CRASH;
use crate::common::{PRIME, Scratch, assert_has};

const RUN: &str = "run --exit-when-idle --engine fp64 --restart-pause 50ms";
const FAULTY_CARD: &str = "gpu domain=0 bus=1 faults=../faults after=2000";

/// The programs for a GPU are built first, which these tests would otherwise do side by side.
fn with_cards(cards: &str) -> Scratch {
    static BUILD: Once = Once::new();
    let compile = format!("compile {PRIME} --engine fp64");
    BUILD.call_once(|| drop(Scratch::new().with_devices("gpu").run(&compile)));
    Scratch::new().with_devices(cards)
}

/// Leaves a good checkpoint, and a fault for each process of the faulty card in turn.
fn prepare(scratch: &Scratch, command: &str, faults: &str) {
    scratch.run(&format!("{command} {PRIME} --iters 100 --engine builtin")).succeeded();
    scratch.write("../faults", faults);
}

#[track_caller]
fn assert_is_prime(result: &Value) {
    assert_eq!((&result["exponent"], &result["status"]), (&PRIME.into(), &"P".into()));
}

#[test]
fn a_worker_restarts_from_its_checkpoint_and_the_other_card_never_notices() {
    let scratch = with_cards(&format!("{FAULTY_CARD}, gpu domain=0 bus=2"));
    scratch.write("worktodo-0.txt", format!("PRP={PRIME}\n"));
    scratch.write("worktodo-1.txt", format!("Test={PRIME}\n"));
    prepare(&scratch, "prp", "hang crash lost none");
    let run = scratch.run(&format!("{RUN} --device all --checkpoint-every 1ms --watchdog 4s"));
    let log = run.succeeded().stderr;

    let failures: Vec<_> = log.lines().filter(|line| line.contains("restarts from")).collect();
    let causes = ["it hung for 4s", CRASH, "CL_OUT_OF_RESOURCES"];
    assert_eq!(failures.len(), causes.len(), "{log}");
    for (failure, cause) in failures.iter().zip(causes) {
        assert_has(failure, "worker 0 on");
        assert_has(failure, cause);
    }
    assert_eq!(log.matches("PRP: resuming from").count(), 4, "{log}");
    for file in ["results-0.txt", "results-1.txt"] {
        let [result] = scratch.results(file).try_into().unwrap();
        assert_is_prime(&result);
    }
}

#[test]
fn a_card_that_keeps_failing_is_set_aside_and_another_takes_its_shared_line() {
    // The good card is held up in its own test until the other has been set aside.
    let scratch = with_cards(
        "gpu domain=0 bus=1 faults=../faults after=100, gpu domain=0 bus=2 faults=../go after=100",
    );
    scratch.write("../faults", "crash");
    scratch.write("worktodo.txt", format!("PRP={PRIME}\n"));
    scratch.write("worktodo-1.txt", format!("Test={PRIME}\n"));
    scratch.record_events();
    let mut daemon =
        scratch.start(&format!("{RUN} --device all --restart-pause 200ms --watchdog 5m"));
    daemon.wait_for_log("is set aside for 1m");
    scratch.replace("../go", "none");
    let log = daemon.finish().succeeded().stderr;

    let pauses =
        log.lines().filter_map(|line| line.split("checkpoint in ").nth(1)?.split(':').next());
    assert_eq!(Vec::from_iter(pauses), ["200ms", "400ms", "800ms", "1s 600ms"]);
    assert_has(&log, "worker 1: M9941 PRP: taken from worktodo.txt");
    let [result] = scratch.results("results.txt").try_into().unwrap();
    assert_is_prime(&result);
    let [event] = scratch.events("card_failed").try_into().unwrap();
    assert_eq!(event["worker"], 0);
    assert_has(event["cause"].as_str().unwrap(), CRASH);
}

#[test]
fn zeros_and_noise_never_reach_a_checkpoint() {
    for (line, command) in [("PRP", "prp"), ("Test", "ll")] {
        let scratch = with_cards(FAULTY_CARD);
        scratch.write("worktodo.txt", format!("{line}={PRIME}\n"));
        prepare(&scratch, command, "zeros noise none");
        let run = scratch.run(&format!("{RUN} --checkpoint-every 1ms --watchdog 5m"));
        assert_is_prime(&run.json());
        assert_eq!(run.stderr.matches("the device keeps failing").count(), 2, "{}", run.stderr);
        assert_eq!(run.stderr.matches("resuming from").count(), 3, "{}", run.stderr);
        assert!(!run.stderr.contains("setting a checkpoint aside"), "{}", run.stderr);
    }
}

#[test]
fn checks_come_more_often_after_an_error() {
    let scratch = with_cards(FAULTY_CARD);
    scratch.record_events();
    scratch.write("../faults", "glitch");
    scratch.write("worktodo.txt", format!("PRP={PRIME}\n"));
    let run = scratch.run(&format!("{RUN} --verbose"));
    assert_is_prime(&run.json());
    assert_eq!(run.json()["errors"]["gerbicz"], 1);
    let [event] = scratch.events("error_caught").try_into().unwrap();
    assert_has(event["cause"].as_str().unwrap(), " by iteration ");
    assert_eq!([&event["work"], &event["pci"]], ["M9941 PRP", "0000:01:00.0"]);
    // Without the error, the first would come at 2000 and the next at 6000.
    let saves = run
        .stderr
        .lines()
        .filter_map(|line| line.split("saving iteration ").nth(1)?.split(',').next());
    assert_eq!(Vec::from_iter(saves.take(3)), ["500", "1500", "3500"], "{}", run.stderr);
}

#[test]
fn a_rig_with_no_working_card_exits_and_keeps_its_lines() {
    let scratch = with_cards("gpu faults=../faults after=1");
    scratch.write("../faults", "crash");
    scratch.write("worktodo.txt", format!("PRP={PRIME}\n"));
    scratch
        .run("run --engine fp64 --restart-pause 1ms")
        .failed(3, &format!("cannot go on: {CRASH}"));
    assert_eq!(scratch.read("worktodo.txt"), format!("PRP={PRIME}\n"));
}
