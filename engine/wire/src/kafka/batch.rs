//! The header of a record batch (format 2), and the checks on a whole batch.

use bytes::{Buf, BufMut};

use super::WireError;
use super::compression::Codec;
use super::records::Records;

pub const HEADER_BYTES: usize = 61;
const MAGIC: u8 = 2;
/// The batch's length field counts the bytes from here on.
const LENGTH_END: usize = 12;
const MAGIC_AT: usize = 16;
/// The CRC covers the bytes from here on, which leaves out the base offset and the leader epoch.
const CRC_END: usize = 21;

const CODEC_BITS: i16 = 0x07;
const TRANSACTIONAL_BIT: i16 = 0x10;
const CONTROL_BIT: i16 = 0x20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BatchHeader {
    pub base_offset: i64,
    /// Of the whole batch, header included.
    pub size_bytes: usize,
    pub leader_epoch: i32,
    pub crc: u32,
    pub attributes: i16,
    pub last_offset_delta: i32,
    pub base_timestamp_ms: i64,
    pub max_timestamp_ms: i64,
    /// Negative unless the producer is idempotent.
    pub producer_id: i64,
    pub producer_epoch: i16,
    pub base_sequence: i32,
    pub record_count: i32,
}

impl BatchHeader {
    /// Reads the header at the start of `bytes`; the rest of the batch need not be there.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, WireError> {
        if let Some(&magic) = bytes.get(MAGIC_AT).filter(|&&magic| magic != MAGIC) {
            return Err(WireError::Magic(magic));
        }
        let mut input = bytes.get(..HEADER_BYTES).ok_or(WireError::Truncated)?;
        let base_offset = input.get_i64();
        let size_bytes = input.get_i32().max(0) as usize + LENGTH_END;
        let leader_epoch = input.get_i32();
        input.advance(1);
        let header = Self {
            base_offset,
            size_bytes,
            leader_epoch,
            crc: input.get_u32(),
            attributes: input.get_i16(),
            last_offset_delta: input.get_i32(),
            base_timestamp_ms: input.get_i64(),
            max_timestamp_ms: input.get_i64(),
            producer_id: input.get_i64(),
            producer_epoch: input.get_i16(),
            base_sequence: input.get_i32(),
            record_count: input.get_i32(),
        };
        if size_bytes < HEADER_BYTES || header.last_offset_delta < 0 || header.record_count < 0 {
            return Err(WireError::Malformed("the record batch has an impossible length or record count"));
        }
        Ok(header)
    }

    /// Writes this header over the start of `batch`, with the CRC that the batch then has.
    pub fn seal(&self, batch: &mut [u8]) {
        let mut out = &mut batch[..HEADER_BYTES];
        out.put_i64(self.base_offset);
        out.put_i32((self.size_bytes - LENGTH_END) as i32);
        out.put_i32(self.leader_epoch);
        out.put_u8(MAGIC);
        out.put_u32(0);
        out.put_i16(self.attributes);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp_ms);
        out.put_i64(self.max_timestamp_ms);
        out.put_i64(self.producer_id);
        out.put_i16(self.producer_epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        let crc = crc_fast::crc32_iscsi(&batch[CRC_END..]);
        batch[CRC_END - 4..CRC_END].copy_from_slice(&crc.to_be_bytes());
    }

    /// The offset that follows this batch.
    pub fn next_offset(&self) -> i64 {
        self.base_offset.saturating_add(i64::from(self.last_offset_delta) + 1)
    }

    pub fn codec(&self) -> Result<Codec, WireError> {
        Codec::from_id(self.attributes & CODEC_BITS)
    }

    pub fn is_transactional(&self) -> bool {
        self.attributes & TRANSACTIONAL_BIT != 0
    }

    pub fn is_control(&self) -> bool {
        self.attributes & CONTROL_BIT != 0
    }
}

/// A whole batch, borrowed.
#[derive(Debug, Clone, Copy)]
pub struct Batch<'a> {
    pub header: BatchHeader,
    pub bytes: &'a [u8],
}

impl<'a> Batch<'a> {
    /// The batch at the start of `bytes`.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, WireError> {
        let header = BatchHeader::parse(bytes)?;
        Ok(Self { header, bytes: bytes.get(..header.size_bytes).ok_or(WireError::Truncated)? })
    }

    pub fn check_crc(&self) -> Result<(), WireError> {
        let (stated, computed) = (self.header.crc, crc_fast::crc32_iscsi(&self.bytes[CRC_END..]));
        if stated == computed { Ok(()) } else { Err(WireError::Crc { stated, computed }) }
    }

    /// Checks what a producer must get right. The inside of a compressed batch is not looked at.
    pub fn check_records(&self) -> Result<(), WireError> {
        if i64::from(self.header.record_count) != i64::from(self.header.last_offset_delta) + 1 {
            return Err(WireError::Malformed("the batch's record count disagrees with its last offset"));
        }
        if self.header.codec()? != Codec::None {
            return Ok(());
        }
        let mut count = 0;
        for record in Records::new(&self.bytes[HEADER_BYTES..]) {
            let record = record?;
            if record.offset_delta != count {
                return Err(WireError::Malformed(
                    "the batch's records are not numbered from zero, one by one",
                ));
            }
            record.check_headers()?;
            count += 1;
        }
        if count != i64::from(self.header.record_count) {
            return Err(WireError::Malformed("the batch does not hold as many records as it states"));
        }
        Ok(())
    }

    /// A compressed batch is unpacked into `scratch`, up to `limit_bytes`.
    pub fn records<'b>(&self, scratch: &'b mut Vec<u8>, limit_bytes: usize) -> Result<Records<'b>, WireError>
    where
        'a: 'b,
    {
        let body = &self.bytes[HEADER_BYTES..];
        match self.header.codec()? {
            Codec::None => Ok(Records::new(body)),
            codec => {
                codec.decompress(body, scratch, limit_bytes)?;
                Ok(Records::new(scratch))
            }
        }
    }
}

/// The whole batches in `bytes`. A cut-off last one, as a fetch may return, ends the iteration.
pub fn batches(mut bytes: &[u8]) -> impl Iterator<Item = Result<Batch<'_>, WireError>> {
    std::iter::from_fn(move || match Batch::parse(bytes) {
        Err(WireError::Truncated) => None,
        parsed => {
            bytes = parsed.as_ref().map_or(&[], |batch| &bytes[batch.bytes.len()..]);
            Some(parsed)
        }
    })
}

/// Sets the two fields that the broker assigns. Both lie outside the CRC.
pub fn stamp(batch: &mut [u8], base_offset: i64, leader_epoch: i32) {
    batch[..8].copy_from_slice(&base_offset.to_be_bytes());
    batch[LENGTH_END..MAGIC_AT].copy_from_slice(&leader_epoch.to_be_bytes());
}

/// Sequence numbers wrap to zero after `i32::MAX`.
pub fn sequence_after(sequence: i32, count: i32) -> i32 {
    sequence.wrapping_add(count) & i32::MAX
}
