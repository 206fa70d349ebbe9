//! Syncs segments away from the loop, and records how far they are synced.
//!
//! That record lets the journal be reused, and lets recovery tell damage from a torn tail.

use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::partition::SyncWork;
use super::{Durability, metadata_file};
use crate::io::Disk;
use crate::model::{IdMap, Offset, PartitionId};

/// For each partition, the offset below which nothing may be missing.
pub type Marks = Vec<(PartitionId, Offset)>;

/// One core's progress in one run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    pub nonce: u64,
    /// The journal need not be replayed before here.
    pub journal_position: u64,
    pub marks: Marks,
}

/// Syncs the partitions of one durability. Only `synced` ones hold up the journal, so they never
/// wait behind the far larger backlog that `written` ones can have.
pub struct Job {
    pub durability: Durability,
    pub partitions: Vec<SyncWork>,
    /// To be stored, with the new marks, if all goes well.
    pub checkpoint: Option<(PathBuf, Checkpoint)>,
}

pub struct Outcome {
    pub durability: Durability,
    pub partitions: Vec<(PartitionId, Result<Offset, Failure>)>,
    /// The journal position that was stored, if one was to be and every partition was synced.
    pub released: Option<io::Result<u64>>,
}

pub enum Failure {
    /// The page cache may have dropped the data.
    Lost(io::Error),
    Retry(io::Error),
}

impl Job {
    pub fn run(self, disk: &dyn Disk) -> Outcome {
        let mut step_bytes = 0;
        let written: Vec<_> = self.partitions.iter().map(|work| work.write_back(&mut step_bytes)).collect();
        let sync = |work: &SyncWork, written: io::Result<()>| {
            written.and_then(|()| work.sync_data()).map_err(Failure::Lost)?;
            work.sync_names(disk).map_err(Failure::Retry).map(|()| work.until_offset)
        };
        let partitions: Vec<_> = self
            .partitions
            .iter()
            .zip(written)
            .map(|(work, written)| (work.partition, sync(work, written)))
            .collect();
        let synced: Option<IdMap<_, _>> =
            partitions.iter().map(|(id, result)| Some((*id, *result.as_ref().ok()?))).collect();
        let released = self.checkpoint.zip(synced).map(|((path, mut checkpoint), synced)| {
            for (id, offset) in &mut checkpoint.marks {
                *offset = synced.get(id).copied().unwrap_or(*offset);
            }
            metadata_file::write_twins(disk, &path, &checkpoint).map(|()| checkpoint.journal_position)
        });
        Outcome { durability: self.durability, partitions, released }
    }
}
