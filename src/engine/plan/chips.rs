//! What drivers do not report about a GPU model: registers, local memory, FP64 speed. The figures
//! are from the CUDA programming guide's technical specifications and ROCm's table of hardware.

use crate::device::{DeviceInfo, DeviceKind, Vendor};

const SIMDS: u32 = 4;
/// A thread's registers are allocated in multiples of this number.
const REGISTER_BLOCK: u32 = 8;
pub(super) const MOST_REGISTERS: u32 = 255;
const MOST_GROUPS: u32 = 16;

/// The resources that the work-groups on one compute unit share. On AMD's RDNA chips, an OpenCL
/// compute unit is a pair of what AMD calls compute units.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ComputeUnit {
    local_bytes: u64,
    /// The local memory that the driver takes for itself in each group.
    reserved_bytes: u64,
    /// The registers in one lane (a thread's place) of a SIMD, shared by all waves on that SIMD. A
    /// compute unit has four SIMDs, or vector processors.
    registers: u32,
    /// The number of threads in a wave (warp), which run in lockstep. A wave stays on one SIMD.
    wave: u32,
}

impl ComputeUnit {
    /// How many groups fit in the unit's registers, if each has `threads` threads with `registers`
    /// registers apiece.
    pub(super) fn groups_for_registers(&self, threads: u32, registers: u32) -> u32 {
        let waves = SIMDS * (self.registers / registers.next_multiple_of(REGISTER_BLOCK));
        (waves / threads.div_ceil(self.wave)).clamp(1, MOST_GROUPS)
    }

    pub(super) fn groups_for_local_memory(&self, bytes: u64) -> u32 {
        (self.local_bytes / (bytes + self.reserved_bytes)).clamp(1, MOST_GROUPS.into()) as u32
    }

    /// The waves (warps) on the busiest of the compute unit's four SIMDs.
    pub(crate) fn waves(&self, groups: u32, threads: u32) -> u32 {
        (groups * threads.div_ceil(self.wave)).div_ceil(SIMDS)
    }

    /// The most registers for a thread, if the unit is to hold `groups`.
    pub(super) fn register_share(&self, groups: u32, threads: u32) -> u32 {
        let share = self.registers / self.waves(groups, threads);
        (share / REGISTER_BLOCK * REGISTER_BLOCK).min(MOST_REGISTERS)
    }

    /// The most local memory for a group, if the unit is to hold `groups`.
    pub(super) fn local_share(&self, groups: u32) -> u64 {
        self.local_bytes / u64::from(groups) - self.reserved_bytes
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Doubles {
    Absent,
    /// Doubles run at a sixteenth of the speed of floats, or less.
    Slow,
    Unknown,
    /// Doubles run at a half or a quarter of the speed of floats.
    Fast,
}

const fn nvidia(local_kib: u64, reserved_kib: u64) -> ComputeUnit {
    let (local_bytes, reserved_bytes) = (local_kib << 10, reserved_kib << 10);
    ComputeUnit { local_bytes, reserved_bytes, registers: 512, wave: 32 }
}

const fn gcn(registers: u32) -> ComputeUnit {
    ComputeUnit { local_bytes: 64 << 10, reserved_bytes: 0, registers, wave: 64 }
}

const fn rdna(registers: u32) -> ComputeUnit {
    ComputeUnit { local_bytes: 128 << 10, reserved_bytes: 0, registers, wave: 32 }
}

/// The known chips, each with the prefixes of its names. The first matching row is used.
const CHIPS: [(&[&str], ComputeUnit, Doubles); 14] = [
    (&["sm_50", "sm_75"], nvidia(64, 0), Doubles::Slow),
    (&["sm_52", "sm_61"], nvidia(96, 0), Doubles::Slow),
    (&["sm_60"], nvidia(64, 0), Doubles::Fast),
    (&["sm_70"], nvidia(96, 0), Doubles::Fast),
    (&["sm_80"], nvidia(164, 1), Doubles::Fast),
    (&["sm_86", "sm_89", "sm_12"], nvidia(100, 1), Doubles::Slow),
    (&["sm_90", "sm_100"], nvidia(228, 1), Doubles::Fast),
    (&["sm_"], nvidia(100, 1), Doubles::Unknown),
    (&["gfx8", "gfx900"], gcn(256), Doubles::Slow),
    (&["gfx906", "gfx908"], gcn(256), Doubles::Fast),
    (&["gfx90a", "gfx94", "gfx95"], gcn(512), Doubles::Fast),
    (&["gfx1100", "gfx1101", "gfx1151", "gfx120"], rdna(1536), Doubles::Slow),
    (&["gfx10", "gfx11"], rdna(1024), Doubles::Slow),
    (&["gfx"], gcn(256), Doubles::Unknown),
];

/// The compute unit of an unknown chip. Its local memory is set so large that only the driver's
/// limit for one group constrains a plan.
const OTHER_UNIT: ComputeUnit = nvidia(1 << 20, 0);

/// The chip's name as compilers spell it: `sm_89`, `gfx1100`. Only NVIDIA's and AMD's own drivers
/// report it.
pub(super) fn name(device: &DeviceInfo) -> String {
    match (device.vendor, device.compute_capability) {
        (Vendor::Nvidia, Some((major, minor))) => format!("sm_{major}{minor}"),
        (Vendor::Amd, _) => device.name.clone().unwrap_or_default(),
        _ => String::new(),
    }
}

pub(super) fn look_up(name: &str) -> (ComputeUnit, Doubles) {
    let known =
        CHIPS.iter().find(|(starts, ..)| starts.iter().any(|start| name.starts_with(start)));
    known.map_or((OTHER_UNIT, Doubles::Unknown), |&(_, unit, doubles)| (unit, doubles))
}

/// The properties that the vendor's driver would report for a card with this chip. Only those that
/// a plan depends on are filled in.
pub(crate) fn typical_card(name: &str) -> Result<DeviceInfo, &'static str> {
    let capability = name.strip_prefix("sm_").and_then(|digits| digits.parse::<u32>().ok());
    let (vendor, local_kib) = match capability {
        Some(_) => (Vendor::Nvidia, 48),
        None if name.starts_with("gfx") => (Vendor::Amd, 64),
        None => return Err("name a chip like sm_89 or gfx1100"),
    };
    Ok(DeviceInfo {
        name: Some(name.into()),
        vendor,
        kind: Some(DeviceKind::Gpu),
        compute_units: Some(64),
        local_memory: Some(local_kib << 10),
        max_group_size: Some(1024),
        compute_capability: capability.map(|digits| (digits / 10, digits % 10)),
        ..DeviceInfo::default()
    })
}
