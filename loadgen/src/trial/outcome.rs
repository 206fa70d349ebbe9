//! What a trial tells its caller, while it runs and when it ends.

use std::time::Duration;

use ackbench_plots::results::Run;

/// A trial that ran to its end, valid or not.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Complete but for `trial`, `scenario` and `engine`, which only the caller knows.
    pub run: Run,
    /// The run is not valid only because the generator was late or its CPUs were stolen.
    pub disturbed: bool,
    /// The size of the target cluster.
    pub brokers: usize,
    /// Caveats that leave the trial valid, as whole sentences.
    pub notes: Vec<String>,
    /// What could not be removed from the target, as an error line. More trials would fill the target up.
    pub left_behind: Option<String>,
}

/// Why a trial has no outcome. Each message is one line that names the cause.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TrialError {
    /// The workload is impossible on any target.
    #[error("{0}")]
    Invalid(String),
    /// This target cannot honour this mode; other modes may still run.
    #[error("{0}")]
    Unsupported(String),
    /// The target is unreachable or refused the load, or this host lacks something.
    #[error("{0}")]
    Failed(String),
    #[error("the trial was cancelled")]
    Cancelled,
}

/// Follows a trial, on the thread that called [`run`](super::run). Calls should return quickly.
pub trait Observer {
    /// Called about four times a second.
    fn progress(&mut self, _progress: &Progress) {}
    /// The measured window has just begun.
    fn window_opened(&mut self) {}
    /// The measured window has just ended.
    fn window_closed(&mut self) {}
}

/// For a trial that nobody watches.
impl Observer for () {}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    pub phase: Phase,
    /// Since the warm-up began. It passes warm-up plus duration while the trial drains.
    pub elapsed: Duration,
    /// Delivered in the latest slice of the timeline.
    pub msgs_per_s: f64,
    /// End to end, in that slice.
    pub p99_us: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    WarmingUp,
    Measuring,
    Draining,
}
