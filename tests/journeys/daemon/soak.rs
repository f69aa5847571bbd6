//! Hundreds of tasks on two devices. `docs/testing.md` has the command.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::common::Scratch;
use crate::common::os::{SIGKILL, SIGTERM, children, signal, status_field};
use crate::{ll, prp, summaries};

const TASKS: usize = 500;
const KILLS: usize = 200;
const RUN: &str = "run --device all --proof-power 2 --checkpoint-every 50ms --restart-pause 20ms";
/// Each has kernels of its own to build, so they are few.
const ON_A_DEVICE: [u32; 4] = [5003, 5009, 5011, 5021];
/// Exponents, and a factor for a cofactor test.
const ON_THE_HOST: [(u32, &str); 3] = [(1063, "1485761479"), (3023, "6047"), (4019, "8039")];

/// Gives the right summary for each assignment id. Lines go to the workers' own files, the shared
/// one and a pool.
fn queue_tasks() -> (Scratch, BTreeMap<String, String>) {
    let mut scratch = Scratch::new().with_devices("gpu domain=0 bus=1, gpu domain=0 bus=2");
    // A kill must not tear what other tests use.
    scratch.set("POCL_CACHE_DIR", scratch.path("../pocl"));
    scratch.set("POCL_MAX_PTHREAD_COUNT", "1");
    scratch.write("mersennary.toml", "pool = '../pool'");
    let mut kinds = Vec::new();
    for p in ON_A_DEVICE {
        scratch.run(&format!("compile {p}")).succeeded();
        kinds.extend([(format!("PRP=@,1,2,{p},-1"), prp(p)), (format!("Test=@,{p}"), ll(p))]);
    }
    for (p, factor) in ON_THE_HOST {
        kinds.push((format!("PRP=@,1,2,{p},-1,99,0,3,5,\"{factor}\""), prp(p)));
    }
    kinds.push((
        format!("Pminus1=@,1,2,{},-1,100,3000", ON_A_DEVICE[0]),
        format!("P-1 {} null", ON_A_DEVICE[0]),
    ));
    kinds.push(("B1=9,B2=677;PRP=@,1,2,569,-1,60,2".into(), "P-1 569 null".into()));
    let (mut random, mut expected) = (fastrand::Rng::with_seed(5), BTreeMap::new());
    let mut files = ["worktodo-0.txt", "worktodo-1.txt", "worktodo.txt", "../pool/worktodo.txt"]
        .map(|name| (name, String::new()));
    for task in 0..TASKS {
        let (aid, (line, summary)) =
            (format!("{:032X}", random.u128(..)), random.choice(&kinds).unwrap());
        files[task % 4].1 += &(line.replace('@', &aid) + "\n");
        expected.insert(aid, summary.clone());
    }
    files.iter().for_each(|(name, lines)| scratch.write(name, lines));
    (scratch, expected)
}

impl Scratch {
    fn all_results(&self) -> String {
        ["results-0.txt", "results-1.txt", "results.txt"].map(|name| self.read(name)).concat()
    }

    fn done(&self) -> usize {
        self.all_results().matches('\n').count()
    }

    fn assert_all_right(&self, expected: &BTreeMap<String, String>) {
        self.write("../all", self.all_results());
        let results = self.results("../all");
        let aids = results.iter().map(|result| result["aid"].as_str().unwrap().to_owned());
        assert_eq!((results.len(), &aids.zip(summaries(&results)).collect()), (TASKS, expected));
        assert_eq!(self.status()["queue"]["length"], 0);
        assert_eq!(self.read("../pool/worktodo.txt"), "");
    }
}

#[test]
#[ignore = "takes minutes"]
fn random_kills_lose_and_repeat_nothing() {
    let (scratch, expected) = queue_tasks();
    let (start, mut random) = (Instant::now(), fastrand::Rng::with_seed(6));
    let (mut daemon, mut of_daemons) = (scratch.start(RUN), 0);
    for kill in 0..KILLS {
        // Spread over the tasks, whatever the machine's speed.
        daemon.wait_until(|_| scratch.done() >= kill * TASKS * 9 / 10 / KILLS);
        let task_time = start.elapsed() / (scratch.done() + 1) as u32;
        thread::sleep(task_time.min(Duration::from_secs(1)).mul_f64(2.0 * random.f64()));
        let victim = random.choice(children(daemon.id())).filter(|_| random.bool());
        if !victim.is_some_and(|worker| signal(worker, SIGKILL)) {
            daemon.end_with(SIGKILL);
            (daemon, of_daemons) = (scratch.start(RUN), of_daemons + 1);
        }
    }
    let left = TASKS - scratch.done();
    daemon.end_with(SIGTERM);
    scratch.run(&format!("{RUN} --exit-when-idle")).succeeded();
    scratch.assert_all_right(&expected);
    assert!(left > 0, "some kills met no work");
    println!(
        "{TASKS} right results in {:.0?}; {of_daemons} of {KILLS} kills hit the daemon",
        start.elapsed()
    );
}

#[test]
#[ignore = "takes minutes"]
fn memory_handles_and_threads_stay_flat() {
    let (scratch, expected) = queue_tasks();
    let (start, mut daemon) = (Instant::now(), scratch.start(RUN));
    daemon.wait_until(|daemon| daemon.stderr().matches("taken from").count() > 2);
    let processes = [vec![daemon.id()], children(daemon.id())].concat();
    let use_of = |&process: &u32| {
        let handles = fs::read_dir(format!("/proc/{process}/fd")).unwrap().count() as u64;
        let fact = |name| status_field(process, name).unwrap();
        [fact("VmRSS"), handles, fact("Threads")]
    };
    let mut use_between = |first: usize, last: usize| {
        daemon.wait_until(|_| scratch.done() >= first);
        let mut samples = vec![Vec::new(); processes.len()];
        daemon.wait_until(|_| {
            samples.iter_mut().zip(&processes).for_each(|(own, process)| own.push(use_of(process)));
            scratch.done() >= last
        });
        let uses = Vec::from_iter(samples.into_iter().map(steady_use));
        println!(
            "tasks {first} to {last}: [KiB, handles, threads] of the daemon and workers {uses:?}"
        );
        uses
    };
    let (early, late) = (use_between(100, 150), use_between(TASKS - 50, TASKS));
    for ([memory, handles, threads], late) in early.into_iter().zip(late) {
        assert!(late[0] <= memory + memory / 10 && late[1] <= handles && late[2] <= threads);
    }
    scratch.await_status(&mut daemon, |status| {
        (0..2).all(|n| status["workers"][n]["state"] == "idle")
    });
    daemon.end_with(SIGTERM).succeeded();
    scratch.assert_all_right(&expected);
    println!("{TASKS} right results in {:.0?}", start.elapsed());
}

/// The least memory and threads leave out what the current task holds. A worker is without a task lock
/// too briefly to be caught so, hence the median of its handles.
fn steady_use(mut samples: Vec<[u64; 3]>) -> [u64; 3] {
    samples.sort_by_key(|[_, handles, _]| *handles);
    let least = |index: usize| samples.iter().map(|sample| sample[index]).min().unwrap();
    [least(0), samples[samples.len() / 2][1], least(2)]
}
