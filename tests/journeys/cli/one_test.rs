//! `prp` and `ll`.

use std::fs;

use serde_json::json;

use crate::common::{Running, Scratch};
use crate::{ll, prp, summaries};

#[test]
fn composites_get_their_known_residues_and_leave_only_the_result() {
    let scratch = Scratch::new();
    let mut printed = String::new();
    for (command, res64) in [
        ("prp 1277 --proof-power 0", "076d5c08e15214ed"),
        ("ll M1277", "5613a480590e78ba"),
        ("prp 10007 --engine builtin", "81fda3e5f3d030ef"),
        ("ll 10007 --engine builtin", "2cc5456d685892e3"),
    ] {
        let run = scratch.run(command);
        assert_eq!([&run.json()["status"], &run.json()["res64"]], ["C", res64], "{command}");
        printed += &run.stdout;
    }
    assert_eq!(scratch.read("results.txt"), printed);
    assert_eq!(scratch.visible_names(), ["mersennary.log", "results.txt"]);
    assert!(scratch.read("mersennary.log").contains("2^10007 - 1 is composite"));
}

#[test]
fn a_prime_is_announced_and_keeps_its_checkpoints() {
    let scratch = Scratch::new();
    for (test, banner, folder) in
        [("prp", "2^4423 - 1 IS A PROBABLE PRIME!", "4423"), ("ll", "1 IS PRIME!", "ll-4423")]
    {
        let run = scratch.run(&format!("{test} 4423"));
        assert_eq!(run.json()["status"], "P");
        assert!(run.stderr.contains(banner), "{}", run.stderr);
        assert!(scratch.names(folder).iter().any(|name| name.ends_with(test)));
    }
}

#[test]
fn a_prime_has_the_known_residue_and_leaves_only_its_last_checkpoint() {
    let scratch = Scratch::new();
    assert_eq!(scratch.run("prp 1279").json()["res64"], "0000000000000001");
    assert_eq!(scratch.names("1279"), ["1279-000001260.prp", "reported"]);
    assert_eq!(scratch.run("ll 9689 --engine builtin").json()["res64"], "0000000000000000");
}

#[test]
fn a_second_test_of_a_prime_is_no_copy_of_the_first() {
    let scratch = Scratch::new();
    scratch.run("ll 1279 --shift 1").succeeded();
    let last = "1279-000001277.ll";
    let first = fs::read(scratch.path(&format!("ll-1279/{last}"))).unwrap();
    for shift in [2, 3] {
        assert_eq!(scratch.run(&format!("ll 1279 --shift {shift}")).json()["shift-count"], shift);
    }
    assert_eq!(scratch.names("ll-1279"), [last, "prime-1", "prime-2", "reported"]);
    assert_eq!(fs::read(scratch.path(&format!("ll-1279/prime-1/{last}"))).unwrap(), first);
}

#[test]
fn even_a_short_run_logs_its_start_and_its_overall_speed() {
    for (test, rest) in [("prp", 277), ("ll", 275)] {
        let scratch = Scratch::new();
        for (options, first, count) in [("--iters 1000", 0, 1000), ("", 1000, rest)] {
            let log = scratch.run(&format!("{test} 1277 {options}")).succeeded().stderr;
            let (_, after) =
                log.split_once(&format!("starting at iteration {first},")).expect(&log);
            assert!(after.contains(&format!(": {count} iterations in ")), "{log}");
            assert!(after.contains("µs/iteration overall"), "{log}");
        }
    }
}

#[test]
fn the_shift_is_reported_and_changes_nothing() {
    let result = Scratch::new().run("ll 1277 --shift 1000").json();
    assert_eq!(result["shift-count"], 1000);
    assert_eq!(summaries(&[result]), [ll(1277)]);
}

/// The residues are from the self-test table of Mlucas.
#[test]
fn iters_counts_from_the_start_of_the_test_and_gives_no_result() {
    let scratch = Scratch::new();
    for (iteration, res64) in
        [(1000, "3906d50dac9b5de5"), (10_000, "6fafe66d304af7b8"), (100, "2ff1dc59e364dc0f")]
    {
        let run = scratch.run(&format!("prp 44657 --engine builtin --iters {iteration}"));
        assert_eq!(run.json(), json!({"exponent": 44657, "iteration": iteration, "res64": res64}));
    }
    assert!(!scratch.has("results.txt"));
}

