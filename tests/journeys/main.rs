//! What users do, through the real binary.

mod assignments;
mod autoprimenet;
#[path = "../common/mod.rs"]
mod common;
mod config;
mod disk_budget;
mod failed_reads;
mod gpuowl;
mod kills;
mod one_test;
mod ordinary_lines;
mod pm1;
mod pool;
mod proof_folder;
mod proofs;
mod prpll;
mod race;
mod rig;
mod savefiles;
mod signals;
#[path = "../stand_in/mod.rs"]
mod stand_in;
mod stopping;
mod work_files;
mod work_types;

use malachite_nz::natural::Natural;
use serde_json::Value;

const AID: &str = "0123456789ABCDEF0123456789ABCDEF";
const OTHER_AID: &str = "FEDCBA9876543210FEDCBA9876543210";

/// The work type, exponent and res64 of each result.
fn summaries(results: &[Value]) -> Vec<String> {
    let summary = |r: &Value| format!("{} {} {}", r["worktype"], r["exponent"], r["res64"]);
    results.iter().map(|result| summary(result).replace('"', "")).collect()
}

/// The summary of a right PRP result: 3^(M - 1) mod M, by the textbook.
fn prp(exponent: u32) -> String {
    use malachite_base::num::arithmetic::traits::ModPow;
    let m = mersenne(exponent);
    let residue = Natural::from(3u32).mod_pow(&m - Natural::from(1u32), &m);
    format!("PRP-3 {exponent} {}", res64(&residue))
}

/// The summary of a right Lucas-Lehmer result.
fn ll(exponent: u32) -> String {
    let m = mersenne(exponent);
    let step = |s: Natural, _| (&s * &s + &m - Natural::from(2u32)) % &m;
    format!("LL {exponent} {}", res64(&(2..exponent).fold(Natural::from(4u32), step)))
}

fn mersenne(exponent: u32) -> Natural {
    (Natural::from(1u32) << exponent) - Natural::from(1u32)
}

fn res64(value: &Natural) -> String {
    format!("{:016x}", value.limbs().next().unwrap_or(0))
}
