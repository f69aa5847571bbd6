//! Wraps engines to measure how long a driver has been silent.
//!
//! The driver is silent while one call lasts and the queue takes no command. So a watchdog times the
//! driver alone, and never a Jacobi symbol or a wait for the disk, which may rightly take any time.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use super::ipc::{self, ChildMessage};
use crate::device::KernelTime;
use crate::engine::select::{EngineSettings, Selector};
use crate::engine::{
    Comparison, Difference, Engine, EngineFactory, Health, Multiplicand, Needs, Readback, Register,
    Result, Step,
};
use crate::opencl;
use crate::residue::Residue;

const POLL_EVERY: Duration = Duration::from_millis(500);
/// A driver may take this many times the watchdog's limit to start.
pub(crate) const STARTING_FACTOR: u32 = 10;
/// Room for a kernel build, however short the watchdog's limit is.
const LEAST_OPENING_LIMIT: Duration = Duration::from_secs(120);

/// Counts the starts and ends of engine calls, which one thread makes: odd during a call.
static CALL_EDGES: AtomicU64 = AtomicU64::new(0);
static IS_OPENING: AtomicBool = AtomicBool::new(false);

pub(crate) struct Watched<S>(pub(crate) S);

/// `None` only during `drop`.
struct WatchedEngine(Option<Box<dyn Engine>>);

/// Starts a thread that tells `report`, twice a second, how long the driver has been silent, and
/// whether in [`opening`]. The time counts polls, so it stands still while the process is suspended.
pub(crate) fn monitor(report: impl Fn(Duration, bool) + Send + 'static) {
    thread::spawn(move || {
        let (mut before, mut silence) = (None, Duration::ZERO);
        loop {
            // Read first, so that the silence of an opening never counts against a later call.
            let is_opening = IS_OPENING.load(SeqCst);
            let (edges, commands) = (CALL_EDGES.load(SeqCst), opencl::command_count());
            let has_moved = before.replace((edges, commands)) != Some((edges, commands));
            let is_silent = !has_moved && !edges.is_multiple_of(2);
            silence = if is_silent { silence + POLL_EVERY } else { Duration::ZERO };
            report(silence, is_opening);
            thread::sleep(POLL_EVERY);
        }
    });
}

/// Tells the daemon twice a second that the driver is not silent.
pub(crate) fn send_heartbeats() {
    monitor(|silence, _| {
        if silence.is_zero() {
            ipc::send(&ChildMessage::Heartbeat);
        }
    });
}

/// How long the driver may be silent in [`opening`], if it may be for `limit` in other calls.
pub(crate) fn opening_limit(limit: Duration) -> Duration {
    limit.saturating_mul(STARTING_FACTOR).max(LEAST_OPENING_LIMIT)
}

/// For a call that may find devices, build kernels and time plans.
pub(crate) fn opening<T>(call: impl FnOnce() -> T) -> T {
    let announce = |is_opening| {
        IS_OPENING.store(is_opening, SeqCst);
        ipc::send(&ChildMessage::Opening(is_opening));
    };
    announce(true);
    let outcome = watch(call);
    announce(false);
    outcome
}

/// Watches the call, and then the engine that it opens.
pub(crate) fn open(call: impl FnOnce() -> Result<Box<dyn Engine>>) -> Result<Box<dyn Engine>> {
    opening(call).map(watched)
}

fn watch<T>(call: impl FnOnce() -> T) -> T {
    CALL_EDGES.fetch_add(1, SeqCst);
    let outcome = call();
    CALL_EDGES.fetch_add(1, SeqCst);
    outcome
}

/// The built-in engine has no driver, and one of its calls may rightly take minutes.
fn watched(engine: Box<dyn Engine>) -> Box<dyn Engine> {
    if engine.length().is_some() { Box::new(WatchedEngine(Some(engine))) } else { engine }
}

impl Watched<Selector> {
    /// Fails at once for settings that no work could use.
    pub(crate) fn checked(settings: EngineSettings) -> Result<Self> {
        let selector = Selector::new(settings);
        opening(|| selector.check()).map(|()| Self(selector))
    }
}

#[deny(clippy::missing_trait_methods)]
impl<S: EngineFactory> EngineFactory for Watched<S> {
    fn open(&self, exponent: u32, needs: Needs, squarings: u32) -> Result<Box<dyn Engine>> {
        open(|| self.0.open(exponent, needs, squarings))
    }

    fn spare_multiplicands(
        &self,
        exponent: u32,
        needs: Needs,
        most_bytes: Option<u64>,
    ) -> Result<usize> {
        opening(|| self.0.spare_multiplicands(exponent, needs, most_bytes))
    }

    fn open_longer(
        &self,
        exponent: u32,
        needs: Needs,
        length: u32,
    ) -> Result<Option<Box<dyn Engine>>> {
        Ok(opening(|| self.0.open_longer(exponent, needs, length))?.map(watched))
    }
}

impl WatchedEngine {
    fn inner(&self) -> &dyn Engine {
        self.0.as_deref().expect("it has not been dropped")
    }

    fn call<T>(&mut self, call: impl FnOnce(&mut dyn Engine) -> T) -> T {
        watch(|| call(self.0.as_deref_mut().expect("it has not been dropped")))
    }
}

#[deny(clippy::missing_trait_methods)]
impl Engine for WatchedEngine {
    fn describe(&self) -> String {
        self.inner().describe()
    }

    fn length(&self) -> Option<u32> {
        self.inner().length()
    }

    fn load(&mut self, target: Register, value: &Residue) -> Result<()> {
        self.call(|engine| engine.load(target, value))
    }

    fn read(&mut self, source: Register) -> Result<Readback> {
        self.call(|engine| engine.read(source))
    }

    fn copy(&mut self, target: Register, source: Register) -> Result<()> {
        self.call(|engine| engine.copy(target, source))
    }

    fn square(&mut self, target: Register, steps: &[Step]) -> Result<()> {
        self.call(|engine| engine.square(target, steps))
    }

    fn prepare(&mut self, target: Multiplicand, source: Register) -> Result<()> {
        self.call(|engine| engine.prepare(target, source))
    }

    fn multiply(&mut self, target: Register, factor: Multiplicand) -> Result<()> {
        self.call(|engine| engine.multiply(target, factor))
    }

    fn multiply_by_differences(&mut self, target: Register, pairs: &[Difference]) -> Result<()> {
        self.call(|engine| engine.multiply_by_differences(target, pairs))
    }

    fn compare(&mut self, left: Register, right: Register) -> Result<Comparison> {
        self.call(|engine| engine.compare(left, right))
    }

    fn settle(&mut self) -> Result<Health> {
        self.call(|engine| engine.settle())
    }

    fn reload_tables(&mut self) -> Result<()> {
        self.call(|engine| engine.reload_tables())
    }

    fn take_profile(&mut self) -> Result<Vec<KernelTime>> {
        self.call(|engine| engine.take_profile())
    }
}

impl Drop for WatchedEngine {
    /// Releasing a device that has failed can hang.
    fn drop(&mut self) {
        watch(|| self.0 = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_watchdog_still_leaves_time_to_build_kernels() {
        let limits = [2, 60].map(|seconds| opening_limit(Duration::from_secs(seconds)).as_secs());
        assert_eq!(limits, [120, 600]);
    }
}
