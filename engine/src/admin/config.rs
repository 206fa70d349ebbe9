//! The engine's config file.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Whether a Metadata request may create the topics that it names.
    pub auto_create_topics: bool,
    #[serde(deserialize_with = "within::<_, _, 1, 10_000>")]
    pub default_partitions: i32,
    /// Of each core's journal.
    #[serde(deserialize_with = "within::<_, _, 1, 4096>")]
    pub journal_mib: u64,
    /// How long a core looks for more work before it sleeps.
    #[serde(deserialize_with = "within::<_, _, 0, 1_000_000>")]
    pub spin_us: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self { auto_create_topics: true, default_partitions: 1, journal_mib: 64, spin_us: 50 }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct ConfigError {
    path: PathBuf,
    cause: String,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let failed = |cause: String| ConfigError { path: path.into(), cause };
        let text = std::fs::read_to_string(path).map_err(|error| failed(error.to_string()))?;
        toml::from_str(&text).map_err(|error| failed(error.to_string()))
    }
}

fn within<'de, D: Deserializer<'de>, T: TryFrom<i64>, const MIN: i64, const MAX: i64>(
    input: D,
) -> Result<T, D::Error> {
    let allowed: RangeInclusive<i64> = MIN..=MAX;
    let value = Some(i64::deserialize(input)?).filter(|value| allowed.contains(value));
    value
        .and_then(|value| value.try_into().ok())
        .ok_or_else(|| D::Error::custom(format!("must be from {MIN} to {MAX}")))
}
