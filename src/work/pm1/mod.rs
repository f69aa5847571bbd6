//! Pollard's P-1 method, which finds a factor f = 2kp + 1 of M if k has only small prime factors.
//!
//! Stage 1 computes x = 3^E, and f divides x - 1 if k divides the product of all prime powers up to
//! B1. Stage 2 allows k one more prime, up to B2. See docs/factoring.md.

mod bounds;
mod chance;
mod divisors;
mod layout;
mod pairing;
mod prime_set;
mod stage1;
mod stage2;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;

pub(super) use self::bounds::usual_cost;
use self::bounds::{Bounds, CostModel};
pub(crate) use self::bounds::{for_share_left, is_worth_factoring};
use self::divisors::FactorSearch;
use self::prime_set::PrimeSet;
use self::stage1::Stage1;
use self::stage2::Stage2;
use super::runner::algorithm::Algorithm;
use super::runner::checkpointer::{spawn, wait};
use super::runner::{self, RunContext, RunEnd};
use super::{Error, Outcome, Progress, Stage};
use crate::bignum::Integer;
use crate::gimps::{ErrorCounts, Finding, Pm1Params, TaskId, TaskResult};
use crate::residue::Residue;
use crate::store::checkpoint_dir::{CheckpointDir, stages_in};

pub(super) const B1_RANGE: RangeInclusive<u64> = 2..=1_000_000_000;
/// Keeps every prime within 32 bits, and every exponent of stage 2 within 64.
pub(super) const MAX_B2: u64 = 4_000_000_000;

/// The speed has been measured well enough by then to estimate the time.
const ESTIMATE_AFTER: Duration = Duration::from_secs(3);

/// An attempt whose last GCD may still be under way on another thread. Dropping it loses only that
/// GCD, since its input is in a checkpoint.
#[derive(Debug)]
pub(crate) struct PendingGcd(Receiver<TaskResult>);

impl PendingGcd {
    /// `None` if `give_up` says so first. The answer is given once.
    pub(crate) fn wait(&self, give_up: impl Fn() -> bool) -> Option<TaskResult> {
        if self.0.is_empty() && give_up() { None } else { wait(&self.0, give_up) }
    }
}

impl PartialEq for PendingGcd {
    fn eq(&self, other: &Self) -> bool {
        self.0.same_channel(&other.0)
    }
}

/// How many entries stage 2's table may have.
fn table_room(RunContext { task, options, engines, .. }: RunContext) -> Result<usize, Error> {
    Ok(1 + engines.spare_multiplicands(task.exponent, stage2::needs(1), options.memory)?)
}

pub(super) fn run(
    context: RunContext,
    params: Pm1Params,

    observer: &mut dyn FnMut(&Progress),
) -> Result<Outcome, Error> {
    let RunContext { task, task_lock, options, stop, .. } = context;
    let params = for_share_left(params, options.share_left);
    let params = match params {
        Pm1Params { b1: None, b2: None, .. } => {
            Pm1Params { b1: options.b1, b2: options.b2, ..params }
        }
        given => given,
    };
    let (task_id, exponent) = (task.id(), task.exponent);
    let cost_model = CostModel::new(exponent, params, table_room(context)?);
    let bounds = cost_model.best(&stages_in(task_lock.folder(), exponent)?);
    log::info!("{task_id}: {}", cost_model.describe(bounds));

    let Some(first) = run_stage1(context, bounds, &cost_model, observer)? else {
        return Ok(Outcome::Stopped);
    };
    let search =
        FactorSearch { task_id, known: task.known_part(), bounds: Bounds { b2: None, ..bounds } };
    let has_factor = Arc::new(AtomicBool::new(false));
    let first_gcd = first.clone().start_gcd(search.clone(), has_factor.clone());
    let Some(b2) = bounds.b2 else { return Ok(Outcome::PendingGcd(first_gcd)) };

    let second = {
        let context = RunContext { stop: &stop.or(&has_factor), ..context };
        run_stage2(context, (bounds.b1, b2), &first.residue, observer)
    };
    let Ok(Some(second)) = second else {
        // Whatever ended stage 2, a factor from stage 1 is worth more.
        let found = first_gcd.wait(|| stop.is_requested());
        return match found.filter(|found| !found.new_factors().is_empty()) {
            Some(found) => Ok(Outcome::PendingGcd(PendingGcd(spawn(|| found)))),
            None => second.map(|_| Outcome::Stopped),
        };
    };
    let end = StageEnd { errors: first.errors.plus(second.errors), ..second };
    let second_gcd = end.start_gcd(FactorSearch { bounds, ..search }, has_factor);
    // The result must not depend on which GCD is quicker.
    Ok(Outcome::PendingGcd(PendingGcd(spawn(move || {
        let [first, second] = [first_gcd, second_gcd].map(|gcd| move || gcd.wait(|| false));
        let from_stage1 = first().filter(|found| !found.new_factors().is_empty());
        from_stage1.or_else(second).expect("a wait that never gives up has an answer")
    }))))
}

