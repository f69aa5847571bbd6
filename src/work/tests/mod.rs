//! Tests of whole runs on the built-in engine, with and without injected faults.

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

use self::fault_injector::EngineCall::{self, *};
use self::fault_injector::{CORRUPT, FaultInjector, LENGTHS, Site, ZERO};
use super::*;
use crate::bignum::Modular;
use crate::engine::builtin::Builtin;
use crate::engine::{Engine, EngineFactory, Needs, Want};
use crate::gimps::{Factors, PublishedProof, Task, WorkType};

const PRP: Work = Work::Prp { factors: Factors(Vec::new()), residue_type: 1 };
/// The res64 that each kind of test gives for M1277, which is composite.
const KNOWN: [(Work, u64); 2] = [(PRP, 0x076d5c08e15214ed), (Work::Ll, 0x5613a480590e78ba)];

/// The folder of sample files written by PRPLL, which are kept outside this repository.
fn samples() -> PathBuf {
    let shared = std::env::var_os("MERSENNARY_SAMPLES").expect("MERSENNARY_SAMPLES names a folder");
    PathBuf::from(shared).join("samples")
}

/// Opens built-in engines, but runs out of memory if asked for this many multiplicands or more.
struct Builtins(usize);

const SOUND: &Builtins = &Builtins(usize::MAX);

impl EngineFactory for Builtins {
    fn open(&self, exponent: u32, needs: Needs, _: Want) -> engine::Result<Box<dyn Engine>> {
        let full = crate::opencl::Error::Call { call: "clCreateBuffer".into(), code: -4 };
        match needs.multiplicands < self.0 {
            true => Ok(Box::new(Builtin::new(exponent, needs))),
            false => Err(full.into()),
        }
    }
}

/// One task in a work folder of its own.
struct Harness {
    dir: tempfile::TempDir,
    task: ValidTask,
    options: Options,
    /// Builds the run's [`Stop`] from the flag that the test sets.
    stop: fn(&AtomicBool) -> Stop,
}

type Engines<'a> = &'a dyn EngineFactory;
type Ending = (Result<Outcome, Error>, Vec<Progress>);

/// The names in a folder, shortest first so that numbers are in order.
fn names(folder: &std::path::Path) -> Vec<String> {
    let mut names = crate::store::durable::names_in(folder).unwrap_or_default();
    names.sort_by_key(|name| (name.len(), name.clone()));
    names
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

    fn res64(&self) -> u64 {
        self.residue().res64()
    }

    fn shift(&self) -> u32 {
        if let Finding::Ll { shift, .. } = self.finding { shift } else { 0 }
    }

    fn proof(&self) -> Option<&PublishedProof> {
        if let Finding::Prp { proof, .. } = &self.finding { proof.as_ref() } else { None }
    }
}

impl Harness {
    /// Fixes the Lucas-Lehmer shift at 77, and turns off checkpoints by elapsed time.
    fn new(exponent: u32, work: Work) -> Self {
        let options =
            Options { checkpoint_every: Duration::MAX, ll_shift: Some(77), ..Options::default() };
        let (dir, task) = (tempfile::tempdir().unwrap(), valid(exponent, work));
        Self { dir, task, options, stop: |flag| Stop::new(flag) }
    }

    fn with(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.options);
        self
    }

    fn shifted(self, shift: Option<u32>) -> Self {
        self.with(|options| options.ll_shift = shift)
    }

    fn task_lock(&self) -> TaskLock {
        TaskLock::take(self.dir.path(), self.task.id()).unwrap().unwrap()
    }

    /// Runs the task, and requests a stop once `stop` returns true for a progress report. Returns
    /// the outcome and all the reports.
    fn run(
        &self,
        engines: Engines,
        goal: Option<u32>,
        mut stop: impl FnMut(&Progress) -> bool,
    ) -> Ending {
        let options = Options { stop_at_iteration: goal, ..self.options.clone() };
        let (flag, mut reports) = (AtomicBool::new(false), Vec::new());
        let observer = &mut |progress: &Progress| {
            flag.fetch_or(stop(progress), std::sync::atomic::Ordering::Relaxed);
            reports.push(*progress);
        };
        let stop = (self.stop)(&flag);
        (run(&self.task, &self.task_lock(), &options, engines, &stop, observer), reports)
    }

    /// Runs until `stop` returns true, asserts that the run stopped, and returns its reports.
    fn stop_when(&self, engines: Engines, stop: impl FnMut(&Progress) -> bool) -> Vec<Progress> {
        let (outcome, reports) = self.run(engines, None, stop);
        assert!(matches!(outcome, Ok(Outcome::Stopped)), "{outcome:?}");
        reports
    }

    fn fail(&self, engines: Engines) -> Error {
        self.run(engines, None, |_| false).0.unwrap_err()
    }

    fn finish(&self, engines: Engines) -> TaskResult {
        self.finish_with_reports(engines).1
    }

    /// Finishes the task, and also returns the iteration from which the run started.
    fn finish_from(&self, engines: Engines) -> (u32, TaskResult) {
        let (reports, result) = self.finish_with_reports(engines);
        (reports.first().map_or(0, |first| first.iteration), result)
    }

    fn finish_with_reports(&self, engines: Engines) -> (Vec<Progress>, TaskResult) {
        match self.run(engines, None, |_| false) {
            (Ok(Outcome::Finished(result)), reports) => (reports, result),
            (Ok(Outcome::PendingGcd(gcd)), reports) => (reports, gcd.wait(|| false).unwrap()),
            (other, _) => panic!("{other:?}"),
        }
    }

    fn reach(&self, iteration: u32) -> u64 {
        self.reach_on(SOUND, iteration)
    }

    fn reach_on(&self, engines: Engines, iteration: u32) -> u64 {
        match self.run(engines, Some(iteration), |_| false).0 {
            Ok(Outcome::Reached(interim)) if interim.iteration == iteration => interim.res64,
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

    fn write(&self, name: impl AsRef<std::path::Path>, bytes: &[u8]) {
        let task_lock = self.task_lock();
        fs::write(task_lock.folder().join(name), bytes).unwrap();
    }

    /// Writes a checkpoint file.
    fn plant(&self, iteration: u32, bytes: &[u8]) {
        self.write(self.checkpoint(iteration), bytes);
    }

    fn saved(&self) -> Vec<u32> {
        let iteration = |name: &String| match name.split(['-', '.']).collect::<Vec<_>>()[..] {
            [stem, iteration, "prp" | "ll"] if stem != "unchecked" => iteration.parse().ok(),
            _ => None,
        };
        names(&self.folder()).iter().filter_map(iteration).collect()
    }

    /// The residue after `iterations` steps, computed on the host straight from the definition.
    fn expected(&self, iterations: u32) -> Modular {
        let number = |value| Modular::from_u64(self.task.exponent, value);
        match self.task.work {
            Work::Prp { .. } => (0..iterations).fold(number(3), |x, _| x.squared()),
            _ => (0..iterations).fold(number(4), |s, _| s.squared().minus_power_of_two(1)),
        }
    }
}
