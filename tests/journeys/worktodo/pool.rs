//! `--pool` and `--workers`.

use std::fs;

use super::kills::{FIRST_CUE, run_with_kills};
use crate::common::Scratch;
use crate::{AID, prp, summaries};

const RUN: &str = "run --exit-when-idle --pool ../pool";
const EXPONENTS: [u32; 12] = [11, 23, 29, 37, 41, 43, 47, 53, 59, 67, 1009, 1277];

fn fill_pool(scratch: &Scratch) {
    let lines = EXPONENTS.map(|p| format!("PRP={p}\r\nPRP={AID},1,2,{p},-1\r\n")).concat();
    scratch.write("../pool/worktodo.txt", format!("# ours\r\nFactor=1277,70,71\r\n{lines}"));
}

#[track_caller]
fn assert_each_line_ran_once(scratch: &Scratch, files: &[&str]) {
    let mut results: Vec<_> = files.iter().flat_map(|name| scratch.results(name)).collect();
    results.sort_by_key(|result| result["exponent"].as_u64());
    assert_eq!(summaries(&results), EXPONENTS.map(prp));
    assert!(results.iter().all(|result| result["aid"] == AID));
    assert_eq!(scratch.read("../pool/worktodo.txt"), "# ours\r\nFactor=1277,70,71\r\n");
    assert!(!scratch.names("../pool").iter().any(|name| name.contains(".tak")));
}

#[test]
fn rigs_and_their_workers_share_a_pool() {
    let scratch = Scratch::new();
    fill_pool(&scratch);
    fs::create_dir(scratch.path("b")).unwrap();
    let start = |options| scratch.start(&format!("{RUN} --workers 2 {options}"));
    for rig in [start(""), start("--dir b")] {
        rig.finish().succeeded();
    }
    let files = ["results-0.txt", "results-1.txt", "b/results-0.txt", "b/results-1.txt"];
    assert_each_line_ran_once(&scratch, &files);
}

#[test]
fn kills_neither_lose_nor_repeat_a_line_of_the_pool() {
    let scratch = Scratch::new();
    fill_pool(&scratch);
    run_with_kills(&scratch, "--pool ../pool", FIRST_CUE);
    assert_each_line_ran_once(&scratch, &["results-0.txt"]);
}

#[test]
fn a_line_that_a_killed_rig_was_taking_stays_that_rigs() {
    let name = include_str!("../../fixtures/pool-1/.mersennary.pool-0");
    let line = include_str!("../../fixtures/pool-1/line-24c0a8647fd02ff5776e244c1f8b700a.taken");
    for (stage, pool) in [("taking", "PRP=11\nPRP=23\n"), ("taken", "PRP=23\n")] {
        let scratch = Scratch::new();
        scratch.write("../pool/worktodo.txt", pool);
        scratch.write(&format!("../pool/{name}.{stage}"), line);
        scratch.write("killed/.mersennary.pool-0", name);
        assert_eq!(summaries(&[scratch.run(RUN).json()]), [prp(23)]);
        assert_eq!(summaries(&[scratch.run(&format!("{RUN} --dir killed")).json()]), [prp(11)]);
    }
}

#[test]
fn a_rig_that_cannot_run_the_pools_lines_does_not_empty_it() {
    let scratch = Scratch::new();
    scratch.write("../pool/worktodo.txt", "Cert=1,2,1277,-1,200\nPRP=11\nPRP=23\n");
    scratch.run(&format!("{RUN} --engine fp64")).succeeded();
    assert_eq!(scratch.read("worktodo-0.txt"), "PRP=11\n");
    assert_eq!(scratch.read("../pool/worktodo.txt"), "Cert=1,2,1277,-1,200\nPRP=23\n");
}

#[test]
fn a_line_in_two_workers_files_is_run_once() {
    let scratch = Scratch::new();
    for name in ["worktodo-0.txt", "worktodo-1.txt", "worktodo.txt"] {
        scratch.write(name, "PRP=1277\n");
    }
    assert_eq!(summaries(&[scratch.run("-workers 2").json()]), [prp(1277)]);
    assert_eq!(scratch.read("worktodo-0.txt") + &scratch.read("worktodo-1.txt"), "");
}
