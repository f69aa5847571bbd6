//! `mersennary devices`: lists the OpenCL devices.

use std::fmt::Display;

use serde::Serialize;

use super::report::print_text;
use crate::daemon::watchdog;
use crate::device::{DeviceInfo, Selection, Vendor};
use crate::opencl;

pub(super) fn run(verbose: bool, json: bool, selection: &Selection) -> anyhow::Result<()> {
    let devices = watchdog::opening(opencl::list)?;
    let infos = selection.matching(&devices).map_err(opencl::Error::from)?.into_iter();
    // The selection may come from a config file, and the other devices would seem to be missing.
    if *selection != Selection::default() {
        log::info!("listing only devices that match {}", selection.as_options());
    }
    let text = if json {
        serde_json::to_string_pretty(&infos.map(DeviceJson::new).collect::<Vec<_>>())? + "\n"
    } else {
        infos.map(|info| paragraph(info, verbose)).collect::<Vec<_>>().join("\n")
    };
    Ok(print_text(&text).map(drop)?)
}

fn paragraph(info: &DeviceInfo, verbose: bool) -> String {
    let mebibytes = |bytes: Option<u64>| known(bytes.map(|bytes| format!("{} MiB", bytes >> 20)));
    let mut rows = vec![
        ("vendor", known(info.vendor_name.as_ref())),
        ("type", known(info.kind)),
        ("platform", known(info.platform.name.as_ref())),
        ("driver", known(info.driver.as_ref())),
        ("compute units", known(info.compute_units)),
        ("memory", mebibytes(info.memory)),
        ("FP64", known(info.fp64.map(|has| if has { "yes" } else { "no" }))),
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
#[derive(Serialize)]
struct DeviceJson<'a> {
    index: usize,
    name: Option<&'a str>,
    #[serde(rename = "type")]
    kind: Option<String>,
    vendor: Option<&'a str>,
    driver: Option<&'a str>,
    version: Option<&'a str>,
    compute_units: Option<u32>,
    memory_bytes: Option<u64>,
    free_memory_bytes: Option<u64>,
    max_allocation_bytes: Option<u64>,
    local_memory_bytes: Option<u64>,
    max_group_size: Option<usize>,
    fp64: Option<bool>,
    pci: Option<String>,
    uuid: Option<&'a str>,
    unique_id: Option<&'a str>,
    board_name: Option<&'a str>,
    compute_capability: Option<String>,
    platform: Option<&'a str>,
    platform_vendor: Option<&'a str>,
    platform_version: Option<&'a str>,
    extensions: Option<&'a [String]>,
}

impl<'a> DeviceJson<'a> {
    fn new(info: &'a DeviceInfo) -> Self {
        Self {
            index: info.index,
            name: info.name.as_deref(),
            kind: info.kind.map(|kind| kind.to_string()),
            vendor: info.vendor_name.as_deref(),
            driver: info.driver.as_deref(),
            version: info.version.as_deref(),
            compute_units: info.compute_units,
            memory_bytes: info.memory,
            free_memory_bytes: info.free_memory,
            max_allocation_bytes: info.max_allocation,
            local_memory_bytes: info.local_memory,
            max_group_size: info.max_group_size,
            fp64: info.fp64,
            pci: info.pci.map(|address| address.to_string()),
            uuid: info.uuid.as_deref(),
            unique_id: info.unique_id.as_deref(),
            board_name: info.board_name.as_deref(),
            compute_capability: compute_capability(info),
            platform: info.platform.name.as_deref(),
            platform_vendor: info.platform.vendor.as_deref(),
            platform_version: info.platform.version.as_deref(),
            extensions: info.extensions.as_deref(),
        }
    }
}
