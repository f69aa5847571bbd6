//! An in-order command queue that never busy-waits: kernel launches, transfers and profiling.

use std::collections::VecDeque;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;
use opencl_sys::{CL_NON_BLOCKING, CL_QUEUE_PROFILING_ENABLE};

use super::api::{call, create, enqueue};
use super::buffer::{Buffer, Pinned};
use super::context::Context;
use super::device::Device;
use super::error::{During, Result};
use super::event::Event;
use super::handle::Handle;
use super::kernel::{Arg, Kernel};
use super::pacer::{Marker, Pacer};
use crate::device::KernelTime;

static COMMANDS: AtomicU64 = AtomicU64::new(0);

/// How many commands all queues have accepted, for the watchdog. A queue accepts only a bounded
/// backlog, so the count stops rising when the device hangs.
pub(crate) fn command_count() -> u64 {
    COMMANDS.load(Ordering::Relaxed)
}

/// A device's command queue. `launch`, `copy` and `fill` do not wait for their command: the host
/// may run ahead by about 60 ms of work, or by two commands if those take longer. The other calls
/// wait until the device has finished.
pub(crate) struct Queue {
    handle: Handle,
    pacer: Pacer<Event>,
    profile: Option<Profile>,
}

impl Queue {
    pub(crate) fn new(context: &Context, profile: bool) -> Result<Self> {
        let properties = if profile { CL_QUEUE_PROFILING_ENABLE } else { 0 };
        let handle = create_queue(context.raw(), context.device(), properties)?;
        Ok(Self { handle, pacer: Pacer::new(), profile: profile.then(Profile::default) })
    }

    /// Runs `groups` groups of `group_size` work-items, in one dimension.
    pub(crate) fn launch(
        &mut self,
        kernel: &Kernel,
        groups: usize,
        group_size: usize,
        args: &[Arg],
    ) -> Result<()> {
        self.launch_long(kernel, groups, group_size, args, 1)
    }

    /// Like [`Self::launch`], for a kernel that does the work of `weight` ordinary launches. The
    /// host then runs no further ahead than it would with those.
    pub(crate) fn launch_long(
        &mut self,
        kernel: &Kernel,
        groups: usize,
        group_size: usize,
        args: &[Arg],
        weight: u32,
    ) -> Result<()> {
        kernel.bind(args)?;
        let mut event = ptr::null_mut();
        // SAFETY: the kernel's arguments are set, and one dimension needs one value for each size.
        let status = unsafe {
            call!(clEnqueueNDRangeKernel(
                self.handle.raw(),
                kernel.handle.raw(),
                1,
                ptr::null(),
                &(groups * group_size),
                &group_size,
                0,
                ptr::null(),
                // Creating an event slows a GPU's driver, so only profiling asks for one.
                if self.profile.is_some() { &raw mut event } else { ptr::null_mut() }
            ))
        };
        match status {
            Ok(()) if event.is_null() => self.enqueued(kernel.name, None, weight),
            // SAFETY: the driver has just made this event for us.
            Ok(()) => self.enqueued(kernel.name, Some(unsafe { Event::new(event) }), weight),
            failure => failure.during(format_args!(
                "clEnqueueNDRangeKernel for {} ({groups} groups of {group_size})",
                kernel.name
            )),
        }
    }

    /// Copies `source` to `target`, which must have the same length.
    pub(crate) fn copy<T: Pod>(&mut self, target: &Buffer<T>, source: &Buffer<T>) -> Result<()> {
        assert_eq!(target.bytes(), source.bytes(), "a copy between buffers of different lengths");
        let (queue, from, to) = (self.handle.raw(), source.handle.raw(), target.handle.raw());
        // SAFETY: the range is the whole of both buffers, and the event is ours.
        let event = unsafe { enqueue!(clEnqueueCopyBuffer(queue, from, to, 0, 0, target.bytes())) };
        self.enqueued("(copy)", Some(event.during("clEnqueueCopyBuffer")?), 1)
    }

    /// Sets every element of `target` to `value`. The Oclgrind 21.10 simulator wrongly reports the
    /// elements as still uninitialised.
    pub(crate) fn fill<T: Pod>(&mut self, target: &Buffer<T>, value: T) -> Result<()> {
        let (queue, to, bytes) = (self.handle.raw(), target.handle.raw(), target.bytes());
        let (pattern, size) = (ptr::from_ref(&value).cast(), size_of::<T>());
        // SAFETY: the pattern is copied before the call returns, and the event is ours.
        let event = unsafe { enqueue!(clEnqueueFillBuffer(queue, to, pattern, size, 0, bytes)) };
        self.enqueued("(fill)", Some(event.during("clEnqueueFillBuffer")?), 1)
    }

