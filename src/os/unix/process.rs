//! Processes, signals and the service manager.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{Signal, killpg};
use nix::sys::wait::{Id, WaitPidFlag, waitid};
use nix::unistd::{Pid, dup2_stdout};
use sd_notify::NotifyState;

use crate::os::ServiceState;

/// Runs the build that is running now, even after an upgrade has replaced its file. Spawn it on the
/// main thread: [`die_with_parent`] goes by the thread that started the child.
pub(crate) fn own_program() -> Command {
    let mut command = command("/proc/self/exe".as_ref());
    command.arg0("mersennary");
    command
}

/// Runs the program that `text` names, or else `text` as a line for the shell, so that
/// [`kill_tree`] can end it.
pub(crate) fn user_command(text: &str) -> Command {
    // A program's name may have spaces, and need not be on the PATH.
    let is_program = Path::new(text).is_file();
    let mut command = command(&Path::new(".").join(if is_program { text } else { "/bin/sh" }));
    if !is_program {
        command.args(["-c", text]);
    }
    command.process_group(0);
    command
}

/// Leaves out the variables that systemd sets for the daemon alone.
fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_remove("NOTIFY_SOCKET").env_remove("WATCHDOG_USEC").env_remove("WATCHDOG_PID");
    command
}

/// Kills a [`user_command`] and all that it started.
pub(crate) fn kill_tree(child: &Child) {
    let _ = killpg(Pid::from_raw(child.id() as i32), Signal::SIGKILL);
}

/// Gives a function that blocks until the child has ended. The child is not reaped, so its id is
/// not reused and another thread may still kill it.
pub(crate) fn exit_waiter(child: &Child) -> impl FnOnce() + Send + use<> {
    let (pid, flags) = (Pid::from_raw(child.id() as i32), WaitPidFlag::WEXITED);
    move || while waitid(Id::Pid(pid), flags | WaitPidFlag::WNOWAIT) == Err(Errno::EINTR) {}
}

/// Has the system kill this child of [`own_program`] when its parent ends.
pub(crate) fn die_with_parent() -> io::Result<()> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    // The process would otherwise be listed as "exe".
    Ok(prctl::set_name(c"mersennary")?)
}

/// Gives the only handle to standard output. Whatever else prints there from now on, such as a
/// driver or a program that it starts, goes to standard error.
pub(crate) fn take_stdout() -> io::Result<File> {
    let stdout = io::stdout().as_fd().try_clone_to_owned()?;
    dup2_stdout(io::stderr())?;
    Ok(stdout.into())
}

/// Calls `handler` on another thread for each SIGINT, SIGTERM and, except under `nohup`, SIGHUP.
/// A limit on the size of files then makes writes fail, as a full disk does, and ends no process.
pub(crate) fn on_stop_signal(handler: impl FnMut() + Send + 'static) -> Result<(), ctrlc::Error> {
    // SAFETY: ignoring a signal installs no code.
    let ignore = |signal| unsafe { libc::signal(signal, libc::SIG_IGN) };
    ignore(libc::SIGXFSZ);
    let is_under_nohup = ignore(libc::SIGHUP) == libc::SIG_IGN;
    ctrlc::set_handler(handler)?;
    if is_under_nohup {
        ignore(libc::SIGHUP);
    }
    Ok(())
}

/// Skips the exit handlers, which would tear a driver down under the threads that are using it.
pub(crate) fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` may be called from any thread at any time.
    unsafe { libc::_exit(status) }
}

/// The memory that this process holds in RAM.
pub(crate) fn resident_bytes() -> Option<u64> {
    bytes_in("/proc/self/status".as_ref(), "VmRSS:")
}

/// The RAM that can be taken without swapping. `PROCFS_PATH` stands for `/proc`.
pub(crate) fn available_bytes() -> Option<u64> {
    let procfs = std::env::var_os("PROCFS_PATH").unwrap_or("/proc".into());
    bytes_in(&Path::new(&procfs).join("meminfo"), "MemAvailable:")
}

fn bytes_in(file: &Path, label: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(label))?;
    Some(kibibytes.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}

/// How long the service manager waits for [`ServiceState::Alive`], if it expects that at all.
pub(crate) fn service_timeout() -> Option<Duration> {
    sd_notify::watchdog_enabled()
}

/// Does nothing outside a service.
pub(crate) fn notify_service_manager(state: ServiceState) {
    let state = match state {
        ServiceState::Ready => NotifyState::Ready,
        ServiceState::Alive => NotifyState::Watchdog,
        ServiceState::Status(text) => NotifyState::Status(text),
        ServiceState::Stopping => NotifyState::Stopping,
    };
    if let Err(error) = sd_notify::notify(&[state]) {
        log::debug!("cannot notify the service manager: {error}");
    }
}
