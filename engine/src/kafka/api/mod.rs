//! Which APIs are served, and what their handlers have in common.

mod api_versions;
mod create_topics;
mod delete_topics;
mod errors;
mod fetch;
mod find_coordinator;
mod init_producer_id;
mod list_offsets;
mod metadata;
mod offset_for_leader_epoch;
mod produce;
mod waits;

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use ackbench_wire::kafka::WireError;
use ackbench_wire::kafka::frame::{self, RequestHead};
use bytes::{Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, BrokerId, TopicName};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
pub use produce::{is_produce, outcome, produce};
use uuid::Uuid;

use super::Context;
use crate::cluster::Metadata;
use crate::io::Chunk;
use crate::log::topics::Topic;
use crate::mail::Reply;
use crate::model::{PartitionId, Ticket, Time, TopicId};

const BROKER_ID: BrokerId = BrokerId(0);
/// Of every request but Produce. Decoding can take 70 times a frame's size in memory.
const MAX_CONTROL_FRAME_BYTES: usize = 1 << 20;

type Handler = fn(&Request, Bytes, &mut Context) -> Result<Handled, Refusal>;

/// Exactly what ApiVersions advertises.
const APIS: [(ApiKey, RangeInclusive<i16>, Handler); 10] = [
    (ApiKey::Produce, 0..=*produce::VERSIONS.end(), produce::too_old),
    (ApiKey::Fetch, 4..=12, fetch::handle),
    (ApiKey::ListOffsets, 1..=7, list_offsets::handle),
    (ApiKey::Metadata, 0..=12, metadata::handle),
    (ApiKey::FindCoordinator, 0..=4, find_coordinator::handle),
    (ApiKey::ApiVersions, 0..=4, api_versions::handle),
    (ApiKey::CreateTopics, 2..=7, create_topics::handle),
    (ApiKey::DeleteTopics, 1..=6, delete_topics::handle),
    (ApiKey::InitProducerId, 0..=4, init_producer_id::handle),
    (ApiKey::OffsetForLeaderEpoch, 2..=4, offset_for_leader_epoch::handle),
];

/// A request that has no answer in the protocol, so its connection is closed.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("malformed request: {0}")]
    Malformed(#[from] WireError),
    #[error("it asked for {} version {}, which is not served", api_name(.0.api_key), .0.version)]
    Unsupported(RequestHead),
    #[error("its {} request of {size_bytes} bytes is over the limit of {MAX_CONTROL_FRAME_BYTES}", api_name(*.api_key))]
    TooLarge { api_key: i16, size_bytes: usize },
}

fn api_name(api_key: i16) -> String {
    ApiKey::try_from(api_key).map_or_else(|_| format!("API {api_key}"), |api| format!("{api:?}"))
}

#[derive(Debug, Clone, Copy)]
pub struct Request {
    pub head: RequestHead,
    pub ticket: Ticket,
    /// The address at which the client reached us, and so the one to advertise to it.
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

impl Request {
    fn decode<R: Decodable + HeaderVersion>(&self, frame: Bytes) -> Result<R, WireError> {
        frame::get_request(frame, self.head.version)
    }

    fn encode<R: Encodable + HeaderVersion>(&self, response: &R) -> Vec<Chunk> {
        let mut out = BytesMut::new();
        if let Err(error) =
            frame::put_response(&mut out, self.head.correlation_id, self.head.version, response)
        {
            // An empty frame makes the client fail now, instead of waiting for its timeout.
            tracing::error!("cannot encode the response to {:?}: {error}", self.head);
            out.resize(frame::SIZE_BYTES, 0);
        }
        vec![Chunk::Memory(out.freeze())]
    }

    fn respond<R: Encodable + HeaderVersion>(&self, response: &R) -> Result<Handled, Refusal> {
        Ok(Handled::Ready(self.encode(response)))
    }

    fn ticket(&self, part: usize) -> Ticket {
        Ticket { part: part as u32, ..self.ticket }
    }

    fn advertised(&self) -> (StrBytes, i32) {
        (self.local.ip().to_canonical().to_string().into(), self.local.port().into())
    }
}

pub enum Handled {
    Ready(Vec<Chunk>),
    Waiting(Box<dyn Pending>),
}

/// A request that waits for other cores. Each step returns the response once it is complete.
pub trait Pending: Send {
    fn reply(&mut self, part: u32, reply: Reply, context: &mut Context) -> Option<Vec<Chunk>>;

    fn deadline(&self) -> Option<Time> {
        None
    }

    /// Its deadline has come, or its connection is ending.
    fn expire(&mut self, _: &mut Context) -> Option<Vec<Chunk>> {
        None
    }

    /// If so, later requests of the connection wait for it.
    fn changes_topics(&self) -> bool {
        false
    }
}

impl Handled {
    pub fn deadline(&self) -> Option<Time> {
        match self {
            Self::Ready(_) => None,
            Self::Waiting(pending) => pending.deadline(),
        }
    }

    pub fn advance(&mut self, step: impl FnOnce(&mut dyn Pending) -> Option<Vec<Chunk>>) {
        if let Self::Waiting(pending) = self
            && let Some(response) = step(&mut **pending)
        {
            *self = Self::Ready(response);
        }
    }
}

/// Starts any request but Produce.
pub fn handle(request: &Request, frame: Bytes, context: &mut Context) -> Result<Handled, Refusal> {
    let RequestHead { api_key, version, .. } = request.head;
    match APIS.iter().find(|(key, versions, _)| *key as i16 == api_key && versions.contains(&version)) {
        Some(_) if frame.len() > MAX_CONTROL_FRAME_BYTES => {
            Err(Refusal::TooLarge { api_key, size_bytes: frame.len() })
        }
        Some((.., handler)) => handler(request, frame, context),
        None if api_key == ApiKey::ApiVersions as i16 => api_versions::too_new(request),
        None => Err(Refusal::Unsupported(request.head)),
    }
}

/// A partition of `topic`, for a client that knows it under `leader_epoch` (or -1).
fn find_partition(
    metadata: &Metadata,
    topic: Option<&Topic>,
    index: i32,
    leader_epoch: i32,
) -> Result<PartitionId, ResponseError> {
    let topic = topic.filter(|topic| (0..topic.partitions).contains(&index));
    let id = PartitionId { topic: topic.ok_or(ResponseError::UnknownTopicOrPartition)?.id, index };
    match leader_epoch {
        epoch if epoch < 0 || epoch == metadata.epoch => Ok(id),
        epoch if epoch < metadata.epoch => Err(ResponseError::FencedLeaderEpoch),
        _ => Err(ResponseError::UnknownLeaderEpoch),
    }
}

fn topic_name(topic: &Topic) -> TopicName {
    TopicName(topic.name.clone().into())
}

fn topic_uuid(metadata: &Metadata, topic: &Topic) -> Uuid {
    Uuid::from_u64_pair(metadata.cluster_id, topic.id.0)
}

fn topic_by_uuid(metadata: &Metadata, uuid: Uuid) -> Option<&Topic> {
    let (cluster_id, id) = uuid.as_u64_pair();
    metadata.topic_by_id(TopicId(id)).filter(|_| cluster_id == metadata.cluster_id).map(|topic| &**topic)
}
