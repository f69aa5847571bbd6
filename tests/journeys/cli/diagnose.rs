//! `diagnose`: a bug report with no secrets, whatever state the machine is in.

use crate::common::os::HOME;
use crate::common::{Scratch, assert_has};
use crate::{AID, OTHER_AID};

#[test]
fn the_report_has_what_a_bug_needs_and_no_secret() {
    let scratch = Scratch::new().with_devices("nvidia").with("USER", "loginname");
    let home = scratch.path("../..").canonicalize().unwrap();
    let scratch = scratch.with(HOME, dunce::simplified(&home));
    // Names from the command line are known only from the files that the run leaves.
    scratch.write(
        "worktodo.txt",
        format!("PRP={AID},1277\nPRP={OTHER_AID}x,11\nPRP=C0FFEE-BEEF 42,13\n"),
    );
    let mut run = scratch.command("run --exit-when-idle --user Zoë --computer attic --dir");
    assert!(
        run.arg(dunce::canonicalize(scratch.path("")).unwrap()).output().unwrap().status.success()
    );
    let settings =
        "checkpoint-every = '7m'\n[run]\non-event = 'tell -p hunter https://a.example/b'";
    scratch.write("mersennary.toml", settings);
    scratch.write("config.txt", "-user annlee");
    let mentions = format!("{} ZOË attic annlee loginname hunter", AID.to_lowercase());
    let added =
        format!("2026-01-01T00:00:00Z error: first {mentions}\n    second\ncurl: opensesame\n");
    scratch.write("mersennary.log", scratch.read("mersennary.log") + &added);

    let (text, json) = (scratch.run("diagnose").succeeded(), scratch.run("diagnose --json"));
    let host = format!("\"{}\"", scratch.status()["host"].as_str().unwrap());
    let folder = scratch.path("..").canonicalize().unwrap().to_string_lossy().into_owned();
    let others = [OTHER_AID, "C0FFEE", "a.example", "opensesame", &host, &folder];
    for output in [&text.stdout, &json.stdout].map(|output| output.to_lowercase()) {
        for secret in mentions.split(' ').chain(others) {
            assert!(!output.contains(&secret.to_lowercase()), "{secret} is in:\n{output}");
        }
    }
    for part in [
        env!("CARGO_PKG_VERSION"),
        "NVIDIA Stand-in",
        "device 0  M148800013  guessed  ",
        "The daemon is not running. It stopped",
        "line 2 is skipped",
        "error: first <hidden> <user> <computer> <user> <user> <hidden>\n    second\n",
        "no more work in ~",
    ] {
        assert_has(&text.stdout, part);
    }
    let report = json.json();
    let settings = ["checkpoint-every", "on-event", "user"].map(|name| &report["settings"][name]);
    assert_eq!(settings, ["7m", "<hidden>", "<user>"]);
    assert_eq!(report["status"]["host"], "<computer>");
}

#[test]
fn a_driver_that_is_missing_crashes_or_hangs_is_a_finding() {
    let scratches = ["empty", "crashing", "stuck"].map(|it| Scratch::new().with_devices(it));
    let runs = scratches.each_ref().map(|scratch| scratch.start("diagnose --watchdog 2s"));
    let causes = ["no OpenCL platform has a device", "a driver crashed", "a driver hung"];
    for (run, cause) in runs.into_iter().zip(causes) {
        let text = run.finish().succeeded().stdout;
        assert_has(&text, cause);
        assert_has(&text, "== End of the log ==\nnone\n");
    }
}

#[test]
fn broken_settings_and_a_missing_folder_are_findings() {
    let scratch = Scratch::new().with_devices("empty");
    scratch.write("mersennary.toml", "on-event = 'tell hunter\n");
    scratch.write("mersennary.log", "2026-01-01T00:00:00Z hunter\n");
    let run = scratch.run("diagnose").succeeded();
    assert_has(&run.stdout, "mersennary.toml: TOML parse error at line 1");
    assert!(!run.stdout.contains("hunter") && !run.stderr.contains("hunter"), "{run:?}");
    let report = scratch.run("diagnose --json --dir nowhere").json();
    assert_has(report["status"]["error"].as_str().unwrap(), "nowhere");
}
