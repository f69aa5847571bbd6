//! No line is lost, and each assigned line gets its own result where the server will have it.

use std::fs::{self, File, Permissions};
use std::io::Write;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
#[cfg(unix)]
use std::os::unix::process::CommandExt;

use serde_json::{Value, json};

#[cfg(unix)]
use crate::common::os::status_field;
use crate::common::os::{NOT_A_FOLDER, SIGKILL, SIGTERM, children, patiently};
use crate::common::{Running, Scratch};
use crate::{AID, OTHER_AID, ll, prp, summaries};

const DAEMON: &str = "run --engine builtin";
const RUN: &str = "run --exit-when-idle --engine builtin";
/// As AutoPrimeNet 1.2.2 writes it, less the keys that do not matter.
const PRPLL_MODE: &str = "[PrimeNet]\nworkfile = worktodo.txt\nresultsfile = results.txt\n\
    username = ANONYMOUS\nprpll = True\nNumWorkers = 1\n";

fn ids(results: &[Value]) -> Value {
    results.iter().map(|result| result["aid"].clone()).collect()
}

/// Opens a file as a shell's `>>` does.
fn appending(scratch: &Scratch, name: &str) -> File {
    patiently(|| File::options().append(true).create(true).open(scratch.path(name))).unwrap()
}

fn await_results(daemon: &mut Running, scratch: &Scratch, name: &str, count: usize) {
    daemon.wait_until(|_| scratch.read(name).matches('\n').count() >= count);
    daemon.wait_until(|_| !scratch.names("").iter().any(|name| name.starts_with("pending")));
}

#[test]
fn a_line_without_an_id_removes_no_assignment() {
    let scratch = Scratch::new();
    let assigned = format!("Test={AID},1277,70,1\nDoubleCheck={OTHER_AID},1277,70,1\n");
    scratch.write("worktodo-0.txt", "Test=1277\n");
    scratch.write("worktodo-1.txt", &assigned);
    scratch.run(RUN).succeeded();
    assert_eq!(scratch.read("worktodo-1.txt"), assigned);

    scratch.run(&format!("{RUN} --workers 2")).succeeded();
    let results = scratch.results("results-1.txt");
    assert_eq!((summaries(&results), ids(&results)), (vec![ll(1277); 2], json!([AID, OTHER_AID])));
}

#[test]
fn factoring_without_an_id_neither_cancels_nor_settles_an_assignment() {
    for exponent in [569, 1277] {
        let scratch = Scratch::new();
        let line = |id| format!("B1=9,B2=677;PRP={id},1,2,{exponent},-1,60,2\n");
        scratch.write("worktodo-0.txt", line("N/A"));
        scratch.write("worktodo-1.txt", line(AID));
        scratch.run(RUN).succeeded();
        assert_eq!(scratch.read("worktodo-0.txt") + &scratch.read("worktodo-1.txt"), line(AID));
    }
}

#[test]
fn a_command_that_finishes_a_queued_test_answers_its_line() {
    let scratch = Scratch::new();
    let other = format!("PRP={OTHER_AID},1277\n");
    scratch.write("worktodo-0.txt", format!("PRP={AID},1277\n{other}"));
    scratch.run(&format!("{RUN} --more-iters 1000")).succeeded();
    assert_eq!(scratch.run("prp 1277 --engine builtin").json()["aid"], AID);
    assert_eq!(summaries(&scratch.results("results-0.txt")), [prp(1277)]);
    assert_eq!(scratch.read("worktodo-0.txt") + &scratch.read("results.txt"), other);
}

