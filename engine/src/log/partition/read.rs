//! Turns an offset and a byte limit into references to whole batches, without reading them.
//!
//! Reads end on places that are remembered or indexed, so a consumer that goes on from there
//! needs no search. Only a seek makes a job read batch headers.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use ackbench_wire::kafka::batch::{BatchHeader, HEADER_BYTES};
use bytes::Bytes;

use super::{JobResult, Partition};
use crate::complain::complain;
use crate::io::{Chunk, File, FileRef, Lane};
use crate::log::segment::{self, Boundary, INTERVAL_BYTES, Index, Loaded};
use crate::log::{Effects, LogError, invalid};
use crate::model::{Now, Offset, Time};

/// From this size on, sending from the page cache costs less than sending from memory.
const FILE_READ_BYTES: u64 = 16 << 10;
/// Batches that a consumer has had stay only for others just behind it. Letting the rest go at
/// once keeps receive buffers in the CPU's cache.
const KEPT_AFTER_READING: usize = 8;
const MAX_CURSORS: usize = 32;
/// How long after a read the partition still keeps received buffers, or an older segment open.
const READER_PATIENCE: Duration = Duration::from_secs(5);
const RETRY_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Committed batches, and where the log stands.
#[derive(Debug, Clone, Default)]
pub struct Records {
    pub chunks: Vec<Chunk>,
    pub size_bytes: usize,
    /// Whether more was committed than these reach to.
    pub more: bool,
    pub start_offset: Offset,
    pub committed_offset: Offset,
}

/// One batch.
#[derive(Debug)]
pub struct Span {
    start: Boundary,
    end: Boundary,
    bytes: Option<Bytes>,
}

#[derive(Debug, Default)]
pub struct Reading {
    /// The newest batches of the last segment.
    tail: VecDeque<Span>,
    /// The batches around the latest seek.
    window: VecDeque<Span>,
    /// Where the latest reads ended, newest first.
    cursors: VecDeque<Boundary>,
    has_readers_until: Time,
    busy: bool,
    /// What the last job's failure is reported as, for a while.
    failure: Option<(LogError, Time)>,
}

impl Reading {
    pub fn remember(&mut self, now: Now, start: Boundary, batch: &BatchHeader, bytes: Bytes) {
        if now.time < self.has_readers_until {
            let bytes = ((bytes.len() as u64) < FILE_READ_BYTES).then_some(bytes);
            self.tail.push_back(Span { start, end: start.after(batch), bytes });
            let read_offset = self.cursors.front().map_or(0, |cursor| cursor.offset);
            while self.tail.get(KEPT_AFTER_READING).is_some_and(|span| span.end.offset <= read_offset) {
                self.tail.pop_front();
            }
        } else {
            self.tail.clear();
        }
    }

    pub fn forget_tail_before(&mut self, offset: Offset) {
        while self.tail.front().is_some_and(|span| span.start.offset < offset) {
            self.tail.pop_front();
        }
        if self.tail.capacity() > 4 * self.tail.len() + 64 {
            self.tail.shrink_to(2 * self.tail.len());
        }
    }

    /// The batch that holds `offset` and those after it, where they are known one by one.
    fn spans_from(&self, offset: Offset) -> impl Iterator<Item = &Span> + Clone {
        let covers = |spans: &VecDeque<Span>| spans.front().is_some_and(|first| first.start.offset <= offset);
        let spans = if covers(&self.tail) { &self.tail } else { &self.window };
        let first =
            if covers(spans) { spans.partition_point(|span| span.end.offset <= offset) } else { spans.len() };
        spans.range(first..)
    }

