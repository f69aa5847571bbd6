//! An OpenCL kernel, and the setting of its arguments before a launch.

use std::cell::Cell;
use std::ffi::CString;
use std::ptr;

use opencl_sys::{CL_INVALID_KERNEL_ARGS, CL_INVALID_KERNEL_NAME, CL_KERNEL_NUM_ARGS};

use super::api::{call, create, query_one};
use super::buffer::Buffer;
use super::error::{During, Result};
use super::handle::Handle;

/// A kernel argument. Make one with `into`, from a `&Buffer` or from a number of the type that the
/// kernel declares for that parameter.
#[derive(Clone, Copy)]
pub(crate) struct Arg<'a> {
    value: Value,
    buffer: Option<&'a Handle>,
}

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Buffer { serial: u64 },
    Bits32(u32),
    Bits64(u64),
}

impl<'a, T> From<&'a Buffer<T>> for Arg<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self { value: Value::Buffer { serial: buffer.serial }, buffer: Some(&buffer.handle) }
    }
}

macro_rules! scalar_args {
    ($($type:ty => $variant:ident),*) => {$(
        impl From<$type> for Arg<'_> {
            fn from(number: $type) -> Self {
                Self { value: Value::$variant(bytemuck::cast(number)), buffer: None }
            }
        }
    )*};
}
scalar_args!(u32 => Bits32, i32 => Bits32, u64 => Bits64, i64 => Bits64, f64 => Bits64);

pub(crate) struct Kernel {
    pub(super) handle: Handle,
    pub(super) name: &'static str,
    /// The value last set for each argument, so that an unchanged argument is not set again.
    bound: Vec<Cell<Option<Value>>>,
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
        let bound = vec![Cell::new(None); arity.during("clGetKernelInfo")? as usize];
        Ok(Self { handle, name, bound })
    }

    /// Sets the kernel's arguments, skipping those that are unchanged since the last launch.
    pub(super) fn bind(&self, args: &[Arg]) -> Result<()> {
        let (name, arity) = (self.name, self.bound.len());
        if args.len() != arity {
            return Err(CL_INVALID_KERNEL_ARGS)
                .during(format_args!("giving {name} {} of its {arity} arguments", args.len()));
        }
        for (index, (arg, bound)) in (0..).zip(args.iter().zip(&self.bound)) {
            if bound.get() == Some(arg.value) {
                continue;
            }
            bound.set(None);
            match arg.value {
                Value::Buffer { .. } => {
                    self.set(index, arg.buffer.map_or(ptr::null_mut(), Handle::raw))
                }
                Value::Bits32(bits) => self.set(index, bits),
                Value::Bits64(bits) => self.set(index, bits),
            }?;
            bound.set(Some(arg.value));
        }
        Ok(())
    }

    fn set<T>(&self, index: u32, value: T) -> Result<()> {
        let (kernel, pointer) = (self.handle.raw(), ptr::from_ref(&value).cast());
        // SAFETY: the driver copies the value at once, and no other thread has this kernel.
        unsafe { call!(clSetKernelArg(kernel, index, size_of::<T>(), pointer)) }
            .during(format_args!("clSetKernelArg {index} of {}", self.name))
    }
}
