//! The residues in a test's `proof/` folder, and the files beside them.

use std::fs;

use super::on_faulty_disk;
use crate::common::{Running, Scratch};

const PRP: &str = "prp 1277 --engine builtin --proof-power 3";
const MD5: &str = "f552f388aa55d749a9c91dd0102545f0";

/// Runs the test to its end while reads of the file whose name ends so fail for a time.
#[track_caller]
fn finish_despite_stale(scratch: &Scratch, name: &str) {
    scratch.write("../flag", "");
    let command = on_faulty_disk(scratch, PRP, &format!("stale {name}"));
    let mut test = Running::start(command, |_| {});
    test.wait_for_log("the proof waits for the disk");
    assert_eq!(scratch.names("1277/proof").len(), 7);
    fs::remove_file(scratch.path("../flag")).unwrap();
    assert_eq!(test.finish().json()["proof"]["md5"], MD5);
    assert_eq!(scratch.names("proof"), ["1277-3.proof"]);
}

#[cfg(unix)]
#[test]
fn a_residue_that_cannot_be_read_is_waited_for() {
    finish_despite_stale(&Scratch::new(), "proof/639");
}

#[cfg(unix)]
#[test]
fn a_proof_that_cannot_be_read_is_not_made_a_second_time() {
    let scratch = Scratch::new();
    scratch.run(PRP).succeeded();
    fs::remove_file(scratch.path("results.txt")).unwrap();
    finish_despite_stale(&scratch, "1277-3.proof");
}

/// 160, 320 and 639 are points of the proof, and 20 is not. GpuOwl puts the CRC last.
#[test]
fn other_files_are_neither_replaced_nor_removed() {
    let gpuowls = [&[7; 160][..], &crc32fast::hash(&[7; 160]).to_le_bytes()].concat();
    let files = [
        ("20", &gpuowls[..]),
        ("160", &gpuowls),
        ("160.new", b"mine"),
        ("320", b"mine"),
        ("639/notes", b"mine"),
        ("notes.new", b"mine"),
    ];
    let (scratch, path) = (Scratch::new(), |name| format!("1277/proof/{name}"));
    files.iter().for_each(|(name, bytes)| scratch.write(&path(name), bytes));
    scratch.run("prp 1277 --engine builtin --proof-power 5 --iters 700").succeeded();
    // This lowers the power to 3, which removes residues.
    let result = scratch.run("prp 1277 --engine builtin --proof-power 5 --proof-disk 2000B").json();
    assert_eq!(result["proof"]["md5"], MD5);
    for (name, bytes) in &files {
        assert_eq!(fs::read(scratch.path(&path(name))).unwrap(), *bytes, "{name}");
    }
    assert_eq!(scratch.names("1277/proof").len(), files.len());
}

#[test]
fn a_file_in_the_folders_place_does_not_cost_the_proof() {
    let scratch = Scratch::new();
    scratch.write("1277/proof", "mine");
    let cause = if cfg!(unix) { "not a directory" } else { "" };
    scratch.run(PRP).failed(4, &format!("1277/proof: {cause}"));
    assert_eq!(scratch.read("1277/proof"), "mine");
}
