//! The real AutoPrimeNet, which `MERSENNARY_AUTOPRIMENET` names, with no network and the server of
//! `stand_in/primenet.py`. No number here is a prime, has a prime cofactor, or has a factor within
//! the bounds of its P-1.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::os::SIGTERM;
use crate::common::{Finished, Running, Scratch, assert_has};
use crate::{AID, OTHER_AID};

const RUN: &str = "run --exit-when-idle --engine builtin";
/// AutoPrimeNet reads no shorter exponent from `gpuowl.log`.
const SIX_DIGITS: u32 = 100_069;
/// AutoPrimeNet takes no Lucas-Lehmer or P-1 assignment below 15,000,000.
const LARGE: u32 = 15_000_031;
const STALL: &str = "Stall detected";

/// One run of AutoPrimeNet: its requests to the server, and its log.
struct CheckIn {
    requests: Vec<Value>,
    log: String,
}

impl CheckIn {
    #[track_caller]
    fn of(scratch: &Scratch, options: &str, assignments: &[Value]) -> Self {
        let script = std::env::var_os("MERSENNARY_AUTOPRIMENET");
        let script =
            std::fs::canonicalize(script.expect("MERSENNARY_AUTOPRIMENET names the script"));
        let mut command = Command::new("unshare");
        command.args(["--net", "--map-root-user", "python3"]);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stand_in/primenet.py"));
        command.arg(script.unwrap()).args([
            "--workdir",
            ".",
            "--timeout",
            "0",
            "--no-version-check",
        ]);
        command.args(options.split_whitespace()).current_dir(scratch.path(""));
        command.env("ASSIGNMENTS", json!(assignments).to_string());
        let Finished { stdout, stderr: log, .. } =
            Running::start(command, |_| {}).finish().succeeded();
        let requests = stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        Self { requests, log }
    }

    #[track_caller]
    fn again(scratch: &Scratch) -> Self {
        Self::of(scratch, "", &[])
    }

    /// The requests of a kind that are about an assignment.
    fn about(&self, kind: &str, aid: &str) -> Vec<&Value> {
        self.requests.iter().filter(|request| request["t"] == kind && request["k"] == aid).collect()
    }

    /// The stage and the percentage that were reported, with a time left and no alarm.
    #[track_caller]
    fn progress(&self, aid: &str) -> (&str, f64) {
        let log = &self.log;
        assert!(!log.contains(STALL) && !log.contains("cannot be estimated"), "{log}");
        let [report] = self.about("ap", aid)[..] else { panic!("not one report:\n{log}") };
        let percent = report["p"].as_str().unwrap().parse().unwrap();
        (report["stage"].as_str().unwrap_or_default(), percent)
    }
}

/// A fresh folder, in which AutoPrimeNet has registered and fetched the assignments.
fn fetch(options: &str, assignments: &[Value]) -> Scratch {
    let scratch = Scratch::new();
    CheckIn::of(&scratch, &format!("{options} --username ANONYMOUS --num-cache 1"), &[]);
    CheckIn::of(&scratch, "", assignments);
    scratch
}

/// The server's reply for a PRP test, or with `work_type` 4 for P-1.
fn assignment(aid: &str, work_type: u32, exponent: u32, tests_saved: u32) -> Value {
    json!({"k": aid, "w": work_type, "A": 1, "b": 2, "n": exponent, "c": -1, "sf": 40, "saved": tests_saved})
}

/// Checks in until the alarm goes off, since AutoPrimeNet keeps the time in whole seconds.
#[track_caller]
fn assert_stalls(scratch: &Scratch) {
    assert!((0..20).any(|_| CheckIn::again(scratch).log.contains(STALL)));
}

/// Finishes a PRP test, and asserts that its result and its proof reach the server.
#[track_caller]
fn assert_prp_is_reported(scratch: &Scratch) -> CheckIn {
    let run = scratch.run(&format!("{RUN} --proof-power 3")).succeeded();
    let result: Value = serde_json::from_str(run.stdout.lines().last().unwrap()).unwrap();
    let check_in = CheckIn::again(scratch);
    let sent = *check_in.about("ar", AID).last().expect(&check_in.log);
    assert_eq!([&sent["r"], &sent["rd"]], [&json!("150"), &result["res64"]]);
    assert_eq!(sent["ph"], result["proof"]["md5"]);
    assert!(check_in.requests.iter().any(|upload| upload["DataMD5"] == sent["ph"]));
    check_in
}

#[test]
#[ignore = "needs AutoPrimeNet"]
fn a_prp_test_in_each_mode() {
    for mode in ["--prpll", "--gpuowl", "--prmers"] {
        let work = assignment(AID, 150, SIX_DIGITS, 0);
        let scratch = fetch(&format!("{mode} --workpref 150"), &[work]);
        scratch.run(&format!("{RUN} --proof-power 3 --more-iters 25000")).succeeded();
        assert_eq!(CheckIn::again(&scratch).progress(AID), ("PRP", 24.9828), "{mode}");
        assert_stalls(&scratch);
        assert_prp_is_reported(&scratch);
    }
}

