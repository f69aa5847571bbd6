//! What only Windows has. `tests/wine.sh` runs these.

mod not_run;
mod open_files;
mod stopping;

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::common::os::{SIGKILL, children, is_alive};
use crate::common::{PRIME, Running, Scratch, assert_has};
use crate::{ll, prp, stand_in, summaries};

fn copy_tree(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = to.join(entry.file_name());
        if entry.path().is_dir() {
            fs::create_dir(&to).unwrap();
            copy_tree(&entry.path(), &to);
        } else {
            fs::copy(entry.path(), to).unwrap();
        }
    }
}

/// `tests/wine.sh` has taken each task part of the way with the Linux build.
#[test]
fn a_folder_begun_on_linux_finishes_here() {
    let scratch = Scratch::new();
    copy_tree(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("begun-on-linux"), &scratch.path(""));
    scratch.write("worktodo.txt", "PRP=9689\r\nTest=9689\r\nPminus1=1,2,9697,-1,300,12000\r\n");
    let log = scratch.run("run --exit-when-idle --engine fp64").succeeded().stderr;
    for task in ["M9689 PRP", "M9689 LL"] {
        assert_has(&log, &format!("{task}: starting at iteration 5000,"));
    }
    assert_has(&log, "M9697 P-1: stage 1 is complete in");

    let results = scratch.results("results.txt");
    assert_eq!(summaries(&results[..2]), [prp(9689), ll(9689)]);
    assert_eq!(results[0]["proof"]["md5"], "fb29a93e2bb00a548503c67f162ebc0d");
    assert_eq!(results[2]["factors"], json!(["724126946527"]));
    assert_eq!(scratch.run("verify proof/9689-5.proof --engine builtin").json()["valid"], true);
}

#[test]
fn a_test_on_a_device_outlives_kills() {
    let scratch = Scratch::prebuilt().with_devices("cpu faults=../go after=5000");
    scratch.write("worktodo.txt", format!("PRP={PRIME}\n"));
    let run = "run --exit-when-idle --engine fp64 --checkpoint-every 1ms";
    let newest = || scratch.names("9941").into_iter().rfind(|name| name.ends_with(".prp"));
    // The device holds each process up before it can finish.
    for _ in 0..2 {
        let (before, mut daemon) = (newest(), scratch.start(run));
        daemon.wait_until(|_| newest() > before);
        daemon.end_with(SIGKILL);
    }
    scratch.write("../go", "none");
    let run = scratch.run(run);
    assert_has(&run.stderr, "PRP: resuming from");
    assert_eq!(summaries(&[run.json()]), [prp(PRIME)]);
}

#[test]
fn an_event_command_that_never_ends_is_killed_with_all_that_it_started() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=11\n");
    let program = std::path::absolute(env!("CARGO_BIN_EXE_mersennary")).unwrap();
    let mut daemon = Running::start(scratch.command("run --engine builtin"), |command| {
        command.arg("--on-event").arg(format!("\"{}\" status --watch > NUL", program.display()));
    });
    let mut started = Vec::new();
    daemon.wait_until(|daemon| {
        started = children(daemon.id()).into_iter().flat_map(children).collect();
        !started.is_empty()
    });
    daemon.wait_for_log("the --on-event command failed (it ran for 60 s)");
    daemon.wait_until(|_| !started.iter().copied().any(is_alive));
}

#[test]
fn the_advice_on_drivers_is_for_windows() {
    let no_loader = Scratch::new().with("OPENCL_DYLIB_PATH", stand_in::nvml());
    no_loader.run("devices").failed(3, "OpenCL.dll comes with");
    Scratch::new().with_devices("empty").run("devices").failed(3, "Device Manager");
}
