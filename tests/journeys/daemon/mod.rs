//! `run` as a service: its cards, workers and events.

mod cards;
mod drivers;
mod hook;
mod lifetime;
#[cfg(unix)]
mod soak;
