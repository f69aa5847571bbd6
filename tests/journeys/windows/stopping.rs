//! Ctrl-C, a console that closes, and a shutdown.
#![allow(unsafe_code)]

use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_CLOSE_EVENT};
use windows_sys::Win32::System::Threading::{INFINITE, WaitForSingleObject};
use windows_sys::Win32::UI::WindowsAndMessaging::{
    SendMessageW, WM_ENDSESSION, WM_QUERYENDSESSION,
};

use crate::common::os::{SIGINT, SIGKILL, SIGTERM, console_event, window};
use crate::common::{Running, Scratch};

/// Windows kills a process once it has handled the event.
fn close_console(process: &mut Running) {
    let handler = console_event(process.id(), CTRL_CLOSE_EVENT).unwrap();
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(handler.as_raw_handle(), INFINITE) };
    process.signal(SIGKILL);
}

/// Windows kills a process once it has answered both messages.
fn shut_down(process: &mut Running) {
    let window = window(process.id()).unwrap();
    // SAFETY: neither message carries a pointer.
    unsafe {
        assert_eq!(SendMessageW(window, WM_QUERYENDSESSION, 0, 0), 1);
        SendMessageW(window, WM_ENDSESSION, 1, 0);
    }
    process.signal(SIGKILL);
}

#[test]
fn each_way_to_stop_saves_and_the_test_resumes() {
    let ways: [fn(&mut Running); 5] = [
        |process| process.signal(SIGINT),
        |process| drop(console_event(process.id(), CTRL_BREAK_EVENT).unwrap()),
        |process| process.signal(SIGTERM),
        close_console,
        shut_down,
    ];
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "Test=859433\n");
    let saved = || scratch.names("ll-859433").into_iter().filter(|name| name.ends_with(".ll"));
    let contents = |name| std::fs::read(scratch.path(&format!("ll-859433/{name}"))).unwrap();
    for command in ["run", "ll 859433"] {
        for (number, stop) in ways.iter().enumerate() {
            let before = Vec::from_iter(saved().map(contents));
            let mut process = scratch
                .start(&format!("{command} --engine builtin --checkpoint-every 1h --log-every 35"));
            process.wait_for_log("µs/iteration, ETA");
            stop(&mut process);
            let log = process.finish().stderr;
            assert_eq!(log.contains("resuming"), !before.is_empty(), "{number}: {log}");
            assert!(!saved().map(contents).eq(before), "{number}: {log}");
        }
    }
}
