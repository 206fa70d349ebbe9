//! The engine's own state machines on a simulated machine, with every choice drawn from one seed.
//!
//! # Fault model
//!
//! **Disk** (`disk`, `platter`, `names`)
//! - Writes go to a page cache. A killed process leaves it alone; a power cut empties it.
//! - At a power cut each unsynced sector is kept, lost or torn, and a file has its old size, its
//!   new one, or any between. So earlier pages can be zeros while later ones are whole.
//! - A change to a directory may be lost until that directory is synced. A rename is atomic, and
//!   changes to one name keep their order; other changes have none.
//! - A failed sync drops the unsynced data. The page cache still shows it, and a retry succeeds.
//! - A full disk takes part of a write and then reports ENOSPC. A removed file keeps its space
//!   while it is open.
//! - The machine can die at any disk operation, also inside a job, a write or recovery.
//!
//! **Scheduling** (`world`)
//! - Disk operations and jobs start late, in any order, and report later still. Any kind of them
//!   can be stalled.
//! - A core runs only when it has an event, mail or a due deadline, so a missed wake-up is a hang.
//! - A mail queue is sometimes full.
//!
//! **Network** (`network`)
//! - Bytes arrive late and in pieces of any size. A client can stop reading, or vanish.
//! - A range of a file is read when it is sent, not when the send is asked for.
//!
//! **Not modelled:** two jobs interleaving their steps, failed reads, a failed sync of a directory,
//! a drive that lies about a sync, and a wall clock that is set.
//!
//! # Seeds
//!
//! A failure prints its seed. `ACKBENCH_SEED=N` runs that seed alone, and `ACKBENCH_SEEDS=N` runs
//! N times as many seeds as usual.

mod batches;
mod client;
mod disk;
mod logs;
mod names;
mod network;
mod platter;
pub mod requests;
mod world;

pub use batches::{Batch, Draft, Message};
pub use client::{Call, Failure};
pub use disk::Loss;
pub use logs::{assert_logged, logged};
pub use network::Client;
pub use world::{Ending, Sim, Stall};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Runs `test` with a machine that is not yet started, once for each seed.
pub fn each_seed(usual_seeds: u64, test: impl Fn(Sim) + Sync) {
    let number = |name| {
        let text = std::env::var(name).ok()?;
        Some(text.parse::<u64>().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
    };
    let seeds = match number("ACKBENCH_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..usual_seeds * number("ACKBENCH_SEEDS").unwrap_or(1),
    };
    for seed in seeds {
        // The engine rations its warnings by thread, so each seed has a thread of its own.
        let run = || logs::capture(|| test(Sim::new(seed)));
        let passed = std::thread::scope(|scope| scope.spawn(run).join().is_ok());
        assert!(passed, "seed {seed} failed; run it alone with ACKBENCH_SEED={seed}");
    }
}

/// As [`each_seed`], with the engine running and a topic `t` of these partitions and settings.
pub fn with_topic(usual_seeds: u64, partitions: i32, configs: &[(&str, &str)], test: impl Fn(Sim) + Sync) {
    each_seed(usual_seeds, |mut sim| {
        sim.start().unwrap();
        sim.create("t", partitions, configs).unwrap();
        test(sim);
    });
}

/// The topic setting under which an ack means only that the batch is in the page cache.
pub const WRITTEN: (&str, &str) = ("flush.messages", "9223372036854775807");
/// The topic setting under which [`Sim::fill_segments`] starts a new segment when it wants to.
pub const SHORT_SEGMENTS: (&str, &str) = ("segment.ms", "10000");
/// The smallest segments that a topic may have.
pub const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "1048576");
