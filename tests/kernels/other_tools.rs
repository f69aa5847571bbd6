//! The kernels under Oclgrind, and under clang for AMD's GPUs. `tests/run.sh` installs both.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::Scratch;
use crate::{PRIME, assert_logged};

/// An installed file that matches `pattern`, and the name of its package.
pub(crate) fn installed(pattern: &str) -> (String, PathBuf) {
    let output = Command::new("dpkg-query").args(["-S", pattern]).output();
    let listing = String::from_utf8(output.map(|o| o.stdout).unwrap_or_default()).unwrap();
    let Some((package, path)) = listing.lines().next().and_then(|line| line.split_once(": "))
    else {
        panic!("no package has {pattern}: tests/run.sh installs one");
    };
    (package.split(':').next().unwrap().to_owned(), path.into())
}

/// What Oclgrind reports of the known-answer check, which launches every kernel without waits.
fn oclgrind_findings(scratch: Scratch, options: &str) -> Vec<String> {
    let run = scratch
        .with("OCL_ICD_VENDORS", installed("*/liboclgrind-rt-icd.so").1)
        .with("OCLGRIND_DATA_RACES", "1")
        // That check lacks the `freeze` instruction, which the columns with primes compile to.
        .with("OCLGRIND_UNINITIALIZED", if options.contains("--engine fp64") { "1" } else { "0" })
        .with("OCLGRIND_CHECK_API", "1")
        // Artefacts count towards the limit too.
        .with("OCLGRIND_MAX_ERRORS", "1000000")
        .run(&format!("compile {options} --define HANDOVER=0"));
    assert_logged(&run, "kernels built");
    // A report is a heading and indented details, one of which is the instruction.
    let reports = run.stderr.split("\n\n").filter(|report| report.contains("\n\t"));
    let findings: Vec<_> = reports.filter(|r| !is_artefact(r)).map(String::from).collect();
    if findings.is_empty() {
        assert_logged(&run.succeeded(), "Oclgrind Simulator");
    }
    findings
}

/// Oclgrind itself rewrites the store of a new vector as a store of nothing and then its parts.
fn is_artefact(report: &str) -> bool {
    let has = |text| report.contains(text);
    has("Uninitialized value written") && (has("> undef, <") || has("> poison, <"))
}

#[test]
fn oclgrind_finds_nothing_in_the_path_without_waits() {
    assert_oclgrind_finds_nothing("--engine fp64 --define COLUMNS=2x4x4/s8/t12");
}

#[test]
#[ignore = "Oclgrind takes long over the primes"]
fn slow_oclgrind_finds_nothing_in_the_kernels_with_primes() {
    assert_oclgrind_finds_nothing("--engine ntt --define COLUMNS=2x4x4/s4/t12");
}

#[test]
#[ignore = "Oclgrind takes long over a line that is long enough for rounds"]
fn slow_oclgrind_finds_nothing_in_rounds() {
    let shapes = "--define ROWS=4x4 --define COLUMNS=12x4x4/t32/s16";
    let plan = format!("86243 --length 6K --engine fp64 {shapes}");
    assert_eq!(oclgrind_findings(Scratch::new(), &plan).first(), None);
}

/// With three stages, slices and idle threads.
fn assert_oclgrind_finds_nothing(options: &str) {
    let plan = format!("19997 --length 2K --define ROWS=2x4x4/s8/t12 {options}");
    let findings = oclgrind_findings(Scratch::new(), &plan);
    assert!(findings.is_empty(), "{} findings, such as:\n{}", findings.len(), findings[0]);
}

#[test]
#[ignore = "Oclgrind reports every race"]
fn slow_oclgrind_finds_missing_barriers() {
    let scratch = Scratch::new().with_kernel_ending("prelude.cl", "#define sync_group()");
    let findings = oclgrind_findings(scratch, &format!("{PRIME} --engine fp64 --kernel-dir cl"));
    assert!(findings.iter().any(|finding| finding.contains("data race at local memory")));
}

#[test]
fn a_radeon_vii_needs_no_scratch_memory() {
    assert_no_scratch("gfx906", 170_000_009);
}

#[test]
#[ignore = "takes long to build"]
fn slow_radeons_need_no_scratch_memory_at_the_fronts() {
    for exponent in [85_000_007, 148_800_013, 332_192_831] {
        for chip in ["gfx906", "gfx1030", "gfx1100"] {
            assert_no_scratch(chip, exponent);
        }
    }
}

/// For the first guess at a plan, and the kernels in the loops of PRP and P-1.
fn assert_no_scratch(chip: &str, exponent: u32) {
    let scratch = Scratch::new();
    scratch.run(&format!("compile {exponent} --chip {chip} --dump cl --source-only")).succeeded();
    let (package, ocml) = installed("*/ocml.bc");
    let libraries = scratch.path("bitcode");
    link_device_libraries(ocml.parent().unwrap(), &libraries);

    let mut all_remarks = String::new();
    for program in scratch.names("cl") {
        let source = format!("cl/{program}");
        for definition in ["#define NO_ASM 0\n", "#define ON_A_GPU 1\n"] {
            assert!(scratch.read(&source).contains(definition), "{source} lacks {definition}");
        }
        let output = clang_for(&package)
            .args(
                "-x cl -cl-std=CL1.2 -target amdgcn-amd-amdhsa -mcode-object-version=4 -O3 -c"
                    .split(' '),
            )
            .arg(&source)
            .arg(format!("-mcpu={chip}"))
            .arg(format!("--rocm-device-lib-path={}", libraries.display()))
            .args(["-Rpass-analysis=kernel-resource-usage", "-fno-caret-diagnostics"])
            .current_dir(scratch.path(""))
            .output()
            .expect("tests/run.sh installs clang");
        let remarks = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success(), "{program} for {chip}:\n{remarks}");
        all_remarks += &remarks;
    }
    for kernel in ["carry_rows", "square_columns", "multiply_columns"] {
        let of_kernel = |usage: &&str| usage.starts_with(kernel);
        let usages: Vec<_> = all_remarks.split("Function Name: ").filter(of_kernel).collect();
        assert!(!usages.is_empty());
        for usage in usages {
            let has_none = usage.contains("ScratchSize [bytes/lane]: 0 ");
            assert!(has_none, "M{exponent} on {chip}: {usage}");
        }
    }
}

/// Debian 12's libraries predate gfx1100, and those of gfx1030 do for it.
fn link_device_libraries(installed: &Path, folder: &Path) {
    fs::create_dir(folder).unwrap();
    for file in fs::read_dir(installed).unwrap().flatten() {
        symlink(file.path(), folder.join(file.file_name())).unwrap();
    }
    let gfx1100 = folder.join("oclc_isa_version_1100.bc");
    if !gfx1100.exists() {
        symlink("oclc_isa_version_1030.bc", gfx1100).unwrap();
    }
}

/// The clang that can read the bitcode of this package, chosen as in `tests/run.sh`.
fn clang_for(package: &str) -> Command {
    let version = package.strip_prefix("rocm-device-libs-").unwrap_or("19");
    let versioned = format!("/usr/bin/clang-{version}");
    Command::new(if Path::new(&versioned).exists() { &versioned } else { "clang" })
}
