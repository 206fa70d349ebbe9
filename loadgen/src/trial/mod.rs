//! Runs one trial: one workload, in one mode, against one target.
//!
//! The `conductor` takes pinned `worker`s through the phases. On a worker, a protocol's `driver` takes
//! messages from a `schedule`, gives them a `payload`, and reports what becomes of them to the `audit`
//! and the `meter`. The `verdict` turns those into an outcome. Only `kafka` knows a protocol.

mod audit;
mod backlog;
mod clock;
mod conductor;
mod driver;
mod kafka;
mod limits;
mod meter;
mod outcome;
mod payload;
mod ranges;
mod schedule;
mod socket;
mod stage;
mod steal;
mod timeline;
mod verdict;
mod worker;
mod workload;

use std::sync::atomic::AtomicBool;

pub use outcome::{Observer, Outcome, Phase, Progress, TrialError};
pub use workload::{Acks, Arrivals, Compression, Durability, Guarantee, Keys, Rate, Size, Target, Workload};

/// Everything that defines a trial.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    /// The name under which the outcome is filed.
    pub mode: String,
    pub guarantee: Guarantee,
    pub workload: Workload,
    pub target: Target,
    /// One worker thread is pinned to each of these CPUs.
    pub cores: Vec<usize>,
    /// The CPUs of this host on which the target runs, if that is known.
    pub target_cores: Option<Vec<usize>>,
}

/// Blocks until the trial has ended and its topics are deleted. Call it outside any tokio runtime's tasks.
///
/// Setting `cancel` ends it promptly with [`TrialError::Cancelled`].
pub fn run(trial: &Trial, cancel: &AtomicBool, observer: &mut dyn Observer) -> Result<Outcome, TrialError> {
    limits::check(trial)?;
    let shape = schedule::Shape::new(&trial.workload)?;
    match &trial.target {
        Target::Kafka(bootstrap) => kafka::run(trial, shape, bootstrap, cancel, observer),
    }
}
