//! Finds every device of every OpenCL platform, and queries the driver for each one's properties.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::Pod;
use opencl_sys as cl;

use super::api::{Id, query, text};
use super::error::{Error, Result};
use super::platform;
use crate::device::{
    Card, DeviceInfo, DeviceKind, PciAddress, PlatformInfo, Selection, Vendor, sensors, uuid_text,
};
use crate::os;

/// A query of NVIDIA's extension cl_nv_device_attribute_query, missing from the Khronos headers.
const CL_DEVICE_PCI_DOMAIN_ID_NV: u32 = 0x400A;

#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub(super) id: Id,
    info: Arc<DeviceInfo>,
    card: Arc<Card>,
}

impl Device {
    pub(crate) fn info(&self) -> &DeviceInfo {
        &self.info
    }

    pub(crate) fn card(&self) -> &Card {
        &self.card
    }

    /// The device memory that is free now, in bytes, as AMD's driver or NVIDIA's NVML reports it.
    /// An integrated GPU is also limited by the host's available RAM. `None` if unknown.
    pub(crate) fn free_memory(&self) -> Option<u64> {
        let own = match self.info.vendor {
            Vendor::Nvidia => sensors::nvidia_free_memory(&self.info),
            _ => self.info.free_memory.and_then(|_| Queries(self.id).amd_free_memory()),
        };
        match self.info.is_integrated().then(os::available_bytes).flatten() {
            Some(on_host) => Some(own.or(self.info.memory).unwrap_or(on_host).min(on_host)),
            None => own,
        }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.info.fmt(f)
    }
}

/// The one device that the selection prefers.
pub(crate) fn select(selection: &Selection) -> Result<Device> {
    let mut devices = devices()?;
    let index = selection.preferred(&infos(&devices))?.index;
    Ok(devices.swap_remove(index))
}

/// Describes every device, in the drivers' order.
pub(crate) fn list() -> Result<Vec<DeviceInfo>> {
    Ok(infos(&devices()?))
}

fn infos(devices: &[Device]) -> Vec<DeviceInfo> {
    devices.iter().map(|device| device.info().clone()).collect()
}

/// Lists every device. If there is none, the error tells the user what to install.
fn devices() -> Result<Vec<Device>> {
    // While one thread is initialising the PoCL driver, PoCL tells other threads it has no devices.
    static DISCOVERY: Mutex<()> = Mutex::new(());
    let _guard = DISCOVERY.lock().unwrap_or_else(PoisonError::into_inner);

    let (mut found, mut infos) = (Vec::new(), Vec::new());
    let mut without_devices = Vec::new();
    for platform in platform::all()? {
        let platform_info = platform.describe();
        let name = platform_info.name.as_deref().unwrap_or("unknown platform");
        match platform.devices() {
            Ok(ids) if ids.is_empty() => without_devices.push(format!("{name}: no devices")),
            Ok(ids) => {
                for id in ids {
                    infos.push(Queries(id).describe(found.len(), platform_info.clone()));
                    found.push(id);
                }
            }
            Err(error) => {
                log::warn!("passing over the OpenCL platform {name}: {error}");
                without_devices.push(format!("{name}: {error}"));
            }
        }
    }
    if found.is_empty() {
        return Err(Error::NoDevice { platforms: without_devices });
    }
    let described = Card::of_each(&infos).into_iter().zip(infos).zip(found);
    Ok(described
        .map(|((card, info), id)| Device { id, info: info.into(), card: card.into() })
        .collect())
}

/// Asks the driver about one device. A reply that is too short counts as no reply.
struct Queries(Id);

impl Queries {
    fn reply(&self, name: u32) -> Option<Vec<u8>> {
        // SAFETY: the device is one that was listed.
        unsafe { query!(clGetDeviceInfo(self.0.raw(), name)) }.ok()
    }

    fn text(&self, name: u32) -> Option<String> {
        text(&self.reply(name)?)
    }

