//! The plans that are worth timing, likeliest first. None of this needs a device.

use std::ops::RangeInclusive;

use super::Plan;
use super::field::Field;
use super::l2_hints::L2Hints;
use super::lengths::{self, odd_factor};
use super::limits::{Doubles, Limits};
use super::shape::{MOST_RADIX, Shape};
use crate::engine::{Error, Result};

const SHORTEST_LINE: u32 = 16;

/// A plan for each field at its shortest length within `allowed`, and at the next if that has a
/// cheaper odd factor.
pub(crate) fn starts(
    exponent: u32,
    fields: &[Field],
    allowed: RangeInclusive<u32>,
    limits: &Limits,
) -> Result<Vec<Plan>> {
    let mut outcomes = Vec::new();
    for &field in fields {
        let mut fitting = lengths::for_exponent(field, exponent).filter(|n| allowed.contains(n));
        let shortest = fitting.next();
        let next = fitting.next().filter(|&next| Some(odd_factor(next)) < shortest.map(odd_factor));
        let lengths = shortest.into_iter().chain(next);
        outcomes.extend(lengths.map(|length| likeliest(exponent, field, length, limits)));
    }
    let mut plans: Vec<Plan> = outcomes.iter().flatten().cloned().collect();
    // At one length, a second field is only more work.
    let in_m61 = plans.iter().filter(|plan| plan.field == Field::M61);
    let in_m61: Vec<u32> = in_m61.map(Plan::length).collect();
    plans.retain(|plan| !plan.field.is_joined() || !in_m61.contains(&plan.length()));
    plans.sort_by(|a, b| guessed_cost(a, limits).total_cmp(&guessed_cost(b, limits)));
    // A driver may hold groups to the local memory that it reports.
    let with_reported_local_memory =
        plans.first().and_then(|first| with_reported_local_memory(first, limits));
    if let Some(with_reported_local_memory) = with_reported_local_memory
        .filter(|with_reported_local_memory| !plans.contains(with_reported_local_memory))
    {
        plans.insert(1, with_reported_local_memory);
    }
    match outcomes.into_iter().find_map(Result::err) {
        _ if !plans.is_empty() => Ok(plans),
        Some(error) => Err(error),
        None => Err(Error::Unsupported(format!("this device has no such length for M{exponent}"))),
    }
}

fn with_reported_local_memory(plan: &Plan, limits: &Limits) -> Option<Plan> {
    let (rows, columns) = (
        plan.rows.with_reported_local_memory(limits)?,
        plan.columns.with_reported_local_memory(limits)?,
    );
    Some(Plan { rows, columns, hints: L2Hints::NONE, ..plan.clone() })
}

/// Those that a short search should try. Doubles that are known to be fast rule some out.
pub(crate) fn plausible(plans: &[Plan], limits: &Limits) -> Vec<Plan> {
    let most = match plans.first() {
        Some(first) if limits.doubles == Doubles::Fast => 1.1 * guessed_cost(first, limits),
        _ => f64::INFINITY,
    };
    plans.iter().filter(|plan| guessed_cost(plan, limits) <= most).cloned().collect()
}

/// The plan for one of [`lengths::all`] that is likeliest to be the fastest.
pub(crate) fn likeliest(exponent: u32, field: Field, length: u32, limits: &Limits) -> Result<Plan> {
    each_split(exponent, field, length, limits).next().ok_or_else(|| {
        Error::Unusable(format!(
            "a transform of {} words in {field} does not fit groups of {} with {} bytes of local \
             memory",
            lengths::name(length),
            limits.group_size,
            limits.local_bytes
        ))
    })
}

/// A guess at the time of a squaring, in no particular unit, to put plans in order.
fn guessed_cost(plan: &Plan, limits: &Limits) -> f64 {
    let (field, length) = (plan.field, plan.length());
    let per_word = match (field, limits.doubles) {
        (Field::Fp64, Doubles::Fast) => 1.0,
        (Field::Fp64, _) => 5.0,
        (Field::M61, _) => 2.7,
        _ => 3.7,
    };
    let for_odd_radix = match odd_factor(length) {
        _ if !field.is_finite() => 1.0,
        1 => 1.0,
        _ => 1.1,
    };
    f64::from(length) * per_word * for_odd_radix
}

