//! `run` as a service: its cards, workers and events.

mod cards;
mod drivers;
mod hook;
mod lifetime;
mod pause;
#[cfg(unix)]
mod soak;
mod troubles;
