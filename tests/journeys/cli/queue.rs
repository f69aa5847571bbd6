//! `queue`, and its edits.

use std::fs;

use serde_json::{Value, json};

use crate::common::os::SIGTERM;
use crate::common::{Running, Scratch, assert_has};
use crate::{AID, LONG_LINE, OTHER_AID, ll, prp, summaries};

const RUN: &str = "run --engine builtin --proof-power 0";

/// The values of `fields` for each listed line, joined by spaces.
fn listed(scratch: &Scratch, options: &str, fields: &[&str]) -> Vec<String> {
    let listing = scratch.run(&format!("queue --json {options}")).json();
    let describe = |line: &Value| {
        let values =
            fields.iter().map(|field| line.pointer(&format!("/{field}")).unwrap_or(&Value::Null));
        Vec::from_iter(values.map(|value| value.to_string().replace('"', ""))).join(" ")
    };
    listing["lines"].as_array().unwrap().iter().map(describe).collect()
}

fn say(scratch: &Scratch, command: &str) -> String {
    scratch.run(command).succeeded().stdout
}

/// Runs `command` in a folder from `prepare`, and kills it at its first file operation, then in a
/// new folder at its second, and so on. `check` gets each folder, and the last one is of a whole run.
#[cfg(unix)]
pub(super) fn kill_at_each_operation(
    prepare: impl Fn() -> Scratch,
    command: &str,
    check: impl Fn(&Scratch),
) {
    let is_killed = |operation: &u32| {
        let scratch = prepare();
        let killed = crate::store::on_faulty_disk(&scratch, command, "kill-command");
        Running::start(killed, |it| _ = it.env("DISK_AFTER", operation.to_string())).finish();
        println!("`{command}` was killed at operation {operation}");
        check(&scratch);
        scratch.has("../flag")
    };
    assert!((0..).take_while(is_killed).count() >= 5, "{command}");
}

#[test]
fn every_line_is_listed_with_its_worker_its_progress_or_why_it_is_skipped() {
    let scratch = Scratch::new();
    assert_eq!(say(&scratch, "queue"), "The queue is empty.\n");
    scratch.run("prp 4441 --engine builtin --iters 2000").succeeded();
    scratch.write("worktodo-0.txt", format!("# mine\nPRP={AID},4441\nFactor=1277,70,71\n"));
    scratch.write("worktodo-1.txt", "Test=1000\nTest=4441\nCert=1,2,1277,-1,200\n");
    scratch.write("worktodo.txt", "PRP=4441\n");
    scratch.write("worktodo.add", "PRP=4447");
    scratch.write("../pool/worktodo.txt", "PRP=11\n");
    let fields = ["work", "state", "worker", "line_number", "progress/iteration"];
    let expected = [
        "M4441 PRP waiting 0 2 2000",
        "M4441 LL waiting 1 2 null",
        "M4447 PRP waiting 0 1 null",
        "M11 PRP in_pool null 1 null",
        "M4441 PRP duplicate null 1 null",
        "null skipped 0 3 null",
        "M1000 LL skipped 1 1 null",
        "M1277 CERT skipped 1 3 null",
    ];
    assert_eq!(listed(&scratch, "--pool ../pool", &fields), expected);
    assert!(listed(&scratch, "", &["eta_seconds"])[..3].iter().all(|time| time != "null"));
    assert_eq!(listed(&scratch, "--worker 0", &fields), [0, 2, 5].map(|index| expected[index]));
    assert_eq!(say(&scratch, "queue list --worker 2"), "Worker 2 has no line.\n");
    let text = say(&scratch, "queue").replace('\\', "/");
    for part in [
        "45.03%",
        "worktodo-0.txt line 3 is skipped: the work type \"Factor\" is not supported",
        "worktodo-1.txt line 1 is skipped: the exponent 1000 is not prime",
        "line 3 is skipped: its start value, ./M1277.cert, is missing",
        "worktodo.txt line 1: it repeats a line of worktodo-0.txt",
        "No daemon is running",
    ] {
        assert_has(&text, part);
    }
}

#[test]
fn a_pause_is_named_and_delays_the_finishing_times_also_with_no_daemon() {
    let scratch = Scratch::new();
    scratch.run("prp 4441 --engine builtin --iters 2000").succeeded();
    say(&scratch, "pause");
    for command in ["queue add PRP=4441", "queue first 4441", "queue"] {
        assert_has(&say(&scratch, command), "All workers are paused until `mersennary resume`.");
    }
    assert_eq!(listed(&scratch, "", &["eta_seconds"]), ["null"]);
    say(&scratch, "pause --for 2h");
    assert!(listed(&scratch, "", &["eta_seconds"])[0].parse::<u32>().unwrap() > 7000);
}

