//! Tuning: looks for the fastest plan by timing candidates, as far as a time budget allows.

use std::time::Duration;

use super::{Limits, Plan, candidates};

/// A trial starts only if at least this much time is left, since the driver may have to build the
/// plan's kernels.
const LEAST_ALLOWANCE: Duration = Duration::from_secs(6);
/// A changed plan replaces the best one only if its time is below this fraction of the best time,
/// so that timing noise does not decide.
const WINNING_SHARE: f64 = 0.995;
/// A search with no time limit tries variations of every starting plan whose time is within this
/// ratio of the best.
const PROMISING_RATIO: f64 = 1.15;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Timed {
    pub(crate) plan: Plan,
    pub(crate) time_per_step: Duration,
}

pub(crate) struct Trial {
    /// `None` if the plan failed.
    pub(crate) time_per_step: Option<Duration>,
    /// How long the trial took, including the time to build its kernels.
    pub(crate) cost: Duration,
}

pub(crate) struct PlanSearch<'a> {
    limits: &'a Limits,
    try_plan: &'a mut dyn FnMut(&Plan) -> Trial,
    /// `None` for the unlimited search of `tune`.
    time_left: Option<Duration>,
    shortest_trial: Duration,
    longest_trial: Duration,
    tried: Vec<Plan>,
}

impl<'a> PlanSearch<'a> {
    pub(crate) fn new(
        limits: &'a Limits,
        budget: Option<Duration>,
        try_plan: &'a mut dyn FnMut(&Plan) -> Trial,
    ) -> Self {
        let (shortest_trial, longest_trial) = (Duration::MAX, Duration::ZERO);
        Self {
            limits,
            try_plan,
            time_left: budget,
            shortest_trial,
            longest_trial,
            tried: Vec::new(),
        }
    }

    /// Whether `budget` leaves time to try two plans. The first plan needs little of it, because
    /// its kernels are already built.
    pub(crate) fn is_worthwhile(budget: Duration) -> bool {
        budget >= LEAST_ALLOWANCE * 3 / 2
    }

    /// Times the first working plan of each field and length in `starts`, and then varies the fastest
    /// one choice at a time. With no time limit, it also varies those that came close.
    pub(crate) fn run(mut self, starts: &[Plan]) -> Option<Timed> {
        let mut timed: Vec<Timed> = Vec::new();
        for plan in starts {
            // A later plan with the same field and length is only a fallback, so it is skipped if
            // the earlier plan worked.
            if !timed.iter().any(|earlier| earlier.plan.has_transform_of(plan)) {
                timed.extend(self.time(plan));
            }
        }
        let guess = timed.first()?.clone();
        timed.sort_by_key(|timed| timed.time_per_step);
        let promising = match self.time_left {
            Some(_) => timed.first()?.time_per_step,
            None => timed.first()?.time_per_step.mul_f64(PROMISING_RATIO),
        };
        timed.retain(|timed| timed.time_per_step <= promising);
        let improved = timed.into_iter().map(|start| self.improve(start));
        let best = improved.min_by_key(|best| best.time_per_step)?;
        Some(self.retime_first_guess(guess, best))
    }

    /// Returns `best`, unless `guess`, the first plan timed, beats it in a second timing. Other
    /// work on the device may have slowed the first timing, and noise never makes a plan look
    /// faster.
    fn retime_first_guess(&mut self, guess: Timed, best: Timed) -> Timed {
        if best == guess || self.time_left.is_some_and(|left| left / 2 < self.shortest_trial) {
            return best;
        }
        match (self.try_plan)(&guess.plan).time_per_step {
            Some(time_per_step) if time_per_step < best.time_per_step => {
                Timed { time_per_step, ..guess }
            }
            _ => best,
        }
    }

    fn improve(&mut self, mut best: Timed) -> Timed {
        loop {
            let to_beat = best.time_per_step.mul_f64(WINNING_SHARE);
            let neighbours =
                candidates::neighbours(&best.plan, self.limits, self.time_left.is_none());
            let mut timed = neighbours.iter().filter_map(|plan| self.time(plan));
            match timed.find(|timed| timed.time_per_step < to_beat) {
                Some(better) => best = better,
                None => return best,
            }
        }
    }

