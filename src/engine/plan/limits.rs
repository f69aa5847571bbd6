//! What a plan must know of a device: its limits on threads, local memory and cache.

use super::chips::{self, ComputeUnit, Doubles};
use crate::device::{DeviceInfo, DeviceKind, Vendor};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) local_bytes: u64,
    /// The local memory that a group can really take, on chips where that is more than the driver
    /// reports in `local_bytes`.
    pub(crate) unreported_local_bytes: Option<u64>,
    /// The bytes of the matrix that can stay in the L2 cache, on a chip that is known to gain by
    /// cache hints. The hints need inline assembly.
    pub(crate) steerable_cache_bytes: Option<u64>,
    pub(crate) unit: ComputeUnit,
    /// Whether plans were benchmarked on this chip (H100, H200). If so, they may spill a few
    /// registers to run more groups at once, and may run only one group on a compute unit.
    pub(crate) is_timed: bool,
    pub(crate) group_size: u32,
    /// Whether a group can safely wait for an earlier one, because the device keeps running every
    /// group that has started.
    pub(crate) groups_may_wait: bool,
    /// Whether passes may be fused. On a GPU that needs Volta's memory ordering in inline assembly,
    /// and FP64 fast enough that a long launch stays short of a display's watchdog. A CPU gains
    /// nothing, but can run the kernel.
    pub(crate) may_fuse: bool,
    /// Whether the compiler is NVIDIA's.
    pub(crate) is_nvidia: bool,
    pub(crate) doubles: Doubles,
}

impl Limits {
    pub(crate) fn of(device: &DeviceInfo) -> Self {
        let is_gpu = device.kind == Some(DeviceKind::Gpu);
        let chip = chips::name(device);
        let (unit, doubles) = chips::look_up(&chip);
        let is_hopper = chip == "sm_90";
        Self {
            // The least that OpenCL 1.2 allows.
            local_bytes: device.local_memory.unwrap_or(32 << 10),
            unreported_local_bytes: is_hopper.then_some(227 << 10),
            // Hopper's 50 MiB of L2 cache holds under half that, as its two halves copy each
            // other's data.
            steerable_cache_bytes: is_hopper.then_some(19 << 20),
            unit,
            is_timed: is_hopper,
            group_size: device.max_group_size.unwrap_or(256).min(1024) as u32,
            groups_may_wait: is_gpu && device.vendor != Vendor::Other,
            may_fuse: device.kind == Some(DeviceKind::Cpu)
                || chip.starts_with("sm_") && chip != "sm_60" && doubles == Doubles::Fast,
            is_nvidia: chip.starts_with("sm_"),
            doubles: match device.fp64 {
                Some(false) => Doubles::Absent,
                _ if is_gpu => doubles,
                _ => Doubles::Fast,
            },
        }
    }

    /// The most local memory that a group may try to take.
    pub(crate) fn most_local_bytes(&self) -> u64 {
        self.unreported_local_bytes.unwrap_or(self.local_bytes)
    }
}
