//! A read that fails is neither damage nor absence.

use std::path::Path;
use std::{fs, thread};

use serde_json::Value;

use super::on_faulty_disk;
use crate::common::os::SIGTERM;
use crate::common::{Finished, Running, Scratch};
use crate::{AID, OTHER_AID, ll, prp, summaries};

const RUN: &str = "run --exit-when-idle --engine builtin";
const UNCHECKED: &[u8] = include_bytes!("../../fixtures/unchecked-1/unchecked-1277.prp");
const KEPT: &str = "# mine\n";

/// A work folder in which the line's task has been run with these arguments.
fn begun(line: &str, arguments: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", format!("{line}\n{KEPT}"));
    scratch.write("mersennary.toml", "user = 'me'\nproof-power = 2\n");
    if line.starts_with("Cert") {
        scratch.write("M1277.cert", [[3].as_slice(), &[0; 159]].concat());
    }
    scratch.run(&format!("{arguments} --engine builtin")).succeeded();
    scratch.write("results.txt", "{}\n");
    scratch.write("mersennary.log", "");
    scratch
}

/// The names of the files below `folder`, sorted.
fn files(scratch: &Scratch, folder: &Path) -> Vec<String> {
    let below = |name: String| match folder.join(name).to_str().unwrap() {
        name if scratch.path(name).is_dir() => files(scratch, Path::new(name)),
        name => vec![name.to_owned()],
    };
    scratch.names(folder.to_str().unwrap()).into_iter().flat_map(below).collect()
}

fn copy_of(original: &Scratch) -> Scratch {
    let copy = Scratch::new();
    for name in files(original, Path::new("")) {
        copy.write(&name, fs::read(original.path(&name)).unwrap());
    }
    copy
}

/// What must not depend on a failed read.
#[derive(Debug, PartialEq)]
struct Ending {
    results: Vec<Value>,
    /// The lines of all work files, the pool's included.
    lines: String,
    files: Vec<String>,
    earliest_start: Option<u32>,
}

impl Ending {
    fn of(scratch: &Scratch, log: &str) -> Self {
        let mut results =
            [scratch.results("results.txt"), scratch.results("results-0.txt")].concat();
        for result in &mut results {
            let varies = |key: &str| ["timestamp", "shift-count"].contains(&key);
            result.as_object_mut().unwrap().retain(|key, _| !varies(key));
        }
        let starts = log.split("starting at iteration ").skip(1);
        let mut files = files(scratch, Path::new(""));
        // The locks of the folder, and a test's lock, block nothing.
        files.retain(|name| !name.starts_with('.') && !name.ends_with("/lock"));
        Self {
            results,
            lines: files
                .iter()
                .filter(|n| n.contains("worktodo"))
                .map(|n| scratch.read(n))
                .collect(),
            files,
            earliest_start: starts.map(|rest| rest.split(',').next()?.parse().ok()).min().flatten(),
        }
    }
}

