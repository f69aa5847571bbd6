//! Advice on which driver to install, or what to change, when no GPU is found.

use std::env::consts::OS;

use super::platform::{OWN_DRIVERS, is_set};

const WINDOWS: &str = "OpenCL.dll comes with the graphics driver: install the latest from \
    nvidia.com, amd.com or intel.com, and see that Device Manager shows the card without a warning \
    sign. A driver from Windows Update may lack OpenCL.";

const MACOS: &str = "OpenCL is a part of macOS, and has no driver to install. `system_profiler \
    SPDisplaysDataType` lists the GPUs; a virtual machine may have none.";

const NO_LOADER: &str = "Install the loader (Debian and Ubuntu: apt install \
    ocl-icd-libopencl1) and the OpenCL driver of your GPU.";

const NO_DRIVER: &str = "Install the OpenCL driver of your GPU: nvidia-opencl-icd \
    (Debian) or libnvidia-compute-* (Ubuntu) for NVIDIA, rocm-opencl-icd or AMD's ROCm for AMD, \
    intel-opencl-icd for Intel, or pocl-opencl-icd to run on the CPU. A container must also be given the GPU.";

const NO_DEVICE: &str = "Check that the GPU's kernel driver is loaded (nvidia-smi, \
    rocminfo), that this user may open it (AMD and Intel: the groups render and video), and that \
    neither CUDA_VISIBLE_DEVICES nor ROCR_VISIBLE_DEVICES hides it. Mesa's rusticl may show a card \
    only with RUSTICL_ENABLE=radeonsi (AMD) or RUSTICL_ENABLE=iris (Intel). Intel's own driver is \
    intel-opencl-icd.";

pub(super) fn for_no_loader() -> &'static str {
    for_this_system(NO_LOADER)
}

pub(super) fn for_no_device() -> &'static str {
    for_this_system(NO_DEVICE)
}

pub(super) fn for_no_driver() -> String {
    let advice = for_this_system(NO_DRIVER);
    match is_set(OWN_DRIVERS) {
        true => {
            format!("{OWN_DRIVERS} is set, so only the drivers that it names count. {advice}")
        }
        false => advice.into(),
    }
}

/// Picks this system's advice. Only on Linux does the advice depend on the fault, since there the
/// OpenCL loader, the driver and access to the card are set up separately.
fn for_this_system(on_linux: &'static str) -> &'static str {
    match OS {
        "windows" => WINDOWS,
        "macos" => MACOS,
        _ => on_linux,
    }
}
