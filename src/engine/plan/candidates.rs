//! Lists the candidate plans that are worth timing, with the likeliest to be fastest first. None of
//! this needs a device.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::cost::guessed_time;
use super::field::Field;
use super::l2_hints::L2Hints;
use super::lengths::{self, odd_factor};
use super::shape::{MOST_RADIX, Shape};
use super::{Doubles, Limits, Plan};
use crate::engine::{Error, Result};

const SHORTEST_LINE: u32 = 16;

/// Shapes for fields with primes, which on an H200 beat those of [`Shape::ending_in`].
const PRIME_ROWS: [&str; 2] = ["8x4x4x4", "8x4x8x4"];
const PRIME_COLUMNS: [&str; 6] = [
    "18x16x8/t256/r80",
    "9x4x8x8/t288/r72",
    "16x16x10/r96",
    "6x8x8x8/t384/r80",
    "7x8x8x8/r64",
    "8x8x8x8/r64",
];

/// Shapes for FP64 that beat those of [`Shape::ending_in`] on an H100. They need more local memory
/// than other chips allow. With these columns, a multiprocessor holds two groups of up to 3072 points.
const FP64_ROWS: [&str; 1] = ["24x16x8/t384/s16/r168"];
const FP64_COLUMNS: [&str; 5] = [
    "22x8x12/t192/s16/r168",
    "24x8x12/t192/s16/r168",
    "20x16x8/t256/s16/r128",
    "22x16x8/t256/s16/r128",
    "24x16x8/t256/s16/r128",
];

/// Rows and columns that, fused, beat the likeliest split of their length on an H100.
const FP64_PAIRS: [[&str; 2]; 4] = [
    ["12x8x8/t128/s16/r168", "12x8x8/t128/s16/r168"],
    ["12x16x8/t192/s16/r168", "11x16x8/t192/s16/r168"],
    ["12x16x8/t192/s16/r168", "12x16x8/t192/s16/r168"],
    ["16x16x8/t256/s16/r128", "18x16x8/t256/s16/r128"],
];

/// A plan is plausible if its estimated time is within this ratio of the best estimate. No plan
/// with a worse estimate has proved fastest when timed, and estimates are accurate to 7%.
const PLAUSIBLE_RATIO: f64 = 1.12;

/// The plans that a search starts from, in order of estimated time. Each field gets a plan at its
/// shortest length within `allowed`, and one at its next length if that has a smaller odd factor
/// (as 8M has after 7M). Plans with primes must be within [`PLAUSIBLE_RATIO`] of the best such
/// plan.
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
    plans.sort_by(|a, b| guessed_time(a, limits).total_cmp(&guessed_time(b, limits)));
    let with_primes = plans.iter().find(|plan| !plan.field.needs_fp64());
    let most = with_primes.map_or(0.0, |best| PLAUSIBLE_RATIO * guessed_time(best, limits));
    // Keep only the cheapest plan with primes at each length: more or larger primes only add work.
    let mut lengths = HashSet::new();
    plans.retain(|plan| {
        plan.field.needs_fp64()
            || guessed_time(plan, limits) <= most && lengths.insert(plan.length())
    });
    // The first plan may use more local memory than the driver reports. In case the driver refuses
    // that, the second plan is a fallback that stays within the reported size.
    let reported = Limits {
        unreported_local_bytes: None,
        steerable_cache_bytes: None,
        may_fuse: false,
        ..*limits
    };
    let fallback = (plans.first())
        .and_then(|first| likeliest(exponent, first.field, first.length(), &reported).ok());
    if let Some(fallback) = fallback.filter(|fallback| !plans.contains(fallback)) {
        plans.insert(1, fallback);
    }
    match outcomes.into_iter().find_map(Result::err) {
        _ if !plans.is_empty() => Ok(plans),
        Some(error) => Err(error),
        None => Err(Error::Unsupported(format!("this device has no such length for M{exponent}"))),
    }
}

/// The plans that a short search should try. Where the speed of FP64 is unknown, FP64 may be far
/// faster than guessed, so its likeliest plan comes second.
pub(crate) fn plausible(plans: &[Plan], limits: &Limits) -> Vec<Plan> {
    let most = plans.first().map_or(0.0, |first| PLAUSIBLE_RATIO * guessed_time(first, limits));
    let (mut plausible, others): (Vec<Plan>, Vec<Plan>) =
        plans.iter().cloned().partition(|plan| guessed_time(plan, limits) <= most);
    let in_fp64 = others.into_iter().find(|plan| plan.field.needs_fp64());
    if let Some(plan) = in_fp64.filter(|_| limits.doubles == Doubles::Unknown) {
        plausible.insert(1, plan);
    }
    plausible
}

