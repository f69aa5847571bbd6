//! `mersennary verify`: checks a proof file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::json;

use super::exit::CheckFailed;
use super::options::EngineOptions;
use super::report::{Console, print_line};
use crate::daemon::watchdog::Watched;
use crate::engine::EngineFactory;
use crate::gimps::proof::{Proof, ProofError, md5_of_file};
use crate::gimps::{Task, Work, json_line};
use crate::work::{self, Progress, Proven, ValidTask};
use crate::worker::events::WorkerEvent;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A proof from mersennary, PRPLL, GpuOwl 7 or Prime95
    file: PathBuf,
    #[command(flatten)]
    engine: EngineOptions,
}

/// Installs no signal handler: a graceful shutdown exits with status 0, which here must always mean
/// a valid proof.
pub(super) fn run(args: Args) -> Result<()> {
    let engines = Watched::checked(args.engine.settings())?;
    verify(&args.file, &engines).with_context(|| args.file.display().to_string())
}

fn verify(path: &Path, engines: &dyn EngineFactory) -> Result<()> {
    let proof = match Proof::read(path) {
        Err(ProofError::Body(fault)) => return Err(CheckFailed(fault).into()),
        outcome => outcome?,
    };
    let md5 = md5_of_file(path)?;
    let (exponent, work) = (proof.exponent, Work::prp(proof.factors.clone(), 0));
    let task = ValidTask::new(Task { exponent, work })?;
    let mut console = Console::default();
    let mut on_progress = |now: &Progress| console.handle(WorkerEvent::Progress(task.id(), now));
    let proven = work::verify(&proof, &task, engines, &mut on_progress);
    console.handle(WorkerEvent::RunEnded);
    let Some(Proven { is_prime, res64 }) = proven? else {
        let fault = "the proof is not valid: its middles do not lead to its final residue";
        return Err(CheckFailed(fault.into()).into());
    };
    let (status, finding) = if is_prime { ("P", "a probable prime") } else { ("C", "composite") };
    let factors: String = task.known_factors().iter().map(|factor| format!("/{factor}")).collect();
    log::info!("the proof is valid: M{exponent}{factors} is {finding}");
    // The JSON names no work type or program, so that nothing takes it for a result to submit.
    print_line(&json_line([
        json!({"valid": true, "exponent": exponent, "known-factors": task.known_factors()}),
        json!({"status": status, "res64": format!("{res64:016x}"), "power": proof.power()}),
        json!({"power-multiplier": proof.parts.len(), "md5": md5}),
    ]));
    Ok(())
}