    /// The ends of the read, or the place from which headers must be read to find them.
    fn range(&self, index: &Index, limit: Boundary, want: Want) -> Result<(Boundary, Boundary), Boundary> {
        let spans = self.spans_from(want.offset);
        let first = spans.clone().next();
        let start = match first {
            Some(span) => span.start,
            // A cursor at the end of one segment has the same offset as the start of the next.
            None => Some(index.at_or_before_offset(want.offset))
                .into_iter()
                .chain(self.cursors.iter().copied())
                .find(|known| known.offset == want.offset)
                .ok_or_else(|| index.at_or_before_offset(want.offset))?,
        };
        let reach = start.position + want.max_bytes as u64;
        if limit.position <= reach {
            return Ok((start, limit));
        }
        let indexed = index.at_or_before_position(reach);
        if indexed.position > start.position {
            return Ok((start, indexed));
        }
        let least = first.map(|first| if want.at_least_one { first.end } else { start }).ok_or(start)?;
        Ok((
            start,
            spans.map(|span| span.end).take_while(|end| end.position <= reach).last().unwrap_or(least),
        ))
    }

    fn chunks(&self, file: &FileRef, start: Boundary, end: Boundary, from_memory: bool) -> Vec<Chunk> {
        let size_bytes = end.position - start.position;
        if from_memory && size_bytes < FILE_READ_BYTES {
            let spans = self.spans_from(start.offset).take_while(|span| span.start.offset < end.offset);
            let mut chunks = Vec::with_capacity(spans.clone().count());
            chunks.extend(spans.map_while(|span| span.bytes.clone()).map(Chunk::Memory));
            if chunks.iter().map(Chunk::size_bytes).sum::<usize>() as u64 == size_bytes {
                return chunks;
            }
        }
        vec![Chunk::File { file: file.clone(), position: start.position, size_bytes: size_bytes as usize }]
    }
}

/// What a consumer asks of one partition.
#[derive(Debug, Clone, Copy)]
pub struct Want {
    pub offset: Offset,
    pub max_bytes: usize,
    /// Return the first batch even if it is over the limit.
    pub at_least_one: bool,
    /// Whether the result may keep received buffers alive until it is sent.
    pub from_memory: bool,
    /// Whether the consumer waits for news, so that an empty result is not its answer yet.
    pub long_poll: bool,
}

impl Partition {
    /// `Ok(None)` while a job is at work; the partition is reported as changed when it ends.
    pub(in crate::log) fn read(
        &mut self,
        now: Now,
        want: Want,
        effects: &mut Effects,
    ) -> Result<Option<Records>, LogError> {
        self.check_readable()?;
        let (start_offset, committed_offset) = (self.start_offset(), self.committed.offset);
        if !(start_offset..=self.next_offset).contains(&want.offset) {
            return Err(LogError::OffsetOutOfRange);
        }
        self.reading.has_readers_until = now.time + READER_PATIENCE;
        let more = want.offset < committed_offset;
        let nothing = Records { more, start_offset, committed_offset, ..Records::default() };
        if !more || (want.max_bytes < HEADER_BYTES && !want.at_least_one) {
            return Ok(Some(nothing));
        }

        let at = self.segment_at(want.offset);
        if self.sync_has_failed && at >= self.first_unsynced_segment() {
            return Err(LogError::Storage);
        }
        let Some(Loaded { file, index, used }) = &mut self.segments[at].loaded else {
            // Verifying can take longer than a client will wait, so until then there is no news.
            let meanwhile =
                (want.long_poll && !self.segments[at].verified).then_some(Records { more: false, ..nothing });
            return self.start_load(now, at, effects).map(|()| meanwhile);
        };
        *used = now.time;
        let written = index.summary.end;
        if want.offset >= written.offset {
            return Err(LogError::Damaged);
        }
        let limit = if committed_offset < written.offset { self.committed } else { written };
        match self.reading.range(index, limit, want) {
            Ok((start, end)) if start == end => Ok(Some(nothing)),
            Ok((start, end)) => {
                if self.reading.cursors.front() != Some(&end) {
                    self.reading.cursors.truncate(MAX_CURSORS - 1);
                    self.reading.cursors.push_front(end);
                }
                Ok(Some(Records {
                    chunks: self.reading.chunks(file, start, end, want.from_memory),
                    size_bytes: (end.position - start.position) as usize,
                    more: end.offset < committed_offset,
                    ..nothing
                }))
            }
            Err(from) => {
                let file = file.clone();
                if self.claim_reader(now)? {
                    self.start_job(Lane::Read, effects, move |_, _| {
                        JobResult::Located(read_window(&*file, from, written.position, want.offset))
                    });
                }
                Ok(None)
            }
        }
    }

