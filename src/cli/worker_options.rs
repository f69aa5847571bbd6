//! Options of `run`, `prp`, `ll` and `pm1`: proof power, checkpoint interval, pool, user name.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::Result;
use clap::value_parser;

use super::options::EngineOptions;
use super::{logging, parse, signals};
use crate::gimps::Identity;
use crate::gimps::proof::MAX_PROOF_POWER;
use crate::store::residue_dir;
use crate::work::{self};
use crate::worker::settings::WorkerSettings;
use crate::worker::throttle::Limits;
use crate::worktodo;

#[derive(clap::Args, Default)]
pub(super) struct ProofArgs {
    /// The power of a PRP test's proof; 0 for no proof [default: by the exponent]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(0..=MAX_PROOF_POWER.into()))]
    proof_power: Option<u32>,
    /// The most disk space for one test's proof, such as 20G; the power is lowered to fit
    #[arg(long, value_name = "SIZE", value_parser = parse::size)]
    proof_disk: Option<u64>,
}

#[derive(clap::Args)]
pub(super) struct WorkerOptions {
    /// The longest time between checkpoints, such as 90s, 10m or 1h
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse::duration)]
    checkpoint_every: Duration,
    /// Stop so many iterations past the checkpoint that the test resumes from
    #[arg(long, value_name = "N", value_parser = parse::count)]
    more_iters: Option<u32>,
    /// Keep the checkpoints of a finished test of a composite too, as for a prime
    #[arg(long)]
    keep_checkpoints: bool,
    /// Compute a Lucas-Lehmer test once, with no second copy to compare: twice as fast, but an
    /// error can go unnoticed
    #[arg(long)]
    ll_once: bool,
    /// Keep the card busy for only this share of the time, such as 60%, by idling between batches
    #[arg(long, value_name = "PERCENT", value_parser = parse::percentage)]
    load: Option<f64>,
    /// Idle between batches as much as holds the card at this temperature, in °C
    #[arg(long, value_name = "DEGREES", value_parser = parse::celsius)]
    max_temperature: Option<f64>,
    /// Log progress every so many iterations [default: by time]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    log_every: Option<u32>,
    /// A folder that several rigs share: its worktodo.txt feeds `run`, and proofs go there
    #[arg(long, value_name = "DIR")]
    pool: Option<PathBuf>,
    /// A folder on another disk for the residues of proofs [default: each test's own folder]
    #[arg(long, value_name = "DIR")]
    residue_dir: Option<PathBuf>,
    /// The PrimeNet user name for results
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// The computer name for results
    #[arg(long, value_name = "NAME")]
    computer: Option<String>,
    #[command(flatten)]
    pub(super) engine: EngineOptions,
}

impl WorkerOptions {
    /// Installs the signal handler, checks the folders that are named, and opens the log file.
    /// Returns the flag that a shutdown signal sets.
    pub(super) fn begin(&self, folder: &Path) -> Result<&'static AtomicBool> {
        let stop = signals::install()?;
        worktodo::check_folder(folder)?;
        self.pool.as_deref().map(worktodo::check_folder).transpose()?;
        if let Some(dir) = &self.residue_dir {
            residue_dir::check(folder, dir).map_err(work::Error::File)?;
        }
        logging::add_file(folder);
        log::info!("mersennary {}", env!("MERSENNARY_VERSION"));
        Ok(stop)
    }

    pub(super) fn settings(self, proof: ProofArgs) -> WorkerSettings {
        let given = |name: Option<String>| name.filter(|name| !name.is_empty());
        let (power, disk) = (proof.proof_power, proof.proof_disk);
        WorkerSettings {
            options: work::Options {
                checkpoint_every: self.checkpoint_every,
                ll_once: self.ll_once,
                proof: work::ProofOptions {
                    power,
                    disk,
                    pool: self.pool,
                    residue_dir: self.residue_dir,
                },
                ..Default::default()
            },
            more_iterations: self.more_iters,
            keep_checkpoints: self.keep_checkpoints,
            log_every: self.log_every,
            identity: Identity { user: given(self.user), computer: given(self.computer) },
            limits: Limits { max_load: self.load, max_temperature_celsius: self.max_temperature },
            engine: self.engine.settings(),
        }
    }
}
