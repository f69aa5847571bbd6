//! Names of a card that outlast a reboot: its PCI address, UUID and serial number.

use std::path::PathBuf;
use std::{env, fmt, fs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PciAddress {
    /// The 0000 of 0000:3b:00.0. AMD's topology query leaves it out, and so may a user.
    pub(crate) domain: Option<u32>,
    pub(crate) bus: u32,
    pub(crate) device: u32,
    pub(crate) function: u32,
}

impl PciAddress {
    /// Reads `[domain:]bus:device.function` in hexadecimal, as lspci and nvidia-smi print it.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let hex = |digits| u32::from_str_radix(digits, 16).ok();
        let (rest, function) = text.rsplit_once('.')?;
        let (rest, device) = rest.rsplit_once(':')?;
        let (domain, bus) = match rest.split_once(':') {
            Some((domain, bus)) => (Some(hex(domain)?), bus),
            None => (None, rest),
        };
        Some(Self { domain, bus: hex(bus)?, device: hex(device)?, function: hex(function)? })
    }

    /// Whether the two addresses are equal. The domains are compared only if both have one.
    pub(super) fn matches(self, other: Self) -> bool {
        (self.bus, self.device, self.function) == (other.bus, other.device, other.function)
            && self.domain.zip(other.domain).is_none_or(|(ours, theirs)| ours == theirs)
    }

    pub(super) fn sysfs_folder(self) -> Option<PathBuf> {
        let sysfs = env::var_os("SYSFS_PATH").map_or_else(|| "/sys".into(), PathBuf::from);
        let entries = fs::read_dir(sysfs.join("bus/pci/devices")).ok()?.flatten();
        let mut folders = entries.filter(|entry| {
            Self::parse(&entry.file_name().to_string_lossy()).is_some_and(|at| self.matches(at))
        });
        // Without a domain, two cards can fit the address; picking one would be a guess.
        let (Some(folder), None) = (folders.next(), folders.next()) else { return None };
        Some(folder.path())
    }

    /// The serial number that the amdgpu driver publishes for the card at this address.
    pub(crate) fn amd_unique_id(self) -> Option<String> {
        let id = fs::read_to_string(self.sysfs_folder()?.join("unique_id")).ok()?;
        Some(id.trim().to_owned()).filter(|id| !id.is_empty())
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(domain) = self.domain {
            write!(f, "{domain:04x}:")?;
        }
        write!(f, "{:02x}:{:02x}.{:x}", self.bus, self.device, self.function)
    }
}

/// Formats a UUID as 8-4-4-4-12 hex digits. All zeros gives `None`: the driver has no UUID.
pub(crate) fn uuid_text(bytes: [u8; 16]) -> Option<String> {
    let value = u128::from_be_bytes(bytes);
    let hex = format!("{value:032x}");
    (value != 0).then(|| [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}

/// Compares UUIDs or serial numbers, ignoring case, dashes and the prefixes `GPU-` and `0x`.
pub(super) fn same_id(left: &str, right: &str) -> bool {
    let bare = |id: &str| {
        id.to_lowercase().trim_start_matches("gpu-").trim_start_matches("0x").replace('-', "")
    };
    bare(left) == bare(right)
}