    /// Whether a read job may start: they run one at a time.
    fn claim_reader(&mut self, now: Now) -> Result<bool, LogError> {
        if let Some((error, until)) = self.reading.failure
            && now.time < until
        {
            return Err(error);
        }
        Ok(!std::mem::replace(&mut self.reading.busy, true))
    }

    fn start_load(&mut self, now: Now, at: usize, effects: &mut Effects) -> Result<(), LogError> {
        let (base, verified) = (self.segments[at].base_offset(), self.segments[at].verified);
        if !self.is_discarded(base) && self.claim_reader(now)? {
            let offsets = (base, self.end_offset_of(at));
            self.start_job(if verified { Lane::Read } else { Lane::Verify }, effects, move |disk, dir| {
                JobResult::Loaded(base, segment::load(disk, dir, offsets, verified))
            });
        }
        Ok(())
    }

    pub(super) fn loaded(
        &mut self,
        now: Now,
        base: Offset,
        result: io::Result<(FileRef, Index)>,
        effects: &mut Effects,
    ) {
        // A file that retention has taken meanwhile is no failure of the disk.
        let result = if self.is_discarded(base) { Ok(None) } else { result.map(Some) };
        if let Some((file, index)) = self.release_reader(now, result, effects).flatten() {
            let at = self.segment_at(base);
            self.segments[at].verified = index.summary.end.offset == self.end_offset_of(at);
            self.segments[at].loaded = Some(Loaded { file, index, used: now.time });
        }
    }

    pub(super) fn located(&mut self, now: Now, result: io::Result<VecDeque<Span>>, effects: &mut Effects) {
        self.reading.window = self.release_reader(now, result, effects).unwrap_or_default();
    }

    fn release_reader<T>(&mut self, now: Now, result: io::Result<T>, effects: &mut Effects) -> Option<T> {
        self.reading.busy = false;
        self.reading.failure =
            result.as_ref().err().map(|error| (read_failure(error), now.time + RETRY_AFTER_ERROR));
        effects.changed.push(self.id);
        result.ok()
    }

    pub(in crate::log) fn forget_tail_before(&mut self, offset: Offset) {
        self.reading.forget_tail_before(offset);
    }

    /// Closes older segments that nobody reads, and says when to look again.
    pub(super) fn unload_idle(&mut self, now: Now) -> Option<Time> {
        if now.time >= self.reading.has_readers_until {
            self.reading.window = VecDeque::new();
        }
        let mut in_use = !self.reading.window.is_empty();
        let synced = self.first_unsynced_segment();
        for segment in self.segments.range_mut(..synced) {
            match &segment.loaded {
                Some(loaded) if loaded.used + READER_PATIENCE > now.time => in_use = true,
                _ => segment.unload(),
            }
        }
        in_use.then_some(now.time + READER_PATIENCE)
    }
}

pub(super) fn read_failure(error: &io::Error) -> LogError {
    complain!("{error}");
    if error.kind() == io::ErrorKind::InvalidData { LogError::Damaged } else { LogError::Storage }
}

/// The batches that start within one index interval after `from`; one of them holds `offset`.
fn read_window(
    file: &dyn File,
    from: Boundary,
    end_position: u64,
    offset: Offset,
) -> io::Result<VecDeque<Span>> {
    let mut bytes =
        vec![0; (end_position - from.position).min(INTERVAL_BYTES + HEADER_BYTES as u64) as usize];
    file.read_exact_at(&mut bytes, from.position)?;
    let (mut spans, mut start) = (VecDeque::new(), from);
    while let Some(Ok(batch)) = bytes.get((start.position - from.position) as usize..).map(BatchHeader::parse)
        && batch.base_offset == start.offset
        && start.after(&batch).position <= end_position
    {
        spans.push_back(Span { start, end: start.after(&batch), bytes: None });
        start = start.after(&batch);
    }
    if start.offset <= offset {
        let path = file.path().display();
        return Err(invalid(format!(
            "{path} is damaged at byte {}, offset {}",
            start.position, start.offset
        )));
    }
    Ok(spans)
}
