//! Typed buffers in device memory, and the pinned (page-locked) host memory used for transfers.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{ptr, slice};

use bytemuck::Pod;
use opencl_sys as cl;

use super::api::{call, create, enqueue};
use super::context::Context;
use super::error::{During, Result};
use super::handle::Handle;

pub(crate) struct Buffer<T> {
    pub(super) handle: Handle,
    /// A number unique to this buffer. The handle's address is not, since drivers reuse addresses.
    pub(super) serial: u64,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// # Safety
    /// `contents` is null or points to `len` elements, as `flags` requires.
    unsafe fn new(context: &Context, flags: u64, len: usize, contents: *const T) -> Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let bytes = len.saturating_mul(size_of::<T>());
        // SAFETY: the caller vouches for `contents`, and the new buffer is ours to release.
        let handle = unsafe {
            let contents = contents.cast_mut().cast();
            let raw = create!(clCreateBuffer(context.raw(), flags, bytes, contents))
                .during(format_args!("clCreateBuffer of {bytes} bytes"))?;
            Handle::new(raw, |raw| call!(clReleaseMemObject(raw)))
        };
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        Ok(Self { handle, serial, len, element: PhantomData })
    }

    pub(super) fn bytes(&self) -> usize {
        self.len * size_of::<T>()
    }
}

impl Context {
    /// Device memory whose contents are undefined until written.
    pub(crate) fn buffer<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        // SAFETY: these flags take no host pointer.
        unsafe { Buffer::new(self, cl::CL_MEM_READ_WRITE, len, ptr::null()) }
    }

    /// Device memory that kernels only read.
    pub(crate) fn table<T: Pod>(&self, contents: &[T]) -> Result<Buffer<T>> {
        let flags = cl::CL_MEM_READ_ONLY | cl::CL_MEM_COPY_HOST_PTR;
        // SAFETY: the slice is copied before the call returns, and is not written.
        unsafe { Buffer::new(self, flags, contents.len(), contents.as_ptr()) }
    }

    /// Zeroed host memory for transfers.
    pub(crate) fn pinned<T: Pod>(&self, len: usize) -> Result<Pinned<T>> {
        let flags = cl::CL_MEM_READ_WRITE | cl::CL_MEM_ALLOC_HOST_PTR;
        // SAFETY: these flags take no host pointer.
        let buffer: Buffer<T> = unsafe { Buffer::new(self, flags, len, ptr::null()) }?;
        let queue = Arc::clone(&self.mapping_queue);
        // SAFETY: the mapping covers the buffer exactly, and is complete when the blocking call
        // returns. That call is quick, since no kernel runs on this queue.
        let host = unsafe {
            let host = create!(clEnqueueMapBuffer(
                queue.raw(),
                buffer.handle.raw(),
                cl::CL_BLOCKING,
                cl::CL_MAP_READ | cl::CL_MAP_WRITE,
                0,
                buffer.bytes(),
                0,
                ptr::null(),
                ptr::null_mut()
            ))
            .during("clEnqueueMapBuffer")?;
            host.write_bytes(0, buffer.bytes());
            host
        };
        Ok(Pinned { buffer, queue, host })
    }
}

/// Page-locked host memory, which the device reads and writes directly. Use it as a slice.
pub(crate) struct Pinned<T> {
    buffer: Buffer<T>,
    queue: Arc<Handle>,
    host: *mut c_void,
}

// SAFETY: the mapping is owned as a `Box<[T]>` owns its memory.
unsafe impl<T: Send> Send for Pinned<T> {}

impl<T: Pod> Deref for Pinned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is initialised, aligned for any OpenCL type, and lasts until `drop`.
        // Transfers end before the borrow that started them does.
        unsafe { slice::from_raw_parts(self.host.cast(), self.buffer.len) }
    }
}

impl<T: Pod> DerefMut for Pinned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`, and the borrow is exclusive.
        unsafe { slice::from_raw_parts_mut(self.host.cast(), self.buffer.len) }
    }
}

impl<T> Drop for Pinned<T> {
    fn drop(&mut self) {
        let (queue, buffer) = (self.queue.raw(), self.buffer.handle.raw());
        // SAFETY: this is the buffer's one mapping, and no borrow of it is left.
        let unmapped = unsafe {
            enqueue!(clEnqueueUnmapMemObject(queue, buffer, self.host))
                .and_then(|_| call!(clFlush(queue)))
        };
        if let Err(error) = unmapped.during("clEnqueueUnmapMemObject") {
            log::debug!("{error}");
        }
    }
}
