//! One core's journal. Whatever must be durable is copied here, so that one synced write covers
//! every partition. Its space is reused only after a checkpoint has synced the segments.

mod format;
pub mod replay;

use std::collections::VecDeque;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use format::{GROUP_HEADER_BYTES, GroupHeader, MAX_GROUP_BYTES, PIECE_HEADER_BYTES, Piece};

use super::Done;
use super::segment::Boundary;
use crate::io::{BLOCK_BYTES, DiskOp, FileRef};
use crate::model::{Offset, PartitionId};

/// Bytes that have been written to a segment, and are not yet durable.
#[derive(Debug)]
pub struct Entry {
    pub partition: PartitionId,
    pub segment: Offset,
    /// Of the first byte of `buffers`, in the segment.
    pub position: u64,
    pub end: Boundary,
    /// Of the segment up to `end`.
    pub max_timestamp_ms: i64,
    pub records: u64,
    pub buffers: VecDeque<Bytes>,
}

#[derive(Debug)]
pub struct Journal {
    file: FileRef,
    size_bytes: u64,
    nonce: u64,
    /// These three count bytes over all laps. Everything before `released` is in synced segments.
    released: u64,
    committed: u64,
    /// Ahead of `committed` while a group is being written.
    head: u64,
    waiting: VecDeque<Entry>,
    /// The entries that the group under way completes.
    committing: Vec<Entry>,
    staging: BytesMut,
}

impl Journal {
    pub fn new(file: FileRef, size_bytes: u64, nonce: u64) -> Self {
        let (waiting, committing, staging) = Default::default();
        Self { file, size_bytes, nonce, released: 0, committed: 0, head: 0, waiting, committing, staging }
    }

    pub fn nonce(&self) -> u64 {
        self.nonce
    }

    pub fn push(&mut self, entry: Entry) {
        self.waiting.push_back(entry);
    }

    /// Gathers all that waits into one group, unless a group is under way or the ring is full.
    pub fn start_commit(&mut self) -> Option<DiskOp<Done>> {
        let at = self.head % self.size_bytes;
        let free = self.size_bytes - (self.head - self.released);
        let room = free.min(self.size_bytes - at).min(MAX_GROUP_BYTES as u64) as usize;
        if self.waiting.is_empty() || self.head != self.committed || room == 0 {
            return None;
        }
        // The last group has been dropped, so this takes the same memory back.
        self.staging.reserve(MAX_GROUP_BYTES + BLOCK_BYTES);
        let misalignment = self.staging.as_ptr().align_offset(BLOCK_BYTES);
        self.staging.put_bytes(0, misalignment + GROUP_HEADER_BYTES);
        self.staging.advance(misalignment);

        while let Some(entry) = self.waiting.front_mut()
            && self.staging.len() + PIECE_HEADER_BYTES < room
        {
            let room = room - self.staging.len() - PIECE_HEADER_BYTES;
            stage(entry, room, &mut self.staging);
            if entry.buffers.is_empty() {
                self.committing.extend(self.waiting.pop_front());
            }
        }
        GroupHeader::seal(&mut self.staging, self.nonce, self.head);
        self.staging.resize(self.staging.len().next_multiple_of(BLOCK_BYTES), 0);
        self.head += self.staging.len() as u64;
        Some(DiskOp::Commit { file: self.file.clone(), position: at, blocks: self.staging.split().freeze() })
    }

    /// The entries that are now durable.
    pub fn commit_done(&mut self) -> impl Iterator<Item = Entry> {
        self.committed = self.head;
        self.committing.drain(..)
    }

    pub fn committed_position(&self) -> u64 {
        self.committed
    }

    pub fn release(&mut self, position: u64) {
        self.released = position;
    }

    pub fn is_half_full(&self) -> bool {
        self.committed - self.released >= self.size_bytes / 2
    }
}

/// Moves as much of `entry` as fits in `room` to `out`, as one piece.
fn stage(entry: &mut Entry, room: usize, out: &mut BytesMut) {
    let whole_bytes = (entry.end.position - entry.position) as usize;
    let size_bytes = whole_bytes.min(room);
    let durable_offset = if size_bytes == whole_bytes { entry.end.offset } else { 0 };
    let Entry { partition, segment, position, .. } = *entry;
    Piece { partition, segment, position, durable_offset, size_bytes }.put(out);
    entry.position += size_bytes as u64;

    let mut left = size_bytes;
    while left > 0
        && let Some(buffer) = entry.buffers.front_mut()
    {
        let count = left.min(buffer.len());
        out.extend_from_slice(&buffer[..count]);
        buffer.advance(count);
        left -= count;
        if buffer.is_empty() {
            entry.buffers.pop_front();
        }
    }
}
