//! A stand-in for `libnvidia-opencl.so.1`. As in NVIDIA's, OpenCL's functions are not exported, and
//! all is reached through the one below. The platform is that of the driver `STAND_IN_DRIVER`.
//! Without that variable there is none, as in a container that was given no GPU.

use std::ffi::{CString, c_char, c_void};

unsafe extern "C" {
    fn dlopen(name: *const c_char, flags: i32) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Find>;
}

type Find = unsafe extern "C" fn(*const c_char) -> *const c_void;

extern "C" fn no_platforms(_: u32, _: *mut c_void, _: *mut u32) -> i32 {
    const PLATFORM_NOT_FOUND: i32 = -1001;
    PLATFORM_NOT_FOUND
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clGetExtensionFunctionAddress(name: *const c_char) -> *const c_void {
    let Ok(driver) = std::env::var("STAND_IN_DRIVER") else { return no_platforms as *const _ };
    let driver = CString::new(driver).unwrap();
    unsafe {
        dlsym(dlopen(driver.as_ptr(), 1), c"clGetExtensionFunctionAddress".as_ptr()).unwrap()(name)
    }
}
