//! Builds record batches in place, at the end of a caller's buffer.

use bytes::{BufMut, BytesMut};

use super::WireError;
use super::batch::{BatchHeader, HEADER_BYTES};
use super::compression::Codec;
use super::fields::{put_signed, signed_bytes};

/// Where a batch stands in an idempotent producer's stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sequencing {
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
}

impl Sequencing {
    pub const NONE: Self = Self { producer_id: -1, producer_epoch: -1, base_sequence: -1 };
}

/// One batch under construction. Every call must be given the same buffer, otherwise untouched.
#[derive(Debug)]
pub struct BatchBuilder {
    start: usize,
    base_timestamp_ms: i64,
    max_timestamp_ms: i64,
    record_count: i32,
}

impl BatchBuilder {
    pub fn begin(out: &mut BytesMut, base_timestamp_ms: i64) -> Self {
        let start = out.len();
        out.put_bytes(0, HEADER_BYTES);
        Self { start, base_timestamp_ms, max_timestamp_ms: i64::MIN, record_count: 0 }
    }

    /// Adds a record whose value is the parts of `value`, joined, and returns that value in place.
    #[inline]
    pub fn push<'a>(
        &mut self,
        out: &'a mut BytesMut,
        timestamp_ms: i64,
        key: Option<&[u8]>,
        value: &[&[u8]],
    ) -> &'a mut [u8] {
        let key_length = key.map_or(-1, |key| key.len() as i64);
        let key = key.unwrap_or_default();
        let value_bytes: usize = value.iter().map(|part| part.len()).sum();
        let deltas = [timestamp_ms - self.base_timestamp_ms, self.record_count.into()];
        let varint_bytes: usize =
            [deltas[0], deltas[1], key_length, value_bytes as i64].into_iter().map(signed_bytes).sum();

        put_signed(out, (2 + varint_bytes + key.len() + value_bytes) as i64);
        out.put_u8(0); // attributes
        put_signed(out, deltas[0]);
        put_signed(out, deltas[1]);
        put_signed(out, key_length);
        out.extend_from_slice(key);
        put_signed(out, value_bytes as i64);
        let value_at = out.len();
        value.iter().for_each(|part| out.extend_from_slice(part));
        out.put_u8(0); // no headers

        self.record_count += 1;
        self.max_timestamp_ms = self.max_timestamp_ms.max(timestamp_ms);
        &mut out[value_at..value_at + value_bytes]
    }

    pub fn record_count(&self) -> i32 {
        self.record_count
    }

    /// Compresses the records, and writes the header with its CRC.
    pub fn finish(self, out: &mut BytesMut, codec: Codec, sequencing: Sequencing) -> Result<(), WireError> {
        let body_at = self.start + HEADER_BYTES;
        if codec != Codec::None {
            let packed = codec.compress(&out[body_at..])?;
            out.truncate(body_at);
            out.extend_from_slice(&packed);
        }
        let header = BatchHeader {
            base_offset: 0,
            size_bytes: out.len() - self.start,
            leader_epoch: -1,
            crc: 0,
            attributes: codec as i16,
            last_offset_delta: self.record_count - 1,
            base_timestamp_ms: self.base_timestamp_ms,
            max_timestamp_ms: self.max_timestamp_ms,
            producer_id: sequencing.producer_id,
            producer_epoch: sequencing.producer_epoch,
            base_sequence: sequencing.base_sequence,
            record_count: self.record_count,
        };
        header.seal(&mut out[self.start..]);
        Ok(())
    }
}
