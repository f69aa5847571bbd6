//! Proofs, from the test that makes one to `verify`.

use std::fs;
use std::thread;
use std::time::Duration;

use md5::{Digest, Md5};
use serde_json::{Value, json};

use crate::common::os::{NO_SUCH_FILE, SIGKILL, SIGTERM, SLOWNESS, was_killed};
use crate::common::{Running, Scratch};
use crate::store::on_faulty_disk;
use crate::{prp, summaries};

const RUN: &str = "run --exit-when-idle --engine builtin";

/// The proof that the result names is in `proof/`, with the digest that it gives.
#[track_caller]
fn assert_has_proof(scratch: &Scratch, result: &Value) {
    let name = format!("proof/{}-{}.proof", result["exponent"], result["proof"]["power"]);
    let md5 = Md5::digest(fs::read(scratch.path(&name)).expect(&name));
    let md5: String = md5.iter().map(|byte| format!("{byte:02x}")).collect();
    assert_eq!(result["proof"]["md5"], md5);
}

#[test]
fn a_device_makes_the_known_proof_and_verifies_it() {
    let (scratch, md5) = (Scratch::new(), "fb29a93e2bb00a548503c67f162ebc0d");
    let result = scratch.run("prp 9689 --proof-power 5 --engine fp64").json();
    assert_eq!(result["proof"], json!({"version": 2, "power": 5, "hashsize": 64, "md5": md5}));
    assert_eq!(
        scratch.run("verify proof/9689-5.proof --engine fp64").json(),
        json!({"valid": true, "exponent": 9689, "status": "P", "res64": "0000000000000001",
               "power": 5, "power-multiplier": 1, "md5": md5})
    );
}

#[test]
fn the_proof_of_a_cofactor_names_its_factors() {
    let scratch = Scratch::new();
    let result = scratch.run("prp 1063 --factors 1485761479 --proof-power 3").json();
    let header = "PRP PROOF\nVERSION=2\nHASHSIZE=64\nPOWER=3\nNUMBER=M1063/1485761479\n";
    assert!(fs::read(scratch.path("proof/1063-3.proof")).unwrap().starts_with(header.as_bytes()));
    let report = scratch.run("verify proof/1063-3.proof").json();
    assert_eq!((&report["status"], &report["res64"]), (&json!("P"), &result["res64"]));
    assert_eq!(report["known-factors"], json!(["1485761479"]));
}

#[test]
fn verify_names_the_fault_of_a_damaged_file() {
    let scratch = Scratch::new();
    scratch.run("prp 1277 --proof-power 3").succeeded();
    let good = fs::read(scratch.path("proof/1277-3.proof")).unwrap();
    let mut flipped = good.clone();
    flipped[300] ^= 1;
    let named = |number: &str| [&good[..47], number.as_bytes(), &good[52..]].concat();
    for (bytes, status, fault) in [
        (flipped, 1, "the proof is not valid"),
        (good[..600].to_vec(), 1, "cut short: it has 600 bytes, and its header calls for 693"),
        (named("M1279"), 1, "the proof is not valid"),
        (named("M1278"), 2, "the exponent 1278 is not prime"),
        (named("M1277/3"), 2, "\"3\" is not a factor of M1277"),
        (named("M4294967311"), 2, "its exponent is \"4294967311\""),
        (Vec::new(), 2, "its first line is not PRP PROOF"),
    ] {
        scratch.write("x.proof", bytes);
        scratch.run("verify x.proof").failed(status, fault);
    }
    scratch.run("verify proof").failed(2, "proof: it is not a regular file");
    scratch.run("verify y.proof").failed(2, &format!("y.proof: {NO_SUCH_FILE}"));
}

#[cfg(unix)]
#[test]
fn a_signal_during_the_build_loses_nothing() {
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", "PRP=10007\n");
    // The build cannot end while the residue from halfway is unreadable.
    scratch.write("../flag", "");
    let command = on_faulty_disk(&scratch, &format!("{RUN} --proof-power 6"), "stale proof/5004");
    let mut worker = Running::start(command, |_| {});
    worker.wait_for_log("building a proof");
    assert_eq!(worker.end_with(SIGTERM).succeeded().stdout, "");
    assert_eq!(scratch.names("proof"), [""; 0]);

    // The residues tell the power.
    let resumed = scratch.run(RUN);
    assert!(resumed.stderr.contains("starting at iteration 10000"), "{}", resumed.stderr);
    assert_eq!(resumed.json()["proof"]["power"], 6);
    assert_has_proof(&scratch, &resumed.json());
    assert_eq!(scratch.names("10007"), [""; 0]);
}

#[test]
fn kills_around_the_rename_leave_each_result_with_its_one_proof() {
    let exponents = [1201, 1213, 1217, 1223, 1229, 1231, 1237, 1249, 1259, 1277];
    let scratch = Scratch::new();
    scratch.write("worktodo.txt", exponents.map(|p| format!("PRP={p}\n")).concat());
    let mut random = fastrand::Rng::with_seed(3);
    for kills in 0u64.. {
        // A changed power must not orphan a proof that has gone out already.
        let mut worker = scratch.start(&format!("{RUN} --proof-power {}", 2 + kills % 2));
        worker.wait_until(|worker| worker.stderr().contains("starting at") || worker.has_ended());
        thread::sleep(Duration::from_micros(SLOWNESS * random.u64(..3000 + 5 * kills * kills)));
        let run = worker.end_with(SIGKILL);
        scratch.results("results.txt").iter().for_each(|result| assert_has_proof(&scratch, result));
        if !was_killed(run.status) {
            assert!(kills > 0);
            run.succeeded();
            break;
        }
    }
    assert_eq!(summaries(&scratch.results("results.txt")), exponents.map(prp));
    assert_eq!((scratch.names("proof").len(), scratch.names("proof-tmp").len()), (10, 0));
}
