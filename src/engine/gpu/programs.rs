//! Assembles the OpenCL source files and `#define`s for a plan. Each pass is a separate program,
//! compiled for one shape, and a fused plan has one more with both passes.

use super::step::MOST_STEPS;
use super::tables::Tables;
use crate::device::{DeviceInfo, DeviceKind};
use crate::engine::plan::shape::{MOST_STAGES, Shape};
use crate::engine::plan::{Field, Limits, Plan};
use crate::opencl::{Defines, Part, ProgramSource};

pub(super) const MIDDLE_THREADS: u32 = 128;
const MOST_UNITS: u32 = 1024;

macro_rules! embedded {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/cl/", $name)))),*]
    };
}

/// The name and text of each source file.
const EMBEDDED: &[(&str, &str)] = embedded! {
    "carry_handover.cl" "carry_runs.cl" "carry_sums_fp64.cl" "carry_sums_primes.cl" "carry_words.cl"
    "fft_butterfly.cl" "fft_last_stage.cl" "fft_line.cl" "fft_names.cl" "fft_small.cl" "fft_stage.cl"
    "field_complex.cl" "field_fp32.cl" "field_fp64.cl" "field_joined.cl" "field_prime.cl"
    "fused_barrier.cl" "group_waits.cl" "kernel_fused.cl" "kernels_columns.cl" "kernels_rows.cl"
    "matrix_l2_hints.cl" "matrix_layout.cl" "pass_columns.cl" "pass_middle.cl" "pass_rows.cl"
    "prelude.cl"
};

pub(super) fn embedded(names: &[&str]) -> Vec<Part> {
    let find = |name| EMBEDDED.iter().find(|(known, _)| known == name).expect("it is embedded");
    names.iter().map(find).map(|(name, text)| Part::File(name, text)).collect()
}

/// All kernel source as one string, which identifies the kernels' version in the plan cache.
pub(crate) fn kernel_text() -> String {
    EMBEDDED.iter().map(|(_, text)| *text).collect()
}

/// How many times a group polls for another before it times out. That takes a second or more, since
/// a poll takes 0.5 µs on a GPU and a few ns on a CPU.
const GPU_POLLS: u32 = 1 << 21;
const CPU_POLLS: u32 = u32::MAX;

/// The source of every program of a plan.
pub(crate) fn all(plan: &Plan, device: &DeviceInfo) -> Vec<ProgramSource> {
    let middle = (plan.middle > 1).then(|| middle(plan, device));
    let fused = plan.fused.then(|| fused(plan, device));
    [rows(plan, device), columns(plan, device)].into_iter().chain(middle).chain(fused).collect()
}

pub(super) fn rows(plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let groups = plan.rows.resident_groups(&Limits::of(device));
    let mut source = line_program(format!("rows-M{}", plan.exponent), plan, &plan.rows, device);
    source.defines.extend(&row_defines(plan, groups, device));
    source.parts.extend([row_files(plan), embedded(&["kernels_rows.cl"])].concat());
    source
}

/// The column pass does not depend on the exponent, so one build serves all exponents of a length.
pub(super) fn columns(plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let groups = plan.columns.resident_groups(&Limits::of(device));
    let mut source =
        line_program(format!("columns-{}", plan.length()), plan, &plan.columns, device);
    source.defines.extend(&column_defines(plan, groups, device));
    source.parts.extend([column_files(plan), embedded(&["kernels_columns.cl"])].concat());
    source
}

pub(super) fn fused(plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let limits = Limits::of(device);
    let groups = plan.rows.resident_groups(&limits).min(plan.columns.resident_groups(&limits));
    let mut source = line_program(format!("fused-M{}", plan.exponent), plan, &plan.rows, device);
    let most =
        plan.rows.most_resident_groups(&limits).min(plan.columns.most_resident_groups(&limits));
    source.defines.set("FUSED", true).set("MOST_STEPS", MOST_STEPS);
    source.defines.set("MOST_GROUPS_AT_ONCE", most * compute_units(device));
    source.defines.extend(&row_defines(plan, groups, device));
    source.parts.extend(row_files(plan));
    source.parts.push(Part::Defines(column_defines(plan, groups, device)));
    source.parts.extend([column_files(plan), embedded(&["kernel_fused.cl"])].concat());
    source
}

