//! The choice of an engine and a plan.

use crate::common::Scratch;
use crate::{PRIME, assert_logged};

#[test]
fn a_test_begun_on_one_engine_finishes_on_another() {
    let scratch = Scratch::prebuilt();
    for (command, first, second, field) in
        [("prp", "fp64", "ntt", "FP32+2P28"), ("ll", "ntt", "fp64", "FP64")]
    {
        scratch.run(&format!("{command} {PRIME} --engine {first} --iters 5000")).succeeded();
        let run = scratch.run(&format!("{command} {PRIME} --engine {second}"));
        assert_logged(&run, "starting at iteration 5000");
        assert_logged(&run, &format!("{field}, 512 words"));
        assert_eq!(run.json()["status"], "P");
    }
}

#[test]
fn a_small_gpu_without_doubles_runs_a_whole_test_by_default() {
    let scratch = Scratch::new().with_devices("gpu small no-fp64");
    let run = scratch.run(&format!("prp {PRIME}"));
    assert_logged(&run, "FP32+2P28, 512 words");
    assert_eq!(run.json()["status"], "P");
    scratch.run(&format!("prp {PRIME} --engine fp64")).failed(3, "no double-precision");
}

#[test]
fn a_plan_that_does_not_build_or_is_wrong_is_passed_over() {
    let wrong = "#define unweigh(a, b, c, d, e) (unweigh(a, b, c, d, e) + 1)";
    for (ending, cause) in [("#error no doubles", "no doubles"), (wrong, "wrong answer")] {
        let scratch = Scratch::prebuilt().with_kernel_ending("carry_sums_fp64.cl", ending);
        let run = scratch.run(&format!("compile {PRIME} --kernel-dir cl")).succeeded();
        assert_logged(&run, "passing over FP64");
        assert_logged(&run, cause);
        assert_logged(&run, &format!("M{PRIME}: FP32+2P28, 512 words"));
    }
}

#[test]
fn bench_times_every_candidate() {
    let options = "--candidates --json --iters 9 --engine fp64";
    let run = Scratch::prebuilt().run(&format!("bench {PRIME} {options}")).succeeded();
    let plans: Vec<serde_json::Value> =
        run.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(plans.len() > 1 && plans[0]["engine"] != plans[1]["engine"], "{}", run.stdout);
    let pinned = format!("bench {PRIME} {options} --define HANDOVER=0");
    Scratch::new().run(&pinned).failed(2, "has set the plan already");
}

#[test]
fn only_a_long_job_searches_and_the_next_job_takes_its_finding() {
    let scratch = Scratch::prebuilt();
    scratch.write(&format!("M{PRIME}.cert"), vec![1; PRIME.div_ceil(8) as usize]);
    let log_of_start = |squarings: u32| {
        scratch.write("worktodo.txt", format!("Cert=1,2,{PRIME},-1,{squarings}\n"));
        let mut daemon = scratch.start("run --engine fp64");
        daemon.wait_for_log("starting at iteration");
        daemon.end_with(libc::SIGKILL).stderr
    };
    let is_searched_and_recalled = [50_000, 4_000_000_000, 4_000_000_000]
        .map(log_of_start)
        .map(|log| (log.contains("timing plans"), log.contains("an earlier search")));
    assert_eq!(is_searched_and_recalled, [(false, false), (true, false), (false, true)]);
}

#[test]
fn tune_fails_if_it_cannot_keep_its_finding() {
    let scratch = Scratch::prebuilt();
    scratch.write("../cache/mersennary/plans", "");
    scratch.run(&format!("tune {PRIME} --engine fp64")).failed(2, "cannot cache in");
}

#[test]
fn later_tests_take_the_plan_that_tune_found() {
    let scratch = Scratch::prebuilt();
    let tuning = scratch.run(&format!("tune {PRIME} --engine fp64 --json"));
    assert!(tuning.stderr.matches("µs/iteration: ").count() > 1, "{}", tuning.stderr);
    let found = tuning.json()["engine"].as_str().unwrap().to_owned();
    let compile = format!("compile {PRIME} --engine fp64");
    let later = scratch.run(&compile);
    assert_logged(&later, "an earlier search chose the plan");
    assert_logged(&later, &found);

    let on_another_device = scratch.with_devices("gpu").run(&compile).succeeded();
    assert!(!on_another_device.stderr.contains("an earlier search"));
}
