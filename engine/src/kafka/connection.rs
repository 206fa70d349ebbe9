//! One client's connection: frames in, responses out, and how it ends.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;

use ackbench_wire::kafka::frame::RequestHead;
use bytes::BytesMut;

use super::Context;
use super::api::{self, Refusal, Request};
use super::inbox::{FRAME_PATIENCE, Inbox};
use super::replies::{Replies, Slot};
use crate::complain::complain;
use crate::io::Op;
use crate::mail::Reply;
use crate::model::{SocketId, Ticket, Time};

pub struct Connection {
    socket: SocketId,
    local: SocketAddr,
    peer: SocketAddr,
    inbox: Inbox,
    replies: Replies,
    /// Once false, the connection closes as soon as its earlier requests are answered.
    reading: bool,
    output: Output,
    /// Its entry in the context's timers. That is often left to run out, which costs less than
    /// moving it for every fetch.
    timer: Option<Time>,
    /// Whether it is on the front end's lists of those names.
    pub dirty: bool,
    pub starved: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Output {
    Idle,
    Sending,
    Failed,
}

pub enum Flushed {
    Alive,
    /// It wants to receive, and must be flushed again when the budget allows.
    Starved,
    Closed,
}

impl Connection {
    pub fn new(socket: SocketId, local: SocketAddr, peer: SocketAddr, reading: bool) -> Self {
        let (inbox, replies) = (Inbox::new(socket), Replies::default());
        Self {
            socket,
            local,
            peer,
            inbox,
            replies,
            reading,
            output: Output::Idle,
            timer: None,
            dirty: false,
            starved: false,
        }
    }

    pub fn received(&mut self, buffer: Option<BytesMut>, context: &mut Context) {
        match buffer {
            _ if !self.reading => {}
            Some(buffer) => {
                self.inbox.received(buffer, &mut context.budget);
                self.start_requests(context);
            }
            None if self.inbox.unframed_bytes() > 0 => {
                self.refuse("it ended in the middle of a frame", context)
            }
            None => self.stop_reading(context),
        }
    }

    /// Returns whether every whole frame was taken.
    fn start_requests(&mut self, context: &mut Context) -> bool {
        while self.reading && self.replies.has_room() {
            match self.inbox.next_frame(&mut context.budget) {
                Ok(Some(frame)) => {
                    let frame_bytes = frame.len();
                    if let Err(refusal) = self.start_request(frame, context) {
                        self.inbox.answered(frame_bytes, &mut context.budget);
                        self.refuse(refusal, context);
                    }
                }
                Ok(None) => return true,
                Err(error) => {
                    self.refuse(format_args!("{error}; is this a Kafka client, without TLS?"), context)
                }
            }
        }
        false
    }

    fn start_request(&mut self, frame: BytesMut, context: &mut Context) -> Result<(), Refusal> {
        let (head, frame_bytes) = (RequestHead::parse(&frame)?.0, frame.len());
        let ticket =
            Ticket { core: context.core, socket: self.socket, request: self.replies.next_request(), part: 0 };
        let request = Request { head, ticket, local: self.local, peer: self.peer };
        if api::is_produce(head) {
            return api::produce(&request, frame, &mut self.replies, context);
        }
        let handled = api::handle(&request, frame.freeze(), context)?;
        self.wake_by(handled.deadline(), context);
        self.replies.push(Slot::Other(handled), frame_bytes);
        Ok(())
    }

    pub fn reply(&mut self, ticket: Ticket, reply: Reply, context: &mut Context) {
        match reply {
            Reply::Appended(result) => {
                self.replies.set_outcome(ticket.request, ticket.part, api::outcome(result))
            }
            reply => {
                self.replies.advance(ticket.request, |pending| pending.reply(ticket.part, reply, context))
            }
        }
    }

    pub fn sent(&mut self, result: io::Result<()>, context: &mut Context) {
        self.output = if result.is_ok() { Output::Idle } else { Output::Failed };
        match result.map_err(|error| (error.kind(), error)) {
            Ok(()) => {}
            Err((io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset, _)) => {
                self.stop_reading(context)
            }
            Err((_, error)) => self.refuse(format_args!("cannot send: {error}"), context),
        }
    }

    fn wake_by(&mut self, at: Option<Time>, context: &mut Context) {
        if let Some(at) = at.filter(|&at| self.timer.is_none_or(|timer| at < timer)) {
            self.cancel_timer(context);
            self.timer = Some(at);
            context.timers.insert((at, self.socket));
        }
    }

    fn cancel_timer(&mut self, context: &mut Context) {
        if let Some(at) = self.timer.take() {
            context.timers.remove(&(at, self.socket));
        }
    }

    pub fn expire(&mut self, context: &mut Context) {
        self.timer = None;
        let next = self.replies.expire(context.now.time, context);
        self.wake_by(next, context);
        if self.inbox.stalls_at.is_some_and(|at| at <= context.now.time) {
            self.refuse(
                format_args!("it sent part of a frame, then nothing for {FRAME_PATIENCE:?}"),
                context,
            );
        }
    }

    fn refuse(&mut self, cause: impl Display, context: &mut Context) {
        complain!("closing the connection from {}: {cause}", self.peer);
        self.stop_reading(context);
    }

    pub fn stop_reading(&mut self, context: &mut Context) {
        self.reading = false;
        self.inbox.close(&mut context.budget);
        self.replies.expire(Time(u64::MAX), context);
    }

    pub fn flush<Done>(&mut self, context: &mut Context, ops: &mut Vec<Op<Done>>) -> Flushed {
        let socket = self.socket;
        // Answering makes room for requests that were held back, and those may be answered at once.
        let wants_input = loop {
            self.answer(context, ops);
            let requests = self.replies.next_request();
            let wants_input = self.start_requests(context);
            if self.replies.next_request() == requests {
                break wants_input;
            }
        };
        if !self.reading && self.replies.is_empty() && self.output != Output::Sending {
            self.cancel_timer(context);
            ops.push(Op::Close { socket });
            return Flushed::Closed;
        }
        if wants_input && !self.inbox.is_receiving() {
            let Some((buffer, max_bytes)) = self.inbox.start_receive(context.now.time, &mut context.budget)
            else {
                return Flushed::Starved;
            };
            ops.push(Op::Receive { socket, buffer, max_bytes });
        }
        self.wake_by(self.inbox.stalls_at, context);
        Flushed::Alive
    }

    fn answer<Done>(&mut self, context: &mut Context, ops: &mut Vec<Op<Done>>) {
        let collected = self.replies.collect();
        self.inbox.answered(collected.frame_bytes, &mut context.budget);
        if collected.unreported_failure && self.reading {
            self.refuse("a batch that it sent with acks=0 was refused", context);
        }
        if self.output != Output::Sending {
            let chunks = self.replies.take_unsent();
            if self.output == Output::Idle && !chunks.is_empty() {
                self.output = Output::Sending;
                ops.push(Op::Send { socket: self.socket, chunks });
            }
        }
    }
}