#[test]
fn each_result_goes_once_to_a_file_that_autoprimenet_reads() {
    let gpuowl_mode = PRPLL_MODE.replace("prpll", "gpuowl");
    let two_workers = PRPLL_MODE.replace("NumWorkers = 1", "NumWorkers = 2");
    for (name, text, expected) in [
        ("prime.ini", PRPLL_MODE, [0, 3, 0]),
        ("prime.ini", &two_workers, [0, 2, 1]),
        ("rig.ini", PRPLL_MODE, [0, 3, 0]),
        ("results_sent-0.txt", "", [0, 2, 1]),
        ("prime.ini", &gpuowl_mode, [3, 0, 0]),
        ("notes.txt", "", [1, 1, 1]),
    ] {
        let scratch = Scratch::new();
        scratch.write(name, text);
        for (file, p) in [("worktodo.txt", 11), ("worktodo-0.txt", 23), ("worktodo-1.txt", 29)] {
            scratch.write(file, format!("PRP={AID},1,2,{p},-1,99,0\n"));
        }
        scratch.run(&format!("{RUN} --workers 2")).succeeded();
        let files = ["results.txt", "results-0.txt", "results-1.txt"];
        assert_eq!(files.map(|file| scratch.results(file).len()), expected, "{name}: {text}");
    }
}

#[test]
fn results_from_before_autoprimenet_are_copied_once_to_a_file_that_it_reads() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", format!("Test={AID},11\nTest=23\nTest={OTHER_AID},29\n"));
    scratch.run(RUN).succeeded();
    let written = scratch.read("results.txt");
    scratch.write("rig.ini", PRPLL_MODE);
    scratch.write("results_sent-0.txt", written.lines().next().unwrap());
    for _ in 0..2 {
        scratch.run(RUN).succeeded();
        assert_eq!(summaries(&scratch.results("results-0.txt")), [ll(29)]);
    }
    assert_eq!(scratch.read("results.txt"), written);
}

#[test]
fn a_command_leaves_its_result_for_autoprimenet_only_with_a_proof() {
    let scratch = Scratch::new();
    scratch.write("prime.ini", PRPLL_MODE);
    scratch.run("prp 1277 --proof-power 2 --engine builtin").succeeded();
    scratch.run("ll 1277 --engine builtin").succeeded();
    assert_eq!(summaries(&scratch.results("results-0.txt")), [prp(1277)]);
    assert_eq!(summaries(&scratch.results("results.txt")), [ll(1277)]);
}

#[cfg(unix)]
#[test]
fn every_line_of_a_file_that_stays_open_is_run_once() {
    for (name, results) in [
        ("worktodo.add", "results.txt"),
        ("worktodo.txt", "results.txt"),
        ("worktodo-0.add", "results-0.txt"),
        ("../pool/worktodo.txt", "results-0.txt"),
    ] {
        let scratch = Scratch::new();
        scratch.write("../pool/worktodo.txt", "");
        let mut writer = appending(&scratch, name);
        writeln!(writer, "Test=521").unwrap();
        let mut daemon = scratch.start(&format!("{RUN} --pool ../pool"));
        for (done, exponent) in [(1, 607), (2, 1279)] {
            await_results(&mut daemon, &scratch, results, done);
            writeln!(writer, "Test={exponent}").unwrap();
        }
        drop(writer);
        daemon.finish().succeeded();
        assert_eq!(summaries(&scratch.results(results)), [521, 607, 1279].map(ll), "{name}");
        let mut left = [scratch.names(""), scratch.names("../pool")].concat();
        left.retain(|name| name.starts_with("worktodo") && !name.ends_with(".txt"));
        assert_eq!(left, [""; 0]);
    }
}

#[cfg(unix)]
#[test]
fn half_a_line_waits_for_its_end_even_through_a_kill() {
    for name in ["worktodo.add", "worktodo.txt"] {
        let scratch = Scratch::new();
        let mut writer = appending(&scratch, name);
        write!(writer, "Test=11\nTest=127").unwrap();
        let mut daemon = scratch.start(DAEMON);
        await_results(&mut daemon, &scratch, "results.txt", 1);
        daemon.wait_for_log("waiting for work");
        daemon.end_with(SIGKILL);
        write!(writer, "9\nTest=23").unwrap();
        drop(writer);
        scratch.run(RUN).succeeded();
        assert_eq!(summaries(&scratch.results("results.txt")), [11, 1279, 23].map(ll), "{name}");
    }
}

