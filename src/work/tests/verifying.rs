//! Verifying proofs: ours, other programs' and forged ones.

use sha3::{Digest, Sha3_256};

use super::*;
use crate::gimps::proof::{Part, Proof};

fn check(proof: &Proof, engines: Engines) -> Result<Option<Proven>, Error> {
    verify(proof, &valid(proof.exponent, Work::prp(proof.factors.clone(), 0)), engines, &mut |_| {})
}

/// Builds a proof of power 2 from the definition, split into `parts` as Prime95 may split one.
fn in_parts(exponent: u32, parts: u32, hash_bits: u32) -> Proof {
    let (harness, squarings) = (Harness::new(exponent, PRP), exponent / parts);
    let (half, quarter) = (squarings.div_ceil(2), squarings.div_ceil(4));
    let part = |index| {
        let x = |offset| harness.expected(exponent % parts + index * squarings + offset);
        let (end, first) = (x(squarings).to_residue(), x(half).to_residue());
        let hash = Sha3_256::digest(end.to_byte_form());
        let hash = Sha3_256::digest([&hash[..], &first.to_byte_form()].concat());
        let power = (0..hash_bits as usize).rev().fold(Modular::from_u64(exponent, 1), |y, bit| {
            if hash[bit / 8] >> (bit % 8) & 1 == 1 {
                y.squared().times(&x(quarter))
            } else {
                y.squared()
            }
        });
        Part { end, middles: vec![first, power.times(&x(half + quarter)).to_residue()] }
    };
    Proof { exponent, factors: Vec::new(), hash_bits, parts: (0..parts).map(part).collect() }
}

#[test]
fn a_proof_in_parts_or_with_a_shorter_hash_holds_until_any_residue_changes() {
    for (parts, hash_bits) in [(1, 64), (2, 32), (3, 64), (4, 47)] {
        let proof = in_parts(127, parts, hash_bits);
        assert_eq!(check(&proof, SOUND).unwrap(), Some(Proven { is_prime: true, res64: 1 }));
        for index in 0..3 * parts as usize {
            let mut damaged = proof.clone();
            let Part { end, middles } = &mut damaged.parts[index / 3];
            let residue = middles.get_mut(index % 3).unwrap_or(end);
            *residue = Modular::from(&*residue).minus_power_of_two(99).to_residue();
            assert_eq!(check(&damaged, SOUND).unwrap(), None, "{parts}: {index}");
        }
    }
}

#[test]
fn a_cofactor_proof_gives_the_result_on_the_cofactor() {
    for (factors, is_prime) in [(&["2351"][..], false), (&["2351", "4513"], true)] {
        let harness = Harness { task: valid(47, prp_work(factors, 0)), ..Harness::proving(47, 2) };
        let proven = check(&harness.prove(), SOUND).unwrap();
        assert_eq!(proven, Some(Proven { is_prime, res64: 0x0000421b7bf90ca4 }));
    }
}

#[test]
fn middles_that_multiply_to_zero_prove_nothing() {
    let [end, first, second] = [9, 23, 89].map(|value| Residue::from_u64(11, value));
    let parts = vec![Part { end, middles: vec![first, second] }];
    let forged = Proof { exponent: 11, factors: Vec::new(), hash_bits: 64, parts };
    assert_eq!(check(&forged, SOUND).unwrap(), None);
}

#[test]
fn a_faulty_device_is_never_taken_for_a_faulty_proof() {
    let proof = in_parts(127, 1, 64);
    for tamper in [CORRUPT, ZERO] {
        assert!(check(&proof, &FaultInjector::once(Square, 99, tamper)).unwrap().is_some());
        let outcome = check(&proof, &FaultInjector::always(tamper));
        assert!(matches!(outcome, Err(Error::KeepsFailing { .. })), "{outcome:?}");
    }
}

#[test]
#[ignore = "reads MERSENNARY_SAMPLES"]
fn samples_the_proof_that_prpll_wrote_reads_back_to_its_digest() {
    let samples = samples();
    let proof = Proof::read(&samples.join("prp-finished/proof/800011-4.proof")).unwrap();
    assert_eq!(proof.md5(), "bcee26db1eb00e3ca11251a1ac521e22");
    assert_eq!(Modular::from(proof.end()).third().third().to_residue().res64(), 0x622fb55f1d328cff);
}
