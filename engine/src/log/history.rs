//! What a partition remembers of its batches after they are gone: who sent them, and under which
//! leader. Each segment has a copy of it as of its first offset.

use std::collections::BTreeMap;

use ackbench_wire::kafka::batch::{BatchHeader, sequence_after};
use serde::{Deserialize, Serialize};

use super::LogError;
use crate::model::Offset;

/// Kafka's clients keep at most this many batches in flight, so no older one can be retried.
const REMEMBERED_BATCHES: usize = 5;
const PRODUCER_EXPIRY_MS: i64 = 24 * 60 * 60 * 1000;
pub const MAX_PRODUCERS: usize = 100_000;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct History {
    pub producers: BTreeMap<i64, Producer>,
    /// Each leader epoch that wrote something, with its first offset, ascending.
    epochs: Vec<(i32, Offset)>,
}

impl History {
    pub fn record(&mut self, batch: &BatchHeader, now_ms: i64) {
        if self.last_epoch() < Some(batch.leader_epoch) {
            self.epochs.push((batch.leader_epoch, batch.base_offset));
        }
        if batch.producer_id >= 0 {
            self.expect(batch, now_ms).record(batch, now_ms);
        }
    }

    /// The producer of `batch`; one that is new is entered as about to send it.
    pub fn expect(&mut self, batch: &BatchHeader, now_ms: i64) -> &mut Producer {
        self.producers.entry(batch.producer_id).or_insert_with(|| Producer::about_to_send(batch, now_ms))
    }

    pub fn expire_producers(&mut self, now_ms: i64) {
        self.producers.retain(|_, producer| now_ms.saturating_sub(producer.seen_ms) < PRODUCER_EXPIRY_MS);
    }

    fn last_epoch(&self) -> Option<i32> {
        self.epochs.last().map(|&(epoch, _)| epoch)
    }

    pub fn epoch_at(&self, offset: Offset) -> Option<i32> {
        self.epochs.iter().rev().find(|&&(_, start)| start <= offset).map(|&(epoch, _)| epoch)
    }

    /// The newest epoch that is at most `epoch`, and where a later one took over, if one has.
    pub fn end_of(&self, epoch: i32) -> (i32, Option<Offset>) {
        let (before, after) = self.epochs.split_at(self.epochs.partition_point(|&(known, _)| known <= epoch));
        (before.last().map_or(epoch, |last| last.0), after.first().map(|next| next.1))
    }
}

/// An idempotent producer, as one partition knows it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Producer {
    epoch: i16,
    next_sequence: i32,
    seen_ms: i64,
    /// Newest first. An unused entry has no records.
    recent: [Remembered; REMEMBERED_BATCHES],
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Remembered {
    base_sequence: i32,
    record_count: i32,
    base_offset: Offset,
}

impl Producer {
    /// An unknown producer may start at any sequence, as in Kafka: it may have expired.
    pub fn about_to_send(batch: &BatchHeader, now_ms: i64) -> Self {
        Self {
            epoch: batch.producer_epoch,
            next_sequence: batch.base_sequence,
            seen_ms: now_ms,
            recent: Default::default(),
        }
    }

    /// `Ok(Some(offset))` for a retry of the batch stored there, `Ok(None)` for the next batch.
    pub fn check(&self, batch: &BatchHeader) -> Result<Option<Offset>, LogError> {
        if batch.producer_epoch < self.epoch {
            return Err(LogError::StaleProducerEpoch);
        }
        let same_epoch = batch.producer_epoch == self.epoch;
        if batch.base_sequence == if same_epoch { self.next_sequence } else { 0 } {
            return Ok(None);
        }
        let sent = (batch.base_sequence, batch.record_count);
        match self.recent.iter().find(|old| same_epoch && (old.base_sequence, old.record_count) == sent) {
            Some(old) => Ok(Some(old.base_offset)),
            None => Err(LogError::OutOfOrderSequence),
        }
    }

    pub fn record(&mut self, batch: &BatchHeader, now_ms: i64) {
        if batch.producer_epoch != self.epoch {
            *self = Self::about_to_send(batch, now_ms);
        }
        self.recent.rotate_right(1);
        self.recent[0] = Remembered {
            base_sequence: batch.base_sequence,
            record_count: batch.record_count,
            base_offset: batch.base_offset,
        };
        self.next_sequence = sequence_after(batch.base_sequence, batch.record_count);
        self.seen_ms = now_ms;
    }

    /// Whether `batch` is the last one that was recorded.
    pub fn ends_with(&self, batch: &BatchHeader) -> bool {
        self.recent[0].base_offset == batch.base_offset
    }
}
