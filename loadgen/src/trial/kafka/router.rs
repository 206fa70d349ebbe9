//! Follows which broker leads each partition, on a thread of its own, so that no worker ever blocks on it.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use kafka_protocol::messages::ApiKey;

use super::super::TrialError;
use super::super::stage::{Stage, lock};
use super::cluster::{Cluster, advertised_in_vain};
use super::session::Session;
use super::{BACK_OFF, Kafka};

/// For every new partition to have a leader.
const LEADERS_PATIENCE: Duration = Duration::from_secs(30);
/// For a leader's advertised address to work, before the trial.
const ADDRESS_PATIENCE: Duration = Duration::from_secs(3);
/// A trial fails when every broker has refused connections for this long. A frozen one refuses none.
const OUTAGE_MAX: Duration = Duration::from_secs(10);
const IDLE_POLL: Duration = Duration::from_secs(1);

/// A broker that has led some partition, and the versions agreed with it.
#[derive(Clone, Debug)]
pub struct Broker {
    name: String,
    pub address: SocketAddr,
    pub produce_version: i16,
    pub fetch_version: i16,
    pub list_offsets_version: i16,
}

#[derive(Clone, Debug)]
pub struct Routes {
    /// Only ever added to, so that an index keeps its meaning.
    pub brokers: Vec<Broker>,
    /// By unit, an index into `brokers`.
    pub leaders: Vec<Option<usize>>,
}

/// Where the router, the producers and the consumers leave word for each other.
pub struct Board {
    /// The size of the cluster when the trial began.
    pub brokers: usize,
    routes: Mutex<Arc<Routes>>,
    doubted: AtomicBool,
    router: OnceLock<Thread>,
    /// By unit, the offset that follows the last fence to be acked.
    pub ends: Vec<AtomicI64>,
    /// By unit, how often something has happened that may have cut its log back.
    faults: Vec<AtomicU64>,
}

impl Board {
    pub fn new(units: usize, brokers: usize) -> Self {
        Self {
            brokers,
            routes: Mutex::new(Arc::new(Routes { brokers: Vec::new(), leaders: vec![None; units] })),
            doubted: AtomicBool::new(false),
            router: OnceLock::new(),
            ends: (0..units).map(|_| AtomicI64::new(0)).collect(),
            faults: (0..units).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    pub fn attach(&self, router: Thread) {
        self.router.get_or_init(|| router);
    }

    pub fn routes(&self) -> Arc<Routes> {
        Arc::clone(&lock(&self.routes))
    }

    /// Has the unit read again once it is drained.
    pub fn note_fault(&self, unit: u32) {
        self.faults[unit as usize].fetch_add(1, SeqCst);
    }

    pub fn faults(&self, unit: u32) -> u64 {
        self.faults[unit as usize].load(SeqCst)
    }

    /// Asks for the routes to be looked up again.
    pub fn doubt(&self) {
        if !self.doubted.swap(true, SeqCst) {
            self.router.get().inspect(|router| router.unpark());
        }
    }
}

enum Setback {
    /// No broker gave metadata.
    Outage(String),
    /// A leader cannot be reached at its advertised address.
    Address(String),
    Leaderless(String),
}

pub struct Router<'a> {
    cluster: Cluster,
    kafka: &'a Kafka,
    stage: &'a Stage,
    /// By unit, the node that last led it.
    last_leaders: Vec<Option<i32>>,
}

impl<'a> Router<'a> {
    pub fn new(cluster: Cluster, kafka: &'a Kafka, stage: &'a Stage) -> Self {
        Self { cluster, kafka, stage, last_leaders: vec![None; stage.workload.units()] }
    }

    pub fn await_leaders(&mut self, cancel: &AtomicBool) -> Result<(), TrialError> {
        let began = Instant::now();
        while !cancel.load(SeqCst) {
            let (patience, message) = match self.refresh() {
                Ok(()) => return Ok(()),
                Err(Setback::Outage(message) | Setback::Address(message)) => (ADDRESS_PATIENCE, message),
                Err(Setback::Leaderless(message)) => (LEADERS_PATIENCE, message),
            };
            if began.elapsed() >= patience {
                return Err(TrialError::Failed(message));
            }
            thread::sleep(BACK_OFF);
        }
        Err(TrialError::Cancelled)
    }

