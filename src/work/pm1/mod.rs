//! Pollard's P-1 factoring finds a factor f = 2kp + 1 of M if k has only small prime factors.
//!
//! Stage 1 computes x = 3^E, where E is 2p times the largest power up to B1 of each prime. If 2kp
//! divides E, then f divides x - 1, and a GCD with M reveals f. Stage 2 allows k one more prime
//! factor, up to B2. See docs/factoring.md.

mod bounds;
mod chance;
mod divisors;
mod layout;
mod pairing;
mod prime_set;
mod stage1;
mod stage2;

use std::cell::{Cell, OnceCell};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use humantime::format_duration;

pub(super) use self::bounds::usual_cost;
use self::bounds::{Bounds, CostModel};
pub(crate) use self::bounds::{is_worth_factoring, with_share_done};
use self::divisors::FactorSearch;
use self::prime_set::PrimeSet;
use self::stage1::Stage1;
use self::stage2::Stage2;
use super::runner::{self, Algorithm, RunContext, spawn, wait};
use super::{Error, Outcome, Progress, Stage};
use crate::bignum::Integer;
use crate::gimps::{ErrorCounts, Finding, Pm1Params, TaskResult};
use crate::residue::Residue;
use crate::store::{CheckpointDir, stages_in};

pub(super) const B1_RANGE: RangeInclusive<u64> = 2..=1_000_000_000;
/// Keeps every prime within 32 bits, and the exponents (kD)^2 of stage 2 within 64.
pub(super) const MAX_B2: u64 = 4_000_000_000;

/// Stage 1 runs this long before its speed is used to log the expected time of both stages.
const ESTIMATE_AFTER: Duration = Duration::from_secs(3);

/// The result of a P-1 run whose last GCD may still be running on another thread. Dropping this
/// loses only the GCD's work, since the GCD's input is in a checkpoint.
#[derive(Debug)]
pub(crate) struct PendingGcd(Receiver<TaskResult>);

impl PendingGcd {
    /// Waits for the result, which can be taken only once. `None` if `give_up` turns true first.
    pub(crate) fn wait(&self, give_up: impl Fn() -> bool) -> Option<TaskResult> {
        if self.0.is_empty() && give_up() { None } else { wait(&self.0, give_up) }
    }
}

/// How many entries of stage 2's table of powers fit in the device memory that P-1 may use.
fn table_room(RunContext { task, options, engines, .. }: RunContext) -> Result<usize, Error> {
    Ok(1 + engines.spare_multiplicands(task.exponent, stage2::needs(1), options.memory)?)
}

pub(super) fn run(context: RunContext, params: Pm1Params) -> Result<Outcome, Error> {
    let RunContext { task, task_lock, options, stop, .. } = context;
    let mut params = with_share_done(params, options.share_done);
    if (params.b1, params.b2) == (None, None) {
        (params.b1, params.b2) = (options.b1, options.b2);
    }
    let (task_id, exponent) = (task.id(), task.exponent);
    let cost_model = CostModel::new(exponent, params, table_room(context)?);
    let bounds = cost_model.best(&stages_in(task_lock.folder(), exponent)?);
    log::info!("{task_id}: {}", cost_model.describe(bounds));

    let Some(first) = run_stage1(context, bounds, &cost_model)? else {
        return Ok(Outcome::Stopped);
    };
    let search =
        FactorSearch { task_id, known: task.known_part(), bounds: Bounds { b2: None, ..bounds } };
    let has_factor = Arc::new(AtomicBool::new(false));
    let first_gcd = start_gcd(first.clone(), search.clone(), has_factor.clone());
    let Some(b2) = bounds.b2 else { return Ok(Outcome::PendingGcd(first_gcd)) };

    let until_factor = RunContext { stop: &stop.or(&has_factor), ..context };
    let second = run_stage2(until_factor, (bounds.b1, b2), &first.finding);
    let Ok(Some(second)) = second else {
        // Stage 2 was stopped or failed. If stage 1 found a factor, report the factor anyway.
        let found = first_gcd.wait(|| stop.is_requested());
        return match found.filter(|found| !found.new_factors().is_empty()) {
            Some(found) => Ok(Outcome::PendingGcd(PendingGcd(spawn(|| found)))),
            None => second.map(|_| Outcome::Stopped),
        };
    };
    let end = StageEnd { errors: first.errors.plus(second.errors), ..second };
    let second_gcd = start_gcd(end, FactorSearch { bounds, ..search }, has_factor.clone());
    // A factor from stage 1 takes priority, so the result does not depend on which GCD ends first.
    Ok(Outcome::PendingGcd(PendingGcd(spawn(move || {
        let [first, second] = [first_gcd, second_gcd].map(|gcd| move || gcd.wait(|| false));
        let from_stage1 = first().filter(|found| !found.new_factors().is_empty());
        from_stage1.or_else(second).expect("a wait that never gives up has an answer")
    }))))
}

