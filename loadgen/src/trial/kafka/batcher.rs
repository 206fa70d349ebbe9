//! Gathers a producer's messages into record batches, and keeps each partition's batches in order
//! through retries. It does no I/O.

use std::collections::VecDeque;

use ackbench_wire::kafka::WireError;
use ackbench_wire::kafka::builder::{BatchBuilder, Sequencing};
use ackbench_wire::kafka::compression::Codec;
use bytes::{Bytes, BytesMut};

use super::super::clock::{nanos, unix_ms};
use super::super::driver::Parcel;
use super::super::payload::{Address, Payloads, Stamp, mix};
use super::super::schedule::Message;
use super::super::workload::{Compression, Rate, Workload};

/// The value of a record that marks a place in a log, and is no message.
pub const FENCE: &[u8] = b"ackbench fence";
/// A request takes no more batches beyond this, as with the Java client's `max.request.size`.
const REQUEST_BYTES: usize = 1 << 20;
/// Unsent batches at a fixed rate, as with the Java client's `buffer.memory`. Messages beyond it keep
/// their scheduled times, and are made when there is room.
const BUFFER_BYTES: usize = 32 << 20;
/// The same for all producers together, in equal shares so that none can starve another.
const ALL_BUFFERS_BYTES: usize = 256 << 20;
/// A record's lengths and deltas, at their usual sizes.
const RECORD_OVERHEAD_BYTES: usize = 12;
const KEY_BYTES: usize = size_of::<u32>();
const SPARE_BUFFERS_MAX: usize = 256;

/// What a full batch counts as: no less than one message.
fn full_bytes(workload: &Workload) -> usize {
    (workload.batch_bytes as usize).max(workload.size.mean_bytes() as usize + RECORD_OVERHEAD_BYTES)
}

/// One producer's buffer at a fixed rate. Less than a batch would change the load.
fn buffer_bytes(workload: &Workload) -> usize {
    (ALL_BUFFERS_BYTES / workload.producers as usize).min(BUFFER_BYTES).max(full_bytes(workload))
}

/// The whole batches that make one full request to each broker.
pub fn round_bytes(workload: &Workload, brokers: usize) -> usize {
    let full_bytes = full_bytes(workload);
    full_bytes * ((REQUEST_BYTES / full_bytes).max(1) * brokers).clamp(1, workload.units())
}

#[derive(Debug)]
pub struct Batch {
    /// It has no sequences if the batch is a fence.
    pub parcel: Parcel,
    pub bytes: Bytes,
    /// It has been written to a socket before.
    pub sent: bool,
    /// What it counts as while it waits.
    weight_bytes: usize,
}

impl Batch {
    pub fn is_fence(&self) -> bool {
        self.parcel.sequences.is_empty()
    }
}

struct Open {
    builder: BatchBuilder,
    buffer: BytesMut,
    parcel: Parcel,
    timestamp_ms: i64,
    /// Its linger is over. It goes on filling until a request takes it.
    due: bool,
}

#[derive(Default)]
struct Queue {
    open: Option<Open>,
    /// In the order of their sequences.
    sealed: VecDeque<Batch>,
    next_sequence: u64,
    in_flight: u32,
    /// Where the batches in flight went.
    broker: usize,
    /// A batch has failed. Nothing is sent until the others in flight are back, or order would be lost.
    paused: bool,
    /// It is in [`Batcher::ready`].
    listed: bool,
}

pub struct Batcher<'a> {
    payloads: &'a Payloads,
    producer: u16,
    identity: Option<(i64, i16)>,
    codec: Codec,
    batch_bytes: usize,
    full_bytes: usize,
    linger_ns: u64,
    limit_bytes: usize,
    /// By unit.
    queues: Vec<Queue>,
    /// Units with something to send.
    ready: VecDeque<u32>,
    /// When an open batch is due, its unit and its first sequence; in the order of the times.
    lingering: VecDeque<(u64, u32, u64)>,
    paused: Vec<u32>,
    /// Where messages without a key go, until that batch is sealed.
    sticky: u32,
    unsent_bytes: usize,
    /// Batches that have been begun and not finished.
    unfinished: usize,
    spare: Vec<BytesMut>,
    failure: Option<WireError>,
}

