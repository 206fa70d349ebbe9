//! Runs one trial: one workload, in one mode, against one target.

mod outcome;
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
}

/// Blocks until the trial has ended and its topics are deleted. Call it outside any tokio runtime's tasks.
///
/// Setting `cancel` ends it promptly with [`TrialError::Cancelled`].
pub fn run(
    _trial: &Trial,
    _cancel: &AtomicBool,
    _observer: &mut dyn Observer,
) -> Result<Outcome, TrialError> {
    Err(TrialError::Failed("this build has no driver".to_owned()))
}
