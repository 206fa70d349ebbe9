//! A Kafka client on the simulated network: single requests first, then whole errands.

use std::marker::PhantomData;
use std::time::Duration;

use ackbench_wire::kafka::builder::Sequencing;
use ackbench_wire::kafka::frame;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, ProduceRequest};
use kafka_protocol::protocol::Request;

use super::requests::{self, EARLIEST, Fetched, check};
use super::world::PATIENCE;
use super::{Batch, Client, Draft, MIB, Message, Sim};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    Refused(ResponseError),
    /// The connection closed, or the machine died, before the reply.
    Disconnected,
}

impl Failure {
    pub const STORAGE: Self = Self::Refused(ResponseError::KafkaStorageError);
    pub const CORRUPT: Self = Self::Refused(ResponseError::CorruptMessage);
    pub const UNKNOWN: Self = Self::Refused(ResponseError::UnknownTopicOrPartition);
    pub const OUT_OF_RANGE: Self = Self::Refused(ResponseError::OffsetOutOfRange);
}

/// A request that has been sent. A connection's calls must be awaited in their order.
pub struct Call<R> {
    client: Client,
    correlation_id: i32,
    version: i16,
    request: PhantomData<R>,
}

fn usual_version<R: Request>() -> i16 {
    match ApiKey::try_from(R::KEY).unwrap() {
        ApiKey::Fetch | ApiKey::Metadata => 12,
        ApiKey::Produce => 11,
        ApiKey::CreateTopics | ApiKey::ListOffsets => 7,
        ApiKey::DeleteTopics => 6,
        _ => 4,
    }
}

impl Sim {
    pub fn send_bytes(&mut self, client: Client, bytes: &[u8]) {
        self.touch(client, |link| link.outgoing.extend_from_slice(bytes));
    }

    pub fn send<R: Request>(&mut self, client: Client, request: &R) -> Call<R> {
        self.send_as(client, usual_version::<R>(), request)
    }

    pub fn send_as<R: Request>(&mut self, client: Client, version: i16, request: &R) -> Call<R> {
        let correlation_id = self.links[client.0].requests_sent;
        self.touch(client, |link| {
            link.requests_sent += 1;
            frame::put_request(&mut link.outgoing, correlation_id, version, request).unwrap();
        });
        Call { client, correlation_id, version, request: PhantomData }
    }

    pub fn send_batch(
        &mut self,
        client: Client,
        topic: &str,
        partition: i32,
        batch: &Batch,
    ) -> Call<ProduceRequest> {
        self.send(client, &requests::produce(topic, partition, &batch.bytes))
    }

    /// Whether `wait` would return at once.
    pub fn is_over<R>(&self, call: &Call<R>) -> bool {
        !self.links[call.client.0].replies.is_empty() || self.is_closed(call.client)
    }

    #[track_caller]
    pub fn wait<R: Request>(&mut self, call: Call<R>) -> Result<R::Response, Failure> {
        let is_over = self.run_until(PATIENCE, |sim| sim.is_over(&call));
        assert!(is_over || self.disk.is_dead(), "{} hangs", std::any::type_name::<R>());
        let reply = self.links[call.client.0].replies.pop_front().ok_or(Failure::Disconnected)?;
        let (correlation_id, response) = frame::get_response(reply, call.version).unwrap();
        assert_eq!(correlation_id, call.correlation_id, "a reply is out of order");
        Ok(response)
    }

    /// The base offset at which the batch was acked.
    #[track_caller]
    pub fn wait_for_ack(&mut self, call: Call<ProduceRequest>) -> Result<i64, Failure> {
        self.wait(call).and_then(requests::produced)
    }

    #[track_caller]
    pub fn ask<R: Request>(&mut self, request: &R) -> Result<R::Response, Failure> {
        self.ask_as(usual_version::<R>(), request)
    }

    #[track_caller]
    pub fn ask_as<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response, Failure> {
        let client =
            self.any_client.filter(|&client| !self.is_closed(client)).unwrap_or_else(|| self.connect());
        self.any_client = Some(client);
        let call = self.send_as(client, version, request);
        self.wait(call)
    }

    /// The client ends its connection. What it has already sent still arrives.
    pub fn hang_up(&mut self, client: Client) {
        self.touch(client, |link| link.hung_up = true);
    }

    pub fn set_reading(&mut self, client: Client, reading: bool) {
        self.touch(client, |link| link.stalled = !reading);
    }

    pub fn is_closed(&self, client: Client) -> bool {
        self.links[client.0].closed
    }

