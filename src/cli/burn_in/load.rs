//! The burn-in's work on the device: squarings and the memory test in turn. It has a thread of its
//! own, so that there is a verdict even if the driver hangs.

use std::time::{Duration, Instant};

use crossbeam_channel::Sender;

use crate::daemon::watchdog::{self, Watched};
use crate::device::Card;
use crate::device::sensors::Readings;
use crate::engine::check::memory::MemoryTest;
use crate::engine::check::squarings::{self, Round, Squarings};
use crate::engine::select::{EngineSettings, Selector};
use crate::engine::{Engine, EngineFactory, Result, Want};
use crate::opencl;
use crate::os::AwakeInstant;

/// Today's front of first tests, and then smaller sizes for a device that cannot hold it.
const EXPONENTS: [u32; 4] = [148_800_013, 85_000_007, 13_466_917, 1_257_787];
/// The time for one round of squarings and one turn of the memory test. A check idles the device
/// while the host compares, so shorter turns would lower the load.
const LONGEST_CYCLE: Duration = Duration::from_secs(15);
const FEWEST_CYCLES: u32 = 4;
/// Squarings get most of the time, since they draw the most power. The patterns stay in memory
/// meanwhile, which tests that a hot card keeps them.
const SQUARINGS_SHARE: f64 = 0.8;

pub(in crate::cli) struct Load {
    pub(in crate::cli) settings: EngineSettings,
    pub(in crate::cli) exponent: Option<u32>,
    pub(in crate::cli) duration: Duration,
    pub(in crate::cli) most_memory: Option<u64>,
}

pub(super) enum News {
    Began {
        card: Option<Card>,
        exponent: u32,
        engine: String,
        memory_bytes: u64,
    },
    Squared(Round, Duration),
    CheckedMemory {
        wrong_words: u32,
        passes: u32,
    },
    Read(Readings),
    /// The driver has been silent for this long.
    Hung(Duration),
    /// `Ok(true)` if the load ran for its whole duration.
    Ended(Result<bool>),
}

impl Load {
    /// Returns false if `is_stopping` ended the load early.
    pub(super) fn run(&self, news: &Sender<News>, is_stopping: impl Fn() -> bool) -> Result<bool> {
        let tell = |item| drop(news.send(item));
        let engines = Watched(Selector::new(self.settings.clone()));
        let (exponent, engine) = self.open(&engines)?;
        let (card, description) = (engines.last_card(), engine.describe());
        let mut squarings = Squarings::new(engine, exponent)?;
        let open_memory = || {
            let device = opencl::select(&self.settings.selection)?;
            MemoryTest::open(&device, &self.settings.build, self.most_memory)
        };
        // The built-in engine has no card, and so no memory to test.
        let memory = card.is_some().then(|| watchdog::opening(open_memory));
        let mut memory = memory.transpose()?.flatten();
        let memory_bytes = memory.as_ref().map_or(0, MemoryTest::bytes);
        tell(News::Began { card, exponent, engine: description, memory_bytes });

        let (start, cycle) =
            (AwakeInstant::now(), LONGEST_CYCLE.min(self.duration / FEWEST_CYCLES));
        let is_over = |turn: Instant, share: f64| {
            turn.elapsed() >= cycle.mul_f64(share) || start.elapsed() >= self.duration
        };
        while !is_stopping() {
            let turn = Instant::now();
            let round = squarings.round(|| is_stopping() || is_over(turn, SQUARINGS_SHARE))?;
            tell(News::Squared(round, turn.elapsed()));
            let (turn, mut is_done) = (Instant::now(), memory.is_none());
            while let Some(memory) = memory.as_mut().filter(|_| !is_done) {
                if is_stopping() {
                    return Ok(false);
                }
                let wrong_words = watchdog::watch(|| memory.check_next())?;
                tell(News::CheckedMemory { wrong_words, passes: memory.passes() });
                // However short the burn-in, each bit is tried both as 0 and as 1.
                is_done = memory.passes() >= 2 && is_over(turn, 1.0 - SQUARINGS_SHARE);
            }
            if start.elapsed() >= self.duration {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Opens an engine for the user's exponent, or else for the first of [`EXPONENTS`] that fits.
    fn open(&self, engines: &dyn EngineFactory) -> Result<(u32, Box<dyn Engine>)> {
        let mut exponents = self.exponent.map_or(EXPONENTS.to_vec(), |exponent| vec![exponent]);
        loop {
            let exponent = exponents.remove(0);
            match engines.open(exponent, squarings::NEEDS, Want::BestFor(0)) {
                Err(error) if error.may_be_for_memory() && !exponents.is_empty() => {
                    log::info!("M{exponent} does not fit: {error}");
                }
                outcome => return outcome.map(|engine| (exponent, engine)),
            }
        }
    }
}
