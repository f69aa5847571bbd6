//! The files from which AutoPrimeNet takes a worker's progress and speed, and detects a stall.
//!
//! | Its mode | A stall is no change to | Progress and speed |
//! |---|---|---|
//! | `--prpll` | `gpuowl-N.log` | Our checkpoints |
//! | `--gpuowl` | `gpuowl.log` | That log's newest lines; for other exponents a [`progress_stub`] |
//! | `--prmers` | `prmers.log` | A [`progress_stub`] |

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::autoprimenet::AutoPrimeNet;
use super::files::WorkFileId;
use crate::gimps::{TaskId, WorkType};
use crate::store::{access, durable, progress_stub};
use crate::work::Stage;

/// The first line of a log that we create. AutoPrimeNet quotes the log in its e-mail about a stall.
const FIRST_LINE: &str = "This file is for AutoPrimeNet. mersennary's own log is mersennary.log.\n";
/// A GpuOwl savefile counts P-1's stage 2 in this many parts.
const STAGE2_PARTS: u64 = 2880;

/// How far a task has come, in a stage that has checkpoints.
#[derive(Clone, Copy)]
pub(crate) struct Position {
    pub(crate) task_id: TaskId,
    pub(crate) stage: Stage,
    pub(crate) iteration: u32,
    pub(crate) total: u32,
    /// In stage 2 this is still the speed of stage 1, since AutoPrimeNet takes it for the time of a
    /// squaring, and estimates every queued test from it.
    pub(crate) us_per_iteration: Option<f64>,
}

/// A failed write is only logged: it costs an estimate, and the next write replaces it.
pub(crate) struct ProgressFiles {
    folder: PathBuf,
    own: WorkFileId,
    mode: Option<AutoPrimeNet>,
}

impl ProgressFiles {
    pub(crate) fn new(folder: &Path, worker: u32) -> Self {
        Self { folder: folder.to_owned(), own: WorkFileId::Worker(worker), mode: None }
    }

    /// Finds AutoPrimeNet's mode, and creates that mode's log if it is missing. AutoPrimeNet raises
    /// no alarm about a log that does not exist.
    pub(crate) fn create_log(&mut self) {
        // The last mode is kept, since `prime.ini` is empty for a moment whenever it is rewritten.
        self.mode = AutoPrimeNet::find(&self.folder).ok().flatten().or(self.mode);
        if self.mode.is_some() && matches!(durable::exists(&self.log()), Ok(false)) {
            log_failure(self.append(FIRST_LINE));
        }
    }

    /// Sets the log's modification time to now, which tells AutoPrimeNet that the work goes on.
    pub(crate) fn touch_log(&mut self) {
        let log = File::options().append(true).open(self.log());
        let _ = log.and_then(|log| log.set_modified(SystemTime::now()));
    }

    pub(crate) fn write(&mut self, position: Position) {
        self.create_log();
        let Position { task_id: TaskId { exponent, work_type }, stage, iteration, .. } = position;
        log_failure(match (self.mode, position.us_per_iteration) {
            _ if work_type == WorkType::Cert => Ok(()),
            (Some(AutoPrimeNet::GpuOwl), _) => {
                progress_stub::write_gpuowl(&self.folder, exponent, &gpuowl_header(position))
                    .and_then(|()| self.append(&gpuowl_lines(position, SystemTime::now())))
            }
            // P-1 is left out: AutoPrimeNet looks for its progress behind PrMers's registers, which
            // are hundreds of megabytes.
            (Some(AutoPrimeNet::PrMers), Some(us)) if stage == Stage::Testing && iteration > 0 => {
                let seconds = us * f64::from(iteration) / 1e6;
                progress_stub::write_prmers(&self.folder, exponent, iteration, seconds)
            }
            _ => Ok(()),
        });
    }

