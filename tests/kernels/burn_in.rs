//! `selftest --duration`, and the standard set of `bench`.

use serde_json::Value;

use crate::common::os::SIGINT;
use crate::common::{Finished, Running, Scratch, assert_has};
use crate::{PRIME, assert_logged, stand_in};

fn start(scratch: &Scratch, options: &str) -> Running {
    let plan = "--engine fp64 --define HANDOVER=0";
    scratch.start(&format!("selftest {PRIME} {plan} {options}"))
}

#[track_caller]
fn verdict(run: &Finished, status: i32) -> Value {
    assert_eq!(run.status.code(), Some(status), "{run:?}");
    serde_json::from_str(&run.stdout).unwrap()
}

/// Flips a high bit of a word in the first buffer of a launch of `kernel`.
fn flipping(kernel: &str, launch: u32) -> Scratch {
    let scratch = Scratch::prebuilt().with("OPENCL_DYLIB_PATH", stand_in::flip());
    scratch.with("FLIP_KERNEL", kernel).with("FLIP", format!("{launch} 0 {}", 64 * 5 + 51))
}

#[test]
fn a_sound_card_passes_and_its_temperature_is_shown() {
    let mut scratch = Scratch::prebuilt().with_devices("cpu domain=0 bus=3");
    scratch.write("../sys/bus/pci/devices/0000:03:00.0/hwmon/hwmon0/temp1_input", "91000\n");
    scratch.set("SYSFS_PATH", scratch.path("../sys"));
    let text = start(&scratch, "--duration 200ms --test-memory 3M").finish().succeeded().stdout;
    for part in [
        "3 MiB; passes: ",
        "wrong words: 0",
        "up to 91 °C",
        "improve its cooling",
        "PASSED",
        "made no error",
    ] {
        assert_has(&text, part);
    }
}

#[test]
fn a_flip_in_the_squarings_fails_one_check_and_a_stop_keeps_that_verdict() {
    // The flip must come after the engine has timed itself, which takes more launches the faster
    // the machine is.
    let run_flipped = |launch| {
        let scratch = flipping("square_columns", launch);
        let mut run = start(&scratch, "--duration 1h --test-memory 1M --json");
        run.wait_for_log("flipped bit");
        run.wait_for_log("burn-in of");
        run.end_with(SIGINT)
    };
    let is_under_load = |run: &Finished| run.stderr.find("burn-in of") < run.stderr.find("flipped");
    let run = [4000, 16_000, 64_000].into_iter().map(run_flipped).find(is_under_load).unwrap();
    let found = verdict(&run, 1);
    assert_eq!((&found["failed_checks"], &found["wrong_words"]), (&1.into(), &0.into()));
    assert_eq!(
        (&found["verdict"], &found["is_complete"]),
        (&"wrong_results".into(), &false.into())
    );
    assert_has(found["advice"].as_str().unwrap(), "computes wrongly");
}

#[test]
fn a_wrong_known_answer_fails_the_card_though_another_plan_works() {
    let scratch = flipping("square_columns", 0);
    // The other plan is the one without waits.
    let run =
        start(&scratch, "--duration 1ms --test-memory 1M --json --define HANDOVER=1").finish();
    let found = verdict(&run, 1);
    assert_eq!((&found["wrong_known_answers"], &found["failed_checks"]), (&1.into(), &0.into()));
    assert_eq!((&found["verdict"], &found["is_complete"]), (&"wrong_results".into(), &true.into()));
    assert_has(found["advice"].as_str().unwrap(), "another was tested in its place");
    start(&scratch, "--load-time 1ms --define HANDOVER=1").finish().failed(1, "took its place");
}

#[test]
fn a_flip_in_the_memory_is_one_wrong_word() {
    let scratch = flipping("check_pattern", 0);
    let run = start(&scratch, "--duration 1ms --test-memory 2M --json").finish();
    assert_logged(&run, "the memory had 1 wrong word");
    let found = verdict(&run, 1);
    assert_eq!((&found["failed_checks"], &found["wrong_words"]), (&0.into(), &1.into()));
    assert_has(found["advice"].as_str().unwrap(), "memory clock");
}

#[test]
fn a_stop_gives_the_verdict_so_far() {
    let scratch = Scratch::prebuilt();
    let mut run = start(&scratch, "--duration 1h --test-memory 1M --json");
    run.wait_for_log("burn-in of");
    assert_eq!(verdict(&run.end_with(SIGINT), 0)["verdict"], "stopped");
}

