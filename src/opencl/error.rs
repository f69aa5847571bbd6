//! OpenCL's errors and their codes, such as out of memory, in words that tell the user what to do.

use std::path::PathBuf;

use cl3::error_codes::error_text;
use opencl_sys::{CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES};

use super::advice;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("no usable OpenCL loader ({cause}).\n{}", advice::for_no_loader())]
    NoLoader { cause: String },
    #[error("the OpenCL loader found no driver.\n{advice}")]
    NoDriver { advice: String },
    #[error("no OpenCL platform has a device:\n  {}\n{}", platforms.join("\n  "), advice::for_no_device())]
    NoDevice { platforms: Vec<String> },
    #[error(transparent)]
    NoMatch(#[from] crate::device::NoMatch),
    #[error(
        "not enough device memory: {} MiB is needed, and {limit} is {} MiB",
        needed.div_ceil(1 << 20),
        available >> 20
    )]
    TooLarge { needed: u64, limit: &'static str, available: u64 },
    #[error(
        "not enough device memory: {} MiB is needed, and its free memory is {} MiB. \
         Stop other programs on the device, or choose another with --device",
        needed.div_ceil(1 << 20),
        free >> 20
    )]
    MemoryInUse { needed: u64, free: u64 },
    #[error("clBuildProgram failed for {name}: {} ({code})\n{log}", error_text(*code))]
    Build { name: String, code: i32, log: String },
    /// The user's `--kernel-dir`, `--dump`, `--define` or the like is at fault, not the device.
    #[error("{0}")]
    Setting(String),
    #[error("{call} failed: {} ({code})", error_text(*code))]
    Call { call: String, code: i32 },
}

impl Error {
    /// Whether this machine has no OpenCL device at all.
    pub(crate) fn is_no_opencl(&self) -> bool {
        matches!(self, Self::NoLoader { .. } | Self::NoDriver { .. } | Self::NoDevice { .. })
    }

    /// Whether the error may mean too little device memory. That includes any call that ran out of
    /// resources, since a driver that allocates lazily runs out only at the first kernel launch.
    pub(crate) fn may_be_for_memory(&self) -> bool {
        match self {
            Self::Call { code, .. } => {
                [CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_RESOURCES].contains(code)
            }
            other => matches!(other, Self::TooLarge { .. } | Self::MemoryInUse { .. }),
        }
    }

    pub(super) fn file(action: &str, path: impl Into<PathBuf>, cause: std::io::Error) -> Self {
        Self::Setting(format!("cannot {action} {}: {cause}", path.into().display()))
    }
}

/// Attaches the name of an OpenCL call to its status code.
pub(super) trait During<T> {
    fn during(self, call: impl std::fmt::Display) -> Result<T>;
}

impl<T> During<T> for std::result::Result<T, i32> {
    fn during(self, call: impl std::fmt::Display) -> Result<T> {
        self.map_err(|code| Error::Call { call: call.to_string(), code })
    }
}
