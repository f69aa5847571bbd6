//! A card's memory, temperature and power, from NVIDIA's management library (NVML) or from sysfs.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Instant;

use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::TemperatureSensor;

use super::{Card, DeviceInfo};
use crate::os;

static NVML: LazyLock<Option<Nvml>> =
    LazyLock::new(|| Nvml::builder().lib_path(os::NVML_LIBRARY.as_ref()).init().ok());

pub(crate) enum Sensors {
    Nvml(nvml_wrapper::Device<'static>),
    Sysfs { folder: PathBuf, last_energy: Option<(Instant, f64)> },
}

/// One reading of a card's sensors. A field is `None` if the card does not report it.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Readings {
    /// The memory in use on the card, by any program.
    pub(crate) memory_bytes: Option<u64>,
    pub(crate) temperature_celsius: Option<f64>,
    pub(crate) power_watts: Option<f64>,
}

impl Sensors {
    pub(crate) fn of(card: &Card) -> Option<Self> {
        let nvml = card.is_nvidia.then(|| nvml_device(card.uuid.as_deref(), card.pci.clone()));
        let sysfs = || Some(Self::Sysfs { folder: card.sysfs_folder()?, last_energy: None });
        nvml.flatten().map(Self::Nvml).or_else(sysfs)
    }

    /// The temperature in °C alone, which is quick enough to read many times a second.
    pub(crate) fn temperature(&self) -> Option<f64> {
        match self {
            Self::Nvml(device) => device.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
            Self::Sysfs { folder, .. } => {
                first_in_hwmon(folder, ["temp1_input", "temp2_input"]).map(|value| value / 1e3)
            }
        }
    }

    pub(crate) fn read(&mut self) -> Readings {
        let temperature_celsius = self.temperature();
        match self {
            Self::Nvml(device) => Readings {
                memory_bytes: device.memory_info().ok().map(|memory| memory.used),
                temperature_celsius,
                power_watts: device.power_usage().ok().map(|milli| f64::from(milli) / 1e3),
            },
            Self::Sysfs { folder, last_energy } => Readings {
                memory_bytes: number_in(&folder.join("mem_info_vram_used")),
                temperature_celsius,
                power_watts: sysfs_microwatts(folder, last_energy).map(|value| value / 1e6),
            },
        }
    }
}

/// An NVIDIA card's free memory in bytes, from NVML, as the OpenCL driver has no query for it.
pub(crate) fn nvidia_free_memory(info: &DeviceInfo) -> Option<u64> {
    let device = nvml_device(info.uuid.as_deref(), info.pci.map(|address| address.to_string()))?;
    device.memory_info().ok().map(|memory| memory.free)
}

/// The card with this UUID or, failing that, this PCI address.
fn nvml_device(uuid: Option<&str>, pci: Option<String>) -> Option<nvml_wrapper::Device<'static>> {
    let nvml = NVML.as_ref()?;
    let by_uuid = uuid.and_then(|uuid| nvml.device_by_uuid(format!("GPU-{uuid}")).ok());
    by_uuid.or_else(|| nvml.device_by_pci_bus_id(pci?).ok())
}

/// Intel's drivers report only energy, so power is derived from the change since `last_energy`.
fn sysfs_microwatts(card: &Path, last_energy: &mut Option<(Instant, f64)>) -> Option<f64> {
    first_in_hwmon(card, ["power1_average", "power1_input"]).or_else(|| {
        let energy = first_in_hwmon(card, ["energy1_input", "energy2_input"])?;
        let now = Instant::now();
        let (then, earlier) = last_energy.replace((now, energy))?;
        // The energy counter resets when the driver restarts.
        (energy >= earlier).then(|| (energy - earlier) / (now - then).as_secs_f64())
    })
}

/// Reads the first of Linux's hwmon files `names` that the card has, since drivers number them
/// differently. The files give thousandths of a degree and millionths of a watt or joule.
fn first_in_hwmon(card: &Path, names: [&str; 2]) -> Option<f64> {
    names.into_iter().find_map(|name| {
        let mut monitors = fs::read_dir(card.join("hwmon")).ok()?.flatten();
        monitors.find_map(|monitor| number_in(&monitor.path().join(name))).map(|value| value as f64)
    })
}

fn number_in(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}
