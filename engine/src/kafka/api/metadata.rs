//! Metadata, which also creates the topics that it names, where that is allowed.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};
use uuid::Uuid;

use super::{
    BROKER_ID, Context, Handled, Refusal, Request, errors, topic_by_uuid, topic_name, topic_uuid, waits,
};
use crate::cluster::{Change, Metadata, NewTopic};
use crate::log::topics::Topic;

/// A topic, by name or else by id.
type Asked = (Option<TopicName>, Uuid);

pub fn handle(&request: &Request, frame: Bytes, context: &mut Context) -> Result<Handled, Refusal> {
    let asked: MetadataRequest = request.decode(frame)?;
    let metadata = &context.metadata;
    // In version 0, which has no null, an empty list asks for every topic.
    let Some(topics) = asked.topics.filter(|topics| request.head.version > 0 || !topics.is_empty()) else {
        let topics = metadata.topics().map(|topic| describe(metadata, topic)).collect();
        return request.respond(&response(&request, metadata, topics));
    };
    let topics: BTreeSet<Asked> = (topics.into_iter())
        .map(|topic| match topic.name.filter(|name| !name.is_empty() || topic.topic_id.is_nil()) {
            Some(name) => (Some(name), Uuid::nil()),
            None => (None, topic.topic_id),
        })
        .collect();

    let may_create = asked.allow_auto_topic_creation && context.config.auto_create_topics;
    let names = topics.iter().filter_map(|(name, _)| name.clone());
    let missing: Vec<_> =
        names.filter(|name| may_create && metadata.topic(name.as_bytes()).is_none()).collect();
    if missing.is_empty() {
        return request.respond(&answer(&request, metadata, topics, &BTreeMap::new()));
    }
    let partitions = context.config.default_partitions;
    let new = missing
        .iter()
        .map(|name| Ok(NewTopic { name: name.to_string(), partitions, configs: BTreeMap::new() }));
    let change = Change::Create { topics: new.collect(), validate_only: false };
    Ok(waits::change(&request, change, context, move |results, metadata| {
        let failures = missing
            .into_iter()
            .zip(results)
            .filter_map(|(name, result)| Some((name, errors::of_topic(&result.err()?))));
        request.encode(&answer(&request, metadata, topics, &failures.collect()))
    }))
}

fn answer(
    request: &Request,
    metadata: &Metadata,
    topics: BTreeSet<Asked>,
    failures: &BTreeMap<TopicName, ResponseError>,
) -> MetadataResponse {
    let answer_one = |(name, id): Asked| {
        let (topic, error) = match &name {
            Some(name) => (
                metadata.topic(name.as_bytes()).map(|topic| &**topic),
                failures.get(name).copied().unwrap_or(ResponseError::UnknownTopicOrPartition),
            ),
            None => (topic_by_uuid(metadata, id), ResponseError::UnknownTopicId),
        };
        match topic {
            Some(topic) => describe(metadata, topic),
            None => MetadataResponseTopic::default()
                .with_name(name)
                .with_topic_id(id)
                .with_error_code(error.code()),
        }
    };
    response(request, metadata, topics.into_iter().map(answer_one).collect())
}

fn describe(metadata: &Metadata, topic: &Topic) -> MetadataResponseTopic {
    let partitions = (0..topic.partitions).map(|index| {
        MetadataResponsePartition::default()
            .with_partition_index(index)
            .with_leader_id(BROKER_ID)
            .with_leader_epoch(metadata.epoch)
            .with_replica_nodes(vec![BROKER_ID])
            .with_isr_nodes(vec![BROKER_ID])
    });
    MetadataResponseTopic::default()
        .with_name(Some(topic_name(topic)))
        .with_topic_id(topic_uuid(metadata, topic))
        .with_partitions(partitions.collect())
}

fn response(request: &Request, metadata: &Metadata, topics: Vec<MetadataResponseTopic>) -> MetadataResponse {
    let (host, port) = request.advertised();
    MetadataResponse::default()
        .with_brokers(vec![
            MetadataResponseBroker::default().with_node_id(BROKER_ID).with_host(host).with_port(port),
        ])
        .with_cluster_id(Some(format!("ackbench-{:016x}", metadata.cluster_id).into()))
        .with_controller_id(BROKER_ID)
        .with_topics(topics)
}
