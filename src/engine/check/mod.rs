//! Checks of an engine's arithmetic: a quick one before every use, and a full one for `selftest`.

pub(crate) mod cross_check;
pub(super) mod known_answer;
#[cfg(test)]
mod tests;
