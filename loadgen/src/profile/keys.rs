//! Every key of a profile: its limits, how it is read, and how it is written back.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Value as Json, json};

use super::setting::{Setting, Value};
use super::{KeySpread, Load, Profile, modes};
use crate::exit::BadInput;
use crate::suggest::{self, Choices};
use crate::trial::{Arrivals, Compression, Rate, Size, Workload};
use crate::units::{self, MIB, TIB, show_bytes, show_duration, within};

const HOUR: Duration = Duration::from_secs(3600);

const RATE_PER_S: RangeInclusive<f64> = 1.0..=1e9;
const DURATION: RangeInclusive<Duration> = Duration::from_millis(100)..=HOUR.saturating_mul(24);
const WARMUP: RangeInclusive<Duration> = Duration::ZERO..=HOUR;
const DRAIN: RangeInclusive<Duration> = Duration::from_secs(1)..=HOUR;
const LINGER: RangeInclusive<Duration> = Duration::ZERO..=Duration::from_secs(10);
const MESSAGE_BYTES: RangeInclusive<u64> =
    Workload::MESSAGE_MIN_BYTES as u64..=Workload::MESSAGE_MAX_BYTES as u64;
const BATCH_BYTES: RangeInclusive<u64> = 1..=Workload::MESSAGE_MAX_BYTES as u64;
const DISK_BUDGET_BYTES: RangeInclusive<u64> = 16 * MIB..=1024 * TIB;
const ZIPF_EXPONENT: RangeInclusive<f64> = 0.01..=10.0;
const WEIGHT: RangeInclusive<f64> = 1e-9..=1e9;
pub const REPLICAS: RangeInclusive<u32> = 1..=15;
const DESCRIPTION_MAX_CHARS: usize = 200;

const ARRIVALS: Choices<Arrivals> = Choices(&[("even", Arrivals::Even), ("poisson", Arrivals::Poisson)]);
pub(super) const KEY_SPREADS: Choices<KeySpread> =
    Choices(&[("none", KeySpread::None), ("uniform", KeySpread::Uniform), ("zipf", KeySpread::Zipf)]);
pub const COMPRESSIONS: Choices<Compression> = Choices(&[
    ("none", Compression::None),
    ("gzip", Compression::Gzip),
    ("snappy", Compression::Snappy),
    ("lz4", Compression::Lz4),
    ("zstd", Compression::Zstd),
]);

/// Names from other tools, which are too unlike ours for a guess by spelling.
const SYNONYMS: [(&str, &str); 9] = [
    ("message_size", "size"),
    ("msg_size", "size"),
    ("record_size", "size"),
    ("payload_size", "size"),
    ("throughput", "rate"),
    ("max_in_flight", "in_flight"),
    ("replication_factor", "replicas"),
    ("subscriptions", "fan_out"),
    ("acks", "modes"),
];

pub struct Key {
    pub name: &'static str,
    read: fn(&mut Profile, &Setting) -> Result<(), BadInput>,
    /// Gives what `read` takes.
    pub show: fn(&Profile) -> Json,
}

/// A key with one value, which `$read` makes from text and `$show` turns back.
macro_rules! key {
    ($name:literal, $($field:ident).+, $read:expr, $show:expr) => {
        Key {
            name: $name,
            read: |profile, setting| {
                profile.$($field).+ = setting.value.text().and_then($read).map_err(|e| setting.error(e))?;
                Ok(())
            },
            show: |profile| $show(profile.$($field).+.clone()).into(),
        }
    };
}

