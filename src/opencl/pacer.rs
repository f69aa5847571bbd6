//! Keeps the host a little ahead of the device at low CPU usage. It avoids OpenCL's blocking calls,
//! in which NVIDIA's driver spins (busy-waits) on a core.
//!
//! Commands go out in batches, each followed by a [`Marker`]. The host polls the oldest marker
//! between short sleeps (naps), and sizes the next batch by how long the last batch took.

use std::collections::VecDeque;
use std::thread;
use std::time::{Duration, Instant};

use super::error::Result;

/// How long a batch of commands should take. Up to three batches are in flight, so the device still
/// has two to run while the host sleeps.
const BATCH_TIME: Duration = Duration::from_millis(20);
/// The most commands in a batch. This bounds the backlog when slow commands follow quick ones, and
/// keeps the queue below the depth at which a driver's enqueue call blocks.
const MAX_BATCH: u32 = 256;
const SHORTEST_NAP: Duration = Duration::from_micros(20);
/// The longest sleep while waiting for the device to finish all its commands.
const LONGEST_FINAL_NAP: Duration = Duration::from_micros(500);

/// A position in a command queue. It is reached once the device has run all commands before it.
pub(super) trait Marker {
    fn is_reached(&self) -> Result<bool>;
}

pub(super) struct Pacer<M> {
    /// The marker and size of each batch in flight, oldest first.
    in_flight: VecDeque<(M, u32)>,
    /// How many commands have been enqueued since the last marker.
    open: u32,
    batch_size: u32,
    /// When the device began the oldest batch, as near as the host can tell.
    oldest_began: Instant,
    last_batch_time: Duration,
}

impl<M: Marker> Pacer<M> {
    pub(super) fn new() -> Self {
        Self {
            in_flight: VecDeque::new(),
            open: 0,
            batch_size: 1,
            oldest_began: Instant::now(),
            last_batch_time: Duration::ZERO,
        }
    }

    /// Counts an enqueued command, as `weight` ordinary ones. Returns true if the batch is now full
    /// and must be closed.
    pub(super) fn count(&mut self, weight: u32) -> bool {
        self.open += weight;
        self.open >= self.batch_size
    }

    /// Ends a batch of commands with `marker`, and waits until there is room for another batch.
    pub(super) fn close_batch(&mut self, marker: M) -> Result<()> {
        if self.in_flight.is_empty() {
            self.oldest_began = Instant::now();
        }
        self.in_flight.push_back((marker, std::mem::take(&mut self.open)));
        while self.in_flight.len() > self.reserve()
            && let Some((marker, size)) = self.in_flight.pop_front()
        {
            let longest = BATCH_TIME / 4;
            wait(&marker, (self.last_batch_time / 4).clamp(SHORTEST_NAP, longest), longest)?;
            self.learn(size, self.oldest_began.elapsed());
            self.oldest_began = Instant::now();
        }
        Ok(())
    }

    /// How many batches stay queued while the host enqueues the next: two, or one if a single
    /// command outlasts [`BATCH_TIME`].
    fn reserve(&self) -> usize {
        if self.batch_size == 1 && self.last_batch_time > BATCH_TIME { 1 } else { 2 }
    }

    /// Adjusts the batch size, given that `size` commands took `time`. The size shrinks at once but
    /// grows slowly, because a delayed host finds batches already done and underestimates their
    /// time.
    fn learn(&mut self, size: u32, time: Duration) {
        let fits = f64::from(size) * BATCH_TIME.div_duration_f64(time);
        self.batch_size = (fits as u32).min(self.batch_size * 3 / 2 + 1).clamp(1, MAX_BATCH);
        self.last_batch_time = time;
    }

    /// Waits for all commands up to `marker`. Later commands may be much slower, so the batch size
    /// is reset to 1.
    pub(super) fn drain(&mut self, marker: &M) -> Result<()> {
        let earlier = std::mem::replace(self, Self::new()).in_flight;
        // Earlier markers are polled too, since the last one may not report an earlier failure.
        let mut markers = earlier.iter().map(|(marker, _)| marker).chain([marker]);
        markers.try_for_each(|marker| wait(marker, SHORTEST_NAP, LONGEST_FINAL_NAP))
    }
}

/// Polls until `marker` is reached. Each sleep is an eighth of the time waited so far, within the
/// given limits, so the wait overshoots by about an eighth at most.
fn wait(marker: &impl Marker, shortest_nap: Duration, longest_nap: Duration) -> Result<()> {
    let start = Instant::now();
    while !marker.is_reached()? {
        thread::sleep((start.elapsed() / 8).clamp(shortest_nap, longest_nap));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::opencl::error::During;

    /// A marker that is reached after `polls_left` polls, and then writes its `position` to `done`.
    struct Fake<'a> {
        polls_left: Cell<u32>,
        position: u32,
        done: &'a Cell<u32>,
    }

    impl Marker for Fake<'_> {
        fn is_reached(&self) -> Result<bool> {
            let reached = self.polls_left.replace(self.polls_left.get().saturating_sub(1)) == 0;
            if reached {
                self.done.set(self.position);
            }
            Ok(reached)
        }
    }

    impl Marker for std::result::Result<bool, i32> {
        fn is_reached(&self) -> Result<bool> {
            self.during("a test")
        }
    }

    #[test]
    fn the_host_stays_at_most_three_batches_ahead() {
        let done = Cell::new(0);
        let marker = |position| Fake { polls_left: Cell::new(2), position, done: &done };
        let mut pacer = Pacer::new();
        for position in 1..=3000 {
            if pacer.count(1) {
                pacer.close_batch(marker(position)).unwrap();
                assert!(done.get() < position, "the device was left with nothing to do");
            }
            assert!(position - done.get() < 3 * MAX_BATCH);
        }
        pacer.drain(&marker(3000)).unwrap();
        assert_eq!((done.get(), pacer.batch_size), (3000, 1));
    }

    #[test]
    fn a_long_command_fills_a_batch_as_its_weight_of_short_ones_would() {
        let mut pacer = Pacer::<Fake> { batch_size: 200, ..Pacer::new() };
        assert_eq!([64; 4].map(|weight| pacer.count(weight)), [false, false, false, true]);
    }

    #[test]
    fn batches_settle_on_the_speed_of_the_commands() {
        for (micros, batch_size, reserve) in
            [(0, 256, 2), (3, 256, 2), (70, 256, 2), (900, 22, 2), (15_000, 1, 2), (300_000, 1, 1)]
        {
            let mut pacer = Pacer::<Fake>::new();
            for _ in 0..20 {
                pacer.learn(pacer.batch_size, Duration::from_micros(micros) * pacer.batch_size);
            }
            assert_eq!((pacer.batch_size, pacer.reserve()), (batch_size, reserve), "{micros} µs");
        }
    }

    #[test]
    fn batches_shrink_at_once_and_grow_slowly() {
        let mut pacer = Pacer::<Fake> { batch_size: MAX_BATCH, ..Pacer::new() };
        pacer.learn(MAX_BATCH, BATCH_TIME * 32);
        assert_eq!(pacer.batch_size, 8);
        pacer.learn(8, Duration::ZERO);
        assert_eq!(pacer.batch_size, 13);
    }

    #[test]
    fn a_failure_is_reported_though_later_markers_succeed() {
        let mut pacer = Pacer::new();
        pacer.close_batch(Err(-5)).unwrap();
        let error = pacer.drain(&Ok(true)).unwrap_err();
        assert_eq!(error.to_string(), "a test failed: CL_OUT_OF_RESOURCES (-5)");
    }
}
