//! Refuses a trial that no target could run, before anything is created.

use std::time::Duration;

use super::workload::{Keys, Rate, Workload};
use super::{Trial, TrialError};

/// The audit keeps about 200 bytes for each producer, partition and subscription.
const LANES_MAX: u128 = 1 << 22;
const CLIENTS_MAX: u128 = 1 << 16;
/// Keeps every sum of times far inside 64 bits of nanoseconds.
const TIME_MAX: Duration = Duration::from_secs(365 * 24 * 3600);
const DURATION_MIN: Duration = Duration::from_millis(1);

pub fn check(trial: &Trial) -> Result<(), TrialError> {
    let load = &trial.workload;
    let require = |holds: bool, rule: String| if holds { Ok(()) } else { Err(TrialError::Invalid(rule)) };
    for (name, count) in [
        ("topics", load.topics),
        ("partitions", load.partitions),
        ("replicas", load.replicas.into()),
        ("producers", load.producers),
        ("consumers", load.consumers),
        ("fan-out", load.fan_out),
        ("the batch size", load.batch_bytes),
        ("requests in flight", load.in_flight),
        ("generator cores", trial.cores.len() as u32),
    ] {
        require(count > 0, format!("{name} must be at least 1"))?;
    }
    let (min, max) = (Workload::MESSAGE_MIN_BYTES, Workload::MESSAGE_MAX_BYTES);
    require(
        load.size.min_bytes() >= min && load.size.max_bytes() <= max,
        format!("a message must have from {min} to {max} bytes; the audit needs the first {min}"),
    )?;
    require(load.batch_bytes <= max, format!("the batch size must be at most {max} bytes"))?;
    require(
        (0.0..=1.0).contains(&load.compressibility),
        format!("compressibility must be from 0 to 1, not {}", load.compressibility),
    )?;
    if let Rate::PerSecond(rate) = load.rate {
        require(rate.is_finite() && rate > 0.0, format!("the rate must be above 0, not {rate}"))?;
    }
    if let Keys::Uniform { count } | Keys::Zipf { count, .. } = load.keys {
        let max = Workload::KEYS_MAX;
        require((1..=max).contains(&count), format!("there must be from 1 to {max} keys, not {count}"))?;
    }
    require(
        load.duration.min(load.drain) >= DURATION_MIN,
        "duration and drain must be at least 1 ms".into(),
    )?;
    require(
        [load.duration, load.warmup, load.drain, load.linger].iter().all(|&time| time <= TIME_MAX),
        "duration, warm-up, drain and linger must each be at most a year".into(),
    )?;
    require(
        load.producers <= Workload::PRODUCERS_MAX
            && u128::from(load.consumers) * u128::from(load.fan_out) <= CLIENTS_MAX,
        format!("producers, and consumers × fan-out, must each be below {CLIENTS_MAX}"),
    )?;
    let lanes: u128 =
        [load.producers, load.topics, load.partitions, load.fan_out].map(u128::from).iter().product();
    require(
        lanes <= LANES_MAX,
        format!(
            "producers × topics × partitions × fan-out is {lanes}, and the audit can follow {LANES_MAX}; \
             lower one of them"
        ),
    )
}