#[test]
fn a_last_line_without_an_ending_runs_once_its_file_is_closed() {
    let scratch = Scratch::new();
    let mut writer = appending(&scratch, "worktodo.txt");
    write!(writer, "Test=127").unwrap();
    let mut daemon = scratch.start(DAEMON);
    daemon.wait_for_log("waiting for work");
    assert_eq!(scratch.read("results.txt"), "");
    drop(writer);
    await_results(&mut daemon, &scratch, "results.txt", 1);
}

/// Also the fixture of the stored form of a replaced file, and of one that a kill left unreplaced.
#[test]
fn only_the_unread_lines_of_a_replaced_file_are_added() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt.0badf00d-8.late", "Test=11\nTest=23\n");
    scratch.write("worktodo-0.txt", "Test=29\n");
    fs::hard_link(scratch.path("worktodo-0.txt"), scratch.path("worktodo-0.txt.1-0.late")).unwrap();
    scratch.run(RUN).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [ll(23)]);
    assert_eq!(summaries(&scratch.results("results-0.txt")), [ll(29)]);
}

#[test]
fn a_stray_file_in_place_of_a_folder_skips_its_line_until_it_goes() {
    let scratch = Scratch::new();
    scratch.write("1277", "notes");
    scratch.write("worktodo.txt", "PRP=1277\nPRP=11\n");
    let mut daemon = scratch.start(DAEMON);
    daemon.wait_for_log(&format!("line 1 is skipped and stays: cannot use ./1277: {NOT_A_FOLDER}"));
    await_results(&mut daemon, &scratch, "results.txt", 1);
    fs::remove_file(scratch.path("1277")).unwrap();
    await_results(&mut daemon, &scratch, "results.txt", 2);
    let log = daemon.end_with(SIGTERM).succeeded().stderr;
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11), prp(1277)]);
    assert_eq!(log.matches("warning").count(), 1, "{log}");
}

#[cfg(unix)]
#[test]
fn files_that_another_user_left_skip_only_their_own_lines() {
    let scratch = Scratch::new();
    scratch.run("ll 1277 --iters 1000 --engine builtin").succeeded();
    fs::create_dir(scratch.path("1277")).unwrap();
    let stays = "PRP=1277\nTest=1277\n";
    scratch.write("worktodo.txt", format!("{stays}PRP=11\n"));
    scratch.write("worktodo.add", "PRP=23\n");
    let mut command = scratch.command(RUN);
    for name in ["1277", "ll-1277/1277-000001000.ll", "worktodo.add"] {
        fs::set_permissions(scratch.path(name), Permissions::from_mode(0o000)).unwrap();
    }
    obey_permissions(&mut command);
    let log = Running::start(command, |_| {}).finish().succeeded().stderr;
    fs::set_permissions(scratch.path("1277"), Permissions::from_mode(0o700)).unwrap();
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11)]);
    assert_eq!(scratch.read("worktodo.txt"), stays);
    for part in ["line 1 is skipped", "line 2 is skipped", "worktodo.add are not added"] {
        let is_report = |line: &&str| line.contains(part) && line.contains("Permission denied");
        assert_eq!(log.lines().filter(is_report).count(), 1, "{part}:\n{log}");
    }
}

#[cfg(unix)]
#[test]
fn a_folder_for_proofs_that_cannot_be_written_skips_the_line_before_its_test() {
    for folder in ["1277/proof", "proof-tmp", "proof"] {
        let scratch = Scratch::new();
        fs::create_dir_all(scratch.path(folder)).unwrap();
        fs::set_permissions(scratch.path(folder), Permissions::from_mode(0o555)).unwrap();
        scratch.write("worktodo.txt", "PRP=1277\nTest=11\n");
        let mut command = scratch.command(&format!("{RUN} --proof-power 3"));
        obey_permissions(&mut command);
        let log = Running::start(command, |_| {}).finish().succeeded().stderr;
        let report =
            format!("line 1 is skipped and stays: cannot use ./{folder}: Permission denied");
        assert!(log.contains(&report) && !log.contains("PRP: starting"), "{log}");
        assert_eq!(summaries(&scratch.results("results.txt")), [ll(11)]);
    }
}

