//! Graceful shutdown on Ctrl-C (SIGINT), SIGTERM or the daemon's request. The first signal saves
//! the test and stops; a second Ctrl-C exits at once, with status 130.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::daemon::ipc::FromDaemon;
use crate::os;
use crate::work::Stop;

/// Signals within this time of the first count as the same request, since the `timeout` command and
/// a closing terminal each send their signal twice.
const SAME_REQUEST_WITHIN: Duration = Duration::from_millis(50);
/// The exit status that a shell reports for a process that SIGINT ended.
const INTERRUPTED: i32 = 130;

static STOP: AtomicBool = AtomicBool::new(false);

/// Installs the signal handler, and returns the flag that the first signal sets. The signal also
/// unparks the calling thread. Call this before using OpenCL, whose drivers add handlers of their
/// own.
pub(super) fn install() -> anyhow::Result<&'static AtomicBool> {
    let (raise_flag, mut first) = (flag_raiser(), None);
    // The handler logs from another thread, since logging may block and so delay a second signal.
    os::on_stop_signal(move || {
        raise_flag();
        let first = first.get_or_insert_with(|| {
            thread::spawn(|| log::info!("stopping; a second signal exits at once"));
            thread::spawn(exit_at_deadline);
            Instant::now()
        });
        if first.elapsed() > SAME_REQUEST_WITHIN {
            os::exit_now(INTERRUPTED);
        }
    })?;
    Ok(&STOP)
}

/// Like [`install`], for the daemon's child. One Ctrl-C may reach a child both from the terminal
/// and through the daemon, so a second request does nothing. The daemon kills a child that is slow
/// to exit.
pub(super) fn install_in_child(from_daemon: FromDaemon) -> anyhow::Result<&'static AtomicBool> {
    os::on_stop_signal(flag_raiser())?;
    from_daemon.on_stop(flag_raiser());
    Ok(&STOP)
}

fn flag_raiser() -> impl Fn() + Send + 'static {
    let sleeper = thread::current();
    move || {
        STOP.store(true, Ordering::Relaxed);
        sleeper.unpark();
    }
}

/// Exits the process if a graceful shutdown times out, since a kernel build or a hung driver cannot
/// be interrupted. This is safe: every file is written so as to survive an exit at any moment.
fn exit_at_deadline() {
    thread::sleep(Stop::FOR_PROCESS);
    thread::spawn(|| log::warn!("exiting without waiting longer; the last checkpoint stands"));
    thread::sleep(Duration::from_millis(100));
    os::exit_now(0);
}
