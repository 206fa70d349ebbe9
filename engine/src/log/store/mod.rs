//! One core's partitions and journal, as one state machine.

mod syncing;

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use ackbench_wire::kafka::batch::BatchHeader;
use bytes::BytesMut;
use syncing::Syncing;

use super::journal::Journal;
use super::{Done, Durability, Effects, Finished, LogError, Partition, Query, Records, Want};
use crate::model::{IdMap, Now, Offset, PartitionId, Ticket, Time};

/// Received buffers are kept for consumers until this much more has been written on the core...
const TAIL_BYTES: u64 = 4 << 20;
/// ...or this long has passed. A small batch can pin a large buffer, and only time bounds that.
const TAIL_TIME: Duration = Duration::from_millis(20);
/// Waking for each write as it leaves the tail would double the turns at a low rate.
const TAIL_SLACK: Duration = Duration::from_secs(1);
const REVIEW_DELAY: Duration = Duration::from_secs(1);
/// On a clean stop a larger last segment is finished, so that the next start need not scan it.
const FINISH_ON_CLOSE_BYTES: u64 = 4 << 20;

#[derive(Debug, Clone, Copy, Default)]
pub struct Counters {
    pub messages_appended: u64,
    pub messages_synced: u64,
    pub commit_syncs: u64,
}

/// One write, for as long as its partition may hold its buffers.
struct TailEntry {
    partition: PartitionId,
    next_offset: Offset,
    size_bytes: u64,
    until: Time,
}

pub struct Store {
    partitions: IdMap<PartitionId, Box<Partition>>,
    /// `None` after a failed sync: nothing more can be promised to survive a power cut.
    journal: Option<Journal>,
    /// Partitions that may have something to write at the end of this turn.
    dirty: Vec<PartitionId>,
    syncing: Syncing,
    tail: VecDeque<TailEntry>,
    tail_bytes: u64,
    reviews: BTreeSet<(Time, PartitionId)>,
    pub effects: Effects,
    pub counters: Counters,
}

impl Store {
    pub(super) fn new(journal: Journal, checkpoint_path: PathBuf) -> Self {
        Self {
            partitions: IdMap::default(),
            journal: Some(journal),
            dirty: Vec::new(),
            syncing: Syncing::new(checkpoint_path),
            tail: VecDeque::new(),
            tail_bytes: 0,
            reviews: BTreeSet::new(),
            effects: Effects::default(),
            counters: Counters::default(),
        }
    }

    pub fn add(&mut self, mut partition: Partition) {
        if self.journal.is_none() && partition.settings().durability == Durability::Synced {
            partition.stop_writing(LogError::Storage, &mut self.effects);
        }
        schedule_review(&mut self.reviews, &mut partition, Time(0));
        self.partitions.insert(partition.id(), Box::new(partition));
    }

    /// Forgets a partition whose deletion is durable, if it is this core's.
    pub fn remove(&mut self, id: PartitionId) {
        if let Some(mut partition) = self.partitions.remove(&id) {
            partition.stop_writing(LogError::UnknownPartition, &mut self.effects);
            self.effects.changed.push(id);
            self.syncing.retry_now();
        }
    }

    /// Appends one checked batch. Its outcome appears in `effects.appended`.
    pub fn append(
        &mut self,
        now: Now,
        id: PartitionId,
        batch: BytesMut,
        header: BatchHeader,
        ticket: Ticket,
    ) {
        match self.partitions.get_mut(&id) {
            Some(partition) => {
                partition.append(now, batch, header, ticket, &mut self.effects);
                mark_dirty(&mut self.dirty, partition);
            }
            None => self.effects.appended.push((ticket, Err(LogError::UnknownPartition))),
        }
    }

    /// `Ok(None)` means: ask again when the partition appears in `effects.changed`.
    pub fn read(&mut self, now: Now, id: PartitionId, want: Want) -> Result<Option<Records>, LogError> {
        self.partitions.get_mut(&id).ok_or(LogError::UnknownPartition)?.read(now, want, &mut self.effects)
    }

    /// The answer appears in `effects.answered`.
    pub fn query(&mut self, id: PartitionId, query: Query, ticket: Ticket) {
        match self.partitions.get(&id) {
            Some(partition) => partition.query(query, ticket, &mut self.effects),
            None => self.effects.answered.push((ticket, Err(LogError::UnknownPartition))),
        }
    }

    /// Starts one write for each dirty partition.
    fn start_writes(&mut self, now: Now) {
        for id in self.dirty.drain(..) {
            if let Some(partition) = self.partitions.get_mut(&id) {
                partition.dirty = false;
                partition.start_write(now, &mut self.effects);
            }
        }
    }

