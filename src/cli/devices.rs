//! `mersennary devices`: lists the OpenCL devices.

use std::fmt::Display;

use serde_json::{Value, json};

use super::report::print_text;
use crate::daemon::watchdog;
use crate::device::{DeviceInfo, Selection, Vendor};
use crate::opencl;

pub(super) fn run(verbose: bool, json: bool, selection: &Selection) -> anyhow::Result<()> {
    let devices = watchdog::opening(opencl::list)?;
    let infos = selection.matching(&devices).map_err(opencl::Error::from)?.into_iter();
    // The filter is logged, since one from a config file would make the other devices seem missing.
    if *selection != Selection::default() {
        log::info!("listing only devices that match {}", selection.as_options());
    }
    let text = if json {
        serde_json::to_string_pretty(&infos.map(as_json).collect::<Vec<_>>())? + "\n"
    } else {
        infos.map(|info| paragraph(info, verbose)).collect::<Vec<_>>().join("\n")
    };
    Ok(print_text(&text).map(drop)?)
}

fn paragraph(info: &DeviceInfo, verbose: bool) -> String {
    let mebibytes = |bytes: Option<u64>| known(bytes.map(|bytes| format!("{} MiB", bytes >> 20)));
    let yes_or_no = |fact: Option<bool>| known(fact.map(|is| if is { "yes" } else { "no" }));
    let mut rows = vec![
        ("vendor", known(info.vendor_name.as_ref())),
        ("type", known(info.kind)),
        ("platform", known(info.platform.name.as_ref())),
        ("driver", known(info.driver.as_ref())),
        ("compute units", known(info.compute_units)),
        ("memory", mebibytes(info.memory)),
        ("shared with host", yes_or_no(info.shares_memory)),
        ("FP64", yes_or_no(info.fp64)),
        ("PCI address", known(info.pci)),
        ("UUID", known(info.uuid.as_ref())),
    ];
    match info.vendor {
        Vendor::Amd => rows.extend([
            ("unique ID", known(info.unique_id.as_ref())),
            ("board name", known(info.board_name.as_ref())),
            ("free memory", mebibytes(info.free_memory)),
        ]),
        Vendor::Nvidia => rows.push(("compute capability", known(compute_capability(info)))),
        Vendor::Other => {}
    }
    if verbose {
        rows.extend([
            ("platform vendor", known(info.platform.vendor.as_ref())),
            ("platform version", known(info.platform.version.as_ref())),
            ("device version", known(info.version.as_ref())),
            ("largest buffer", mebibytes(info.max_allocation)),
            ("largest work-group", known(info.max_group_size)),
            ("local memory", known(info.local_memory.map(|bytes| format!("{} KiB", bytes >> 10)))),
            ("extensions", known(info.extensions.as_ref().map(|names| names.join(" ")))),
        ]);
    }
    let heading = format!("{}: {}\n", info.index, known(info.name.as_ref()));
    rows.iter().fold(heading, |text, (label, value)| text + &format!("   {label:<20}{value}\n"))
}

fn known(value: Option<impl Display>) -> String {
    value.map_or_else(|| "unknown".to_owned(), |value| value.to_string())
}

fn compute_capability(info: &DeviceInfo) -> Option<String> {
    info.compute_capability.map(|(major, minor)| format!("{major}.{minor}"))
}

/// The JSON form, which scripts rely on: every field is always there, null if unknown.
pub(super) fn as_json(info: &DeviceInfo) -> Value {
    json!({
        "index": info.index,
        "name": info.name,
        "type": info.kind,
        "vendor": info.vendor_name,
        "driver": info.driver,
        "version": info.version,
        "compute_units": info.compute_units,
        "memory_bytes": info.memory,
        "free_memory_bytes": info.free_memory,
        "shares_memory": info.shares_memory,
        "max_allocation_bytes": info.max_allocation,
        "local_memory_bytes": info.local_memory,
        "max_group_size": info.max_group_size,
        "fp64": info.fp64,
        "pci": info.pci.map(|address| address.to_string()),
        "uuid": info.uuid,
        "unique_id": info.unique_id,
        "board_name": info.board_name,
        "compute_capability": compute_capability(info),
        "platform": info.platform.name,
        "platform_vendor": info.platform.vendor,
        "platform_version": info.platform.version,
        "extensions": info.extensions,
    })
}
