//! The system calls for Windows 10 and later. The item of the same name in `unix/` documents what
//! callers rely on.

mod files;
pub(crate) mod permissions;
mod process;
mod stop;

use std::io;

pub(crate) use files::*;
pub(crate) use process::*;
pub(crate) use stop::*;
use windows_sys::core::BOOL;

pub(crate) const OPENCL_LOADER: &str = "OpenCL.dll";
/// NVIDIA's management library, for a card's sensors. The driver installs it in `System32`.
pub(crate) const NVML_LIBRARY: &str = "nvml.dll";

fn checked(outcome: BOOL) -> io::Result<()> {
    if outcome == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
