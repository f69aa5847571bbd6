//! What to install or change when a device is missing.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::os;

pub(super) const NO_LOADER: &str = "Install the loader (Debian and Ubuntu: apt install \
    ocl-icd-libopencl1) and the OpenCL driver of your GPU.";

pub(super) const NO_DRIVER: &str = "Install the OpenCL driver of your GPU: nvidia-opencl-icd \
    (Debian) or libnvidia-compute-* (Ubuntu) for NVIDIA, rocm-opencl-icd or AMD's ROCm for AMD, \
    or pocl-opencl-icd to run on the CPU. A container must also be given the GPU.";

pub(super) const NO_DEVICE: &str = "Check that the GPU's kernel driver is loaded (nvidia-smi, \
    rocminfo), that this user may open it (AMD: the groups render and video), and that neither \
    CUDA_VISIBLE_DEVICES nor ROCR_VISIBLE_DEVICES hides it.";

/// NVIDIA's container runtime mounts the driver's library but not the file that tells the loader
/// of it.
pub(super) fn for_unregistered_nvidia() -> Option<String> {
    let folder = match env::var_os("OCL_ICD_VENDORS").map(PathBuf::from) {
        Some(folder) if folder.is_dir() => folder,
        // The user has named one driver, and so turned the others down.
        Some(_) => return None,
        None => "/etc/OpenCL/vendors".into(),
    };
    (!nvidia_is_registered(&folder) && os::can_load_driver(c"libnvidia-opencl.so.1")).then(|| {
        format!(
            "NVIDIA's driver is present but its ICD file is not, as is usual in a container. \
             As root, run:\n  mkdir -p {0} && echo libnvidia-opencl.so.1 > {0}/nvidia.icd",
            folder.display()
        )
    })
}

fn nvidia_is_registered(folder: &Path) -> bool {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| fs::read_to_string(entry.path()).ok())
        .any(|library| library.contains("libnvidia-opencl"))
}
