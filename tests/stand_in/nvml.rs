//! A stand-in for NVIDIA's management library. It knows each `nvidia` card of `library.rs` by its
//! UUID, and finds 300 MiB in use, 61 °C and 250.5 W.

use std::ffi::{CStr, c_char};

const NOT_FOUND: i32 = 6;

#[repr(C)]
struct Memory {
    version: u64,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> i32 {
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByUUID(uuid: *const c_char, device: &mut usize) -> i32 {
    *device = 1;
    let is_known = unsafe { CStr::from_ptr(uuid) }.to_bytes().starts_with(b"GPU-a1a2a3a4-");
    if is_known { 0 } else { NOT_FOUND }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo_v2(_: usize, memory: &mut Memory) -> i32 {
    (memory.total, memory.free, memory.used) = (1024 << 20, 724 << 20, 300 << 20);
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetTemperature(_: usize, _: u32, celsius: &mut u32) -> i32 {
    *celsius = 61;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetPowerUsage(_: usize, milliwatts: &mut u32) -> i32 {
    *milliwatts = 250_500;
    0
}
