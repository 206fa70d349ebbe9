//! `ackbench serve` as a process: what only the real reactor, kernel and file system can show.

mod bad_frames;
mod client;
mod restart;
mod server;
mod start_up;
mod traffic;

use std::time::Duration;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(60);
