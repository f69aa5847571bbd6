//! A safe layer over OpenCL: devices, programs, queues and buffers.
//!
//! No type of the C API leaves this module. Kernels are trusted to stay inside their buffers.
#![allow(unsafe_code)]

mod advice;
mod api;
mod buffer;
mod context;
mod defines;
mod device;
mod error;
mod event;
mod handle;
mod kernel;
mod pacer;
mod platform;
mod program;
mod queue;
mod source;
#[cfg(test)]
mod tests;

pub(crate) use buffer::{Buffer, Pinned};
pub(crate) use context::Context;
pub(crate) use defines::Defines;
pub(crate) use device::{Device, list, select};
pub(crate) use error::{Error, Result};
pub(crate) use kernel::{Arg, Kernel};
pub(crate) use program::Program;
pub(crate) use queue::{Queue, command_count};
pub(crate) use source::{BuildSettings, Part, ProgramSource};
