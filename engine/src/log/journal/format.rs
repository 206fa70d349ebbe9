//! The journal on disk: a ring of groups, each one commit, each a whole number of blocks.
//!
//! A group is a header and a run of pieces. A piece says which bytes belong where in which
//! segment, so replaying it twice does no harm.

use bytes::{Buf, BufMut};

use crate::io::BLOCK_BYTES;
use crate::model::{Offset, PartitionId, TopicId};

pub const GROUP_HEADER_BYTES: usize = 24;
pub const PIECE_HEADER_BYTES: usize = 40;
pub const MAX_GROUP_BYTES: usize = 2 << 20;

#[derive(Debug, Clone, Copy)]
pub struct GroupHeader {
    /// Covers the rest of the header and the pieces.
    crc: u32,
    /// Of the header and the pieces, without the padding to a whole block.
    pub size_bytes: usize,
    /// Drawn at each start-up. Groups of earlier runs lack it, and payloads cannot guess it.
    pub nonce: u64,
    /// Bytes journaled before this group, over all laps.
    pub position: u64,
}

impl GroupHeader {
    /// Fills in the header at the start of `group`.
    pub fn seal(group: &mut [u8], nonce: u64, position: u64) {
        let size_bytes = group.len() as u32;
        let mut out = &mut group[4..];
        out.put_u32_le(size_bytes);
        out.put_u64_le(nonce);
        out.put_u64_le(position);
        let crc = crc_fast::crc32_iscsi(&group[4..]);
        group[..4].copy_from_slice(&crc.to_le_bytes());
    }

    pub fn parse(mut block: &[u8]) -> Option<Self> {
        let header = Self {
            crc: block.try_get_u32_le().ok()?,
            size_bytes: block.try_get_u32_le().ok()? as usize,
            nonce: block.try_get_u64_le().ok()?,
            position: block.try_get_u64_le().ok()?,
        };
        (GROUP_HEADER_BYTES..=MAX_GROUP_BYTES).contains(&header.size_bytes).then_some(header)
    }

    pub fn matches(&self, group: &[u8]) -> bool {
        crc_fast::crc32_iscsi(&group[4..]) == self.crc
    }

    pub fn next_position(&self) -> u64 {
        self.position.saturating_add(self.size_bytes.next_multiple_of(BLOCK_BYTES) as u64)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Piece {
    pub partition: PartitionId,
    pub segment: Offset,
    pub position: u64,
    /// The log is durable up to here once this piece is; zero if the next group has the rest.
    pub durable_offset: Offset,
    pub size_bytes: usize,
}

impl Piece {
    pub fn put(&self, out: &mut impl BufMut) {
        out.put_u64_le(self.partition.topic.0);
        out.put_i32_le(self.partition.index);
        out.put_i64_le(self.segment);
        out.put_u64_le(self.position);
        out.put_i64_le(self.durable_offset);
        out.put_u32_le(self.size_bytes as u32);
    }

    /// The next piece of a group, and its bytes.
    pub fn take<'a>(pieces: &mut &'a [u8]) -> Option<(Self, &'a [u8])> {
        let mut header = pieces.split_off(..PIECE_HEADER_BYTES)?;
        let piece = Self {
            partition: PartitionId { topic: TopicId(header.get_u64_le()), index: header.get_i32_le() },
            segment: header.get_i64_le(),
            position: header.get_u64_le(),
            durable_offset: header.get_i64_le(),
            size_bytes: header.get_u32_le() as usize,
        };
        Some((piece, pieces.split_off(..piece.size_bytes)?))
    }
}
