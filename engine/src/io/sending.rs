//! A send, from its first chunk to its last. Memory goes by vectored sends, and files go from the
//! page cache to the socket with `sendfile`, on a helper if the disk might have to be read.

use std::collections::VecDeque;
use std::io::{self, IoSliceMut};
use std::os::fd::AsRawFd;
use std::sync::Arc;

use bytes::Buf;
use io_uring::{opcode, squeue, types};
use rustix::io::ReadWriteFlags;
use rustix::net::sockopt::set_tcp_cork;

use super::disk::{FileRef, failed};
use super::files::descriptor;
use super::mailbox::Socket;
use super::op::Chunk;
use super::writing::iovec;
use crate::model::SocketId;

const MAX_IOVECS: usize = 1024;
/// A smaller range costs less to read, and send along with its neighbours, than to send alone.
const MIN_SENDFILE_BYTES: usize = 8 << 10;
const MAX_GATHER_BYTES: usize = 256 << 10;
/// A send gives way to other connections after this much.
const MAX_STEP_BYTES: usize = 1 << 20;

pub struct Sending {
    pub id: SocketId,
    socket: Arc<Socket>,
    chunks: VecDeque<Chunk>,
    iovecs: Vec<libc::iovec>,
    header: libc::msghdr,
}

// SAFETY: the raw pointers point into `iovecs` and `chunks`, which it owns and which are `Send`.
unsafe impl Send for Sending {}

pub enum Step {
    Finished(io::Result<()>),
    /// Submit this; its result goes to `advance`.
    Submit(squeue::Entry),
    /// Submit this, which completes when the socket has room.
    WaitForRoom(squeue::Entry),
    /// Call `send_file` where it may block; its result goes to `advance`.
    Cold,
}

impl Sending {
    /// Boxed, because the kernel is given the address of `header`.
    pub fn new(id: SocketId, socket: Arc<Socket>, chunks: Vec<Chunk>) -> Box<Self> {
        // SAFETY: all zeros is an empty message header.
        let header = unsafe { std::mem::zeroed() };
        Box::new(Self { id, socket, chunks: chunks.into(), iovecs: Vec::new(), header })
    }

    /// Takes in what the last attempt did, and goes on as far as it can without blocking.
    pub fn advance(&mut self, sent: io::Result<usize>) -> Step {
        // `sendfile` would end each range with a short packet, and wake the peer for it.
        let files = self.chunks.iter().take(4).filter(|chunk| matches!(chunk, Chunk::File { .. }));
        let corked = files.count() > 1 && set_tcp_cork(&self.socket.stream, true).is_ok();
        let step = self.step(sent);
        match corked.then(|| set_tcp_cork(&self.socket.stream, false)) {
            Some(Err(error)) => Step::Finished(Err(error.into())),
            _ => step,
        }
    }

