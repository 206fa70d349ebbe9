//! A segment's sparse index by offset and by time. Its file is only a cache.

use std::io;

use ackbench_wire::kafka::batch::BatchHeader;
use serde::{Deserialize, Serialize};

use crate::complain::complain;
use crate::io::{Disk, Open, if_present};
use crate::log::layout::PartitionDir;
use crate::log::metadata_file;
use crate::model::Offset;

/// Every batch starts less than this far after the entry before it.
pub const INTERVAL_BYTES: u64 = 64 << 10;

/// The start of a batch, or the end of a segment.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Boundary {
    pub offset: Offset,
    pub position: u64,
}

impl Boundary {
    /// Where `batch`, which starts here, ends.
    pub fn after(self, batch: &BatchHeader) -> Self {
        Self { offset: batch.next_offset(), position: self.position + batch.size_bytes as u64 }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub base_offset: Offset,
    pub end: Boundary,
    /// Negative if no record has a timestamp.
    pub max_timestamp_ms: i64,
}

impl Summary {
    pub fn read(disk: &dyn Disk, dir: &PartitionDir, base: Offset) -> io::Result<Option<Self>> {
        metadata_file::read(disk, &dir.index(base))
    }

    /// False for an index that is stale, or longer than its segment.
    pub fn fits(&self, base: Offset, next_offset: Offset, size_bytes: u64) -> bool {
        self.base_offset == base && self.end == Boundary { offset: next_offset, position: size_bytes }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    at: Boundary,
    max_timestamp_before_ms: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Index {
    pub summary: Summary,
    /// Never empty: the first is the start of the segment.
    entries: Vec<Entry>,
}

impl Index {
    pub fn new(base_offset: Offset) -> Self {
        let start = Boundary { offset: base_offset, position: 0 };
        Self {
            summary: Summary { base_offset, end: start, max_timestamp_ms: -1 },
            entries: vec![Entry { at: start, max_timestamp_before_ms: -1 }],
        }
    }

    pub fn push(&mut self, batch: &BatchHeader) {
        let summary = &mut self.summary;
        summary.end = summary.end.after(batch);
        summary.max_timestamp_ms = summary.max_timestamp_ms.max(batch.max_timestamp_ms);
        if self.entries.last().is_none_or(|last| summary.end.position - last.at.position >= INTERVAL_BYTES) {
            self.entries.push(Entry { at: summary.end, max_timestamp_before_ms: summary.max_timestamp_ms });
        }
    }

    pub fn at_or_before_offset(&self, offset: Offset) -> Boundary {
        self.last_where(|entry| entry.at.offset <= offset)
    }

    pub fn at_or_before_position(&self, position: u64) -> Boundary {
        self.last_where(|entry| entry.at.position <= position)
    }

    /// A place before which every record is older than `timestamp_ms`.
    pub fn before_time(&self, timestamp_ms: i64) -> Boundary {
        self.last_where(|entry| entry.max_timestamp_before_ms < timestamp_ms)
    }

    fn last_where(&self, holds: impl FnMut(&Entry) -> bool) -> Boundary {
        self.entries[self.entries.partition_point(holds).saturating_sub(1)].at
    }

    pub fn read(disk: &dyn Disk, dir: &PartitionDir, base: Offset) -> io::Result<Option<Self>> {
        let Some(file) = if_present(disk.open(&dir.index(base), Open::Existing))? else { return Ok(None) };
        let Some((summary, next)) = metadata_file::decode(&*file, 0)? else { return Ok(None) };
        let entries: Option<(Vec<Entry>, _)> = metadata_file::decode(&*file, next)?;
        Ok(entries.filter(|(entries, _)| !entries.is_empty()).map(|(entries, _)| Self { summary, entries }))
    }

    /// A failure costs only a rebuild later.
    pub fn write(&self, disk: &dyn Disk, dir: &PartitionDir) {
        let mut bytes = Vec::new();
        metadata_file::encode(&self.summary, &mut bytes);
        metadata_file::encode(&self.entries, &mut bytes);
        if let Err(error) =
            if_present(metadata_file::write(disk, &dir.index(self.summary.base_offset), &bytes))
        {
            complain!("{error}; the index will be rebuilt when it is needed");
        }
    }
}
