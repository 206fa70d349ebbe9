//! ListOffsets.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_response::{
    ListOffsetsPartitionResponse, ListOffsetsTopicResponse,
};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};

use super::{Context, Handled, Refusal, Request, find_partition, waits};
use crate::log::Query;

const FIRST_WITH_EPOCHS: i16 = 4;

pub fn handle(&request: &Request, frame: Bytes, context: &mut Context) -> Result<Handled, Refusal> {
    let asked: ListOffsetsRequest = request.decode(frame)?;
    let (metadata, mut queries, mut seen) = (&context.metadata, Vec::new(), BTreeSet::new());
    for asked in &asked.topics {
        let topic = metadata.topic(asked.name.as_bytes()).map(|topic| &**topic);
        queries.extend(asked.partitions.iter().map(|asked| {
            let partition =
                find_partition(metadata, topic, asked.partition_index, asked.current_leader_epoch)?;
            match asked.timestamp {
                // As in Kafka. Each could otherwise start a search of its own.
                _ if !seen.insert(partition) => Err(ResponseError::InvalidRequest),
                -1 => Ok((partition, Query::Latest)),
                -2 => Ok((partition, Query::Earliest)),
                -3 => Ok((partition, Query::MaxTime)),
                time_ms @ 0.. => Ok((partition, Query::Time(time_ms))),
                _ => Err(ResponseError::UnsupportedVersion),
            }
        }));
    }
    Ok(waits::query(&request, queries, context, move |answers| {
        let mut answers = answers.into_iter().map(waits::split);
        let topics = asked.topics.into_iter().map(|topic| {
            let partitions =
                topic.partitions.iter().zip(&mut answers).map(|(asked, (error_code, answer))| {
                    ListOffsetsPartitionResponse::default()
                        .with_partition_index(asked.partition_index)
                        .with_error_code(error_code)
                        .with_timestamp(answer.timestamp_ms)
                        .with_offset(answer.offset)
                        .with_leader_epoch(if request.head.version >= FIRST_WITH_EPOCHS {
                            answer.leader_epoch
                        } else {
                            -1
                        })
                });
            ListOffsetsTopicResponse::default().with_partitions(partitions.collect()).with_name(topic.name)
        });
        request.encode(&ListOffsetsResponse::default().with_topics(topics.collect()))
    }))
}
