//! Whole trials against a mock Kafka cluster.

mod audit;
mod command;
mod failover;
mod load;
mod mock;
mod recount;
mod target;

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use ackbench::trial::{
    self, Acks, Durability, Guarantee, Outcome, Rate, Target, Trial, TrialError, Workload,
};
use ackbench_plots::results::Messages;

use crate::mock::Cluster;

/// What [`workload`] sends.
const MESSAGES: u64 = 2000;
const ACKS_ALL: Guarantee = Guarantee { acks: Acks::All, durability: Durability::Written, idempotent: false };
const ACKS_0: Guarantee = Guarantee { acks: Acks::None, ..ACKS_ALL };
const IDEMPOTENT: Guarantee = Guarantee { idempotent: true, ..ACKS_ALL };
/// The account of a trial of [`workload`] in which nothing goes wrong.
const CLEAN: Messages = Messages {
    sent: MESSAGES,
    acked: MESSAGES,
    delivered: MESSAGES,
    lost: 0,
    duplicated: 0,
    reordered: 0,
    corrupted: 0,
    failed: 0,
};

/// A batch holds at most ten messages, so there are 200 requests or more, however slow the machine.
fn workload() -> Workload {
    Workload {
        rate: Rate::PerSecond(10_000.0),
        duration: Duration::from_millis(200),
        drain: Duration::from_secs(120),
        batch_bytes: 1200,
        ..Workload::default()
    }
}

fn trial_at(bootstrap: String, guarantee: Guarantee, workload: Workload) -> Trial {
    let cores = vec![core_affinity::get_core_ids().unwrap()[0].id];
    Trial {
        mode: "the-mode".to_owned(),
        guarantee,
        workload,
        target: Target::Kafka(bootstrap),
        cores,
        target_cores: None,
    }
}

/// Also checks that the trial, however it ended, left the cluster with the topics that it had.
fn attempt(cluster: &Cluster, trial: &Trial) -> Result<Outcome, TrialError> {
    let result = trial::run(trial, &AtomicBool::new(false), &mut ());
    assert_eq!(cluster.state().topics.keys().collect::<Vec<_>>(), [Cluster::BYSTANDER]);
    result
}

fn run(cluster: &Cluster, guarantee: Guarantee, workload: Workload) -> Result<Outcome, TrialError> {
    attempt(cluster, &trial_at(cluster.bootstrap(), guarantee, workload))
}

fn has_reason(outcome: &Outcome, opening: &str) -> bool {
    !outcome.run.valid && outcome.run.reasons.iter().any(|reason| reason.starts_with(opening))
}
