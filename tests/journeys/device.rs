//! Listing and choosing devices, and the advice when there are none.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::{Finished, Scratch, assert_has};
use crate::stand_in;

const PLATFORMS: &str = "cpu; empty; amd bus=3, amd bus=4; broken; nvidia bus=59";

/// Here the work folder also stands for sysfs and the folder of ICD files.
impl Scratch {
    fn with_card(self, address: &str, unique_id: &str) -> Self {
        self.write(&format!("bus/pci/devices/{address}/unique_id"), format!("{unique_id}\n"));
        self
    }

    /// Hides a system library behind a file that does not load.
    fn without(self, library: &str) -> Self {
        self.write(library, "");
        self
    }

    fn devices(&self) -> Command {
        let mut command = self.command("devices");
        command.env("SYSFS_PATH", self.path(""));
        command
    }

    fn devices_of(&self, platforms: &str) -> Command {
        let mut command = self.devices();
        command.envs(stand_in::environment(platforms));
        command
    }

    /// With only this folder's libraries and ICD files ahead of the system's.
    fn isolated(&self) -> Command {
        let mut command = self.devices();
        let folder = self.path("").components().as_path().to_owned();
        command.envs(["LD_LIBRARY_PATH", "OCL_ICD_VENDORS"].map(|name| (name, &folder)));
        command.env_remove("OCL_ICD_FILENAMES").env_remove("OPENCL_DYLIB_PATH");
        command
    }
}

fn run(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    Finished { status: output.status, stdout, stderr }
}

fn listing(command: &mut Command) -> Vec<Value> {
    serde_json::from_str(&run(command.arg("--json")).succeeded().stdout).unwrap()
}

/// The text listing, with single spaces.
fn text(command: &mut Command) -> String {
    Vec::from_iter(run(command).succeeded().stdout.split_whitespace()).join(" ")
}

fn refusal(command: &mut Command) -> String {
    let run = run(command);
    assert_eq!((run.status.code(), &*run.stdout), (Some(3), ""), "{}", run.stderr);
    run.stderr
}

#[track_caller]
fn assert_has_all(text: &str, parts: &[&str]) {
    for part in parts {
        assert_has(text, part);
    }
}

#[track_caller]
fn assert_fields(device: &Value, expected: Value) {
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(device.get(field), Some(value), "{field}");
    }
}

#[test]
fn the_real_device_is_listed() {
    let scratch = Scratch::new();
    let device = &listing(&mut scratch.devices())[0];
    assert_eq!(device["index"], 0);
    assert!(device["memory_bytes"].as_u64().unwrap() > 0);
    let heading = format!("0: {}", device["name"].as_str().unwrap());
    let plain = text(&mut scratch.devices());
    assert_has_all(&plain, &[&heading, device["driver"].as_str().unwrap()]);
    assert!(!plain.contains("cl_khr_"));
    assert_has_all(
        &text(scratch.devices().arg("--verbose")),
        &["cl_khr_", "local memory", "OpenCL"],
    );
}

#[cfg(unix)]
#[test]
fn an_amd_card_shows_its_own_queries() {
    let scratch =
        Scratch::new().with_card("0000:c3:00.0", "8a1e3c").with_card("0000:03:00.0", "ff");
    let card = "amd bus=195 memory=16368 free=15000";
    assert_fields(
        &listing(&mut scratch.devices_of(card))[0],
        json!({"type": "gpu", "board_name": "AMD Radeon VII", "pci": "c3:00.0", "uuid": null,
            "unique_id": "8a1e3c", "memory_bytes": 16368u64 << 20,
            "free_memory_bytes": 15000u64 << 20, "max_group_size": 1024, "shares_memory": false}),
    );
    assert_has_all(
        &text(&mut scratch.devices_of(card)),
        &["0: gfx906", "board name AMD Radeon VII", "free memory 15000 MiB", "unique ID 8a1e3c"],
    );
}

#[cfg(unix)]
#[test]
fn an_address_that_fits_two_cards_gives_no_unique_id() {
    let scratch = Scratch::new().with_card("0000:03:00.0", "aa").with_card("0001:03:00.0", "bb");
    let devices = listing(&mut scratch.devices_of("amd, amd domain=1, gpu domain=1"));
    assert_fields(&devices[0], json!({"pci": "03:00.0", "unique_id": null}));
    assert_fields(&devices[1], json!({"pci": "0001:03:00.0", "unique_id": "bb"}));
    assert_fields(&devices[2], json!({"pci": "0001:03:00.0", "unique_id": null}));
}

#[test]
fn an_nvidia_card_shows_its_own_queries() {
    assert_fields(
        &listing(&mut Scratch::new().devices_of("nvidia bus=59"))[0],
        json!({"pci": "0000:3b:02.1", "uuid": "a1a2a3a4-a5a6-a7a8-a9aa-abacadaeaf3b",
            "compute_capability": "8.6", "board_name": null, "free_memory_bytes": null}),
    );
}

