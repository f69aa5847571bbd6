//! `clean`, and the folders that `status` lists.

use std::fs;

use serde_json::Value;

use crate::common::{Scratch, assert_has};

/// Runs a line for 600 iterations, and takes it out of the work file by hand.
fn begin_line(scratch: &Scratch, line: &str, options: &str) {
    scratch.write("worktodo.txt", line);
    scratch.run(&format!("run --engine builtin --more-iters 600 {options}")).succeeded();
    scratch.write("worktodo.txt", "");
}

/// The name and the state of each folder in a list.
fn states(folders: &Value) -> Vec<String> {
    let describe = |it: &Value| format!("{} {}", it["folder"], it["state"]).replace('"', "");
    folders.as_array().unwrap().iter().map(describe).collect()
}

fn bytes_below(scratch: &Scratch, name: &str) -> u64 {
    match scratch.path(name).metadata().unwrap() {
        file if file.is_file() => file.len(),
        _ => {
            scratch.names(name).iter().map(|it| bytes_below(scratch, &format!("{name}/{it}"))).sum()
        }
    }
}

#[test]
fn what_a_removed_line_left_is_shown_with_its_residues_and_goes_only_with_yes() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("../disk")).unwrap();
    begin_line(&scratch, "PRP=1277", "--proof-power 3 --residue-dir ../disk");
    let (residues, own) = (bytes_below(&scratch, "../disk"), bytes_below(&scratch, "1277"));
    assert!(residues > 3 * 164);
    assert_eq!(scratch.status()["folders"][0]["bytes"], residues + own);
    assert_has(&scratch.run("status").stdout, "its line was removed; `clean` removes it");
    scratch.write("1277/notes.txt", "mine");
    scratch.write("2024/photo.jpg", "mine");

    let shown = scratch.run("clean").succeeded().stdout;
    ["To remove", "1277/", "46.98%", "Add --yes"].iter().for_each(|part| assert_has(&shown, part));
    assert_eq!(states(&scratch.run("clean --json").json()["removable"]), ["1277 leftover"]);
    assert_eq!(bytes_below(&scratch, "1277"), own + 4);

    // While the residues' disk is away, the folder that names them must stay.
    fs::rename(scratch.path("../disk"), scratch.path("../away")).unwrap();
    assert_eq!(states(&scratch.run("clean --yes --json").json()["kept"]), ["1277 unknown"]);
    fs::rename(scratch.path("../away"), scratch.path("../disk")).unwrap();

    let report = scratch.run("clean --yes --json").json();
    assert!((3 * 164 + 160..3 * 164 + own).contains(&report["freed_bytes"].as_u64().unwrap()));
    assert_eq!([scratch.names("1277"), scratch.names("2024")], [["notes.txt"], ["photo.jpg"]]);
    assert_eq!(bytes_below(&scratch, "../disk"), 0);
    assert_eq!(scratch.run("clean --yes").stdout, "There is nothing to remove.\n");
}

#[test]
fn a_folder_that_anything_may_want_stays_even_when_named() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("../pool")).unwrap();
    begin_line(&scratch, "PRP=1277", "--pool ../pool");
    let before = scratch.names("1277");
    let is_queued = (2, "1277 is in the queue");
    for (name, contents, (status, cause)) in [
        ("worktodo-7.txt", &b"PRP=1277,\"3\""[..], is_queued),
        ("worktodo-0.txt", b"PRP=typo,1,2,1277,-1", is_queued),
        ("worktodo.add", b"PRP=1277", is_queued),
        ("worktodo.txt.00000000-0.late", b"PRP=1277", is_queued),
        ("../pool/worktodo.txt", b"PRP=1277", is_queued),
        ("../pool/line-0.taken", b"PRP=1277", is_queued),
        ("pending-prp-1277.json", b"{}", (2, "its result awaits delivery")),
        ("1277/1277-proof.json", b"{}", (2, "only its proof and result are left")),
        (
            "worktodo-1.txt",
            b"#\nP\0R\0P\0=\x001\x002\x007\x007\0",
            (4, "line 2 is in another encoding"),
        ),
        ("worktodo-2.txt/a folder", b"", (4, "it is not a regular file")),
    ] {
        scratch.write(name, contents);
        scratch.run("clean --yes");
        scratch.run("clean 1277 --yes").failed(status, cause);
        fs::remove_file(scratch.path(name)).unwrap();
        assert_eq!(scratch.names("1277"), before, "{name}");
    }
    fs::remove_dir(scratch.path("worktodo-2.txt")).unwrap();
    scratch.run("clean --yes --pool ../gone").failed(4, "cannot use ../gone");
    scratch.run("clean 127 --yes").failed(2, "\"127\" names no folder");

    let lock = fs::File::create(scratch.path("1277/lock")).unwrap();
    lock.lock().unwrap();
    assert_has(&scratch.run("clean --yes").succeeded().stderr, "1277/ stays");
    drop(lock);

    fs::remove_file(scratch.path(".mersennary.status")).unwrap();
    scratch.write(".mersennary.pool-0", "line-0");
    scratch.run("clean --yes").failed(2, "name the pool with --pool");
    scratch.run("clean --yes --pool .").succeeded();
    assert!(!scratch.has("1277"));
}

