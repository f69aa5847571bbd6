//! How a work-group transforms two lines: radices, threads, registers. See `cl/fft_line.cl`.

use std::fmt;

use super::chips::MOST_REGISTERS;
use super::limits::Limits;

pub(crate) const MOST_STAGES: usize = 4;
pub(crate) const MOST_RADIX: u32 = 16;
/// The radices above [`MOST_RADIX`] that a first stage may have. In FP64, 24 points take 96 of a
/// thread's 128 registers.
const LARGE_FIRST_RADICES: [u32; 4] = [18, 20, 22, 24];
const WARP: u32 = 32;
/// The registers that a thread needs at least, beside those of its points.
const LEAST_WORKING_REGISTERS: u32 = 24;
/// The smallest [`Shape::slice_bytes`] that is usually worthwhile. Smaller slices let more groups
/// fit, but take so many rounds through local memory that fewer groups are faster.
const LEAST_USUAL_SLICE: u32 = 4;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Shape {
    /// The radix of each of two to four stages.
    pub(crate) radices: Vec<u32>,
    pub(crate) threads: u32,
    /// How many bytes of an element the threads exchange through local memory at a time.
    pub(crate) slice_bytes: u32,
    /// The most registers that a thread may use.
    pub(crate) registers: u32,
    /// The bytes of a point in this pass: all components for rows, one component for columns.
    pub(crate) element_bytes: u32,
}

