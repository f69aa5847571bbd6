//! The daemon among other processes: its children, a rival, a terminal and systemd.

use std::fs::{self, File};
#[cfg(unix)]
use std::os::fd::FromRawFd;
#[cfg(unix)]
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::ptr::null_mut;
use std::time::Duration;

use crate::common::os::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM, children, is_alive, signal};
use crate::common::{Running, Scratch, assert_has};
use crate::{LONG_LINE, prp, summaries};

const RUN: &str = "run --engine builtin";

#[test]
fn no_worker_outlives_the_daemon_even_if_it_is_frozen() {
    for ending in [SIGTERM, SIGKILL] {
        let scratch = Scratch::new();
        scratch.write("worktodo-0.txt", LONG_LINE);
        let mut daemon = scratch.start(&format!("{RUN} --workers 2"));
        daemon.wait_for_log("worker 0: M859433 PRP: starting");
        daemon.wait_for_log("worker 1: waiting for work");
        let workers = children(daemon.id());
        assert_eq!(workers.len(), 2);
        signal(workers[0], SIGSTOP);
        let run = daemon.end_with(ending);
        assert_eq!(run.status.success(), ending == SIGTERM);
        // Any process will do to wait with.
        scratch.start("status --watch").wait_until(|_| !workers.iter().copied().any(is_alive));
    }
}

#[test]
fn a_second_daemon_is_refused_and_told_of_the_first() {
    let scratch = Scratch::new();
    let mut first = scratch.start(RUN);
    first.wait_for_log("waiting for work");
    scratch.run(RUN).failed(4, &format!("has a daemon already: process {} on ", first.id()));
    scratch.run("prp 11").succeeded();
    first.end_with(SIGKILL);
    scratch.run(&format!("{RUN} --exit-when-idle")).succeeded();
}

/// On Windows and on SMB, a file that is locked cannot be read.
#[test]
fn no_file_that_is_locked_has_text() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", format!("PRP=11\n{LONG_LINE}"));
    let mut daemon = scratch.start(RUN);
    daemon.wait_for_log("M859433 PRP: starting");
    daemon.wait_until(|_| !scratch.has("pending-prp-11.json"));
    assert!(File::open(scratch.path(".mersennary.daemon")).unwrap().try_lock_shared().is_err());
    for name in [".mersennary.daemon", ".mersennary.lock", ".mersennary.workers", "859433/lock"] {
        assert_eq!(scratch.path(name).metadata().unwrap().len(), 0, "{name}");
    }
}

#[test]
fn a_worker_that_restarts_keeps_the_options_that_the_daemon_read() {
    let scratch = Scratch::new();
    scratch.write("mersennary.toml", "user = 'first'");
    let mut daemon = scratch.start(&format!("{RUN} --restart-pause 1ms"));
    daemon.wait_for_log("waiting for work");
    scratch.write("mersennary.toml", "half an edit");
    signal(children(daemon.id())[0], SIGKILL);
    daemon.wait_for_log("restarts from its checkpoint");
    scratch.write("worktodo.add", "PRP=11\n");
    daemon.wait_until(|daemon| daemon.stdout().ends_with('\n'));
    assert_eq!(daemon.end_with(SIGTERM).json()["user"], "first");
}

#[test]
fn time_for_which_daemon_and_worker_are_suspended_is_no_hang() {
    let scratch = Scratch::new();
    let mut daemon = scratch.start(&format!("{RUN} --watchdog 2s"));
    daemon.wait_for_log("waiting for work");
    let worker = children(daemon.id())[0];
    daemon.signal(SIGSTOP);
    signal(worker, SIGSTOP);
    // The suspension itself, which must outlast the watchdog's limit.
    std::thread::sleep(Duration::from_millis(2500));
    daemon.signal(SIGCONT);
    signal(worker, SIGCONT);
    scratch.write("worktodo.add", "PRP=11\n");
    daemon.wait_for_log("finished");
    assert_eq!(children(daemon.id()), [worker], "{}", daemon.stderr());
}

