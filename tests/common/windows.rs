//! What `unix.rs` has, and what Windows does in place of each signal.
#![allow(unsafe_code)]

use std::os::windows::io::{AsRawHandle, HandleOrInvalid, HandleOrNull, OwnedHandle};
use std::process::ExitStatus;
use std::time::Instant;
use std::{io, mem, ptr, thread};

use windows_sys::Win32::Foundation::{HANDLE, HWND, WAIT_TIMEOUT};
use windows_sys::Win32::System::Console::CTRL_C_EVENT;
use windows_sys::Win32::System::Diagnostics::ToolHelp::*;
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Threading::*;
use windows_sys::Win32::UI::WindowsAndMessaging::*;
use windows_sys::core::{s, w};

/// Ctrl-C.
pub const SIGINT: i32 = 2;
/// `taskkill /f`.
pub const SIGKILL: i32 = 9;
/// `taskkill`.
pub const SIGTERM: i32 = 15;
pub const SIGCONT: i32 = 18;
pub const SIGSTOP: i32 = 19;

pub const HOME: &str = "USERPROFILE";
pub const CONFIG_HOME: &str = "APPDATA";
pub const CACHE_HOME: &str = "LOCALAPPDATA";
pub const NVML: &str = "nvml.dll";
pub const SLOWNESS: u64 = 40;

pub const RECORD_EVENT: &str = r#"find "event" >> ..\events"#;
pub const CRASH: &str = "its process ended with exit code: 0xc0000005";
pub const NO_SUCH_FILE: &str = "File not found";
pub const NOT_A_FOLDER: &str = "Path not found";

const KILLED: u32 = 137;

#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtSuspendProcess(process: HANDLE) -> i32;
    fn NtResumeProcess(process: HANDLE) -> i32;
}

pub fn patiently<T>(mut change: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match change() {
            Err(_) if start.elapsed() < super::TIMEOUT => thread::sleep(super::POLL_EVERY),
            outcome => return outcome,
        }
    }
}

pub fn signal(process: u32, signal: i32) -> bool {
    let Some(owned) = open(process) else { return false };
    let handle = owned.as_raw_handle();
    // SAFETY: the handle is open, and no memory is involved.
    unsafe {
        match signal {
            SIGINT => console_event(process, CTRL_C_EVENT).is_some(),
            SIGKILL => TerminateProcess(handle, KILLED) != 0,
            SIGTERM => window(process).is_some_and(|it| PostMessageW(it, WM_CLOSE, 0, 0) != 0),
            SIGCONT => NtResumeProcess(handle) == 0,
            SIGSTOP => NtSuspendProcess(handle) == 0,
            _ => panic!("Windows has nothing like signal {signal}"),
        }
    }
}

pub fn was_killed(status: ExitStatus) -> bool {
    status.code() == Some(KILLED as i32)
}

/// Delivers the event as a console does, on a new thread in the process, and gives that thread.
pub fn console_event(process: u32, event: u32) -> Option<OwnedHandle> {
    let process = open(process)?;
    // SAFETY: the routine has that type, and the same address in every process.
    unsafe {
        let routine = GetProcAddress(GetModuleHandleA(s!("kernelbase")), s!("CtrlRoutine"));
        let routine: LPTHREAD_START_ROUTINE = Some(mem::transmute::<
            unsafe extern "system" fn() -> isize,
            unsafe extern "system" fn(*mut _) -> u32,
        >(routine.unwrap()));
        let (process, event) = (process.as_raw_handle(), ptr::without_provenance(event as usize));
        let thread =
            CreateRemoteThread(process, ptr::null(), 0, routine, event, 0, ptr::null_mut());
        HandleOrNull::from_raw_handle(thread).try_into().ok()
    }
}

/// The process's top-level window.
pub fn window(process: u32) -> Option<HWND> {
    let (mut window, mut owner, start) = (ptr::null_mut(), 0, Instant::now());
    // A search ends early if the window that it has come to is closed meanwhile.
    while owner != process && is_alive(process) {
        assert!(start.elapsed() < super::TIMEOUT, "the process has no window");
        // SAFETY: the pointers are valid or null.
        unsafe {
            window = FindWindowExW(ptr::null_mut(), window, w!("mersennary"), ptr::null());
            GetWindowThreadProcessId(window, &mut owner);
        }
    }
    (owner == process).then_some(window)
}

pub fn children(parent: u32) -> Vec<u32> {
    let mut entry =
        PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
    let mut found = Vec::new();
    // SAFETY: nothing else owns the handle, and the entry gives its size.
    unsafe {
        let list = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
        let list = OwnedHandle::try_from(HandleOrInvalid::from_raw_handle(list)).unwrap();
        let mut has_entry = Process32FirstW(list.as_raw_handle(), &mut entry) != 0;
        while has_entry {
            // Wine's own processes outlive their parents, whose ids are then used again.
            let name = String::from_utf16_lossy(&entry.szExeFile);
            let is_ours = ["mersennary.exe", "cmd.exe"].iter().any(|it| name.starts_with(it));
            if is_ours && entry.th32ParentProcessID == parent {
                found.push(entry.th32ProcessID);
            }
            has_entry = Process32NextW(list.as_raw_handle(), &mut entry) != 0;
        }
    }
    found.retain(|&child| is_alive(child));
    found
}

pub fn is_alive(process: u32) -> bool {
    // SAFETY: the handle is open.
    let runs = |it: OwnedHandle| unsafe { WaitForSingleObject(it.as_raw_handle(), 0) };
    open(process).map(runs) == Some(WAIT_TIMEOUT)
}

fn open(process: u32) -> Option<OwnedHandle> {
    // SAFETY: nothing else owns the handle.
    let handle =
        unsafe { HandleOrNull::from_raw_handle(OpenProcess(PROCESS_ALL_ACCESS, 0, process)) };
    handle.try_into().ok()
}
