//! Injected faults: none that the checks can detect ever reaches a result.

use super::*;

/// Corrupts an unshifted Lucas-Lehmer residue so that it still passes the Jacobi check but every
/// later residue fails it. Half of all errors make the later residues fail.
fn corrupt_visibly(mut site: Site) {
    let symbol = |value: Modular| value.minus_power_of_two(1).jacobi();
    site.corrupt();
    while symbol(site.value.clone()) != -1
        || symbol(site.value.squared().minus_power_of_two(1)) != 1
    {
        site.corrupt();
    }
}

fn once(exponent: u32, work: Work) -> Harness {
    Harness::new(exponent, work).with(|options| options.ll_once = true)
}

/// Runs the test once for each call of `operation` in it, tampering with that call. Gives how many
/// of the runs counted an error, and how many runs there were.
fn sweep(harness: impl Fn() -> Harness, operation: EngineCall, tamper: fn(Site)) -> (u32, u32) {
    let right = harness().finish(&FaultInjector::always(|_| {}));
    let total = FaultInjector::count(&[operation], |engines| harness().finish(engines));
    let mut noticed = 0;
    for nth in 1..=total {
        let harness = harness();
        let result = harness.finish(&FaultInjector::once(operation, nth, tamper));
        noticed += result.errors.total();
        let (errors, length) = (result.errors, result.length);
        assert!(errors.total() <= 1 && length == right.length, "{operation:?} {nth}: {errors:?}");
        // Finishing again, with no faults, shows that the saved checkpoint is right too.
        for result in [result, harness.finish(SOUND)] {
            let answer = (result.is_prime(), result.residue());
            assert_eq!(answer, (right.is_prime(), right.residue()), "{operation:?} {nth}");
        }
    }
    (noticed, total)
}

const TRANSFERS: [EngineCall; 5] = [Load, Read, Copy, Prepare, Multiply];

#[test]
fn prp_recovers_from_an_error_in_any_operation() {
    for tamper in [CORRUPT, ZERO] {
        for operation in TRANSFERS.into_iter().chain([Square]) {
            let (noticed, total) = sweep(|| Harness::new(67, PRP), operation, tamper);
            assert!(noticed == total && total > 0, "{operation:?}: {noticed} of {total}");
        }
    }
}

#[test]
fn ll_recovers_from_an_error_in_any_operation() {
    // M31 is prime, so zeroing the last step of either copy of the sequence is harmless.
    let cases = [(67, CORRUPT, 0), (67, ZERO, 0), (31, CORRUPT, 0), (31, ZERO, 2)];
    for (exponent, tamper, harmless) in cases {
        for operation in TRANSFERS.into_iter().chain([Square]) {
            let harness = || Harness::new(exponent, Work::Ll).shifted(Some(5));
            let (noticed, total) = sweep(harness, operation, tamper);
            assert!(noticed > 0, "{operation:?}");
            if operation == Square {
                assert_eq!([noticed + harmless, total], [2 * (exponent - 2); 2]);
            }
        }
    }
}

#[test]
fn ll_computed_once_recovers_from_zeros_in_any_operation_and_an_error_in_any_transfer() {
    let harness = |exponent| move || once(exponent, Work::Ll).shifted(Some(5));
    for operation in TRANSFERS.into_iter().chain([Square]) {
        assert!(sweep(harness(67), operation, ZERO).0 > 0, "{operation:?}");
        assert!(sweep(harness(31), operation, ZERO).0 > 0, "{operation:?}");
    }
    for operation in TRANSFERS {
        assert!(sweep(harness(67), operation, CORRUPT).0 > 0, "{operation:?}");
    }
}

#[test]
fn ll_computed_once_recovers_from_an_error_that_jacobi_can_see_in_any_squaring() {
    let harness = || once(67, Work::Ll).shifted(Some(0));
    assert_eq!(sweep(harness, Square, corrupt_visibly), (66, 66));
}

/// Tampers with the unshifted residue of iteration 333 whenever it appears, but only at the
/// shortest transform length.
fn always_at_one_value(harness: &Harness, tamper: fn(Site)) -> FaultInjector {
    let trigger = harness.expected(333);
    FaultInjector::always(move |site| {
        if site.length == LENGTHS[0] && *site.value == trigger {
            tamper(site);
        }
    })
}

/// If both copies of the sequence squared the same numbers, a device that always gets one value
/// wrong would corrupt both alike.
#[test]
fn the_two_chains_of_ll_square_different_numbers() {
    let harness = Harness::new(1277, Work::Ll).shifted(Some(0));
    let result = harness.finish(&always_at_one_value(&harness, CORRUPT));
    assert_eq!((result.res64(), result.errors.device), (KNOWN[1].1, 2));
}

