//! What cores say to each other. A core reaches its own partitions the same way, so there is one
//! path, whoever owns what.

use std::sync::Arc;

use ackbench_wire::kafka::batch::BatchHeader;
use bytes::BytesMut;

use crate::cluster::{Change, Metadata, TopicError};
use crate::log::topics::Topic;
use crate::log::{Answer, Appended, LogError, Partition, Query, Records};
use crate::model::{CoreId, Offset, PartitionId, Ticket};

pub enum Mail {
    /// To a partition's core: one batch, already checked.
    Append {
        ticket: Ticket,
        partition: PartitionId,
        batch: BytesMut,
        header: BatchHeader,
    },
    /// To the core of some partitions. It replies as soon as it can, and again whenever there is
    /// more, until it is satisfied or told to forget.
    Read(Ticket, Read),
    Forget(Ticket),
    Query {
        ticket: Ticket,
        partition: PartitionId,
        query: Query,
    },
    /// To the controller.
    Change(Ticket, Change),
    /// From the controller to every core, with that core's new partitions.
    Publish {
        metadata: Arc<Metadata>,
        added: Vec<Partition>,
        removed: Vec<Arc<Topic>>,
    },
    /// Back to the controller.
    Published,
    /// To every core, while stopping: no more work will come from the sender.
    Drained,
    Reply(Ticket, Reply),
}

pub struct Read {
    pub parts: Vec<ReadPart>,
    pub max_bytes: usize,
    pub min_bytes: usize,
}

pub struct ReadPart {
    pub partition: PartitionId,
    pub offset: Offset,
    pub max_bytes: usize,
}

pub enum Reply {
    Appended(Result<Appended, LogError>),
    /// One result for each part. `satisfied` means that the reader should wait no longer.
    Read {
        results: Vec<Result<Records, LogError>>,
        satisfied: bool,
    },
    Answered(Result<Answer, LogError>),
    /// One result for each topic of the change.
    Changed(Vec<Result<Arc<Topic>, TopicError>>),
}

/// One core's outboxes, its own among them. Sending never blocks, so two busy cores cannot
/// deadlock; what can pile up here is bounded by what connections may have in flight.
pub struct Post {
    outboxes: Vec<Vec<Mail>>,
}

impl Post {
    pub fn new(cores: usize) -> Self {
        Self { outboxes: (0..cores).map(|_| Vec::new()).collect() }
    }

    pub fn send(&mut self, to: CoreId, mail: Mail) {
        self.outboxes[to.index()].push(mail);
    }

    pub fn reply(&mut self, ticket: Ticket, reply: Reply) {
        self.send(ticket.core, Mail::Reply(ticket, reply));
    }

    pub fn outbox(&mut self, to: CoreId) -> &mut Vec<Mail> {
        &mut self.outboxes[to.index()]
    }

    /// Whether another core has yet to be handed this one's `Drained`, without which it cannot stop.
    pub fn holds_drained(&self) -> bool {
        self.outboxes.iter().flatten().any(|mail| matches!(mail, Mail::Drained))
    }

    pub fn has_mail_for(&self, core: CoreId) -> bool {
        !self.outboxes[core.index()].is_empty()
    }
}
