//! A partition's share of a checkpoint: syncing its segments themselves.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::{Partition, Writing};
use crate::io::{Disk, FileRef, Open, failed, if_present};
use crate::log::layout::PartitionDir;
use crate::log::segment::{Index, Loaded};
use crate::log::{Effects, LogError};
use crate::model::{Offset, PartitionId};

/// A group commit waits for whatever the device was given before it. So segments are written out
/// in steps of this size, and a checkpoint delays an ack by one step, not by all of them.
const STEP_BYTES: u64 = 1 << 20;

/// Passes a partition's syncs one at a time, and fails all that follow a failure. The kernel
/// reports a lost write only once, so of two jobs the second would be told that all is well.
#[derive(Debug, Clone, Default)]
pub struct SyncLatch(Arc<Mutex<bool>>);

impl SyncLatch {
    pub fn sync(&self, file: &FileRef) -> io::Result<()> {
        self.pass(file, || file.sync())
    }

    fn pass(&self, file: &FileRef, sync: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let mut has_failed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if *has_failed {
            return Err(failed("sync", file.path())(io::Error::other("an earlier sync has failed")));
        }
        sync().inspect_err(|_| *has_failed = true)
    }
}

/// The files that hold a partition's unsynced batches.
pub struct SyncWork {
    pub partition: PartitionId,
    pub until_offset: Offset,
    dir: PartitionDir,
    /// Each with the part of it that may be unsynced.
    files: Vec<(FileRef, Range<u64>)>,
    latch: SyncLatch,
    /// Of the segments among them that are finished.
    indexes: Vec<Index>,
    /// The segments that may have been made since the last sync.
    new_segments: Vec<Offset>,
}

impl SyncWork {
    /// Gives the data to the device. Small files share a step; `step_bytes` is what it has so far.
    pub fn write_back(&self, step_bytes: &mut u64) -> io::Result<()> {
        for (file, unsynced) in &self.files {
            for position in unsynced.clone().step_by(STEP_BYTES as usize) {
                let size_bytes = STEP_BYTES.min(unsynced.end - position);
                *step_bytes += size_bytes;
                if *step_bytes < STEP_BYTES {
                    file.start_writeback();
                } else {
                    *step_bytes = 0;
                    self.latch.pass(file, || file.write_back(position, size_bytes))?;
                }
            }
        }
        Ok(())
    }

    pub fn sync_data(&self) -> io::Result<()> {
        self.files.iter().try_for_each(|(file, _)| self.latch.sync(file))
    }

    /// Makes new segments findable after a power cut. Unlike a sync of data, it may be retried.
    pub fn sync_names(&self, disk: &dyn Disk) -> io::Result<()> {
        self.indexes.iter().for_each(|index| index.write(disk, &self.dir));
        for &base in &self.new_segments {
            if let Some(history) = if_present(disk.open(&self.dir.history(base), Open::Existing))? {
                history.sync()?;
            }
        }
        if self.new_segments.is_empty() { Ok(()) } else { disk.sync_dir(self.dir.path()) }
    }
}

impl Partition {
    /// `None` once a sync has failed: another would report success for data that is gone.
    pub(in crate::log) fn sync_work(&self) -> Option<SyncWork> {
        if self.is_broken() {
            return None;
        }
        let first = self.first_unsynced_segment();
        let unsynced = || self.segments.range(first..).filter_map(|segment| segment.loaded.as_ref());
        let finished = unsynced().count() - 1;
        Some(SyncWork {
            partition: self.id,
            until_offset: self.active().index.summary.end.offset,
            dir: self.dir.clone(),
            latch: self.latch.clone(),
            files: unsynced()
                .map(|Loaded { file, index, .. }| {
                    (
                        file.clone(),
                        index.at_or_before_offset(self.synced_offset).position..index.summary.end.position,
                    )
                })
                .collect(),
            indexes: unsynced().take(finished).map(|loaded| loaded.index.clone()).collect(),
            new_segments: unsynced()
                .map(|loaded| loaded.index.summary.base_offset)
                .filter(|&base| base > 0 && base >= self.synced_offset)
                .collect(),
        })
    }

    /// The one that holds the last synced record: if it has been finished since, it lacks an index.
    pub(super) fn first_unsynced_segment(&self) -> usize {
        self.segment_at(self.synced_offset - 1)
    }

    pub(in crate::log) fn is_broken(&self) -> bool {
        self.writing == Writing::Broken
    }

    /// How many finished segments are held open until they are synced.
    pub(in crate::log) fn unsynced_segments(&self) -> usize {
        self.segments.len().saturating_sub(self.first_unsynced_segment() + 1)
    }

    pub(in crate::log) fn synced(&mut self, until_offset: Offset) {
        if !self.is_broken() {
            self.synced_offset = until_offset;
        }
    }

    pub(in crate::log) fn sync_failed(&mut self, error: &io::Error, effects: &mut Effects) {
        tracing::error!("{error}; the partition refuses writes until the engine is restarted");
        self.sync_has_failed = true;
        self.stop_writing(LogError::Storage, effects);
    }
}