    /// Answers doubts until the trial stops.
    pub fn follow(&mut self) {
        let mut refused_since = None;
        while !*self.stage.stop.borrow() {
            if !self.kafka.board.doubted.swap(false, SeqCst) {
                thread::park_timeout(IDLE_POLL);
                continue;
            }
            let began = Instant::now();
            match self.refresh() {
                Ok(()) => refused_since = None,
                Err(setback) => {
                    let refused =
                        matches!(setback, Setback::Outage(_)) && began.elapsed() < super::session::PROMPT;
                    let (Setback::Outage(message) | Setback::Address(message) | Setback::Leaderless(message)) =
                        setback;
                    refused_since = refused_since.or(Some(began)).filter(|_| refused);
                    if refused_since.is_some_and(|since| since.elapsed() > OUTAGE_MAX) {
                        self.stage.fail(TrialError::Failed(format!("the target went away: {message}")));
                    }
                    self.stage.note_trouble(message);
                    self.kafka.board.doubt();
                }
            }
            thread::sleep(BACK_OFF);
        }
    }

    /// Publishes what it could find out, even if that is not everything.
    fn refresh(&mut self) -> Result<(), Setback> {
        let Kafka { layout, board, .. } = self.kafka;
        let metadata = self.cluster.metadata(&layout.names).map_err(Setback::Outage)?;
        let mut routes = Routes::clone(&board.routes());
        routes.leaders.fill(None);
        let mut reached = HashMap::default();
        for topic in &metadata.topics {
            for partition in &topic.partitions {
                let node = partition.leader_id.0;
                let unit = topic.name.as_ref().and_then(|name| layout.unit(name, partition.partition_index));
                let (Some(unit), Some(name)) = (unit, self.cluster.brokers.get(&node)) else { continue };
                let broker = reached.entry(node).or_insert_with(|| reach(&mut routes.brokers, name));
                routes.leaders[unit as usize] = broker.as_ref().ok().copied();
                if self.last_leaders[unit as usize].replace(node).is_some_and(|last| last != node) {
                    self.stage.moves.fetch_add(1, SeqCst);
                    board.note_fault(unit);
                }
            }
        }
        let leaderless = routes.leaders.iter().position(Option::is_none);
        *lock(&board.routes) = Arc::new(routes);
        match (reached.into_values().find_map(Result::err), leaderless) {
            (Some(message), _) => Err(Setback::Address(message)),
            (None, Some(unit)) => {
                Err(Setback::Leaderless(format!("{} has no leader", layout.label(unit as u32))))
            }
            (None, None) => Ok(()),
        }
    }
}

/// Returns the broker's index, after agreeing on versions with it if it is new.
fn reach(brokers: &mut Vec<Broker>, name: &str) -> Result<usize, String> {
    let known = brokers.iter().rposition(|broker| broker.name == name);
    // A broker that is restarted elsewhere keeps its name and gets another address.
    let has_address = |&index: &usize| {
        std::net::ToSocketAddrs::to_socket_addrs(name)
            .map_or(true, |mut addresses| addresses.any(|address| address == brokers[index].address))
    };
    if let Some(index) = known.filter(has_address) {
        return Ok(index);
    }
    let session = Session::open(name).map_err(|cause| advertised_in_vain(name, &cause))?;
    let version =
        |api| session.version(api).map_err(|cause| format!("cannot use the broker at {name}: {cause}"));
    brokers.push(Broker {
        name: name.to_owned(),
        address: session.address,
        produce_version: version(ApiKey::Produce)?,
        fetch_version: version(ApiKey::Fetch)?,
        list_offsets_version: version(ApiKey::ListOffsets)?,
    });
    Ok(brokers.len() - 1)
}
