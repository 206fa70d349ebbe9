//! One partition's producer and consumer, and all that they know the log must hold.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use ackbench_wire::kafka::builder::Sequencing;
use kafka_protocol::messages::{FetchRequest, ProduceRequest};
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::sim::requests::{self, Fetched, LATEST};
use crate::sim::{Batch, Call, Client, Draft, Failure, KIB, MIB, Message, Sim, logged};

/// As in Kafka's clients.
const MAX_IN_FLIGHT: usize = 5;

#[derive(Debug, Clone, Copy)]
pub struct Promises {
    pub synced: bool,
    /// It has no retention limit.
    pub keeps_all: bool,
}

pub struct Stream {
    topic: &'static str,
    partition: i32,
    promises: Promises,
    idempotent: bool,
    /// Of an idempotent producer's next batch, once it has an id.
    sequencing: Option<Sequencing>,
    producer: Client,
    unacked: VecDeque<(Batch, Call<ProduceRequest>)>,
    /// Connections that were dropped, and whose requests may still be under way.
    dropped: Vec<Client>,
    consumer: Client,
    fetch: Option<Call<FetchRequest>>,
    position: i64,
    sent_ids: BTreeSet<u64>,
    /// The id at each offset that has been acked or served.
    known: BTreeMap<i64, u64>,
    /// The highest that has been reported.
    log_start: i64,
    /// Where the log ended at the last start, which syncs it.
    recovered_end: i64,
}

impl Stream {
    pub fn new(sim: &mut Sim, topic: &'static str, partition: i32, promises: Promises) -> Self {
        Self {
            topic,
            partition,
            promises,
            idempotent: sim.rng.random_bool(0.7),
            sequencing: None,
            producer: sim.connect(),
            unacked: VecDeque::new(),
            dropped: Vec::new(),
            consumer: sim.connect(),
            fetch: None,
            position: 0,
            sent_ids: BTreeSet::new(),
            known: BTreeMap::new(),
            log_start: 0,
            recovered_end: 0,
        }
    }

    /// Takes the replies that have come and sends more. Returns how many messages were acked.
    pub fn act(&mut self, sim: &mut Sim, faulty: bool) -> usize {
        self.consume(sim);
        let mut acked = 0;
        while self.unacked.front().is_some_and(|(_, call)| sim.is_over(call)) {
            let (batch, call) = self.unacked.pop_front().unwrap();
            match sim.wait_for_ack(call) {
                Ok(base_offset) => {
                    acked += batch.ids.clone().count();
                    self.learn(&batch.at(base_offset));
                }
                Err(failure) => {
                    assert!(sim.disk.is_dead() || faulty && failure == Failure::STORAGE, "{failure:?}");
                    self.reconnect(sim, Some(batch));
                    return acked;
                }
            }
        }
        if sim.rng.random_bool(0.02) {
            self.reconnect(sim, None);
        }
        while self.unacked.len() < MAX_IN_FLIGHT && sim.rng.random_bool(0.4) && !sim.disk.is_dead() {
            self.produce(sim);
        }
        acked
    }

    fn produce(&mut self, sim: &mut Sim) {
        if self.idempotent && self.sequencing.is_none() {
            self.sequencing = sim.new_producer().ok();
            return;
        }
        let most_bytes = if sim.rng.random_bool(0.02) { 60 * KIB } else { 700 };
        let draft = Draft::of(sim.rng.random_range(1..5), sim.rng.random_range(0..most_bytes));
        let batch = sim.batch(Draft { sequencing: self.sequencing.unwrap_or(Sequencing::NONE), ..draft });
        self.sequencing.iter_mut().for_each(|next| next.base_sequence += draft.records as i32);
        self.sent_ids.extend(batch.ids.clone());
        self.send(sim, batch);
    }

    fn send(&mut self, sim: &mut Sim, batch: Batch) {
        let call = sim.send_batch(self.producer, self.topic, self.partition, &batch);
        self.unacked.push_back((batch, call));
    }

    /// Gives up on the replies. An idempotent producer sends every unacked batch again.
    fn reconnect(&mut self, sim: &mut Sim, refused: Option<Batch>) {
        sim.hang_up(self.producer);
        self.dropped.push(std::mem::replace(&mut self.producer, sim.connect()));
        let unacked = std::mem::take(&mut self.unacked).into_iter().map(|(batch, _)| batch);
        if self.idempotent {
            refused.into_iter().chain(unacked).for_each(|batch| self.send(sim, batch));
        }
    }

