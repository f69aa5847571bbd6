//! What a burn-in has found so far, and the verdict and advice that follow from it.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use crate::cli::logging::printable;
use crate::cli::report::short_time;
use crate::cli::table::counted;
use crate::device::sensors::Readings;
use crate::engine::check::squarings::Round;

/// Most cards lower their clocks at about this temperature.
const HOT_CELSIUS: f64 = 85.0;
/// A card takes about this long to reach its working temperature.
const WARMING_TIME: Duration = Duration::from_secs(600);
/// Only the first errors of each kind are logged, since a broken card makes thousands a second.
const MOST_LOGGED: u64 = 10;

#[derive(Default)]
pub(super) struct Findings {
    pub(super) exponent: Option<u32>,
    pub(super) engine: Option<String>,
    pub(super) elapsed: Duration,
    pub(super) is_complete: bool,
    /// How the driver failed or hung, if it did.
    pub(super) failure: Option<String>,
    /// How many plans failed the known-answer test while the engine opened.
    pub(super) wrong_answers: u32,
    pub(super) memory_bytes: u64,
    rounds: u64,
    wrong_rounds: u64,
    squarings: u64,
    squaring_time: Duration,
    /// The largest round-off in a round that was right.
    roundoff: f32,
    memory_passes: u32,
    wrong_words: u64,
    wrong_memory_checks: u64,
    celsius: Option<f64>,
    highest_celsius: Option<f64>,
    highest_watts: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Passed,
    /// A signal ended the burn-in before any error.
    Stopped,
    WrongResults,
    DeviceFailed,
}

impl Findings {
    pub(super) fn add_round(&mut self, round: &Round, time: Duration) {
        self.rounds += 1;
        self.squarings += round.squarings;
        self.squaring_time += time;
        if round.is_right {
            self.roundoff = self.roundoff.max(round.roundoff);
        } else {
            self.wrong_rounds += 1;
            self.log_error(self.wrong_rounds, "a round of squarings failed its check");
        }
    }

    pub(super) fn add_memory_check(&mut self, wrong_words: u32, passes: u32) {
        self.memory_passes = passes;
        if wrong_words > 0 {
            self.wrong_words += u64::from(wrong_words);
            self.wrong_memory_checks += 1;
            let words = counted(wrong_words as usize, "wrong word");
            self.log_error(self.wrong_memory_checks, &format!("the memory had {words}"));
        }
    }

    pub(super) fn add_readings(&mut self, readings: &Readings) {
        let higher = |a: Option<f64>, b: Option<f64>| a.into_iter().chain(b).reduce(f64::max);
        self.celsius = readings.temperature_celsius;
        self.highest_celsius = higher(self.highest_celsius, self.celsius);
        self.highest_watts = higher(self.highest_watts, readings.power_watts);
    }

    pub(super) fn errors(&self) -> u64 {
        u64::from(self.wrong_answers) + self.wrong_rounds + self.wrong_words
    }

    pub(super) fn verdict(&self) -> Verdict {
        match self {
            _ if self.errors() > 0 => Verdict::WrongResults,
            Self { failure: Some(_), .. } => Verdict::DeviceFailed,
            Self { is_complete: true, .. } => Verdict::Passed,
            _ => Verdict::Stopped,
        }
    }

