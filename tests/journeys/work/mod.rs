//! Proofs, certifications, cofactors and P-1.

mod pm1;
mod proofs;
mod results;
mod stopping;
