//! Exits the process if the driver hangs past the `--watchdog` timeout, in commands other than
//! `run`. A call into a driver cannot be interrupted, and exiting is safe: every file is written so
//! as to survive an exit at any moment.

use std::time::Duration;

use super::exit::Status;
use crate::daemon::watchdog;
use crate::os;

pub(super) fn start(limit: Duration) {
    watchdog::monitor(move |silence, is_opening| {
        let limit = watchdog::allowed_silence(limit, is_opening);
        if silence >= limit {
            log::error!(
                "the device hung: its driver has not answered for {}. A test resumes from its last \
                 checkpoint when the command is run again",
                humantime::format_duration(limit)
            );
            os::exit_now(Status::NoUsableDevice as i32);
        }
    });
}
