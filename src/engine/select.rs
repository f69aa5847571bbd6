//! Chooses the engine for an exponent (`--engine`, `--length`), and when to fall back to the CPU.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::builtin::{self, Builtin};
use super::gpu::autotune::{self, Planner};
use super::plan::{Doubles, Field, Limits, Plan, candidates, lengths};
use super::{Engine, EngineFactory, Error, Needs, Result, Want};
use crate::device::{Card, DeviceInfo, DeviceKind, Selection};
use crate::opencl::{self, Device};

/// Below this exponent, the built-in engine finishes a test faster than kernels could be built.
const SMALLEST_ON_A_DEVICE: u32 = 5000;
/// The largest exponent that falls back to the built-in engine when there is no OpenCL device. A
/// larger one could take days, and the rig has probably just lost its GPU driver.
const LARGEST_WITHOUT_OPENCL: u32 = 250_000;
const LARGEST_ON_AN_UNNAMED_CPU: u32 = 10_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum EngineKind {
    Auto,
    Fp64,
    Ntt,
    Builtin,
}

impl FromStr for EngineKind {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "fp64" => Ok(Self::Fp64),
            "ntt" => Ok(Self::Ntt),
            "builtin" => Ok(Self::Builtin),
            _ => Err("the engines are auto, fp64, ntt and builtin"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct EngineSettings {
    pub(crate) kind: EngineKind,
    /// The transform length in words.
    pub(crate) length: Option<u32>,
    pub(crate) selection: Selection,
    pub(crate) build: opencl::BuildSettings,
    /// Set when nobody watches the run. Exponents above 10,000,000 then go to a CPU device only if
    /// the user named that device.
    pub(crate) unattended: bool,
    /// Set for commands that examine a device, where `auto` must not pick the built-in engine.
    pub(crate) needs_device: bool,
    /// How many workers share the device, and so its memory.
    pub(crate) workers: u32,
}

pub(crate) struct Selector {
    settings: EngineSettings,
    /// Whether the engines time each kernel, and are a little slower for it.
    pub(crate) profile: bool,
    last_card: RefCell<Option<Card>>,
}

impl Selector {
    pub(crate) fn new(settings: EngineSettings) -> Self {
        Self { settings, profile: false, last_card: None.into() }
    }

    /// Checks the `--length` and the device at startup, so that a mistake does not first show when
    /// work arrives and nobody is watching.
    pub(crate) fn check(&self) -> Result<()> {
        let EngineSettings { kind, length, selection, .. } = &self.settings;
        self.check_length()?;
        let known = self.lengths(|field| lengths::all(field).collect())?;
        if let Some(length) = length.filter(|length| !known.contains(length)) {
            let nearest = known.iter().min_by_key(|known| known.abs_diff(length));
            return Err(Error::Unsupported(format!(
                "there is no transform of {length} words; the nearest has {}",
                nearest.copied().map(lengths::name).unwrap_or_default()
            )));
        }
        if *kind != EngineKind::Builtin && *selection != Selection::default() {
            opencl::select(selection)?;
        }
        Ok(())
    }

    fn check_length(&self) -> Result<()> {
        if self.settings.kind == EngineKind::Builtin && self.settings.length.is_some() {
            return Err(Error::Unsupported("the built-in engine has no length to set".into()));
        }
        Ok(())
    }

    /// The fields that `--engine` allows, or only the one that `--define FIELD=...` names.
    fn fields(&self) -> Result<Vec<Field>> {
        let mut fields = match self.settings.kind {
            EngineKind::Auto | EngineKind::Builtin => Field::ALL.to_vec(),
            EngineKind::Fp64 => vec![Field::FP64],
            EngineKind::Ntt => Field::ALL.into_iter().filter(|field| !field.needs_fp64()).collect(),
        };
        if let Some((_, name)) = self.settings.build.defines.iter().rfind(|(key, _)| key == "FIELD")
        {
            let names: Vec<String> = fields.iter().map(Field::to_string).collect();
            fields.retain(|&field| Some(field) == Field::parse(name));
            if fields.is_empty() {
                let names = names.join(", ");
                return Err(Error::Unsupported(format!("FIELD={name}: this engine has {names}")));
            }
        }
        Ok(fields)
    }

    /// All the lengths that `of_field` gives for any of the allowed fields.
    fn lengths(&self, of_field: impl Fn(Field) -> Vec<u32>) -> Result<BTreeSet<u32>> {
        Ok(self.fields()?.into_iter().flat_map(of_field).collect())
    }

    fn check_length_fits(&self, exponent: u32) -> Result<()> {
        let fitting = self.lengths(|field| lengths::for_exponent(field, exponent).collect())?;
        if exponent < SMALLEST_ON_A_DEVICE {
            return Err(Error::Unsupported(format!(
                "M{exponent} is too small for a transform; use the built-in engine"
            )));
        }
        if fitting.is_empty() {
            return Err(Error::Unsupported(format!("M{exponent} is too large for this FIELD")));
        }
        match self.settings.length.filter(|length| !fitting.contains(length)) {
            None => Ok(()),
            Some(length) => {
                let names: Vec<String> = fitting.into_iter().map(lengths::name).collect();
                Err(Error::Unsupported(format!(
                    "M{exponent} cannot run at a length of {length} words; it can at {}",
                    names.join(", ")
                )))
            }
        }
    }

    fn check_fit_for_work(&self, device: &Device, exponent: u32) -> Result<()> {
        let info = device.info();
        let selection = &self.settings.selection;
        let is_named = selection.device.is_some() || selection.kind == Some(DeviceKind::Cpu);
        let is_too_slow =
            info.kind == Some(DeviceKind::Cpu) && exponent > LARGEST_ON_AN_UNNAMED_CPU;
        if self.settings.unattended && is_too_slow && !is_named {
            return Err(Error::Unusable(format!(
                "no GPU was found, and M{exponent} would take very long on {device}. Check the GPU \
                 driver with `mersennary devices`, or pass --device {} to use the CPU anyway",
                info.index
            )));
        }
        Ok(())
    }

    fn planner_unless_builtin(&self, exponent: u32, needs: Needs) -> Result<Option<Planner<'_>>> {
        self.check_length()?;
        let EngineSettings { kind, length, needs_device, .. } = self.settings;
        let may_choose = kind == EngineKind::Auto && length.is_none() && !needs_device;
        if kind == EngineKind::Builtin || may_choose && exponent < SMALLEST_ON_A_DEVICE {
            return Ok(None);
        }
        let may_do_without = may_choose
            && exponent <= LARGEST_WITHOUT_OPENCL
            && self.settings.selection == Selection::default();
        match self.planner(exponent, needs) {
            Err(Error::OpenCl(error)) if may_do_without && error.is_no_opencl() => {
                log::warn!(
                    "there is no OpenCL device, so M{exponent} runs on the built-in engine; \
                     `mersennary devices` says what to install"
                );
                Ok(None)
            }
            outcome => outcome.map(Some),
        }
    }

    /// A planner for the device and the plans that the settings allow.
    pub(crate) fn planner(&self, exponent: u32, needs: Needs) -> Result<Planner<'_>> {
        self.planner_within(exponent, needs, self.allowed_lengths(exponent)?)
    }

