//! One trial of one mode under one load.

use serde::{Deserialize, Serialize};

use super::{Latencies, Latency, number_or_nan};

/// One trial. Runs that share mode, scenario and load are merged in reports.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The name of one of [`Results::modes`](super::Results::modes).
    pub mode: String,
    /// The fault that was injected, or [`Run::NO_SCENARIO`].
    pub scenario: String,
    /// Counts from 1 within a mode, scenario and load.
    pub trial: u32,
    pub load: Load,
    /// The figures describe the broker under the stated load.
    pub valid: bool,
    /// Why the run is not valid: one sentence each, with what to do about it.
    pub reasons: Vec<String>,
    /// What the mode promised and the audit disproved, one sentence each.
    pub broken_promises: Vec<String>,
    /// The length of the measured window, which leaves out warm-up and drain.
    #[serde(deserialize_with = "number_or_nan")]
    pub duration_s: f64,
    /// Messages completed in the measured window, over `duration_s`. Fan-out does not multiply it.
    #[serde(deserialize_with = "number_or_nan")]
    pub msgs_per_s: f64,
    /// Uncompressed payload bytes produced in the measured window.
    pub payload_bytes: u64,
    /// Bytes that producers wrote to their sockets in the measured window.
    pub wire_bytes_sent: u64,
    /// Bytes that consumers read from their sockets in the measured window.
    pub wire_bytes_received: u64,
    pub messages: Messages,
    /// Some messages could not be looked for, so more may be lost than `messages` says.
    #[serde(default)]
    pub audit_incomplete: bool,
    /// Of the messages scheduled in the measured window.
    pub latency_us: Latencies,
    /// The measured window in consecutive slices.
    pub timeline: Vec<Interval>,
    pub generator: GeneratorFigures,
    /// Embedded engine only.
    pub engine: Option<EngineFigures>,
}

impl Run {
    /// The scenario of a run in which no fault was injected.
    pub const NO_SCENARIO: &str = "none";

    /// A first trial with no fault and nothing measured yet, to be completed with `..Run::new(mode, load)`.
    pub fn new(mode: impl Into<String>, load: Load) -> Self {
        Self {
            mode: mode.into(),
            scenario: Self::NO_SCENARIO.to_owned(),
            trial: 1,
            load,
            valid: false,
            reasons: Vec::new(),
            broken_promises: Vec::new(),
            duration_s: 0.0,
            msgs_per_s: 0.0,
            payload_bytes: 0,
            wire_bytes_sent: 0,
            wire_bytes_received: 0,
            messages: Messages::default(),
            audit_incomplete: false,
            latency_us: Latencies::default(),
            timeline: Vec::new(),
            generator: GeneratorFigures::default(),
            engine: None,
        }
    }

    /// Its one flaw is that the generator could go no faster, so the broker can do at least `msgs_per_s`.
    pub fn is_lower_bound(&self) -> bool {
        self.load == Load::Max && self.generator.saturated && self.reasons.len() == 1
    }
}

/// How messages were offered.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Load {
    /// On a schedule, whatever the broker did. This measures latency.
    Fixed { offered_msgs_per_s: f64, arrival: Arrival },
    /// As fast as the broker took them. This measures top throughput; its latency is mostly time spent in
    /// full queues, and is never given as a mode's cost.
    Max,
}

/// The gaps between scheduled messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Arrival {
    /// All equal.
    Even,
    /// Exponentially distributed.
    Poisson,
}

/// The audit's account of every message of a trial, warm-up included, after draining.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Messages {
    /// Written to the broker, not counting retries.
    pub sent: u64,
    /// Confirmed by the broker. Zero in a mode with no ack.
    pub acked: u64,
    /// Received by consumers, over all subscriptions.
    pub delivered: u64,
    /// Acked (or sent, in a mode with no ack) and never received.
    pub lost: u64,
    /// Received more than once.
    pub duplicated: u64,
    /// First received after a later message of the same producer and key (or partition, without keys).
    pub reordered: u64,
    /// Received with other bytes than were sent.
    pub corrupted: u64,
    /// Refused by the broker or never answered, so that nothing was promised.
    pub failed: u64,
}

/// One slice of a trial. A latency is `None` when the slice has no sample of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// From the start of the measured window.
    pub start_s: f64,
    pub duration_s: f64,
    /// Messages completed in this slice, over its length.
    #[serde(deserialize_with = "number_or_nan")]
    pub msgs_per_s: f64,
    pub ack_p50_us: Option<f64>,
    pub ack_p99_us: Option<f64>,
    pub ack_max_us: Option<f64>,
    pub end_to_end_p50_us: Option<f64>,
    pub end_to_end_p99_us: Option<f64>,
    pub end_to_end_max_us: Option<f64>,
}

/// Evidence that the generator was not what was being measured.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GeneratorFigures {
    /// How late the workers woke for scheduled messages. `None` under [`Load::Max`].
    pub timer_error_us: Option<Latency>,
    /// The share of the measured window, from 0 to 1, in which the busiest worker was working or waiting
    /// for its CPU.
    pub cpu_busy: Option<f64>,
    /// The generator could not keep up, which is one of the run's `reasons`.
    pub saturated: bool,
    /// The share of CPU time, from 0 to 1, that a hypervisor gave to others.
    pub cpu_steal: Option<f64>,
}

/// What a trial cost the embedded engine.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EngineFigures {
    /// User and system time, kernel workers included, without the time spent spinning for work.
    pub cpu_us_per_msg: Option<f64>,
    /// The most anonymous resident memory seen. The page cache is not counted.
    pub memory_bytes: Option<u64>,
    /// Messages made durable by one sync, on average. `None` when no ack waited for a sync.
    pub msgs_per_sync: Option<f64>,
}
