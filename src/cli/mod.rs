//! The command line: subcommands, help, `--dir` and `--verbose`, and a file for each subcommand.

mod bench;
mod bench_table;
mod burn_in;
mod child;
mod clean;
mod compile;
mod config;
mod devices;
mod diagnose;
mod exit;
mod history;
mod logging;
mod manual;
mod one_test;
mod options;
mod parse;
mod pause;
mod pm1;
mod prpll;
mod queue;
mod race;
mod report;
mod run;
mod selftest;
mod signals;
mod status;
mod table;
mod tune;
mod verify;
mod watchdog;
mod worker_options;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Arg, ArgAction, ArgMatches, CommandFactory, FromArgMatches, Parser, value_parser};

use self::exit::Status;
use self::options::DeviceOptions;
use crate::daemon::ipc;

/// Tests Mersenne numbers for GIMPS on an OpenCL device.
///
/// Results go to standard output as JSON, and logs to standard error. Options follow the
/// subcommand, and each can also stand in mersennary.toml. The options of PRPLL and GpuOwl work too,
/// as in `mersennary -d 1 -prp 136279841`, and so does their config.txt.
#[derive(Parser)]
#[command(version = env!("MERSENNARY_VERSION"))]
enum Command {
    /// Work through the work files, then wait for more
    Run(run::Args),
    /// Show what each worker of a folder's daemon is doing, and the queue
    Status(status::Args),
    /// Save the work of a folder's daemon and free its cards, until `resume` or for a time
    Pause(pause::PauseArgs),
    /// End a pause
    Resume(pause::Target),
    /// List the work lines with their finishing times, or add, remove or reorder lines
    Queue(queue::Args),
    /// Show the checkpoints and proof residues that removed lines have left, and remove them
    Clean(clean::Args),
    /// List the finished work, and each card's totals
    History(history::Args),
    /// Run one probable-prime test of 2^P - 1
    Prp(one_test::PrpArgs),
    /// Run one Lucas-Lehmer test of 2^P - 1
    Ll(one_test::LlArgs),
    /// Look for a factor of 2^P - 1 by the P-1 method
    Pm1(pm1::Args),
    /// Check a PRP proof
    Verify(verify::Args),
    /// List the OpenCL devices
    Devices {
        /// Print an array of JSON objects
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        device: DeviceOptions,
    },
    /// Measure the time per iteration
    Bench(bench::Args),
    /// Time real tests run by this program and by PRPLL, in turn
    Race(race::Args),
    /// Search widely for the fastest plan, which later tests then use
    Tune(tune::Args),
    /// Check that a device computes correctly
    Selftest(selftest::Args),
    /// Print what a bug report needs, with ids and names hidden
    Diagnose(diagnose::Args),
    /// Build the kernels for an exponent without running a test
    Compile(compile::Args),
    /// Print a script that completes these commands and options in a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Manual,
}

pub(crate) fn run() -> ExitCode {
    logging::start();
    match execute() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("{error:#}");
            ExitCode::from(Status::of(&error) as u8)
        }
    }
}

fn execute() -> anyhow::Result<()> {
    let words: Vec<_> = std::env::args_os().skip(1).collect();
    if words.first().is_some_and(|word| word == ipc::CHILD_COMMAND) {
        return child::run();
    }
    if words.first().is_some_and(|word| word == diagnose::probe::CHILD_COMMAND) {
        return diagnose::probe::run_child(words.get(1).map(AsRef::as_ref));
    }
    let matches = match config::resolve(&definition(), &words) {
        // A broken configuration file is one of the things that `diagnose` reports.
        Err(_) if words.first().is_some_and(|word| word == "diagnose") => {
            definition().get_matches()
        }
        matches => matches?,
    };
    let (folder, verbose) = (work_folder(&matches), common_options(&matches).get_flag("verbose"));
    if verbose {
        log::set_max_level(log::LevelFilter::Debug);
    }
    let command = Command::from_arg_matches(&matches)?;
    // The daemon watches its workers itself, and a burn-in turns a hang into its verdict.
    let is_burn_in = matches!(&command, Command::Selftest(args) if args.duration.is_some());
    if let Ok(Some(&limit)) = common_options(&matches).try_get_one("watchdog")
        && !matches!(command, Command::Run(_))
        && !is_burn_in
    {
        watchdog::start(limit);
    }
    match command {
        Command::Run(args) => run::run(args, folder),
        Command::Status(args) => status::run(args, folder),
        Command::Pause(args) => pause::pause(args, folder),
        Command::Resume(target) => pause::resume(target, folder),
        Command::History(args) => history::run(args, folder),
        Command::Queue(args) => queue::run(args, folder),
        Command::Clean(args) => clean::run(args, folder),
        Command::Prp(args) => one_test::prp(args, folder),
        Command::Ll(args) => one_test::ll(args, folder),
        Command::Pm1(args) => pm1::run(args, folder),
        Command::Verify(args) => verify::run(args),
        Command::Devices { json, device } => devices::run(verbose, json, &device.selection()),
        Command::Bench(args) => bench::run(args),
        Command::Race(args) => race::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Selftest(args) => selftest::run(args),
        Command::Diagnose(args) => diagnose::run(args, folder, &definition()),
        Command::Compile(args) => compile::run(args),
        Command::Completions { shell } => manual::completions(shell, definition()),
        Command::Manual => manual::manual(definition()),
    }
}

/// Adds the options that every subcommand has. They are not marked `global`, since clap would then
/// accept them before the subcommand too.
fn definition() -> clap::Command {
    let dir = Arg::new("dir")
        .long("dir")
        .value_name("DIR")
        .value_parser(value_parser!(PathBuf))
        .default_value(".")
        .help("The work folder");
    let verbose =
        Arg::new("verbose").long("verbose").action(ArgAction::SetTrue).help("Show more detail");
    Command::command().mut_subcommands(|subcommand| {
        subcommand.next_help_heading(None).args([&dir, &verbose]).args_override_self(true)
    })
}

fn common_options(matches: &ArgMatches) -> &ArgMatches {
    matches.subcommand().expect("a subcommand is required").1
}

fn work_folder(matches: &ArgMatches) -> &Path {
    common_options(matches).get_one::<PathBuf>("dir").expect("there is a default")
}
