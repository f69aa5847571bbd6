//! `--on-event`.

use crate::common::os::{RECORD_EVENT, SIGTERM};
use crate::common::{Running, Scratch, assert_has};

#[test]
fn a_program_gets_each_event_as_json_and_no_text_reaches_a_shell() {
    let (scratch, user) = (Scratch::new(), "$(touch pwned)'; touch pwned; \"`touch pwned`");
    let lines = format!("{RECORD_EVENT}\necho noise\nexit 1");
    let hook = scratch.script("my hook", &lines, &lines);
    scratch.write("worktodo.txt", "PRP=11\nTest=127\n");
    let run = Running::start(scratch.command("run --exit-when-idle --engine builtin"), |command| {
        command.args(["--on-event", &hook, "--user", user]);
    });
    let run = run.finish().succeeded();
    assert_eq!(run.stdout, scratch.read("results.txt"));
    assert_has(&run.stderr, "the --on-event command failed (exit ");
    assert_has(&run.stderr, ": 1) on {");

    let [prime, empty] = scratch.results("../events").try_into().unwrap();
    assert_eq!([&prime["event"], &empty["event"]], ["prime", "queue_empty"]);
    assert_eq!(prime["result"], scratch.results("results.txt")[1]);
    assert_eq!(prime["result"]["user"], user);
    assert!(!scratch.has("pwned"));
}

#[test]
fn events_that_wait_at_a_stop_are_logged() {
    let scratch = Scratch::new();
    let (sh, cmd) = ("until [ -e go ]; do sleep 0.05; done", ":wait\nif not exist go goto wait");
    scratch.write("mersennary.toml", format!("on-event = '{}'", scratch.script("wait", sh, cmd)));
    scratch.write("worktodo.txt", "Test=127\nTest=521\n");
    let mut daemon = scratch.start("run --engine builtin");
    daemon.wait_for_log("waiting for work");
    daemon.signal(SIGTERM);
    let is_told = |line: &str| line.contains("--on-event") && line.contains(r#""exponent":521"#);
    daemon.wait_until(|daemon| daemon.stderr().lines().any(is_told));
    scratch.write("go", "");
    daemon.finish().succeeded();
}
