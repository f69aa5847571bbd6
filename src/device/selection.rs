//! Picks devices by `--device`, `--platform` and `--device-type`, and the default GPU.

use serde::{Deserialize, Serialize};

use super::identity::same_id;
use super::{Card, DeviceInfo, DeviceKind, PciAddress};

/// The user's device options. A device must meet every one that is given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Selection {
    /// An index, UUID, AMD serial number or PCI address, a list of them, or `all`.
    pub(crate) device: Option<String>,
    /// A substring of the OpenCL platform's name or vendor. Case is ignored.
    pub(crate) platform: Option<String>,
    pub(crate) kind: Option<DeviceKind>,
    /// The card assigned to a worker, whatever its index is now. Overrides the other fields.
    pub(crate) card: Option<Card>,
}

/// The cards that the machine has, and those that the user's options select for the daemon.
#[derive(Serialize, Deserialize)]
pub(crate) struct Survey {
    /// A card for each device.
    pub(crate) present: Vec<Card>,
    /// The selected cards without duplicates, or the error if none matches. With `--device all`,
    /// the daemon may still skip integrated GPUs among them.
    pub(crate) chosen: Result<Vec<Card>, String>,
}

#[derive(Debug, thiserror::Error)]
#[error("no OpenCL device matches {wanted}. These exist:\n  {}", devices.join("\n  "))]
pub(crate) struct NoMatch {
    wanted: String,
    devices: Vec<String>,
}

