//! What the user sees of a test: progress and ETA on standard error, results on standard output.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::logging::{BARS, write_past_bars};
use crate::daemon::ipc::{self, ChildMessage};
use crate::daemon::reporter::Reporter;
use crate::gimps::{TaskId, WorkType};
use crate::work::{Interim, Progress, Stage};
use crate::worker::events::WorkerEvent;
use crate::worktodo::PendingResult;

/// The time before the first progress line. The gap doubles after each line, up to
/// [`LONGEST_LOG_GAP`].
const FIRST_LOG_AFTER: Duration = Duration::from_secs(5);
const LONGEST_LOG_GAP: Duration = Duration::from_secs(300);

/// Prints a line, such as a result, on standard output. A closed pipe gives only a warning, since
/// results are also saved in the work folder.
pub(super) fn print_line(line: &str) {
    if ipc::is_attached() {
        ipc::send(&ChildMessage::Output(line.to_owned()));
    } else if let Err(error) = write_past_bars(io::stdout(), &format!("{line}\n")) {
        log::warn!("cannot write to standard output ({error}): {line}");
    }
}

/// Prints a command's whole output. Returns false if the program that reads it has closed the pipe.
pub(super) fn print_text(text: &str) -> io::Result<bool> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// A progress bar, hidden unless standard error is a terminal.
pub(super) struct Bar(ProgressBar);

impl Bar {
    pub(super) fn new(title: String) -> Self {
        let style = ProgressStyle::with_template("{prefix} {wide_bar} {msg}").expect("it is valid");
        Self(BARS.add(ProgressBar::no_length().with_style(style).with_prefix(title)))
    }

    pub(super) fn show(&self, done: u32, total: u32, message: String) {
        self.0.update(|bar| {
            bar.set_len(total.into());
            bar.set_pos(done.into());
        });
        self.0.set_message(message);
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
        BARS.remove(&self.0);
    }
}

#[derive(Default)]
pub(super) struct Console {
    running: Option<ProgressLog>,
    /// `--log-every`: the iterations between progress lines. `None` spaces the lines by time.
    log_every: Option<u32>,
    /// Forwards events to the daemon. `None` unless this process is the daemon's child.
    reporter: Option<Reporter>,
}

struct ProgressLog {
    bar: Bar,
    logged_at: Instant,
    log_gap: Duration,
    iteration: u32,
}

impl Console {
    pub(super) fn new(log_every: Option<u32>, reporter: Option<Reporter>) -> Self {
        Self { running: None, log_every, reporter }
    }

    pub(super) fn handle(&mut self, event: WorkerEvent) {
        match event {
            WorkerEvent::Progress(task_id, progress) => self.progress(task_id, progress),
            WorkerEvent::RunEnded => self.running = None,
            WorkerEvent::Interim(TaskId { exponent, .. }, Interim { iteration, res64 }) => {
                print_line(&format!(
                    r#"{{"exponent":{exponent},"iteration":{iteration},"res64":"{res64:016x}"}}"#
                ))
            }
            WorkerEvent::Result(result) => announce(result),
            _ => {}
        }
        if let Some(reporter) = &mut self.reporter {
            reporter.handle(event);
        }
    }

    fn progress(&mut self, task_id: TaskId, progress: &Progress) {
        let running = self.running.get_or_insert_with(|| {
            let (bar, iteration) = (Bar::new(task_id.to_string()), progress.iteration);
            ProgressLog { bar, logged_at: Instant::now(), log_gap: FIRST_LOG_AFTER, iteration }
        });
        if self.reporter.is_none() {
            running.bar.show(progress.iteration, progress.total, pace(progress));
        }
        let before = std::mem::replace(&mut running.iteration, progress.iteration);
        let is_due = match self.log_every.filter(|_| progress.stage.has_checkpoints()) {
            Some(step) => progress.iteration / step > before / step,
            None => running.logged_at.elapsed() >= running.log_gap,
        };
        if is_due {
            running.logged_at = Instant::now();
            running.log_gap = LONGEST_LOG_GAP.min(2 * running.log_gap);
            log::info!("{task_id}: {}", log_line(progress));
        }
    }
}