impl<'a> Batcher<'a> {
    pub fn new(
        workload: &Workload,
        payloads: &'a Payloads,
        producer: u16,
        identity: Option<(i64, i16)>,
        brokers: usize,
    ) -> Self {
        // At the maximum rate messages are made on demand, a round of requests at a time, so nothing has to wait.
        let (linger_ns, limit_bytes) = match workload.rate {
            Rate::Max => (0, round_bytes(workload, brokers)),
            Rate::PerSecond(_) => (nanos(workload.linger), buffer_bytes(workload)),
        };
        let codec = match workload.compression {
            Compression::None => Codec::None,
            Compression::Gzip => Codec::Gzip,
            Compression::Snappy => Codec::Snappy,
            Compression::Lz4 => Codec::Lz4,
            Compression::Zstd => Codec::Zstd,
        };
        let units = workload.units();
        Self {
            payloads,
            producer,
            identity,
            codec,
            batch_bytes: workload.batch_bytes as usize,
            full_bytes: full_bytes(workload),
            linger_ns,
            limit_bytes,
            queues: (0..units).map(|_| Queue::default()).collect(),
            ready: VecDeque::new(),
            lingering: VecDeque::new(),
            paused: Vec::new(),
            sticky: (usize::from(producer) * units / workload.producers as usize) as u32,
            unsent_bytes: 0,
            unfinished: 0,
            spare: Vec::new(),
            failure: None,
        }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.unsent_bytes < self.limit_bytes
    }

    pub fn is_idle(&self) -> bool {
        self.unfinished == 0
    }

    /// A codec's error, which is kept aside so that adding a message cannot fail.
    pub fn check(&mut self) -> Result<(), WireError> {
        self.failure.take().map_or(Ok(()), Err)
    }

    #[inline]
    pub fn push(&mut self, message: Message, now_ns: u64) {
        let key = message.key.map(u32::to_be_bytes);
        let record_bytes = message.size_bytes as usize + RECORD_OVERHEAD_BYTES + key.map_or(0, |_| KEY_BYTES);
        let (unit, open) = loop {
            let unit =
                message.key.map_or(self.sticky, |key| (mix(key.into()) % self.queues.len() as u64) as u32);
            match &mut self.queues[unit as usize].open {
                Some(open) if open.buffer.len() + record_bytes <= self.batch_bytes => break (unit, open),
                Some(open) if open.parcel.sequences.is_empty() => break (unit, open),
                Some(_) => self.seal(unit, true),
                None => self.begin(unit, now_ns),
            }
        };
        let before_bytes = open.buffer.len();
        let blank = self.payloads.blank(message.size_bytes);
        let key = key.as_ref().map(|key| &key[..]);
        let value = open.builder.push(&mut open.buffer, open.timestamp_ms, key, &[blank]);
        let Message { scheduled_ns, .. } = message;
        let stamp = Stamp { producer: self.producer, sequence: open.parcel.sequences.end, scheduled_ns };
        self.payloads.write(value, stamp, Address { unit, key: message.key });
        open.parcel.sequences.end += 1;
        open.parcel.times.push(scheduled_ns);
        open.parcel.payload_bytes += u64::from(message.size_bytes);
        self.unsent_bytes += open.buffer.len() - before_bytes;
        if open.buffer.len() + record_bytes > self.batch_bytes {
            self.seal(unit, true);
        }
    }

    fn begin(&mut self, unit: u32, now_ns: u64) {
        let (mut buffer, timestamp_ms) = (self.spare.pop().unwrap_or_default(), unix_ms());
        let builder = BatchBuilder::begin(&mut buffer, timestamp_ms);
        self.unsent_bytes += buffer.len();
        self.unfinished += 1;
        let queue = &mut self.queues[unit as usize];
        let first = queue.next_sequence;
        let parcel = Parcel { unit, sequences: first..first, ..Parcel::default() };
        queue.open = Some(Open { builder, buffer, parcel, timestamp_ms, due: false });
        self.lingering.push_back((now_ns + self.linger_ns, unit, first));
    }

    fn seal(&mut self, unit: u32, full: bool) {
        let queue = &mut self.queues[unit as usize];
        let Some(Open { builder, mut buffer, parcel, .. }) = queue.open.take() else { return };
        let weight_bytes = buffer.len().max(if full { self.full_bytes } else { 0 });
        self.unsent_bytes += weight_bytes - buffer.len();
        let identity = self.identity.filter(|_| !parcel.sequences.is_empty());
        let sequencing = identity.map_or(Sequencing::NONE, |(producer_id, producer_epoch)| Sequencing {
            producer_id,
            producer_epoch,
            base_sequence: parcel.sequences.start as i32 & i32::MAX,
        });
        if let Err(error) = builder.finish(&mut buffer, self.codec, sequencing) {
            self.failure = Some(error);
        }
        queue.next_sequence = parcel.sequences.end;
        queue.sealed.push_back(Batch { parcel, bytes: buffer.freeze(), sent: false, weight_bytes });
        self.list(unit);
        if unit == self.sticky {
            self.sticky = (unit + 1) % self.queues.len() as u32;
        }
    }

    fn list(&mut self, unit: u32) {
        if !std::mem::replace(&mut self.queues[unit as usize].listed, true) {
            self.ready.push_back(unit);
        }
    }

