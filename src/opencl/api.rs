//! The table of OpenCL's C functions, and a macro for each shape of call.
//!
//! We keep our own table, and not a crate's, because the functions may come straight from a driver
//! instead of from the OpenCL loader (see `platform.rs`). Each macro is as unsafe as the function
//! that it calls, and fails with OpenCL's status code.

use std::ffi::c_void;
use std::sync::OnceLock;
use std::{mem, ptr};

use bytemuck::Pod;
use libloading::Library;
use opencl_sys::CL_SUCCESS;
use opencl_sys::cl_icd::cl_icd_dispatch;

/// Any OpenCL object.
pub(super) type Raw = *mut c_void;
pub(super) type Status<T> = Result<T, i32>;

static TABLE: OnceLock<Table> = OnceLock::new();

/// OpenCL's function pointers. Only those listed in `table_of!` below are filled in.
#[derive(Clone, Copy)]
pub(super) struct Table(pub(super) cl_icd_dispatch);

// SAFETY: it holds only the addresses of functions, in libraries that are never unloaded.
unsafe impl Send for Table {}
// SAFETY: as for `Send`; the addresses never change.
unsafe impl Sync for Table {}

macro_rules! table_of {
    ($($name:ident)*) => {
        impl Table {
            /// # Safety
            /// An export of `library` with an OpenCL function's name must be that function.
            pub(super) unsafe fn of_exports(library: &'static Library) -> Self {
                // SAFETY: an all-zero table is valid, and the caller vouches for the exports.
                unsafe {
                    let mut table: cl_icd_dispatch = mem::zeroed();
                    $(table.$name = library.get(stringify!($name).as_bytes()).map_or(None, |f| *f);)*
                    Self(table)
                }
            }

            /// # Safety
            /// `dispatch` is a driver's function table for OpenCL 1.2 or later. The table need not
            /// have the entries of later versions.
            pub(super) unsafe fn of_dispatch(dispatch: *const cl_icd_dispatch) -> Self {
                // SAFETY: an all-zero table is valid, and only entries of OpenCL 1.2 are read.
                unsafe {
                    let mut table: cl_icd_dispatch = mem::zeroed();
                    $(table.$name = (*dispatch).$name;)*
                    Self(table)
                }
            }
        }
    };
}

table_of! {
    clGetPlatformIDs clGetPlatformInfo clGetDeviceIDs clGetDeviceInfo
    clCreateContext clReleaseContext clCreateCommandQueue clReleaseCommandQueue clFlush
    clCreateBuffer clReleaseMemObject clEnqueueMapBuffer clEnqueueUnmapMemObject
    clEnqueueReadBuffer clEnqueueWriteBuffer clEnqueueCopyBuffer clEnqueueFillBuffer
    clCreateProgramWithSource clCreateProgramWithBinary clBuildProgram clReleaseProgram
    clGetProgramInfo clGetProgramBuildInfo
    clCreateKernel clGetKernelInfo clSetKernelArg clEnqueueNDRangeKernel clReleaseKernel
    clEnqueueMarkerWithWaitList clGetEventInfo clGetEventProfilingInfo clReleaseEvent
}

impl Table {
    /// Makes all OpenCL calls go through this table, unless another was adopted first.
    pub(super) fn adopt(self) {
        TABLE.get_or_init(|| self);
    }
}

/// Looks up a function in the table that [`Table::adopt`] chose. A missing function is an error.
pub(super) fn function<F>(pick: impl FnOnce(&cl_icd_dispatch) -> Option<F>) -> Status<F> {
    let found = TABLE.get().and_then(|table| pick(&table.0));
    found.ok_or(cl3::error_codes::DLOPEN_FUNCTION_NOT_AVAILABLE)
}

pub(super) fn check(status: i32) -> Status<()> {
    if status == CL_SUCCESS { Ok(()) } else { Err(status) }
}

/// Calls an OpenCL function that returns its status.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {
        $crate::opencl::api::function(|table| table.$name)
            .and_then(|function| $crate::opencl::api::check(function($($argument),*)))
    };
}

/// Calls an OpenCL function that returns a pointer. Adds the last argument, for the status.
macro_rules! create {
    ($name:ident($($argument:expr),*)) => {
        $crate::opencl::api::function(|table| table.$name).and_then(|function| {
            let mut status = opencl_sys::CL_INVALID_VALUE;
            let created = function($($argument),*, &mut status);
            $crate::opencl::api::check(status).map(|()| created)
        })
    };
}

/// Enqueues an OpenCL command. Adds an empty wait list, and gives the command's `Event`.
macro_rules! enqueue {
    ($name:ident($($argument:expr),*)) => {{
        let mut event = std::ptr::null_mut();
        $crate::opencl::api::call!($name($($argument),*, 0, std::ptr::null(), &mut event))
            .map(|()| $crate::opencl::event::Event::new(event))
    }};
}

/// Calls an OpenCL query whose reply varies in length, and returns the whole reply as a `Vec`. Adds
/// the last three arguments: the buffer's size, the buffer, and where to put the reply's size.
macro_rules! query {
    ($name:ident($($argument:expr),*)) => {
        $crate::opencl::api::whole_reply(|room, reply: $crate::opencl::api::Raw, size| {
            $crate::opencl::api::call!($name($($argument),*, room, reply.cast(), size))
        })
    };
}

/// Calls an OpenCL query whose reply is one value. Adds the last three arguments, as `query!` does.
macro_rules! query_one {
    ($name:ident($($argument:expr),*) -> $type:ty) => {{
        let mut value = <$type>::default();
        let (room, reply) = (size_of::<$type>(), (&raw mut value).cast());
        $crate::opencl::api::call!($name($($argument),*, room, reply, std::ptr::null_mut()))
            .map(|()| value)
    }};
}

pub(super) use {call, create, enqueue, query, query_one};

/// Calls `ask` twice: for the number of items, then for the items. `N` is the type of that number.
pub(super) fn whole_reply<T: Pod, N: Pod + TryInto<usize>>(
    ask: impl Fn(N, Raw, *mut N) -> Status<()>,
) -> Status<Vec<T>> {
    let mut count = N::zeroed();
    ask(N::zeroed(), ptr::null_mut(), &mut count)?;
    let mut items = vec![T::zeroed(); count.try_into().unwrap_or(0)];
    if !items.is_empty() {
        ask(count, items.as_mut_ptr().cast(), ptr::null_mut())?;
    }
    Ok(items)
}

/// Decodes and trims a C string from a driver. `None` if the string is blank.
pub(super) fn text(reply: &[u8]) -> Option<String> {
    let bytes = reply.split(|&byte| byte == 0).next()?;
    Some(String::from_utf8_lossy(bytes).trim().to_owned()).filter(|text| !text.is_empty())
}

/// The handle of a platform or a device. It lasts as long as the process, and is thread-safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Id(usize);

// SAFETY: `Id` is a plain integer.
unsafe impl bytemuck::Zeroable for Id {}
// SAFETY: `Id` is a plain integer.
unsafe impl Pod for Id {}

impl Id {
    pub(super) fn raw(self) -> Raw {
        ptr::with_exposed_provenance_mut(self.0)
    }
}
