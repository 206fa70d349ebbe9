//! What the workers of a trial share. None of it is touched for each message.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use tokio::sync::watch;

use super::backlog::Backlog;
use super::payload::Payloads;
use super::schedule::Shape;
use super::timeline::Window;
use super::workload::{Guarantee, Rate, Workload};
use super::{Trial, TrialError};

pub struct Stage {
    pub workload: Workload,
    pub guarantee: Guarantee,
    pub shape: Shape,
    pub payloads: Payloads,
    /// Only at the maximum rate: an open loop waits for nobody.
    pub backlog: Option<Backlog>,
    /// Producers and consumers that are still connecting.
    pub unready: AtomicUsize,
    /// Producers and consumers that have not finished.
    pub running: AtomicUsize,
    /// Producers that have not finished.
    pub producing: AtomicUsize,
    /// Set once all are ready.
    pub window: watch::Sender<Option<Window>>,
    pub stop: watch::Sender<bool>,
    /// Messages that were sent again, counted each time.
    pub retried: AtomicU64,
    /// Times that a unit came under another server.
    pub moves: AtomicU64,
    failure: OnceLock<TrialError>,
    trouble: Mutex<Option<String>>,
}

impl Stage {
    /// `window_bytes` is the most that the driver can have on its way to the target.
    pub fn new(trial: &Trial, shape: Shape, window_bytes: u64) -> Self {
        let workload = trial.workload.clone();
        let clients = workload.producers as usize + workload.consumers as usize * workload.fan_out as usize;
        Self {
            guarantee: trial.guarantee,
            shape,
            payloads: Payloads::new(rand::random(), &workload),
            backlog: (workload.rate == Rate::Max).then(|| {
                Backlog::new(backlog_limit(&workload, window_bytes, trial.cores.len()), workload.fan_out)
            }),
            unready: clients.into(),
            running: clients.into(),
            producing: (workload.producers as usize).into(),
            window: watch::Sender::new(None),
            stop: watch::Sender::new(false),
            retried: 0.into(),
            moves: 0.into(),
            failure: OnceLock::new(),
            trouble: Mutex::new(None),
            workload,
        }
    }

    pub fn producers_finished(&self) -> bool {
        self.producing.load(SeqCst) == 0
    }

    /// Ends the trial. The first failure is kept, since later ones follow from it.
    pub fn fail(&self, error: TrialError) {
        self.failure.get_or_init(|| error);
    }

    pub fn failure(&self) -> Result<(), TrialError> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Remembers an error that is being retried, to explain a deadline that passes later.
    pub fn note_trouble(&self, trouble: String) {
        tracing::debug!("retrying: {trouble}");
        *lock(&self.trouble) = Some(trouble);
    }

    pub fn last_trouble(&self) -> Option<String> {
        lock(&self.trouble).clone()
    }
}

/// For values that are replaced whole, and so are sound even after a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Room for one full window on its way in and another on its way out, well inside what retention keeps.
fn backlog_limit(workload: &Workload, window_bytes: u64, workers: usize) -> u64 {
    const MIN_BYTES: u64 = 4 << 20;
    /// Hundreds of producers would otherwise fill a queue that takes longer to pass than a trial lasts.
    const MAX_BYTES_A_WORKER: u64 = 64 << 20;
    let max_bytes = MAX_BYTES_A_WORKER * workers.max(1) as u64;
    let retained_bytes = workload.disk_budget_bytes / u64::from(workload.replicas) / 4;
    let limit_bytes = window_bytes.saturating_mul(2).clamp(MIN_BYTES, max_bytes).min(retained_bytes);
    (limit_bytes as f64 / workload.size.mean_bytes()).ceil() as u64
}
