//! P-1. The factors are published ones, from the tests of github.com/cherubrock-seb/PrMers.

use std::cell::Cell;
use std::rc::Rc;

use super::fault_injector::{EngineCall, FaultInjector, LENGTHS, Site};
use super::*;
use crate::bignum::{Integer, primes_up_to};
use crate::gimps::Pm1Params;

/// Of M541, with B1 = 899.
pub(super) const FROM_STAGE_1: &str = "4312790327";
/// Of M569, with B1 = 9 and B2 = 677.
pub(super) const FROM_STAGE_2: &str = "55470673";

pub(super) fn harness(exponent: u32, b1: u32, b2: u32, known: &[&str]) -> Harness {
    let params = Pm1Params { b1: Some(b1.into()), b2: Some(b2.into()), ..Pm1Params::default() };
    let factors = Factors(known.iter().map(|&factor| factor.into()).collect());
    Harness::new(exponent, Work::Pm1 { params, factors })
}

pub(super) fn found(outcome: Result<Outcome, Error>) -> TaskResult {
    match outcome.unwrap() {
        Outcome::PendingGcd(gcd) => gcd.wait(|| false).unwrap(),
        other => panic!("{other:?}"),
    }
}

impl Harness {
    fn factor(&self, engines: &dyn EngineFactory) -> TaskResult {
        found(self.watch(engines, None, |_| false))
    }
}

fn factors(exponent: u32, b1: u32, b2: u32, known: &[&str]) -> Vec<String> {
    harness(exponent, b1, b2, known).factor(&BuiltinEngines).new_factors().to_vec()
}

/// For each factor f = 2kp + 1 with a small k, the bounds follow from the order of 3 mod f.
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
    let found = harness(541, 899, 200_000_000, &[]).factor(&BuiltinEngines);
    assert_eq!(
        found.finding,
        Finding::Pm1 { b1: 899, b2: None, factors: vec![FROM_STAGE_1.into()] }
    );
    let found = harness(1277, 24, 28, &[]).factor(&BuiltinEngines);
    assert_eq!(found.finding, Finding::Pm1 { b1: 24, b2: Some(28), factors: vec![] });
}

#[test]
fn factors_that_come_out_together_are_separated() {
    // The whole number, in stage 1 and in stage 2.
    assert_eq!(factors(11, 100, 0, &[]), ["23", "89"]);
    assert_eq!(factors(29, 1000, 5000, &[]), ["233", "1103", "2089"]);
    assert_eq!(factors(67, 2600, 9000, &[]), ["193707721", "761838257287"]);
    // A part of it.
    assert_eq!(factors(113, 1000, 0, &[])[..4], ["3391", "23279", "65993", "1868569"]);
}

#[test]
fn neither_a_known_factor_nor_a_prime_cofactor_is_reported() {
    assert_eq!(factors(29, 1000, 0, &["1103"]), ["233", "2089"]);
    for (p, known) in [(3, &[][..]), (13, &[]), (61, &[]), (11, &["23"]), (541, &[FROM_STAGE_1])] {
        assert_eq!(factors(p, 1400, 3000, known), [""; 0], "{p}");
    }
    // Here stage 2 is the first to find the whole number, and its product is zero.
    assert_eq!(factors(61, 400, 1321, &[]), [""; 0]);
}

/// Each run gets a little further, with another amount of memory and so another pairing.
#[test]
fn no_prime_is_skipped_however_often_it_stops() {
    let mut random = fastrand::Rng::with_seed(5);
    let (mut stops_in_stage_1, mut stops_in_stage_2) = (0, 0);
    for b2 in (677..9000).step_by(401) {
        let mut harness = harness(569, 9 + b2 % 60, b2, &[]);
        let outcome = loop {
            harness.memory = Some(random.u64(..8000));
            let (mut reports_left, mut stage) = (random.u32(2..8), Stage::Testing);
            let outcome = harness.watch(&BuiltinEngines, None, |progress| {
                (reports_left, stage) = (reports_left.saturating_sub(1), progress.stage);
                reports_left == 0
            });
            match outcome {
                Ok(Outcome::Stopped) if stage == Stage::Stage1 => stops_in_stage_1 += 1,
                Ok(Outcome::Stopped) => stops_in_stage_2 += 1,
                outcome => break outcome,
            }
        };
        let found = found(outcome);
        assert!(found.new_factors().iter().any(|factor| factor == FROM_STAGE_2), "{b2}: {found:?}");
    }
    assert!(stops_in_stage_1.min(stops_in_stage_2) > 20, "{stops_in_stage_1}, {stops_in_stage_2}");
}

