//! Child processes, signals (Ctrl-C, SIGTERM, SIGHUP) and notifying systemd.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, dup2_stdout};
use sd_notify::NotifyState;

use crate::os::ServiceState;

/// A command that runs this same executable. Spawn it on the main thread: after
/// [`super::become_child`], Linux kills the child as soon as the thread that spawned it ends.
pub(crate) fn own_program() -> io::Result<Command> {
    let mut command = command(&super::kernel::own_path()?);
    command.arg0("mersennary");
    Ok(command)
}

/// Ensures that a child of [`own_program`] ends when this process does. On Unix this does nothing,
/// since the child arranges that itself: see [`super::become_child`].
pub(crate) fn bind_to_self(_: &Child) -> io::Result<()> {
    Ok(())
}

/// A command that runs `text`: as a program if it is a file's path, or else as a line for the
/// shell. It gets its own process group, so that [`tree_killer`] can kill it with its descendants.
pub(crate) fn user_command(text: &str) -> Command {
    // A file is run directly, as the shell would split its name at spaces, or search the PATH.
    let is_program = Path::new(text).is_file();
    let mut command = command(&Path::new(".").join(if is_program { text } else { "/bin/sh" }));
    if !is_program {
        command.args(["-c", text]);
    }
    command.process_group(0);
    command
}

/// A command for `program`, without the environment variables that systemd means for the daemon.
fn command(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_remove("NOTIFY_SOCKET").env_remove("WATCHDOG_USEC").env_remove("WATCHDOG_PID");
    command
}

/// Returns a function that kills `child`, a spawned [`user_command`], and every process that the
/// child starts from now on.
pub(crate) fn tree_killer(child: &Child) -> impl FnOnce() + use<> {
    let group = Pid::from_raw(child.id() as i32);
    move || _ = killpg(group, Signal::SIGKILL)
}

/// Gives a function that blocks until the child has ended. The child is not reaped, so its id is
/// not reused and another thread may still kill it.
pub(crate) fn exit_waiter(child: &Child) -> io::Result<impl FnOnce() + Send + use<>> {
    let (id, flags) = (child.id(), libc::WEXITED | libc::WNOWAIT);
    // SAFETY: the pointer is valid. (The nix crate's safe `waitid` is missing on macOS.)
    let wait =
        move || unsafe { libc::waitid(libc::P_PID, id, MaybeUninit::uninit().as_mut_ptr(), flags) };
    Ok(move || while Errno::result(wait()) == Err(Errno::EINTR) {})
}

/// Returns standard input, and the only handle to the original standard output. From now on, what
/// other code (such as a driver) prints to standard output goes to standard error.
pub(crate) fn take_streams() -> io::Result<(File, File)> {
    let input = io::stdin().as_fd().try_clone_to_owned()?;
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    dup2_stdout(io::stderr())?;
    Ok((input.into(), output.into()))
}

/// Calls `handler` on another thread for each SIGINT, SIGTERM and, except under `nohup`, SIGHUP.
/// Also ignores SIGXFSZ, so that a write past `ulimit -f` fails instead of killing the process.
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

/// Exits at once, skipping the exit handlers, which would shut a driver down while threads use it.
pub(crate) fn exit_now(status: i32) -> ! {
    // SAFETY: `_exit` may be called from any thread at any time.
    unsafe { libc::_exit(status) }
}

/// The timeout of systemd's watchdog: how long it waits for each [`ServiceState::Alive`]. `None` if
/// the watchdog is off.
pub(crate) fn service_timeout() -> Option<Duration> {
    sd_notify::watchdog_enabled()
}

/// Sends `state` to systemd. Does nothing if this process is not a systemd service.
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
