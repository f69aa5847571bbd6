//! Runs the real binary many times, each with one bit of device memory flipped after a random kernel
//! launch. No run may give a wrong result or miss a factor. `docs/testing.md` has the command and
//! its variables.

#[path = "../common/mod.rs"]
mod common;
mod runs;
#[path = "../stand_in/mod.rs"]
mod stand_in;

use std::ops::Range;
use std::str::FromStr;
use std::sync::Mutex;
use std::time::Instant;
use std::{env, iter, thread};

use runs::{KINDS, Kind, Outcome, Runner};

#[test]
#[ignore = "takes hours of CPU time"]
fn the_whole_campaign() {
    let all = KINDS.map(|kind| kind.name).join(",");
    let first = variable("CAMPAIGN_SEED").unwrap_or(0);
    let runs = |name: &str| {
        let kind = KINDS.iter().find(|kind| kind.name == name);
        let kind = kind.unwrap_or_else(|| panic!("CAMPAIGN_KINDS: {name:?} is not one of {all}"));
        (kind, first..first + variable("CAMPAIGN_RUNS").unwrap_or(kind.runs))
    };
    campaign(variable("CAMPAIGN_KINDS").unwrap_or(all.clone()).split(',').map(runs).collect());
}

/// Even the smallest kind then has a run on each plan.
#[test]
#[ignore = "takes minutes"]
fn slow_a_twenty_fifth_of_the_campaign() {
    campaign(KINDS.iter().map(|kind| (kind, 0..kind.runs / 25)).collect());
}

/// Prints a row for each kind as it ends. `restarted` counts those of `caught` that ended the process.
fn campaign(runs: Vec<(&'static Kind, Range<usize>)>) {
    let mut wrong = 0;
    println!("\nkind      runs  caught  restarted  harmless  wrong  seconds");
    for (kind, seeds) in runs {
        let start = Instant::now();
        let outcomes = run_all(&Runner::new(kind), seeds);
        let count = |wanted| outcomes.iter().filter(|&&outcome| outcome == wanted).count();
        println!(
            "{:<8}{:>6}{:>8}{:>11}{:>10}{:>7}{:>9}",
            kind.name,
            outcomes.len(),
            count(Outcome::Caught) + count(Outcome::Restarted),
            count(Outcome::Restarted),
            count(Outcome::Harmless),
            count(Outcome::Wrong),
            start.elapsed().as_secs()
        );
        wrong += count(Outcome::Wrong);
    }
    assert_eq!(wrong, 0, "some runs went wrong");
}

fn run_all(runner: &Runner, seeds: Range<usize>) -> Vec<Outcome> {
    let jobs = variable("CAMPAIGN_JOBS").unwrap_or(thread::available_parallelism().unwrap());
    let seeds = Mutex::new(seeds);
    let next_seed = || seeds.lock().unwrap().next();
    let job = || Vec::from_iter(iter::from_fn(next_seed).map(|seed| runner.run(seed)));
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..jobs.get()).map(|_| scope.spawn(job)));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

fn variable<T: FromStr>(name: &str) -> Option<T> {
    let text = env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} cannot be {text:?}")))
}