pub const KEYS: &[Key] = &[
    key!("description", description, description, Json::from),
    Key {
        name: "modes",
        read: read_modes,
        show: |p| p.modes.iter().map(|mode| mode.name.as_str()).collect(),
    },
    Key { name: "rate", read: read_loads, show: |p| p.loads.iter().map(|&load| show_load(load)).collect() },
    key!("arrivals", workload.arrivals, |t| ARRIVALS.parse(t), |value| ARRIVALS.name(value)),
    key!("duration", workload.duration, |t| time(t, DURATION), show_duration),
    key!("warmup", workload.warmup, |t| time(t, WARMUP), show_duration),
    key!("drain", workload.drain, |t| time(t, DRAIN), show_duration),
    key!("trials", trials, |t| count(t, 1..=1_000), Json::from),
    Key { name: "size", read: read_size, show: |p| show_size(&p.workload.size) },
    key!("compressibility", workload.compressibility, units::share, Json::from),
    key!("compression", workload.compression, |t| COMPRESSIONS.parse(t), |value| COMPRESSIONS.name(value)),
    key!("keys", key_spread, |t| KEY_SPREADS.parse(t), |value| KEY_SPREADS.name(value)),
    key!("key_count", key_count, |t| count(t, 1..=Workload::KEYS_MAX), Json::from),
    key!("zipf_exponent", zipf_exponent, |t| number(t, ZIPF_EXPONENT), Json::from),
    key!("topics", workload.topics, |t| count(t, 1..=1_000), Json::from),
    key!("partitions", workload.partitions, |t| count(t, 1..=10_000), Json::from),
    key!("replicas", workload.replicas, |t| count(t, REPLICAS).map(|n| n as u16), Json::from),
    key!("producers", workload.producers, |t| count(t, 1..=1_024), Json::from),
    key!("consumers", workload.consumers, |t| count(t, 1..=1_024), Json::from),
    key!("fan_out", workload.fan_out, |t| count(t, 1..=64), Json::from),
    key!("linger", workload.linger, |t| time(t, LINGER), show_duration),
    key!("batch_size", workload.batch_bytes, |t| bytes(t, BATCH_BYTES).map(|n| n as u32), show_u32_bytes),
    key!("in_flight", workload.in_flight, |t| count(t, 1..=1_024), Json::from),
    key!("seed", workload.seed, seed, Json::from),
    key!("disk_budget", workload.disk_budget_bytes, |t| bytes(t, DISK_BUDGET_BYTES), show_bytes),
];

pub fn apply(profile: &mut Profile, setting: &Setting) -> Result<(), BadInput> {
    let name = setting.path.join(".");
    if let Some(key) = KEYS.iter().find(|key| key.name == name) {
        return (key.read)(profile, setting);
    }
    let spelled_our_way = name.to_lowercase().replace(['-', '.'], "_");
    let problem = match SYNONYMS.iter().find(|(theirs, _)| *theirs == spelled_our_way) {
        Some((_, ours)) => format!("unknown key `{name}`; did you mean `{ours}`?"),
        None if matches!(setting.value, Value::Table(_)) && !name.starts_with("siz") => {
            format!("unknown table `{name}`; keys go at the top of the file, and modes in [mode.NAME]")
        }
        None => suggest::unknown("key", &name, KEYS.iter().map(|key| key.name)),
    };
    Err(setting.origin.error(problem))
}

pub fn count(text: &str, limits: RangeInclusive<u32>) -> Result<u32, String> {
    let limits = u64::from(*limits.start())..=u64::from(*limits.end());
    within(units::count(text)?, limits, |n| n.to_string()).map(|n| n as u32)
}

fn number(text: &str, limits: RangeInclusive<f64>) -> Result<f64, String> {
    within(units::plain(text)?, limits, |n| n.to_string())
}

fn time(text: &str, limits: RangeInclusive<Duration>) -> Result<Duration, String> {
    within(units::duration(text)?, limits, show_duration)
}

fn bytes(text: &str, limits: RangeInclusive<u64>) -> Result<u64, String> {
    within(units::bytes(text)?, limits, show_bytes)
}

fn show_u32_bytes(bytes: u32) -> String {
    show_bytes(bytes.into())
}

fn seed(text: &str) -> Result<u64, String> {
    text.parse().map_err(|_| format!("`{text}` is not a whole number from 0 to {}", u64::MAX))
}

