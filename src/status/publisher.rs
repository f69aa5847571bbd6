//! Writes the status file, on a thread of its own, so that no disk holds up the watchdog.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Sender, bounded};

use super::queue_eta::{Forecast, QueueEstimator};
use super::snapshot::Snapshot;

/// The latest status and estimate of the queue's time, which the metrics server reads.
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
    /// `with_queue` keeps the shared forecast current too.
    pub(crate) fn start(folder: &Path, shared: SharedSnapshot, with_queue: bool) -> Self {
        let (wake, wakeups) = bounded(1);
        let (folder, shown) = (folder.to_owned(), shared.clone());
        let writer = thread::spawn(move || {
            let mut estimator = QueueEstimator::new(&folder);
            for () in wakeups {
                let snapshot = shown.figures().0.clone();
                // Not logged: workers report a bad disk, and `status` sees that the file is old.
                let _ = snapshot.store(&folder);
                if with_queue && estimator.refresh().is_ok() {
                    let forecast = estimator.forecast(&snapshot.workers, snapshot.ll_once);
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
