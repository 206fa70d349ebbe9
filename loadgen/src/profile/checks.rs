//! Values that are fine alone and impossible together.

use super::setting::Setting;
use super::{KeySpread, Profile};
use crate::exit::BadInput;
use crate::units::{MIB, counted, show_bytes, show_duration};

/// Kafka brokers remember this many batches of an idempotent producer.
const IDEMPOTENT_IN_FLIGHT_MAX: u32 = 5;
const PARTITIONS_TOTAL_MAX: u32 = 10_000;
const CONSUMERS_TOTAL_MAX: u32 = 4_096;
/// A partition holds at least a full segment and the one being written, and no segment is under 1 MiB.
const PARTITION_MIN_BYTES: u64 = 2 * MIB;

/// The keys that clash, and why.
type Clash = (&'static [&'static str], String);

/// Blames the last setting that took part in a clash, which is a flag if there is one.
pub fn combinations(profile: &Profile, settings: &[Setting], file: &str) -> Result<(), BadInput> {
    let last_of = |keys: &[&str]| settings.iter().rfind(|setting| keys.contains(&setting.path[0].as_str()));
    // A flag may switch keys off under a file that tunes them; the other way round is a slip.
    let is_unused = |key: &str| last_of(&[key, "keys"]).is_some_and(|setting| setting.path[0] == key);
    let outcome = if profile.key_spread == KeySpread::None && is_unused("key_count") {
        Err((&["key_count"][..], "has no effect without keys = \"uniform\" or \"zipf\"".to_owned()))
    } else if profile.key_spread != KeySpread::Zipf && is_unused("zipf_exponent") {
        Err((&["zipf_exponent"][..], "has no effect without keys = \"zipf\"".to_owned()))
    } else {
        workload(profile)
    };
    outcome.map_err(|(keys, problem)| match last_of(keys) {
        Some(setting) => setting.error(problem),
        None => BadInput(format!("{file}: {problem}")),
    })
}

fn workload(profile: &Profile) -> Result<(), Clash> {
    let workload = &profile.workload;
    let partitions = workload.topics * workload.partitions;
    if partitions > PARTITIONS_TOTAL_MAX {
        let problem = format!("{partitions} partitions over all topics; the most is {PARTITIONS_TOTAL_MAX}");
        return Err((&["topics", "partitions"], problem));
    }
    if workload.consumers > partitions {
        let problem = format!(
            "{} consumers cannot share {}; lower `consumers` or raise `partitions` (for consumers that each get \
             every message, set `fan_out`)",
            workload.consumers,
            counted(partitions, "partition"),
        );
        return Err((&["consumers", "topics", "partitions"], problem));
    }
    let consumers = workload.consumers * workload.fan_out;
    if consumers > CONSUMERS_TOTAL_MAX {
        let problem =
            format!("{consumers} consumers over all subscriptions; the most is {CONSUMERS_TOTAL_MAX}");
        return Err((&["consumers", "fan_out"], problem));
    }
    if workload.linger >= workload.duration {
        let (linger, duration) = (show_duration(workload.linger), show_duration(workload.duration));
        return Err((
            &["linger", "duration"],
            format!("linger ({linger}) must be below duration ({duration})"),
        ));
    }
    if let Some(mode) = profile.modes.iter().find(|mode| mode.guarantee.idempotent)
        && workload.in_flight > IDEMPOTENT_IN_FLIGHT_MAX
    {
        let problem = format!(
            "mode `{}` allows at most {IDEMPOTENT_IN_FLIGHT_MAX} requests in flight, not {}; lower `in_flight` or \
             leave that mode out",
            mode.name, workload.in_flight
        );
        return Err((&["in_flight", "modes"], problem));
    }
    let replicas = profile.modes.iter().map(|mode| mode.replicas.unwrap_or(workload.replicas)).max();
    let logs = u64::from(partitions) * u64::from(replicas.unwrap_or(1));
    let needed_bytes = logs * PARTITION_MIN_BYTES;
    if workload.disk_budget_bytes < needed_bytes {
        let problem = format!(
            "{logs} partitions, counting replicas, need a disk_budget of at least {}, not {}",
            show_bytes(needed_bytes),
            show_bytes(workload.disk_budget_bytes),
        );
        return Err((&["disk_budget", "topics", "partitions", "replicas"], problem));
    }
    Ok(())
}