    fn consume(&mut self, sim: &mut Sim) {
        if let Some(call) = self.fetch.take_if(|call| sim.is_over(call)) {
            match sim.wait(call).and_then(|response| requests::fetched(response).remove(0)) {
                Ok(fetched) => self.take_in(fetched),
                Err(Failure::OUT_OF_RANGE) if !self.promises.keeps_all => {
                    self.position = self.known.last_key_value().map_or(self.recovered_end, |last| *last.0);
                }
                // What a failed sync may have dropped is not served until recovery has rewritten it.
                Err(Failure::STORAGE) if logged(&["ERROR", "cannot sync", ".log"]) => {}
                Err(failure) => assert!(sim.disk.is_dead(), "{failure:?}"),
            }
        }
        if self.fetch.is_none() {
            if sim.rng.random_bool(0.05) && self.position > self.log_start {
                self.position = sim.rng.random_range(self.log_start..self.position);
            }
            let max_bytes = *[1, 2 * KIB, 100 * KIB, MIB].choose(&mut sim.rng).unwrap();
            let request = requests::fetch(self.topic, &[(self.partition, self.position)], max_bytes);
            self.fetch = Some(sim.send(self.consumer, &request.with_min_bytes(1).with_max_wait_ms(20)));
        }
    }

    fn take_in(&mut self, Fetched { messages, log_start_offset, high_watermark, .. }: Fetched) {
        self.log_start = self.log_start.max(log_start_offset);
        let Some((first, last)) = messages.first().zip(messages.last()) else {
            return assert!(high_watermark <= self.position, "a fetch does not advance");
        };
        assert!((first.offset..=last.offset).contains(&self.position), "a fetch skips");
        assert_eq!(last.offset - first.offset + 1, messages.len() as i64, "a fetch has a gap");
        self.position = last.offset + 1;
        self.learn(&messages);
    }

    fn learn(&mut self, messages: &[Message]) {
        for &Message { offset, id } in messages {
            assert!(self.sent_ids.contains(&id), "offset {offset} holds a message of another topic");
            assert_eq!(*self.known.entry(offset).or_insert(id), id, "offset {offset} has changed");
        }
    }

    /// Compares the recovered log with all that was acked or served before.
    pub fn audit(&mut self, sim: &mut Sim, power_was_cut: bool) {
        let log = sim.read(self.topic, self.partition).unwrap();
        let end = sim.list_offset(self.topic, self.partition, LATEST).unwrap();
        let start = log.first().map_or(end, |first| first.offset);
        let name = format!("{}-{} {:?}", self.topic, self.partition, self.promises);
        assert!(start >= self.log_start, "{name}: what retention removed has come back");
        assert!(start == 0 || !self.promises.keeps_all, "{name}: the log has lost its start");
        assert!(end >= self.recovered_end, "{name}: the log has lost what an earlier start found");
        let lost = self.known.split_off(&end);
        if self.promises.synced || !power_was_cut {
            assert!(lost.is_empty(), "{name}: acked or served, and then lost: {lost:?}");
        } else {
            // The producer's sequence may now be ahead of the log, so it starts afresh.
            (self.sequencing, self.unacked) = (None, VecDeque::new());
        }
        self.learn(&log);
        let ids: BTreeSet<_> = self.known.values().collect();
        assert_eq!(ids.len(), self.known.len(), "{name}: a message is stored twice");
        assert!(!self.idempotent || self.known.values().is_sorted(), "{name}: messages are out of order");

        (self.log_start, self.recovered_end, self.position) = (start, end, self.position.clamp(start, end));
        (self.consumer, self.fetch) = (sim.connect(), None);
        self.reconnect(sim, None);
    }

    /// After the topic's deletion, every request under way must still come to an end.
    pub fn finish(mut self, sim: &mut Sim) {
        self.unacked.into_iter().for_each(|(_, call)| drop(sim.wait(call)));
        self.fetch.into_iter().for_each(|call| drop(sim.wait(call)));
        self.dropped.extend([self.producer, self.consumer]);
        for client in self.dropped {
            sim.hang_up(client);
            sim.wait_for_close(client);
        }
    }
}
