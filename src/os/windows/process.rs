//! Child processes on Windows, the job objects that end them, and RAM figures.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle, HandleOrNull, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{self, Path};
use std::process::{Child, Command};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, io, ptr};

use windows_sys::Win32::Storage::FileSystem::FILE_SHARE_READ;
use windows_sys::Win32::System::Console::{STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::ProcessStatus::*;
use windows_sys::Win32::System::Threading::*;

use super::checked;
use crate::os::ServiceState;

/// At shutdown Windows ends processes of a higher level first. Workers have the default level,
/// 0x280, so the daemon learns of a shutdown before they do.
const SHUTDOWN_LEVEL_OF_DAEMON: u32 = 0x300;

/// A command that runs this program as a child with no console. If workers shared the daemon's
/// console, closing it would end them first, and the daemon would count each as a failure.
pub(crate) fn own_program() -> io::Result<Command> {
    static HELD: OnceLock<Option<File>> = OnceLock::new();
    let path = env::current_exe()?;
    // Holding the executable open stops an upgrade from renaming and replacing it.
    HELD.get_or_init(|| File::options().read(true).share_mode(FILE_SHARE_READ).open(&path).ok());
    let mut command = Command::new(path);
    command.creation_flags(DETACHED_PROCESS);
    Ok(command)
}

/// Has `child` killed when this process ends, however it ends. The child joins a job object, whose
/// processes Windows kills when our handle to the job closes.
pub(crate) fn bind_to_self(child: &Child) -> io::Result<()> {
    static WORKERS: OnceLock<Job> = OnceLock::new();
    if WORKERS.get().is_none() {
        let _ = WORKERS.set(Job::new(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?);
        // SAFETY: no memory is involved.
        checked(unsafe { SetProcessShutdownParameters(SHUTDOWN_LEVEL_OF_DAEMON, 0) })?;
    }
    WORKERS.wait().add(child)
}

/// Turns off Windows' error dialogs, so that a child that crashes ends without waiting for a click.
pub(crate) fn become_child() -> io::Result<()> {
    // SAFETY: no memory is involved.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
    Ok(())
}

pub(crate) fn user_command(text: &str) -> Command {
    let program = Path::new(text).is_file().then(|| path::absolute(text).ok()).flatten();
    let mut command = program.map(Command::new).unwrap_or_else(|| {
        let mut shell = Command::new(env::var_os("ComSpec").unwrap_or("cmd.exe".into()));
        // With /s, cmd.exe strips the outer quotes and no others.
        shell.raw_arg(format!("/d /s /c \"{text}\""));
        shell
    });
    // Ctrl-C does not reach a new process group.
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    command
}

pub(crate) fn tree_killer(child: &Child) -> impl FnOnce() + use<> {
    let job = Job::new(0).and_then(|job| job.add(child).map(|()| job));
    move || {
        if let Ok(Job(job)) = job {
            // SAFETY: the handle is open.
            unsafe { TerminateJobObject(job.as_raw_handle(), 1) };
        }
    }
}

/// A Windows job object: processes that can be killed together, with all their descendants.
struct Job(OwnedHandle);

impl Job {
    fn new(flags: JOB_OBJECT_LIMIT) -> io::Result<Self> {
        // SAFETY: null asks for the defaults, and nothing else owns the handle.
        let job =
            unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
        let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (class, size) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the handle is open, and `limits` is the structure that this call expects.
        checked(unsafe {
            SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size)
        })?;
        Ok(Self(job))
    }

    fn add(&self, child: &Child) -> io::Result<()> {
        // SAFETY: both handles are open.
        checked(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), child.as_raw_handle()) })
    }
}

pub(crate) fn exit_waiter(child: &Child) -> io::Result<impl FnOnce() + Send + use<>> {
    let process = child.as_handle().try_clone_to_owned()?;
    Ok(move || {
        // SAFETY: the handle is open.
        unsafe { WaitForSingleObject(process.as_raw_handle(), INFINITE) };
    })
}

/// Takes standard input and output for the caller's use alone. Otherwise a DLL that inspects
/// standard input as it loads would hang while one of our threads is reading that pipe. The
/// original handles stay open, since a C runtime that is already loaded still refers to them.
pub(crate) fn take_streams() -> io::Result<(File, File)> {
    let input = io::stdin().as_handle().try_clone_to_owned()?;
    let output = io::stdout().as_handle().try_clone_to_owned()?;
    // SAFETY: null means no stream, and standard error is never closed.
    unsafe {
        checked(SetStdHandle(STD_INPUT_HANDLE, ptr::null_mut()))?;
        checked(SetStdHandle(STD_OUTPUT_HANDLE, io::stderr().as_raw_handle()))?;
    }
    Ok((input.into(), output.into()))
}

/// Ends the process at once. `ExitProcess` would first run the cleanup code of each loaded DLL.
pub(crate) fn exit_now(status: i32) -> ! {
    // SAFETY: this may be called from any thread at any time.
    unsafe { TerminateProcess(GetCurrentProcess(), status as u32) };
    std::process::exit(status)
}

pub(crate) fn resident_bytes() -> Option<u64> {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    let size = size_of_val(&counters) as u32;
    // SAFETY: the pointer is valid for that size.
    checked(unsafe { K32GetProcessMemoryInfo(GetCurrentProcess(), &mut counters, size) }).ok()?;
    Some(counters.WorkingSetSize as u64)
}

pub(crate) fn available_bytes() -> Option<u64> {
    let mut system = PERFORMANCE_INFORMATION::default();
    let size = size_of_val(&system) as u32;
    // SAFETY: the pointer is valid for that size.
    checked(unsafe { K32GetPerformanceInfo(&mut system, size) }).ok()?;
    Some(system.PhysicalAvailable as u64 * system.PageSize as u64)
}

/// Always `None`: Windows' Task Scheduler, unlike systemd, expects no heartbeat.
pub(crate) fn service_timeout() -> Option<Duration> {
    None
}

pub(crate) fn notify_service_manager(_: ServiceState) {}
