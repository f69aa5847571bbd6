//! Times an engine's squarings, for benchmarks and for tuning.

use std::time::{Duration, Instant};

use super::{Engine, Error, Register, Result, Step};
use crate::residue::Residue;

const X: Register = Register(0);
/// Long enough for a GPU to reach its working clock.
pub(crate) const WARM_UP: Duration = Duration::from_millis(100);
/// As many squarings as a real test does between two multiplications.
const STEPS_PER_CALL: u32 = 1000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Lap {
    pub(crate) steps: u32,
    pub(crate) time: Duration,
    pub(crate) roundoff: f32,
}

impl Lap {
    pub(crate) fn time_per_step(&self) -> Duration {
        self.time / self.steps
    }

    pub(crate) fn steps_in(&self, time: Duration) -> u32 {
        (f64::from(self.steps) * time.div_duration_f64(self.time)).ceil() as u32
    }
}

/// Loads a random residue and times batches of squarings, doubling the batch until one takes at
/// least `least`. Returns that batch's timing.
pub(crate) fn warm_up(engine: &mut dyn Engine, exponent: u32, least: Duration) -> Result<Lap> {
    engine.load(X, &Residue::random(exponent, 1))?;
    let mut steps = 1;
    loop {
        match lap(engine, Step::Plain, steps)? {
            lap if lap.time >= least => return Ok(lap),
            _ => steps *= 2,
        }
    }
}

/// Times `steps` steps on the number that [`warm_up`] loaded.
pub(crate) fn lap(engine: &mut dyn Engine, step: Step, steps: u32) -> Result<Lap> {
    let call = [step; STEPS_PER_CALL as usize];
    let start = Instant::now();
    for done in (0..steps).step_by(call.len()) {
        engine.square(X, &call[..STEPS_PER_CALL.min(steps - done) as usize])?;
    }
    let health = engine.settle()?;
    if health.faulted {
        return Err(Error::Unusable(format!("a fault in {}", engine.describe())));
    }
    Ok(Lap { steps, time: start.elapsed(), roundoff: health.roundoff })
}