/// Plans that differ from `plan` in one choice, likeliest first. With `all`, also those that seldom pay.
pub(crate) fn neighbours(plan: &Plan, limits: &Limits, all: bool) -> Vec<Plan> {
    let Plan { exponent, field, .. } = *plan;
    let splits = each_split(exponent, field, plan.length(), limits).take(if all { 5 } else { 2 });
    let mut plans: Vec<_> = splits.map(|split| Plan { handover: plan.handover, ..split }).collect();
    let mut vary = |others: &dyn Fn(&Shape, bool) -> Vec<Shape>| {
        let (rows, columns) = (others(&plan.rows, true), others(&plan.columns, false));
        plans.extend(rows.into_iter().map(|rows| Plan { rows, ..plan.clone() }));
        plans.extend(columns.into_iter().map(|columns| Plan { columns, ..plan.clone() }));
    };
    vary(&|shape, are_rows| {
        shapes(shape.line(), field, are_rows, limits).take(if all { 9 } else { 2 }).collect()
    });
    if all && limits.limits_registers {
        vary(&|shape, _| shape.with_other_register_limits().collect());
    }
    plans.extend(plan.hints.neighbours(limits).map(|hints| Plan { hints, ..plan.clone() }));
    if all {
        plans.extend(plan.clone().without_waits());
    }
    plans.retain(|other| other != plan);
    plans
}

/// A plan for each way to make the points into rows, a middle pass and columns.
fn each_split(
    exponent: u32,
    field: Field,
    length: u32,
    limits: &Limits,
) -> impl Iterator<Item = Plan> {
    // Beyond these, a thread's points leave it too few registers.
    let longest_line = if field.is_finite() { 2304 } else { 4096 };
    let lines = SHORTEST_LINE..=longest_line;
    let points = length / 2;
    let mut splits: Vec<[u32; 3]> = lines
        .clone()
        .flat_map(|width| (1..=MOST_RADIX).map(move |middle| [width, middle]))
        .filter(|[width, middle]| points.is_multiple_of(width * middle))
        .map(|[width, middle]| [width, middle, points / width / middle])
        .filter(|[_, _, line]| lines.contains(line))
        .collect();
    // Few passes, then short lines. The odd factor goes where there is less else to do.
    splits.sort_by_key(|&[width, middle, line]| {
        // Up to 2048 points, a line takes the threads of the next power of two anyway.
        let longest = width.max(line);
        let size = if longest <= 2048 { longest.next_power_of_two() } else { longest };
        (middle > 1, size, odd_factor(width), odd_factor(line), width)
    });
    splits.into_iter().filter_map(move |[width, middle, line]| {
        let rows = shapes(width, field, true, limits).next()?;
        let columns = shapes(line, field, false, limits).next()?;
        let handover = limits.groups_may_wait;
        let plan = Plan {
            exponent,
            field,
            rows,
            middle,
            columns,
            handover,
            narrow_carries: None,
            hints: L2Hints::NONE,
        };
        let hints = L2Hints::likeliest(plan.matrix_bytes(), middle > 1, limits);
        plan.flaw().is_none().then_some(Plan { hints, ..plan })
    })
}

fn shapes(line: u32, field: Field, are_rows: bool, limits: &Limits) -> impl Iterator<Item = Shape> {
    let last_radices: &[u32] = match odd_factor(line) {
        _ if !field.is_finite() && line > 2048 => &[16, 8],
        _ if !field.is_finite() => &[8, 16, 4],
        // Sixteen points a thread fit the instruction cache only in twin stages.
        1 if line == 2048 && !are_rows => &[8, 4],
        1 => &[4, 8],
        _ if are_rows => &[],
        3 if line == 1536 => &[6, 3],
        3 => &[3, 6],
        _ => &[9],
    };
    let field = if are_rows { field } else { field.parts()[0] };
    last_radices.iter().filter_map(move |&last| Shape::ending_in(last, line, field, limits))
}
