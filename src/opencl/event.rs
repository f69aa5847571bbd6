//! An OpenCL event: whether one enqueued command has finished, and how long it took.

use std::time::Duration;

use opencl_sys as cl;

use super::api::{Raw, call, query_one};
use super::error::{During, Result};
use super::handle::Handle;
use super::pacer::Marker;

pub(super) struct Event(Handle);

impl Marker for Event {
    /// Never blocks. Returns an error if the command failed on the device.
    fn is_reached(&self) -> Result<bool> {
        let name = cl::CL_EVENT_COMMAND_EXECUTION_STATUS;
        // SAFETY: the event is alive.
        let reply = unsafe { query_one!(clGetEventInfo(self.0.raw(), name) -> i32) };
        match reply.during("clGetEventInfo")? {
            code @ ..0 => Err(code).during("a command on the device"),
            status => Ok(status == cl::CL_COMPLETE),
        }
    }
}

impl Event {
    /// # Safety
    /// `raw` is an event that the caller would otherwise have to release.
    pub(super) unsafe fn new(raw: Raw) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Handle::new(raw, |raw| call!(clReleaseEvent(raw))) })
    }

    /// How long the command ran on the device. It must have finished, on a queue with profiling on.
    pub(super) fn duration(&self) -> Result<Duration> {
        let clock = |name| {
            // SAFETY: the event is alive.
            unsafe { query_one!(clGetEventProfilingInfo(self.0.raw(), name) -> u64) }
                .during("clGetEventProfilingInfo")
        };
        let start = clock(cl::CL_PROFILING_COMMAND_START)?;
        Ok(Duration::from_nanos(clock(cl::CL_PROFILING_COMMAND_END)?.saturating_sub(start)))
    }
}
