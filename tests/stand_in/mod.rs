//! Puts a stand-in under the binary: the OpenCL library of `library.rs` or `flip.rs`, the driver
//! of `nvidia.rs`, the sensors of `nvml.rs`, or the disk of `disk.rs` or `small_disk.rs`.
#![allow(dead_code, reason = "each test program uses its own part of this module")]

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const WITH_LOADER: &str = "-Clink-args=-Wl,--no-as-needed -l:libOpenCL.so.1";

/// The environment in which the binary finds these platforms, written as `library.rs` describes.
pub fn environment(platforms: &str) -> [(&'static str, OsString); 2] {
    [("OPENCL_DYLIB_PATH", library().into()), ("STAND_IN", platforms.into())]
}

pub fn library() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| build("library", &[WITH_LOADER]));
    &LIBRARY
}

/// For `OPENCL_DYLIB_PATH`.
pub fn flip() -> &'static Path {
    static FLIP: LazyLock<PathBuf> = LazyLock::new(|| build("flip", &[WITH_LOADER]));
    &FLIP
}

/// To be copied to `libnvidia-opencl.so.1`.
pub fn nvidia() -> &'static Path {
    static DRIVER: LazyLock<PathBuf> = LazyLock::new(|| build("nvidia", &[]));
    &DRIVER
}

/// To be copied to the name of NVIDIA's library.
pub fn nvml() -> &'static Path {
    static NVML: LazyLock<PathBuf> = LazyLock::new(|| build("nvml", &[]));
    &NVML
}

/// For `LD_PRELOAD`.
pub fn disk() -> &'static Path {
    static DISK: LazyLock<PathBuf> = LazyLock::new(|| build("disk", &[]));
    &DISK
}

/// For `LD_PRELOAD`.
pub fn small_disk() -> &'static Path {
    static DISK: LazyLock<PathBuf> = LazyLock::new(|| build("small_disk", &[]));
    &DISK
}

/// Builds a library once for each version of its source.
fn build(name: &str, options: &[&str]) -> PathBuf {
    let source = format!("{}/tests/stand_in/{name}.rs", env!("CARGO_MANIFEST_DIR"));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR"));
    if cfg!(windows) {
        let built = std::path::absolute(folder.join(format!("{name}.dll"))).unwrap();
        assert!(built.exists(), "tests/wine.sh builds {}", built.display());
        return built;
    }
    let library = folder.join(format!("libstand_in_{name}.so"));
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    if modified(&library) > modified(source.as_ref()) {
        return library;
    }
    // Another test process may look for the library meanwhile, so it appears in one step.
    let staging = tempfile::tempdir_in(folder).unwrap();
    let built = staging.path().join("built.so");
    let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--crate-type=cdylib", &source])
        .args(options)
        .arg("-o")
        .arg(&built)
        .output()
        .expect("rustc builds the stand-in");
    assert!(
        output.status.success(),
        "{}\nThe stand-in needs the OpenCL loader: tests/run.sh installs it.",
        String::from_utf8_lossy(&output.stderr)
    );
    std::fs::rename(built, &library).unwrap();
    library
}