    /// Dumps the kernel source of the plan that would be tried first on `card`, or on the selected
    /// device if `card` is `None`. Returns that plan.
    pub(crate) fn dump_source(&self, exponent: u32, card: Option<DeviceInfo>) -> Result<Plan> {
        let lengths = self.allowed_lengths(exponent)?;
        let device = match card {
            Some(card) => card,
            None => opencl::select(&self.settings.selection)?.info().clone(),
        };
        let (limits, starts) = self.starts(exponent, &device, lengths)?;
        autotune::dump_source(&starts, &self.settings.build, &limits, &device)
    }

    fn allowed_lengths(&self, exponent: u32) -> Result<RangeInclusive<u32>> {
        if self.settings.kind == EngineKind::Builtin {
            return Err(Error::Unsupported("the built-in engine has no plans".into()));
        }
        self.check_length_fits(exponent)?;
        Ok(self.settings.length.map_or(0..=u32::MAX, |length| length..=length))
    }

    fn planner_within(
        &self,
        exponent: u32,
        needs: Needs,
        lengths: RangeInclusive<u32>,
    ) -> Result<Planner<'_>> {
        let device = opencl::select(&self.settings.selection)?;
        self.check_fit_for_work(&device, exponent)?;
        let (limits, starts) = self.starts(exponent, device.info(), lengths)?;
        let (build, profile) = (&self.settings.build, self.profile);
        Ok(Planner { device, limits, build, profile, exponent, needs, starts })
    }

    fn starts(
        &self,
        exponent: u32,
        device: &DeviceInfo,
        lengths: RangeInclusive<u32>,
    ) -> Result<(Limits, Vec<Plan>)> {
        let (mut limits, mut fields) = (Limits::of(device), self.fields()?);
        if !self.settings.build.wants_asm(device) {
            limits.steerable_cache_bytes = None;
            limits.may_fuse &= device.kind == Some(DeviceKind::Cpu);
        }
        fields.retain(|field| !field.needs_fp64() || limits.doubles != Doubles::Absent);
        if fields.is_empty() {
            return Err(Error::Unusable(format!(
                "{device} has no double-precision arithmetic; use --engine auto or ntt"
            )));
        }
        Ok((limits, candidates::starts(exponent, &fields, lengths, &limits)?))
    }
}

impl EngineFactory for Selector {
    fn open(&self, exponent: u32, needs: Needs, want: Want) -> Result<Box<dyn Engine>> {
        match want {
            Want::BestFor(squarings) => {
                let planner = self.planner_unless_builtin(exponent, needs)?;
                self.last_card.replace(planner.as_ref().map(|it| it.device.card().clone()));
                match planner {
                    Some(planner) => planner.open_best(squarings),
                    None => Ok(Box::new(Builtin::new(exponent, needs))),
                }
            }
            Want::LongerThan(length) => {
                let planner = self.planner_within(exponent, needs, length + 1..=u32::MAX)?;
                Ok(planner.open_first(planner.starts.clone())?.0)
            }
        }
    }

    fn spare_multiplicands(
        &self,
        exponent: u32,
        needs: Needs,
        bytes: Option<u64>,
    ) -> Result<usize> {
        Ok(match self.planner_unless_builtin(exponent, needs)? {
            Some(planner) => planner.spare_multiplicands(bytes, self.settings.workers)?,
            None => builtin::spare_multiplicands(exponent, needs, bytes),
        })
    }

    fn last_card(&self) -> Option<Card> {
        self.last_card.borrow().clone()
    }
}
