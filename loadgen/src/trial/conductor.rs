//! Takes the workers through a trial's phases, each of which has a deadline.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{Receiver, channel};
use std::thread;
use std::time::Duration;

use super::clock::{NS_PER_MS, NS_PER_S, nanos, now_ns};
use super::driver::Driver;
use super::outcome::{Observer, Phase, Progress};
use super::stage::Stage;
use super::steal::Ticks;
use super::timeline::{Slice, Timeline, Window};
use super::verdict::Evidence;
use super::worker::{Harvest, Worker};
use super::{Trial, TrialError};

/// A cluster can take seconds to give new partitions their leaders.
const CONNECT_MAX_NS: u64 = 30 * NS_PER_S;
/// Lets every worker hear of the start before its first message is due.
const LEAD_NS: u64 = 20 * NS_PER_MS;
const PROGRESS_EVERY_NS: u64 = 250 * NS_PER_MS;
/// This thread shares a core with something that is being measured, so under load it wakes rarely.
const LOADED_POLL_NS: u64 = 125 * NS_PER_MS;
const IDLE_POLL_NS: u64 = 5 * NS_PER_MS;

pub fn conduct<D: Driver>(
    trial: &Trial,
    stage: &Arc<Stage>,
    driver: &Arc<D>,
    cancel: &AtomicBool,
    observer: &mut dyn Observer,
) -> Result<Evidence, TrialError> {
    let (sender, slices) = channel();
    let workers = trial.cores.len();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        // Also when the observer panics: the scope would wait for the workers for ever.
        let stopper = Stopper(stage);
        for (index, &core) in trial.cores.iter().enumerate() {
            let (driver, slices) = (Arc::clone(driver), sender.clone());
            let worker = Worker { index, workers, core, stage: Arc::clone(stage), driver, slices };
            let work = move || worker.run().map_err(|error| stage.fail(error)).ok();
            let thread = thread::Builder::new().name(format!("load-{index}")).spawn_scoped(scope, work);
            threads
                .push(thread.map_err(|error| TrialError::Failed(format!("cannot start a worker: {error}")))?);
        }
        let window = await_ready(stage, cancel)?;
        let timeline = Timeline::new(window, workers, stage.workload.fan_out);
        let mut conductor = Conductor { stage, cancel, observer, window, slices, timeline, progress_ns: 0 };
        let steal = conductor.measure(trial)?;
        drop(stopper);

        let mut harvest = Harvest::default();
        for thread in threads {
            match thread.join() {
                Ok(part) => harvest.add(part.unwrap_or_default()),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        stage.failure()?;
        conductor.collect();
        Ok(Evidence::new(stage, harvest, conductor.timeline.intervals, steal))
    })
}

struct Stopper<'a>(&'a Stage);

impl Drop for Stopper<'_> {
    fn drop(&mut self) {
        self.0.stop.send_replace(true);
    }
}

fn check(stage: &Stage, cancel: &AtomicBool) -> Result<(), TrialError> {
    if cancel.load(SeqCst) { Err(TrialError::Cancelled) } else { stage.failure() }
}

/// Starts the clock once every client has been through to every unit, so that no message pays for set-up.
fn await_ready(stage: &Stage, cancel: &AtomicBool) -> Result<Window, TrialError> {
    let deadline_ns = now_ns() + CONNECT_MAX_NS;
    while stage.unready.load(SeqCst) > 0 {
        check(stage, cancel)?;
        if now_ns() > deadline_ns {
            return Err(TrialError::Failed(format!(
                "the target was not ready for load after {} s: {}",
                CONNECT_MAX_NS / NS_PER_S,
                stage.last_trouble().as_deref().unwrap_or("it does not answer")
            )));
        }
        thread::sleep(Duration::from_nanos(IDLE_POLL_NS));
    }
    let window = Window::new(now_ns() + LEAD_NS, stage.workload.warmup, stage.workload.duration);
    stage.window.send_replace(Some(window));
    Ok(window)
}

struct Conductor<'a> {
    stage: &'a Stage,
    cancel: &'a AtomicBool,
    observer: &'a mut dyn Observer,
    window: Window,
    slices: Receiver<Slice>,
    timeline: Timeline,
    progress_ns: u64,
}

impl Conductor<'_> {
    /// Returns the share of CPU time that was stolen in the window.
    fn measure(&mut self, trial: &Trial) -> Result<Option<f64>, TrialError> {
        self.pass(Phase::WarmingUp, self.window.open_ns)?;
        self.observer.window_opened();
        let ticks = Ticks::read();
        self.pass(Phase::Measuring, self.window.close_ns)?;
        self.observer.window_closed();
        let in_use = trial.target_cores.as_deref().map(|target| [target, &trial.cores].concat());
        let steal = Ticks::read().worst_share_since(&ticks, in_use.as_deref());
        self.pass(Phase::Draining, self.window.close_ns + nanos(self.stage.workload.drain))?;
        Ok(steal)
    }

    fn pass(&mut self, phase: Phase, end_ns: u64) -> Result<(), TrialError> {
        let draining = phase == Phase::Draining;
        loop {
            let finished = draining && self.stage.running.load(SeqCst) == 0;
            check(self.stage, self.cancel)?;
            let time_ns = now_ns();
            if finished || time_ns >= end_ns {
                return Ok(());
            }
            self.collect();
            if time_ns >= self.progress_ns {
                self.progress_ns = time_ns + PROGRESS_EVERY_NS;
                self.observer.progress(&Progress {
                    phase,
                    elapsed: Duration::from_nanos(time_ns.saturating_sub(self.window.start_ns)),
                    msgs_per_s: self.timeline.latest.msgs_per_s,
                    p99_us: self.timeline.latest.end_to_end_p99_us,
                });
            }
            let poll_ns = if draining { IDLE_POLL_NS } else { LOADED_POLL_NS };
            thread::sleep(Duration::from_nanos(poll_ns.min(end_ns.saturating_sub(now_ns()))));
        }
    }

    fn collect(&mut self) {
        self.slices.try_iter().for_each(|slice| self.timeline.add(slice));
    }
}
