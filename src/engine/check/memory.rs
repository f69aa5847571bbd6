//! The pattern test of a device's memory. `cl/memory_test.cl` has the patterns.

use crate::device::DeviceKind;
use crate::opencl::{
    Arg, Buffer, BuildSettings, Context, Device, Kernel, Part, Pinned, ProgramSource, Queue, Result,
};
use crate::os;

const THREADS: usize = 64;
const WORDS_EACH: usize = 32;
const MIB: u64 = 1 << 20;
/// A launch covers one buffer. At this size it takes a few ms on a GPU, far below the 2 s after
/// which a desktop resets the driver.
const LARGEST_BUFFER: u64 = 256 * MIB;
/// The least memory left free on a card, for the desktop and for the test's own context.
const LEAST_LEFT: u64 = 256 * MIB;

pub(crate) struct MemoryTest {
    pieces: Vec<Piece>,
    /// The position in `pieces` of the next one to check.
    next: usize,
    /// The pass that is under way. Pass 0 only writes, and is done when the test opens.
    pass: u32,
    check: Kernel,
    counts: Buffer<u32>,
    counts_on_host: Pinned<u32>,
    queue: Queue,
}

struct Piece {
    words: Buffer<u64>,
    /// The number of the piece's first word, among the words of all pieces.
    first: u64,
    groups: usize,
}

impl MemoryTest {
    /// Takes most of the device's free memory, but at most `most_bytes`, and writes the first
    /// pattern. `None` if no memory can be spared.
    pub(crate) fn open(
        device: &Device,
        build: &BuildSettings,
        most_bytes: Option<u64>,
    ) -> Result<Option<Self>> {
        let context = Context::new(device)?;
        let parts = vec![Part::File("memory_test.cl", include_str!("../../../cl/memory_test.cl"))];
        let mut source = ProgramSource { name: "memory-test".into(), parts, ..Default::default() };
        source.defines.set("WORDS_EACH", WORDS_EACH as u32);
        let program = context.build(&source, &BuildSettings { no_asm: true, ..build.clone() })?;
        let (write, check) = (program.kernel("write_pattern")?, program.kernel("check_pattern")?);
        let (counts, counts_on_host) = (context.buffer(2)?, context.pinned(2)?);
        let mut queue = Queue::new(&context, false)?;
        queue.fill(&counts, 0)?;

        let wanted = spare_bytes(device).min(most_bytes.unwrap_or(u64::MAX));
        let largest = device.info().max_allocation.unwrap_or(u64::MAX).min(LARGEST_BUFFER);
        let (mut pieces, mut taken) = (Vec::new(), 0);
        while let bytes @ 1.. = (wanted - taken).min(largest) / MIB * MIB {
            let (first, len) = (taken / 8, bytes as usize / 8);
            // Drivers allocate lazily, so only a finished write shows that the memory is there.
            let piece = context.buffer(len).and_then(|words| {
                let groups = len / (THREADS * WORDS_EACH);
                queue.launch(&write, groups, THREADS, &[(&words).into(), Arg::value(&first)])?;
                queue.finish().map(|()| Piece { words, first, groups })
            });
            match piece {
                Ok(piece) => pieces.push(piece),
                Err(error) if error.may_be_for_memory() => {
                    log::warn!("the memory test goes on with less than it asked for: {error}");
                    // A piece is given back, so that the driver has room for its own needs.
                    pieces.pop();
                    queue = Queue::new(&context, false)?;
                    break;
                }
                Err(error) => return Err(error),
            }
            taken += bytes;
        }
        let test = Self { pieces, next: 0, pass: 1, check, counts, counts_on_host, queue };
        Ok(Some(test).filter(|test| !test.pieces.is_empty()))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| (piece.groups * THREADS * WORDS_EACH * 8) as u64).sum()
    }

    /// How many times all the memory has been checked.
    pub(crate) fn passes(&self) -> u32 {
        self.pass - 1
    }

    /// Checks the next piece of the memory, writes the next pattern there, and returns the number
    /// of wrong words.
    pub(crate) fn check_next(&mut self) -> Result<u32> {
        let Piece { words, first, groups } = &self.pieces[self.next];
        let args = [words.into(), Arg::value(first), Arg::value(&self.pass), (&self.counts).into()];
        self.queue.fill(&self.counts, 0)?;
        self.queue.launch(&self.check, *groups, THREADS, &args)?;
        self.queue.read(&self.counts, &mut self.counts_on_host)?;
        let (wrong, checked_groups) = (self.counts_on_host[0], self.counts_on_host[1]);
        let is_miscounted = checked_groups as usize != *groups;
        self.next = (self.next + 1) % self.pieces.len();
        self.pass += u32::from(self.next == 0);
        Ok(wrong.max(is_miscounted.into()))
    }
}

/// How much memory the test may take. Memory that is the host's must also serve programs that start
/// later, so the test takes half of what is available, and none if that is unknown.
fn spare_bytes(device: &Device) -> u64 {
    let info = device.info();
    let total = info.memory.unwrap_or(0);
    if info.kind == Some(DeviceKind::Cpu) || info.is_integrated() {
        let free = device.free_memory().unwrap_or(total);
        return free.min(os::available_bytes().unwrap_or(0)) / 2;
    }
    // If the driver does not report free memory, other programs are taken to use a quarter.
    let free = device.free_memory().unwrap_or(total / 4 * 3);
    free.saturating_sub(LEAST_LEFT.max(free / 16))
}
