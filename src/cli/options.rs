//! Shared options and their defaults: the device, the watchdog's timeout, the engine, the length.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;

use super::parse;
use crate::device::{DeviceKind, Selection};
use crate::engine::select::{EngineKind, EngineSettings};
use crate::opencl::BuildSettings;

/// The shortest `--watchdog` allowed: the time of four heartbeats, which a worker sends twice a
/// second.
const SHORTEST_WATCHDOG: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Device")]
pub(super) struct DeviceOptions {
    /// An index, UUID or PCI address of a device; for `run` also a list with commas, or `all`
    /// [default: the first GPU, else the first device]
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    /// Only OpenCL platforms (drivers) with this text in their name or vendor
    #[arg(long, value_name = "TEXT")]
    platform: Option<String>,
    /// Only devices of this type: gpu, cpu or accelerator
    #[arg(long, value_name = "TYPE")]
    device_type: Option<DeviceKind>,
    /// Give up on a driver that has not answered for this long; `run` then restarts the worker
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = parse_watchdog)]
    pub(super) watchdog: Duration,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Engine")]
pub(super) struct EngineOptions {
    /// How to multiply: auto, fp64, ntt or builtin (on the CPU, without OpenCL)
    #[arg(long, default_value = "auto")]
    engine: EngineKind,
    /// The transform length, such as 7864320, 7680K or 7.5M
    #[arg(long, value_name = "WORDS", value_parser = parse::length)]
    length: Option<u32>,
    /// Build the kernels without inline assembly
    #[arg(long)]
    no_asm: bool,
    /// Define a macro in the kernels; may be repeated
    #[arg(long, value_name = "K=V", value_parser = parse_define)]
    define: Vec<(String, String)>,
    /// Take kernel sources from this folder in place of the embedded ones
    #[arg(long, value_name = "DIR")]
    kernel_dir: Option<PathBuf>,
    #[command(flatten)]
    pub(super) device: DeviceOptions,
}

impl DeviceOptions {
    pub(super) fn selection(self) -> Selection {
        Selection {
            device: self.device,
            platform: self.platform,
            kind: self.device_type,
            card: None,
        }
    }
}

impl EngineOptions {
    /// The engine's settings for an interactive command, with one worker. `run` adjusts them.
    pub(super) fn settings(self) -> EngineSettings {
        EngineSettings {
            kind: self.engine,
            length: self.length,
            selection: self.device.selection(),
            build: BuildSettings {
                no_asm: self.no_asm,
                defines: self.define,
                kernel_dir: self.kernel_dir,
                dump: None,
                cache_dir: BuildSettings::default_cache_dir(),
            },
            unattended: false,
            needs_device: false,
            workers: 1,
        }
    }

    /// The settings for a command that tests or tunes a device, and so must fail rather than fall
    /// back to the built-in engine.
    pub(super) fn device_settings(self) -> EngineSettings {
        EngineSettings { needs_device: true, ..self.settings() }
    }
}

pub(super) fn parse_watchdog(text: &str) -> anyhow::Result<Duration> {
    let limit = parse::duration(text)?;
    ensure!(limit >= SHORTEST_WATCHDOG, "it should be at least {SHORTEST_WATCHDOG:?}");
    Ok(limit)
}

/// Parses the `NAME=VALUE` of `--define`. A name alone is defined as 1, as C compilers do.
fn parse_define(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=').unwrap_or((text, "1")) {
        ("", _) => Err("it should be NAME=VALUE"),
        (name, value) => Ok((name.trim().to_owned(), value.to_owned())),
    }
}
