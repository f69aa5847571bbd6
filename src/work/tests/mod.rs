//! Whole runs on the built-in engine, sound and faulty.

mod answers;
mod certs;
mod cofactors;
mod factoring;
mod fault_injector;
mod faults;
mod proofs;
mod resuming;
mod stopping;
mod verifying;

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use super::*;
use crate::bignum::Modular;
use crate::engine::builtin::Builtin;
use crate::engine::{Engine, EngineFactory, Needs};
use crate::gimps::{Factors, PublishedProof, Task, WorkType};

const PRP: Work = Work::Prp { factors: Factors(Vec::new()), residue_type: 1 };
/// M1277 is composite, with these residues.
const KNOWN: [(Work, u64); 2] = [(PRP, 0x076d5c08e15214ed), (Work::Ll, 0x5613a480590e78ba)];

/// Files that PRPLL wrote, which are no part of the project.
fn samples() -> PathBuf {
    let shared = std::env::var_os("MERSENNARY_SAMPLES").expect("MERSENNARY_SAMPLES names a folder");
    PathBuf::from(shared).join("samples")
}

struct BuiltinEngines;

impl EngineFactory for BuiltinEngines {
    fn open(&self, exponent: u32, needs: Needs, _: u32) -> engine::Result<Box<dyn Engine>> {
        Ok(Box::new(Builtin::new(exponent, needs)))
    }

    fn open_longer(&self, _: u32, _: Needs, _: u32) -> engine::Result<Option<Box<dyn Engine>>> {
        Ok(None)
    }
}

/// One task in a work folder of its own.
struct Harness {
    dir: tempfile::TempDir,
    task: ValidTask,
    checkpoint_every: Duration,
    proof: ProofOptions,
    memory: Option<u64>,
    ll_once: bool,
    ll_shift: Option<u32>,
}

fn valid(exponent: u32, work: Work) -> ValidTask {
    ValidTask::new(Task { exponent, work }).unwrap()
}

fn prp_work(factors: &[&str], residue_type: u32) -> Work {
    Work::prp(factors.iter().map(|&factor| factor.into()).collect(), residue_type)
}

impl TaskResult {
    fn residue(&self) -> &Residue {
        match &self.finding {
            Finding::Prp { residue, .. }
            | Finding::Ll { residue, .. }
            | Finding::Cert { residue, .. } => residue,
            Finding::Pm1 { .. } => panic!("P-1 has no residue"),
        }
    }

    fn shift(&self) -> u32 {
        if let Finding::Ll { shift, .. } = self.finding { shift } else { 0 }
    }

    fn proof(&self) -> Option<&PublishedProof> {
        if let Finding::Prp { proof, .. } = &self.finding { proof.as_ref() } else { None }
    }
}

impl Harness {
    /// A Lucas-Lehmer test has a shift of 77.
    fn new(exponent: u32, work: Work) -> Self {
        let (dir, checkpoint_every) = (tempfile::tempdir().unwrap(), Duration::MAX);
        let (proof, memory, ll_once) = Default::default();
        Self {
            dir,
            task: valid(exponent, work),
            checkpoint_every,
            proof,
            memory,
            ll_once,
            ll_shift: Some(77),
        }
    }

    fn shifted(self, ll_shift: Option<u32>) -> Self {
        Self { ll_shift, ..self }
    }

    fn task_lock(&self) -> TaskLock {
        TaskLock::take(self.dir.path(), self.task.id()).unwrap().unwrap()
    }

    fn options(&self) -> Options {
        Options {
            checkpoint_every: self.checkpoint_every,
            stop_at_iteration: None,
            proof: self.proof.clone(),
            memory: self.memory,
            b1: None,
            b2: None,
            ll_once: self.ll_once,
            ll_shift: self.ll_shift,
            share_left: 1.0,
        }
    }

    /// Raises the stop flag once `should_stop` says so.
    fn watch(
        &self,
        engines: &dyn EngineFactory,
        stop_at_iteration: Option<u32>,
        mut should_stop: impl FnMut(&Progress) -> bool,
    ) -> Result<Outcome, Error> {
        let options = Options { stop_at_iteration, ..self.options() };
        let stop = AtomicBool::new(false);
        run(&self.task, &self.task_lock(), &options, engines, &Stop::new(&stop), &mut |progress| {
            stop.fetch_or(should_stop(progress), std::sync::atomic::Ordering::Relaxed);
        })
    }

    fn finish(&self, engines: &dyn EngineFactory) -> TaskResult {
        self.finish_from(engines).1
    }

    /// Also gives the iteration at which the run set out.
    fn finish_from(&self, engines: &dyn EngineFactory) -> (u32, TaskResult) {
        let mut start = None;
        let outcome = self.watch(engines, None, |progress| {
            start.get_or_insert(progress.iteration);
            false
        });
        match outcome.unwrap() {
            Outcome::Finished(result) => (start.unwrap_or(0), result),
            other => panic!("{other:?}"),
        }
    }

    fn reach(&self, iteration: u32) -> u64 {
        match self.watch(&BuiltinEngines, Some(iteration), |_| false).unwrap() {
            Outcome::Reached(interim) if interim.iteration == iteration => interim.res64,
            other => panic!("{other:?}"),
        }
    }

    fn folder(&self) -> PathBuf {
        self.task_lock().folder().to_owned()
    }

    fn checkpoint(&self, iteration: u32) -> PathBuf {
        let extension = self.task.id().work_type.names().file;
        self.folder().join(format!("{}-{iteration:09}.{extension}", self.task.exponent))
    }

    /// Writes a checkpoint file.
    fn plant(&self, iteration: u32, bytes: &[u8]) {
        let path = self.checkpoint(iteration);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn saved(&self) -> Vec<u32> {
        let task_lock = self.task_lock();
        let names =
            fs::read_dir(task_lock.folder()).unwrap().map(|entry| entry.unwrap().file_name());
        let mut iterations: Vec<u32> = names
            .filter_map(|name| match name.to_str()?.split(['-', '.']).collect::<Vec<_>>()[..] {
                [stem, iteration, "prp" | "ll"] if stem != "unchecked" => iteration.parse().ok(),
                _ => None,
            })
            .collect();
        iterations.sort_unstable();
        iterations
    }

    /// The residue after so many iterations, straight from the definition.
    fn expected(&self, iterations: u32) -> Modular {
        let number = |value| Modular::from_u64(self.task.exponent, value);
        match self.task.work {
            Work::Prp { .. } => (0..iterations).fold(number(3), |x, _| x.squared()),
            _ => (0..iterations).fold(number(4), |s, _| s.squared().minus_power_of_two(1)),
        }
    }
}