    /// One line for the log and the progress bar.
    pub(super) fn progress(&self, duration: Duration) -> String {
        let parts = [
            Some(format!("{} of {}", self.time(), short_time(duration.as_secs()))),
            self.us_per_iteration().map(|us| format!("{us:.1} µs/iteration")),
            Some(counted(self.errors() as usize, "error")),
            self.celsius.map(|celsius| format!("{celsius:.0} °C")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }

    pub(super) fn as_text(&self) -> String {
        let Self { rounds, wrong_rounds, squarings, roundoff, wrong_words, .. } = self;
        let speed = self.us_per_iteration().map(|us| {
            format!(
                "{squarings} at {us:.1} µs, round-off {roundoff:.3}; {wrong_rounds} of {rounds} \
                 checks failed"
            )
        });
        let memory = match (self.memory_bytes >> 20, self.memory_passes) {
            (0, _) => "not tested".into(),
            (size, passes) => format!("{size} MiB; passes: {passes}, wrong words: {wrong_words}"),
        };
        let engine = self.exponent.zip(self.engine.as_ref());
        let rows = [
            ("Tested", engine.map(|(exponent, engine)| format!("M{exponent}: {engine}"))),
            ("Squarings", speed),
            ("Memory", Some(memory)),
            ("Temperature", self.highest_celsius.map(|most| format!("up to {most:.0} °C"))),
            ("Power", self.highest_watts.map(|most| format!("up to {most:.0} W"))),
        ];
        let row = |(label, text): (&str, Option<String>)| {
            Some(format!("{label:<13}{}\n", printable(&text?)))
        };
        let heading = match self.verdict() {
            Verdict::Passed => "PASSED",
            Verdict::Stopped => "STOPPED",
            Verdict::WrongResults | Verdict::DeviceFailed => "FAILED",
        };
        let figures = String::from_iter(rows.into_iter().filter_map(row));
        format!("{figures}\n{heading} after {}. {}\n", self.time(), self.advice().join("\n"))
    }

    pub(super) fn as_json(&self) -> Value {
        json!({
            "verdict": self.verdict(),
            "advice": self.advice().join(" "),
            "is_complete": self.is_complete,
            "failure": self.failure,
            "seconds": self.elapsed.as_secs_f64(),
            "exponent": self.exponent,
            "engine": self.engine,
            "squarings": self.squarings,
            "us_per_iteration": self.us_per_iteration(),
            "roundoff": self.roundoff,
            "checks": self.rounds,
            "failed_checks": self.wrong_rounds,
            "wrong_known_answers": self.wrong_answers,
            "memory_bytes": self.memory_bytes,
            "memory_passes": self.memory_passes,
            "wrong_words": self.wrong_words,
            "highest_temperature_celsius": self.highest_celsius,
            "highest_power_watts": self.highest_watts,
        })
    }

    /// What the findings mean and what to do about them, a few sentences for each finding.
    fn advice(&self) -> Vec<String> {
        let mut advice = Vec::new();
        if self.wrong_words > 0 {
            advice.push(
                "The device's memory loses data. Undo any memory overclock, or lower the memory \
                 clock, and test again. If it still fails, the memory is faulty: give the device \
                 no work.",
            );
        } else if self.wrong_rounds > 0 || self.wrong_answers > 0 && self.engine.is_none() {
            advice.push(
                "The device computes wrongly. Undo any overclock or undervolt, check its cooling \
                 and power supply, and test again. If it still fails, try another driver, and \
                 report it with the output of `mersennary diagnose`.",
            );
        } else if self.wrong_answers > 0 {
            advice.push(
                "A plan that the log names gave a wrong answer to a known problem, and another was \
                 tested in its place. Test again. If the same plan fails, the driver is the likely \
                 cause, and work will pass over that plan too: report it with the output of \
                 `mersennary diagnose`. If not, the device is unstable: undo any overclock.",
            );
        }
        match self.verdict() {
            Verdict::Passed if self.elapsed < WARMING_TIME => advice.push(
                "The device made no error. Some errors come only with heat: try --duration 1h.",
            ),
            Verdict::Passed => advice.push("The device made no error, and is fit for work."),
            Verdict::Stopped if self.rounds == 0 => advice.push("Nothing was checked yet."),
            Verdict::Stopped => advice.push("The device made no error so far."),
            _ => {}
        }
        if self.exponent.is_some() && self.memory_bytes == 0 {
            advice.push("No memory was tested: that needs a device with 1 MiB or more to spare.");
        }
        let mut advice = Vec::from_iter(advice.into_iter().map(String::from));
        advice.extend(self.failure.as_ref().map(|cause| {
            format!(
                "The device stopped working: {cause}. Undo any overclock, check its cooling and \
                 power supply, and look for the driver's messages in the system's log."
            )
        }));
        advice.extend(self.highest_celsius.filter(|&most| most >= HOT_CELSIUS).map(|most| {
            format!("It reached {most:.0} °C: improve its cooling, or use `run --max-temperature`.")
        }));
        advice
    }

    fn log_error(&self, number: u64, what: &str) {
        if number <= MOST_LOGGED {
            let heat = self.celsius.map(|celsius| format!(", at {celsius:.0} °C"));
            log::warn!("burn-in: {what} after {}{}", self.time(), heat.unwrap_or_default());
        }
    }

    fn time(&self) -> String {
        short_time(self.elapsed.as_secs())
    }

    fn us_per_iteration(&self) -> Option<f64> {
        (self.squarings > 0).then(|| 1e6 * self.squaring_time.as_secs_f64() / self.squarings as f64)
    }
}
