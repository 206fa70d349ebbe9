//! The `ackbench` command: a profile becomes trials, and trials become results.

mod cli;
mod commands;
mod exit;
mod host;
mod mode;
mod profile;
mod run;
mod serve;
mod suggest;
mod terminal;
pub mod trial;
mod units;

pub use cli::main;