#[test]
fn an_exponent_stays_first_for_just_as_long_as_it_has_a_line() {
    let scratch = Scratch::new();
    scratch.write("mersennary.toml", "pool = '../pool'");
    scratch.write("../pool/worktodo.txt", "Test=11\nTest=23\nTest=29\n");
    scratch.write("worktodo-0.txt", "Test=41\nTest=37\n");
    scratch.write("worktodo-1.txt", "PRP=37\n");
    for edit in ["first 23", "first 29", "first 37", "remove 29", "remove 37 --worker 1"] {
        say(&scratch, &format!("queue {edit}"));
    }
    let lists = [".mersennary.first", "../pool/.mersennary.first"];
    assert_eq!(lists.map(|name| scratch.read(name)), ["37\n", "23\n"]);
    say(&scratch, &format!("{RUN} --smallest --exit-when-idle"));
    assert_eq!(lists.map(|name| scratch.has(name)), [false; 2]);
}

#[test]
fn lines_are_added_all_or_none_and_never_twice() {
    let scratch = Scratch::new();
    let old = b"\xef\xbb\xbf# Zo\xeb\r\nTest=11";
    scratch.write("worktodo.txt", old);
    scratch.write("worktodo-3.add", format!("PRP={AID},29\n"));
    for (line, cause) in [
        ("PRP=1000", "PRP=1000: the exponent 1000 is not prime"),
        ("1277", "write PRP=1277 or Test=1277"),
        ("PRP=1,2,11,-1,\"7\"", "\"7\" is not a factor of M11"),
        ("Cert=1,2,1277,-1,200", "M1277.cert, is missing"),
        ("#note", "it is blank or a comment"),
    ] {
        scratch.run(&format!("queue add PRP=23 {line}")).failed(2, cause);
    }
    scratch.run("queue add").failed(2, "give at least one work line");
    scratch.run("queue add PRP=23 --dir missing").failed(4, "cannot use missing");
    assert_eq!(fs::read(scratch.path("worktodo.txt")).unwrap(), old);

    let report = scratch.run("queue add PRP=23 test=0,11 prp=1,2,23,-1 PRP=29 --json").json();
    let outcomes =
        report["lines"].as_array().unwrap().iter().map(|it| json!([it["outcome"], it["file"]]));
    let again = |file| json!(["already_queued", file]);
    let expected = [
        json!(["added", "worktodo.txt"]),
        again("worktodo.txt"),
        again("worktodo.txt"),
        again("worktodo-3.add"),
    ];
    assert_eq!(Vec::from_iter(outcomes), expected);
    assert_eq!(fs::read(scratch.path("worktodo.txt")).unwrap(), [&old[..], b"\nPRP=23\n"].concat());

    // Beside AutoPrimeNet, a shared line would never get its turn.
    say(&scratch, "queue add --worker 0 PRP=37 PRP=41");
    say(&scratch, "queue add PRP=43 --worker 1");
    scratch.write("prime.ini", "[PrimeNet]\nprpll = True\nNumWorkers = 2\n");
    assert_eq!(
        say(&scratch, "queue add PRP=47"),
        "Added to worktodo-1.txt: PRP=47\nNo daemon is running here.\n"
    );
    assert_eq!(scratch.read("worktodo-1.txt"), "PRP=43\nPRP=47\n");
}

#[test]
fn an_exponent_is_removed_from_every_file_once_autoprimenet_lets_go() {
    let scratch = Scratch::new();
    scratch.write("mersennary.toml", "pool = '../pool'");
    scratch.write(
        "worktodo-0.txt",
        format!("# 1277\r\nPRP={AID},1277\r\n Test=11 ; é\rFactor=1277,70,71"),
    );
    scratch.write("worktodo-1.add", "Test=12770\nTest=1277\n");
    scratch.write("../pool/worktodo.txt", "Pfactor=1277\nPRP=23\n");
    scratch.run("queue remove 127").failed(2, "no line in the queue has the exponent 127");
    scratch.run("queue remove 1277 11").failed(2, "give one exponent");
    scratch.run("queue remove 1277 --worker 2").failed(2, "M1277 still has a line in");

    scratch.write("worktodo-0.txt.lck", "");
    let mut removal = scratch.start("queue remove M1277");
    removal.wait_for_log("waiting for ./worktodo-0.txt.lck to go");
    assert_has(&scratch.read("worktodo-0.txt"), AID);
    fs::write(scratch.path("worktodo-0.txt"), scratch.read("worktodo-0.txt") + "\nPRP=29\n")
        .unwrap();
    fs::remove_file(scratch.path("worktodo-0.txt.lck")).unwrap();
    let text = removal.finish().succeeded().stdout;
    assert_has(&text, &format!("Removed from worktodo-0.txt: PRP={AID},1277\n"));
    assert_has(&text, "PrimeNet keeps M1277 reserved");
    assert_eq!(
        ["worktodo-0.txt", "worktodo-1.add", "../pool/worktodo.txt"].map(|name| scratch.read(name)),
        ["# 1277\r\n Test=11 ; é\rPRP=29\n", "Test=12770\n", "PRP=23\n"]
    );

    scratch.write("worktodo-1.txt", "Test=11\nTest=13\n");
    assert_eq!(listed(&scratch, "--worker 1", &["exponent"]), ["13", "11", "12770"]);
    assert_eq!(
        say(&scratch, "queue remove 11 --worker 1"),
        "Removed from worktodo-1.txt: Test=11\n\
         M11 still has a line in worktodo-0.txt, so a test of it goes on.\n"
    );
}