#[cfg(unix)]
#[test]
fn another_users_work_file_holds_up_no_result_and_their_daemon_lock_ends_the_run() {
    let scratch = Scratch::new();
    let run = |arguments| {
        let mut command = scratch.command(arguments);
        obey_permissions(&mut command);
        Running::start(command, |_| {}).finish()
    };
    let forbid = |name| fs::set_permissions(scratch.path(name), Permissions::from_mode(0o000));
    scratch.write("worktodo.txt", "Test=23\n");
    scratch.write("worktodo-1.txt", "PRP=29\n");
    forbid("worktodo-1.txt").unwrap();
    let log = run("prp 11 --engine builtin").succeeded().stderr;
    assert!(log.contains("stay, since this user may not read worktodo-1.txt"), "{log}");
    run(RUN).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11), ll(23)]);
    assert_eq!(scratch.read("worktodo.txt"), "");
    forbid(".mersennary.daemon").unwrap();
    run(RUN).failed(4, "chown -R");
}

/// Root would otherwise read and write any file.
#[cfg(unix)]
#[allow(unsafe_code)]
fn obey_permissions(command: &mut std::process::Command) {
    use rustix::thread::{CapabilitySet, remove_capability_from_bounding_set};
    let drop_overrides = || {
        for power in [CapabilitySet::DAC_OVERRIDE, CapabilitySet::DAC_READ_SEARCH] {
            // Any other user has neither, and is refused.
            let _ = remove_capability_from_bounding_set(power);
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls, and allocates nothing.
    unsafe { command.pre_exec(drop_overrides) };
}

#[test]
fn owed_factoring_is_priced_for_what_is_left_of_its_test() {
    let b1_after = |iterations: u32| {
        let scratch = Scratch::new();
        scratch.run(&format!("prp 9697 --iters {iterations} --engine builtin")).succeeded();
        scratch.write("worktodo.txt", "PRP=1,2,9697,-1,20,2\n");
        scratch.run(RUN).succeeded();
        scratch.results("results.txt")[0]["b1"].as_u64()
    };
    let [whole, half, end] = [0, 4000, 9600].map(b1_after);
    assert!(whole > half && half.is_some() && end.is_none(), "{whole:?} {half:?} {end:?}");
}

#[test]
fn an_add_file_that_would_pass_the_limit_stays_until_it_fits() {
    let scratch = Scratch::new();
    let comments = |mark: &str| format!("#{}\n", mark.repeat(17 << 20));
    scratch.write("worktodo.txt", comments("a") + "PRP=11\n");
    scratch.write("worktodo.add", comments("b") + "PRP=23\n");
    let log = scratch.run(RUN).succeeded().stderr;
    assert_eq!(log.matches("would grow past the limit of 32 MiB").count(), 1, "{log}");
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11)]);
    scratch.write("worktodo.txt", "");
    scratch.run(RUN).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11), prp(23)]);
}

/// The peak resident memory of a worker that has been through such lines, in MiB.
#[cfg(unix)]
fn memory_for_junk(size: usize) -> u64 {
    let scratch = Scratch::new();
    let forms = ["", "Factor=", "Test=", "#"].iter().cycle();
    let mut junk = String::new();
    for (number, form) in (2..).zip(forms) {
        junk += &format!("{form}{}\n", 2 * number);
        if junk.len() >= size {
            break;
        }
    }
    scratch.write("worktodo.add", junk + "PRP=11\n");
    let mut daemon = scratch.start(DAEMON);
    daemon.wait_for_log("waiting for work");
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11)]);
    let log = daemon.stderr();
    assert!(log.lines().count() < 150 && log.contains("more lines in . are skipped"));
    let [worker] = children(daemon.id())[..] else { panic!("{log}") };
    status_field(worker, "VmHWM").unwrap() >> 10
}

