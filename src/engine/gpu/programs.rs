//! Assembles the OpenCL source files and `#define`s for a plan. Each pass is a separate program,
//! compiled for one shape.

use super::tables::Tables;
use crate::device::{DeviceInfo, DeviceKind};
use crate::engine::plan::shape::{MOST_STAGES, Shape};
use crate::engine::plan::{Field, Limits, Plan};
use crate::opencl::{Defines, ProgramSource};

pub(super) const MIDDLE_THREADS: u32 = 128;
const MOST_UNITS: u32 = 1024;

/// The name and text of each source file.
type Files = Vec<(&'static str, &'static str)>;

macro_rules! embedded {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/cl/", $name)))),*]
    };
}

const EMBEDDED: &[(&str, &str)] = embedded! {
    "carry_handover.cl" "carry_runs.cl" "carry_sums_fp64.cl" "carry_sums_primes.cl" "carry_words.cl"
    "fft_butterfly.cl" "fft_last_stage.cl" "fft_line.cl" "fft_small.cl" "fft_stage.cl"
    "field_complex.cl" "field_fp32.cl" "field_fp64.cl" "field_joined.cl" "field_prime.cl"
    "matrix_l2_hints.cl" "matrix_layout.cl" "pass_columns.cl" "pass_middle.cl" "pass_rows.cl"
    "prelude.cl"
};

pub(super) fn embedded(names: &[&str]) -> Files {
    let find = |name| EMBEDDED.iter().find(|(known, _)| known == name).expect("it is embedded");
    names.iter().map(find).copied().collect()
}

/// All kernel source as one string, which identifies the kernels' version in the plan cache.
pub(crate) fn kernel_text() -> String {
    EMBEDDED.iter().map(|(_, text)| *text).collect()
}

/// How many times a group polls for its carries before it times out. That takes a second or more,
/// since a poll takes 0.5 µs on a GPU and a few ns on a CPU.
const GPU_POLLS: u32 = 1 << 21;
const CPU_POLLS: u32 = u32::MAX;

/// The source of every program of a plan.
pub(crate) fn all(plan: &Plan, device: &DeviceInfo) -> Vec<ProgramSource> {
    let middle = (plan.middle > 1).then(|| middle(plan, device));
    [rows(plan, device), columns(plan, device)].into_iter().chain(middle).collect()
}

pub(super) fn rows(plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let (is_gpu, tables) = (device.kind == Some(DeviceKind::Gpu), Tables::new(plan));
    let mut source = line_pass(format!("rows-M{}", plan.exponent), plan, &plan.rows, device);
    let sums = if plan.field.needs_fp64() {
        source.defines.set("OFFSET_WEIGHTS", tables.fp64_offset_weights());
        "carry_sums_fp64.cl"
    } else {
        source
            .defines
            .set("OFFSET_WEIGHTS", tables.offset_weights())
            .set("OFFSET_INVERSES", tables.offset_inverses())
            .set("COFACTOR_DIGITS", tables.cofactor_digits())
            .set("MODULUS_DIGITS", tables.modulus_digits());
        "carry_sums_primes.cl"
    };
    let files = ["carry_words.cl", sums, "carry_runs.cl", "carry_handover.cl", "pass_rows.cl"];
    source.files.extend(embedded(&files));
    source
        .defines
        .set("ONE_COMPONENT", false)
        .set("TWISTED", false)
        .set("PIECES", plan.row_pairs())
        .set("EXPONENT", format!("{}u", plan.exponent))
        .set("WORDS", plan.length())
        .set("WIDTH", plan.width())
        .set("CARRY_REACH", plan.carry_reach())
        .set("NARROW_CARRY", plan.has_narrow_carries())
        .set("HANDOVER", plan.handover)
        .set("SPECIALISED", plan.has_specialised_carries())
        .set("MAX_POLLS", if is_gpu { GPU_POLLS } else { CPU_POLLS });
    source
}

/// The column pass does not depend on the exponent, so one build serves all exponents of a length.
pub(super) fn columns(plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let mut source = line_pass(format!("columns-{}", plan.length()), plan, &plan.columns, device);
    source.files.extend(embedded(&["pass_columns.cl"]));
    source.defines.set("TWISTED", true).set("PIECES", plan.column_groups());
    source
}

