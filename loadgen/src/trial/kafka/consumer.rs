//! One consumer: fetches its partitions from their leaders, from the first offset to the last fence.
//! Its `cursor`s say when a partition must be read a second time.

use ackbench_wire::kafka::batch::{Batch, batches};
use ackbench_wire::kafka::{WireError, frame};
use bytes::{Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{
    BrokerId, FetchRequest, FetchResponse, ListOffsetsRequest, ListOffsetsResponse, TopicName,
};
use tokio::time::Interval;

use super::super::TrialError;
use super::super::clock::now_ns;
use super::super::driver::Sink;
use super::batcher::FENCE;
use super::cursor::{Cursor, Step};
use super::link::{Links, Role};
use super::{Kafka, describe, ticker};

/// A fetch returns as soon as there is a byte; this only bounds the wait on an idle partition.
const FETCH_WAIT_MS: i32 = 100;
const PARTITION_FETCH_BYTES: i32 = 1 << 20;
const FETCH_BYTES: i32 = 4 << 20;
/// Not the size of the batches that were sent: a target may join them into larger ones.
const UNPACKED_MAX_BYTES: usize = 256 << 20;
/// Stands for a key that no producer wrote, so that its payload fails the check.
const FOREIGN_KEY: u32 = u32::MAX - 1;
const NOT_A_REPLICA: BrokerId = BrokerId(-1);

struct Request {
    step: Step,
    units: Vec<u32>,
}

pub async fn run(kafka: &Kafka, sink: &mut Sink) -> Result<(), TrialError> {
    let mut consumer = Consumer {
        kafka,
        cursors: sink.audits.iter().map(|audit| Cursor::new(audit.unit)).collect(),
        links: Links::new(&kafka.board, sink.seat.clone(), Role::Consumer),
        sink,
        ticker: ticker(),
        wait_ms: 0,
        first_slot: 0,
        unpacked: Vec::new(),
    };
    while !consumer.cursors.iter().all(|cursor| cursor.proven) {
        consumer.turn().await?;
    }
    let window = consumer.sink.seat.begin().await;
    consumer.wait_ms = FETCH_WAIT_MS;
    while !consumer.is_drained(window.close_ns) {
        consumer.turn().await?;
    }
    Ok(())
}

struct Consumer<'a> {
    kafka: &'a Kafka,
    sink: &'a mut Sink,
    /// In the order of the sink's audits, which is that of the units.
    cursors: Vec<Cursor>,
    links: Links<'a, Request>,
    ticker: Interval,
    wait_ms: i32,
    /// A broker fills a response in the order of the request, so the order rotates.
    first_slot: usize,
    unpacked: Vec<u8>,
}