/// Fails each read in turn, once, and expects the same ending as with none. `finish` checks the run
/// and gives its whole log. Most of the time goes in waiting, hence the threads.
fn at_each_read(
    start: &Scratch,
    fault: &str,
    finish: impl Fn(&Scratch, Finished) -> Result<String, String> + Sync,
) -> Ending {
    const THREADS: usize = 12;
    let sound = copy_of(start);
    let expected = Ending::of(&sound, &sound.run(RUN).succeeded().stderr);
    assert_eq!(expected.lines, KEPT);
    let trial = |read: usize| {
        let scratch = copy_of(start);
        let mut command = on_faulty_disk(&scratch, RUN, fault);
        command.env("DISK_AFTER", read.to_string());
        let log = finish(&scratch, Running::start(command, |_| {}).finish());
        let complaint = log.and_then(|log| match Ending::of(&scratch, &log) {
            ending if ending == expected && !log.contains(".bad") => Ok(()),
            ending => Err(format!("{ending:?}\n{log}")),
        });
        let failed = scratch.read("../flag");
        (!failed.is_empty()).then(|| complaint.map_err(|text| format!("{read}, {failed}: {text}")))
    };
    let trials: Vec<_> = thread::scope(|scope| {
        let from = |first: usize| {
            scope.spawn(move || Vec::from_iter((first..).step_by(THREADS).map_while(trial)))
        };
        let threads = Vec::from_iter((0..THREADS).map(from));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(trials.len() > 20, "the stand-in saw only {} reads", trials.len());
    let complaints = Vec::from_iter(trials.into_iter().filter_map(Result::err));
    assert!(complaints.is_empty(), "not {expected:?} after read\n{}", complaints.join("\nread "));
    expected
}

/// The worker must wait, and not end: the daemon would hold that against its card.
fn at_each_read_of_the_worker(start: &Scratch) -> Ending {
    at_each_read(start, "read-once", |_, run| {
        let is_calm = run.status.success() && !run.stderr.contains("error: ");
        if is_calm { Ok(run.stderr) } else { Err(run.stderr) }
    })
}

#[test]
#[ignore = "hundreds of runs"]
fn slow_a_prp_test_and_its_proof_outlive_any_failed_read() {
    let start = begun(&format!("PRP={AID},1277"), "run --more-iters 1000");
    let ending = at_each_read_of_the_worker(&start);
    let result = &ending.results[1];
    assert_eq!([&result["res64"], &result["aid"]], ["076d5c08e15214ed", AID]);
    assert_eq!((ending.earliest_start, &result["proof"]["power"]), (Some(1000), &2.into()));
}

#[test]
#[ignore = "hundreds of runs"]
fn slow_an_unchecked_state_outlives_any_failed_read() {
    let start = begun("PRP=1277", "run --more-iters 200 --proof-power 0");
    start.write("mersennary.toml", "proof-power = 0\n");
    start.write("1277/unchecked-1277.prp", UNCHECKED);
    let ending = at_each_read_of_the_worker(&start);
    assert_eq!(
        (ending.earliest_start, summaries(&ending.results[1..])),
        (Some(607), vec![prp(1277)])
    );
}

#[test]
#[ignore = "hundreds of runs"]
fn slow_an_ll_test_outlives_any_failed_read() {
    let start = begun(&format!("DoubleCheck={AID},1277,70,1"), "run --more-iters 1000");
    let ending = at_each_read_of_the_worker(&start);
    assert_eq!(ending.results[1]["res64"], "5613a480590e78ba");
    assert_eq!(ending.earliest_start, Some(1000));
}

#[test]
#[ignore = "hundreds of runs"]
fn slow_a_certification_outlives_any_failed_read() {
    const HASH: &str = "f27cfcb3701773ed961d3b9c6b78532cd8779af47a4a118b5d727c994c536bf4";
    let start = begun(&format!("Cert={AID},1,2,1277,-1,200"), "run --more-iters 100");
    let ending = at_each_read_of_the_worker(&start);
    assert_eq!((ending.earliest_start, &ending.results[1]["sha3-hash"]), (Some(100), &HASH.into()));
}

/// The line leaves B2 open, so only the checkpoints' names say what was begun.
#[test]
#[ignore = "hundreds of runs"]
fn slow_an_attempt_at_p_minus_1_outlives_any_failed_read() {
    let line = format!("B1=300;PFactor={AID},1,2,9697,-1,30,2");
    let start = begun(&line, "pm1 9697 --b1 300 --b2 11999 --keep-checkpoints");
    let ending = at_each_read_of_the_worker(&start);
    assert_eq!((ending.earliest_start, &ending.results[1]["b2"]), (None, &11999.into()));
    assert_eq!(ending.results[1]["factors"][0], "724126946527");
}

#[test]
#[ignore = "hundreds of runs"]
fn slow_lines_from_a_pool_and_an_add_file_outlive_any_failed_read() {
    let start = Scratch::new();
    start.write("mersennary.toml", "pool = 'pool'\n");
    start.write("pool/worktodo.txt", format!("Test={AID},11,70,1\n{KEPT}"));
    start.write("worktodo.add", format!("Test={OTHER_AID},23,70,1\n"));
    let results = at_each_read_of_the_worker(&start).results;
    assert_eq!(summaries(&results), [ll(23), ll(11)]);
    assert_eq!([&results[0]["aid"], &results[1]["aid"]], [OTHER_AID, AID]);
}

#[test]
#[ignore = "hundreds of runs"]
fn slow_a_pending_result_and_a_dead_lock_outlive_any_failed_read() {
    let start = begun(&format!("DoubleCheck={AID},1277,70,1"), "run --more-iters 1000");
    start.write("results.txt.lck", "");
    let mut daemon = start.start(RUN);
    daemon.wait_for_log("the result is safe");
    daemon.end_with(SIGTERM).succeeded();
    start.write("results.txt.lck", "mersennary\n");
    let ending = at_each_read_of_the_worker(&start);
    assert_eq!((ending.earliest_start, summaries(&ending.results[1..])), (None, vec![ll(1277)]));
}

#[test]
#[ignore = "hundreds of runs"]
fn slow_a_daemon_that_fails_a_read_goes_on_or_ends_with_everything_kept() {
    let start = begun(&format!("PRP={AID},1277"), "run --more-iters 1000");
    at_each_read(&start, "read-once-in-daemon", |scratch, run| match run.status.success() {
        true => Ok(run.stderr),
        false if !run.stderr.contains("Input/output error") => Err(run.stderr),
        false => Ok(run.stderr + &scratch.run(RUN).succeeded().stderr),
    });
}

#[test]
fn checkpoints_that_stay_unreadable_are_waited_for() {
    let scratch = begun("PRP=1277", "run --more-iters 1000 --checkpoint-every 1ns");
    let before = files(&scratch, Path::new("1277"));
    scratch.write("../flag", "");
    let mut daemon = Running::start(on_faulty_disk(&scratch, RUN, "stale .prp"), |_| {});
    daemon.wait_until(|_| scratch.read("../flag").len() > 3);
    assert!(before.iter().all(|name| scratch.path(name).exists()));
    fs::remove_file(scratch.path("../flag")).unwrap();
    let log = daemon.finish().succeeded().stderr;
    assert!(log.contains("waits for the disk") && !log.contains("error: "), "{log}");
    assert_eq!(Ending::of(&scratch, &log).earliest_start, Some(1000));
}
