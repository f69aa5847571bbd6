//! Whole runs on the built-in engine, sound and faulty.

mod answers;
mod certs;
mod factoring;
mod fault_injector;
mod faults;
mod proofs;
mod resuming;
mod stopping;
mod variants;
mod verifying;

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use super::*;
use crate::bignum::Modular;
use crate::engine::builtin::Builtin;
use crate::engine::{Engine, EngineFactory, Needs};

const LL: Kind = Kind::Ll { shift: Some(77) };
/// M1277 is composite, with these residues.
const KNOWN: [(Kind, u64); 2] = [(Kind::Prp, 0x076d5c08e15214ed), (LL, 0x5613a480590e78ba)];

/// Files that PRPLL wrote, which are no part of the project.
fn samples() -> PathBuf {
    let shared = std::env::var_os("MERSENNARY_SAMPLES").expect("MERSENNARY_SAMPLES names a folder");
    PathBuf::from(shared).join("samples")
}

struct BuiltinSource;

impl EngineFactory for BuiltinSource {
    fn open(&self, exponent: u32, needs: Needs, _: u32) -> engine::Result<Box<dyn Engine>> {
        Ok(Box::new(Builtin::new(exponent, needs)))
    }

    fn open_longer(&self, _: u32, _: Needs, _: u32) -> engine::Result<Option<Box<dyn Engine>>> {
        Ok(None)
    }
}

/// One test in a work folder of its own.
struct Harness {
    dir: tempfile::TempDir,
    test: Test,
    variant: Variant,
    checkpoint_every: Duration,
    proof: ProofOptions,
    memory: Option<u64>,
    ll_once: bool,
}

impl Harness {
    fn new(exponent: u32, kind: Kind) -> Self {
        let test = Test::new(exponent.into(), kind).unwrap();
        let (dir, checkpoint_every) = (tempfile::tempdir().unwrap(), Duration::MAX);
        let (variant, proof, memory, ll_once) = Default::default();
        Self { dir, test, variant, checkpoint_every, proof, memory, ll_once }
    }

    fn variant(exponent: u32, factors: &[&str], residue_type: Option<u32>) -> Self {
        let harness = Self::new(exponent, Kind::Prp);
        Self { variant: Variant::new(harness.test, factors, residue_type).unwrap(), ..harness }
    }

    fn task_lock(&self) -> TaskLock {
        TaskLock::take(self.dir.path(), self.test).unwrap().unwrap()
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
        run(
            &self.task_lock(),
            &self.variant,
            &options,
            engines,
            &Stop::new(&stop),
            &mut |progress| {
                stop.fetch_or(should_stop(progress), std::sync::atomic::Ordering::Relaxed);
            },
        )
    }

    fn finish(&self, engines: &dyn EngineFactory) -> Verdict {
        self.finish_from(engines).1
    }

    /// Also gives the iteration at which the run set out.
    fn finish_from(&self, engines: &dyn EngineFactory) -> (u32, Verdict) {
        let mut start = None;
        let outcome = self.watch(engines, None, |progress| {
            start.get_or_insert(progress.iteration);
            false
        });
        match outcome.unwrap() {
            Outcome::Finished(verdict) => (start.unwrap_or(0), verdict),
            other => panic!("{other:?}"),
        }
    }

    fn reach(&self, iteration: u32) -> u64 {
        match self.watch(&BuiltinSource, Some(iteration), |_| false).unwrap() {
            Outcome::Reached(interim) if interim.iteration == iteration => interim.res64,
            other => panic!("{other:?}"),
        }
    }

    fn folder(&self) -> PathBuf {
        self.task_lock().folder().to_owned()
    }

    fn checkpoint(&self, iteration: u32) -> PathBuf {
        let extension = match self.test.kind() {
            Kind::Prp => "prp",
            Kind::Ll { .. } => "ll",
            Kind::Cert { .. } => "cert",
            Kind::Pm1(_) => unreachable!("its names have its bounds in them"),
        };
        self.folder().join(format!("{}-{iteration:09}.{extension}", self.test.exponent()))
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
        let number = |value| Modular::from_u64(self.test.exponent(), value);
        match self.test.kind() {
            Kind::Prp => (0..iterations).fold(number(3), |x, _| x.squared()),
            _ => (0..iterations).fold(number(4), |s, _| s.squared().minus_power_of_two(1)),
        }
    }
}
