//! Building, caching and dumping the engine's programs.

use std::fs;

use crate::common::Scratch;
use crate::{PRIME, assert_logged};

#[test]
fn a_build_that_fails_with_assembly_is_retried_without() {
    let scratch = Scratch::prebuilt().with_devices("cpu");
    let run = scratch.run(&format!("prp {PRIME} --define NO_ASM=0"));
    assert_logged(&run, "inline assembly needs the GPU vendor's compiler");
    assert_logged(&run, "retrying without inline assembly");
    assert_eq!(run.json()["status"], "P");
}

#[test]
fn a_radeon_gets_assembly_from_amds_driver_and_none_from_rusticl() {
    for (device, definition) in [("amd", "NO_ASM 0\n"), ("amd rusticl", "NO_ASM 1\n")] {
        let scratch = Scratch::new().with_devices(device);
        scratch.run(&format!("compile {PRIME} --dump . --source-only")).succeeded();
        let source = scratch.read(&format!("rows-M{PRIME}.cl"));
        assert!(source.contains(&format!("#define {definition}")), "{device}");
    }
}

#[test]
fn the_log_of_a_good_build_is_shown_only_on_request() {
    for (option, is_shown) in [("", false), ("--verbose", true)] {
        let scratch = Scratch::prebuilt().with_devices("cpu chatty");
        let run = scratch.run(&format!("compile {PRIME} {option}")).succeeded();
        assert_logged(&run, "kernels built");
        assert_eq!(run.stderr.contains("ptxas info"), is_shown, "{}", run.stderr);
    }
}

#[test]
fn damaged_cache_entries_cost_only_a_rebuild() {
    let scratch = Scratch::prebuilt();
    let counts = || {
        let log = scratch.run(&format!("compile {PRIME}")).succeeded().stderr;
        ["is damaged", "kernels built", "kernels loaded"].map(|text| log.matches(text).count())
    };
    assert_eq!(counts(), [0, 2, 0]);
    assert_eq!(counts(), [0, 0, 2]);

    let cache = "../cache/mersennary/kernels";
    let damages: [fn(&mut Vec<u8>); 2] =
        [|bytes| bytes.truncate(bytes.len() / 2), |bytes| bytes[1000] ^= 1];
    for (name, damage) in scratch.names(cache).iter().zip(damages) {
        let path = scratch.path(cache).join(name);
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(path, bytes).unwrap();
    }
    assert_eq!(counts(), [2, 2, 0]);
    assert_eq!(counts(), [0, 0, 2]);
}

#[test]
fn a_dump_has_the_source_log_and_binary_of_each_program() {
    let scratch = Scratch::prebuilt();
    scratch.run(&format!("compile {PRIME}")).succeeded();
    scratch.run(&format!("compile {PRIME} --dump out")).succeeded();
    let programs = ["columns-512".to_owned(), format!("rows-M{PRIME}")];
    let files = programs.each_ref().map(|name| ["bin", "cl", "log"].map(|e| format!("{name}.{e}")));
    assert_eq!(scratch.names("out"), files.concat());
    for name in programs {
        assert!(scratch.read(&format!("out/{name}.cl")).contains("kernel void"));
        assert_ne!(fs::read(scratch.path(&format!("out/{name}.bin"))).unwrap(), b"");
    }
}
