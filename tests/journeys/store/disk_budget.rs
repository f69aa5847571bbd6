//! Tests that share a disk share its room.

use std::fs::File;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

use crate::common::os::{SIGKILL, SIGTERM};
use crate::common::{Running, Scratch};
use crate::{ll, prp, stand_in, summaries};

const BLOCKS_PER_MIB: u64 = 256;
/// Outlasts any test here. Its proof needs 106 MiB.
const LONG_TEST: &str = "prp 859433 --proof-power 10";
/// Its default power is 5, and a residue takes 4 blocks.
const FIRST_TIME_LINE: &str = "PRP=110503\n";

/// A work folder on the disk of `stand_in/small_disk.rs`.
struct Disk(Scratch);

/// A folder on another real disk than the work folder's.
fn other_disk() -> TempDir {
    TempDir::new_in("/dev/shm").unwrap()
}

impl Disk {
    fn new(blocks: u64, lines: &str) -> Self {
        let disk = Self(Scratch::new());
        disk.0.write("worktodo.txt", lines);
        disk.resize(blocks);
        disk
    }

    fn resize(&self, blocks: u64) {
        let size = File::options().append(true).create(true).open(self.0.path("../blocks"));
        size.unwrap().set_len(blocks).unwrap();
    }

    fn start(&self, arguments: &str) -> Running {
        self.start_with_small(&self.0.path(""), arguments)
    }

    /// Makes `folder` the small disk, instead of the work folder.
    fn start_with_small(&self, folder: &Path, arguments: &str) -> Running {
        let mut command = self.0.command(&format!("{arguments} --engine builtin"));
        command.env("LD_PRELOAD", stand_in::small_disk());
        command.env("DISK", folder.canonicalize().unwrap());
        command.env("DISK_BLOCKS", self.0.path("../blocks"));
        command.env("DISK_REFUSED", self.0.path("../refused"));
        Running::start(command, |_| {})
    }

    /// Waits until worker 0 is blocked for a reason that has this text.
    #[track_caller]
    fn await_blocked(&self, daemon: &mut Running, reason: &str) {
        daemon.wait_for_log(reason);
        daemon.wait_until(|_| {
            let worker = &self.0.run("status --json").json()["workers"][0];
            let why = worker["blocked_by"].as_str().unwrap_or_default();
            worker["state"] == "blocked" && why.contains(reason)
        });
        let text = self.0.run("status").succeeded().stdout;
        assert!(text.contains("Worker 0 is blocked: ") && text.contains(reason), "{text}");
    }
}

/// The powers that the first `count` tests of a process chose, in rising order.
fn chosen_powers(process: &mut Running, count: usize) -> Vec<u32> {
    let mut powers = Vec::new();
    process.wait_until(|process| {
        let power = |rest: &str| rest.split_once(',')?.0.parse::<u32>().ok();
        powers = process.stderr().split(": proof power ").skip(1).filter_map(power).collect();
        powers.len() >= count
    });
    powers.sort();
    powers
}

fn power_of(result: &Value) -> u64 {
    result["proof"]["power"].as_u64().unwrap_or(0)
}

#[test]
fn two_workers_do_not_count_on_the_same_room() {
    let disk = Disk::new(120 * BLOCKS_PER_MIB, "PRP=859433\nPRP=859447\n");
    let mut daemon = disk.start("run --workers 2 --proof-power 10");
    assert_eq!(chosen_powers(&mut daemon, 2), [6, 10]);
}

#[test]
fn a_command_counts_against_the_daemon_for_as_long_as_it_lives() {
    let disk = Disk::new(128 * BLOCKS_PER_MIB, "PRP=756839\n");
    let mut command = disk.start(LONG_TEST);
    assert_eq!(chosen_powers(&mut command, 1), [10]);
    assert_eq!(chosen_powers(&mut disk.start("run --proof-power 10"), 1), [7]);
    command.end_with(SIGKILL);
    assert_eq!(chosen_powers(&mut disk.start("prp 756853 --proof-power 9"), 1), [9]);
}

#[test]
fn the_largest_proof_makes_room_for_a_later_test() {
    let disk = Disk::new(112 * BLOCKS_PER_MIB, "");
    let mut first = disk.start(LONG_TEST);
    assert_eq!(chosen_powers(&mut first, 1), [10]);
    let mut second = disk.start("prp 756839");
    assert_eq!(chosen_powers(&mut second, 1), [5]);
    first.wait_for_log("other tests need the room; the proof power drops to 9");
}

