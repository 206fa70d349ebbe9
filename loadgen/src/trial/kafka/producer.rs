//! One producer: takes messages as they fall due, sends batches to their leaders, and retries.
//!
//! It begins and ends by writing a fence, with acks=all, to every partition. The first proves that each
//! is ready. The second follows all else on the same connection, so once it is acked, whatever the log
//! does not hold before it will never come: this is what lets the audit judge a mode with no ack.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use ackbench_wire::kafka::frame;
use bytes::{Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ProduceResponse;
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use tokio::time::Interval;

use super::super::TrialError;
use super::super::clock::{Timer, now_ns};
use super::super::driver::Source;
use super::super::stage::Stage;
use super::super::workload::Acks;
use super::batcher::{Batch, Batcher};
use super::link::{Links, Role, out_of_descriptors};
use super::request::{self, Head};
use super::{Kafka, describe, ticker};

/// The most payload made in one turn, so that replies are read, and timed, while a backlog is worked off.
const TURN_BYTES: usize = 1 << 20;
const SHARED_WRITE_BYTES: usize = 64 << 10;
const ACKS_ALL: i16 = -1;
const SCRATCH_BYTES: usize = 16 << 10;

pub async fn run(kafka: &Kafka, source: &mut Source) -> Result<(), TrialError> {
    let stage = Arc::clone(&source.seat.stage);
    let identity = kafka.identities.get(usize::from(source.producer)).copied();
    let mut producer = Producer {
        kafka,
        stage: &stage,
        links: Links::new(&kafka.board, source.seat.clone(), Role::Producer),
        batcher: Batcher::new(
            &stage.workload,
            &stage.payloads,
            source.producer,
            identity,
            kafka.board.brokers,
        ),
        source,
        timer: Timer::new().map_err(|error| out_of_descriptors(&error))?,
        ticker: ticker(),
        scratch: BytesMut::with_capacity(SCRATCH_BYTES),
    };
    producer.batcher.fence();
    producer.send_all().await?;
    producer.source.begin().await;
    producer.send_all().await?;
    producer.batcher.fence();
    producer.send_all().await
}

struct Producer<'a> {
    kafka: &'a Kafka,
    stage: &'a Stage,
    source: &'a mut Source,
    links: Links<'a, Vec<Batch>>,
    batcher: Batcher<'a>,
    timer: Timer,
    ticker: Interval,
    scratch: BytesMut,
}

