//! What users do, through the real binary. Each module is named for the folder of `src/` that it tests.
//!
//! A journey that is `#[cfg(unix)]` needs a line in `windows/not_run.rs`.
#![cfg_attr(windows, allow(unused, reason = "those journeys' helpers"))]

mod cli;
#[path = "../common/mod.rs"]
mod common;
mod daemon;
mod device;
mod history;
#[path = "../stand_in/mod.rs"]
mod stand_in;
mod status;
mod store;
#[cfg(windows)]
mod windows;
mod work;
mod worker;
mod worktodo;

use malachite_nz::natural::Natural;
use serde_json::Value;

use common::{Running, Scratch};

const AID: &str = "0123456789ABCDEF0123456789ABCDEF";
const OTHER_AID: &str = "FEDCBA9876543210FEDCBA9876543210";
/// Outlasts any test here on the built-in engine.
const LONG_LINE: &str = "PRP=859433\n";

impl Scratch {
    fn status(&self) -> Value {
        self.run("status --json").json()
    }

    /// The first status that meets the condition.
    #[track_caller]
    fn await_status(&self, daemon: &mut Running, condition: impl Fn(&Value) -> bool) -> Value {
        let mut watcher = self.start("status --json --watch");
        let mut found = None;
        daemon.wait_until(|_| {
            let text = watcher.stdout();
            let mut statuses = text.lines().filter_map(|line| serde_json::from_str(line).ok());
            found = statuses.find(&condition);
            found.is_some() || watcher.has_ended()
        });
        found.expect("`status --watch` keeps going")
    }

    /// Has events appended to a file, for [`Self::events`].
    fn record_events(&self) {
        self.write("mersennary.toml", format!("on-event = '{}'", common::os::RECORD_EVENT));
    }

    fn events(&self, name: &str) -> Vec<Value> {
        self.results("../events").into_iter().filter(|event| event["event"] == name).collect()
    }
}

/// The work type, exponent and res64 of each result.
fn summaries(results: &[Value]) -> Vec<String> {
    let summary = |r: &Value| format!("{} {} {}", r["worktype"], r["exponent"], r["res64"]);
    results.iter().map(|result| summary(result).replace('"', "")).collect()
}

/// The summary of a right PRP result: 3^(M - 1) mod M, by the textbook.
fn prp(exponent: u32) -> String {
    use malachite_base::num::arithmetic::traits::ModPow;
    let m = mersenne(exponent);
    let residue = Natural::from(3u32).mod_pow(&m - Natural::from(1u32), &m);
    format!("PRP-3 {exponent} {}", res64(&residue))
}

/// The summary of a right Lucas-Lehmer result.
fn ll(exponent: u32) -> String {
    let m = mersenne(exponent);
    let step = |s: Natural, _| (&s * &s + &m - Natural::from(2u32)) % &m;
    format!("LL {exponent} {}", res64(&(2..exponent).fold(Natural::from(4u32), step)))
}

fn mersenne(exponent: u32) -> Natural {
    (Natural::from(1u32) << exponent) - Natural::from(1u32)
}

fn res64(value: &Natural) -> String {
    format!("{:016x}", value.limbs().next().unwrap_or(0))
}
