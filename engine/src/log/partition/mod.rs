//! One partition's state machine.
//!
//! A batch is accepted (it has offsets), then written (it is in the page cache), then committed
//! (it has the topic's durability, so it is acked and consumers see it). A checkpoint syncs its
//! segment later.

mod append;
mod query;
mod read;
mod retention;
mod sync;

use std::collections::{BTreeMap, VecDeque};
use std::io;

use append::{Accepted, Waiter, Writing};
pub use query::{Answer, Query};
use read::Reading;
pub use read::{Records, Want};
pub use sync::SyncWork;

use super::history::{History, Producer};
use super::layout::PartitionDir;
use super::segment::{Boundary, Index, Loaded, Segment};
use super::{Done, Effects, Finished, LogError, Settings};
use crate::io::{Disk, DiskOp, FileRef, Lane};
use crate::model::{Now, Offset, PartitionId, Time};

#[derive(Debug)]
pub struct Partition {
    id: PartitionId,
    dir: PartitionDir,
    settings: Settings,
    leader_epoch: i32,
    /// Oldest first; writes go to the last. Empty only if recovery found the partition damaged.
    segments: VecDeque<Segment>,
    /// As of the last written batch.
    history: History,
    /// Producers that have batches in `queue`, as of those batches.
    ahead: BTreeMap<i64, Producer>,
    /// Accepted, and not yet written.
    queue: VecDeque<Accepted>,
    writing: Writing,
    /// In the order of their offsets.
    waiters: VecDeque<Waiter>,
    next_offset: Offset,
    committed: Boundary,
    /// The highest timestamp that a committed record has had.
    committed_max_timestamp_ms: i64,
    /// The segments themselves are synced up to here.
    synced_offset: Offset,
    latch: sync::SyncLatch,
    /// If so, the unsynced segments may read back as garbage until recovery has rewritten them.
    sync_has_failed: bool,
    /// The last segment has disk space up to this position.
    reserved_bytes: u64,
    reading: Reading,
    /// Retention is removing the segments before this offset.
    removing_before: Option<Offset>,
    /// Whether it is on the store's list of partitions to write this turn.
    pub(super) dirty: bool,
    /// Whether it is on one of the store's lists of partitions to sync.
    pub(super) unsynced: bool,
    pub(super) review_at: Option<Time>,
}

/// What recovery found, or a new topic has.
pub(super) struct Contents {
    pub segments: VecDeque<Segment>,
    pub history: History,
    pub next_offset: Offset,
}

pub(super) enum JobResult {
    Reserved,
    Rolled(io::Result<FileRef>),
    Repaired(io::Result<()>),
    Loaded(Offset, io::Result<(FileRef, Index)>),
    Located(io::Result<VecDeque<read::Span>>),
    Removed(Offset, io::Result<()>),
}

impl Partition {
    /// Everything in `contents` must be synced.
    pub(super) fn new(
        id: PartitionId,
        dir: PartitionDir,
        settings: Settings,
        leader_epoch: i32,
        contents: Contents,
    ) -> Self {
        let Contents { segments, history, next_offset } = contents;
        let newest_ms = segments.iter().map(|segment| segment.summary().max_timestamp_ms).max();
        let position = segments.back().map_or(0, |last| last.summary().end.position);
        Self {
            id,
            dir,
            settings,
            leader_epoch,
            writing: if segments.is_empty() { Writing::Broken } else { Writing::Idle },
            segments,
            history,
            ahead: BTreeMap::new(),
            queue: VecDeque::new(),
            waiters: VecDeque::new(),
            next_offset,
            committed: Boundary { offset: next_offset, position },
            committed_max_timestamp_ms: newest_ms.unwrap_or(-1),
            synced_offset: next_offset,
            latch: sync::SyncLatch::default(),
            sync_has_failed: false,
            reserved_bytes: 0,
            reading: Reading::default(),
            removing_before: None,
            dirty: false,
            unsynced: false,
            review_at: None,
        }
    }

    pub fn id(&self) -> PartitionId {
        self.id
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(super) fn synced_offset(&self) -> Offset {
        self.synced_offset
    }

    fn start_offset(&self) -> Offset {
        self.segments.front().map_or(self.next_offset, Segment::base_offset)
    }

    fn check_readable(&self) -> Result<(), LogError> {
        if self.segments.is_empty() { Err(LogError::Damaged) } else { Ok(()) }
    }

    fn active(&self) -> &Loaded {
        self.segments.back().and_then(|last| last.loaded.as_ref()).expect("the last segment is loaded")
    }

    /// The index of the segment that holds `offset`, or the first one.
    fn segment_at(&self, offset: Offset) -> usize {
        self.segments.partition_point(|segment| segment.base_offset() <= offset).saturating_sub(1)
    }

    /// The offset at which a segment ends, going by the one after it.
    fn end_offset_of(&self, segment: usize) -> Offset {
        self.segments
            .get(segment + 1)
            .map_or_else(|| self.active().index.summary.end.offset, Segment::base_offset)
    }

    fn start_job(
        &self,
        lane: Lane,
        effects: &mut Effects,
        work: impl FnOnce(&dyn Disk, &PartitionDir) -> JobResult + Send + 'static,
    ) {
        let (id, dir) = (self.id, self.dir.clone());
        effects.disk.push(DiskOp::job(lane, move |disk| Done(Finished::Partition(id, work(disk, &dir)))));
    }

    pub(super) fn job_done(&mut self, now: Now, result: JobResult, effects: &mut Effects) {
        match result {
            JobResult::Reserved => {}
            JobResult::Rolled(result) => self.rolled(now, result, effects),
            JobResult::Repaired(result) => self.repaired(result, effects),
            JobResult::Loaded(base, result) => self.loaded(now, base, result, effects),
            JobResult::Located(result) => self.located(now, result, effects),
            JobResult::Removed(start, result) => self.removed(now, start, result, effects),
        }
    }

    /// Does what is due by the clock, and says when to come back.
    pub(super) fn review(&mut self, now: Now, effects: &mut Effects) -> Option<Time> {
        [self.unload_idle(now), self.apply_retention(now, effects)].into_iter().flatten().min()
    }
}
