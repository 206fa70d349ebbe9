//! Kafka requests in their usual shapes, and the parts of their responses that matter.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::*;

use super::batches::messages;
use super::{Failure, Message};

pub const LATEST: i64 = -1;
pub const EARLIEST: i64 = -2;
pub const MAX_TIMESTAMP: i64 = -3;

pub fn name(topic: &str) -> TopicName {
    TopicName(topic.to_owned().into())
}

pub fn check(error_code: i16) -> Result<(), Failure> {
    ResponseError::try_from_code(error_code).map_or(Ok(()), |error| Err(Failure::Refused(error)))
}

pub fn create(topic: &str, partitions: i32, configs: &[(&str, &str)]) -> CreateTopicsRequest {
    let config = |&(name, value): &(&str, &str)| {
        CreatableTopicConfig::default()
            .with_name(name.to_owned().into())
            .with_value(Some(value.to_owned().into()))
    };
    let topic = CreatableTopic::default()
        .with_name(name(topic))
        .with_num_partitions(partitions)
        .with_replication_factor(1)
        .with_configs(configs.iter().map(config).collect());
    CreateTopicsRequest::default().with_topics(vec![topic])
}

pub fn delete(topic: &str) -> DeleteTopicsRequest {
    DeleteTopicsRequest::default().with_topics(vec![DeleteTopicState::default().with_name(Some(name(topic)))])
}

pub fn produce(topic: &str, partition: i32, batch: &Bytes) -> ProduceRequest {
    let part = PartitionProduceData::default().with_index(partition).with_records(Some(batch.clone()));
    let topic = TopicProduceData::default().with_name(name(topic)).with_partition_data(vec![part]);
    ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic])
}

/// The base offset of the first batch.
pub fn produced(response: ProduceResponse) -> Result<i64, Failure> {
    let part = &response.responses[0].partition_responses[0];
    check(part.error_code).map(|()| part.base_offset)
}

/// Of each `(partition, offset)`, without waiting.
pub fn fetch(topic: &str, places: &[(i32, i64)], partition_max_bytes: usize) -> FetchRequest {
    let part = |&(partition, offset)| {
        FetchPartition::default()
            .with_partition(partition)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(partition_max_bytes as i32)
    };
    let topic =
        FetchTopic::default().with_topic(name(topic)).with_partitions(places.iter().map(part).collect());
    FetchRequest::default().with_topics(vec![topic])
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fetched {
    /// From the start of the batch that holds the offset.
    pub messages: Vec<Message>,
    pub bytes: Bytes,
    pub log_start_offset: i64,
    pub high_watermark: i64,
}

/// One result for each partition.
pub fn fetched(response: FetchResponse) -> Vec<Result<Fetched, Failure>> {
    let parts = response.responses.into_iter().flat_map(|topic| topic.partitions);
    let read = |part: fetch_response::PartitionData| {
        check(part.error_code)?;
        let fetch_response::PartitionData { log_start_offset, high_watermark, .. } = part;
        let bytes = part.records.unwrap_or_default();
        let messages = messages(&bytes);
        assert!(messages.iter().all(|message| message.offset < high_watermark), "served above the watermark");
        Ok(Fetched { messages, bytes, log_start_offset, high_watermark })
    };
    parts.map(read).collect()
}

pub fn list_offsets(topic: &str, partition: i32, timestamp: i64) -> ListOffsetsRequest {
    let part = ListOffsetsPartition::default().with_partition_index(partition).with_timestamp(timestamp);
    let topic = ListOffsetsTopic::default().with_name(name(topic)).with_partitions(vec![part]);
    ListOffsetsRequest::default().with_topics(vec![topic])
}

pub fn epoch_end(topic: &str, leader_epoch: i32) -> OffsetForLeaderEpochRequest {
    let part = OffsetForLeaderPartition::default().with_leader_epoch(leader_epoch);
    let topic = OffsetForLeaderTopic::default().with_topic(name(topic)).with_partitions(vec![part]);
    OffsetForLeaderEpochRequest::default().with_topics(vec![topic])
}

pub fn all_topics() -> MetadataRequest {
    MetadataRequest::default().with_topics(None)
}

pub fn new_producer() -> InitProducerIdRequest {
    InitProducerIdRequest::default().with_transactional_id(None)
}
