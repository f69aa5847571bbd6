//! Writes files on a background thread, so that slow disk I/O never stalls the engine.

use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::DiskTrouble;

type Request<T> = Box<dyn FnOnce(&mut T) + Send>;

/// A handle to a thread that owns a `T`, and runs requests on the `T` in order. `send` blocks while
/// the queue of requests is full.
pub(crate) struct DiskThread<T>(Sender<Request<T>>);

impl<T: Send + 'static> DiskThread<T> {
    /// Starts the thread, with a queue of `depth` requests. The thread calls `retry` whenever no
    /// request has come for `pause`.
    pub(crate) fn start(mut value: T, depth: usize, pause: Duration, retry: fn(&mut T)) -> Self {
        let (sender, requests) = bounded::<Request<T>>(depth);
        thread::spawn(move || {
            loop {
                match requests.recv_timeout(pause) {
                    Ok(request) => DiskTrouble::if_slow(|| request(&mut value)),
                    Err(RecvTimeoutError::Timeout) => DiskTrouble::if_slow(|| retry(&mut value)),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        });
        Self(sender)
    }

    pub(crate) fn send<R: Send + 'static>(
        &self,
        request: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> Receiver<R> {
        let (done, answer) = bounded(1);
        let sent = self.0.send(Box::new(move |value| drop(done.send(request(value)))));
        assert!(sent.is_ok() || thread::panicking(), "a background thread panicked");
        answer
    }

    pub(crate) fn is_behind(&self) -> bool {
        !self.0.is_empty()
    }
}