#[test]
fn a_driver_that_hangs_or_fails_under_load_gets_a_verdict() {
    let faults =
        [("lost", 30_000, "CL_OUT_OF_RESOURCES"), ("hang", 1000, "has not answered for 2s")];
    let scratches = faults.map(|(fault, launch, _)| {
        let scratch =
            Scratch::prebuilt().with_devices(&format!("cpu faults=../faults after={launch}"));
        scratch.write("../faults", fault);
        scratch
    });
    let options = "--duration 1h --test-memory 1M --watchdog 2s --json";
    for (run, (.., cause)) in
        scratches.each_ref().map(|it| start(it, options)).into_iter().zip(faults)
    {
        assert_has(verdict(&run.finish(), 3)["failure"].as_str().unwrap(), cause);
    }
}

/// The MiB that the memory test takes on this device, if the host has 12 MiB available.
fn memory_taken(device: &str) -> u64 {
    let scratch = Scratch::prebuilt().with_devices(device);
    scratch.write("meminfo", format!("MemAvailable: {} kB\n", 12 << 10));
    let procfs = scratch.path("");
    let scratch = scratch.with("PROCFS_PATH", procfs);
    let run = start(&scratch, "--duration 1ms --no-asm --json").finish();
    verdict(&run, 0)["memory_bytes"].as_u64().unwrap() >> 20
}

#[test]
fn the_memory_test_takes_half_of_what_the_host_can_spare() {
    assert_eq!(memory_taken("cpu"), 6);
}

#[test]
fn the_memory_test_keeps_within_a_containers_limit() {
    let mut scratch = Scratch::prebuilt().with_devices("cpu");
    scratch.write("self/cgroup", "0::/\n");
    scratch.write("meminfo", "MemAvailable: 102400 kB\n");
    scratch.write("fs/cgroup/memory.max", (10 << 20).to_string());
    scratch.write("fs/cgroup/memory.current", (2 << 20).to_string());
    for root in ["PROCFS_PATH", "SYSFS_PATH"] {
        scratch.set(root, scratch.path(""));
    }
    let run = start(&scratch, "--duration 1ms --json").finish();
    assert_eq!(verdict(&run, 0)["memory_bytes"], 4 << 20);
}

#[test]
#[ignore = "takes long to build"]
fn slow_the_memory_test_takes_most_of_a_card_unless_that_is_the_hosts() {
    assert_eq!(["amd memory=1024 free=800", "amd integrated"].map(memory_taken), [544, 6]);
}

#[test]
fn a_burn_in_tries_smaller_sizes_and_refuses_bad_input() {
    let scratch = Scratch::new().with_devices("gpu memory=1");
    let run = scratch.run("selftest --duration 1ms");
    assert_logged(&run, "M13466917 does not fit");
    run.failed(3, "not enough device memory");
    scratch.run("selftest --duration 0s").failed(2, "more than 0");
    scratch.run("selftest 9941 9689 --duration 1h").failed(2, "one exponent");
    let run = scratch.run("selftest 9941 --engine builtin --load-time 1ms --json").succeeded();
    assert_logged(&run, "no effect without --duration");
}

#[test]
fn the_standard_set_names_the_card_and_each_size_that_does_not_fit() {
    let run = Scratch::new().with_devices("nvidia memory=64").run("bench");
    assert_eq!((run.status.code(), run.stdout.matches("does not fit").count()), (Some(3), 3));
    for part in [env!("CARGO_PKG_VERSION"), "NVIDIA Stand-in, 64 MiB", "Driver: ", "332192831"] {
        assert_has(&run.stdout, part);
    }
}

#[test]
#[ignore = "a long transform"]
fn slow_the_standard_set_times_what_fits() {
    let scratch = Scratch::new().with_devices("cpu memory=256");
    let run = scratch.run("bench --json --iters 1 --engine fp64 --define HANDOVER=0").succeeded();
    let rows: Vec<Value> =
        run.stdout.lines().map(|row| serde_json::from_str(row).unwrap()).collect();
    let days = 85_000_007.0 * rows[0]["us_per_iteration"].as_f64().unwrap() / 86_400e6;
    assert!((rows[0]["days_per_test"].as_f64().unwrap() / days - 1.0).abs() < 1e-9);
    assert!(rows[0]["plan"].as_str().unwrap().ends_with(" MiB"), "{}", rows[0]);
    assert_has(rows[2]["error"].as_str().unwrap(), "not enough device memory");
}
