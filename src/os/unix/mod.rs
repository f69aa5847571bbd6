//! The system calls for Unix: Linux and macOS.

mod files;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod kernel;
pub(crate) mod permissions;
mod process;

pub(crate) use files::*;
pub(crate) use kernel::*;
pub(crate) use process::*;

/// NVIDIA's management library, for a card's sensors. The name needs its `.1`, since only the
/// driver's development package installs the unversioned name.
pub(crate) const NVML_LIBRARY: &str = "libnvidia-ml.so.1";
