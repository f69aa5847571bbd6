//! Corrects the task of a worker that has no process. The status file holds that worker's last
//! report, which may be ahead of what was saved, or overtaken by a later command.

use std::path::Path;

use crate::status::position::Position;
use crate::status::snapshot::{Row, Running, unix_time};
use crate::store::TaskFolder;

/// Shows each such task as its checkpoints have it, or not at all if it has none or is finished.
pub(super) fn correct(rows: &mut [Row], folder: &Path) {
    let task_folders = TaskFolder::all(folder).unwrap_or_default();
    for row in rows.iter_mut().filter(|row| row.pid.is_none()) {
        let Some(last) = row.task.take() else { continue };
        let found = task_folders.iter().find(|it| it.task_id.to_string() == last.work);
        let unfinished = found.filter(|it| !it.is_reported().unwrap_or(false));
        let saved = unfinished.and_then(|it| Some((it.task_id, it.saved(None).ok()??)));
        row.gauges.checkpointed = saved.map(|(_, saved)| unix_time(saved.written));
        row.task = saved.map(|(task_id, saved)| {
            let Position { stage, iteration, total } =
                Position::of_saved(task_id, &saved, last.total);
            Running { stage, iteration, total, us_per_iteration: None, eta_seconds: None, ..last }
        });
    }
}