    fn time(&mut self, plan: &Plan) -> Option<Timed> {
        let allowance = LEAST_ALLOWANCE.max(self.longest_trial * 3 / 2);
        if self.time_left.is_some_and(|left| left < allowance) || plan.is_covered_by(&self.tried) {
            return None;
        }
        self.tried.push(plan.clone());
        let Trial { time_per_step, cost } = (self.try_plan)(plan);
        self.shortest_trial = self.shortest_trial.min(cost);
        self.longest_trial = self.longest_trial.max(cost);
        self.time_left = self.time_left.map(|left| left.saturating_sub(cost));
        Some(Timed { plan: plan.clone(), time_per_step: time_per_step? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::plan::Field;
    use crate::engine::plan::tests::limits_of;

    fn starts() -> Vec<Plan> {
        candidates::starts(136_279_841, &Field::ALL, 0..=u32::MAX, &limits_of("sm_90")).unwrap()
    }

    /// Runs a search, and returns the best plan and all plans tried. Each trial costs `seconds`.
    fn search(
        budget: Option<u64>,
        seconds: u64,
        micros: impl Fn(&str) -> Option<u64>,
    ) -> (Option<String>, Vec<Plan>) {
        let mut tried = Vec::new();
        let mut try_plan = |plan: &Plan| {
            tried.push(plan.clone());
            let time_per_step = micros(&format!("{plan:#}")).map(Duration::from_micros);
            Trial { time_per_step, cost: Duration::from_secs(seconds) }
        };
        let limits = limits_of("sm_90");
        let best = PlanSearch::new(&limits, budget.map(Duration::from_secs), &mut try_plan);
        (best.run(&starts()).map(|best| format!("{:#}", best.plan)), tried)
    }

    #[test]
    fn the_fastest_plan_wins_and_those_that_fail_are_passed_over() {
        let micros = |plan: &str| match plan.split(',').next() {
            Some("FP64") => None,
            Some("FP32+2P29") if plan.contains("4M words") && plan.contains("no waits") => Some(90),
            Some("FP32+2P29") => Some(100),
            _ => Some(110),
        };
        let best = search(None, 1, micros).0.unwrap();
        assert!(best.starts_with("FP32+2P29, 4M") && best.contains("no waits"), "{best}");
        assert_eq!(search(None, 1, |_| None).0, None);
    }

    #[test]
    fn a_search_keeps_to_its_budget_and_tries_nothing_twice() {
        for seconds in 1..=20 {
            let (best, tried) = search(Some(30), seconds, |_| Some(100));
            assert!(tried.len() as u64 * seconds <= 30, "{seconds} s each");
            assert_eq!(best, Some(format!("{:#}", starts()[0])));
        }
        let tried = search(None, 100, |_| Some(100)).1;
        assert!(tried.len() > 2 * starts().len());
        assert!(tried.iter().enumerate().all(|(i, plan)| !tried[..i].contains(plan)));
    }

    #[test]
    fn a_wide_search_improves_on_one_start_of_each_length() {
        let tried = search(None, 1, |plan| plan.contains("FP64, 7.5M").then_some(100)).1;
        let without_waits = tried.iter().filter(|plan| plan.to_string().contains("no waits"));
        assert_eq!(without_waits.count(), 1);
    }

    #[test]
    fn hints_that_do_harm_are_dropped_and_the_large_slices_stay() {
        let micros = |plan: &str| {
            let count = |text| plan.matches(text).count() as u64;
            let time = 100 + 3 * count("kept") + 3 * count("ahead") + 8 * count("/s8");
            plan.contains("FP64, 7.5M").then_some(time)
        };
        let best = search(None, 1, micros).0.unwrap();
        let plain = "16x16x8/t256/s16/r128, columns 15x16x8/t256/s16/r128, fused)";
        assert!(best.ends_with(plain), "{best}");
    }

    #[test]
    fn one_slow_lap_does_not_cost_the_first_guess_its_place() {
        let (guess, laps) = (format!("{:#}", starts()[0]), std::cell::Cell::new(0));
        let micros = |plan: &str| match laps.replace(laps.get() + 1) {
            0 => Some(200),
            _ => Some(if plan == guess { 100 } else { 110 }),
        };
        assert_eq!(search(Some(30), 1, micros).0, Some(guess));
    }
}
