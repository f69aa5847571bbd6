//! `mersennary diagnose`: prints what a bug report needs, with its secrets hidden. A part that
//! cannot be read is reported in its place, and never ends the command.

pub(super) mod probe;
mod secrets;
mod system;

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;
use std::{env, io};

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};
use serde_json::{Map, Value, json};

use self::probe::Probe;
use self::secrets::{COMPUTER, HIDDEN, HOME, Secrets, USER};
use super::logging::{self, printable};
use super::options::{EngineOptions, parse_watchdog};
use super::report::print_text;
use super::table::table;
use super::{common_options, config, prpll, status};
use crate::gimps::text::{self, Text};
use crate::store::durable;

const LOG_ENTRIES: usize = 40;
const ERROR_ENTRIES: usize = 20;
/// An entry may hold a compiler's whole output.
const MOST_LINES_AN_ENTRY: usize = 20;
const MAX_FILE_MIB: u64 = 256;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print one JSON object, on one line
    #[arg(long)]
    json: bool,
    /// Report a driver that has not answered for this long as hung
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = parse_watchdog)]
    watchdog: Duration,
}

pub(super) fn run(args: Args, folder: &Path, definition: &Command) -> Result<()> {
    let mut secrets = secrets_of(folder, definition);
    let run_here = [OsString::from("run"), "--dir".into(), folder.into()];
    let (matches, settings_error) = match config::resolve(definition, &run_here) {
        Ok(matches) => (matches, None),
        // The later lines of a TOML error quote the file.
        Err(error) => (
            definition.clone().get_matches_from([definition.get_name(), "run"]),
            format!("{error:#}").lines().next().map(String::from),
        ),
    };
    let options = common_options(&matches);
    let settings = settings(options, definition, &mut secrets);
    let probe = Probe::run(&EngineOptions::from_arg_matches(options)?.settings(), args.watchdog);
    let (status, status_text) = status::now(folder)
        .unwrap_or_else(|error| (json!({"error": error.to_string()}), error.to_string()));
    let log = log_entries(folder, &mut secrets);
    let is_error = |entry: &&String| logging::is_warning_or_error(entry);
    let errors = Vec::from_iter(log.iter().filter(is_error));
    let mut report = json!({
        "system": system::machine(folder),
        "drivers": system::drivers(),
        "opencl": probe,
        "settings": settings,
        "settings_error": settings_error,
        "status": status,
        "errors": errors[errors.len().saturating_sub(ERROR_ENTRIES)..],
        "log": log[log.len().saturating_sub(LOG_ENTRIES)..],
    });
    secrets.learn_from_text(&report.to_string());
    secrets.hide_in(&mut report);
    report["version"] = env!("MERSENNARY_VERSION").into();
    let text = match args.json {
        true => format!("{report}\n"),
        false => as_text(&report, &secrets.hide(&status_text)),
    };
    Ok(print_text(&text).map(drop)?)
}

/// The names that the system, the configuration files and the results files know.
fn secrets_of(folder: &Path, definition: &Command) -> Secrets {
    let help = definition.get_subcommands().map(|sub| sub.clone().render_long_help().to_string());
    let mut secrets =
        Secrets::new(&help.fold(definition.get_name().to_owned(), |a, b| a + " " + &b));
    secrets.add(&gethostname::gethostname().to_string_lossy(), COMPUTER);
    for name in ["USER", "LOGNAME", "USERNAME", "SUDO_USER"].into_iter().filter_map(env::var_os) {
        secrets.add(&name.to_string_lossy(), USER);
    }
    for home in env::home_dir().into_iter().flat_map(|home| [dunce::canonicalize(&home), Ok(home)])
    {
        let Ok(home) = home else { continue };
        secrets.add(home.to_string_lossy().trim_end_matches(std::path::is_separator), HOME);
    }
    let own_files =
        [config::FILE_NAME, prpll::FILE_NAME, "prime.ini"].map(|name| folder.join(name));
    for path in
        own_files.into_iter().chain(config::user_folder().map(|it| it.join(config::FILE_NAME)))
    {
        secrets.learn_from_settings(&read(&path).unwrap_or_default());
    }
    let names = durable::names_in(folder).unwrap_or_default();
    for name in names.iter().filter(|name| name.starts_with("results")) {
        secrets.learn_from_text(&read(&folder.join(name)).unwrap_or_default());
    }
    secrets
}

