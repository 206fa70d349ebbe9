//! One TCP connection, between the test and a core.

use std::collections::VecDeque;
use std::io::ErrorKind;

use ackbench_engine::io::{Chunk, Event};
use ackbench_engine::model::SocketId;
use ackbench_engine::shard::Done;
use ackbench_wire::kafka::frame;
use bytes::{Buf, Bytes, BytesMut};
use rand::Rng;
use rand::rngs::SmallRng;

/// The test's end of a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Client(pub(super) usize);

#[derive(Default)]
pub struct Link {
    pub(super) core: usize,
    /// Sent by the client, and not yet taken by the engine.
    pub(super) outgoing: BytesMut,
    /// Whole frames that the client has received, oldest first.
    pub(super) replies: VecDeque<Bytes>,
    pub(super) requests_sent: i32,
    pub(super) stalled: bool,
    pub(super) hung_up: bool,
    /// By the engine, or by its death.
    pub(super) closed: bool,
    receiving: Option<(BytesMut, usize)>,
    sending: Option<Vec<Chunk>>,
}

impl Link {
    pub fn to(core: usize) -> Self {
        Self { core, ..Self::default() }
    }

    pub fn start_receive(&mut self, buffer: BytesMut, max_bytes: usize) {
        assert!(buffer.capacity() > buffer.len(), "a receive has no room");
        assert!(!self.closed, "a receive on a closed socket");
        assert!(self.receiving.replace((buffer, max_bytes)).is_none(), "two receives at once on one socket");
    }

    pub fn start_send(&mut self, chunks: Vec<Chunk>) {
        assert!(!self.closed, "a send on a closed socket");
        assert!(self.sending.replace(chunks).is_none(), "two sends at once on one socket");
    }

    pub fn close(&mut self) {
        (self.closed, self.receiving, self.sending) = (true, None, None);
        self.outgoing = BytesMut::new();
    }

    /// Completes the receive, if there is one and something has come for it.
    pub fn finish_receive(&mut self, socket: SocketId, rng: &mut SmallRng) -> Option<Event<Done>> {
        let (mut buffer, max_bytes) =
            self.receiving.take_if(|_| self.hung_up || !self.outgoing.is_empty())?;
        let most = self.outgoing.len().min(buffer.capacity() - buffer.len()).min(max_bytes);
        if most == 0 {
            return Some(Event::Received { socket, buffer: None });
        }
        let count = match rng.random_range(0..8) {
            0 => rng.random_range(1..=most.min(5)),
            1 | 2 => rng.random_range(1..=most),
            _ => most,
        };
        buffer.extend_from_slice(&self.outgoing[..count]);
        self.outgoing.advance(count);
        Some(Event::Received { socket, buffer: Some(buffer) })
    }

    /// Completes the send, if there is one and the client is reading.
    pub fn finish_send(&mut self, socket: SocketId) -> Option<Event<Done>> {
        let chunks = self.sending.take_if(|_| self.hung_up || !self.stalled)?;
        if self.hung_up {
            return Some(Event::Sent { socket, result: Err(ErrorKind::ConnectionReset.into()) });
        }
        let mut bytes = BytesMut::with_capacity(chunks.iter().map(Chunk::size_bytes).sum());
        for chunk in chunks {
            match chunk {
                Chunk::Memory(memory) => bytes.extend_from_slice(&memory),
                Chunk::File { file, position, size_bytes } => {
                    let start = bytes.len();
                    bytes.resize(start + size_bytes, 0);
                    file.read_exact_at(&mut bytes[start..], position).unwrap();
                }
            }
        }
        while !bytes.is_empty() {
            let length = frame::length(&bytes, usize::MAX).unwrap().expect("a send ends with a whole frame");
            self.replies.push_back(bytes.split_to(length).freeze());
        }
        Some(Event::Sent { socket, result: Ok(()) })
    }
}
