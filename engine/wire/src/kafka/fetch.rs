//! The broker's side of a Fetch response, versions 4 to 12: all but the records themselves.

use bytes::{BufMut, Bytes, BytesMut};

use super::fields::Encoding;
use super::frame::{RequestHead, begin_response, set_size};

const FIRST_WITH_LOG_START: i16 = 5;
const FIRST_WITH_SESSIONS: i16 = 7;
const FIRST_WITH_READ_REPLICA: i16 = 11;
const FIRST_FLEXIBLE: i16 = 12;

#[derive(Debug, Clone, Copy)]
pub struct PartitionHead {
    pub partition: i32,
    pub error_code: i16,
    pub high_watermark: i64,
    pub log_start_offset: i64,
    pub records_bytes: usize,
}

/// Writes a response that has a gap after each partition's head, where its records belong.
#[derive(Debug)]
pub struct ResponseWriter {
    out: BytesMut,
    version: i16,
    encoding: Encoding,
    gaps_bytes: usize,
    partitions_left: usize,
}

impl ResponseWriter {
    pub fn new(head: RequestHead, error_code: i16, topics: usize, partitions: usize) -> Self {
        let encoding = Encoding { flexible: head.version >= FIRST_FLEXIBLE };
        let mut out = BytesMut::with_capacity(32 + 64 * topics + 48 * partitions);
        begin_response(&mut out, head.correlation_id, encoding);
        out.put_i32(0); // throttle time
        if head.version >= FIRST_WITH_SESSIONS {
            out.put_i16(error_code);
            out.put_i32(0); // no session: the client goes on sending full requests
        }
        encoding.put_length(&mut out, topics);
        Self { out, version: head.version, encoding, gaps_bytes: 0, partitions_left: 0 }
    }

    pub fn topic(&mut self, name: &str, partitions: usize) {
        self.encoding.put_string(&mut self.out, name.as_bytes());
        self.encoding.put_length(&mut self.out, partitions);
        self.partitions_left = partitions;
        self.end_topic_if_complete();
    }

    /// Returns where in the finished response this partition's records go.
    pub fn partition(&mut self, head: PartitionHead) -> usize {
        self.out.put_i32(head.partition);
        self.out.put_i16(head.error_code);
        self.out.put_i64(head.high_watermark);
        self.out.put_i64(head.high_watermark); // last stable offset
        if self.version >= FIRST_WITH_LOG_START {
            self.out.put_i64(head.log_start_offset);
        }
        self.encoding.put_length(&mut self.out, 0); // aborted transactions
        if self.version >= FIRST_WITH_READ_REPLICA {
            self.out.put_i32(-1);
        }
        self.encoding.put_length(&mut self.out, head.records_bytes);
        let gap_at = self.out.len();
        self.gaps_bytes += head.records_bytes;
        self.encoding.put_no_tags(&mut self.out);
        self.partitions_left -= 1;
        self.end_topic_if_complete();
        gap_at
    }

    fn end_topic_if_complete(&mut self) {
        if self.partitions_left == 0 {
            self.encoding.put_no_tags(&mut self.out);
        }
    }

    pub fn finish(mut self) -> Bytes {
        self.encoding.put_no_tags(&mut self.out);
        set_size(&mut self.out, self.gaps_bytes);
        self.out.freeze()
    }
}
