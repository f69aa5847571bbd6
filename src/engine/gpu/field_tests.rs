//! Tests the kernels' arithmetic mod a prime against 128-bit integers, at the edges of the bounds
//! that `cl/field_prime.cl` and `cl/fft_butterfly.cl` state. On an NVIDIA GPU this tests the inline
//! assembly, and elsewhere the portable code that replaces it.

use super::prime_roots::PrimeRoots;
use super::programs::{embedded, field_files};
use crate::device::Selection;
use crate::engine::plan::Field;
use crate::opencl::{self, Arg, BuildSettings, Context, Defines, Part, ProgramSource, Queue};

/// x + iy
type Pair = [i128; 2];
type Expected<T> = Box<dyn Fn(&[Pair]) -> T>;

const MOST_OPERANDS: usize = 18;
/// Cases per operation: enough that many sums have all 8 terms at their maximum, or minimum.
const CASES: usize = 4000;

struct Operation {
    /// OpenCL code that reads its operands from the array `x`, and writes its results to the start
    /// of `x`.
    statement: String,
    /// The largest magnitude that each operand may have.
    takes: Vec<i64>,
    gives: i64,
    expected: Expected<Vec<Pair>>,
}

/// The largest prime that a field allows for roots of unity of a given order. The largest comes
/// nearest to overflowing.
struct Prime {
    roots: PrimeRoots,
    field: Field,
}

impl Prime {
    fn new(field: &str, order: u32) -> Self {
        let field = Field::parse(field).unwrap();
        Self { roots: PrimeRoots::new(field.primes(2 * order).unwrap()[0]), field }
    }

    /// The largest integer below `units` * U, where U = 2^31 / headroom as in `cl/field_prime.cl`.
    fn bound(&self, units: f64) -> i64 {
        (units * 2f64.powi(31) / f64::from(self.field.headroom())) as i64 - 1
    }

    fn wide(&self) -> f64 {
        self.field.headroom().into()
    }
}

fn times([ax, ay]: Pair, [bx, by]: Pair) -> Pair {
    [ax * bx - ay * by, ax * by + ay * bx]
}

fn plus(a: Pair, b: Pair) -> Pair {
    [a[0] + b[0], a[1] + b[1]]
}

fn minus(a: Pair, b: Pair) -> Pair {
    [a[0] - b[0], a[1] - b[1]]
}

fn field_operations(prime: &Prime) -> Vec<Operation> {
    let q = i128::from(prime.roots.q);
    let over = |divisor: u64| i128::from(prime.roots.quotient(1, divisor));
    let (half, unit) = (over(2), over(1 << 32));
    // The Montgomery product.
    let mul = move |a: Pair, b: Pair| times(a, b).map(|part| part % q * unit % q);
    let (wide, twiddle) = (prime.wide(), 1.0 - q as f64 / 2.0 / prime.bound(1.0) as f64);

    let mut all = Vec::new();
    let mut add = |expression: &str, takes: &[f64], gives, expected: Expected<Pair>| {
        all.push(Operation {
            statement: format!("x[0] = {expression};"),
            takes: takes.iter().map(|&units| prime.bound(units)).collect(),
            gives: prime.bound(gives),
            expected: Box::new(move |x| vec![expected(x)]),
        });
    };
    add("reduce(x[0])", &[wide], 0.5, Box::new(|x| x[0]));
    add("halve(x[0])", &[wide - 1.0], wide / 2.0, Box::new(move |x| x[0].map(|part| part * half)));
    add("plus_quarter(x[0])", &[1.0], 1.5, Box::new(|x| plus(x[0], [1 << 30, 0])));
    for takes in [[wide, twiddle], [1.0, 2.0]] {
        add("mul(x[0], x[1])", &takes, 1.0, Box::new(move |x| mul(x[0], x[1])));
    }
    add("sqr(x[0])", &[1.0], 1.0, Box::new(move |x| mul(x[0], x[0])));
    type Factor = fn(Pair) -> Pair;
    let with_twiddles: [(&str, f64, Factor); 4] = [
        ("mul_conjugate", 1.0, |[x, y]| [x, -y]),
        ("times_real_part", 0.75, |[x, _]| [x, 0]),
        ("times_imaginary_part", 0.75, |[_, y]| [0, y]),
        ("times_eighth_root", 1.5, |[x, _]| [x, x]),
    ];
    for (name, gives, factor) in with_twiddles {
        let expected = Box::new(move |x: &[Pair]| mul(x[0], factor(x[1])));
        add(&format!("{name}(x[0], x[1])"), &[wide, twiddle], gives, expected);
    }
    // The squaring and the multiplication of `cl/pass_columns.cl`, with the value of
    // `pairing_factor` in x[2].
    add(
        "from_product(add_square(product(x[2], sqr(sub(x[0], x[1]))), x[0]))",
        &[0.5, 0.5, 1.55],
        1.0,
        Box::new(move |x| {
            plus(mul(x[2], mul(minus(x[0], x[1]), minus(x[0], x[1]))), mul(x[0], x[0]))
        }),
    );
    add(
        "from_product(add_product(product(x[2], mul(sub(x[0], x[1]), sub(x[3], x[4]))), x[0], x[3]))",
        &[0.5, 0.5, 1.55, 1.0, 1.0],
        1.0,
        Box::new(move |x| {
            plus(mul(x[2], mul(minus(x[0], x[1]), minus(x[3], x[4]))), mul(x[0], x[3]))
        }),
    );
    all
}

