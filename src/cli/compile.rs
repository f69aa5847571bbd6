//! `mersennary compile`: builds the kernels for an exponent.

use std::path::PathBuf;

use super::options::EngineOptions;
use super::parse;
use crate::daemon::watchdog::{Watched, opening};
use crate::device::DeviceInfo;
use crate::engine::plan::chips;
use crate::engine::select::Selector;
use crate::engine::{EngineFactory, Needs, Want};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The exponent
    #[arg(value_name = "P", value_parser = parse::prime)]
    exponent: u32,
    /// Write the source, build log and binary into this folder
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// With --dump, write the kernel source of the first, untimed guess at a plan, and build
    /// nothing
    #[arg(long, requires = "dump")]
    source_only: bool,
    /// With --source-only, plan for this chip, such as sm_89 or gfx1100, and not for a device that
    /// is installed
    #[arg(long, value_name = "NAME", requires = "source_only", value_parser = chips::typical_card)]
    chip: Option<DeviceInfo>,
    #[command(flatten)]
    engine: EngineOptions,
}

pub(super) fn run(args: Args) -> anyhow::Result<()> {
    let mut settings = args.engine.device_settings();
    settings.build.dump = args.dump;
    let needs = Needs { registers: 1, multiplicands: 0 };
    let engines = Selector::new(settings);
    let description = match args.source_only {
        true => format!("{:#}", opening(|| engines.dump_source(args.exponent, args.chip))?),
        false => Watched(engines).open(args.exponent, needs, Want::BestFor(0))?.describe(),
    };
    log::info!("M{}: {description}", args.exponent);
    Ok(())
}