    /// Reads a `T` from the start of the reply to query `name`. `None` if the reply is too short.
    fn value<T: Pod>(&self, name: u32) -> Option<T> {
        self.reply(name)?.get(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    fn describe(&self, index: usize, platform: PlatformInfo) -> DeviceInfo {
        let vendor = match self.value::<u32>(cl::CL_DEVICE_VENDOR_ID) {
            Some(0x10de) => Vendor::Nvidia,
            Some(0x1002) => Vendor::Amd,
            _ => Vendor::Other,
        };
        let mut info = DeviceInfo {
            index,
            name: self.text(cl::CL_DEVICE_NAME),
            vendor_name: self.text(cl::CL_DEVICE_VENDOR),
            vendor,
            kind: self.kind(),
            driver: self.text(cl::CL_DRIVER_VERSION),
            version: self.text(cl::CL_DEVICE_VERSION),
            compute_units: self.value(cl::CL_DEVICE_MAX_COMPUTE_UNITS),
            memory: self.value(cl::CL_DEVICE_GLOBAL_MEM_SIZE),
            max_allocation: self.value(cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE),
            local_memory: self.value(cl::CL_DEVICE_LOCAL_MEM_SIZE),
            max_group_size: self.value(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE),
            shares_memory: self.value::<u32>(cl::CL_DEVICE_HOST_UNIFIED_MEMORY).map(|is| is != 0),
            fp64: self.value::<u64>(cl::CL_DEVICE_DOUBLE_FP_CONFIG).map(|features| features != 0),
            extensions: self
                .text(cl::CL_DEVICE_EXTENSIONS)
                .map(|list| list.split_whitespace().map(String::from).collect()),
            platform,
            ..DeviceInfo::default()
        };
        // NVIDIA's and AMD's drivers may support an extension without listing it. Others are asked
        // only about those they list, since the Oclgrind simulator reports any other as an error.
        let may_have = |extension| {
            vendor != Vendor::Other || info.extensions.iter().flatten().any(|has| has == extension)
        };
        if may_have("cl_khr_pci_bus_info") {
            info.pci = self.khr_pci();
        }
        if may_have("cl_khr_device_uuid") {
            info.uuid = self.value(cl::CL_DEVICE_UUID_KHR).and_then(uuid_text);
        }
        match vendor {
            Vendor::Amd => {
                info.pci = info.pci.or_else(|| self.amd_pci());
                info.unique_id = info.pci.and_then(PciAddress::amd_unique_id);
                info.board_name = self.text(cl::CL_DEVICE_BOARD_NAME_AMD);
                info.free_memory = self.amd_free_memory();
                // AMD's ROCm answers the standard query with its preferred size, not the maximum.
                let largest = self.value(cl::CL_DEVICE_MAX_WORK_GROUP_SIZE_AMD);
                info.max_group_size = info.max_group_size.max(largest);
            }
            Vendor::Nvidia => {
                info.pci = info.pci.or_else(|| self.nvidia_pci());
                info.compute_capability = self
                    .value(cl::CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV)
                    .zip(self.value(cl::CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
            }
            Vendor::Other => {}
        }
        info
    }

    fn kind(&self) -> Option<DeviceKind> {
        let bits: u64 = self.value(cl::CL_DEVICE_TYPE)?;
        [
            (cl::CL_DEVICE_TYPE_GPU, DeviceKind::Gpu),
            (cl::CL_DEVICE_TYPE_CPU, DeviceKind::Cpu),
            (cl::CL_DEVICE_TYPE_ACCELERATOR, DeviceKind::Accelerator),
        ]
        .into_iter()
        .find_map(|(bit, kind)| (bits & bit != 0).then_some(kind))
    }

    fn khr_pci(&self) -> Option<PciAddress> {
        let [domain, bus, device, function] = self.value(cl::CL_DEVICE_PCI_BUS_INFO_KHR)?;
        Some(PciAddress { domain: Some(domain), bus, device, function })
    }

    /// The PCI address from AMD's topology query. The reply is a 32-bit tag (1 for PCIe), 17 unused
    /// bytes, and then the bus, device and function.
    fn amd_pci(&self) -> Option<PciAddress> {
        let reply: [u8; 24] = self.value(cl::CL_DEVICE_TOPOLOGY_AMD)?;
        let [.., bus, device, function] = reply.map(u32::from);
        let address = PciAddress { domain: None, bus, device, function };
        reply.starts_with(&1u32.to_ne_bytes()).then_some(address)
    }

    fn nvidia_pci(&self) -> Option<PciAddress> {
        let slot: u32 = self.value(cl::CL_DEVICE_PCI_SLOT_ID_NV)?;
        Some(PciAddress {
            domain: self.value(CL_DEVICE_PCI_DOMAIN_ID_NV),
            bus: self.value(cl::CL_DEVICE_PCI_BUS_ID_NV)?,
            device: slot >> 3,
            function: slot & 7,
        })
    }

    /// The free memory in bytes. AMD's reply starts with the total free memory in KiB.
    fn amd_free_memory(&self) -> Option<u64> {
        (self.value::<usize>(cl::CL_DEVICE_GLOBAL_FREE_MEMORY_AMD)? as u64).checked_mul(1024)
    }
}
