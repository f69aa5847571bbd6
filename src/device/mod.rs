//! The parts of a device's description that need no OpenCL call: its properties, the ids that
//! outlast a reboot, the user's selection, its sensors, and the cache of its kernels and plans.

pub(crate) mod cache;
mod card;
mod identity;
mod info;
mod selection;
pub(crate) mod sensors;

use std::time::Duration;

pub(crate) use card::Card;
pub(crate) use identity::{PciAddress, uuid_text};
pub(crate) use info::{DeviceInfo, DeviceKind, PlatformInfo, Vendor};
pub(crate) use selection::{NoMatch, Selection, Survey};

/// The device time spent in one kernel, or in one kind of copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KernelTime {
    pub(crate) name: &'static str,
    pub(crate) calls: u64,
    pub(crate) total: Duration,
}
