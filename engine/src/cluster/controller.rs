//! The one writer of metadata. A change is checked, made durable, published to every core, and
//! only then answered. Changes run one at a time.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use super::Metadata;
use crate::complain::complain;
use crate::io::{DiskOp, Lane};
use crate::log::layout::Layout;
use crate::log::recovery::reserve_marks;
use crate::log::topics::Topic;
use crate::log::{Partition, SettingError, Settings};
use crate::mail::{Mail, Post, Reply};
use crate::model::{CoreId, Now, Ticket, TopicId};

pub const CONTROLLER_CORE: CoreId = CoreId(0);
const MAX_NAME_BYTES: usize = 249;

pub enum Change {
    /// A topic that the protocol has already refused keeps its place in the results.
    Create {
        topics: Vec<Result<NewTopic, TopicError>>,
        validate_only: bool,
    },
    Delete(Vec<Option<TopicId>>),
}

pub struct NewTopic {
    pub name: String,
    pub partitions: i32,
    pub configs: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TopicError {
    #[error("the topic already exists")]
    Exists,
    #[error("there is no such topic")]
    Unknown,
    #[error(
        "a topic's name is 1 to {MAX_NAME_BYTES} of a-z, A-Z, 0-9, '.', '_' and '-', and not '.' or '..'"
    )]
    Name,
    #[error("a topic needs at least one partition")]
    NoPartitions,
    #[error("the engine would have more than {0} partitions; raise its open-file limit (`ulimit -Hn`)")]
    TooManyPartitions(usize),
    #[error("the engine is one node, so a topic has one replica, not {0}")]
    Replicas(i16),
    #[error("the engine places partitions itself; an assignment must put partitions 0 to N on broker 0")]
    Assignment,
    #[error(transparent)]
    Setting(#[from] SettingError),
    #[error("{0}")]
    Storage(String),
}

type Results = Vec<Result<Arc<Topic>, TopicError>>;

/// The result of one of the controller's jobs.
pub enum Done {
    Created(Results, Vec<Partition>),
    /// With the topics that are gone, which may include some whose deletion could not be synced.
    Deleted(Results, Vec<Arc<Topic>>),
    FilesRemoved,
}

pub struct Controller {
    layout: Layout,
    metadata: Arc<Metadata>,
    max_partitions: usize,
    next_topic: u64,
    queue: VecDeque<(Ticket, Change)>,
    current: Option<Current>,
    removals: usize,
}

struct Current {
    ticket: Ticket,
    results: Results,
    unpublished_cores: usize,
}

impl Controller {
    pub fn new(layout: Layout, metadata: Arc<Metadata>, max_partitions: usize) -> Self {
        let next_topic = (metadata.epoch as u64) << 32;
        Self {
            layout,
            metadata,
            max_partitions,
            next_topic,
            queue: VecDeque::new(),
            current: None,
            removals: 0,
        }
    }

    pub fn request(&mut self, ticket: Ticket, change: Change) {
        self.queue.push_back((ticket, change));
    }

    pub fn is_idle(&self) -> bool {
        self.current.is_none() && self.queue.is_empty() && self.removals == 0
    }

    /// The job for the next change, unless one is under way.
    pub fn start_next(&mut self, now: Now) -> Option<DiskOp<Done>> {
        if self.current.is_some() {
            return None;
        }
        let (ticket, change) = self.queue.pop_front()?;
        self.current = Some(Current { ticket, results: Vec::new(), unpublished_cores: self.metadata.cores });
        let (layout, epoch, cores) = (self.layout.clone(), self.metadata.epoch, self.metadata.cores);
        Some(match change {
            Change::Create { topics, validate_only } => {
                let (planned, before) = (self.plan(topics), self.metadata.partitions());
                DiskOp::job(Lane::Files, move |disk| {
                    let mut partitions = Vec::new();
                    let results = apply(planned, |topic| {
                        if !validate_only {
                            reserve_marks(
                                disk,
                                &layout,
                                cores,
                                before + partitions.len() + topic.partitions as usize,
                            )?;
                            partitions.extend(topic.create(disk, &layout, epoch, now.unix_ms)?);
                        }
                        Ok(())
                    });
                    Done::Created(results, partitions)
                })
            }
            Change::Delete(ids) => {
                let find = |id: Option<_>| self.metadata.topic_by_id(id?).cloned();
                let topics = ids.into_iter().map(|id| find(id).ok_or(TopicError::Unknown)).collect();
                DiskOp::job(Lane::Files, move |disk| {
                    let mut gone = Vec::new();
                    let results = apply(topics, |topic| {
                        topic.delete(disk, &layout).inspect(|_| gone.push(topic.clone()))?
                    });
                    Done::Deleted(results, gone)
                })
            }
        })
    }

