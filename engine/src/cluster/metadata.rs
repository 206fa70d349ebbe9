//! An immutable snapshot of the topics, and the rule that places partitions on cores.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::log::topics::Topic;
use crate::model::{CoreId, IdMap, PartitionId, TopicId};

#[derive(Debug, Clone)]
pub struct Metadata {
    pub cluster_id: u64,
    /// Every partition's leader epoch. It rises at each start, when partitions may change core.
    pub epoch: i32,
    pub cores: usize,
    by_name: BTreeMap<Arc<[u8]>, Arc<Topic>>,
    by_id: IdMap<TopicId, Arc<Topic>>,
    partitions: usize,
}

impl Metadata {
    pub fn new(cluster_id: u64, epoch: i32, cores: usize) -> Self {
        Self { cluster_id, epoch, cores, by_name: BTreeMap::new(), by_id: IdMap::default(), partitions: 0 }
    }

    pub fn topic(&self, name: &[u8]) -> Option<&Arc<Topic>> {
        self.by_name.get(name)
    }

    pub fn topic_by_id(&self, id: TopicId) -> Option<&Arc<Topic>> {
        self.by_id.get(&id)
    }

    /// In the order of their names.
    pub fn topics(&self) -> impl Iterator<Item = &Arc<Topic>> {
        self.by_name.values()
    }

    pub fn partitions(&self) -> usize {
        self.partitions
    }

    pub fn all_cores(&self) -> impl Iterator<Item = CoreId> + use<> {
        (0..self.cores as u16).map(CoreId)
    }

    /// Topic ids count up, so topics of one partition are spread over the cores too.
    pub fn owner(&self, partition: PartitionId) -> CoreId {
        CoreId(((partition.topic.0 + partition.index as u64) % self.cores as u64) as u16)
    }

    pub fn insert(&mut self, topic: Arc<Topic>) {
        self.partitions += topic.partitions as usize;
        self.by_name.insert(topic.name.as_bytes().into(), topic.clone());
        self.by_id.insert(topic.id, topic);
    }

    pub fn remove(&mut self, topic: &Topic) {
        if self.by_id.remove(&topic.id).is_some() {
            self.by_name.remove(topic.name.as_bytes());
            self.partitions -= topic.partitions as usize;
        }
    }
}
