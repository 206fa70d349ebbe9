//! Accepts connections on the control thread, and deals Kafka's out to the cores in turn.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use rustix::net::sockopt;
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::StartError;
use super::claim::while_being_released;
use crate::admin::{Metrics, http};
use crate::complain::complain;
use crate::io::{Mailbox, Notice, Socket};
use crate::shard::Shard;

const BACKLOG: i32 = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);
/// A peer that takes nothing for this long is cut off, which frees the segments that it pins.
const SEND_PATIENCE_MS: u32 = 10 * 60 * 1000;

pub struct Listeners {
    kafka: Option<TcpListener>,
    http: Option<TcpListener>,
    max_connections: usize,
}

impl Listeners {
    pub fn bind(
        kafka: Option<SocketAddr>,
        http: Option<SocketAddr>,
        max_connections: usize,
    ) -> Result<Self, StartError> {
        Ok(Self { kafka: kafka.map(bind).transpose()?, http: http.map(bind).transpose()?, max_connections })
    }

    pub fn addresses(&self) -> Vec<(&'static str, SocketAddr)> {
        let listeners = [("kafka", &self.kafka), ("http", &self.http)].into_iter();
        listeners
            .filter_map(|(protocol, listener)| Some((protocol, listener.as_ref()?.local_addr().ok()?)))
            .collect()
    }

    /// Returns only if a listener cannot be used at all.
    pub async fn serve(self, cores: &[Arc<Mailbox<Shard>>], metrics: Arc<[Arc<Metrics>]>) -> io::Result<()> {
        let permits = Arc::new(Semaphore::new(self.max_connections));
        let mut accepted = 0;
        let kafka = accept(self.kafka, &permits, |stream, permit| {
            cores[accepted % cores.len()].notify(Notice::Accepted(prepare(stream, permit)?));
            accepted += 1;
            Ok(())
        });
        let http = accept(self.http, &permits, |stream, permit| {
            let served = http::serve(stream, metrics.clone());
            tokio::spawn(async move { (served.await, drop(permit)) });
            Ok(())
        });
        tokio::try_join!(kafka, http).map(drop)
    }
}

fn bind(address: SocketAddr) -> Result<TcpListener, StartError> {
    let bind = || {
        let listener = TcpListener::bind(address)?;
        rustix::net::listen(&listener, BACKLOG)?;
        // Loopback has no congestion, yet BBR paces it with a timer for each packet, which can take a
        // fifth of a core. Reno does not pace, and every user may choose it.
        if address.ip().to_canonical().is_loopback()
            && sockopt::set_tcp_congestion(&listener, "reno").is_err()
        {
            tracing::debug!("keeping the host's congestion control on {address}");
        }
        listener.set_nonblocking(true).map(|()| listener)
    };
    while_being_released(io::ErrorKind::AddrInUse, bind)
        .map_err(|cause| StartError::Listen { address, cause })
}

async fn accept(
    listener: Option<TcpListener>,
    permits: &Arc<Semaphore>,
    mut take: impl FnMut(TcpStream, OwnedSemaphorePermit) -> io::Result<()>,
) -> io::Result<()> {
    let Some(listener) = listener else { return std::future::pending().await };
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => match permits.clone().try_acquire_owned() {
                Ok(permit) => {
                    take(stream, permit).unwrap_or_else(|error| complain!("dropping {peer}: {error}"))
                }
                Err(_) => complain!(
                    "refusing {peer}: too many connections; raise the open-file limit (`ulimit -Hn`)"
                ),
            },
            Err(error) => {
                complain!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

fn prepare(stream: TcpStream, permit: OwnedSemaphorePermit) -> io::Result<Socket> {
    let stream = stream.into_std()?;
    stream.set_nodelay(true)?;
    sockopt::set_socket_keepalive(&stream, true)?;
    sockopt::set_tcp_user_timeout(&stream, SEND_PATIENCE_MS)?;
    let (local, peer) = (stream.local_addr()?, stream.peer_addr()?);
    Ok(Socket { stream, local, peer, permit })
}
