//! One partition, kept as single records so that each can be tampered with.

use std::collections::BTreeMap;
use std::ops::Range;

use ackbench_wire::kafka::batch::Batch;
use ackbench_wire::kafka::builder::{BatchBuilder, Sequencing};
use ackbench_wire::kafka::compression::Codec;
use bytes::{Bytes, BytesMut};
use kafka_protocol::ResponseError;

/// Fetches return batches that begin at multiples of this, and so often before the offset asked for.
const SERVED_BATCH_RECORDS: usize = 7;
const SERVED_RECORDS_MAX: usize = 300 * SERVED_BATCH_RECORDS;
const CRC_AT: usize = 17;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Drop,
    Repeat,
    /// The message is stored after the next one.
    Swap,
    /// One bit is flipped, in a batch that gets a correct CRC.
    Corrupt,
    /// The batch in which the message is served gets a wrong CRC.
    BreakCrc,
}

#[derive(Clone)]
pub struct Record {
    key: Option<Vec<u8>>,
    value: Vec<u8>,
    breaks_crc: bool,
}

impl Record {
    pub fn all_of(batch: &Batch<'_>) -> Vec<Self> {
        batch.check_crc().and_then(|()| batch.check_records()).unwrap();
        let mut scratch = Vec::new();
        let records = batch.records(&mut scratch, usize::MAX).unwrap().map(Result::unwrap);
        records
            .map(|it| Self {
                key: it.key.map(<[u8]>::to_vec),
                value: it.value.unwrap().to_vec(),
                breaks_crc: false,
            })
            .collect()
    }

    pub fn is_message(&self) -> bool {
        self.value != b"ackbench fence"
    }
}

#[derive(Default)]
pub struct Log {
    records: Vec<Record>,
    swapped: Option<Record>,
    /// By producer id.
    next_sequences: BTreeMap<i64, i32>,
}

impl Log {
    pub fn end(&self) -> usize {
        self.records.len()
    }

    /// Whether the batch is new, by the rules of idempotence.
    pub fn admit(&mut self, batch: &Batch<'_>) -> Result<bool, ResponseError> {
        let header = batch.header;
        if header.producer_id < 0 {
            return Ok(true);
        }
        let next = self.next_sequences.entry(header.producer_id).or_default();
        if header.base_sequence > *next {
            return Err(ResponseError::OutOfOrderSequenceNumber);
        }
        let new = header.base_sequence == *next;
        *next += if new { header.record_count } else { 0 };
        Ok(new)
    }

    pub fn append(&mut self, mut record: Record, fault: Option<Fault>) {
        match fault {
            None => {}
            Some(Fault::Drop) => return,
            Some(Fault::BreakCrc) => record.breaks_crc = true,
            Some(Fault::Swap) => return self.swapped = Some(record),
            Some(Fault::Repeat) => self.records.push(record.clone()),
            Some(Fault::Corrupt) => {
                let at = self.records.len() % record.value.len();
                record.value[at] ^= 0x10;
            }
        }
        self.records.push(record);
        self.records.extend(self.swapped.take());
    }

    pub fn is_closed_by_a_fence(&self) -> bool {
        self.end() > 1 && !self.records[self.end() - 1].is_message()
    }

    pub fn cut(&mut self, offsets: Range<usize>) {
        self.records.drain(offsets);
    }

    /// The range is of the offsets that may be read.
    pub fn read(&self, Range { start, end }: Range<usize>, offset: usize) -> Bytes {
        let mut out = BytesMut::new();
        let first = (offset - offset % SERVED_BATCH_RECORDS).max(start);
        let served = if offset < end { &self.records[first..end] } else { &[] };
        let served = &served[..served.len().min(SERVED_RECORDS_MAX)];
        for (index, records) in served.chunks(SERVED_BATCH_RECORDS).enumerate() {
            let at = out.len();
            let mut builder = BatchBuilder::begin(&mut out, 0);
            for record in records {
                builder.push(&mut out, 0, record.key.as_deref(), &[&record.value]);
            }
            let codec =
                if (first / SERVED_BATCH_RECORDS + index) % 4 == 3 { Codec::Snappy } else { Codec::None };
            builder.finish(&mut out, codec, Sequencing::NONE).unwrap();
            out[at + CRC_AT] ^= u8::from(records.iter().any(|record| record.breaks_crc));
            ackbench_wire::kafka::batch::stamp(
                &mut out[at..],
                (first + index * SERVED_BATCH_RECORDS) as i64,
                0,
            );
        }
        out.freeze()
    }
}
