//! Files that must survive a crash.

pub(crate) mod access;
pub(crate) mod checkpoint;
pub(crate) mod durable;
pub(crate) mod foreign;
pub(crate) mod gpuowl6;
pub(crate) mod outage;
pub(crate) mod residues;
mod savefile;
pub(crate) mod shelf;
pub(crate) mod unchecked;
pub(crate) mod writer;