/// Either proof of power 7 would fit by itself.
#[test]
fn workers_on_a_tight_disk_finish_with_proofs_and_no_write_fails() {
    let disk = Disk::new(240, "PRP=9689\nPRP=9697\n");
    let mut daemon = disk.start("run --workers 2 --proof-power 7 --exit-when-idle");
    daemon.wait_until(|daemon| daemon.has_ended() || !disk.0.read("../refused").is_empty());
    assert_eq!(disk.0.read("../refused"), "");
    daemon.finish().succeeded();
    let mut results = disk.0.results("results.txt");
    results.sort_by_key(|result| result["exponent"].as_u64());
    assert_eq!(summaries(&results), [prp(9689), prp(9697)]);
    assert!(results.iter().all(|result| power_of(result) >= 5), "{results:?}");
}

#[test]
fn a_test_with_no_room_for_a_proof_waits_while_lines_that_fit_run() {
    let disk = Disk::new(100, &format!("{FIRST_TIME_LINE}Test=127\n"));
    let mut daemon = disk.start("run --exit-when-idle");
    daemon.wait_until(|daemon| daemon.stderr().contains("starting at iteration"));
    assert!(!daemon.stderr().contains("M110503 PRP: starting"), "{}", daemon.stderr());
    disk.await_blocked(&mut daemon, "for checkpoints and a proof of power 5");
    daemon.wait_until(|_| disk.0.read("worktodo.txt") == FIRST_TIME_LINE);
    assert_eq!(summaries(&disk.0.results("results.txt")), [ll(127)]);

    disk.resize(250);
    assert_eq!(chosen_powers(&mut daemon, 1), [5]);
    daemon.wait_until(|_| disk.0.run("status --json").json()["workers"][0]["state"] == "working");
    assert_eq!(daemon.stderr().matches("waits for the disk").count(), 1, "{}", daemon.stderr());
}

#[test]
fn a_command_waits_for_room_unless_it_asks_for_a_lower_power() {
    let disk = Disk::new(45, "");
    let mut command = disk.start("prp 1277 --proof-power 8");
    command.wait_for_log("for checkpoints and a proof of power 5");
    for (arguments, power) in
        [("prp 1283 --proof-power 2", 2), ("prp 1289 --proof-power 8 --proof-disk 1100B", 2)]
    {
        assert_eq!(power_of(&disk.start(arguments).finish().json()), power);
    }
    disk.resize(85);
    let result = command.finish().json();
    assert_eq!((power_of(&result), summaries(&[result])), (5, vec![prp(1277)]));
}

#[test]
fn a_small_work_disk_does_not_limit_a_proof_on_another() {
    let (disk, other) = (Disk::new(60, ""), other_disk());
    let arguments = format!("prp 1277 --proof-power 8 --residue-dir {}", other.path().display());
    assert_eq!(power_of(&disk.start(&arguments).finish().json()), 8);
    assert_eq!(disk.0.read("../refused"), "");
}

#[test]
fn work_folders_share_the_room_of_their_residue_dir() {
    let (disk, other) = (Disk::new(20, ""), other_disk());
    let start = |folder: &str| {
        let dir = other.path().display();
        disk.start_with_small(
            other.path(),
            &format!("{LONG_TEST} --dir {folder} --residue-dir {dir}"),
        )
    };
    let mut first = start("first");
    first.wait_for_log(&format!("for a proof of power 5 in {}", other.path().display()));
    disk.resize(120 * BLOCKS_PER_MIB);
    assert_eq!(chosen_powers(&mut first, 1), [10]);
    assert_eq!(chosen_powers(&mut start("second"), 1), [6]);
}

/// With 60 blocks the test can still save checkpoints, and with 0 nothing.
#[test]
#[ignore = "computes up to a proof residue, twice"]
fn slow_a_disk_that_fills_during_a_test_blocks_it_and_costs_no_proof() {
    for blocks in [60, 0] {
        let disk = Disk::new(250, FIRST_TIME_LINE);
        let mut daemon = disk.start("run");
        assert_eq!(chosen_powers(&mut daemon, 1), [5]);
        disk.resize(blocks);
        disk.await_blocked(&mut daemon, "a proof residue waits for the disk");
        daemon.end_with(SIGTERM).succeeded();

        disk.resize(250);
        let log = disk.start("run --more-iters 1").finish().succeeded().stderr;
        assert!(log.contains("proof power 5,") && !log.contains("drops"), "{log}");
    }
}