/// Windows opens `WorkToDo.txt` for `worktodo.txt`, and Linux does not.
#[test]
fn a_file_in_other_letter_case_counts_just_where_a_worker_would_open_it() {
    let scratch = Scratch::new();
    begin_line(&scratch, "PRP=1277", "");
    fs::remove_file(scratch.path("worktodo.txt")).unwrap();
    scratch.write("WorkToDo.txt", "PRP=1277\n");
    let is_opened = scratch.has("worktodo.txt");
    scratch.run("clean --yes").succeeded();
    assert_eq!(scratch.has("1277"), is_opened);
    let run = scratch.run("run --engine builtin --exit-when-idle").succeeded();
    assert_eq!(run.stdout.lines().count(), usize::from(is_opened));
}

#[test]
fn a_test_that_no_line_began_goes_only_when_named() {
    let scratch = Scratch::new();
    begin_line(&scratch, "PRP=1283", "");
    for test in ["prp 1277 --iters 600", "ll 1277 --iters 600", "ll 127", "prp 1289 --iters 1288"] {
        scratch.run(&format!("{test} --engine builtin")).succeeded();
    }
    fs::remove_file(scratch.path("ll-1277/.mersennary.one-off")).unwrap();
    scratch.write("worktodo.txt", "# later: PRP=1283\nPRP=1277\n");
    scratch.run("queue remove 1277").succeeded();
    let kept = [
        "ll-127 finished",
        "1277 one_off",
        "ll-1277 unmarked",
        "1283 commented_out",
        "1289 unpublished_proof",
    ];
    assert_eq!(states(&scratch.run("clean --yes --json").json()["kept"]), kept);
    assert_eq!(states(&scratch.status()["folders"]), kept);

    // A removed line claims a folder that nothing has marked, such as PRPLL's.
    scratch.run("queue add Test=1277").succeeded();
    assert_has(&scratch.run("queue remove 1277").stdout, "Its checkpoints stay in ll-1277/");
    assert_eq!(scratch.run("clean --yes --json").json()["removed"][0], "ll-1277");
    scratch.run("clean --yes M1277 ../ll-127/").failed(2, "names no folder");
    let mut clean = scratch.command("clean --yes M1277");
    clean.arg(scratch.path("ll-127/"));
    crate::Running::start(clean, |_| {}).finish().succeeded();
    assert_eq!(["1277", "ll-127", "1283"].map(|name| scratch.has(name)), [false, false, true]);
}

#[cfg(unix)]
#[test]
fn clean_asks_on_a_terminal_and_looks_again_after_the_answer() {
    use std::io::{Read, Write};

    let scratch = Scratch::new();
    begin_line(&scratch, "Test=1277", "");
    for (answer, meanwhile, stays) in
        [("\n", "", true), ("y\n", "Test=1277", true), ("Yes\n", "", false)]
    {
        scratch.write("worktodo.txt", "");
        let (mut screen, terminal) = super::signals::open_terminal();
        let mut clean = crate::Running::start(scratch.command("clean"), |command| {
            command.stdin(terminal.try_clone().unwrap()).stdout(terminal.try_clone().unwrap());
        });
        let mut shown = Vec::new();
        clean.wait_until(|_| {
            let mut chunk = [0; 4096];
            let size = screen.read(&mut chunk).unwrap();
            shown.extend(&chunk[..size]);
            shown.ends_with(b"[y/N] ")
        });
        assert_has(&String::from_utf8_lossy(&shown), "ll-1277/");
        scratch.write("worktodo.txt", meanwhile);
        screen.write_all(answer.as_bytes()).unwrap();
        clean.finish().succeeded();
        assert_eq!(scratch.has("ll-1277"), stays, "{answer}");
    }
}

#[cfg(unix)]
#[test]
fn a_clean_that_is_killed_at_any_operation_is_finished_by_the_next() {
    let model = Scratch::new();
    begin_line(&model, "PRP=1277", "--proof-power 2");
    begin_line(&model, "PRP=1279", "--proof-power 2");
    model.write("worktodo.txt", "PRP=1279\n");
    let prepare = || {
        let (scratch, mut copy) = (Scratch::new(), std::process::Command::new("cp"));
        assert!(
            copy.arg("-a").args([model.path("."), scratch.path("")]).status().unwrap().success()
        );
        scratch
    };
    super::queue::kill_at_each_operation(prepare, "clean --yes", |scratch| {
        scratch.run("clean --yes").succeeded();
        assert_eq!(bytes_below(scratch, "1279"), bytes_below(&model, "1279"));
        assert!(!scratch.has("1277") || bytes_below(scratch, "1277") == 0);
    });
}
