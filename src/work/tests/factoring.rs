//! P-1 factoring, with published factors from the tests of github.com/cherubrock-seb/PrMers.

use super::*;
use crate::bignum::{Integer, primes_up_to};
use crate::gimps::Pm1Params;

/// A factor of M541, found with B1 = 899.
pub(super) const FROM_STAGE_1: &str = "4312790327";
/// A factor of M569, found with B1 = 9 and B2 = 677.
pub(super) const FROM_STAGE_2: &str = "55470673";

pub(super) fn harness(exponent: u32, b1: u32, b2: u32, known: &[&str]) -> Harness {
    let params = Pm1Params { b1: Some(b1.into()), b2: Some(b2.into()), ..Pm1Params::default() };
    let factors = Factors(known.iter().map(|&factor| factor.into()).collect());
    Harness::new(exponent, Work::Pm1 { params, factors })
}

fn factors(exponent: u32, b1: u32, b2: u32, known: &[&str]) -> Vec<String> {
    harness(exponent, b1, b2, known).finish(SOUND).new_factors().to_vec()
}

/// For each factor f = 2kp + 1 with a small k, the least bounds that find f follow from the order
/// of 3 mod f.
#[test]
fn a_factor_is_found_as_soon_as_the_bounds_reach_its_order() {
    let mut from_stage_2 = 0;
    for p in primes_up_to(700).filter(|&p| p > 300) {
        let candidates = primes_up_to(6000 * p).filter(|f| f % (2 * p) == 1);
        for f in candidates.filter(|&f| Integer::from(f).divides_mersenne(p)) {
            let is_period =
                |n: &u32| Integer::from(3).power_mod(&(2 * p * n).into(), &f.into()).is_one();
            let order = (1..).find(is_period).unwrap();
            let power_in_order =
                |q: u32| (0..).map(|n| q.pow(n)).find(|power| order % (power * q) != 0);
            let mut powers: Vec<u32> =
                primes_up_to(order).flat_map(power_in_order).chain([2, 2]).collect();
            powers.sort_unstable();
            let [.., second, largest] = powers[..] else { unreachable!() };

            let (f, mut others) = (f.to_string(), factors(p, largest, 0, &[]));
            assert_eq!(others.extract_if(.., |other| *other == f).count(), 1, "{f}");
            let others: Vec<&str> = others.iter().map(String::as_str).collect();
            let finds = |b1, b2| factors(p, b1, b2, &others).contains(&f);
            assert!(largest == 2 || !finds(largest - 1, 0), "{f}");
            if primes_up_to(largest).last() == Some(largest) && second < largest {
                assert!(finds(second, largest) && finds(largest - 1, largest), "{f}");
                from_stage_2 += 1;
            }
        }
    }
    assert!(from_stage_2 > 10, "{from_stage_2}");
}

#[test]
fn a_factor_from_stage_1_leaves_stage_2_out_of_the_result() {
    let (found, factors) =
        (harness(541, 899, 200_000_000, &[]).finish(SOUND), vec![FROM_STAGE_1.into()]);
    assert_eq!(found.finding, Finding::Pm1 { b1: 899, b2: None, factors });
    let found = harness(1277, 24, 28, &[]).finish(SOUND);
    assert_eq!(found.finding, Finding::Pm1 { b1: 24, b2: Some(28), factors: vec![] });
}

#[test]
fn factors_that_come_out_together_are_separated() {
    // The GCD is M itself, in stage 1 and in stage 2.
    assert_eq!(factors(11, 100, 0, &[]), ["23", "89"]);
    assert_eq!(factors(29, 1000, 5000, &[]), ["233", "1103", "2089"]);
    assert_eq!(factors(67, 2600, 9000, &[]), ["193707721", "761838257287"]);
    // The GCD is a product of several factors.
    assert_eq!(factors(113, 1000, 0, &[])[..4], ["3391", "23279", "65993", "1868569"]);
}

#[test]
fn neither_a_known_factor_nor_a_prime_cofactor_is_reported() {
    assert_eq!(factors(29, 1000, 0, &["1103"]), ["233", "2089"]);
    for (p, known) in [(3, &[][..]), (13, &[]), (61, &[]), (11, &["23"]), (541, &[FROM_STAGE_1])] {
        assert_eq!(factors(p, 1400, 3000, known), [""; 0], "{p}");
    }
    // M61 is prime. Only stage 2 reaches M itself as a factor, which makes its product zero.
    assert_eq!(factors(61, 400, 1321, &[]), [""; 0]);
}

