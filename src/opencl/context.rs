//! An OpenCL context: one device, opened for use. Also checks that buffers will fit in its VRAM.

use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::Arc;

use super::api::{call, create};
use super::device::Device;
use super::error::{During, Error, Result};
use super::handle::Handle;
use super::queue::create_queue;

/// Buffers, programs and queues may outlive the context that made them.
pub(crate) struct Context {
    handle: Handle,
    device: Device,
    /// A queue only for mapping and unmapping pinned memory, so that neither waits behind kernels.
    pub(super) mapping_queue: Arc<Handle>,
}

impl Context {
    pub(crate) fn new(device: &Device) -> Result<Self> {
        // SAFETY: `id` is an array of one device, and the new context is ours to release.
        let handle = unsafe {
            let (id, no_data) = (&device.id.raw(), ptr::null_mut());
            let raw = create!(clCreateContext(ptr::null(), 1, id, Some(report), no_data))
                .during(format_args!("clCreateContext on {device}"))?;
            Handle::new(raw, |raw| call!(clReleaseContext(raw)))
        };
        let mapping_queue = Arc::new(create_queue(handle.raw(), device, 0)?);
        Ok(Self { handle, device: device.clone(), mapping_queue })
    }

    pub(crate) fn device(&self) -> &Device {
        &self.device
    }

    /// Fails if the planned buffers cannot fit in device memory. Drivers allocate lazily, so they
    /// would fail only later, and with an obscure error.
    pub(crate) fn check_memory(&self, total_bytes: u64, largest_buffer_bytes: u64) -> Result<()> {
        let info = self.device.info();
        let limits = [
            (total_bytes, "its total memory", info.memory),
            (largest_buffer_bytes, "its limit for one buffer", info.max_allocation),
        ];
        for (needed, limit, available) in limits {
            if let Some(available) = available.filter(|&available| available < needed) {
                return Err(Error::TooLarge { needed, limit, available });
            }
        }
        match self.device.free_memory() {
            Some(free) if free < total_bytes => {
                Err(Error::MemoryInUse { needed: total_bytes, free })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn raw(&self) -> *mut c_void {
        self.handle.raw()
    }
}

/// A callback that logs the driver's error message, which often says more than the status code. The
/// driver may call it on any thread.
unsafe extern "C" fn report(message: *const c_char, _: *const c_void, _: usize, _: *mut c_void) {
    if !message.is_null() {
        // SAFETY: OpenCL passes a C string that lasts for the call.
        let message = unsafe { CStr::from_ptr(message) }.to_string_lossy();
        log::error!("OpenCL driver: {}", message.trim());
    }
}