#[test]
fn an_integrated_gpu_says_so() {
    let scratch = Scratch::new();
    let device = &listing(&mut scratch.devices_of("integrated"))[0];
    assert_fields(device, json!({"type": "gpu", "shares_memory": true}));
    assert_has(&text(&mut scratch.devices_of("integrated")), "shared with host yes");
}

#[test]
fn a_modest_device_shows_its_limits() {
    let scratch = Scratch::new();
    let device = "gpu small no-fp64 memory=512";
    assert_fields(
        &listing(&mut scratch.devices_of(device))[0],
        json!({"type": "gpu", "fp64": false, "local_memory_bytes": 32768, "max_group_size": 256,
            "max_allocation_bytes": 128 << 20}),
    );
    assert_has_all(
        &text(scratch.devices_of(device).arg("--verbose")),
        &["FP64 no", "memory 512 MiB", "local memory 32 KiB", "largest work-group 256"],
    );
}

#[test]
fn what_a_driver_does_not_report_is_unknown() {
    let scratch = Scratch::new();
    let device = listing(&mut scratch.devices_of("mute")).remove(0);
    let known = device.as_object().unwrap().iter().filter(|(_, value)| !value.is_null());
    let mut known: Vec<_> = known.map(|(field, _)| field).collect();
    known.sort();
    assert_eq!(known, ["index", "platform", "platform_vendor", "platform_version"]);
    assert_has_all(
        &text(&mut scratch.devices_of("mute")),
        &["0: unknown", "FP64 unknown", "memory unknown"],
    );
}

#[test]
fn empty_and_broken_platforms_hide_nothing() {
    let scratch = Scratch::new();
    let devices = listing(&mut scratch.devices_of(PLATFORMS));
    let found: Value = devices.iter().map(|it| json!([it["index"], it["platform"]])).collect();
    assert_eq!(
        found,
        json!([[0, "Stand-in 0"], [1, "Stand-in 2"], [2, "Stand-in 2"], [3, "Stand-in 4"]])
    );
    let warning = run(&mut scratch.devices_of(PLATFORMS)).stderr;
    assert_has_all(&warning, &["clGetDeviceIDs", "CL_OUT_OF_HOST_MEMORY"]);
}

#[cfg(unix)]
#[test]
fn selection_narrows_the_list_and_keeps_the_indexes() {
    let scratch = Scratch::new().with_card("0000:04:00.0", "1234567890123456");
    let cases: [(&[&str], &[u64]); 10] = [
        (&["--device", "2"], &[2]),
        (&["--device", "0000:03:00.0"], &[1]),
        (&["--device", "3b:02.1"], &[3]),
        (&["--device", " 00000000:3B:02.1 "], &[3]),
        (&["--device", "GPU-A1A2A3A4-A5A6-A7A8-A9AA-ABACADAEAF3B"], &[3]),
        (&["--device", "a1a2a3a4a5a6a7a8a9aaabacadaeaf3b"], &[3]),
        (&["--device", "1234567890123456"], &[2]),
        (&["--platform", "STAND-IN 2"], &[1, 2]),
        (&["--device-type", "GPU"], &[1, 2, 3]),
        (&["--device-type", "gpu", "--platform", "in 4"], &[3]),
    ];
    for (options, expected) in cases {
        let devices = listing(scratch.devices_of(PLATFORMS).args(options));
        let indexes: Vec<_> = devices.iter().map(|it| it["index"].as_u64().unwrap()).collect();
        assert_eq!(indexes, expected, "{options:?}");
    }
}

#[test]
fn a_device_that_does_not_exist_is_refused_with_those_that_do() {
    let cases: [&[&str]; 6] = [
        &["--device", "4"],
        &["--device", "0001:3b:02.1"],
        &["--device", "a1a2"],
        &["--platform", "intel"],
        &["--device-type", "accelerator"],
        &["--device", "0", "--device-type", "gpu"],
    ];
    for options in cases {
        let message = refusal(Scratch::new().devices_of(PLATFORMS).args(options));
        assert_has_all(&message, options);
        assert_has_all(&message, &["device 0", "device 2 (AMD Radeon VII)", "PCI 0000:3b:02.1"]);
    }
}

#[cfg(unix)]
#[test]
fn no_loader_has_its_own_advice() {
    let message = refusal(&mut Scratch::new().without("libOpenCL.so.1").isolated());
    assert_has_all(&message, &["no usable OpenCL loader", "ocl-icd-libopencl1"]);
}

#[cfg(unix)]
#[test]
fn no_driver_has_its_own_advice() {
    let message = refusal(&mut Scratch::new().isolated());
    assert_has_all(&message, &["found no driver", "intel-opencl-icd", "pocl-opencl-icd"]);
}

#[cfg(unix)]
#[test]
fn no_device_has_its_own_advice() {
    let message = refusal(&mut Scratch::new().devices_of("empty; broken"));
    assert_has_all(&message, &["Stand-in 0: no devices", "CL_OUT_OF_HOST_MEMORY", "render"]);
    assert_has_all(&message, &["RUSTICL_ENABLE=radeonsi", "intel-opencl-icd"]);
}
