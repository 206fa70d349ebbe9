//! Replays the last run's journals into the segments, and prepares this run's.

use std::collections::hash_map::Entry;
use std::io;

use super::Start;
use crate::io::{Disk, FileRef, Open, if_present};
use crate::log::checkpoint::Checkpoint;
use crate::log::journal::Journal;
use crate::log::journal::replay::{Piece, replay};
use crate::log::layout::{Layout, PartitionDir};
use crate::log::topics::Topic;
use crate::log::{Store, invalid, metadata_file};
use crate::model::{IdMap, Offset, PartitionId};

const ZERO_FILL_BYTES: usize = 1 << 20;

/// A partition that the journals have something for.
struct Target {
    dir: PartitionDir,
    /// Its name is always durable, so anything before it was removed by retention.
    first_segment: Offset,
    open: Option<(Offset, FileRef)>,
}

impl Target {
    /// Always writes, even what is already there: after a failed sync, the page cache holds
    /// data that it will never put on the disk.
    fn apply(&mut self, disk: &dyn Disk, piece: Piece, bytes: &[u8]) -> io::Result<()> {
        if piece.segment < self.first_segment {
            return Ok(());
        }
        let file = match self.open.take() {
            Some((segment, file)) if segment == piece.segment => file,
            earlier => {
                earlier.map_or(Ok(()), |(_, file)| file.sync())?;
                disk.open(&self.dir.log(piece.segment), Open::Create)?
            }
        };
        file.write_all_at(bytes, piece.position)?;
        self.open = Some((piece.segment, file));
        Ok(())
    }

    fn finish(&self, disk: &dyn Disk) -> io::Result<()> {
        let Some((_, file)) = &self.open else { return Ok(()) };
        file.sync()?;
        disk.sync_dir(self.dir.path())
    }
}

/// Also raises `marks` to all that the last run is known to have made durable.
pub fn replay_all(
    disk: &dyn Disk,
    layout: &Layout,
    last: &Start,
    topics: &[Topic],
    marks: &mut IdMap<PartitionId, Offset>,
) -> io::Result<()> {
    let topics: IdMap<_, _> = topics.iter().map(|topic| (topic.id, topic)).collect();
    let mut raise = |id, offset: Offset| {
        marks.entry(id).and_modify(|mark| *mark = offset.max(*mark)).or_insert(offset);
    };
    let mut targets = IdMap::default();
    for core in 0..last.cores {
        let from = match metadata_file::read_twins::<Checkpoint>(disk, &layout.checkpoint(core)) {
            Ok(checkpoint) if checkpoint.nonce == last.nonce => {
                checkpoint.marks.into_iter().for_each(|(id, offset)| raise(id, offset));
                Some(checkpoint.journal_position)
            }
            Ok(_) => Some(0),
            Err(error) => {
                tracing::warn!("{error}; replaying the whole journal");
                None
            }
        };
        replay(&*open_last(disk, layout, last, core)?, last.nonce, from, |piece, bytes| {
            let Some(topic) = topics.get(&piece.partition.topic) else { return Ok(()) };
            raise(piece.partition, piece.durable_offset);
            let target = match targets.entry(piece.partition) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let dir = topic.partition_dir(layout, piece.partition);
                    let first_segment = first_segment(disk, &dir, topic)?;
                    new.insert(Target { dir, first_segment, open: None })
                }
            };
            target.apply(disk, piece, bytes)
        })?;
    }
    targets.values().filter_map(|target| target.open.as_ref()).for_each(|(_, file)| file.start_writeback());
    targets.values().try_for_each(|target| target.finish(disk))
}

/// Going on without the partition's files would give up the journal's copy of its newest messages.
fn first_segment(disk: &dyn Disk, dir: &PartitionDir, topic: &Topic) -> io::Result<Offset> {
    let first = if_present(dir.segments(disk))?.and_then(|bases| bases.first().copied());
    first.filter(|&first| first == 0 || topic.settings.has_retention()).ok_or_else(|| {
        invalid(format!(
            "{} has lost segments, and a journal holds acked messages for it. Restore them, or move \
             the topic out of the data directory",
            dir.path().display()
        ))
    })
}

fn open_last(disk: &dyn Disk, layout: &Layout, last: &Start, core: usize) -> io::Result<FileRef> {
    let path = layout.journal(core);
    match if_present(disk.open(&path, Open::Existing))? {
        Some(file) if file.size()? >= last.journal_bytes => Ok(file),
        _ => Err(invalid(format!(
            "{0} is missing or cut short, and may hold acked messages. Restore it, or give them up \
             with `truncate --size={1} {0}`",
            path.display(),
            last.journal_bytes,
        ))),
    }
}

/// Makes or extends this run's journals, leaving what they hold. Space that was really written
/// syncs faster than space that was only reserved.
pub fn allocate(disk: &dyn Disk, layout: &Layout, start: &Start) -> io::Result<()> {
    for core in 0..start.cores {
        let file = disk.open(&layout.journal(core), Open::Create)?;
        extend(&file, start.journal_bytes)?;
        file.sync()?;
        if metadata_file::read_twins::<Checkpoint>(disk, &layout.checkpoint(core)).is_err() {
            metadata_file::write_twins(disk, &layout.checkpoint(core), &Checkpoint::default())?;
        }
    }
    disk.sync_dir(&layout.journals())
}

/// On a full disk it gives back what it took, which would be the last of everybody's space.
fn extend(file: &FileRef, size_bytes: u64) -> io::Result<()> {
    let (zeros, old_bytes) = (vec![0; ZERO_FILL_BYTES], file.size()?);
    let fill = |at| file.write_all_at(&zeros[..ZERO_FILL_BYTES.min((size_bytes - at) as usize)], at);
    match (old_bytes..size_bytes).step_by(ZERO_FILL_BYTES).try_for_each(fill) {
        Err(error) if error.kind() == io::ErrorKind::StorageFull => {
            file.set_size(old_bytes)?;
            let advice = "Free some space, or use fewer --cores or a smaller journal_mib in --config";
            let needed_mib = size_bytes >> 20;
            let text = format!("{error}; each core needs a journal of {needed_mib} MiB. {advice}");
            Err(io::Error::new(error.kind(), text))
        }
        filled => filled,
    }
}

/// Opens this run's journals, and frees what the last run's no longer need.
pub fn open(disk: &dyn Disk, layout: &Layout, start: &Start) -> io::Result<Vec<Store>> {
    for name in disk.list(&layout.journals())? {
        if name.split_once('.').and_then(|(core, _)| core.parse().ok()) >= Some(start.cores) {
            disk.remove_file(&layout.journals().join(name))?;
        }
    }
    let open_one = |core| {
        let file = disk.open(&layout.journal(core), Open::Direct)?;
        if file.size()? > start.journal_bytes {
            file.set_size(start.journal_bytes)?;
        }
        Ok(Store::new(Journal::new(file, start.journal_bytes, start.nonce), layout.checkpoint(core)))
    };
    (0..start.cores).map(open_one).collect()
}
