//! The `--metrics` page: progress, speed, errors, temperature and power in Prometheus's format.

use std::time::SystemTime;

use super::queue_eta::Forecast;
use super::snapshot::{Row, Running, Snapshot, WorkerStatus, unix_time};

/// A metric's name, its help text, and the function that reads its value from a task or a worker.
type Figure<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const OF_TASKS: [Figure<Running>; 7] = [
    ("task_exponent", "The exponent in hand.", |task| Some(task.exponent.into())),
    ("task_progress_ratio", "The share of the stage that is done.", |task| {
        Some(f64::from(task.iteration) / f64::from(task.total.max(1)))
    }),
    ("iteration_seconds", "The time of one iteration.", |task| Some(task.us_per_iteration? / 1e6)),
    ("task_eta_seconds", "Time left in the stage.", |task| Some(task.eta_seconds? as f64)),
    ("task_errors", "Errors caught and undone in this task.", |task| Some(task.errors.into())),
    ("task_proof_power", "The power of the proof; 0 for none.", |task| {
        Some(task.proof_power?.into())
    }),
    ("roundoff_ratio", "The largest round-off.", |task| Some(task.roundoff.into())),
];

const OF_WORKERS: [Figure<Row>; 11] = [
    ("results_total", "Results since the start.", |row| Some(row.results as f64)),
    ("worker_failures_total", "Crashes, hangs and errors that ended the worker.", |row| {
        Some(row.failures as f64)
    }),
    ("pause_end_time_seconds", "When the worker's pause ends; +Inf for no set time.", |row| {
        Some(row.pause?.until.map_or(f64::INFINITY, |until| until as f64))
    }),
    ("checkpoint_age_seconds", "Time since the task's newest checkpoint.", |row| {
        Some(unix_time(SystemTime::now()).saturating_sub(row.gauges.checkpointed?) as f64)
    }),
    ("host_memory_bytes", "The worker's resident memory.", |row| {
        Some(row.gauges.host_memory_bytes? as f64)
    }),
    ("device_memory_bytes", "Memory in use on the card.", |row| {
        Some(row.gauges.card.memory_bytes? as f64)
    }),
    ("temperature_celsius", "The card's temperature.", |row| row.gauges.card.temperature_celsius),
    ("load_ratio", "The share of the time for which a throttled worker may work.", |row| {
        Some(row.gauges.throttle?.load)
    }),
    ("max_load_ratio", "The limit of --load.", |row| row.gauges.throttle?.limits.max_load),
    ("max_temperature_celsius", "The limit of --max-temperature.", |row| {
        row.gauges.throttle?.limits.max_temperature_celsius
    }),
    ("power_watts", "The card's power draw.", |row| row.gauges.card.power_watts),
];

pub(crate) fn page(Snapshot { started, workers, .. }: &Snapshot, queue: &Forecast) -> String {
    let of_rig = [
        ("start_time_seconds", "When the daemon started.", Some(*started)),
        ("queue_lines", "Lines that wait in the work files.", Some(queue.length as u64)),
        ("queue_eta_seconds", "Time until all the work is done.", queue.eta_seconds),
    ];
    let of_rig =
        of_rig.map(|(name, help, n)| family(name, help, n.map(|n| (String::new(), n as f64))));
    let states = workers.iter().flat_map(|row| {
        WorkerStatus::ALL.map(|state| {
            (labels(row, &[("state", &state.to_string())]), f64::from(row.state == state))
        })
    });
    let tasks = workers.iter().filter_map(|row| {
        let task = row.task.as_ref()?;
        Some((labels(row, &[("work", &task.work), ("stage", &task.stage)]), 1.0))
    });
    let each = |name, help, value: &dyn Fn(&Row) -> Option<f64>| {
        family(name, help, workers.iter().filter_map(|row| Some((labels(row, &[]), value(row)?))))
    };
    let of_task =
        |(name, help, value): Figure<Running>| each(name, help, &|row| value(row.task.as_ref()?));
    of_rig.concat()
        + &family("worker_state", "1 for the state that the worker is in.", states)
        + &family("task_info", "The work in hand.", tasks)
        + &OF_TASKS.map(of_task).concat()
        + &OF_WORKERS.map(|(name, help, value)| each(name, help, &value)).concat()
}

fn family(name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    let name = format!("mersennary_{name}");
    let head = format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
    samples.into_iter().fold(head, |text, (labels, value)| {
        format!("{text}{name}{labels} {}\n", value.to_string().replace("inf", "+Inf"))
    })
}

fn labels(row: &Row, more: &[(&str, &str)]) -> String {
    let worker = row.worker.to_string();
    let [device, pci] = [&row.device, &row.pci].map(|text| text.as_deref().unwrap_or_default());
    let label = |(name, value): &(&str, &str)| {
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        format!("{name}=\"{value}\"")
    };
    let own = [("worker", worker.as_str()), ("device", device), ("pci", pci)];
    format!("{{{}}}", own.iter().chain(more).map(label).collect::<Vec<_>>().join(","))
}
