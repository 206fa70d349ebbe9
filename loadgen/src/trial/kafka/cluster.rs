//! Asks a cluster, through whichever of its brokers answers.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiKey, InitProducerIdRequest, MetadataRequest, MetadataResponse, TopicName};
use kafka_protocol::protocol::Request;

use super::super::workload::Compression;
use super::super::{Trial, TrialError};
use super::session::{PROMPT, Session};
use super::{BACK_OFF, describe};

/// A broker that has just started must first get a block of ids from the controller.
const PRODUCER_ID_PATIENCE: Duration = Duration::from_secs(15);
const FIRST_PRODUCE_WITH_ZSTD: i16 = 7;
const FIRST_FETCH_WITH_ZSTD: i16 = 10;

/// Errors that are strings are whole lines.
pub struct Cluster {
    bootstrap: Vec<String>,
    /// `HOST:PORT` by node id, as last advertised.
    pub brokers: BTreeMap<i32, String>,
    controller: i32,
    /// With the name by which it was opened.
    session: Option<(String, Session)>,
}

impl Cluster {
    pub fn connect(bootstrap: &str) -> Result<Self, TrialError> {
        let bootstrap = bootstrap.split(',').map(|name| name.trim().to_owned()).collect();
        let mut cluster = Self { bootstrap, brokers: BTreeMap::new(), controller: -1, session: None };
        cluster.metadata(&[]).map_err(TrialError::Failed)?;
        Ok(cluster)
    }

    /// Another handle, which makes its own connections.
    pub fn fork(&self) -> Self {
        Self { bootstrap: self.bootstrap.clone(), brokers: self.brokers.clone(), session: None, ..*self }
    }

    /// Refuses a trial that this cluster could run only as something else.
    pub fn check_support(&mut self, trial: &Trial) -> Result<(), TrialError> {
        let (replicas, brokers) = (trial.workload.replicas, self.brokers.len());
        let (name, session) = self.session().map_err(TrialError::Failed)?;
        let version = |api| {
            session
                .version(api)
                .map_err(|cause| format!("the broker at {name} cannot run {}: {cause}", trial.mode))
        };
        for api in [ApiKey::ListOffsets, ApiKey::CreateTopics, ApiKey::DeleteTopics] {
            version(api).map_err(TrialError::Failed)?;
        }
        let produce = version(ApiKey::Produce).map_err(TrialError::Failed)?;
        let fetch = version(ApiKey::Fetch).map_err(TrialError::Failed)?;
        if trial.guarantee.idempotent {
            version(ApiKey::InitProducerId).map_err(TrialError::Unsupported)?;
        }
        let has_zstd = produce >= FIRST_PRODUCE_WITH_ZSTD && fetch >= FIRST_FETCH_WITH_ZSTD;
        if trial.workload.compression == Compression::Zstd && !has_zstd {
            return Err(TrialError::Unsupported(format!("the broker at {name} is too old for zstd")));
        }
        if usize::from(replicas) > brokers {
            return Err(TrialError::Unsupported(format!(
                "{replicas} replicas need as many brokers, and the cluster at {name} has {brokers}"
            )));
        }
        Ok(())
    }

    /// Never creates a topic.
    pub fn metadata(&mut self, topics: &[TopicName]) -> Result<MetadataResponse, String> {
        let topics = topics.iter().map(|name| MetadataRequestTopic::default().with_name(Some(name.clone())));
        let request = MetadataRequest::default()
            .with_topics(Some(topics.collect()))
            .with_allow_auto_topic_creation(false);
        let response = self.call(&request, PROMPT)?;
        let brokers = response.brokers.iter().map(|broker| {
            let (host, port) = (broker.host.escape_debug(), broker.port);
            let bare_ipv6 = broker.host.contains(':') && !broker.host.starts_with('[');
            (broker.node_id.0, if bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
        });
        self.brokers = brokers.collect();
        self.controller = response.controller_id.0;
        Ok(response)
    }

    /// Returns the id and epoch of a new idempotent producer.
    pub fn new_producer(&mut self, cancel: &AtomicBool) -> Result<(i64, i16), TrialError> {
        let request = InitProducerIdRequest::default().with_transactional_id(None);
        let deadline = Instant::now() + PRODUCER_ID_PATIENCE;
        while !cancel.load(SeqCst) {
            let response = self.call(&request, PRODUCER_ID_PATIENCE).map_err(TrialError::Failed)?;
            match ResponseError::try_from_code(response.error_code) {
                None => return Ok((response.producer_id.0, response.producer_epoch)),
                Some(error) if error.is_retriable() && Instant::now() < deadline => {
                    std::thread::sleep(BACK_OFF)
                }
                Some(error) => {
                    let error = describe(error, None);
                    return Err(TrialError::Unsupported(format!(
                        "the target refused an idempotent producer: {error}"
                    )));
                }
            }
        }
        Err(TrialError::Cancelled)
    }

    /// Makes the next call go to the controller, which alone changes topics in older clusters.
    pub fn turn_to_controller(&mut self) -> Result<(), String> {
        // A connection that has lain idle through a long trial may have been closed.
        self.session = None;
        self.metadata(&[])?;
        if let Some(name) = self.brokers.get(&self.controller) {
            let session = Session::open(name).map_err(|cause| advertised_in_vain(name, &cause))?;
            self.session = Some((name.clone(), session));
        }
        Ok(())
    }

    pub fn call<R: Request>(&mut self, request: &R, patience: Duration) -> Result<R::Response, String> {
        let (name, session) = self.session()?;
        let result = session.call(request, patience).map_err(|cause| unreachable(name, &cause));
        result.inspect_err(|_| self.session = None)
    }

    fn session(&mut self) -> Result<&mut (String, Session), String> {
        let session = match self.session.take() {
            Some(session) => session,
            None => self.open_any()?,
        };
        Ok(self.session.insert(session))
    }

    fn open_any(&self) -> Result<(String, Session), String> {
        let others = self.brokers.values().filter(|name| !self.bootstrap.contains(name));
        let mut first_failure = None;
        for name in self.bootstrap.iter().chain(others) {
            match Session::open(name) {
                Ok(session) => return Ok((name.clone(), session)),
                Err(cause) => first_failure.get_or_insert_with(|| unreachable(name, &cause)),
            };
        }
        Err(first_failure.unwrap_or_default())
    }
}

fn unreachable(name: &str, cause: &str) -> String {
    format!("cannot reach a Kafka broker at {name}: {cause}")
}

pub fn advertised_in_vain(name: &str, cause: &str) -> String {
    format!(
        "{}; the cluster advertises that address, so check its advertised.listeners",
        unreachable(name, cause)
    )
}
