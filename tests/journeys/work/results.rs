//! The lines and results of proofs, cofactors, residue types and certifications.

use malachite_base::num::arithmetic::traits::ModPow;
use malachite_nz::natural::Natural;
use serde_json::{Value, json};

use crate::common::Scratch;
use crate::common::os::SIGTERM;
use crate::{AID, mersenne, prp, res64, summaries};

const RUN: &str = "run --exit-when-idle --engine builtin";
const CERT_LINE: &str = "Cert=0123456789ABCDEF0123456789ABCDEF,1,2,1277,-1,200\n";
/// Of 3 squared 200 times mod M1277, by independent arithmetic.
const CERT_HASH: &str = "f27cfcb3701773ed961d3b9c6b78532cd8779af47a4a118b5d727c994c536bf4";

fn write_start_value(scratch: &Scratch) {
    scratch.write("M1277.cert", [&[3][..], &[0; 159]].concat());
}

fn fields<const N: usize>(result: &Value, keys: [&str; N]) -> Value {
    keys.iter().map(|key| result[key].clone()).collect()
}

#[test]
fn a_result_names_its_proof_which_goes_to_the_pool() {
    let scratch = Scratch::new();
    scratch.write("pool/worktodo.txt", "PRP=1277\n");
    let md5 = "f552f388aa55d749a9c91dd0102545f0";
    let proof = json!({"version": 2, "power": 3, "hashsize": 64, "md5": md5});
    assert_eq!(scratch.run("-pool pool -proof 3").json()["proof"], proof);
    assert_eq!(scratch.names("pool/proof"), ["1277-3.proof"]);
    scratch.run("-dir pool -verify proof/1277-3.proof").succeeded();
    assert_eq!(scratch.run("prp 1277 --proof-power 3 --proof-disk 1B").json().get("proof"), None);
}

#[test]
fn a_cofactor_is_another_assignment_than_its_whole_number() {
    let scratch = Scratch::new();
    let cofactor = "PRP=1,2,1063,-1,99,0,3,5,\"1485761479\"\n";
    scratch.write("worktodo.txt", [cofactor, "PRP=1063\n", cofactor].concat());
    let log = scratch.run(RUN).succeeded().stderr;
    assert!(log.contains("THE COFACTOR OF 2^1063 - 1 IS A PROBABLE PRIME"), "{log}");
    let results = scratch.results("results.txt");
    assert_eq!(summaries(&results), [prp(1063), prp(1063)]);
    let keys = ["status", "residue-type", "known-factors"];
    assert_eq!(fields(&results[0], keys), json!(["P", 5, ["1485761479"]]));
    assert_eq!(fields(&results[1], keys), json!(["C", 1, null]));

    let result = scratch.run("prp 47 --factors 4513,2351").json();
    assert_eq!(fields(&result, keys), json!(["P", 5, ["4513", "2351"]]));
}

#[test]
fn each_residue_type_gets_its_own_result() {
    let scratch = Scratch::new();
    let lines = [1, 2, 3, 4].map(|number| format!("PRPDC=1,2,1277,-1,99,0,3,{number}\n"));
    scratch.write("worktodo.txt", lines.concat());
    scratch.run(RUN).succeeded();
    let results = scratch.results("results.txt");
    assert_eq!(results.len(), 4);
    let (m, one) = (mersenne(1277), Natural::from(1u32));
    let powers = [&m - &one, (&m - &one) >> 1u32, &m + &one, (&m + &one) >> 1u32];
    for ((result, power), number) in results.iter().zip(powers).zip(1..) {
        let residue = Natural::from(3u32).mod_pow(power, &m);
        let expected = json!(["C", number, res64(&residue), format!("{residue:0512x}")]);
        assert_eq!(fields(result, ["status", "residue-type", "res64", "res2048"]), expected);
    }
}

#[test]
fn a_certification_goes_first_and_uses_up_its_start_value() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt", format!("PRP=11\n{CERT_LINE}"));
    write_start_value(&scratch);
    scratch.run(RUN).succeeded();
    let [cert, test] = scratch.results("results-0.txt").try_into().unwrap();
    assert_eq!(
        fields(&cert, ["worktype", "sha3-hash", "squarings", "aid", "status", "res64"]),
        json!(["Cert", CERT_HASH, 200, AID, null, null])
    );
    assert_eq!(summaries(&[test]), [prp(11)]);
    assert!(!scratch.has("M1277.cert"));
}

#[test]
fn a_certification_interrupts_a_test_once_its_start_value_is_there() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt", format!("{CERT_LINE}PRP=216091\n"));
    let mut worker = scratch.start(RUN);
    worker.wait_for_log("M216091 PRP: starting at iteration 0");
    worker.wait_for_log("line 1 is skipped and stays: cannot use the start value");

    write_start_value(&scratch);
    worker.wait_for_log("M216091 PRP: resuming");
    assert_eq!(worker.end_with(SIGTERM).json()["sha3-hash"], CERT_HASH);
    assert_eq!(scratch.read("worktodo-0.txt"), "PRP=216091\n");
}

/// Also the fixture of the stored form of a pending result that names its work.
#[test]
fn a_pending_result_removes_only_the_lines_that_it_answers() {
    let scratch = Scratch::new();
    let record = |work| {
        format!(
            r#"{{"result":"{{}}","is_prime":false,"work":{work},"append":null,"remove":{{"aid":null}}}}"#
        )
    };
    scratch.write("pending-cert-1277.json", record(r#"{"cert":{"squarings":200}}"#));
    scratch
        .write("pending-prp-47.json", record(r#"{"prp":{"factors":["2351"],"residue_type":5}}"#));
    scratch.write("pending-ll-47.json", record(r#""lucas_lehmer""#));
    scratch.write("worktodo.txt", "Cert=1,2,1277,-1,200\nPRP=47,\"2351\"\nTest=47\nPRP=47\n");
    scratch.run(RUN).succeeded();
    let results = scratch.results("results.txt");
    assert_eq!((summaries(&results), &results[0]["residue-type"]), (vec![prp(47)], &json!(1)));
    assert_eq!(scratch.read("worktodo.txt"), "");
}
