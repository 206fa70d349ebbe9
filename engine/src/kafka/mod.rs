//! The Kafka protocol: this core's connections, and one file for each API under `api`.

mod api;
mod connection;
mod inbox;
mod replies;

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use ackbench_wire::kafka::produce::Part;
use bytes::BytesMut;
use connection::Connection;
use inbox::Budget;

use crate::admin::Config;
use crate::cluster::Metadata;
use crate::io::Op;
use crate::mail::{Post, Reply};
use crate::model::{CoreId, IdMap, Now, SocketId, Ticket, Time};

/// What all of a core's connections share.
pub struct Context {
    pub now: Now,
    pub metadata: Arc<Metadata>,
    pub post: Post,
    core: CoreId,
    config: Config,
    budget: Budget,
    /// Connections to look at by a certain time.
    timers: BTreeSet<(Time, SocketId)>,
    producer_ids_issued: u64,
    /// Kept between Produce requests for its capacity.
    parts: Vec<Part>,
}

impl Context {
    pub fn new(core: CoreId, metadata: Arc<Metadata>, config: Config, post: Post) -> Self {
        let (now, budget, timers, parts) = Default::default();
        Self { now, metadata, post, core, config, budget, timers, producer_ids_issued: 0, parts }
    }
}

#[derive(Default)]
pub struct Frontend {
    connections: IdMap<SocketId, Connection>,
    /// Connections that may have something to send or receive at the end of this turn.
    dirty: Vec<SocketId>,
    /// Connections that wait for the core's memory budget, the longest waiting first.
    starved: Vec<SocketId>,
    next_timer: Option<Time>,
    stopping: bool,
}

impl Frontend {
    fn touch(&mut self, socket: SocketId) -> Option<&mut Connection> {
        let connection = self.connections.get_mut(&socket)?;
        if !std::mem::replace(&mut connection.dirty, true) {
            self.dirty.push(socket);
        }
        Some(connection)
    }

    pub fn accepted(&mut self, socket: SocketId, local: SocketAddr, peer: SocketAddr) {
        self.connections.insert(socket, Connection::new(socket, local, peer, !self.stopping));
        self.touch(socket);
    }

    pub fn received(&mut self, socket: SocketId, buffer: Option<BytesMut>, context: &mut Context) {
        if let Some(connection) = self.touch(socket) {
            connection.received(buffer, context);
        }
    }

    pub fn sent(&mut self, socket: SocketId, result: io::Result<()>, context: &mut Context) {
        if let Some(connection) = self.touch(socket) {
            connection.sent(result, context);
        }
    }

    pub fn reply(&mut self, ticket: Ticket, reply: Reply, context: &mut Context) {
        if let Some(connection) = self.touch(ticket.socket) {
            connection.reply(ticket, reply, context);
        }
    }

    /// Runs the timers that are due.
    pub fn expire(&mut self, context: &mut Context) {
        while let Some(&(at, socket)) = context.timers.first().filter(|(at, _)| *at <= context.now.time) {
            context.timers.remove(&(at, socket));
            if let Some(connection) = self.touch(socket) {
                connection.expire(context);
            }
        }
    }

    /// Asks for one send, and one receive, on each connection that is ready for it.
    pub fn flush<Done>(&mut self, context: &mut Context, ops: &mut Vec<Op<Done>>) {
        let mut dirty = std::mem::take(&mut self.dirty);
        dirty.drain(..).for_each(|socket| self.flush_one(socket, context, ops));
        self.dirty = dirty;
        if context.budget.take_relief() {
            for socket in std::mem::take(&mut self.starved) {
                self.connections.entry(socket).and_modify(|connection| connection.starved = false);
                self.flush_one(socket, context, ops);
            }
        }
        self.next_timer = context.timers.first().map(|timer| timer.0);
    }

    fn flush_one<Done>(&mut self, socket: SocketId, context: &mut Context, ops: &mut Vec<Op<Done>>) {
        let Some(connection) = self.connections.get_mut(&socket) else { return };
        connection.dirty = false;
        match connection.flush(context, ops) {
            connection::Flushed::Alive => {}
            connection::Flushed::Starved if std::mem::replace(&mut connection.starved, true) => {}
            connection::Flushed::Starved => self.starved.push(socket),
            connection::Flushed::Closed => drop(self.connections.remove(&socket)),
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        self.next_timer
    }

    /// Takes no more requests. Each connection closes once its replies have gone.
    pub fn stop(&mut self, context: &mut Context) {
        self.stopping = true;
        for socket in self.connections.keys().copied().collect::<Vec<_>>() {
            self.touch(socket).into_iter().for_each(|connection| connection.stop_reading(context));
        }
    }

    pub fn cut_off<Done>(&mut self, ops: &mut Vec<Op<Done>>) {
        ops.extend(self.connections.drain().map(|(socket, _)| Op::Close { socket }));
    }

    pub fn is_empty(&self) -> bool {
        self.connections.is_empty()
    }
}
