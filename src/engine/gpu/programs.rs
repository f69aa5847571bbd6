//! Specialises the kernels for a plan. Each pass is a program of its own, with one shape of line.

use super::galois::{M31, M61};
use super::tables;
use crate::device::{DeviceInfo, DeviceKind};
use crate::engine::plan::Field;
use crate::engine::plan::Limits;
use crate::engine::plan::Plan;
use crate::engine::plan::lengths::odd_factor;
use crate::engine::plan::shape::{MOST_STAGES, Shape};
use crate::opencl::{Defines, ProgramSource};

pub(super) const MIDDLE_THREADS: u32 = 128;
const MOST_UNITS: u32 = 1024;

/// The name and text of each.
type Files = Vec<(&'static str, &'static str)>;

macro_rules! embedded {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/cl/", $name)))),*]
    };
}

const EMBEDDED: &[(&str, &str)] = embedded! {
    "fft_butterfly.cl" "matrix_l2_hints.cl" "carry_runs.cl" "pass_columns.cl" "field_element.cl" "field_fp64.cl" "field_m31.cl"
    "field_m61.cl" "carry_handover.cl" "fft_last_stage.cl" "matrix_layout.cl" "fft_line.cl" "pass_middle.cl"
    "prelude.cl" "pass_rows.cl" "fft_small.cl" "fft_stage.cl" "carry_sums.cl" "carry_shifts.cl"
    "carry_weights.cl" "carry_weights_fp64.cl" "carry_weights_m61.cl" "carry_words.cl"
};

fn embedded(names: &[&str]) -> Files {
    let find = |name| EMBEDDED.iter().find(|(known, _)| known == name).expect("it is embedded");
    names.iter().map(find).copied().collect()
}

/// All the kernels as one text, which stands for their version.
pub(crate) fn kernel_text() -> String {
    EMBEDDED.iter().map(|(_, text)| *text).collect()
}

/// A poll takes a GPU about half a microsecond and a CPU a few nanoseconds: a second or more in all.
const GPU_POLLS: u32 = 1 << 21;
const CPU_POLLS: u32 = u32::MAX;

/// The source of every program of a plan.
pub(super) fn all(plan: &Plan, device: &DeviceInfo) -> Vec<ProgramSource> {
    let columns = plan.field.parts().into_iter().map(|part| columns(part, plan, device));
    let middle = (plan.middle > 1).then(|| middle(plan, device));
    [rows(plan, device)].into_iter().chain(columns).chain(middle).collect()
}