    /// With no mode known, this is PRPLL's log, which an AutoPrimeNet that we cannot see may watch.
    fn log(&self) -> PathBuf {
        self.folder.join(match self.mode {
            Some(AutoPrimeNet::Prpll { .. }) | None => self.own.log(),
            Some(AutoPrimeNet::GpuOwl) => WorkFileId::Shared.log(),
            Some(AutoPrimeNet::PrMers) => "prmers.log".into(),
        })
    }

    fn append(&self, lines: &str) -> io::Result<()> {
        access::open(&self.log(), File::options().append(true))?.write_all(lines.as_bytes())
    }
}

fn log_failure(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        log::debug!("cannot write the progress for AutoPrimeNet: {error}");
    }
}

/// The header of a GpuOwl 6 savefile, with 0 in each field that AutoPrimeNet does not use.
fn gpuowl_header(Position { task_id, stage, iteration: k, total, .. }: Position) -> String {
    let p = task_id.exponent;
    match (stage, task_id.work_type) {
        (Stage::Stage1, _) => format!("OWL P1 1 {p} 0 {k} {total}"),
        (Stage::Stage2, _) => {
            let done = u64::from(k) * STAGE2_PARTS / u64::from(total.max(1));
            format!("OWL P2 1 {p} 0 0 0 {STAGE2_PARTS} {done}")
        }
        (_, WorkType::Ll) => format!("OWL LL 1 E={p} k={k} CRC=0"),
        _ => format!("OWL PRP 9 {p} {k} 0 {:016}", 0),
    }
}

/// Lines for `gpuowl.log`. AutoPrimeNet wants four digits in an iteration, and a whole speed.
fn gpuowl_lines(position: Position, time: SystemTime) -> String {
    let Position { task_id, stage, iteration: k, total, us_per_iteration } = position;
    let (p, time) = (task_id.exponent, humantime::format_rfc3339_seconds(time));
    let with_speed = |tag: &str, k: u32| {
        let line = |us: f64| format!("{time} {p} {tag} {k:04} {:.0} us/it\n", us.max(1.0));
        us_per_iteration.map(line).unwrap_or_default()
    };
    match (stage, task_id.work_type) {
        (Stage::Stage1, _) => with_speed("P1", k),
        // AutoPrimeNet checks the exponent only in the part after the colon. Without that part, it
        // would give this progress to every queued line.
        (Stage::Stage2, _) => {
            with_speed("OK", 0) + &format!("{time} {p} P2 {k}/{total}: {p} OK {k:04}\n")
        }
        (_, WorkType::Ll) => with_speed("LL", k),
        _ => with_speed("OK", k),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `tests/journeys/worktodo/real_autoprimenet.rs` shows that AutoPrimeNet reads these forms.
    #[test]
    fn each_stage_has_gpuowls_header_and_lines() {
        let text = |work_type, stage| {
            let (task_id, us_per_iteration) =
                (TaskId { exponent: 136279841, work_type }, Some(140.4));
            let position =
                Position { task_id, stage, iteration: 500, total: 2000, us_per_iteration };
            let lines = gpuowl_lines(position, SystemTime::UNIX_EPOCH);
            let lines = lines.replace("1970-01-01T00:00:00Z ", "");
            format!("{}\n{lines}", gpuowl_header(position)).replace("136279841", "p")
        };
        let prp = "OWL PRP 9 p 500 0 0000000000000000\np OK 0500 140 us/it\n";
        assert_eq!(text(WorkType::Prp, Stage::Testing), prp);
        let ll = "OWL LL 1 E=p k=500 CRC=0\np LL 0500 140 us/it\n";
        assert_eq!(text(WorkType::Ll, Stage::Testing), ll);
        let stage1 = "OWL P1 1 p 0 500 2000\np P1 0500 140 us/it\n";
        assert_eq!(text(WorkType::Pm1, Stage::Stage1), stage1);
        let stage2 = "OWL P2 1 p 0 0 0 2880 720\np OK 0000 140 us/it\np P2 500/2000: p OK 0500\n";
        assert_eq!(text(WorkType::Pm1, Stage::Stage2), stage2);
    }
}
