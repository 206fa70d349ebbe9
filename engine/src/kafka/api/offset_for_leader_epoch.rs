//! OffsetForLeaderEpoch: how a consumer learns that the log came back shorter than it had read.

use bytes::Bytes;
use kafka_protocol::messages::offset_for_leader_epoch_response::{
    EpochEndOffset, OffsetForLeaderTopicResult,
};
use kafka_protocol::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::{Context, Handled, Refusal, Request, find_partition, waits};
use crate::log::Query;

pub fn handle(&request: &Request, frame: Bytes, context: &mut Context) -> Result<Handled, Refusal> {
    let asked: OffsetForLeaderEpochRequest = request.decode(frame)?;
    let (metadata, mut queries) = (&context.metadata, Vec::new());
    for asked in &asked.topics {
        let topic = metadata.topic(asked.topic.as_bytes()).map(|topic| &**topic);
        queries.extend(asked.partitions.iter().map(|asked| {
            let partition = find_partition(metadata, topic, asked.partition, asked.current_leader_epoch)?;
            Ok((partition, Query::EpochEnd(asked.leader_epoch)))
        }));
    }
    Ok(waits::query(&request, queries, context, move |answers| {
        let mut answers = answers.into_iter().map(waits::split);
        let topics = asked.topics.into_iter().map(|topic| {
            let partitions =
                topic.partitions.iter().zip(&mut answers).map(|(asked, (error_code, answer))| {
                    EpochEndOffset::default()
                        .with_partition(asked.partition)
                        .with_error_code(error_code)
                        .with_leader_epoch(answer.leader_epoch)
                        .with_end_offset(answer.offset)
                });
            OffsetForLeaderTopicResult::default()
                .with_partitions(partitions.collect())
                .with_topic(topic.topic)
        });
        request.encode(&OffsetForLeaderEpochResponse::default().with_topics(topics.collect()))
    }))
}
