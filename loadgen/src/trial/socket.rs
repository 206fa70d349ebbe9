//! All that the generator uses of tokio-uring: its runtime, and a buffered TCP socket.
//!
//! That runtime submits operations only when no task can run. A task that always has work must call
//! [`turn`] between bounded pieces of it.

use std::collections::VecDeque;
use std::io;
use std::net::{Shutdown, SocketAddr};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::{Buf, Bytes, BytesMut};
use rustix::net::sockopt;
use tokio::net::TcpSocket;
use tokio_uring::buf::BoundedBuf;
use tokio_uring::net::TcpStream;

const RING_ENTRIES: u32 = 256;
/// The kernel's limit on the parts of one vectored write.
const WRITE_PARTS_MAX: usize = 1024;
const READ_MIN_BYTES: usize = 16 << 10;

pub type Boxed<T> = Pin<Box<dyn Future<Output = T>>>;

/// Runs `main` on a new ring, on this thread.
pub fn block_on<T>(main: impl Future<Output = T>) -> io::Result<T> {
    Ok(tokio_uring::Runtime::new(tokio_uring::builder().entries(RING_ENTRIES))?.block_on(main))
}

/// Returns once the ring has submitted what was queued, and has reaped what was complete.
pub async fn turn() -> io::Result<()> {
    tokio_uring::no_op().await
}

/// Connects through tokio, since tokio-uring can set no option beforehand.
async fn dial(address: SocketAddr) -> io::Result<std::net::TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // BBR paces even loopback, with a timer for each packet, and pacing outlasts a later change.
    if address.ip().to_canonical().is_loopback() && sockopt::set_tcp_congestion(&socket, "reno").is_err() {
        tracing::debug!("keeping the host's congestion control towards {address}");
    }
    socket.set_nodelay(true)?;
    let stream = socket.connect(address).await?.into_std()?;
    // The ring does the waiting.
    stream.set_nonblocking(false).map(|()| stream)
}

/// A connection with at most one read and one write in flight.
pub struct Socket {
    stream: Rc<TcpStream>,
    outbox: VecDeque<Bytes>,
    writing: Option<Boxed<io::Result<usize>>>,
    reading: Option<Boxed<(io::Result<usize>, BytesMut)>>,
    /// What has been read and not yet taken. It is lent to the kernel, and empty, while a read is in flight.
    pub inbox: BytesMut,
    pub queued_bytes: u64,
    pub written_bytes: u64,
    pub read_bytes: u64,
}

impl Socket {
    pub async fn connect(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::from_std(dial(address).await?);
        Ok(Self {
            stream: Rc::new(stream),
            outbox: VecDeque::new(),
            writing: None,
            reading: None,
            inbox: BytesMut::new(),
            queued_bytes: 0,
            written_bytes: 0,
            read_bytes: 0,
        })
    }

    pub fn queue(&mut self, part: Bytes) {
        if !part.is_empty() {
            self.queued_bytes += part.len() as u64;
            self.outbox.push_back(part);
        }
    }

    /// Ready when bytes have moved either way. The next read has room for at least `expected_bytes`.
    pub fn poll(&mut self, cx: &mut Context<'_>, expected_bytes: usize) -> Poll<io::Result<()>> {
        let (wrote, read) = (self.poll_write(cx), self.poll_read(cx, expected_bytes));
        if wrote? | read? { Poll::Ready(Ok(())) } else { Poll::Pending }
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> io::Result<bool> {
        if self.outbox.is_empty() {
            return Ok(false);
        }
        let writing = self.writing.get_or_insert_with(|| {
            let stream = Rc::clone(&self.stream);
            let parts: Vec<Bytes> = self.outbox.iter().take(WRITE_PARTS_MAX).cloned().collect();
            Box::pin(async move { stream.writev(parts).await.0 })
        });
        let Poll::Ready(result) = writing.as_mut().poll(cx) else { return Ok(false) };
        self.writing = None;
        let mut left_bytes = result?;
        self.written_bytes += left_bytes as u64;
        while let Some(part) = self.outbox.front_mut() {
            if left_bytes < part.len() {
                part.advance(left_bytes);
                break;
            }
            left_bytes -= part.len();
            self.outbox.pop_front();
        }
        Ok(true)
    }

    fn poll_read(&mut self, cx: &mut Context<'_>, expected_bytes: usize) -> io::Result<bool> {
        let reading = self.reading.get_or_insert_with(|| {
            let stream = Rc::clone(&self.stream);
            let mut buffer = std::mem::take(&mut self.inbox);
            buffer.reserve(expected_bytes.max(READ_MIN_BYTES));
            Box::pin(async move {
                let filled = buffer.len();
                let (result, rest) = stream.read(buffer.slice(filled..)).await;
                (result, rest.into_inner())
            })
        });
        let Poll::Ready((result, buffer)) = reading.as_mut().poll(cx) else { return Ok(false) };
        self.reading = None;
        self.inbox = buffer;
        match result? {
            0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the broker closed the connection")),
            count => {
                self.read_bytes += count as u64;
                Ok(true)
            }
        }
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // Closing cancels nothing: only this ends the operations in flight. It fails if the peer was first.
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_loopback_connection_is_neither_paced_nor_delayed() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let stream = block_on(dial(listener.local_addr().unwrap())).unwrap().unwrap();
        assert_eq!(sockopt::tcp_congestion(&stream).unwrap(), "reno");
        assert!(stream.nodelay().unwrap());
    }
}
