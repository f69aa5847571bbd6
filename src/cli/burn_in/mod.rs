//! `mersennary selftest --duration`: a burn-in. This file watches the load, shows its progress and
//! the card's temperature, and ends with the verdict.

mod findings;
mod load;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};

use self::findings::{Findings, Verdict};
pub(super) use self::load::Load;
use self::load::News;
use super::exit::Status;
use super::report::{Bar, print_text};
use super::signals;
use crate::daemon::watchdog;
use crate::device::Card;
use crate::device::sensors::Sensors;
use crate::engine::check::known_answer;
use crate::os::{self, AwakeInstant};
use crate::work::Stop;
use crate::{engine, opencl};

const TICK: Duration = Duration::from_millis(100);
/// How long a stop request waits for the last check. The verdict must be out before the process's
/// own deadline.
const WAIT_AFTER_STOP: Duration = Stop::FOR_PROCESS.saturating_sub(Duration::from_secs(1));
const READ_SENSORS_EVERY: Duration = Duration::from_secs(1);
/// The time before the first progress line. The gap doubles after each, up to [`LONGEST_LOG_GAP`].
const FIRST_LOG_AFTER: Duration = Duration::from_secs(5);
const LONGEST_LOG_GAP: Duration = Duration::from_secs(60);

/// Returns only with an error that leaves no verdict, such as a missing device.
pub(super) fn run(load: Load, watchdog_limit: Duration, json: bool) -> Result<()> {
    let (stop, duration) = (signals::install()?, load.duration);
    let (sender, news) = crossbeam_channel::unbounded();
    let (for_load, for_watchdog) = (sender.clone(), sender.clone());
    watchdog::monitor(move |silence, is_opening| {
        if silence >= watchdog::allowed_silence(watchdog_limit, is_opening) {
            let _ = for_watchdog.send(News::Hung(silence));
        }
    });
    let loader = thread::spawn(move || {
        let _ = for_load.send(News::Ended(load.run(&for_load, || stop.load(Relaxed))));
    });
    let findings = watch(duration, &loader, &news, &sender, stop)?;
    print_text(&if json { format!("{}\n", findings.as_json()) } else { findings.as_text() })?;
    let status = match findings.verdict() {
        Verdict::Passed | Verdict::Stopped => 0,
        Verdict::WrongResults => Status::CheckFailed as i32,
        Verdict::DeviceFailed => Status::NoUsableDevice as i32,
    };
    // Skips the exit handlers, since the load's thread may still be in the driver.
    os::exit_now(status)
}

/// Gathers the news until the load ends, hangs, or is too slow to answer a stop request.
fn watch(
    duration: Duration,
    loader: &JoinHandle<()>,
    news: &Receiver<News>,
    sender: &Sender<News>,
    stop: &AtomicBool,
) -> Result<Findings> {
    let (mut findings, bar) = (Findings::default(), Bar::new("burn-in".into()));
    let (mut start, mut stop_seen) = (None, None);
    let (mut next_log, mut log_gap) = (FIRST_LOG_AFTER, FIRST_LOG_AFTER);
    loop {
        let item = news.recv_timeout(TICK).ok();
        findings.elapsed = start.map_or(Duration::ZERO, AwakeInstant::elapsed);
        findings.wrong_answers = known_answer::failures();
        match item {
            Some(News::Began { card, exponent, engine, memory_bytes }) => {
                let mebibytes = memory_bytes >> 20;
                log::info!("burn-in of M{exponent} and {mebibytes} MiB of patterns: {engine}");
                card.inspect(|card| send_readings(card.clone(), sender.clone()));
                (findings.exponent, findings.engine) = (Some(exponent), Some(engine));
                (findings.memory_bytes, start) = (memory_bytes, Some(AwakeInstant::now()));
            }
            Some(News::Squared(round, time)) => findings.add_round(&round, time),
            Some(News::CheckedMemory { wrong_words, passes }) => {
                findings.add_memory_check(wrong_words, passes);
            }
            Some(News::Read(readings)) => findings.add_readings(&readings),
            Some(News::Hung(silence)) => {
                let silence = humantime::format_duration(silence);
                findings.failure = Some(format!("its driver has not answered for {silence}"));
                return Ok(findings);
            }
            Some(News::Ended(outcome)) => {
                match outcome {
                    Ok(is_complete) => findings.is_complete = is_complete,
                    // A call may also fail before the load for a lack of memory, which is no fault.
                    Err(error @ engine::Error::OpenCl(opencl::Error::Call { .. }))
                        if start.is_some() || !error.may_be_for_memory() =>
                    {
                        findings.failure = Some(error.to_string());
                    }
                    Err(error) if findings.errors() > 0 => log::warn!("{error}"),
                    Err(error) => return Err(error.into()),
                }
                return Ok(findings);
            }
            None => assert!(!loader.is_finished() || !news.is_empty(), "the load has panicked"),
        }
        if stop.load(Relaxed)
            && stop_seen.get_or_insert_with(Instant::now).elapsed() > WAIT_AFTER_STOP
        {
            return Ok(findings);
        }
        let seconds = |time: Duration| time.as_secs().try_into().unwrap_or(u32::MAX);
        bar.show(seconds(findings.elapsed), seconds(duration), findings.progress(duration));
        if findings.elapsed >= next_log {
            log_gap = LONGEST_LOG_GAP.min(2 * log_gap);
            next_log += log_gap;
            log::info!("burn-in: {}", findings.progress(duration));
        }
    }
}

/// Reads the card's sensors on a thread, since they may hang along with the driver.
fn send_readings(card: Card, sender: Sender<News>) {
    thread::spawn(move || {
        let Some(mut sensors) = Sensors::of(&card) else { return };
        while sender.send(News::Read(sensors.read())).is_ok() {
            thread::sleep(READ_SENSORS_EVERY);
        }
    });
}
