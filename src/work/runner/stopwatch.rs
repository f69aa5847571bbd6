//! The overall speed of a run, in microseconds per iteration, for the log line at its end.

use std::fmt;
use std::time::Duration;

use crate::os::AwakeInstant;

/// Times a run from its first iteration to its last error check, checks and rollbacks included.
pub(super) struct Stopwatch {
    start: AwakeInstant,
    first_iteration: u32,
    iterations: u32,
    elapsed: Duration,
}

impl Stopwatch {
    pub(super) fn start(first_iteration: u32) -> Self {
        Self { start: AwakeInstant::now(), first_iteration, iterations: 0, elapsed: Duration::ZERO }
    }

    /// Records that the work up to `iteration` has passed its error check, and the time it took.
    pub(super) fn mark(&mut self, iteration: u32) {
        self.iterations = iteration.saturating_sub(self.first_iteration);
        self.elapsed = self.start.elapsed();
    }
}

impl fmt::Display for Stopwatch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (iterations, seconds) = (self.iterations, self.elapsed.as_secs_f64());
        if iterations == 0 {
            return f.write_str("no new iterations");
        }
        let each = seconds * 1e6 / f64::from(iterations);
        write!(f, "{iterations} iterations in {seconds:.2} s, {each:.1} µs/iteration overall")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_speed_is_the_whole_time_over_the_iterations_that_stand() {
        let mut stopwatch = Stopwatch::start(1000);
        assert_eq!(stopwatch.to_string(), "no new iterations");
        stopwatch.mark(21_000);
        stopwatch.elapsed = Duration::from_millis(2900);
        assert_eq!(stopwatch.to_string(), "20000 iterations in 2.90 s, 145.0 µs/iteration overall");
    }
}
