//! Autotuning: opens an engine with the best plan for an exponent on a device. The plan comes from
//! the plan cache, from a timed search, or from the cost model's guess.

use std::time::{Duration, Instant};

use super::plan_cache::{CachedPlan, PlanCache};
use super::{Gpu, programs};
use crate::device::DeviceInfo;
use crate::engine::check::known_answer;
use crate::engine::plan::search::{PlanSearch, Trial};
use crate::engine::plan::{Limits, Plan, candidates};
use crate::engine::{Engine, Error, Needs, Result, Step, timing};
use crate::opencl::{BuildSettings, Device};

const LONGEST_SEARCH: Duration = Duration::from_secs(30);
/// A job must last at least this many times as long as the search for its plan, so the search costs
/// 2% at most.
const JOB_PER_SEARCH: u32 = 50;
/// How long squarings are timed to estimate the length of a job.
const SPEED_SAMPLE: Duration = Duration::from_millis(5);
const TRIAL_LAP: Duration = Duration::from_millis(250);

/// How long to search for a plan before a job that lasts `job`, or `None` for no search. If an
/// earlier search found `known`, a new one runs only with over twice that search's budget.
fn budget(job: Duration, known: Option<&CachedPlan>) -> Option<Duration> {
    let spent = known.map_or(Some(Duration::ZERO), |known| known.budget)?;
    let budget = LONGEST_SEARCH.min(job / JOB_PER_SEARCH);
    (budget > spent * 2 && PlanSearch::is_worthwhile(budget)).then_some(budget)
}

/// The plans in `starts` with the first one's field and length, changed as `--define` asks. Those
/// that cannot follow it are left out, and if none can, the first says why.
fn shaped_starts(starts: &[Plan], build: &BuildSettings, limits: &Limits) -> Result<Vec<Plan>> {
    let alike = starts.iter().filter(|plan| plan.has_transform_of(&starts[0]));
    let shaped = alike.map(|plan| plan.clone().adjusted(&build.defines, limits));
    let outcomes = Vec::from_iter(shaped);
    let mut plans = Vec::from_iter(outcomes.iter().flatten().cloned());
    plans.dedup();
    if plans.is_empty() { outcomes.into_iter().collect() } else { Ok(plans) }
}

/// Whether a plan that failed to open might work with fewer waits. Fused passes have a program of
/// their own, which a driver may refuse to build or to launch.
fn may_be_for_waits(error: &Error, plan: &Plan) -> bool {
    let is_refusal = !error.is_user_error() && error.impossible_need().is_none();
    matches!(error, Error::WrongAnswer(_)) || plan.fused && is_refusal
}

/// `build` without the `--define`s that the plan consumes. A pass that two plans have in common
/// then gets the same build settings, and so the same cached binary.
fn kernel_settings(build: &BuildSettings) -> BuildSettings {
    let mut build = build.clone();
    build.defines.retain(|(name, _)| !Plan::takes_define(name));
    build
}

/// Writes the kernel source of the likeliest plan to the `--dump` folder without building it, and
/// returns that plan.
pub(crate) fn dump_source(
    starts: &[Plan],
    build: &BuildSettings,
    limits: &Limits,
    device: &DeviceInfo,
) -> Result<Plan> {
    let plan = shaped_starts(starts, build, limits)?.remove(0);
    for source in programs::all(&plan, device) {
        source.dump(&kernel_settings(build), device)?;
    }
    Ok(plan)
}

pub(crate) struct Planner<'a> {
    pub(crate) device: Device,
    pub(crate) limits: Limits,
    pub(crate) build: &'a BuildSettings,
    pub(crate) profile: bool,
    pub(crate) exponent: u32,
    pub(crate) needs: Needs,
    /// The plans to try first: at least one, likeliest first.
    pub(crate) starts: Vec<Plan>,
}

