//! The rig's figures in Prometheus's text format.

use std::time::SystemTime;

use super::queue_eta::Forecast;
use super::snapshot::{Row, Running, Snapshot, WorkerStatus, unix_time};

#[derive(Default)]
struct Page(String);

pub(crate) fn page(Snapshot { started, workers, .. }: &Snapshot, queue: &Forecast) -> String {
    let mut page = Page::default();
    let mut of_rig = |name, help, value: Option<u64>| {
        page.family(name, help, value.map(|value| (String::new(), value as f64)));
    };
    of_rig("start_time_seconds", "When the daemon started.", Some(*started));
    of_rig("queue_lines", "Lines that wait in the work files.", Some(queue.length as u64));
    of_rig("queue_eta_seconds", "Time until all the work is done.", queue.eta_seconds);

    let states = workers.iter().flat_map(|row| {
        let sample = |state: WorkerStatus| {
            (labels(row, &[("state", &state.to_string())]), f64::from(row.state == state))
        };
        WorkerStatus::ALL.map(sample)
    });
    page.family("worker_state", "1 for the state that the worker is in.", states);
    let tasks = workers.iter().filter_map(|row| {
        let task = row.task.as_ref()?;
        Some((labels(row, &[("work", &task.work), ("stage", &task.stage)]), 1.0))
    });
    page.family("task_info", "The work in hand.", tasks);

    let mut of_task = |name, help, value: &dyn Fn(&Running) -> Option<f64>| {
        page.of_workers(name, help, workers, &|row| value(row.task.as_ref()?));
    };
    of_task("task_exponent", "The exponent in hand.", &|task| Some(task.exponent.into()));
    of_task("task_progress_ratio", "The share of the stage that is done.", &|task| {
        Some(f64::from(task.iteration) / f64::from(task.total.max(1)))
    });
    of_task("iteration_seconds", "The time of one iteration.", &|task| {
        Some(task.us_per_iteration? / 1e6)
    });
    of_task("task_eta_seconds", "Time left in the stage.", &|task| Some(task.eta_seconds? as f64));
    of_task("task_errors", "Errors caught and undone in this task.", &|task| {
        Some(task.errors.into())
    });
    of_task("roundoff_ratio", "The largest round-off.", &|task| Some(task.roundoff.into()));

    let mut of_worker = |name, help, value: &dyn Fn(&Row) -> Option<f64>| {
        page.of_workers(name, help, workers, value);
    };
    of_worker("results_total", "Results since the start.", &|row| Some(row.results as f64));
    of_worker(
        "worker_failures_total",
        "Crashes, hangs and errors that ended the worker.",
        &|row| Some(row.failures as f64),
    );
    of_worker("checkpoint_age_seconds", "Time since the task's newest checkpoint.", &|row| {
        Some(unix_time(SystemTime::now()).saturating_sub(row.gauges.checkpointed?) as f64)
    });
    of_worker("host_memory_bytes", "The worker's resident memory.", &|row| {
        Some(row.gauges.host_memory_bytes? as f64)
    });
    of_worker("device_memory_bytes", "Memory in use on the card.", &|row| {
        Some(row.gauges.memory_bytes? as f64)
    });
    of_worker("temperature_celsius", "The card's temperature.", &|row| {
        row.gauges.temperature_celsius
    });
    of_worker("power_watts", "The card's power draw.", &|row| row.gauges.power_watts);
    page.0
}

impl Page {
    fn of_workers(
        &mut self,
        name: &str,
        help: &str,
        rows: &[Row],
        value: &dyn Fn(&Row) -> Option<f64>,
    ) {
        self.family(
            name,
            help,
            rows.iter().filter_map(|row| Some((labels(row, &[]), value(row)?))),
        );
    }

    fn family(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let name = format!("mersennary_{name}");
        self.0 += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        for (labels, value) in samples {
            self.0 += &format!("{name}{labels} {value}\n");
        }
    }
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
