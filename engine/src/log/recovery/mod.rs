//! Start-up: from a data directory in any state to one store for each core.
//!
//! Every step can be repeated. Nothing of the last run is given up until the new `start` file is
//! durable, and that one write retires all of its journals.

mod directory;
mod journals;
mod partition;

use std::io;

pub(super) use partition::recover_partition;
use serde::{Deserialize, Serialize};

use super::checkpoint::Marks;
use super::layout::Layout;
use super::topics::Topic;
use super::{Partition, Store, metadata_file};
use crate::io::Disk;
use crate::model::IdMap;

pub struct Options {
    pub cores: usize,
    /// Of each core's journal; a multiple of the block size.
    pub journal_bytes: u64,
    /// Random, and different at each start.
    pub nonce: u64,
    pub now_ms: i64,
}

pub struct Recovered {
    pub cluster_id: u64,
    /// Counts starts. It is every partition's leader epoch, and makes this run's ids unique.
    pub epoch: i32,
    pub topics: Vec<Topic>,
    /// Not yet given to any core.
    pub partitions: Vec<Partition>,
    pub stores: Vec<Store>,
}

/// What one start-up found and decided.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Start {
    cluster_id: u64,
    epoch: i32,
    nonce: u64,
    cores: usize,
    journal_bytes: u64,
    marks: Marks,
}

/// Makes room for the marks of so many partitions, so that checkpoints and the next start work on
/// a full disk.
pub fn reserve_marks(disk: &dyn Disk, layout: &Layout, cores: usize, partitions: usize) -> io::Result<()> {
    /// Upper bounds, as encoded.
    const FIELDS_BYTES: usize = 64;
    const MARK_BYTES: usize = 25;
    let mut paths = (0..cores).map(|core| layout.checkpoint(core)).chain([layout.start()]);
    paths.try_for_each(|path| {
        metadata_file::reserve_twins(disk, &path, FIELDS_BYTES + partitions * MARK_BYTES)
    })
}

/// The directory must exist, and the caller must hold its lock.
pub fn recover(disk: &dyn Disk, layout: &Layout, options: &Options) -> io::Result<Recovered> {
    let last = directory::open(disk, layout, options.nonce)?;
    let epoch = last.epoch + 1;
    let mut names = disk.list(&layout.topics())?;
    names.sort();
    let topics: Vec<_> =
        names.into_iter().map(|name| Topic::read(disk, layout, name)).collect::<Result<_, _>>()?;
    directory::check_ids(layout, &topics)?;

    let mut marks: IdMap<_, _> = last.marks.iter().copied().collect();
    journals::replay_all(disk, layout, &last, &topics, &mut marks)?;
    let mut partitions = Vec::new();
    for topic in &topics {
        for id in topic.partition_ids() {
            let (dir, mark) = (topic.partition_dir(layout, id), marks.get(&id).copied().unwrap_or(0));
            partitions.push(recover_partition(disk, dir, id, topic.settings, epoch, mark, options.now_ms)?);
        }
    }

    let marks = partitions.iter().map(|partition| (partition.id(), partition.synced_offset())).collect();
    let Options { cores, journal_bytes, nonce, .. } = *options;
    let start = Start { cluster_id: last.cluster_id, epoch, nonce, cores, journal_bytes, marks };
    journals::allocate(disk, layout, &start)?;
    reserve_marks(disk, layout, cores, partitions.len())?;
    metadata_file::write_twins(disk, &layout.start(), &start)?;
    let stores = journals::open(disk, layout, &start)?;
    Ok(Recovered { cluster_id: start.cluster_id, epoch, topics, partitions, stores })
}