impl Selection {
    /// The best matching device: the first discrete GPU, else the first GPU, else the first device.
    pub(crate) fn preferred<'a>(&self, all: &'a [DeviceInfo]) -> Result<&'a DeviceInfo, NoMatch> {
        let matching = self.matching(all)?;
        let gpus = matching.iter().filter(|info| info.kind == Some(DeviceKind::Gpu));
        Ok(gpus.min_by_key(|info| info.is_integrated()).unwrap_or(&matching[0]))
    }

    /// The devices that match. Fails if none does, or if a name in a `--device` list is not found.
    pub(crate) fn matching<'a>(
        &self,
        all: &'a [DeviceInfo],
    ) -> Result<Vec<&'a DeviceInfo>, NoMatch> {
        let no_match = |wanted| NoMatch { wanted, devices: all.iter().map(summary).collect() };
        if let Some(card) = &self.card {
            let found = card.find_among(&Card::of_each(all));
            return Ok(vec![&all[found.ok_or_else(|| no_match(card.to_string()))?]]);
        }
        let matching: Vec<_> = all.iter().filter(|info| self.admits(info)).collect();
        let is_found = |name: &&str| matching.iter().any(|info| is_named(info, name));
        match self.names().into_iter().find(|name| !is_found(name)) {
            _ if matching.is_empty() => Err(no_match(self.as_options())),
            Some(name) => Err(no_match(format!("{name:?} in {}", self.as_options()))),
            None => Ok(matching),
        }
    }

    /// Whether `--device` asks for several cards, by a list or by `all`.
    pub(crate) fn is_of_several(&self) -> bool {
        self.is_of_all() || self.names().len() > 1
    }

    pub(crate) fn is_of_all(&self) -> bool {
        self.device.as_ref().is_some_and(|name| name.trim().eq_ignore_ascii_case("all"))
    }

    /// The selection for the worker that runs on `card`. `--device all` is dropped, or the worker
    /// would take a CPU that only `all` selected for one that the user asked for by name.
    pub(crate) fn pinned_to(self, card: Option<Card>) -> Self {
        let device = if self.is_of_all() { None } else { self.device };
        Self { device, card, ..self }
    }

    pub(crate) fn survey(&self, all: &[DeviceInfo]) -> Survey {
        let present = Card::of_each(all);
        let chosen = self.choose(all, &present).map_err(|error| error.to_string());
        let chosen = chosen.map(|indexes| indexes.iter().map(|&i| present[i].clone()).collect());
        Survey { chosen, present }
    }

    /// The indexes of the devices that a daemon would use.
    fn choose(&self, all: &[DeviceInfo], cards: &[Card]) -> Result<Vec<usize>, NoMatch> {
        if !self.is_of_several() {
            return Ok(vec![self.preferred(all)?.index]);
        }
        let mut indexes: Vec<_> = self.matching(all)?.iter().map(|info| info.index).collect();
        if self.is_of_all() && indexes.iter().any(|&index| !cards[index].is_cpu) {
            indexes.retain(|&index| !cards[index].is_cpu);
        }
        indexes.sort_by_key(|&index| all[index].has_third_party_driver());
        let mut chosen: Vec<usize> = Vec::new();
        for index in indexes {
            match chosen.iter().find(|&&earlier| cards[earlier].is(&cards[index])) {
                Some(twin) => log::info!("device {index} is left out: it is device {twin} again"),
                None => chosen.push(index),
            }
        }
        let named_at =
            |index: usize| self.names().iter().position(|name| is_named(&all[index], name));
        chosen.sort_by_key(|&index| (named_at(index), index));
        Ok(chosen)
    }

    fn names(&self) -> Vec<&str> {
        let list = self.device.as_deref().filter(|_| !self.is_of_all()).unwrap_or_default();
        list.split([',', ' ']).map(str::trim).filter(|name| !name.is_empty()).collect()
    }

    fn admits(&self, info: &DeviceInfo) -> bool {
        let on_platform = |part: &str| {
            let names = [&info.platform.name, &info.platform.vendor].into_iter().flatten();
            names.map(|name| name.to_lowercase()).any(|name| name.contains(&part.to_lowercase()))
        };
        (self.device.is_none()
            || self.is_of_all()
            || self.names().iter().any(|n| is_named(info, n)))
            && self.platform.as_deref().map(str::trim).is_none_or(on_platform)
            && self.kind.is_none_or(|kind| info.kind == Some(kind))
    }

    /// The selection written as command-line options.
    pub(crate) fn as_options(&self) -> String {
        let options = [
            self.device.as_ref().map(|name| format!("--device {name:?}")),
            self.platform.as_ref().map(|part| format!("--platform {part:?}")),
            self.kind.map(|kind| format!("--device-type {kind}")),
        ];
        options.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

fn is_named(info: &DeviceInfo, name: &str) -> bool {
    name.parse() == Ok(info.index)
        || PciAddress::parse(name).zip(info.pci).is_some_and(|(named, own)| named.matches(own))
        || [&info.uuid, &info.unique_id].into_iter().flatten().any(|id| same_id(id, name))
}

/// One line that names the device and gives every value by which the user can select it.
fn summary(info: &DeviceInfo) -> String {
    let parts = [
        Some(info.to_string()),
        info.kind.map(|kind| kind.to_string()),
        info.platform.name.as_ref().map(|name| format!("platform {name}")),
        info.pci.map(|address| format!("PCI {address}")),
        info.uuid.as_ref().map(|uuid| format!("UUID {uuid}")),
        info.unique_id.as_ref().map(|id| format!("unique ID {id}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::DeviceKind::{Accelerator, Cpu, Gpu};
    use super::*;

    #[test]
    fn the_first_gpu_is_preferred_and_then_the_first_device() {
        let preferred = |kinds: &[Option<DeviceKind>]| {
            let info = |(index, &kind)| DeviceInfo { index, kind, ..DeviceInfo::default() };
            let all: Vec<_> = kinds.iter().enumerate().map(info).collect();
            Selection::default().preferred(&all).unwrap().index
        };
        assert_eq!(preferred(&[Some(Cpu), None, Some(Gpu), Some(Gpu)]), 2);
        assert_eq!(preferred(&[Some(Cpu), Some(Accelerator)]), 0);
    }
}
