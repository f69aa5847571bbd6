//! The kernels, through the real binary.
//!
//! PoCL takes seconds to build a program, and every exponent has its own. So tests use one exponent
//! where they can, and all share PoCL's cache.

mod agreement;
mod building;
mod burn_in;
#[path = "../common/mod.rs"]
mod common;
mod containers;
mod faults;
mod hanging;
mod other_tools;
mod planning;
mod running;
#[path = "../stand_in/mod.rs"]
mod stand_in;

use std::fs;
use std::path::Path;

use common::{Finished, PRIME, Scratch, assert_has};

impl Scratch {
    /// Puts a kernel file with `text` added at its end into the folder `cl`, for `--kernel-dir`.
    fn with_kernel_ending(self, name: &str, text: &str) -> Self {
        let path = format!("cl/{name}");
        let original = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(&path));
        self.write(&path, original.unwrap() + text);
        self
    }
}

#[track_caller]
fn assert_logged(run: &Finished, text: &str) {
    assert_has(&run.stderr, text);
}
