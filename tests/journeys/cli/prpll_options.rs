//! PRPLL's options and `config.txt`.

use serde_json::json;

use crate::common::Scratch;
use crate::{ll, prp, summaries};

#[test]
fn one_off_work_runs_and_kernel_options_get_one_notice() {
    let scratch = Scratch::new();
    scratch.write("rig/worktodo-0.txt", "PRP=11\n");
    scratch.write("rig/config.txt", "-use NO_ASM,PAD=256 -cache\n! 512:15:512 PAD=0\n-workers 2\n");
    let run = scratch.run("-dir rig -fft 6.5M -user Zoë -prp 1277 -maxAlloc 4G -proof 3");
    assert_eq!((summaries(&[run.json()]), &run.json()["user"]), (vec![prp(1277)], &json!("Zoë")));
    let notices: Vec<_> = run.stderr.lines().filter(|line| line.contains("ignored")).collect();
    assert!(
        matches!(notices[..], [only] if only.ends_with("! lines, -cache, -fft, -maxAlloc, -use")),
        "{notices:?}"
    );
    assert_eq!(summaries(&[scratch.run("-LL 1277 -dir rig -noclean").json()]), [ll(1277)]);
    assert!(scratch.names("rig/ll-1277").iter().any(|name| name.ends_with(".ll")));
    assert_eq!(scratch.read("rig/worktodo-0.txt"), "PRP=11\n");
}

#[test]
fn without_a_subcommand_the_work_files_are_run_to_their_end() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt", "PRP=29\nPRP=11\n");
    scratch.write("worktodo-1.txt", "Test=23\n");
    scratch.write("worktodo-2.txt", "Test=37\n");
    scratch.write("config.txt", "-workers 2 -smallest\n");
    let log = scratch.run("").succeeded().stderr;
    assert_eq!(summaries(&scratch.results("results-0.txt")), [prp(11), prp(29)]);
    assert_eq!(summaries(&scratch.results("results-1.txt")), [ll(23)]);
    assert!(log.contains("worktodo-2.txt has work, which only --workers 3 would take"), "{log}");

    scratch.write("config.txt", "-ll 11\n");
    assert_eq!(summaries(&[scratch.run("-user a").json()]), [ll(11)]);
    assert_eq!(summaries(&[scratch.run("-prp 11").json()]), [prp(11)]);
    assert_eq!(summaries(&[scratch.run("run --exit-when-idle -workers 3").json()]), [ll(37)]);
}

/// The residue is from the self-test table of Mlucas.
#[test]
fn iters_counts_from_the_checkpoint_and_leaves_the_line() {
    let scratch = Scratch::new();
    scratch.write("worktodo-0.txt", "PRP=44657\nPRP=11\n");
    assert_eq!(scratch.run("-iters 400 --engine builtin").json()["iteration"], 400);
    let run = scratch.run("-prp 44657 -iters 600 -log 200 --engine builtin");
    assert_eq!(
        run.json(),
        json!({"exponent": 44657, "iteration": 1000, "res64": "3906d50dac9b5de5"})
    );
    assert!(run.stderr.contains("/1000, "), "{}", run.stderr);
    assert_eq!(scratch.read("worktodo-0.txt"), "PRP=44657\nPRP=11\n");
}

#[test]
fn later_sources_win() {
    let scratch = Scratch::new();
    let user = |options: &str| scratch.run(&format!("-prp 11 {options}")).json()["user"].take();
    scratch.write("../config/mersennary/mersennary.toml", "user = 'home'");
    scratch.write("../pool/config.txt", "-user pool");
    assert_eq!(user(""), "home");
    scratch.write("config.txt", "-pool ../pool");
    assert_eq!(user(""), "pool");
    scratch.write("config.txt", "-user first -pool ../pool\n-user local");
    assert_eq!(user(""), "local");
    scratch.write("mersennary.toml", "user = 'toml'");
    assert_eq!(user(""), "toml");
    assert_eq!(user("-user typed"), "typed");
}

#[test]
fn config_txt_reads_alike_however_it_is_saved() {
    let text = "\u{feff}# café\r\n\r\n  -USER\u{a0} \"Zoë Z\" # me\n\t-ll  11";
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    for bytes in [Vec::from(text), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let scratch = Scratch::new();
        scratch.write("config.txt", bytes);
        let result = scratch.run("").json();
        assert_eq!([&result["user"], &result["worktype"]], ["Zoë Z", "LL"]);
    }
}

#[test]
fn windows_1252_is_harmless_in_a_comment_and_refused_in_a_value() {
    let scratch = Scratch::new();
    scratch.write("config.txt", b"-user Z # caf\xe9");
    assert_eq!(scratch.run("-prp 11").json()["user"], "Z");
    for (bytes, place) in [(&b"\n-user Zo\xeb"[..], "line 2"), (b"-user Z#\xeb", "line 1: -user")] {
        scratch.write("config.txt", bytes);
        scratch.run("-prp 11").failed(2, &format!("config.txt: {place}: it is not UTF-8"));
    }
}

#[test]
fn a_mistake_is_named_with_its_place() {
    let scratch = Scratch::new();
    scratch.run("-prp 11 -frob").failed(2, "\"-frob\" is not one of PRPLL's options");
    scratch.run("-prp").failed(2, "-prp needs a value");
    scratch.run("-prp 15").failed(2, "not prime");
    scratch.run("run -prp 11").failed(2, "in place of a subcommand");
    scratch.run("-d0 -prp 11").failed(2, "cannot follow -d0");
    scratch.run("-tune").failed(2, "`mersennary tune P`");
    scratch.run("-d 99 -prp 11").failed(3, "99");
    scratch.run("-pool missing").failed(4, "cannot use missing");
    for (text, cause) in [
        ("\n-usr a", "line 2: \"-usr\" is not one of PRPLL's options"),
        ("-user Ann Lee", "line 1: \"Lee\" is not one"),
        ("#\n\n-proof 13", "line 3: -proof: invalid value '13'"),
        ("--no-asm", "line 1: \"--no-asm\" belongs in mersennary.toml"),
        (&"#".repeat(2 << 20), "it is larger than the limit of 1 MiB"),
    ] {
        scratch.write("config.txt", text);
        scratch.run("-prp 11").failed(2, &format!("config.txt: {cause}"));
    }
    assert!(scratch.run("-version").succeeded().stdout.starts_with("mersennary "));
    assert!(scratch.run("-h").succeeded().stdout.contains("Usage"));
}
