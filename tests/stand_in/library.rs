//! A stand-in OpenCL library, which shows invented platforms and devices and runs their work on
//! PoCL. `mod.rs` builds it with the real loader as a dependency, so a function that is not
//! defined here is the loader's own.
//!
//! `STAND_IN` lists platforms, split by `;`. A platform is `empty`, `broken`, `stuck` (it never
//! lists its devices), `crashing` (it raises SIGSEGV there), or devices split by `,`.
//!
//! A device is PoCL's own, changed by any of these words:
//!
//! | Word | The device |
//! |---|---|
//! | `cpu`, `gpu` | has that type |
//! | `amd`, `nvidia` | is that vendor's GPU, and answers the vendor's queries; `amd` reports ROCm's limits |
//! | `rusticl` | names its platform so, and answers none of the vendors' queries |
//! | `integrated` | is a GPU that shares the host's memory |
//! | `chatty` | has a log for every build |
//! | `bus=N` | is on PCI bus N, which also ends its UUID; default 3 |
//! | `domain=N` | has cl_khr_pci_bus_info, and is in PCI domain N |
//! | `memory=N`, `free=N` | has N MiB in all, or free (AMD) |
//! | `context=N` | has N MiB less free for each context that is open |
//! | `small` | has 32 KiB of local memory and groups of 256, and refuses launches beyond them |
//! | `no-fp64` | reports no double precision |
//! | `mute` | answers no query |
//! | `odd-name` | has quotes, a backslash and a line break in its name |
//! | `faults=FILE after=N` | at kernel launch N, waits for the file and takes a fault from it |
//!
//! That file lists a fault for each process in turn, and the last serves all that follow.
//!
//! | Fault | From then on |
//! |---|---|
//! | `hang`, `crash` | a launch never returns, or raises SIGSEGV |
//! | `lost` | launches fail |
//! | `zeros`, `noise` | residues are read as that, and no new context can be made |
//! | `glitch` | the next residue alone is read as noise |
//! | `none` | all is well |

// All of this is a C interface, and trusts its caller as a driver does.
#![allow(unsafe_op_in_unsafe_fn)]

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;
use std::{fs, ptr, thread};

type Pointer = *mut c_void;

const DEVICE_NOT_FOUND: i32 = -1;
const OUT_OF_RESOURCES: i32 = -5;
const OUT_OF_HOST_MEMORY: i32 = -6;
const INVALID_VALUE: i32 = -30;
const INVALID_WORK_GROUP_SIZE: i32 = -54;
const PLATFORM_NAME: u32 = 0x0902;
const PROGRAM_BUILD_LOG: u32 = 0x1183;
const KERNEL_WORK_GROUP_SIZE: u32 = 0x11B0;
const KERNEL_LOCAL_MEM_SIZE: u32 = 0x11B2;
/// Shorter reads are of the kernels' reports.
const SHORTEST_RESIDUE: usize = 1024;
const SMALL_GROUP: usize = 256;
const SMALL_LOCAL_MEMORY: u64 = 32 << 10;

#[cfg(unix)]
mod os {
    use super::*;

    const SIGSEGV: i32 = 11;

    unsafe extern "C" {
        fn dlopen(name: *const c_char, flags: i32) -> Pointer;
        fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
        fn signal(number: i32, handler: usize) -> usize;
        fn raise(number: i32) -> i32;
    }

    pub unsafe fn real_function(name: *const c_char) -> Pointer {
        dlsym(dlopen(c"libOpenCL.so.1".as_ptr(), 1), name)
    }

    pub unsafe fn crash() {
        // The runtime's own handlers would return from a signal that is no real fault.
        signal(SIGSEGV, 0);
        raise(SIGSEGV);
    }
}

#[cfg(windows)]
mod os {
    use super::*;

    const ACCESS_VIOLATION: u32 = 0xC000_0005;

