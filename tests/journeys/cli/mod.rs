//! Commands, options, configuration and signals.

mod clean;
mod config;
mod diagnose;
mod gpuowl_options;
mod manual;
mod one_test;
mod prpll_options;
mod queue;
mod race;
mod signals;
mod status;
