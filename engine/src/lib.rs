//! The broker of ackbench: a thread for each core, each with its own ring, connections and
//! partitions. docs/architecture.md follows one message through it.

mod complain;
pub mod io;
pub mod log;
pub mod model;
