//! `race`, against a script in PRPLL's place.

use crate::common::{Finished, Scratch};

/// Of M44657 at iteration 10,000, from the self-test table of Mlucas.
const RES64: &str = "6fafe66d304af7b8";

fn race(status: &str, res64: &str) -> Finished {
    let scratch = Scratch::new();
    let log = format!(
        "echo '20261225 12:00:00 44657 OK      2000 0123456789abcdef  999.9 ETA 00:01; Z=90'
        echo '20261225 12:00:01 44657 {status}     10000 {res64}  185.3 ETA 00:01; Z=90'"
    );
    let prpll = scratch.script(
        "prpll",
        &format!("echo \"$*\"\n{log}"),
        &format!("echo %*\n{log}").replace('\'', ""),
    );
    scratch.run(&format!(
        "race 44657 --prpll {prpll} --iters 10000 --rounds 1 --theirs -noclean \
         --ours --engine=builtin --json"
    ))
}

#[test]
fn a_race_gives_both_times_and_their_ratio() {
    let figures = race("OK", RES64).json();
    let number = |name: &str| figures[name].as_f64().unwrap();
    assert_eq!((number("prpll_us_per_iteration"), &figures["res64"]), (185.3, &RES64.into()));
    assert!((number("ratio") * number("us_per_iteration") / 185.3 - 1.0).abs() < 0.05, "{figures}");
}

#[test]
fn a_race_fails_if_the_residues_differ_or_prpll_fails() {
    race("OK", "0000000000000001").failed(1, "PRPLL's 0000000000000001");
    race("EE", RES64).failed(2, "-prp 44657 -iters 10000 -log 5000 -noclean");
}