/// The options that the configuration files give to `run`.
fn settings(
    options: &ArgMatches,
    definition: &Command,
    secrets: &mut Secrets,
) -> Map<String, Value> {
    let run = definition.find_subcommand("run").expect("it is a subcommand");
    let mut settings = Map::new();
    for option in run.get_arguments() {
        let (id, Some(name)) = (option.get_id().as_str(), option.get_long()) else { continue };
        if options.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let values = options.get_raw(id).into_iter().flatten().map(|raw| raw.to_string_lossy());
        let value = Vec::from_iter(values).join(" ");
        let replacement = match name {
            "user" => Some(USER),
            "computer" => Some(COMPUTER),
            "on-event" => Some(HIDDEN),
            _ => None,
        };
        if let Some(replacement) = replacement {
            secrets.add(&value, replacement);
        }
        if name == "on-event" {
            secrets.add_command(&value);
        }
        settings.insert(name.into(), value.into());
    }
    settings
}

/// The entries of the log and its predecessor, oldest first. Lines that mersennary did not write
/// are left out: with standard error sent to the log, they may come from an `--on-event` command.
fn log_entries(folder: &Path, secrets: &mut Secrets) -> Vec<String> {
    let (newest, mut entries) = (folder.join(logging::FILE_NAME), Vec::<String>::new());
    for path in [newest.with_added_extension("1"), newest] {
        let text = read(&path).unwrap_or_else(|error| {
            entries.push(format!("cannot read {}: {error}", path.display()));
            String::new()
        });
        secrets.learn_from_text(&text);
        let mut room = 0;
        for line in text.lines() {
            match entries.last_mut() {
                _ if logging::begins_entry(line) => {
                    entries.push(line.into());
                    room = MOST_LINES_AN_ENTRY - 1;
                }
                Some(entry) if room > 0 && line.starts_with(logging::INDENT) => {
                    *entry += &format!("\n{}", &line[logging::INDENT.len()..]);
                    room -= 1;
                }
                _ => room = 0,
            }
        }
    }
    entries
}

/// A text file, however it was saved, with LF for every line ending. Empty if the file is missing.
fn read(path: &Path) -> io::Result<String> {
    let contents = text::open(path)?.map(|file| Text::read(file, MAX_FILE_MIB)).transpose()?;
    Ok(contents.unwrap_or_default().lines().map(|line| line.text + "\n").collect())
}

fn as_text(report: &Value, status: &str) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default().into_iter();
    let line = |value: &Value| match value {
        Value::Null => String::new(),
        _ => printable(&plain(value)) + "\n",
    };
    let lines = |list: &Value| String::from_iter(items(list).map(|item| line(&item)));
    let fields = |object: &Value| {
        let fields = object.as_object().into_iter().flatten();
        // A device's list of extensions is long, and is left to `--json`.
        let shown = fields.filter(|(_, value)| !value.is_null() && !value.is_array());
        table(shown.map(|(name, value)| [name.clone(), plain(value)]))
    };
    let opencl = &report["opencl"];
    let devices = Vec::from_iter(items(&opencl["devices"]).map(|device| fields(&device)));
    let plans = items(&opencl["plans"]).map(|row| {
        let origin = if row["is_tuned"] == true { "tuned" } else { "guessed" };
        let (device, exponent) = (&row["device"], &row["exponent"]);
        [format!("device {device}"), format!("M{exponent}"), origin.into(), plain(&row["plan"])]
    });
    let sections = [
        ("System", fields(&report["system"])),
        ("Drivers", fields(&report["drivers"]) + &lines(&opencl["messages"])),
        ("Devices", devices.join("\n") + &line(&opencl["error"])),
        ("Plans", table(plans)),
        ("Settings", fields(&report["settings"]) + &line(&report["settings_error"])),
        ("Status", status.trim_end().to_owned() + "\n"),
        ("Recent warnings and errors", lines(&report["errors"])),
        ("End of the log", lines(&report["log"])),
    ];
    let heading = format!("mersennary {}\n", plain(&report["version"]));
    sections.iter().fold(heading, |text, (title, body)| {
        text + &format!("\n== {title} ==\n{}", if body.is_empty() { "none\n" } else { body })
    })
}
