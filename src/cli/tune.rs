//! `mersennary tune`: a wide search for the fastest plan, which later tests then use.

use super::bench;
use super::options::EngineOptions;
use super::parse;
use crate::daemon::watchdog;
use crate::engine::Step;
use crate::engine::select::Selector;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The exponents; a finding (the fastest plan) also serves their neighbours that take the same
    /// transform lengths
    #[arg(value_name = "P", required = true, value_parser = parse::prime)]
    exponents: Vec<u32>,
    /// Print a JSON object for each exponent
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    engine: EngineOptions,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let engines = Selector::new(args.engine.device_settings());
    for exponent in args.exponents {
        let mut engine = watchdog::open(|| engines.planner(exponent, bench::NEEDS)?.tune())?;
        bench::measure(engine.as_mut(), exponent, Step::Plain, None)?.print(args.json);
    }
    Ok(())
}
