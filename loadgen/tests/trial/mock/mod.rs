//! A small in-memory Kafka cluster on loopback, which misbehaves on request.

mod apis;
mod log;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use ackbench_wire::kafka::frame;
use bytes::BytesMut;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

pub use self::log::{Fault, Log};

/// A lone log comes back shorter. Until then fetches stop at `offsets.end`; it happens when a consumer
/// has come that far and the last fence is in. Later records move up, as if they had refilled the log.
#[derive(Clone)]
pub struct Cut {
    pub offsets: Range<usize>,
    /// The consumer's connection is closed.
    pub hang_up: bool,
    /// Every partition goes to the next broker.
    pub move_leaders: bool,
    /// Retention then removes this many messages.
    pub expire: usize,
}

/// What the cluster does wrong. Messages are numbered from 0, and so are Produce requests that have some.
#[derive(Clone, Default)]
pub struct Script {
    pub faults: BTreeMap<u64, Fault>,
    /// Before each of these requests, every partition goes to the next broker.
    pub move_leaders_at: Vec<u64>,
    /// Before this request, the same happens, and the old leader never speaks again.
    pub hang_leader_at: Option<u64>,
    /// These requests are carried out, and then the connection is closed without an answer.
    pub lose_ack_at: Vec<u64>,
    /// The batches of this request and all later ones get this error.
    pub refuse_from: Option<(u64, ResponseError)>,
    /// Before this request, the broker stands still this long.
    pub stall_at: Option<(u64, Duration)>,
    /// Retention removes this many messages from each log before any can be read.
    pub expire: usize,
    pub cut: Option<Cut>,
    /// Fetches never return a message.
    pub withhold: bool,
    /// Only the oldest version that the driver speaks is offered of each API.
    pub old_versions: bool,
    pub without_api: Option<ApiKey>,
    pub refuse_topics: Option<ResponseError>,
    /// So many requests to delete topics get their connection closed instead.
    pub ignore_deletions: u32,
    pub refuse_deletion: Option<ResponseError>,
    /// Topics get this `flush.messages`, whatever was asked for.
    pub forced_flush: Option<&'static str>,
}

#[derive(Default)]
pub struct State {
    pub script: Script,
    pub topics: BTreeMap<String, Vec<Log>>,
    /// The settings of every topic that was ever created.
    pub created: Vec<BTreeMap<String, String>>,
    /// The attributes of every batch of messages that was received, and the acks that it asked for.
    pub batches: Vec<(i16, i16)>,
    pub messages: u64,
    requests: u64,
    /// Partition `p` is led by broker `(p + moves) % brokers`.
    moves: usize,
    hung: Option<usize>,
    hang_up: bool,
    producer_ids: i64,
    closed: bool,
}

struct Shared {
    addresses: Vec<SocketAddr>,
    state: Mutex<State>,
    changed: Condvar,
}

pub struct Cluster(Arc<Shared>);

impl Cluster {
    /// A topic that was there before the trial, and must be there after it.
    pub const BYSTANDER: &str = "ackbench-orders";

    pub fn start(brokers: usize, script: Script) -> Self {
        let listeners: Vec<_> = (0..brokers).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let topics = [(Self::BYSTANDER.to_owned(), Vec::new())].into();
        let shared = Arc::new(Shared {
            addresses: listeners.iter().map(|listener| listener.local_addr().unwrap()).collect(),
            state: Mutex::new(State { script, topics, ..State::default() }),
            changed: Condvar::new(),
        });
        for (node, listener) in listeners.into_iter().enumerate() {
            let shared = Arc::clone(&shared);
            thread::spawn(move || {
                for stream in listener.incoming().flatten().take_while(|_| !shared.lock().closed) {
                    let broker = Broker { shared: Arc::clone(&shared), node };
                    thread::spawn(move || broker.serve(stream));
                }
            });
        }
        Self(shared)
    }

    pub fn bootstrap(&self) -> String {
        self.0.addresses[0].to_string()
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Ok(mut state) = self.0.state.lock() {
            state.closed = true;
        }
        self.0.changed.notify_all();
        self.0.addresses.iter().for_each(|address| drop(TcpStream::connect(address)));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

struct Broker {
    shared: Arc<Shared>,
    node: usize,
}

impl Broker {
    /// One request at a time, in order, as Kafka does.
    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        loop {
            let mut request = BytesMut::zeroed(frame::SIZE_BYTES);
            stream.read_exact(&mut request)?;
            request.resize(frame::length(&request, usize::MAX).unwrap().unwrap(), 0);
            stream.read_exact(&mut request[frame::SIZE_BYTES..])?;
            let response = self.answer(request.freeze());
            let hangs = |state: &mut State| state.hung == Some(self.node) && !state.closed;
            drop(self.shared.changed.wait_while(self.shared.lock(), hangs).unwrap());
            let Some(response) = response else { return Ok(()) };
            stream.write_all(&response)?;
        }
    }
}
