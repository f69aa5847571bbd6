//! Stopping, and what a terminal or a service sees meanwhile.

use std::fs::File;
use std::io::{PipeReader, Read, Write};
#[cfg(unix)]
use std::os::fd::FromRawFd;
#[cfg(unix)]
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;

#[cfg(unix)]
use libc::SIGHUP;

use crate::common::os::{SIGINT, SIGTERM};
use crate::common::{Running, Scratch};
use crate::{prp, summaries};

/// Takes many minutes.
const LONG_TEST: &str = "prp 859433 --engine builtin";

#[cfg(unix)]
#[test]
fn each_signal_saves_and_the_test_resumes() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "Test=86243\n");
    let mut newest = None;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        let mut command =
            scratch.command("run --engine builtin --checkpoint-every 1h --log-every 35");
        set_hangup_action(&mut command, libc::SIG_DFL);
        let mut daemon = Running::start(command, |_| {});
        daemon.wait_for_log("µs/iteration, ETA");
        assert_eq!(daemon.end_with(signal).succeeded().stdout, "");
        let saved = scratch.names("ll-86243").pop();
        assert!(saved > newest, "{saved:?} is no newer than {newest:?}");
        newest = saved;
    }
    assert_eq!(scratch.read("worktodo.txt"), "Test=86243\n");

    let saved: u32 = newest.unwrap().split(['-', '.']).nth(1).unwrap().parse().unwrap();
    let one_more = format!("ll 86243 --engine builtin --iters {}", saved + 1);
    let resumed = scratch.run(&one_more);
    assert!(resumed.stderr.contains("resuming"), "{}", resumed.stderr);
    assert_eq!(resumed.json(), Scratch::new().run(&one_more).json());
}

/// A worker that cannot stop by itself, because nobody reads its full standard error.
fn stuck_worker(scratch: &Scratch) -> (Running, PipeReader) {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let stderr = writer.try_clone().unwrap();
    // Once this write has begun, no other can get past it.
    std::thread::spawn(move || writer.write_all(&vec![b' '; 4 << 20]));
    reader.read_exact(&mut [0]).unwrap();
    let mut worker = Running::start(scratch.command("run"), |command| {
        command.stderr(stderr);
    });
    worker.wait_until(|_| !scratch.read("mersennary.log").is_empty());
    (worker, reader)
}

#[test]
fn one_signal_ends_even_a_stuck_process() {
    let scratch = Scratch::new();
    let (worker, _reader) = stuck_worker(&scratch);
    worker.end_with(SIGTERM).succeeded();
}

#[test]
fn a_second_signal_exits_at_once() {
    let scratch = Scratch::new();
    let (mut worker, _reader) = stuck_worker(&scratch);
    worker.signal(SIGINT);
    worker.wait_until(|_| scratch.read("mersennary.log").contains("stopping"));
    // Signals that follow the first too closely count as that same request.
    worker.wait_until(|worker| {
        worker.signal(SIGINT);
        worker.has_ended()
    });
    assert_eq!(worker.finish().status.code(), Some(130));
}

/// It is otherwise inherited, and the tests may themselves run under `nohup`.
#[cfg(unix)]
#[allow(unsafe_code)]
fn set_hangup_action(command: &mut Command, action: libc::sighandler_t) {
    // SAFETY: `signal` may be called between fork and exec.
    unsafe {
        command.pre_exec(move || {
            libc::signal(SIGHUP, action);
            Ok(())
        })
    };
}

#[cfg(unix)]
#[test]
fn a_hangup_is_ignored_under_nohup() {
    let scratch = Scratch::new();
    let mut command = scratch.command("run");
    set_hangup_action(&mut command, libc::SIG_IGN);
    let mut worker = Running::start(command, |_| {});
    worker.wait_for_log("waiting for work");
    worker.signal(SIGHUP);
    scratch.write("worktodo.txt", "PRP=11\n");
    worker.wait_until(|worker| worker.stderr().matches("waiting for work").count() == 2);
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(11)]);
}

#[test]
fn a_service_gets_plain_progress_lines() {
    let scratch = Scratch::new();
    let mut test = scratch.start(&format!("{LONG_TEST} --log-every 35"));
    test.wait_for_log("µs/iteration, ETA");
    assert!(!test.stderr().contains(['\r', '\x1b']), "{:?}", test.stderr());
}

#[test]
#[ignore = "computes until the first progress line is due"]
fn slow_progress_is_logged_by_time_with_no_options() {
    let scratch = Scratch::new();
    scratch.start(LONG_TEST).wait_for_log("µs/iteration, ETA");
}

/// The side of a new terminal that the test reads and types on, and the side for the binary.
#[cfg(unix)]
#[allow(unsafe_code)]
pub(super) fn open_terminal() -> (File, File) {
    let (mut screen, mut terminal) = (0, 0);
    let size = &mut libc::winsize { ws_row: 24, ws_col: 100, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the pointers are valid or null, and nothing else owns the two new descriptors.
    unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut terminal, null_mut(), null_mut(), size), 0);
        (File::from_raw_fd(screen), File::from_raw_fd(terminal))
    }
}

#[cfg(unix)]
#[test]
fn a_terminal_gets_a_bar() {
    let (mut screen, terminal) = open_terminal();
    let scratch = Scratch::new();
    let mut test = Running::start(scratch.command(LONG_TEST), |command| {
        command.stderr(terminal).env("TERM", "xterm");
    });
    let mut shown = Vec::new();
    test.wait_until(|_| {
        let mut chunk = [0; 4096];
        let size = screen.read(&mut chunk).unwrap();
        shown.extend(&chunk[..size]);
        let is_bar = |line: &str| line.contains('░') && line.contains("µs/iteration, ETA");
        String::from_utf8_lossy(&shown).split(['\r', '\n']).any(is_bar)
    });
}
