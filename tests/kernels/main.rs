//! The kernels, through the real binary.
//!
//! PoCL takes seconds to build a program, and every exponent has its own. So tests use one exponent
//! where they can, and all share PoCL's cache.

mod agreement;
mod building;
#[path = "../common/mod.rs"]
mod common;
mod faults;
mod hanging;
mod other_tools;
mod planning;
mod running;
#[path = "../stand_in/mod.rs"]
mod stand_in;

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::sync::Once;

use common::{Finished, Running, Scratch};

/// M9941 is prime, which no wrong iteration leaves to be seen.
const PRIME: u32 = 9941;

/// A scratch folder, and the OpenCL that the binary finds there.
struct Machine {
    scratch: Scratch,
    environment: Vec<(&'static str, OsString)>,
}

impl Machine {
    fn new() -> Self {
        Self { scratch: Scratch::new(), environment: Vec::new() }
            .with("POCL_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("pocl"))
            // Otherwise PoCL builds each kernel once more at its first launch.
            .with("POCL_WORK_GROUP_SPECIALIZATION", "0")
    }

    /// For tests of `PRIME`, which would otherwise build its programs side by side.
    fn warm() -> Self {
        static BUILD: Once = Once::new();
        BUILD.call_once(|| drop(Self::new().run(&format!("compile {PRIME}"))));
        Self::new()
    }

    fn with(mut self, variable: &'static str, value: impl Into<OsString>) -> Self {
        self.environment.push((variable, value.into()));
        self
    }

    /// With the devices of `stand_in/library.rs`.
    fn posing(mut self, platforms: &str) -> Self {
        self.environment.extend(stand_in::environment(platforms));
        self
    }

    /// Work-groups run in turn, so none ever finds its carries late.
    fn with_one_core(self) -> Self {
        self.with("POCL_MAX_PTHREAD_COUNT", "1").with("POCL_CPU_MAX_CU_COUNT", "1")
    }

    /// Puts a kernel file with `text` added at its end into the folder `cl`, for `--kernel-dir`.
    fn with_kernel_ending(self, name: &str, text: &str) -> Self {
        let path = format!("cl/{name}");
        let original = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(&path));
        self.scratch.write(&path, original.unwrap() + text);
        self
    }

    fn start(&self, arguments: &str) -> Running {
        let mut command = self.scratch.command(arguments);
        command.envs(self.environment.iter().cloned());
        Running::start(command, |_| {})
    }

    fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }
}

#[track_caller]
fn assert_logged(run: &Finished, text: &str) {
    assert!(run.stderr.contains(text), "{text:?} is not in:\n{}", run.stderr);
}
