//! `--load` and `--max-temperature`: holds a card back by idling between bursts of work.
//!
//! The *load* is the share of the time for which the card works. After a burst of length b, the
//! worker rests for b (1 - load) / load. Clocks and power limits are never touched.

mod bursts;
mod thermometer;
mod thermostat;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use self::bursts::{BurstEngine, SystemClock};
use self::thermometer::Thermometer;
use self::thermostat::{LEAST_LOAD, LOAD_WITHOUT_SENSOR, Thermostat};
use crate::device::Card;
use crate::engine::{Engine, EngineFactory, Error, Needs, Result, Want};

/// The time of one burst and its rest. It is short beside the second in which a die warms, and long
/// beside the fraction of a millisecond that emptying and refilling the device's queue costs.
const PERIOD: Duration = Duration::from_millis(100);
/// The user is warned once the load has been at its least for this long.
const TOO_HOT_AFTER: Duration = Duration::from_secs(60);

/// The user's limits. Part of `status --json`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Limits {
    /// Above 0, and at most 1.
    pub(crate) max_load: Option<f64>,
    pub(crate) max_temperature_celsius: Option<f64>,
}

/// How a worker is held back at the moment. Part of `status --json`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Throttling {
    #[serde(flatten)]
    pub(crate) limits: Limits,
    pub(crate) load: f64,
    pub(crate) has_lost_sensor: bool,
}

/// Sets the load of a worker's engines. Its clones share one state.
#[derive(Clone)]
pub(crate) struct Throttle(Arc<Mutex<State>>);

struct State {
    throttling: Throttling,
    cooling: Option<(Thermometer, Thermostat)>,
    /// The time so far at [`LEAST_LOAD`] and above the temperature limit.
    too_hot_for: Duration,
    /// The sum of all rests.
    idle_time: Duration,
}

/// Makes engines that keep to the `throttle`. With no throttle, they are those of `engines`.
pub(crate) struct Throttled<F> {
    pub(crate) engines: F,
    pub(crate) throttle: Option<Throttle>,
    /// Ends all resting, so that the last check and checkpoint come in time.
    pub(crate) stop: &'static AtomicBool,
}

impl Throttle {
    /// `None` if there is no limit. `find_card` is called only for a limit on the temperature, and
    /// gives `None` if the work would run on no card.
    pub(crate) fn new(
        limits: Limits,
        find_card: impl FnOnce() -> Option<Card>,
    ) -> Result<Option<Self>> {
        let max_load = limits.max_load.unwrap_or(1.0);
        let cooling = match limits.max_temperature_celsius {
            Some(limit) => Some((thermometer_of(find_card())?, Thermostat::new(limit, max_load))),
            None if max_load < 1.0 => None,
            None => return Ok(None),
        };
        log::info!("the work is held to {limits}");
        let throttling = Throttling { limits, load: max_load, has_lost_sensor: false };
        let (too_hot_for, idle_time) = Default::default();
        let state = State { throttling, cooling, too_hot_for, idle_time };
        Ok(Some(Self(Arc::new(Mutex::new(state)))))
    }

    pub(crate) fn throttling(&self) -> Throttling {
        self.state().throttling
    }

    /// The load for the next burst, after a burst and a rest of these lengths.
    fn next_load(&self, burst: Duration, rest: Duration) -> f64 {
        let State { throttling, cooling, too_hot_for, idle_time } = &mut *self.state();
        *idle_time += rest;
        let Some((thermometer, thermostat)) = cooling else { return throttling.load };
        let (celsius, limit) = (thermometer.celsius(), thermostat.limit_celsius);
        throttling.load = thermostat.next_load(celsius, burst + rest);
        match (std::mem::replace(&mut throttling.has_lost_sensor, celsius.is_none()), celsius) {
            (false, None) => log::warn!(
                "the temperature sensor has failed; the load stays within {:.0}% until it is back",
                LOAD_WITHOUT_SENSOR * 100.0
            ),
            (true, Some(celsius)) => log::info!("the temperature sensor is back: {celsius:.0} °C"),
            _ => {}
        }
        if *too_hot_for < TOO_HOT_AFTER && throttling.load <= LEAST_LOAD && celsius > Some(limit) {
            *too_hot_for += burst + rest;
            if *too_hot_for >= TOO_HOT_AFTER {
                log::warn!("the card stays above {limit} °C even at rest, so the work crawls");
            }
        }
        throttling.load
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn thermometer_of(card: Option<Card>) -> Result<Thermometer> {
    card.as_ref().and_then(Thermometer::of).ok_or_else(|| {
        let cause = card.map_or("this work would run on no card".into(), |card| {
            format!("none can be read on {card}")
        });
        Error::Unusable(format!(
            "--max-temperature needs a temperature sensor, and {cause}. --load needs no sensor"
        ))
    })
}

/// As in "78 °C and a load of 60%".
impl std::fmt::Display for Limits {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let temperature = self.max_temperature_celsius.map(|limit| format!("{limit} °C"));
        let load = self.max_load.map(|load| format!("a load of {:.0}%", load * 100.0));
        f.write_str(&Vec::from_iter(temperature.into_iter().chain(load)).join(" and "))
    }
}

#[deny(clippy::missing_trait_methods)]
impl<F: EngineFactory> EngineFactory for Throttled<F> {
    /// A search for the fastest plan is part of opening, so it times its plans with no rests.
    fn open(&self, exponent: u32, needs: Needs, want: Want) -> Result<Box<dyn Engine>> {
        let engine = self.engines.open(exponent, needs, want)?;
        Ok(match self.throttle.clone() {
            Some(throttle) => {
                Box::new(BurstEngine::new(engine, throttle, SystemClock::start(), self.stop))
            }
            None => engine,
        })
    }

    fn spare_multiplicands(
        &self,
        exponent: u32,
        needs: Needs,
        bytes: Option<u64>,
    ) -> Result<usize> {
        self.engines.spare_multiplicands(exponent, needs, bytes)
    }

    fn last_card(&self) -> Option<Card> {
        self.engines.last_card()
    }

    fn idle_time(&self) -> Duration {
        self.throttle.as_ref().map_or(Duration::ZERO, |throttle| throttle.state().idle_time)
    }
}
