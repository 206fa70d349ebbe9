//! A blocking Kafka client that does one thing at a time, and can be told to misbehave.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use ackbench_wire::kafka::builder::{BatchBuilder, Sequencing};
use ackbench_wire::kafka::compression::Codec;
use ackbench_wire::kafka::{batch, frame};
use bytes::{Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::{CreateTopicsRequest, FetchRequest, ProduceRequest, TopicName};
use kafka_protocol::protocol::Request;
use rand::rngs::SmallRng;
use rand::{RngCore, SeedableRng};

use crate::PATIENCE;

/// One that every API used here has.
const VERSION: i16 = 7;
pub const WRITTEN: (&str, &str) = ("flush.messages", "9223372036854775807");
pub const SMALL_SEGMENTS: (&str, &str) = ("segment.bytes", "1048576");

/// A topic's name and a partition's index.
pub type Partition = (&'static str, i32);

pub fn value(seed: usize, size_bytes: usize) -> Vec<u8> {
    let mut value = vec![0; size_bytes];
    SmallRng::seed_from_u64(seed as u64).fill_bytes(&mut value);
    value
}

pub fn batch_of(value: &[u8]) -> BytesMut {
    let mut out = BytesMut::new();
    let mut builder = BatchBuilder::begin(&mut out, 0);
    builder.push(&mut out, 0, None, &[value]);
    builder.finish(&mut out, Codec::None, Sequencing::NONE).unwrap();
    out
}

pub fn produce_request((topic, index): Partition, batch: BytesMut) -> ProduceRequest {
    let part = PartitionProduceData::default().with_index(index).with_records(Some(batch.freeze()));
    let topic =
        TopicProduceData::default().with_name(TopicName(topic.into())).with_partition_data(vec![part]);
    ProduceRequest::default().with_acks(-1).with_topic_data(vec![topic])
}

pub fn frame_of(request: &impl Request) -> BytesMut {
    let mut out = BytesMut::new();
    frame::put_request(&mut out, 1, VERSION, request).unwrap();
    out
}

pub struct Client(pub TcpStream);

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(stream)
    }

    fn receive<R: Request>(&mut self) -> io::Result<R::Response> {
        let mut bytes = vec![0; frame::SIZE_BYTES];
        self.0.read_exact(&mut bytes)?;
        bytes.resize(frame::length(&bytes, usize::MAX).unwrap().unwrap(), 0);
        self.0.read_exact(&mut bytes[frame::SIZE_BYTES..])?;
        Ok(frame::get_response(Bytes::from(bytes), VERSION).unwrap().1)
    }

    fn call<R: Request>(&mut self, request: &R) -> io::Result<R::Response> {
        self.0.write_all(&frame_of(request))?;
        self.receive::<R>()
    }

    pub fn create(&mut self, topic: &'static str, partitions: i32, configs: &[(&'static str, &'static str)]) {
        let configs = configs.iter().map(|&(name, value)| {
            CreatableTopicConfig::default().with_name(name.into()).with_value(Some(value.into()))
        });
        let topic = CreatableTopic::default()
            .with_name(TopicName(topic.into()))
            .with_num_partitions(partitions)
            .with_replication_factor(1)
            .with_configs(configs.collect());
        let response = self.call(&CreateTopicsRequest::default().with_topics(vec![topic])).unwrap();
        assert_eq!(response.topics[0].error_code, 0, "{response:?}");
    }

    /// The batch's offset or the engine's refusal, unless the connection fails.
    pub fn produce(&mut self, to: Partition, batch: BytesMut) -> io::Result<Result<usize, ResponseError>> {
        let response = self.call(&produce_request(to, batch))?;
        let outcome = &response.responses[0].partition_responses[0];
        Ok(ResponseError::try_from_code(outcome.error_code).map_or(Ok(outcome.base_offset as usize), Err))
    }

    pub fn append(&mut self, to: Partition, value: &[u8]) -> usize {
        self.produce(to, batch_of(value)).unwrap().unwrap()
    }

    /// Asks for everything from `offset` on. With `min_bytes`, the engine waits for that much.
    pub fn start_fetch(&mut self, (topic, index): Partition, offset: usize, min_bytes: i32) {
        let partition = FetchPartition::default()
            .with_partition(index)
            .with_fetch_offset(offset as i64)
            .with_partition_max_bytes(i32::MAX);
        let topic =
            FetchTopic::default().with_topic(TopicName(topic.into())).with_partitions(vec![partition]);
        let request = FetchRequest::default().with_min_bytes(min_bytes).with_max_wait_ms(i32::MAX);
        self.0.write_all(&frame_of(&request.with_topics(vec![topic]))).unwrap();
    }

    /// The values, which must begin at `offset` and have no gap, and the log's end.
    pub fn finish_fetch(&mut self, offset: usize) -> (Vec<Vec<u8>>, usize) {
        let response = self.receive::<FetchRequest>().unwrap();
        let fetched = &response.responses[0].partitions[0];
        assert_eq!(ResponseError::try_from_code(fetched.error_code), None);
        let (mut values, mut scratch) = (Vec::new(), Vec::new());
        for batch in batch::batches(fetched.records.as_ref().unwrap()).map(Result::unwrap) {
            assert_eq!(
                (batch.check_crc(), batch.header.base_offset),
                (Ok(()), (offset + values.len()) as i64)
            );
            let records = batch.records(&mut scratch, 0).unwrap();
            values.extend(records.map(|record| record.unwrap().value.unwrap().to_vec()));
        }
        (values, fetched.high_watermark as usize)
    }

    pub fn read_all(&mut self, from: Partition) -> Vec<Vec<u8>> {
        let mut values = Vec::new();
        loop {
            // Once the log is known to hold more, an empty answer would be no progress.
            self.start_fetch(from, values.len(), (!values.is_empty()).into());
            let (more, end) = self.finish_fetch(values.len());
            values.extend(more);
            if values.len() == end {
                return values;
            }
        }
    }
}