/// The plan likeliest to be fastest at `length`, which must be one of [`lengths::all`].
pub(crate) fn likeliest(exponent: u32, field: Field, length: u32, limits: &Limits) -> Result<Plan> {
    each_split(exponent, field, length, limits).into_iter().next().ok_or_else(|| {
        Error::Unusable(format!(
            "a transform of {} words in {field} does not fit groups of {} with {} bytes of local \
             memory",
            lengths::name(length),
            limits.group_size,
            limits.local_bytes
        ))
    })
}

/// Plans that differ from `plan` in one choice, the most promising first. `all` adds the changes
/// that seldom pay.
pub(crate) fn neighbours(plan: &Plan, limits: &Limits, all: bool) -> Vec<Plan> {
    let Plan { exponent, field, .. } = *plan;
    let splits = each_split(exponent, field, plan.length(), limits).into_iter().take(if all {
        5
    } else {
        2
    });
    let mut plans: Vec<_> = splits.map(|split| Plan { handover: plan.handover, ..split }).collect();
    let mut vary = |others: &dyn Fn(&Shape, bool) -> Vec<Shape>| {
        let (rows, columns) = (others(&plan.rows, true), others(&plan.columns, false));
        plans.extend(rows.into_iter().map(|rows| Plan { rows, ..plan.clone() }));
        plans.extend(columns.into_iter().map(|columns| Plan { columns, ..plan.clone() }));
    };
    vary(&|shape, are_rows| {
        let others = shapes(shape.line(), field, are_rows, limits).into_iter();
        others.take(if all { 9 } else { 2 }).collect()
    });
    if all || !limits.is_timed {
        let limits = for_field(field, limits);
        vary(&|shape, _| shape.with_other_occupancies(&limits).collect());
        vary(&|shape, _| shape.with_smaller_slices().into_iter().collect());
    }
    if field.needs_fp64() {
        plans.extend(plan.hints.neighbours(limits).map(|hints| Plan { hints, ..plan.clone() }));
    }
    // A shape that does not match the other pass's makes a plan unfused.
    let mut plans = Vec::from_iter(plans.into_iter().map(|other| other.fusing(plan.fused, limits)));
    // Fusing changes the time most, and the other choices may have to follow it.
    plans.insert(0, plan.clone().fusing(!plan.fused, limits));
    if all {
        plans.push(Plan { handover: false, fused: false, ..plan.clone() });
    }
    plans.retain(|other| other != plan);
    plans
}

