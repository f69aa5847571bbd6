//! An engine that works in bursts, and lets its device fall idle for a rest after each.
//!
//! The rests happen inside the engine's calls. So every kind of work is held back alike, and the
//! speeds and times that callers measure include the rests.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use super::{PERIOD, Throttle};
use crate::device::KernelTime;
use crate::engine::{
    Comparison, Difference, Engine, Health, Multiplicand, Readback, Register, Result, Step,
};
use crate::os::AwakeInstant;
use crate::residue::Residue;

/// The time, as a trait so that tests can simulate it.
pub(super) trait Clock {
    /// The time since the last call, less any for which the process was suspended.
    fn lap(&mut self) -> Duration;

    /// The time since 1970, which all processes on the machine share.
    fn date(&self) -> Duration;

    fn sleep(&mut self, time: Duration);
}

pub(super) struct SystemClock(AwakeInstant);

pub(super) struct BurstEngine<C> {
    inner: Box<dyn Engine>,
    throttle: Throttle,
    clock: C,
    stop: &'static AtomicBool,
    burst: Burst,
    /// What the waits for the device found since the caller's last [`Engine::settle`].
    health: Health,
}

/// The work since the last rest. An engine's calls return before the device has done the work, so
/// a burst is cut by a count of steps, and by the clock only if the steps are unexpectedly slow.
struct Burst {
    load: f64,
    planned_time: Duration,
    planned_steps: usize,
    time: Duration,
    steps: usize,
}

impl SystemClock {
    pub(super) fn start() -> Self {
        Self(AwakeInstant::now())
    }
}

impl Clock for SystemClock {
    fn lap(&mut self) -> Duration {
        std::mem::replace(&mut self.0, AwakeInstant::now()).elapsed()
    }

    fn date(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }

    fn sleep(&mut self, time: Duration) {
        std::thread::sleep(time);
    }
}

impl Burst {
    fn first(load: f64) -> Self {
        Self { load, planned_time: PERIOD, planned_steps: 1, time: Duration::ZERO, steps: 0 }
    }

    /// Plans the next burst so that its rest ends at a whole multiple of [`PERIOD`] since 1970.
    /// Workers that share a card then rest at the same time, and the card's load is that of each.
    fn next(&self, load: f64, date: Duration) -> Self {
        let past_the_half = (date + PERIOD / 2).as_nanos() % PERIOD.as_nanos();
        let period = PERIOD * 3 / 2 - Duration::from_nanos(past_the_half as u64);
        let planned_time = period.mul_f64(load);
        let fitting = (self.steps as f64 * planned_time.div_duration_f64(self.time)).round();
        // A short burst measures the speed poorly, so the steps grow by a factor of 4 at most.
        let planned_steps = (fitting as usize).clamp(1, 4 * self.steps);
        Self { planned_time, planned_steps, ..Self::first(load) }
    }

    fn needs_rest(&self) -> bool {
        self.load < 1.0
    }

    fn is_over(&self) -> bool {
        self.time >= self.planned_time || self.needs_rest() && self.steps >= self.planned_steps
    }
}

impl<C: Clock> BurstEngine<C> {
    pub(super) fn new(
        inner: Box<dyn Engine>,
        throttle: Throttle,
        clock: C,
        stop: &'static AtomicBool,
    ) -> Self {
        let burst = Burst::first(throttle.next_load(Duration::ZERO, Duration::ZERO));
        Self { inner, throttle, clock, stop, burst, health: Health::default() }
    }

    /// Makes a `call` that costs about `steps` squarings, and rests if that ends the burst.
    fn work<T>(
        &mut self,
        steps: usize,
        call: impl FnOnce(&mut dyn Engine) -> Result<T>,
    ) -> Result<T> {
        // Between calls the device works only until its queue is empty, which takes less than a
        // period. A longer gap is the host's time, such as a wait for the disk.
        self.burst.time += self.clock.lap().min(PERIOD);
        let output = call(&mut *self.inner)?;
        self.burst.time += self.clock.lap();
        self.burst.steps += steps;
        if steps > 0 && self.burst.is_over() {
            let rest = if self.burst.needs_rest() { self.rest()? } else { Duration::ZERO };
            let load = self.throttle.next_load(self.burst.time, rest);
            self.burst = self.burst.next(load, self.clock.date());
        }
        Ok(output)
    }