pub(super) fn middle(plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let mut source = any_program(format!("middle-{}", plan.length()), plan, device);
    source.parts.extend(embedded(&["fft_butterfly.cl", "pass_middle.cl"]));
    source.defines.set("PASS", "middle").set("STAGE", 0).set("RADIX", plan.middle);
    source
        .defines
        .set("THREADS", MIDDLE_THREADS)
        .set("PIECES", middle_pieces(plan))
        .set("WAVES", 1);
    source.defines.set("RADIX_ROOTS_0", Tables::new(plan).radix_roots(plan.middle));
    source
}

/// The work-groups of the middle pass for each component, with a thread for each butterfly.
pub(super) fn middle_pieces(plan: &Plan) -> u32 {
    (plan.places() / plan.middle).div_ceil(MIDDLE_THREADS)
}

pub(super) fn field_files(field: Field) -> Vec<Part> {
    embedded(if field.needs_fp64() {
        &["prelude.cl", "field_fp64.cl", "field_complex.cl"]
    } else {
        &["prelude.cl", "field_fp32.cl", "field_complex.cl", "field_prime.cl", "field_joined.cl"]
    })
}

/// What every program starts with.
fn any_program(name: String, plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let files = ["matrix_layout.cl", "matrix_l2_hints.cl", "fft_small.cl", "fft_names.cl"];
    let parts = [field_files(plan.field), embedded(&files)].concat();
    let mut defines = Defines::default();
    defines
        .set("ON_A_GPU", device.kind == Some(DeviceKind::Gpu))
        .set("PRIMES", plan.field.prime_count())
        .set("PRIME_LIST", plan.primes())
        .set("HEADROOM", plan.field.headroom())
        .set("ONE_COMPONENT", plan.field.components.len() > 1)
        .set("KEPT", plan.hints.kept)
        .set("LOOK_AHEAD", plan.hints.look_ahead)
        .set("TILES", plan.tiles())
        .set("PITCH", plan.pitch())
        .set("PLACES", plan.places())
        .set("MIDDLE", plan.middle)
        .set("FUSED", false);
    ProgramSource { name, defines, parts, options: Vec::new() }
}

/// What a program for rows or columns starts with. Its kernels get the registers of `shape`.
fn line_program(name: String, plan: &Plan, shape: &Shape, device: &DeviceInfo) -> ProgramSource {
    let mut source = any_program(name, plan, device);
    let is_gpu = device.kind == Some(DeviceKind::Gpu);
    source.defines.set("MAX_POLLS", if is_gpu { GPU_POLLS } else { CPU_POLLS });
    source.parts.extend(embedded(&["group_waits.cl", "fused_barrier.cl"]));
    if Limits::of(device).is_nvidia {
        source.options =
            vec!["-cl-nv-verbose".into(), format!("-cl-nv-maxrregcount={}", shape.registers)];
    }
    source
}

fn row_files(plan: &Plan) -> Vec<Part> {
    let sums = if plan.field.needs_fp64() { "carry_sums_fp64.cl" } else { "carry_sums_primes.cl" };
    let files = ["carry_words.cl", sums, "carry_runs.cl", "carry_handover.cl", "pass_rows.cl"];
    [line_files(&plan.rows), embedded(&files)].concat()
}

fn column_files(plan: &Plan) -> Vec<Part> {
    [line_files(&plan.columns), embedded(&["pass_columns.cl"])].concat()
}

