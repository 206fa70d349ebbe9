//! How anything reaches a core from another thread, and wakes it only if it sleeps.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};

use crossbeam::queue::{ArrayQueue, SegQueue};
use rustix::event::{EventfdFlags, eventfd};

use super::op::Machine;
use super::sending::Sending;

/// Each is all that one core had for this one in a turn.
const MAIL_BATCHES: usize = 1024;

/// An accepted connection, set not to block.
pub struct Socket {
    pub stream: TcpStream,
    pub local: SocketAddr,
    pub peer: SocketAddr,
    /// Its place under the limit on connections, given back when it closes.
    pub permit: tokio::sync::OwnedSemaphorePermit,
}

/// From the control thread.
pub enum Notice {
    Accepted(Socket),
    Stop,
}

pub(super) enum Posted<Done> {
    Notice(Notice),
    Done(Done),
    /// A helper has sent part of a file, or failed to.
    Resume(Box<Sending>, io::Result<usize>),
}

pub struct Mailbox<M: Machine> {
    pub(super) mail: ArrayQueue<Vec<M::Mail>>,
    pub(super) posted: SegQueue<Posted<M::Done>>,
    sleeping: AtomicBool,
    /// The ring polls it. It is never read: each write is an event of its own.
    pub(super) bell: OwnedFd,
}

impl<M: Machine> Mailbox<M> {
    pub fn new() -> io::Result<Arc<Self>> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let (mail, posted) = (ArrayQueue::new(MAIL_BATCHES), SegQueue::new());
        Ok(Arc::new(Self { mail, posted, sleeping: AtomicBool::new(false), bell }))
    }

    pub fn notify(&self, notice: Notice) {
        self.post(Posted::Notice(notice));
    }

    pub(super) fn post(&self, posted: Posted<M::Done>) {
        self.posted.push(posted);
        self.wake();
    }

    /// Empties `outbox`, unless the queue is full.
    pub(super) fn offer(&self, outbox: &mut Vec<M::Mail>) {
        let batch = std::mem::replace(outbox, Vec::with_capacity(outbox.len()));
        match self.mail.push(batch) {
            Ok(()) => self.wake(),
            Err(batch) => *outbox = batch,
        }
    }

    fn wake(&self) {
        // Pairs with the fence in `may_sleep`: either it sees the push, or this sees it asleep.
        fence(Ordering::SeqCst);
        if self.sleeping.load(Ordering::Relaxed) && self.sleeping.swap(false, Ordering::Relaxed) {
            rustix::io::write(&self.bell, &1_u64.to_ne_bytes()).expect("an eventfd takes 2^64 writes");
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.mail.is_empty() && self.posted.is_empty()
    }

    /// If this says yes, anything that arrives before `awake` rings the bell.
    pub(super) fn may_sleep(&self) -> bool {
        self.sleeping.store(true, Ordering::Relaxed);
        fence(Ordering::SeqCst);
        self.is_empty()
    }

    pub(super) fn awake(&self) {
        self.sleeping.store(false, Ordering::Relaxed);
    }
}
