//! What to install or change when a device is missing.

use super::platform::{OWN_DRIVERS, is_set};

pub(super) const NO_LOADER: &str = "Install the loader (Debian and Ubuntu: apt install \
    ocl-icd-libopencl1) and the OpenCL driver of your GPU.";

const NO_DRIVER: &str = "Install the OpenCL driver of your GPU: nvidia-opencl-icd \
    (Debian) or libnvidia-compute-* (Ubuntu) for NVIDIA, rocm-opencl-icd or AMD's ROCm for AMD, \
    intel-opencl-icd for Intel, or pocl-opencl-icd to run on the CPU. A container must also be given the GPU.";

pub(super) const NO_DEVICE: &str = "Check that the GPU's kernel driver is loaded (nvidia-smi, \
    rocminfo), that this user may open it (AMD and Intel: the groups render and video), and that \
    neither CUDA_VISIBLE_DEVICES nor ROCR_VISIBLE_DEVICES hides it. Mesa's rusticl may show a card \
    only with RUSTICL_ENABLE=radeonsi (AMD) or RUSTICL_ENABLE=iris (Intel). Intel's own driver is \
    intel-opencl-icd.";

pub(super) fn for_no_driver() -> String {
    match is_set(OWN_DRIVERS) {
        true => {
            format!("{OWN_DRIVERS} is set, so only the drivers that it names count. {NO_DRIVER}")
        }
        false => NO_DRIVER.into(),
    }
}
