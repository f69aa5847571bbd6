//! A worker's options, resolved once from the command line and the configuration files.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};

use super::{Observer, Worker};
use crate::engine::EngineFactory;
use crate::engine::select::EngineSettings;
use crate::gimps::Identity;
use crate::work;

#[derive(Serialize, Deserialize)]
pub(crate) struct WorkerSettings {
    pub(crate) options: work::Options,
    pub(crate) more_iterations: Option<u32>,
    pub(crate) keep_checkpoints: bool,
    /// In iterations. `None` logs progress by time.
    pub(crate) log_every: Option<u32>,
    pub(crate) identity: Identity,
    pub(crate) engine: EngineSettings,
}

impl WorkerSettings {
    pub(crate) fn worker<'a>(
        &self,
        folder: &'a Path,
        engines: &'a dyn EngineFactory,
        stop: &'a AtomicBool,
        observer: &'a mut dyn Observer,
    ) -> Worker<'a> {
        let Self { more_iterations, keep_checkpoints, .. } = *self;
        let (options, identity) = (self.options.clone(), self.identity.clone());
        Worker {
            folder,
            options,
            more_iterations,
            keep_checkpoints,
            identity,
            engines,
            stop,
            observer,
        }
    }
}