/// Tests `dft` of one radix. An overflow within it would leave a wrong residue.
fn butterfly(prime: &Prime, radix: u32) -> Operation {
    let root = |power| prime.roots.root_of_unity(power, radix).map(i128::from);
    let roots = Vec::from_iter((0..radix.into()).map(root));
    Operation {
        statement: format!("dft_test_{radix}(x, false);"),
        takes: vec![prime.bound(1.0); roots.len()],
        gives: prime.bound(prime.wide()),
        expected: Box::new(move |x| {
            let term = |j: usize, k: usize| times(x[j], roots[j * k % roots.len()]);
            (0..x.len()).map(|k| (0..x.len()).map(|j| term(j, k)).fold([0, 0], plus)).collect()
        }),
    }
}

const KERNEL: &str = "
    kernel void apply(global int2 *results, const global int2 *operands, uint operation) {
      Element x[OPERANDS];
      FOR(i, OPERANDS) x[i] = (Element){(Complex)(0), {operands[get_global_id(0) * OPERANDS + i]}};
      STATEMENTS
      FOR(i, OPERANDS) results[get_global_id(0) * OPERANDS + i] = x[i].residues[0];
    }";

fn source(prime: &Prime, radices: &[u32], operations: &[Operation]) -> ProgramSource {
    let mut parts =
        [field_files(prime.field), embedded(&["fft_small.cl", "fft_names.cl"])].concat();
    let mut defines = Defines::default();
    for &radix in radices {
        parts.push(Part::Defines(Defines::default().set("STAGE", radix).clone()));
        parts.extend(embedded(&["fft_butterfly.cl"]));
        let root =
            |power| prime.roots.root_of_unity(power, radix).map(|x| prime.roots.montgomery(x));
        let roots = (0..radix.into()).flat_map(|power| [0u64, bytemuck::cast(root(power))]);
        defines.set(&format!("RADIX_ROOTS_{radix}"), Vec::from_iter(roots));
    }
    parts.push(Part::File("test.cl", KERNEL));
    let choice = |(i, o): (usize, &Operation)| format!("if (operation == {i}) {} ", o.statement);
    defines
        .set("ON_A_GPU", false)
        .set("THREADS", 1)
        .set("PRIMES", 1)
        .set("PRIME_LIST", [prime.roots.q as u32])
        .set("HEADROOM", prime.field.headroom())
        .set("ONE_COMPONENT", false)
        .set("PASS", "test")
        .set("RADIX", "STAGE")
        .set("OPERANDS", MOST_OPERANDS)
        .set("STATEMENTS", operations.iter().enumerate().map(choice).collect::<String>());
    ProgramSource { name: "test".into(), defines, parts, options: Vec::new() }
}

