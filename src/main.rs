//! A headless OpenCL worker that tests Mersenne numbers for GIMPS.

mod bignum;
mod cli;
mod daemon;
mod device;
mod engine;
mod gimps;
mod history;
mod opencl;
mod os;
mod residue;
mod status;
mod store;
mod work;
mod worker;
mod worktodo;

fn main() -> std::process::ExitCode {
    cli::run()
}

/// Makes a property test try the same cases on every run, and write no file.
#[cfg(test)]
fn seeded(seed: u64) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() }
}
