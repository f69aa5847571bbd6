//! Commands, options, configuration and signals.

mod config;
mod diagnose;
mod gpuowl_options;
mod manual;
mod one_test;
mod prpll_options;
mod race;
mod signals;
