//! Reads a card's temperature on a thread, so that a slow or hung sensor holds up no test.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use super::PERIOD;
use crate::device::Card;
use crate::device::sensors::Sensors;
use crate::os::AwakeInstant;

/// A sensor that has given no reading for this long has failed.
const STALE_AFTER: Duration = Duration::from_secs(2);
/// Drivers report 0 °C, or all bits set, for a sensor that does not work.
const PLAUSIBLE_CELSIUS: Range<f64> = 1.0..150.0;

pub(super) struct Thermometer(Arc<Mutex<(AwakeInstant, f64)>>);

impl Thermometer {
    /// `None` if the card gives no temperature.
    pub(super) fn of(card: &Card) -> Option<Self> {
        let sensors = Sensors::of(card)?;
        let read = move || {
            let celsius =
                sensors.temperature().filter(|found| PLAUSIBLE_CELSIUS.contains(found))?;
            Some((AwakeInstant::now(), celsius))
        };
        let latest = Arc::new(Mutex::new(read()?));
        let shared = Arc::downgrade(&latest);
        thread::spawn(move || {
            while let Some(latest) = shared.upgrade() {
                // Readings that kept step with the bursts would all see the die at its coolest, or
                // all at its hottest.
                thread::sleep(PERIOD.mul_f64(0.5 + fastrand::f64()));
                if let Some(reading) = read() {
                    *latest.lock().unwrap_or_else(PoisonError::into_inner) = reading;
                }
            }
        });
        Some(Self(latest))
    }

    /// `None` while the sensor fails.
    pub(super) fn celsius(&self) -> Option<f64> {
        let (read_at, celsius) = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        (read_at.elapsed() < STALE_AFTER).then_some(celsius)
    }
}