/// The files of a line's transform. The stages come in reverse order, since each calls the next.
fn line_files(shape: &Shape) -> Vec<Part> {
    let mut parts = embedded(&["fft_line.cl"]);
    for stage in (0..shape.radices.len()).rev() {
        let mut defines = Defines::default();
        defines.set("STAGE", stage).set("NEXT_STAGE", stage + 1);
        parts.push(Part::Defines(defines));
        let is_last = stage + 1 == shape.radices.len();
        let file = if is_last { "fft_last_stage.cl" } else { "fft_stage.cl" };
        parts.extend(embedded(&["fft_butterfly.cl", file]));
    }
    parts
}

fn row_defines(plan: &Plan, groups: u32, device: &DeviceInfo) -> Defines {
    let (mut defines, tables) = (line_defines(plan, &plan.rows, groups, device), Tables::new(plan));
    if plan.field.needs_fp64() {
        defines.set("OFFSET_WEIGHTS", tables.fp64_offset_weights());
    } else {
        defines
            .set("OFFSET_WEIGHTS", tables.offset_weights())
            .set("OFFSET_INVERSES", tables.offset_inverses())
            .set("COFACTOR_DIGITS", tables.cofactor_digits())
            .set("MODULUS_DIGITS", tables.modulus_digits());
    }
    defines
        .set("PASS", "rows")
        .set("ONE_COMPONENT", false)
        .set("TWISTED", false)
        .set("PIECES", plan.row_pairs())
        .set("EXPONENT", format!("{}u", plan.exponent))
        .set("WORDS", plan.length())
        .set("WIDTH", plan.width())
        .set("CARRY_REACH", plan.carry_reach())
        .set("NARROW_CARRY", plan.has_narrow_carries())
        .set("HANDOVER", plan.handover)
        .set("SPECIALISED", plan.has_specialised_carries());
    defines
}

fn column_defines(plan: &Plan, groups: u32, device: &DeviceInfo) -> Defines {
    let mut defines = line_defines(plan, &plan.columns, groups, device);
    defines.set("PASS", "columns").set("TWISTED", true).set("PIECES", plan.column_groups());
    defines
}

/// If the number is unknown, this assumes many. Too low a number would leave too few inboxes for the
/// carries (see `cl/carry_handover.cl`), and too few groups waiting in `cl/fused_barrier.cl`.
fn compute_units(device: &DeviceInfo) -> u32 {
    device.compute_units.unwrap_or(MOST_UNITS).clamp(1, MOST_UNITS)
}

/// The macros of a line's transform, where a compute unit holds `groups` at once.
fn line_defines(plan: &Plan, shape: &Shape, groups: u32, device: &DeviceInfo) -> Defines {
    let slice = match shape.slice_bytes {
        bytes if bytes == shape.element_bytes => "Packed",
        2 => "ushort",
        4 => "uint",
        8 if plan.field.needs_fp64() => "Real",
        8 => "int2",
        _ => "int4",
    };
    let mut defines = Defines::default();
    defines
        .set("LINE", shape.line())
        .set("STAGES", shape.radices.len())
        .set("MAX_RADIX", shape.max_radix())
        .set("THREADS", shape.threads)
        .set("IDS", shape.ids())
        .set("GROUPS_PER_UNIT", groups)
        .set("GROUPS_AT_ONCE", groups * compute_units(device))
        .set("WAVES", Limits::of(device).unit.waves(groups, shape.threads))
        .set("REGISTERS", shape.registers)
        .set("POINTS", shape.points())
        .set("SLICE", slice)
        .set("SLICES", shape.element_bytes / shape.slice_bytes)
        .set("SLOTS", shape.slots())
        .set("SHARED_TWIDDLES", shape.shared_twiddles());
    let tables = Tables::new(plan);
    for stage in 0..MOST_STAGES {
        let radix = shape.radices.get(stage).copied().unwrap_or(1);
        defines.set(&format!("RADIX_{stage}"), radix);
        defines.set(&format!("RADIX_ROOTS_{stage}"), tables.radix_roots(radix));
    }
    defines
}
