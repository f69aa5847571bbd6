//! The plan cache: keeps the plans that tuning found, in the user's cache folder. Losing an entry
//! only costs another search.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::programs::kernel_text;
use crate::device::{DeviceInfo, cache::CacheEntry};
use crate::engine::plan::{Field, Limits, Plan, candidates};
use crate::opencl::{self, BuildSettings};

#[derive(Serialize, Deserialize)]
struct Stored {
    field: String,
    length: u32,
    defines: Vec<(String, String)>,
    budget: Option<Duration>,
}

pub(super) struct CachedPlan {
    pub(super) plan: Plan,
    /// The time that the search was allowed. `None` for the unlimited search of `tune`.
    pub(super) budget: Option<Duration>,
}

pub(super) struct PlanCache(CacheEntry);

impl PlanCache {
    /// The cache entry for `starts`. Exponents whose starting plans have the same fields and
    /// lengths share an entry. `None` if there is no cache folder, or if `--kernel-dir` replaces
    /// the kernels.
    pub(super) fn new(device: &DeviceInfo, build: &BuildSettings, starts: &[Plan]) -> Option<Self> {
        let kernels = build.cache_dir.as_ref().filter(|_| build.kernel_dir.is_none())?;
        let starts: Vec<_> =
            starts.iter().map(|plan| (plan.field.to_string(), plan.length())).collect();
        let (version, no_asm, defines) = (env!("CARGO_PKG_VERSION"), build.no_asm, &build.defines);
        let question = format!("{version} {starts:?} {no_asm} {defines:?}");
        let folder = kernels.with_file_name("plans");
        Some(Self(CacheEntry::new(&folder, device, &question, &kernel_text())))
    }

    pub(super) fn load(&self, exponent: u32, limits: &Limits) -> Option<CachedPlan> {
        let Stored { field, length, defines, budget } =
            serde_json::from_slice(&self.0.load()?).ok()?;
        let plan = candidates::likeliest(exponent, Field::parse(&field)?, length, limits).ok()?;
        Some(CachedPlan { plan: plan.adjusted(&defines, limits).ok()?, budget })
    }

    pub(super) fn store(&self, CachedPlan { plan, budget }: &CachedPlan) -> opencl::Result<()> {
        let (field, length) = (plan.field.to_string(), plan.length());
        let stored = Stored { field, length, defines: plan.defines(), budget: *budget };
        self.0
            .try_store(&serde_json::to_vec(&stored).expect("it is plain data"))
            .map_err(opencl::Error::Setting)
    }
}
