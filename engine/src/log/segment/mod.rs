//! One file of record batches, exactly as they are sent to consumers.

mod index;
mod scan;

use std::io;

use ackbench_wire::kafka::batch::BatchHeader;
pub use index::{Boundary, INTERVAL_BYTES, Index, Summary};
pub use scan::{Scanner, Verified, verify};

use super::history::History;
use super::layout::PartitionDir;
use super::metadata_file;
use crate::io::{Disk, FileRef, Open};
use crate::model::{Offset, Time};

#[derive(Debug)]
pub struct Segment {
    /// While the segment is loaded, its index knows better.
    summary: Summary,
    /// The newest segment, and any that is not yet synced, is always loaded.
    pub loaded: Option<Loaded>,
    /// Whether this process has written or checked every batch in it.
    pub verified: bool,
    /// When its first batch was written, or else when this process first knew of it.
    pub begun_ms: i64,
    /// The same for its last batch: its age, if its records have no timestamps.
    pub written_ms: i64,
}

#[derive(Debug)]
pub struct Loaded {
    pub file: FileRef,
    pub index: Index,
    pub used: Time,
}

impl Segment {
    pub fn unloaded(summary: Summary, verified: bool, now_ms: i64) -> Self {
        Self { summary, loaded: None, verified, begun_ms: now_ms, written_ms: now_ms }
    }

    pub fn loaded(file: FileRef, index: Index, now_ms: i64) -> Self {
        let summary = index.summary;
        Self { loaded: Some(Loaded { file, index, used: Time(0) }), ..Self::unloaded(summary, true, now_ms) }
    }

    pub fn summary(&self) -> &Summary {
        self.loaded.as_ref().map_or(&self.summary, |loaded| &loaded.index.summary)
    }

    pub fn base_offset(&self) -> Offset {
        self.summary.base_offset
    }

    pub fn unload(&mut self) {
        self.summary = *self.summary();
        self.loaded = None;
    }
}

/// Makes an empty segment that follows `history`. Nothing is synced: the journal and the
/// next checkpoint see to that.
pub fn create(disk: &dyn Disk, dir: &PartitionDir, base: Offset, history: &History) -> io::Result<FileRef> {
    write_history(disk, dir, base, history)?;
    disk.open(&dir.log(base), Open::Create)
}

pub fn write_history(disk: &dyn Disk, dir: &PartitionDir, base: Offset, history: &History) -> io::Result<()> {
    let mut bytes = Vec::new();
    metadata_file::encode(&(base, history), &mut bytes);
    metadata_file::write(disk, &dir.history(base), &bytes)
}

/// The history before the segment at `base`, unless its file is missing or damaged.
pub fn read_history(disk: &dyn Disk, dir: &PartitionDir, base: Offset) -> io::Result<Option<History>> {
    if base == 0 {
        return Ok(Some(History::default()));
    }
    let stored: Option<(Offset, History)> = metadata_file::read(disk, &dir.history(base))?;
    Ok(stored.filter(|stored| stored.0 == base).map(|stored| stored.1))
}

/// Opens a finished segment that should end at `next_offset`. Unless its index file fits it and
/// `trust_index` is set, every batch is checked and the index is rebuilt. Damage is logged, and
/// the index then ends before it.
pub fn load(
    disk: &dyn Disk,
    dir: &PartitionDir,
    (base, next_offset): (Offset, Offset),
    trust_index: bool,
) -> io::Result<(FileRef, Index)> {
    let file = disk.open(&dir.log(base), Open::Existing)?;
    let size = file.size()?;
    let stored = Index::read(disk, dir, base)?.filter(|index| index.summary.fits(base, next_offset, size));
    if trust_index && let Some(index) = stored {
        return Ok((file, index));
    }
    let Verified { index, fault } = verify(&*file, base, |_: &BatchHeader| {})?;
    if index.summary.end.offset != next_offset {
        tracing::error!("{}", describe_damage(&file, index.summary.end, fault, next_offset));
    } else if stored.as_ref() != Some(&index) {
        index.write(disk, dir);
    }
    Ok((file, index))
}

pub fn describe_damage(file: &FileRef, end: Boundary, fault: Option<String>, expected: Offset) -> String {
    format!(
        "{} is damaged at byte {}, offset {}: {}. The log should go on to offset {expected}. \
         The damaged part is neither served nor removed; restore the file, or delete the topic",
        file.path().display(),
        end.position,
        end.offset,
        fault.as_deref().unwrap_or("the file ends there"),
    )
}
