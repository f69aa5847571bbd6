//! Checks of an engine's arithmetic: a quick known-answer test whenever an OpenCL engine is opened,
//! and for `selftest` a full comparison with the built-in engine, and the two halves of a burn-in.

pub(crate) mod cross_check;
pub(crate) mod known_answer;
pub(crate) mod memory;
pub(crate) mod squarings;
#[cfg(test)]
mod tests;