pub(super) fn middle(plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let mut source = any_pass(format!("middle-{}", plan.length()), plan, device);
    source.files.extend(embedded(&["fft_butterfly.cl", "pass_middle.cl"]));
    source.defines.set("STAGE", 0).set("RADIX", plan.middle).set("THREADS", MIDDLE_THREADS);
    source.defines.set("PIECES", middle_pieces(plan)).set("WAVES", 1);
    source.defines.set("RADIX_ROOTS_0", Tables::new(plan).radix_roots(plan.middle));
    source
}

/// The work-groups of the middle pass for each component, with a thread for each butterfly.
pub(super) fn middle_pieces(plan: &Plan) -> u32 {
    (plan.places() / plan.middle).div_ceil(MIDDLE_THREADS)
}

pub(super) fn field_files(field: Field) -> Files {
    embedded(if field.needs_fp64() {
        &["prelude.cl", "field_fp64.cl", "field_complex.cl"]
    } else {
        &["prelude.cl", "field_fp32.cl", "field_complex.cl", "field_prime.cl", "field_joined.cl"]
    })
}

fn any_pass(name: String, plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let mut files = field_files(plan.field);
    files.extend(embedded(&["matrix_layout.cl", "matrix_l2_hints.cl", "fft_small.cl"]));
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
        .set("MIDDLE", plan.middle);
    ProgramSource { name, files, defines, options: Vec::new() }
}

fn line_pass(name: String, plan: &Plan, shape: &Shape, device: &DeviceInfo) -> ProgramSource {
    let slice = match shape.slice_bytes {
        bytes if bytes == shape.element_bytes => "Packed",
        2 => "ushort",
        4 => "uint",
        8 if plan.field.needs_fp64() => "Real",
        8 => "int2",
        _ => "int4",
    };
    // If the number of compute units is unknown, assume many. Too low a number would leave too few
    // inboxes for the carries (see `cl/carry_handover.cl`), and groups would wait for them.
    let compute_units = device.compute_units.unwrap_or(MOST_UNITS).clamp(1, MOST_UNITS);
    let limits = Limits::of(device);
    let groups = shape.resident_groups(&limits);
    let mut source = any_pass(name, plan, device);
    source.files.extend(line_files(shape.radices.len()));
    source
        .defines
        .set("LINE", shape.line())
        .set("STAGES", shape.radices.len())
        .set("MAX_RADIX", shape.max_radix())
        .set("THREADS", shape.threads)
        .set("IDS", shape.ids())
        .set("GROUPS_PER_UNIT", groups)
        .set("GROUPS_AT_ONCE", groups * compute_units)
        .set("WAVES", limits.unit.waves(groups, shape.threads))
        .set("REGISTERS", shape.registers)
        .set("POINTS", shape.points())
        .set("SLICE", slice)
        .set("SLICES", shape.element_bytes / shape.slice_bytes)
        .set("SLOTS", shape.slots())
        .set("SHARED_TWIDDLES", shape.shared_twiddles());
    let tables = Tables::new(plan);
    for stage in 0..MOST_STAGES {
        let radix = shape.radices.get(stage).copied().unwrap_or(1);
        source.defines.set(&format!("RADIX_{stage}"), radix);
        source.defines.set(&format!("RADIX_ROOTS_{stage}"), tables.radix_roots(radix));
    }
    if limits.is_nvidia {
        source.options =
            vec!["-cl-nv-verbose".into(), format!("-cl-nv-maxrregcount={}", shape.registers)];
    }
    source
}

/// The files of a line's transform. The stages come in reverse order, since each calls the next.
fn line_files(stages: usize) -> Files {
    macro_rules! stage_header {
        ($stage:literal, $next:literal) => {
            concat!(
                "#undef STAGE\n#undef NEXT_STAGE\n#define STAGE ",
                $stage,
                "\n#define NEXT_STAGE ",
                $next
            )
        };
    }
    let headers: [_; MOST_STAGES] =
        [stage_header!(0, 1), stage_header!(1, 2), stage_header!(2, 3), stage_header!(3, 4)];
    let mut files = embedded(&["fft_line.cl"]);
    for stage in (0..stages).rev() {
        files.push(("(stage)", headers[stage]));
        files.extend(embedded(&["fft_butterfly.cl"]));
        files.extend(if stage + 1 == stages {
            embedded(&["fft_last_stage.cl"])
        } else {
            embedded(&["fft_stage.cl"])
        });
    }
    files
}
