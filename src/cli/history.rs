//! `mersennary history`: lists a folder's finished work, and the totals of each card.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde_json::{Value, json};

use super::logging::printable;
use super::report::{print_text, short_time};
use super::table::{counted, known, table};
use crate::device::Card;
use crate::history::{self, CardTotals, CardUsage, Entry};
use crate::worktodo;

const JOULES_PER_KWH: f64 = 3.6e6;
/// The last second of the year 9999, after which a date cannot be formatted.
const LATEST_TIME: u64 = 253_402_300_799;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Print one JSON object, on one line
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args, folder: &Path) -> Result<()> {
    let entries = history::read(folder).map_err(worktodo::Error::from)?;
    let cards = CardTotals::of_each(&entries);
    let text = if args.json {
        let results = Vec::from_iter(entries.iter().map(entry_json));
        let cards = Vec::from_iter(cards.iter().map(totals_json));
        format!("{}\n", json!({"results": results, "cards": cards}))
    } else {
        text(&entries, &cards)
    };
    Ok(print_text(&text).map(drop)?)
}

fn text(entries: &[Entry], cards: &[CardTotals]) -> String {
    if entries.is_empty() {
        return "No work has finished in this folder.\n".into();
    }
    let headings =
        ["FINISHED (UTC)", "WORK", "RESULT", "CARD", "TIME", "µs/IT", "ERRORS", "PROOF", "ENERGY"];
    let rows = entries.iter().map(entry_cells);
    let mut text = table([headings.map(String::from)].into_iter().chain(rows));
    if !cards.is_empty() {
        let headings = ["CARD", "RESULTS", "TESTS", "A WEEK", "TIME", "ERRORS", "ENERGY", "NOTE"];
        let rows = cards.iter().map(totals_cells);
        text += &format!("\n{}", table([headings.map(String::from)].into_iter().chain(rows)));
    }
    for warning in cards.iter().flat_map(warnings) {
        text += &format!("\n{}\n", printable(&warning));
    }
    text
}

fn entry_cells(entry: &Entry) -> [String; 9] {
    let Entry { exponent, work, usage, .. } = entry;
    let mut cards: Vec<String> = Vec::new();
    for name in usage.cards.iter().map(|used| card_name(used.card.as_ref())) {
        if !cards.contains(&name) {
            cards.push(name);
        }
    }
    let at_least = if usage.iterations_before > 0 { "over " } else { "" };
    let result = entry.status.as_deref().map(|status| match status {
        "P" if work == "LL" => "PRIME",
        "P" => "PROBABLE PRIME",
        "C" => "composite",
        "F" => "factor",
        "NF" => "no factor",
        other => other,
    });
    [
        entry.finished.and_then(date),
        Some(format!("M{exponent} {work}{}", if entry.is_cofactor { " (cofactor)" } else { "" })),
        result.map(String::from),
        Some(cards.join(" + ")).filter(|names| !names.is_empty()),
        usage.seconds().map(|seconds| format!("{at_least}{}", time(seconds))),
        usage.us_per_iteration().map(|us| format!("{us:.1}")),
        entry.all_errors().map(|count| count.to_string()),
        entry.proof_power.map(|power| power.to_string()),
        usage.joules().map(|joules| format!("{at_least}{}", energy(joules))),
    ]
    .map(known)
}

fn totals_cells(totals: &CardTotals) -> [String; 8] {
    let notes = [
        totals.rising_errors.as_ref().map(|_| "ERRORS RISING"),
        totals.slowdown.map(|_| "SPEED FALLING"),
    ];
    [
        card_name(totals.card.as_ref()),
        totals.results.to_string(),
        format!("{:.1}", totals.tests),
        known(totals.tests_per_week.map(|tests| format!("{tests:.1}"))),
        time(totals.seconds),
        totals.errors.to_string(),
        known(totals.joules.map(energy)),
        Vec::from_iter(notes.into_iter().flatten()).join(", "),
    ]
}

fn warnings(totals: &CardTotals) -> impl Iterator<Item = String> {
    let name = card_name(totals.card.as_ref());
    let errors = totals.rising_errors.as_ref().map(|rise| {
        let (count, recent) = (counted(rise.recent_errors as usize, "error"), rise.recent_seconds);
        let earlier = match rise.earlier_seconds {
            0.0 => String::new(),
            seconds => format!(", after {} in the {} before", rise.earlier_errors, time(seconds)),
        };
        format!(
            "{name} has had {count} in its last {} of work{earlier}. Undo any overclock, check its \
             cooling, and run `mersennary selftest --duration 1h` on it.",
            time(recent)
        )
    });
    let speed = totals.slowdown.map(|slowdown| {
        format!(
            "{name} takes {:.0}% longer than it did for like work. Check its cooling, its power \
             limit, a new driver, and other programs that use it.",
            100.0 * slowdown
        )
    });
    errors.into_iter().chain(speed)
}

fn entry_json(entry: &Entry) -> Value {
    let usage = &entry.usage;
    let part = |used: &CardUsage| {
        let CardUsage { seconds, iterations, idle_seconds, errors, joules, .. } = used;
        let figures = json!({
            "seconds": seconds,
            "idle_seconds": idle_seconds,
            "iterations": iterations,
            "errors": errors,
            "joules": joules,
        });
        with_card(used.card.as_ref(), figures)
    };
    json!({
        "finished": entry.finished,
        "exponent": entry.exponent,
        "work": entry.work,
        "is_cofactor": entry.is_cofactor,
        "status": entry.status,
        "seconds": usage.seconds(),
        "unmeasured_iterations": usage.seconds().map(|_| usage.iterations_before),
        "us_per_iteration": usage.us_per_iteration(),
        "errors": entry.all_errors(),
        "proof_power": entry.proof_power,
        "length": entry.length,
        "joules": usage.joules(),
        "cards": Vec::from_iter(usage.cards.iter().map(part)),
    })
}

fn totals_json(totals: &CardTotals) -> Value {
    let figures = json!({
        "results": totals.results,
        "tests": totals.tests,
        "tests_per_week": totals.tests_per_week,
        "seconds": totals.seconds,
        "errors": totals.errors,
        "joules": totals.joules,
        "rising_errors": totals.rising_errors,
        "slowdown": totals.slowdown,
    });
    with_card(totals.card.as_ref(), figures)
}

/// Adds the fields by which `status --json` names a card.
fn with_card(card: Option<&Card>, mut object: Value) -> Value {
    object["device"] = json!(card.map(|card| &card.name));
    object["uuid"] = json!(card.map(|card| &card.uuid));
    object["pci"] = json!(card.map(|card| &card.pci));
    object
}

fn card_name(card: Option<&Card>) -> String {
    match card {
        None => "the built-in engine".into(),
        Some(card @ Card { pci: None, uuid: None, ordinal: 1.., .. }) => {
            format!("{card} #{}", card.ordinal.saturating_add(1))
        }
        Some(card) => card.to_string(),
    }
}

/// As in "2026-12-30 08:15".
fn date(seconds: u64) -> Option<String> {
    let time =
        (seconds <= LATEST_TIME).then(|| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
    Some(humantime::format_rfc3339_seconds(time?).to_string()[..16].replace('T', " "))
}

fn time(seconds: f64) -> String {
    short_time(seconds.round() as u64)
}

fn energy(joules: f64) -> String {
    format!("{:.2} kWh", joules / JOULES_PER_KWH)
}
