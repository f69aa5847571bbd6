//! Merges the command line and the config files, `mersennary.toml` and PRPLL's `config.txt`, into
//! one set of options. Each setting in a file becomes the flag of the same name, so clap validates
//! them all.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use etcetera::BaseStrategy;
use toml::{Table, Value};

use super::prpll::{self, Setting};
use crate::gimps::text::{self, Text};
use crate::worktodo;

pub(super) const FILE_NAME: &str = "mersennary.toml";
const MAX_FILE_MIB: u64 = 1;
/// The subcommands that do what PRPLL or GpuOwl does, and so read their `config.txt`.
const LIKE_PRPLL: [&str; 5] = ["run", "prp", "ll", "pm1", "verify"];
/// If one of these files is in the current folder, `mersennary` with no arguments starts work, as
/// PRPLL does.
const PRPLL_FILES: [&str; 3] = [prpll::FILE_NAME, "worktodo.txt", "worktodo-0.txt"];

/// A valid command line, and what the configuration files add to it.
#[derive(Clone)]
struct Layers<'a> {
    definition: &'a Command,
    subcommand: &'a Command,
    arguments: Vec<OsString>,
    /// For each option's name, the command-line words that set it to the value from the last file.
    flags: BTreeMap<String, Vec<OsString>>,
    folders_read: Vec<PathBuf>,
    /// The subcommand and argument that a `config.txt` asks for, as with `-prp P`.
    task: Option<(&'static str, String)>,
    ignored: BTreeSet<String>,
}

/// Merges the command-line arguments `words` with the configuration files. On `--help`, `--version`
/// or a bad flag, the process exits before any file is read.
pub(super) fn resolve(definition: &Command, words: &[OsString]) -> Result<ArgMatches> {
    let mut typed = prpll::PrpllOptions::from_command_line(words)?;
    if typed.shows_version {
        definition.clone().get_matches_from([definition.get_name(), "--version"]);
    }
    let is_prpll_style = match words.first() {
        Some(word) => prpll::is_option(word),
        None => PRPLL_FILES.iter().any(|name| Path::new(name).exists()),
    };
    if let (false, Some((name, _))) = (is_prpll_style, &typed.task) {
        let first = words[0].display();
        bail!("-{name} stands in place of a subcommand, and cannot follow {first}");
    }
    let mut layers = Layers::new(definition, &typed, is_prpll_style)?.with_files()?;
    if is_prpll_style && typed.task.is_none() && layers.task.is_some() {
        typed.task = layers.task;
        layers = Layers::new(definition, &typed, true)?.with_files()?;
    } else if let (false, Some((name, _))) = (is_prpll_style, &layers.task) {
        layers.ignored.insert(format!("-{name}"));
    }
    if let Some(("verify", file)) = &typed.task {
        // The proof's path is relative to the work folder, as in PRPLL.
        layers.arguments[2] = super::work_folder(&layers.matches()?).join(file).into();
    }
    if !layers.ignored.is_empty() {
        let ignored = Vec::from_iter(layers.ignored.iter().cloned()).join(", ");
        log::info!("these options of PRPLL or GpuOwl have no use here and are ignored: {ignored}");
    }
    Ok(layers.matches()?)
}

impl<'a> Layers<'a> {
    /// `is_prpll_style` says that the command line has no subcommand, like PRPLL's.
    fn new(
        definition: &'a Command,
        typed: &prpll::PrpllOptions,
        is_prpll_style: bool,
    ) -> Result<Self> {
        let mut arguments = vec![OsString::from(definition.get_name())];
        match &typed.task {
            Some((name, argument)) => arguments.extend([name.into(), argument.into()]),
            None if is_prpll_style => arguments.push("run".into()),
            None => {}
        }
        arguments.extend(typed.ours.iter().cloned());
        definition.clone().get_matches_from(&arguments);
        let mut layers = Self {
            definition,
            subcommand: definition.find_subcommand(&arguments[1]).context("no subcommand")?,
            arguments,
            flags: BTreeMap::new(),
            folders_read: Vec::new(),
            task: None,
            ignored: typed.ignored.iter().cloned().collect(),
        };
        let is_unused = |setting: &&Setting| option(layers.subcommand, setting.key).is_none();
        let unused = typed.settings.iter().filter(is_unused);
        layers.ignored.extend(unused.map(|setting| setting.origin.clone()));
        layers.add_settings(&typed.settings, Path::new(""))?;
        // The PRPLL options that were typed move to `arguments`, where they override every file.
        layers.arguments.extend(std::mem::take(&mut layers.flags).into_values().flatten());
        layers.set("exit-when-idle", &is_prpll_style.into(), Path::new(""))?;
        Ok(layers)
    }