#[cfg(unix)]
#[test]
fn junk_lines_take_little_memory_and_little_of_the_log() {
    let memory = memory_for_junk(4 << 20);
    assert!(memory < 80, "{memory} MiB");
}

#[cfg(unix)]
#[test]
#[ignore = "reads 31 MiB of lines"]
fn slow_junk_lines_up_to_the_limit_take_little_memory() {
    let memory = memory_for_junk(31 << 20);
    assert!(memory < 400, "{memory} MiB");
}

/// The check takes the built-in engine longer than a signal would allow.
#[test]
#[ignore = "waits for a long check"]
fn slow_a_test_gives_way_to_a_certification_only_at_a_checked_checkpoint() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=1257787\n");
    let mut daemon = scratch.start(&format!("{DAEMON} --proof-power 0 --log-every 35"));
    daemon.wait_for_log("µs/it");
    scratch.write("M1277.cert", [&[3][..], &[0; 159]].concat());
    scratch.write("worktodo.add", "Cert=1,2,1277,-1,200\n");
    daemon.wait_for_log("M1277 CERT: taken");
    let names = scratch.names("1257787");
    assert!(names.iter().any(|name| name.starts_with("1257787-0")), "{}", daemon.stderr());
    assert!(!names.iter().any(|name| name.starts_with("unchecked")), "{}", daemon.stderr());
}

#[test]
fn no_line_is_answered_from_the_checkpoints_of_another_lines_result() {
    let composite =
        format!("PRP={AID},1,2,1063,-1\nPRP={OTHER_AID},1,2,1063,-1\nPRP=1063,\"1485761479\"\n");
    let prime = "PRP=1,2,1279,-1,99,0,3,1\nPRP=1,2,1279,-1,99,0,3,4\n";
    for lines in [&composite, prime] {
        let scratch = Scratch::new();
        scratch.write("worktodo.txt", lines);
        let log = scratch.run(RUN).succeeded().stderr;
        assert_eq!(log.matches("starting at iteration 0,").count(), lines.lines().count(), "{log}");
    }
}

#[test]
fn the_checkpoints_that_a_command_leaves_for_a_line_serve_neither_it_again_nor_a_prime() {
    for (line, command, next) in [
        ("PRP=1063\n", "prp 1063 --factors 1485761479 --engine builtin", None),
        ("PRP=1279\n", "prp 1279 --residue-type 4 --engine builtin", Some(RUN)),
    ] {
        let scratch = Scratch::new();
        scratch.write("worktodo.txt", line);
        scratch.run(command).succeeded();
        let log = scratch.run(next.unwrap_or(command)).succeeded().stderr;
        assert!(log.contains("starting at iteration 0,"), "{log}");
    }
}

#[test]
fn a_finished_line_that_a_writer_holds_back_is_not_run_again() {
    // Removing the first of two lines leaves the second in a late file.
    for lines in ["Test=521", "Test=521\nTest=521"] {
        let scratch = Scratch::new();
        scratch.write("worktodo.txt", lines);
        // The lock keeps the result from its removal until the writer has the file open.
        scratch.write("results.txt.lck", "");
        let mut daemon = scratch.start(RUN);
        daemon.wait_for_log("waiting for ./results.txt.lck");
        let mut writer = appending(&scratch, "worktodo.txt");
        fs::remove_file(scratch.path("results.txt.lck")).unwrap();
        daemon.wait_for_log("M521 LL: waiting for another program to finish with ./worktodo.txt");
        writeln!(writer, "\nTest=607").unwrap();
        drop(writer);
        daemon.finish().succeeded();
        assert_eq!(summaries(&scratch.results("results.txt")), [ll(521), ll(607)]);
    }
}
