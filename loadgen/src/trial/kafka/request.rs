//! Encodes a Produce request, versions 3 to 8, around its batches: the message library would copy them.

use ackbench_wire::kafka::frame::SIZE_BYTES;
use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;

use super::batcher::Batch;
use super::topics::Layout;

const CLIENT_ID: &str = "ackbench";
/// How long a leader may wait for its followers before it answers that it could not.
const REPLICATION_TIMEOUT_MS: i32 = 30_000;
/// A smaller batch is cheaper to copy than to give a part of its own.
const OWN_PART_MIN_BYTES: usize = 2 << 10;

#[derive(Clone, Copy)]
pub struct Head {
    pub version: i16,
    pub correlation_id: i32,
    pub acks: i16,
}

/// Returns the parts of the frame. `batches` are in the order of their units.
pub fn produce(head: Head, batches: &[Batch], layout: &Layout, scratch: &mut BytesMut) -> Vec<Bytes> {
    let topics = || batches.chunk_by(|one, next| layout.same_topic(one.parcel.unit, next.parcel.unit));
    scratch.put_i32(0);
    scratch.put_i16(ApiKey::Produce as i16);
    scratch.put_i16(head.version);
    scratch.put_i32(head.correlation_id);
    put_string(scratch, CLIENT_ID);
    scratch.put_i16(-1); // no transactional id
    scratch.put_i16(head.acks);
    scratch.put_i32(REPLICATION_TIMEOUT_MS);
    scratch.put_i32(topics().count() as i32);

    let mut gaps = Vec::new();
    for topic in topics() {
        put_string(scratch, layout.topic(topic[0].parcel.unit));
        scratch.put_i32(topic.len() as i32);
        for batch in topic {
            scratch.put_i32(layout.partition(batch.parcel.unit));
            scratch.put_i32(batch.bytes.len() as i32);
            if batch.bytes.len() < OWN_PART_MIN_BYTES {
                scratch.extend_from_slice(&batch.bytes);
            } else {
                gaps.push((scratch.len(), &batch.bytes));
            }
        }
    }
    let size = scratch.len() - SIZE_BYTES + gaps.iter().map(|(_, bytes)| bytes.len()).sum::<usize>();
    scratch[..SIZE_BYTES].copy_from_slice(&(size as i32).to_be_bytes());

    let (around, mut from) = (scratch.split().freeze(), 0);
    let mut parts = Vec::with_capacity(2 * gaps.len() + 1);
    for (at, bytes) in gaps {
        parts.extend([around.slice(from..at), bytes.clone()]);
        from = at;
    }
    parts.push(around.slice(from..));
    parts
}

fn put_string(out: &mut BytesMut, text: &str) {
    out.put_i16(text.len() as i16);
    out.extend_from_slice(text.as_bytes());
}
