//! Linux.

mod files;
pub(crate) mod permissions;
mod process;

pub(crate) use files::*;
pub(crate) use process::*;

/// Only the driver's development package has the name without a version.
pub(crate) const NVML_LIBRARY: &str = "libnvidia-ml.so.1";
