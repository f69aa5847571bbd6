//! A worker's options, resolved once from the command line and the configuration files.

use serde::{Deserialize, Serialize};

use super::throttle::Limits;
use crate::engine::select::EngineSettings;
use crate::gimps::Identity;
use crate::work;

#[derive(Serialize, Deserialize)]
pub(crate) struct WorkerSettings {
    pub(crate) options: work::Options,
    pub(crate) more_iterations: Option<u32>,
    pub(crate) keep_checkpoints: bool,
    /// The iterations between progress lines. `None` logs progress by time.
    pub(crate) log_every: Option<u32>,
    pub(crate) identity: Identity,
    pub(crate) limits: Limits,
    pub(crate) engine: EngineSettings,
}