#[test]
fn a_damaged_checkpoint_is_set_aside_for_the_one_before_it() {
    for (test, folder, expected) in [("prp", "4441", prp(4441)), ("ll", "ll-4441", ll(4441))] {
        let scratch = Scratch::new();
        scratch.run(&format!("{test} 4441 --iters 2000")).succeeded();
        scratch.run(&format!("{test} 4441 --iters 4000")).succeeded();
        let newest = scratch.path(&format!("{folder}/4441-000004000.{test}"));
        let mut bytes = fs::read(&newest).unwrap();
        bytes[300] ^= 1;
        fs::write(newest, bytes).unwrap();

        let run = scratch.run(&format!("{test} 4441"));
        assert_eq!(summaries(&[run.json()]), [expected]);
        assert!(run.stderr.contains("4441-000004000"), "{}", run.stderr);
        assert!(run.stderr.contains("resuming"), "{}", run.stderr);
    }
}

#[test]
fn bad_input_is_refused_with_its_cause_and_touches_nothing() {
    let scratch = Scratch::new();
    for (command, cause) in [
        ("prp 1275", "not prime"),
        ("ll 1", "not prime"),
        ("prp 99999999999999999999999", "below 2^32"),
        ("prp twelve", "whole number"),
        ("ll 127 --shift 127", "not below the exponent"),
        ("prp 127 --proof-power 13", "--proof-power"),
        ("prp 127 --proof-disk lots", "a size such as"),
        ("prp 47 --factors 2351,2353", "\"2353\" is not a factor of M47"),
        ("prp 47 --factors 2351 --residue-type 1", "only type 5"),
        ("run --workers 0", "--workers"),
        ("prp 127 --checkpoint-every 10", "--checkpoint-every"),
        ("prp 127 --length 7.3M", "whole number of words"),
        ("prp 127 --engine abacus", "auto, fp64"),
        ("prp 127 --device-type fpga", "gpu, cpu or accelerator"),
        ("compile 127 --dump kernels", "too small for a transform"),
        ("run --iters 5", "--iters"),
        ("", "Usage"),
    ] {
        scratch.run(command).failed(2, cause);
    }
    assert_eq!(scratch.names(""), [""; 0]);
}

#[test]
fn a_folder_is_made_for_one_test_but_an_unusable_one_is_refused() {
    let scratch = Scratch::new();
    scratch.run("prp 11 --dir new/folder").succeeded();
    assert_eq!(summaries(&scratch.results("new/folder/results.txt")), [prp(11)]);

    scratch.write("file", "");
    scratch.write("127", "");
    scratch.run("prp 127 --dir file").failed(4, "cannot use file");
    scratch.run("prp 127 --dir file/below").failed(4, "cannot use file/below");
    scratch.run("run --dir missing").failed(4, "cannot use missing");
    scratch.run("prp 127").failed(4, "cannot use ./127");
}

#[test]
fn a_result_that_cannot_be_filed_is_kept_for_the_next_run() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("results.txt")).unwrap();
    let first = scratch.run("prp 1277 --user first");
    assert_eq!(first.status.code(), Some(4), "{}", first.stderr);

    fs::remove_dir(scratch.path("results.txt")).unwrap();
    assert_eq!(scratch.run("prp 1277 --user second").json()["user"], "first");
    assert_eq!(scratch.read("results.txt"), first.stdout);
}

#[test]
fn closed_output_streams_lose_no_result() {
    let scratch = Scratch::new();
    let closed_pipe = || std::io::pipe().unwrap().1;
    let run = Running::start(scratch.command("prp 1277"), |command| {
        command.stdout(closed_pipe()).stderr(closed_pipe());
    });
    run.finish().succeeded();
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(1277)]);
}

#[test]
fn a_test_that_is_running_is_not_run_twice() {
    let scratch = Scratch::new();
    let mut first = scratch.start("prp 859433 --engine builtin");
    first.wait_for_log("built-in");
    scratch.run("prp 859433 --engine builtin").failed(4, "another process");
}
