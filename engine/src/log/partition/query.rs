//! Finds offsets: the ends of the log, a time, or the end of a leader epoch.

use std::io;

use super::Partition;
use super::read::read_failure;
use crate::io::{DiskOp, File, Lane};
use crate::log::segment::{self, Boundary, Scanner};
use crate::log::{Done, Effects, Finished, LogError, invalid};
use crate::model::{Offset, Ticket};

const MAX_DECOMPRESSED_BYTES: usize = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Query {
    Earliest,
    /// The offset after the last committed record.
    Latest,
    /// The first record whose timestamp is at least this.
    Time(i64),
    /// The first record with the highest timestamp.
    MaxTime,
    /// The offset at which this leader epoch ended.
    EpochEnd(i32),
}

/// A field that does not apply, or was not found, is -1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Answer {
    pub offset: Offset,
    pub timestamp_ms: i64,
    pub leader_epoch: i32,
}

impl Answer {
    pub const NONE: Self = Self { offset: -1, timestamp_ms: -1, leader_epoch: -1 };
}

impl Partition {
    /// The answer goes to `ticket`, at once or after a job.
    pub(in crate::log) fn query(&self, query: Query, ticket: Ticket, effects: &mut Effects) {
        let at = |offset, leader_epoch| Answer { offset, leader_epoch, ..Answer::NONE };
        let start = self.start_offset();
        let answer = match query {
            Query::Earliest => at(start, self.history.epoch_at(start).unwrap_or(self.leader_epoch)),
            Query::Latest => at(self.committed.offset, self.leader_epoch),
            Query::EpochEnd(epoch) if epoch == self.leader_epoch => at(self.next_offset, epoch),
            Query::EpochEnd(epoch) if (0..self.leader_epoch).contains(&epoch) => {
                let (epoch, end) = self.history.end_of(epoch);
                at(end.unwrap_or(self.committed.offset), epoch)
            }
            Query::EpochEnd(_) => Answer::NONE,
            Query::Time(_) | Query::MaxTime => {
                let newest = self.segments.iter().map(|segment| segment.summary().max_timestamp_ms);
                let time_ms = if let Query::Time(ms) = query {
                    ms
                } else {
                    newest.clone().max().unwrap_or(0).min(self.committed_max_timestamp_ms)
                };
                // What a damaged segment has lost may be the answer, so the search ends there.
                let is_whole = |at: usize| self.segments[at].summary().end.offset == self.end_offset_of(at);
                match newest.enumerate().position(|(at, ms)| ms >= time_ms.max(0) || !is_whole(at)) {
                    Some(segment) => return self.search(segment, time_ms, ticket, effects),
                    None => Answer::NONE,
                }
            }
        };
        effects.answered.push((ticket, self.check_readable().map(|()| answer)));
    }

    fn search(&self, at: usize, time_ms: i64, ticket: Ticket, effects: &mut Effects) {
        let segment = &self.segments[at];
        let loaded = segment
            .loaded
            .as_ref()
            .map(|loaded| (loaded.file.clone(), loaded.index.before_time(time_ms), loaded.index.summary.end));
        let (dir, offsets) = (self.dir.clone(), (segment.base_offset(), self.end_offset_of(at)));
        let committed = self.committed.offset;
        effects.disk.push(DiskOp::job(Lane::Read, move |disk| {
            let search = || {
                let (file, from, end) = match loaded {
                    Some(loaded) => loaded,
                    None => {
                        let (file, index) = segment::load(disk, &dir, offsets, true)?;
                        (file, index.before_time(time_ms), index.summary.end)
                    }
                };
                match first_at_or_after(&*file, from, end.position, time_ms)? {
                    None if end.offset < offsets.1 => Err(invalid(format!(
                        "cannot search {} by time: it is damaged at byte {}, offset {}",
                        file.path().display(),
                        end.position,
                        end.offset
                    ))),
                    found => Ok(found),
                }
            };
            let found: Result<_, LogError> = search().map_err(|error| read_failure(&error));
            let answer =
                found.map(|found| found.filter(|found| found.offset < committed).unwrap_or(Answer::NONE));
            Done(Finished::Searched(ticket, answer))
        }));
    }
}

fn first_at_or_after(
    file: &dyn File,
    from: Boundary,
    end_position: u64,
    time_ms: i64,
) -> io::Result<Option<Answer>> {
    let damaged =
        |cause: String| invalid(format!("cannot search {} by time: {cause}", file.path().display()));
    let (mut scanner, mut scratch) = (Scanner::new(file, from, end_position), Vec::new());
    while let Some(batch) = scanner.next_batch()? {
        let header = batch.header;
        if header.max_timestamp_ms < time_ms {
            continue;
        }
        for record in
            batch.records(&mut scratch, MAX_DECOMPRESSED_BYTES).map_err(|e| damaged(e.to_string()))?
        {
            let record = record.map_err(|error| damaged(error.to_string()))?;
            let timestamp_ms = header.base_timestamp_ms.saturating_add(record.timestamp_delta_ms);
            if timestamp_ms >= time_ms {
                let offset = header.base_offset.saturating_add(record.offset_delta);
                return Ok(Some(Answer { offset, timestamp_ms, leader_epoch: header.leader_epoch }));
            }
        }
    }
    scanner.fault.map_or(Ok(None), |fault| Err(damaged(fault)))
}