    unsafe extern "system" {
        fn LoadLibraryA(name: *const c_char) -> Pointer;
        fn GetProcAddress(library: Pointer, name: *const c_char) -> Pointer;
        fn RaiseException(code: u32, flags: u32, count: u32, arguments: Pointer);
    }

    pub unsafe fn real_function(name: *const c_char) -> Pointer {
        GetProcAddress(LoadLibraryA(c"OpenCL.dll".as_ptr()), name)
    }

    pub unsafe fn crash() {
        RaiseException(ACCESS_VIOLATION, 0, 0, ptr::null_mut());
    }
}

/// Calls the real loader's function, whose signature is taken from the arguments.
macro_rules! real {
    ($name:ident($($argument:expr),*)) => {{
        let name = concat!(stringify!($name), "\0").as_ptr().cast();
        let symbol = os::real_function(name);
        let function: unsafe extern "C" fn($(real!(@infer $argument)),*) -> _ =
            *ptr::from_ref(&symbol).cast();
        function($($argument),*)
    }};
    (@infer $argument:expr) => { _ };
}

struct Platform {
    name: String,
    broken: bool,
    stuck: bool,
    crashing: bool,
    devices: Vec<Device>,
}

struct Device(String);

static PLATFORMS: LazyLock<Vec<Platform>> = LazyLock::new(|| {
    let platform = |(index, text): (usize, &str)| Platform {
        name: if text.contains("rusticl") { "rusticl".into() } else { format!("Stand-in {index}") },
        broken: text.trim() == "broken",
        stuck: text.trim() == "stuck",
        crashing: text.trim() == "crashing",
        devices: match text.trim() {
            "empty" | "broken" | "stuck" | "crashing" => Vec::new(),
            devices => devices.split(',').map(|words| Device(words.into())).collect(),
        },
    };
    std::env::var("STAND_IN").unwrap().split(';').enumerate().map(platform).collect()
});

/// A process works on one device: the first it makes a context for.
static IN_USE: OnceLock<&Device> = OnceLock::new();
static OPEN_CONTEXTS: AtomicU32 = AtomicU32::new(0);
static FAULT: OnceLock<String> = OnceLock::new();

impl Device {
    fn is(&self, word: &str) -> bool {
        self.0.split_whitespace().any(|found| found == word)
    }

    fn text(&self, name: &str) -> Option<&str> {
        let mut pairs = self.0.split_whitespace().filter_map(|word| word.split_once('='));
        pairs.find(|pair| pair.0 == name).map(|pair| pair.1)
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.text(name).map(|text| text.parse().unwrap())
    }

    fn free_mib(&self) -> Option<u32> {
        let taken = OPEN_CONTEXTS.load(Ordering::Relaxed) * self.number("context").unwrap_or(0);
        Some(self.number("free")?.saturating_sub(taken))
    }