#[cfg(unix)]
#[test]
#[allow(unsafe_code)]
fn work_goes_on_and_the_log_rotates_after_the_terminal_has_closed() {
    let (mut screen, mut terminal) = (0, 0);
    // SAFETY: the pointers are valid or null, and nothing else owns the two new descriptors.
    let (screen, terminal) = unsafe {
        assert_eq!(
            libc::openpty(&mut screen, &mut terminal, null_mut(), null_mut(), null_mut()),
            0
        );
        libc::fcntl(screen, libc::F_SETFD, libc::FD_CLOEXEC);
        (File::from_raw_fd(screen), File::from_raw_fd(terminal))
    };
    let scratch = Scratch::new();
    let mut daemon = Running::start(scratch.command(RUN), |command| {
        command.stdout(terminal.try_clone().unwrap()).stderr(terminal).env("TERM", "xterm");
    });
    daemon.wait_until(|_| scratch.read("mersennary.log").contains("waiting for work"));
    drop(screen);
    File::create(scratch.path("mersennary.log")).unwrap().set_len(10 << 20).unwrap();
    scratch.write("worktodo.add", "PRP=1277\n");
    daemon.wait_until(|_| scratch.read("results.txt").ends_with('\n'));
    daemon.end_with(SIGTERM).succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(1277)]);
    assert_has(&scratch.read("mersennary.log"), "M1277 PRP: finished");
    assert_eq!(scratch.path("mersennary.log.1").metadata().unwrap().len(), 10 << 20);
}

#[cfg(unix)]
#[test]
fn systemd_hears_that_the_daemon_is_ready_alive_and_stopping() {
    let mut scratch = Scratch::new();
    let systemd = UnixDatagram::bind(scratch.path("../notify")).unwrap();
    systemd.set_nonblocking(true).unwrap();
    scratch.set("NOTIFY_SOCKET", scratch.path("../notify"));
    // The shell knows the daemon's id ahead of it.
    let mut shell = Command::new("sh");
    shell.args(["-c", "WATCHDOG_USEC=1000000 WATCHDOG_PID=$$ exec \"$@\"", "sh"]);
    let command = scratch.command(RUN);
    shell.arg(command.get_program()).args(command.get_args()).current_dir(scratch.path(""));
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));

    let (mut daemon, mut heard) = (Running::start(shell, |_| {}), String::new());
    let mut hear = |daemon: &mut Running, message: &str| {
        daemon.wait_until(|_| {
            let mut datagram = [0; 256];
            while let Ok(size) = systemd.recv(&mut datagram) {
                heard += str::from_utf8(&datagram[..size]).unwrap();
            }
            heard.starts_with("READY=1") && heard.contains(message)
        });
    };
    hear(&mut daemon, "STATUS=1 idle");
    hear(&mut daemon, "WATCHDOG=1");
    daemon.signal(SIGTERM);
    hear(&mut daemon, "STOPPING=1");
    daemon.finish().succeeded();
}

#[cfg(unix)]
#[test]
fn systemd_accepts_the_unit_and_the_daemon_its_command() {
    const INSTALLED: &str = "/usr/local/bin/mersennary";
    let (scratch, unit) =
        (Scratch::new().with_devices("nvidia"), include_str!("../../../docs/mersennary.service"));
    // The tool wants the programs to exist.
    let program = env!("CARGO_BIN_EXE_mersennary");
    let theirs = include_str!("../../../docs/mersennary-autoprimenet.service");
    for (name, text) in [
        ("mersennary", unit.replace(INSTALLED, program)),
        ("mersennary-autoprimenet", theirs.replace("/usr/bin/python3", program)),
    ] {
        let path = scratch.path(&format!("../{name}.service"));
        fs::write(&path, text).unwrap();
        let verdict =
            Command::new("systemd-analyze").args(["verify", "--man=no"]).arg(path).output();
        let verdict = verdict.expect("tests/run.sh installs systemd-analyze");
        let complaints = String::from_utf8_lossy(&verdict.stderr);
        assert!(verdict.status.success() && !complaints.contains("mersennary"), "{complaints}");
    }

    let command = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    scratch
        .run(&format!("{} --exit-when-idle", command.strip_prefix(INSTALLED).unwrap()))
        .succeeded();
}