    fn step(&mut self, mut sent: io::Result<usize>) -> Step {
        let socket = types::Fd(self.socket.stream.as_raw_fd());
        let wait_for_room = || Step::WaitForRoom(opcode::PollAdd::new(socket, libc::POLLOUT as u32).build());
        let mut step_bytes = 0;
        loop {
            match sent {
                Ok(count) => {
                    self.consume(count);
                    step_bytes += count;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return wait_for_room(),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Step::Finished(Err(error)),
            }
            if self.chunks.is_empty() {
                return Step::Finished(Ok(()));
            } else if step_bytes > MAX_STEP_BYTES {
                return wait_for_room();
            }
            if let (1, Chunk::Memory(only)) = (self.chunks.len(), &self.chunks[0]) {
                let send = opcode::Send::new(socket, only.as_ptr(), only.len() as u32);
                return Step::Submit(send.flags(libc::MSG_NOSIGNAL).build());
            }
            self.gather();
            sent = match (&self.iovecs[..], &self.chunks[0]) {
                ([], Chunk::File { file, position, size_bytes })
                    if is_cached(file, *position, *size_bytes) =>
                {
                    self.send_file()
                }
                ([], _) => return Step::Cold,
                (all, _) if all.len() == self.chunks.len() => {
                    let send = opcode::SendMsg::new(socket, &raw const self.header);
                    return Step::Submit(send.flags(libc::MSG_NOSIGNAL as u32).build());
                }
                // The ring has no `sendfile`, so what stands before one does not wait a turn.
                _ => self.send_gathered(),
            };
        }
    }

    /// Points `header` at the run of memory at the front, which small cached ranges may join.
    fn gather(&mut self) {
        self.iovecs.clear();
        self.iovecs.reserve(self.chunks.len().min(MAX_IOVECS));
        let mut read_bytes = 0;
        for chunk in self.chunks.iter_mut().take(MAX_IOVECS) {
            if let Chunk::File { file, position, size_bytes } = chunk
                && *size_bytes < MIN_SENDFILE_BYTES
                && read_bytes < MAX_GATHER_BYTES
                && let Some(bytes) = read_cached(file, *position, *size_bytes)
            {
                read_bytes += bytes.len();
                *chunk = Chunk::Memory(bytes.into());
            }
            let Chunk::Memory(bytes) = chunk else { break };
            self.iovecs.push(iovec(bytes));
        }
        self.header.msg_iov = self.iovecs.as_mut_ptr();
        self.header.msg_iovlen = self.iovecs.len() as _;
    }

    fn send_gathered(&self) -> io::Result<usize> {
        let flags = libc::MSG_MORE | libc::MSG_NOSIGNAL;
        // SAFETY: `gather` has just pointed `header` at buffers that `self` owns.
        let sent = unsafe { libc::sendmsg(self.socket.stream.as_raw_fd(), &raw const self.header, flags) };
        usize::try_from(sent).map_err(|_| io::Error::last_os_error())
    }

    /// Sends what the socket will take of the first chunk. It blocks if that is not cached.
    pub fn send_file(&self) -> io::Result<usize> {
        let Some(&Chunk::File { ref file, mut position, size_bytes }) = self.chunks.front() else {
            return Ok(0);
        };
        let count = size_bytes.min(MAX_STEP_BYTES);
        match rustix::fs::sendfile(&self.socket.stream, descriptor(file), Some(&mut position), count) {
            Ok(0) => Err(failed("read", file.path())(io::ErrorKind::UnexpectedEof)),
            Err(rustix::io::Errno::IO) => Err(failed("read", file.path())(rustix::io::Errno::IO)),
            sent => Ok(sent?),
        }
    }

    fn consume(&mut self, mut count: usize) {
        while let Some(chunk) = self.chunks.front_mut() {
            if chunk.size_bytes() > count {
                return match chunk {
                    Chunk::Memory(bytes) => bytes.advance(count),
                    Chunk::File { position, size_bytes, .. } => {
                        *position += count as u64;
                        *size_bytes -= count;
                    }
                };
            }
            count -= chunk.size_bytes();
            self.chunks.pop_front();
        }
    }
}

fn read_cached(file: &FileRef, position: u64, size_bytes: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size_bytes];
    let read = rustix::io::preadv2(
        descriptor(file),
        &mut [IoSliceMut::new(&mut bytes)],
        position,
        ReadWriteFlags::NOWAIT,
    );
    (read == Ok(size_bytes)).then_some(bytes)
}

/// Whether the next step's pages are all in the page cache. Before Linux 6.5 there is no cheap
/// way to ask, and the answer is no.
fn is_cached(file: &FileRef, position: u64, size_bytes: usize) -> bool {
    const SYS_CACHESTAT: libc::c_long = 451;
    let range = [position, size_bytes.min(MAX_STEP_BYTES) as u64];
    let mut counts = [0_u64; 5];
    // SAFETY: the arrays have the layouts of `struct cachestat_range` and `struct cachestat`.
    let status = unsafe {
        libc::syscall(SYS_CACHESTAT, descriptor(file).as_raw_fd(), &raw const range, &raw mut counts, 0)
    };
    let page_bytes = rustix::param::page_size() as u64;
    status == 0 && counts[0] >= (position + range[1]).div_ceil(page_bytes) - position / page_bytes
}
