//! The broker of ackbench: a thread for each core, each with its own ring, connections and
//! partitions. docs/architecture.md follows one message through it.

pub mod admin;
mod cluster;
mod complain;
pub mod host;
pub mod io;
mod kafka;
pub mod log;
mod mail;
pub mod model;
mod server;
pub mod shard;

pub use server::{Engine, Options, StartError, check_io_uring};
