//! A profile says what a run measures: settings from a file, then from flags, over the defaults.

mod checks;
mod keys;
mod modes;
mod setting;
mod source;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use keys::KEYS;
pub use setting::Setting;
pub use source::{BUILT_IN, Source};

use crate::exit::BadInput;
use crate::mode::Mode;
use crate::trial::{Arrivals, Compression, Keys, Rate, Size, Workload};
use crate::units::{self, counted, show_bytes, show_duration};

/// How fast messages are offered. A profile runs every mode at each of its loads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Load {
    Given(Rate),
    /// A fixed rate that every mode can hold, found by measuring.
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum KeySpread {
    None,
    Uniform,
    Zipf,
}

/// A checked profile with every default applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub name: String,
    pub description: String,
    /// The modes to run, in the order of tables and legends.
    pub modes: Vec<Mode>,
    /// The built-in modes and then the profile's own.
    pub known_modes: Vec<Mode>,
    pub loads: Vec<Load>,
    pub trials: u32,
    /// What all trials share. Its rate is not used.
    pub workload: Workload,
    // Three settings, in any order, make `workload.keys`.
    key_spread: KeySpread,
    key_count: u32,
    zipf_exponent: f64,
}

impl Profile {
    fn with_defaults(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            description: String::new(),
            modes: Mode::built_in(),
            known_modes: Mode::built_in(),
            loads: vec![Load::Auto],
            trials: 1,
            workload: Workload {
                duration: Duration::from_secs(5),
                warmup: Duration::from_secs(1),
                size: Size::Fixed(units::KIB as u32),
                ..Workload::default()
            },
            key_spread: KeySpread::None,
            key_count: 10_000,
            zipf_exponent: 1.0,
        }
    }

    /// Reads `source` and applies `overrides` after it, in order.
    pub fn resolve(source: &Source, overrides: &[Setting]) -> Result<Self, BadInput> {
        let mut settings = Setting::from_toml(&source.file, &source.text)?;
        if settings.is_empty() {
            return Err(BadInput(format!(
                "{}: the profile has no settings; `ackbench profiles quick` prints one to start from",
                source.file
            )));
        }
        settings.extend_from_slice(overrides);
        let (axes, settings): (Vec<_>, Vec<_>) =
            settings.into_iter().partition(|setting| setting.path[0] == setting::MODE_TABLE);

        let mut profile = Self::with_defaults(&source.name);
        let own_modes = modes::define(&axes)?;
        if !own_modes.is_empty() {
            profile.modes.clone_from(&own_modes);
        }
        profile.known_modes.extend(own_modes);
        for setting in &settings {
            keys::apply(&mut profile, setting)?;
        }
        profile.workload.keys = match profile.key_spread {
            KeySpread::None => Keys::None,
            KeySpread::Uniform => Keys::Uniform { count: profile.key_count },
            KeySpread::Zipf => Keys::Zipf { count: profile.key_count, exponent: profile.zipf_exponent },
        };
        checks::combinations(&profile, &settings, &source.file)?;
        Ok(profile)
    }

    /// The workload of one mode at one rate.
    pub fn workload(&self, mode: &Mode, rate: Rate) -> Workload {
        let replicas = mode.replicas.unwrap_or(self.workload.replicas);
        Workload { rate, replicas, ..self.workload.clone() }
    }

    /// The most that one trial's topics can hold: the budget, unless fixed rates cannot fill it.
    pub fn disk_bytes(&self) -> u64 {
        /// The headers of a record and of a batch of its own, and a key.
        const FRAMING_BYTES: u32 = 128;
        let workload = &self.workload;
        let message_bytes = workload.size.max_bytes() + FRAMING_BYTES;
        let bytes_at_one_per_s =
            (workload.warmup + workload.duration).as_secs_f64() * f64::from(message_bytes);
        let written = self.loads.iter().map(|load| match load {
            Load::Given(Rate::PerSecond(rate)) => (rate * bytes_at_one_per_s) as u64,
            _ => u64::MAX,
        });
        written.max().unwrap_or(0).min(workload.disk_budget_bytes)
    }

    /// Every key with its value, as a profile would write it.
    pub fn to_json(&self) -> serde_json::Value {
        let mut json: serde_json::Value = KEYS.iter().map(|key| (key.name, (key.show)(self))).collect();
        json["name"] = self.name.as_str().into();
        json[setting::MODE_TABLE] = self.modes.iter().map(|mode| (mode.name.as_str(), mode.axes())).collect();
        json
    }

    /// The workload in one line, for charts. What is off by default shows only when it is on.
    pub fn summary(&self) -> String {
        let workload = &self.workload;
        let size = match &workload.size {
            Size::Fixed(bytes) => show_bytes((*bytes).into()),
            size => {
                format!("{} to {}", show_bytes(size.min_bytes().into()), show_bytes(size.max_bytes().into()))
            }
        };
        let parts = [
            Some(format!("{size} messages")),
            (workload.topics > 1).then(|| format!("{} topics", workload.topics)),
            Some(counted(workload.partitions, "partition") + if workload.topics > 1 { " each" } else { "" }),
            (workload.replicas > 1).then(|| counted(workload.replicas, "replica")),
            Some(counted(workload.producers, "producer")),
            Some(counted(workload.consumers, "consumer")),
            (workload.fan_out > 1).then(|| format!("fan-out {}", workload.fan_out)),
            (self.key_spread != KeySpread::None)
                .then(|| format!("{} {} keys", self.key_count, keys::KEY_SPREADS.name(self.key_spread))),
            (workload.compression != Compression::None).then(|| {
                let codec = keys::COMPRESSIONS.name(workload.compression);
                format!("{codec}, {:.0}% compressible", workload.compressibility * 100.0)
            }),
            (workload.arrivals == Arrivals::Poisson).then(|| "Poisson arrivals".to_owned()),
            self.linger_summary(),
            Some(format!("batches to {}", show_bytes(workload.batch_bytes.into()))),
            Some(format!("{} in flight", workload.in_flight)),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// Nothing lingers at the maximum rate.
    fn linger_summary(&self) -> Option<String> {
        let (max, linger) = (Load::Given(Rate::Max), self.workload.linger);
        let exception = if self.loads.contains(&max) && !linger.is_zero() { " (none at max)" } else { "" };
        self.loads
            .iter()
            .any(|load| *load != max)
            .then(|| format!("linger {}{exception}", show_duration(linger)))
    }
}
