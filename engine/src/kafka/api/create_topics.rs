//! CreateTopics.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{CreatableTopicConfigs, CreatableTopicResult};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::{BROKER_ID, Context, Handled, Refusal, Request, errors, topic_uuid, waits};
use crate::cluster::{Change, Metadata, NewTopic, TopicError};
use crate::log::topics::Topic;

/// Kafka's code for a setting that was given for the topic itself.
const DYNAMIC_TOPIC_CONFIG: i8 = 1;

pub fn handle(&request: &Request, frame: Bytes, context: &mut Context) -> Result<Handled, Refusal> {
    let asked: CreateTopicsRequest = request.decode(frame)?;
    let topics =
        asked.topics.iter().map(|topic| translate(topic, context.config.default_partitions)).collect();
    let change = Change::Create { topics, validate_only: asked.validate_only };
    Ok(waits::change(&request, change, context, move |results, metadata| {
        let topics = asked.topics.into_iter().zip(results).map(|(asked, result)| {
            let described = match result {
                Ok(topic) => describe(metadata, &topic),
                Err(error) => CreatableTopicResult::default()
                    .with_error_code(errors::of_topic(&error).code())
                    .with_error_message(Some(error.to_string().into())),
            };
            described.with_name(asked.name)
        });
        request.encode(&CreateTopicsResponse::default().with_topics(topics.collect()))
    }))
}

fn translate(asked: &CreatableTopic, default_partitions: i32) -> Result<NewTopic, TopicError> {
    if !matches!(asked.replication_factor, -1 | 1) {
        return Err(TopicError::Replicas(asked.replication_factor));
    }
    let ours = asked.assignments.iter().filter(|assignment| assignment.broker_ids == [BROKER_ID]);
    let assigned = asked.assignments.len() as i32;
    if !ours.map(|assignment| assignment.partition_index).collect::<BTreeSet<_>>().into_iter().eq(0..assigned)
    {
        return Err(TopicError::Assignment);
    }
    let partitions = match asked.num_partitions {
        _ if assigned > 0 => assigned,
        -1 => default_partitions,
        count => count,
    };
    let configs = asked
        .configs
        .iter()
        .map(|config| (config.name.to_string(), config.value.as_deref().unwrap_or("").into()));
    Ok(NewTopic { name: asked.name.to_string(), partitions, configs: configs.collect() })
}

fn describe(metadata: &Metadata, topic: &Topic) -> CreatableTopicResult {
    let configs = topic.configs.iter().map(|(name, value)| {
        CreatableTopicConfigs::default()
            .with_name(name.clone().into())
            .with_value(Some(value.clone().into()))
            .with_config_source(DYNAMIC_TOPIC_CONFIG)
    });
    CreatableTopicResult::default()
        .with_error_message(None)
        .with_topic_id(topic_uuid(metadata, topic))
        .with_num_partitions(topic.partitions)
        .with_replication_factor(1)
        .with_configs(Some(configs.collect()))
}
