//! A safe layer over OpenCL: devices, programs and their cache, queues and buffers.
//!
//! No opencl3 type leaves this module. Kernels are trusted to stay inside their buffers.
#![allow(unsafe_code)]

mod advice;
mod buffer;
mod cache;
mod card;
mod context;
mod defines;
mod device;
mod error;
mod event;
mod handle;
mod identity;
mod kernel;
pub(crate) mod nvml;
mod pacer;
mod program;
mod queue;
mod selection;
mod source;
#[cfg(test)]
mod tests;

pub(crate) use buffer::{Buffer, Pinned};
pub(crate) use cache::Entry as CacheEntry;
pub(crate) use card::Card;
pub(crate) use context::Context;
pub(crate) use defines::Defines;
pub(crate) use device::{Device, DeviceInfo, DeviceKind, Vendor};
pub(crate) use error::{Error, Result};
pub(crate) use kernel::{Arg, Kernel};
pub(crate) use program::Program;
pub(crate) use queue::{KernelTime, Queue, command_count};
pub(crate) use selection::{Selection, Survey};
pub(crate) use source::{BuildSettings, ProgramSource};