/// A plan for each way to factor the number of points into a row length, a middle pass's radix and
/// a column length. The most promising plan comes first.
fn each_split(exponent: u32, field: Field, length: u32, limits: &Limits) -> Vec<Plan> {
    // Longer lines leave a thread too few registers.
    let lines = SHORTEST_LINE..=4096;
    let points = length / 2;
    let mut splits: Vec<[u32; 3]> = lines
        .clone()
        .flat_map(|width| (1..=MOST_RADIX).map(move |middle| [width, middle]))
        .filter(|[width, middle]| points.is_multiple_of(width * middle))
        .map(|[width, middle]| [width, middle, points / width / middle])
        .filter(|[_, _, line]| lines.contains(line))
        .collect();
    if field.needs_fp64() {
        // Prefer no middle pass, then short lines. The length's odd factor goes to the columns, and
        // so do lines of over 2048 points, since the row pass also has the carries to do.
        splits.sort_by_key(|&[width, middle, line]| {
            // Up to 2048 points, a line needs as many threads as if its length were rounded up to a
            // power of two.
            let longest = width.max(line);
            let size = if longest <= 2048 { longest.next_power_of_two() } else { longest };
            (middle > 1, width > 2048, size, odd_factor(width), odd_factor(line), width)
        });
    } else {
        // A group of the row pass holds every component, so with rows of over 1024 points only one
        // group would fit on a compute unit.
        splits.retain(|&[width, ..]| width <= 1024 && width.is_power_of_two());
        // Prefer no middle pass, then columns of up to 2048 points that are about four times as
        // long as the rows.
        splits.sort_by_key(|&[width, middle, line]| {
            (middle > 1, line > 2048, odd_factor(line), line.max(4 * width), line)
        });
    }
    let by_rule = splits.into_iter().filter_map(|[width, middle, line]| {
        let likeliest = |line, are_rows| shapes(line, field, are_rows, limits).into_iter().next();
        Some((likeliest(width, true)?, middle, likeliest(line, false)?))
    });
    let pairs =
        FP64_PAIRS.iter().filter(|_| limits.is_timed && limits.may_fuse && field.needs_fp64());
    let measured = pairs.filter_map(|pair| {
        let [rows, columns] = pair.map(|text| Shape::parse(text, field.element_bytes(), limits));
        Some((rows?, 1, columns?))
            .filter(|(rows, _, columns)| rows.line() * columns.line() == points)
    });
    let plan_for = |(rows, middle, columns)| {
        let handover = limits.groups_may_wait;
        let plan = Plan {
            exponent,
            field,
            rows,
            middle,
            columns,
            handover,
            fused: false,
            narrow_carries: None,
            hints: L2Hints::NONE,
        };
        let hints = match field.needs_fp64() {
            true => L2Hints::likeliest(&plan, limits),
            false => L2Hints::NONE,
        };
        plan.flaw().is_none().then(|| Plan { hints, ..plan }.fusing(limits.is_timed, limits))
    };
    let mut plans: Vec<Plan> = measured.chain(by_rule).filter_map(plan_for).collect();
    // The first plan that keeps the device busy moves to the front. If that displaces the plan with
    // the fewest passes, the displaced plan comes second, so a short search still times it.
    let is_suited = |plan: &Plan| suits(&plan.rows, limits) && suits(&plan.columns, limits);
    if let Some(suited) = plans.iter().position(is_suited) {
        plans[..=suited].rotate_right(1);
    }
    plans
}

/// Whether the shape keeps the device busy. A group that is alone on its compute unit, or a wave
/// alone on its SIMD, leaves that hardware idle whenever it waits for memory, and so does a
/// thread that has spilled its registers.
fn suits(shape: &Shape, limits: &Limits) -> bool {
    let groups = shape.resident_groups(limits);
    let spills = shape.registers < shape.registers_without_spills(limits);
    limits.is_timed || groups > 1 && limits.unit.waves(groups, shape.threads) > 1 && !spills
}

/// The limits for plans in `field`. Only FP64 plans may exceed the reported local memory, because
/// the cards on which primes are the better choice have no more than they report.
fn for_field(field: Field, limits: &Limits) -> Limits {
    let unreported_local_bytes = limits.unreported_local_bytes.filter(|_| field.needs_fp64());
    Limits { unreported_local_bytes, ..*limits }
}

/// The shapes for a line of this length, likeliest first.
fn shapes(line: u32, field: Field, are_rows: bool, limits: &Limits) -> Vec<Shape> {
    let element_bytes = if are_rows { field.element_bytes() } else { field.part_bytes() };
    let in_fp64: &[&str] = match limits.unreported_local_bytes {
        None => &[],
        Some(_) if are_rows => &FP64_ROWS,
        Some(_) => &FP64_COLUMNS,
    };
    let (measured, last_radices): (&[&str], &[u32]) = match (field.needs_fp64(), are_rows) {
        (true, _) if line > 2048 => (in_fp64, &[16, 8]),
        (true, _) => (in_fp64, &[8, 16, 4]),
        (false, true) => (&PRIME_ROWS, &[4]),
        (false, false) if line <= 256 => (&[], &[4, 8]),
        (false, false) => (&PRIME_COLUMNS, &[8, 4, 16]),
    };
    let limits = &for_field(field, limits);
    let measured = measured.iter().filter_map(|text| Shape::parse(text, element_bytes, limits));
    let by_rule = |&last: &u32| Shape::ending_in(last, line, element_bytes, limits);
    let mut shapes: Vec<Shape> = (measured.filter(|shape| shape.line() == line))
        .map(|shape| shape.fitted(limits))
        .chain(last_radices.iter().filter_map(by_rule))
        .collect();
    shapes.sort_by_key(|shape| !suits(shape, limits));
    shapes
}
