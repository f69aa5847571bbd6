//! Finds the OpenCL platforms (drivers): those that the OpenCL loader lists, and NVIDIA's if it is
//! installed but not listed.
//!
//! NVIDIA's container runtime (Docker) mounts the driver's library, but neither a loader nor the
//! ICD file that registers the driver with a loader. So this file opens the library as a loader
//! would, by the rules of cl_khr_icd. Each of the driver's objects starts with a pointer to the
//! driver's functions, and a loader forwards calls through that pointer even for an unlisted
//! driver.

use std::ffi::{OsStr, c_char, c_void};
use std::sync::{LazyLock, Once};
use std::{env, mem};

use libloading::Library;
use opencl_sys as cl;
use opencl_sys::cl_icd::cl_icd_dispatch;

use super::advice;
use super::api::{self, Id, Raw, Status, Table, query};
use super::error::{During, Error, Result};
use crate::device::PlatformInfo;
use crate::os::OPENCL_LOADER;

const NVIDIA_DRIVER: &str = "libnvidia-opencl.so.1";
/// The environment variable that names a library to be tried ahead of the OpenCL loader.
const OWN_LOADER: &str = "OPENCL_DYLIB_PATH";
/// The environment variable that tells the OpenCL loader to use only the drivers that it names.
pub(super) const OWN_DRIVERS: &str = "OCL_ICD_VENDORS";
/// A driver's function table starts with this tag if a loader must fill the table in (cl_khr_icd
/// 2.0). We cannot call such a driver directly.
const ICD_2_TAG: u64 = u64::from_be_bytes(*b"OPENCL31");

type ListPlatforms = unsafe extern "C" fn(u32, *mut Raw, *mut u32) -> i32;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Platform(Id);

impl Platform {
    pub(super) fn describe(self) -> PlatformInfo {
        PlatformInfo {
            name: self.text(cl::CL_PLATFORM_NAME),
            vendor: self.text(cl::CL_PLATFORM_VENDOR),
            version: self.text(cl::CL_PLATFORM_VERSION),
        }
    }

    pub(super) fn devices(self) -> Result<Vec<Id>> {
        // SAFETY: the platform is one that was listed.
        match unsafe { query!(clGetDeviceIDs(self.0.raw(), cl::CL_DEVICE_TYPE_ALL)) } {
            Err(cl::CL_DEVICE_NOT_FOUND) => Ok(Vec::new()),
            outcome => outcome.during("clGetDeviceIDs"),
        }
    }

    fn text(self, name: u32) -> Option<String> {
        // SAFETY: the platform is one that was listed.
        api::text(&unsafe { query!(clGetPlatformInfo(self.0.raw(), name)) }.ok()?)
    }

    fn says(self, name: u32, part: &str) -> bool {
        self.text(name).is_some_and(|text| text.contains(part))
    }
}

/// Lists the platforms, and fails if there is none. If the loader misses NVIDIA's platform, that
/// one is added last, so that no other device's index changes.
pub(super) fn all() -> Result<Vec<Platform>> {
    let registered = registered();
    let known = registered.as_deref().unwrap_or_default();
    let Some((table, nvidia)) = unregistered_nvidia(known) else { return registered };
    table.adopt();
    static ANNOUNCED: Once = Once::new();
    ANNOUNCED.call_once(|| log::info!("using {NVIDIA_DRIVER}, which no OpenCL loader lists"));
    Ok([known, &[nvidia]].concat())
}

pub(super) fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty())
}

/// The loader's platforms. If there are any, all calls go through the loader from now on.
fn registered() -> Result<Vec<Platform>> {
    static EXPORTS: LazyLock<std::result::Result<Table, String>> = LazyLock::new(|| {
        let own = env::var_os(OWN_LOADER).filter(|path| !path.is_empty());
        let library =
            own.and_then(|path| open(&path).ok()).map_or_else(|| open(OPENCL_LOADER), Ok)?;
        // SAFETY: the library has the name of an OpenCL loader, or the user says that it is one.
        Ok(unsafe { Table::of_exports(library) })
    });
    let table = EXPORTS.clone().map_err(|cause| Error::NoLoader { cause })?;
    let Some(list_platforms) = table.0.clGetPlatformIDs else {
        return Err(Error::NoLoader { cause: "the library has no clGetPlatformIDs".into() });
    };
    match list(list_platforms) {
        Ok(platforms) if !platforms.is_empty() => {
            table.adopt();
            Ok(platforms)
        }
        Ok(_) | Err(cl::CL_PLATFORM_NOT_FOUND_KHR) => {
            Err(Error::NoDriver { advice: advice::for_no_driver() })
        }
        failure => failure.during("clGetPlatformIDs"),
    }
}

/// Opens NVIDIA's driver directly, for its functions and platform. `None` if `known` already has
/// that platform, or if the user chose the loader or the drivers through the environment.
fn unregistered_nvidia(known: &[Platform]) -> Option<(Table, Platform)> {
    // If a platform lacks cl_khr_icd, the library that we opened as a loader is really a driver.
    // All calls go to it, so it would be handed NVIDIA's objects and mistake them for its own.
    let leaves_room = |platform: &Platform| {
        platform.says(cl::CL_PLATFORM_EXTENSIONS, "cl_khr_icd")
            && !platform.says(cl::CL_PLATFORM_VENDOR, "NVIDIA")
    };
    let is_wanted = env::consts::OS == "linux" && !is_set(OWN_LOADER) && !is_set(OWN_DRIVERS);
    if !is_wanted || !known.iter().all(leaves_room) {
        return None;
    }
    let library = open(NVIDIA_DRIVER).ok()?;
    // SAFETY: cl_khr_icd specifies the types of these two functions, and that a platform object
    // starts with a pointer to its function table.
    unsafe {
        let find: unsafe extern "C" fn(*const c_char) -> *mut c_void =
            *library.get(b"clGetExtensionFunctionAddress").ok()?;
        let list_platforms: Option<ListPlatforms> =
            mem::transmute(find(c"clIcdGetPlatformIDsKHR".as_ptr()));
        let listed = list(list_platforms?).during("clIcdGetPlatformIDsKHR");
        let listed = listed.inspect_err(|error| log::debug!("{NVIDIA_DRIVER}: {error}")).ok()?;
        let platform = *listed.first().filter(|platform| !known.contains(platform))?;
        let dispatch = *platform.0.raw().cast::<*const cl_icd_dispatch>().as_ref()?;
        (*dispatch.cast::<u64>().as_ref()? != ICD_2_TAG)
            .then(|| (Table::of_dispatch(dispatch), platform))
    }
}

fn list(list_platforms: ListPlatforms) -> Status<Vec<Platform>> {
    // SAFETY: `ids` has space for `room` platforms, and an `Id` is the size of a pointer.
    let ask = |room, ids: Raw, count| unsafe { list_platforms(room, ids.cast(), count) };
    let ids = api::whole_reply(|room, ids, count| api::check(ask(room, ids, count)))?;
    Ok(ids.into_iter().map(Platform).collect())
}

/// Loads a shared library and never unloads it, since drivers are not written to be unloaded.
fn open(name: impl AsRef<OsStr>) -> std::result::Result<&'static Library, String> {
    // SAFETY: the library's initialisers are those that any OpenCL program runs.
    match unsafe { Library::new(name) } {
        Ok(library) => Ok(Box::leak(Box::new(library))),
        Err(error) => Err(format!("{:#}", anyhow::Error::from(error))),
    }
}
