//! Commands other than `run`, on a driver that stops answering.

use crate::common::{Running, Scratch};
use crate::{PRIME, assert_logged};

const OPTIONS: &str = "--engine fp64 --watchdog 2s";
/// With its plan given, an engine opens without timing itself. So the chosen launch never falls in
/// the opening, where the driver gets two minutes.
const PINNED: &str = "--engine fp64 --watchdog 2s --define HANDOVER=0";

fn hanging_at(launch: u32) -> Scratch {
    let scratch = Scratch::prebuilt().with_devices(&format!("cpu faults=../faults after={launch}"));
    scratch.write("../faults", "hang");
    scratch
}

#[track_caller]
fn assert_give_up(commands: impl IntoIterator<Item = Running>) {
    for command in commands {
        command.finish().failed(3, "the device hung: its driver has not answered for");
    }
}

#[test]
fn a_test_ends_with_status_3_and_resumes_from_its_checkpoint() {
    let commands =
        [format!("prp {PRIME}"), format!("ll {PRIME}"), format!("pm1 {PRIME} --b1 3000 --b2 0")];
    let scratches = commands.each_ref().map(|_| hanging_at(10_000));
    let start = |index: usize, options| {
        scratches[index].start(&format!("{} {options} --checkpoint-every 1ms", commands[index]))
    };
    assert_give_up([0, 1, 2].map(|index| start(index, PINNED)));
    for (index, status) in ["P", "P", "NF"].into_iter().enumerate() {
        let run = scratches[index].run(&format!("{} --engine builtin", commands[index]));
        assert_logged(&run, "resuming from");
        assert_eq!(run.json()["status"], status);
    }
}

#[test]
fn verify_bench_and_selftest_end_with_status_3() {
    let commands = [
        format!("verify proof/{PRIME}-2.proof"),
        format!("bench {PRIME} --iters 10000"),
        format!("selftest {PRIME}"),
    ];
    let scratches = commands.each_ref().map(|_| hanging_at(1000));
    scratches[0].run(&format!("prp {PRIME} --proof-power 2 --engine builtin")).succeeded();
    assert_give_up([0, 1, 2].map(|i| scratches[i].start(&format!("{} {PINNED}", commands[i]))));
}

#[test]
#[ignore = "waits the two minutes that a driver gets to start"]
fn slow_a_driver_that_hangs_at_its_start_or_in_a_search_ends_with_status_3() {
    let (stuck, tuned) = (Scratch::new().with_devices("stuck"), hanging_at(1000));
    assert_give_up([
        stuck.start("devices --watchdog 2s"),
        stuck.start(&format!("compile {PRIME} {OPTIONS}")),
        stuck.start(&format!("prp {PRIME} --device 0 {OPTIONS}")),
        tuned.start(&format!("tune {PRIME} {OPTIONS}")),
    ]);
}
