//! Cofactors, residue types, and the tasks that are refused.

use super::*;

#[test]
fn cofactors_have_the_known_results() {
    for (exponent, factors, is_prime) in [
        (11, &["23"][..], true),
        (29, &["233"], false),
        (29, &["233", "1103"], true),
        (29, &["256999"], true),
        (47, &["2351"], false),
        (47, &["4513", "2351"], true),
        (67, &["761838257287"], true),
        (1063, &["1485761479"], true),
    ] {
        let result = Harness::new(exponent, prp_work(factors, 0)).finish(SOUND);
        assert_eq!(result.is_prime(), is_prime, "M{exponent} {factors:?}");
        assert_eq!(result.residue(), Harness::new(exponent, PRP).finish(SOUND).residue());
    }
    let result = Harness::new(47, prp_work(&["2351"], 0)).finish(SOUND);
    assert_eq!(result.res64(), 0x0000421b7bf90ca4);
}

#[test]
fn no_error_in_any_squaring_hides_a_prime_cofactor() {
    // 156 squarings: 80 for the test, 20 for its Gerbicz check, and twice 28 for 3^factor.
    for nth in 1..=156 {
        let engines = FaultInjector::once(Square, nth, CORRUPT);
        let result = Harness::new(67, prp_work(&["193707721"], 0)).finish(&engines);
        assert_eq!((result.is_prime(), result.errors.total()), (true, 1), "{nth}");
    }
}

#[test]
fn each_residue_type_is_its_power_of_three_even_after_another_type_has_finished() {
    for exponent in [3, 5, 11, 19, 23, 41, 59, 61] {
        let m = (1u128 << exponent) - 1;
        let power = |n: u128| {
            (0..64).rev().fold(1, |x, bit| x * x % m * if n >> bit & 1 == 1 { 3 } else { 1 } % m)
        };
        let mut harness = Harness::new(exponent, PRP);
        for (residue_type, n) in (1..).zip([m - 1, (m - 1) / 2, m + 1, m.div_ceil(2)]) {
            harness.task = valid(exponent, prp_work(&[], residue_type));
            let result = harness.finish(SOUND);
            assert_eq!(u128::from(result.res64()), power(n), "M{exponent} {residue_type}");
            assert_eq!(result.is_prime(), [3, 5, 19, 61].contains(&exponent));
        }
    }
}

#[test]
fn another_residue_type_or_a_cofactor_stops_and_resumes() {
    let type_4 = Harness::new(1063, prp_work(&[], 4));
    let cofactor = Harness::new(1063, prp_work(&["1485761479"], 0));
    for harness in [&type_4, &cofactor] {
        harness.stop_when(SOUND, |progress| progress.iteration > 500);
    }
    let (start, result) = type_4.finish_from(SOUND);
    assert_eq!((start > 500, result.residue()), (true, &type_4.expected(1062).to_residue()));
    let (start, result) = cofactor.finish_from(SOUND);
    assert!(start > 500 && result.is_prime());
}

#[test]
fn only_a_prime_exponent_within_the_limit_is_taken() {
    let refusal = |exponent| ValidTask::new(Task { exponent, work: Work::Ll }).err();
    assert_eq!(refusal(1), Some(InvalidTask::TooSmall(1)));
    assert_eq!([2, 4_294_967_291].map(refusal), [None, None]);
    assert_eq!(refusal(u32::MAX), Some(InvalidTask::TooLarge(u32::MAX)));
    for (exponent, factor) in [(4, 2), (19997 * 19997, 19997)] {
        assert_eq!(refusal(exponent), Some(InvalidTask::Composite { exponent, factor }));
    }
}

#[test]
fn what_cannot_be_done_exactly_is_refused() {
    let refusal = |factors: &[&str], residue_type| {
        ValidTask::new(Task { exponent: 29, work: prp_work(factors, residue_type) }).err()
    };
    for factor in ["0", "1", "2", "235", "", "-233", "233.0"] {
        let expected = InvalidTask::NotAFactor { exponent: 29, factor: factor.into() };
        assert_eq!(refusal(&[factor], 0), Some(expected));
    }
    assert_eq!(refusal(&["233", "233"], 0), Some(InvalidTask::RepeatedFactor));
    assert_eq!(refusal(&["233", "1103", "2089"], 0), Some(InvalidTask::NoCofactor));
    assert_eq!(refusal(&["233"; 101], 0), Some(InvalidTask::TooManyFactors));
    assert_eq!(refusal(&["233"], 1), Some(InvalidTask::TypeWithFactors(1)));
    assert_eq!(refusal(&[], 6), Some(InvalidTask::ResidueType(6)));
}
