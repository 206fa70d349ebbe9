//! What a state machine may ask for, and what it is told. The reactor and the simulator both
//! speak exactly this.

use std::io;
use std::net::SocketAddr;

use bytes::{Bytes, BytesMut};

use super::disk::{Disk, FileRef};
use crate::model::{CoreId, Now, PartitionId, SocketId, Time};

/// One core's logic, free of I/O and clocks.
///
/// A driver repeats: `handle` each event and `deliver` all mail that has come, `end_turn`, start
/// the operations that this returned, and `post`. It waits, until `deadline` at most, only after
/// `end_turn`.
pub trait Machine {
    /// What its jobs return.
    type Done: Send + 'static;
    type Mail: Send + 'static;

    fn handle(&mut self, now: Now, event: Event<Self::Done>);
    /// Mail from any one core must be delivered in the order in which it was posted.
    fn deliver(&mut self, now: Now, mail: Vec<Self::Mail>);
    /// Runs due timers, and appends to `ops` all that the turn has made ready.
    fn end_turn(&mut self, now: Now, ops: &mut Vec<Op<Self::Done>>);
    /// Offers each non-empty outbox to `send`, which empties it if the other core has room.
    fn post(&mut self, send: &mut dyn FnMut(CoreId, &mut Vec<Self::Mail>));
    fn deadline(&self) -> Option<Time>;
    /// True once `Event::Stop` has run its course.
    fn has_stopped(&self) -> bool;
}

pub enum Op<Done> {
    /// Appends up to `max_bytes` to `buffer`, within its spare capacity. One at a time on a socket.
    Receive {
        socket: SocketId,
        buffer: BytesMut,
        max_bytes: usize,
    },
    /// Sends all of `chunks`. One at a time on a socket.
    Send {
        socket: SocketId,
        chunks: Vec<Chunk>,
    },
    /// Events for this socket may still follow; they mean nothing.
    Close {
        socket: SocketId,
    },
    Disk(DiskOp<Done>),
}

pub enum DiskOp<Done> {
    /// Writes all of `buffers` to the page cache. A failure may leave a part written.
    Append { partition: PartitionId, file: FileRef, position: u64, buffers: Vec<Bytes> },
    /// Writes whole, aligned blocks and syncs them. One at a time on a core.
    Commit { file: FileRef, position: u64, blocks: Bytes },
    /// Runs blocking work away from the loop.
    Job { lane: Lane, work: Work<Done> },
}

pub type Work<Done> = Box<dyn FnOnce(&dyn Disk) -> Done + Send>;

impl<Done: 'static> DiskOp<Done> {
    pub fn job(lane: Lane, work: impl FnOnce(&dyn Disk) -> Done + Send + 'static) -> Self {
        Self::Job { lane, work: Box::new(work) }
    }

    pub fn map<Outer: 'static>(self, wrap: fn(Done) -> Outer) -> DiskOp<Outer> {
        match self {
            Self::Append { partition, file, position, buffers } => {
                DiskOp::Append { partition, file, position, buffers }
            }
            Self::Commit { file, position, blocks } => DiskOp::Commit { file, position, blocks },
            Self::Job { lane, work } => DiskOp::job(lane, move |disk| wrap(work(disk))),
        }
    }
}

/// Jobs queue by kind, so that a slow one never holds up an urgent one. Jobs have no order.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// For producers: a new segment, space in one, or the repair of a failed write.
    Write,
    /// Frees journal space.
    Checkpoint,
    /// A consumer is waiting for a short read.
    Read,
    /// Reads a whole segment.
    Verify,
    /// Syncs data that nobody is waiting for.
    Flush,
    /// Makes and removes files: topics and retention.
    Files,
}

impl Lane {
    pub const ALL: [Self; 6] =
        [Self::Write, Self::Checkpoint, Self::Read, Self::Verify, Self::Flush, Self::Files];
}

pub enum Event<Done> {
    Accepted {
        socket: SocketId,
        local: SocketAddr,
        peer: SocketAddr,
    },
    /// `None` when the peer has stopped sending or the connection has failed.
    Received {
        socket: SocketId,
        buffer: Option<BytesMut>,
    },
    Sent {
        socket: SocketId,
        result: io::Result<()>,
    },
    Appended {
        partition: PartitionId,
        result: io::Result<()>,
    },
    Committed {
        result: io::Result<()>,
    },
    Done(Done),
    /// Finish the work in hand, make it durable, and stop.
    Stop,
}

/// Bytes to send, by reference.
#[derive(Debug, Clone)]
pub enum Chunk {
    Memory(Bytes),
    File { file: FileRef, position: u64, size_bytes: usize },
}

impl Chunk {
    pub fn size_bytes(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::File { size_bytes, .. } => *size_bytes,
        }
    }
}
