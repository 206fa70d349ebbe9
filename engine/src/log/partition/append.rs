//! From an accepted batch to its ack, and back again when a write fails.

use std::io;
use std::ops::RangeInclusive;

use ackbench_wire::kafka::batch::{self, BatchHeader};
use bytes::{Bytes, BytesMut};

use super::{JobResult, Partition};
use crate::complain::complain;
use crate::io::{DiskOp, FileRef, Lane};
use crate::log::history::{MAX_PRODUCERS, Producer};
use crate::log::journal::Entry;
use crate::log::segment::{self, Boundary, Index, Segment, Summary};
use crate::log::{Appended, Durability, Effects, LogError};
use crate::model::{Now, Offset, Ticket};

/// `IOV_MAX`.
const MAX_WRITE_BATCHES: usize = 1024;
/// No more than the reactor writes inline. Otherwise a backlog would make large writes, those
/// would go to a slower worker, and the backlog would stay.
const MAX_WRITE_BYTES: u64 = 1 << 20;
/// How far ahead of its end a segment's space is reserved.
const RESERVE_BYTES: RangeInclusive<u64> = 1 << 20..=32 << 20;

#[derive(Debug)]
pub struct Accepted {
    header: BatchHeader,
    bytes: Bytes,
}

#[derive(Debug)]
pub struct Waiter {
    ticket: Ticket,
    base_offset: Offset,
    until_offset: Offset,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Writing {
    Idle,
    /// So many batches at the front of the queue are being written.
    Batches(usize),
    /// The next segment is being made.
    Rolling,
    /// That failed, perhaps after making the file, so nothing more may go to the old segment.
    MustRoll,
    /// What a failed write left is being cut off.
    Repairing,
    /// A sync failed or the data is damaged: no write is taken until a restart.
    Broken,
}

/// What one write added to the log.
pub struct Written {
    pub records: u64,
    pub size_bytes: u64,
    pub next_offset: Offset,
    /// For a `synced` topic: it must pass through the journal before `commit`.
    pub entry: Option<Entry>,
}

impl Partition {
    /// Gives `bytes`, one checked batch, its offsets. The outcome goes to `ticket`.
    pub(in crate::log) fn append(
        &mut self,
        now: Now,
        mut bytes: BytesMut,
        mut header: BatchHeader,
        ticket: Ticket,
        effects: &mut Effects,
    ) {
        (header.base_offset, header.leader_epoch) = (self.next_offset, self.leader_epoch);
        match self.admit(now, &header) {
            Ok(None) => {
                batch::stamp(&mut bytes, header.base_offset, header.leader_epoch);
                self.next_offset = header.next_offset();
                self.queue.push_back(Accepted { header, bytes: bytes.freeze() });
                self.wait(ticket, header.base_offset);
            }
            // The first copy may not be committed yet, so a retry waits like a new batch.
            Ok(Some(first_offset)) => {
                self.wait(ticket, first_offset);
                self.release_waiters(effects);
            }
            Err(error) => effects.appended.push((ticket, Err(error))),
        }
    }

    fn wait(&mut self, ticket: Ticket, base_offset: Offset) {
        self.waiters.push_back(Waiter { ticket, base_offset, until_offset: self.next_offset });
    }

    /// `Ok(Some(offset))` if the batch is a retry of the one at that offset.
    fn admit(&mut self, now: Now, batch: &BatchHeader) -> Result<Option<Offset>, LogError> {
        if self.writing == Writing::Broken {
            return Err(LogError::Storage);
        }
        let id = batch.producer_id;
        if id < 0 {
            return Ok(None);
        }
        let mut producer = match self.ahead.get(&id).or_else(|| self.history.producers.get(&id)) {
            Some(known) => *known,
            None => self.new_producer(now, batch)?,
        };
        let first_offset = producer.check(batch)?;
        if first_offset.is_none() {
            producer.record(batch, now.unix_ms);
            self.ahead.insert(id, producer);
        }
        Ok(first_offset)
    }

    fn new_producer(&mut self, now: Now, batch: &BatchHeader) -> Result<Producer, LogError> {
        let known = self.history.producers.len();
        if known.is_power_of_two() || known >= MAX_PRODUCERS {
            self.history.expire_producers(now.unix_ms);
        }
        if self.history.producers.len() >= MAX_PRODUCERS {
            complain!(
                "{} has had {MAX_PRODUCERS} producers in a day; refusing more",
                self.dir.path().display()
            );
            return Err(LogError::Storage);
        }
        Ok(Producer::about_to_send(batch, now.unix_ms))
    }