/// Each run gets a little further, with a new memory limit and so a new pairing of the primes.
#[test]
fn no_prime_is_skipped_however_often_it_stops() {
    let mut random = fastrand::Rng::with_seed(5);
    let (mut stops_in_stage_1, mut stops_in_stage_2) = (0, 0);
    for b2 in (677..9000).step_by(401) {
        let mut harness = harness(569, 9 + b2 % 60, b2, &[]);
        let outcome = loop {
            harness.options.memory = Some(random.u64(..8000));
            let mut reports_left = random.u32(2..8);
            let (outcome, reports) = harness.run(SOUND, None, |_| {
                reports_left = reports_left.saturating_sub(1);
                reports_left == 0
            });
            let stage = reports.last().map(|last| last.stage);
            match outcome {
                Ok(Outcome::Stopped) if stage == Some(Stage::Stage1) => stops_in_stage_1 += 1,
                Ok(Outcome::Stopped) => stops_in_stage_2 += 1,
                outcome => break outcome,
            }
        };
        let Ok(Outcome::PendingGcd(gcd)) = outcome else { panic!("{outcome:?}") };
        let found = gcd.wait(|| false).unwrap();
        assert!(found.new_factors().iter().any(|factor| factor == FROM_STAGE_2), "{b2}: {found:?}");
    }
    assert!(stops_in_stage_1.min(stops_in_stage_2) > 20, "{stops_in_stage_1}, {stops_in_stage_2}");
}

#[test]
fn an_error_anywhere_in_stage_1_is_undone() {
    for (operation, places) in [(Square, 1300), (Multiply, 60), (Prepare, 60), (Load, 5), (Read, 4)]
    {
        for nth in (1..=places).step_by(places as usize / 40 + 1) {
            for tamper in [CORRUPT, ZERO] {
                let found =
                    harness(541, 899, 0, &[]).finish(&FaultInjector::once(operation, nth, tamper));
                assert_eq!(found.new_factors(), [FROM_STAGE_1], "{operation:?} {nth}");
                assert_eq!(found.errors.total(), 1, "{operation:?} {nth}");
            }
        }
    }
}

#[test]
fn stage_1_goes_back_only_to_its_last_check() {
    let injector = FaultInjector::once(Square, 5000, CORRUPT);
    let (reports, found) = harness(541, 10_000, 0, &[]).finish_with_reports(&injector);
    let steps_back = reports.windows(2).filter(|pair| pair[1].iteration < pair[0].iteration);
    let lowest_after = steps_back.map(|pair| pair[1].iteration).min().unwrap();
    assert_eq!(found.errors.gerbicz, 1);
    assert!((1900..2100).contains(&lowest_after), "{lowest_after}");
}

fn after_stage_1(harness: Harness) -> Harness {
    harness.run(SOUND, None, |at| at.stage == Stage::Stage1 && at.iteration == at.total).0.unwrap();
    harness
}

/// Runs stage 1 without faults, and then stage 2 on `engines`.
fn in_stage_2(exponent: u32, b1: u32, b2: u32, engines: Engines) -> TaskResult {
    after_stage_1(harness(exponent, b1, b2, &[])).finish(engines)
}

#[test]
fn a_wrong_power_in_stage_2_is_noticed() {
    for nth in 1..40 {
        let found = in_stage_2(569, 9, 677, &FaultInjector::once(Square, nth, CORRUPT));
        assert_eq!(found.new_factors(), [FROM_STAGE_2], "{nth}");
        assert_eq!(found.errors.total(), 1, "{nth}");
    }
}

#[test]
fn no_error_anywhere_in_stage_2_hides_the_factor() {
    for operation in [Square, Multiply, Prepare, Copy, Load, Read] {
        let total = FaultInjector::count(&[operation], |engines| in_stage_2(569, 9, 1000, engines));
        assert!(total > 0);
        for nth in (1..=total).step_by(total as usize / 60 + 1) {
            let found = in_stage_2(569, 9, 1000, &FaultInjector::once(operation, nth, CORRUPT));
            assert_eq!(found.new_factors(), [FROM_STAGE_2], "{operation:?} {nth}");
        }
    }
}