/// The last state of a stage.
#[derive(Clone)]
struct StageEnd {
    residue: Arc<Residue>,
    errors: ErrorCounts,
    length: Option<u32>,
}

impl StageEnd {
    /// The GCD raises `has_factor` if it finds a factor.
    fn start_gcd(self, search: FactorSearch, has_factor: Arc<AtomicBool>) -> PendingGcd {
        let Self { residue, errors, length } = self;
        PendingGcd(spawn(move || {
            let factors: Vec<_> = search.factors(&residue).iter().map(Integer::to_string).collect();
            has_factor.fetch_or(!factors.is_empty(), Ordering::Relaxed);
            let Bounds { b1, b2 } = search.bounds;
            TaskResult { finding: Finding::Pm1 { b1, b2, factors }, errors, length }
        }))
    }
}

/// `None` if it was stopped.
fn run_stage1(
    context: RunContext,
    bounds: Bounds,
    cost_model: &CostModel,
    observer: &mut dyn FnMut(&Progress),
) -> Result<Option<StageEnd>, Error> {
    let task_id = context.task_lock.task_id();
    let algorithm = spawn(move || Stage1::new(task_id.exponent, bounds.b1));
    let Some(mut algorithm) = wait(&algorithm, || context.stop.is_requested()) else {
        return Ok(None);
    };
    let mut estimator = Estimator { task_id, cost: Some(cost_model.cost(bounds)), start: None };
    let goal = algorithm.bit_count();
    run_stage(&mut algorithm, RunContext { goal, ..context }, &mut |progress| {
        estimator.note(progress);
        observer(progress);
    })
}

fn run_stage2(
    context: RunContext,
    (b1, b2): (u32, u32),
    x: &Residue,
    observer: &mut dyn FnMut(&Progress),
) -> Result<Option<StageEnd>, Error> {
    let task_id = context.task_lock.task_id();
    let primes = spawn(move || PrimeSet::between(b1, b2));
    let Some(primes) = wait(&primes, || context.stop.is_requested()) else { return Ok(None) };
    let goal = primes.len();
    if goal == 0 {
        let residue = Residue::from_u64(task_id.exponent, 1).into();
        return Ok(Some(StageEnd { residue, errors: ErrorCounts::default(), length: None }));
    }
    // Asked again, since others may have taken memory or left it during stage 1.
    let mut room = table_room(context)?;
    loop {
        let mut algorithm = Stage2::new(x, (b1, b2), primes.clone(), room);
        let end = run_stage(&mut algorithm, RunContext { goal, ..context }, observer);
        algorithm.log_tally(task_id);
        room = algorithm.entries() / 2;
        match end {
            Err(Error::Engine(cause)) if room > 0 && cause.may_be_for_memory() => {
                log::warn!("{task_id}: {cause}; trying stage 2 with a table of {room} at most");
            }
            end => return end,
        }
    }
}

/// A stage that is complete on disk needs no engine.
fn run_stage<A: Algorithm<Output = Residue>>(
    algorithm: &mut A,
    context: RunContext,
    observer: &mut dyn FnMut(&Progress),
) -> Result<Option<StageEnd>, Error> {
    let RunContext { task_lock, goal, .. } = context;
    let (task_id, number) = (task_lock.task_id(), if A::STAGE == Stage::Stage1 { 1 } else { 2 });
    let checkpoint_dir =
        CheckpointDir::open(task_lock.folder(), task_id.exponent, algorithm.extension())?;
    if let Some(last) = checkpoint_dir.newest(&(goal..=goal))? {
        log::info!(
            "{task_id}: stage {number} is complete in {}",
            checkpoint_dir.path(goal).display()
        );
        return Ok(Some(StageEnd {
            residue: last.state.residue,
            errors: last.errors,
            length: None,
        }));
    }
    log::info!("{task_id}: stage {number} has {goal} iterations");
    Ok(match runner::run(algorithm, context, observer)?.0 {
        RunEnd::Finished { output, errors, length } => {
            Some(StageEnd { residue: output.into(), errors, length })
        }
        RunEnd::Reached(_) | RunEnd::Stopped => None,
    })
}

/// Logs the time that the whole attempt takes, once stage 1 has shown the speed.
struct Estimator {
    task_id: TaskId,
    /// In squarings, until it has been logged.
    cost: Option<f64>,
    start: Option<Instant>,
}

impl Estimator {
    fn note(&mut self, progress: &Progress) {
        let is_time = self.start.get_or_insert_with(Instant::now).elapsed() >= ESTIMATE_AFTER;
        if let Some(speed) = progress.us_per_iteration
            && let Some(cost) =
                self.cost.take_if(|_| is_time || progress.iteration == progress.total)
        {
            let time =
                humantime::format_duration(Duration::from_secs_f64((cost * speed / 1e6).ceil()));
            log::info!("{}: the whole attempt should take about {time}", self.task_id);
        }
    }
}
