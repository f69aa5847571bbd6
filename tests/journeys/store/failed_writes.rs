//! A kill, a full disk or a read-only disk at each file operation in turn.

use std::fs;
use std::path::PathBuf;
use std::thread;

use tempfile::TempDir;

use super::on_faulty_disk;
use crate::common::{Running, Scratch, assert_has};
use crate::{AID, LONG_LINE, ll, prp, summaries};

const RUN: &str = "run --exit-when-idle --engine builtin --proof-power 1";
const KEPT: &str = "# mine\r\nFactor=1277,70,71\n";

/// The disk of `stand_in/disk.rs`, under both the work folder and the home folder.
struct Disk {
    fault: &'static str,
    /// The operation at which the fault begins, unless the test creates the flag itself.
    after: Option<usize>,
    flag: PathBuf,
    _folder: TempDir,
}

impl Disk {
    fn new(fault: &'static str, after: Option<usize>) -> Self {
        let folder = TempDir::new().unwrap();
        Self { fault, after, flag: folder.path().join("flag"), _folder: folder }
    }

    fn start(&self, scratch: &Scratch, arguments: &str) -> Running {
        Running::start(on_faulty_disk(scratch, arguments, self.fault), |command| {
            command.env("DISK", scratch.path("..").canonicalize().unwrap());
            command.env("DISK_FLAG", &self.flag);
            command.envs(self.after.map(|operation| ("DISK_AFTER", operation.to_string())));
        })
    }

    fn await_refusals(&self, daemon: &mut Running, count: u64) {
        let is_enough = || self.flag.metadata().is_ok_and(|flag| flag.len() >= count);
        daemon.wait_until(|daemon| is_enough() || daemon.has_ended());
    }

    /// False if the fault never began.
    fn mend(&self) -> bool {
        fs::remove_file(&self.flag).is_ok()
    }
}

/// A composite with a proof, and then from an `.add` file a test that P-1 cancels and a prime
/// that owes P-1. `suffer` runs the daemon through its fault, and tells whether there was one. Most of
/// the time goes in waiting, hence the threads.
fn at_each_operation(fault: &'static str, suffer: impl Fn(&Scratch, &Disk) -> bool + Sync) {
    const THREADS: usize = 8;
    let expected = ["P-1 11 null".into(), "P-1 127 null".into(), ll(127), prp(1277)];
    let trial = |operation: &usize| {
        let scratch = Scratch::new();
        scratch.write("worktodo.txt", format!("PRP={AID},1277\n{KEPT}"));
        scratch.write("worktodo.add", "B1=2,B2=0;Test=11,1,0\nB1=2,B2=0;Test=127,1,0\n");
        scratch.write("results.txt", "{}\n");
        let disk = Disk::new(fault, Some(*operation));
        let had_fault = suffer(&scratch, &disk);

        let log = scratch.read("mersennary.log");
        let context = format!("{fault} at operation {operation}:\n{log}");
        assert!(scratch.read("results.txt").starts_with("{}\n"), "{context}");
        let mut results = scratch.results("results.txt").split_off(1);
        results.sort_by_key(|result| result["exponent"].as_u64());
        assert_eq!(summaries(&results), expected, "{context}");
        assert_eq!(scratch.read("worktodo.txt"), KEPT, "{context}");
        assert_eq!(results[3]["proof"]["power"], 1, "{context}");
        assert_eq!(scratch.names("proof"), ["1277-1.proof"], "{context}");
        assert!(scratch.has("ll-127/reported"), "{context}");
        // Without the results file, `history` shows only its own entries.
        fs::remove_file(scratch.path("results.txt")).unwrap();
        assert_eq!(scratch.history()["results"].as_array().unwrap().len(), 4, "{context}");
        let mut left = [scratch.names(""), scratch.names("1277")].concat();
        left.retain(|name| [".lck", ".json", ".add", ".prp"].iter().any(|end| name.ends_with(end)));
        assert_eq!(left, [""; 0], "{context}");
        had_fault
    };
    let operations: usize = thread::scope(|scope| {
        let from = |first: usize| {
            scope.spawn(move || (first..).step_by(THREADS).take_while(trial).count())
        };
        Vec::from_iter((0..THREADS).map(from))
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    assert!(operations > 100, "the stand-in saw only {operations} operations");
}

fn ride_out(scratch: &Scratch, disk: &Disk) -> bool {
    let mut daemon = disk.start(scratch, RUN);
    disk.await_refusals(&mut daemon, 3);
    let had_fault = disk.mend();
    daemon.finish().succeeded();
    had_fault
}

#[test]
fn a_kill_at_any_operation_leaves_one_result_for_each_line() {
    at_each_operation("kill", |scratch, disk| {
        disk.start(scratch, RUN).finish();
        scratch.run(RUN).succeeded();
        disk.mend()
    });
}

#[test]
#[ignore = "hundreds of runs"]
fn slow_a_disk_that_fills_at_any_operation_is_ridden_out() {
    at_each_operation("full", ride_out);
}

#[test]
#[ignore = "hundreds of runs"]
fn slow_a_disk_that_turns_read_only_at_any_operation_is_ridden_out() {
    at_each_operation("read-only", ride_out);
}

#[test]
fn computing_goes_on_and_old_files_stay_whole() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", LONG_LINE.replace("PRP", "Test"));
    let disk = Disk::new("full", None);
    let mut daemon = disk.start(&scratch, "run --engine builtin --checkpoint-every 10ms");
    let saved = || scratch.names("ll-859433").into_iter().filter(|name| name.ends_with(".ll"));
    daemon.wait_until(|_| saved().next().is_some());
    fs::write(&disk.flag, "").unwrap();
    let failures = |daemon: &Running| daemon.stderr().matches("checkpoint was not saved").count();
    daemon.wait_until(|daemon| failures(daemon) > 0);

    let contents = |name| (fs::read(scratch.path(&format!("ll-859433/{name}"))).unwrap(), name);
    let (before, failed) = (Vec::from_iter(saved().map(contents)), failures(&daemon));
    daemon.wait_until(|daemon| failures(daemon) > failed + 3);
    assert!(saved().map(contents).eq(before.clone()));
    disk.mend();
    daemon.wait_until(|_| saved().next_back().as_ref() > before.last().map(|(_, name)| name));
}

#[test]
fn a_start_on_a_full_disk_waits_for_room() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=11\n");
    let disk = Disk::new("full", None);
    fs::write(&disk.flag, "").unwrap();
    let mut daemon = disk.start(&scratch, &format!("{RUN} --proof-power 0"));
    daemon.wait_for_log("the daemon waits for the disk");
    scratch.write(".mersennary.daemon", "");
    daemon.wait_for_log("the queue waits for the disk");
    disk.mend();
    let run = daemon.finish();
    assert_eq!(summaries(&[run.json()]), [prp(11)]);
    assert_has(&run.stderr, "the queue goes ahead: the disk is back");
}
