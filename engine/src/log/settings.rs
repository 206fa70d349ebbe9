//! A topic's settings. They go by Kafka's names, in requests and on disk.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

const MIB: i64 = 1 << 20;
const KNOWN: &str =
    "flush.messages, retention.bytes, retention.ms, segment.bytes, segment.ms, max.message.bytes";

/// Settings of which only Kafka's default is implemented.
const FIXED: [(&str, &str); 5] = [
    ("cleanup.policy", "delete"),
    ("compression.type", "producer"),
    ("message.timestamp.type", "CreateTime"),
    ("min.insync.replicas", "1"),
    ("unclean.leader.election.enable", "false"),
];

/// What an ack means.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Durability {
    /// On the disk: it survives a power cut.
    Synced,
    /// In the page cache: it survives a killed process.
    Written,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Settings {
    pub durability: Durability,
    pub retention_bytes: Option<u64>,
    pub retention_ms: Option<i64>,
    pub segment_bytes: u64,
    pub segment_ms: Option<i64>,
    pub max_batch_bytes: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            durability: Durability::Synced,
            retention_bytes: None,
            retention_ms: None,
            segment_bytes: 256 << 20,
            segment_ms: None,
            max_batch_bytes: (1 << 20) + 12,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SettingError {
    #[error("the topic setting {0:?} is not implemented; these are: {KNOWN}")]
    Unknown(String),
    #[error("the topic setting {name} cannot be {value:?}: it must be {allowed}")]
    Value { name: String, value: String, allowed: String },
}

impl Settings {
    pub const MAX_BATCH_BYTES: usize = 31 << 20;

    pub fn parse(given: &BTreeMap<String, String>) -> Result<Self, SettingError> {
        let mut settings = Self::default();
        for (name, value) in given {
            settings.set(name, value.trim())?;
        }
        Ok(settings)
    }

    pub fn has_retention(&self) -> bool {
        self.retention_bytes.is_some() || self.retention_ms.is_some()
    }

    fn set(&mut self, name: &str, value: &str) -> Result<(), SettingError> {
        let refuse = |allowed| SettingError::Value { name: name.into(), value: value.into(), allowed };
        let number = |range: RangeInclusive<i64>| {
            let number = value.parse().ok().filter(|number| range.contains(number));
            number.ok_or_else(|| refuse(format!("a whole number from {} to {}", range.start(), range.end())))
        };
        match name {
            "flush.messages" => {
                self.durability =
                    if number(1..=i64::MAX)? == 1 { Durability::Synced } else { Durability::Written };
            }
            "retention.bytes" => self.retention_bytes = number(-1..=i64::MAX)?.try_into().ok(),
            "retention.ms" => self.retention_ms = Some(number(-1..=i64::MAX)?).filter(|&ms| ms >= 0),
            "segment.bytes" => self.segment_bytes = number(MIB..=i32::MAX.into())? as u64,
            "segment.ms" => self.segment_ms = Some(number(1..=i64::MAX)?),
            "max.message.bytes" => self.max_batch_bytes = number(0..=Self::MAX_BATCH_BYTES as i64)? as usize,
            _ => match FIXED.iter().find(|fixed| fixed.0 == name) {
                Some((_, only)) if value == *only => {}
                Some((_, only)) => return Err(refuse(format!("{only:?}, the only value implemented"))),
                None => return Err(SettingError::Unknown(name.into())),
            },
        }
        Ok(())
    }
}
