//! The progress of one enqueued command.

use std::ffi::c_void;
use std::time::Duration;

use opencl3::event as cl;

use super::error::{During, Result};
use super::handle::Handle;
use super::pacer::Marker;

pub(super) struct Event(Handle);

impl Marker for Event {
    /// Never blocks. A command that the device abandoned is an error.
    fn is_reached(&self) -> Result<bool> {
        let reply = cl::get_event_info(self.0.raw(), cl::CL_EVENT_COMMAND_EXECUTION_STATUS);
        match i32::from(reply.during("clGetEventInfo")?) {
            code @ ..0 => Err(code).during("a command on the device"),
            status => Ok(status == cl::CL_COMPLETE),
        }
    }
}

impl Event {
    /// # Safety
    /// `raw` is an event that the caller would otherwise have to release.
    pub(super) unsafe fn new(raw: *mut c_void) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Handle::new(raw, cl::release_event) })
    }

    /// The device's time for a complete command of a profiling queue.
    pub(super) fn duration(&self) -> Result<Duration> {
        let clock = |name| {
            let reply = cl::get_event_profiling_info(self.0.raw(), name);
            reply.map(u64::from).during("clGetEventProfilingInfo")
        };
        let start = clock(cl::CL_PROFILING_COMMAND_START)?;
        Ok(Duration::from_nanos(clock(cl::CL_PROFILING_COMMAND_END)?.saturating_sub(start)))
    }
}
