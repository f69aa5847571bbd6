//! What a plan must know of a device.

use crate::device::{DeviceInfo, DeviceKind, Vendor};

/// The chips whose doubles run at half or a quarter of the speed of floats.
const NVIDIA_WITH_FAST_DOUBLES: [(u32, u32); 5] = [(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)];
const AMD_WITH_FAST_DOUBLES: [&str; 5] = ["gfx906", "gfx908", "gfx90a", "gfx94", "gfx95"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubles {
    Absent,
    Slow,
    /// Only a first guess: plans are timed.
    Fast,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) local_bytes: u64,
    /// What a multiprocessor has, where the driver lets groups take more than it reports.
    pub(crate) unreported_local_bytes: Option<u64>,
    /// How much of the matrix can stay in the cache, on a chip that is known to gain by hints.
    /// They take inline assembly.
    pub(crate) steerable_cache_bytes: Option<u64>,
    pub(crate) group_size: u32,
    /// A group that has started keeps running while later ones wait for it.
    pub(crate) groups_may_wait: bool,
    /// The compiler takes a limit on registers.
    pub(crate) limits_registers: bool,
    pub(crate) doubles: Doubles,
}

impl Limits {
    pub(crate) fn of(device: &DeviceInfo) -> Self {
        let is_gpu = device.kind == Some(DeviceKind::Gpu);
        let name = device.name.as_deref().unwrap_or_default();
        // Only NVIDIA's own driver has this query.
        let capability = device.compute_capability.filter(|_| device.vendor == Vendor::Nvidia);
        let is_hopper = capability == Some((9, 0));
        let has_fast_doubles = !is_gpu
            || capability.is_some_and(|chip| NVIDIA_WITH_FAST_DOUBLES.contains(&chip))
            || AMD_WITH_FAST_DOUBLES.iter().any(|chip| name.starts_with(chip));
        Self {
            // The least that OpenCL 1.2 allows.
            local_bytes: device.local_memory.unwrap_or(32 << 10),
            unreported_local_bytes: is_hopper.then_some(227 << 10),
            // It has 50 MiB, but in two halves that copy from each other.
            steerable_cache_bytes: is_hopper.then_some(19 << 20),
            group_size: device.max_group_size.unwrap_or(256).min(1024) as u32,
            groups_may_wait: is_gpu && device.vendor != Vendor::Other,
            limits_registers: capability.is_some(),
            doubles: match (device.fp64, has_fast_doubles) {
                (Some(false), _) => Doubles::Absent,
                (_, false) => Doubles::Slow,
                (_, true) => Doubles::Fast,
            },
        }
    }

    /// The most that a group may try to take.
    pub(crate) fn most_local_bytes(&self) -> u64 {
        self.unreported_local_bytes.unwrap_or(self.local_bytes)
    }
}