    /// Queues a fence for every partition. The batcher must be idle.
    pub fn fence(&mut self) {
        let sticky = self.sticky;
        for unit in 0..self.queues.len() as u32 {
            self.begin(unit, 0);
            if let Some(open) = &mut self.queues[unit as usize].open {
                let before_bytes = open.buffer.len();
                open.builder.push(&mut open.buffer, open.timestamp_ms, None, &[FENCE]);
                self.unsent_bytes += open.buffer.len() - before_bytes;
            }
            self.seal(unit, false);
        }
        self.lingering.clear();
        self.sticky = sticky;
    }

    /// Ends the lingers that are over, or all of them if no more will fit. Returns when the next one is.
    pub fn ripen(&mut self, now_ns: u64) -> Option<u64> {
        while let Some(&(due_ns, unit, first)) = self.lingering.front() {
            let waits = due_ns > now_ns && self.has_room();
            let open = self.queues[unit as usize].open.as_mut();
            if let Some(open) = open.filter(|open| open.parcel.sequences.start == first) {
                if waits {
                    return Some(due_ns);
                }
                open.due = true;
                self.list(unit);
            }
            self.lingering.pop_front();
        }
        None
    }

    pub fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// The batches of one request to `broker`: at most one for each partition, in the order of the units.
    pub fn take(&mut self, broker: usize, leaders: &[Option<usize>]) -> Vec<Batch> {
        let (mut batches, mut request_bytes) = (Vec::new(), 0);
        for _ in 0..self.ready.len() {
            let Some(&unit) = self.ready.front().filter(|_| request_bytes < REQUEST_BYTES) else { break };
            let queue = &self.queues[unit as usize];
            let may_go = !queue.paused && (queue.in_flight == 0 || queue.broker == broker);
            if may_go && leaders[unit as usize] == Some(broker) {
                if queue.sealed.is_empty() {
                    self.seal(unit, false);
                }
                let queue = &mut self.queues[unit as usize];
                if let Some(batch) = queue.sealed.pop_front() {
                    (queue.in_flight, queue.broker) = (queue.in_flight + 1, broker);
                    self.unsent_bytes -= batch.weight_bytes;
                    request_bytes += batch.weight_bytes;
                    batches.push(batch);
                }
            }
            self.ready.pop_front();
            let queue = &mut self.queues[unit as usize];
            queue.listed = !queue.sealed.is_empty() || queue.open.as_ref().is_some_and(|open| open.due);
            if queue.listed {
                self.ready.push_back(unit);
            }
        }
        batches.sort_unstable_by_key(|batch| batch.parcel.unit);
        batches
    }

    /// Takes back a batch that needs nothing more.
    pub fn finish(&mut self, batch: Batch) {
        self.queues[batch.parcel.unit as usize].in_flight -= 1;
        self.unfinished -= 1;
        // Fresh memory costs a page fault for every 4 KiB.
        if let (Ok(mut buffer), true) = (batch.bytes.try_into_mut(), self.spare.len() < SPARE_BUFFERS_MAX) {
            buffer.clear();
            self.spare.push(buffer);
        }
    }

    /// Takes back a batch that must be sent again, after [`Self::resume`].
    pub fn retry(&mut self, batch: Batch) {
        let unit = batch.parcel.unit;
        let queue = &mut self.queues[unit as usize];
        queue.in_flight -= 1;
        self.unsent_bytes += batch.weight_bytes;
        let first = batch.parcel.sequences.start;
        let place = queue.sealed.partition_point(|other| other.parcel.sequences.start < first);
        queue.sealed.insert(place, batch);
        if !std::mem::replace(&mut queue.paused, true) {
            self.paused.push(unit);
        }
        self.list(unit);
    }

    pub fn is_paused(&self, unit: u32) -> bool {
        self.queues[unit as usize].paused
    }

    /// Lets the partitions go on that have nothing in flight any more.
    pub fn resume(&mut self) {
        self.paused.retain(|&unit| {
            let queue = &mut self.queues[unit as usize];
            queue.paused = queue.in_flight > 0;
            queue.paused
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The payload that one of `producers` takes in while nothing can be sent.
    fn held_bytes(producers: u32) -> usize {
        let workload = Workload { producers, ..Workload::default() };
        let payloads = Payloads::new(1, &workload);
        let mut batcher = Batcher::new(&workload, &payloads, 0, None, 1);
        let mut held_bytes = 0;
        while batcher.has_room() {
            batcher.push(Message { scheduled_ns: 0, size_bytes: 100, key: None }, 0);
            held_bytes += 100;
        }
        held_bytes
    }

    #[test]
    fn stalled_producers_share_one_budget() {
        assert!((BUFFER_BYTES / 2..=BUFFER_BYTES).contains(&held_bytes(1)));
        assert!((ALL_BUFFERS_BYTES / 2..=ALL_BUFFERS_BYTES).contains(&(1024 * held_bytes(1024))));
    }
}
