//! One core's loop: it runs a state machine's operations on its ring, and hands back the results.

use std::io;
use std::mem::ManuallyDrop;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use bytes::BytesMut;
use io_uring::{cqueue, opcode, squeue, types};
use slotmap::{DefaultKey, Key, KeyData, SlotMap};

use super::files::RealDisk;
use super::helpers::Helpers;
use super::inline::{DirtyPages, InlineGate};
use super::mailbox::{Mailbox, Notice, Posted, Socket};
use super::op::{Chunk, DiskOp, Event, Lane, Machine, Op};
use super::ring::Ring;
use super::sending::{Sending, Step};
use super::writing::Writing;
use crate::host;
use crate::model::{CoreId, IdMap, Now, SocketId, Time};

/// How soon to try again when another core's queue was full.
const MAIL_RETRY: Duration = Duration::from_micros(100);
/// `IORING_RECVSEND_POLL_FIRST`: do not try a receive that is expected to find nothing.
const POLL_FIRST: u16 = 1;

pub struct Tuning {
    /// The CPU that the calling thread is pinned to.
    pub cpu: usize,
    pub spin: Duration,
    pub spin_ns: Arc<AtomicU64>,
    pub dirty_pages: DirtyPages,
}

/// What the kernel is working on. Each owns its buffers and descriptors until it completes.
enum InFlight {
    Bell,
    Receive(SocketId, Arc<Socket>, BytesMut, usize),
    Send(Box<Sending>),
    WaitForRoom(Box<Sending>),
    Write(Writing),
}

pub struct Reactor<M: Machine> {
    machine: M,
    ring: Ring,
    /// Its keys carry a generation. It is leaked if the loop fails: the kernel may still write.
    in_flight: ManuallyDrop<SlotMap<DefaultKey, InFlight>>,
    sockets: IdMap<SocketId, Arc<Socket>>,
    next_socket: u64,
    mailbox: Arc<Mailbox<M>>,
    mailboxes: Arc<[Arc<Mailbox<M>>]>,
    helpers: Helpers,
    /// Jobs and writes that other threads of this core are running. Spinning would delay them.
    off_the_loop: usize,
    committing: bool,
    gate: InlineGate,
    tuning: Tuning,
    started: Instant,
    now: Now,
    /// Whether the machine has been told anything since the turn began.
    told: bool,
}

