//! A card's memory, temperature and power, from NVML or from sysfs.

use std::fs;
use std::path::{Path, PathBuf};

use nvml_wrapper::enum_wrappers::device::TemperatureSensor;

use crate::opencl::{Card, nvml};
use crate::status::snapshot::Gauges;

#[derive(Default)]
pub(super) struct Sensors {
    nvml: Option<nvml_wrapper::Device<'static>>,
    sysfs: Option<PathBuf>,
}

impl Sensors {
    pub(super) fn of(card: &Card) -> Self {
        let find = || nvml::find(card.uuid.as_deref(), card.pci.as_deref());
        let nvml = card.is_nvidia.then(find).flatten();
        Self { nvml, sysfs: card.sysfs_folder() }
    }

    pub(super) fn read(&self) -> Gauges {
        let card = self.nvml.as_ref().map(from_nvml);
        let card = card.or_else(|| self.sysfs.as_deref().map(from_sysfs)).unwrap_or_default();
        Gauges { host_memory_bytes: resident_bytes(), ..card }
    }
}

fn from_nvml(device: &nvml_wrapper::Device) -> Gauges {
    Gauges {
        memory_bytes: device.memory_info().ok().map(|memory| memory.used),
        temperature_celsius: device.temperature(TemperatureSensor::Gpu).ok().map(f64::from),
        power_watts: device.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1e3),
        ..Gauges::default()
    }
}

/// hwmon gives thousandths of a degree and millionths of a watt.
fn from_sysfs(card: &Path) -> Gauges {
    let number = |path: PathBuf| fs::read_to_string(path).ok()?.trim().parse::<u64>().ok();
    let monitor = |name: &str| {
        let mut monitors = fs::read_dir(card.join("hwmon")).ok()?.flatten();
        monitors.find_map(|monitor| number(monitor.path().join(name))).map(|value| value as f64)
    };
    let power = monitor("power1_average").or_else(|| monitor("power1_input"));
    Gauges {
        memory_bytes: number(card.join("mem_info_vram_used")),
        temperature_celsius: monitor("temp1_input").map(|value| value / 1e3),
        power_watts: power.map(|value| value / 1e6),
        ..Gauges::default()
    }
}

fn resident_bytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(size.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
