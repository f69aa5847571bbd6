//! One run of the campaign: where its bit flips, and whether its result is right.

use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;
use std::{iter, path};

use serde_json::Value;

use crate::common::{Finished, Running, Scratch};
use crate::{stand_in, variable};

pub struct Kind {
    pub name: &'static str,
    pub runs: usize,
    command: &'static str,
    /// The log has this before the stage's first launch. The stage lasts to the end of the run.
    start: &'static str,
    /// Part of the right result. The built-in engine gives the rest.
    known: &'static str,
}

const FACTOR: &str = "724126946527";
const CERT_LINE: &str = "Cert=0123456789ABCDEF0123456789ABCDEF,1,2,9697,-1,3000\n";

#[rustfmt::skip]
pub const KINDS: [Kind; 5] = [
    Kind { name: "ll", runs: 1000, command: "ll 9689 --shift 1234", start: "", known: r#""status":"P""# },
    Kind { name: "stage2", runs: 1000, command: "pm1 9697 --b1 300 --b2 12000", start: "stage 2 has", known: FACTOR },
    Kind { name: "prp", runs: 200, command: "prp 9697 --proof-power 5", start: "", known: r#""proof":"# },
    Kind { name: "cert", runs: 200, command: "run --exit-when-idle", start: "", known: "sha3-hash" },
    Kind { name: "stage1", runs: 200, command: "pm1 9697 --b1 8087 --b2 0", start: "stage 1 has", known: FACTOR },
];

/// Every field, and each engine with each carry path equally often, once fused. Seeds take them in turn.
const PLANS: [&str; 8] = [
    "--engine fp64 --define HANDOVER=1",
    "--engine ntt --define FIELD=FP32+2P28 --define HANDOVER=0",
    "--engine fp64 --define HANDOVER=0",
    "--engine ntt --define FIELD=FP32+2P29 --define HANDOVER=1",
    "--engine fp64 --define HANDOVER=1 --define FUSED=1",
    "--engine ntt --define FIELD=FP32+3P29 --define HANDOVER=0",
    "--engine fp64 --define HANDOVER=0",
    "--engine ntt --define FIELD=FP32+3P28 --define HANDOVER=1",
];

/// The fields of a result that no flip may change.
const ANSWER: [&str; 6] = ["status", "res64", "res2048", "sha3-hash", "factors", "b2"];
/// More than any run makes.
const MAX_LAUNCHES: usize = 1 << 20;
/// The number of launches varies a little, so a flip near an end of the stage may miss it.
const MAX_DRAWS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    /// The run logged a fault, and gave the right result.
    Caught,
    /// The run failed, and a second without a flip gave the right result from its checkpoints.
    Restarted,
    /// The run noticed nothing, and gave the right result.
    Harmless,
    Wrong,
}

pub struct Runner {
    kind: &'static Kind,
    right: Value,
    /// For each plan, the launches of the stage in a run without a flip.
    launches: [OnceLock<Range<usize>>; PLANS.len()],
}

impl Runner {
    pub fn new(kind: &'static Kind) -> Self {
        let run = execute(&folder(), &format!("{} --engine builtin", kind.command), None);
        assert!(run.stdout.contains(kind.known), "{run:?}");
        Self { kind, right: run.json(), launches: Default::default() }
    }

    pub fn run(&self, seed: usize) -> Outcome {
        let (name, plan) = (self.kind.name, seed % PLANS.len());
        let arguments = format!("{} {}", self.kind.command, PLANS[plan]);
        let launches = self.launches[plan].get_or_init(|| self.count_launches(&arguments));
        let mut random = fastrand::Rng::with_seed(seed as u64);
        // Drawing from a fixed range keeps a seed's launch the same when the count varies.
        let draws =
            iter::repeat_with(|| [MAX_LAUNCHES, 1 << 30, 1 << 30].map(|n| random.usize(..n)));
        for [launch, buffer, bit] in
            draws.filter(|draw| launches.contains(&draw[0])).take(MAX_DRAWS)
        {
            let folder = folder();
            let run = execute(&folder, &arguments, Some(&format!("{launch} {buffer} {bit}")));
            let in_stage = run.stderr.split_once(self.kind.start).unwrap_or_default().1;
            let Some((_, after_flip)) = in_stage.split_once("flipped bit") else {
                let is_unflipped = !run.stderr.contains("flipped bit");
                assert!(run.status.success() || !is_unflipped, "{name}, seed {seed}: {run:?}");
                continue;
            };
            let again = (!run.status.success()).then(|| execute(&folder, &arguments, None));
            return match self.check(&folder) {
                Ok(()) if again.is_some() => Outcome::Restarted,
                Ok(()) if after_flip.contains("warning: ") => Outcome::Caught,
                Ok(()) => Outcome::Harmless,
                Err(fault) => {
                    let log = run.stderr + &again.map(|again| again.stderr).unwrap_or_default();
                    println!(
                        "WRONG: CAMPAIGN_KINDS={name} CAMPAIGN_SEED={seed} CAMPAIGN_RUNS=1\n\
                         {arguments}\n{log}{fault}\n"
                    );
                    Outcome::Wrong
                }
            };
        }
        panic!("{name}, seed {seed}: no flip fell within the stage");
    }

    fn count_launches(&self, arguments: &str) -> Range<usize> {
        let folder = folder();
        let log = execute(&folder, arguments, Some("count")).stderr;
        let context = format!("{arguments}, without a flip:\n{}", log.replace("launch\n", ""));
        self.check(&folder).unwrap_or_else(|fault| panic!("{context}{fault}"));
        assert_eq!(log.contains("no waits"), arguments.contains("HANDOVER=0"), "{context}");
        assert_eq!(log.contains(", fused)"), arguments.contains("FUSED=1"), "{context}");
        let count = |text: &str| text.matches("launch\n").count();
        let launches = count(log.split_once(self.kind.start).expect(&context).0)..count(&log);
        assert!(!launches.is_empty() && launches.end <= MAX_LAUNCHES, "{launches:?} in {context}");
        launches
    }

    fn check(&self, folder: &Scratch) -> Result<(), String> {
        let is_right = |result: &Value| {
            ANSWER.iter().all(|key| result[key] == self.right[key])
                && result["proof"].is_null() == self.right["proof"].is_null()
        };
        let results = folder.results("results.txt");
        if results.is_empty() || !results.iter().all(is_right) {
            return Err(format!("the results are {:?}", folder.read("results.txt")));
        }
        if let Some(power) = results[0]["proof"]["power"].as_u64() {
            let verify = format!("verify proof/9697-{power}.proof --engine builtin");
            let run = execute(folder, &verify, None);
            if !run.status.success() || run.json()["res64"] != self.right["res64"] {
                return Err(format!("the proof is wrong: {run:?}"));
            }
        }
        Ok(())
    }
}

/// Only `run` looks at the line and its start value.
fn folder() -> Scratch {
    let folder = Scratch::new();
    folder.write("worktodo.txt", CERT_LINE);
    folder.write("M9697.cert", [&[0xA7; 1212][..], &[0]].concat());
    folder
}

/// `flip` is as `stand_in/flip.rs` describes.
fn execute(folder: &Scratch, arguments: &str, flip: Option<&str>) -> Finished {
    let given = |name| variable::<PathBuf>(name).map(|path| path::absolute(path).unwrap());
    let cache = given("CAMPAIGN_CACHE").unwrap_or(env!("CARGO_TARGET_TMPDIR").into());
    let options: String = variable("CAMPAIGN_OPTIONS").unwrap_or_default();
    let mut command =
        Command::new(given("CAMPAIGN_BINARY").unwrap_or(env!("CARGO_BIN_EXE_mersennary").into()));
    command
        .args(arguments.split(' '))
        .args(options.split_whitespace().filter(|_| !arguments.starts_with("verify")))
        .current_dir(folder.path(""))
        .env("XDG_CONFIG_HOME", folder.path(""))
        .env("XDG_CACHE_HOME", &cache)
        .env("POCL_CACHE_DIR", cache.join("pocl"))
        // Otherwise PoCL builds each kernel once more at its first launch.
        .env("POCL_WORK_GROUP_SPECIALIZATION", "0")
        // These transforms are too short to gain from PoCL's threads.
        .envs(["POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"].map(|name| (name, "1")));
    if let Some(flip) = flip {
        let library = given("CAMPAIGN_LIBRARY").unwrap_or_else(|| stand_in::flip().into());
        command.env("OPENCL_DYLIB_PATH", library).env("FLIP", flip);
    }
    Running::start(command, |_| {}).finish()
}
