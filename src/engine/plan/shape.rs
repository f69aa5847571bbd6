//! How one work-group transforms its two lines. `cl/fft_line.cl` is the other half of this.

use std::fmt;

use super::limits::Limits;

pub(crate) const MOST_STAGES: usize = 4;
pub(crate) const MOST_RADIX: u32 = 16;
const WARP: u32 = 32;
/// Of an NVIDIA multiprocessor.
const REGISTERS: u32 = 1 << 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    /// Two to four of them.
    pub(crate) radices: Vec<u32>,
    pub(crate) threads: u32,
    /// How much of an element crosses local memory at a time.
    pub(crate) slice_bytes: u32,
    /// The most that a thread may use, on NVIDIA.
    pub(crate) registers: u32,
    /// Of the components that a group takes.
    pub(crate) element_bytes: u32,
}

impl Shape {
    /// A thread holds twice the last radix in points, so the stages before it have about that
    /// radix, and the first takes what is left. `None` if there is no such shape for the device.
    pub(crate) fn ending_in(
        last: u32,
        points: u32,
        element_bytes: u32,
        limits: &Limits,
    ) -> Option<Self> {
        let usual = (2 * last).next_power_of_two().min(MOST_RADIX);
        let mut rest = Some(points / last).filter(|_| points.is_multiple_of(last))?;
        let mut radices = vec![last];
        while rest > usual && rest.is_multiple_of(2) {
            let radix = usual.min(1 << rest.trailing_zeros());
            radices.push(radix);
            rest /= radix;
        }
        // 33 is too large for a radix, so the second takes its factor of 3.
        if let ([_, .., second], 33) = (&mut radices[..], rest) {
            (*second, rest) = (3 * *second, 11);
        }
        radices.push(rest);
        radices.reverse();
        let shape =
            Self::with_radices(radices, element_bytes, limits.local_bytes)?.within(limits)?;
        Some(shape.with_unreported_local_memory(limits).unwrap_or(shape))
    }

    fn with_radices(radices: Vec<u32>, element_bytes: u32, local_bytes: u64) -> Option<Self> {
        let is_valid = (2..=MOST_STAGES).contains(&radices.len())
            && radices.iter().all(|radix| (2..=MOST_RADIX).contains(radix))
            && radices[1..].iter().any(|radix| radix.is_multiple_of(2));
        let radices = is_valid.then_some(radices)?;
        let mut shape = Self { radices, threads: 0, slice_bytes: 0, registers: 0, element_bytes };
        let points = shape.max_radix().max(2 * shape.last_radix());
        let threads_for = |&radix: &u32| (2 * shape.line() / radix).div_ceil(points / radix);
        let threads = shape.radices.iter().map(threads_for).max()?.max(shape.last_blocks());
        shape.threads = if threads > WARP { threads.next_multiple_of(WARP) } else { threads };
        shape.registers = shape.usual_registers().min(shape.most_registers());
        shape.sliced_for(local_bytes)
    }

    /// Twice what the points take, or 48 more than that. Then a multiprocessor holds two groups of 256
    /// threads with 16 complex doubles each, and three with 16 residues.
    fn usual_registers(&self) -> u32 {
        let held = self.points() * self.element_bytes / 4;
        if self.element_bytes == 8 && held <= 32 {
            return (held + 48).next_multiple_of(8);
        }
        (2 * held).next_power_of_two().clamp(64, 255)
    }

    /// Each quarter of a multiprocessor has its own registers, and takes whole warps.
    fn most_registers(&self) -> u32 {
        (REGISTERS / self.threads.next_multiple_of(4 * WARP) / 8 * 8).min(255)
    }

    /// Largest first.
    fn slice_sizes(&self) -> impl Iterator<Item = u32> {
        [16, 8, 4, 2].into_iter().filter(|&bytes| self.element_bytes.is_multiple_of(bytes))
    }

    /// With the largest slices that fit.
    fn sliced_for(&self, local_bytes: u64) -> Option<Self> {
        let mut sliced = self.slice_sizes().map(|slice_bytes| Self { slice_bytes, ..self.clone() });
        sliced.find(|shape| shape.local_bytes() <= local_bytes)
    }

    /// With a share of the local memory that the driver does not report, if there is any.
    fn with_unreported_local_memory(&self, limits: &Limits) -> Option<Self> {
        let share = limits.unreported_local_bytes? / u64::from(self.resident_groups());
        // The driver keeps 1 KiB for each group.
        self.sliced_for(share - 1024)
    }

    /// With no more local memory than the driver reports.
    pub(crate) fn with_reported_local_memory(&self, limits: &Limits) -> Option<Self> {
        self.sliced_for(limits.local_bytes)
    }

    /// On one multiprocessor.
    pub(crate) fn resident_groups(&self) -> u32 {
        (REGISTERS / self.threads.next_multiple_of(WARP) / self.registers).clamp(1, 16)
    }

