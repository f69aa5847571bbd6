//! Parses the one-dash options of PRPLL and of GpuOwl 6 and 7, on the command line and in
//! `config.txt`. Each is translated into an option or subcommand of ours, whose parser checks the
//! value.

use std::ffi::OsString;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::Value;

use crate::gimps::text::{self, excerpt};

pub(super) const FILE_NAME: &str = "config.txt";
/// Options of `race` whose values are options for another process, and so must not be translated.
const HOLD_OPTIONS: [&str; 2] = ["--theirs", "--ours"];
/// From this value up, `-D` is GpuOwl's step size for stage 2 of P-1, and is ignored. Below it,
/// `-D` is read as `-d`, the device.
const LEAST_GIANT_STEP: u32 = 210;

#[derive(Clone, Copy)]
enum Meaning {
    /// Our option of this name, with the same value.
    Option(&'static str),
    /// Like `Option`, but a value of 0 means "choose automatically", so the option is then ignored.
    Limit(&'static str),
    /// Our flag of this name.
    Flag(&'static str),
    /// Our subcommand of this name, with the value as its argument.
    Task(&'static str),
    Version,
    /// An option that makes PRPLL time its kernels and do no work.
    Tuning,
    /// An option with a value that has no use here, such as `-fft`.
    Ignored,
    /// Like `Ignored`, with no value.
    IgnoredFlag,
}

fn meaning(name: &str) -> Option<Meaning> {
    Some(match name.to_ascii_lowercase().as_str() {
        "dir" => Meaning::Option("dir"),
        "pool" => Meaning::Option("pool"),
        "tmpdir" => Meaning::Option("residue-dir"),
        "user" => Meaning::Option("user"),
        "cpu" => Meaning::Option("computer"),
        "workers" => Meaning::Option("workers"),
        "d" | "device" | "uid" | "pci" => Meaning::Option("device"),
        "proof" => Meaning::Option("proof-power"),
        "iters" => Meaning::Option("more-iters"),
        "log" => Meaning::Option("log-every"),
        "b1" => Meaning::Limit("b1"),
        "b2" => Meaning::Limit("b2"),
        "rb2" => Meaning::Limit("b2-ratio"),
        "maxalloc" => Meaning::Limit("memory"),
        "noclean" => Meaning::Flag("keep-checkpoints"),
        "smallest" => Meaning::Flag("smallest"),
        "v" | "verbose" => Meaning::Flag("verbose"),
        "prp" => Meaning::Task("prp"),
        "ll" => Meaning::Task("ll"),
        "pm1" => Meaning::Task("pm1"),
        "verify" => Meaning::Task("verify"),
        "version" => Meaning::Version,
        "autoverify" | "binary" | "block" | "carry" | "cl" | "dump" | "fft" | "flush" | "from"
        | "jacobi" | "keep" | "maxbufs" | "mprimedir" | "od" | "results" | "save" | "use" => {
            Meaning::Ignored
        }
        "cache" | "cleanup" | "nospin" | "notime" | "precompiled" | "profile" | "roe"
        | "safemath" | "time" | "unsafemath" | "yield" => Meaning::IgnoredFlag,
        "carrytune" | "ctune" | "info" | "list" | "qroetune" | "qtune" | "roetune" | "tune"
        | "ztune" => Meaning::Tuning,
        _ => return None,
    })
}

/// A list of PRPLL's options, translated into ours.
#[derive(Default)]
pub(super) struct PrpllOptions {
    /// The settings, in the order given.
    pub(super) settings: Vec<Setting>,
    /// The subcommand and argument that an option such as `-prp P` asks for. That one task then
    /// runs instead of the work files.
    pub(super) task: Option<(&'static str, String)>,
    pub(super) shows_version: bool,
    pub(super) ignored: Vec<String>,
    /// The arguments that are not PRPLL's, which go to our own parser unchanged.
    pub(super) ours: Vec<OsString>,
}

/// One translated option, as the key and value that `mersennary.toml` would have for it.
pub(super) struct Setting {
    pub(super) key: &'static str,
    pub(super) value: Value,
    /// For messages: the option as it was typed, with its line number if it came from a file.
    pub(super) origin: String,
}

/// Whether a command-line argument is a one-dash option in PRPLL's style, and so cannot be ours.
pub(super) fn is_option(word: &OsString) -> bool {
    let is_long = |name: &str| name.len() > 1 && name.chars().all(|c| c.is_ascii_alphabetic());
    let name = word.to_str().and_then(|word| word.strip_prefix(DASHES));
    // -V is our own --version.
    name.is_some_and(|name| is_long(name) || name != "V" && meaning(name).is_some())
}

/// Whether `next` is the value of `option`, and not another option. A value may start with a dash:
/// `-fft -1` asks for the next shorter transform, and `-cl` takes options for the compiler.
fn is_value(option: &str, next: &str) -> bool {
    let is_negative = |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit());
    next.strip_prefix(DASHES).is_none_or(is_negative) || option == "-cl"
}

fn is_flag(option: &str) -> bool {
    match option.strip_prefix(DASHES).and_then(meaning) {
        Some(Meaning::Flag(key)) => key != "verbose",
        other => matches!(other, Some(Meaning::IgnoredFlag)),
    }
}

impl PrpllOptions {
    pub(super) fn from_command_line(words: &[OsString]) -> Result<Self> {
        let mut options = Self::default();
        // After a subcommand, a flag takes no value: in `prp -noclean 127`, 127 is the exponent.
        let has_subcommand = words.first().is_some_and(|word| !is_option(word));
        let mut words = words.iter().peekable();
        while let Some(word) = words.next() {
            if !is_option(word) {
                options.ours.push(word.clone());
                if HOLD_OPTIONS.iter().any(|name| word == name) {
                    options.ours.extend(words.next().cloned());
                }
                continue;
            }
            let word = word.to_string_lossy();
            let value = words.next_if(|next| {
                is_value(&word, &next.to_string_lossy()) && !(has_subcommand && is_flag(&word))
            });
            let value = value.map(|value| value.to_str().context(format!("{word} takes UTF-8")));
            options.add(&word, value.transpose()?, "")?;
        }
        Ok(options)
    }

    pub(super) fn from_lines(lines: &[String]) -> Result<Self> {
        let mut options = Self::default();
        for (line, number) in lines.iter().zip(1..) {
            let place = format!("line {number}: ");
            options.add_line(line, &place).map_err(|error| anyhow!("{place}{error}"))?;
        }
        // `-dir` has no effect in this file, which PRPLL reads after entering its folder.
        if options.settings.extract_if(.., |setting| setting.key == "dir").count() > 0 {
            options.ignored.push("-dir".into());
        }
        Ok(options)
    }

    fn add_line(&mut self, line: &str, place: &str) -> Result<()> {
        let line = text::trim(line);
        if line.starts_with('!') {
            self.ignored.push("! lines".into());
            return Ok(());
        }
        let mut words = words(text::unquoted(line)).into_iter().peekable();
        while let Some(word) = words.next() {
            ensure!(!word.starts_with("--"), "{:?} belongs in mersennary.toml", excerpt(word));
            self.add(word, words.next_if(|next| is_value(word, next)), place)?;
        }
        Ok(())
    }

    /// Translates one option. `place` is "line N: " for a file, and empty for the command line.
    fn add(&mut self, word: &str, value: Option<&str>, place: &str) -> Result<()> {
        let Some(meaning) = word.strip_prefix(DASHES).and_then(meaning) else {
            bail!("{:?} is not one of PRPLL's options or GpuOwl's", excerpt(word));
        };
        let required = || value.with_context(|| format!("{word} needs a value"));
        let mut set = |key, value| {
            self.settings.push(Setting { key, value, origin: format!("{place}{word}") });
        };
        let number = value.and_then(|value| value.parse::<u32>().ok());
        match meaning {
            _ if word == "-D" && number >= Some(LEAST_GIANT_STEP) => self.ignored.push(word.into()),
            // In GpuOwl 6, a bare `-proof` asks for a proof of the default power.
            Meaning::Option("proof-power") if value.is_none() => self.ignored.push(word.into()),
            Meaning::Limit(_) if number == Some(0) => self.ignored.push(word.into()),
            Meaning::Limit("memory") if !required()?.ends_with(char::is_alphabetic) => {
                set("memory", format!("{}M", required()?).into());
            }
            Meaning::Option(key) | Meaning::Limit(key) => set(key, required()?.into()),
            Meaning::Flag(key) => {
                ensure!(value.is_none() || key == "verbose", "{word} takes no value");
                set(key, (value != Some("0")).into());
            }
            Meaning::Task(name) => self.task = Some((name, required()?.into())),
            Meaning::Version => self.shows_version = true,
            Meaning::Tuning if place.is_empty() => {
                bail!("{word} is for PRPLL's own kernels; `mersennary tune P` times ours")
            }
            Meaning::Tuning | Meaning::Ignored | Meaning::IgnoredFlag => {
                self.ignored.push(word.into())
            }
        }
        Ok(())
    }
}

/// The hyphen, and the dashes that web pages and word processors turn it into.
const DASHES: [char; 3] = ['-', '–', '−'];

const QUOTES: [[char; 2]; 3] = [['"', '"'], ['\'', '\''], ['“', '”']];

/// Splits a line into words, up to a `#` or `;` comment. A value in quotes is one word.
fn words(mut line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while !line.is_empty() && !line.starts_with(['#', ';']) {
        let quoted =
            QUOTES.iter().find_map(|&[open, close]| line.strip_prefix(open)?.split_once(close));
        let (word, rest) = quoted.or(line.split_once(char::is_whitespace)).unwrap_or((line, ""));
        words.push(word);
        line = text::trim(rest);
    }
    words
}