    /// Fills `target` from the start of `source`.
    pub(crate) fn write<T: Pod>(&mut self, target: &Buffer<T>, source: &Pinned<T>) -> Result<()> {
        let (queue, to, bytes) = (self.handle.raw(), target.handle.raw(), target.bytes());
        let from = bytemuck::cast_slice::<T, u8>(source)[..bytes].as_ptr().cast();
        // SAFETY: `source` is long enough and stays borrowed until the transfer has ended.
        let event =
            unsafe { enqueue!(clEnqueueWriteBuffer(queue, to, CL_NON_BLOCKING, 0, bytes, from)) };
        self.complete("(write)", event.during("clEnqueueWriteBuffer")?)
    }

    /// Copies `source` to the start of `target`.
    pub(crate) fn read<T: Pod>(
        &mut self,
        source: &Buffer<T>,
        target: &mut Pinned<T>,
    ) -> Result<()> {
        let (queue, from, bytes) = (self.handle.raw(), source.handle.raw(), source.bytes());
        let to = bytemuck::cast_slice_mut::<T, u8>(target)[..bytes].as_mut_ptr().cast();
        // SAFETY: `target` is long enough and stays borrowed until the transfer has ended.
        let event =
            unsafe { enqueue!(clEnqueueReadBuffer(queue, from, CL_NON_BLOCKING, 0, bytes, to)) };
        self.complete("(read)", event.during("clEnqueueReadBuffer")?)
    }

    /// Waits for all commands so far.
    pub(crate) fn finish(&mut self) -> Result<()> {
        let marker = self.mark()?;
        self.pacer.drain(&marker)
    }

    /// Each kernel's device time since the last call, in order of first use. Empty if the queue was
    /// made without profiling.
    pub(crate) fn take_profile(&mut self) -> Result<Vec<KernelTime>> {
        self.finish()?;
        let Some(profile) = &mut self.profile else { return Ok(Vec::new()) };
        profile.collect()?;
        Ok(std::mem::take(&mut profile.times))
    }

    fn enqueued(&mut self, name: &'static str, event: Option<Event>, weight: u32) -> Result<()> {
        self.record(name, event);
        if self.pacer.count(weight) {
            let marker = self.mark()?;
            self.pacer.close_batch(marker)?;
            self.profile.as_mut().map_or(Ok(()), Profile::collect)?;
        }
        Ok(())
    }

    /// Waits on the transfer's own event, since a later marker might not report a failed transfer.
    fn complete(&mut self, name: &'static str, transfer: Event) -> Result<()> {
        self.flush()?;
        self.pacer.drain(&transfer)?;
        self.record(name, Some(transfer));
        Ok(())
    }

    fn record(&mut self, name: &'static str, event: Option<Event>) {
        COMMANDS.fetch_add(1, Ordering::Relaxed);
        if let Some((profile, event)) = self.profile.as_mut().zip(event) {
            profile.running.push_back((name, event));
        }
    }

    /// Enqueues a marker, whose event completes after all earlier commands, and flushes the queue.
    fn mark(&self) -> Result<Event> {
        // SAFETY: the queue is alive.
        let marker = unsafe { enqueue!(clEnqueueMarkerWithWaitList(self.handle.raw())) }
            .during("clEnqueueMarkerWithWaitList")?;
        self.flush()?;
        Ok(marker)
    }

    fn flush(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { call!(clFlush(self.handle.raw())) }.during("clFlush")
    }
}

pub(super) fn create_queue(
    context: *mut c_void,
    device: &Device,
    properties: u64,
) -> Result<Handle> {
    // SAFETY: the device is the context's, and the new queue is ours to release.
    unsafe {
        let raw = create!(clCreateCommandQueue(context, device.id.raw(), properties));
        Ok(Handle::new(raw.during("clCreateCommandQueue")?, |raw| {
            call!(clReleaseCommandQueue(raw))
        }))
    }
}

#[derive(Default)]
struct Profile {
    running: VecDeque<(&'static str, Event)>,
    times: Vec<KernelTime>,
}

impl Profile {
    /// Adds finished commands' durations to `times`, and drops their events lest they pile up.
    fn collect(&mut self) -> Result<()> {
        while let Some(&(name, ref event)) = self.running.front()
            && event.is_reached()?
        {
            let total = event.duration()?;
            match self.times.iter_mut().find(|time| time.name == name) {
                Some(time) => (time.calls, time.total) = (time.calls + 1, time.total + total),
                None => self.times.push(KernelTime { name, calls: 1, total }),
            }
            self.running.pop_front();
        }
        Ok(())
    }
}