/// The last residue of a P-1 stage, with the stage's error counts and transform length.
type StageEnd = TaskResult<Arc<Residue>>;

/// Starts a stage's GCD on another thread, which sets `has_factor` if the GCD finds a factor.
fn start_gcd(end: StageEnd, search: FactorSearch, has_factor: Arc<AtomicBool>) -> PendingGcd {
    let StageEnd { finding: residue, errors, length } = end;
    PendingGcd(spawn(move || {
        let factors: Vec<_> = search.factors(&residue).iter().map(Integer::to_string).collect();
        has_factor.fetch_or(!factors.is_empty(), Ordering::Relaxed);
        let Bounds { b1, b2 } = search.bounds;
        TaskResult { finding: Finding::Pm1 { b1, b2, factors }, errors, length }
    }))
}

/// Runs stage 1, and returns its last residue. `None` if the run was stopped.
fn run_stage1(
    context: RunContext,
    bounds: Bounds,
    cost_model: &CostModel,
) -> Result<Option<StageEnd>, Error> {
    let task_id = context.task.id();
    let stage = spawn(move || Stage1::new(task_id.exponent, bounds.b1));
    let Some(mut stage) = wait(&stage, || context.stop.is_requested()) else {
        return Ok(None);
    };
    let (cost, start) = (Cell::new(Some(cost_model.cost(bounds))), OnceCell::new());
    // Logs the expected time of both stages once, when stage 1 has shown the engine's speed.
    let observer = &|progress: &Progress| {
        let has_run = start.get_or_init(Instant::now).elapsed() >= ESTIMATE_AFTER;
        if let Some(speed) = progress.us_per_iteration
            && (has_run || progress.iteration == progress.total)
            && let Some(cost) = cost.take()
        {
            let time = format_duration(Duration::from_secs_f64((cost * speed / 1e6).ceil()));
            log::info!("{task_id}: the whole attempt should take about {time}");
        }
        (context.observer)(progress);
    };
    let goal = stage.bit_count();
    run_stage(&mut stage, RunContext { goal, observer, ..context })
}

fn run_stage2(
    context: RunContext,
    (b1, b2): (u32, u32),
    x: &Residue,
) -> Result<Option<StageEnd>, Error> {
    let task_id = context.task.id();
    let primes = spawn(move || PrimeSet::between(b1, b2));
    let Some(primes) = wait(&primes, || context.stop.is_requested()) else { return Ok(None) };
    let goal = primes.len();
    if goal == 0 {
        let finding = Residue::from_u64(task_id.exponent, 1).into();
        return Ok(Some(StageEnd { finding, errors: ErrorCounts::default(), length: None }));
    }
    // The free memory is asked for again, since it may have changed during stage 1.
    let mut room = table_room(context)?;
    loop {
        let mut stage = Stage2::new(x, (b1, b2), primes.clone(), room);
        let end = run_stage(&mut stage, RunContext { goal, ..context });
        stage.log_tally(task_id);
        room = stage.entries() / 2;
        match end {
            Err(Error::Engine(cause)) if room > 0 && cause.may_be_for_memory() => {
                log::warn!("{task_id}: {cause}; trying stage 2 with a table of {room} at most");
            }
            end => return end,
        }
    }
}

/// Runs a stage, unless its final checkpoint is already on disk. `None` if the run was stopped.
fn run_stage<A: Algorithm<Output = Arc<Residue>>>(
    stage: &mut A,
    context: RunContext,
) -> Result<Option<StageEnd>, Error> {
    let RunContext { task_lock, goal, .. } = context;
    let (task_id, number) = (task_lock.task_id(), if A::STAGE == Stage::Stage1 { 1 } else { 2 });
    let checkpoints =
        CheckpointDir::open(task_lock.folder(), task_id.exponent, stage.resumes_from().0)?;
    if let Some(last) = checkpoints.newest(&(goal..=goal))? {
        log::info!("{task_id}: stage {number} is complete in {}", checkpoints.path(goal).display());
        let (finding, errors) = (last.state.residue, last.history.errors);
        return Ok(Some(StageEnd { finding, errors, length: None }));
    }
    log::info!("{task_id}: stage {number} has {goal} iterations");
    let Outcome::Finished(end) = runner::run(stage, context)?.0 else { return Ok(None) };
    Ok(Some(end))
}
