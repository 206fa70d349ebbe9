//! DeleteTopics.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;
use kafka_protocol::messages::{DeleteTopicsRequest, DeleteTopicsResponse};
use uuid::Uuid;

use super::{Context, Handled, Refusal, Request, errors, topic_by_uuid, topic_name, topic_uuid, waits};
use crate::cluster::{Change, TopicError};

pub fn handle(&request: &Request, frame: Bytes, context: &mut Context) -> Result<Handled, Refusal> {
    let asked: DeleteTopicsRequest = request.decode(frame)?;
    // Version 6 names a topic by name or by id; earlier ones have a list of names.
    let by_name = asked.topic_names.into_iter().map(|name| (Some(name), Uuid::nil()));
    let asked: Vec<_> =
        by_name.chain(asked.topics.into_iter().map(|topic| (topic.name, topic.topic_id))).collect();
    let ids = asked.iter().map(|(name, id)| match name {
        Some(name) => context.metadata.topic(name.as_bytes()).map(|topic| topic.id),
        None => topic_by_uuid(&context.metadata, *id).map(|topic| topic.id),
    });
    let change = Change::Delete(ids.collect());
    Ok(waits::change(&request, change, context, move |results, metadata| {
        let responses = asked.into_iter().zip(results).map(|((name, id), result)| match result {
            Ok(topic) => DeletableTopicResult::default()
                .with_name(Some(topic_name(&topic)))
                .with_topic_id(topic_uuid(metadata, &topic)),
            Err(error) => {
                let unknown_id = name.is_none() && error == TopicError::Unknown;
                let code = if unknown_id { ResponseError::UnknownTopicId } else { errors::of_topic(&error) };
                DeletableTopicResult::default()
                    .with_name(name)
                    .with_topic_id(id)
                    .with_error_code(code.code())
                    .with_error_message(Some(error.to_string().into()))
            }
        });
        request.encode(&DeleteTopicsResponse::default().with_responses(responses.collect()))
    }))
}
