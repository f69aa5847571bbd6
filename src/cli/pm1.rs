//! `mersennary pm1`: one attempt at P-1 factoring.

use std::path::Path;

use anyhow::Result;

use super::one_test::{known_factors, run_task};
use super::parse;
use super::worker_options::WorkerOptions;
use crate::gimps::{Factors, Hundredths, Pm1Params, Task, Work};
use crate::work::ValidTask;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The exponent, a prime
    #[arg(value_name = "P", value_parser = parse::exponent)]
    exponent: u32,
    /// How far trial division has gone (up to 2^BITS), for choosing bounds
    /// [default: the usual depth for P]
    #[arg(long, value_name = "BITS", value_parser = parse::decimal)]
    bits: Option<Hundredths>,
    /// How many primality tests a factor would save, for choosing bounds [default: 1.3]
    #[arg(long, value_name = "N", value_parser = parse::decimal)]
    tests_saved: Option<Hundredths>,
    /// Known factors of 2^P - 1, which are not reported again
    #[arg(long, value_name = "F1,F2", value_delimiter = ',')]
    factors: Vec<String>,
    #[command(flatten)]
    factoring: FactoringOptions,
    #[command(flatten)]
    worker: WorkerOptions,
}

/// In `run`, these bounds apply only to work lines that have no bounds of their own.
#[derive(clap::Args)]
pub(super) struct FactoringOptions {
    /// The bound of stage 1 of P-1, such as 1000000, 1e6 or 1M [default: whatever saves the most time]
    #[arg(long, value_name = "N", value_parser = parse::bound)]
    pub(super) b1: Option<u64>,
    /// The bound of stage 2; 0 for stage 1 alone [default: whatever saves the most time]
    #[arg(long, value_name = "N", value_parser = parse::bound)]
    b2: Option<u64>,
    /// With --b1 and no --b2, the bound of stage 2 is so many times that of stage 1
    #[arg(long, value_name = "N", value_parser = parse::count)]
    b2_ratio: Option<u32>,
    /// The most device memory for stage 2 of P-1, such as 16G [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    pub(super) memory: Option<u64>,
}

impl FactoringOptions {
    pub(super) fn b2(&self) -> Option<u64> {
        self.b2.or(self.b1.zip(self.b2_ratio).map(|(b1, ratio)| b1.saturating_mul(ratio.into())))
    }

    /// Rejects B1 and B2 if they are out of range. The range does not depend on the exponent, so
    /// the check uses an arbitrary one, 1277.
    pub(super) fn check(&self) -> Result<()> {
        if self.b2_ratio.is_some() && self.b2().is_none() {
            log::info!("the ratio of B2 to B1 is ignored, since no B1 is given");
        }
        let params = Pm1Params { b1: self.b1, b2: self.b2(), ..Pm1Params::default() };
        let work = Work::Pm1 { params, factors: Factors::default() };
        Ok(ValidTask::new(Task { exponent: 1277, work }).map(drop)?)
    }
}

pub(super) fn run(args: Args, folder: &Path) -> Result<()> {
    let Args { exponent, bits: depth, tests_saved, factors, factoring, worker } = args;
    factoring.check()?;
    let params = Pm1Params { b1: factoring.b1, b2: factoring.b2(), depth, tests_saved };
    let work = Work::Pm1 { params, factors: Factors(known_factors(&factors)) };
    let task = ValidTask::new(Task { exponent, work })?;
    run_task(&task, worker, Default::default(), folder, |options| options.memory = factoring.memory)
}
