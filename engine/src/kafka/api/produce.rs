//! Produce: each batch is checked here, cut from its frame, and mailed to its partition's core.

use std::ops::RangeInclusive;

use ackbench_wire::kafka::batch::{Batch, BatchHeader};
use ackbench_wire::kafka::frame::RequestHead;
use ackbench_wire::kafka::{WireError, produce};
use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

use super::{Context, Handled, Refusal, Request, errors, find_partition};
use crate::cluster::Metadata;
use crate::complain::complain;
use crate::kafka::replies::{Produce, Replies, Slot};
use crate::log::topics::Topic;
use crate::log::{Appended, LogError};
use crate::mail::Mail;
use crate::model::{PartitionId, Ticket};

/// Older versions carry an older record format. They are advertised all the same, because
/// librdkafka does not compress for a broker that lacks them.
pub const VERSIONS: RangeInclusive<i16> = 3..=11;

pub fn is_produce(head: RequestHead) -> bool {
    head.api_key == ApiKey::Produce as i16 && VERSIONS.contains(&head.version)
}

pub fn too_old(request: &Request, _: Bytes, _: &mut Context) -> Result<Handled, Refusal> {
    Err(Refusal::Unsupported(request.head))
}

pub fn outcome(result: Result<Appended, LogError>) -> Result<(i64, i64), i16> {
    result.map(|at| (at.base_offset, at.log_start_offset)).map_err(|error| errors::of_log(error).code())
}

pub fn produce(
    request: &Request,
    mut frame: BytesMut,
    replies: &mut Replies,
    context: &mut Context,
) -> Result<(), Refusal> {
    let Context { parts, metadata, post, .. } = context;
    parts.clear();
    let start = replies.layout.len();
    let acks =
        produce::read(&frame, parts, &mut replies.layout).inspect_err(|_| replies.layout.truncate(start))?;
    let slot = Produce {
        version: request.head.version,
        wants_reply: acks != 0,
        reply_bytes: replies.layout.len() - start,
        waiting_parts: parts.len(),
        failed: false,
    };
    replies.push(Slot::Produce(slot), frame.len());

    let (mut cut_bytes, mut topic_at, mut topic) = (0, 0, None);
    let mut parts = parts.drain(..);
    while let Some(part) = parts.next() {
        // A topic's name comes before its first part, so it has not been cut off yet.
        if part.topic.start != std::mem::replace(&mut topic_at, part.topic.start) {
            topic = metadata.topic(&frame[part.topic.start - cut_bytes..part.topic.end - cut_bytes]);
        }
        frame.advance(part.records.start - cut_bytes);
        let batch = if parts.len() > 0 {
            frame.split_to(part.records.len())
        } else {
            // The last, and usually only, part takes over the frame's reference to its buffer.
            frame.truncate(part.records.len());
            std::mem::take(&mut frame)
        };
        cut_bytes = part.records.end;

        let ticket = Ticket { part: replies.part_at(part.outcome_at), ..request.ticket };
        match admit(request, metadata, acks, topic.map(|topic| &**topic), part.partition, &batch) {
            Ok((partition, header)) => {
                post.send(metadata.owner(partition), Mail::Append { ticket, partition, batch, header });
            }
            Err(error) => replies.set_outcome(ticket.request, ticket.part, Err(error.code())),
        }
    }
    Ok(())
}

fn admit(
    request: &Request,
    metadata: &Metadata,
    acks: i16,
    topic: Option<&Topic>,
    index: i32,
    bytes: &[u8],
) -> Result<(PartitionId, BatchHeader), ResponseError> {
    let partition = find_partition(metadata, topic, index, -1)?;
    let topic = topic.ok_or(ResponseError::UnknownTopicOrPartition)?;
    let refuse = |error, cause: &dyn std::fmt::Display| {
        complain!("refusing a batch from {} for {}-{index}: {cause}", request.peer, topic.name);
        error
    };
    if !(-1..=1).contains(&acks) {
        return Err(refuse(
            ResponseError::InvalidRequiredAcks,
            &format_args!("acks is {acks}, not 0, 1 or -1"),
        ));
    }
    let limit_bytes = topic.settings.max_batch_bytes;
    if bytes.len() > limit_bytes {
        let cause =
            format!("its {} bytes are over the topic's max.message.bytes of {limit_bytes}", bytes.len());
        return Err(refuse(ResponseError::MessageTooLarge, &cause));
    }
    check(bytes).map(|header| (partition, header)).map_err(|error| refuse(errors::of_batch(&error), &error))
}

fn check(bytes: &[u8]) -> Result<BatchHeader, WireError> {
    let batch = Batch::parse(bytes)?;
    batch.check_crc()?;
    let header = batch.header;
    if header.size_bytes != bytes.len() {
        return Err(WireError::Malformed("a request may hold only one batch for each partition"));
    } else if header.is_control() || header.is_transactional() {
        return Err(WireError::Malformed("it is part of a transaction, and transactions are not served"));
    } else if header.producer_id >= 0 && (header.base_sequence < 0 || header.producer_epoch < 0) {
        return Err(WireError::Malformed("it has a producer id, but no sequence or epoch"));
    }
    batch.check_records().map(|()| header)
}