/// A device whose memory holds `words` words. Each residue takes as many as the transform's length.
struct Bounded {
    engines: FaultInjector,
    words: usize,
}

impl EngineFactory for Bounded {
    fn open(&self, exponent: u32, needs: Needs, want: Want) -> engine::Result<Box<dyn Engine>> {
        let words = (needs.registers + needs.multiplicands) * LENGTHS[1] as usize;
        match want {
            Want::LongerThan(_) if self.engines.open_count() > 0 || words > self.words => {
                Err(engine::Error::Unusable("its memory is in use".into()))
            }
            _ => self.engines.open(exponent, needs, want),
        }
    }

    fn spare_multiplicands(&self, _: u32, needs: Needs, _: Option<u64>) -> engine::Result<usize> {
        Ok(self.words / LENGTHS[0] as usize - needs.registers - needs.multiplicands)
    }
}

#[test]
fn stage_2_moves_to_a_longer_transform_though_its_table_fills_the_device() {
    let engines = FaultInjector::always(|site| {
        if site.length == LENGTHS[0] {
            site.health.roundoff = 0.45;
        }
    });
    let device = Bounded { engines, words: 30 * LENGTHS[0] as usize };
    let found = in_stage_2(569, 9, 60_000, &device);
    assert_eq!((&*found.new_factors()[0], found.length), (FROM_STAGE_2, Some(LENGTHS[1])));
}

#[test]
fn zeroed_data_in_stage_2_is_an_error_and_no_factor() {
    for nth in (1..100).step_by(3) {
        let found = in_stage_2(4201, 9, 500, &FaultInjector::once(Multiply, nth, ZERO));
        assert_eq!((found.new_factors().len(), found.errors.total()), (0, 1), "{nth}");
    }
    let dead = after_stage_1(harness(4201, 9, 500, &[])).fail(&FaultInjector::always(ZERO));
    assert!(matches!(dead, Error::KeepsFailing { .. }), "{dead:?}");
}

/// The multiplications counted include the table, the giant steps, both products and the checks.
#[test]
fn stage_2_takes_few_multiplications_for_each_prime() {
    const PRIMES: u32 = 1_857_859 - 78_498;
    // Memory for 260 table entries and 10 other residues, of 14 bytes each. M107 is prime.
    let harness = harness(107, 1_000_000, 30_000_000, &[]).with(|it| it.memory = Some(270 * 14));
    let count = FaultInjector::count(&[Square, Multiply], |engines| {
        assert_eq!(after_stage_1(harness).finish(engines).new_factors(), [""; 0]);
    });
    let each = f64::from(count) / f64::from(PRIMES);
    assert!((1.0..1.29).contains(&each), "{each}");
}

#[test]
fn a_gcd_that_was_cut_off_is_done_again_without_a_device() {
    let second = harness(569, 9, 677, &[]);
    assert!(matches!(second.run(SOUND, None, |_| false).0, Ok(Outcome::PendingGcd(_))));
    assert_eq!(second.finish(&Builtins(0)).new_factors(), [FROM_STAGE_2]);
    assert_eq!(in_stage_2(541, 899, 5000, &Builtins(0)).new_factors(), [FROM_STAGE_1]);
}

#[test]
fn checkpoints_of_format_1_resume() {
    let harness = harness(569, 9, 677, &[]);
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/checkpoint-1/pm1-569");
    for file in fs::read_dir(fixtures).unwrap().flatten() {
        harness.write(file.file_name(), &fs::read(file.path()).unwrap());
    }
    let (reports, found) = harness.finish_with_reports(SOUND);
    assert!(reports[0].stage == Stage::Stage2 && reports[0].iteration > 30, "{:?}", reports[0]);
    assert_eq!(found.new_factors(), [FROM_STAGE_2]);
}

#[test]
fn a_table_that_the_device_refuses_shrinks_until_it_fits() {
    assert_eq!(harness(569, 9, 60_000, &[]).finish(&Builtins(7)).new_factors()[0], FROM_STAGE_2);
}
