//! An engine without faults gives the known answers, in no more operations than planned.

use super::*;

#[test]
fn small_exponents_give_exactly_the_mersenne_primes() {
    for work in [PRP, Work::Ll] {
        let exponents =
            (2..=130).filter(|&p| ValidTask::new(Task { exponent: p, work: work.clone() }).is_ok());
        let is_prime = |&p: &u32| {
            let result = Harness::new(p, work.clone()).shifted(None).finish(SOUND);
            assert_eq!(result.errors, ErrorCounts::default(), "M{p}");
            result.is_prime()
        };
        let primes: Vec<u32> = exponents.filter(is_prime).collect();
        assert_eq!(primes, [2, 3, 5, 7, 13, 17, 19, 31, 61, 89, 107, 127]);
    }
}

#[test]
fn every_shift_gives_the_same_residue_and_is_the_one_reported() {
    for exponent in [3, 5, 7, 11] {
        for shift in 0..exponent {
            let harness = Harness::new(exponent, Work::Ll).shifted(Some(shift));
            let result = harness.finish(SOUND);
            let residue = harness.expected(exponent - 2).to_residue();
            assert_eq!((result.residue(), result.shift()), (&residue, shift));
        }
    }
}

#[test]
fn any_iteration_can_be_reached_in_any_order_and_leaves_a_checkpoint() {
    for (work, res64) in KNOWN {
        let harness = Harness::new(1277, work);
        for iteration in [1000, 0, 1, 7, 19, 20, 21, 999, 1001, 1001, 500, 1274] {
            assert_eq!(harness.reach(iteration), harness.expected(iteration).to_residue().res64());
            let near = iteration.saturating_sub(19)..=iteration;
            assert!(iteration == 0 || harness.saved().iter().any(|saved| near.contains(saved)));
            assert!(!harness.saved().contains(&0));
        }
        assert_eq!(harness.finish(SOUND).res64(), res64);
    }
}

#[test]
fn a_short_run_of_a_large_exponent_gives_the_known_residue() {
    assert_eq!(Harness::new(859_447, PRP).reach(400), 0xce9c74784b730580);
}

#[test]
fn a_hundred_blocks_cost_one_more_block_and_a_product_each() {
    let count = |call| {
        FaultInjector::count(&[call], |engines| Harness::new(2203, PRP).reach_on(engines, 2000))
    };
    // The Gerbicz check adds two multiplications, and each of three register reads adds one.
    assert_eq!((count(Square), count(Multiply)), (2000 + 20, 100 + 5));
}
