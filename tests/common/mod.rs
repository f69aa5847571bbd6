//! Runs the real binary in scratch folders.
#![allow(dead_code, reason = "each test program uses its own part of this module")]

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
pub mod os;

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Once;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use crate::stand_in;

/// The exponent for tests on a device. M9941 is prime, so any wrong iteration changes the verdict.
pub const PRIME: u32 = 9941;
/// Only there to end a hang.
const TIMEOUT: Duration = Duration::from_secs(300);
/// Under Wine, each look at a file is a call to another process.
const POLL_EVERY: Duration = Duration::from_millis(if cfg!(windows) { 20 } else { 2 });

/// A work folder, a home folder beside it, and the environment that the binary gets there.
pub struct Scratch {
    root: TempDir,
    environment: Vec<(&'static str, OsString)>,
}

/// A process that is killed if the test ends first.
pub struct Running {
    child: Child,
    streams: TempDir,
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Scratch {
    pub fn new() -> Self {
        let root = TempDir::new().unwrap();
        let [work, home, config, cache] =
            ["work", "home", "config", "cache"].map(|name| root.path().join(name));
        fs::create_dir(work).unwrap();
        Self { root, environment: Vec::new() }
            .with(os::HOME, home)
            .with(os::CONFIG_HOME, config)
            .with(os::CACHE_HOME, cache)
            // PoCL takes seconds to build a program, so all tests share its cache.
            .with("POCL_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("pocl"))
            // Otherwise PoCL builds each kernel once more at its first launch.
            .with("POCL_WORK_GROUP_SPECIALIZATION", "0")
    }

    /// With the programs of [`PRIME`] in PoCL's cache, which tests would otherwise build side by side.
    pub fn prebuilt() -> Self {
        static BUILD: Once = Once::new();
        BUILD.call_once(|| drop(Self::new().run(&format!("compile {PRIME}"))));
        Self::new()
    }

    pub fn set(&mut self, variable: &'static str, value: impl Into<OsString>) {
        self.environment.push((variable, value.into()));
    }

    pub fn with(mut self, variable: &'static str, value: impl Into<OsString>) -> Self {
        self.set(variable, value);
        self
    }

    /// With the platforms and devices of `stand_in/library.rs`.
    pub fn with_devices(mut self, platforms: &str) -> Self {
        self.environment.extend(stand_in::environment(platforms));
        self
    }

    /// Work-groups run in turn, so none ever finds its carries late.
    pub fn with_one_core(self) -> Self {
        self.with("POCL_MAX_PTHREAD_COUNT", "1").with("POCL_CPU_MAX_CU_COUNT", "1")
    }

    /// A path from the work folder. The user's configuration is in `../config/mersennary`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        os::patiently(|| fs::write(&path, &contents)).unwrap();
    }

    /// Writes a program in the language of the system's shell, and gives its name.
    pub fn script(&self, stem: &str, sh: &str, cmd: &str) -> String {
        let (name, text) = match cfg!(windows) {
            true => (format!("{stem}.cmd"), format!("@echo off\n{cmd}\n").replace('\n', "\r\n")),
            false => (stem.into(), format!("#!/bin/sh\n{sh}\n")),
        };
        self.write(&name, text);
        #[cfg(unix)]
        fs::set_permissions(self.path(&name), std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        name
    }

    /// Writes a file in one step, so that no reader sees a part of it.
    pub fn replace(&self, name: &str, contents: impl AsRef<[u8]>) {
        self.write("../staged", contents);
        os::patiently(|| fs::rename(self.path("../staged"), self.path(name))).unwrap();
    }

    /// Empty if the file does not exist.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8(fs::read(self.path(name)).unwrap_or_default()).unwrap()
    }

    /// The sorted names in a folder, or none if it does not exist.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|e| e.file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The sorted names in the work folder, less the history and the hidden files that stay for good.
    pub fn visible_names(&self) -> Vec<String> {
        let lasting = ["daemon", "folder", "holder", "lock", "mark", "status", "workers"];
        let is_lasting =
            |name: &str| name.strip_prefix(".mersennary.").is_some_and(|it| lasting.contains(&it));
        self.names("")
            .into_iter()
            .filter(|name| !is_lasting(name) && name != "history.jsonl")
            .collect()
    }

    pub fn results(&self, name: &str) -> Vec<Value> {
        json_lines(&self.read(name))
    }

    /// The binary, in the work folder, with `arguments` split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_mersennary"));
        command.args(arguments.split_whitespace()).current_dir(self.path("")).stdin(Stdio::null());
        command.envs(self.environment.iter().cloned());
        command
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running::start(self.command(arguments), |_| {})
    }

    pub fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }
}

impl Running {
    /// Both output streams are captured, unless `adjust` sends them elsewhere.
    pub fn start(mut command: Command, adjust: impl FnOnce(&mut Command)) -> Self {
        let streams = TempDir::new().unwrap();
        let stream = |name| File::create(streams.path().join(name)).unwrap();
        adjust(command.stdout(stream("stdout")).stderr(stream("stderr")));
        Self { child: command.spawn().unwrap(), streams }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.stream("stdout")
    }

    /// With `/` in paths.
    pub fn stderr(&self) -> String {
        self.stream("stderr").replace(std::path::MAIN_SEPARATOR, "/")
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits until `condition` holds, which must be before the process ends.
    #[track_caller]
    pub fn wait_until(&mut self, mut condition: impl FnMut(&mut Self) -> bool) {
        let start = Instant::now();
        loop {
            let had_ended = self.has_ended();
            if condition(self) {
                return;
            }
            assert!(!had_ended && start.elapsed() < TIMEOUT, "waited in vain:\n{}", self.stderr());
            std::thread::sleep(POLL_EVERY);
        }
    }

    #[track_caller]
    pub fn wait_for_log(&mut self, text: &str) {
        self.wait_until(|running| running.stderr().contains(text));
    }

    pub fn signal(&mut self, signal: i32) {
        // The id is our child's until we have reaped it. On Windows one that is ending refuses.
        if !self.has_ended() && !os::signal(self.id(), signal) {
            self.wait_until(Self::has_ended);
        }
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        self.wait_until(Self::has_ended);
        let status = self.child.wait().unwrap();
        Finished { status, stdout: self.stdout(), stderr: self.stderr() }
    }

    #[track_caller]
    pub fn end_with(mut self, signal: i32) -> Finished {
        self.signal(signal);
        self.finish()
    }

    fn stream(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.streams.path().join(name)).unwrap()).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Finished {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert!(self.status.success(), "{}\n{}", self.status, self.stderr);
        self
    }

    /// Asserts the status, the cause on standard error, and that no result was printed.
    #[track_caller]
    pub fn failed(self, status: i32, cause: &str) {
        assert_eq!((self.status.code(), &*self.stdout), (Some(status), ""), "{}", self.stderr);
        assert_has(&self.stderr, cause);
    }

    /// The one line that a successful run printed.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!(self.status.success(), "{}\n{}", self.status, self.stderr);
        let [line] = json_lines(&self.stdout).try_into().expect("exactly one line");
        line
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// A path in the folder of other programs' files and published residues.
pub fn shared_file(name: &str) -> PathBuf {
    let shared = std::env::var_os("MERSENNARY_SAMPLES").expect("MERSENNARY_SAMPLES names a folder");
    Path::new(&shared).join(name)
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}