impl Shape {
    /// The usual shape for a line of `points` points, with `last` as its last radix, or `None` if
    /// none fits the device. A thread holds 2 * `last` points, so the inner stages get a radix near
    /// that number, and the first stage gets the factor that is left.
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
        // A first radix of 33 would be too large, so the second stage takes over its factor of 3.
        if let ([_, .., second], 33) = (&mut radices[..], rest) {
            (*second, rest) = (3 * *second, 11);
        }
        radices.push(rest);
        radices.reverse();
        Some(Self::with_radices(radices, element_bytes, limits)?.within(limits)?.fitted(limits))
    }

    fn with_radices(radices: Vec<u32>, element_bytes: u32, limits: &Limits) -> Option<Self> {
        let is_usual = |radix: &u32| (2..=MOST_RADIX).contains(radix);
        let is_valid = (2..=MOST_STAGES).contains(&radices.len())
            && (is_usual(&radices[0]) || LARGE_FIRST_RADICES.contains(&radices[0]))
            && radices[1..].iter().all(is_usual)
            && radices[1..].iter().any(|radix| radix.is_multiple_of(2));
        let radices = is_valid.then_some(radices)?;
        let mut shape = Self { radices, threads: 0, slice_bytes: 0, registers: 0, element_bytes };
        let points = shape.max_radix().max(2 * shape.last_radix());
        let threads_for = |&radix: &u32| (2 * shape.line() / radix).div_ceil(points / radix);
        let threads = shape.radices.iter().map(threads_for).max()?.max(shape.last_blocks());
        shape.threads = if threads > WARP { threads.next_multiple_of(WARP) } else { threads };
        shape.registers = shape.usual_registers().min(limits.unit.register_share(1, shape.threads));
        shape.sliced_for(limits.local_bytes)
    }

    /// The registers that a thread's points take.
    fn held_registers(&self) -> u32 {
        self.points() * self.element_bytes / 4
    }

    /// A thread's register limit on an H100: twice the registers that its points take or, for up to
    /// 16 points of 8 bytes, those registers plus 48. If 256 threads hold 16 points each, a compute
    /// unit then fits two groups in FP64, or three with points of 8 bytes.
    fn usual_registers(&self) -> u32 {
        let held = self.held_registers();
        if self.element_bytes == 8 && held <= 32 {
            return (held + 48).next_multiple_of(8);
        }
        (2 * held).next_power_of_two().clamp(64, MOST_REGISTERS)
    }

    /// Estimates the registers that a thread needs so as not to spill, from the table that
    /// `docs/kernel-resources.sh` prints. Elements of 8 bytes occur only in the column pass with
    /// primes, where a thread holds many twiddles beside its points.
    pub(crate) fn registers_without_spills(&self, limits: &Limits) -> u32 {
        let held = self.held_registers();
        match (limits.is_nvidia, self.element_bytes) {
            // This is barely enough, but with more, only one such group would fit on a unit.
            (true, 8) if self.threads > 256 => 2 * held + 24,
            (true, 8) => 2 * held + 40,
            // Rows with three primes barely fit 128, and short ones spill on some chips.
            (true, 32) if self.threads < 128 => held + 80,
            (true, _) => held + 64,
            (false, 8) => 3 * held + 80,
            (false, _) => 2 * held + 64,
        }
    }

    /// This shape, with its local memory and registers fitted to one compute unit.
    ///
    /// Elements cross local memory in the largest pieces (`slice_bytes`) that leave room for as many
    /// groups as the registers allow, or else for two groups. A chip whose shapes we have timed keeps
    /// their register limits. On any other, a thread gets enough not to spill, and a share of the rest.
    pub(crate) fn fitted(mut self, limits: &Limits) -> Self {
        let unit = &limits.unit;
        if !limits.is_timed {
            self.registers = self.registers_without_spills(limits).min(MOST_REGISTERS);
        }
        let most_groups = unit.groups_for_registers(self.threads, self.registers);
        let sliced = |groups| {
            let shape = self.sliced_for(unit.local_share(groups).min(limits.most_local_bytes()));
            shape.filter(|shape| shape.slice_bytes >= LEAST_USUAL_SLICE)
        };
        let mut shape = sliced(most_groups).or_else(|| sliced(2)).unwrap_or(self);
        if !limits.is_timed {
            shape.registers = unit.register_share(shape.resident_groups(limits), shape.threads);
        }
        shape
    }

    /// The values of `slice_bytes` that divide an element, largest first.
    fn slice_sizes(&self) -> impl Iterator<Item = u32> {
        [16, 8, 4, 2].into_iter().filter(|&bytes| self.element_bytes.is_multiple_of(bytes))
    }

    /// This shape, with the largest `slice_bytes` that needs at most `local_bytes` of local memory.
    fn sliced_for(&self, local_bytes: u64) -> Option<Self> {
        let mut sliced = self.slice_sizes().map(|slice_bytes| Self { slice_bytes, ..self.clone() });
        sliced.find(|shape| shape.local_bytes() <= local_bytes && shape.has_enough_threads())
    }

    /// The groups that one compute unit holds at once.
    pub(crate) fn resident_groups(&self, limits: &Limits) -> u32 {
        let by_registers = limits.unit.groups_for_registers(self.threads, self.registers);
        by_registers.min(limits.unit.groups_for_local_memory(self.local_bytes()))
    }

    /// The most groups that one compute unit could hold at once, since a compiler may take fewer
    /// registers than it is allowed.
    pub(crate) fn most_resident_groups(&self, limits: &Limits) -> u32 {
        let registers = self.registers.min(self.held_registers() + LEAST_WORKING_REGISTERS);
        Self { registers, ..self.clone() }.resident_groups(limits)
    }

    /// This shape, refitted so that a compute unit holds one more group, or one fewer.
    pub(crate) fn with_other_occupancies(&self, limits: &Limits) -> impl Iterator<Item = Self> {
        let resident = self.resident_groups(limits);
        let with_groups = |groups| {
            let local_bytes = limits.unit.local_share(groups).min(limits.most_local_bytes());
            let registers = limits.unit.register_share(groups, self.threads);
            Some(Self { registers, ..self.sliced_for(local_bytes)? })
        };
        ([resident + 1, resident - 1].into_iter().filter(|&groups| groups > 0))
            .filter_map(with_groups)
            .filter(|shape| shape.registers > shape.held_registers() + LEAST_WORKING_REGISTERS)
    }

    /// This shape with the next smaller `slice_bytes`. It needs less local memory, so more groups
    /// may fit, which on an unknown chip only a timing can show.
    pub(crate) fn with_smaller_slices(&self) -> Option<Self> {
        self.sliced_for(self.local_bytes() - 1)
    }

    /// Reads `15x16x8`, perhaps followed by `/t256` (threads), `/s8` (slice) or `/r128` (registers).
    pub(crate) fn parse(text: &str, element_bytes: u32, limits: &Limits) -> Option<Self> {
        let mut parts = text.split('/');
        let radices = parts.next()?.split('x').map(|part| part.parse().ok());
        let mut shape = Self::with_radices(radices.collect::<Option<_>>()?, element_bytes, limits)?;
        for part in parts {
            let (key, value) = part.split_at_checked(1)?;
            match (key, value.parse().ok()?) {
                ("t", threads) => shape.threads = threads,
                ("s", bytes) if shape.slice_sizes().any(|size| size == bytes) => {
                    shape.slice_bytes = bytes
                }
                ("r", registers @ 16..=MOST_REGISTERS) => shape.registers = registers,
                _ => return None,
            }
        }
        shape.within(limits)
    }

    fn within(self, limits: &Limits) -> Option<Self> {
        let fits = self.threads <= limits.group_size
            && self.has_enough_threads()
            && self.local_bytes() <= limits.most_local_bytes();
        fits.then_some(self)
    }

    /// The thread ids among which the stages after the first are shared out. If the group has fewer
    /// threads, each takes several ids in turn. See "Rounds" in `cl/fft_line.cl`.
    pub(crate) fn ids(&self) -> u32 {
        if self.has_rounds() { self.last_blocks().next_multiple_of(WARP) } else { self.threads }
    }

    pub(crate) fn has_rounds(&self) -> bool {
        self.threads < self.last_blocks()
    }

    /// Whether there is a thread for each block of the last stage, or else the later stages can run
    /// in rounds. For that, local memory must hold whole elements, and each warp must keep the same
    /// points through all those stages.
    fn has_enough_threads(&self) -> bool {
        let held = 2 * self.last_radix();
        !self.has_rounds()
            || self.slice_bytes == self.element_bytes
                && self.threads >= WARP
                && self.threads.is_multiple_of(WARP)
                && self.radices[1..].iter().all(|&radix| self.held(radix, self.ids()) == held)
                && (WARP * held).is_multiple_of(2 * self.stride(0))
    }

    pub(crate) fn local_bytes(&self) -> u64 {
        let twiddles = (self.shared_twiddles() + self.last_radix()) * self.element_bytes;
        // The 256 bytes are for `Shared.lines` in `cl/fft_line.cl`, and for the driver.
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

    /// The lowest frequency (index of the transform's output) that `block` of `stage` leads to. It
    /// is `block` with its digits reversed, where the earlier stages' radices are the bases.
    pub(crate) fn frequency(&self, stage: usize, block: u32) -> u32 {
        let digit = |earlier| block / (self.blocks(stage) / self.blocks(earlier + 1));
        (0..stage).map(|s| digit(s) % self.radices[s] * self.blocks(s)).sum()
    }

    /// The number of entries in local memory through which threads exchange points. It includes
    /// padding, and spare entries for the idle threads of a partly used warp.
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
        let later = self.radices[1..].iter().map(|&radix| self.held(radix, self.ids()));
        let first = self.held(self.radices[0], self.threads);
        later.chain([first]).fold(2 * self.last_radix(), u32::max)
    }

    /// The points that a thread holds in a stage of this radix, which is shared out among `ids`.
    fn held(&self, radix: u32, ids: u32) -> u32 {
        (2 * self.line() / radix).div_ceil(ids) * radix
    }
}

/// `{:#}` prints everything, as [`Shape::parse`] reads it.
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