#[test]
fn a_late_error_goes_back_only_to_the_last_good_state() {
    let none = ErrorCounts::default();
    for (work, tamper, res64, expected) in [
        (PRP, CORRUPT, 0x81fda3e5f3d030ef, ErrorCounts { gerbicz: 1, ..none }),
        (Work::Ll, corrupt_visibly, 0x2cc5456d685892e3, ErrorCounts { jacobi: 1, ..none }),
    ] {
        let harness = once(10007, work).shifted(Some(0));
        harness.reach(5000);
        let engines = FaultInjector::once(Square, 4000, tamper);
        let (reports, result) = harness.finish_with_reports(&engines);
        let lowest = reports.iter().map(|progress| progress.iteration).min().unwrap();
        assert_eq!((result.res64(), result.errors, lowest), (res64, expected, 5000));
    }
}

#[test]
fn ll_is_not_prime_just_because_both_last_steps_give_zero() {
    let engines = FaultInjector::at(Square, |nth| (1275..=1276).contains(&nth), ZERO);
    let result = once(1277, Work::Ll).finish(&engines);
    assert_eq!((result.res64(), result.errors.zeroed), (KNOWN[1].1, 1));
}

#[test]
fn high_roundoff_and_reported_faults_are_errors_even_if_the_values_are_right() {
    let none = ErrorCounts::default();
    let cases: [(fn(Site), _); 3] = [
        (|site| site.health.roundoff = 0.4, none),
        (|site| site.health.roundoff = 0.41, ErrorCounts { roundoff: 1, ..none }),
        (|site| site.health.faulted = true, ErrorCounts { device: 1, ..none }),
    ];
    for (work, res64) in KNOWN {
        for (tamper, errors) in cases {
            let engines = FaultInjector::once(Square, 1275, tamper);
            let result = Harness::new(1277, work.clone()).finish(&engines);
            assert_eq!((result.res64(), result.errors), (res64, errors));
        }
    }
}

#[test]
fn an_error_that_repeats_moves_the_test_to_a_longer_transform_for_good() {
    let high_roundoff: fn(Site) = |site| site.health.roundoff = 0.45;
    for (work, tamper, res64, counts) in [
        (PRP, CORRUPT, KNOWN[0].1, (2, 0)),
        (PRP, high_roundoff, KNOWN[0].1, (1, 1)),
        (Work::Ll, corrupt_visibly, KNOWN[1].1, (2, 0)),
        (Work::Ll, high_roundoff, KNOWN[1].1, (1, 1)),
    ] {
        let harness = Harness::new(1277, work).shifted(Some(0));
        let engines = always_at_one_value(&harness, tamper);
        harness.reach_on(&engines, 1000);
        let (start, result) = harness.finish_from(&engines);
        let TaskResult { errors, length, .. } = result;
        assert_eq!((start, result.res64(), length), (1000, res64, Some(LENGTHS[1])));
        assert_eq!((errors.total(), errors.repeated), counts);
    }
}

#[test]
fn a_spoilt_table_is_loaded_again_and_the_transform_stays() {
    for (work, res64) in KNOWN {
        let mut squarings = 0;
        let engines = FaultInjector::always(move |mut site| {
            squarings += u32::from(site.operation == Square);
            if squarings > 500 && site.table_loads == 1 {
                site.corrupt();
            }
        });
        let result = Harness::new(1277, work).finish(&engines);
        let TaskResult { errors, length, .. } = result;
        assert_eq!((result.res64(), errors.total(), length), (res64, 1, Some(LENGTHS[0])));
    }
}

#[test]
fn a_device_that_keeps_failing_ends_the_run_and_harms_no_checkpoint() {
    let stuck_bit_in_reads: fn(Site) = |mut site| {
        if site.operation == Read {
            site.corrupt();
        }
    };
    for (work, res64) in KNOWN {
        for tamper in [ZERO, CORRUPT, stuck_bit_in_reads] {
            for healthy_operations in [0, 300] {
                let harness = Harness::new(1277, work.clone());
                harness.reach(600);
                let before = fs::read(harness.checkpoint(600)).unwrap();
                let mut operations = 0;
                let engines = FaultInjector::always(move |site| {
                    operations += 1;
                    if operations > healthy_operations {
                        tamper(site);
                    }
                });
                assert!(matches!(harness.fail(&engines), Error::KeepsFailing { .. }));
                assert_eq!(harness.saved(), [600]);
                assert_eq!(fs::read(harness.checkpoint(600)).unwrap(), before);
                assert_eq!(harness.finish(SOUND).res64(), res64);
            }
        }
    }
}
