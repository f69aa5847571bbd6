//! Options that several subcommands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;

use crate::engine::select::{EngineKind, EngineSettings};
use crate::opencl::{BuildSettings, DeviceKind, Selection};

/// A worker shows that it lives twice a second.
const SHORTEST_WATCHDOG: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Device")]
pub(super) struct DeviceOptions {
    /// An index, UUID or PCI address; for `run` also a list with commas, or `all`
    /// [default: the first GPU, else the first device]
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    /// Only platforms with this text in their name or vendor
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
    /// auto, fp64, ntt or builtin
    #[arg(long, default_value = "auto")]
    engine: EngineKind,
    /// The transform length, such as 7864320, 7680K or 7.5M
    #[arg(long, value_name = "WORDS", value_parser = parse_length)]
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
    /// The settings for a command that someone is watching.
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

    /// For a command about a device, which must not succeed by falling back to the built-in engine.
    pub(super) fn device_settings(self) -> EngineSettings {
        EngineSettings { needs_device: true, ..self.settings() }
    }
}

/// Takes `136279841`, `M136279841` and `136,279,841` alike.
pub(super) fn parse_exponent(text: &str) -> Result<u32, &'static str> {
    parse_count(text.trim().strip_prefix(['M', 'm']).unwrap_or(text))
}

/// A whole number, perhaps with its thousands set apart.
pub(super) fn parse_count(text: &str) -> Result<u32, &'static str> {
    let groups: Vec<_> = text.trim().split([',', '_']).collect();
    let is_grouped_in_threes = !groups[0].is_empty() && groups[1..].iter().all(|g| g.len() == 3);
    let count = groups.concat().parse().ok().filter(|_| is_grouped_in_threes);
    count.ok_or("it should be a whole number below 2^32")
}

/// `G` and `GiB` are 2^30 bytes, and `GB` is 10^9. Only 0 and a large number may have no unit.
pub(super) fn parse_size(text: &str) -> Result<u64, &'static str> {
    const ADVICE: &str = "it should be a size such as 500M, 20G or 1.5TB";
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let (prefix, base) = match unit.strip_suffix("IB") {
        Some(prefix) => (prefix, 1024f64),
        None => unit.strip_suffix('B').map_or((unit, 1024.0), |prefix| (prefix, 1000.0)),
    };
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == prefix).ok_or(ADVICE)?;
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).ok_or(ADVICE)?;
    if unit.is_empty() && number > 0.0 && number < 1e6 {
        return Err("it needs a unit, as in 20G, or 20B for bytes");
    }
    Ok((number * base.powi(power as i32)) as u64)
}

/// Refuses months and years. `M` is a month to humantime, but users mean minutes or iterations.
pub(super) fn parse_duration(text: &str) -> anyhow::Result<Duration> {
    let mut units = text.split(|c: char| !c.is_alphabetic());
    ensure!(
        !units.any(|unit| unit == "M" || unit.starts_with("mo") || unit.starts_with('y')),
        "it should be a time such as 90s, 10m or 1h, and not months, years or iterations"
    );
    Ok(humantime::parse_duration(text)?)
}

fn parse_watchdog(text: &str) -> anyhow::Result<Duration> {
    let limit = parse_duration(text)?;
    ensure!(limit >= SHORTEST_WATCHDOG, "it should be at least {SHORTEST_WATCHDOG:?}");
    Ok(limit)
}

fn parse_length(text: &str) -> Result<u32, &'static str> {
    let (number, unit) = match text.trim().to_ascii_uppercase() {
        text if text.ends_with('K') => (text.replacen('K', "", 1), 1 << 10),
        text if text.ends_with('M') => (text.replacen('M', "", 1), 1 << 20),
        text => (text, 1),
    };
    let words = number.trim().parse::<f64>().map_or(0.0, |number| number * f64::from(unit));
    let is_valid = words.fract() == 0.0 && (1.0..=f64::from(u32::MAX)).contains(&words);
    is_valid.then_some(words as u32).ok_or("it should be a whole number of words, such as 7.5M")
}

/// A name alone is defined as 1, as C compilers do.
fn parse_define(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=').unwrap_or((text, "1")) {
        ("", _) => Err("it should be NAME=VALUE"),
        (name, value) => Ok((name.trim().to_owned(), value.to_owned())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_may_have_a_binary_suffix() {
        for text in ["7864320", "7680K", "7.5M", "7.5 m"] {
            assert_eq!(parse_length(text), Ok(7_864_320), "{text}");
        }
        for text in ["", "M", "0", "-1K", "7.3M", "1.5", "4096M", "1G", "1MM", "nan", "inf"] {
            assert!(parse_length(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_may_have_a_binary_or_a_decimal_unit() {
        let sizes = ["0", "512B", "2k", "1.5 GiB", "20G", "20gb"].map(|text| parse_size(text).ok());
        assert_eq!(sizes, [0, 512, 2048, 3 << 29, 20 << 30, 20_000_000_000].map(Some));
        for text in ["", "20", "G", "-1G", "1,5G", "20 gigs", "1e9", "inf"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_exponent_may_be_written_as_people_write_it() {
        for text in ["86243", "M86243", "86,243", "m86_243", " 86243\r"] {
            assert_eq!(parse_exponent(text), Ok(86243), "{text}");
        }
        for text in ["", "M", "86.243", "127,61", ",127", "-7", "4294967296"] {
            assert!(parse_exponent(text).is_err(), "{text}");
        }
    }
}