    /// Reads the configuration files in the user's config folder, the pool and the work folder, in
    /// that order. A later file overrides an earlier one.
    fn with_files(mut self) -> Result<Self> {
        if let Some(folder) = user_folder() {
            self.add_toml(&folder)?;
        }
        let without_pool = self.clone().with_work_folder()?;
        let matches = without_pool.matches()?;
        let Ok(Some(pool)) = super::common_options(&matches).try_get_one::<PathBuf>("pool") else {
            return Ok(without_pool);
        };
        self.add_config_txt(pool)?;
        self.with_work_folder()
    }

    /// Reads the work folder's configuration files. If they set `dir` to another folder, that
    /// folder's files are read too.
    fn with_work_folder(mut self) -> Result<Self> {
        loop {
            let folder = super::work_folder(&self.matches()?).to_owned();
            match folder.canonicalize() {
                Ok(real) if self.folders_read.contains(&real) => return Ok(self),
                Ok(real) => self.folders_read.push(real),
                Err(cause) if is_absence(&cause) => return Ok(self),
                Err(cause) => bail!(worktodo::at(&folder)(cause)),
            }
            self.add_config_txt(&folder)?;
            self.add_toml(&folder)?;
        }
    }

    fn matches(&self) -> clap::error::Result<ArgMatches> {
        self.parse(&Vec::from_iter(self.flags.values().flatten().cloned()))
    }

    fn parse(&self, flags: &[OsString]) -> clap::error::Result<ArgMatches> {
        let (command, typed) = self.arguments.split_at(2);
        self.definition.clone().try_get_matches_from([command, flags, typed].concat())
    }

    fn add_config_txt(&mut self, folder: &Path) -> Result<()> {
        let path = folder.join(prpll::FILE_NAME);
        if !LIKE_PRPLL.contains(&self.subcommand.get_name()) || !exists(&path)? {
            return Ok(());
        }
        let in_file = || path.display().to_string();
        let options = read_lines(&path)
            .and_then(|lines| prpll::PrpllOptions::from_lines(&lines))
            .with_context(in_file)?;
        self.task = options.task.or(self.task.take());
        self.ignored.extend(options.ignored);
        self.add_settings(&options.settings, folder).with_context(in_file)
    }

    fn add_settings(&mut self, settings: &[Setting], folder: &Path) -> Result<()> {
        settings.iter().try_for_each(|Setting { key, value, origin }| {
            self.set(key, value, folder).with_context(|| origin.clone())
        })
    }

    fn add_toml(&mut self, folder: &Path) -> Result<()> {
        let path = folder.join(FILE_NAME);
        if !exists(&path)? {
            return Ok(());
        }
        read_lines(&path)
            .and_then(|lines| {
                Ok(String::from_iter(lines.iter().map(|line| with_plain_spaces(line))).parse()?)
            })
            .and_then(|table| self.add_table(&table, folder))
            .with_context(|| path.display().to_string())
    }

    /// Applies a parsed `mersennary.toml`. A top-level key applies to every subcommand that has the
    /// option. A key in a table such as `[run]` applies only to that subcommand.
    fn add_table(&mut self, table: &Table, folder: &Path) -> Result<()> {
        for (key, value) in table.iter().filter(|(_, value)| !value.is_table()) {
            if !self.definition.get_subcommands().any(|command| option(command, key).is_some()) {
                bail!("unknown key {key:?}: keys are named as the options in `--help` are");
            }
            // A slip for `workers` would otherwise quietly narrow every `pause` to one worker.
            if key.eq_ignore_ascii_case("worker") {
                bail!("key {key:?} must be in its command's table; tests at once are \"workers\"");
            }
            self.set(key, value, folder).with_context(|| format!("key {key:?}"))?;
        }
        for (name, table) in table.iter().filter_map(|(key, value)| Some((key, value.as_table()?)))
        {
            let Some(command) = self.definition.find_subcommand(name.to_ascii_lowercase()) else {
                bail!("unknown table [{name}]: tables are named as the subcommands are");
            };
            for (key, value) in table {
                if option(command, key).is_none() {
                    bail!("unknown key {key:?}: `{command}` has no such option");
                } else if command.get_name() == self.subcommand.get_name() {
                    self.set(key, value, folder).with_context(|| format!("key {key:?}"))?;
                }
            }
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: &Value, folder: &Path) -> Result<()> {
        let Some((name, option)) = option(self.subcommand, key) else { return Ok(()) };
        let flags = flags(name, option, value, folder)?;
        if let Err(error) = self.parse(&flags) {
            let message = error.to_string();
            let cause = message.split("\n\n").next().unwrap_or_default();
            bail!("{}", cause.trim_start_matches("error: "));
        }
        self.flags.insert(name.to_owned(), flags);
        Ok(())
    }
}

/// The folder of the user's own `mersennary.toml`.
pub(super) fn user_folder() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.config_dir().join("mersennary"))
}

