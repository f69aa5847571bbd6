//! The constants of a transform, in the order in which the kernels read them. Elements are given by
//! their bits: two words for FP64 or M61, and one for M31.

use twofloat::TwoFloat;

use super::double_double::{root_of_two, root_of_unity};
use super::galois::{Galois, Gaussian, M31, M61};
use crate::engine::plan::Field;
use crate::engine::plan::shape::Shape;
use crate::engine::plan::{Plan, RUN};

/// A weight and its inverse.
pub(super) type Weight = [f64; 2];

/// An M61 scalar as the kernels want a factor: within 2^60 of zero.
pub(super) fn tight(scalar: u64) -> i64 {
    scalar as i64 - if scalar > M61.q / 2 { M61.q as i64 } else { 0 }
}

fn element(
    field: Field,
    complex: impl Fn() -> [TwoFloat; 2],
    finite: impl Fn(&Galois) -> Gaussian,
) -> Vec<u64> {
    let of_part = |part| match part {
        Field::Fp64 => complex().map(|scalar| scalar.hi().to_bits()).to_vec(),
        Field::M31 => vec![bytemuck::cast(finite(&M31).map(|scalar| scalar as u32))],
        _ => finite(&M61).map(|scalar| tight(scalar) as u64).to_vec(),
    };
    field.parts().into_iter().flat_map(of_part).collect()
}

fn twiddle(field: Field, power: u64, order: u32) -> Vec<u64> {
    element(field, || root_of_unity(power, order), |finite| finite.twiddle(power, order))
}

/// The roots within a butterfly.
pub(super) fn radix_roots(field: Field, radix: u32) -> Vec<u64> {
    let root = |j| element(field, || root_of_unity(j, radix), |finite| finite.root(j, radix));
    (0..radix.into()).flat_map(root).collect()
}

/// What `times_even_part` and `times_odd_part` take for those of odd order.
pub(super) fn radix_root_parts(field: Field, radix: u32) -> Vec<u64> {
    let parts =
        |j| element(field, || root_of_unity(j, radix), |finite| finite.odd_root_parts(j, radix));
    (0..radix.into()).flat_map(parts).collect()
}

/// Each stage and each j below the largest radix.
fn stage_inputs(shape: &Shape) -> impl Iterator<Item = (usize, u32)> {
    (0..shape.radices.len()).flat_map(|stage| (0..shape.max_radix()).map(move |j| (stage, j)))
}

/// The twiddles of a line, by stage, then input, then block.
pub(super) fn roots(field: Field, shape: &Shape) -> Vec<u64> {
    let of_input = |(stage, j): (usize, u32)| {
        (0..shape.blocks(stage)).flat_map(move |block| {
            let power = shape.frequency(stage, block) * j * shape.stride(stage);
            twiddle(field, power.into(), shape.line())
        })
    };
    stage_inputs(shape).filter(|&(stage, j)| j < shape.radices[stage]).flat_map(of_input).collect()
}

/// The twiddles between the passes, for each group of the column pass, as factors of a line's own.
/// After the first stage the complex ones are close to 1, and stand as their offsets from it.
pub(super) fn twists(part: Field, plan: &Plan) -> Vec<u64> {
    let points = plan.length() / 2;
    let twist = |group: u32, (stage, j): (usize, u32)| {
        let frequency = group % plan.tiles() + group / plan.tiles() * plan.width();
        let power = u64::from(frequency) * u64::from(j * plan.columns.stride(stage));
        let complex = || {
            let [cos, sin] = root_of_unity(power, points);
            [if stage == 0 { cos } else { cos - 1.0 }, sin]
        };
        element(part, complex, |finite| finite.twiddle(power, points))
    };
    (0..plan.column_groups())
        .flat_map(|group| stage_inputs(&plan.columns).flat_map(move |input| twist(group, input)))
        .collect()
}

/// The twiddles of the middle pass, by input and then tile.
pub(super) fn middle_twists(plan: &Plan) -> Vec<u64> {
    let powers = (0..plan.middle).flat_map(|j| (0..plan.tiles()).map(move |tile| tile * j));
    powers.flat_map(|power| twiddle(plan.field, power.into(), plan.width() * plan.middle)).collect()
}

fn weight(plan: &Plan, word: u32, inverse_divisor: u32) -> Weight {
    let phase = i64::from(plan.phase(word));
    let inverse = root_of_two(-phase, plan.length()) / f64::from(inverse_divisor);
    [root_of_two(phase, plan.length()).hi(), inverse.hi()]
}

/// For doubles: of the first word in each block of the rows' last stage, then in each pair of rows.
pub(super) fn weights(plan: &Plan) -> Vec<Weight> {
    let last = plan.rows.radices.len() - 1;
    let columns = (0..plan.rows.last_blocks()).map(|block| plan.rows.frequency(last, block));
    let words = columns.map(|column| 2 * plan.height() * column);
    let words = words.chain((0..plan.row_pairs()).map(|pair| RUN * pair));
    words.map(|word| weight(plan, word, 1)).collect()
}

/// For doubles: of a thread's words, relative to its first. See `cl/carry_weights_fp64.cl`.
pub(super) fn offset_weights(plan: &Plan) -> Vec<Weight> {
    let runs = plan.rows.last_radix();
    let words = (0..runs).flat_map(|run| (0..RUN).map(move |i| run * (plan.length() / runs) + i));
    words.map(|word| weight(plan, word, plan.length() / 2)).collect()
}
