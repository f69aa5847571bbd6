//! Linux.

mod files;
pub(crate) mod permissions;
mod process;

use std::ffi::CStr;

pub(crate) use files::*;
use nix::libc;
pub(crate) use process::*;

/// Only the driver's development package has the name without a version.
pub(crate) const NVML_LIBRARY: &str = "libnvidia-ml.so.1";

/// Whether the dynamic linker finds the library. The library stays loaded, since drivers are not
/// written to be unloaded.
pub(crate) fn can_load_driver(name: &CStr) -> bool {
    // SAFETY: the name is a C string, and the OpenCL loader would run the same initialisers.
    !unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) }.is_null()
}
