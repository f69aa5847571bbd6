//! Writes the status file on its own thread, so that a slow disk cannot block the daemon's loop,
//! which runs the watchdog.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Sender, bounded};

use super::queue_eta::{Forecast, QueueEstimator};
use super::snapshot::Snapshot;

/// The latest snapshot and the latest forecast for the queue, shared with the metrics server.
#[derive(Clone, Default)]
pub(crate) struct SharedSnapshot(Arc<Mutex<(Snapshot, Forecast)>>);

pub(crate) struct Publisher {
    shared: SharedSnapshot,
    wake: Sender<()>,
    writer: JoinHandle<()>,
}

impl SharedSnapshot {
    pub(crate) fn figures(&self) -> MutexGuard<'_, (Snapshot, Forecast)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Publisher {
    /// Starts the writer thread. If `with_queue` is true, the thread also updates the queue's
    /// [`Forecast`] in `shared` after each write.
    pub(crate) fn start(folder: &Path, shared: SharedSnapshot, with_queue: bool) -> Self {
        let (wake, wakeups) = bounded(1);
        let (folder, shown) = (folder.to_owned(), shared.clone());
        let writer = thread::spawn(move || {
            let mut estimator = QueueEstimator::new(&folder);
            for () in wakeups {
                let snapshot = shown.figures().0.clone();
                // A failed write is not logged: the workers report a bad disk themselves, and
                // `mersennary status` notices that the file is old.
                let _ = snapshot.store(&folder);
                if with_queue && estimator.refresh(None).is_ok() {
                    let forecast = estimator.forecast(&snapshot);
                    shown.figures().1 = forecast;
                }
            }
        });
        Self { shared, wake, writer }
    }

    pub(crate) fn publish(&self, snapshot: Snapshot) {
        self.shared.figures().0 = snapshot;
        let _ = self.wake.try_send(());
    }

    /// Waits for the last snapshot to be written.
    pub(crate) fn finish(self) {
        drop(self.wake);
        let _ = self.writer.join();
    }
}
