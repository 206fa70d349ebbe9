//! Removes whole segments from the front of the log, by size and by age.

use std::io;
use std::time::Duration;

use super::{JobResult, Partition};
use crate::complain::complain;
use crate::io::{Disk, Lane, Open, if_present};
use crate::log::Effects;
use crate::log::layout::PartitionDir;
use crate::log::segment::Segment;
use crate::model::{Now, Offset, Time};

const RETRY: Duration = Duration::from_secs(1);
/// The wall clock can be set, so a distant expiry is worked out afresh now and then.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

impl Partition {
    /// Starts removing what is due, and says when more will be.
    pub(super) fn apply_retention(&mut self, now: Now, effects: &mut Effects) -> Option<Time> {
        let last = self.segments.len().checked_sub(1)?;
        if self.removing_before.is_some() || !self.settings.has_retention() {
            return None;
        }
        let size = |segment: &Segment| segment.summary().end.position;
        let mut left_bytes: u64 = self.segments.iter().map(size).sum();
        let mut due = 0;
        while due < last && self.end_offset_of(due) <= self.committed.offset {
            left_bytes -= size(&self.segments[due]);
            let surplus = self.settings.retention_bytes.is_some_and(|kept| left_bytes >= kept);
            if !surplus && self.life_left(now, due) != Some(Duration::ZERO) {
                break;
            }
            due += 1;
        }
        if due > 0 {
            let start = self.segments[due].base_offset();
            self.removing_before = Some(start);
            self.start_job(Lane::Files, effects, move |disk, dir| {
                JobResult::Removed(start, remove_before(disk, dir, start))
            });
            return None;
        }
        if last == 0 && self.active_bytes() == 0 {
            return None;
        }
        let life_left = self.life_left(now, 0)?;
        if last == 0 && life_left.is_zero() {
            // Only finished segments are removed, so finish this one.
            self.roll(now, effects);
        }
        Some(now.time + life_left.clamp(RETRY, LONGEST_WAIT))
    }

    /// Whether retention has removed the segment at `base`, or is doing so.
    pub(super) fn is_discarded(&self, base: Offset) -> bool {
        base < self.removing_before.unwrap_or(self.start_offset())
    }

    fn life_left(&self, now: Now, segment: usize) -> Option<Duration> {
        let segment = &self.segments[segment];
        let newest_ms =
            Some(segment.summary().max_timestamp_ms).filter(|&ms| ms >= 0).unwrap_or(segment.written_ms);
        let left_ms = newest_ms.saturating_add(self.settings.retention_ms?).saturating_sub(now.unix_ms);
        Some(Duration::from_millis(left_ms.max(0) as u64))
    }

    pub(super) fn removed(&mut self, now: Now, start: Offset, result: io::Result<()>, effects: &mut Effects) {
        self.removing_before = None;
        effects.changed.push(self.id);
        if let Err(error) = result {
            return complain!("retention: {error}; it will be tried again");
        }
        self.segments.drain(..self.segment_at(start));
        self.apply_retention(now, effects);
    }
}

fn remove_before(disk: &dyn Disk, dir: &PartitionDir, start: Offset) -> io::Result<()> {
    // The new first segment must be sure to exist, and its history is all that will be left.
    if let Some(history) = if_present(disk.open(&dir.history(start), Open::Existing))? {
        history.sync()?;
    }
    disk.sync_dir(dir.path())?;
    for (base, path) in dir.files(disk)?.into_iter().filter(|&(base, _)| base < start) {
        disk.remove_file(&path)?;
        // One at a time, so that a power cut leaves no gap in the log.
        if path == dir.log(base) {
            disk.sync_dir(dir.path())?;
        }
    }
    Ok(())
}
