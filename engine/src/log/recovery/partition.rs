//! Finds the true end of one partition.

use std::collections::VecDeque;
use std::io;

use crate::io::{Disk, File, Open, if_present};
use crate::log::history::History;
use crate::log::layout::PartitionDir;
use crate::log::partition::Contents;
use crate::log::segment::{self, Index, Segment, Summary, Verified};
use crate::log::{Partition, Settings};
use crate::model::{Offset, PartitionId};

const REWRITE_BYTES: usize = 1 << 20;

/// Everything below `mark` was once durable. A log that is valid up to there is cut at its first
/// bad batch and synced. One that is not is damaged: it is left as it is, and takes no requests.
pub fn recover_partition(
    disk: &dyn Disk,
    dir: PartitionDir,
    id: PartitionId,
    settings: Settings,
    leader_epoch: i32,
    mark: Offset,
    now_ms: i64,
) -> io::Result<Partition> {
    let contents = recover_contents(disk, &dir, &settings, mark, now_ms)?.unwrap_or_else(|damage| {
        tracing::error!("{damage}");
        Contents { segments: VecDeque::new(), history: History::default(), next_offset: mark }
    });
    Ok(Partition::new(id, dir, settings, leader_epoch, contents))
}

/// The inner error describes damage.
fn recover_contents(
    disk: &dyn Disk,
    dir: &PartitionDir,
    settings: &Settings,
    mark: Offset,
    now_ms: i64,
) -> io::Result<Result<Contents, String>> {
    let bases = if_present(dir.segments(disk))?.unwrap_or_default();
    if bases.is_empty() {
        return Ok(Err(format!(
            "{} has no segments; restore them, or delete the topic",
            dir.path().display()
        )));
    }
    if bases[0] > 0 && !settings.has_retention() {
        return Ok(Err(format!(
            "{} is missing, and no retention is set that could have removed it; restore it, or delete the topic",
            dir.log(0).display()
        )));
    }
    let (first_scanned, mut history) = find_scan_start(disk, dir, &bases, mark)?;
    let mut segments = VecDeque::new();
    for pair in bases[..=first_scanned].windows(2) {
        segments.push_back(Segment::unloaded(summarise(disk, dir, pair[0], pair[1])?, false, now_ms));
    }

    let mut at = first_scanned;
    let (file, Verified { index, fault }) = loop {
        let file = disk.open(&dir.log(bases[at]), Open::Existing)?;
        let verified = segment::verify(&*file, bases[at], |batch| history.record(batch, now_ms))?;
        let summary = verified.index.summary;
        at += 1;
        if bases.get(at) != Some(&summary.end.offset) {
            break (file, verified);
        }
        write_again(&*file, &verified.index, mark)?;
        file.sync()?;
        verified.index.write(disk, dir);
        if segment::read_history(disk, dir, summary.end.offset)?.is_none()
            && let Err(error) = segment::write_history(disk, dir, summary.end.offset, &history)
        {
            tracing::warn!("{error}; the next start will try again");
        }
        segments.push_back(Segment::unloaded(summary, true, now_ms));
    };
    let Summary { base_offset, end, .. } = index.summary;
    if end.offset < mark {
        return Ok(Err(segment::describe_damage(&file, end, fault, mark)));
    }

    // Later segments go first: were this one cut before them, a crash could join the two again.
    let later: Vec<_> = dir.files(disk)?.into_iter().filter(|&(base, _)| base > base_offset).collect();
    later.iter().try_for_each(|(_, path)| disk.remove_file(path))?;
    if !later.is_empty() || base_offset >= mark.max(1) {
        disk.sync_dir(dir.path())?;
    }
    if let Some(fault) = &fault {
        let path = file.path().display();
        tracing::info!(
            "cutting the unsynced tail of {path} at byte {}, offset {}: {fault}",
            end.position,
            end.offset
        );
        file.set_size(end.position)?;
    }
    if fault.is_some() || end.offset > mark {
        write_again(&*file, &index, mark)?;
        file.sync()?;
    }
    segments.push_back(Segment::loaded(file, index, now_ms));
    Ok(Ok(Contents { segments, history, next_offset: end.offset }))
}

/// Rewrites the batches from `mark` on. After a failed sync the page cache still shows them, yet
/// would never put them on the disk, and later batches would be acked behind a hole.
fn write_again(file: &dyn File, index: &Index, mark: Offset) -> io::Result<()> {
    let end = index.summary.end;
    if end.offset <= mark {
        return Ok(());
    }
    let mut buffer = Vec::new();
    for at in (index.at_or_before_offset(mark).position..end.position).step_by(REWRITE_BYTES) {
        buffer.resize(REWRITE_BYTES.min((end.position - at) as usize), 0);
        file.read_exact_at(&mut buffer, at)?;
        file.write_all_at(&buffer, at)?;
    }
    Ok(())
}

/// The last segment that starts at or before `mark` and has its history, with that history.
fn find_scan_start(
    disk: &dyn Disk,
    dir: &PartitionDir,
    bases: &[Offset],
    mark: Offset,
) -> io::Result<(usize, History)> {
    for at in (0..bases.partition_point(|&base| base <= mark).max(1)).rev() {
        if let Some(history) = segment::read_history(disk, dir, bases[at])? {
            return Ok((at, history));
        }
    }
    let path = dir.history(bases[0]);
    tracing::warn!(
        "{} is missing or damaged; retries of batches before it will not be known",
        path.display()
    );
    Ok((0, History::default()))
}

/// Describes a finished segment from its index file, so that start-up need not read it.
fn summarise(disk: &dyn Disk, dir: &PartitionDir, base: Offset, next_offset: Offset) -> io::Result<Summary> {
    let size_bytes = disk.open(&dir.log(base), Open::Existing)?.size()?;
    match Summary::read(disk, dir, base)?.filter(|summary| summary.fits(base, next_offset, size_bytes)) {
        Some(summary) => Ok(summary),
        None => Ok(segment::load(disk, dir, (base, next_offset), false)?.1.summary),
    }
}