impl Planner<'_> {
    /// Opens the best plan for a job of about `squarings` steps, after a search if that pays.
    pub(crate) fn open_best(&self, squarings: u32) -> Result<Box<dyn Engine>> {
        if Plan::is_shaped_by(&self.build.defines) {
            return Ok(self.open_first(shaped_starts(&self.starts, self.build, &self.limits)?)?.0);
        }
        let known = self.cached();
        if known.is_some() {
            log::info!("M{}: an earlier search chose the plan", self.exponent);
        }
        let (mut engine, mut plans) = self.open_first(self.starts_after(known.as_ref()))?;
        let Some(plan_cache) =
            self.plan_cache().filter(|_| budget(Duration::MAX, known.as_ref()).is_some())
        else {
            return Ok(engine);
        };
        // Timed twice, since the first timing may include the driver's setup.
        let first = timing::warm_up(engine.as_mut(), self.exponent, SPEED_SAMPLE)?;
        let second = timing::lap(engine.as_mut(), Step::Plain, first.steps)?;
        let job = first.time_per_step().min(second.time_per_step()).saturating_mul(squarings);
        let Some(budget) = budget(job, known.as_ref()) else { return Ok(engine) };
        drop(engine);
        if let Some(best) = self.search(&candidates::plausible(&plans, &self.limits), Some(budget))
        {
            plan_cache.store(&best).unwrap_or_else(|error| log::warn!("{error}"));
            plans.insert(0, best.plan);
        }
        Ok(self.open_first(plans)?.0)
    }

    /// Searches with no time limit, and stores the best plan in the cache for later jobs.
    pub(crate) fn tune(&self) -> Result<Box<dyn Engine>> {
        self.require_unshaped()?;
        let needs = "tuning needs a cache folder and the embedded kernels";
        let plan_cache = self.plan_cache().ok_or(Error::Unsupported(needs.into()))?;
        let (_, starts) = self.open_first(self.starts.clone())?;
        let Some(best) = self.search(&starts, None) else {
            return Err(Error::Unusable(format!("no plan works on {}", self.device)));
        };
        plan_cache.store(&best)?;
        self.open(&best.plan)
    }

    /// The cached plan, if there is one, and the plans that a job's own search might try first.
    pub(crate) fn candidates(&self) -> Result<Vec<Plan>> {
        self.require_unshaped()?;
        let (_, mut plans) = self.open_first(self.starts_after(self.cached().as_ref()))?;
        let mut neighbours = candidates::neighbours(&plans[0], &self.limits, false);
        neighbours.retain(|plan| !plans.contains(plan));
        plans.append(&mut neighbours);
        Ok(plans)
    }

    /// The plan that a job would try first, and whether an earlier search chose it.
    pub(crate) fn first_plan(&self) -> Result<(Plan, bool)> {
        match self.cached().filter(|_| !Plan::is_shaped_by(&self.build.defines)) {
            Some(known) => Ok((known.plan, true)),
            None => Ok((shaped_starts(&self.starts, self.build, &self.limits)?.remove(0), false)),
        }
    }

    fn require_unshaped(&self) -> Result<()> {
        match Plan::is_shaped_by(&self.build.defines) {
            true => Err(Error::Unsupported("a --define has set the plan already".into())),
            false => Ok(()),
        }
    }

    pub(crate) fn open(&self, plan: &Plan) -> Result<Box<dyn Engine>> {
        let build = kernel_settings(self.build);
        Ok(Box::new(Gpu::new(&self.device, plan.clone(), self.needs, &build, self.profile)?))
    }

    /// How many multiplicands fit besides `needs`, in a worker's share of the device's memory.
    pub(crate) fn spare_multiplicands(
        &self,
        most_bytes: Option<u64>,
        workers: u32,
    ) -> Result<usize> {
        let plans = self.starts_after(self.cached().as_ref());
        let plan = &plans[0];
        // If the driver does not report free memory, a quarter of the total is left for the driver
        // and other programs. An integrated GPU shares the host's memory, so more is left there.
        let info = self.device.info();
        let (sixteenths, quarters) = if info.is_integrated() { (8, 1) } else { (15, 3) };
        let free = self.free_beside_driver(&plans)?.map(|free| free / 16 * sixteenths);
        let room = free.or(info.memory.map(|total| total / 4 * quarters));
        let share = room.map(|room| room / u64::from(workers));
        let bytes = share.into_iter().chain(most_bytes).min().unwrap_or(0);
        let spare = bytes.saturating_sub(Gpu::bytes(plan, self.needs));
        Ok((spare / plan.matrix_bytes()) as usize)
    }

    /// The device's free memory, measured with a small engine open, since a driver takes up to 1
    /// GiB for a context and its first launches.
    fn free_beside_driver(&self, plans: &[Plan]) -> Result<Option<u64>> {
        if self.device.free_memory().is_none() {
            return Ok(None);
        }
        let (device, starts) = (self.device.clone(), Vec::new());
        let small = Planner { device, starts, needs: known_answer::NEEDS, ..*self };
        let _engine = small.open_first(plans.to_vec())?;
        Ok(self.device.free_memory())
    }

    fn starts_after(&self, known: Option<&CachedPlan>) -> Vec<Plan> {
        let known = known.map(|known| &known.plan);
        let others = self.starts.iter().filter(|&plan| Some(plan) != known);
        known.into_iter().chain(others).cloned().collect()
    }

    fn cached(&self) -> Option<CachedPlan> {
        self.plan_cache()?.load(self.exponent, &self.limits)
    }

    fn plan_cache(&self) -> Option<PlanCache> {
        PlanCache::new(self.device.info(), self.build, &self.starts)
    }

    /// Opens an engine with the first of `plans` that works, and also returns that plan and those
    /// after it. If the plan works only [with fewer waits](Plan::with_fewer_waits), no returned plan
    /// has more waits than that.
    pub(crate) fn open_first(&self, mut plans: Vec<Plan>) -> Result<(Box<dyn Engine>, Vec<Plan>)> {
        let (mut errors, is_only_one) = (Vec::new(), plans.len() == 1);
        while let Some(mut plan) = plans.first().cloned() {
            let mut outcome = self.open(&plan);
            while let Err(error) = &outcome
                && may_be_for_waits(error, &plan)
                && let Some(plainer) = plan.clone().with_fewer_waits()
            {
                log::warn!("{error}; trying again without {}", plainer.dropped_waits());
                (outcome, plan) = (self.open(&plainer), plainer);
                if outcome.is_ok() {
                    for other in &mut plans {
                        (other.handover, other.fused) = (plan.handover, false);
                    }
                }
            }
            match outcome {
                Ok(engine) => return Ok((engine, plans)),
                Err(error) if error.is_user_error() || is_only_one => return Err(error),
                Err(error) => {
                    log::warn!("passing over {:#}: {error}", plans.remove(0));
                    errors.push(error);
                }
            }
        }
        // Report the first error that is not "too large". If every plan was too large, report the
        // one that needed the least memory.
        Err(errors.into_iter().min_by_key(Error::impossible_need).expect("there is a plan"))
    }

    fn search(&self, starts: &[Plan], budget: Option<Duration>) -> Option<CachedPlan> {
        let start = Instant::now();
        log::info!("M{}: timing plans on {}", self.exponent, self.device);
        let mut try_plan = |plan: &Plan| self.try_plan(plan);
        let best = PlanSearch::new(&self.limits, budget, &mut try_plan).run(starts)?;
        let seconds = start.elapsed().as_secs_f64();
        log::info!("M{}: in {seconds:.1} s, the fastest was {:#}", self.exponent, best.plan);
        Some(CachedPlan { plan: best.plan, budget })
    }

    fn try_plan(&self, plan: &Plan) -> Trial {
        let start = Instant::now();
        let lap = self.open(plan).and_then(|mut engine| {
            let warm = timing::warm_up(engine.as_mut(), self.exponent, timing::WARM_UP)?;
            timing::lap(engine.as_mut(), Step::Plain, warm.steps_in(TRIAL_LAP))
        });
        let time_per_step = lap.map(|lap| lap.time_per_step());
        match &time_per_step {
            Ok(time) => log::info!("{:.1} µs/iteration: {plan:#}", time.as_secs_f64() * 1e6),
            Err(error) => log::warn!("passing over {plan:#}: {error}"),
        }
        Trial { time_per_step: time_per_step.ok(), cost: start.elapsed() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::Field;
    use crate::engine::plan::tests::limits_of;

    #[test]
    fn a_search_takes_30_seconds_and_2_percent_at_most_and_is_seldom_repeated() {
        let seconds = |job, earlier: Option<Option<u64>>| {
            let plan = candidates::likeliest(9941, Field::FP64, 512, &limits_of("sm_90")).unwrap();
            let known =
                earlier.map(|spent| CachedPlan { plan, budget: spent.map(Duration::from_secs) });
            budget(Duration::from_secs(job), known.as_ref()).map(|budget| budget.as_secs())
        };
        let first = [449, 450, 1000, 20_000].map(|job| seconds(job, None));
        assert_eq!(first, [None, Some(9), Some(20), Some(30)]);
        let again = [Some(14), Some(15), None].map(|spent| seconds(20_000, Some(spent)));
        assert_eq!(again, [Some(30), None, None]);
    }

    #[test]
    fn a_define_is_refused_only_if_no_start_can_follow_it() {
        let limits = limits_of("sm_90");
        let starts = candidates::starts(77_936_863, &[Field::FP64], 0..=u32::MAX, &limits).unwrap();
        let shaped = |name: &str, value: &str| {
            let defines = vec![(name.into(), value.into())];
            shaped_starts(&starts, &BuildSettings { defines, ..Default::default() }, &limits)
        };
        assert_eq!(shaped("FUSED", "1").unwrap(), starts[..1]);
        assert_eq!(shaped("ROWS", "16x16x8").unwrap()[0].width(), 2048);
        assert!(shaped("ROWS", "8x16x8").unwrap_err().to_string().contains("columns of 11x16x8"));
    }
}
