//! `mersennary run`: its options, and the start of the daemon.

use std::collections::HashMap;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::value_parser;

use super::parse;
use super::pm1::FactoringOptions;
use super::report::{Bar, print_line};
use super::status::task_summary;
use super::worker_options::{ProofArgs, WorkerOptions};
use crate::daemon::ipc::{ChildConfig, ChildMessage};
use crate::daemon::{Daemon, Timeouts};
use crate::device::Selection;
use crate::engine::select::{EngineSettings, Selector};

const MAX_WORKERS: i64 = 16;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Exit once no line is left to run, instead of waiting for more
    #[arg(long)]
    exit_when_idle: bool,
    /// Run so many tests at once on each device; worker N takes worktodo-N.txt
    #[arg(long, value_name = "N", default_value = "1", value_parser = value_parser!(u32).range(1..=MAX_WORKERS))]
    workers: u32,
    /// Take the smallest exponent of a work file first
    #[arg(long)]
    smallest: bool,
    /// Give the worker numbers of cards that are missing to new ones, along with their work files
    #[arg(long)]
    replace_missing: bool,
    /// The pause before a failed worker restarts; it doubles while failures repeat
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = parse_pause)]
    restart_pause: Duration,
    /// Serve figures for Prometheus at this port of the loopback address, or at HOST:PORT
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    metrics: Option<SocketAddr>,
    /// Run this command for a prime, a factor, a failed card, an empty queue, a caught error, a
    /// lowered proof or a refusing disk, with the event in JSON as its input
    #[arg(long, value_name = "COMMAND")]
    on_event: Option<String>,
    #[command(flatten)]
    factoring: FactoringOptions,
    #[command(flatten)]
    proof: ProofArgs,
    #[command(flatten)]
    worker: WorkerOptions,
}

pub(super) fn run(args: Args, folder: &Path) -> Result<()> {
    args.factoring.check()?;
    // The work folder is not created here: a missing one means a typo or an unmounted disk.
    let stop = args.worker.begin(folder)?;
    let watchdog = args.worker.engine.device.watchdog;
    let mut settings = args.worker.settings(args.proof);
    settings.options.memory = args.factoring.memory;
    (settings.options.b1, settings.options.b2) = (args.factoring.b1, args.factoring.b2());
    (settings.engine.unattended, settings.engine.workers) = (true, args.workers);
    // Checks the settings without the device selection, since the daemon must call no driver.
    let without_device =
        EngineSettings { selection: Selection::default(), ..settings.engine.clone() };
    Selector::new(without_device).check()?;
    let daemon = Daemon {
        folder,
        config: ChildConfig {
            folder: folder.into(),
            log_level: log::max_level(),
            smallest_first: args.smallest,
            exit_when_idle: args.exit_when_idle,
            settings,
        },
        replace_missing: args.replace_missing,
        timeouts: Timeouts { watchdog, first_pause: args.restart_pause },
        metrics: args.metrics,
        on_event: args.on_event.filter(|command| !command.trim().is_empty()),
        stop,
    };
    let mut bars = HashMap::new();
    Ok(daemon.run(&mut |worker, message| show(&mut bars, worker, message))?)
}

/// Shows a worker's output, and a progress bar while it is running a test.
fn show(bars: &mut HashMap<u32, Bar>, worker: u32, message: &ChildMessage) {
    match message {
        ChildMessage::Output(line) => print_line(line),
        ChildMessage::Running(_, task) if task.total > 0 => {
            let bar = bars.entry(worker).or_insert_with(|| Bar::new(task.work.clone()));
            bar.show(task.iteration, task.total, task_summary(task));
        }
        ChildMessage::Running(..) | ChildMessage::RunEnded | ChildMessage::Exited => {
            drop(bars.remove(&worker))
        }
        _ => {}
    }
}

fn parse_pause(text: &str) -> Result<Duration> {
    let pause = parse::duration(text)?;
    anyhow::ensure!(!pause.is_zero(), "it should be more than 0");
    Ok(pause)
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    match text.strip_prefix(':').unwrap_or(text).parse::<u16>() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => (text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next()))
            .ok_or("it should be a port such as 9188, or an address such as 0.0.0.0:9188"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_is_spelled_out_leaves_the_loopback() {
        let parsed =
            ["9188", ":9188", "0.0.0.0:1", "[::]:1"].map(|text| parse_address(text).unwrap());
        let expected = ["127.0.0.1:9188", "127.0.0.1:9188", "0.0.0.0:1", "[::]:1"];
        assert_eq!(parsed.map(|address| address.to_string()), expected);
        assert!(["", "0.0.0.0", "65536"].iter().all(|text| parse_address(text).is_err()));
    }
}
