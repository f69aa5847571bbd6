//! `mersennary verify`: checks a proof file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Serialize;

use super::exit::CheckFailed;
use super::options::EngineOptions;
use super::report::{Console, print_line};
use crate::daemon::watchdog::Watched;
use crate::engine::EngineFactory;
use crate::gimps::proof::{Proof, ProofError, md5_of_file};
use crate::gimps::{Task, Work};
use crate::work::{self, Progress, Proven, ValidTask};
use crate::worker::events::WorkerEvent;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A proof from mersennary, PRPLL, GpuOwl 7 or Prime95
    file: PathBuf,
    #[command(flatten)]
    engine: EngineOptions,
}

/// The JSON names no work type or program, so that nothing takes it for a result to submit.
#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct VerifyReport {
    valid: bool,
    exponent: u32,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    known_factors: Vec<String>,
    status: char,
    res64: String,
    power: u32,
    power_multiplier: usize,
    md5: String,
}

/// Signals keep their usual effect, so that status 0 always means a valid proof.
pub(super) fn run(args: Args) -> Result<()> {
    let engines = Watched::checked(args.engine.settings())?;
    let report = verify(&args.file, &engines).with_context(|| args.file.display().to_string())?;
    let finding = if report.status == 'P' { "a probable prime" } else { "composite" };
    let number = report.known_factors.iter().map(|factor| format!("/{factor}"));
    let number = format!("M{}{}", report.exponent, number.collect::<String>());
    log::info!("the proof is valid: {number} is {finding}");
    print_line(&serde_json::to_string(&report)?);
    Ok(())
}

fn verify(path: &Path, engines: &dyn EngineFactory) -> Result<VerifyReport> {
    let proof = match Proof::read(path) {
        Err(ProofError::Body(fault)) => return Err(CheckFailed(fault).into()),
        outcome => outcome?,
    };
    let md5 = md5_of_file(path)?;
    let task = ValidTask::new(Task {
        exponent: proof.exponent,
        work: Work::prp(proof.factors.clone(), 0),
    })?;
    let mut console = Console::default();
    let mut on_progress = |now: &Progress| console.handle(WorkerEvent::Progress(task.id(), now));
    let proven = work::verify(&proof, &task, engines, &mut on_progress);
    console.handle(WorkerEvent::RunEnded);
    let Some(Proven { is_prime, res64 }) = proven? else {
        let fault = "the proof is not valid: its middles do not lead to its final residue";
        return Err(CheckFailed(fault.into()).into());
    };
    Ok(VerifyReport {
        valid: true,
        exponent: proof.exponent,
        known_factors: task.known_factors().to_vec(),
        status: if is_prime { 'P' } else { 'C' },
        res64: format!("{res64:016x}"),
        power: proof.power(),
        power_multiplier: proof.parts.len(),
        md5,
    })
}
