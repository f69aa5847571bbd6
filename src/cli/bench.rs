//! `mersennary bench`: a benchmark of the time per iteration, and of each kernel.

use std::time::Duration;

use serde::Serialize;

use super::bench_table::{self, FRONTS};
use super::options::EngineOptions;
use super::parse;
use super::report::print_line;
use crate::daemon::watchdog;
use crate::engine::select::Selector;
use crate::engine::{self, Engine, EngineFactory, Needs, Step, Want, timing};

pub(super) const NEEDS: Needs = Needs { registers: 1, multiplicands: 0 };
const DEFAULT_TIME: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(super) struct Args {
    /// The exponents to time [default: 85000007, 148800013 and 332192831, in a table for a forum]
    #[arg(value_name = "P", value_parser = parse::prime)]
    exponents: Vec<u32>,
    /// Print a JSON object for each exponent
    #[arg(long)]
    json: bool,
    /// Also give the time of each kernel
    #[arg(long)]
    profile: bool,
    /// Time every candidate for the plan, not only the chosen one
    #[arg(long)]
    candidates: bool,
    /// Time Lucas-Lehmer steps, which measure the round-off of every iteration
    #[arg(long)]
    ll: bool,
    /// How many iterations to time [default: about two seconds' worth]
    #[arg(long, value_name = "N", value_parser = parse::count)]
    iters: Option<u32>,
    #[command(flatten)]
    engine: EngineOptions,
}

#[derive(Serialize)]
pub(super) struct Timing {
    exponent: u32,
    pub(super) us_per_iteration: f64,
    iterations: u32,
    /// The transform length in words.
    length: Option<u32>,
    pub(super) roundoff: f64,
    pub(super) engine: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kernels: Vec<KernelTiming>,
}

#[derive(Serialize)]
struct KernelTiming {
    name: &'static str,
    calls: u64,
    us_per_call: f64,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let settings = args.engine.settings();
    let mut engines = Selector::new(settings.clone());
    engines.profile = args.profile;
    let step = if args.ll { Step::MinusPowerOfTwo(1) } else { Step::Plain };
    anyhow::ensure!(args.iters != Some(0), "--iters must be at least 1");
    if args.exponents.is_empty() && !args.candidates && !args.profile {
        return bench_table::run(settings, step, args.iters, args.json);
    }
    let exponents = if args.exponents.is_empty() { &FRONTS } else { &args.exponents[..] };
    for &exponent in exponents {
        let time = |mut engine: Box<dyn Engine>| {
            log::info!("M{exponent}: timing {}", engine.describe());
            measure(engine.as_mut(), exponent, step, args.iters)
        };
        if !args.candidates {
            time(watchdog::open(|| engines.open(exponent, NEEDS, Want::BestFor(exponent)))?)?
                .print(args.json);
            continue;
        }
        let planner = watchdog::opening(|| engines.planner(exponent, NEEDS))?;
        for plan in watchdog::opening(|| planner.candidates())? {
            match watchdog::open(|| planner.open(&plan)).and_then(time) {
                Ok(timing) => Timing { engine: format!("{plan:#}"), ..timing }.print(args.json),
                Err(error) => log::warn!("passing over {plan:#}: {error}"),
            }
        }
    }
    Ok(())
}

pub(super) fn measure(
    engine: &mut dyn Engine,
    exponent: u32,
    step: Step,
    iterations: Option<u32>,
) -> engine::Result<Timing> {
    let warm = timing::warm_up(engine, exponent, timing::WARM_UP)?;
    engine.take_profile()?;
    let iterations = iterations.unwrap_or(warm.steps_in(DEFAULT_TIME));
    let timing::Lap { time, roundoff, .. } = timing::lap(engine, step, iterations)?;
    let kernels = engine.take_profile()?.into_iter().map(|kernel| KernelTiming {
        name: kernel.name,
        calls: kernel.calls,
        us_per_call: microseconds_each(kernel.total, kernel.calls),
    });
    Ok(Timing {
        exponent,
        us_per_iteration: microseconds_each(time, iterations.into()),
        iterations,
        length: engine.length(),
        roundoff: (f64::from(roundoff) * 1e4).round() / 1e4,
        engine: engine.describe(),
        kernels: kernels.collect(),
    })
}

impl Timing {
    pub(super) fn print(&self, json: bool) {
        if json {
            return print_line(&serde_json::to_string(self).expect("it is plain data"));
        }
        let Self { exponent, us_per_iteration: time, roundoff, engine, .. } = self;
        print_line(&format!(
            "M{exponent}: {time:.1} µs/iteration, round-off {roundoff:.3}; {engine}"
        ));
        for KernelTiming { name, calls, us_per_call } in &self.kernels {
            print_line(&format!("  {name:<20}{calls:>9} calls of {us_per_call:>9.1} µs"));
        }
    }
}

/// The mean time in µs, rounded down to the nanosecond.
fn microseconds_each(total: Duration, count: u64) -> f64 {
    (total.as_nanos() / u128::from(count)) as f64 / 1e3
}
