//! Owns an OpenCL object, and releases it on drop. A failed release is only logged: releases fail
//! when the device is lost, just when the program must stay up to save its work.

use cl3::error_codes::error_text;

use super::api::{Raw, Status};

type Release = unsafe fn(Raw) -> Status<()>;

pub(super) struct Handle {
    raw: Raw,
    release: Release,
}

// SAFETY: every OpenCL call is thread-safe except clSetKernelArg, and `Kernel` is not `Sync`.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    /// # Safety
    /// The caller hands over one reference to `raw`, an object of the kind that `release` takes.
    pub(super) unsafe fn new(raw: Raw, release: Release) -> Self {
        Self { raw, release }
    }

    pub(super) fn raw(&self) -> Raw {
        self.raw
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: this is the reference that `new` was given. OpenCL keeps an object alive for as
        // long as commands or other objects use it.
        if let Err(code) = unsafe { (self.release)(self.raw) } {
            log::debug!("releasing an OpenCL object failed: {} ({code})", error_text(code));
        }
    }
}
