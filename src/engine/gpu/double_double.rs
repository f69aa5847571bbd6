//! Roots of unity and of two in double-double arithmetic, to about 100 bits. Round-off limits the
//! exponent that a length can take, so table entries are computed at this precision and rounded
//! only once.

use twofloat::{TwoFloat, consts};

/// How many terms of the exponential series give 100 bits, for arguments up to pi / 4.
const TERMS: u32 = 26;

/// The terms x^n / n! of the exponential series.
fn series(x: TwoFloat) -> impl Iterator<Item = TwoFloat> {
    (1..=TERMS).scan(TwoFloat::from(1.0), move |next, n| {
        Some(std::mem::replace(next, *next * x / f64::from(n)))
    })
}

/// exp(2 pi i power / order), as (cos, sin). It is exact on the axes.
pub(super) fn root_of_unity(power: u64, order: u32) -> [TwoFloat; 2] {
    let order = i64::from(order);
    let quarters = 4 * (power % order as u64) as i64;
    let nearest_axis = (quarters + order / 2) / order;
    let angle = consts::FRAC_PI_2 * (quarters - nearest_axis * order) as f64 / order as f64;
    let mut parts = [TwoFloat::from(0.0); 2];
    // Term n of exp(i angle) has the factor i^n, and `nearest_axis` adds further factors of i.
    for (turns, term) in (nearest_axis as usize..).zip(series(angle)) {
        parts[turns % 2] += if turns % 4 < 2 { term } else { -term };
    }
    parts
}

/// 2^(power / order), for |power| <= order.
pub(super) fn root_of_two(power: i64, order: u32) -> TwoFloat {
    series(consts::LN_2 * power as f64 / f64::from(order)).fold(0.0.into(), |sum, term| sum + term)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_close(value: TwoFloat, expected: f64) {
        assert!((value - expected).hi().abs() < 1e-27, "{value:?} is not {expected}");
    }

    #[test]
    fn roots_of_unity_are_exact_to_twice_the_digits() {
        assert_close(root_of_unity(1, 6)[0], 0.5);
        assert_close(root_of_unity(7, 12)[1], -0.5);
        let [cos, sin] = root_of_unity(3, 8);
        assert_close(cos * sin, -0.5);
        assert_eq!(root_of_unity(7, 4).map(|part| part.hi()), [0.0, -1.0]);
        for power in 0..15 {
            let angle = std::f64::consts::TAU * power as f64 / 15.0;
            let [cos, sin] = root_of_unity(power, 15);
            assert_close(cos * cos + sin * sin, 1.0);
            assert!((cos.hi() - angle.cos()).hypot(sin.hi() - angle.sin()) < 1e-14);
        }
    }

    #[test]
    fn roots_of_two_are_exact_to_twice_the_digits() {
        let root = root_of_two(2, 3);
        assert_close(root * root * root, 4.0);
        assert_close(root_of_two(-7, 7), 0.5);
    }
}
