//! Chooses the load that holds a card at a temperature: a proportional-integral (PI) controller.
//!
//! A card warms in two steps. Its die gains up to 30 °C over the heat sink within about a second,
//! and the heat sink up to 50 °C over the air within about a minute.

use std::time::Duration;

/// The load never falls to zero, so a test still makes progress, however hot the room is.
pub(super) const LEAST_LOAD: f64 = 0.01;
/// The load that each degree of warming takes away at once. Times the die's quick rise this must
/// stay below 1, or a sensor that answers late would make the load swing.
const LOAD_PER_DEGREE: f64 = 0.03;
/// The load that is added each second for each degree below the limit, and taken away above it.
const LOAD_PER_DEGREE_SECOND: f64 = 0.015;
/// A reading stands for at most this time, so that no single reading moves the load far.
const LONGEST_STEP: Duration = Duration::from_millis(500);
/// The most load while the sensor gives no reading. A card at this load stays near its idle
/// temperature, so even a failed fan does no harm.
pub(super) const LOAD_WITHOUT_SENSOR: f64 = 0.1;

pub(super) struct Thermostat {
    pub(super) limit_celsius: f64,
    max_load: f64,
    load: f64,
    last_celsius: Option<f64>,
}

impl Thermostat {
    /// A die at full load can pass the limit before a reading shows it. So the thermostat starts as
    /// if the card had been at the limit and at rest: the first load is what its margin allows.
    pub(super) fn new(limit_celsius: f64, max_load: f64) -> Self {
        Self { limit_celsius, max_load, load: LEAST_LOAD, last_celsius: Some(limit_celsius) }
    }

    /// The load from now on, given the temperature after `time` at the last load.
    ///
    /// Both terms change the load itself (the *velocity form* of PI). So hours below the limit build
    /// up no sum that would have to be undone before the load can fall.
    pub(super) fn next_load(&mut self, celsius: Option<f64>, time: Duration) -> f64 {
        let last_celsius = std::mem::replace(&mut self.last_celsius, celsius);
        let load = match celsius {
            Some(celsius) => {
                let (rise, margin) =
                    (celsius - last_celsius.unwrap_or(celsius), self.limit_celsius - celsius);
                self.load - LOAD_PER_DEGREE * rise
                    + LOAD_PER_DEGREE_SECOND * margin * time.min(LONGEST_STEP).as_secs_f64()
            }
            None => self.load.min(LOAD_WITHOUT_SENSOR),
        };
        self.load = load.max(LEAST_LOAD).min(self.max_load);
        self.load
    }
}

#[cfg(test)]
mod tests {
    use super::super::PERIOD;
    use super::*;

    /// A part of a card, whose rise in °C approaches `full_rise` times the load, with the time
    /// constant `seconds`.
    #[derive(Clone, Copy, Debug)]
    struct Part {
        full_rise: f64,
        seconds: f64,
    }

    const fn card(die: (f64, f64), heat_sink: (f64, f64)) -> [Part; 2] {
        [
            Part { full_rise: die.0, seconds: die.1 },
            Part { full_rise: heat_sink.0, seconds: heat_sink.1 },
        ]
    }

    const DATA_CENTRE: [Part; 2] = card((20.0, 0.6), (15.0, 60.0));
    const DESKTOP: [Part; 2] = card((12.0, 3.0), (38.0, 70.0));
    const LAPTOP: [Part; 2] = card((25.0, 1.5), (30.0, 20.0));
    const PERIODS_PER_MINUTE: usize = 600;

    /// The highest and lowest temperature and the load in each period of ten minutes. The card is
    /// busy for the first part of each period. Its sensor gives whole degrees, is updated only in
    /// every `refresh`-th period, and is then half that time late.
    fn simulate(
        parts: [Part; 2],
        mut thermostat: Thermostat,
        refresh: usize,
        air: impl Fn(usize) -> f64,
    ) -> Vec<[f64; 3]> {
        const TICKS: u32 = 100;
        let tick = (PERIOD / TICKS).as_secs_f64();
        let (mut rises, mut at_ends, mut periods) = ([0.0; 2], vec![air(0)], Vec::new());
        for period in 0..10 * PERIODS_PER_MINUTE {
            let reading = at_ends[(period - period % refresh).saturating_sub(refresh / 2)];
            let load = thermostat.next_load(Some(reading.round()), PERIOD);
            let course = Vec::from_iter((0..TICKS).map(|index| {
                let busy = (load * f64::from(TICKS) - f64::from(index)).clamp(0.0, 1.0);
                for (rise, part) in rises.iter_mut().zip(parts) {
                    *rise += (part.full_rise * busy - *rise) * tick / part.seconds;
                }
                air(period) + rises[0] + rises[1]
            }));
            at_ends.extend(course.last());
            let extreme = |pick| course.iter().copied().reduce(pick).unwrap();
            periods.push([extreme(f64::max as fn(f64, f64) -> f64), extreme(f64::min), load]);
        }
        periods
    }

    #[test]
    fn quick_and_slow_cards_are_held_within_3_degrees_even_with_a_late_sensor() {
        for parts in [DATA_CENTRE, DESKTOP, LAPTOP] {
            for (share, refresh) in [0.25, 0.5, 0.8].into_iter().flat_map(|s| [(s, 1), (s, 10)]) {
                let limit = (35.0 + share * (parts[0].full_rise + parts[1].full_rise)).round();
                let periods = simulate(parts, Thermostat::new(limit, 1.0), refresh, |_| 35.0);
                for (period, [highest, lowest, load]) in periods.into_iter().enumerate() {
                    let may_be_cool = period < PERIODS_PER_MINUTE / 4 || load > 0.9;
                    assert!(
                        highest < limit + 3.0 && (may_be_cool || lowest > limit - 3.0),
                        "{parts:?}, {refresh}: {lowest} to {highest} for {limit} in {period}"
                    );
                }
            }
        }
    }

    #[test]
    fn a_cool_card_runs_at_full_load_and_is_caught_when_its_air_warms() {
        let air = |period: usize| 20.0 + (period as f64 / 100.0 - 30.0).clamp(0.0, 25.0);
        let periods = simulate(DESKTOP, Thermostat::new(78.0, 1.0), 1, air);
        let cool = &periods[20..5 * PERIODS_PER_MINUTE];
        assert!(cool.iter().map(|[.., load]| load).sum::<f64>() > 0.999 * cool.len() as f64);
        assert!(periods.iter().all(|&[highest, ..]| highest < 79.5));
        assert!(periods.last().is_some_and(|&[_, lowest, load]| lowest > 76.5 && load < 0.8));
    }

    #[test]
    fn the_load_keeps_to_its_bounds_and_falls_without_a_sensor() {
        let mut thermostat = Thermostat::new(70.0, 0.6);
        let mut settle = |celsius| (0..100).map(|_| thermostat.next_load(celsius, PERIOD)).last();
        let loads = [Some(40.0), None, Some(40.0), Some(90.0), None].map(|t| settle(t).unwrap());
        assert_eq!(loads, [0.6, LOAD_WITHOUT_SENSOR, 0.6, LEAST_LOAD, LEAST_LOAD]);
    }
}