    /// The invented reply to a clGetDeviceInfo query, if there is one.
    fn reply(&self, query: u32) -> Option<Vec<u8>> {
        let ints = |values: &[u32]| values.iter().flat_map(|value| value.to_ne_bytes()).collect();
        let long = |value: u64| value.to_ne_bytes().to_vec();
        let text = |text: &CStr| text.to_bytes_with_nul().to_vec();
        let (amd, nvidia) = (self.is("amd"), self.is("nvidia"));
        let is_gpu = self.is("gpu") || self.is("integrated") || amd || nvidia;
        let bus = self.number("bus").unwrap_or(3);
        Some(match query {
            0x4000..0x4100 if self.is("rusticl") => return None,
            0x102B if self.is("odd-name") => text(c"a \"b\" \\c\nd"), // NAME
            0x1000 if self.is("cpu") => long(2),                      // TYPE
            0x1000 if is_gpu => long(4),
            0x1035 if is_gpu => ints(&[self.is("integrated").into()]), // HOST_UNIFIED_MEMORY
            0x1004 if self.is("small") => long(SMALL_GROUP as u64),    // MAX_WORK_GROUP_SIZE
            0x1023 if self.is("small") => long(SMALL_LOCAL_MEMORY),    // LOCAL_MEM_SIZE
            0x1004 if self.is("amd") => long(256),
            0x4031 if amd && !self.is("small") => long(1024), // MAX_WORK_GROUP_SIZE_AMD
            0x1023 if self.is("amd") => long(64 << 10),
            0x1010 => long(u64::from(self.number("memory")?) << 18), // MAX_MEM_ALLOC_SIZE
            0x101F => long(u64::from(self.number("memory")?) << 20), // GLOBAL_MEM_SIZE
            0x1030 if self.is("no-fp64") => text(c"cl_khr_byte_addressable_store"), // EXTENSIONS
            0x1032 if self.is("no-fp64") => long(0),                 // DOUBLE_FP_CONFIG
            0x1030 if self.number("domain").is_some() => text(c"cl_khr_fp64 cl_khr_pci_bus_info"),
            0x410F => ints(&[self.number("domain")?, bus, 0, 0]), // PCI_BUS_INFO_KHR

            0x1001 if amd => ints(&[0x1002]), // VENDOR_ID
            0x102B if amd => text(c"gfx906:sramecc+:xnack-"), // NAME
            0x102C if amd => text(c"Advanced Micro Devices, Inc."), // VENDOR
            0x4037 if amd => [ints(&[1]), vec![0; 17], vec![bus as u8, 0, 0]].concat(), // TOPOLOGY
            0x4038 if amd => text(c"AMD Radeon VII"), // BOARD_NAME
            // GLOBAL_FREE_MEMORY: in all and in one block, in KiB
            0x4039 if amd => [long(u64::from(self.free_mib()?) << 10), long(1024)].concat(),

            0x1001 if nvidia => ints(&[0x10DE]),
            0x102B if nvidia => text(c"NVIDIA Stand-in"),
            0x102C if nvidia => text(c"NVIDIA Corporation"),
            0x106A if nvidia => (0xA1..=0xAF).chain([bus as u8]).collect(), // UUID_KHR
            0x4000 if nvidia => ints(&[8]),                                 // COMPUTE_CAPABILITY
            0x4001 if nvidia => ints(&[6]),
            0x4008 if nvidia => ints(&[bus]),        // PCI_BUS_ID
            0x4009 if nvidia => ints(&[2 << 3 | 1]), // PCI_SLOT_ID: device 2, function 1
            0x400A if nvidia => ints(&[0]),          // PCI_DOMAIN_ID
            _ => return None,
        })
    }
}

/// The platform that does the work: PoCL, or the first where that is not installed.
unsafe fn real_platform() -> Pointer {
    let mut platforms = [ptr::null_mut(); 16];
    let _: i32 = real!(clGetPlatformIDs(16u32, platforms.as_mut_ptr(), 0usize));
    let is_pocl = |&platform: &Pointer| {
        let mut name = [0u8; 256];
        let _: i32 =
            real!(clGetPlatformInfo(platform, PLATFORM_NAME, 256usize, name.as_mut_ptr(), 0usize));
        name.starts_with(b"Portable Computing Language")
    };
    platforms.into_iter().find(is_pocl).unwrap_or(platforms[0])
}

unsafe fn real_device() -> Pointer {
    let mut device: Pointer = ptr::null_mut();
    let status: i32 =
        real!(clGetDeviceIDs(real_platform(), 0xFFFF_FFFFu64, 1u32, &raw mut device, 0usize));
    assert_eq!(status, 0, "the stand-in needs a real OpenCL device: tests/run.sh installs one");
    device
}

fn is_small() -> bool {
    IN_USE.get().is_some_and(|device| device.is("small"))
}

fn fault() -> &'static str {
    FAULT.get().map_or("none", String::as_str)
}

