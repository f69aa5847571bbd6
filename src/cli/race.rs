//! `mersennary race`: compares our speed with PRPLL's, by running the same test with each in turn.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::value_parser;

use super::exit::CheckFailed;
use super::parse;
use super::report::print_line;

/// PRPLL stops only at multiples of this many iterations.
const PRPLL_STEP: u32 = 10_000;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The exponents to time
    #[arg(value_name = "P", required = true, value_parser = parse::prime)]
    exponents: Vec<u32>,
    /// PRPLL's binary
    #[arg(long, value_name = "FILE")]
    prpll: PathBuf,
    /// Options for PRPLL, such as "-d 1 -fft 512:15:512"
    #[arg(long, value_name = "TEXT", default_value = "", allow_hyphen_values = true)]
    theirs: String,
    /// Options for `mersennary prp`, such as "--device 1 --engine ntt"
    #[arg(long, value_name = "TEXT", default_value = "", allow_hyphen_values = true)]
    ours: String,
    /// The iterations of each run, a multiple of 10,000
    #[arg(long, value_name = "N", default_value = "200000", value_parser = parse::count)]
    iters: u32,
    /// How many times each program runs
    #[arg(long, value_name = "N", default_value = "3", value_parser = value_parser!(u32).range(1..))]
    rounds: u32,
    /// Print a JSON object for each exponent
    #[arg(long)]
    json: bool,
}

#[derive(Debug, PartialEq)]
struct Run {
    us_per_iteration: f64,
    res64: String,
}

pub(super) fn run(args: Args) -> Result<()> {
    let Args { iters, rounds, .. } = args;
    ensure!(iters > 0 && iters.is_multiple_of(PRPLL_STEP), "--iters must be a multiple of 10,000");
    for &exponent in &args.exponents {
        ensure!(iters < exponent, "--iters must be below the exponent, {exponent}");
    }
    let prpll = dunce::canonicalize(&args.prpll)
        .with_context(|| format!("--prpll {}", args.prpll.display()))?;
    for &exponent in &args.exponents {
        let (mut our_times, mut their_times, mut res64) = (Vec::new(), Vec::new(), String::new());
        for _ in 0..rounds {
            let theirs = run_prpll(&prpll, exponent, &args)?;
            let ours = run_ours(exponent, &args)?;
            if ours.res64 != theirs.res64 {
                let (ours, theirs) = (ours.res64, theirs.res64);
                bail!(CheckFailed(format!("M{exponent}: our res64 is {ours}, PRPLL's {theirs}")));
            }
            our_times.push(ours.us_per_iteration);
            their_times.push(theirs.us_per_iteration);
            res64 = ours.res64;
        }
        let (ours, theirs) = (median(our_times), median(their_times));
        let ratio = theirs / ours;
        print_line(&if args.json {
            format!(
                r#"{{"exponent":{exponent},"iterations":{iters},"res64":"{res64}","us_per_iteration":{ours:.1},"prpll_us_per_iteration":{theirs:.1},"ratio":{ratio:.3}}}"#
            )
        } else {
            format!(
                "M{exponent}: {ours:.1} µs/iteration against PRPLL's {theirs:.1}, {ratio:.2} times \
                 as fast; both reach {res64}"
            )
        });
    }
    Ok(())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[(times.len() - 1) / 2].midpoint(times[times.len() / 2])
}

/// Runs `mersennary prp`, and times it by the wall clock from its first progress line to the last
/// one before the final iteration.
fn run_ours(exponent: u32, args: &Args) -> Result<Run> {
    let folder = tempfile::tempdir()?;
    let numbers = format!("prp {exponent} --iters {} --log-every {}", args.iters, args.iters / 10);
    let mut child = Command::new(std::env::current_exe()?)
        .args(numbers.split(' ').chain(args.ours.split_whitespace()))
        .current_dir(&folder)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;
    let (mut log, mut marks) = (String::new(), Vec::new());
    for line in BufReader::new(child.stderr.take().expect("it is piped")).lines() {
        let line = line?;
        let iteration = our_iteration(&line, args.iters).filter(|&at| at < args.iters);
        marks.extend(iteration.map(|at| (at, Instant::now())));
        log::debug!("{line}");
        log += &format!("\n{line}");
    }
    let output = child.wait_with_output()?.stdout;
    let interim: serde_json::Value = serde_json::from_slice(&output).unwrap_or_default();
    let (Some(res64), [(first, start), .., (last, end)]) = (interim["res64"].as_str(), &marks[..])
    else {
        bail!("our own run gave no time or no residue:{log}");
    };
    let us_per_iteration = (*end - *start).as_secs_f64() * 1e6 / f64::from(last.abs_diff(*first));
    Ok(Run { us_per_iteration, res64: res64.into() })
}

fn our_iteration(line: &str, goal: u32) -> Option<u32> {
    line.split_once(&format!("/{goal}, "))?.0.rsplit(' ').next()?.parse().ok()
}

/// Runs PRPLL, and takes the speed that it logs for the second half of the run. Its output reaches
/// us with a delay, so we cannot time it ourselves.
fn run_prpll(binary: &Path, exponent: u32, args: &Args) -> Result<Run> {
    let folder = tempfile::tempdir()?;
    let numbers = format!("-prp {exponent} -iters {} -log {}", args.iters, args.iters / 2);
    let output = Command::new(binary)
        .args(numbers.split(' ').chain(args.theirs.split_whitespace()))
        .current_dir(&folder)
        .output()
        .with_context(|| format!("cannot run {}", binary.display()))?;
    let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    log::debug!("{log}");
    let run = log.lines().rev().find_map(|line| prpll_run(line, args.iters));
    run.with_context(|| format!("PRPLL did not reach iteration {}:\n{log}", args.iters))
}

/// Parses a line of PRPLL's log that holds `OK iteration res64 microseconds`. Returns `None` unless
/// the iteration is `goal`.
fn prpll_run(line: &str, goal: u32) -> Option<Run> {
    let mut words = line.split_whitespace().skip_while(|&word| word != "OK").skip(1);
    let (iteration, res64, time) = (words.next()?, words.next()?, words.next()?);
    let run = Run { us_per_iteration: time.parse().ok()?, res64: res64.into() };
    (iteration.parse() == Ok(goal)).then_some(run)
}
