//! The timeout for a hung GPU: wraps engines to measure how long a driver has been silent.
//!
//! The driver is *silent* while one engine call is in progress and the OpenCL queue accepts no new
//! command. So the watchdog times only the driver, and never a Jacobi check or a wait for the disk,
//! which may take any time without being a hang.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use super::ipc::{self, ChildMessage};
use crate::device::{Card, KernelTime};
use crate::engine::select::{EngineSettings, Selector};
use crate::engine::{
    Comparison, Difference, Engine, EngineFactory, Health, Multiplicand, Needs, Readback, Register,
    Result, Step, Want,
};
use crate::opencl;
use crate::residue::Residue;

const POLL_EVERY: Duration = Duration::from_millis(500);
/// While a driver starts or an engine opens, the `--watchdog` timeout is multiplied by this.
pub(crate) const STARTING_FACTOR: u32 = 10;
/// The shortest timeout while an engine opens: long enough for a kernel build.
const LEAST_OPENING_LIMIT: Duration = Duration::from_secs(120);

/// Incremented at the start and at the end of each engine call. Only one thread makes such calls,
/// so the count is odd exactly while a call is in progress.
static CALL_EDGES: AtomicU64 = AtomicU64::new(0);
static IS_OPENING: AtomicBool = AtomicBool::new(false);

pub(crate) struct Watched<S>(pub(crate) S);

/// An engine whose calls are timed by the watchdog. The field is `None` only during `drop`.
struct WatchedEngine(Option<Box<dyn Engine>>);

/// Starts a thread that calls `report` twice a second, with how long the driver has been silent and
/// whether an [`opening`] call is in progress. The silence is counted in polls, not by the clock,
/// so it does not grow while the process is suspended.
pub(crate) fn monitor(report: impl Fn(Duration, bool) + Send + 'static) {
    thread::spawn(move || {
        let (mut before, mut silence) = (None, Duration::ZERO);
        loop {
            // `IS_OPENING` is read before the counters. Otherwise the silence of a slow `opening`
            // call that has just ended could be judged by the shorter timeout of ordinary calls.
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

/// Starts a thread that sends the daemon a heartbeat twice a second, unless the driver is silent.
pub(crate) fn send_heartbeats() {
    monitor(|silence, _| {
        if silence.is_zero() {
            ipc::send(&ChildMessage::Heartbeat);
        }
    });
}

/// How long the driver may be silent in the present call, if `--watchdog` is `limit`.
pub(crate) fn allowed_silence(limit: Duration, is_opening: bool) -> Duration {
    if is_opening { limit.saturating_mul(STARTING_FACTOR).max(LEAST_OPENING_LIMIT) } else { limit }
}

/// Runs `call` under the watchdog with a longer timeout, which leaves time to find devices, build
/// kernels and time plans.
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

/// Opens an engine under the watchdog, and wraps it so that its later calls are timed too. The
/// built-in engine is not wrapped: it has no driver, and one of its calls may take minutes.
pub(crate) fn open(call: impl FnOnce() -> Result<Box<dyn Engine>>) -> Result<Box<dyn Engine>> {
    // An engine opens only once its task's files are in order, so any wait for them is over.
    ipc::send(&ChildMessage::Waiting(None));
    let engine = opening(call)?;
    Ok(if engine.length().is_some() { Box::new(WatchedEngine(Some(engine))) } else { engine })
}

/// Runs `call` under the watchdog.
pub(crate) fn watch<T>(call: impl FnOnce() -> T) -> T {
    CALL_EDGES.fetch_add(1, SeqCst);
    let outcome = call();
    CALL_EDGES.fetch_add(1, SeqCst);
    outcome
}

impl Watched<Selector> {
    /// Creates the selector, and fails at once if no task could run with these settings.
    pub(crate) fn checked(settings: EngineSettings) -> Result<Self> {
        let selector = Selector::new(settings);
        opening(|| selector.check()).map(|()| Self(selector))
    }
}

#[deny(clippy::missing_trait_methods)]
impl<S: EngineFactory> EngineFactory for Watched<S> {
    fn open(&self, exponent: u32, needs: Needs, want: Want) -> Result<Box<dyn Engine>> {
        open(|| self.0.open(exponent, needs, want))
    }

    fn spare_multiplicands(
        &self,
        exponent: u32,
        needs: Needs,
        bytes: Option<u64>,
    ) -> Result<usize> {
        opening(|| self.0.spare_multiplicands(exponent, needs, bytes))
    }

    fn last_card(&self) -> Option<Card> {
        self.0.last_card()
    }

    fn idle_time(&self) -> Duration {
        self.0.idle_time()
    }
}

impl WatchedEngine {
    fn inner(&self) -> &dyn Engine {
        self.0.as_deref().expect("it has not been dropped")
    }
}

/// Defines each listed method as a call to the inner engine, timed by the watchdog.
macro_rules! watched_methods {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        fn $name(&mut self, $($argument: $type),*) -> Result<$output> {
            watch(|| self.0.as_mut().expect("it has not been dropped").$name($($argument),*))
        }
    )*};
}

#[deny(clippy::missing_trait_methods)]
impl Engine for WatchedEngine {
    fn describe(&self) -> String {
        self.inner().describe()
    }

    fn length(&self) -> Option<u32> {
        self.inner().length()
    }

    watched_methods! {
        load(target: Register, value: &Residue) -> ();
        read(source: Register) -> Readback;
        copy(target: Register, source: Register) -> ();
        square(target: Register, steps: &[Step]) -> ();
        prepare(target: Multiplicand, source: Register) -> ();
        multiply(target: Register, factor: Multiplicand) -> ();
        multiply_by_differences(target: Register, pairs: &[Difference]) -> ();
        compare(left: Register, right: Register) -> Comparison;
        settle() -> Health;
        reload_tables() -> ();
        take_profile() -> Vec<KernelTime>;
    }
}

impl Drop for WatchedEngine {
    /// Drops the engine under the watchdog, since releasing a device that has failed can hang.
    fn drop(&mut self) {
        watch(|| self.0 = None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_watchdog_still_leaves_time_to_build_kernels() {
        let limits = [2, 60].map(|seconds| allowed_silence(Duration::from_secs(seconds), true));
        assert_eq!(limits, [120, 600].map(Duration::from_secs));
    }
}
