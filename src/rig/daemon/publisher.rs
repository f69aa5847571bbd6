//! Writes the daemon's snapshots, on a thread of its own, so that no disk holds up the watchdog.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Sender, bounded};

use crate::rig::backlog::{Backlog, Forecast};
use crate::rig::snapshot::Snapshot;

/// The latest figures.
#[derive(Clone, Default)]
pub(super) struct Board(Arc<Mutex<(Snapshot, Forecast)>>);

pub(super) struct Publisher {
    board: Board,
    bell: Sender<()>,
    writer: JoinHandle<()>,
}

impl Board {
    pub(super) fn figures(&self) -> MutexGuard<'_, (Snapshot, Forecast)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Publisher {
    /// `with_queue` keeps the board's forecast current too.
    pub(super) fn start(folder: &Path, board: Board, with_queue: bool) -> Self {
        let (bell, rings) = bounded(1);
        let (folder, shown) = (folder.to_owned(), board.clone());
        let writer = thread::spawn(move || {
            let mut backlog = Backlog::new(&folder);
            for () in rings {
                let snapshot = shown.figures().0.clone();
                // Workers report the disk's troubles, and `status` sees that the file is old.
                let _ = snapshot.store(&folder);
                if with_queue && backlog.refresh().is_ok() {
                    let forecast = backlog.forecast(&snapshot.workers, snapshot.ll_once);
                    shown.figures().1 = forecast;
                }
            }
        });
        Self { board, bell, writer }
    }

    pub(super) fn publish(&self, snapshot: Snapshot) {
        self.board.figures().0 = snapshot;
        let _ = self.bell.try_send(());
    }

    /// Waits for the last snapshot to be written.
    pub(super) fn finish(self) {
        drop(self.bell);
        let _ = self.writer.join();
    }
}
