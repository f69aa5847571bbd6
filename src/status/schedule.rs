//! Simulates the workers, to tell which will take each line and when that line will be done.

use std::time::SystemTime;

use super::line_state::running;
use super::pauses::Pauses;
use super::snapshot::{Row, Speed, unix_time};

/// Stands in for a speed while none is known, so that lines are still shared out by their size.
const ANY_SPEED: Speed = Speed { exponent: 3, us_per_iteration: 1.0, is_ll: false };

pub(super) struct Schedule<'a> {
    /// Each worker that takes work, and the seconds until it is free: infinite if it is paused
    /// until `resume`.
    loads: Vec<(&'a Row, f64)>,
    /// The seconds until all the work that was given out is done.
    pub(super) end: f64,
    /// The speed of a worker that has measured none.
    fallback: Option<Speed>,
    ll_once: bool,
}

/// The worker that takes some work, the time that the work takes, and the time until it is done.
pub(super) struct Taken {
    pub(super) worker: u32,
    pub(super) seconds: Option<u64>,
    pub(super) eta_seconds: Option<u64>,
}

impl<'a> Schedule<'a> {
    /// `lineless` are the workers that run a task whose line is gone.
    pub(super) fn new(
        rows: &'a [Row],
        lineless: &[&Row],
        pauses: &Pauses,
        recorded: Option<Speed>,
        ll_once: bool,
    ) -> Self {
        let now = unix_time(SystemTime::now());
        let time_left =
            |row: &Row| running(row).and_then(|task| task.eta_seconds).unwrap_or(0) as f64;
        let load = |row: &Row| match pauses.of(row.worker) {
            Some(pause) => pause.until.map_or(f64::INFINITY, |end| end.saturating_sub(now) as f64),
            None if lineless.iter().any(|busy| busy.worker == row.worker) => time_left(row),
            None => 0.0,
        };
        let end = lineless.iter().map(|row| time_left(row)).fold(0.0, f64::max);
        let able = rows.iter().filter(|row| row.state.takes_work());
        let fallback = rows.iter().find_map(|row| row.speed).or(recorded);
        Self { loads: able.map(|row| (row, load(row))).collect(), end, fallback, ll_once }
    }

    /// How many times each iteration is computed.
    pub(super) fn chains(&self, is_ll: bool) -> f64 {
        if is_ll && !self.ll_once { 2.0 } else { 1.0 }
    }

    /// Gives `squarings` to the worker that is free first, of those that `may_take` them. A
    /// `reported` time for the work overrides the estimate.
    pub(super) fn take(
        &mut self,
        may_take: impl Fn(&Row) -> bool,
        exponent: u32,
        squarings: f64,
        reported: Option<u64>,
    ) -> Option<Taken> {
        let takers = self.loads.iter().enumerate().filter(|(_, (row, _))| may_take(row));
        let (index, &(row, load)) = takers.min_by(|(_, a), (_, b)| a.1.total_cmp(&b.1))?;
        let known = row.speed.or(self.fallback);
        let speed = known.unwrap_or(ANY_SPEED);
        let estimate = squarings * iteration_time(exponent, speed) / self.chains(speed.is_ll);
        let seconds = reported.map_or(estimate, |seconds| seconds as f64);
        self.loads[index].1 += seconds;
        self.end = self.end.max(load + seconds);
        let if_known = |seconds| known.and(whole_seconds(seconds));
        Some(Taken {
            worker: row.worker,
            seconds: if_known(seconds),
            eta_seconds: if_known(load + seconds),
        })
    }
}

pub(super) fn whole_seconds(seconds: f64) -> Option<u64> {
    seconds.is_finite().then(|| seconds.ceil() as u64)
}

/// The seconds for one squaring at `exponent`, scaled from the measured `speed` as p log p.
fn iteration_time(exponent: u32, speed: Speed) -> f64 {
    let cost = |exponent: u32| f64::from(exponent) * f64::from(exponent).ln();
    speed.us_per_iteration / 1e6 * cost(exponent) / cost(speed.exponent)
}
