//! Topics on disk. One is built aside and renamed into place, and renamed away to be deleted,
//! so a crash leaves it whole or absent.

use std::collections::BTreeMap;
use std::io;

use serde::{Deserialize, Serialize};

use super::layout::{Layout, PartitionDir, topic_file};
use super::recovery::recover_partition;
use super::{Partition, Settings, invalid, metadata_file};
use crate::io::{Disk, Open, if_present};
use crate::model::{PartitionId, TopicId};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Topic {
    /// Also the name of its directory.
    pub name: String,
    pub id: TopicId,
    pub partitions: i32,
    /// As they were given.
    pub configs: BTreeMap<String, String>,
    pub settings: Settings,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    id: TopicId,
    partitions: i32,
    configs: BTreeMap<String, String>,
}

impl Topic {
    pub fn partition_ids(&self) -> impl Iterator<Item = PartitionId> + use<> {
        let topic = self.id;
        (0..self.partitions).map(move |index| PartitionId { topic, index })
    }

    pub(super) fn partition_dir(&self, layout: &Layout, id: PartitionId) -> PartitionDir {
        PartitionDir::new(&layout.topic(&self.name), id)
    }

    pub(super) fn read(disk: &dyn Disk, layout: &Layout, name: String) -> io::Result<Self> {
        let dir = layout.topic(&name);
        let refuse = |cause: &dyn std::fmt::Display| {
            invalid(format!("{cause}. Restore them, or move {} out of the data directory", dir.display()))
        };
        let Stored { id, partitions, configs } =
            metadata_file::read_twins(disk, &topic_file(&dir)).map_err(|error| refuse(&error))?;
        let settings = Settings::parse(&configs).map_err(|error| refuse(&error))?;
        Ok(Self { name, id, partitions, configs, settings })
    }

    /// Returns once the topic will survive a power cut.
    pub fn create(
        &self,
        disk: &dyn Disk,
        layout: &Layout,
        epoch: i32,
        now_ms: i64,
    ) -> io::Result<Vec<Partition>> {
        let (aside, place) = (layout.scratch_topic(self.id), layout.topic(&self.name));
        let build = || {
            disk.create_dir(&aside)?;
            let dirs = || self.partition_ids().map(|id| PartitionDir::new(&aside, id));
            for dir in dirs() {
                disk.create_dir(dir.path())?;
                disk.open(&dir.log(0), Open::Create)?;
            }
            dirs().try_for_each(|dir| disk.sync_dir(dir.path()))?;
            let stored = Stored { id: self.id, partitions: self.partitions, configs: self.configs.clone() };
            metadata_file::write_twins(disk, &topic_file(&aside), &stored)?;
            disk.sync_dir(&aside)?;
            disk.rename(&aside, &place)
        };
        let open =
            |id| recover_partition(disk, self.partition_dir(layout, id), id, self.settings, epoch, 0, now_ms);
        let created = build().and_then(|()| {
            sync_rename(disk, layout)
                .and_then(|()| self.partition_ids().map(open).collect())
                .inspect_err(|_| drop(self.delete(disk, layout)))
        });
        created.inspect_err(|_| self.remove_files(disk, layout))
    }

    /// Deletes the topic, and needs no free space. After the outer `Ok` it must take no more
    /// writes, since the next start may erase it. After the inner one, no power cut brings it back.
    pub fn delete(&self, disk: &dyn Disk, layout: &Layout) -> io::Result<io::Result<()>> {
        if_present(disk.rename(&layout.topic(&self.name), &layout.scratch_topic(self.id)))?;
        Ok(sync_rename(disk, layout))
    }

    /// Frees the space of a deleted topic. Start-up removes whatever this leaves.
    pub fn remove_files(&self, disk: &dyn Disk, layout: &Layout) {
        if let Err(error) = if_present(disk.remove_tree(&layout.scratch_topic(self.id))) {
            tracing::warn!("{error}; the next start will try again");
        }
    }
}

fn sync_rename(disk: &dyn Disk, layout: &Layout) -> io::Result<()> {
    disk.sync_dir(&layout.topics())?;
    disk.sync_dir(&layout.scratch())
}
