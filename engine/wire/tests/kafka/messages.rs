use ackbench_wire::kafka::fetch::{PartitionHead, ResponseWriter};
use ackbench_wire::kafka::frame::{self, RequestHead};
use ackbench_wire::kafka::{WireError, produce};
use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{ApiKey, FetchResponse, ProduceRequest, ProduceResponse, TopicName};
use kafka_protocol::protocol::{Encodable, HeaderVersion};

use super::damaged;

const CORRELATION_ID: i32 = 77;
const TOPICS: [(&str, &[i32]); 3] = [("first", &[0, 200]), ("empty", &[]), ("last", &[3])];

fn name(text: &'static str) -> TopicName {
    TopicName(text.into())
}

fn records(partition: i32) -> Bytes {
    vec![partition as u8; partition as usize].into()
}

fn library_frame(version: i16, response: &(impl Encodable + HeaderVersion)) -> BytesMut {
    let mut out = BytesMut::new();
    frame::put_response(&mut out, CORRELATION_ID, version, response).unwrap();
    out
}

/// Flexible versions carry tagged fields that no broker knows.
fn produce_frame(version: i16) -> BytesMut {
    let tags = || (version >= 9).then_some((99, Bytes::from_static(b"new"))).into_iter().collect();
    let part = |&index| {
        let part = PartitionProduceData::default().with_index(index).with_records(Some(records(index)));
        part.with_unknown_tagged_fields(tags())
    };
    let topics = TOPICS.map(|(topic, partitions)| {
        let topic = TopicProduceData::default().with_name(name(topic)).with_unknown_tagged_fields(tags());
        topic.with_partition_data(partitions.iter().map(part).collect())
    });
    let request = ProduceRequest::default().with_acks(-1).with_topic_data(topics.into());
    let mut out = BytesMut::new();
    frame::put_request(&mut out, CORRELATION_ID, version, &request.with_unknown_tagged_fields(tags()))
        .unwrap();
    out
}

#[test]
fn produce_matches_the_library_at_every_version() {
    let outcome = |partition| if partition == 3 { Err(56) } else { Ok((i64::from(partition) + 9, 5)) };
    let answer = |&index| {
        let (base_offset, log_start_offset) = outcome(index).unwrap_or((-1, -1));
        PartitionProduceResponse::default()
            .with_index(index)
            .with_error_code(outcome(index).err().unwrap_or(0))
            .with_base_offset(base_offset)
            .with_log_start_offset(log_start_offset)
    };
    let topics = TOPICS.map(|(topic, partitions)| {
        let answers = partitions.iter().map(answer).collect();
        TopicProduceResponse::default().with_name(name(topic)).with_partition_responses(answers)
    });
    let expected = ProduceResponse::default().with_responses(topics.into());

    for version in 3..=11 {
        let (frame, earlier) = (produce_frame(version), &b"an earlier response"[..]);
        let (mut parts, mut out) = (Vec::new(), BytesMut::from(earlier));
        assert_eq!(produce::read(&frame, &mut parts, &mut out), Ok(-1));
        let named: Vec<_> = parts.iter().map(|part| (&frame[part.topic.clone()], part.partition)).collect();
        assert_eq!(named, [(&b"first"[..], 0), (b"first", 200), (b"last", 3)]);
        for part in parts {
            assert_eq!(frame[part.records], records(part.partition));
            produce::set_outcome(&mut out[part.outcome_at..], version, outcome(part.partition));
        }
        assert_eq!(out, [earlier, &library_frame(version, &expected)].concat(), "version {version}");
    }
}

#[test]
fn produce_cut_at_any_byte_is_truncated() {
    for frame in (3..=11).map(produce_frame) {
        for length in 0..frame.len() {
            let read = produce::read(&frame[..length], &mut Vec::new(), &mut BytesMut::new());
            assert_eq!(read, Err(WireError::Truncated), "cut at {length}");
        }
    }
}

#[test]
fn damaged_produce_never_points_outside_its_frame() {
    for version in 3..=11 {
        for (at, frame) in damaged(&produce_frame(version)) {
            let mut parts = Vec::new();
            if produce::read(&frame, &mut parts, &mut BytesMut::new()).is_ok() {
                let inside = |part: &produce::Part| part.topic.end.max(part.records.end) <= frame.len();
                assert!(parts.iter().all(inside), "version {version} at {at}");
            }
        }
    }
}

#[test]
fn fetch_matches_the_library_at_every_version() {
    for version in 4..=12 {
        let head = RequestHead { api_key: ApiKey::Fetch as i16, version, correlation_id: CORRELATION_ID };
        let (mut writer, mut gaps) = (ResponseWriter::new(head, 0, TOPICS.len(), 3), Vec::new());
        let topics = TOPICS.map(|(topic, partitions)| {
            writer.topic(topic, partitions.len());
            let partitions = partitions.iter().map(|&partition| {
                let (error_code, records_bytes) = ((partition == 0).into(), records(partition).len());
                let head = PartitionHead {
                    partition,
                    error_code,
                    high_watermark: 90,
                    log_start_offset: 4,
                    records_bytes,
                };
                gaps.push((writer.partition(head), records(partition)));
                PartitionData::default()
                    .with_partition_index(partition)
                    .with_error_code(error_code)
                    .with_high_watermark(90)
                    .with_last_stable_offset(90)
                    .with_log_start_offset(4)
                    .with_records(Some(records(partition)))
            });
            FetchableTopicResponse::default().with_topic(name(topic)).with_partitions(partitions.collect())
        });
        let mut frame = writer.finish().to_vec();
        for (at, records) in gaps.into_iter().rev() {
            frame.splice(at..at, records);
        }
        let expected = FetchResponse::default().with_responses(topics.into());
        assert_eq!(frame, library_frame(version, &expected), "version {version}");
    }
}

#[test]
fn frame_length_waits_for_its_field_and_keeps_to_the_limit() {
    assert_eq!(frame::length(&[0, 0, 0], 100), Ok(None));
    assert_eq!(frame::length(&100_i32.to_be_bytes(), 100), Ok(Some(104)));
    for size_bytes in [101, -1, i32::MIN] {
        let refusal = WireError::FrameSize { size_bytes, limit_bytes: 100 };
        assert_eq!(frame::length(&size_bytes.to_be_bytes(), 100), Err(refusal));
    }
}
