//! A stop on a device too slow for a last check loses nothing.

use crate::common::Scratch;
use crate::common::os::SIGTERM;

/// The number that follows the first `label` in the log.
fn number_after(log: &str, label: &str) -> u32 {
    let rest = log.split_once(label).expect(log).1;
    rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
}

/// A check of this exponent takes the built-in engine half a minute or more.
#[test]
fn a_test_resumes_at_the_iteration_where_it_was_stopped() {
    for command in ["prp 6972593", "pm1 6972593 --b1 200000 --b2 0"] {
        let (scratch, command) = (Scratch::new(), format!("{command} --engine builtin"));
        let mut first = scratch.start(&format!("{command} --log-every 35"));
        first.wait_for_log("µs/it");
        let log = first.end_with(SIGTERM).succeeded().stderr;
        let saved = number_after(&log, "saving iteration ");
        assert!(saved >= 35, "{log}");

        let mut second = scratch.start(&command);
        second.wait_for_log(", after ");
        assert_eq!(number_after(&second.stderr(), "starting at iteration "), saved);
    }
}