/// Counts a launch, at which a fault may begin.
fn count_launch() {
    static LAUNCHES: AtomicU32 = AtomicU32::new(1);
    let Some(device) = IN_USE.get() else { return };
    if device.number("after") != Some(LAUNCHES.fetch_add(1, Ordering::Relaxed)) {
        return;
    }
    let file = device.text("faults").unwrap();
    while !fs::exists(file).unwrap() {
        thread::sleep(Duration::from_millis(5));
    }
    let faults = fs::read_to_string(file).unwrap();
    let (first, rest) = faults.split_once(' ').unwrap_or((&faults, &faults));
    fs::write(file, rest).unwrap();
    FAULT.get_or_init(|| first.into());
}

fn spoil(bytes: &mut [u8]) {
    static HAS_GLITCHED: AtomicBool = AtomicBool::new(false);
    static NOISE: AtomicU32 = AtomicU32::new(1);
    let noise = || {
        (NOISE.fetch_add(1, Ordering::Relaxed).wrapping_pow(3).wrapping_mul(0x9E37_79B9) >> 24)
            as u8
    };
    match fault() {
        "zeros" => bytes.fill(0),
        "noise" => bytes.fill_with(noise),
        "glitch" if !HAS_GLITCHED.swap(true, Ordering::Relaxed) => bytes.fill_with(noise),
        _ => {}
    }
}

unsafe fn give_ids<T>(items: &[T], room: u32, ids: *mut *const T, count: *mut u32) -> i32 {
    for (index, item) in items.iter().take(room as usize).enumerate() {
        *ids.add(index) = item;
    }
    if let Some(count) = count.as_mut() {
        *count = items.len() as u32;
    }
    0
}

unsafe fn give_bytes(reply: &[u8], room: usize, out: *mut u8, size: *mut usize) -> i32 {
    if !out.is_null() {
        if room < reply.len() {
            return INVALID_VALUE;
        }
        out.copy_from(reply.as_ptr(), reply.len());
    }
    if let Some(size) = size.as_mut() {
        *size = reply.len();
    }
    0
}

/// Exports each function under its own name.
macro_rules! exports {
    ($(fn $name:ident($($argument:tt: $type:ty),* $(,)?) -> $result:ty $body:block)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> $result $body
    )*};
}

