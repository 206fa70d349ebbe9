//! The driver for any cluster that speaks the Kafka protocol.
//!
//! Topics and metadata are handled off the workers, by blocking calls (`session`, `cluster`, `topics`,
//! `router`). The workers only produce and fetch (`link`, `batcher`, `request`, `producer`, `consumer`,
//! `cursor`).

mod batcher;
mod cluster;
mod consumer;
mod cursor;
mod link;
mod producer;
mod request;
mod router;
mod session;
mod topics;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use kafka_protocol::ResponseError;
use tokio::time::{Interval, MissedTickBehavior};

use self::cluster::Cluster;
use self::router::{Board, Router};
use self::topics::{Layout, Topics};
use super::conductor::conduct;
use super::driver::{Driver, Sink, Source};
use super::schedule::Shape;
use super::stage::Stage;
use super::workload::Acks;
use super::{Observer, Outcome, Trial, TrialError};

/// Brokers remember this many batches of an idempotent producer for each partition.
const IDEMPOTENT_IN_FLIGHT_MAX: u32 = 5;
/// The pause before anything is tried again.
const BACK_OFF: Duration = Duration::from_millis(50);

struct Kafka {
    layout: Layout,
    board: Board,
    /// An id and an epoch for each producer, if they are idempotent.
    identities: Vec<(i64, i16)>,
}

impl Driver for Kafka {
    async fn produce(&self, source: &mut Source) -> Result<(), TrialError> {
        producer::run(self, source).await
    }

    async fn consume(&self, sink: &mut Sink) -> Result<(), TrialError> {
        consumer::run(self, sink).await
    }
}

pub fn run(
    trial: &Trial,
    shape: Shape,
    bootstrap: &str,
    cancel: &AtomicBool,
    observer: &mut dyn Observer,
) -> Result<Outcome, TrialError> {
    check_idempotence(trial)?;
    let layout = Layout::new(trial)?;
    let mut cluster = Cluster::connect(bootstrap)?;
    cluster.check_support(trial)?;
    let producers = if trial.guarantee.idempotent { trial.workload.producers } else { 0 };
    let identities = (0..producers).map(|_| cluster.new_producer(cancel)).collect::<Result<_, _>>()?;
    if cancel.load(SeqCst) {
        return Err(TrialError::Cancelled);
    }
    let mut topics = Topics::new(cluster.fork(), &layout);
    let notes = topics.create(trial, &layout)?;

    let (workload, brokers) = (&trial.workload, cluster.brokers.len());
    let window_bytes = batcher::round_bytes(workload, brokers) as u64;
    let window_bytes =
        window_bytes.saturating_mul(u64::from(workload.producers) * u64::from(workload.in_flight));
    let stage = Arc::new(Stage::new(trial, shape, window_bytes));
    let kafka = Arc::new(Kafka { board: Board::new(workload.units(), brokers), layout, identities });
    let mut router = Router::new(cluster, &kafka, &stage);
    router.await_leaders(cancel)?;
    let evidence = thread::scope(|scope| {
        let following = thread::Builder::new().name("load-routes".to_owned());
        let following = following
            .spawn_scoped(scope, || router.follow())
            .map_err(|error| TrialError::Failed(format!("cannot start a thread: {error}")))?;
        kafka.board.attach(following.thread().clone());
        let evidence = conduct(trial, &stage, &kafka, cancel, observer);
        following.thread().unpark();
        evidence
    })?;

    let mut outcome = evidence.judge(trial, brokers);
    outcome.notes.extend(notes);
    outcome.left_behind = topics.delete();
    Ok(outcome)
}

fn check_idempotence(trial: &Trial) -> Result<(), TrialError> {
    let (mode, in_flight) = (&trial.mode, trial.workload.in_flight);
    if !trial.guarantee.idempotent {
        Ok(())
    } else if trial.guarantee.acks != Acks::All {
        Err(TrialError::Unsupported(format!("{mode} is idempotent, for which Kafka needs acks=all")))
    } else if in_flight > IDEMPOTENT_IN_FLIGHT_MAX {
        Err(TrialError::Unsupported(format!(
            "{mode} is idempotent, for which Kafka allows {IDEMPOTENT_IN_FLIGHT_MAX} requests in flight, not \
             {in_flight}; lower that, or add producers"
        )))
    } else {
        Ok(())
    }
}

/// Paces a client's retries, and its checks on silent connections.
fn ticker() -> Interval {
    let mut ticker = tokio::time::interval(BACK_OFF);
    ticker.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticker
}

/// A broker's error, with its own words escaped, since they end up on a terminal.
fn describe(error: ResponseError, message: Option<&str>) -> String {
    let words = message.filter(|words| !words.is_empty()).map(|words| format!(", {words:?}"));
    format!("{error:?} (error {}{})", error.code(), words.unwrap_or_default())
}
