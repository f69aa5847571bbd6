//! Asks the drivers for their devices in a child process, so that `diagnose` outlives a driver that
//! crashes or hangs. The child reports each finding at once, and so loses none to a later crash.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cli::bench_table::FRONTS;
use crate::cli::devices;
use crate::daemon::ipc;
use crate::device::Selection;
use crate::engine::check::squarings;
use crate::engine::select::{EngineSettings, Selector};
use crate::{opencl, os};

/// The command-line argument that makes this binary run as the child.
pub(in crate::cli) const CHILD_COMMAND: &str = "diagnose-child";
const MOST_MESSAGES: usize = 40;

#[derive(Default, Serialize)]
pub(super) struct Probe {
    /// As `devices --json` gives them.
    pub(super) devices: Vec<Value>,
    pub(super) plans: Vec<PlanRow>,
    /// Why the devices could not be listed, or how the child crashed or hung.
    pub(super) error: Option<String>,
    /// What the drivers printed, and what the child logged.
    pub(super) messages: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PlanRow {
    pub(super) device: usize,
    pub(super) exponent: u32,
    /// The plan that a test would try first, or why there is none.
    pub(super) plan: String,
    /// Whether a timed search chose the plan.
    pub(super) is_tuned: bool,
}

#[derive(Serialize, Deserialize)]
enum Finding {
    Device(Value),
    Plan(PlanRow),
    Error(String),
    Exited,
}

impl Probe {
    /// Gives up on a child that has reported nothing for `limit`.
    pub(super) fn run(settings: &EngineSettings, limit: Duration) -> Self {
        let mut probe = Self::default();
        if let Err(error) = probe.follow_child(settings, limit) {
            probe.error = Some(format!("cannot start a process to list the devices: {error}"));
        }
        probe
    }

    fn follow_child(&mut self, settings: &EngineSettings, limit: Duration) -> io::Result<()> {
        let (reader, writer) = io::pipe()?;
        let mut command = os::own_program()?;
        command.args([CHILD_COMMAND, &serde_json::to_string(settings)?]).stdin(Stdio::null());
        let mut child = command.stdout(writer.try_clone()?).stderr(writer.try_clone()?).spawn()?;
        os::bind_to_self(&child)?;
        // The pipe's end would not show the exit, since a driver may fork a process that keeps it.
        let wait_for_exit = os::exit_waiter(&child)?;
        thread::spawn(move || {
            wait_for_exit();
            ipc::report(&writer, &Finding::Exited);
        });
        let (sender, lines) = crossbeam_channel::bounded(0);
        let mut pieces = BufReader::new(reader).split(b'\n').map_while(io::Result::ok);
        thread::spawn(move || pieces.try_for_each(|line| sender.send(line)));

        // A driver's messages do not put the deadline off, since a stuck driver may keep printing.
        let mut deadline = crossbeam_channel::after(limit);
        while let Some(line) = crossbeam_channel::select_biased! {
            recv(deadline) -> _ => None,
            recv(lines) -> line => line.ok(),
        } {
            match serde_json::from_slice(&line) {
                Ok(Finding::Device(device)) => self.devices.push(device),
                Ok(Finding::Plan(plan)) => self.plans.push(plan),
                Ok(Finding::Error(cause)) => self.error = Some(cause),
                Ok(Finding::Exited) => {
                    let status = child.wait()?;
                    if !status.success() {
                        self.error = Some(format!("a driver crashed: {status}"));
                    }
                    return Ok(());
                }
                Err(_) => {
                    let text = String::from_utf8_lossy(&line).trim_end().to_owned();
                    let is_kept = !text.is_empty() && self.messages.len() < MOST_MESSAGES;
                    self.messages.extend(is_kept.then_some(text));
                    continue;
                }
            }
            deadline = crossbeam_channel::after(limit);
        }
        // The child is not waited for, since one that is stuck in its driver may never end.
        let _ = child.kill();
        let limit = humantime::format_duration(limit);
        self.error = Some(format!("a driver hung: it has not answered for {limit}"));
        Ok(())
    }
}

/// The child's side. `settings` is the JSON that [`Probe::run`] passes. Builds no kernel and opens
/// no device, so it does not disturb a running test.
pub(in crate::cli) fn run_child(settings: Option<&OsStr>) -> Result<()> {
    let settings = settings.and_then(|json| serde_json::from_str(json.to_str()?).ok());
    let settings: EngineSettings =
        settings.context("only `mersennary diagnose` can start this command")?;
    os::become_child()?;
    let tell = |finding| ipc::report(io::stdout(), &finding);
    let infos = opencl::list().unwrap_or_else(|error| {
        tell(Finding::Error(error.to_string()));
        Vec::new()
    });
    infos.iter().for_each(|info| tell(Finding::Device(devices::as_json(info))));
    for device in infos.iter().map(|info| info.index) {
        let selection = Selection { device: Some(device.to_string()), ..Selection::default() };
        let engines = Selector::new(EngineSettings { selection, ..settings.clone() });
        for exponent in FRONTS {
            let planned = engines.planner(exponent, squarings::NEEDS).and_then(|p| p.first_plan());
            let (plan, is_tuned) = match planned {
                Ok((plan, is_tuned)) => (format!("{plan:#}"), is_tuned),
                Err(error) => (format!("none: {error}"), false),
            };
            tell(Finding::Plan(PlanRow { device, exponent, plan, is_tuned }));
        }
    }
    // Skips the exit handlers, since a driver may hang in its handler.
    os::exit_now(0)
}
