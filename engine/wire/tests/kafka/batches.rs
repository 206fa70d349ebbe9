use ackbench_wire::kafka::WireError;
use ackbench_wire::kafka::batch::{self, Batch, BatchHeader, HEADER_BYTES};
use ackbench_wire::kafka::records::Records;
use kafka_protocol::records::RecordBatchDecoder;

use super::*;

const LIMIT_BYTES: usize = 1 << 20;

fn read(batch: Batch) -> Result<Vec<Message>, WireError> {
    let mut scratch = Vec::new();
    let records = batch.records(&mut scratch, LIMIT_BYTES)?.map(|record| {
        let record = record?;
        let time_ms = batch.header.base_timestamp_ms.wrapping_add(record.timestamp_delta_ms);
        Ok((time_ms, record.key.map(Vec::from), record.value.unwrap_or_default().to_vec()))
    });
    records.collect()
}

fn check_edited(edit: impl FnOnce(&mut BatchHeader)) -> Result<(), WireError> {
    let mut bytes = batch(Codec::None);
    let mut header = BatchHeader::parse(&bytes).unwrap();
    edit(&mut header);
    header.seal(&mut bytes);
    Batch::parse(&bytes)?.check_records()
}

#[test]
fn batches_of_every_codec_read_back_from_one_buffer() {
    let mut bytes = BytesMut::new();
    Codec::ALL.into_iter().for_each(|codec| append_batch(&mut bytes, codec));
    let batches: Vec<_> = batch::batches(&bytes).map(Result::unwrap).collect();
    assert_eq!(batches.iter().map(|batch| batch.header.codec().unwrap()).collect::<Vec<_>>(), Codec::ALL);
    for batch in batches {
        assert_eq!((batch.check_crc(), batch.check_records()), (Ok(()), Ok(())));
        assert_eq!(batch.header.max_timestamp_ms, START_MS + (1 << 40));
        assert_eq!(read(batch).unwrap(), messages());
    }
}

#[test]
fn library_reads_a_stamped_batch_the_same() {
    let mut bytes = batch(Codec::None);
    batch::stamp(&mut bytes, 1000, 3);
    assert_eq!(BatchHeader::parse(&bytes).unwrap().next_offset(), 1008);
    let records = RecordBatchDecoder::decode(&mut bytes.freeze()).unwrap().records;
    assert_eq!(records.len(), messages().len());
    for ((index, record), message) in (0..).zip(records).zip(messages()) {
        assert_eq!((record.offset, record.partition_leader_epoch), (1000 + i64::from(index), 3));
        assert_eq!((record.producer_id, record.producer_epoch, record.sequence), (7, 2, 40 + index));
        assert_eq!((record.timestamp, record.key.map(Vec::from), record.value.unwrap().to_vec()), message);
    }
}

#[test]
fn repeated_and_null_headers_are_kept() {
    // No key, no value, and the headers a=x and a=null.
    let body = [26, 0, 0, 0, 1, 1, 4, 2, b'a', 2, b'x', 2, b'a', 1];
    let record = Records::new(&body).next().unwrap().unwrap();
    let mut headers = Vec::new();
    record.for_each_header(|header| headers.push(header)).unwrap();
    assert_eq!((record.key, record.value), (None, None));
    assert_eq!(headers, [(&b"a"[..], Some(&b"x"[..])), (b"a", None)]);
}

#[test]
fn header_that_disagrees_with_its_records_is_refused() {
    assert_eq!(check_edited(|_| {}), Ok(()));
    let edits: [fn(&mut BatchHeader); 5] = [
        |header| header.record_count += 1,
        |header| (header.record_count, header.last_offset_delta) = (9, 8),
        |header| (header.record_count, header.last_offset_delta) = (0, -1),
        |header| header.size_bytes = HEADER_BYTES - 1,
        |header| header.attributes = 5,
    ];
    for (index, edit) in edits.into_iter().enumerate() {
        assert!(matches!(check_edited(edit), Err(WireError::Malformed(_))), "edit {index}");
    }
}

#[test]
fn older_format_is_named() {
    let mut bytes = batch(Codec::None);
    bytes[16] = 1;
    assert_eq!(BatchHeader::parse(&bytes[..30]), Err(WireError::Magic(1)));
}

#[test]
fn batch_cut_at_any_byte_is_truncated_and_ends_the_iteration() {
    let one = batch(Codec::None);
    let two = one.repeat(2);
    for length in 0..one.len() {
        assert_eq!(Batch::parse(&one[..length]).err(), Some(WireError::Truncated));
        assert_eq!(batch::batches(&two[..one.len() + length]).map(Result::unwrap).count(), 1);
        let whole = Records::new(&one[HEADER_BYTES..length.max(HEADER_BYTES)]).flatten().count();
        assert!(whole < messages().len());
    }
}

#[test]
fn damage_is_caught_outside_the_brokers_fields_and_never_panics() {
    for codec in Codec::ALL {
        for (at, bytes) in damaged(&batch(codec)).take(3000) {
            let checked = Batch::parse(&bytes).and_then(|batch| {
                // A sender can give any contents a right CRC.
                let _ = (batch.check_records(), read(batch));
                batch.check_crc()
            });
            assert_eq!(checked.is_ok(), matches!(at, 0..8 | 12..16), "{codec:?} at {at}");
        }
    }
}

#[test]
fn sequence_wraps_to_zero() {
    assert_eq!([1, 2, 3].map(|count| batch::sequence_after(i32::MAX - 1, count)), [i32::MAX, 0, 1]);
}