/// The whole test would take weeks, so savefiles in PRPLL's format skip most of it.
#[test]
#[ignore = "needs AutoPrimeNet"]
fn a_lucas_lehmer_test_in_each_mode() {
    let skip_to = |scratch: &Scratch, k: u32| {
        let mut words = vec![0; 4 * LARGE.div_ceil(32) as usize];
        words[0] = 14;
        let header = format!("OWL LL 13 N=1*2^{LARGE}-1 k={k} time=9000\n");
        let file = [header.as_bytes(), &crc32fast::hash(&words).to_le_bytes(), &words].concat();
        scratch.write(&format!("ll-{LARGE}/{LARGE}-{k:09}.ll"), file);
    };
    for mode in ["--prpll", "--gpuowl", "--prmers"] {
        let work = json!({"k": AID, "w": 101, "n": LARGE, "sf": 70, "p1": 1});
        let scratch = fetch(&format!("{mode} --workpref 101"), &[work]);
        skip_to(&scratch, 7_500_000);
        scratch.run(&format!("{RUN} --more-iters 8")).succeeded();
        assert_eq!(CheckIn::again(&scratch).progress(AID), ("LL", 50.0), "{mode}");
        assert_stalls(&scratch);

        skip_to(&scratch, LARGE - 5);
        let result = scratch.run(RUN).json();
        let check_in = CheckIn::again(&scratch);
        let [sent] = check_in.about("ar", AID)[..] else { panic!("{}", check_in.log) };
        assert_eq!([&sent["r"], &sent["rd"]], [&json!("100"), &result["res64"]]);
    }
}

#[test]
#[ignore = "needs AutoPrimeNet"]
fn a_cofactor() {
    let mut work = assignment(AID, 150, 10_007, 0);
    (work["kf"], work["base"], work["rt"]) = (240_169.into(), 3.into(), 5.into());
    let scratch = fetch("--prmers --workpref 160", &[work]);
    scratch.run(&format!("{RUN} --proof-power 3 --more-iters 5000")).succeeded();
    assert_eq!(CheckIn::again(&scratch).progress(AID), ("PRP", 49.965));
    assert_stalls(&scratch);
    let check_in = assert_prp_is_reported(&scratch);
    let sent = check_in.about("ar", AID)[0];
    assert_eq!([&sent["nkf"], &sent["rt"]], ["1", "5"]);
}

/// The number that follows `before` in the log, at its last occurrence.
fn logged(log: &str, before: &str) -> f64 {
    let (_, rest) = log.rsplit_once(before).expect(log);
    rest.split([' ', ',']).next().unwrap().parse().unwrap()
}

/// Stops the worker in each stage. The next run then logs the iteration that it resumes from.
#[test]
#[ignore = "needs AutoPrimeNet"]
fn both_stages_of_p_minus_1() {
    // With a lower B1, stage 1 may end before the stop does.
    const PM1: &str = "run --exit-when-idle --engine builtin --b1 400 --b2 900";
    let work = [assignment(AID, 4, LARGE, 1), assignment(OTHER_AID, 4, 15_000_067, 1)];
    let scratch = fetch("--gpuowl --workpref 4", &work);
    let mut worker = scratch.start(PM1);
    for (stage, tag) in [(1, " P1 "), (2, " P2 ")] {
        worker.wait_until(|_| scratch.read("gpuowl.log").matches(tag).count() >= 3);
        worker.end_with(SIGTERM).succeeded();
        let check_in = CheckIn::again(&scratch);
        assert_eq!(check_in.progress(OTHER_AID), ("", 0.0));
        assert_stalls(&scratch);

        worker = scratch.start(PM1);
        worker.wait_for_log("starting at iteration");
        let total = logged(&worker.stderr(), &format!("stage {stage} has "));
        let saved = 100.0 * logged(&worker.stderr(), "starting at iteration ") / total;
        let (name, percent) = check_in.progress(AID);
        assert!(name == format!("S{stage}") && (percent - saved).abs() < 5.0, "{percent}, {saved}");
    }
    worker.wait_until(|_| !scratch.read("worktodo.txt").contains(AID));
    let check_in = CheckIn::again(&scratch);
    let [sent] = check_in.about("ar", AID)[..] else { panic!("{}", check_in.log) };
    assert_eq!([&sent["r"], &sent["B1"], &sent["B2"], &sent["d"]], ["5", "400", "900", "1"]);
}

#[test]
#[ignore = "needs AutoPrimeNet"]
fn a_prp_test_that_owes_p_minus_1() {
    let scratch = fetch("--gpuowl --workpref 154", &[assignment(AID, 150, SIX_DIGITS, 1)]);
    scratch.write("mersennary.toml", "b1 = 100\nb2 = 1000");
    scratch.run(&format!("{RUN} --proof-power 3 --more-iters 25000")).succeeded();
    let check_in = CheckIn::again(&scratch);
    assert_eq!(check_in.progress(AID), ("PRP", 24.9828));
    let [sent] = check_in.about("ar", AID)[..] else { panic!("{}", check_in.log) };
    assert_eq!([&sent["r"], &sent["d"]], ["5", "0"], "the assignment must stay open");
    assert_prp_is_reported(&scratch);
}

#[test]
#[ignore = "needs AutoPrimeNet"]
fn a_folder_for_each_card() {
    let scratch = Scratch::new();
    ["a/worktodo.txt", "b/worktodo.txt"].iter().for_each(|name| scratch.write(name, ""));
    let options = "--gpuowl --username ANONYMOUS --num-workers 2 --dir a --dir b";
    CheckIn::of(&scratch, options, &[]);
    scratch.write("b/worktodo.txt", format!("PRP={AID},1,2,{SIX_DIGITS},-1\n"));
    scratch.run(&format!("{RUN} --dir b --more-iters 25000")).succeeded();
    let check_in = CheckIn::again(&scratch);
    assert_eq!(check_in.about("ap", AID)[0]["p"], "24.9828");
    assert_has(&scratch.read("b/gpuowl.log"), " OK 25000 ");
}