    /// Gives `call` the `steps` in pieces, each of which fits into its burst.
    fn work_in_pieces<S>(
        &mut self,
        mut steps: &[S],
        call: impl Fn(&mut dyn Engine, &[S]) -> Result<()>,
    ) -> Result<()> {
        while !steps.is_empty() {
            let is_limited = self.burst.needs_rest() && !self.stop.load(Relaxed);
            let room =
                if is_limited { self.burst.planned_steps - self.burst.steps } else { usize::MAX };
            let (piece, later) = steps.split_at(room.min(steps.len()));
            self.work(piece.len(), |inner| call(inner, piece))?;
            steps = later;
        }
        Ok(())
    }

    /// Waits for the device to finish the burst, and then leaves it idle. Returns the idle time.
    fn rest(&mut self) -> Result<Duration> {
        let health = self.inner.settle()?;
        self.health = worse(self.health, health);
        self.burst.time += self.clock.lap();
        let owed = self.burst.time.mul_f64(1.0 / self.burst.load - 1.0);
        let mut rested = Duration::ZERO;
        while rested < owed && !self.stop.load(Relaxed) {
            self.clock.sleep((owed - rested).min(PERIOD));
            rested += self.clock.lap();
        }
        Ok(rested)
    }
}

fn worse(a: Health, b: Health) -> Health {
    // `f32::max` would drop a NaN, which is the worst round-off.
    let is_a_worse = a.roundoff > b.roundoff || a.roundoff.is_nan();
    Health {
        roundoff: if is_a_worse { a.roundoff } else { b.roundoff },
        faulted: a.faulted || b.faulted,
    }
}

#[deny(clippy::missing_trait_methods)]
impl<C: Clock> Engine for BurstEngine<C> {
    fn describe(&self) -> String {
        self.inner.describe()
    }

    fn length(&self) -> Option<u32> {
        self.inner.length()
    }

    fn load(&mut self, target: Register, value: &Residue) -> Result<()> {
        self.work(1, |inner| inner.load(target, value))
    }

    fn read(&mut self, source: Register) -> Result<Readback> {
        self.work(1, |inner| inner.read(source))
    }

    fn copy(&mut self, target: Register, source: Register) -> Result<()> {
        self.work(0, |inner| inner.copy(target, source))
    }

    fn square(&mut self, target: Register, steps: &[Step]) -> Result<()> {
        self.work_in_pieces(steps, |inner, piece| inner.square(target, piece))
    }

    fn prepare(&mut self, target: Multiplicand, source: Register) -> Result<()> {
        self.work(1, |inner| inner.prepare(target, source))
    }

    fn multiply(&mut self, target: Register, factor: Multiplicand) -> Result<()> {
        self.work(1, |inner| inner.multiply(target, factor))
    }

    fn multiply_by_differences(&mut self, target: Register, pairs: &[Difference]) -> Result<()> {
        self.work_in_pieces(pairs, |inner, piece| inner.multiply_by_differences(target, piece))
    }

    fn compare(&mut self, left: Register, right: Register) -> Result<Comparison> {
        self.work(1, |inner| inner.compare(left, right))
    }

    fn settle(&mut self) -> Result<Health> {
        let health = self.work(0, |inner| inner.settle())?;
        Ok(worse(std::mem::take(&mut self.health), health))
    }

    fn reload_tables(&mut self) -> Result<()> {
        self.work(0, |inner| inner.reload_tables())
    }

