//! `mersennary.toml`.

use crate::common::Scratch;

const USER_FILE: &str = "../config/mersennary/mersennary.toml";

#[test]
fn flags_override_the_work_folder_which_overrides_the_user() {
    let scratch = Scratch::new();
    scratch.write(USER_FILE, "user = 'a'\ncomputer = 'a'\nshift = 1\nexit-when-idle = true\n");
    scratch.write("mersennary.toml", "user = 'b'\ncomputer = 'b'\ndefine = ['A=1', 'B']\n");
    let result = scratch.run("ll 11 --computer c").json();
    assert_eq!([&result["user"], &result["computer"]], ["b", "c"]);
    assert_eq!(result["shift-count"], 1);
    scratch.run("run").succeeded();
}

#[test]
fn a_table_serves_only_its_subcommand() {
    let scratch = Scratch::new();
    scratch.write("mersennary.toml", "iters = 3\n[prp]\niters = 2\n");
    assert_eq!(scratch.run("prp 127").json()["iteration"], 2);
    assert_eq!(scratch.run("ll 127").json()["iteration"], 3);
}

#[test]
fn a_file_may_name_the_work_folder_whose_own_file_is_then_read() {
    let scratch = Scratch::new();
    scratch.write(USER_FILE, "dir = '~/gimps'\n");
    scratch.write("../home/gimps/mersennary.toml", "dir = 'rig'\n");
    scratch.write("../home/gimps/rig/mersennary.toml", "user = 'rig'\n");
    scratch.run("prp 11").succeeded();
    assert_eq!(scratch.results("../home/gimps/rig/results.txt")[0]["user"], "rig");
    assert_eq!(scratch.run("prp 11 --dir .").json().get("user"), None);
}

#[test]
fn a_file_reads_alike_however_it_is_saved() {
    let text = "\u{feff}# café\r\nUser\u{a0}= '-Zoë \"Z\"'\r\n\r\ncheckpoint_every = \"1h\"";
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    for bytes in [Vec::from(text), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
        let scratch = Scratch::new();
        scratch.write("mersennary.toml", bytes);
        assert_eq!(scratch.run("prp 11").json()["user"], "-Zoë \"Z\"");
    }
}

#[test]
fn windows_1252_is_harmless_in_a_comment_and_refused_in_a_value() {
    let scratch = Scratch::new();
    scratch.write("mersennary.toml", b"user = 'Z' # caf\xe9");
    assert_eq!(scratch.run("prp 11").json()["user"], "Z");
    for (bytes, place) in
        [(&b"\nuser = 'Zo\xeb'"[..], "line 2"), (b"user = '#\xeb'", "key \"user\"")]
    {
        scratch.write("mersennary.toml", bytes);
        scratch.run("prp 11").failed(2, &format!("mersennary.toml: {place}: it is not UTF-8"));
    }
}

#[test]
fn a_mistake_is_named_with_its_file() {
    let scratch = Scratch::new();
    for (text, cause) in [
        ("usr = 'a'", "unknown key \"usr\""),
        ("[gpu]\ndevice = 0", "unknown table [gpu]"),
        ("[run]\nshift = 1", "unknown key \"shift\": `run` has no such option"),
        ("engine = 'abacus'", "key \"engine\": invalid value 'abacus'"),
        ("no-asm = 'yes'", "key \"no-asm\": the value should be true or false"),
        ("user = ['a']", "key \"user\": the value should be a whole number or text"),
        ("\nuser = Alice", "TOML parse error at line 2"),
        (&"#".repeat(2 << 20), "it is larger than the limit of 1 MiB"),
    ] {
        scratch.write("mersennary.toml", text);
        scratch.run("prp 11").failed(2, &format!("mersennary.toml: {cause}"));
    }
    scratch.run("prp --help").succeeded();
}

#[test]
fn no_time_is_taken_for_months_or_years() {
    let scratch = Scratch::new();
    for option in ["checkpoint-every", "watchdog", "restart-pause"] {
        for time in ["1M", "1h30M", "2months", "1y"] {
            let run = scratch.run(&format!("run --exit-when-idle --{option} {time}"));
            run.failed(2, "such as 90s, 10m or 1h");
        }
    }
    scratch.run("prp 11 --checkpoint-every 1h30min5ms").succeeded();
    scratch.write("mersennary.toml", "checkpoint-every = '10M'");
    scratch.run("prp 11").failed(2, "such as 90s, 10m or 1h");
}

#[cfg(unix)]
#[test]
fn a_file_that_cannot_be_reached_is_not_taken_for_a_missing_one() {
    for name in ["mersennary.toml", "config.txt"] {
        let scratch = Scratch::new();
        std::os::unix::fs::symlink(name, scratch.path(name)).unwrap();
        scratch.run("prp 11").failed(4, name);
    }
}

#[test]
fn the_first_form_of_the_file_reaches_the_workers() {
    let scratch = Scratch::new();
    scratch.write("mersennary.toml", include_str!("../../fixtures/config-1/mersennary.toml"));
    scratch.write("worktodo.txt", "PRP=11\n");
    let result = scratch.run("run").json();
    assert_eq!([&result["user"], &result["computer"]], ["ANONYMOUS", "rig-1"]);
}

#[cfg(unix)]
#[test]
fn folders_whose_names_are_not_unicode_reach_the_workers() {
    use std::os::unix::ffi::OsStrExt;
    let scratch = Scratch::new();
    let named = |name| scratch.path("").join(std::ffi::OsStr::from_bytes(name));
    let (folder, pool) = (named(b"caf\xe9"), named(b"Zo\xeb"));
    [&folder, &pool].iter().for_each(|path| std::fs::create_dir(path).unwrap());
    std::fs::write(pool.join("worktodo.txt"), "PRP=11\n").unwrap();
    let mut command = scratch.command("run --exit-when-idle --engine builtin");
    command.arg("--dir").arg(folder).arg("--pool").arg(&pool).arg("--kernel-dir").arg(&pool);
    assert_eq!(crate::common::Running::start(command, |_| {}).finish().json()["exponent"], 11);
}
