//! Recognises a data directory, or makes a new one.

use std::io;

use super::Start;
use crate::io::{Disk, Open, if_present};
use crate::log::layout::Layout;
use crate::log::topics::Topic;
use crate::log::{invalid, metadata_file};
use crate::model::IdMap;

const FORMAT: &str = "ackbench data format 1\n";

/// Checks the format, clears away half-made and deleted topics, and returns the last start.
pub fn open(disk: &dyn Disk, layout: &Layout, cluster_id: u64) -> io::Result<Start> {
    let path = layout.format();
    let Some(file) = if_present(disk.open(&path, Open::Existing))? else {
        return initialise(disk, layout, cluster_id);
    };
    let mut found = vec![0; file.size()?.min(64) as usize];
    file.read_exact_at(&mut found, 0)?;
    if found != FORMAT.as_bytes() {
        return Err(invalid(format!(
            "{} says {:?}, and this ackbench reads {FORMAT:?}. Use the ackbench that wrote the data, \
             or a newer one",
            path.display(),
            String::from_utf8_lossy(&found),
        )));
    }
    let start = metadata_file::read_twins(disk, &layout.start())
        .map_err(|error| invalid(format!("{error}. Restore one of them; the data has not been touched")))?;
    // A killed engine may have renamed a topic without syncing; what is seen now must stay so.
    [layout.root(), &layout.topics(), &layout.scratch()]
        .into_iter()
        .try_for_each(|dir| disk.sync_dir(dir))?;
    for name in disk.list(&layout.scratch())? {
        disk.remove_tree(&layout.scratch().join(name))?;
    }
    Ok(start)
}

fn initialise(disk: &dyn Disk, layout: &Layout, cluster_id: u64) -> io::Result<Start> {
    let dirs = [layout.topics(), layout.scratch(), layout.journals()];
    for dir in &dirs {
        if if_present(disk.list(dir))?.is_some_and(|names| !names.is_empty()) {
            return Err(invalid(format!(
                "{} is not empty, but {} is missing. If this is ackbench's data, restore that file \
                 (it holds the line {:?}); if not, choose another directory",
                dir.display(),
                layout.format().display(),
                FORMAT.trim_end(),
            )));
        }
    }
    dirs.iter().try_for_each(|dir| disk.create_dir(dir))?;
    let start = Start { cluster_id, ..Start::default() };
    metadata_file::write_twins(disk, &layout.start(), &start)?;
    let unfinished = layout.format().with_extension("new");
    metadata_file::write(disk, &unfinished, FORMAT.as_bytes())?;
    disk.open(&unfinished, Open::Existing)?.sync()?;
    disk.sync_dir(layout.root())?;
    disk.rename(&unfinished, &layout.format())?;
    disk.sync_dir(layout.root())?;
    Ok(start)
}

/// A copied topic directory has the id of its original, and would be given its journal entries.
pub fn check_ids(layout: &Layout, topics: &[Topic]) -> io::Result<()> {
    let mut names = IdMap::default();
    for topic in topics {
        if let Some(other) = names.insert(topic.id, &topic.name) {
            return Err(invalid(format!(
                "{} and {} are copies of one topic. Move one of them out of the data directory",
                layout.topic(other).display(),
                layout.topic(&topic.name).display(),
            )));
        }
    }
    Ok(())
}
