//! Measures speed in laps of about a second. A lap ends by waiting for the engine, which idles the
//! device for a moment, so shorter laps would cost speed.

use std::time::{Duration, Instant};

pub(super) struct Pace {
    lap_start: Instant,
    steps: u32,
    lap_steps: u32,
    pub(super) seconds_per_step: Option<f64>,
    /// Steps still to be taken one at a time. A test's value needs up to 32 squarings to reach its
    /// full size, and until then the built-in engine is far quicker than it will be.
    warm_up: u32,
}

impl Pace {
    const LAP: Duration = Duration::from_secs(1);
    /// The most steps between two waits for the engine, which caps the memory for one call's steps.
    const MAX_LAP_STEPS: u32 = 1 << 18;

    pub(super) fn new() -> Self {
        Self {
            lap_start: Instant::now(),
            steps: 0,
            lap_steps: 1,
            seconds_per_step: None,
            warm_up: 32,
        }
    }

    pub(super) fn stride(&self) -> u32 {
        if self.warm_up > 0 { 1 } else { self.lap_steps.div_ceil(4) }
    }

    /// True if these steps end the lap: about a second of work, timed as a whole.
    pub(super) fn count(&mut self, steps: u32) -> bool {
        self.steps += steps;
        self.warm_up = self.warm_up.saturating_sub(steps);
        self.steps >= self.lap_steps || self.lap_start.elapsed() >= Self::LAP
    }

    /// Sizes the next timed lap for a second, but at most fourfold: short laps measure poorly.
    pub(super) fn next_lap(&mut self) {
        let seconds_per_step = self.lap_start.elapsed().as_secs_f64() / f64::from(self.steps);
        let fitting = (Self::LAP.as_secs_f64() / seconds_per_step) as u32;
        *self = Self {
            lap_steps: fitting.clamp(1, Self::MAX_LAP_STEPS.min(4 * self.lap_steps)),
            seconds_per_step: Some(seconds_per_step),
            warm_up: self.warm_up,
            ..Self::new()
        };
    }

    pub(super) fn estimate(&self, steps: u32) -> Duration {
        Duration::from_secs_f64(self.seconds_per_step.unwrap_or(0.0) * f64::from(steps))
    }
}