    /// Starts one vectored write of what has been accepted, unless the last is still under way.
    pub(in crate::log) fn start_write(&mut self, now: Now, effects: &mut Effects) {
        let Some(first) = self.queue.front() else { return };
        match self.writing {
            Writing::Idle if !self.is_full(now, first.bytes.len()) => {}
            Writing::Idle | Writing::MustRoll => return self.roll(now, effects),
            _ => return,
        }
        let active = self.active();
        let position = active.index.summary.end.position;
        let mut room = self.settings.segment_bytes.saturating_sub(position).min(MAX_WRITE_BYTES);
        let mut buffers = Vec::with_capacity(self.queue.len().min(MAX_WRITE_BATCHES));
        for Accepted { bytes, .. } in self.queue.iter().take(MAX_WRITE_BATCHES) {
            if bytes.len() as u64 > room && !buffers.is_empty() {
                break;
            }
            room = room.saturating_sub(bytes.len() as u64);
            buffers.push(bytes.clone());
        }
        let file = active.file.clone();
        self.writing = Writing::Batches(buffers.len());
        effects.disk.push(DiskOp::Append { partition: self.id, file, position, buffers });
        self.reserve_space(position, effects);
    }

    /// Writes into reserved space cost ext4 far less. A partition reserves a quarter of what its
    /// last two segments hold, at most, so that many small partitions waste little.
    fn reserve_space(&mut self, position: u64, effects: &mut Effects) {
        let recent = self.segments.iter().rev().take(2).map(|segment| segment.summary().end.position);
        let ahead_bytes = (recent.sum::<u64>() / 4).min(*RESERVE_BYTES.end());
        let from = self.reserved_bytes.max(position);
        let until = (position + ahead_bytes).min(self.settings.segment_bytes);
        if RESERVE_BYTES.contains(&ahead_bytes) && from - position < ahead_bytes / 2 && from < until {
            self.reserved_bytes = until;
            let file = self.active().file.clone();
            self.start_job(Lane::Write, effects, move |_, _| {
                file.reserve(from, until - from);
                JobResult::Reserved
            });
        }
    }

    fn is_full(&self, now: Now, next_batch_bytes: usize) -> bool {
        let size_bytes = self.active_bytes();
        let age_ms = self.segments.back().map_or(0, |last| now.unix_ms - last.begun_ms);
        size_bytes > 0
            && (size_bytes + next_batch_bytes as u64 > self.settings.segment_bytes
                || self.settings.segment_ms.is_some_and(|limit_ms| age_ms >= limit_ms))
    }

    pub(in crate::log) fn active_bytes(&self) -> u64 {
        self.segments.back().map_or(0, |last| last.summary().end.position)
    }

    /// Starts a new segment, unless something else is being done to the last one.
    pub(in crate::log) fn roll(&mut self, now: Now, effects: &mut Effects) {
        if !matches!(self.writing, Writing::Idle | Writing::MustRoll) {
            return;
        }
        self.writing = Writing::Rolling;
        self.history.expire_producers(now.unix_ms);
        let (base, history) = (self.active().index.summary.end.offset, self.history.clone());
        let size_bytes = self.active_bytes();
        let unused_bytes = std::mem::take(&mut self.reserved_bytes).saturating_sub(size_bytes);
        let oversized = (unused_bytes > *RESERVE_BYTES.start()).then(|| self.active().file.clone());
        self.start_job(Lane::Write, effects, move |disk, dir| {
            let trimmed = oversized.map_or(Ok(()), |file| file.set_size(size_bytes));
            JobResult::Rolled(trimmed.and_then(|()| segment::create(disk, dir, base, &history)))
        });
    }

    pub(super) fn rolled(&mut self, now: Now, result: io::Result<FileRef>, effects: &mut Effects) {
        if self.writing != Writing::Rolling {
            return;
        }
        match result {
            Ok(file) => {
                let base = self.active().index.summary.end.offset;
                self.segments.push_back(Segment::loaded(file, Index::new(base), now.unix_ms));
                self.reading.forget_tail_before(base);
                self.writing = Writing::Idle;
                self.apply_retention(now, effects);
            }
            Err(error) => {
                self.writing = Writing::MustRoll;
                self.refuse_queue(now, &error, effects);
            }
        }
    }

