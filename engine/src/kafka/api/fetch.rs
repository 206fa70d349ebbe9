//! Fetch: one read for each core that owns some of the partitions, and a response that refers to
//! their batches where they lie.

use std::time::Duration;

use ackbench_wire::kafka::fetch::{PartitionHead, ResponseWriter};
use ackbench_wire::kafka::frame::RequestHead;
use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{FetchRequest, TopicName};

use super::{Context, Handled, Pending, Refusal, Request, errors, find_partition};
use crate::io::Chunk;
use crate::log::Records;
use crate::mail::{Mail, Read, ReadPart, Reply};
use crate::model::{CoreId, Ticket, Time};

const MAX_RESPONSE_BYTES: usize = 64 << 20;

struct Fetch {
    head: RequestHead,
    /// Each with its number of partitions.
    topics: Vec<(TopicName, usize)>,
    /// In the order of the request.
    partitions: Vec<(i32, Result<Records, ResponseError>)>,
    shares: Vec<Share>,
    min_bytes: usize,
    max_bytes: usize,
    /// `None` once the wait is over.
    deadline: Option<Time>,
}

/// One core's part of the fetch.
struct Share {
    core: CoreId,
    ticket: Ticket,
    /// Where in `Fetch::partitions` its results go.
    places: Vec<usize>,
    /// From its latest reply: whether that was its last.
    satisfied: Option<bool>,
}

pub fn handle(request: &Request, frame: Bytes, context: &mut Context) -> Result<Handled, Refusal> {
    let asked: FetchRequest = request.decode(frame)?;
    if asked.session_epoch > 0 {
        let response = ResponseWriter::new(request.head, ResponseError::FetchSessionIdNotFound.code(), 0, 0);
        return Ok(Handled::Ready(vec![Chunk::Memory(response.finish())]));
    }
    let size = |bytes: i32| bytes.max(0) as usize;
    let mut fetch = Fetch {
        head: request.head,
        topics: Vec::with_capacity(asked.topics.len()),
        partitions: Vec::with_capacity(asked.topics.iter().map(|topic| topic.partitions.len()).sum()),
        shares: Vec::new(),
        min_bytes: if asked.max_wait_ms > 0 { size(asked.min_bytes) } else { 0 },
        max_bytes: size(asked.max_bytes).min(MAX_RESPONSE_BYTES),
        deadline: Some(context.now.time + Duration::from_millis(size(asked.max_wait_ms) as u64)),
    };

    let metadata = &context.metadata;
    let mut reads: Vec<(Vec<ReadPart>, Vec<usize>)> =
        metadata.all_cores().map(|_| Default::default()).collect();
    for asked in asked.topics {
        let topic = metadata.topic(asked.topic.as_bytes()).map(|topic| &**topic);
        for asked in &asked.partitions {
            let found = find_partition(metadata, topic, asked.partition, asked.current_leader_epoch);
            if let Ok(partition) = found {
                let (parts, places) = &mut reads[metadata.owner(partition).index()];
                parts.push(ReadPart {
                    partition,
                    offset: asked.fetch_offset,
                    max_bytes: size(asked.partition_max_bytes),
                });
                places.push(fetch.partitions.len());
            } else {
                fetch.min_bytes = 0;
            }
            fetch.partitions.push((asked.partition, found.map(|_| Records::default())));
        }
        fetch.topics.push((asked.topic, asked.partitions.len()));
    }

    for (core, (parts, places)) in metadata.all_cores().zip(reads).filter(|(_, read)| !read.0.is_empty()) {
        let ticket = request.ticket(fetch.shares.len());
        let read = Read { parts, min_bytes: fetch.min_bytes, max_bytes: fetch.max_bytes };
        context.post.send(core, Mail::Read(ticket, read));
        fetch.shares.push(Share { core, ticket, places, satisfied: None });
    }
    Ok(if fetch.shares.is_empty() {
        Handled::Ready(fetch.response())
    } else {
        Handled::Waiting(Box::new(fetch))
    })
}

impl Pending for Fetch {
    fn reply(&mut self, part: u32, reply: Reply, context: &mut Context) -> Option<Vec<Chunk>> {
        let Reply::Read { results, satisfied } = reply else { return None };
        let share = &mut self.shares[part as usize];
        share.satisfied = Some(satisfied);
        for (&place, result) in share.places.iter().zip(results) {
            self.partitions[place].1 = result.map_err(errors::of_log);
        }
        let results = self.partitions.iter().filter_map(|(_, result)| result.as_ref().ok());
        if satisfied || results.map(|records| records.size_bytes).sum::<usize>() >= self.min_bytes {
            self.deadline = None;
        }
        self.finish(context)
    }

    fn deadline(&self) -> Option<Time> {
        self.deadline
    }

    fn expire(&mut self, context: &mut Context) -> Option<Vec<Chunk>> {
        self.deadline = None;
        self.finish(context)
    }
}

impl Fetch {
    /// Even after its deadline, a fetch waits for each core's first reply, as it would for a disk.
    fn finish(&mut self, context: &mut Context) -> Option<Vec<Chunk>> {
        if self.deadline.is_some() || self.shares.iter().any(|share| share.satisfied.is_none()) {
            return None;
        }
        for share in self.shares.iter().filter(|share| share.satisfied == Some(false)) {
            context.post.send(share.core, Mail::Forget(share.ticket));
        }
        Some(self.response())
    }

    fn response(&mut self) -> Vec<Chunk> {
        let mut writer = ResponseWriter::new(self.head, 0, self.topics.len(), self.partitions.len());
        let (mut partitions, mut gaps, mut total_bytes) = (self.partitions.drain(..), Vec::new(), 0);
        for (name, count) in &self.topics {
            writer.topic(name, *count);
            for (partition, result) in partitions.by_ref().take(*count) {
                let error_code = result.as_ref().err().map_or(0, ResponseError::code);
                let records = result.unwrap_or(Records {
                    start_offset: -1,
                    committed_offset: -1,
                    ..Records::default()
                });
                // Each core was allowed the whole limit. Only the first records may exceed it.
                let fits = total_bytes == 0 || total_bytes + records.size_bytes <= self.max_bytes;
                let records_bytes = if fits { records.size_bytes } else { 0 };
                total_bytes += records_bytes;
                let (high_watermark, log_start_offset) = (records.committed_offset, records.start_offset);
                let at = writer.partition(PartitionHead {
                    partition,
                    error_code,
                    high_watermark,
                    log_start_offset,
                    records_bytes,
                });
                if records_bytes > 0 {
                    gaps.push((at, records.chunks));
                }
            }
        }
        let (mut rest, mut cut_bytes) = (writer.finish(), 0);
        let mut chunks = Vec::with_capacity(1 + gaps.iter().map(|gap| 1 + gap.1.len()).sum::<usize>());
        for (at, records) in gaps {
            chunks.push(Chunk::Memory(rest.split_to(at - std::mem::replace(&mut cut_bytes, at))));
            chunks.extend(records);
        }
        chunks.extend((!rest.is_empty()).then_some(Chunk::Memory(rest)));
        chunks
    }
}
