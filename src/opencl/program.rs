//! Compiles kernels, or loads them from the cache. A build that fails with inline assembly is
//! retried without it.

use std::ffi::CString;
use std::ptr;
use std::time::Instant;

use opencl_sys::{self as cl, CL_BUILD_PROGRAM_FAILURE, CL_INVALID_BUILD_OPTIONS};

use super::api::{Raw, Status, call, create, query, query_one, text};
use super::context::Context;
use super::error::{During, Error, Result};
use super::handle::Handle;
use super::kernel::Kernel;
use super::source::{BuildSettings, ProgramSource};
use crate::device::cache::CacheEntry;

pub(crate) struct Program {
    handle: Handle,
    entry: Option<CacheEntry>,
}

impl Program {
    pub(crate) fn kernel(&self, name: &'static str) -> Result<Kernel> {
        Kernel::new(&self.handle, name)
    }

    /// Drops the cached binary, so that the next build starts from source.
    pub(crate) fn forget(&self) {
        if let Some(entry) = &self.entry {
            entry.remove();
        }
    }
}

impl Context {
    pub(crate) fn build(
        &self,
        source: &ProgramSource,
        settings: &BuildSettings,
    ) -> Result<Program> {
        let portable = || Build::new(self, source, settings, false)?.run();
        if !settings.wants_asm(self.device().info()) {
            return portable();
        }
        let with_asm = Build::new(self, source, settings, true)?;
        if with_asm.stored.as_ref().is_some_and(Vec::is_empty) {
            log::info!("{}: inline assembly did not build before; using NO_ASM=1", source.name);
            return portable();
        }
        match with_asm.run() {
            Err(failure @ Error::Build { code, .. }) => {
                log::warn!("{failure}\nretrying without inline assembly (-DNO_ASM=1)");
                let program = portable()?;
                // An empty cache entry records that the assembly does not compile. Other failures,
                // such as a lack of memory, may be transient, and are not recorded.
                if let (CL_BUILD_PROGRAM_FAILURE, Some(entry)) = (code, &with_asm.entry) {
                    entry.store(&[]);
                }
                Ok(program)
            }
            outcome => outcome,
        }
    }
}

/// One program's source text, to be built for one device.
struct Build<'a> {
    context: &'a Context,
    settings: &'a BuildSettings,
    name: &'a str,
    text: String,
    options: String,
    /// The cached binary, if any. An empty one records that this text failed to compile before.
    stored: Option<Vec<u8>>,
    entry: Option<CacheEntry>,
}

impl<'a> Build<'a> {
    fn new(
        context: &'a Context,
        source: &'a ProgramSource,
        settings: &'a BuildSettings,
        asm: bool,
    ) -> Result<Self> {
        let (text, options) = (source.text(settings, asm)?, source.compiler_options());
        let info = context.device().info();
        let entry =
            settings.cache_dir.as_ref().map(|dir| CacheEntry::new(dir, info, &options, &text));
        // `--dump` needs the compiler's log, which the cache does not have.
        let stored = entry.as_ref().filter(|_| settings.dump.is_none()).and_then(CacheEntry::load);
        Ok(Self { context, settings, name: &source.name, text, options, stored, entry })
    }

    fn run(&self) -> Result<Program> {
        let start = Instant::now();
        let loaded = self.stored.as_ref().and_then(|binary| {
            self.load(binary)
                .inspect_err(|error| log::warn!("the driver refused a cached kernel: {error}"))
                .ok()
        });
        let how = if loaded.is_some() { "loaded from the cache" } else { "built" };
        let handle = loaded.map_or_else(|| self.compile(), Ok)?;
        log::info!("{}: kernels {how} in {:.2} s", self.name, start.elapsed().as_secs_f64());
        Ok(Program { handle, entry: self.entry.clone() })
    }