    fn plan(&mut self, topics: Vec<Result<NewTopic, TopicError>>) -> Results {
        let (mut names, mut total) = (BTreeSet::new(), self.metadata.partitions());
        let mut plan_one = |NewTopic { name, partitions, configs }| {
            if !is_valid_name(&name) {
                return Err(TopicError::Name);
            } else if self.metadata.topic(name.as_bytes()).is_some() || names.contains(&name) {
                return Err(TopicError::Exists);
            } else if partitions < 1 {
                return Err(TopicError::NoPartitions);
            } else if total + partitions as usize > self.max_partitions {
                return Err(TopicError::TooManyPartitions(self.max_partitions));
            }
            let settings = Settings::parse(&configs)?;
            total += partitions as usize;
            names.insert(name.clone());
            self.next_topic += 1;
            Ok(Arc::new(Topic { name, id: TopicId(self.next_topic), partitions, configs, settings }))
        };
        topics.into_iter().map(|topic| plan_one(topic?)).collect()
    }

    /// Publishes a change that is durable. A deletion leaves a job that frees the space.
    pub fn job_done(&mut self, done: Done, post: &mut Post) -> Option<DiskOp<Done>> {
        let metadata = Arc::make_mut(&mut self.metadata);
        let mut added: Vec<Vec<Partition>> = metadata.all_cores().map(|_| Vec::new()).collect();
        let (mut removed, mut deleted) = (Vec::new(), Vec::new());
        let results = match done {
            Done::Created(results, partitions) => {
                // A change that was only validated has made no partitions.
                results
                    .iter()
                    .flatten()
                    .filter(|_| !partitions.is_empty())
                    .for_each(|t| metadata.insert(t.clone()));
                for partition in partitions {
                    added[metadata.owner(partition.id()).index()].push(partition);
                }
                results
            }
            Done::Deleted(results, gone) => {
                deleted.extend(results.iter().flatten().cloned());
                removed = gone;
                removed.iter().for_each(|topic| metadata.remove(topic));
                results
            }
            Done::FilesRemoved => {
                self.removals -= 1;
                return None;
            }
        };
        self.current.as_mut()?.results = results;
        for (core, added) in self.metadata.all_cores().zip(added) {
            post.send(
                core,
                Mail::Publish { metadata: self.metadata.clone(), added, removed: removed.clone() },
            );
        }
        if deleted.is_empty() {
            return None;
        }
        self.removals += 1;
        let layout = self.layout.clone();
        Some(DiskOp::job(Lane::Files, move |disk| {
            deleted.iter().for_each(|topic| topic.remove_files(disk, &layout));
            Done::FilesRemoved
        }))
    }

    pub fn published(&mut self, post: &mut Post) {
        let Some(current) = &mut self.current else { return };
        current.unpublished_cores -= 1;
        if let Some(Current { ticket, results, .. }) =
            self.current.take_if(|current| current.unpublished_cores == 0)
        {
            post.reply(ticket, Reply::Changed(results));
        }
    }
}

/// Applies `change` to each topic that has not been refused.
fn apply(topics: Results, mut change: impl FnMut(&Arc<Topic>) -> std::io::Result<()>) -> Results {
    let mut apply_one = |topic: Arc<Topic>| {
        change(&topic).map(|()| topic).map_err(|error| {
            complain!("{error}");
            TopicError::Storage(error.to_string())
        })
    };
    topics.into_iter().map(|topic| apply_one(topic?)).collect()
}

/// Kafka's rule, which also makes the name safe as a directory's.
fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && !matches!(name, "." | "..")
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}