/// A random value within ±`bound`, usually at or near one end of that range, and always so if
/// `case` is a multiple of 3.
fn scalar(rng: &mut fastrand::Rng, bound: i64, case: usize) -> i32 {
    let magnitude = match rng.u8(..8) {
        0 if !case.is_multiple_of(3) => 0,
        1 | 2 if !case.is_multiple_of(3) => rng.i64(0..=bound),
        3 => bound - rng.i64(0..1 << 16),
        _ => bound,
    };
    (if rng.bool() { magnitude } else { -magnitude }) as i32
}

fn check(prime: &Prime, radices: &[u32], mut operations: Vec<Operation>) {
    operations.extend(radices.iter().map(|&radix| butterfly(prime, radix)));
    let context = Context::new(&opencl::select(&Selection::default()).unwrap()).unwrap();
    let source = source(prime, radices, &operations);
    let program = context.build(&source, &BuildSettings::default()).unwrap();
    let (kernel, mut queue) =
        (program.kernel("apply").unwrap(), Queue::new(&context, false).unwrap());
    let modulo = |pair: Pair| pair.map(|part| part.rem_euclid(prime.roots.q.into()));
    let mut rng = fastrand::Rng::with_seed(1);

    for (number, Operation { statement, takes, gives, expected }) in (0u32..).zip(operations) {
        let mut operands = vec![[[0; 2]; MOST_OPERANDS]; CASES];
        for (case, elements) in operands.iter_mut().enumerate() {
            for (element, &bound) in elements.iter_mut().zip(&takes) {
                *element = [0; 2].map(|_| scalar(&mut rng, bound, case));
            }
        }
        let table = context.table(operands.as_flattened()).unwrap();
        let results = context.buffer::<[i32; 2]>(CASES * MOST_OPERANDS).unwrap();
        let mut copy = context.pinned(CASES * MOST_OPERANDS).unwrap();
        queue
            .launch(&kernel, CASES, 1, &[(&results).into(), (&table).into(), Arg::value(&number)])
            .unwrap();
        queue.read(&results, &mut copy).unwrap();

        for (elements, outcomes) in operands.iter().zip(copy.chunks(MOST_OPERANDS)) {
            let x = Vec::from_iter(elements[..takes.len()].iter().map(|pair| pair.map(i128::from)));
            for (outcome, right) in outcomes.iter().zip(expected(&x)) {
                let is_right = modulo(outcome.map(i128::from)) == modulo(right);
                let is_in_range = outcome.iter().all(|&part| i64::from(part).abs() <= gives);
                assert!(is_right && is_in_range, "{statement} of {x:?} gave {outcome:?}");
            }
        }
    }
}

const FIELDS: [&str; 2] = ["FP32+2P28", "FP32+2P29"];

#[test]
fn the_arithmetic_is_exact_and_keeps_its_bounds() {
    for prime in FIELDS.map(|field| Prime::new(field, 16)) {
        check(&prime, &[2, 4, 8, 16], field_operations(&prime));
    }
}

#[test]
fn butterflies_of_the_usual_odd_factors_are_exact_at_their_bounds() {
    for prime in FIELDS.map(|field| Prime::new(field, 4 * 9 * 5 * 7)) {
        check(&prime, &[3, 5, 6, 7, 9, 10, 12, 14, 18], Vec::new());
    }
}

#[test]
fn butterflies_of_the_longest_transforms_are_exact_at_their_bounds() {
    for (order, radices) in [(4 * 11 * 15, &[11, 15][..]), (4 * 13, &[13])] {
        for prime in FIELDS.map(|field| Prime::new(field, order)) {
            check(&prime, radices, Vec::new());
        }
    }
}
