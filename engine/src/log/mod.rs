//! Partitions on disk: segments, index, journal, recovery and retention. It knows no protocol.
//!
//! `store` is one core's state machine, and the way in. `recovery` builds it at start-up.

mod checkpoint;
mod history;
mod journal;
pub mod layout;
mod metadata_file;
mod partition;
pub mod recovery;
mod segment;
mod settings;
mod store;
pub mod topics;

use std::io;

pub use partition::{Answer, Partition, Query, Records, Want};
pub use settings::{Durability, SettingError, Settings};
pub use store::{Counters, Store};

use crate::io::DiskOp;
use crate::model::{Offset, PartitionId, Ticket};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LogError {
    /// It was deleted while the request was on its way.
    UnknownPartition,
    OffsetOutOfRange,
    /// An idempotent producer skipped a batch, or repeated one from too long ago.
    OutOfOrderSequence,
    /// The producer has since begun a newer epoch.
    StaleProducerEpoch,
    /// The disk failed or is full, or a limit was reached; the engine's log says which.
    Storage,
    /// Stored data failed its checks.
    Damaged,
}

/// The outcome of an append that has reached its topic's durability.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Appended {
    pub base_offset: Offset,
    pub log_start_offset: Offset,
}

/// What the log asks of its core, which drains these every turn.
#[derive(Default)]
pub struct Effects {
    pub disk: Vec<DiskOp<Done>>,
    pub appended: Vec<(Ticket, Result<Appended, LogError>)>,
    pub answered: Vec<(Ticket, Result<Answer, LogError>)>,
    /// Partitions on which a read may now give a different result.
    pub changed: Vec<PartitionId>,
}

/// The result of one of the log's jobs.
pub struct Done(Finished);

enum Finished {
    Partition(PartitionId, partition::JobResult),
    Searched(Ticket, Result<Answer, LogError>),
    Synced(checkpoint::Outcome),
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}