pub fn description(text: &str) -> Result<String, String> {
    if text.chars().count() > DESCRIPTION_MAX_CHARS {
        return Err(format!("too long; the most is {DESCRIPTION_MAX_CHARS} characters"));
    }
    Ok(text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Reads each item of a list, and refuses one that is there twice.
fn list<T: PartialEq>(
    setting: &Setting,
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, BadInput> {
    let mut values = Vec::new();
    for (text, origin) in setting.items().map_err(|problem| setting.error(problem))? {
        let error = |problem| origin.error(format_args!("{}: {problem}", setting.path[0]));
        let value = read(text).map_err(error)?;
        if values.contains(&value) {
            return Err(error(format!("`{text}` is listed twice; to repeat a measurement, set `trials`")));
        }
        values.push(value);
    }
    Ok(values)
}

fn read_modes(profile: &mut Profile, setting: &Setting) -> Result<(), BadInput> {
    profile.modes = list(setting, |name| modes::find(name, &profile.known_modes).cloned())?;
    Ok(())
}

fn read_loads(profile: &mut Profile, setting: &Setting) -> Result<(), BadInput> {
    // `1,000` must not become two rates.
    if let Ok(text) = setting.value.text() {
        units::refuse_separators(text).map_err(|problem| setting.error(problem))?;
    }
    profile.loads = list(setting, load)?;
    Ok(())
}

fn load(text: &str) -> Result<Load, String> {
    const WORDS: Choices<Load> = Choices(&[("max", Load::Given(Rate::Max)), ("auto", Load::Auto)]);
    if text.starts_with(char::is_alphabetic) {
        return WORDS.parse(text).map_err(|problem| format!("{problem}, or messages a second, such as 50k"));
    }
    let number = ["msgs/s", "msg/s", "/s"].iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(text);
    match units::scaled(number.trim_end())? {
        0.0 => Err("0 would send nothing; for no limit, write \"max\"".to_owned()),
        rate => within(rate, RATE_PER_S, |n| n.to_string()).map(|rate| Load::Given(Rate::PerSecond(rate))),
    }
}

fn show_load(load: Load) -> Json {
    match load {
        Load::Given(Rate::PerSecond(rate)) => json!(rate),
        Load::Given(Rate::Max) => json!("max"),
        Load::Auto => json!("auto"),
    }
}

fn read_size(profile: &mut Profile, setting: &Setting) -> Result<(), BadInput> {
    profile.workload.size = size(&setting.value).map_err(|problem| setting.error(problem))?;
    Ok(())
}

fn size(value: &Value) -> Result<Size, String> {
    let one = |text: &str| bytes(text.trim(), MESSAGE_BYTES).map(|n| n as u32);
    match value {
        Value::Text(text) => match text.split_once("..") {
            None => one(text).map(Size::Fixed),
            // In `1..4KiB` the lower end could be bytes or KiB.
            Some((min, max)) if units::plain(min.trim()).is_ok() != units::plain(max.trim()).is_ok() => {
                Err(format!("`{text}` is ambiguous; give both ends a unit, as in \"100B..4KiB\""))
            }
            Some((min, max)) => match (one(min)?, one(max)?) {
                (min, max) if min <= max => Ok(Size::Uniform { min, max }),
                _ => Err(format!("`{text}` runs backwards; put the smaller size first")),
            },
        },
        Value::Table(entries) if !entries.is_empty() => {
            let weight = |text: &str| number(text.strip_suffix('%').unwrap_or(text), WEIGHT);
            let pairs = entries.iter().map(|(size, share)| Ok((one(size)?, weight(share.text()?)?)));
            let mut pairs: Vec<(u32, f64)> = pairs.collect::<Result<_, String>>()?;
            pairs.sort_by_key(|pair| pair.0);
            match pairs.windows(2).find(|two| two[0].0 == two[1].0) {
                Some(two) => Err(format!("{} is listed twice", show_u32_bytes(two[0].0))),
                None => Ok(Size::Weighted(pairs)),
            }
        }
        _ => Err("write one size (\"1KiB\"), a range (\"100B..4KiB\") or weights ({ 100B = 9, 64KiB = 1 })"
            .to_owned()),
    }
}

fn show_size(size: &Size) -> Json {
    match size {
        Size::Fixed(bytes) => show_u32_bytes(*bytes).into(),
        Size::Uniform { min, max } => format!("{}..{}", show_u32_bytes(*min), show_u32_bytes(*max)).into(),
        Size::Weighted(pairs) => {
            pairs.iter().map(|&(bytes, weight)| (show_u32_bytes(bytes), weight)).collect()
        }
    }
}
