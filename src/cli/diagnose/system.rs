//! The facts about the machine and its installed drivers that need no call to a driver.

use std::env::{self, consts};
use std::path::Path;
use std::{fs, thread};

use serde_json::{Map, Value, json};

use crate::os;
use crate::store::durable;

/// Where Linux's OpenCL loader finds a file for each driver.
const ICD_FOLDER: &str = "/etc/OpenCL/vendors";
/// The environment variables that decide which drivers and devices are found.
const VARIABLES: [&str; 7] = [
    "OCL_ICD_VENDORS",
    "OCL_ICD_FILENAMES",
    "OPENCL_DYLIB_PATH",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
    "RUSTICL_ENABLE",
];

pub(super) fn machine(folder: &Path) -> Value {
    let ask = if consts::OS == "windows" { "ver" } else { "uname -sr" };
    let kernel = os::user_command(ask).output().ok().filter(|output| output.status.success());
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let release = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    json!({
        "os": consts::OS,
        "arch": consts::ARCH,
        "release": release.map(|name| name.trim_matches('"')),
        "kernel": kernel.map(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        "cpu_threads": thread::available_parallelism().ok(),
        "available_memory_bytes": os::available_bytes(),
        "free_disk_bytes": os::disk_space(folder).map(|disk| disk.free_bytes),
    })
}

/// The registered OpenCL drivers, the versions of the kernel's GPU drivers, and [`VARIABLES`].
pub(super) fn drivers() -> Map<String, Value> {
    let mut names = durable::names_in(ICD_FOLDER.as_ref()).unwrap_or_default();
    names.sort();
    let registered = names.iter().map(|name| format!("{ICD_FOLDER}/{name}"));
    let modules = ["nvidia", "amdgpu"].map(|module| format!("/sys/module/{module}/version"));
    let files = registered.chain(modules).filter_map(|path| {
        let text = fs::read_to_string(&path).ok()?;
        Some((path, text.trim().into()))
    });
    let variable = |name: &str| Some((name.into(), env::var_os(name)?.to_string_lossy().into()));
    files.chain(VARIABLES.into_iter().filter_map(variable)).collect()
}