fn announce(result: &PendingResult) {
    let (task_id, factors) = (result.task_id(), result.new_factors());
    let mut number = format!("2^{} - 1", task_id.exponent);
    if !factors.is_empty() {
        let noun = if factors.len() == 1 { "factor" } else { "factors" };
        log::info!("{task_id}: {number} has the {noun} {}", factors.join(", "));
    }
    if !result.task().known_factors().is_empty() {
        number = format!("the cofactor of {number}");
    }
    if result.is_prime() {
        let finding = if task_id.work_type == WorkType::Prp { "A PROBABLE PRIME" } else { "PRIME" };
        let banner = format!("***  {} IS {finding}!  ***", number.to_uppercase());
        let rule = "*".repeat(banner.len());
        log::info!("{task_id}: finished\n{rule}\n{banner}\n{rule}");
    } else if matches!(task_id.work_type, WorkType::Prp | WorkType::Ll) {
        log::info!("{task_id}: finished, and {number} is composite");
    } else {
        log::info!("{task_id}: finished");
    }
    print_line(result.line());
}

/// Formats the percentage done, the speed and the time left.
fn pace(progress: &Progress) -> String {
    let share = share(progress.iteration, progress.total);
    let share = match progress.stage {
        Stage::Testing => share,
        Stage::BuildingProof => return format!("{share} of building the proof"),
        Stage::VerifyingProof => format!("{share} of verifying the proof"),
        Stage::Stage1 => format!("{share} of stage 1"),
        Stage::Stage2 => format!("{share} of stage 2"),
    };
    with_speed(share, progress.us_per_iteration, progress.seconds_left())
}

pub(super) fn with_speed(
    done: String,
    us_per_iteration: Option<f64>,
    seconds_left: Option<u64>,
) -> String {
    let Some((speed, left)) = us_per_iteration.zip(seconds_left) else { return done };
    format!("{done}, {speed:.1} µs/iteration, ETA {}", short_time(left))
}

/// Formats `done / total` as a percentage, rounded down so that unfinished work never shows 100%.
pub(super) fn share(done: u32, total: u32) -> String {
    let hundredths = u64::from(done) * 10_000 / u64::from(total.max(1));
    format!("{}.{:02}%", hundredths / 100, hundredths % 100)
}

/// Formats a duration in its two largest units, as in "5h 15m", since smaller ones would flicker.
pub(super) fn short_time(seconds: u64) -> String {
    let time = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    time.split(' ').take(2).collect::<Vec<_>>().join(" ")
}

fn log_line(progress: &Progress) -> String {
    let mut line = format!("{}/{}, {}", progress.iteration, progress.total, pace(progress));
    if let Some(Interim { iteration, res64 }) = progress.checked {
        line += &format!(", checked to {iteration} with res64 {res64:016x}");
    }
    if progress.roundoff > 0.0 {
        line += &format!(", round-off {:.3}", progress.roundoff);
    }
    if progress.errors.total() > 0 {
        line += &format!(", errors undone: {}", progress.errors.total());
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gimps::ErrorCounts;

    #[test]
    fn a_progress_line_gives_speed_time_left_and_health() {
        let progress = Progress {
            stage: Stage::Testing,
            iteration: 1_000_000,
            total: 136_279_841,
            full_total: 136_279_841,
            us_per_iteration: Some(140.04),
            checked: Some(Interim { iteration: 900_000, res64: 0xabc }),
            roundoff: 0.25,
            proof_power: Some(10),
            errors: ErrorCounts { gerbicz: 1, ..ErrorCounts::default() },
        };
        assert_eq!(
            log_line(&progress),
            "1000000/136279841, 0.73%, 140.0 µs/iteration, ETA 5h 15m, checked to 900000 with \
             res64 0000000000000abc, round-off 0.250, errors undone: 1"
        );
        let nearly_done = Progress { iteration: 136_279_840, ..progress };
        assert_eq!(pace(&nearly_done), "99.99%, 140.0 µs/iteration, ETA 1s");
    }
}
