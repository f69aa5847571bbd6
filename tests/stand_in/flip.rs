//! A stand-in OpenCL library that flips one bit of device memory. `mod.rs` builds it with the real
//! loader as a dependency, so the platforms, the devices and all other functions are the real ones.
//!
//! | `FLIP` | Does | Writes to standard error |
//! |---|---|---|
//! | `count` | Nothing | `launch` for each kernel launch |
//! | `N B I` | After launch N, counted from 0, flips bit I of that launch's buffer B. Both wrap around. | `flipped bit ...` |
//!
//! With `FLIP_KERNEL`, only the launches of the kernel of that name count.

// All of this is a C interface, and trusts its caller as a driver does.
#![allow(unsafe_op_in_unsafe_fn)]

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::io::{self, Write};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex, OnceLock};
use std::{env, ptr};

/// An OpenCL object, or a pointer that is only passed on.
type Handle = usize;

const NULL: Handle = 0;
const BLOCKING: u32 = 1;

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> usize;
}

/// Calls the real loader's function, whose signature is taken from the arguments.
macro_rules! real {
    ($name:ident($($argument:expr),*)) => {{
        static SYMBOL: OnceLock<usize> = OnceLock::new();
        let name = concat!(stringify!($name), "\0").as_ptr().cast();
        let symbol = SYMBOL.get_or_init(|| dlsym(dlopen(c"libOpenCL.so.1".as_ptr(), 1), name));
        let function: unsafe extern "C" fn($(real!(@infer $argument)),*) -> _ =
            *ptr::from_ref(symbol).cast();
        function($($argument),*)
    }};
    (@infer $argument:expr) => { _ };
}

struct Kernel {
    name: String,
    /// By the index of the argument.
    buffers: BTreeMap<u32, Handle>,
}

/// A driver reuses addresses, and the new object then replaces the entry of the old.
static KERNELS: Mutex<BTreeMap<Handle, Kernel>> = Mutex::new(BTreeMap::new());
static BUFFER_BYTES: Mutex<BTreeMap<Handle, usize>> = Mutex::new(BTreeMap::new());
static LAUNCHES: AtomicUsize = AtomicUsize::new(0);
static ONLY_KERNEL: LazyLock<Option<String>> = LazyLock::new(|| env::var("FLIP_KERNEL").ok());
/// `None` for counting.
static FLIP: LazyLock<Option<[usize; 3]>> = LazyLock::new(|| {
    let text = env::var("FLIP").unwrap();
    let numbers = text.split(' ').map(|number| number.parse().unwrap());
    (text != "count").then(|| numbers.collect::<Vec<_>>().try_into().unwrap())
});

unsafe fn flip(queue: Handle, kernel: Handle, [launch, buffer, bit]: [usize; 3]) {
    let Kernel { name, buffers } = &KERNELS.lock().unwrap()[&kernel];
    let (argument, &buffer) = buffers.iter().nth(buffer % buffers.len()).unwrap();
    let bits = 8 * BUFFER_BYTES.lock().unwrap()[&buffer];
    let (bit, mut byte) = (bit % bits, 0u8);
    let (offset, host) = (bit / 8, &raw mut byte);
    let read: i32 =
        real!(clEnqueueReadBuffer(queue, buffer, BLOCKING, offset, 1usize, host, 0u32, NULL, NULL));
    *host ^= 1 << (bit % 8);
    let written: i32 = real!(clEnqueueWriteBuffer(
        queue, buffer, BLOCKING, offset, 1usize, host, 0u32, NULL, NULL
    ));
    assert_eq!((read, written), (0, 0), "the driver refused the flip");
    say(&format!(
        "flipped bit {bit} of {bits} in argument {argument} of {name}, launch {launch}\n"
    ));
}

/// In one write, so that the line stays whole among those of the log.
fn say(line: &str) {
    io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Exports each function under its own name.
macro_rules! exports {
    ($(fn $name:ident($($argument:tt: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result $body
    )*};
}

exports! {
    fn clCreateBuffer(
        context: Handle, flags: u64, bytes: usize, host: Handle, status: Handle,
    ) -> Handle {
        let buffer = real!(clCreateBuffer(context, flags, bytes, host, status));
        BUFFER_BYTES.lock().unwrap().insert(buffer, bytes);
        buffer
    }

    fn clCreateKernel(program: Handle, name: *const c_char, status: Handle) -> Handle {
        let kernel = real!(clCreateKernel(program, name, status));
        let name = CStr::from_ptr(name).to_string_lossy().into();
        KERNELS.lock().unwrap().insert(kernel, Kernel { name, buffers: BTreeMap::new() });
        kernel
    }

    fn clSetKernelArg(kernel: Handle, index: u32, size: usize, value: *const Handle) -> i32 {
        if size == size_of::<Handle>() && BUFFER_BYTES.lock().unwrap().contains_key(&*value) {
            KERNELS.lock().unwrap().get_mut(&kernel).unwrap().buffers.insert(index, *value);
        }
        real!(clSetKernelArg(kernel, index, size, value))
    }

    fn clEnqueueNDRangeKernel(
        queue: Handle, kernel: Handle, dimensions: u32, offset: Handle, items: Handle,
        group: Handle, waits: u32, wait_list: Handle, event: Handle,
    ) -> i32 {
        let status = real!(clEnqueueNDRangeKernel(
            queue, kernel, dimensions, offset, items, group, waits, wait_list, event
        ));
        if ONLY_KERNEL.as_ref().is_some_and(|name| *name != KERNELS.lock().unwrap()[&kernel].name) {
            return status;
        }
        let launch = LAUNCHES.fetch_add(1, Ordering::Relaxed);
        match *FLIP {
            None => say("launch\n"),
            Some(place) if place[0] == launch => flip(queue, kernel, place),
            Some(_) => {}
        }
        status
    }
}