#[test]
fn an_error_anywhere_in_stage_1_is_undone() {
    use EngineCall::*;
    for (operation, places) in [(Square, 1300), (Multiply, 60), (Prepare, 60), (Load, 5), (Read, 4)]
    {
        for nth in (1..=places).step_by(places as usize / 40 + 1) {
            for tamper in [|mut site: Site| site.corrupt(), |mut site: Site| site.zero()] {
                let found =
                    harness(541, 899, 0, &[]).factor(&FaultInjector::once(operation, nth, tamper));
                assert_eq!(found.new_factors(), [FROM_STAGE_1], "{operation:?} {nth}");
                assert_eq!(found.errors.total(), 1, "{operation:?} {nth}");
            }
        }
    }
}

#[test]
fn stage_1_goes_back_only_to_its_last_check() {
    let (harness, mut lowest_after, mut highest) = (harness(541, 10_000, 0, &[]), u32::MAX, 0);
    let injector = FaultInjector::once(EngineCall::Square, 5000, |mut site| site.corrupt());
    let outcome = harness.watch(&injector, None, |progress| {
        highest = highest.max(progress.iteration);
        if progress.iteration < highest {
            lowest_after = lowest_after.min(progress.iteration);
        }
        false
    });
    assert_eq!(found(outcome).errors.gerbicz, 1);
    assert!((1900..2100).contains(&lowest_after), "{lowest_after}");
}

/// Only stage 2 runs on `engines`.
fn in_stage_2(harness: &Harness, engines: &dyn EngineFactory) -> Result<Outcome, Error> {
    let stopped = harness.watch(&BuiltinEngines, None, |progress| {
        progress.stage == Stage::Stage1 && progress.iteration == progress.total
    });
    stopped.unwrap();
    harness.watch(engines, None, |_| false)
}

#[test]
fn a_wrong_power_in_stage_2_is_noticed() {
    for nth in 1..40 {
        let injector = FaultInjector::once(EngineCall::Square, nth, |mut site| site.corrupt());
        let found = found(in_stage_2(&harness(569, 9, 677, &[]), &injector));
        assert_eq!(
            (found.new_factors().to_vec(), found.errors.total()),
            (vec![FROM_STAGE_2.to_owned()], 1),
            "{nth}"
        );
    }
}

#[test]
fn no_error_anywhere_in_stage_2_hides_the_factor() {
    use EngineCall::*;
    for operation in [Square, Multiply, Prepare, Copy, Load, Read] {
        let total = Rc::new(Cell::new(0));
        let counter = total.clone();
        let count =
            move |site: Site| counter.update(|n| n + u32::from(site.operation == operation));
        found(in_stage_2(&harness(569, 9, 1000, &[]), &FaultInjector::always(count)));
        assert!(total.get() > 0);
        for nth in (1..=total.get()).step_by(total.get() as usize / 60 + 1) {
            let injector = FaultInjector::once(operation, nth, |mut site| site.corrupt());
            let found = found(in_stage_2(&harness(569, 9, 1000, &[]), &injector));
            assert_eq!(found.new_factors(), [FROM_STAGE_2], "{operation:?} {nth}");
        }
    }
}

/// A device with room for so many words, where a residue takes a transform's length.
struct Bounded {
    engines: FaultInjector,
    words: usize,
}

impl EngineFactory for Bounded {
    fn open(&self, exponent: u32, needs: Needs, _: u32) -> engine::Result<Box<dyn Engine>> {
        self.engines.open(exponent, needs, 0)
    }

    fn spare_multiplicands(&self, _: u32, needs: Needs, _: Option<u64>) -> engine::Result<usize> {
        Ok(self.words / LENGTHS[0] as usize - needs.registers - needs.multiplicands)
    }

