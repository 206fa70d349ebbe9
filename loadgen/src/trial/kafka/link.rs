//! A client's connections to the brokers, and the requests that are under way on each.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};

use ackbench_wire::kafka::frame;
use bytes::{Buf, Bytes};
use rustix::io::Errno;

use super::super::TrialError;
use super::super::clock::{NS_PER_S, now_ns};
use super::super::driver::Seat;
use super::super::socket::{Boxed, Socket};
use super::router::{Board, Routes};

/// Far above what a fetch asks for, even with the largest batch added.
const RESPONSE_MAX_BYTES: usize = 64 << 20;
/// After this long without a byte, a client asks whether the broker still leads. Silence alone never
/// drops a connection: a retry would add duplicates to what may be only a stall.
const SILENCE_NS: u64 = NS_PER_S;
const CONNECT_MAX_NS: u64 = 5 * NS_PER_S;

enum State {
    Closed,
    Connecting(Boxed<io::Result<Socket>>),
    Open(Socket),
    /// Not to be opened again before the next tick.
    Resting,
}

struct Pending<T> {
    request: T,
    correlation_id: i32,
    /// The socket's count of written bytes once all of the request is out.
    end_bytes: u64,
    answered: bool,
}

/// One connection. `T` is what its client remembers of each request.
pub struct Link<T> {
    pub address: SocketAddr,
    state: State,
    pending: VecDeque<Pending<T>>,
    /// How many of `pending` have been reported as written.
    written: usize,
    correlation_id: i32,
    /// What is still to come of a response that has begun.
    expected_bytes: usize,
    heard_ns: u64,
    /// Why the connection must be given up, once what it did deliver has been taken.
    fault: Option<io::Error>,
}

impl<T> Link<T> {
    pub fn in_flight(&self) -> usize {
        self.pending.len()
    }

    /// The id that the next request must carry.
    pub fn correlation_id(&self) -> i32 {
        self.correlation_id
    }

    /// `answered` is false for a request that the broker will not answer.
    pub fn send(&mut self, parts: impl IntoIterator<Item = Bytes>, request: T, answered: bool, now_ns: u64) {
        let mut end_bytes = u64::MAX;
        if let State::Open(socket) = &mut self.state {
            parts.into_iter().for_each(|part| socket.queue(part));
            end_bytes = socket.queued_bytes;
        }
        if self.pending.is_empty() {
            self.heard_ns = now_ns;
        }
        self.pending.push_back(Pending { request, correlation_id: self.correlation_id, end_bytes, answered });
        self.correlation_id = self.correlation_id.wrapping_add(1);
    }

    /// Each request once, when its last byte has gone to the socket.
    pub fn next_written(&mut self) -> Option<&mut T> {
        let State::Open(socket) = &self.state else { return None };
        let pending =
            self.pending.get_mut(self.written).filter(|next| next.end_bytes <= socket.written_bytes)?;
        self.written += 1;
        Some(&mut pending.request)
    }

    /// The oldest request if it is over, with the response's frame if it has one. Call it until `None`.
    pub fn next_finished(&mut self) -> Option<(T, Option<Bytes>)> {
        while self.next_written().is_some() {}
        let oldest = self.pending.front().filter(|_| self.written > 0);
        let response = match oldest {
            Some(Pending { answered: false, .. }) => None,
            _ => Some(self.next_frame(oldest.map(|oldest| oldest.correlation_id))?),
        };
        self.written -= 1;
        self.pending.pop_front().map(|oldest| (oldest.request, response))
    }

    fn next_frame(&mut self, correlation_id: Option<i32>) -> Option<Bytes> {
        let State::Open(socket) = &mut self.state else { return None };
        let length = match frame::length(&socket.inbox, RESPONSE_MAX_BYTES) {
            Ok(length) => length?,
            Err(error) => {
                self.fault = Some(io::Error::other(error));
                return None;
            }
        };
        self.expected_bytes = length.saturating_sub(socket.inbox.len());
        if self.expected_bytes > 0 {
            return None;
        }
        let frame = socket.inbox.split_to(length).freeze();
        if correlation_id.is_none() || (&frame[frame::SIZE_BYTES..]).try_get_i32().ok() != correlation_id {
            self.fault = Some(io::Error::other("it sent an answer to no request"));
            return None;
        }
        Some(frame)
    }

    /// Ready when something has happened. Adds the bytes written and read to `moved`.
    fn poll(&mut self, cx: &mut Context<'_>, moved: &mut (u64, u64)) -> Poll<()> {
        let result = match &mut self.state {
            _ if self.fault.is_some() => return Poll::Ready(()),
            State::Closed | State::Resting => return Poll::Pending,
            State::Connecting(connecting) => {
                std::task::ready!(connecting.as_mut().poll(cx)).map(|socket| self.state = State::Open(socket))
            }
            State::Open(socket) => {
                let before = (socket.written_bytes, socket.read_bytes);
                let result = std::task::ready!(socket.poll(cx, self.expected_bytes));
                moved.0 += socket.written_bytes - before.0;
                moved.1 += socket.read_bytes - before.1;
                result
            }
        };
        self.fault = result.err();
        Poll::Ready(())
    }
}

