//! Sets `MERSENNARY_VERSION`: the package's version and, in a release build from a clone, the commit.
//! A debug build leaves the commit out, since it would be compiled again after every one.

use std::env;
use std::path::Path;
use std::process::Command;

const SOURCES: [&str; 5] = ["build.rs", "Cargo.lock", "Cargo.toml", "cl", "src"];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_release = env::var("PROFILE").is_ok_and(|profile| profile == "release");
    // Sources that were unpacked inside another repository must not take its commit.
    let commit = (is_release && Path::new(".git").exists()).then(commit).flatten();
    let suffix = commit.map(|commit| format!(" ({commit})")).unwrap_or_default();
    println!("cargo::rustc-env=MERSENNARY_VERSION={}{suffix}", env!("CARGO_PKG_VERSION"));
}

fn commit() -> Option<String> {
    // This log grows whenever HEAD comes to mean another commit.
    let log = git(&["rev-parse", "--git-path", "logs/HEAD"])?;
    for path in SOURCES.into_iter().chain([&*log]) {
        println!("cargo::rerun-if-changed={path}");
    }
    let commit = git(&["rev-parse", "--short=10", "HEAD"])?;
    let changes = git(&[&["--no-optional-locks", "status", "--porcelain"], &SOURCES[..]].concat())?;
    Some(if changes.is_empty() { commit } else { commit + ", modified" })
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
