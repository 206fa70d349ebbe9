//! Reads a segment batch by batch, checking each one.

use std::io;

use ackbench_wire::kafka::batch::{Batch, BatchHeader, HEADER_BYTES};

use super::{Boundary, Index};
use crate::io::File;
use crate::log::Settings;
use crate::model::Offset;

const READ_BYTES: u64 = 256 << 10;

pub struct Scanner<'a> {
    file: &'a dyn File,
    end_position: u64,
    buffer: Vec<u8>,
    buffer_position: u64,
    at: Boundary,
    /// Why the scan ended before `end_position`.
    pub fault: Option<String>,
}

impl<'a> Scanner<'a> {
    pub fn new(file: &'a dyn File, from: Boundary, end_position: u64) -> Self {
        Self { file, end_position, buffer: Vec::new(), buffer_position: from.position, at: from, fault: None }
    }

    /// The next batch, if it is whole and continues the offsets.
    pub fn next_batch(&mut self) -> io::Result<Option<Batch<'_>>> {
        if self.at.position >= self.end_position {
            return Ok(None);
        }
        let start = self.fill(HEADER_BYTES)?;
        let size_bytes = BatchHeader::parse(&self.buffer[start..]).map_or(0, |header| header.size_bytes);
        let start = self.fill(size_bytes.min(Settings::MAX_BATCH_BYTES))?;
        let checked = Batch::parse(&self.buffer[start..]).and_then(|batch| batch.check_crc().map(|()| batch));
        self.fault = Some(match checked {
            Ok(batch) if batch.header.base_offset == self.at.offset => {
                self.at = self.at.after(&batch.header);
                return Ok(Some(batch));
            }
            Ok(batch) => format!("the batch there claims offset {}", batch.header.base_offset),
            Err(error) => error.to_string(),
        });
        Ok(None)
    }

    /// Buffers `wanted_bytes`, or as many as are left, and returns where they start.
    fn fill(&mut self, wanted_bytes: usize) -> io::Result<usize> {
        let left = self.end_position - self.at.position;
        let wanted = left.min(wanted_bytes as u64);
        if self.at.position + wanted > self.buffer_position + self.buffer.len() as u64 {
            self.buffer.resize(left.min(wanted + READ_BYTES) as usize, 0);
            self.buffer_position = self.at.position;
            self.file.read_exact_at(&mut self.buffer, self.buffer_position)?;
        }
        Ok((self.at.position - self.buffer_position) as usize)
    }
}

/// The longest valid prefix of a segment.
pub struct Verified {
    pub index: Index,
    /// What is wrong with the rest, if there is a rest.
    pub fault: Option<String>,
}

pub fn verify(file: &dyn File, base: Offset, mut visit: impl FnMut(&BatchHeader)) -> io::Result<Verified> {
    let mut index = Index::new(base);
    let mut scanner = Scanner::new(file, index.summary.end, file.size()?);
    while let Some(batch) = scanner.next_batch()? {
        index.push(&batch.header);
        visit(&batch.header);
    }
    Ok(Verified { index, fault: scanner.fault })
}