impl Producer<'_> {
    /// Returns when the source has no more, and every batch is finished.
    async fn send_all(&mut self) -> Result<(), TrialError> {
        loop {
            let time_ns = now_ns();
            let linger_end_ns = self.work(time_ns);
            self.batcher.check().map_err(|error| TrialError::Failed(format!("cannot compress: {error}")))?;
            if self.source.due_ns().is_none() && self.batcher.is_idle() {
                return Ok(());
            }

            let due_ns = self.source.due_ns().filter(|_| self.can_take());
            let held = due_ns.is_some() && self.source.is_held(time_ns);
            let wake_ns = due_ns.filter(|_| !held).into_iter().chain(linger_end_ns).min();
            let backlog = self.stage.backlog.as_ref();
            tokio::select! {
                biased;
                _ = self.ticker.tick() => {
                    self.links.tick(|batches, leads| batches.iter().all(|batch| leads(batch.parcel.unit)));
                    self.batcher.resume();
                }
                heard_ns = self.links.stirred() => self.collect(heard_ns)?,
                slept = self.timer.sleep_until(wake_ns.unwrap_or(0)), if wake_ns.is_some() => {
                    slept.map_err(|error| TrialError::Failed(format!("the generator's timer failed: {error}")))?;
                }
                () = async { if let Some(backlog) = backlog { backlog.shrunk().await } }, if held => {}
            }
        }
    }

    /// Makes and sends what is due, and returns when the next linger ends.
    fn work(&mut self, now_ns: u64) -> Option<u64> {
        let mut turn_bytes = 0;
        loop {
            let made_bytes = self.fill(now_ns);
            let linger_end_ns = self.batcher.ripen(now_ns);
            self.dispatch(now_ns);
            turn_bytes += made_bytes;
            // On demand one request's worth is made at a time, and small requests should share a write.
            if self.stage.backlog.is_none() || made_bytes == 0 || turn_bytes >= SHARED_WRITE_BYTES {
                return linger_end_ns;
            }
        }
    }

    fn has_slot(&self, broker: usize) -> bool {
        self.links.all[broker].in_flight() < self.stage.workload.in_flight as usize
    }

    /// At the maximum rate a message is made only when it can leave, or its latency would be our queue.
    fn can_take(&self) -> bool {
        let on_demand = self.stage.backlog.is_some();
        self.batcher.has_room()
            && (!on_demand || (0..self.links.all.len()).any(|broker| self.has_slot(broker)))
    }

    /// Returns the payload bytes that it made.
    fn fill(&mut self, now_ns: u64) -> usize {
        let mut turn_bytes = 0;
        if self.can_take() {
            self.source.pour(now_ns, |message| {
                self.batcher.push(message, now_ns);
                turn_bytes += message.size_bytes as usize;
                self.batcher.has_room() && turn_bytes < TURN_BYTES
            });
        }
        if !self.can_take() {
            self.source.block(now_ns);
        }
        turn_bytes
    }

    fn dispatch(&mut self, now_ns: u64) {
        for broker in 0..self.links.all.len() {
            while self.batcher.has_ready() && self.has_slot(broker) && self.links.is_open(broker) {
                let batches = self.batcher.take(broker, &self.links.routes.leaders);
                let Some(first) = batches.first() else { break };
                let acks = match self.stage.guarantee.acks {
                    _ if first.is_fence() => ACKS_ALL,
                    Acks::None => 0,
                    Acks::Leader => 1,
                    Acks::All => ACKS_ALL,
                };
                let link = &mut self.links.all[broker];
                let version = self.links.routes.brokers[broker].produce_version;
                let head = Head { version, correlation_id: link.correlation_id(), acks };
                let parts = request::produce(head, &batches, &self.kafka.layout, &mut self.scratch);
                link.send(parts, batches, acks != 0, now_ns);
            }
        }
    }

    /// Takes in all that has happened on the links.
    fn collect(&mut self, now_ns: u64) -> Result<(), TrialError> {
        for broker in 0..self.links.all.len() {
            while let Some(batches) = self.links.all[broker].next_written() {
                for batch in batches {
                    let sequences = &batch.parcel.sequences;
                    if std::mem::replace(&mut batch.sent, true) {
                        self.stage.retried.fetch_add(sequences.end - sequences.start, SeqCst);
                    } else {
                        self.source.sent(&batch.parcel, now_ns);
                    }
                }
            }
            while let Some((batches, response)) = self.links.all[broker].next_finished() {
                match response {
                    Some(frame) => self.answered(broker, batches, frame, now_ns)?,
                    None => batches.into_iter().for_each(|batch| self.batcher.finish(batch)),
                }
            }
            self.links.take_failed(broker)?.into_iter().flatten().for_each(|batch| self.batcher.retry(batch));
        }
        Ok(())
    }

    fn answered(
        &mut self,
        broker: usize,
        batches: Vec<Batch>,
        frame: Bytes,
        now_ns: u64,
    ) -> Result<(), TrialError> {
        let version = self.links.routes.brokers[broker].produce_version;
        let (_, response): (_, ProduceResponse) =
            frame::get_response(frame, version).map_err(|error| self.links.garbled(broker, error))?;
        let layout = &self.kafka.layout;
        let results = response.responses.iter().flat_map(|topic| {
            topic.partition_responses.iter().map(|result| (layout.unit(&topic.name, result.index), result))
        });
        let mut results: Vec<_> = results.collect();
        results.sort_unstable_by_key(|&(unit, _)| unit);
        if !results.iter().map(|&(unit, _)| unit).eq(batches.iter().map(|batch| Some(batch.parcel.unit))) {
            return Err(self.links.garbled(broker, "it names other partitions than the request did"));
        }
        batches
            .into_iter()
            .zip(results)
            .try_for_each(|(batch, (_, result))| self.settle(batch, result, now_ns))
    }

    fn settle(
        &mut self,
        batch: Batch,
        result: &PartitionProduceResponse,
        now_ns: u64,
    ) -> Result<(), TrialError> {
        let unit = batch.parcel.unit;
        let error = match ResponseError::try_from_code(result.error_code) {
            // The second is how older brokers say that they have the batch already.
            None | Some(ResponseError::DuplicateSequenceNumber) => {
                if batch.is_fence() {
                    self.kafka.board.ends[unit as usize]
                        .fetch_max(result.base_offset.saturating_add(1), SeqCst);
                }
                self.source.acked(&batch.parcel, now_ns);
                self.batcher.finish(batch);
                return Ok(());
            }
            Some(error) => error,
        };
        let (label, cause) =
            (self.kafka.layout.label(unit), describe(error, result.error_message.as_deref()));
        let trouble = format!("the target refused a batch for {label}: {cause}");
        // The batches behind one that failed are out of sequence through no fault of their own.
        let follows_failure = self.batcher.is_paused(unit)
            && matches!(error, ResponseError::OutOfOrderSequenceNumber | ResponseError::UnknownProducerId);
        if error.is_retriable() {
            self.links.retry_after(trouble);
        } else if !follows_failure {
            return Err(TrialError::Failed(trouble));
        }
        self.batcher.retry(batch);
        Ok(())
    }
}
