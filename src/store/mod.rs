//! Files that must survive a crash.

pub(crate) mod access;
pub(crate) mod checkpoint;
pub(crate) mod checkpoint_dir;
pub(crate) mod disk_budget;
pub(crate) mod disk_retry;
pub(crate) mod durable;
pub(crate) mod foreign;
pub(crate) mod gpuowl6;
pub(crate) mod residues;
mod savefile;
pub(crate) mod task_dir;
pub(crate) mod unchecked;
pub(crate) mod writer;