    fn load(&self, binary: &[u8]) -> Result<Handle> {
        let (context, device) = (self.context.raw(), &self.context.device().id.raw());
        let (length, bytes, no_statuses) = (&binary.len(), &mut binary.as_ptr(), ptr::null_mut());
        // SAFETY: each array argument points to one item, and the new program is ours to release.
        let program = unsafe {
            let raw =
                create!(clCreateProgramWithBinary(context, 1, device, length, bytes, no_statuses));
            Handle::new(raw.during("clCreateProgramWithBinary")?, release)
        };
        self.build(&program)?;
        Ok(program)
    }

    fn compile(&self) -> Result<Handle> {
        let dump = |extension, bytes: &[u8]| self.settings.dump_file(self.name, extension, bytes);
        dump("cl", self.text.as_bytes())?;
        let (text, length) = (&mut self.text.as_ptr().cast(), &self.text.len());
        // SAFETY: each array argument points to one item, and the new program is ours to release.
        let program = unsafe {
            let raw = create!(clCreateProgramWithSource(self.context.raw(), 1, text, length));
            Handle::new(raw.during("clCreateProgramWithSource")?, release)
        };
        let outcome = self.build(&program);
        if let Ok(log) | Err(Error::Build { log, .. }) = &outcome {
            dump("log", log.as_bytes())?;
        }
        let log = outcome?;
        if !log.is_empty() {
            log::debug!("{}: the compiler says:\n{log}", self.name);
        }
        // Asking for the binary makes some drivers compile again, so ask only to cache or dump it.
        if (self.entry.is_some() || self.settings.dump.is_some())
            && let Some(binary) = binary_of(&program)
        {
            dump("bin", &binary)?;
            if let Some(entry) = &self.entry {
                entry.store(&binary);
            }
        }
        Ok(program)
    }

    /// Runs clBuildProgram and returns its log.
    fn build(&self, program: &Handle) -> Result<String> {
        let (program, device) = (program.raw(), self.context.device().id.raw());
        let options = CString::new(&*self.options).map_err(|_| CL_INVALID_BUILD_OPTIONS);
        // SAFETY: `&device` is an array of one device, and the options are a C string.
        let outcome = options.and_then(|options| unsafe {
            call!(clBuildProgram(program, 1, &device, options.as_ptr(), None, ptr::null_mut()))
        });
        // SAFETY: the program is alive.
        let log: Status<Vec<u8>> =
            unsafe { query!(clGetProgramBuildInfo(program, device, cl::CL_PROGRAM_BUILD_LOG)) };
        let log = log.ok().and_then(|reply| text(&reply)).unwrap_or_default();
        match outcome {
            Ok(()) => Ok(log),
            Err(code) => Err(Error::Build { name: self.name.to_owned(), code, log }),
        }
    }
}

/// # Safety
/// The caller gives up its reference to `program`.
unsafe fn release(program: Raw) -> Status<()> {
    // SAFETY: the caller's promise.
    unsafe { call!(clReleaseProgram(program)) }
}

fn binary_of(program: &Handle) -> Option<Vec<u8>> {
    let program = program.raw();
    // SAFETY: the program has one device, so the driver writes one binary, of the size that it gave.
    let reply = unsafe {
        query_one!(clGetProgramInfo(program, cl::CL_PROGRAM_BINARY_SIZES) -> usize).and_then(
            |size| {
                let (mut binary, name) = (vec![0u8; size], cl::CL_PROGRAM_BINARIES);
                let mut places = [binary.as_mut_ptr()];
                let (room, list) = (size_of_val(&places), places.as_mut_ptr().cast());
                if size > 0 {
                    call!(clGetProgramInfo(program, name, room, list, ptr::null_mut()))?;
                }
                Ok(binary)
            },
        )
    };
    let reply = reply
        .during("clGetProgramInfo")
        .inspect_err(|error| log::warn!("the driver gives no binary: {error}"));
    reply.ok().filter(|binary| !binary.is_empty())
}
