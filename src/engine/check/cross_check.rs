//! Compares an engine with the built-in one, on random residues of full size.

use crate::engine::builtin::Builtin;
use crate::engine::{Comparison, Engine, Health, Multiplicand, Needs, Register, Result, Step};
use crate::residue::Residue;

pub(crate) const NEEDS: Needs = Needs { registers: 2, multiplicands: 2 };
const X: Register = Register(0);
const Y: Register = Register(1);

/// Returns the engine's health if its results match the built-in engine's, and otherwise `None`.
pub(crate) fn agrees(engine: &mut dyn Engine, exponent: u32) -> Result<Option<Health>> {
    let (outcome, expected) = std::thread::scope(|scope| {
        let expected = scope.spawn(|| exercise(&mut Builtin::new(exponent, NEEDS), exponent));
        (exercise(engine, exponent), expected.join().expect("the built-in engine does not panic"))
    });
    let agreed = outcome? == expected?;
    Ok(agreed.then_some(engine.settle()?))
}

/// Runs every operation. The last step of a `square` call uses other kernels than the earlier
/// steps, so tripling and subtracting are each tried both as a last step and as an earlier one.
fn exercise(engine: &mut dyn Engine, exponent: u32) -> Result<([Comparison; 2], Residue)> {
    let minus = Step::MinusPowerOfTwo;
    engine.load(X, &Residue::random(exponent, 1))?;
    engine.copy(Y, X)?;
    let copied = engine.compare(X, Y)?;
    engine.square(X, &[Step::Plain, minus(exponent - 1), Step::Tripled, minus(exponent / 3)])?;
    engine.prepare(Multiplicand(0), X)?;
    engine.square(Y, &[minus(0), Step::Tripled])?;
    engine.multiply(Y, Multiplicand(0))?;
    engine.prepare(Multiplicand(1), Y)?;
    engine.multiply_by_differences(
        Y,
        &[(0, 1), (1, 0)].map(|(a, b)| (Multiplicand(a), Multiplicand(b))),
    )?;
    Ok(([copied, engine.compare(X, Y)?], engine.read(Y)?.into_residue()))
}