impl Consumer<'_> {
    fn is_drained(&mut self, close_ns: u64) -> bool {
        if !self.sink.seat.stage.producers_finished() {
            return false;
        }
        let now_ns = now_ns();
        for (cursor, audit) in self.cursors.iter_mut().zip(&mut self.sink.audits) {
            audit.drained = cursor.review(&self.kafka.board, audit, now_ns, close_ns);
        }
        self.sink.audits.iter().all(|audit| audit.drained)
    }

    async fn turn(&mut self) -> Result<(), TrialError> {
        for broker in 0..self.links.all.len() {
            if self.links.all[broker].in_flight() == 0 {
                self.ask(broker)
                    .map_err(|error| TrialError::Failed(format!("cannot encode a fetch: {error}")))?;
            }
        }
        tokio::select! {
            biased;
            _ = self.ticker.tick() => {
                self.links.tick(|request, leads| request.units.iter().all(|&unit| leads(unit)));
                self.cursors.iter_mut().for_each(|cursor| cursor.paused = false);
                Ok(())
            }
            heard_ns = self.links.stirred() => self.collect(heard_ns),
        }
    }

    fn ask(&mut self, broker: usize) -> Result<(), WireError> {
        let routes = std::sync::Arc::clone(&self.links.routes);
        let waits = |cursor: &Cursor| {
            !cursor.in_flight && !cursor.paused && routes.leaders[cursor.unit as usize] == Some(broker)
        };
        let steps = self.cursors.iter().filter(|cursor| waits(cursor)).map(|cursor| cursor.step);
        let Some(step) = steps.max_by_key(|&step| step != Step::Fetch) else { return Ok(()) };
        if !self.links.is_open(broker) {
            return Ok(());
        }
        let (later, sooner) = self.cursors.split_at_mut(self.first_slot);
        let mut asked = Vec::new();
        for cursor in sooner.iter_mut().chain(later).filter(|cursor| waits(cursor) && cursor.step == step) {
            cursor.in_flight = true;
            asked.push((cursor.unit, cursor.position));
        }

        let layout = &self.kafka.layout;
        let topics = asked.chunk_by(|one, next| layout.same_topic(one.0, next.0));
        let (link, versions) = (&mut self.links.all[broker], &routes.brokers[broker]);
        let mut out = BytesMut::with_capacity(128 + 48 * asked.len());
        if step == Step::Fetch {
            let partition = |&(unit, position): &(u32, i64)| {
                FetchPartition::default()
                    .with_partition(layout.partition(unit))
                    .with_fetch_offset(position)
                    .with_partition_max_bytes(PARTITION_FETCH_BYTES)
            };
            let topics = topics.map(|asked| {
                let topic = FetchTopic::default().with_topic(layout.topic(asked[0].0).clone());
                topic.with_partitions(asked.iter().map(partition).collect())
            });
            let request = FetchRequest::default()
                .with_max_wait_ms(self.wait_ms)
                .with_min_bytes(1)
                .with_max_bytes(FETCH_BYTES)
                .with_topics(topics.collect());
            frame::put_request(&mut out, link.correlation_id(), versions.fetch_version, &request)?;
        } else {
            const EARLIEST: i64 = -2;
            const LATEST: i64 = -1;
            let partition = |&(unit, _): &(u32, i64)| {
                let partition = ListOffsetsPartition::default().with_partition_index(layout.partition(unit));
                partition.with_timestamp(if step == Step::FindStart { EARLIEST } else { LATEST })
            };
            let topics = topics.map(|asked| {
                let topic = ListOffsetsTopic::default().with_name(layout.topic(asked[0].0).clone());
                topic.with_partitions(asked.iter().map(partition).collect())
            });
            let request =
                ListOffsetsRequest::default().with_replica_id(NOT_A_REPLICA).with_topics(topics.collect());
            frame::put_request(&mut out, link.correlation_id(), versions.list_offsets_version, &request)?;
        }
        let units = asked.into_iter().map(|(unit, _)| unit).collect();
        link.send([out.freeze()], Request { step, units }, true, now_ns());
        Ok(())
    }

    fn collect(&mut self, now_ns: u64) -> Result<(), TrialError> {
        for broker in 0..self.links.all.len() {
            while let Some((request, response)) = self.links.all[broker].next_finished() {
                let frame = response.unwrap_or_default();
                match request.step {
                    Step::Fetch => self.fetched(broker, frame, now_ns)?,
                    step => self.located(broker, frame, step)?,
                }
                self.release(&request);
            }
            self.links.take_failed(broker)?.iter().for_each(|request| self.release(request));
        }
        Ok(())
    }

    /// Units are dealt out to a subscription's consumers in turn.
    fn slot(&self, unit: u32) -> usize {
        (unit / self.sink.seat.stage.workload.consumers) as usize
    }

    fn release(&mut self, request: &Request) {
        for &unit in &request.units {
            let slot = self.slot(unit);
            self.cursors[slot].in_flight = false;
        }
    }

    fn slot_asked(&self, broker: usize, topic: &TopicName, partition: i32) -> Result<usize, TrialError> {
        let unit = self.kafka.layout.unit(topic, partition);
        let slot = unit.map(|unit| self.slot(unit)).filter(|&slot| {
            self.cursors.get(slot).is_some_and(|cursor| Some(cursor.unit) == unit && cursor.in_flight)
        });
        slot.ok_or_else(|| self.links.garbled(broker, "it names a partition that was not asked for"))
    }

    /// Says whether the partition's answer can be used, and arranges the retry if not.
    fn is_success(&mut self, slot: usize, error_code: i16) -> Result<bool, TrialError> {
        let cursor = &mut self.cursors[slot];
        let Some(error) = ResponseError::try_from_code(error_code) else { return Ok(true) };
        cursor.exhausted_ns = None;
        if error == ResponseError::OffsetOutOfRange {
            cursor.step = Step::FindStart;
            return Ok(false);
        }
        let label = self.kafka.layout.label(cursor.unit);
        let trouble = format!("the target refused a read of {label}: {}", describe(error, None));
        if !error.is_retriable() {
            return Err(TrialError::Failed(trouble));
        }
        cursor.paused = true;
        // Leadership may go and come back before the router looks. A new topic's first errors mean nothing.
        if cursor.proven {
            self.kafka.board.note_fault(cursor.unit);
        }
        self.links.retry_after(trouble);
        Ok(false)
    }

    fn fetched(&mut self, broker: usize, frame: Bytes, now_ns: u64) -> Result<(), TrialError> {
        let version = self.links.routes.brokers[broker].fetch_version;
        let (_, response): (_, FetchResponse) =
            frame::get_response(frame, version).map_err(|error| self.links.garbled(broker, error))?;
        if let Some(error) = ResponseError::try_from_code(response.error_code) {
            return Err(TrialError::Failed(format!("the target refused a fetch: {}", describe(error, None))));
        }
        for topic in &response.responses {
            for data in &topic.partitions {
                let slot = self.slot_asked(broker, &topic.topic, data.partition_index)?;
                if self.is_success(slot, data.error_code)? {
                    self.read(slot, data, now_ns).map_err(|error| self.links.garbled(broker, error))?;
                }
            }
        }
        Ok(())
    }

    fn read(&mut self, slot: usize, data: &PartitionData, now_ns: u64) -> Result<(), WireError> {
        let before = self.cursors[slot].position;
        for batch in batches(data.records.as_deref().unwrap_or_default()) {
            let batch = batch?;
            if batch.header.next_offset() > self.cursors[slot].position {
                self.audit(slot, &batch, now_ns);
                self.cursors[slot].position = batch.header.next_offset();
            }
        }
        let (slots, cursor) = (self.cursors.len(), &mut self.cursors[slot]);
        let idle = cursor.position == before;
        if !idle {
            self.first_slot = (slot + 1) % slots;
        }
        cursor.proven = true;
        cursor.at_end = cursor.position >= data.high_watermark;
        let exhausted = idle && cursor.at_end && self.sink.seat.stage.producers_finished();
        cursor.exhausted_ns = cursor.exhausted_ns.or(Some(now_ns)).filter(|_| exhausted);
        Ok(())
    }

    fn audit(&mut self, slot: usize, batch: &Batch<'_>, now_ns: u64) {
        let Ok(records) =
            batch.check_crc().and_then(|()| batch.records(&mut self.unpacked, UNPACKED_MAX_BYTES))
        else {
            // No client would deliver any of it.
            return self.sink.audits[slot].corrupted(batch.header.record_count as u64);
        };
        if batch.header.is_control() {
            return;
        }
        // A response may begin with the whole of a batch that has been read in part.
        let first_delta = self.cursors[slot].position.saturating_sub(batch.header.base_offset);
        let messages = records.filter_map(|record| {
            let Ok(record) = record else { return Some((None, &[][..])) };
            let key = record.key.map(|key| key.try_into().map_or(FOREIGN_KEY, u32::from_be_bytes));
            let value = record.value.unwrap_or_default();
            (record.offset_delta >= first_delta && value != FENCE).then_some((key, value))
        });
        self.sink.receive(slot, messages, now_ns);
    }

    fn located(&mut self, broker: usize, frame: Bytes, step: Step) -> Result<(), TrialError> {
        let version = self.links.routes.brokers[broker].list_offsets_version;
        let (_, response): (_, ListOffsetsResponse) =
            frame::get_response(frame, version).map_err(|error| self.links.garbled(broker, error))?;
        for topic in &response.topics {
            for found in &topic.partitions {
                let slot = self.slot_asked(broker, &topic.name, found.partition_index)?;
                if !self.is_success(slot, found.error_code)? {
                    continue;
                }
                let (cursor, audit) = (&mut self.cursors[slot], &mut self.sink.audits[slot]);
                cursor.step = Step::Fetch;
                match step {
                    Step::FindStart if found.offset > cursor.position => {
                        if audit.recount.is_some() {
                            audit.begin_recount(found.offset.unsigned_abs());
                        } else {
                            audit.expired += found.offset.abs_diff(cursor.position);
                        }
                        cursor.position = found.offset;
                    }
                    Step::FindStart => cursor.step = Step::FindEnd,
                    _ if (0..cursor.position).contains(&found.offset) => {
                        audit.rewound = true;
                        self.kafka.board.note_fault(cursor.unit);
                        cursor.position = found.offset;
                    }
                    _ => cursor.paused = true,
                }
            }
        }
        Ok(())
    }
}
