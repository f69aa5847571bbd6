//! How often to check and save a checkpoint, and how to count faults that repeat.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::Fault;
use crate::gimps::ErrorCounts;

/// When to run an error check and save. The interval grows while checks pass, up to `longest_wait`,
/// and shrinks after a fault.
pub(super) struct Schedule {
    longest_wait: Duration,
    block: u32,
    goal: u32,
    blocks_between_checks: u32,
    last_iteration: u32,
    last_time: Instant,
}

impl Schedule {
    /// The number of blocks (of `block_length` iterations) before the first check. A check costs as
    /// much as one block, so it adds 1% at first. The interval doubles after each passed check.
    const FIRST_BLOCKS: u32 = 100;

    pub(super) fn new(longest_wait: Duration, block: u32, goal: u32) -> Self {
        let (blocks_between_checks, last_time) = (Self::FIRST_BLOCKS, Instant::now());
        Self { longest_wait, block, goal, blocks_between_checks, last_iteration: 0, last_time }
    }

    pub(super) fn start_at(&mut self, iteration: u32) {
        (self.last_iteration, self.last_time) = (iteration, Instant::now());
    }

    pub(super) fn passed(&mut self, iteration: u32) {
        let blocks = (iteration - self.last_iteration) / self.block;
        self.blocks_between_checks = (2 * blocks).max(1);
        self.start_at(iteration);
    }

    pub(super) fn failed(&mut self) {
        self.blocks_between_checks = self.blocks_between_checks.div_ceil(8);
    }

    pub(super) fn has_unchecked_work(&self, iteration: u32) -> bool {
        iteration > self.last_iteration
    }

    /// Whether to check now. A check that is due only by elapsed time is postponed while the host
    /// is still saving the previous state, since the engine would sit idle.
    pub(super) fn is_due(&self, iteration: u32, host_is_behind: bool) -> bool {
        let is_time_up = self.last_time.elapsed() >= self.longest_wait && !host_is_behind;
        self.iterations_left(iteration) == 0 || is_time_up && !self.is_in_last_block(iteration)
    }

    /// How many iterations to run before the next check: one short of the interval, since the check
    /// takes the last step itself.
    pub(super) fn iterations_left(&self, iteration: u32) -> u32 {
        if self.is_in_last_block(iteration) {
            return self.goal - iteration;
        }
        let between = self.blocks_between_checks.saturating_mul(self.block);
        (between - 1).saturating_sub(iteration - self.last_iteration)
    }

    /// No check is scheduled within one block of the goal, since the run checks at the goal anyway.
    fn is_in_last_block(&self, iteration: u32) -> bool {
        self.goal - iteration <= self.block
    }
}

/// Consecutive faults whose ranges of iterations overlap, so that they may have a single cause.
#[derive(Default)]
pub(super) struct Streak {
    faults: Vec<Fault>,
    stretch: Range<u32>,
}

impl Streak {
    /// Corrupt data gives a round-off of nearly 0.5 every time, so a round-off above this threshold
    /// does not show that the transform is too short, even if the same value repeats.
    const NOISE: f32 = 0.49;

    /// Records a fault that happened somewhere in the iterations `stretch`, which is empty if it
    /// came while loading a saved state. Returns the streak's length, this fault included.
    pub(super) fn extend(&mut self, stretch: Range<u32>, fault: Fault) -> u32 {
        if stretch.start >= self.stretch.end && stretch.start != self.stretch.start {
            self.faults.clear();
        }
        self.faults.push(fault);
        self.stretch = stretch;
        self.faults.len() as u32
    }

    /// Adds the latest fault to `errors`. As in Prime95, a round-off error that recurs with the
    /// same value is blamed on the transform, not the device: the first counts as an error, the
    /// second as `repeated`, and later ones not at all.
    pub(super) fn count(&self, errors: &mut ErrorCounts) {
        let Some(&last) = self.faults.last() else { return };
        let times = self.faults.iter().filter(|&&fault| fault == last).count();
        match last {
            Fault::Roundoff(..Self::NOISE) if times > 1 => {
                errors.repeated = errors.repeated.saturating_add(u32::from(times == 2));
            }
            _ => last.count(errors),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn checks_spread_out_while_they_pass_and_close_up_after_errors() {
        let mut schedule = Schedule::new(Duration::MAX, 1000, 136_279_841);
        assert_eq!(schedule.iterations_left(0), 99_999);
        schedule.passed(100_000);
        assert_eq!(schedule.iterations_left(100_000), 199_999);
        schedule.failed();
        assert_eq!(schedule.iterations_left(100_000), 24_999);
        (0..10).for_each(|_| schedule.failed());
        assert_eq!(schedule.iterations_left(100_000), 999);
    }

    #[test]
    fn a_streak_ends_once_a_check_gets_past_the_error() {
        let mut streak = Streak::default();
        let lengths = [0..100, 50..60, 50..50, 50..50, 50..70, 70..90]
            .map(|at| streak.extend(at, Fault::Gerbicz));
        assert_eq!(lengths, [1, 2, 3, 4, 5, 1]);
    }

    #[test]
    fn only_a_roundoff_that_recurs_identically_counts_as_repeated() {
        let counts = |faults: &[Fault]| {
            let (mut streak, mut errors) = (Streak::default(), ErrorCounts::default());
            for &fault in faults {
                streak.extend(0..100, fault);
                streak.count(&mut errors);
            }
            (errors.total(), errors.repeated)
        };
        assert_eq!(counts(&[Fault::Roundoff(0.4375); 2]), (1, 1));
        assert_eq!(counts(&[Fault::Roundoff(0.4375); 3]), (1, 1));
        assert_eq!(counts(&[Fault::Roundoff(0.4375), Fault::Roundoff(0.41)]), (2, 0));
        for fault in [Fault::Roundoff(0.5), Fault::Reported, Fault::Gerbicz] {
            assert_eq!(counts(&[fault; 2]), (2, 0));
        }
    }
}
