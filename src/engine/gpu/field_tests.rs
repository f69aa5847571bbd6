//! The kernels' finite fields against 128-bit integers, at the edges of the bounds that they state.
//! On an NVIDIA GPU this tests the inline assembly, and elsewhere its portable twin.

use super::programs::field_files;
use crate::device::Selection;
use crate::engine::plan::Field;
use crate::opencl::{BuildSettings, Context, Defines, ProgramSource, Queue};

/// x and y
type Pair = [i128; 2];

/// See `cl/field_m61.cl`.
const U: i64 = (1 << 60) + (1 << 44);
const HALF: i64 = 1 << 31;
const Q31: i64 = HALF - 1;
const Q61: i64 = (1 << 61) - 1;

struct Operation {
    /// Of the elements `a`, `b` and `c`.
    expression: String,
    /// The bounds of those that it uses, in U.
    takes: &'static [i64],
    gives: i64,
    /// Of the same, each already reduced, and of the prime's bits.
    expected: Box<dyn Fn([Pair; 3], u32) -> Pair>,
}

fn operation(
    expression: &str,
    (takes, gives): (&'static [i64], i64),
    expected: impl Fn([Pair; 3], u32) -> Pair + 'static,
) -> Operation {
    Operation { expression: expression.into(), takes, gives, expected: Box::new(expected) }
}

fn product_less([ax, ay]: Pair, [bx, by]: Pair, [cx, cy]: Pair) -> Pair {
    [ax * bx - ay * by - cx, ax * by + ay * bx - cy]
}

fn operations() -> Vec<Operation> {
    let shifted = |a: Pair, power: u32| a.map(|part| part << power);
    let mut all = vec![
        operation("add(a, b)", (&[3, 3], 6), |[a, b, _], _| [a[0] + b[0], a[1] + b[1]]),
        operation("sub(a, b)", (&[3, 3], 6), |[a, b, _], _| [a[0] - b[0], a[1] - b[1]]),
        operation("negate(a)", (&[6], 6), |[[x, y], ..], _| [-x, -y]),
        operation("conjugate(a)", (&[6], 6), |[[x, y], ..], _| [x, -y]),
        operation("times_i(a)", (&[6], 6), |[[x, y], ..], _| [-y, x]),
        operation("reduce(a)", (&[6], 1), |[a, ..], _| a),
        operation("halve(a)", (&[4], 3), move |[a, ..], bits| shifted(a, bits - 1)),
        operation("mul(a, b)", (&[2, 1], 1), |[a, b, _], _| product_less(a, b, [0, 0])),
        operation("mul(a, to_twiddle(b))", (&[6, 1], 1), |[a, b, _], _| product_less(a, b, [0, 0])),
        operation("mul_conjugate(a, to_twiddle(b))", (&[6, 1], 1), |[a, [x, y], _], _| {
            product_less(a, [x, -y], [0, 0])
        }),
        operation("times_constant(a, b)", (&[6, 1], 1), |[a, b, _], _| product_less(a, b, [0, 0])),
        operation("scale(a, b.x)", (&[6, 1], 1), |[a, b, _], _| a.map(|part| part * b[0])),
        operation("mul_sub(a, b, c)", (&[1, 1, 1], 1), |[a, b, c], _| product_less(a, b, c)),
        operation("sqr_sub(a, b)", (&[1, 1], 1), |[a, b, _], _| product_less(a, a, b)),
        operation("plus_quarter(a)", (&[1], 2), |[[x, y], ..], bits| [x + (1 << (bits - 2)), y]),
        operation("times_eighth_root(a)", (&[6], 2), move |[[x, y], ..], bits| {
            shifted([x - y, x + y], bits / 2)
        }),
    ];
    all.extend([0, 1, 29, 30, 31].map(|power| {
        let expression = format!("times_power_of_two(a, {power}u)");
        operation(&expression, (&[2], 2), move |[a, ..], _| shifted(a, power))
    }));
    all
}

/// The ends of the range, with each kind of low limb at its own ends, and every form of zero.
fn edges(field: Field, bound: i64) -> Vec<i64> {
    if field == Field::M31 {
        return vec![0, 1, 1 << 15, Q31 / 2, Q31 / 2 + 1, Q31 - 1, Q31];
    }
    let end = bound * U;
    let zeros = (-3..=3).map(|laps| laps * Q61).filter(|zero: &i64| zero.abs() <= end);
    let limbs = [end - 1, Q31 - end, end - HALF, end - HALF / 4, HALF / 4 - 1 - end];
    [end, -end, 1 << 60, -1, Q31].into_iter().chain(limbs).chain(zeros).collect()
}

/// Every combination of edges.
fn operands(field: Field, bounds: &[i64]) -> Vec<[i64; 6]> {
    let mut all = vec![[0; 6]];
    for part in 0..2 * bounds.len() {
        let with = |mut scalars: [i64; 6], edge| {
            scalars[part] = edge;
            scalars
        };
        let edges = edges(field, bounds[part / 2]);
        all =
            all.iter().flat_map(|&scalars| edges.iter().map(move |&e| with(scalars, e))).collect();
    }
    all
}

const KERNEL: &str = "
    kernel void apply(global long2 *results, const global long2 *operands, uint operation) {
      const size_t i = get_global_id(0);
      const ELEMENT a = FROM(operands[3 * i]), b = FROM(operands[3 * i + 1]), c = FROM(operands[3 * i + 2]);
      results[i] = convert_long2(CHOICES a);
    }";

fn check(field: Field, bits: u32, [element, conversion]: [&str; 2]) {
    let context = Context::new(&crate::opencl::select(&Selection::default()).unwrap()).unwrap();
    let operations = operations();
    let choice = |(i, o): (usize, &Operation)| format!("operation == {i} ? {} : ", o.expression);
    let mut defines = Defines::default();
    defines.set("ON_A_GPU", true).set("THREADS", 1).set("ELEMENT", element).set("FROM", conversion);
    defines.set("CHOICES", operations.iter().enumerate().map(choice).collect::<String>());
    let files = [field_files(field), vec![("test.cl", KERNEL)]].concat();
    let source = ProgramSource { name: "test".into(), files, defines, options: Vec::new() };
    let program = context.build(&source, &BuildSettings::default()).unwrap();
    let (kernel, mut queue) =
        (program.kernel("apply").unwrap(), Queue::new(&context, false).unwrap());

    let modulo = |part: i128| part.rem_euclid((1 << bits) - 1);
    for (number, Operation { expression, takes, gives, expected }) in (0u32..).zip(operations) {
        let operands = operands(field, takes);
        let table = context.table(operands.as_flattened()).unwrap();
        let results = context.buffer::<i64>(2 * operands.len()).unwrap();
        let mut copy = context.pinned(2 * operands.len()).unwrap();
        let args = [(&results).into(), (&table).into(), number.into()];
        queue.launch(&kernel, operands.len(), 1, &args).unwrap();
        queue.read(&results, &mut copy).unwrap();

        let range = if field == Field::M31 { 0..=Q31 } else { -gives * U..=gives * U };
        for (scalars, result) in operands.iter().zip(copy.as_chunks::<2>().0) {
            let reduced = [0, 2, 4].map(|i| [scalars[i], scalars[i + 1]].map(|s| modulo(s.into())));
            let is_right = result.map(|s| modulo(s.into())) == expected(reduced, bits).map(modulo);
            let is_in_range = result.iter().all(|part| range.contains(part));
            assert!(is_right && is_in_range, "{expression} of {scalars:?} gave {result:?}");
        }
    }
}

#[test]
fn m61_is_exact_and_keeps_its_bounds() {
    check(Field::M61, 61, ["Major", "convert_long2"]);
}

#[test]
fn m31_is_exact_and_keeps_its_bounds() {
    check(Field::M31, 31, ["M31", "convert_uint2"]);
}
