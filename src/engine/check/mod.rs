//! Checks of an engine's arithmetic: a quick known-answer test whenever an OpenCL engine is opened,
//! and a full comparison with the built-in engine for `selftest`.

pub(crate) mod cross_check;
pub(super) mod known_answer;
#[cfg(test)]
mod tests;
