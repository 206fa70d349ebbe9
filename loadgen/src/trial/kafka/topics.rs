//! A trial's own topics: their names and settings, their creation, and their removal however it ends.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::create_topics_response::CreatableTopicResult;
use kafka_protocol::messages::{CreateTopicsRequest, DeleteTopicsRequest, TopicName};
use kafka_protocol::protocol::StrBytes;

use super::super::workload::Durability;
use super::super::{Trial, TrialError};
use super::cluster::Cluster;
use super::session::PROMPT;
use super::{BACK_OFF, describe};

const MIB: u64 = 1 << 20;
/// Kafka's own minimum.
const SEGMENT_MIN_BYTES: u64 = MIB;
const SEGMENT_MAX_BYTES: u64 = 256 * MIB;
/// The usual `max.message.bytes`, below which the setting is left alone.
const USUAL_BATCH_MAX_BYTES: u64 = MIB;
const CREATE_PATIENCE: Duration = Duration::from_secs(30);
const DELETE_PATIENCE: Duration = Duration::from_secs(15);
/// For deleting after an error or Ctrl-C, when the user is waiting and the target may well be gone.
const ABANDON_PATIENCE: Duration = Duration::from_secs(1);
const FLUSH_MESSAGES: &str = "flush.messages";

/// The topics of a trial. Their partitions are numbered through as units.
#[derive(Debug)]
pub struct Layout {
    pub names: Vec<TopicName>,
    index_by_name: HashMap<TopicName, u32>,
    /// What all the names begin with.
    prefix: String,
    partitions: u32,
    /// No batch is larger, before or after compression.
    batch_max_bytes: u64,
    segment_bytes: u64,
    retention_bytes: u64,
}

impl Layout {
    pub fn new(trial: &Trial) -> Result<Self, TrialError> {
        let workload = &trial.workload;
        // A codec can enlarge what it cannot compress, and a lone message has headers around it.
        let content_bytes = u64::from(workload.batch_bytes.max(workload.size.max_bytes()));
        let batch_max_bytes = content_bytes + content_bytes / 64 + 1024;

        // A log holds up to one segment more than its retention.
        let logs = workload.units() as u64 * u64::from(workload.replicas);
        let share_bytes = workload.disk_budget_bytes.min(i64::MAX as u64) / logs;
        let smallest_bytes = SEGMENT_MIN_BYTES.max(batch_max_bytes);
        if share_bytes < 2 * smallest_bytes {
            return Err(TrialError::Invalid(format!(
                "a disk budget of {} MiB is too small for {logs} partition replicas; raise it to {} MiB",
                workload.disk_budget_bytes / MIB,
                (2 * smallest_bytes * logs).div_ceil(MIB)
            )));
        }
        let segment_bytes = (share_bytes / 4).clamp(smallest_bytes, SEGMENT_MAX_BYTES);

        // Not from the seed: two runs of one profile must not meet.
        let prefix = format!("ackbench-{:016x}", rand::random::<u64>());
        let name = |index| TopicName(StrBytes::from_string(format!("{prefix}-{index}")));
        let names: Vec<_> = (0..workload.topics).map(name).collect();
        Ok(Self {
            index_by_name: names.iter().cloned().zip(0..).collect(),
            names,
            prefix,
            partitions: workload.partitions,
            batch_max_bytes,
            segment_bytes,
            retention_bytes: share_bytes - segment_bytes,
        })
    }

    pub fn topic(&self, unit: u32) -> &TopicName {
        &self.names[(unit / self.partitions) as usize]
    }

    pub fn partition(&self, unit: u32) -> i32 {
        (unit % self.partitions) as i32
    }

    pub fn same_topic(&self, unit: u32, other: u32) -> bool {
        unit / self.partitions == other / self.partitions
    }

    /// `None` for a partition that is not one of this trial's.
    pub fn unit(&self, topic: &TopicName, partition: i32) -> Option<u32> {
        let partition = u32::try_from(partition).ok().filter(|&partition| partition < self.partitions)?;
        Some(self.index_by_name.get(topic)? * self.partitions + partition)
    }

    /// As Kafka's own logs name it.
    pub fn label(&self, unit: u32) -> String {
        format!("{}-{}", self.topic(unit).as_str(), self.partition(unit))
    }

    fn configs(&self, trial: &Trial) -> Vec<CreatableTopicConfig> {
        let mut configs = vec![
            (FLUSH_MESSAGES, flush_messages(trial)),
            ("retention.bytes", self.retention_bytes),
            ("segment.bytes", self.segment_bytes),
            // A majority, and not the cluster's default, which may be more than there are replicas.
            ("min.insync.replicas", u64::from(trial.workload.replicas / 2 + 1)),
        ];
        if self.batch_max_bytes > USUAL_BATCH_MAX_BYTES {
            configs.push(("max.message.bytes", self.batch_max_bytes));
        }
        let config = |(name, value): (&'static str, u64)| {
            CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.to_string().into()))
        };
        configs.into_iter().map(config).collect()
    }
}

fn flush_messages(trial: &Trial) -> u64 {
    match trial.guarantee.durability {
        Durability::Synced => 1,
        Durability::Written => i64::MAX as u64,
    }
}

/// Deletes, when dropped, the topics that it may have created, and no others.
pub struct Topics {
    cluster: Cluster,
    prefix: String,
    ours: Vec<TopicName>,
}

impl Topics {
    pub fn new(cluster: Cluster, layout: &Layout) -> Self {
        Self { cluster, prefix: layout.prefix.clone(), ours: Vec::new() }
    }