pub(super) fn rows(plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let is_gpu = device.kind == Some(DeviceKind::Gpu);
    let mut source = pass(format!("rows-M{}", plan.exponent), plan.field, plan, &plan.rows, device);
    source.files.extend(embedded(&["carry_words.cl", "carry_sums.cl"]));
    add_weights(&mut source, plan);
    source.files.extend(embedded(&[
        "carry_weights.cl",
        "carry_runs.cl",
        "carry_handover.cl",
        "pass_rows.cl",
    ]));
    source
        .defines
        .set("TWISTED", false)
        .set("TWIN_STAGES", false)
        .set("LOAD_ALL_ROOTS", plan.field.is_finite())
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

fn add_weights(source: &mut ProgramSource, plan: &Plan) {
    let length = plan.length();
    if !plan.field.is_finite() {
        source.files.extend(embedded(&["carry_weights_fp64.cl"]));
        source.defines.set("OFFSET_WEIGHTS", tables::offset_weights(plan));
        return;
    }
    let inverse_mod = |prime| (1..prime).find(|x| length % prime * x % prime == 1).unwrap_or(0);
    let odd = odd_factor(length).into();
    source.files.extend(embedded(&["carry_shifts.cl", "carry_weights_m61.cl"]));
    source
        .defines
        .set("INVERSE_WORDS_MOD_31", inverse_mod(31))
        .set("INVERSE_WORDS_MOD_61", inverse_mod(61))
        .set("TWOS_IN_POINTS", length.trailing_zeros() - 1)
        .set("INVERSE_ODD_FACTOR_M31", M31.inverse(odd))
        .set("INVERSE_ODD_FACTOR_M61", tables::tight(M61.inverse(odd)));
}

/// For one part of the field. It does not depend on the exponent, so one build serves the length.
pub(super) fn columns(part: Field, plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let (suffix, shape) = match part {
        Field::M31 => ("-M31", plan.columns.for_m31()),
        _ => ("", plan.columns.clone()),
    };
    let mut source = pass(format!("columns-{}{suffix}", plan.length()), part, plan, &shape, device);
    source.files.extend(embedded(&["pass_columns.cl"]));
    source
        .defines
        .set("TWISTED", true)
        .set("TWIN_STAGES", part == Field::M61 && shape.has_twin_stages())
        .set("LOAD_ALL_ROOTS", false);
    source
}

pub(super) fn middle(plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let mut source = on_matrix(format!("middle-{}", plan.length()), plan.field, plan, device);
    source.files.extend(embedded(&["fft_butterfly.cl", "pass_middle.cl"]));
    source.defines.set("STAGE", 0).set("RADIX", plan.middle).set("THREADS", MIDDLE_THREADS);
    set_radix(&mut source.defines, plan.field, 0, plan.middle);
    source
}

pub(super) fn field_files(field: Field) -> Files {
    let mut files = embedded(&["prelude.cl"]);
    files.extend(embedded(match field {
        Field::Fp64 => &["field_fp64.cl"],
        Field::M61 => &["field_m61.cl"],
        Field::M31 | Field::M61M31 => &["field_m61.cl", "field_m31.cl"],
    }));
    files
}

fn on_matrix(name: String, field: Field, plan: &Plan, device: &DeviceInfo) -> ProgramSource {
    let mut files = field_files(field);
    files.extend(embedded(&[
        "matrix_l2_hints.cl",
        "field_element.cl",
        "fft_small.cl",
        "matrix_layout.cl",
    ]));
    let mut defines = Defines::default();
    defines
        .set("ON_A_GPU", device.kind == Some(DeviceKind::Gpu))
        .set("JOINED", field.is_joined())
        .set("ONLY_M31", field == Field::M31)
        .set("KEPT", plan.hints.kept)
        .set("LOOK_AHEAD", plan.hints.look_ahead)
        .set("TILES", plan.tiles())
        .set("PITCH", plan.pitch())
        .set("PLACES", plan.places())
        .set("MIDDLE", plan.middle);
    ProgramSource { name, files, defines, options: Vec::new() }
}

fn set_radix(defines: &mut Defines, field: Field, stage: usize, radix: u32) {
    defines
        .set(&format!("RADIX_{stage}"), radix)
        .set(&format!("RADIX_ROOTS_{stage}"), tables::radix_roots(field, radix))
        .set(&format!("RADIX_ROOT_PARTS_{stage}"), tables::radix_root_parts(field, radix));
}

fn pass(
    name: String,
    field: Field,
    plan: &Plan,
    shape: &Shape,
    device: &DeviceInfo,
) -> ProgramSource {
    let slice = match shape.slice_bytes {
        2 => "ushort",
        4 => "uint",
        8 if field != Field::M31 => "Scalar",
        _ => "Element",
    };
    // Too low a count costs only speed.
    let compute_units = device.compute_units.unwrap_or(MOST_UNITS).clamp(1, MOST_UNITS);
    let mut source = on_matrix(name, field, plan, device);
    source.files.extend(line_files(shape.radices.len()));
    source
        .defines
        .set("LINE", shape.line())
        .set("STAGES", shape.radices.len())
        .set("MAX_RADIX", shape.max_radix())
        .set("THREADS", shape.threads)
        .set("GROUPS_PER_UNIT", shape.resident_groups())
        .set("GROUPS_AT_ONCE", shape.resident_groups() * compute_units)
        .set("POINTS", shape.points())
        .set("SLICE", slice)
        .set("SLOTS", shape.slots())
        .set("SHARED_TWIDDLES", shape.shared_twiddles());
    for stage in 0..MOST_STAGES {
        let radix = shape.radices.get(stage).copied().unwrap_or(1);
        set_radix(&mut source.defines, field, stage, radix);
    }
    if Limits::of(device).limits_registers {
        source.options =
            vec!["-cl-nv-verbose".into(), format!("-cl-nv-maxrregcount={}", shape.registers)];
    }
    source
}

/// The stages come last first, since each calls the next.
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
