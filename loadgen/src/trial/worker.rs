//! One pinned thread, which runs its share of the producers and consumers.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::Sender;
use std::time::Duration;

use core_affinity::CoreId;
use tokio::task::spawn_local;

use super::audit::{Audit, Ledger};
use super::clock::{now_ns, working_ns};
use super::driver::{Driver, Seat, Sink, Source};
use super::meter::{Meter, Totals};
use super::stage::Stage;
use super::steal::RunQueue;
use super::timeline::Slice;
use super::{TrialError, socket};

/// How often an idle worker closes slices, and a busy one looks at its CPU time.
const TICK: Duration = Duration::from_millis(50);

/// What one worker, or all together, found.
#[derive(Debug, Default)]
pub struct Harvest {
    pub totals: Totals,
    /// With their producers' numbers.
    pub ledgers: Vec<(u16, Ledger)>,
    pub audits: Vec<Audit>,
    pub abandoned: u64,
    /// The share of the window in which the busiest worker was working or waiting for its CPU.
    pub busy: Option<f64>,
}

impl Harvest {
    pub fn add(&mut self, other: Self) {
        self.totals.add(&other.totals);
        self.ledgers.extend(other.ledgers);
        self.audits.extend(other.audits);
        self.abandoned += other.abandoned;
        self.busy = self.busy.into_iter().chain(other.busy).reduce(f64::max);
    }
}

pub struct Worker<D> {
    pub index: usize,
    pub workers: usize,
    pub core: usize,
    pub stage: Arc<Stage>,
    pub driver: Arc<D>,
    pub slices: Sender<Slice>,
}

impl<D: Driver> Worker<D> {
    /// Runs on the calling thread until the stage says stop.
    pub fn run(self) -> Result<Harvest, TrialError> {
        let core = self.core;
        if core >= rustix::thread::CpuSet::MAX_CPU || !core_affinity::set_for_current(CoreId { id: core }) {
            return Err(TrialError::Failed(format!(
                "cannot pin a generator worker to CPU {core}; choose one that this process may use"
            )));
        }
        socket::block_on(self.work()).map_err(|error| {
            let advice = ackbench_engine::check_io_uring().err().map(|advice| advice.to_string());
            TrialError::Failed(advice.unwrap_or_else(|| format!("cannot start a generator worker: {error}")))
        })?
    }

    async fn work(self) -> Result<Harvest, TrialError> {
        let meter = Rc::new(RefCell::new(Meter::new(self.slices.clone())));
        let seat = Seat { stage: Arc::clone(&self.stage), meter };
        let workload = &self.stage.workload;
        // Dealt out like cards, producers first, so that two workers put a lone pair on a core each.
        let is_ours = |client: u32| client as usize % self.workers == self.index;

        let producers = (0..workload.producers).filter(|&number| is_ours(number)).map(|number| {
            let (mut source, driver) = (Source::new(seat.clone(), number as u16), Arc::clone(&self.driver));
            let stage = Arc::clone(&self.stage);
            spawn_local(async move {
                if attend(&stage, driver.produce(&mut source)).await {
                    stage.producing.fetch_sub(1, SeqCst);
                }
                source
            })
        });
        let producers: Vec<_> = producers.collect();
        let consumers = 0..workload.consumers * workload.fan_out;
        let consumers = consumers.filter(|number| is_ours(workload.producers + number)).map(|number| {
            let mut sink = Sink::new(seat.clone(), number / workload.consumers, number % workload.consumers);
            let (stage, driver) = (Arc::clone(&self.stage), Arc::clone(&self.driver));
            spawn_local(async move {
                attend(&stage, driver.consume(&mut sink)).await;
                sink
            })
        });
        let consumers: Vec<_> = consumers.collect();

        let mut harvest = Harvest { busy: watch(&seat).await, ..Harvest::default() };
        let crashed = |error| TrialError::Failed(format!("a generator task crashed: {error}"));
        for task in producers {
            let source = task.await.map_err(crashed)?;
            harvest.abandoned += source.abandoned;
            harvest.ledgers.push((source.producer, source.ledger));
        }
        for task in consumers {
            harvest.audits.extend(task.await.map_err(crashed)?.audits);
        }
        let mut meter = seat.meter.borrow_mut();
        meter.advance(now_ns());
        harvest.totals = std::mem::take(&mut meter.totals);
        Ok(harvest)
    }
}

async fn stopped(stage: &Stage) {
    // This cannot fail while the stage holds the sender.
    let _ = stage.stop.subscribe().wait_for(|&stop| stop).await;
}

/// Runs a client until it ends or the trial does, and says whether it finished its work.
async fn attend(stage: &Stage, client: impl Future<Output = Result<(), TrialError>>) -> bool {
    let result = tokio::select! {
        biased;
        () = stopped(stage) => return false,
        result = client => result,
    };
    let finished = result.map_err(|error| stage.fail(error)).is_ok();
    stage.running.fetch_sub(1, SeqCst);
    finished
}

/// Keeps the timeline moving until the trial stops, and returns how busy the thread was in the window.
async fn watch(seat: &Seat) -> Option<f64> {
    let run_queue = RunQueue::open();
    let mut samples: Option<[(u64, u64); 2]> = None;
    while tokio::time::timeout(TICK, stopped(&seat.stage)).await.is_err() {
        let Some(window) = *seat.stage.window.borrow() else { continue };
        let now_ns = now_ns();
        let mut meter = seat.meter.borrow_mut();
        meter.start(window);
        meter.advance(now_ns);
        if window.contains(now_ns) {
            let sample = (now_ns, working_ns() + run_queue.waited_ns());
            samples.get_or_insert([sample; 2])[1] = sample;
        }
    }
    if let Some(window) = *seat.stage.window.borrow() {
        seat.meter.borrow_mut().start(window);
    }
    let [first, last] = samples.filter(|[first, last]| first.0 < last.0)?;
    Some((last.1.saturating_sub(first.1) as f64 / (last.0 - first.0) as f64).min(1.0))
}