    pub(in crate::log) fn write_done(
        &mut self,
        now: Now,
        result: io::Result<()>,
        effects: &mut Effects,
    ) -> Option<Written> {
        let Writing::Batches(count) = self.writing else { return None };
        if let Err(error) = result {
            self.refuse_queue(now, &error, effects);
            self.repair(effects);
            return None;
        }
        self.writing = Writing::Idle;
        let Segment { loaded, begun_ms, written_ms, .. } = self.segments.back_mut()?;
        let index = &mut loaded.as_mut()?.index;
        let start = index.summary.end;
        *written_ms = now.unix_ms;
        if start.position == 0 {
            *begun_ms = now.unix_ms;
        }
        let journaled = self.settings.durability == Durability::Synced;
        let mut buffers = Vec::new();
        for Accepted { header, bytes } in self.queue.drain(..count) {
            if journaled {
                buffers.push(bytes.clone());
            }
            self.reading.remember(now, index.summary.end, &header, bytes);
            index.push(&header);
            self.history.record(&header, now.unix_ms);
            if self.ahead.get(&header.producer_id).is_some_and(|producer| producer.ends_with(&header)) {
                self.ahead.remove(&header.producer_id);
            }
        }
        let Summary { base_offset: segment, end, max_timestamp_ms } = index.summary;
        let records = (end.offset - start.offset) as u64;
        let entry = journaled.then(|| Entry {
            partition: self.id,
            segment,
            position: start.position,
            end,
            max_timestamp_ms,
            records,
            buffers: buffers.into(),
        });
        if !journaled {
            self.commit(end, max_timestamp_ms, effects);
        }
        Some(Written { records, size_bytes: end.position - start.position, next_offset: end.offset, entry })
    }

    /// Everything up to `end` has the topic's durability.
    pub(in crate::log) fn commit(&mut self, end: Boundary, max_timestamp_ms: i64, effects: &mut Effects) {
        if self.writing != Writing::Broken {
            self.committed = end;
            self.committed_max_timestamp_ms = self.committed_max_timestamp_ms.max(max_timestamp_ms);
            self.release_waiters(effects);
            effects.changed.push(self.id);
        }
    }

    fn release_waiters(&mut self, effects: &mut Effects) {
        let log_start_offset = self.start_offset();
        let ready = self.waiters.partition_point(|waiter| waiter.until_offset <= self.committed.offset);
        effects.appended.extend(self.waiters.drain(..ready).map(|Waiter { ticket, base_offset, .. }| {
            (ticket, Ok(Appended { base_offset, log_start_offset }))
        }));
    }

    /// Takes back every batch that is accepted and not written.
    fn refuse_queue(&mut self, now: Now, cause: &io::Error, effects: &mut Effects) {
        complain!("{cause}; refusing {} batches", self.queue.len());
        self.next_offset = self.active().index.summary.end.offset;
        self.ahead.clear();
        // A new producer's later batches are on their way, and must not overtake its retry.
        for Accepted { header, .. } in self.queue.drain(..).filter(|batch| batch.header.producer_id >= 0) {
            self.history.expect(&header, now.unix_ms);
        }
        let kept = self.waiters.partition_point(|waiter| waiter.until_offset <= self.next_offset);
        effects
            .appended
            .extend(self.waiters.drain(kept..).map(|waiter| (waiter.ticket, Err(LogError::Storage))));
    }

    /// The cut is synced, or refused batches could reappear behind later ones after a power cut.
    fn repair(&mut self, effects: &mut Effects) {
        self.writing = Writing::Repairing;
        let (file, size_bytes, latch) = (self.active().file.clone(), self.active_bytes(), self.latch.clone());
        self.start_job(Lane::Write, effects, move |_, _| {
            JobResult::Repaired(file.set_size(size_bytes).and_then(|()| latch.sync(&file)))
        });
    }

    pub(super) fn repaired(&mut self, result: io::Result<()>, effects: &mut Effects) {
        match result {
            Ok(()) if self.writing == Writing::Repairing => self.writing = Writing::Idle,
            Ok(()) => {}
            Err(error) => self.sync_failed(&error, effects),
        }
    }

    /// Fails every append under way with `error`, and takes no more. Reads go on.
    pub(in crate::log) fn stop_writing(&mut self, error: LogError, effects: &mut Effects) {
        self.writing = Writing::Broken;
        self.queue.clear();
        effects.appended.extend(self.waiters.drain(..).map(|waiter| (waiter.ticket, Err(error))));
    }

    pub(in crate::log) fn is_idle(&self) -> bool {
        let writing = matches!(self.writing, Writing::Batches(_) | Writing::Rolling | Writing::Repairing);
        !writing && self.removing_before.is_none()
    }
}