    /// Where local memory limits the groups on a multiprocessor, smaller slices admit more.
    pub(crate) fn with_smaller_slices(&self) -> Option<Self> {
        self.sliced_for(self.local_bytes() - 1)
    }

    /// With few enough registers for one more group on a multiprocessor, or for one fewer.
    pub(crate) fn with_other_register_limits(&self) -> impl Iterator<Item = Self> {
        let groups = [self.resident_groups() + 1, self.resident_groups() - 1];
        let limits = groups.into_iter().filter_map(|n| REGISTERS.checked_div(n * self.threads));
        limits
            .map(|registers| (registers / 8 * 8).min(self.most_registers()))
            .map(|registers| Self { registers, ..self.clone() })
            .filter(|shape| shape.registers > 24 + shape.points() * shape.element_bytes / 4)
    }

    /// Reads `15x16x8`, perhaps followed by `/t256` (threads), `/s8` (slice) or `/r128` (registers).
    pub(crate) fn parse(text: &str, element_bytes: u32, limits: &Limits) -> Option<Self> {
        let mut parts = text.split('/');
        let radices = parts.next()?.split('x').map(|part| part.parse().ok());
        let mut shape =
            Self::with_radices(radices.collect::<Option<_>>()?, element_bytes, limits.local_bytes)?;
        for part in parts {
            let (key, value) = part.split_at_checked(1)?;
            match (key, value.parse().ok()?) {
                ("t", threads) => shape.threads = threads,
                ("s", bytes) if shape.slice_sizes().any(|size| size == bytes) => {
                    shape.slice_bytes = bytes
                }
                ("r", registers @ 16..=255) => shape.registers = registers,
                _ => return None,
            }
        }
        shape.within(limits)
    }

    fn within(self, limits: &Limits) -> Option<Self> {
        let fits = (self.last_blocks()..=limits.group_size).contains(&self.threads)
            && self.local_bytes() <= limits.most_local_bytes();
        fits.then_some(self)
    }

    pub(crate) fn local_bytes(&self) -> u64 {
        let twiddles = (self.shared_twiddles() + self.last_radix()) * self.element_bytes;
        // The margin is for the number of the lines, and for what drivers keep there.
        (self.slots() * self.slice_bytes + twiddles + 256).into()
    }

    pub(crate) fn line(&self) -> u32 {
        self.radices.iter().product()
    }

    pub(crate) fn last_radix(&self) -> u32 {
        self.radices[self.radices.len() - 1]
    }

    pub(crate) fn max_radix(&self) -> u32 {
        self.radices.iter().copied().fold(0, u32::max)
    }

    /// The number of blocks that `stage` splits.
    pub(crate) fn blocks(&self, stage: usize) -> u32 {
        self.radices[..stage].iter().product()
    }

    pub(crate) fn last_blocks(&self) -> u32 {
        self.line() / self.last_radix()
    }

    /// The distance in points between the inputs of a butterfly.
    pub(crate) fn stride(&self, stage: usize) -> u32 {
        self.line() / self.blocks(stage + 1)
    }

    /// The lowest frequency in a block of `stage`: its number with the digits reversed.
    pub(crate) fn frequency(&self, stage: usize, block: u32) -> u32 {
        let digit = |earlier| block / (self.blocks(stage) / self.blocks(earlier + 1));
        (0..stage).map(|s| digit(s) % self.radices[s] * self.blocks(s)).sum()
    }

    /// The slots of an exchange, with padding and with spare blocks to fill whole warps.
    pub(crate) fn slots(&self) -> u32 {
        let warp = if self.threads < WARP { 1 } else { WARP };
        let items = |stage: usize| {
            let is_last = stage + 1 == self.radices.len();
            let threads_per_block = if is_last { 1 } else { 2 * self.stride(stage) };
            let threads = (self.blocks(stage) * threads_per_block).next_multiple_of(warp);
            threads.div_ceil(threads_per_block) * 2 * self.line() / self.blocks(stage)
        };
        let items = (1..self.radices.len()).map(items).fold(0, u32::max);
        items + items / (2 * self.last_radix())
    }

    pub(crate) fn shared_twiddles(&self) -> u32 {
        (1..self.radices.len()).map(|stage| self.blocks(stage)).sum()
    }

    /// The most points that a thread holds in any stage.
    pub(crate) fn points(&self) -> u32 {
        let held = |&radix: &u32| (2 * self.line() / radix).div_ceil(self.threads) * radix;
        self.radices.iter().map(held).fold(2 * self.last_radix(), u32::max)
    }
}

/// The alternate form has everything, as [`Shape::parse`] reads it.
impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let radices: Vec<String> = self.radices.iter().map(u32::to_string).collect();
        write!(f, "{}", radices.join("x"))?;
        if f.alternate() {
            write!(f, "/t{}/s{}/r{}", self.threads, self.slice_bytes, self.registers)?;
        }
        Ok(())
    }
}
