//! Record batches whose every message can be told apart, and checked, when it comes back.

use std::ops::Range;

use ackbench_wire::kafka::batch::batches;
use ackbench_wire::kafka::builder::{BatchBuilder, Sequencing};
use ackbench_wire::kafka::compression::Codec;
use bytes::{Buf, Bytes, BytesMut};

use super::Sim;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Message {
    pub offset: i64,
    /// Counts up over all that one simulation sends.
    pub id: u64,
}

/// What a batch is to be like.
#[derive(Debug, Clone, Copy)]
pub struct Draft {
    pub records: usize,
    pub value_bytes: usize,
    pub codec: Codec,
    pub sequencing: Sequencing,
    /// Of the first record, if not the present. Each further one is 10 ms later.
    pub timestamp_ms: Option<i64>,
}

impl Draft {
    pub const fn of(records: usize, value_bytes: usize) -> Self {
        Self { records, value_bytes, codec: Codec::None, sequencing: Sequencing::NONE, timestamp_ms: None }
    }
}

#[derive(Debug, Clone)]
pub struct Batch {
    pub ids: Range<u64>,
    pub bytes: Bytes,
}

impl Batch {
    /// Its messages, were it stored at `base_offset`.
    pub fn at(&self, base_offset: i64) -> Vec<Message> {
        (base_offset..).zip(self.ids.clone()).map(|(offset, id)| Message { offset, id }).collect()
    }
}

/// Never zero, so that a lost sector always differs from the one that was written.
fn filler(id: u64) -> u8 {
    (id % 255) as u8 + 1
}

impl Sim {
    pub fn batch(&mut self, draft: Draft) -> Batch {
        let ids = self.next_message_id..self.next_message_id + draft.records as u64;
        self.next_message_id = ids.end;
        let (mut bytes, first_ms) = (BytesMut::new(), draft.timestamp_ms.unwrap_or(self.now().unix_ms));
        let mut builder = BatchBuilder::begin(&mut bytes, first_ms);
        for (id, timestamp_ms) in ids.clone().zip((first_ms..).step_by(10)) {
            builder.push(
                &mut bytes,
                timestamp_ms,
                Some(&id.to_be_bytes()),
                &[&vec![filler(id); draft.value_bytes]],
            );
        }
        builder.finish(&mut bytes, draft.codec, draft.sequencing).unwrap();
        Batch { ids, bytes: bytes.freeze() }
    }
}

/// The messages in fetched bytes, which must be whole batches with the right CRCs.
pub fn messages(bytes: &[u8]) -> Vec<Message> {
    let (mut found, mut scratch, mut whole_bytes) = (Vec::new(), Vec::new(), 0);
    for batch in batches(bytes).map(Result::unwrap) {
        batch.check_crc().expect("a damaged batch was served");
        whole_bytes += batch.bytes.len();
        for record in batch.records(&mut scratch, usize::MAX).unwrap().map(Result::unwrap) {
            let id = record.key.unwrap().get_u64();
            assert!(record.value.unwrap().last().is_none_or(|&byte| byte == filler(id)));
            found.push(Message { offset: batch.header.base_offset + record.offset_delta, id });
        }
    }
    assert_eq!(whole_bytes, bytes.len(), "a fetch ends in the middle of a batch");
    found
}
