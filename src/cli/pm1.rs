//! `mersennary pm1`: one attempt at P-1 factoring.

use std::path::Path;

use anyhow::Result;

use super::options::{parse_count, parse_exponent, parse_size};
use super::test::{WorkerOptions, known_factors, run_order};
use crate::gimps::{Factors, Hundredths, Pm1Params, Work};
use crate::work::{Kind, Test};
use crate::worktodo::Order;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The exponent, a prime
    #[arg(value_name = "P", value_parser = parse_exponent)]
    exponent: u32,
    /// How far trial division has gone, for choosing bounds [default: the usual depth for P]
    #[arg(long, value_name = "BITS", value_parser = parse_decimal)]
    bits: Option<Hundredths>,
    /// How many tests a factor would save, for choosing bounds [default: 1.3]
    #[arg(long, value_name = "N", value_parser = parse_decimal)]
    tests_saved: Option<Hundredths>,
    /// Known factors of 2^P - 1, which are not reported again
    #[arg(long, value_name = "F1,F2", value_delimiter = ',')]
    factors: Vec<String>,
    #[command(flatten)]
    factoring: FactoringOptions,
    #[command(flatten)]
    worker: WorkerOptions,
}

/// In `run`, the bounds serve the lines that give none.
#[derive(clap::Args)]
pub(super) struct FactoringOptions {
    /// The bound of stage 1 of P-1, such as 1000000, 1e6 or 1M [default: whatever saves the most time]
    #[arg(long, value_name = "N", value_parser = parse_bound)]
    pub(super) b1: Option<u64>,
    /// The bound of stage 2; 0 for stage 1 alone [default: whatever saves the most time]
    #[arg(long, value_name = "N", value_parser = parse_bound)]
    b2: Option<u64>,
    /// With --b1 and no --b2, the bound of stage 2 is so many times that of stage 1
    #[arg(long, value_name = "N", value_parser = parse_count)]
    b2_ratio: Option<u32>,
    /// The most device memory for stage 2 of P-1, such as 16G [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub(super) memory: Option<u64>,
}

impl FactoringOptions {
    pub(super) fn b2(&self) -> Option<u64> {
        self.b2.or(self.b1.zip(self.b2_ratio).map(|(b1, ratio)| b1.saturating_mul(ratio.into())))
    }

    /// Refuses bounds that are out of range, which they are for every exponent alike.
    pub(super) fn check(&self) -> Result<()> {
        if self.b2_ratio.is_some() && self.b2().is_none() {
            log::info!("the ratio of B2 to B1 is ignored, since no B1 is given");
        }
        let params = Pm1Params { b1: self.b1, b2: self.b2(), ..Pm1Params::default() };
        Test::new(1277, Kind::Pm1(params))?;
        Ok(())
    }
}

pub(super) fn run(args: Args, folder: &Path) -> Result<()> {
    let Args { exponent, bits: depth, tests_saved, factors, factoring, worker } = args;
    factoring.check()?;
    let params = Pm1Params { b1: factoring.b1, b2: factoring.b2(), depth, tests_saved };
    let work = Work::Pm1 { params, factors: Factors(known_factors(&factors)) };
    let order = Order::new(exponent, &work, None)?;
    run_order(&order, worker, Default::default(), folder, |options| {
        options.memory = factoring.memory
    })
}

/// A whole number, perhaps with its thousands set apart, a power of ten or a decimal suffix.
fn parse_bound(text: &str) -> Result<u64, &'static str> {
    let groups: Vec<_> = text.trim().split([',', '_']).collect();
    let is_grouped_in_threes = !groups[0].is_empty() && groups[1..].iter().all(|g| g.len() == 3);
    let text = groups.concat().to_ascii_uppercase().replace('K', "e3").replace('M', "e6");
    let number = text.replace('G', "e9").parse::<f64>().ok().filter(|_| is_grouped_in_threes);
    let whole = number.filter(|number| *number >= 0.0 && number.fract() == 0.0);
    whole.map(|number| number as u64).ok_or("it should be a whole number, such as 1000000 or 1e6")
}

fn parse_decimal(text: &str) -> Result<Hundredths, &'static str> {
    let number = text.trim().parse().ok().filter(|number| *number <= 100.0);
    number.and_then(Hundredths::positive).ok_or("it should be a number above 0 and at most 100")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_may_be_written_as_people_write_it() {
        for text in ["1500000", "1,500,000", "1_500_000", "1.5e6", "1.5M", "1500k", "0.0015G"] {
            assert_eq!(parse_bound(text), Ok(1_500_000), "{text}");
        }
        for text in ["", "M", "1,5M", "1.5", "-1", "1MM", "inf", "nan"] {
            assert!(parse_bound(text).is_err(), "{text}");
        }
    }
}
