//! What a driver says about a device: its vendor, kind (GPU or CPU), memory and limits.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::PciAddress;

/// OpenCL drivers that serve cards of any make, and are slower than the GPU maker's own driver.
const THIRD_PARTY_PLATFORMS: [&str; 3] = ["rusticl", "clover", "portable computing language"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DeviceKind {
    Gpu,
    Cpu,
    Accelerator,
}

impl FromStr for DeviceKind {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::Gpu, Self::Cpu, Self::Accelerator]
            .into_iter()
            .find(|kind| kind.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| format!("{text:?} is not a device type: use gpu, cpu or accelerator"))
    }
}

impl fmt::Display for DeviceKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// The GPU makers whose compilers and queries get special treatment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Vendor {
    Nvidia,
    Amd,
    #[default]
    Other,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PlatformInfo {
    pub(crate) name: Option<String>,
    pub(crate) vendor: Option<String>,
    pub(crate) version: Option<String>,
}

/// What the driver reported when the device was found; `None` where it did not. Sizes are bytes.
#[derive(Clone, Debug, Default)]
pub(crate) struct DeviceInfo {
    /// The position among all devices, in the drivers' order.
    pub(crate) index: usize,
    pub(crate) name: Option<String>,
    pub(crate) vendor_name: Option<String>,
    pub(crate) vendor: Vendor,
    pub(crate) kind: Option<DeviceKind>,
    pub(crate) driver: Option<String>,
    pub(crate) version: Option<String>,
    pub(crate) compute_units: Option<u32>,
    pub(crate) memory: Option<u64>,
    pub(crate) max_allocation: Option<u64>,
    pub(crate) local_memory: Option<u64>,
    pub(crate) max_group_size: Option<usize>,
    /// Whether the device's memory is the host's.
    pub(crate) shares_memory: Option<bool>,
    pub(crate) fp64: Option<bool>,
    pub(crate) extensions: Option<Vec<String>>,
    pub(crate) pci: Option<PciAddress>,
    pub(crate) uuid: Option<String>,
    /// AMD only: the card's product name. On AMD, `name` is only the chip's name.
    pub(crate) board_name: Option<String>,
    /// AMD only: the card's serial number.
    pub(crate) unique_id: Option<String>,
    /// AMD only: the device memory that was free when the device was found.
    pub(crate) free_memory: Option<u64>,
    /// NVIDIA only: the chip's generation, as CUDA's (major, minor) compute capability.
    pub(crate) compute_capability: Option<(u32, u32)>,
    pub(crate) platform: PlatformInfo,
}

impl DeviceInfo {
    /// Whether this is an integrated GPU: a device that shares the host's memory but is not a CPU.
    pub(crate) fn is_integrated(&self) -> bool {
        self.shares_memory == Some(true) && self.kind != Some(DeviceKind::Cpu)
    }

    pub(crate) fn has_third_party_driver(&self) -> bool {
        let platform = self.platform.name.as_deref().unwrap_or_default().to_lowercase();
        THIRD_PARTY_PLATFORMS.iter().any(|name| platform.contains(name))
    }

    pub(crate) fn product_name(&self) -> &str {
        self.board_name.as_deref().or(self.name.as_deref()).unwrap_or("unknown")
    }
}

/// As in "device 0 (NVIDIA H100 80GB HBM3)".
impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "device {} ({})", self.index, self.product_name())
    }
}
