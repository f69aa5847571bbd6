//! A clock that stands still while the process is suspended, by Ctrl-Z, SIGSTOP or system sleep.
//!
//! No system offers one: `Instant` runs on through SIGSTOP, and on Windows through sleep too. So a
//! thread reads the clock often, and a long gap between two readings shows a suspension.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

const READ_EVERY: Duration = Duration::from_millis(200);
/// A longer gap between readings is a suspension. A shorter one may come from a busy host.
const LONGEST_GAP: Duration = Duration::from_secs(1);

static CLOCK: LazyLock<Mutex<Clock>> = LazyLock::new(|| {
    thread::spawn(|| {
        loop {
            thread::sleep(READ_EVERY);
            AwakeInstant::now();
        }
    });
    Mutex::new(Clock { last_read: Instant::now(), awake: Duration::ZERO })
});

/// Like `Instant`, but the time between two of them leaves out suspensions.
#[derive(Clone, Copy)]
pub(crate) struct AwakeInstant(Duration);

struct Clock {
    last_read: Instant,
    awake: Duration,
}

impl AwakeInstant {
    pub(crate) fn now() -> Self {
        let mut clock = CLOCK.lock().unwrap_or_else(PoisonError::into_inner);
        Self(clock.read(Instant::now()))
    }

    pub(crate) fn elapsed(self) -> Duration {
        Self::now().0 - self.0
    }
}

impl Clock {
    fn read(&mut self, now: Instant) -> Duration {
        let gap = now - std::mem::replace(&mut self.last_read, now);
        // A suspension begins, on average, halfway between two readings.
        self.awake += if gap > LONGEST_GAP { READ_EVERY / 2 } else { gap };
        self.awake
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_late_reading_counts_and_a_suspension_does_not() {
        let start = Instant::now();
        let mut clock = Clock { last_read: start, awake: Duration::ZERO };
        let readings = [200, 1100, 3_600_000, 3_600_200]
            .map(|millis| clock.read(start + Duration::from_millis(millis)).as_millis());
        assert_eq!(readings, [200, 1100, 1200, 1400]);
    }
}
