//! Linux and macOS.

mod files;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod kernel;
pub(crate) mod permissions;
mod process;

pub(crate) use files::*;
pub(crate) use kernel::*;
pub(crate) use process::*;

/// Only the driver's development package has the name without a version.
pub(crate) const NVML_LIBRARY: &str = "libnvidia-ml.so.1";
