//! `completions` and `manual`.

use std::process::Command;

use crate::common::{Scratch, assert_has};

#[test]
fn completions_and_the_man_page_know_every_command() {
    let scratch = Scratch::new();
    for (command, option) in [
        ("completions bash", "--on-event"),
        ("completions zsh", "--on-event"),
        ("completions fish", "-l on-event"),
        ("manual", r"\-\-on\-event"),
    ] {
        let text = scratch.run(command).succeeded().stdout;
        [option, "status", "selftest", "shift"]
            .into_iter()
            .for_each(|part| assert_has(&text, part));
    }
    scratch.write("script", scratch.run("completions bash").stdout);
    #[cfg(unix)]
    assert!(Command::new("bash").arg("-n").arg(scratch.path("script")).status().unwrap().success());
}