    /// Returns caveats.
    pub fn create(&mut self, trial: &Trial, layout: &Layout) -> Result<Vec<String>, TrialError> {
        let template = CreatableTopic::default()
            .with_num_partitions(layout.partitions as i32)
            .with_replication_factor(trial.workload.replicas.try_into().unwrap_or(i16::MAX))
            .with_configs(layout.configs(trial));
        let deadline = Instant::now() + CREATE_PATIENCE;
        let (mut wanted, mut confirmed) = (layout.names.clone(), true);
        while !wanted.is_empty() {
            self.cluster.turn_to_controller().map_err(TrialError::Failed)?;
            let request = CreateTopicsRequest::default()
                .with_topics(wanted.iter().map(|name| template.clone().with_name(name.clone())).collect())
                .with_timeout_ms(CREATE_PATIENCE.as_millis() as i32);
            // Until the answer says otherwise: a request that got none may still have been carried out.
            self.ours.append(&mut wanted);
            let results =
                self.cluster.call(&request, CREATE_PATIENCE + PROMPT).map_err(TrialError::Failed)?.topics;
            let error_of = |result: &CreatableTopicResult| ResponseError::try_from_code(result.error_code);
            for result in &results {
                if error_of(result).is_some_and(|error| error != ResponseError::RequestTimedOut) {
                    self.ours.retain(|name| *name != result.name);
                }
            }
            for result in results.into_iter().filter(|result| layout.unit(&result.name, 0).is_some()) {
                match error_of(&result) {
                    None => confirmed &= confirm_durability(trial, &result)?,
                    Some(ResponseError::NotController | ResponseError::ThrottlingQuotaExceeded)
                        if Instant::now() < deadline =>
                    {
                        wanted.push(result.name);
                    }
                    Some(error) => return Err(refusal(trial, error, &result)),
                }
            }
            if !wanted.is_empty() {
                std::thread::sleep(BACK_OFF);
            }
        }
        let caveat = "The target accepted flush.messages without reporting it back, so the durability of \
                      each mode is as requested, not as confirmed.";
        Ok((!confirmed).then(|| caveat.to_owned()).into_iter().collect())
    }

    /// Returns a line for the user if topics are left behind.
    pub fn delete(&mut self) -> Option<String> {
        self.delete_within(DELETE_PATIENCE)
    }

    fn delete_within(&mut self, patience: Duration) -> Option<String> {
        let deadline = Instant::now() + patience;
        while !self.ours.is_empty() {
            let Err(Setback { cause, retriable }) = self.try_delete() else { break };
            if !retriable || Instant::now() >= deadline {
                self.ours.clear();
                let prefix = &self.prefix;
                return Some(format!(
                    "topics named {prefix}-* may be left on the target ({cause}); delete them"
                ));
            }
            std::thread::sleep(BACK_OFF);
        }
        None
    }

    /// Forgets a topic only when the target says that it is gone.
    fn try_delete(&mut self) -> Result<(), Setback> {
        let passing = |cause| Setback { cause, retriable: true };
        self.cluster.turn_to_controller().map_err(passing)?;
        let request = DeleteTopicsRequest::default()
            .with_topic_names(self.ours.clone())
            .with_timeout_ms(DELETE_PATIENCE.as_millis() as i32);
        let mut setback = passing("its answer left some out".to_owned());
        for result in self.cluster.call(&request, DELETE_PATIENCE + PROMPT).map_err(passing)?.responses {
            match ResponseError::try_from_code(result.error_code) {
                None | Some(ResponseError::UnknownTopicOrPartition) => {
                    self.ours.retain(|name| Some(name) != result.name.as_ref());
                }
                Some(error) => {
                    let cause = describe(error, result.error_message.as_deref());
                    setback = Setback { cause, retriable: error.is_retriable() };
                }
            }
        }
        if self.ours.is_empty() { Ok(()) } else { Err(setback) }
    }
}

/// Why topics are still there.
struct Setback {
    cause: String,
    retriable: bool,
}

impl Drop for Topics {
    fn drop(&mut self) {
        if let Some(left_behind) = self.delete_within(ABANDON_PATIENCE) {
            tracing::warn!("{left_behind}");
        }
    }
}

/// False if the target does not say what settings the topic has, as none did before Kafka 2.4.
fn confirm_durability(trial: &Trial, result: &CreatableTopicResult) -> Result<bool, TrialError> {
    let Some(configs) = result.configs.as_ref().filter(|configs| !configs.is_empty()) else {
        return Ok(false);
    };
    let wanted = flush_messages(trial).to_string();
    let config = configs.iter().find(|config| config.name.as_str() == FLUSH_MESSAGES);
    match config.and_then(|config| config.value.as_deref()) {
        Some(value) if value == wanted => Ok(true),
        other => Err(TrialError::Unsupported(format!(
            "{} needs {FLUSH_MESSAGES}={wanted}, and the target {}",
            trial.mode,
            other.map_or("ignored that setting".to_owned(), |value| format!("made it {value:?}"))
        ))),
    }
}

fn refusal(trial: &Trial, error: ResponseError, result: &CreatableTopicResult) -> TrialError {
    let cause = describe(error, result.error_message.as_deref());
    let message = format!("the target refused to create a topic for {}: {cause}", trial.mode);
    match error {
        ResponseError::InvalidConfig
        | ResponseError::PolicyViolation
        | ResponseError::InvalidReplicationFactor => TrialError::Unsupported(message),
        _ => TrialError::Failed(message),
    }
}