impl<M: Machine + 'static> Reactor<M> {
    pub fn new(
        machine: M,
        ring: Ring,
        core: CoreId,
        mailboxes: Arc<[Arc<Mailbox<M>>]>,
        tuning: Tuning,
    ) -> io::Result<Self> {
        ring.confine_workers(tuning.cpu)?;
        let mut reactor = Self {
            machine,
            ring,
            in_flight: ManuallyDrop::default(),
            sockets: IdMap::default(),
            next_socket: 0,
            mailbox: mailboxes[core.index()].clone(),
            mailboxes,
            helpers: Helpers::start()?,
            off_the_loop: 0,
            committing: false,
            gate: InlineGate::new(tuning.dirty_pages.clone()),
            tuning,
            started: Instant::now(),
            now: Now::default(),
            told: false,
        };
        reactor.listen_for_bell()?;
        Ok(reactor)
    }

    /// Returns when the machine has stopped, or the ring itself has failed.
    pub fn run(mut self) -> io::Result<()> {
        let (mut ops, mut completions) = (Vec::new(), Vec::new());
        let mut worked = Instant::now();
        loop {
            let now = Instant::now();
            let unix_ms = host::unix_ms();
            self.now = Now { time: Time((now - self.started).as_nanos() as u64), unix_ms };

            completions.extend(self.ring.completions());
            completions.drain(..).try_for_each(|completion| self.complete(&completion))?;
            self.open_mailbox()?;
            let busy = self.told;
            let mail_left = self.end_turn(&mut ops)?;
            if busy {
                worked = Instant::now();
            }

            if self.machine.has_stopped() && !mail_left && self.in_flight.len() == 1 {
                drop(ManuallyDrop::into_inner(self.in_flight));
                return Ok(());
            }
            let deadline =
                self.machine.deadline().and_then(|at| self.started.checked_add(Duration::from_nanos(at.0)));
            let retry = mail_left.then(|| now + MAIL_RETRY);
            self.wait(worked + self.tuning.spin, deadline.into_iter().chain(retry).min())?;
        }
    }

    /// Goes on while operations complete at once. Returns whether some mail found no room.
    fn end_turn(&mut self, ops: &mut Vec<Op<M::Done>>) -> io::Result<bool> {
        loop {
            self.told = false;
            self.machine.end_turn(self.now, ops);
            let mut mail_left = false;
            self.machine.post(&mut |to, outbox| {
                self.mailboxes[to.index()].offer(outbox);
                mail_left |= !outbox.is_empty();
            });
            // Files are sent by the loop itself, and acks should not wait behind them.
            ops.extract_if(.., |op| !sends_a_file(op)).try_for_each(|op| self.start(op))?;
            if !ops.is_empty() {
                self.ring.poll()?;
                ops.drain(..).try_for_each(|op| self.start(op))?;
            }
            if !self.told {
                return Ok(mail_left);
            }
        }
    }

    /// Waking from sleep costs about as much as a whole request, so the loop first spins a little.
    fn wait(&mut self, spin_until: Instant, deadline: Option<Instant>) -> io::Result<()> {
        let spin_until = deadline.map_or(spin_until, |deadline| deadline.min(spin_until));
        if self.off_the_loop == 0 && Instant::now() < spin_until {
            self.ring.poll()?;
            let idle = |reactor: &mut Self| !reactor.ring.has_work() && reactor.mailbox.is_empty();
            if idle(self) {
                let started = Instant::now();
                while idle(self) && Instant::now() < spin_until {
                    // A kernel thread finishes each commit, and may be waiting for this very CPU.
                    if self.committing { std::thread::yield_now() } else { std::hint::spin_loop() }
                }
                self.tuning.spin_ns.fetch_add(started.elapsed().as_nanos() as u64, Ordering::Relaxed);
            }
            if !idle(self) {
                return self.ring.poll();
            }
        }
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let may_sleep = timeout != Some(Duration::ZERO) && self.mailbox.may_sleep();
        let result = if may_sleep { self.ring.wait(timeout) } else { self.ring.poll() };
        self.mailbox.awake();
        result
    }

    fn tell(&mut self, event: Event<M::Done>) {
        self.told = true;
        self.machine.handle(self.now, event);
    }

    fn open_mailbox(&mut self) -> io::Result<()> {
        // Only what is there now, or a busy sender could keep the turn from ending.
        for _ in 0..self.mailbox.mail.len() {
            let Some(mail) = self.mailbox.mail.pop() else { break };
            self.told = true;
            self.machine.deliver(self.now, mail);
        }
        while let Some(posted) = self.mailbox.posted.pop() {
            match posted {
                Posted::Notice(Notice::Stop) => self.tell(Event::Stop),
                Posted::Notice(Notice::Accepted(accepted)) => {
                    self.next_socket += 1;
                    let (socket, local, peer) = (SocketId(self.next_socket), accepted.local, accepted.peer);
                    self.sockets.insert(socket, Arc::new(accepted));
                    self.tell(Event::Accepted { socket, local, peer });
                }
                Posted::Done(done) => {
                    self.off_the_loop -= 1;
                    self.tell(Event::Done(done));
                }
                Posted::Resume(sending, sent) => {
                    self.off_the_loop -= 1;
                    self.send(sending, sent)?;
                }
            }
        }
        Ok(())
    }

    fn start(&mut self, op: Op<M::Done>) -> io::Result<()> {
        match op {
            Op::Receive { socket, buffer, max_bytes } => {
                self.receive(socket, self.sockets[&socket].clone(), buffer, max_bytes)
            }
            Op::Send { socket, chunks } => {
                self.send(Sending::new(socket, self.sockets[&socket].clone(), chunks), Ok(0))
            }
            Op::Close { socket } => {
                // Closing would cancel nothing. This ends its operations, and the last one closes
                // it. It fails only if the peer has already gone, which has ended them too.
                drop(self.sockets.remove(&socket).map(|socket| socket.stream.shutdown(Shutdown::Both)));
                Ok(())
            }
            Op::Disk(DiskOp::Append { partition, file, position, buffers }) => {
                let writing = Writing::new(Some(partition), file, position, buffers);
                if self.gate.allows(writing.started, writing.size_bytes) {
                    let written = writing.write_now();
                    return self.wrote(writing, written);
                }
                self.write(writing)
            }
            Op::Disk(DiskOp::Commit { file, position, blocks }) => {
                self.write(Writing::new(None, file, position, vec![blocks]))
            }
            Op::Disk(DiskOp::Job { lane, work }) => {
                self.on_a_helper(lane, move || Posted::Done(work(&RealDisk)));
                Ok(())
            }
        }
    }

    fn complete(&mut self, completion: &cqueue::Entry) -> io::Result<()> {
        if cqueue::more(completion.flags()) {
            return Ok(()); // the bell, which only had to end the wait
        }
        let code = completion.result();
        let result = usize::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code));
        match self.in_flight.remove(KeyData::from_ffi(completion.user_data()).into()) {
            Some(InFlight::Bell) => self.listen_for_bell(),
            Some(InFlight::Receive(id, socket, buffer, max_bytes))
                if matches!(-code, libc::EAGAIN | libc::EINTR) =>
            {
                self.receive(id, socket, buffer, max_bytes)
            }
            Some(InFlight::Receive(socket, _, mut buffer, _)) => {
                let buffer = result.ok().filter(|&count| count > 0).map(|count| {
                    // SAFETY: the kernel has filled `count` bytes of the spare capacity.
                    unsafe { buffer.set_len(buffer.len() + count) };
                    buffer
                });
                self.tell(Event::Received { socket, buffer });
                Ok(())
            }
            Some(InFlight::Send(sending)) => self.send(sending, result),
            // The ring also ends a poll when the peer has only stopped sending, and would so spin.
            Some(InFlight::WaitForRoom(sending)) if code == i32::from(libc::POLLRDHUP) => {
                static PAUSE: types::Timespec = types::Timespec::new().nsec(5_000_000);
                self.submit(opcode::Timeout::new(&PAUSE).build(), InFlight::WaitForRoom(sending))
            }
            Some(InFlight::WaitForRoom(sending)) if code == -libc::ETIME => self.send(sending, Ok(0)),
            Some(InFlight::WaitForRoom(sending)) => self.send(sending, result.map(|_| 0)),
            Some(InFlight::Write(writing)) => {
                self.committing &= writing.partition.is_some();
                self.off_the_loop -= usize::from(writing.partition.is_some());
                self.wrote(writing, result)
            }
            None => Err(io::Error::other("the ring completed an operation that was not submitted")),
        }
    }

    fn submit(&mut self, entry: squeue::Entry, owner: InFlight) -> io::Result<()> {
        let key = self.in_flight.insert(owner);
        // SAFETY: each caller's entry points only to statics or to heap memory that `owner` owns; `owner`
        // stays in `in_flight`, untouched, until the entry's last completion.
        unsafe { self.ring.push(&entry.user_data(key.data().as_ffi())) }
    }

    fn on_a_helper(&mut self, lane: Lane, work: impl FnOnce() -> Posted<M::Done> + Send + 'static) {
        self.off_the_loop += 1;
        let mailbox = self.mailbox.clone();
        self.helpers.run(lane, move || mailbox.post(work()));
    }

    fn listen_for_bell(&mut self) -> io::Result<()> {
        let poll = opcode::PollAdd::new(types::Fd(self.mailbox.bell.as_raw_fd()), libc::POLLIN as u32);
        self.submit(poll.multi(true).build(), InFlight::Bell)
    }

    fn receive(
        &mut self,
        id: SocketId,
        socket: Arc<Socket>,
        mut buffer: BytesMut,
        max_bytes: usize,
    ) -> io::Result<()> {
        let priority = if buffer.is_empty() { POLL_FIRST } else { 0 };
        let spare = buffer.spare_capacity_mut();
        let receive = opcode::Recv::new(
            types::Fd(socket.stream.as_raw_fd()),
            spare.as_mut_ptr().cast(),
            spare.len().min(max_bytes) as u32,
        );
        self.submit(receive.ioprio(priority).build(), InFlight::Receive(id, socket, buffer, max_bytes))
    }

    fn send(&mut self, mut sending: Box<Sending>, sent: io::Result<usize>) -> io::Result<()> {
        match sending.advance(sent) {
            Step::Submit(entry) => return self.submit(entry, InFlight::Send(sending)),
            Step::WaitForRoom(entry) => return self.submit(entry, InFlight::WaitForRoom(sending)),
            Step::Finished(result) => self.tell(Event::Sent { socket: sending.id, result }),
            Step::Cold => self.on_a_helper(Lane::Read, move || {
                let sent = sending.send_file();
                Posted::Resume(sending, sent)
            }),
        }
        Ok(())
    }

    fn write(&mut self, mut writing: Writing) -> io::Result<()> {
        self.committing |= writing.partition.is_none();
        // The journal's direct writes need no worker.
        self.off_the_loop += usize::from(writing.partition.is_some());
        self.submit(writing.entry(), InFlight::Write(writing))
    }

    fn wrote(&mut self, mut writing: Writing, written: io::Result<usize>) -> io::Result<()> {
        let Some(event) = writing.advance(written) else { return self.write(writing) };
        if writing.partition.is_some() {
            self.gate.observe(writing.started, Instant::now(), writing.size_bytes);
        }
        self.tell(event);
        Ok(())
    }
}

fn sends_a_file<Done>(op: &Op<Done>) -> bool {
    matches!(op, Op::Send { chunks, .. } if chunks.iter().any(|chunk| matches!(chunk, Chunk::File { .. })))
}