exports! {
    fn clGetPlatformIDs(room: u32, ids: *mut *const Platform, count: *mut u32) -> i32 {
        give_ids(&PLATFORMS, room, ids, count)
    }

    fn clGetPlatformInfo(
        platform: &Platform, query: u32, room: usize, out: *mut u8, size: *mut usize,
    ) -> i32 {
        match query {
            _ if platform.broken => OUT_OF_HOST_MEMORY,
            PLATFORM_NAME => give_bytes(format!("{}\0", platform.name).as_bytes(), room, out, size),
            _ => real!(clGetPlatformInfo(real_platform(), query, room, out, size)),
        }
    }

    fn clGetDeviceIDs(
        platform: &Platform, _: u64, room: u32, ids: *mut *const Device, count: *mut u32,
    ) -> i32 {
        if platform.crashing {
            os::crash();
        }
        if platform.stuck {
            thread::sleep(Duration::MAX);
        }
        match &platform.devices[..] {
            _ if platform.broken => OUT_OF_HOST_MEMORY,
            [] => DEVICE_NOT_FOUND,
            devices => give_ids(devices, room, ids, count),
        }
    }

    fn clGetDeviceInfo(
        device: &Device, query: u32, room: usize, out: *mut u8, size: *mut usize,
    ) -> i32 {
        match device.reply(query) {
            _ if device.is("mute") => INVALID_VALUE,
            Some(reply) => give_bytes(&reply, room, out, size),
            // The real device's identity (UUID_KHR, and the vendors' ranges) must not show through.
            None if query == 0x106A || query >= 0x4000 => INVALID_VALUE,
            None => real!(clGetDeviceInfo(real_device(), query, room, out, size)),
        }
    }

    fn clCreateContext(
        _: Pointer, _: u32, device: &&'static Device, report: Pointer, data: Pointer,
        status: *mut i32,
    ) -> Pointer {
        if matches!(fault(), "zeros" | "noise") {
            *status = OUT_OF_RESOURCES;
            return ptr::null_mut();
        }
        IN_USE.get_or_init(|| device);
        OPEN_CONTEXTS.fetch_add(1, Ordering::Relaxed);
        real!(clCreateContext(0usize, 1u32, &real_device(), report, data, status))
    }

    fn clReleaseContext(context: Pointer) -> i32 {
        OPEN_CONTEXTS.fetch_sub(1, Ordering::Relaxed);
        real!(clReleaseContext(context))
    }

    fn clCreateCommandQueue(context: Pointer, _: &Device, flags: u64, status: Pointer) -> Pointer {
        real!(clCreateCommandQueue(context, real_device(), flags, status))
    }

    fn clCreateProgramWithBinary(
        context: Pointer, _: u32, _: &&Device, lengths: Pointer, binaries: Pointer,
        statuses: Pointer, status: Pointer,
    ) -> Pointer {
        let device = &real_device();
        real!(clCreateProgramWithBinary(context, 1u32, device, lengths, binaries, statuses, status))
    }

    fn clBuildProgram(
        program: Pointer, _: u32, _: &&Device, options: Pointer, done: Pointer, data: Pointer,
    ) -> i32 {
        real!(clBuildProgram(program, 1u32, &real_device(), options, done, data))
    }

    fn clGetProgramBuildInfo(
        program: Pointer, device: &Device, query: u32, room: usize, out: *mut u8, size: *mut usize,
    ) -> i32 {
        if query == PROGRAM_BUILD_LOG && device.is("chatty") {
            return give_bytes(b"ptxas info : Used 64 registers\0", room, out, size);
        }
        real!(clGetProgramBuildInfo(program, real_device(), query, room, out, size))
    }

    fn clGetKernelWorkGroupInfo(
        kernel: Pointer, _: *const Device, query: u32, room: usize, out: *mut u8, size: *mut usize,
    ) -> i32 {
        if query == KERNEL_WORK_GROUP_SIZE && is_small() {
            return give_bytes(&SMALL_GROUP.to_ne_bytes(), room, out, size);
        }
        real!(clGetKernelWorkGroupInfo(kernel, real_device(), query, room, out, size))
    }

    fn clEnqueueReadBuffer(
        queue: Pointer, buffer: Pointer, blocks: u32, offset: usize, size: usize, out: *mut u8,
        waits: u32, wait_list: Pointer, event: Pointer,
    ) -> i32 {
        let is_suspect = fault() != "none" && size >= SHORTEST_RESIDUE;
        let blocks = blocks | u32::from(is_suspect);
        let status = real!(clEnqueueReadBuffer(
            queue, buffer, blocks, offset, size, out, waits, wait_list, event
        ));
        if is_suspect {
            spoil(std::slice::from_raw_parts_mut(out, size));
        }
        status
    }

    fn clEnqueueNDRangeKernel(
        queue: Pointer, kernel: Pointer, dimensions: u32, offset: Pointer, items: Pointer,
        group: &usize, waits: u32, wait_list: Pointer, event: Pointer,
    ) -> i32 {
        count_launch();
        match fault() {
            "hang" => thread::sleep(Duration::MAX),
            "crash" => os::crash(),
            "lost" => return OUT_OF_RESOURCES,
            _ => {}
        }
        if is_small() {
            let mut local = 0u64;
            let (query, out) = (KERNEL_LOCAL_MEM_SIZE, (&raw mut local).cast());
            clGetKernelWorkGroupInfo(kernel, ptr::null(), query, 8, out, ptr::null_mut());
            if *group > SMALL_GROUP {
                return INVALID_WORK_GROUP_SIZE;
            } else if local > SMALL_LOCAL_MEMORY {
                return OUT_OF_RESOURCES;
            }
        }
        real!(clEnqueueNDRangeKernel(
            queue, kernel, dimensions, offset, items, group, waits, wait_list, event
        ))
    }
}