#[test]
fn a_line_that_is_put_first_goes_ahead_of_every_file_and_of_smaller_exponents() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt", "Test=11\nTest=1000\n");
    scratch.write("worktodo.txt", "# mine\r\nTest=23\r\nTest=37\r\n");
    scratch.write("worktodo.add", "Test=29\n");
    scratch.run("queue first 1000").failed(2, "M1000 cannot run: the exponent 1000 is not prime");
    scratch.run("queue first 41").failed(2, "no line in the queue has the exponent 41");
    say(&scratch, "queue first 29");
    assert_has(&say(&scratch, "queue first 37"), "M37 goes first when one starts");
    assert_eq!(scratch.read("worktodo.txt"), "# mine\r\nTest=37\r\nTest=23\r\n");
    assert_eq!(listed(&scratch, "", &["exponent"]), ["37", "29", "11", "23", "1000"]);

    let results = say(&scratch, &format!("{RUN} --smallest --exit-when-idle"));
    let results = Vec::from_iter(results.lines().map(|line| serde_json::from_str(line).unwrap()));
    assert_eq!(summaries(&results), [37, 29, 11, 23].map(ll));
    assert!(!scratch.has(".mersennary.first"));
}

#[test]
fn a_running_test_gives_way_to_first_and_stops_at_remove() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt", format!("PRP={OTHER_AID},{}", &LONG_LINE[4..]));
    scratch.write("worktodo.txt", "PRP=1277\nPRP=1279\n");
    scratch.write("worktodo-1.txt", "PRP=11\n");
    let mut daemon = scratch.start(&format!("{RUN} --log-every 35"));
    daemon.wait_for_log("µs/iteration");
    scratch.await_status(&mut daemon, |status| status["workers"][0]["state"] == "working");
    assert_eq!(
        listed(&scratch, "", &["state", "worker"]),
        ["running 0", "waiting 0", "waiting 0", "skipped 1"]
    );
    scratch.run("queue add PRP=23 --worker 1").failed(2, "the daemon has no worker 1");
    assert_has(&say(&scratch, "queue first 859433"), "is running already");

    assert_has(
        &say(&scratch, "queue first 1279"),
        "starts once its worker has saved the running test",
    );
    let starts = |daemon: &mut Running| daemon.stderr().matches("M859433 PRP: starting at").count();
    daemon.wait_until(|daemon| starts(daemon) == 2);
    assert_eq!(daemon.stderr().matches("M859433 PRP: starting at iteration 0,").count(), 1);
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(1279)]);

    assert_has(&say(&scratch, "queue remove 859433"), "M859433 PRP stops after its next check");
    daemon.wait_for_log("waiting for work");
    assert_eq!(summaries(&scratch.results("results.txt")), [prp(1279), prp(1277)]);
    assert_eq!(scratch.status()["folders"][1]["state"], "leftover");
    daemon.end_with(SIGTERM).succeeded();
}

#[cfg(unix)]
#[test]
fn an_edit_that_is_killed_at_any_operation_loses_no_line() {
    const OLD: [&str; 2] = ["# mine\r\nTest=11\r\nTest=23\r\n", "Test=29\nTest=23\n"];
    let files =
        |scratch: &Scratch| ["worktodo.txt", "worktodo-0.add"].map(|name| scratch.read(name));
    let prepare = || {
        let scratch = Scratch::new();
        scratch.write("worktodo.txt", OLD[0]);
        scratch.write("worktodo-0.add", OLD[1]);
        scratch
    };
    for (command, new) in [
        ("add PRP=37 PRP=41", ["# mine\r\nTest=11\r\nTest=23\r\nPRP=37\nPRP=41\n", OLD[1]]),
        ("remove 23", ["# mine\r\nTest=11\r\n", "Test=29\n"]),
        ("first 23", ["# mine\r\nTest=23\r\nTest=11\r\n", "Test=23\nTest=29\n"]),
    ] {
        let command = format!("queue {command}");
        kill_at_each_operation(prepare, &command, |scratch| {
            for (index, file) in files(scratch).iter().enumerate() {
                assert!([OLD[index], new[index]].contains(&&**file), "{file}");
            }
            scratch.run(&command);
            assert_eq!(files(scratch), new);
            assert!(!scratch.names("").iter().any(|name| name.ends_with(".lck")));
        });
    }
}