    #[track_caller]
    pub fn wait_for_close(&mut self, client: Client) {
        let is_closed = self.run_until(PATIENCE, |sim| sim.is_closed(client));
        assert!(is_closed || self.disk.is_dead(), "the connection stays open");
    }

    /// What the client has sent and the engine has not taken.
    pub fn backlog_bytes(&self, client: Client) -> usize {
        self.links[client.0].outgoing.len()
    }

    pub fn create(&mut self, topic: &str, partitions: i32, configs: &[(&str, &str)]) -> Result<(), Failure> {
        check(self.ask(&requests::create(topic, partitions, configs))?.topics[0].error_code)
    }

    pub fn delete(&mut self, topic: &str) -> Result<(), Failure> {
        check(self.ask(&requests::delete(topic))?.responses[0].error_code)
    }

    /// Each topic's name and number of partitions.
    pub fn topics(&mut self) -> Vec<(String, usize)> {
        let topics = self.ask(&requests::all_topics()).unwrap().topics;
        topics.into_iter().map(|topic| (topic.name.unwrap().to_string(), topic.partitions.len())).collect()
    }

    /// Where a new idempotent producer begins.
    pub fn new_producer(&mut self) -> Result<Sequencing, Failure> {
        let response = self.ask(&requests::new_producer())?;
        check(response.error_code)?;
        Ok(Sequencing {
            producer_id: *response.producer_id,
            producer_epoch: response.producer_epoch,
            base_sequence: 0,
        })
    }

    pub fn produce(&mut self, topic: &str, partition: i32, batch: &Batch) -> Result<i64, Failure> {
        requests::produced(self.ask(&requests::produce(topic, partition, &batch.bytes))?)
    }

    /// Produces a new batch, and returns the messages that were acked.
    pub fn append(&mut self, topic: &str, partition: i32, draft: Draft) -> Result<Vec<Message>, Failure> {
        let batch = self.batch(draft);
        self.produce(topic, partition, &batch).map(|base_offset| batch.at(base_offset))
    }

    /// Appends so many batches, one after the other, all of which must be acked.
    #[track_caller]
    pub fn fill(&mut self, topic: &str, partition: i32, batches: usize, draft: Draft) -> Vec<Message> {
        (0..batches).flat_map(|_| self.append(topic, partition, draft).unwrap()).collect()
    }

    /// As `fill`, into each of so many segments, on a topic that has `SHORT_SEGMENTS`.
    pub fn fill_segments(
        &mut self,
        topic: &str,
        segments: usize,
        batches: usize,
        draft: Draft,
    ) -> Vec<Message> {
        let fill_one = |_| {
            self.run_for(Duration::from_secs(11));
            self.fill(topic, 0, batches, draft)
        };
        (0..segments).flat_map(fill_one).collect()
    }

    pub fn fetch(
        &mut self,
        topic: &str,
        partition: i32,
        offset: i64,
        max_bytes: usize,
    ) -> Result<Fetched, Failure> {
        requests::fetched(self.ask(&requests::fetch(topic, &[(partition, offset)], max_bytes))?).remove(0)
    }

    pub fn list_offset(&mut self, topic: &str, partition: i32, timestamp: i64) -> Result<i64, Failure> {
        let response = self.ask(&requests::list_offsets(topic, partition, timestamp))?;
        let part = &response.topics[0].partitions[0];
        check(part.error_code).map(|()| part.offset)
    }

    /// From `offset` to the end of the log. No fetch may skip a message or fail to advance.
    pub fn read_from(
        &mut self,
        topic: &str,
        partition: i32,
        mut offset: i64,
    ) -> Result<Vec<Message>, Failure> {
        let mut log = Vec::new();
        loop {
            let Fetched { mut messages, high_watermark, .. } = self.fetch(topic, partition, offset, MIB)?;
            if offset == high_watermark {
                return Ok(log);
            }
            messages.retain(|message| message.offset >= offset);
            assert!(!messages.is_empty(), "a fetch at {offset} does not advance");
            for message in messages {
                assert_eq!(message.offset, offset, "a fetch skips");
                log.push(message);
                offset += 1;
            }
        }
    }

    /// The whole log. It starts again if retention overtakes it.
    pub fn read(&mut self, topic: &str, partition: i32) -> Result<Vec<Message>, Failure> {
        let mut start = self.list_offset(topic, partition, EARLIEST)?;
        loop {
            let result = self.read_from(topic, partition, start);
            if result != Err(Failure::OUT_OF_RANGE) {
                return result;
            }
            let earlier = std::mem::replace(&mut start, self.list_offset(topic, partition, EARLIEST)?);
            if start == earlier {
                return result;
            }
        }
    }
}
