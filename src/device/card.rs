//! Recognises a card across reboots, processes and platforms: by serial number, UUID or address.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::identity::{PciAddress, same_id};
use super::{DeviceInfo, DeviceKind, Vendor};

/// What identifies a physical card, whatever its device index. Stored in `.mersennary.cards`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Card {
    pub(crate) name: String,
    pub(crate) uuid: Option<String>,
    pub(crate) unique_id: Option<String>,
    pub(crate) pci: Option<String>,
    pub(crate) platform: String,
    /// How many devices of the same name come earlier on the platform. Tells apart cards with no id.
    pub(crate) ordinal: usize,
    pub(crate) is_cpu: bool,
    pub(crate) is_integrated: bool,
    pub(crate) is_nvidia: bool,
}

/// The kinds of card, from the most preferred for work to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Discrete,
    Integrated,
    Cpu,
}

impl Card {
    /// A card for each device. `devices` must be all that the machine has.
    pub(crate) fn of_each(devices: &[DeviceInfo]) -> Vec<Self> {
        let card = |(position, info): (usize, &DeviceInfo)| {
            // A card without a serial number may report a UUID that all cards of its model share. A
            // UUID seen at two PCI addresses is therefore dropped.
            let shares_uuid = |other: &DeviceInfo| {
                other.uuid == info.uuid
                    && other.pci.zip(info.pci).is_some_and(|(a, b)| !a.matches(b))
            };
            let is_alike = |other: &&DeviceInfo| {
                (&other.name, &other.platform.name) == (&info.name, &info.platform.name)
            };
            Self {
                name: info.product_name().into(),
                uuid: info.uuid.clone().filter(|_| !devices.iter().any(shares_uuid)),
                unique_id: info.unique_id.clone(),
                pci: info.pci.map(|address| address.to_string()),
                platform: info.platform.name.clone().unwrap_or_default(),
                ordinal: devices[..position].iter().filter(is_alike).count(),
                is_cpu: info.kind == Some(DeviceKind::Cpu),
                is_integrated: info.is_integrated(),
                is_nvidia: info.vendor == Vendor::Nvidia,
            }
        };
        devices.iter().enumerate().map(card).collect()
    }

    /// Whether both are the same physical card. They are compared by the first of these that both
    /// have: serial number, UUID, PCI address, or else name, platform and `ordinal` together.
    pub(crate) fn is(&self, other: &Self) -> bool {
        let same = |ours: &Option<String>, theirs: &Option<String>| {
            Some(same_id(ours.as_ref()?, theirs.as_ref()?))
        };
        // A card's UUID may differ between platforms, so unequal UUIDs count only on the same one.
        let by_uuid =
            same(&self.uuid, &other.uuid).filter(|&same| same || self.platform == other.platform);
        let by_address = self.address().zip(other.address()).map(|(a, b)| a.matches(b));
        same(&self.unique_id, &other.unique_id).or(by_uuid).or(by_address).unwrap_or_else(|| {
            (&self.name, &self.platform, self.ordinal)
                == (&other.name, &other.platform, other.ordinal)
        })
    }

    /// This card's position in `cards`. If two platforms list the card, the entry from
    /// `self.platform` is preferred.
    pub(crate) fn find_among(&self, cards: &[Self]) -> Option<usize> {
        let found = (0..cards.len()).filter(|&position| self.is(&cards[position]));
        found.min_by_key(|&position| cards[position].platform != self.platform)
    }

    pub(crate) fn class(&self) -> Class {
        match self {
            Self { is_cpu: true, .. } => Class::Cpu,
            Self { is_integrated: true, .. } => Class::Integrated,
            _ => Class::Discrete,
        }
    }

    pub(super) fn sysfs_folder(&self) -> Option<PathBuf> {
        self.address()?.sysfs_folder()
    }

    fn address(&self) -> Option<PciAddress> {
        PciAddress::parse(self.pci.as_ref()?)
    }
}

/// As in "NVIDIA H100 80GB HBM3 at 0000:3b:00.0".
impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.pci, &self.uuid) {
            (Some(address), _) => write!(f, "{} at {address}", self.name),
            (None, Some(uuid)) => write!(f, "{} {uuid}", self.name),
            (None, None) => f.write_str(&self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn device(platform: &str, uuid: Option<&str>, pci: Option<&str>) -> DeviceInfo {
        let (uuid, pci) = (uuid.map(String::from), pci.and_then(PciAddress::parse));
        let mut info = DeviceInfo { uuid, pci, ..DeviceInfo::default() };
        info.platform.name = Some(platform.into());
        info
    }

    #[test]
    fn a_card_is_known_by_its_most_lasting_name() {
        let card = |platform, uuid, pci| Card::of_each(&[device(platform, uuid, pci)]).remove(0);
        let known = card("a", Some("1"), Some("0000:03:00.0"));
        let moved = card("a", Some("1"), Some("0000:04:00.0"));
        let replaced = card("a", Some("2"), Some("0000:03:00.0"));
        let on_another_platform = card("b", Some("2"), Some("03:00.0"));
        assert_eq!(
            [moved, replaced, on_another_platform].map(|c| c.is(&known)),
            [true, false, true]
        );
    }

    #[test]
    fn cards_with_one_uuid_or_none_are_told_apart() {
        for (uuid, addresses) in [(Some("1"), ["03:00.0", "04:00.0"].map(Some)), (None, [None; 2])]
        {
            let [first, second] = addresses.map(|pci| device("a", uuid, pci));
            let cards = Card::of_each(&[first, second]);
            assert!(cards[0].is(&cards[0]) && !cards[0].is(&cards[1]));
        }
    }
}
