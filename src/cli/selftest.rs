//! `mersennary selftest`: checks a device against the built-in engine, then runs a stress test.
//! With `--duration` it is a [`burn_in`] instead.

use std::time::{Duration, Instant};

use anyhow::ensure;

use super::burn_in::{self, Load};
use super::exit::CheckFailed;
use super::options::EngineOptions;
use super::parse;
use crate::daemon::watchdog::Watched;
use crate::engine::check::{cross_check, known_answer};
use crate::engine::select::Selector;
use crate::engine::{self, Comparison, Engine, EngineFactory, MAX_ROUNDOFF, Register, Step};
use crate::residue::Residue;

/// Exponents of Mersenne primes, from small ones up to the size of today's tests, and 184321. That
/// exponent leaves 1 when divided by its transform length, which exposes a bug in NVIDIA's driver:
/// see `wraps` in `cl/carry_words.cl`.
const DEFAULT_EXPONENTS: [u32; 5] = [86_243, 184_321, 1_257_787, 13_466_917, 136_279_841];

#[derive(clap::Args)]
pub(super) struct Args {
    /// The exponents to check [default: five, up to 136279841; with --duration, 148800013]
    #[arg(value_name = "P", value_parser = parse::prime)]
    exponents: Vec<u32>,
    /// How long to keep the device under load for each exponent
    #[arg(long, value_name = "TIME", default_value = "2s", value_parser = parse::duration)]
    load_time: Duration,
    /// Run a burn-in for this long, such as 1h: checked squarings under full load, and a pattern
    /// test of the memory
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    pub(super) duration: Option<Duration>,
    /// With --duration, the most memory for the pattern test [default: most of what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    test_memory: Option<u64>,
    /// With --duration, print the verdict as a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineOptions,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    if let Some(duration) = args.duration {
        ensure!(!duration.is_zero(), "--duration must be more than 0");
        ensure!(args.exponents.len() <= 1, "--duration takes one exponent at most");
        let (exponent, most_memory) = (args.exponents.first().copied(), args.test_memory);
        let (watchdog, settings) = (args.engine.device.watchdog, args.engine.device_settings());
        return burn_in::run(
            Load { settings, exponent, duration, most_memory },
            watchdog,
            args.json,
        );
    }
    if args.json || args.test_memory.is_some() {
        log::warn!("--json and --test-memory have no effect without --duration");
    }
    let engines = Watched(Selector::new(args.engine.device_settings()));
    let exponents =
        if args.exponents.is_empty() { &DEFAULT_EXPONENTS } else { &args.exponents[..] };
    for &exponent in exponents {
        let fault = match find_fault(&engines, exponent, args.load_time) {
            Err(error @ engine::Error::WrongAnswer(_)) => Some(error.to_string()),
            outcome => outcome?,
        };
        if let Some(fault) = fault {
            return Err(CheckFailed(format!("M{exponent} failed: {fault}")).into());
        }
    }
    Ok(())
}

fn find_fault(
    engines: &dyn EngineFactory,
    exponent: u32,
    load_time: Duration,
) -> engine::Result<Option<String>> {
    let mut engine = engines.open(exponent, cross_check::NEEDS, engine::Want::BestFor(0))?;
    let name = engine.describe();
    if known_answer::failures() > 0 {
        return Ok(Some(format!("a plan gave a wrong answer before {name} took its place")));
    }
    let Some(first) = cross_check::agrees(engine.as_mut(), exponent)? else {
        return Ok(Some(format!("{name} disagrees with the built-in engine")));
    };
    if !repeats_itself(engine.as_mut(), exponent, load_time)? {
        return Ok(Some(format!("{name} gave two answers to one problem")));
    }
    let second = engine.settle()?;
    let roundoff = first.roundoff.max(second.roundoff);
    if first.faulted || second.faulted || roundoff > MAX_ROUNDOFF {
        return Ok(Some(format!("{name} reported a fault, with round-off {roundoff:.3}")));
    }
    log::info!("M{exponent} passed, with round-off {roundoff:.3}: {name}");
    Ok(None)
}

/// The stress test: squares two copies of one number for `time`, and returns whether they still
/// agree. Unstable hardware tends to make errors under such a steady load.
fn repeats_itself(engine: &mut dyn Engine, exponent: u32, time: Duration) -> engine::Result<bool> {
    let (x, y) = (Register(0), Register(1));
    engine.load(x, &Residue::random(exponent, 2))?;
    engine.copy(y, x)?;
    let start = Instant::now();
    while start.elapsed() < time {
        engine.square(x, &[Step::Plain; 8])?;
        engine.square(y, &[Step::Plain; 8])?;
    }
    Ok(engine.compare(x, y)? == Comparison::Equal)
}
