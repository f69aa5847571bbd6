//! Runs slow CPU work on a background thread, with a wait that a stop request can cancel.

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, bounded};

/// Runs `work` on a detached thread, since shutdown cannot wait for a slow Jacobi symbol or GCD.
pub(crate) fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let (sender, answer) = bounded(1);
    thread::spawn(move || drop(sender.send(work())));
    answer
}

pub(crate) fn wait<T>(answer: &Receiver<T>, give_up: impl Fn() -> bool) -> Option<T> {
    loop {
        match answer.recv_timeout(Duration::from_millis(50)) {
            Ok(answer) => return Some(answer),
            Err(RecvTimeoutError::Timeout) if give_up() => return None,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => panic!("a background thread panicked"),
        }
    }
}
