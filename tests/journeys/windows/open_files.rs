//! Files that another program has open, and that can therefore be neither replaced nor removed.

use std::fs::File;
use std::io::Write;
use std::os::windows::fs::OpenOptionsExt;

use windows_sys::Win32::Storage::FileSystem::{FILE_SHARE_READ, FILE_SHARE_WRITE};

use crate::common::os::{SIGKILL, SIGTERM, patiently};
use crate::common::{Scratch, assert_has};
use crate::{ll, summaries};

const DAEMON: &str = "run --engine builtin";

/// As cmd's `>>` opens a file.
fn appending(scratch: &Scratch, name: &str) -> File {
    let mut options = File::options();
    options.append(true).create(true).share_mode(FILE_SHARE_READ);
    patiently(|| options.open(scratch.path(name))).unwrap()
}

/// As Python and PowerShell open a file.
fn reading(scratch: &Scratch, name: &str) -> File {
    let mut options = File::options();
    options.read(true).share_mode(FILE_SHARE_READ | FILE_SHARE_WRITE);
    patiently(|| options.open(scratch.path(name))).unwrap()
}

fn count(scratch: &Scratch, name: &str) -> usize {
    scratch.read(name).matches('\n').count()
}

#[test]
fn the_lines_of_an_open_work_file_run_once_and_go_when_it_closes_even_through_a_kill() {
    let scratch = Scratch::new();
    let mut writer = appending(&scratch, "worktodo.txt");
    write!(writer, "Test=521\r\nTest=607\r\nTest=127").unwrap();
    let mut daemon = scratch.start(DAEMON);
    daemon.wait_for_log("M607 LL: waiting for another program to finish with ./worktodo.txt");
    daemon.end_with(SIGKILL);

    let mut daemon = scratch.start(DAEMON);
    write!(writer, "9\r\n").unwrap();
    daemon.wait_until(|_| count(&scratch, "results.txt") == 3);
    drop(writer);
    daemon.wait_until(|_| scratch.read("worktodo.txt").is_empty());
    daemon.end_with(SIGTERM).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [521, 607, 1279].map(ll));
}

#[test]
fn an_open_add_file_or_pool_waits_while_other_lines_run() {
    for name in ["worktodo-0.add", "../pool/worktodo.txt"] {
        let scratch = Scratch::new();
        scratch.write("../pool/worktodo.txt", "");
        scratch.write("worktodo-0.txt", "Test=11\n");
        let mut writer = appending(&scratch, name);
        writeln!(writer, "Test=521").unwrap();
        let mut daemon = scratch.start(&format!("{DAEMON} --pool ../pool"));
        daemon.wait_for_log("new lines are waiting for another program to finish with");
        daemon.wait_until(|_| count(&scratch, "results-0.txt") == 1);
        writeln!(writer, "Test=607").unwrap();
        drop(writer);
        daemon.wait_until(|_| count(&scratch, "results-0.txt") == 3);
        daemon.wait_until(|_| scratch.read("worktodo-0.txt").is_empty());
        assert_eq!(summaries(&scratch.results("results-0.txt")), [11, 521, 607].map(ll));
        assert_eq!(scratch.read(name), "");
    }
}

#[test]
fn a_program_that_only_reads_loses_neither_a_result_nor_a_line_of_the_log() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "Test=11\n");
    scratch.write("results.txt", "");
    File::create(scratch.path("mersennary.log")).unwrap().set_len(10 << 20).unwrap();
    let readers = ["worktodo.txt", "results.txt", "mersennary.log"].map(|it| reading(&scratch, it));
    let mut daemon = scratch.start(DAEMON);
    daemon.wait_for_log("waiting for another program to finish with ./worktodo.txt");
    assert_has(&scratch.read("mersennary.log")[10 << 20..], "M11 LL: finished");
    drop(readers);
    daemon.wait_until(|_| scratch.read("worktodo.txt").is_empty());
    assert_eq!(summaries(&scratch.results("results.txt")), [ll(11)]);
}

/// A spreadsheet or a backup may hold a file so.
#[test]
fn a_result_waits_for_a_results_file_that_is_closed_to_writers() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "Test=11\n");
    let holder = appending(&scratch, "results.txt");
    let mut daemon = scratch.start(DAEMON);
    daemon.wait_for_log("the result waits for the disk");
    drop(holder);
    daemon.wait_until(|_| scratch.read("worktodo.txt").is_empty());
    assert_eq!(summaries(&scratch.results("results.txt")), [ll(11)]);
}

#[test]
fn the_daemons_program_cannot_be_swapped_under_its_workers() {
    let scratch = Scratch::new();
    let (program, old) = (scratch.path("../copy.exe"), scratch.path("../old.exe"));
    std::fs::copy(env!("CARGO_BIN_EXE_mersennary"), &program).unwrap();
    let (model, mut command) = (scratch.command(DAEMON), std::process::Command::new(&program));
    command.args(model.get_args()).current_dir(scratch.path(""));
    command.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let mut daemon = crate::common::Running::start(command, |_| {});
    daemon.wait_for_log("waiting for work");
    assert!(std::fs::rename(&program, &old).is_err());
}