    fn open_longer(
        &self,
        p: u32,
        needs: Needs,
        length: u32,
    ) -> engine::Result<Option<Box<dyn Engine>>> {
        let words = (needs.registers + needs.multiplicands) * LENGTHS[1] as usize;
        match self.engines.open_count() == 0 && words <= self.words {
            true => self.engines.open_longer(p, needs, length),
            false => Err(engine::Error::Unusable("its memory is in use".into())),
        }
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
    let found = found(in_stage_2(&harness(569, 9, 60_000, &[]), &device));
    assert_eq!((&*found.new_factors()[0], found.length), (FROM_STAGE_2, Some(LENGTHS[1])));
}

#[test]
fn zeroed_data_in_stage_2_is_an_error_and_no_factor() {
    for nth in (1..100).step_by(3) {
        let injector = FaultInjector::once(EngineCall::Multiply, nth, |mut site| site.zero());
        let found = found(in_stage_2(&harness(4201, 9, 500, &[]), &injector));
        assert_eq!((found.new_factors().len(), found.errors.total()), (0, 1), "{nth}");
    }
    let dead =
        in_stage_2(&harness(4201, 9, 500, &[]), &FaultInjector::always(|mut site| site.zero()));
    assert!(matches!(dead, Err(Error::KeepsFailing { .. })), "{dead:?}");
}

/// Counts what the engine is asked for: the table, the giant steps, both products and the checks.
#[test]
fn stage_2_takes_few_multiplications_for_each_prime() {
    const PRIMES: u32 = 1_857_859 - 78_498;
    let count = Rc::new(Cell::new(0));
    let counter = FaultInjector::always({
        let count = count.clone();
        move |site| {
            let is_product = matches!(site.operation, EngineCall::Square | EngineCall::Multiply);
            count.set(count.get() + u32::from(is_product));
        }
    });
    // 260 entries and 10 other residues, of 14 bytes each. This M is prime.
    let harness = Harness { memory: Some(270 * 14), ..harness(107, 1_000_000, 30_000_000, &[]) };
    assert_eq!(found(in_stage_2(&harness, &counter)).new_factors(), [""; 0]);
    let each = f64::from(count.get()) / f64::from(PRIMES);
    println!("{each} multiplications for each prime");
    assert!((1.0..1.29).contains(&each), "{each}");
}

struct NoDevice;

impl EngineFactory for NoDevice {
    fn open(&self, _: u32, _: Needs, _: u32) -> engine::Result<Box<dyn Engine>> {
        Err(engine::Error::Unusable("there is no device".into()))
    }

    fn open_longer(&self, _: u32, _: Needs, _: u32) -> engine::Result<Option<Box<dyn Engine>>> {
        Ok(None)
    }
}

#[test]
fn a_gcd_that_was_cut_off_is_done_again_without_a_device() {
    let second = harness(569, 9, 677, &[]);
    assert!(matches!(second.watch(&BuiltinEngines, None, |_| false), Ok(Outcome::PendingGcd(_))));
    assert_eq!(second.factor(&NoDevice).new_factors(), [FROM_STAGE_2]);
    let first = harness(541, 899, 5000, &[]);
    assert_eq!(found(in_stage_2(&first, &NoDevice)).new_factors(), [FROM_STAGE_1]);
}

#[test]
fn checkpoints_of_format_1_resume() {
    let harness = harness(569, 9, 677, &[]);
    let (task_lock, fixtures) = (harness.task_lock(), "/tests/fixtures/checkpoint-1/pm1-569");
    for file in fs::read_dir(env!("CARGO_MANIFEST_DIR").to_owned() + fixtures).unwrap().flatten() {
        fs::copy(file.path(), task_lock.folder().join(file.file_name())).unwrap();
    }
    drop(task_lock);
    let mut first = None;
    let outcome = harness.watch(&BuiltinEngines, None, |progress| {
        first.get_or_insert((progress.stage, progress.iteration));
        false
    });
    assert!(matches!(first, Some((Stage::Stage2, 31..))), "{first:?}");
    assert_eq!(found(outcome).new_factors(), [FROM_STAGE_2]);
}

/// Has less room than it says.
struct Cramped;

impl EngineFactory for Cramped {
    fn open(&self, exponent: u32, needs: Needs, _: u32) -> engine::Result<Box<dyn Engine>> {
        match needs.multiplicands {
            ..=6 => BuiltinEngines.open(exponent, needs, 0),
            _ => Err(crate::opencl::Error::Call { call: "clCreateBuffer".into(), code: -4 }.into()),
        }
    }

    fn open_longer(&self, _: u32, _: Needs, _: u32) -> engine::Result<Option<Box<dyn Engine>>> {
        Ok(None)
    }
}

#[test]
fn a_table_that_the_device_refuses_shrinks_until_it_fits() {
    assert_eq!(harness(569, 9, 60_000, &[]).factor(&Cramped).new_factors()[0], FROM_STAGE_2);
}