    pub fn write_done(&mut self, now: Now, id: PartitionId, result: io::Result<()>) {
        let Some(partition) = self.partitions.get_mut(&id) else { return };
        let Some(written) = partition.write_done(now, result, &mut self.effects) else { return };
        mark_dirty(&mut self.dirty, partition);
        schedule_review(&mut self.reviews, partition, now.time + REVIEW_DELAY);
        self.syncing.note(now, partition);
        self.counters.messages_appended += written.records;
        if let (Some(journal), Some(entry)) = (&mut self.journal, written.entry) {
            journal.push(entry);
        }
        let (next_offset, size_bytes) = (written.next_offset, written.size_bytes);
        self.tail.push_back(TailEntry {
            partition: id,
            next_offset,
            size_bytes,
            until: now.time + TAIL_TIME,
        });
        self.tail_bytes += size_bytes;
    }

    pub fn commit_done(&mut self, result: io::Result<()>) {
        let Some(journal) = &mut self.journal else { return };
        if let Err(error) = result {
            return self.abandon_journal(&error.to_string());
        }
        self.counters.commit_syncs += 1;
        for entry in journal.commit_done() {
            self.counters.messages_synced += entry.records;
            if let Some(partition) = self.partitions.get_mut(&entry.partition) {
                partition.commit(entry.end, entry.max_timestamp_ms, &mut self.effects);
            }
        }
    }

    /// Leaves the journal as it is, for the next start to replay.
    fn abandon_journal(&mut self, cause: &str) {
        tracing::error!("{cause}; this core refuses writes to synced topics until the engine is restarted");
        self.journal = None;
        for partition in self.partitions.values_mut() {
            if partition.settings().durability == Durability::Synced {
                partition.stop_writing(LogError::Storage, &mut self.effects);
            }
        }
    }

    pub fn job_done(&mut self, now: Now, Done(finished): Done) {
        match finished {
            Finished::Partition(id, result) => {
                let Some(partition) = self.partitions.get_mut(&id) else { return };
                let unsynced_segments = partition.unsynced_segments();
                partition.job_done(now, result, &mut self.effects);
                mark_dirty(&mut self.dirty, partition);
                schedule_review(&mut self.reviews, partition, now.time + REVIEW_DELAY);
                if partition.unsynced_segments() > unsynced_segments {
                    self.syncing.note(now, partition);
                    self.limit_unsynced_segments();
                }
            }
            Finished::Searched(ticket, answer) => self.effects.answered.push((ticket, answer)),
            Finished::Synced(outcome) => self.sync_done(now, outcome),
        }
    }

    /// Starts this turn's writes and group commit, and whatever else is due.
    pub fn end_turn(&mut self, now: Now) {
        self.start_writes(now);
        self.effects.disk.extend(self.journal.as_mut().and_then(Journal::start_commit));
        self.start_syncs(now);
        while let Some(oldest) = self.tail.front()
            && (self.tail_bytes > TAIL_BYTES || oldest.until <= now.time)
        {
            if let Some(partition) = self.partitions.get_mut(&oldest.partition) {
                partition.forget_tail_before(oldest.next_offset);
            }
            self.tail_bytes -= oldest.size_bytes;
            self.tail.pop_front();
        }
        while let Some(&(at, id)) = self.reviews.first().filter(|(at, _)| *at <= now.time) {
            self.reviews.remove(&(at, id));
            let Some(partition) = self.partitions.get_mut(&id) else { continue };
            partition.review_at = None;
            if !self.syncing.is_closing()
                && let Some(next) = partition.review(now, &mut self.effects)
            {
                schedule_review(&mut self.reviews, partition, next);
            }
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        let tail = self.tail.front().map(|oldest| oldest.until + TAIL_SLACK);
        [tail, self.reviews.first().map(|review| review.0), self.syncing.deadline()]
            .into_iter()
            .flatten()
            .min()
    }

    /// Starts making everything durable. No append may follow.
    pub fn close(&mut self, now: Now) {
        self.syncing.close();
        for partition in self.partitions.values_mut() {
            if partition.active_bytes() >= FINISH_ON_CLOSE_BYTES {
                partition.roll(now, &mut self.effects);
            }
        }
    }

    pub fn is_closed(&self) -> bool {
        self.syncing.is_finished() && self.partitions.values().all(|partition| partition.is_idle())
    }
}

fn mark_dirty(dirty: &mut Vec<PartitionId>, partition: &mut Partition) {
    if !std::mem::replace(&mut partition.dirty, true) {
        dirty.push(partition.id());
    }
}

fn schedule_review(reviews: &mut BTreeSet<(Time, PartitionId)>, partition: &mut Partition, at: Time) {
    if partition.review_at.is_none_or(|planned| planned > at) {
        if let Some(planned) = partition.review_at.replace(at) {
            reviews.remove(&(planned, partition.id()));
        }
        reviews.insert((at, partition.id()));
    }
}
