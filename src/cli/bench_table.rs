//! `mersennary bench` with no exponent: times a standard set, and prints a table for a forum.

use std::env::consts::{ARCH, OS};

use anyhow::Result;
use serde_json::{Value, json};

use super::bench::{self, Timing};
use super::logging::printable;
use super::report::print_text;
use super::table::{known, table};
use crate::daemon::watchdog::{self, Watched};
use crate::device::DeviceInfo;
use crate::engine::check::squarings;
use crate::engine::select::{EngineKind, EngineSettings, Selector};
use crate::engine::{self, EngineFactory, Step, Want};
use crate::opencl;

/// Today's fronts: of double checks, of first tests, and of numbers with 100 million digits.
pub(super) const FRONTS: [u32; 3] = [85_000_007, 148_800_013, 332_192_831];

type Row = (u32, engine::Result<Timing>);

pub(super) fn run(
    settings: EngineSettings,
    step: Step,
    iterations: Option<u32>,
    json: bool,
) -> Result<()> {
    let select = || watchdog::opening(|| opencl::select(&settings.selection));
    let device = (settings.kind != EngineKind::Builtin).then(select).transpose()?;
    let device = device.as_ref().map(|device| device.info());
    let engines = Watched(Selector::new(settings));
    let time = |exponent| {
        // The engine takes the memory of a real test, so that only a size that can run is timed.
        let mut engine = engines.open(exponent, squarings::NEEDS, Want::BestFor(exponent))?;
        log::info!("M{exponent}: timing {}", engine.describe());
        bench::measure(engine.as_mut(), exponent, step, iterations)
    };
    let rows = FRONTS.map(|exponent| (exponent, time(exponent)));
    print_text(&match json {
        true => String::from_iter(rows.iter().map(|row| format!("{}\n", as_json(device, row)))),
        false => as_text(device, &rows, step),
    })?;
    // A size that is too large is no failure, as long as another was timed.
    let is_any_timed = rows.iter().any(|(_, timing)| timing.is_ok());
    let mut errors = rows.into_iter().filter_map(|(_, timing)| timing.err());
    let is_too_large = |error: &engine::Error| error.may_be_for_memory() || error.is_task_error();
    errors.find(|error| !is_any_timed || !is_too_large(error)).map_or(Ok(()), |e| Err(e.into()))
}

fn as_text(device: Option<&DeviceInfo>, rows: &[Row], step: Step) -> String {
    let mut text = format!("mersennary {} on {OS} {ARCH}\n", env!("MERSENNARY_VERSION"));
    if let Some(device) = device {
        let memory = device.memory.map(|bytes| format!(", {} MiB", bytes >> 20));
        let card = format!("{}{}", device.product_name(), memory.unwrap_or_default());
        let (platform, driver) =
            (known(device.platform.name.clone()), known(device.driver.clone()));
        text += &format!("Card:   {}\n", printable(&card));
        text += &format!("Driver: {}\n", printable(&format!("{platform} {driver}")));
    }
    let days = if step == Step::Plain { "DAYS A TEST" } else { "DAYS WITH --ll-once" };
    let headings = ["EXPONENT", "µs/IT", days, "ROUND-OFF", "PLAN"].map(String::from);
    let cells = |(exponent, timing): &Row| {
        let timed = timing.as_ref().ok();
        let plan = match timing {
            Ok(timing) => plan_of(timing, device).into(),
            Err(error) if error.may_be_for_memory() => format!("does not fit: {error}"),
            Err(error) => format!("not timed: {error}"),
        };
        [
            exponent.to_string(),
            known(timed.map(|timing| format!("{:.1}", timing.us_per_iteration))),
            known(timed.map(|timing| format!("{:.2}", days_a_test(*exponent, timing)))),
            known(timed.map(|timing| format!("{:.3}", timing.roundoff))),
            plan,
        ]
    };
    text + "\n" + &table([headings].into_iter().chain(rows.iter().map(cells)))
}

/// The fields of `bench P --json` and those of the table, or `error` in place of a timing.
fn as_json(device: Option<&DeviceInfo>, (exponent, timing): &Row) -> Value {
    let mut object = match timing {
        Ok(timing) => json!(timing),
        Err(error) => json!({"exponent": exponent, "error": error.to_string()}),
    };
    if let Ok(timing) = timing {
        object["days_per_test"] = json!(days_a_test(*exponent, timing));
        object["plan"] = json!(plan_of(timing, device));
    }
    object["version"] = json!(env!("MERSENNARY_VERSION"));
    object["device"] = json!(device.map(DeviceInfo::product_name));
    object["platform"] = json!(device.map(|device| &device.platform.name));
    object["driver"] = json!(device.map(|device| &device.driver));
    object
}

/// The engine's description without its device, which the table names once.
fn plan_of<'a>(timing: &'a Timing, device: Option<&DeviceInfo>) -> &'a str {
    let plan = device.and_then(|device| timing.engine.strip_suffix(&format!(" on {device}")));
    plan.unwrap_or(&timing.engine)
}

/// A test of 2^p - 1 takes p iterations.
fn days_a_test(exponent: u32, timing: &Timing) -> f64 {
    f64::from(exponent) * timing.us_per_iteration / 1e6 / 86_400.0
}
