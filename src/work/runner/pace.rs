//! Measures the engine's speed over *laps*: timed runs of steps that last about a second. A lap
//! ends by waiting for the engine, which idles the device for a moment, so shorter laps would cost
//! speed.

use std::time::Duration;

use crate::os::AwakeInstant;

pub(super) struct Pace {
    lap_start: AwakeInstant,
    steps: u32,
    lap_steps: u32,
    pub(super) seconds_per_step: Option<f64>,
    /// How many more steps must be queued one at a time. A test's residue starts small and takes up
    /// to 32 squarings to reach p bits; until then the built-in engine is misleadingly fast, and a
    /// batch sized from that speed would run too long.
    warm_up: u32,
}

impl Pace {
    const LAP: Duration = Duration::from_secs(1);
    /// The most steps between two waits for the engine, to cap the memory for a list of steps.
    const MAX_LAP_STEPS: u32 = 1 << 18;

    pub(super) fn new() -> Self {
        Self {
            lap_start: AwakeInstant::now(),
            steps: 0,
            lap_steps: 1,
            seconds_per_step: None,
            warm_up: 32,
        }
    }

    pub(super) fn stride(&self) -> u32 {
        if self.warm_up > 0 { 1 } else { self.lap_steps.div_ceil(4) }
    }

    /// Adds `steps` to the current lap. True if the lap has reached its planned size or one second.
    pub(super) fn count(&mut self, steps: u32) -> bool {
        self.steps += steps;
        self.warm_up = self.warm_up.saturating_sub(steps);
        self.steps >= self.lap_steps || self.lap_start.elapsed() >= Self::LAP
    }

    /// Records the speed of the lap just ended, and plans the next lap to last a second. A lap has
    /// at most four times the steps of the one before, since a short lap measures the speed poorly.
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
