//! Whole commands on a device, and on machines that lack a fit one.

use std::time::Duration;
use std::{fs, thread};

use crate::common::{Scratch, shared_file};
use crate::{PRIME, assert_logged};

#[test]
fn prp_and_ll_find_a_known_prime() {
    let scratch = Scratch::prebuilt();
    for command in ["prp", "ll"] {
        let result = scratch.run(&format!("{command} {PRIME}")).json();
        assert_eq!((&result["status"], &result["fft-length"]), (&"P".into(), &512.into()));
        assert_eq!(result["error-code"], "00000000");
    }
}

#[test]
fn random_kills_end_in_one_right_result_for_each_line() {
    let scratch = Scratch::prebuilt();
    scratch.run(&format!("compile {PRIME}")).succeeded();
    // A kill must not tear what other tests use.
    let own_cache = scratch.path("../pocl");
    let scratch = scratch.with("POCL_CACHE_DIR", own_cache);
    scratch.write("worktodo.txt", format!("PRP=1,2,{PRIME},-1\nTest={PRIME}\n"));

    let mut random = fastrand::Rng::with_seed(2);
    for kills in 0.. {
        let mut worker = scratch.start("run --exit-when-idle --checkpoint-every 10ms");
        worker.wait_until(|worker| worker.stderr().contains("FP64") || worker.has_ended());
        // The times grow, so that a slow machine gets to the end too.
        thread::sleep(Duration::from_millis(random.u64(..20 + 5 * kills)));
        let run = worker.end_with(libc::SIGKILL);
        if run.status.code().is_some() {
            assert!(kills > 0);
            run.succeeded();
            break;
        }
    }
    let results = scratch.results("results.txt");
    let summaries: Vec<_> = results
        .iter()
        .map(|r| format!("{} {} {}", r["worktype"], r["status"], r["fft-length"]))
        .collect();
    assert_eq!(summaries, [r#""PRP-3" "P" 512"#, r#""LL" "P" 512"#]);
    assert_eq!(scratch.read("worktodo.txt"), "");
}

#[test]
fn a_profile_counts_and_times_each_kernel() {
    let timing =
        Scratch::prebuilt().run(&format!("bench {PRIME} --json --profile --iters 50")).json();
    assert_eq!((&timing["iterations"], &timing["length"]), (&50.into(), &512.into()));
    assert!(timing["us_per_iteration"].as_f64().unwrap() > 0.0, "{timing}");
    assert!((1e-4..0.4).contains(&timing["roundoff"].as_f64().unwrap()), "{timing}");
    let kernels = timing["kernels"].as_array().unwrap();
    let squaring = kernels.iter().find(|kernel| kernel["name"] == "square_columns").unwrap();
    assert_eq!(squaring["calls"], 50);
    assert!(squaring["us_per_call"].as_f64().unwrap() > 0.0, "{timing}");
}

/// At this length, a group of a larger device has more threads or more local memory.
#[test]
#[ignore = "a long transform"]
fn slow_a_device_with_32_kib_and_groups_of_256_runs_a_long_transform() {
    let run = Scratch::new()
        .with_devices("gpu small")
        .run("selftest 13466917 --length 2M --load-time 1ms")
        .succeeded();
    assert_logged(&run, "M13466917 passed");
}

#[test]
fn work_beyond_the_free_memory_of_an_amd_card_is_refused() {
    let scratch = Scratch::new().with_devices("amd memory=16384 free=100");
    scratch.run("prp 136279841").failed(3, "free memory");
}

/// An integrated GPU that reports 16 GiB, on a host that has less to spare.
fn integrated(available_mib: u32) -> Scratch {
    let scratch = Scratch::new().with_devices("amd integrated memory=16384");
    let meminfo = format!("MemTotal: 33554432 kB\nMemAvailable: {} kB\n", available_mib << 10);
    scratch.write("meminfo", meminfo);
    let procfs = scratch.path("");
    scratch.with("PROCFS_PATH", procfs)
}

#[test]
fn work_beyond_the_hosts_free_memory_is_refused_on_an_integrated_gpu() {
    integrated(100).run("prp 136279841").failed(3, "its free memory is 100 MiB");
}

#[test]
#[ignore = "takes long to build"]
fn slow_the_table_of_stage_2_leaves_half_of_the_hosts_free_memory() {
    assert_table_fits_in_2_mib(&integrated(4));
}

/// 2 MiB stay free.
#[test]
#[ignore = "takes long to build"]
fn slow_the_table_of_stage_2_leaves_room_for_the_context() {
    let scratch = Scratch::prebuilt().with_devices("amd memory=16384 free=5 context=3");
    assert_table_fits_in_2_mib(&scratch);
}

/// The engine counts 1 MiB for its tables, and an entry takes 4 KiB.
fn assert_table_fits_in_2_mib(scratch: &Scratch) {
    let options = "--b1 100 --b2 10M --engine fp64 --no-asm --define HANDOVER=0";
    let mut run = scratch.start(&format!("pm1 {PRIME} {options}"));
    run.wait_for_log(", which took");
    let log = run.stderr();
    let entries = log.split_once(", which took").unwrap().0.rsplit(' ').next().unwrap();
    assert!((100..256).contains(&entries.parse::<u32>().unwrap()), "{log}");
    assert!(!log.contains("warning"), "{log}");
}

#[test]
fn without_opencl_only_small_exponents_run() {
    let scratch = Scratch::new();
    let no_drivers = scratch.path("");
    let scratch = scratch.with("OCL_ICD_VENDORS", no_drivers);
    let run = scratch.run(&format!("prp {PRIME}"));
    assert_logged(&run, "runs on the built-in engine");
    assert_eq!(run.json()["status"], "P");
    scratch.run("prp 136279841").failed(3, "OpenCL");
    scratch.run(&format!("selftest {PRIME}")).failed(3, "OpenCL");
}

#[test]
fn run_gives_large_work_to_a_cpu_only_if_it_is_named() {
    // Too little memory ends the named run as soon as it has been let through.
    let scratch = Scratch::new().with_devices("cpu memory=16");
    let line = "PRP=1,2,136279841,-1\n";
    scratch.write("worktodo.txt", line);
    scratch.run("run --exit-when-idle").failed(3, "no GPU was found");
    assert_logged(&scratch.run("run --exit-when-idle --device 0"), "total memory");
    assert_eq!(scratch.read("worktodo.txt"), line);
}

#[test]
fn a_line_that_the_card_can_never_hold_is_skipped_and_stays() {
    let scratch = Scratch::new().with_devices("gpu memory=1024");
    let line = "PRP=1,2,1362798433,-1\n";
    scratch.write("worktodo.txt", format!("{line}PRP=1277\n"));
    let run = scratch.run("run --exit-when-idle");
    assert_logged(&run, "line 1 is skipped and stays: not enough device memory");
    assert_eq!(run.json()["exponent"], 1277);
    assert_eq!(scratch.read("worktodo.txt"), line);
    scratch.run("prp 1362798433").failed(3, "its total memory is 1024 MiB");
}

/// The rows of each table's smallest exponent.
#[test]
#[ignore = "reads MERSENNARY_SAMPLES"]
fn samples_published_interim_residues_match() {
    for command in ["prp", "ll"] {
        let table = fs::read_to_string(shared_file(&format!("vectors/{command}_interim.tsv")));
        let table = table.unwrap();
        let mut rows: Vec<(u32, u32, String)> = table.lines().filter_map(interim_row).collect();
        rows.sort();
        let (scratch, smallest) = (Scratch::prebuilt(), rows[0].0);
        for (exponent, iterations, res64) in rows.iter().take_while(|row| row.0 == smallest) {
            let run =
                scratch.run(&format!("{command} {exponent} --iters {iterations} --engine fp64"));
            assert_eq!(run.json()["res64"], **res64, "{command} {exponent} at {iterations}");
        }
    }
}

/// `None` for comments and the heading.
fn interim_row(line: &str) -> Option<(u32, u32, String)> {
    let mut fields = line.split('\t');
    Some((
        fields.next()?.parse().ok()?,
        fields.next()?.parse().ok()?,
        fields.next()?.to_lowercase(),
    ))
}
