//! An OpenCL kernel, and the setting of its arguments before a launch.

use std::cell::RefCell;
use std::ffi::CString;
use std::ptr;

use bytemuck::Pod;
use opencl_sys::{CL_INVALID_KERNEL_ARGS, CL_INVALID_KERNEL_NAME, CL_KERNEL_NUM_ARGS};

use super::api::{call, create, query_one};
use super::buffer::Buffer;
use super::error::{During, Result};
use super::handle::Handle;

/// A kernel argument: a `&Buffer`, or a reference to a value of the type that the kernel declares
/// for that parameter.
#[derive(Clone, Copy)]
pub(crate) struct Arg<'a>(Value<'a>);

#[derive(Clone, Copy)]
enum Value<'a> {
    Buffer { serial: u64, handle: &'a Handle },
    Bytes(&'a [u8]),
}

impl<'a> Arg<'a> {
    pub(crate) fn value<T: Pod>(value: &'a T) -> Self {
        Self(Value::Bytes(bytemuck::bytes_of(value)))
    }

    /// What tells this argument from another for the same parameter. A driver may reuse the handle
    /// of a released buffer, so a buffer is known by its serial number.
    fn identity(&self) -> &[u8] {
        match &self.0 {
            Value::Buffer { serial, .. } => bytemuck::bytes_of(serial),
            Value::Bytes(bytes) => bytes,
        }
    }
}

impl<'a, T> From<&'a Buffer<T>> for Arg<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self(Value::Buffer { serial: buffer.serial, handle: &buffer.handle })
    }
}

pub(crate) struct Kernel {
    pub(super) handle: Handle,
    pub(super) name: &'static str,
    /// The identity of each argument as last set, so that an unchanged argument is not set again.
    bound: RefCell<Vec<Vec<u8>>>,
}

impl Kernel {
    pub(super) fn new(program: &Handle, name: &'static str) -> Result<Self> {
        // SAFETY: the name is a C string, and the new kernel is ours to release.
        let handle = unsafe {
            let raw = CString::new(name)
                .map_err(|_| CL_INVALID_KERNEL_NAME)
                .and_then(|name| create!(clCreateKernel(program.raw(), name.as_ptr())))
                .during(format_args!("clCreateKernel for {name}"))?;
            Handle::new(raw, |raw| call!(clReleaseKernel(raw)))
        };
        // SAFETY: the kernel is alive.
        let arity = unsafe { query_one!(clGetKernelInfo(handle.raw(), CL_KERNEL_NUM_ARGS) -> u32) };
        let bound = RefCell::new(vec![Vec::new(); arity.during("clGetKernelInfo")? as usize]);
        Ok(Self { handle, name, bound })
    }

    /// Sets the kernel's arguments, skipping those that are unchanged since the last launch.
    pub(super) fn bind(&self, args: &[Arg]) -> Result<()> {
        let mut bound = self.bound.borrow_mut();
        let (name, arity) = (self.name, bound.len());
        if args.len() != arity {
            return Err(CL_INVALID_KERNEL_ARGS)
                .during(format_args!("giving {name} {} of its {arity} arguments", args.len()));
        }
        for (index, (arg, bound)) in (0..).zip(args.iter().zip(bound.iter_mut())) {
            if bound == arg.identity() {
                continue;
            }
            bound.clear();
            match arg.0 {
                Value::Buffer { handle, .. } => self.set(index, &handle.raw()),
                Value::Bytes(bytes) => self.set(index, bytes),
            }?;
            bound.extend(arg.identity());
        }
        Ok(())
    }

    fn set<T: ?Sized>(&self, index: u32, value: &T) -> Result<()> {
        let (kernel, pointer) = (self.handle.raw(), ptr::from_ref(value).cast());
        // SAFETY: the driver copies the value at once, and no other thread has this kernel.
        unsafe { call!(clSetKernelArg(kernel, index, size_of_val(value), pointer)) }
            .during(format_args!("clSetKernelArg {index} of {}", self.name))
    }
}