    fn take_profile(&mut self) -> Result<Vec<KernelTime>> {
        self.inner.take_profile()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::ops::Range;
    use std::rc::Rc;

    use super::super::Limits;
    use super::*;

    const X: Register = Register(0);
    /// How far the host may run ahead of the simulated device.
    const QUEUE_TIME: Duration = Duration::from_millis(40);
    static NEVER: AtomicBool = AtomicBool::new(false);

    /// A simulated machine, which is both the clock and the device.
    #[derive(Clone, Default)]
    struct Machine(Rc<RefCell<Simulation>>);

    #[derive(Default)]
    struct Simulation {
        now: Duration,
        lap_start: Duration,
        step_time: Duration,
        /// When the device works.
        busy: Vec<Range<Duration>>,
        /// What the coming calls of `settle` find, the last first.
        findings: Vec<Health>,
    }

    impl Simulation {
        fn done_at(&self) -> Duration {
            self.busy.last().map_or(self.now, |last| last.end.max(self.now))
        }
    }

    impl Machine {
        fn new(start: Duration, step_time: Duration) -> Self {
            let simulation = Simulation { now: start, lap_start: start, ..Simulation::default() };
            Self(Rc::new(Simulation { step_time, ..simulation }.into()))
        }

        fn at_load(&self, load: f64, stop: &'static AtomicBool) -> BurstEngine<Self> {
            let limits = Limits { max_load: Some(load), ..Limits::default() };
            let throttle = Throttle::new(limits, || None).unwrap().unwrap();
            BurstEngine::new(Box::new(self.clone()), throttle, self.clone(), stop)
        }

        fn enqueue(&self, steps: usize) -> Result<()> {
            let simulation = &mut *self.0.borrow_mut();
            let start = simulation.done_at();
            let end = start + simulation.step_time * steps as u32;
            simulation.busy.push(start..end);
            simulation.now = simulation.now.max(end.saturating_sub(QUEUE_TIME));
            Ok(())
        }

        fn busy_time(&self) -> Duration {
            self.0.borrow().busy.iter().map(|span| span.end - span.start).sum()
        }

        fn is_busy(&self, time: Duration) -> bool {
            self.0.borrow().busy.iter().any(|span| span.contains(&time))
        }
    }

    impl Clock for Machine {
        fn lap(&mut self) -> Duration {
            let Simulation { now, lap_start, .. } = &mut *self.0.borrow_mut();
            *now - std::mem::replace(lap_start, *now)
        }

        fn date(&self) -> Duration {
            self.0.borrow().now
        }

        fn sleep(&mut self, time: Duration) {
            self.0.borrow_mut().now += time;
        }
    }

    #[rustfmt::skip]
    impl Engine for Machine {
        fn describe(&self) -> String { unreachable!() }
        fn length(&self) -> Option<u32> { unreachable!() }
        fn load(&mut self, _: Register, _: &Residue) -> Result<()> { unreachable!() }
        fn read(&mut self, _: Register) -> Result<Readback> { unreachable!() }
        fn copy(&mut self, _: Register, _: Register) -> Result<()> { unreachable!() }
        fn compare(&mut self, _: Register, _: Register) -> Result<Comparison> { unreachable!() }
        fn prepare(&mut self, _: Multiplicand, _: Register) -> Result<()> { self.enqueue(1) }
        fn multiply(&mut self, _: Register, _: Multiplicand) -> Result<()> { self.enqueue(1) }
        fn square(&mut self, _: Register, steps: &[Step]) -> Result<()> { self.enqueue(steps.len()) }

        fn multiply_by_differences(&mut self, _: Register, pairs: &[Difference]) -> Result<()> {
            self.enqueue(pairs.len())
        }

        fn settle(&mut self) -> Result<Health> {
            let simulation = &mut *self.0.borrow_mut();
            simulation.now = simulation.done_at();
            Ok(simulation.findings.pop().unwrap_or_default())
        }
    }

    /// Does a mix of long and short calls until the simulated time is `seconds`.
    fn work_until(machine: &Machine, engine: &mut impl Engine, seconds: u64) {
        let factor = Multiplicand(0);
        while machine.date().as_secs() < seconds {
            engine.square(X, &[Step::Plain; 1000]).unwrap();
            engine.prepare(factor, X).unwrap();
            engine.multiply_by_differences(X, &[(factor, factor); 300]).unwrap();
            (0..100).for_each(|_| engine.multiply(X, factor).unwrap());
        }
    }

    #[test]
    fn the_device_works_for_its_share_of_the_time_in_short_bursts_at_any_speed() {
        for micros in [20, 146, 5_000, 700_000] {
            for load in [0.01, 0.25, 0.6, 0.95] {
                let step_time = Duration::from_micros(micros);
                let machine = Machine::new(Duration::ZERO, step_time);
                let mut engine = machine.at_load(load, &NEVER);
                work_until(&machine, &mut engine, 10);
                let idle_share = engine.throttle.state().idle_time.div_duration_f64(machine.date());
                assert!((idle_share + load - 1.0).abs() < 0.01, "{idle_share} for {load}");
                let share = machine.busy_time().div_duration_f64(machine.date());
                assert!((share - load).abs() < 0.01, "{share} for {load} at {micros} µs");
                let longest = PERIOD.mul_f64(1.5 * load) + step_time;
                let busy = &machine.0.borrow().busy;
                for burst in busy.chunk_by(|earlier, later| earlier.end == later.start) {
                    assert!(burst[burst.len() - 1].end - burst[0].start <= longest);
                }
            }
        }
    }

    #[test]
    fn workers_on_one_card_rest_at_the_same_time() {
        let machines = [(0, 146), (37, 310)].map(|(start, micros)| {
            let machine = Machine::new(Duration::from_millis(start), Duration::from_micros(micros));
            work_until(&machine, &mut machine.at_load(0.6, &NEVER), 3);
            machine
        });
        let is_busy = |&millis: &u64| {
            machines.iter().any(|machine| machine.is_busy(Duration::from_millis(millis)))
        };
        let busy_millis = (1000..3000).filter(is_busy).count();
        assert!((1180..1240).contains(&busy_millis), "{busy_millis}");
    }

    #[test]
    fn a_fault_that_a_rest_finds_reaches_the_caller_once() {
        let machine = Machine::new(Duration::ZERO, Duration::from_millis(1));
        let mut engine = machine.at_load(0.5, &NEVER);
        let mut reported = |findings: &[(f32, bool)]| {
            let health = |&(roundoff, faulted)| Health { roundoff, faulted };
            machine.0.borrow_mut().findings = findings.iter().map(health).collect();
            engine.square(X, &[Step::Plain; 500]).unwrap();
            assert!(machine.0.borrow().findings.is_empty());
            engine.settle().unwrap()
        };
        let worst = reported(&[(0.1, false), (0.45, false), (0.2, true)]);
        assert_eq!(worst, Health { roundoff: 0.45, faulted: true });
        assert!(reported(&[(0.1, false), (f32::NAN, false), (0.1, false)]).roundoff.is_nan());
        assert_eq!(reported(&[]), Health::default());
    }

    #[test]
    fn a_long_wait_of_the_host_earns_no_long_rest() {
        let mut machine = Machine::new(Duration::ZERO, Duration::from_millis(1));
        let mut engine = machine.at_load(0.5, &NEVER);
        machine.sleep(Duration::from_secs(600));
        engine.square(X, &[Step::Plain; 100]).unwrap();
        assert!(machine.date() < Duration::from_secs(601));
    }

    #[test]
    fn a_stop_ends_all_resting() {
        static STOP: AtomicBool = AtomicBool::new(true);
        let machine = Machine::new(Duration::ZERO, Duration::from_millis(1));
        work_until(&machine, &mut machine.at_load(0.01, &STOP), 1);
        assert_eq!(machine.0.borrow().done_at(), machine.busy_time());
    }
}