/// Whether the file exists. A disk error is returned, not taken for a missing file, since the
/// program would otherwise run without its settings.
fn exists(path: &Path) -> Result<bool> {
    match path.metadata() {
        Ok(_) => Ok(true),
        Err(cause) if is_absence(&cause) => Ok(false),
        Err(cause) => bail!(worktodo::at(path)(cause)),
    }
}

/// Whether the error means that there is no such file. A folder that this user may not enter, such
/// as root's home when running as a service, counts as absent.
fn is_absence(cause: &io::Error) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
    matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied)
}

fn read_lines(path: &Path) -> Result<Vec<String>> {
    let contents = text::open(path)?.map(|file| Text::read(file, MAX_FILE_MIB)).transpose()?;
    let lines = Vec::from_iter(contents.unwrap_or_default().lines().map(|line| line.text));
    // Bytes that are not UTF-8 do no harm in a comment.
    let is_garbled = |line: &String| line.split(['#', ';']).next().is_some_and(text::is_garbled);
    if let Some(index) = lines.iter().position(is_garbled) {
        bail!("line {}: {}", index + 1, text::GARBLED);
    }
    Ok(lines)
}

/// Replaces unusual white space before the line's first quote with plain spaces. Text copied from a
/// web page has no-break spaces, which TOML allows only inside a string.
fn with_plain_spaces(line: &str) -> String {
    let line = text::trim(line);
    let (key, value) = line.split_at(line.find(['"', '\'']).unwrap_or(line.len()));
    format!("{}{value}\n", key.replace(char::is_whitespace, " "))
}

fn option<'a>(command: &'a Command, key: &str) -> Option<(&'a str, &'a Arg)> {
    let name = key.to_ascii_lowercase().replace('_', "-");
    let mut options = command.get_arguments().filter_map(|arg| Some((arg.get_long()?, arg)));
    options.find(|(long, _)| *long == name)
}

fn flags(name: &str, option: &Arg, value: &Value, folder: &Path) -> Result<Vec<OsString>> {
    let with_value = |value: &Value| {
        let mut flag = OsString::from(format!("--{name}="));
        match value {
            Value::String(text) if text::is_garbled(text) => bail!(text::GARBLED),
            Value::String(text) if option.get_value_hint() == ValueHint::AnyPath => {
                flag.push(path_from(folder, text));
            }
            Value::String(text) => flag.push(text),
            Value::Integer(number) => flag.push(number.to_string()),
            Value::Array(items) if name == "device" => {
                let text = |item: &Value| item.as_str().map_or(item.to_string(), String::from);
                flag.push(items.iter().map(text).collect::<Vec<_>>().join(","));
            }
            _ => bail!("the value should be a whole number or text in quotes"),
        }
        Ok(flag)
    };
    match (option.get_action(), value) {
        (ArgAction::SetTrue, Value::Boolean(true)) => Ok(vec![format!("--{name}").into()]),
        (ArgAction::SetTrue, Value::Boolean(false)) => Ok(vec![]),
        (ArgAction::SetTrue, _) => Err(anyhow!("the value should be true or false")),
        (ArgAction::Append, Value::Array(values)) => values.iter().map(with_value).collect(),
        _ => Ok(vec![with_value(value)?]),
    }
}

/// Resolves a path that a configuration file names: a relative path starts from that file's
/// `folder`, and `~` is the home folder.
fn path_from(folder: &Path, text: &str) -> PathBuf {
    match (Path::new(text).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(text),
    }
}