/// Whose links they are. Only the direction in which messages travel counts as wire bytes.
#[derive(Clone, Copy)]
pub enum Role {
    Producer,
    Consumer,
}

/// One link for each broker of the routes, under the same index.
pub struct Links<'a, T> {
    board: &'a Board,
    seat: Seat,
    role: Role,
    pub routes: Arc<Routes>,
    pub all: Vec<Link<T>>,
}

impl<'a, T> Links<'a, T> {
    pub fn new(board: &'a Board, seat: Seat, role: Role) -> Self {
        let mut links = Self { board, seat, role, routes: board.routes(), all: Vec::new() };
        links.tick(|_, _| true);
        links
    }

    /// Connects if need be, unless the broker leads nothing: a former leader may be gone for good.
    pub fn is_open(&mut self, index: usize) -> bool {
        let link = &mut self.all[index];
        if matches!(link.state, State::Closed) && self.routes.leaders.contains(&Some(index)) {
            link.state = State::Connecting(Box::pin(Socket::connect(link.address)));
            link.heard_ns = now_ns();
        }
        matches!(link.state, State::Open(_)) && link.fault.is_none()
    }

    /// Waits until something happens on a link, and returns when. Safe to drop at any point.
    pub async fn stirred(&mut self) -> u64 {
        std::future::poll_fn(|cx| {
            let (mut moved, mut heard_ns) = ((0, 0), None);
            for link in &mut self.all {
                if link.poll(cx, &mut moved).is_ready() {
                    link.heard_ns = *heard_ns.get_or_insert_with(now_ns);
                }
            }
            let Some(heard_ns) = heard_ns else { return Poll::Pending };
            let (sent_bytes, received_bytes) = match self.role {
                Role::Producer => (moved.0, 0),
                Role::Consumer => (0, moved.1),
            };
            self.seat.meter.borrow_mut().moved(sent_bytes, received_bytes, heard_ns);
            Poll::Ready(heard_ns)
        })
        .await
    }

    /// Takes up new routes, ends rests, and gives up on a silent broker that has been replaced.
    /// `is_led_by` says whether all of a request still belongs to the broker, given each unit's leader.
    pub fn tick(&mut self, is_led_by: impl Fn(&T, &dyn Fn(u32) -> bool) -> bool) {
        self.routes = self.board.routes();
        for broker in &self.routes.brokers[self.all.len()..] {
            self.all.push(Link {
                address: broker.address,
                state: State::Closed,
                pending: VecDeque::new(),
                written: 0,
                correlation_id: 0,
                expected_bytes: 0,
                heard_ns: 0,
                fault: None,
            });
        }
        let now_ns = now_ns();
        for (index, link) in self.all.iter_mut().enumerate() {
            let silent_ns = now_ns.saturating_sub(link.heard_ns);
            match link.state {
                State::Resting => link.state = State::Closed,
                State::Connecting(_) if silent_ns > CONNECT_MAX_NS => {
                    link.fault = Some(io::ErrorKind::TimedOut.into());
                }
                State::Open(_) if silent_ns > SILENCE_NS && !link.pending.is_empty() => {
                    self.board.doubt();
                    let leads =
                        |unit: u32| self.routes.leaders[unit as usize].is_none_or(|leader| leader == index);
                    if !link.pending.iter().all(|pending| is_led_by(&pending.request, &leads)) {
                        link.fault = Some(io::Error::other("it fell silent and is no longer the leader"));
                    }
                }
                _ => {}
            }
        }
    }

    /// Closes a link that has failed, and returns the requests that were under way on it.
    pub fn take_failed(&mut self, index: usize) -> Result<Vec<T>, TrialError> {
        let link = &mut self.all[index];
        let Some(fault) = link.fault.take() else { return Ok(Vec::new()) };
        if let Some(Errno::MFILE | Errno::NFILE) = Errno::from_io_error(&fault) {
            return Err(out_of_descriptors(&fault));
        }
        (link.state, link.written, link.expected_bytes) = (State::Resting, 0, 0);
        let (address, requests) =
            (link.address, link.pending.drain(..).map(|pending| pending.request).collect());
        // The broker may have restarted with less than it had.
        let led =
            (0..).zip(&self.routes.leaders).filter(|(_, leader)| leader.is_none_or(|leader| leader == index));
        led.for_each(|(unit, _)| self.board.note_fault(unit));
        self.retry_after(format!("the connection to {address} failed: {fault}"));
        Ok(requests)
    }

    /// Notes an error that a new leader may cure.
    pub fn retry_after(&self, trouble: String) {
        self.seat.stage.note_trouble(trouble);
        self.board.doubt();
    }

    pub fn garbled(&self, index: usize, cause: impl std::fmt::Display) -> TrialError {
        TrialError::Failed(format!(
            "the broker at {} sent a malformed answer: {cause}",
            self.all[index].address
        ))
    }
}

pub fn out_of_descriptors(error: &io::Error) -> TrialError {
    TrialError::Failed(format!("cannot open a client: {error}; raise `ulimit -n`, or use fewer clients"))
}
