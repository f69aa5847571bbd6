//! The ways in which Windows asks a process to stop.
//!
//! The console reports Ctrl-C, Ctrl-Break and its own closing. A process that has loaded
//! `user32.dll`, as GPU drivers do, learns of a log-off or a shutdown only through a window, so
//! this process opens a hidden one. `taskkill` without `/f` asks that window to close.

use std::sync::{Mutex, PoisonError, mpsc};
use std::{io, ptr, thread};

use windows_sys::Win32::Foundation::{HWND, LPARAM, LRESULT, WPARAM};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::Win32::UI::WindowsAndMessaging::*;
use windows_sys::core::{BOOL, w};

use super::checked;

struct Handler {
    call: Box<dyn FnMut() + Send>,
    was_called: bool,
}

static HANDLER: Mutex<Option<Handler>> = Mutex::new(None);

pub(crate) fn on_stop_signal(handler: impl FnMut() + Send + 'static) -> io::Result<()> {
    with_handler(|slot| *slot = Some(Handler { call: Box::new(handler), was_called: false }));
    // SAFETY: the function may be called on any thread at any time.
    checked(unsafe { SetConsoleCtrlHandler(Some(on_console_event), 1) })?;
    let (opened, outcome) = mpsc::channel();
    thread::spawn(move || {
        let _ = opened.send(open_window());
        let mut message = MSG::default();
        // SAFETY: the pointer is valid, and the message is passed on as it came.
        unsafe {
            while GetMessageW(&mut message, ptr::null_mut(), 0, 0) > 0 {
                DispatchMessageW(&message);
            }
        }
    });
    if let Ok(Err(error)) = outcome.recv() {
        log::warn!("a shutdown will lose the work since the last checkpoint: no window ({error})");
    }
    Ok(())
}

/// Opens a hidden top-level window, since a message-only window is not told of a shutdown.
fn open_window() -> io::Result<()> {
    let (name, none) = (w!("mersennary"), ptr::null_mut());
    let class =
        WNDCLASSW { lpfnWndProc: Some(on_message), lpszClassName: name, ..Default::default() };
    // SAFETY: the name is static, and the other pointers may be null.
    let is_open = unsafe {
        RegisterClassW(&class) != 0
            && !CreateWindowExW(0, name, name, 0, 0, 0, 0, 0, none, none, none, none).is_null()
    };
    checked(is_open.into())
}

extern "system" fn on_console_event(event: u32) -> BOOL {
    match event {
        CTRL_C_EVENT | CTRL_BREAK_EVENT => request_stop(true),
        _ => stop_before_returning(),
    }
    1
}

extern "system" fn on_message(window: HWND, message: u32, w: WPARAM, l: LPARAM) -> LRESULT {
    match message {
        WM_CLOSE => request_stop(true),
        WM_ENDSESSION if w != 0 => stop_before_returning(),
        // SAFETY: the message is passed on as it came.
        _ => return unsafe { DefWindowProcW(window, message, w, l) },
    }
    0
}

/// Asks the program to stop, then blocks to give it time: Windows kills the process once the event
/// handler returns, or after 5 s. It does not ask if a stop was already requested: a shutdown also
/// closes the console, and that second event must not count as a second Ctrl-C.
fn stop_before_returning() -> ! {
    request_stop(false);
    loop {
        thread::park();
    }
}

fn request_stop(may_repeat: bool) {
    with_handler(|slot| {
        if let Some(handler) = slot.as_mut().filter(|handler| may_repeat || !handler.was_called) {
            handler.was_called = true;
            (handler.call)();
        }
    });
}

fn with_handler(action: impl FnOnce(&mut Option<Handler>)) {
    action(&mut HANDLER.lock().unwrap_or_else(PoisonError::into_inner));
}
